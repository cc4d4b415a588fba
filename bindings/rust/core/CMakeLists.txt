# Builds libtenon_core.a for build.rs: the library without its device layer, which the crate supplies.
cmake_minimum_required(VERSION 3.21)
project(tenon_core LANGUAGES C)

include(../../../cmake/settings.cmake)
include(../../../cmake/sources.cmake)
list(FILTER sources EXCLUDE REGEX "/src/providers/(webnn|webgpu/native)/")

add_library(objects OBJECT ${sources} glue.c)
target_include_directories(objects PRIVATE "${root}/include" "${root}/src")
include("${root}/src/providers/cpu/simd/flags.cmake")

# The layer's functions are global in the program, so each gpu_NAME becomes tenon_gpu_NAME.
set(header "${root}/src/providers/webgpu/gpu.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
file(READ "${header}" declarations)
string(REGEX MATCHALL "gpu_[a-z_]+\\(" functions "${declarations}")
list(TRANSFORM functions REPLACE "(.+)\\(" "\\1=tenon_\\1")
target_compile_definitions(objects PRIVATE ${functions})

if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    # One prelinked object, in which the core's own names cannot collide with another library's.
    set(prelinked "${PROJECT_BINARY_DIR}/generated/tenon.o")
    add_custom_command(OUTPUT "${prelinked}"
        COMMAND ${CMAKE_LINKER} -r -o "${prelinked}" $<TARGET_OBJECTS:objects>
        COMMAND ${CMAKE_OBJCOPY} --localize-hidden "${prelinked}"
        DEPENDS objects $<TARGET_OBJECTS:objects>
        COMMAND_EXPAND_LISTS VERBATIM)
    add_library(tenon_core STATIC "${prelinked}")
else()
    add_library(tenon_core STATIC $<TARGET_OBJECTS:objects>)
endif()
set_target_properties(tenon_core PROPERTIES LINKER_LANGUAGE C)
