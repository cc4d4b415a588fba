// A KV cache that holds int8, or pairs of 4-bit integers in uint8, times a scale.
#ifndef TENON_OPS_CONTRIB_QUANTISED_CACHE_H
#define TENON_OPS_CONTRIB_QUANTISED_CACHE_H

#include "ops/op.h"

typedef struct CacheFormat {
    Type type;   // of the keys or values that it stands for
    Value scale; // NULL if it holds those themselves; else it broadcasts to them
    int bits;
} CacheFormat;

// For x [batch, heads, length, size], from the input `scale` and the attributes
// `kv_cache_bit_width` and `mode`, which is k_quant_type or v_quant_type.
CacheFormat cache_format(Op *op, Value x, int scale, const char *mode);

Value encode_cache(Op *op, const CacheFormat *format, Value x);
Value decode_cache(const CacheFormat *format, Value cache);

#endif
