// The many ways to append a provider, which all come down to a name and options as text.
#include <inttypes.h>
#include <stdio.h>

#include "sessions/session_options.h"
#include "values/allocator.h"

// Both OrtCUDAProviderOptionsV2 and OrtTensorRTProviderOptionsV2. They are opaque, but
// onnxruntime-node sets their first field.
typedef struct GpuOptions {
    int device_id;
    OrtKeyValuePairs pairs;
} GpuOptions;

static OrtStatus *set_number(OrtKeyValuePairs *pairs, const char *key, intmax_t number) {
    char text[32];
    snprintf(text, sizeof text, "%" PRIdMAX, number);
    return pairs_set(pairs, key, text);
}

static OrtStatus *append(OrtSessionOptions *options, const char *name, const GpuOptions *gpu,
                         void *stream) {
    OrtKeyValuePairs pairs = {0};
    OrtStatus *status = set_number(&pairs, "device_id", gpu->device_id);
    if (!status && stream) {
        status = set_number(&pairs, "user_compute_stream", (intptr_t)stream);
    }
    status = status ? status : pairs_merge(&pairs, &gpu->pairs);
    status = status ? status : providers_append(&options->providers, name, &pairs);
    pairs_clear(&pairs);
    return status;
}

OrtStatus *ort_SessionOptionsAppendExecutionProvider(OrtSessionOptions *options, const char *name,
                                                     const char *const *keys,
                                                     const char *const *values, size_t count) {
    REQUIRE(options && name);
    OrtKeyValuePairs pairs = {0};
    OrtStatus *status = pairs_set_all(&pairs, keys, values, count);
    status = status ? status : providers_append(&options->providers, name, &pairs);
    pairs_clear(&pairs);
    return status;
}

OrtStatus *ort_SessionOptionsSetEpSelectionPolicy(OrtSessionOptions *options,
                                                  OrtExecutionProviderDevicePolicy policy) {
    REQUIRE(options);
    options->providers.prefers_gpu = policy == OrtExecutionProviderDevicePolicy_PREFER_GPU ||
                                     policy == OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE;
    return NULL;
}

// ---- The functions that the library exports by name

ORT_EXPORT OrtStatus *OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions *options,
                                                                   int uses_arena) {
    (void)uses_arena;
    REQUIRE(options);
    return NULL;
}

ORT_EXPORT OrtStatus *OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions *options,
                                                                    int device) {
    REQUIRE(options);
    return append(options, "cuda", &(GpuOptions){.device_id = device}, NULL);
}

ORT_EXPORT OrtStatus *OrtSessionOptionsAppendExecutionProvider_Tensorrt(OrtSessionOptions *options,
                                                                        int device) {
    REQUIRE(options);
    return append(options, "tensorrt", &(GpuOptions){.device_id = device}, NULL);
}

// ---- Options as structs

OrtStatus *ort_SessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions *options,
                                                          const OrtCUDAProviderOptions *cuda) {
    REQUIRE(options && cuda);
    return append(options, "cuda", &(GpuOptions){.device_id = cuda->device_id},
                  cuda->has_user_compute_stream ? cuda->user_compute_stream : NULL);
}

OrtStatus *
ort_SessionOptionsAppendExecutionProvider_TensorRT(OrtSessionOptions *options,
                                                   const OrtTensorRTProviderOptions *tensorrt) {
    REQUIRE(options && tensorrt);
    if (tensorrt->trt_int8_enable || tensorrt->trt_dump_subgraphs ||
        tensorrt->trt_engine_decryption_enable) {
        return refuse("trt_int8_enable, trt_dump_subgraphs or trt_engine_decryption_enable");
    }
    GpuOptions gpu = {.device_id = tensorrt->device_id};
    const char *cache = tensorrt->trt_engine_cache_enable ? tensorrt->trt_engine_cache_path : NULL;
    void *stream = tensorrt->has_user_compute_stream ? tensorrt->user_compute_stream : NULL;
    OrtStatus *status = cache ? pairs_set(&gpu.pairs, "trt_engine_cache_path", cache) : NULL;
    if (!status && tensorrt->trt_fp16_enable) {
        status = pairs_set(&gpu.pairs, "trt_fp16_enable", "1");
    }
    if (!status && tensorrt->trt_max_workspace_size) {
        status = set_number(&gpu.pairs, "trt_max_workspace_size",
                            (intptr_t)tensorrt->trt_max_workspace_size);
    }
    status = status ? status : append(options, "tensorrt", &gpu, stream);
    pairs_clear(&gpu.pairs);
    return status;
}

// ---- Options as text

static GpuOptions *new_gpu_options(void) {
    return calloc(1, sizeof(GpuOptions));
}

static void release_gpu_options(GpuOptions *gpu) {
    if (gpu) {
        pairs_clear(&gpu->pairs);
        free(gpu);
    }
}

