# tenon_wgpu.dll. Rust's standard library is the one for MSVC, whose linker and libraries are not
# here. So cargo makes an archive, and zig links that with MinGW's runtime.
set(archive "${cargo_output}/tenon_wgpu.lib")
add_custom_target(tenon_wgpu_archive
    COMMAND ${build_plugin} --crate-type staticlib
    BYPRODUCTS "${archive}"
    DEPENDS "${plugin_licences}"
    COMMENT "${announcement}"
    VERBATIM)

# It exports the crate's C functions.
file(GLOB rust_sources CONFIGURE_DEPENDS bindings/rust/src/layer/*.rs bindings/rust/plugin/src/*.rs)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${rust_sources})
set(exports EXPORTS)
foreach(source IN LISTS rust_sources)
    file(READ "${source}" text)
    string(REGEX MATCHALL "fn tenon_[a-z_]+" functions "${text}")
    list(APPEND exports ${functions})
endforeach()
list(TRANSFORM exports REPLACE "^fn " "")
list(JOIN exports "\n" exports)
file(CONFIGURE OUTPUT generated/tenon_wgpu.def CONTENT "${exports}\n")

add_library(tenon_wgpu SHARED bindings/rust/plugin/msvc_runtime.c
    "${PROJECT_BINARY_DIR}/generated/tenon_wgpu.def")
target_link_libraries(tenon_wgpu PRIVATE "${archive}" ntdll userenv ws2_32)
add_dependencies(tenon_wgpu tenon_wgpu_archive)
