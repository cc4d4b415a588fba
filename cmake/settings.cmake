# Compiler settings that every target shares.
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

add_compile_options(-Wall -Wextra)
if(TENON_WERROR)
    add_compile_options(-Werror)
endif()

# For `make test-platforms`. With these at link time too, zig would build its C library once more.
if(CMAKE_BUILD_TYPE STREQUAL "Unoptimised")
    add_compile_options(-O0 -g0 -fno-sanitize=all
        $<$<PLATFORM_ID:Windows>:-Wno-unused-command-line-argument>)
endif()

if(WIN32)
    # MinGW's own printf spells numbers as C does. Windows' writes such things as -nan(ind).
    add_compile_definitions(__USE_MINGW_ANSI_STDIO)
    set(CMAKE_SHARED_LIBRARY_PREFIX "")
    set(CMAKE_SHARED_LIBRARY_PREFIX_C "")
elseif(APPLE) # CMake sets these only on a Mac
    set(CMAKE_SHARED_LIBRARY_RUNTIME_C_FLAG "-Wl,-rpath,")
    set(CMAKE_EXECUTABLE_RUNTIME_C_FLAG "-Wl,-rpath,")
endif()

if(TENON_SANITIZE)
    set(CMAKE_C_FLAGS_RELEASE "-O1 -g1 -fno-omit-frame-pointer")
    add_compile_options(-fsanitize=${TENON_SANITIZE} -fno-sanitize-recover=all)
    add_link_options(-fsanitize=${TENON_SANITIZE})
endif()
