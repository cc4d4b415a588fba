// What the device layer in src/layer/ needs from the core beside the public API.
#include "base/error.h"
#include "providers/webgpu/gpu.h"

// The crate repeats these types and numbers, so a change to them must reach src/layer/ too.
_Static_assert(sizeof(void *) != 8 || (sizeof(GpuOptions) == 24 && sizeof(GpuInfo) == 200 &&
                                       sizeof(GpuTextureInfo) == 16 && sizeof(GpuLayout) == 12 &&
                                       sizeof(GpuBinding) == 32 && sizeof(GpuWork) == 32),
               "a struct of gpu.h has changed");
_Static_assert(GPU_FORMAT_COUNT == 6 && GPU_DRAW_TEXTURE == 3, "an enum of gpu.h has changed");

TENON_API void tenon_rust_set_error(const char *message, int length) {
    error_set("%.*s", length, message);
}

TENON_API tenon_webgpu_wishes tenon_rust_wishes(void) {
    return GPU_WISHED_LIMITS;
}

TENON_API void tenon_rust_pin_driver(void) {
    gpu_pin_driver();
}
