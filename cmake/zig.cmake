# The part of a toolchain file that cross-compiles with zig, given `zig_options`.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TENON_DEPS)

# CMake and ccache want each tool to be one program.
function(zig_tool variable name)
    set(script "${CMAKE_BINARY_DIR}/zig/${name}")
    list(JOIN ARGN " " options)
    file(CONFIGURE OUTPUT "${script}" CONTENT [[#!/bin/sh
exec "@TENON_DEPS@/zig/zig" @name@ @options@ "$@"
]] @ONLY)
    file(CHMOD "${script}" PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
    set(${variable} "${script}" CACHE FILEPATH "")
endfunction()

# zig spends a minute building its C library for each choice of -O and -s, so CMake's checks get a
# release's too.
zig_tool(CMAKE_C_COMPILER cc ${zig_options} -O2 -s)
zig_tool(CMAKE_AR ar)
zig_tool(CMAKE_RANLIB ranlib)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
