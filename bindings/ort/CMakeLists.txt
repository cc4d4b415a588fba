# libonnxruntime.so or onnxruntime.dll, in a folder of its own so that it never stands in for the
# real one unasked.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
file(GLOB_RECURSE ort_sources CONFIGURE_DEPENDS src/*.c)
set(tables "${CMAKE_CURRENT_BINARY_DIR}/generated")
add_custom_command(OUTPUT "${tables}/entries.h" "${tables}/table.c"
    COMMAND "${Python3_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/table.py"
            "${CMAKE_C_COMPILER}" "${TENON_ORT_HEADERS}" "${tables}"
    DEPENDS table.py ignored.txt ${ort_sources} "${TENON_ORT_HEADERS}/onnxruntime_c_api.h"
    COMMENT "Writing the tables of ONNX Runtime's C API"
    VERBATIM)

add_library(tenon_ort_headers INTERFACE)
target_include_directories(tenon_ort_headers SYSTEM INTERFACE "${TENON_ORT_HEADERS}")

file(GLOB shared_sources "${PROJECT_SOURCE_DIR}/src/shared/*.c")
add_library(tenon_ort SHARED ${ort_sources} ${shared_sources} "${tables}/table.c")
target_include_directories(tenon_ort PRIVATE src "${tables}" "${PROJECT_SOURCE_DIR}/src")
target_compile_definitions(tenon_ort PRIVATE _POSIX_C_SOURCE=200809L)
target_link_libraries(tenon_ort PRIVATE tenon_static tenon_ort_headers Threads::Threads)
set(folder "${PROJECT_BINARY_DIR}/ort")
set_target_properties(tenon_ort PROPERTIES
    OUTPUT_NAME onnxruntime
    SOVERSION 1
    IMPORT_PREFIX ""
    IMPORT_SUFFIX .lib
    ARCHIVE_OUTPUT_DIRECTORY "${folder}"
    LIBRARY_OUTPUT_DIRECTORY "${folder}"
    RUNTIME_OUTPUT_DIRECTORY "${folder}")

if(WIN32)
    target_sources(tenon_ort PRIVATE onnxruntime.def)
    file(COPY "${PROJECT_BINARY_DIR}/${wgpu_native}" DESTINATION "${folder}")
    return()
endif()

# Its symbols have no version, so they satisfy a client of any release. It exports none of Tenon's,
# and is never unloaded, since the thread of an asynchronous run may outlast its session.
target_link_options(tenon_ort PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)

# Tenon looks for these beside its own file.
file(MAKE_DIRECTORY "${folder}")
foreach(name "${wgpu_native}" libtenon_wgpu.so libtenon_tensorrt.so)
    file(CREATE_LINK "../${name}" "${folder}/${name}" SYMBOLIC)
endforeach()

add_executable(bench_ort_call bench/call.c)
target_link_libraries(bench_ort_call PRIVATE tenon_ort tenon_ort_headers tenon_shared m)
target_compile_definitions(bench_ort_call PRIVATE _POSIX_C_SOURCE=200809L)
