# A toolchain file: macOS 11 on Apple silicon. zig brings the C library's headers, in place of an SDK.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(zig_options --target=aarch64-macos.11.0)
set(wgpu_folder wgpu-macos)
include("${CMAKE_CURRENT_LIST_DIR}/zig.cmake")

# The programs are moved to another machine, and no tool here could change their paths later.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)
set(CMAKE_INSTALL_NAME_DIR @rpath)
set(CMAKE_INSTALL_RPATH @loader_path @loader_path/..)
