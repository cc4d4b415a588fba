// Spells out weights that are quantised in blocks, and finds them again behind that arithmetic.
#include "ir/codes.h"

#include "ir/build.h"

enum { NIBBLE_BITS = 4, BYTE_BITS = 8, LARGEST_BLOCK = 1024, BLOCK_STEP = 8 };

// ---- Spelling

static Value field_shifts(Graph *graph, int bits) {
    Value numbers = iota(graph, BYTE_BITS / bits);
    return cast(mul(numbers, scalar_like(numbers, bits)), TENON_UINT8);
}

Value unpack_fields(Value bytes, int bits) {
    if (bits == BYTE_BITS) {
        return bytes;
    }
    int rank = rank_of(bytes);
    Value shifted =
        binary(MAP_SHIFT_RIGHT, unsqueeze(bytes, rank), field_shifts(bytes->graph, bits));
    Value fields = both(shifted, scalar_like(shifted, (1U << (unsigned)bits) - 1));
    return merge_axes(fields, rank - 1, rank + 1);
}

static double middle_code(int bits) {
    return 1U << (unsigned)(bits - 1);
}

Value codes_decode(const Codes *codes, Type type) {
    int64_t blocks = dim(codes->scales, 1);
    Value bytes = split_axis(codes->bytes, 1, blocks, dim(codes->bytes, 1) / blocks);
    Value fields = cast(unpack_fields(bytes, codes->bits), TENON_FLOAT32);
    Value zero_points = codes->zero_points ? unsqueeze(widen(codes->zero_points), 2)
                                           : scalar_like(fields, middle_code(codes->bits));
    Value scaled = mul(sub(fields, zero_points), unsqueeze(widen(codes->scales), 2));
    return move_axis(merge_axes(cast(scaled, type), 1, 3), 0, 1);
}

bool codes_are_alike(const Codes *a, const Codes *b) {
    bool have_like_zero_points = a->zero_points && b->zero_points
                                     ? a->zero_points->type == b->zero_points->type
                                     : a->zero_points == b->zero_points;
    return a->bits == b->bits && a->scales->type == b->scales->type &&
           dim(a->scales, 1) == dim(b->scales, 1) && have_like_zero_points;
}

Codes codes_join(const Codes *parts, int count) {
    Value *bytes = graph_allocate(parts->bytes->graph, 3 * (int64_t)count, sizeof(Value));
    if (!bytes) {
        return parts[0];
    }
    Value *scales = bytes + count;
    Value *zero_points = scales + count;
    for (int at = 0; at < count; at++) {
        bytes[at] = parts[at].bytes;
        scales[at] = parts[at].scales;
        zero_points[at] = parts[at].zero_points;
    }
    return (Codes){parts->bits, concat(bytes, count, 0), concat(scales, count, 0),
                   parts->zero_points ? concat(zero_points, count, 0) : NULL};
}

// ---- Looking behind maps

bool is_map_behind(Value value, MapFunction function) {
    Value base = node_base(value);
    return base->primitive == PRIM_MAP && base->attributes.function == function;
}

Value operand_behind(Value value, int index) {
    return value->primitive == PRIM_VIEW
               ? strided(operand_behind(value->inputs[0], index), value->attributes.view)
               : value->inputs[index];
}

// Cuts each row of a matrix into blocks. `matrix` becomes the node that this is a view of.
static View in_blocks(Value *matrix, int64_t block) {
    View view = view_dense(&SHAPE(dim(*matrix, 0), dim(*matrix, 1) / block, block));
    while ((*matrix)->primitive == PRIM_VIEW &&
           view_compose(&view, &(*matrix)->attributes.view, &view)) {
        *matrix = (*matrix)->inputs[0];
    }
    return view;
}

static bool is_even_in_blocks(Value matrix, int64_t block) {
    return dim(matrix, 1) % block == 0 && in_blocks(&matrix, block).strides[2] == 0;
}

// Element `index` of each block.
static Value from_blocks(Value matrix, int64_t block, int64_t index) {
    return slice_step(matrix, 1, index, dim(matrix, 1) / block, block);
}

// ---- Finding

// The most elements of a row that share their scale and zero point, or 0.
static int64_t find_block(Value scales, Value zero_points) {
    for (int64_t limit = 2 * (int64_t)LARGEST_BLOCK; limit >= BLOCK_STEP; limit /= 2) {
        int64_t block = limit > LARGEST_BLOCK ? dim(scales, 1) : limit;
        if (block % BLOCK_STEP == 0 && is_even_in_blocks(scales, block) &&
            (!zero_points || is_even_in_blocks(zero_points, block))) {
            return block;
        }
    }
    return 0;
}

// The bits that the codes may have set, or -1 if no mask says so.
static int64_t mask_of(Value fields) {
    Scalar mask;
    bool is_masked = fields->type == TENON_UINT8 && is_map_behind(fields, MAP_AND) &&
                     node_is_splat(node_base(fields)->inputs[1], &mask);
    return is_masked ? mask.integer : -1;
}

