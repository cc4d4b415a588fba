# The examples and the benchmarks.
file(GLOB examples CONFIGURE_DEPENDS examples/*.c)
foreach(source IN LISTS examples)
    get_filename_component(name "${source}" NAME_WE)
    add_executable(example_${name} "${source}")
    target_link_libraries(example_${name} PRIVATE tenon_shared tenon_webgpu_host tenon_stb)
    target_compile_definitions(example_${name} PRIVATE "TENON_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
    set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
    if(WIN32) # where a program lies beside its DLLs
        configure_file(examples/utf8.manifest ${name}.exe.manifest COPYONLY)
    else()
        set_target_properties(example_${name} PROPERTIES
            RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/examples")
    endif()
endforeach()

if(CMAKE_CROSSCOMPILING)
    return()
endif()

foreach(name planning rotation decoding first_result)
    add_executable(bench_${name} bench/${name}.c)
    target_link_libraries(bench_${name} PRIVATE tenon_static)
endforeach()

foreach(name embedding frames)
    add_executable(bench_${name} bench/${name}.c)
    target_include_directories(bench_${name} PRIVATE examples)
    target_link_libraries(bench_${name} PRIVATE tenon_static tenon_webgpu_host)
endforeach()
