# A toolchain file: x86-64 Linux with glibc 2.28 or later.
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(zig_options --target=x86_64-linux-gnu.2.28 -mevex512) # see windows.cmake
include("${CMAKE_CURRENT_LIST_DIR}/manylinux.cmake")
