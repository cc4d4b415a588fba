# A toolchain file: macOS 11 on Apple silicon. zig brings the C library's headers, so no SDK is needed.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(zig_options --target=aarch64-macos.11.0)
set(wgpu_folder wgpu-macos)
include("${CMAKE_CURRENT_LIST_DIR}/zig.cmake")
