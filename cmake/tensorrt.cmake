# The bridges to TensorRT: plug-ins that need only headers, and are built where those are found.
set(TENON_TENSORRT_HEADERS "" CACHE PATH
    "A folder with headers in 11/, 10/, 8/ or rtx/, to build a bridge for each of those")
if(NOT TENON_TENSORRT AND NOT TENON_TENSORRT_HEADERS)
    return()
endif()

enable_language(CXX)
set(CMAKE_CXX_FLAGS_RELEASE "${CMAKE_C_FLAGS_RELEASE}")

function(add_tensorrt_bridge name folder)
    find_path(tensorrt_include NvOnnxParser.h PATHS "${folder}"
        PATH_SUFFIXES include include/${CMAKE_LIBRARY_ARCHITECTURE} NO_DEFAULT_PATH NO_CACHE)
    find_path(cuda_include cuda_runtime_api.h
        HINTS "${tensorrt_include}" "${CUDAToolkit_ROOT}" ENV CUDA_PATH PATHS /usr/local/cuda
        PATH_SUFFIXES include NO_CACHE)
    if(NOT tensorrt_include)
        message(FATAL_ERROR "${folder} has no NvOnnxParser.h, nor has its folder include")
    elseif(NOT cuda_include)
        message(FATAL_ERROR "TensorRT's headers need CUDA's cuda_runtime_api.h: set CUDA_PATH")
    endif()

    add_library(${name} MODULE src/providers/tensorrt/bridge.cpp)
    target_include_directories(${name} PRIVATE include src)
    target_include_directories(${name} SYSTEM PRIVATE "${tensorrt_include}" "${cuda_include}")
    # TensorRT's objects have no type information that a sanitizer could check.
    if(TENON_SANITIZE)
        target_compile_options(${name} PRIVATE -fno-sanitize=vptr)
    endif()
    set_target_properties(${name} PROPERTIES
        CXX_STANDARD 17
        CXX_EXTENSIONS OFF
        CXX_VISIBILITY_PRESET hidden)
endfunction()

if(TENON_TENSORRT)
    add_tensorrt_bridge(tenon_tensorrt "${TENON_TENSORRT}")
endif()
# Tenon tries them in the order of BRIDGE_FILES, in src/providers/tensorrt/libraries.c.
foreach(version 11 10 8 rtx)
    if(TENON_TENSORRT_HEADERS AND EXISTS "${TENON_TENSORRT_HEADERS}/${version}")
        add_tensorrt_bridge(tenon_tensorrt_${version} "${TENON_TENSORRT_HEADERS}/${version}")
    endif()
endforeach()
