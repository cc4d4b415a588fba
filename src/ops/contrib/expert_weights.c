// Multiplies by the matrices of chosen experts, with a grouped matmul where the device has one.
// Elsewhere, for single rows, a reduction looks the weights up and decodes them as it sums. For
// groups of rows, a few matrices at a time are decoded for a GEMM.
#include "ops/contrib/expert_weights.h"

#include <limits.h>

#include "ir/quantisation.h"
#include "ops/idioms.h"
#include "ops/nn/grouped_matmul.h"
#include "ops/nn/linear.h"
#include "ops/quant/quantise.h"

enum {
    MOST_DECODED = 1 << 22, // weights in scratch memory at once, unless one matrix has more
    MOST_GEMMS = 256
};

// Quantised weights are stored with their columns last, so that neighbouring lanes read
// neighbouring bytes and share an element of x. K is the blocks, the bytes of a block and the
// fields of a byte.
enum { GROUPS, BLOCKS, BYTES, FIELDS, COLUMNS };

// Looks up a table of [experts, N, blocks * anything]. It is broadcast first, since a lookup that
// is broadcast afterwards would be stored.
static Value chosen_part(Value table, Shape shape, Value experts) {
    int64_t blocks = shape.dims[BLOCKS];
    table = reshape(table, SHAPE(dim(table, 0), dim(table, 1), blocks, dim(table, 2) / blocks, 1));
    table = copy(move_axis(table, 1, COLUMNS));
    table->is_folded = table->is_constant; // even zero points that have grown fourfold
    return gather(expand(table, shape), 0, experts, false);
}

// Before their scales, the chosen experts' weights are a field of the bytes, plus the offsets.
typedef struct Chosen {
    Value bytes;
    Value offsets;
} Chosen;

static Chosen choose(const ExpertWeights *weights, Value experts, int64_t fields) {
    Value data = weights->data;
    int64_t blocks = dim(weights->scales, 2);
    Shape shape = SHAPE(dim(data, 0), blocks, dim(data, 2) / blocks, fields, dim(data, 1));
    Value offsets =
        weights->zero_points != NULL
            ? unary(MAP_NEG, cast(chosen_part(weights->zero_points, shape, experts), TENON_FLOAT32))
            : scalar(data->graph, TENON_FLOAT32, -middle_of_range(weights->bits));
    return (Chosen){chosen_part(data, shape, experts), offsets};
}

static Value scaled(const ExpertWeights *weights, Value x, Value experts) {
    Shape shape = x->shape;
    shape.dims[GROUPS] = dim(weights->scales, 0);
    return mul(x, widen(chosen_part(weights->scales, shape, experts)));
}

// Fields `first` to `first + count` of each byte, less their zero point. A product moves them down,
// which takes no step beside the sum, as a shift would.
static Value centred_fields(const Chosen *chosen, int bits, int first, int count) {
    uint8_t masks[CHAR_BIT];
    float factors[CHAR_BIT];
    for (int at = 0; at < count; at++) {
        unsigned lowest = 1U << (unsigned)((first + at) * bits);
        masks[at] = (uint8_t)((lowest << (unsigned)bits) - lowest);
        factors[at] = 1 / (float)lowest;
    }
    Graph *graph = chosen->bytes->graph;
    Value codes = both(chosen->bytes, literal(graph, TENON_UINT8, SHAPE(count, 1), masks));
    return add(
        mul(cast(codes, TENON_FLOAT32), literal(graph, TENON_FLOAT32, SHAPE(count, 1), factors)),
        chosen->offsets);
}

// An element of the first reduction is a whole byte, which is so loaded only once. Summing each
// block by itself leaves many more lanes side by side, and one product by its scale.
static Value quantised_gemv(const ExpertWeights *weights, Value x, Value experts) {
    int fields = CHAR_BIT / weights->bits;
    Chosen chosen = choose(weights, experts, 1);
    x = reshape(x,
                SHAPE(dim(x, 0), dim(chosen.bytes, BLOCKS), dim(chosen.bytes, BYTES), fields, 1));
    Value sum = NULL;
    for (int field = 0; field < fields; field++) {
        Value term =
            mul(centred_fields(&chosen, weights->bits, field, 1), slice(x, FIELDS, field, 1));
        sum = sum != NULL ? add(sum, term) : term;
    }
    sum = scaled(weights, reduce(sum, axis_bit(BYTES), REDUCE_SUM), experts);
    sum = reduce(sum, axis_bit(BLOCKS), REDUCE_SUM);
    return merge_axes(sum, BLOCKS, COLUMNS);
}

static Value float_gemv(const ExpertWeights *weights, Value x, Value experts) {
    Value terms = mul(widen(gather(weights->data, 0, experts, false)), x);
    return swap_last_axes(reduce(terms, axis_bit(2), REDUCE_SUM));
}