static OrtStatus *print_options(const OrtKeyValuePairs *pairs, OrtAllocator *allocator,
                                char **out) {
    size_t size = 1;
    for (size_t index = 0; index < pairs->count; index++) {
        size += strlen(pairs->keys[index]) + strlen(pairs->values[index]) + strlen(";=");
    }
    char *text = calloc(size, 1);
    if (!text) {
        return fail_memory();
    }
    for (size_t index = 0, at = 0; index < pairs->count; index++) {
        at += (size_t)snprintf(text + at, size - at, "%s%s=%s", index ? ";" : "",
                               pairs->keys[index], pairs->values[index]);
    }
    OrtStatus *status = give_text(allocator, text, out);
    free(text);
    return status;
}

static OrtStatus *set_pointer(GpuOptions *gpu, const char *key, void *value) {
    REQUIRE(gpu && key && strcmp(key, "user_compute_stream") == 0);
    return set_number(&gpu->pairs, key, (intptr_t)value);
}

static OrtStatus *get_pointer(const GpuOptions *gpu, const char *key, void **out) {
    REQUIRE(gpu && key && strcmp(key, "user_compute_stream") == 0 && out);
    *out = user_stream(&gpu->pairs);
    return NULL;
}

OrtStatus *ort_CreateCUDAProviderOptions(OrtCUDAProviderOptionsV2 **out) {
    REQUIRE(out);
    *out = (void *)new_gpu_options();
    return *out ? NULL : fail_memory();
}

OrtStatus *ort_CreateTensorRTProviderOptions(OrtTensorRTProviderOptionsV2 **out) {
    REQUIRE(out);
    *out = (void *)new_gpu_options();
    return *out ? NULL : fail_memory();
}

void ort_ReleaseCUDAProviderOptions(OrtCUDAProviderOptionsV2 *cuda) {
    release_gpu_options((GpuOptions *)cuda);
}

void ort_ReleaseTensorRTProviderOptions(OrtTensorRTProviderOptionsV2 *tensorrt) {
    release_gpu_options((GpuOptions *)tensorrt);
}

OrtStatus *ort_UpdateCUDAProviderOptions(OrtCUDAProviderOptionsV2 *cuda, const char *const *keys,
                                         const char *const *values, size_t count) {
    REQUIRE(cuda);
    return pairs_set_all(&((GpuOptions *)cuda)->pairs, keys, values, count);
}

OrtStatus *ort_UpdateTensorRTProviderOptions(OrtTensorRTProviderOptionsV2 *tensorrt,
                                             const char *const *keys, const char *const *values,
                                             size_t count) {
    REQUIRE(tensorrt);
    return pairs_set_all(&((GpuOptions *)tensorrt)->pairs, keys, values, count);
}

OrtStatus *ort_GetCUDAProviderOptionsAsString(const OrtCUDAProviderOptionsV2 *cuda,
                                              OrtAllocator *allocator, char **out) {
    REQUIRE(cuda && allocator && out);
    return print_options(&((const GpuOptions *)cuda)->pairs, allocator, out);
}

OrtStatus *ort_GetTensorRTProviderOptionsAsString(const OrtTensorRTProviderOptionsV2 *tensorrt,
                                                  OrtAllocator *allocator, char **out) {
    REQUIRE(tensorrt && allocator && out);
    return print_options(&((const GpuOptions *)tensorrt)->pairs, allocator, out);
}

OrtStatus *ort_UpdateCUDAProviderOptionsWithValue(OrtCUDAProviderOptionsV2 *cuda, const char *key,
                                                  void *value) {
    return set_pointer((GpuOptions *)cuda, key, value);
}

OrtStatus *ort_UpdateTensorRTProviderOptionsWithValue(OrtTensorRTProviderOptionsV2 *tensorrt,
                                                      const char *key, void *value) {
    return set_pointer((GpuOptions *)tensorrt, key, value);
}

OrtStatus *ort_GetCUDAProviderOptionsByName(const OrtCUDAProviderOptionsV2 *cuda, const char *key,
                                            void **out) {
    return get_pointer((const GpuOptions *)cuda, key, out);
}

OrtStatus *ort_GetTensorRTProviderOptionsByName(const OrtTensorRTProviderOptionsV2 *tensorrt,
                                                const char *key, void **out) {
    return get_pointer((const GpuOptions *)tensorrt, key, out);
}

OrtStatus *ort_SessionOptionsAppendExecutionProvider_CUDA_V2(OrtSessionOptions *options,
                                                             const OrtCUDAProviderOptionsV2 *cuda) {
    REQUIRE(options && cuda);
    return append(options, "cuda", (const GpuOptions *)cuda, NULL);
}

OrtStatus *ort_SessionOptionsAppendExecutionProvider_TensorRT_V2(
    OrtSessionOptions *options, const OrtTensorRTProviderOptionsV2 *tensorrt) {
    REQUIRE(options && tensorrt);
    return append(options, "tensorrt", (const GpuOptions *)tensorrt, NULL);
}
