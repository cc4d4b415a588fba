# What comes from outside the repository. Targets have a prefix, since a host's project sees them.
find_package(Threads REQUIRED)
set(system_libraries Threads::Threads m ${CMAKE_DL_LIBS})

if(NOT EXISTS "${TENON_DEPS}/wgpu/webgpu.h" OR NOT EXISTS "${TENON_DEPS}/stb/stb_image.h")
    find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
    execute_process(COMMAND_ERROR_IS_FATAL ANY
        COMMAND "${Python3_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/tools/fetch.py" "${TENON_DEPS}" wgpu stb)
endif()
add_library(tenon_webgpu_headers INTERFACE)
target_include_directories(tenon_webgpu_headers SYSTEM INTERFACE "${TENON_DEPS}/wgpu")

# The library does not link wgpu-native: the provider loads the copy beside its binary at run time.
# A toolchain file names the target's copy in `wgpu_folder`, if there is one.
set(wgpu_native "${CMAKE_SHARED_LIBRARY_PREFIX}wgpu_native${CMAKE_SHARED_LIBRARY_SUFFIX}")
if(NOT CMAKE_CROSSCOMPILING)
    set(wgpu_folder wgpu)
endif()
if(wgpu_folder)
    configure_file("${TENON_DEPS}/${wgpu_folder}/${wgpu_native}" "${PROJECT_BINARY_DIR}" COPYONLY)
endif()

# For the programs that play a host with a device of its own.
add_library(tenon_webgpu_host SHARED IMPORTED)
set_target_properties(tenon_webgpu_host PROPERTIES
    IMPORTED_LOCATION "${PROJECT_BINARY_DIR}/${wgpu_native}"
    IMPORTED_IMPLIB "${PROJECT_BINARY_DIR}/${wgpu_native}"
    IMPORTED_NO_SONAME ON
    INTERFACE_LINK_LIBRARIES "tenon_webgpu_headers;${system_libraries}")

add_library(tenon_stb INTERFACE)
target_include_directories(tenon_stb SYSTEM INTERFACE "${TENON_DEPS}/stb")