// [groups, K, N]
static Value chosen_matrices(const ExpertWeights *weights, Value experts) {
    if (weights->scales == NULL) {
        return swap_last_axes(widen(gather(weights->data, 0, experts, false)));
    }
    int fields = CHAR_BIT / weights->bits;
    Chosen chosen = choose(weights, experts, fields);
    Value decoded = scaled(weights, centred_fields(&chosen, weights->bits, 0, fields), experts);
    return merge_axes(decoded, BLOCKS, COLUMNS);
}

static Value with_bias(const ExpertWeights *weights, Value y, Value experts) {
    if (weights->bias == NULL) {
        return y;
    }
    Shape shape = SHAPE(dim(weights->bias, 0), dim(y, 1), dim(y, 2));
    return add(y, widen(gather(expand(unsqueeze(weights->bias, 1), shape), 0, experts, false)));
}

// Quantised weights must be such as the QDQ pass finds, or each run would decode them all.
bool suits_grouped_matmul(const ExpertWeights *weights, int64_t rows) {
    enum { NARROWEST_BITS = 4 }; // narrower integers are widened
    Value data = weights->data;
    int64_t k = dim(data, 2) * (CHAR_BIT / weights->bits);
    int bits = weights->scales != NULL ? (int)max_i64(weights->bits, NARROWEST_BITS)
                                       : type_bits(data->type);
    bool is_offered = may_group(data->graph, rows, SHAPE(dim(data, 0), k, dim(data, 1)), bits);
    if (!is_offered || weights->scales == NULL) {
        return is_offered;
    }
    int64_t blocks = dim(weights->scales, 2);
    int64_t block = k / blocks;
    return node_is_weight(weights->data) && node_is_weight(weights->scales) &&
           (weights->zero_points == NULL || node_is_weight(weights->zero_points)) &&
           block % BLOCK_STEP == 0 && (blocks == 1 || (block & (block - 1)) == 0);
}

ExpertWeights some_columns(ExpertWeights weights, int64_t first, int64_t count, int64_t step) {
    Value *parts[] = {&weights.data, &weights.scales, &weights.zero_points, &weights.bias};
    for (int at = 0; at < COUNT_OF(parts); at++) {
        *parts[at] = *parts[at] != NULL ? slice_step(*parts[at], 1, first, count, step) : NULL;
    }
    return weights;
}

// [experts, K, N]
static Value all_matrices(const ExpertWeights *weights) {
    Value data = weights->data;
    if (weights->scales == NULL) {
        return swap_last_axes(data);
    }
    Shape blocks = SHAPE(dim(data, 0) * dim(data, 1), dim(weights->scales, 2), 1);
    Value bytes =
        split_axis(merge_axes(data, 0, 2), 1, blocks.dims[1], dim(data, 2) / blocks.dims[1]);
    Value zero_points = weights->zero_points != NULL
                            ? reshape(weights->zero_points, blocks)
                            : scalar(data->graph, TENON_FLOAT32, middle_of_range(weights->bits));
    Value rows = mul(centred(unpack_fields(bytes, weights->bits), zero_points),
                     reshape(cast(weights->scales, TENON_FLOAT32), blocks));
    return swap_last_axes(split_axis(merge_axes(rows, 1, 3), 0, dim(data, 0), dim(data, 1)));
}

Value apply_experts(Op *op, const ExpertWeights *weights, Value x, Value experts) {
    if (weights->is_grouped) {
        Value y = grouped_matmul(squeeze(x, 1), all_matrices(weights), experts);
        y = weights->scales != NULL ? at_accuracy_level(op, y) : y;
        return with_bias(weights, unsqueeze(y, 1), experts);
    }
    if (dim(x, 1) == 1) {
        Value y = (weights->scales != NULL ? quantised_gemv : float_gemv)(weights, x, experts);
        return with_bias(weights, y, experts);
    }
    int64_t groups = dim(x, 0);
    int64_t size = size_product(op, dim(weights->data, 1), dim(x, 2));
    int64_t step = max_i64(MOST_DECODED / size, ceil_div(groups, MOST_GEMMS));
    Value parts[MOST_GEMMS] = {x};
    int count = 0;
    for (int64_t first = 0; first < groups; first += step) {
        int64_t length = min_i64(step, groups - first);
        Value own = slice(experts, 0, first, length);
        Value y = matmul(slice(x, 0, first, length), chosen_matrices(weights, own));
        // Without the copy, each GEMM would wait for the concat, and its matrices stay in memory.
        parts[count++] = copy(with_bias(weights, y, own));
    }
    return concat(parts, count, 0);
}
