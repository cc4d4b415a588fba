// Reads the provider's settings, which docs/tensorrt.md lists.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/cache.h"
#include "base/settings.h"
#include "providers/tensorrt/device.h"

enum { MEBIBYTE_BITS = 20, MOST_MEBIBYTES = 1 << 24, MOST_OPTIMIZATION = 5, ALL_BOUNDS = 7 };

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

static bool is_in_order(const Range *range) {
    return range->least.rank == range->most.rank &&
           range_holds(range, &(Range){range->usual, range->usual, range->usual});
}

static Status fail_setting(const Setting *setting) {
    return fail(
        TENON_ERROR_ARGUMENT,
        "\"%.*s\" is not a setting; TensorRT has device=N, fp16=0|1, optimization=0..5, "
        "workspace=MEBIBYTES, workspace_bytes=N, range=NAME:LEAST:USUAL:MOST (such as "
        "x:1x8:4x8:16x8), min_shapes=, opt_shapes= and max_shapes=NAME:SHAPE;..., "
        "cache=FOLDER|off, cache_limit=MEBIBYTES, dump=FOLDER, libraries=FOLDER and bridge=FILE",
        setting->length, setting->item);
}

static Status read_range(TensorrtDevice *device, const Setting *setting) {
    char *text = setting->value;
    GivenRange given = {.name = text, .bounds = ALL_BOUNDS};
    Range *range = &given.range;
    if (!cut_shape(text, &range->most) || !cut_shape(text, &range->usual) ||
        !cut_shape(text, &range->least) || !*text || !is_in_order(range)) {
        return fail_setting(setting);
    }
    return LIST_PUSH(&device->arena, &device->settings.ranges, given) ? TENON_OK : fail_memory();
}

static GivenRange *range_named(TensorrtDevice *device, const char *name) {
    TensorrtSettings *settings = &device->settings;
    for (int at = settings->ranges.count - 1; at >= 0; at--) {
        if (strcmp(settings->ranges.items[at].name, name) == 0) {
            return &settings->ranges.items[at];
        }
    }
    return LIST_PUSH(&device->arena, &settings->ranges, (GivenRange){.name = name})
               ? &settings->ranges.items[settings->ranges.count - 1]
               : NULL;
}

// ONNX Runtime's form: one of the three bounds for several inputs, as in "a:1x8;b:1".
static Status read_bound(TensorrtDevice *device, const Setting *setting, int bound) {
    for (char *item = setting->value, *next = NULL; *item; item = next) {
        size_t length = strcspn(item, ";");
        next = item + length + (item[length] == ';');
        item[length] = '\0';
        Shape shape = {0};
        if (!cut_shape(item, &shape) || !*item) {
            return fail_setting(setting);
        }
        GivenRange *given = range_named(device, item);
        if (!given) {
            return fail_memory();
        }
        Shape *bounds[] = {&given->range.least, &given->range.usual, &given->range.most};
        *bounds[bound] = shape;
        given->bounds |= 1 << bound;
    }
    return TENON_OK;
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
    if (strcmp(name, "fp16") == 0) {
        return setting_choice(value, "0", "1", &settings->allows_fp16);
    }
    if (strcmp(name, "optimization") == 0) {
        return setting_number(value, MOST_OPTIMIZATION, &settings->optimization);
    }
    int64_t number = 0;
    if (strcmp(name, "workspace_bytes") == 0) { // where 0 means the default
        bool is_size = read_number(&value, INT64_MAX, &number) && *value == '\0';
        settings->workspace_bytes = (size_t)number;
        return is_size;
    }
    bool is_number = read_number(&value, MOST_MEBIBYTES, &number) && *value == '\0';
    if (strcmp(name, "workspace") == 0) {
        settings->workspace_bytes = is_number ? (size_t)number << MEBIBYTE_BITS : 0;
        return settings->workspace_bytes > 0;
    }
    return strcmp(name, "device") == 0 && is_number; // which the base is opened with
}

static Status read_setting(TensorrtDevice *device, const Setting *setting) {
    static const char *const bounds[] = {"min_shapes", "opt_shapes", "max_shapes"};
    for (int bound = 0; bound < COUNT_OF(bounds); bound++) {
        if (strcmp(setting->name, bounds[bound]) == 0) {
            return read_bound(device, setting, bound);
        }
    }
    if (strcmp(setting->name, "range") == 0) {
        return read_range(device, setting);
    }
    return apply(&device->settings, setting->name, setting->value) ? TENON_OK
                                                                   : fail_setting(setting);
}

Status tensorrt_read_settings(TensorrtDevice *device, const char *text) {
    TensorrtSettings *settings = &device->settings;
    cache_init(&settings->cache, &device->arena);
    settings->optimization = -1;
    Setting found;
    Status status = TENON_OK;
    while (settings_next(&text, "tensorrt.", &device->arena, &found, &status)) {
        TRY(read_setting(device, &found));
    }
    for (int at = 0; at < settings->ranges.count && status == TENON_OK; at++) {
        const GivenRange *given = &settings->ranges.items[at];
        if (given->bounds != ALL_BOUNDS || !is_in_order(&given->range)) {
            status = fail(TENON_ERROR_ARGUMENT,
                          "\"%s\" needs a shape in each of tensorrt.min_shapes, opt_shapes and "
                          "max_shapes, of one rank and in that order of size",
                          given->name);
        }
    }
    return status;
}
