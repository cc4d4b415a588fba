# A script: does as ROOT/cmake/embed.cmake does, with copies of FILES that lack their comments and
# most of their spaces.
get_filename_component(folder "${OUTPUT}" DIRECTORY)
set(copies)
foreach(path IN LISTS FILES)
    get_filename_component(name "${path}" NAME)
    file(READ "${path}" text)
    string(REGEX REPLACE " *//[^\n]*" "" text "${text}")
    string(REGEX REPLACE "\n\n+" "\n" text "${text}")
    # Only the brace that ends a function may stand at the margin.
    string(REGEX REPLACE "\n +([^} ])" "\n\\1" text "${text}")
    string(REGEX REPLACE "\n +}" "\n }" text "${text}")
    string(REGEX REPLACE "([,:]) " "\\1" text "${text}")
    # After a type, such as vec2<u32>, the sign would become a part of another.
    string(REGEX REPLACE "([^>} ]) ([=*+%]|[+=!<]=|&&|[|][|]|->|<<) " "\\1\\2" text "${text}")
    file(WRITE "${folder}/${name}" "${text}")
    list(APPEND copies "${folder}/${name}")
endforeach()
set(FILES ${copies})
include("${ROOT}/cmake/embed.cmake")
