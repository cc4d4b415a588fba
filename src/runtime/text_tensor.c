// Converts tensors of strings between their two forms.
#include "runtime/text_tensor.h"

Status text_tensor_new(const Shape *shape, Tensor **tensor) {
    int64_t count = shape_count(shape);
    *tensor = (uint64_t)count < SIZE_MAX ? tensor_header(NULL, TENON_STRING, shape) : NULL;
    if (*tensor) {
        (*tensor)->strings = (String **)memory_zeroed((size_t)count, sizeof(String *));
    }
    if (!*tensor || !(*tensor)->strings) {
        tensor_release(*tensor);
        *tensor = NULL;
        return fail_memory();
    }
    return TENON_OK;
}

static Status number(StringTable *table, const Tensor *spelled, Tensor **numbered) {
    TRY(tensor_new(NULL, TENON_STRING, &spelled->shape, numbered));
    int32_t *numbers = (int32_t *)(*numbered)->memory;
    for (int64_t at = shape_count(&spelled->shape) - 1; at >= 0; at--) {
        const String *string = spelled->strings[at];
        TRY(string_table_add(table, string_text(string), string_size(string), &numbers[at]));
    }
    return TENON_OK;
}

static Status spell(const StringTable *table, const Tensor *numbered, Tensor **spelled) {
    TRY(text_tensor_new(&numbered->shape, spelled));
    const int32_t *numbers = (const int32_t *)numbered->memory;
    for (int64_t at = shape_count(&numbered->shape) - 1; at >= 0; at--) {
        (*spelled)->strings[at] = string_retained(string_table_get(table, numbers[at]));
    }
    return TENON_OK;
}

static Status convert(StringTable *table, Tensor *value, bool spells, Tensor **converted);

static Status convert_items(StringTable *table, const Tensor *value, bool spells,
                            Tensor **converted) {
    TRY(tensor_container(TENON_SEQUENCE, value->type, converted));
    for (int index = 0; index < value->items.count; index++) {
        Tensor *item = NULL;
        TRY(convert(table, value->items.items[index], spells, &item));
        Status status = tensor_append(*converted, item);
        tensor_release(item);
        TRY(status);
    }
    return TENON_OK;
}

static Status convert_map(StringTable *table, const Tensor *map, bool spells, Tensor **converted) {
    Tensor *keys = NULL;
    Tensor *values = NULL;
    Status status = convert(table, map->keys, spells, &keys);
    status = status == TENON_OK ? convert(table, map->values, spells, &values) : status;
    status = status == TENON_OK ? tensor_map(keys, values, converted) : status;
    tensor_release(keys);
    tensor_release(values);
    return status;
}

static Status convert(StringTable *table, Tensor *value, bool spells, Tensor **converted) {
    Status status = TENON_OK;
    *converted = NULL;
    if (value->kind == TENON_MAP) {
        status = convert_map(table, value, spells, converted);
    } else if (value->type == TENON_STRING && value->kind == TENON_SEQUENCE) {
        status = convert_items(table, value, spells, converted);
    } else if (value->type == TENON_STRING && spells != (value->strings != NULL)) {
        status = spells ? spell(table, value, converted) : number(table, value, converted);
    } else {
        *converted = tensor_retained(value);
    }
    if (status != TENON_OK) {
        tensor_release(*converted);
        *converted = NULL;
    }
    return status;
}

Status text_tensor_numbered(StringTable *table, Tensor *value, Tensor **numbered) {
    return convert(table, value, false, numbered);
}

Status text_tensor_spelled(StringTable *table, Tensor *value, Tensor **spelled) {
    return convert(table, value, true, spelled);
}
