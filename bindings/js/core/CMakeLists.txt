# Builds tenon.wasm: the library without what needs an operating system, and this folder instead.
cmake_minimum_required(VERSION 3.20)

set(TENON_DEPS "" CACHE PATH "The folder that tools/fetch.py fills")
option(TENON_WERROR "Treat warnings as errors" OFF)

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR wasm32)
set(CMAKE_C_COMPILER "${TENON_DEPS}/zig/zig" cc --target=wasm32-wasi)
set(CMAKE_C_COMPILER_FORCED ON)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
project(tenon_wasm LANGUAGES C)

include(../../../cmake/settings.cmake)
include(../../../cmake/sources.cmake)
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)

list(FILTER sources EXCLUDE REGEX "/src/(base/os/|base/pool.c|providers/webgpu/native/|providers/cpu/simd/isa_(a|d))")
list(FILTER sources EXCLUDE REGEX "/src/(base/cache.c|gpu/codegen/cuda.c|providers/cuda/|providers/tensorrt/|api/(cuda|ort).c)")
file(GLOB own CONFIGURE_DEPENDS *.c)
add_executable(tenon ${sources} ${own})
set_target_properties(tenon PROPERTIES SUFFIX .wasm)
target_include_directories(tenon PRIVATE "${root}/include" "${root}/src")
target_compile_options(tenon PRIVATE -msimd128 -mbulk-memory -g0)
# The stack lies first, so that an overflow traps rather than overwrites.
target_link_options(tenon PRIVATE -O2 -msimd128 -mbulk-memory -mexec-model=reactor -rdynamic -s
    -Wl,-z,stack-size=2097152)
# A page pays for each byte, so the operators are made small, but for their loops over text.
set(cold ${sources})
list(FILTER cold INCLUDE REGEX "/src/ops/")
list(FILTER cold EXCLUDE REGEX "/src/ops/text/(automaton|ngrams|normalizer|regex|strings)[.]c")
set_property(SOURCE ${cold} APPEND PROPERTY COMPILE_OPTIONS -Oz)
