# A toolchain file: x86-64 Windows 10, with MinGW-w64's headers and the system's own C library.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
# In zig, -mavx512f alone gives no 512-bit registers. -mevex512 does nothing without it.
set(zig_options --target=x86_64-windows-gnu -mevex512)
set(rust_target x86_64-pc-windows-msvc)
set(wgpu_folder wgpu-windows)
include("${CMAKE_CURRENT_LIST_DIR}/zig.cmake")
