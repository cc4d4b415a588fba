// com.microsoft's mixtures of experts, MoE and QMoE. Routing is primitives too, so it needs no
// read-back.
#include <limits.h>
#include <math.h>

#include "ops/contrib/expert_weights.h"
#include "ops/idioms.h"
#include "ops/nn/activation.h"
#include "ops/nn/grouped_matmul.h"
#include "ops/table.h"

enum { X = 0, LOGITS = 1, FIRST_WEIGHTS = 2, FIRST_ZERO_POINTS = 11, GIVEN_SHARES = 14 };

// The layers that the operators call fc1, fc2 and fc3. Without fc3, fc1 may hold its rows too.
enum { GATE, DOWN, UP, LAYER_COUNT };

enum { UNSORTED_PAIRS = 4 }; // for each expert, on a GPU

// ---- Routing. `logits` is [tokens, experts]; `chosen` and the shares are [tokens, k].

// Phi-3.5-MoE's router. Each choice is weighed against the experts that are left, and of those only
// against the ones whose logits are close to its own.
static Value sparse_shares(Value logits, Value chosen) {
    const double closeness = 0.02;
    Value best = unsqueeze(take_along(logits, 1, chosen, false), 2);
    Value all = unsqueeze(logits, 1);
    Value is_first =
        equal(iota(logits->graph, dim(logits, 1)), unsqueeze(slice(chosen, 1, 0, 1), 2));
    Value is_taken = both(is_first, cast(iota_along(logits->graph, 3, 1, 2), TENON_BOOL));
    Value is_far = less(scaled_by(maximum(unary(MAP_ABS, all), best), closeness), sub(best, all));
    Value terms =
        where(either(is_taken, is_far), scalar_like(all, 0), unary(MAP_EXP, sub(all, best)));
    return divide(scalar_like(all, 1), squeeze(reduce(terms, axis_bit(2), REDUCE_SUM), 2));
}

static Value shares_of(Op *op, Value logits, Value chosen) {
    bool is_normalised = attr_flag(op, "normalize_routing_weights", false);
    if (attr_flag(op, "use_sparse_mixer", false)) {
        if (dim(chosen, 1) != 2 || has_input(op, GIVEN_SHARES)) {
            op_invalid(op, "use_sparse_mixer needs a k of 2, and no router_weights");
        }
        return sparse_shares(logits, chosen);
    }
    if (has_input(op, GIVEN_SHARES)) {
        expect_shape(op, input(op, GIVEN_SHARES), "router_weights", logits->shape);
        Value shares = take_along(real_input(op, GIVEN_SHARES), 1, chosen, false);
        Value total = reduce(shares, axis_bit(1), REDUCE_SUM);
        return is_normalised ? or_zero(cast(total, TENON_BOOL), divide(shares, total)) : shares;
    }
    return is_normalised ? softmax(take_along(logits, 1, chosen, false), axis_bit(1), false)
                         : take_along(softmax(logits, axis_bit(1), false), 1, chosen, false);
}

// A pair is a token with one of its chosen experts. Many pairs are sorted into groups of equally
// many rows, each for one expert. Longer groups decode each matrix less often, but have more
// padding.
static int64_t rows_in_group(int64_t tokens, int64_t pairs, int64_t experts) {
    enum {
        FEWEST_PAIRS = 2,   // for each expert, or else single rows are faster
        DECODING_ROWS = 64, // decoding a matrix takes as long as multiplying so many rows by it
        ROW_STEP = 8
    };
    if (pairs < FEWEST_PAIRS * experts) {
        return 1;
    }
    double best = sqrt(DECODING_ROWS * (double)pairs / (double)experts);
    return min_i64(round_up((int64_t)best, ROW_STEP), tokens);
}

// ---- An expert

typedef enum Curve { RELU, RELU2, GELU, SILU, IDENTITY, SWIGLU, GEGLU } Curve;

static Curve curve_of(Op *op) {
    static const char *const names[] = {"relu",     "relu2",  "gelu",  "silu",
                                        "identity", "swiglu", "geglu", NULL};
    return (Curve)attr_choice(op, "activation_type", names);
}

static Value at_most(Value x, double limit) {
    return isinf(limit) && limit > 0 ? x : minimum(x, scalar_like(x, limit));
}

static Value swiglu(Op *op, Value gate, Value up) {
    double limit = attr_float(op, "swiglu_limit", INFINITY);
    double alpha = attr_float(op, "activation_alpha", 1);
    gate = attr_flag(op, "swiglu_limit_after_activation", false)
               ? at_most(swish(gate, alpha), limit)
               : swish(at_most(gate, limit), alpha);
    up = isinf(limit) ? up : clamp(up, scalar_like(up, -limit), scalar_like(up, limit));
    return mul(gate, plus(up, attr_float(op, "activation_beta", 0)));
}

static Value curved(Op *op, Curve curve, Value x) {
    if (curve == GELU || curve == GEGLU) {
        Op tanh_form = *op;
        tanh_form.variant = true;
        return result_of(&tanh_form, lower_gelu, &x, 1);
    }
    if (curve == RELU || curve == RELU2) {
        x = maximum(x, scalar_like(x, 0));
        return curve == RELU2 ? square(x) : x;
    }
    return curve == SILU ? swish(x, 1) : x;
}

