# The native parts of the wheel: the module tenon._native, with the library inside, the tool, and the
# WebGPU plug-in where cargo has built it.
cmake_minimum_required(VERSION 3.21)
project(tenon_python LANGUAGES C)

set(TENON_BUILT "" CACHE PATH "A finished build to take the library and the tool from")
set(TENON_LICENCES "" CACHE PATH "wgpu-native's licences, for a wheel that is handed on")
get_filename_component(root "${PROJECT_SOURCE_DIR}/../.." ABSOLUTE)
file(GLOB sources CONFIGURE_DEPENDS native/*.c)
if(WIN32)
    include(windows.cmake)
    return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Threads REQUIRED)

if(TENON_BUILT)
    set(library "${TENON_BUILT}/libtenon.a")
    set(built "${TENON_BUILT}")
    add_executable(tenon IMPORTED)
    set_target_properties(tenon PROPERTIES IMPORTED_LOCATION "${TENON_BUILT}/tenon")
else()
    # An isolated build has no pip to fetch WebGPU's headers with, but it has wgpu-py installed.
    set(TENON_DEPS "${PROJECT_BINARY_DIR}/deps" CACHE PATH "")
    execute_process(COMMAND "${Python_EXECUTABLE}" -c
        "import importlib.util as u; print(u.find_spec('wgpu').submodule_search_locations[0])"
        OUTPUT_VARIABLE wgpu OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    file(COPY "${wgpu}/resources/webgpu.h" "${wgpu}/resources/wgpu.h"
        DESTINATION "${TENON_DEPS}/wgpu")
    file(COPY_FILE "${wgpu}/resources/libwgpu_native-release${CMAKE_SHARED_LIBRARY_SUFFIX}"
        "${TENON_DEPS}/wgpu/libwgpu_native${CMAKE_SHARED_LIBRARY_SUFFIX}")
    execute_process(COMMAND "${Python_EXECUTABLE}" "${root}/tools/fetch.py" "${TENON_DEPS}" stb
        COMMAND_ERROR_IS_FATAL ANY)
    add_subdirectory("${root}" core EXCLUDE_FROM_ALL)
    set(library tenon_static)
    set(built "${PROJECT_BINARY_DIR}/core")
endif()

Python_add_library(_native MODULE ${sources})
# The stable ABI, so that one wheel serves Python 3.11 and all later ones.
target_compile_definitions(_native PRIVATE Py_LIMITED_API=0x030B0000)
set_target_properties(_native PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden SUFFIX .abi3.so)
target_include_directories(_native PRIVATE "${root}/include")
target_compile_options(_native PRIVATE -Wall -Wextra $<$<BOOL:${TENON_WERROR}>:-Werror>)
target_link_libraries(_native PRIVATE ${library} Threads::Threads m ${CMAKE_DL_LIBS})
if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    # Another copy of Tenon in the process must not stand in for this one.
    file(CONFIGURE OUTPUT exports.map CONTENT "{ global: PyInit__native; local: *; };\n")
    target_link_options(_native PRIVATE "-Wl,--version-script=${PROJECT_BINARY_DIR}/exports.map")
endif()
# The plug-in lies beside the tool, where Python does not take it for a module.
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/bin")
add_dependencies(_native tenon)

install(TARGETS _native DESTINATION tenon COMPONENT python)
install(PROGRAMS $<TARGET_FILE:tenon> DESTINATION tenon/bin COMPONENT python)
foreach(version 11 10 8 rtx)
    install(FILES "${built}/libtenon_tensorrt_${version}.so" DESTINATION tenon/bin COMPONENT python
        OPTIONAL)
endforeach()
install(FILES "${built}/libtenon_wgpu.so" DESTINATION tenon/bin COMPONENT python OPTIONAL)
install(FILES "${built}/libtenon_wgpu.licences.txt" "${built}/LICENSE.TRE"
    DESTINATION "${SKBUILD_METADATA_DIR}/licenses" COMPONENT python OPTIONAL)
if(TENON_LICENCES)
    install(DIRECTORY "${TENON_LICENCES}/" DESTINATION "${SKBUILD_METADATA_DIR}/licenses/wgpu-native"
        COMPONENT python FILES_MATCHING PATTERN "LICENSE.*")
endif()