// The bytes that unpack_fields made these nibbles of, or NULL.
static Value bytes_behind(Value fields) {
    Value shifted = mask_of(fields) == (1 << NIBBLE_BITS) - 1 ? operand_behind(fields, 0) : NULL;
    if (!shifted || !is_map_behind(shifted, MAP_SHIFT_RIGHT)) {
        return NULL;
    }
    Value bytes = operand_behind(shifted, 0);
    Value shifts = operand_behind(shifted, 1);
    View turns = in_blocks(&shifts, 2);
    bool alternates = shifts == field_shifts(fields->graph, NIBBLE_BITS) && turns.offset == 0 &&
                      turns.strides[0] == 0 && turns.strides[1] == 0 && turns.strides[2] == 1;
    return alternates && is_even_in_blocks(bytes, 2) ? from_blocks(bytes, 2, 0) : NULL;
}

static Value offset_by(Value x, double offset) {
    return offset != 0 ? add(x, scalar_like(x, offset)) : x;
}

static Value packed_bytes(Value fields, int bits, double offset) {
    if (bits == BYTE_BITS) {
        return offset != 0 ? cast(offset_by(cast(fields, TENON_INT32), offset), TENON_UINT8)
                           : cast(fields, TENON_UINT8);
    }
    Value stored = bytes_behind(fields);
    if (stored) {
        return stored;
    }
    Value low = offset_by(cast(from_blocks(fields, 2, 0), TENON_INT32), offset);
    Value high = offset_by(cast(from_blocks(fields, 2, 1), TENON_INT32), offset);
    Value pairs = cast(add(low, mul(high, scalar_like(high, 1 << NIBBLE_BITS))), TENON_UINT8);
    pairs->source_bytes = min_i64(fields->source_bytes, pairs->count); // of both halves together
    return pairs;
}

// As it is stored, if a cast only widens it.
static Value unwidened(Value x) {
    bool is_widened = is_map_behind(x, MAP_CAST) && type_bits(node_base(x)->inputs[0]->type) <= 16;
    return is_widened ? operand_behind(x, 0) : x;
}

static bool is_short_integer(Type type) {
    return !type_is_float(type) && type != TENON_BOOL && type_bits(type) <= BYTE_BITS;
}

static Value as_scales(Value stored) {
    return type_is_float(stored->type) && type_bits(stored->type) == 16
               ? stored
               : cast(stored, TENON_FLOAT32);
}

// float16 holds any byte exactly.
static Value as_zero_points(Value stored, double offset) {
    Value moved = offset_by(cast(stored, TENON_FLOAT32), offset);
    return is_short_integer(stored->type) ? cast(moved, TENON_FLOAT16) : moved;
}

// Only what is made from a weight is kept as one.
static Value as_weight(Value x, Value fields, int64_t block) {
    return node_is_weight(x)
               ? x
               : where(unary(MAP_IS_NAN, cast(from_blocks(fields, block, 0), TENON_FLOAT32)), x, x);
}

bool codes_find(Value matrix, Codes *codes) {
    if (!node_is_weight(matrix) || node_base(matrix)->primitive != PRIM_MAP) {
        return false;
    }
    Value scaled = move_axis(matrix, 0, 1);
    if (is_map_behind(scaled, MAP_CAST) && type_is_float(scaled->type) &&
        type_bits(scaled->type) == 16) {
        scaled = operand_behind(scaled, 0);
    }
    if (scaled->type != TENON_FLOAT32 || !is_map_behind(scaled, MAP_MUL)) {
        return false;
    }
    Value centred = operand_behind(scaled, 0);
    Value scales = unwidened(operand_behind(scaled, 1));
    Value zero_points =
        is_map_behind(centred, MAP_SUB) ? unwidened(operand_behind(centred, 1)) : NULL;
    Value widened = zero_points ? operand_behind(centred, 0) : centred;
    Value fields = is_map_behind(widened, MAP_CAST) ? operand_behind(widened, 0) : widened;
    int64_t block = is_short_integer(fields->type) ? find_block(scales, zero_points) : 0;
    if (block == 0) {
        return false;
    }
    bool is_narrow =
        type_bits(fields->type) <= NIBBLE_BITS || (uint64_t)mask_of(fields) < 1U << NIBBLE_BITS;
    int bits = is_narrow ? NIBBLE_BITS : BYTE_BITS;
    double offset = type_info(fields->type)->is_signed ? middle_code(bits) : 0;
    *codes = (Codes){bits, packed_bytes(fields, bits, offset),
                     as_weight(as_scales(from_blocks(scales, block, 0)), fields, block), NULL};
    Scalar same;
    bool is_same = zero_points && node_is_splat(zero_points, &same);
    double zero_point = offset + (is_same ? scalar_to_double(zero_points->type, same) : 0);
    if (zero_points && !is_same) {
        codes->zero_points =
            as_weight(as_zero_points(from_blocks(zero_points, block, 0), offset), fields, block);
    } else if (zero_point != middle_code(bits)) {
        Value number = filled(matrix->graph, TENON_FLOAT32, codes->scales->shape, zero_point);
        codes->zero_points = as_weight(number, fields, block);
    }
    return matrix->graph->status == TENON_OK;
}

bool codes_find_packed(Value matrix, Codes *codes) {
    Codes found;
    bool is_packed =
        codes_find(matrix, &found) && (int64_t)node_bytes(found.bytes) <= matrix->source_bytes;
    *codes = is_packed ? found : (Codes){0};
    return is_packed;
}