// How fc1 holds both the gate's rows and those that it gates, if it does.
typedef enum Fusion { SEPARATE, INTERLEAVED, HALVES } Fusion;

static Fusion fusion_of(Op *op) {
    int64_t fusion = attr_int_in(op, "swiglu_fusion", SEPARATE, SEPARATE, HALVES);
    return curve_of(op) >= SWIGLU ? (Fusion)fusion : SEPARATE;
}

// All of an expert but its last layer. A GPU runs two layers and their gate in one launch, so there
// a fused fc1 is taken apart. Elsewhere its result is.
static Value open_experts(Op *op, const ExpertWeights *layers, Value x, Value experts) {
    int64_t half = dim(layers[GATE].data, 1) / 2;
    int64_t step = fusion_of(op) == INTERLEAVED ? 2 : 1;
    int64_t first_up = step == 2 ? 1 : half;
    Value gate = NULL;
    Value up = NULL;
    if (fusion_of(op) == SEPARATE) {
        gate = apply_experts(op, &layers[GATE], x, experts);
        up = layers[UP].data != NULL ? apply_experts(op, &layers[UP], x, experts) : NULL;
    } else if (layers[GATE].is_grouped && op->graph->shares_launches) {
        ExpertWeights gates = some_columns(layers[GATE], 0, half, step);
        ExpertWeights ups = some_columns(layers[GATE], first_up, half, step);
        gate = apply_experts(op, &gates, x, experts);
        up = apply_experts(op, &ups, x, experts);
    } else {
        Value fused = apply_experts(op, &layers[GATE], x, experts);
        gate = slice_step(fused, 2, 0, half, step);
        up = slice_step(fused, 2, first_up, half, step);
    }
    Value inner = curve_of(op) == SWIGLU ? swiglu(op, gate, up) : curved(op, curve_of(op), gate);
    return curve_of(op) != SWIGLU && up != NULL ? mul(inner, up) : inner;
}

// ---- The weights

static Value optional_input(Op *op, int index) {
    return has_input(op, index) ? input(op, index) : NULL;
}

static ExpertWeights float_layer(Op *op, int layer) {
    int first = FIRST_WEIGHTS + (2 * layer);
    return (ExpertWeights){
        .data = input(op, first), .bias = optional_input(op, first + 1), .bits = CHAR_BIT};
}

// Scales and zero points come for each row, or for each block of a row.
static ExpertWeights quantised_layer(Op *op, int layer) {
    static const char *const own_bits[] = {"fc1_expert_weight_bits", "fc2_expert_weight_bits",
                                           "fc3_expert_weight_bits"};
    int first = FIRST_WEIGHTS + (3 * layer);
    int bits = (int)attr_int_in(op, own_bits[layer], attr_int(op, "expert_weight_bits", 4), 2, 8);
    Value data = input(op, first);
    Value scales = input(op, first + 1);
    Value points = optional_input(op, FIRST_ZERO_POINTS + layer);
    if (data->type != TENON_UINT8 || (points != NULL && points->type != TENON_UINT8)) {
        op_invalid(op, "its weights and zero points must be uint8");
    }
    int64_t k = dim(data, 2) * (CHAR_BIT / bits);
    int64_t block = attr_int_in(op, "block_size", 0, 0, INT32_MAX);
    Shape shape = SHAPE(dim(data, 0), dim(data, 1));
    if (rank_of(scales) > 2) {
        block = block > 0 ? block : k / max_i64(dim(scales, 2), 1);
        expect_multiple(op, "the length of a row of weights", k, block);
        expect_multiple(op, "the block size", block, CHAR_BIT / bits);
        shape = SHAPE(dim(data, 0), dim(data, 1), k / max_i64(block, 1));
    }
    expect_shape(op, scales, "a tensor of scales", shape);
    Shape blocks = SHAPE(dim(data, 0), dim(data, 1), dim(scales, 2));
    if (points != NULL) {
        int last = shape.rank - 1;
        shape.dims[last] = ceil_div(shape.dims[last] * bits, CHAR_BIT);
        expect_shape(op, points, "a tensor of zero points", shape);
        points = reshape(slice(unpack_fields(points, bits), last, 0, dim(scales, last)), blocks);
    }
    return (ExpertWeights){
        data, reshape(scales, blocks), points, optional_input(op, first + 2), bits, false};
}

static void expect_layer(Op *op, const ExpertWeights *layer, int64_t columns, int64_t k) {
    Type type = input(op, X)->type;
    int64_t experts = dim(input(op, LOGITS), 1);
    expect_multiple(op, "the length of a row of weights", k, CHAR_BIT / layer->bits);
    expect_shape(op, layer->data, "a tensor of weights",
                 SHAPE(experts, columns, k / (CHAR_BIT / layer->bits)));
    if (layer->bias != NULL) {
        expect_shape(op, layer->bias, "a bias", SHAPE(experts, columns));
    }
    if (type_class((layer->scales != NULL ? layer->scales : layer->data)->type) != CLASS_F32 ||
        type_class(type) != CLASS_F32) {
        op_invalid(op, "its input and its weights or scales must be floats of at most 32 bits");
    }
}

