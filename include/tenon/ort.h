/* ONNX Runtime's names for providers and for their options, in Tenon's terms. The Python and C#
 * packages go through these calls, as can any other wrapper with ONNX Runtime's API.
 *
 * These options become a setting of the same provider:
 *   device_id                device
 *   use_tf32                 tf32
 *   trt_engine_cache_path    cache
 * docs/tensorrt.md lists more of TensorRT's, such as trt_fp16_enable and the shape profiles.
 * Those that only tune ONNX Runtime, such as gpu_mem_limit and enable_cuda_graph, are dropped. Any
 * other key is taken as the name of a setting, with or without its provider's prefix, so opening
 * the context refuses one that is unknown. For user_compute_stream, call tenon_cuda_import.
 */
#ifndef TENON_ORT_H
#define TENON_ORT_H

#include "tenon/tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ONNX Runtime's name for each provider, such as "CUDAExecutionProvider", in its order of
 * preference; NULL past the last. */
TENON_API const char *tenon_ort_provider_name(size_t index);

/* Tenon's name for a provider: "cuda" for "CUDAExecutionProvider" or "CUDA", in any case. NULL if
 * Tenon has no such provider. */
TENON_API const char *tenon_ort_find_provider(const char *name);

typedef struct tenon_ort_option {
    const char *key;
    const char *value; /* "true" and "false", in any case, mean 1 and 0 */
} tenon_ort_option;

/* Turns the options of `provider`, which is Tenon's name, into tenon_context_options.settings. Of
 * two options for one setting, the later counts. The settings are sorted, and device 0 is left out,
 * so that options that mean the same share a default context.
 *
 * Like snprintf: writes at most `size` bytes, and sets `length` to that of the whole text. */
TENON_API tenon_status tenon_ort_settings(const char *provider, const tenon_ort_option *options,
                                          size_t count, char *buffer, size_t size, size_t *length);

#ifdef __cplusplus
}
#endif

#endif
