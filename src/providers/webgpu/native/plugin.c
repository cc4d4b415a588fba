// Loads the plug-in, which is the device layer over the wgpu crate: bindings/rust/plugin/.
#include "providers/webgpu/native/layers.h"
#include "providers/webgpu/rust_layer.h"

#ifdef _WIN32
#define PLUGIN_NAME "tenon_wgpu.dll"
#else
#define PLUGIN_NAME "libtenon_wgpu.so"
#endif

void *plugin_load(void) {
    const char *path = environment_get("TENON_WEBGPU_PLUGIN");
    void *library = path ? library_open(path) : library_open_beside(PLUGIN_NAME);
    library = library || path ? library : library_open(PLUGIN_NAME);
    if (!library) {
        return NULL;
    }
    uint32_t (*start)(void) = (uint32_t (*)(void))library_symbol(library, "tenon_plugin_start");
    if (!start || start() != GPU_PLUGIN_VERSION) {
        error_set("%s is not the plug-in of this version of Tenon", path ? path : PLUGIN_NAME);
        return NULL;
    }
    return library;
}

// The plug-in's table, which lives as long as its device.
typedef struct Plugin {
    Layer layer;
    void (*close)(Gpu *gpu);
} Plugin;

static void plugin_close(Gpu *gpu) {
    Plugin *plugin = *(Plugin **)gpu;
    plugin->close(gpu);
    memory_free(plugin);
}

// Its objects are Rust's, and of no use to a program that calls webgpu.h.
static tenon_webgpu_device plugin_handles(const Gpu *gpu) {
    (void)gpu;
    return (tenon_webgpu_device){0};
}

Status plugin_open(void *library, const GpuOptions *options, Gpu **gpu) {
    Plugin *plugin = memory_allocate(sizeof *plugin);
    if (!plugin) {
        return fail_memory();
    }
    Layer *layer = &plugin->layer;
#define X(name) layer->name = (__typeof__(layer->name))library_symbol(library, "tenon_gpu_" #name);
    PLUGIN_FUNCTIONS(X)
#undef X
    plugin->close = layer->close;
    layer->close = plugin_close;
    layer->handles = plugin_handles;
    __typeof__(tenon_gpu_start) *start =
        (__typeof__(tenon_gpu_start) *)library_symbol(library, "tenon_gpu_start");
    Status status = start(&GPU_SERVICES, layer, NULL, options, gpu);
    if (status != TENON_OK) {
        memory_free(plugin);
    }
    return status;
}
