// Joins the core to the device layer in src/layer/.
#include "providers/webgpu/rust_layer.h"

Status gpu_open(const tenon_webgpu_device *host, const GpuOptions *options, Gpu **gpu) {
    return tenon_gpu_start(&GPU_SERVICES, NULL, host, options, gpu);
}

tenon_webgpu_wishes gpu_wishes(void) {
    return services_wishes();
}