static bool read_layers(Op *op, ExpertWeights *layers) {
    int up_weights = FIRST_WEIGHTS + (UP * (op->variant ? 3 : 2));
    bool has_up = has_input(op, FIRST_ZERO_POINTS + UP);
    for (int index = up_weights; index < FIRST_ZERO_POINTS; index++) {
        has_up = has_up || has_input(op, index);
    }
    for (int layer = 0; layer < (has_up ? LAYER_COUNT : UP); layer++) {
        layers[layer] = op->variant ? quantised_layer(op, layer) : float_layer(op, layer);
    }
    if (curve_of(op) >= SWIGLU && (fusion_of(op) == SEPARATE) != has_up) {
        op_invalid(op, "a gated activation needs either a swiglu_fusion or fc3's weights");
    }
    if (attr_int_in(op, "weights_prepacked", 0, -1, 1) == 1) {
        op_unsupported(op, "weights_prepacked is 1, a layout of ONNX Runtime's CUDA kernels");
    }
    int64_t factor = fusion_of(op) != SEPARATE ? 2 : 1;
    int64_t width = checked_size(op, "the hidden size", dim(input(op, X), -1), 1);
    int64_t inner = checked_size(op, "the inner size", dim(layers[GATE].data, 1) / factor, 1);
    expect_layer(op, &layers[GATE], factor * inner, width);
    expect_layer(op, &layers[DOWN], width, inner);
    if (has_up) {
        expect_layer(op, &layers[UP], inner, width);
    }
    return !op_failed(op);
}

// ---- The operators

static Value sum_of_pairs(Value terms) {
    return reduce(terms, axis_bit(1), REDUCE_SUM);
}

// Without a bias the shares can go before the last layer, whose kernel on a GPU then does the sum.
static Value mix_in_order(Op *op, const ExpertWeights *layers, Value x, Value chosen,
                          Value shares) {
    Shape shape = SHAPE(dim(x, 0), dim(chosen, 1), dim(x, 1));
    Value experts = flatten(chosen);
    Value each = reshape(expand(unsqueeze(widen(x), 1), shape), SHAPE(chosen->count, 1, dim(x, 1)));
    Value inner = open_experts(op, layers, each, experts);
    bool is_early = layers[DOWN].is_grouped && layers[DOWN].bias == NULL;
    inner = is_early ? mul(inner, along(flatten(shares), 0, 3)) : inner;
    Value y = reshape(apply_experts(op, &layers[DOWN], inner, experts), shape);
    return sum_of_pairs(is_early ? y : mul(y, shares));
}

// [tokens, 1, width]. On a GPU, sorting a few pairs takes longer than it saves.
static Value mix(Op *op, ExpertWeights *layers, Value x, Value chosen, Value shares) {
    int64_t experts = dim(layers[GATE].data, 0);
    int64_t rows = rows_in_group(dim(x, 0), chosen->count, experts);
    bool is_grouped = true;
    for (int layer = 0; layer < LAYER_COUNT && layers[layer].data != NULL; layer++) {
        is_grouped = is_grouped && suits_grouped_matmul(&layers[layer], chosen->count);
    }
    for (int layer = 0; layer < LAYER_COUNT; layer++) {
        layers[layer].is_grouped = is_grouped;
    }
    int64_t most_unsorted = op->graph->shares_launches ? UNSORTED_PAIRS * experts : dim(chosen, 1);
    if (is_grouped ? chosen->count <= most_unsorted : rows == 1) {
        return mix_in_order(op, layers, x, chosen, shares);
    }
    Tiles tiles =
        is_grouped ? sort_by_group(op, chosen) : sort_into_tiles(op, chosen, experts, rows);
    Value inner = open_experts(op, layers, widen(gather(x, 0, tiles.rows, false)), tiles.groups);
    Value y = apply_experts(op, &layers[DOWN], inner, tiles.groups);
    return sum_of_pairs(mul(gather(merge_axes(y, 0, 2), 0, tiles.slots, false), shares));
}

// The variant says whether the weights are quantised.
void lower_experts(Op *op) {
    ExpertWeights layers[LAYER_COUNT] = {0};
    Value x = input(op, X);
    Value logits = real_input(op, LOGITS);
    if (!expect_rank(op, x, "the input", 2, 3) || !expect_rank(op, logits, "router_probs", 2, 2) ||
        !read_layers(op, layers)) {
        return;
    }
    Value tokens = merge_axes(x, 0, rank_of(x) - 1);
    expect_shape(op, logits, "router_probs", SHAPE(dim(tokens, 0), dim(logits, 1)));
    Value chosen = top_k(logits, 1, attr_int_in(op, "k", 1, 1, dim(logits, 1)), REDUCE_MAX);
    Value shares = unsqueeze(shares_of(op, logits, chosen), 2);
    if (op_failed(op) || x->count == 0) {
        output(op, 0, x);
        return;
    }
    output_narrowed(op, reshape(mix(op, layers, tokens, chosen, shares), x->shape));
}
