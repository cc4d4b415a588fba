// com.microsoft's operators for the recurrent layers of hybrid decoders, and their gates.
#include <math.h>

#include "ops/idioms.h"
#include "ops/nn/activation.h"
#include "ops/nn/attention.h"
#include "ops/nn/causal_conv.h"
#include "ops/nn/linear_attention.h"
#include "ops/table.h"

// ---- Convolution

// From [batch, length, channels...] to [batch, channels, length].
static Value channels_first(Op *op, Value x) {
    expect_rank(op, x, "an input whose channels are last", 3, MAX_RANK);
    return swap_last_axes(merge_axes(x, 2, rank_of(x)));
}

// The reverse, with the channel axes of `like`.
static Value channels_last(Value x, Value like) {
    Shape shape = like->shape;
    shape.dims[1] = dim(x, 2);
    return reshape(swap_last_axes(x), shape);
}

void lower_laid_out_causal_conv(Op *op) {
    enum { X, WEIGHTS, BIAS, PAST };
    if (!attr_flag(op, "channels_last", false)) {
        lower_causal_conv(op);
        return;
    }
    Value x = real_input(op, X);
    CausalConv how = {.x = channels_first(op, input(op, X)),
                      .weights = input(op, WEIGHTS),
                      .bias = has_input(op, BIAS) ? input(op, BIAS) : NULL,
                      .past = has_input(op, PAST) ? channels_first(op, input(op, PAST)) : NULL,
                      .dilation = attr_int_in(op, "dilation", 1, 1, INT32_MAX)};
    Convolved result = convolve_causally(op, &how);
    output_narrowed(op, channels_last(result.y, x));
    output(op, 1, channels_last(result.state, x));
}

// ---- Gates

static Value softplus_of(Op *op, Value x) {
    return result_of(op, lower_softplus, &x, 1);
}

void lower_linear_attention_gate(Op *op) {
    enum { A, BIAS, FACTOR, B };
    Value a = real_input(op, A);
    expect_shape(op, input(op, BIAS), "dt_bias", SHAPE(dim(a, -1)));
    expect_shape(op, input(op, FACTOR), "decay_scale", SHAPE(dim(a, -1)));
    output_narrowed(op, mul(softplus_of(op, add(a, real_input(op, BIAS))), real_input(op, FACTOR)));
    if (wants_output(op, 1) && expect_shape(op, input(op, B), "b", a->shape)) {
        output(op, 1, cast(unary(MAP_SIGMOID, real_input(op, B)), input(op, A)->type));
    }
}

// y = X + Y * gate, with a gate for each row
void lower_gated_add(Op *op) {
    Value x = real_input(op, 0);
    Shape column = x->shape;
    column.dims[to_axis(op, -1, rank_of(x))] = 1;
    expect_shape(op, input(op, 1), "Y", x->shape);
    expect_shape(op, input(op, 2), "gate", column);
    output_narrowed(op, add(x, mul(real_input(op, 1), real_input(op, 2))));
}

// Each run of as many elements as the scale has is normed by itself.
void lower_gated_rms_norm(Op *op) {
    enum { SILU, SWISH, SIGMOID };
    static const char *const activations[] = {"silu", "swish", "sigmoid", NULL};
    Value x = real_input(op, 0);
    Value scale = real_input(op, 1);
    int last = to_axis(op, -1, rank_of(x));
    expect_rank(op, scale, "scale", 1, 1);
    expect_shape(op, input(op, 2), "gate", x->shape);
    if (!expect_multiple(op, "the last axis", dim(x, last), scale->count)) {
        return;
    }
    Value heads = split_axis(input(op, 0), last, dim(x, last) / scale->count, scale->count);
    Value gate = widen(reshape(input(op, 2), heads->shape));
    gate = attr_choice(op, "activation", activations) == SIGMOID ? unary(MAP_SIGMOID, gate)
                                                                 : swish(gate, 1);
    Value y = normalise(widen(heads), axis_bit(last + 1), attr_float(op, "epsilon", 1e-5F), false);
    output(op, 0, reshape(cast(mul(mul(y, scale), gate), input(op, 0)->type), x->shape));
}

// ---- Linear attention

static double query_scale(Op *op, Value q) {
    double scale = attr_float(op, "scale", 0);
    return scale != 0 ? scale : 1 / sqrt((double)dim(q, 3));
}

// `kv_num_heads` counts the heads of the values. The keys may have fewer, of the queries' size.
void lower_grouped_linear_attention(Op *op) {
    enum { Q, K, V, PAST, DECAY, BETA };
    Value q = split_heads(op, real_input(op, Q), head_count(op, "q_num_heads"));
    if (!expect_multiple(op, "the keys' hidden size", dim(input(op, K), 2), dim(q, 3))) {
        return;
    }
    LinearHeads heads = {.q = q,
                         .k = split_heads(op, real_input(op, K), dim(input(op, K), 2) / dim(q, 3)),
                         .v = split_heads(op, real_input(op, V), head_count(op, "kv_num_heads")),
                         .state = has_input(op, PAST) ? real_input(op, PAST) : NULL,
                         .scale = query_scale(op, q)};
    read_update_rule(op, &heads, DECAY, BETA);
    LinearAttended result = attend_linearly(op, &heads);
    output_narrowed(op, join_heads(result.y));
    output(op, 1, cast(result.state, input(op, has_input(op, PAST) ? PAST : Q)->type));
}

