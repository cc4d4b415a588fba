// The operators that look each element up among a node's keys.
#include <string.h>

#include "ops/idioms.h"
#include "ops/ml/keys.h"
#include "ops/table.h"

typedef struct Mapping {
    Keys keys;
    OnnxTensor values; // one for each in the list of keys, and then the default
} Mapping;

// CategoryMapper and the first LabelEncoder map either way, by the type of their input.
enum { FROM_STRINGS, FROM_INTEGERS, DIRECTIONS };

static void store_default(Op *op, const Load *load, Type type, void *values, int64_t index) {
    const char *name = has_attr(op, "default_tensor") ? "default_tensor"
                       : type == TENON_STRING         ? "default_string"
                       : type_is_float(type)          ? "default_float"
                                                      : "default_int64";
    OnnxTensor given = attr_elements(op, name);
    Scalar value = type_is_float(type) ? (Scalar){.real = -0.0} : (Scalar){.integer = -1};
    if (type == TENON_STRING && !given.type) {
        Status status = string_table_add(load->strings, "_Unused", strlen("_Unused"),
                                         (int32_t *)values + index);
        op->graph->status = op_failed(op) ? op->graph->status : status;
        return;
    }
    if (given.type &&
        (shape_count(&given.shape) != 1 || type_is_float(given.type) != type_is_float(type) ||
         (given.type == TENON_STRING) != (type == TENON_STRING))) {
        op_invalid(op, "attribute %s must be one value of type %s", name, type_name(type));
    } else if (given.type) {
        value = scalar_load(given.type, given.data, 0);
    }
    scalar_store(type, values, index, value);
}

static Mapping map_lists(Op *op, const Load *load, OnnxTensor keys, OnnxTensor values,
                         Repeats repeats) {
    int64_t count = shape_count(&keys.shape);
    if (shape_count(&values.shape) != count) {
        op_invalid(op, "it has %" PRId64 " keys, but %" PRId64 " values", count,
                   shape_count(&values.shape));
    }
    void *copied = load_allocate(op, load, count + 1, sizeof(int64_t));
    if (copied && values.data) {
        memcpy(copied, values.data, type_bytes(values.type, count));
    }
    if (copied) {
        store_default(op, load, values.type, copied, count);
    }
    return (Mapping){keys_sort(op, load, keys, repeats),
                     {.type = values.type, .shape = SHAPE(count + 1), .data = copied}};
}

static OnnxTensor list_of(Op *op, const char *name, Type type) {
    OnnxTensor list = attr_one_of(op, (const char *[]){name, NULL});
    if (list.type != type) {
        op_invalid(op, "attribute %s must be a list of %s", name, type_name(type));
    }
    return list;
}

static const Mapping *map_both_ways(Op *op, const Load *load, OnnxTensor strings,
                                    OnnxTensor integers) {
    Mapping *mappings = load_allocate(op, load, DIRECTIONS, sizeof *mappings);
    if (mappings) {
        mappings[FROM_STRINGS] = map_lists(op, load, strings, integers, LAST_WINS);
        mappings[FROM_INTEGERS] = map_lists(op, load, integers, strings, LAST_WINS);
    }
    return mappings;
}

static void output_mapped(Op *op, const Mapping *mapping) {
    const OnnxTensor *values = &mapping->values;
    Value positions = keys_search(op, &mapping->keys, input(op, 0));
    output(
        op, 0,
        gather(lasting_weight(op, values->type, values->shape, values->data), 0, positions, false));
}

const void *prepare_category_mapper(Op *op, const Load *load) {
    OnnxTensor strings = list_of(op, "cats_strings", TENON_STRING);
    return map_both_ways(op, load, strings, list_of(op, "cats_int64s", TENON_INT64));
}

void lower_category_mapper(Op *op) {
    const Mapping *mappings = op->prepared;
    output_mapped(op, &mappings[input(op, 0)->type == TENON_STRING ? FROM_STRINGS : FROM_INTEGERS]);
}

static const Mapping *map_classes(Op *op, const Load *load) {
    OnnxTensor classes = list_of(op, "classes_strings", TENON_STRING);
    int64_t *numbers = new_table(op, classes.shape.dims[0], sizeof *numbers);
    for (int64_t at = 0; numbers && at < classes.shape.dims[0]; at++) {
        numbers[at] = at;
    }
    return map_both_ways(
        op, load, classes,
        (OnnxTensor){.type = TENON_INT64, .shape = classes.shape, .data = numbers});
}

const void *prepare_label_encoder(Op *op, const Load *load) {
    static const char *const key_names[] = {"keys_strings", "keys_int64s", "keys_floats",
                                            "keys_tensor", NULL};
    static const char *const value_names[] = {"values_strings", "values_int64s", "values_floats",
                                              "values_tensor", NULL};
    if (op->opset < 2) {
        return map_classes(op, load);
    }
    OnnxTensor keys = attr_one_of(op, key_names);
    OnnxTensor values = attr_one_of(op, value_names);
    Mapping *mapping = load_allocate(op, load, 1, sizeof *mapping);
    if (mapping) {
        *mapping = map_lists(op, load, keys, values, LAST_WINS);
    }
    return mapping;
}

void lower_label_encoder(Op *op) {
    if (op->opset < 2) {
        lower_category_mapper(op);
    } else {
        output_mapped(op, op->prepared);
    }
}

const void *prepare_one_hot_encoder(Op *op, const Load *load) {
    OnnxTensor categories = attr_one_of(op, (const char *[]){"cats_int64s", "cats_strings", NULL});
    Keys *keys = load_allocate(op, load, 1, sizeof *keys);
    if (keys) {
        *keys = keys_sort(op, load, categories, LAST_WINS);
    }
    return keys;
}

// Numbers of any type are truncated to integers.
void lower_one_hot_encoder(Op *op) {
    const Keys *keys = op->prepared;
    Value x = input(op, 0);
    Value positions = keys_search(op, keys, x->type == TENON_STRING ? x : cast(x, TENON_INT64));
    int32_t count = keys->positions[keys->count];
    if (!attr_flag(op, "zeros", true)) {
        positions =
            checked(positions, less(positions, scalar_like(positions, count)), FAULT_CATEGORY);
    }
    Value is_own = equal(unsqueeze(positions, rank_of(positions)), iota(op->graph, count));
    output(op, 0, cast(is_own, TENON_FLOAT32));
}
