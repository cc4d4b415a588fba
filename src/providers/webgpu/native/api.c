// Finds the WebGPU implementation's functions.
#include <stdio.h>

#include "providers/webgpu/native/native.h"

#if defined(_WIN32)
#define LIBRARY_NAME "wgpu_native.dll"
#elif defined(__APPLE__)
#define LIBRARY_NAME "libwgpu_native.dylib"
#else
#define LIBRARY_NAME "libwgpu_native.so"
#endif

// The first wgpu-native with the stable webgpu.h, and the one whose extensions we know.
enum { KNOWN_VERSION = 29, MAJOR_SHIFT = 24 };

static tenon_webgpu_function look_up_symbol(void *library, const char *name) {
    return library_symbol(library, name);
}

Status api_load_library(const char *path, tenon_webgpu_device *handles) {
    path = path ? path : environment_get("TENON_WEBGPU_LIBRARY");
    handles->lookup = look_up_symbol;
    handles->user = path ? library_open(path) : library_open_beside(LIBRARY_NAME);
    if (!handles->user && path) {
        return TENON_ERROR_UNAVAILABLE;
    }
    handles->user = handles->user ? handles->user : library_open(LIBRARY_NAME);
    if (!handles->user) {
        return fail(TENON_ERROR_UNAVAILABLE,
                    LIBRARY_NAME
                    " was not found (put wgpu-native %d beside Tenon, or set TENON_WEBGPU_LIBRARY)",
                    KNOWN_VERSION);
    }
    return TENON_OK;
}

Status api_fill(Api *api, const tenon_webgpu_device *handles) {
    uint32_t (*get_version)(void) =
        (uint32_t (*)(void))handles->lookup(handles->user, "wgpuGetVersion");
    uint32_t version = get_version ? get_version() >> MAJOR_SHIFT : 0;
#define X(name) api->name = (__typeof__(api->name))handles->lookup(handles->user, "wgpu" #name);
    EXTRA_FUNCTIONS(X)
    // Builds from source report version 0. Among them, only new ones have trusted modules.
    if (get_version &&
        (version ? version < KNOWN_VERSION : !api->DeviceCreateShaderModuleTrusted)) {
        return fail(TENON_ERROR_UNAVAILABLE,
                    "this wgpu-native predates the stable webgpu.h (use version %d or later)",
                    KNOWN_VERSION);
    }
    if (version != KNOWN_VERSION) {
        *api = (Api){.QueueGetTimestampPeriod = api->QueueGetTimestampPeriod};
    }
    if (!get_version) {
        FUTURE_FUNCTIONS(X)
    }
    STANDARD_FUNCTIONS(X)
#undef X
#define X(name) {"wgpu" #name, api->name != NULL},
    const struct {
        const char *name;
        bool is_found;
    } needed[] = {STANDARD_FUNCTIONS(X)};
#undef X
    for (int index = 0; index < COUNT_OF(needed); index++) {
        if (!needed[index].is_found) {
            return fail(TENON_ERROR_UNAVAILABLE, "the WebGPU implementation has no function %s",
                        needed[index].name);
        }
    }
    return TENON_OK;
}
