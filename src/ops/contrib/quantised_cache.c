// Converts between keys or values and a quantised KV cache.
#include "ops/contrib/quantised_cache.h"

#include <limits.h>

#include "ops/idioms.h"
#include "ops/quant/quantise.h"

enum { NIBBLE_BITS = 4, NIBBLE_MIDDLE = 8, LARGEST_NIBBLE = 15 };

CacheFormat cache_format(Op *op, Value x, int scale, const char *mode) {
    enum { NONE, PER_TENSOR };
    static const char *const modes[] = {"NONE", "PER_TENSOR", "PER_CHANNEL", NULL};
    int kind = attr_choice(op, mode, modes);
    if ((kind != NONE) != has_input(op, scale)) {
        op_invalid(op, "a cache has a scale exactly if its %s is not NONE", mode);
    }
    if (kind == NONE) {
        return (CacheFormat){.type = x->type};
    }
    int bits = (int)attr_int_in(op, "kv_cache_bit_width", 0, NIBBLE_BITS, CHAR_BIT);
    expect_multiple(op, "the head size", dim(x, 3), CHAR_BIT / bits);
    Shape shape = kind == PER_TENSOR ? (Shape){0} : SHAPE(dim(x, 1), 1, dim(x, 3));
    return (CacheFormat){x->type, reshape(real_input(op, scale), shape), bits};
}

Value encode_cache(Op *op, const CacheFormat *format, Value x) {
    if (format->scale == NULL) {
        return cast(x, format->type);
    }
    Value scaled = or_zero(cast(format->scale, TENON_BOOL), divide(widen(x), format->scale));
    if (format->bits == CHAR_BIT) {
        return quantised(op, scaled, NULL, TENON_INT8);
    }
    Value codes = clamp(plus(unary(MAP_ROUND, scaled), NIBBLE_MIDDLE), scalar_like(scaled, 0),
                        scalar_like(scaled, LARGEST_NIBBLE));
    int64_t pairs = dim(x, 3) / 2;
    Value high = scaled_by(slice_step(codes, 3, 1, pairs, 2), LARGEST_NIBBLE + 1);
    return cast(add(slice_step(codes, 3, 0, pairs, 2), high), TENON_UINT8);
}

Value decode_cache(const CacheFormat *format, Value cache) {
    if (format->scale == NULL) {
        return cache;
    }
    Value codes = cast(unpack_fields(cache, format->bits), TENON_FLOAT32);
    codes = plus(codes, format->bits == CHAR_BIT ? 0 : -NIBBLE_MIDDLE);
    return cast(mul(codes, format->scale), format->type);
}
