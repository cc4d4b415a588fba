// The few functions of NVIDIA's libraries that the provider calls. They are loaded at run time and
// declared here, so that building needs no toolkit. Handles are pointers, and enums are ints.
#ifndef TENON_PROVIDERS_CUDA_API_H
#define TENON_PROVIDERS_CUDA_API_H

#include "base/error.h"

typedef unsigned long long Address; // on the device

// X(field, symbol, parameters...). Each gives a status, of which 0 is success, but cuda_version.
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(init, cuInit, unsigned)                                                                      \
    X(version, cuDriverGetVersion, int *)                                                          \
    X(error_string, cuGetErrorString, int, const char **)                                          \
    X(device_count, cuDeviceGetCount, int *)                                                       \
    X(device_get, cuDeviceGet, int *, int)                                                         \
    X(device_name, cuDeviceGetName, char *, int, int)                                              \
    X(device_attribute, cuDeviceGetAttribute, int *, int, int)                                     \
    X(primary_retain, cuDevicePrimaryCtxRetain, void **, int)                                      \
    X(primary_release, cuDevicePrimaryCtxRelease_v2, int)                                          \
    X(context_current, cuCtxGetCurrent, void **)                                                   \
    X(context_device, cuCtxGetDevice, int *)                                                       \
    X(context_push, cuCtxPushCurrent_v2, void *)                                                   \
    X(context_wait, cuCtxSynchronize, void)                                                        \
    X(context_pop, cuCtxPopCurrent_v2, void **)                                                    \
    X(allocate, cuMemAlloc_v2, Address *, size_t)                                                  \
    X(free, cuMemFree_v2, Address)                                                                 \
    X(allocate_in_order, cuMemAllocAsync, Address *, size_t, void *)                               \
    X(free_in_order, cuMemFreeAsync, Address, void *)                                              \
    X(allocate_pinned, cuMemHostAlloc, void **, size_t, unsigned)                                  \
    X(free_pinned, cuMemFreeHost, void *)                                                          \
    X(pointer_attribute, cuPointerGetAttribute, void *, int, Address)                              \
    X(upload, cuMemcpyHtoDAsync_v2, Address, const void *, size_t, void *)                         \
    X(copy, cuMemcpyDtoDAsync_v2, Address, Address, size_t, void *)                                \
    X(download, cuMemcpyDtoHAsync_v2, void *, Address, size_t, void *)                             \
    X(fill, cuMemsetD8Async, Address, unsigned char, size_t, void *)                               \
    X(module_load, cuModuleLoadData, void **, const void *)                                        \
    X(module_unload, cuModuleUnload, void *)                                                       \
    X(module_function, cuModuleGetFunction, void **, void *, const char *)                         \
    X(launch, cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,  \
      unsigned, void *, void **, void **)                                                          \
    X(stream_create, cuStreamCreate, void **, unsigned)                                            \
    X(stream_destroy, cuStreamDestroy_v2, void *)                                                  \
    X(stream_wait, cuStreamSynchronize, void *)                                                    \
    X(capture_begin, cuStreamBeginCapture_v2, void *, int)                                         \
    X(capture_end, cuStreamEndCapture, void *, void **)                                            \
    X(graph_instantiate, cuGraphInstantiateWithFlags, void **, void *, unsigned long long)         \
    X(graph_destroy, cuGraphDestroy, void *)                                                       \
    X(replay, cuGraphLaunch, void *, void *)                                                       \
    X(replay_destroy, cuGraphExecDestroy, void *)                                                  \
    X(event_create, cuEventCreate, void **, unsigned)                                              \
    X(event_destroy, cuEventDestroy_v2, void *)                                                    \
    X(event_record, cuEventRecord, void *, void *)                                                 \
    X(event_query, cuEventQuery, void *)                                                           \
    X(event_wait, cuEventSynchronize, void *)                                                      \
    X(event_elapsed, cuEventElapsedTime, float *, void *, void *)

#define NVRTC_FUNCTIONS(X)                                                                         \
    X(version, nvrtcVersion, int *, int *)                                                         \
    X(create, nvrtcCreateProgram, void **, const char *, const char *, int, const char *const *,   \
      const char *const *)                                                                         \
    X(destroy, nvrtcDestroyProgram, void **)                                                       \
    X(compile, nvrtcCompileProgram, void *, int, const char *const *)                              \
    X(log_size, nvrtcGetProgramLogSize, void *, size_t *)                                          \
    X(log, nvrtcGetProgramLog, void *, char *)                                                     \
    X(code_size, nvrtcGetCUBINSize, void *, size_t *)                                              \
    X(code, nvrtcGetCUBIN, void *, char *)

