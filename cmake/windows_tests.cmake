# What the tests need besides under Wine. No registry has cmocka for Windows, so it is compiled.
set(CMOCKA_INCLUDE "${TENON_DEPS}/cmocka-source/include")
set(CMOCKA_LIBRARY cmocka)
add_library(cmocka STATIC "${TENON_DEPS}/cmocka-source/src/cmocka.c")
target_include_directories(cmocka PRIVATE "${CMOCKA_INCLUDE}")
target_compile_definitions(cmocka PRIVATE HAVE_INTTYPES_H HAVE_MALLOC_H HAVE_SIGNAL_H)
target_compile_options(cmocka PRIVATE -w)

add_library(bcryptprimitives SHARED tests/windows/bcryptprimitives.c)
set_target_properties(bcryptprimitives PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/system")

add_executable(compile_hlsl tests/windows/compile_hlsl.c)

add_executable(image_kernels tests/windows/image_kernels.c)
target_include_directories(image_kernels PRIVATE examples)
target_link_libraries(image_kernels PRIVATE tenon_shared tenon_webgpu_host)
