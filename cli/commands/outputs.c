/* Gives each output a safe file name of its own, and writes it. */
#include "outputs.h"

#include "elements.h"
#include "failure.h"
#include "formats/npy.h"
#include "formats/picture.h"
#include "session.h"
#include "shared/utf8.h"
#include "system.h"
#include "terminal.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_STEM = 200 }; /* leaves room for suffixes within the usual 255 bytes */

/* One path component that is neither hidden nor mistaken for a flag, on any common system. */
static const char *safe_stem(const char *name) {
    char *stem = allocate_lasting(strlen(name) + 1, 1);
    size_t size = 0;
    while (*name && size < LONGEST_STEM) {
        uint32_t code_point = 0;
        size_t length = utf8_decode(name, &code_point);
        bool is_safe = length > 0 && !is_control_character(code_point) &&
                       !strchr("/\\:*?\"<>|", *name) && (size > 0 || !strchr(".- ", *name));
        size += utf8_encode(is_safe ? code_point : '_', stem + size);
        name += length ? length : 1;
    }
    return size == 0 ? "output" : is_device_name(stem) ? format("_%s", stem) : stem;
}

typedef struct Taken {
    const char *stem; /* NULL in a free slot of the table */
    size_t number;    /* the last that was tried after it */
} Taken;

/* The stem's slot, or a free one. Case is ignored, as some file systems ignore it. */
static Taken *find_stem(Taken *table, size_t size, const char *stem) {
    uint64_t hash = 0;
    for (const char *at = stem; *at; at++) {
        hash = (hash + (uint64_t)tolower((unsigned char)*at)) * UINT64_C(0x9E3779B97F4A7C15);
    }
    size_t slot = (size_t)(hash >> 32U) % size;
    while (table[slot].stem && strcasecmp(table[slot].stem, stem) != 0) {
        slot = (slot + 1) % size;
    }
    return &table[slot];
}

/* Names that are safe as they stand get first pick. */
static const char **choose_stems(Tensors outputs) {
    size_t size = 2 * outputs.count;
    const char **stems = (const char **)allocate_lasting(outputs.count, sizeof *stems);
    Taken *table = allocate_lasting(size, sizeof *table);
    for (size_t i = 0; i < outputs.count; i++) {
        const char *name = outputs.items[i].name;
        Taken *slot = find_stem(table, size, name);
        if (!slot->stem && strcmp(safe_stem(name), name) == 0) {
            *slot = (Taken){stems[i] = name, 1};
        }
    }
    for (size_t i = 0; i < outputs.count; i++) {
        const char *base = safe_stem(outputs.items[i].name);
        Taken *first = find_stem(table, size, base);
        while (!stems[i]) {
            const char *stem = first->stem ? format("%s_%zu", base, ++first->number) : base;
            Taken *slot = find_stem(table, size, stem);
            if (!slot->stem) {
                *slot = (Taken){stems[i] = stem, 1};
            }
        }
    }
    return stems;
}

static bool encode_npy(const char *path, tenon_tensor *tensor, Bytes *file) {
    tenon_type type = tenon_tensor_type(tensor);
    tenon_type stored = npy_nearest_type(type);
    tenon_tensor *widened = NULL;
    if (stored != type) {
        if (!tensor_convert(tensor, stored, &widened)) {
            return false;
        }
        notice("%s holds %s, as NumPy has no %s", path, tenon_type_name(stored),
               tenon_type_name(type));
    }
    *file = npy_encode(widened ? widened : tensor);
    tenon_tensor_release(widened);
    return true;
}

static bool check_any_picture(Tensors outputs) {
    for (size_t i = 0; i < outputs.count; i++) {
        if (tensor_is_picture(outputs.items[i].tensor)) {
            return true;
        }
    }
    return fail("no output is one picture with 1, 3 or 4 channels of floats or uint8: drop --png");
}

static void add_named(Tensors *list, const char *name, tenon_tensor *tensor) {
    tenon_tensor_retain(tensor);
    tensors_add(list, tensor);
    list->items[list->count - 1].name = name;
}

static void add_lists(Tensors *list, const char *name, tenon_tensor *keys, tenon_tensor *values) {
    add_named(list, format("%s.keys", name), keys);
    add_named(list, format("%s.values", name), values);
}

static void add_parts(Tensors *list, const char *name, tenon_tensor *value) {
    for (size_t i = 0; i < tenon_sequence_length(value); i++) {
        add_parts(list, format("%s.%zu", name, i), tenon_sequence_item(value, i));
    }
    if (tenon_tensor_kind(value) == TENON_MAP) {
        add_lists(list, name, tenon_map_keys(value), tenon_map_values(value));
    } else if (tenon_sequence_length(value) == 0) {
        add_named(list, name, value);
    }
}

static bool add_score_table(Tensors *list, const char *name, tenon_tensor *table) {
    tenon_tensor *scores = NULL;
    if (!score_table_stack(table, &scores)) {
        return false;
    }
    add_named(list, name, table);
    add_lists(list, name, tenon_map_keys(tenon_sequence_item(table, 0)), scores);
    tenon_tensor_release(scores);
    return true;
}

bool outputs_name(const tenon_session *session, Tensors *outputs) {
    Tensors named = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < outputs->count; i++) {
        const char *name = session_output(session, i).name;
        tenon_tensor *output = outputs->items[i].tensor;
        if (is_score_table(output)) {
            ok = add_score_table(&named, name, output);
        } else {
            add_parts(&named, name, output);
        }
    }
    tensors_release(outputs);
    *outputs = named;
    return ok;
}

bool outputs_write(Tensors outputs, const Options *options, Strings *paths) {
    if (!options->output_folder) {
        return true;
    }
    const char **stems = choose_stems(outputs);
    bool ok =
        (!options->png || check_any_picture(outputs)) && folder_create(options->output_folder);
    for (size_t i = 0; ok && i < outputs.count; i++) {
        tenon_tensor *tensor = outputs.items[i].tensor;
        if (tenon_tensor_kind(tensor) != TENON_TENSOR) {
            strings_add(paths, NULL);
            continue;
        }
        bool as_png = options->png && tensor_is_picture(tensor);
        const char *name = format("%s.%s", stems[i], as_png ? "png" : "npy");
        const char *path = path_join(options->output_folder, name);
        Bytes file = {0};
        ok = as_png ? picture_encode_png(tensor, &options->picture, &file)
                    : encode_npy(path, tensor, &file);
        ok = ok && file_replace(path, file);
        free(file.data);
        strings_add(paths, path);
    }
    return ok;
}