#define BLAS_FUNCTIONS(X)                                                                          \
    X(property, cublasLtGetProperty, int, int *)                                                   \
    X(create, cublasLtCreate, void **)                                                             \
    X(destroy, cublasLtDestroy, void *)                                                            \
    X(matmul_create, cublasLtMatmulDescCreate, void **, int, int)                                  \
    X(matmul_set, cublasLtMatmulDescSetAttribute, void *, int, const void *, size_t)               \
    X(matmul_destroy, cublasLtMatmulDescDestroy, void *)                                           \
    X(layout_create, cublasLtMatrixLayoutCreate, void **, int, uint64_t, uint64_t, int64_t)        \
    X(layout_set, cublasLtMatrixLayoutSetAttribute, void *, int, const void *, size_t)             \
    X(layout_destroy, cublasLtMatrixLayoutDestroy, void *)                                         \
    X(preference_create, cublasLtMatmulPreferenceCreate, void **)                                  \
    X(preference_set, cublasLtMatmulPreferenceSetAttribute, void *, int, const void *, size_t)     \
    X(preference_destroy, cublasLtMatmulPreferenceDestroy, void *)                                 \
    X(suggest, cublasLtMatmulAlgoGetHeuristic, void *, void *, void *, void *, void *, void *,     \
      void *, int, void *, int *)                                                                  \
    X(multiply, cublasLtMatmul, void *, void *, const void *, const void *, void *, const void *,  \
      void *, const void *, const void *, void *, void *, void *, const void *, void *, size_t,    \
      void *)

#define DNN_FUNCTIONS(X)                                                                           \
    X(property, cudnnGetProperty, int, int *)                                                      \
    X(cuda_version, cudnnGetCudartVersion, void)                                                   \
    X(create, cudnnCreate, void **)                                                                \
    X(destroy, cudnnDestroy, void *)                                                               \
    X(set_stream, cudnnSetStream, void *, void *)                                                  \
    X(descriptor_create, cudnnBackendCreateDescriptor, int, void **)                               \
    X(descriptor_destroy, cudnnBackendDestroyDescriptor, void *)                                   \
    X(set, cudnnBackendSetAttribute, void *, int, int, int64_t, const void *)                      \
    X(get, cudnnBackendGetAttribute, void *, int, int, int64_t, int64_t *, void *)                 \
    X(finalise, cudnnBackendFinalize, void *)                                                      \
    X(execute, cudnnBackendExecute, void *, void *, void *)

#define X(field, symbol, ...) int (*field)(__VA_ARGS__); // NOLINT(bugprone-macro-parentheses)
typedef struct Driver {
    DRIVER_FUNCTIONS(X)
} Driver;
typedef struct Nvrtc {
    NVRTC_FUNCTIONS(X)
} Nvrtc;
typedef struct Blas {
    BLAS_FUNCTIONS(X)
} Blas;
typedef struct Dnn {
    DNN_FUNCTIONS(X)
} Dnn;
#undef X

// Each fails with TENON_ERROR_UNAVAILABLE, and names the library that is missing.
Status driver_load(Driver *driver);
// Libraries of one release of CUDA, which the driver and a GPU of this compute capability take.
// With a null `dnn` it loads only NVRTC, and a null `driver` takes every release.
Status libraries_load(const Driver *driver, int capability, Nvrtc *nvrtc, Blas *blas, Dnn *dnn);

// The driver's own numbers, under its own names. A test holds these, and the lists in blas.c and
// dnn.c, against the real headers.
enum {
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_ILLEGAL_ADDRESS = 700,
    CUDA_ERROR_LAUNCH_TIMEOUT = 702,
    CUDA_ERROR_CONTEXT_IS_DESTROYED = 709,
    CUDA_ERROR_ASSERT = 710,
    CUDA_ERROR_HARDWARE_STACK_ERROR = 714,
    CUDA_ERROR_LAUNCH_FAILED = 719,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED = 115,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_STREAM_NON_BLOCKING = 1,
    CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    CU_EVENT_DEFAULT = 0,
    CU_EVENT_DISABLE_TIMING = 2
};

// The libraries take addresses on the device as pointers.
static inline void *address_pointer(Address address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

#endif
