# Compiles src/ once, and makes the shared and the static library from the objects.
include(cmake/sources.cmake)
list(FILTER sources EXCLUDE REGEX "/src/providers/webnn/") # only a browser has WebNN

add_library(tenon_objects OBJECT ${sources})
target_include_directories(tenon_objects PUBLIC include src)
target_link_libraries(tenon_objects PUBLIC tenon_webgpu_headers ${system_libraries})
include(src/providers/cpu/simd/flags.cmake OPTIONAL)
if(dotprod_option) # from a toolchain file, whose compiler spells it in its own way
    instruction_set(dotprod ${dotprod_option})
endif()

add_library(tenon_shared SHARED $<TARGET_OBJECTS:tenon_objects>)
set_target_properties(tenon_shared PROPERTIES
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR})

if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    # Hidden names are still global in an archive, where they would collide with the host's own.
    # So the archive holds one prelinked object in which only the API is global.
    set(prelinked "${PROJECT_BINARY_DIR}/generated/tenon.o")
    add_custom_command(OUTPUT "${prelinked}"
        COMMAND ${CMAKE_LINKER} -r -o "${prelinked}" $<TARGET_OBJECTS:tenon_objects>
        COMMAND ${CMAKE_OBJCOPY} --localize-hidden "${prelinked}"
        DEPENDS tenon_objects $<TARGET_OBJECTS:tenon_objects>
        COMMENT "Prelinking the static library"
        COMMAND_EXPAND_LISTS VERBATIM)
    add_library(tenon_static STATIC "${prelinked}")
else() # its inner names stay global, so it is only for Tenon's own packages
    add_library(tenon_static STATIC $<TARGET_OBJECTS:tenon_objects>)
endif()

foreach(library tenon_shared tenon_static)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME tenon LINKER_LANGUAGE C)
    target_include_directories(${library} INTERFACE "$<BUILD_INTERFACE:${root}/include>")
    target_link_libraries(${library} PRIVATE ${system_libraries})
endforeach()
add_library(tenon::tenon ALIAS tenon_shared)
add_library(tenon::static ALIAS tenon_static)

if(WIN32)
    target_compile_definitions(tenon_objects PRIVATE TENON_BUILDING_SHARED)
    # libtenon.dll, since the C# package has a Tenon.dll. MSVC calls its import library tenon.lib.
    set_target_properties(tenon_shared PROPERTIES PREFIX lib IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
    # Parts of MinGW-w64's runtime are linked in, so every package takes its licence from here.
    configure_file("${TENON_DEPS}/zig/lib/libc/mingw/COPYING" LICENSE.MinGW COPYONLY)
endif()
