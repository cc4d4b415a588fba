// Reads the provider's settings, which tenon/cuda.h lists.
#include <string.h>

#include "base/cache.h"
#include "base/settings.h"
#include "providers/cuda/device.h"

static bool read_reliance(const char *value, Reliance *reliance) {
    static const char *const names[] = {
        [RELY_NEVER] = "never", [RELY_FOR_LARGE] = "large", [RELY_ALWAYS] = "always"};
    for (int at = 0; at < COUNT_OF(names); at++) {
        if (strcmp(value, names[at]) == 0) {
            *reliance = (Reliance)at;
            return true;
        }
    }
    return false;
}

static bool apply(CudaDevice *device, const char *name, const char *value) {
    Settings *settings = &device->settings;
    return cache_configure(&settings->cache, name, value) ||
           (strcmp(name, "dump") == 0 && setting_path(value, &device->shared.dump)) ||
           (strcmp(name, "device") == 0 && setting_number(value, INT16_MAX, &settings->ordinal)) ||
           (strcmp(name, "target") == 0 && setting_number(value, INT16_MAX, &settings->target)) ||
           (strcmp(name, "tf32") == 0 &&
            setting_choice(value, "0", "1", &device->shared.hardware.allows_tf32)) ||
           (strcmp(name, "graphs") == 0 && setting_choice(value, "0", "1", &settings->replays)) ||
           (strcmp(name, "libraries") == 0 && read_reliance(value, &settings->reliance));
}

Status settings_read(CudaDevice *device, const char *text) {
    device->settings = (Settings){.replays = true, .reliance = RELY_FOR_LARGE};
    device->shared.hardware.allows_tf32 = true;
    cache_init(&device->settings.cache, &device->shared.arena);
    Setting found;
    Status status = TENON_OK;
    while (settings_next(&text, "cuda.", &device->shared.arena, &found, &status)) {
        if (!apply(device, found.name, found.value)) {
            return fail(TENON_ERROR_ARGUMENT,
                        "\"%.*s\" is not a setting; CUDA has device=N, tf32=0|1, graphs=0|1, "
                        "libraries=never|large|always, cache=FOLDER|off, cache_limit=MEBIBYTES, "
                        "dump=FOLDER and target=N",
                        found.length, found.item);
        }
    }
    device->settings.reliance = device->settings.target ? RELY_NEVER : device->settings.reliance;
    return status;
}
