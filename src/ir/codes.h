// Weights that are quantised in blocks: whole-number codes, and a scale for each block of them.
#ifndef TENON_IR_CODES_H
#define TENON_IR_CODES_H

#include "ir/graph.h"

// A matrix [depth, columns] whose elements are (code - zero point) * scale. The tensors have a row
// for each column. A block's length is a multiple of 8, and divides the depth.
typedef struct Codes {
    int bits;          // 4 or 8; narrower codes are widened
    Value bytes;       // uint8: the codes, unsigned, the first of two in the low half
    Value scales;      // of any float type
    Value zero_points; // likewise; NULL if all are in the middle of the codes' range
} Codes;

// The `bits`-wide fields of the bytes along the last axis, low bits first, as uint8.
Value unpack_fields(Value bytes, int bits);

// Whether a matrix is spelt so. Its rounding to a 16-bit float is left out, as it is of any fused
// intermediate.
bool codes_find(Value matrix, Codes *codes);

// The same, unless the codes would take more room than the model gives them.
bool codes_find_packed(Value matrix, Codes *codes);

// The matrix, in a form that codes_find knows.
Value codes_decode(const Codes *codes, Type type);

// Whether two matrices of one depth differ only in their columns; and these side by side.
bool codes_are_alike(const Codes *a, const Codes *b);
Codes codes_join(const Codes *parts, int count);

// Whether a map lies beneath some views; and an operand of it, seen through the same views. That
// recurses once for each view, and the runtime keeps piles of views short.
bool is_map_behind(Value value, MapFunction function);
Value operand_behind(Value value, int index);

#endif
