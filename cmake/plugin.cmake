# The WebGPU plug-in and its crates' licences. On Linux it is built where cargo is found. A toolchain
# file that names a `rust_target` has it cross-built, with the Rust that tools/fetch.py gets.
set(plugin_name "${CMAKE_SHARED_LIBRARY_PREFIX}tenon_wgpu")
set(plugin "${PROJECT_BINARY_DIR}/${plugin_name}${CMAKE_SHARED_LIBRARY_SUFFIX}")
set(plugin_licences "${PROJECT_BINARY_DIR}/${plugin_name}.licences.txt")
set(plugin_manifest "${PROJECT_SOURCE_DIR}/bindings/rust/plugin/Cargo.toml")

if(NOT TENON_PLUGIN)
    file(REMOVE "${plugin}" "${plugin_licences}")
    return()
elseif(rust_target)
    set(with_rust ${CMAKE_COMMAND} -E env "PATH=${TENON_DEPS}/rust-cross/bin:$ENV{PATH}")
    set(cargo ${with_rust} cargo)
    set(cargo_options --target ${rust_target} --target-dir "${TENON_CARGO_TARGET}/cross")
    set(cargo_output "${TENON_CARGO_TARGET}/cross/${rust_target}/release")
elseif(CMAKE_CROSSCOMPILING)
    return()
else()
    find_program(cargo cargo NO_CACHE)
    set(cargo_version 0)
    if(cargo AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
        execute_process(COMMAND "${cargo}" --version OUTPUT_VARIABLE cargo_version ERROR_QUIET)
        string(REGEX MATCH "[0-9.]+" cargo_version "${cargo_version}")
    endif()
    file(STRINGS "${plugin_manifest}" rust_version REGEX "^rust-version")
    string(REGEX MATCH "[0-9.]+" rust_version "${rust_version}")
    if(NOT "${cargo_version}" VERSION_GREATER_EQUAL "${rust_version}")
        # One that is built already stays, since `sudo make install` rarely finds the user's cargo.
        if(NOT EXISTS "${plugin}")
            message(NOTICE "Tenon's WebGPU plug-in is left out: it needs Linux and Rust ${rust_version}")
        endif()
        return()
    endif()
    set(cargo_options --target-dir "${TENON_CARGO_TARGET}")
    set(cargo_output "${TENON_CARGO_TARGET}/release")
endif()

find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
add_custom_command(OUTPUT "${plugin_licences}"
    COMMAND ${with_rust} "${Python3_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/tools/crate_licences.py"
            "${plugin_manifest}" "${plugin_licences}" ${rust_target}
    DEPENDS tools/crate_licences.py bindings/rust/Cargo.lock
    COMMENT "Collecting the plug-in's licences"
    VERBATIM)

# Cargo knows what is out of date. All build folders share its own, so wgpu is compiled once.
set(build_plugin ${cargo} rustc --quiet --release --locked --manifest-path "${plugin_manifest}"
    ${cargo_options})
set(announcement "Building the WebGPU plug-in, which takes minutes the first time")
if(WIN32)
    include(cmake/windows_plugin.cmake)
    return()
endif()
if(rust_target) # zig links it, against the same C library as all else
    set(rustc_options -- "-Clinker=${CMAKE_C_COMPILER}")
endif()
add_custom_target(tenon_wgpu ALL
    COMMAND ${build_plugin} --crate-type cdylib ${rustc_options}
    COMMAND ${CMAKE_COMMAND} -E copy_if_different "${cargo_output}/libtenon_wgpu.so" "${plugin}"
    DEPENDS "${plugin_licences}"
    COMMENT "${announcement}"
    VERBATIM)
add_dependencies(tenon_shared tenon_wgpu)
add_dependencies(tenon_static tenon_wgpu)
