// Random operators. An element is a hash of its position, a key and the last input, which the
// runtime fills in for each draw. With a seed, only the session's count of draws enters, so all
// sessions and providers agree. Without one, 64 bits from the system do.
#include <math.h>

#include "ops/idioms.h"
#include "ops/table.h"

enum { FRACTION_BITS = 24, WORD_BITS = 32 };
enum { DRAW_COUNT, SYSTEM_LOW, SYSTEM_HIGH }; // the words of the last input

static Value folded(Value bits, int distance) {
    return binary(MAP_XOR, bits, binary(MAP_SHIFT_RIGHT, bits, scalar_like(bits, distance)));
}

// A permutation of uint32 in which each input bit affects every output bit. The constants are
// MurmurHash3's.
static Value scrambled(Value bits) {
    return folded(scaled_by(folded(scaled_by(folded(bits, 16), 0x85EBCA6B), 13), 0xC2B2AE35), 16);
}

// Without a seed, the number of the node's output tells it from the model's other random nodes.
static Hash key_of(Op *op, int draw) {
    float seed = attr_float(op, "seed", 0);
    Hash key = {0};
    hash_bytes(&key, &seed, sizeof seed);
    hash_word(&key, has_attr(op, "seed") || output_count(op) == 0 ? UINT64_MAX
                                                                  : (uint64_t)op->node->outputs[0]);
    hash_word(&key, (uint64_t)draw);
    return key;
}

static Value drawn_word(Op *op, int word) {
    return squeeze(slice(input(op, input_count(op) - 1), 0, word, 1), 0);
}

// float32 in [0, 1). Draws with different numbers are independent.
static Value uniform(Op *op, Shape shape, int draw) {
    Hash key = key_of(op, draw);
    Value bits = cast(iota(op->graph, shape_count(&shape)), TENON_UINT32);
    bool has_seed = has_attr(op, "seed");
    bits = has_seed ? bits : add(bits, drawn_word(op, SYSTEM_LOW));
    bits = scrambled(add(bits, shape_scalar(op, TENON_UINT32, (uint32_t)key.low)));
    Value draws = add(scrambled(drawn_word(op, has_seed ? DRAW_COUNT : SYSTEM_HIGH)),
                      shape_scalar(op, TENON_UINT32, (uint32_t)key.high));
    bits = scrambled(binary(MAP_XOR, bits, draws));
    bits = binary(MAP_SHIFT_RIGHT, bits, scalar_like(bits, WORD_BITS - FRACTION_BITS));
    return reshape(scaled_by(cast(bits, TENON_FLOAT32), ldexp(1, -FRACTION_BITS)), shape);
}

// The variant of the first two says whether the input gives the shape and the default type.
static Shape drawn_shape(Op *op) {
    return op->variant ? input(op, 0)->shape : to_shape(op, attr_ints(op, "shape"));
}

static void output_drawn(Op *op, Value standard, double scale, double offset) {
    Type type = attr_type(op, "dtype", op->variant ? input(op, 0)->type : TENON_FLOAT32);
    if (!type_is_float(type)) {
        op_invalid(op, "the result would be %s, but must be a float", type_name(type));
    }
    output(op, 0, cast(plus(scaled_by(standard, scale), offset), type));
}

void lower_random_uniform(Op *op) {
    double low = attr_float(op, "low", 0);
    output_drawn(op, uniform(op, drawn_shape(op), 0), attr_float(op, "high", 1) - low, low);
}

// Box and Muller's transform. The angle stays within pi of 0, where devices' cosines are precise.
void lower_random_normal(Op *op) {
    Shape shape = drawn_shape(op);
    Value tail = unary(MAP_LOG1P, unary(MAP_NEG, uniform(op, shape, 0)));
    Value radius = unary(MAP_SQRT, unary(MAP_ABS, scaled_by(tail, 2)));
    Value normal = mul(radius, unary(MAP_COS, scaled_by(uniform(op, shape, 1), PI)));
    output_drawn(op, normal, attr_float(op, "scale", 1), attr_float(op, "mean", 0));
}

void lower_bernoulli(Op *op) {
    Value chance = real_input(op, 0);
    Value is_one = less(cast(uniform(op, chance->shape, 0), chance->type), chance);
    output(op, 0, cast(is_one, attr_type(op, "dtype", input(op, 0)->type)));
}

// A sample is the first class whose running total of weights passes a random share of the whole.
void lower_multinomial(Op *op) {
    Value logits = real_input(op, 0);
    expect_rank(op, logits, "the input", 2, 2);
    Shape shape = SHAPE(dim(logits, 0), attr_int_in(op, "sample_size", 1, 1, INT32_MAX), 1);
    if (!expect_index_range(op, size_product(op, shape.dims[0], shape.dims[1]))) {
        return;
    }
    Value totals = unsqueeze(scan(softmax(logits, axis_bit(1), false), 1, REDUCE_SUM), 1);
    Value whole = slice(totals, 2, dim(totals, 2) - 1, 1);
    Value share = mul(cast(uniform(op, shape, 0), whole->type), whole);
    Value chosen = reduce(cast(less(share, totals), TENON_INT32), axis_bit(2), REDUCE_ARG_MAX);
    output(op, 0, cast(squeeze(chosen, 2), attr_type(op, "dtype", TENON_INT32)));
}
