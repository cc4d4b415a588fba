# One cmocka program, test_NAME, for each tests/runtime/api/test_NAME.c.
file(GLOB programs CONFIGURE_DEPENDS tests/runtime/api/test_*.c)
file(GLOB helpers CONFIGURE_DEPENDS tests/runtime/api/*.c)
list(FILTER helpers EXCLUDE REGEX "/test_[^/]*$")

if(WIN32)
    include(cmake/windows_tests.cmake)
    list(FILTER programs EXCLUDE REGEX "/test_cuda_faults.c$") # it needs the linker's --wrap
else()
    find_path(CMOCKA_INCLUDE cmocka.h HINTS "${TENON_DEPS}/cmocka" REQUIRED)
    find_library(CMOCKA_LIBRARY cmocka HINTS "${TENON_DEPS}/cmocka" REQUIRED)
endif()

add_library(test_helpers OBJECT ${helpers})
target_include_directories(test_helpers SYSTEM PUBLIC "${CMOCKA_INCLUDE}")
target_include_directories(test_helpers PUBLIC examples)
target_link_libraries(test_helpers PUBLIC tenon_objects tenon_webgpu_host tenon_stb "${CMOCKA_LIBRARY}")
target_compile_definitions(test_helpers PUBLIC _cmocka_run_group_tests=run_selected_cases)
target_compile_definitions(test_helpers PUBLIC "TENON_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")

foreach(source IN LISTS programs)
    get_filename_component(name "${source}" NAME_WE)
    add_executable(${name} "${source}")
    target_link_libraries(${name} PRIVATE test_helpers tenon_objects)
endforeach()
if(TARGET test_cuda_faults)
    target_link_options(test_cuda_faults PRIVATE LINKER:--wrap=library_symbol)
endif()

# Atomic counters would make the SIMD loops five times slower again. So in `make coverage` they have
# plain ones, and a line there that several threads run may be miscounted.
if(CMAKE_BUILD_TYPE STREQUAL "Coverage")
    file(GLOB_RECURSE simd_sources src/providers/cpu/isa_*.c)
    set_property(SOURCE ${simd_sources} APPEND PROPERTY COMPILE_OPTIONS -fprofile-update=single)
endif()
