# For each tests/fuzz/target_NAME.c, replay_NAME, and with libFuzzer also fuzz_NAME.

# The library, with arenas in which every piece is an allocation of its own.
add_library(fuzzed_library STATIC src/base/memory.c
    "$<FILTER:$<TARGET_OBJECTS:tenon_objects>,EXCLUDE,/base/memory[.]c>")
target_include_directories(fuzzed_library PUBLIC include src)
target_compile_definitions(fuzzed_library PRIVATE TENON_FUZZING)
target_link_libraries(fuzzed_library PUBLIC ${system_libraries})

add_library(fuzzed_tool STATIC cli/bytes.c cli/failure.c cli/formats/npy.c
    cli/tensors.c cli/text.c src/shared/utf8.c)
target_include_directories(fuzzed_tool PUBLIC cli src)
target_link_libraries(fuzzed_tool PUBLIC tenon_static m)

add_library(fuzz_mutator OBJECT tests/fuzz/mutate.c)
target_link_libraries(fuzz_mutator PRIVATE fuzzed_library)
target_compile_options(fuzz_mutator PRIVATE -fno-sanitize=all)

add_library(fuzz_checks OBJECT tests/fuzz/fuzz.c)
add_library(fuzz_replay OBJECT tests/fuzz/replay.c)
foreach(part fuzz_checks fuzz_replay)
    target_include_directories(${part} PRIVATE include)
endforeach()

function(add_fuzz_target name fuzzed)
    add_executable(replay_${name} tests/fuzz/target_${name}.c)
    target_link_libraries(replay_${name} PRIVATE fuzz_checks fuzz_replay ${fuzzed})
    if(TENON_SANITIZE MATCHES fuzzer)
        add_executable(fuzz_${name} tests/fuzz/target_${name}.c)
        target_link_libraries(fuzz_${name} PRIVATE fuzz_checks ${ARGN} ${fuzzed} -fsanitize=fuzzer)
    endif()
endfunction()

add_fuzz_target(model fuzzed_library fuzz_mutator)
add_fuzz_target(run fuzzed_library fuzz_mutator)
add_fuzz_target(tensor fuzzed_library fuzz_mutator)
add_fuzz_target(npy fuzzed_tool)

# The SIMD loops take minutes to instrument. So only their AVX2 build gets more than ASan.
if(TENON_SANITIZE MATCHES fuzzer)
    set_property(SOURCE src/providers/cpu/simd/isa_avx512.c src/providers/cpu/simd/isa_baseline.c
        APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=undefined,fuzzer-no-link)
endif()
