/* Lists of host tensors, their elements, and conversion between types. */
#include "tensors.h"

#include "failure.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

Tensors tensors_create(size_t count) {
    return (Tensors){allocate(count, sizeof(tenon_binding)), count};
}

void tensors_add(Tensors *tensors, tenon_tensor *tensor) {
    tensors->items = reallocate(tensors->items, tensors->count + 1, sizeof(tenon_binding));
    tensors->items[tensors->count++] = (tenon_binding){.tensor = tensor};
}

void tensors_release(Tensors *tensors) {
    for (size_t i = 0; i < tensors->count; i++) {
        tenon_tensor_release(tensors->items[i].tensor);
    }
    free(tensors->items);
    *tensors = (Tensors){0};
}

void tensor_replace(tenon_tensor **slot, tenon_tensor *tensor) {
    tenon_tensor_release(*slot);
    *slot = tensor;
}

bool tensor_create_like(const tenon_tensor *model, tenon_type type, tenon_tensor **tensor) {
    return succeeded(
        tenon_tensor_create(type, tenon_tensor_shape(model), tenon_tensor_rank(model), tensor));
}

TypeKind type_kind(tenon_type type) {
    static const TypeKind KINDS[] = {
        [TENON_INT2] = KIND_SIGNED,     [TENON_INT4] = KIND_SIGNED,
        [TENON_INT8] = KIND_SIGNED,     [TENON_INT16] = KIND_SIGNED,
        [TENON_INT32] = KIND_SIGNED,    [TENON_INT64] = KIND_SIGNED,
        [TENON_UINT2] = KIND_UNSIGNED,  [TENON_UINT4] = KIND_UNSIGNED,
        [TENON_UINT8] = KIND_UNSIGNED,  [TENON_UINT16] = KIND_UNSIGNED,
        [TENON_UINT32] = KIND_UNSIGNED, [TENON_UINT64] = KIND_UNSIGNED,
        [TENON_BOOL] = KIND_BOOL,       [TENON_STRING] = KIND_STRING,
    };
    return (size_t)type < COUNT_OF(KINDS) ? KINDS[type] : KIND_FLOAT;
}

bool type_is_16_bit_float(tenon_type type) {
    return type == TENON_FLOAT16 || type == TENON_BFLOAT16;
}

bool type_is_storable(tenon_type type) {
    return tenon_type_bits(type) >= (type_kind(type) == KIND_FLOAT ? 16 : 8);
}

static bool encode_16_bit_float(double value, int fraction_bits, uint16_t *bits) {
    const int sign = 0x8000;
    int infinity = sign - (1 << fraction_bits);
    int smallest_exponent = 1 - (infinity >> (fraction_bits + 1));
    int magnitude = isnan(value) ? sign - 1 : infinity;
    if (isfinite(value)) {
        int exponent = value == 0 ? smallest_exponent : ilogb(value);
        exponent = exponent < smallest_exponent ? smallest_exponent : exponent;
        /* The leading one adds itself to the exponent's field, as does a carry from rounding. */
        int significand = (int)nearbyint(ldexp(fabs(value), fraction_bits - exponent));
        magnitude = ((exponent - smallest_exponent) << fraction_bits) + significand;
        if (magnitude >= infinity) {
            return false;
        }
    }
    *bits = (uint16_t)(magnitude | (signbit(value) ? sign : 0));
    return true;
}

static bool store_float(tenon_type type, void *data, size_t index, double value) {
    enum { FLOAT16_FRACTION_BITS = 10, BFLOAT16_FRACTION_BITS = 7 };
    if (type == TENON_FLOAT64) {
        ((double *)data)[index] = value;
        return true;
    }
    if (type == TENON_FLOAT32) {
        bool fits = !isfinite(value) || fabs(value) <= FLT_MAX;
        ((float *)data)[index] = fits ? (float)value : 0;
        return fits;
    }
    int fraction_bits = type == TENON_FLOAT16 ? FLOAT16_FRACTION_BITS : BFLOAT16_FRACTION_BITS;
    return encode_16_bit_float(value, fraction_bits, (uint16_t *)data + index);
}

static bool store_integer(tenon_type type, void *data, size_t index, double value) {
    int bits = tenon_type_bits(type);
    bool is_signed = type_kind(type) == KIND_SIGNED;
    double limit = ldexp(1, bits - is_signed);
    value = nearbyint(value);
    /* From 2^53 on, the double may differ from the integer that it was read from. */
    bool is_exact = fabs(value) < ldexp(1, DBL_MANT_DIG);
    if (!is_exact || value >= limit || value < (is_signed ? -limit : 0)) {
        return false;
    }
    uint64_t word = (uint64_t)(int64_t)value;
    if (bits == 8) {
        ((uint8_t *)data)[index] = (uint8_t)word;
    } else if (bits == 16) {
        ((uint16_t *)data)[index] = (uint16_t)word;
    } else if (bits == 32) {
        ((uint32_t *)data)[index] = (uint32_t)word;
    } else {
        ((uint64_t *)data)[index] = word;
    }
    return true;
}

bool tensor_store(tenon_tensor *tensor, size_t index, double value) {
    tenon_type type = tenon_tensor_type(tensor);
    void *data = tenon_tensor_data(tensor);
    return type_kind(type) == KIND_FLOAT ? store_float(type, data, index, value)
                                         : store_integer(type, data, index, value);
}

double *tensor_doubles(tenon_tensor *tensor) {
    size_t count = tenon_tensor_count(tensor);
    double *values = allocate(count, sizeof *values);
    if (!succeeded(tenon_tensor_read_doubles(tensor, values, count))) {
        free(values);
        return NULL;
    }
    return values;
}

bool tensor_convert(tenon_tensor *source, tenon_type type, tenon_tensor **converted) {
    *converted = NULL;
    double *values = tensor_doubles(source);
    bool ok = values && tensor_create_like(source, type, converted);
    size_t count = tenon_tensor_count(source);
    for (size_t i = 0; ok && i < count; i++) {
        ok = tensor_store(*converted, i, values[i]) ||
             fail("the value %.16g cannot be converted to %s", values[i], tenon_type_name(type));
    }
    free(values);
    if (!ok) {
        tensor_replace(converted, NULL);
    }
    return ok;
}

static const char *named_shape_text(const int64_t *shape, const char *const *names, size_t rank) {
    const char *text = "";
    for (size_t axis = 0; axis < rank; axis++) {
        const char *name = names && *names[axis] ? names[axis] : "?";
        text = join(text, ",", shape[axis] >= 0 ? format("%" PRId64, shape[axis]) : name);
    }
    return format("[%s]", text);
}

const char *shape_text(const int64_t *shape, size_t rank) {
    return named_shape_text(shape, NULL, rank);
}

const char *tensor_shape_text(const tenon_tensor *tensor) {
    return shape_text(tenon_tensor_shape(tensor), tenon_tensor_rank(tensor));
}

const char *value_text(const tenon_value_info *value) {
    const char *shape = value->rank < 0
                            ? "of any shape"
                            : named_shape_text(value->shape, value->dim_names, (size_t)value->rank);
    const char *type = tenon_type_name(value->type);
    const char *item = value->key_type ? format("map%s of %s to %s", value->is_sequence ? "s" : "",
                                                tenon_type_name((tenon_type)value->key_type), type)
                                       : format("%s %s", type, shape);
    return format("%s%s%s", value->is_optional ? "optional " : "",
                  value->is_sequence ? "sequence of " : "", item);
}
