# Builds the modules: the library without what needs an operating system, and this folder instead.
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

list(FILTER sources EXCLUDE REGEX "/src/(base/os/|providers/webgpu/native/|providers/cpu/simd/isa_)")
list(FILTER sources EXCLUDE REGEX "/src/(base/cache.c|gpu/codegen/cuda.c|providers/cuda/|providers/tensorrt/|api/(cuda|ort).c)")
file(GLOB own CONFIGURE_DEPENDS *.c)

# The shaders go in without their comments and most of their spaces.
set(bare "${PROJECT_BINARY_DIR}/generated/bare_shaders.c")
add_custom_command(OUTPUT "${bare}"
    COMMAND ${CMAKE_COMMAND} "-DOUTPUT=${bare}" "-DFILES=${shaders}" "-DROOT=${root}"
            -P "${PROJECT_SOURCE_DIR}/bare_shaders.cmake"
    DEPENDS ${shaders} bare_shaders.cmake "${root}/cmake/embed.cmake"
    VERBATIM)
list(REMOVE_ITEM sources "${embedded}")
list(APPEND sources "${bare}")

# Only the functions that the package calls, as `c.NAME`, are exported and so kept.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS ../src/*.ts)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts})
set(exports __stack_pointer __wasm_init_tls)
foreach(script IN LISTS scripts)
    file(READ "${script}" text)
    string(REGEX MATCHALL "c[.](tenon|js)_[a-z0-9_]+" calls "${text}")
    list(APPEND exports ${calls})
endforeach()
list(REMOVE_DUPLICATES exports)
list(TRANSFORM exports REPLACE "^c[.]" "")
list(TRANSFORM exports PREPEND "-Wl,--export=")

set(features -msimd128 -mbulk-memory -matomics)
include_directories("${root}/include" "${root}/src")
add_compile_options(${features} -g0)
# format.c and math.c take the place of these, which are large in the C library.
foreach(name snprintf vsnprintf sin sinf cos cosf tan tanf asin acos atan sinh cosh tanh asinh acosh atanh log log1p)
    add_compile_definitions(${name}=small_${name})
endforeach()
# The stack lies first, so that an overflow traps rather than overwrites.
add_link_options(${features} ${exports} -O2 -mexec-model=reactor -s -Wl,-z,stack-size=2097152)
# src/core/load.ts makes the memory, with these limits.
add_link_options(-Wl,--import-memory,--export-memory,--shared-memory
    -Wl,--initial-memory=3145728,--max-memory=4294901760)

# The two modules differ only in the SIMD loops, so all else is compiled once.
add_library(common OBJECT ${sources} ${own})
foreach(name tenon tenon.relaxed)
    add_executable(${name} "${root}/src/providers/cpu/simd/isa_baseline.c")
    set_target_properties(${name} PROPERTIES SUFFIX .wasm)
    target_link_libraries(${name} PRIVATE common)
endforeach()
target_compile_options(tenon.relaxed PRIVATE -mrelaxed-simd)

# A page pays for each byte, so only the SIMD loops are compiled for speed alone.
set(cold ${sources} ${own})
set(warm ${cold})
set(warm_names "/src/(providers/cpu/.*|base/(hash|memory|pool)|ops/text/(automaton|ngrams|normalizer|regex|strings))[.]c")
list(FILTER warm INCLUDE REGEX "${warm_names}")
list(FILTER cold EXCLUDE REGEX "${warm_names}")
set_property(SOURCE ${warm} APPEND PROPERTY COMPILE_OPTIONS -Os)
# Inlining and these passes make the code larger once it is gzipped, even where they shorten it.
set(smaller -inline-threshold=-10 -disable-lsr -disable-machine-licm -disable-block-placement)
list(TRANSFORM smaller PREPEND "-mllvm;")
set_property(SOURCE ${cold} APPEND PROPERTY COMPILE_OPTIONS -Oz -mno-simd128 ${smaller})
# JavaScript reads numbers, since the C library's strtod is large.
set_property(SOURCE "${root}/src/ops/text/numbers.c" APPEND PROPERTY COMPILE_DEFINITIONS strtod=host_strtod)
