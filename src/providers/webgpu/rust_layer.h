// What the device layer in bindings/rust/src/layer/ needs beside gpu.h, linked or as a plug-in.
#ifndef TENON_PROVIDERS_WEBGPU_RUST_LAYER_H
#define TENON_PROVIDERS_WEBGPU_RUST_LAYER_H

#include "base/uncached.h"
#include "providers/webgpu/gpu.h"

// Rust repeats these types and numbers, so a change to them must reach that folder too. With any
// change to this file or to gpu.h, raise the version here and in bindings/rust/plugin/.
enum { GPU_PLUGIN_VERSION = 4 };
_Static_assert(sizeof(void *) != 8 ||
                   (sizeof(GpuOptions) == 40 && sizeof(Capabilities) == 524 &&
                    sizeof(GpuInfo) == 208 && sizeof(GpuTextureInfo) == 20 &&
                    sizeof(GpuLayout) == 20 && sizeof(GpuBinding) == 32 && sizeof(GpuWork) == 32),
               "a struct of gpu.h has changed");
_Static_assert(GPU_FORMAT_COUNT == 23 && GPU_DRAW_TEXTURE == 3, "an enum of gpu.h has changed");

// The core's functions that the layer calls. Each device has its own pointer to them, since two
// copies of Tenon in one process may load the same plug-in.
typedef struct GpuServices {
    void (*set_error)(const char *message, int length);
    tenon_webgpu_wishes (*wishes)(void);
    void (*pin_driver)(void);
    void (*pool_copy)(Pool *pool, void *destination, const void *source, size_t bytes);
    bool (*can_copy_uncached)(void);
    void (*copy_uncached)(void *destination, const void *source, size_t bytes);
} GpuServices;

static inline void services_set_error(const char *message, int length) {
    error_set("%.*s", length, message);
}

static inline tenon_webgpu_wishes services_wishes(void) {
    return GPU_WISHED_LIMITS;
}

static const GpuServices GPU_SERVICES = {services_set_error, services_wishes,   gpu_pin_driver,
                                         pool_copy,          can_copy_uncached, copy_uncached};

// The layer's gpu_open. It stores `table` as the first member of the Gpu.
Status tenon_gpu_start(const GpuServices *services, const void *table,
                       const tenon_webgpu_device *host, const GpuOptions *options, Gpu **gpu);

#endif
