// Finds a bridge whose TensorRT is installed, and loads its libraries. None is ever unloaded.
#include <string.h>

#include "providers/tensorrt/device.h"

// The first is for the user's own headers. The others are those that a package may carry.
static const char *const BRIDGE_FILES[] = {"libtenon_tensorrt.so", "libtenon_tensorrt_11.so",
                                           "libtenon_tensorrt_10.so", "libtenon_tensorrt_8.so",
                                           "libtenon_tensorrt_rtx.so"};

#define BUILD_IT "build Tenon with TENSORRT=FOLDER, or set tensorrt.bridge"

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

static Status load_bridge(TensorrtDevice *device, const char *file) {
    void *library = device->settings.bridge ? NULL : library_open_beside(file);
    // If a bridge beside Tenon fails to load, that is the error, and no other copy is tried.
    if (!library && (device->settings.bridge || strstr(tenon_last_error(), " was not found"))) {
        library = library_open(file);
    }
    if (!library) {
        return fail_loading(file, BUILD_IT);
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

// 8.6 has only one number: 1000 times the major, 100 times the minor, and the patch.
static Status read_version(TensorrtDevice *device, void *library) {
    static const char *const getters[] = {"getInferLibMajorVersion", "getInferLibMinorVersion",
                                          "getInferLibPatchVersion", "getInferLibBuildVersion"};
    int32_t (*get)(void) = NULL;
    if (!library_symbol(library, getters[0])) {
        TRY(find_function(library, device->bridge->library, "getInferLibVersion", (void *)&get));
        int number = get();
        int per_major = number < 10000 ? 1000 : 10000;
        const int parts[] = {number / per_major, number % per_major / 100, number % 100, 0};
        memcpy(device->version, parts, sizeof parts);
        return TENON_OK;
    }
    for (int at = 0; at < COUNT_OF(getters); at++) {
        TRY(find_function(library, device->bridge->library, getters[at], (void *)&get));
        device->version[at] = get();
    }
    return TENON_OK;
}

// A later minor version keeps the binary interface.
static Status check_version(TensorrtDevice *device, void *library) {
    const Bridge *bridge = device->bridge;
    int major = bridge->major;
    int minor = bridge->minor;
    TRY(read_version(device, library));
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

static Status try_bridge(TensorrtDevice *device, const char *file, void **core) {
    TRY(load_bridge(device, file));
    TRY(open_library(device, device->bridge->library, core));
    return check_version(device, *core);
}

// The error has the cause for each bridge that is there. If none is, it names the first.
static Status choose_bridge(TensorrtDevice *device, void **core) {
    if (device->settings.bridge) {
        return try_bridge(device, device->settings.bridge, core);
    }
    Text causes = {0};
    Status status = TENON_ERROR_UNAVAILABLE;
    for (int at = 0; at < COUNT_OF(BRIDGE_FILES) && status == TENON_ERROR_UNAVAILABLE; at++) {
        status = try_bridge(device, BRIDGE_FILES[at], core);
        const char *cause = status == TENON_OK ? "" : tenon_last_error();
        if (*cause && !strstr(cause, BUILD_IT) && !strstr(text_string(&causes), cause)) {
            text_print(&causes, "%s%s", causes.length ? "; " : "", cause);
        }
    }
    if (status == TENON_ERROR_UNAVAILABLE) {
        status = causes.length ? fail(status, "%s", text_string(&causes))
                               : fail(status, "%s was not found (" BUILD_IT ")", BRIDGE_FILES[0]);
    }
    text_free(&causes);
    return status;
}

Status tensorrt_load(TensorrtDevice *device) {
    static Mutex starting = MUTEX_INITIALIZER;
    void *core = NULL;
    void *parser = NULL;
    Entries entries = {.log = pass_on};
    TRY(choose_bridge(device, &core));
    const Bridge *bridge = device->bridge;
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
