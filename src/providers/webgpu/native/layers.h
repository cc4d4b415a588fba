// The C library's two device layers, as tables of the functions of gpu.h.
#ifndef TENON_PROVIDERS_WEBGPU_LAYERS_H
#define TENON_PROVIDERS_WEBGPU_LAYERS_H

#include "providers/webgpu/gpu.h"

// clang-format off
#define LAYER_FUNCTIONS(X) \
    X(close) X(info) X(handles) X(probe) X(buffer_create) X(buffer_adopt) X(buffer_release) \
    X(buffer_write) X(buffer_map) X(buffer_put) X(buffer_get) X(buffer_unmap) X(texture_adopt) \
    X(texture_release) X(pipeline_create) X(pipeline_release) X(check_binding) X(group_create) \
    X(group_release) X(queries_create) X(queries_release) X(encoder_create) X(encoder_free) \
    X(encoder_reset) X(flush) X(dispatch) X(draw) X(copy) X(copy_to_texture) X(resolve) X(fence) \
    X(pump) X(signal_status) X(signal_release)
#define PLUGIN_FUNCTIONS(X) LAYER_FUNCTIONS(X) X(seal) X(append)
// clang-format on

// In both layers, a Gpu starts with a pointer to its table, and an encoder and a signal start with
// a pointer to their Gpu.
typedef struct Layer {
#define X(name) __typeof__(gpu_##name) *(name);
    PLUGIN_FUNCTIONS(X)
#undef X
} Layer;

// ---- Over webgpu.h (open.c)

extern const Layer native_layer;
Status native_open(const tenon_webgpu_device *host, const GpuOptions *options, Gpu **gpu);

// ---- Over the wgpu crate (plugin.c)

// The plug-in's library, or NULL with the message set if there is none of this version.
void *plugin_load(void);
Status plugin_open(void *library, const GpuOptions *options, Gpu **gpu);

#endif
