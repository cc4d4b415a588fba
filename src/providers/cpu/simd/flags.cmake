# Only these files may use more than the baseline: isa.c offers them once it has seen the features.
function(instruction_set name)
    set_source_files_properties("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/isa_${name}.c" PROPERTIES
        COMPILE_OPTIONS "${ARGN}")
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
    set(avx2 -mavx2 -mfma -mf16c -mprfchw)
    set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    instruction_set(avx2 ${avx2})
    instruction_set(avx2_vnni ${avx2} -mavxvnni)
    instruction_set(avx512 ${avx512})
    instruction_set(avx512_vnni ${avx512} -mavx512vnni)
    instruction_set(vbmi ${avx512} -mavx512vbmi)
    instruction_set(amx -mamx-tile -mamx-int8)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$" AND NOT APPLE) # whose baseline has it
    instruction_set(dotprod -march=armv8.2-a+dotprod)
endif()
