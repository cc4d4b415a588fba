# A toolchain file: AArch64 Linux with glibc 2.28 or later.
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(zig_options --target=aarch64-linux-gnu.2.28)
set(dotprod_option -mcpu=generic+v8_2a+dotprod)
include("${CMAKE_CURRENT_LIST_DIR}/manylinux.cmake")
