// Reads the provider's settings, which docs/tensorrt.md lists.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/cache.h"
#include "base/settings.h"
#include "providers/tensorrt/device.h"

enum { MEBIBYTE_BITS = 20, MOST_MEBIBYTES = 1 << 24 };

// Moves `text` past it.
static bool read_number(char **text, int64_t most, int64_t *number) {
    bool is_number = isdigit((unsigned char)**text);
    *number = strtoll(*text, text, 10);
    return is_number && *number <= most;
}

// Takes ":2x3" off the end, since the name before it may hold colons.
static bool cut_shape(char *text, Shape *shape) {
    char *next = strrchr(text, ':');
    if (!next) {
        return false;
    }
    *next = '\0';
    do {
        next++;
        if (shape->rank == MAX_RANK || !read_number(&next, INT32_MAX, &shape->dims[shape->rank])) {
            return false;
        }
        shape->rank++;
    } while (*next == 'x');
    return *next == '\0';
}

static bool read_range(char *text, GivenRange *given) {
    Range *range = &given->range;
    given->name = text;
    return cut_shape(text, &range->most) && cut_shape(text, &range->usual) &&
           cut_shape(text, &range->least) && *text && range->least.rank == range->most.rank &&
           range_holds(range, &(Range){range->usual, range->usual, range->usual});
}

static bool apply(TensorrtSettings *settings, const char *name, char *value) {
    const struct {
        const char *name;
        const char **field;
    } paths[] = {{"bridge", &settings->bridge},
                 {"libraries", &settings->libraries},
                 {"dump", &settings->dump}};
    for (int at = 0; at < COUNT_OF(paths); at++) {
        if (strcmp(name, paths[at].name) == 0) {
            *paths[at].field = strcmp(value, "off") == 0 ? NULL : value;
            return *value != '\0';
        }
    }
    if (cache_configure(&settings->cache, name, value)) {
        return true;
    }
    int64_t number = 0;
    bool is_number = read_number(&value, MOST_MEBIBYTES, &number) && *value == '\0';
    if (strcmp(name, "workspace") == 0) {
        settings->workspace_bytes = is_number ? (size_t)number << MEBIBYTE_BITS : 0;
        return settings->workspace_bytes > 0;
    }
    return strcmp(name, "device") == 0 && is_number; // which the base is opened with
}

Status tensorrt_read_settings(TensorrtDevice *device, const char *text) {
    TensorrtSettings *settings = &device->settings;
    cache_init(&settings->cache, &device->arena);
    Setting found;
    Status status = TENON_OK;
    while (settings_next(&text, "tensorrt.", &device->arena, &found, &status)) {
        GivenRange given = {0};
        if (strcmp(found.name, "range") == 0 ? !read_range(found.value, &given)
                                             : !apply(settings, found.name, found.value)) {
            return fail(TENON_ERROR_ARGUMENT,
                        "\"%.*s\" is not a setting; TensorRT has device=N, workspace=MEBIBYTES, "
                        "range=NAME:LEAST:USUAL:MOST (such as x:1x8:4x8:16x8), cache=FOLDER|off, "
                        "cache_limit=MEBIBYTES, dump=FOLDER, libraries=FOLDER and bridge=FILE",
                        found.length, found.item);
        }
        if (given.name && !LIST_PUSH(&device->arena, &settings->ranges, given)) {
            return fail_memory();
        }
    }
    return status;
}
