# The part of a toolchain file that the two builds for manylinux_2_28 share.
set(CMAKE_SYSTEM_NAME Linux)
set(rust_target ${CMAKE_SYSTEM_PROCESSOR}-unknown-linux-gnu)
include("${CMAKE_CURRENT_LIST_DIR}/zig.cmake")

# The static library is prelinked with these. zig's own objcopy cannot make symbols local.
zig_tool(CMAKE_LINKER ld.lld)
set(CMAKE_OBJCOPY "${TENON_DEPS}/rust-cross/lib/rustlib/x86_64-unknown-linux-gnu/bin/llvm-objcopy"
    CACHE FILEPATH "")
