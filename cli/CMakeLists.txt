# The command-line tool, which uses only the public API and its own copy of src/shared/.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c "${root}/src/shared/*.c")
add_executable(tenon ${sources})
target_include_directories(tenon PRIVATE . "${root}/src")
target_compile_definitions(tenon PRIVATE _POSIX_C_SOURCE=200809L)
# Only a prelinked archive hides its inner names, some of which the tool has too.
target_link_libraries(tenon PRIVATE tenon_$<IF:$<BOOL:${prelinked}>,static,shared> tenon_stb m)
