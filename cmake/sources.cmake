# Sets `root` to the repository, and `sources` to all of src/, with the shaders embedded in C.
get_filename_component(root "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${root}/src/*.c")
file(GLOB_RECURSE shaders CONFIGURE_DEPENDS "${root}/src/*.wgsl" "${root}/src/*.cu")

set(embedded "${PROJECT_BINARY_DIR}/generated/shaders.c")
add_custom_command(OUTPUT "${embedded}"
    COMMAND ${CMAKE_COMMAND} "-DOUTPUT=${embedded}" "-DFILES=${shaders}"
            -P "${CMAKE_CURRENT_LIST_DIR}/embed.cmake"
    DEPENDS ${shaders} "${CMAKE_CURRENT_LIST_DIR}/embed.cmake"
    COMMENT "Embedding shaders"
    VERBATIM)
list(APPEND sources "${embedded}")

# One of the sources includes those of TRE, the regular expression library, which cargo fetches.
set(tre_licence "${TENON_DEPS}/tre/LICENSE")
find_package(Python3 3.11 QUIET COMPONENTS Interpreter)
execute_process(COMMAND "${Python3_EXECUTABLE}" "${root}/tools/fetch.py" "${TENON_DEPS}" tre
    ERROR_VARIABLE reason)
if(EXISTS "${tre_licence}")
    set_property(SOURCE "${root}/src/ops/text/automaton.c"
        APPEND PROPERTY COMPILE_OPTIONS -DTENON_TRE -isystem "${TENON_DEPS}/tre")
    # Every package that holds the library takes the licence from here.
    configure_file("${tre_licence}" "${PROJECT_BINARY_DIR}/LICENSE.TRE" COPYONLY)
else()
    message(NOTICE "This build will refuse regular expressions, for want of TRE: ${reason}")
endif()
