# The WebGPU plug-in, libtenon_wgpu.so, and its crates' licences. It is built where cargo is found.
set(plugin "${PROJECT_BINARY_DIR}/libtenon_wgpu.so")
set(plugin_licences "${PROJECT_BINARY_DIR}/libtenon_wgpu.licences.txt")
set(plugin_manifest "${PROJECT_SOURCE_DIR}/bindings/rust/plugin/Cargo.toml")

find_program(cargo cargo NO_CACHE)
set(cargo_version 0)
if(cargo AND TENON_PLUGIN AND CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT CMAKE_CROSSCOMPILING)
    execute_process(COMMAND "${cargo}" --version OUTPUT_VARIABLE cargo_version ERROR_QUIET)
    string(REGEX MATCH "[0-9.]+" cargo_version "${cargo_version}")
endif()
file(STRINGS "${plugin_manifest}" rust_version REGEX "^rust-version")
string(REGEX MATCH "[0-9.]+" rust_version "${rust_version}")
if(NOT "${cargo_version}" VERSION_GREATER_EQUAL "${rust_version}")
    # One that is built already stays, since `sudo make install` rarely finds the user's cargo.
    if(NOT TENON_PLUGIN)
        file(REMOVE "${plugin}" "${plugin_licences}")
    elseif(NOT EXISTS "${plugin}" AND NOT CMAKE_CROSSCOMPILING)
        message(NOTICE "Tenon's WebGPU plug-in is left out: it needs Linux and Rust ${rust_version}")
    endif()
    return()
endif()

find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
add_custom_command(OUTPUT "${plugin_licences}"
    COMMAND "${Python3_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/tools/crate_licences.py"
            "${plugin_manifest}" "${plugin_licences}"
    DEPENDS tools/crate_licences.py bindings/rust/Cargo.lock
    COMMENT "Collecting the plug-in's licences"
    VERBATIM)
# Cargo knows what is out of date. All build folders share its own, so wgpu is compiled once.
add_custom_target(tenon_wgpu ALL
    COMMAND "${cargo}" rustc --quiet --release --locked --crate-type cdylib
            --manifest-path "${plugin_manifest}" --target-dir "${TENON_CARGO_TARGET}"
    COMMAND ${CMAKE_COMMAND} -E copy_if_different
            "${TENON_CARGO_TARGET}/release/libtenon_wgpu.so" "${plugin}"
    DEPENDS "${plugin_licences}"
    COMMENT "Building the WebGPU plug-in, which takes minutes the first time"
    VERBATIM)
add_dependencies(tenon_shared tenon_wgpu)
add_dependencies(tenon_static tenon_wgpu)
