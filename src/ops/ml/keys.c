// Sorts a list of keys at load, and searches it.
#include "ops/ml/keys.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/idioms.h"

enum { NAN_KEY = -1 };

typedef struct Entry {
    int64_t key;
    int32_t position;
} Entry;

static int compare_entries(const void *first, const void *second) {
    const Entry *a = first;
    const Entry *b = second;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->position - b->position;
}

static int64_t key_at(OnnxTensor list, int64_t index) {
    Scalar element = scalar_load(list.type, list.data, index);
    if (!type_is_float(list.type)) {
        return element.integer;
    }
    if (isnan(element.real) || element.real == 0) {
        return element.real == 0 ? 0 : NAN_KEY;
    }
    return scalar_load(type_bits(list.type) == 64 ? TENON_INT64 : TENON_INT32, list.data, index)
        .integer;
}

Keys keys_sort(Op *op, const Load *load, OnnxTensor list, Repeats repeats) {
    int64_t length = shape_count(&list.shape);
    if (type_is_float(list.type) && type_bits(list.type) < 32) {
        op_unsupported(op, "keys of type %s are not supported", type_name(list.type));
    }
    expect_index_range(op, length + 1);
    Entry *entries = new_table(op, length, sizeof *entries);
    int64_t *sorted = load_allocate(op, load, length, sizeof *sorted);
    int32_t *positions = load_allocate(op, load, length + 1, sizeof *positions);
    if (!entries || !sorted || !positions) {
        return (Keys){0};
    }
    for (int32_t at = 0; at < length; at++) {
        entries[at] = (Entry){key_at(list, at), at};
    }
    qsort(entries, (size_t)length, sizeof *entries, compare_entries);
    int32_t count = 0;
    for (int32_t at = 0; at < length; at++) {
        bool is_new = count == 0 || sorted[count - 1] != entries[at].key;
        count += is_new;
        if (is_new || repeats == LAST_WINS) {
            sorted[count - 1] = entries[at].key;
            positions[count - 1] = entries[at].position;
        }
    }
    positions[count] = (int32_t)length;
    return (Keys){list.type, count, sorted, positions};
}

int32_t keys_find(const Keys *keys, int64_t key) {
    int32_t low = 0;
    for (int32_t high = keys->count; low < high;) {
        int32_t middle = low + ((high - low) / 2);
        *(keys->sorted[middle] < key ? &low : &high) = middle + (keys->sorted[middle] < key);
    }
    return keys->positions[low < keys->count && keys->sorted[low] == key ? low : keys->count];
}

static Value key_of(Value x) {
    if (!type_is_float(x->type)) {
        return cast(x, type_bits(x->type) < 32 || x->type == TENON_STRING ? TENON_INT32 : x->type);
    }
    Value bits = bitcast(x, type_bits(x->type) == 64 ? TENON_INT64 : TENON_INT32);
    bits = where(equal(x, scalar_like(x, 0)), scalar_like(bits, 0), bits);
    return where(unary(MAP_IS_NAN, x), scalar_like(bits, NAN_KEY), bits);
}

Value keys_search(Op *op, const Keys *keys, Value x) {
    if (x->type != keys->type) {
        op_invalid(op, "its input is %s, but its keys are %s", type_name(x->type),
                   type_name(keys->type));
    }
    if (op_failed(op) || keys->count == 0) {
        return filled(op->graph, TENON_INT32, x->shape, 0);
    }
    Value key = key_of(x);
    Value sorted =
        cast(lasting_weight(op, TENON_INT64, SHAPE(keys->count), keys->sorted), key->type);
    // The key lies among the `span` that start at `low`, if anywhere.
    Value low = filled(op->graph, TENON_INT32, x->shape, 0);
    for (int32_t span = keys->count; span > 1; span -= span / 2) {
        int32_t half = span / 2;
        Value middle = plus(low, half);
        low = where(less_equal(gather(sorted, 0, middle, false), key), middle, low);
    }
    low = where(equal(gather(sorted, 0, low, false), key), low, scalar_like(low, keys->count));
    return gather(lasting_weight(op, TENON_INT32, SHAPE(keys->count + 1), keys->positions), 0, low,
                  false);
}

OnnxTensor attr_one_of(Op *op, const char *const *names) {
    OnnxTensor chosen = {.shape = SHAPE(0)};
    const char *chosen_name = NULL;
    for (const char *const *name = names; *name; name++) {
        OnnxTensor list = attr_elements(op, *name);
        if (shape_count(&list.shape) > 0 && chosen_name) {
            op_invalid(op, "it has both %s and %s", chosen_name, *name);
        } else if (shape_count(&list.shape) > 0) {
            chosen = list;
            chosen.shape = SHAPE(shape_count(&list.shape));
            chosen_name = *name;
        }
    }
    if (!chosen_name) {
        op_invalid(op, "attribute %s, or one in its place, is missing or empty", names[0]);
    }
    return chosen;
}
