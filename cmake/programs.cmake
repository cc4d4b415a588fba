# The examples and the benchmarks.
file(GLOB examples CONFIGURE_DEPENDS examples/*.c)
foreach(source IN LISTS examples)
    get_filename_component(name "${source}" NAME_WE)
    add_executable(example_${name} "${source}")
    target_link_libraries(example_${name} PRIVATE tenon_shared tenon_webgpu_host tenon_stb)
    target_compile_definitions(example_${name} PRIVATE "TENON_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
    set_target_properties(example_${name} PROPERTIES
        OUTPUT_NAME ${name}
        RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/examples")
endforeach()

foreach(name planning rotation decoding first_result)
    add_executable(bench_${name} bench/${name}.c)
    target_link_libraries(bench_${name} PRIVATE tenon_static)
endforeach()

add_executable(bench_embedding bench/embedding.c)
target_include_directories(bench_embedding PRIVATE examples)
target_link_libraries(bench_embedding PRIVATE tenon_static tenon_webgpu_host)
