// Pack and Unpack: small codes as a stream of bits along one axis.
#include "ops/idioms.h"
#include "ops/table.h"

enum { BYTE_BITS = 8, WORD_BITS = 32, MOST_DIGITS = 62, HIGHEST_RADIX = 256 };

// A group of codes is stored as one number, of which they are the digits.
typedef struct Grouping {
    int64_t radix;
    int digits;
    int bits;  // of a group
    Type type; // holds a group, and a word
    uint64_t powers[MOST_DIGITS];
} Grouping;

static bool read_grouping(Op *op, Grouping *grouping) {
    *grouping = (Grouping){.digits = 1};
    if (!has_attr(op, "radix") && !has_attr(op, "group_size")) {
        grouping->radix = 1U << (unsigned)attr_int_in(op, "bits", 0, 1, BYTE_BITS);
    } else if (has_attr(op, "bits")) {
        op_invalid(op, "bits cannot go with radix or group_size");
    } else {
        grouping->radix = attr_int_in(op, "radix", 0, 2, HIGHEST_RADIX);
        grouping->digits = (int)attr_int_in(op, "group_size", 0, 1, MOST_DIGITS);
    }
    int64_t power = 1;
    for (int digit = 0; digit < grouping->digits && !op_failed(op); digit++) {
        grouping->powers[digit] = (uint64_t)power;
        if (__builtin_mul_overflow(power, grouping->radix, &power)) {
            op_invalid(op, "radix to the power of group_size does not fit int64");
        }
    }
    if (op_failed(op)) {
        return false;
    }
    grouping->bits = 64 - __builtin_clzll((uint64_t)power - 1);
    grouping->type = grouping->bits <= WORD_BITS ? TENON_UINT32 : TENON_UINT64;
    return true;
}

static Value powers_of(Op *op, const Grouping *grouping) {
    return cast(literal(op->graph, TENON_UINT64, SHAPE(grouping->digits), grouping->powers),
                grouping->type);
}

static int word_bits(Op *op, Type type) {
    if (type != TENON_UINT8 && type != TENON_UINT32) {
        op_invalid(op, "packed words are %s, but must be uint8 or uint32", type_name(type));
    }
    return type == TENON_UINT8 ? BYTE_BITS : WORD_BITS;
}

static int64_t word_count(Op *op, const Grouping *grouping, int64_t codes, int bits) {
    return ceil_div(size_product(op, ceil_div(codes, grouping->digits), grouping->bits), bits);
}

// Each row of x is a stream of fields of `from` bits. This cuts it into `count` of `to` bits.
static Value recut(Op *op, Value x, int from, int to, int64_t count, Type type) {
    expect_index_range(op, max_i64(count, dim(x, 1)));
    Type index_type = count * to + from < INT32_MAX ? TENON_INT32 : TENON_INT64;
    Value start = scaled_by(cast(iota(op->graph, count), index_type), to);
    Value first = divide(start, scalar_like(start, from));
    Value offset = cast(binary(MAP_REM, start, scalar_like(start, from)), type);
    Value y = binary(MAP_SHIFT_RIGHT, cast(gather(x, 1, first, false), type), offset);
    int furthest = from % to == 0 || to % from == 0 ? 0 : from - 1; // of the offsets
    for (int next = 1; next * from < to + furthest; next++) {
        Value index = plus(first, next);
        Value field = or_zero(is_inside(op, index, dim(x, 1)), gather(x, 1, index, false));
        Value shift = sub(scalar_like(offset, next * from), offset);
        y = either(y, binary(MAP_SHIFT_LEFT, cast(field, type), shift));
    }
    Scalar mask = {.integer = (int64_t)(UINT64_MAX >> (unsigned)(64 - to))};
    return both(y, scalar_exact(op->graph, type, mask));
}

// [all the other axes, this one]
static Value as_rows(Value x, int axis) {
    return merge_axes(move_axis(x, axis, rank_of(x) - 1), 0, rank_of(x) - 1);
}

static Value from_rows(Value rows, Value x, int axis) {
    int last = rank_of(x) - 1;
    Shape shape = move_axis(x, axis, last)->shape;
    shape.dims[max_i64(shape.rank - 1, 0)] = dim(rows, 1);
    return move_axis(reshape(rows, shape), last, axis);
}

void lower_pack(Op *op) {
    Value x = input(op, 0);
    int axis = attr_axis(op, "axis", -1, rank_of(x));
    Type type = attr_type(op, "output_type", TENON_UINT8);
    int bits = word_bits(op, type);
    if (x->type != TENON_UINT8) {
        op_invalid(op, "X is %s, but must be uint8", type_name(x->type));
    }
    Grouping grouping;
    if (!read_grouping(op, &grouping)) {
        return;
    }
    Value groups = as_rows(x, axis);
    if (grouping.digits > 1) {
        int64_t count = ceil_div(dim(x, axis), grouping.digits);
        Value codes = pad_axis(groups, 1, 0, (count * grouping.digits) - dim(x, axis));
        codes = cast(split_axis(codes, 1, count, grouping.digits), grouping.type);
        groups = squeeze(reduce(mul(codes, powers_of(op, &grouping)), axis_bit(2), REDUCE_SUM), 2);
    }
    Value words = recut(op, groups, grouping.bits, bits,
                        word_count(op, &grouping, dim(x, axis), bits), grouping.type);
    output(op, 0, from_rows(cast(words, type), x, axis));
}

void lower_unpack(Op *op) {
    Value x = input(op, 0);
    int axis = attr_axis(op, "axis", -1, rank_of(x));
    int bits = word_bits(op, x->type);
    int64_t count = checked_size(op, "count", known_int(op, input(op, 1)), 0);
    Grouping grouping;
    if (!read_grouping(op, &grouping)) {
        return;
    }
    int64_t needed = word_count(op, &grouping, count, bits);
    if (dim(x, axis) != needed) {
        op_invalid(op, "%" PRId64 " codes take %" PRId64 " words, but the axis has %" PRId64, count,
                   needed, dim(x, axis));
        return;
    }
    // The first form is the one in which the passes find a matmul's quantised weights.
    Value codes = bits == BYTE_BITS && bits % grouping.bits == 0
                      ? unpack_fields(as_rows(x, axis), grouping.bits)
                      : recut(op, as_rows(x, axis), bits, grouping.bits,
                              ceil_div(count, grouping.digits), grouping.type);
    if (grouping.digits > 1) {
        codes = divide(unsqueeze(cast(codes, grouping.type), 2), powers_of(op, &grouping));
        codes =
            merge_axes(binary(MAP_REM, codes, scalar_like(codes, (double)grouping.radix)), 1, 3);
    }
    output(op, 0, from_rows(slice(cast(codes, TENON_UINT8), 1, 0, count), x, axis));
}