// ---- GatedDeltaNet

enum { QUERY, KEY, VALUE, OFFSETS, RAW_DECAY, RAW_BETA, STATE, LOG_RATES, DECAY_BIAS, NET_INPUTS };

// Where the batch and the tokens share an axis, the state says how many samples there are.
static Value by_sample(Op *op, int index) {
    Value x = real_input(op, index);
    if (rank_of(input(op, QUERY)) == (has_input(op, KEY) ? 4 : 3)) {
        return x;
    }
    int64_t batch = dim(input(op, STATE), 0);
    return expect_multiple(op, "the number of tokens", dim(x, 0), batch)
               ? split_axis(x, 0, batch, dim(x, 0) / batch)
               : x;
}

// The state, which is [batch, heads, value size, key size], says how packed Q, K and V are cut.
static Heads net_heads(Op *op) {
    if (has_input(op, KEY)) {
        return (Heads){.q = move_axis(by_sample(op, QUERY), 2, 1),
                       .k = move_axis(by_sample(op, KEY), 2, 1),
                       .v = move_axis(by_sample(op, VALUE), 2, 1)};
    }
    Value x = by_sample(op, QUERY);
    Value state = input(op, STATE);
    int64_t values = dim(state, 1) * dim(state, 2);
    int64_t keys = checked_size(op, "the width of Q and K", dim(x, 2) - values, 2) / 2;
    int64_t heads = keys / max_i64(dim(state, 3), 1);
    return (Heads){
        .q = split_heads(op, slice(x, 2, 0, keys), heads),
        .k = split_heads(op, slice(x, 2, keys, keys), heads),
        .v = split_heads(op, slice(x, 2, 2 * keys, dim(x, 2) - (2 * keys)), dim(state, 1))};
}

static Value unit_length(Value x) {
    const double epsilon = 1e-12;
    double size = (double)max_i64(dim(x, 3), 1);
    return scaled_by(normalise(x, axis_bit(3), (float)(epsilon / size), false), 1 / sqrt(size));
}

// As [batch, length, heads * size], where the size is 1 or that of a key.
static Value net_decay(Op *op, int64_t heads) {
    enum { NONE, SOFTPLUS, QWEN };
    static const char *const activations[] = {"none", "softplus", "qwen", "sigmoid", "kda", NULL};
    int activation = attr_choice(op, "gate_activation", activations);
    Value decay = by_sample(op, RAW_DECAY);
    decay = rank_of(decay) == 3 ? unsqueeze(decay, 3) : decay;
    expect_shape(op, decay, "decay", SHAPE(dim(decay, 0), dim(decay, 1), heads, dim(decay, 3)));
    if (activation != NONE && expect_shape(op, input(op, LOG_RATES), "a_log", SHAPE(heads))) {
        Value rates = unsqueeze(unary(MAP_EXP, real_input(op, LOG_RATES)), 1);
        Value bias = real_input(op, DECAY_BIAS);
        Value sum = add(decay, expand(reshape(bias, SHAPE(heads, bias->count / max_i64(heads, 1))),
                                      decay->shape));
        decay = activation <= QWEN ? mul(softplus_of(op, sum), unary(MAP_NEG, rates))
                                   : scaled_by(unary(MAP_SIGMOID, mul(rates, sum)),
                                               attr_float(op, "gate_lower_bound", -5));
    }
    return merge_axes(decay, 2, 4);
}

static void read_net_gates(Op *op, LinearHeads *heads) {
    static const char *const activations[] = {"none", "sigmoid", NULL};
    Value gates[NET_INPUTS] = {0};
    gates[RAW_DECAY] = has_input(op, RAW_DECAY) ? net_decay(op, dim(heads->v, 1)) : NULL;
    if (has_input(op, RAW_BETA)) {
        Value beta = by_sample(op, RAW_BETA);
        bool is_raw = attr_choice(op, "beta_activation", activations) != 0;
        gates[RAW_BETA] = is_raw ? unary(MAP_SIGMOID, beta) : beta;
    }
    Op activated = *op;
    activated.inputs = gates;
    read_update_rule(&activated, heads, RAW_DECAY, RAW_BETA);
}

void lower_gated_delta_net(Op *op) {
    Heads given = net_heads(op);
    bool is_normed = attr_flag(op, "qk_l2_norm", false);
    LinearHeads heads = {.q = is_normed ? unit_length(given.q) : given.q,
                         .k = is_normed ? unit_length(given.k) : given.k,
                         .v = given.v,
                         .state =
                             has_input(op, STATE) ? swap_last_axes(real_input(op, STATE)) : NULL,
                         .scale = query_scale(op, given.q)};
    expect_shape(op, given.k, "the keys' heads", given.q->shape);
    read_net_gates(op, &heads);
    LinearAttended result = attend_linearly(op, &heads);
    Value y = move_axis(result.y, 1, 2);
    bool has_batch_axis = rank_of(by_sample(op, QUERY)) == rank_of(input(op, QUERY));
    output_narrowed(op, has_batch_axis ? y : merge_axes(y, 0, 2));
    output(op, 1, swap_last_axes(result.state));
}
