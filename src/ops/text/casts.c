// Cast and CastLike to and from strings, and CastMap.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/table.h"
#include "ops/text/numbers.h"

typedef struct Conversion {
    Type type; // TENON_UNDEFINED for CastLike
    Notation notation;
    bool saturates;
    int64_t width; // of a sparse CastMap; else 0
} Conversion;

static const void *kept(Op *op, const Load *load, Conversion conversion) {
    Conversion *copy = load_allocate(op, load, 1, sizeof *copy);
    if (copy) {
        *copy = conversion;
    }
    return copy;
}

// As in ONNX Runtime, text becomes a narrow float by way of float32.
static double narrowed(const Conversion *conversion, double value) {
    const TypeInfo *info = type_info(conversion->type);
    value = conversion->type == TENON_FLOAT64 ? value : (float)value;
    bool clamps = conversion->saturates && info->bits == 8 && fabs(value) > info->largest;
    return clamps ? copysign(info->largest, value) : value;
}

static Status convert_element(HostOp *op, const Conversion *conversion, int64_t from, void *y,
                              int64_t to) {
    const HostTensor *x = &op->inputs[0];
    Type type = conversion->type;
    Scalar value = scalar_load(x->type, x->data, from);
    if (x->type != type && type == TENON_STRING) {
        return write_number(op->strings, x->type, value, conversion->notation, (int32_t *)y + to);
    }
    if (x->type != type && x->type == TENON_STRING) {
        TRY(read_number(string_at(op, x, from), type, &value));
        value = type_is_float(type) ? (Scalar){.real = narrowed(conversion, value.real)} : value;
    } else if (x->type != type) {
        value = scalar_from_double(type, scalar_to_double(x->type, value));
    }
    scalar_store(type, y, to, value);
    return TENON_OK;
}

// ---- Cast and CastLike. The variant says which.

const void *prepare_cast_text(Op *op, const Load *load) {
    Type type = op->variant                             ? TENON_UNDEFINED
                : attr_int(op, "to", 0) == TENON_STRING ? TENON_STRING
                                                        : attr_type(op, "to", TENON_UNDEFINED);
    return kept(op, load, (Conversion){type, EIGHT_DIGITS, attr_flag(op, "saturate", true), 0});
}

Status compute_cast_text(HostOp *op) {
    Conversion conversion = *(const Conversion *)op->prepared;
    const HostTensor *x = &op->inputs[0];
    void *y = NULL;
    TRY(expect_tensor(x, "input"));
    if (op->variant) {
        TRY(expect_tensor(&op->inputs[1], "target_type"));
        conversion.type = op->inputs[1].type;
    }
    bool has_strings = x->type == TENON_STRING || conversion.type == TENON_STRING;
    if (!has_strings || conversion.type == TENON_FLOAT8E8M0) {
        return fail(TENON_ERROR_UNSUPPORTED, "a cast from %s to %s is not supported here",
                    type_name(x->type), type_name(conversion.type));
    }
    TRY(op->output(op, 0, conversion.type, x->shape, &y));
    for (int64_t at = 0; at < shape_count(&x->shape); at++) {
        TRY(convert_element(op, &conversion, at, y, at));
    }
    return TENON_OK;
}

// ---- CastMap

const void *prepare_cast_map(Op *op, const Load *load) {
    static const char *const names[] = {"TO_FLOAT", "TO_INT64", "TO_STRING", NULL};
    static const Type types[] = {TENON_FLOAT32, TENON_INT64, TENON_STRING};
    bool is_sparse = attr_choice(op, "map_form", (const char *[]){"DENSE", "SPARSE", NULL});
    int64_t width = is_sparse ? attr_int_in(op, "max_map", 1, 1, MAX_ELEMENTS) : 0;
    return kept(op, load,
                (Conversion){types[attr_choice(op, "cast_to", names)], SIX_DECIMALS, false, width});
}

// ONNX Runtime fills the gaps in a list of strings with this text.
static Status fill_gaps(HostOp *op, int32_t *y, int64_t width) {
    static const char gap[] = "0.f";
    TRY(string_table_add(op->strings, gap, strlen(gap), y));
    for (int64_t at = 1; at < width; at++) {
        y[at] = y[0];
    }
    return TENON_OK;
}

static int compare_keys(const void *first, const void *second) {
    const int64_t *a = *(const int64_t *const *)first;
    const int64_t *b = *(const int64_t *const *)second;
    return *a != *b ? (*a > *b) - (*a < *b) : (a > b) - (a < b);
}

// Points at the keys in ascending order, and at just the last of equal ones. Returns their number.
static int64_t sort_keys(const HostTensor *keys, const int64_t **sorted) {
    int64_t length = keys->shape.dims[0];
    for (int64_t at = 0; at < length; at++) {
        sorted[at] = (const int64_t *)keys->data + at;
    }
    qsort((void *)sorted, (size_t)length, sizeof *sorted, compare_keys);
    int64_t count = 0;
    for (int64_t at = 0; at < length; at++) {
        count -= count > 0 && *sorted[count - 1] == *sorted[at];
        sorted[count++] = sorted[at];
    }
    return count;
}

Status compute_cast_map(HostOp *op) {
    const Conversion *conversion = op->prepared;
    const HostTensor *map = &op->inputs[0];
    if (!map->keys || map->keys->type != TENON_INT64 ||
        (map->type != TENON_STRING && map->type != TENON_FLOAT32)) {
        return fail(TENON_ERROR_MODEL, "X must be a map from int64 to float32 or strings");
    }
    const int64_t **keys = ARENA_NEW(op->scratch, const int64_t *, map->shape.dims[0]);
    if (!keys) {
        return fail_memory();
    }
    int64_t count = sort_keys(map->keys, keys);
    int64_t width = conversion->width ? conversion->width : count;
    void *y = NULL;
    TRY(op->output(op, 0, conversion->type, SHAPE(1, width), &y));
    if (conversion->width && conversion->type == TENON_STRING) {
        TRY(fill_gaps(op, y, width));
    }
    for (int64_t at = 0; at < count; at++) {
        int64_t column = conversion->width ? *keys[at] : at;
        if (column < 0) {
            return fail(TENON_ERROR_ARGUMENT, "the map has the negative key %" PRId64, column);
        }
        int64_t entry = keys[at] - (const int64_t *)map->keys->data;
        TRY(column < width ? convert_element(op, conversion, entry, y, column) : TENON_OK);
    }
    return TENON_OK;
}
