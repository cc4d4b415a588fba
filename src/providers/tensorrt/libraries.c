// Finds the bridge, and then the libraries of the TensorRT that it was compiled for. None is ever
// unloaded.
#include <string.h>

#include "providers/tensorrt/device.h"

#define BRIDGE_FILE "libtenon_tensorrt.so"

enum { PER_MAJOR = 10000, PER_MINOR = 100 };

typedef void (*Function)(void);

// The loader's message starts with the missing file, which may be an indirect dependency.
static Status fail_loading(const char *file, const char *cure) {
    const char *cause = tenon_last_error();
    if (strncmp(cause, file, strlen(file)) == 0 && strstr(cause, "cannot open")) {
        return fail(TENON_ERROR_UNAVAILABLE, "%s was not found (%s)", file, cure);
    }
    return fail(TENON_ERROR_UNAVAILABLE, "%s cannot be loaded: %s", file, cause);
}

static Status find_function(void *library, const char *file, const char *name, void *field) {
    Function function = library_symbol(library, name);
    memcpy(field, (const void *)&function, sizeof function);
    return function ? TENON_OK
                    : fail(TENON_ERROR_UNAVAILABLE, "%s is not the right library: it has no %s",
                           file, name);
}

static Status load_bridge(TensorrtDevice *device) {
    const char *file = device->settings.bridge ? device->settings.bridge : BRIDGE_FILE;
    void *library = device->settings.bridge ? NULL : library_open_beside(file);
    // If a bridge beside Tenon fails to load, that is the error, and no other is tried.
    if (!library && (device->settings.bridge ||
                     strcmp(tenon_last_error(), BRIDGE_FILE " was not found") == 0)) {
        library = library_open(file);
    }
    if (!library) {
        return fail_loading(file, "build Tenon with TENSORRT=FOLDER, or set tensorrt.bridge");
    }
    const Bridge *(*get)(void) = NULL;
    TRY(find_function(library, file, "tenon_tensorrt_bridge", (void *)&get));
    device->bridge = get();
    return device->bridge->revision == BRIDGE_REVISION
               ? TENON_OK
               : fail(TENON_ERROR_UNAVAILABLE, "%s is of another version of Tenon", file);
}

static Status open_library(const TensorrtDevice *device, const char *file, void **library) {
    const char *folder = device->settings.libraries;
    Text path = {0};
    Text cure = {0};
    text_print(&path, "%s%s%s", folder ? folder : "", folder ? "/" : "", file);
    text_print(&cure, "install %s, and set LD_LIBRARY_PATH or tensorrt.libraries",
               device->bridge->product);
    *library = path.failed ? NULL : library_open(path.data);
    Status status = *library      ? TENON_OK
                    : path.failed ? fail_memory()
                                  : fail_loading(path.data, text_string(&cure));
    text_free(&path);
    text_free(&cure);
    return status;
}

// A later minor version keeps the binary interface.
static Status check_version(TensorrtDevice *device, void *library) {
    static const char *const getters[] = {"getInferLibMajorVersion", "getInferLibMinorVersion",
                                          "getInferLibPatchVersion", "getInferLibBuildVersion"};
    const Bridge *bridge = device->bridge;
    for (int at = 0; at < COUNT_OF(getters); at++) {
        int32_t (*get)(void) = NULL;
        TRY(find_function(library, bridge->library, getters[at], (void *)&get));
        device->version[at] = get();
    }
    int major = bridge->version / PER_MAJOR;
    int minor = bridge->version % PER_MAJOR / PER_MINOR;
    if (device->version[0] != major || device->version[1] < minor) {
        return fail(TENON_ERROR_UNAVAILABLE,
                    "%s is of version %d.%d, but the bridge was built for %d.%d (build it again "
                    "with this version's headers)",
                    bridge->library, device->version[0], device->version[1], major, minor);
    }
    return TENON_OK;
}

static void pass_on(tenon_log_level level, const char *message) {
    log_message(level, "TensorRT: %s", message);
}

Status tensorrt_load(TensorrtDevice *device) {
    static Mutex starting = MUTEX_INITIALIZER;
    void *core = NULL;
    void *parser = NULL;
    Entries entries = {.log = pass_on};
    TRY(load_bridge(device));
    const Bridge *bridge = device->bridge;
    TRY(open_library(device, bridge->library, &core));
    TRY(check_version(device, core));
    TRY(open_library(device, bridge->parser_library, &parser));
    TRY(find_function(core, bridge->library, "createInferBuilder_INTERNAL",
                      (void *)&entries.create_builder));
    TRY(find_function(core, bridge->library, "createInferRuntime_INTERNAL",
                      (void *)&entries.create_runtime));
    TRY(find_function(parser, bridge->parser_library, "createNvOnnxParser_INTERNAL",
                      (void *)&entries.create_parser));
    mutex_lock(&starting);
    bool is_started = bridge->start(&entries);
    mutex_unlock(&starting);
    return is_started ? TENON_OK
                      : fail(TENON_ERROR_UNAVAILABLE,
                             "this process uses another copy of %s already", bridge->library);
}
