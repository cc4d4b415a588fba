// Normalisation layers.
#include "ops/idioms.h"
#include "ops/nn/activation.h"
#include "ops/quant/quantise.h"
#include "ops/table.h"

static float epsilon_of(Op *op) {
    return attr_float(op, "epsilon", 1e-5F);
}

static Value inverse_deviation(Value variance, float epsilon) {
    return divide(scalar_like(variance, 1), unary(MAP_SQRT, plus(variance, epsilon)));
}

// ---- Batch statistics

// A parameter has a value for each channel or, in opsets 7 and 8, for each element of a sample.
static Value batch_parameter(Op *op, int index, Value x) {
    Value parameter = cast(real_input(op, index), x->type);
    if (!attr_flag(op, "spatial", true) && rank_of(parameter) == rank_of(x) - 1) {
        return parameter;
    }
    expect_shape(op, parameter, "a parameter", SHAPE(dim(x, 1)));
    return along(parameter, 1, rank_of(x));
}

static void output_running(Op *op, int index, Value running, Value current) {
    double momentum = attr_float(op, "momentum", 0.9F);
    Value blended = add(scaled_by(running, momentum), scaled_by(current, 1 - momentum));
    output(op, index, cast(flatten(blended), input(op, index + 2)->type));
}

void lower_batch_norm(Op *op) {
    Value x = real_input(op, 0);
    expect_rank(op, x, "X", 1, MAX_RANK);
    Value centre = batch_parameter(op, 3, x);
    Value variance = batch_parameter(op, 4, x);
    if (attr_flag(op, "training_mode", false)) {
        Axes axes = axes_between(0, rank_of(x)) & ~axis_bit(1);
        Value batch_centre = mean(x, axes);
        Value batch_variance = mean(square(sub(x, batch_centre)), axes);
        output_running(op, 1, centre, batch_centre);
        output_running(op, 2, variance, batch_variance);
        centre = batch_centre;
        variance = batch_variance;
    } else if (wants_output(op, 1) || wants_output(op, 2)) {
        op_invalid(op, "the training outputs need training_mode");
    }
    Value scale = mul(batch_parameter(op, 1, x), inverse_deviation(variance, epsilon_of(op)));
    Value shift = sub(batch_parameter(op, 2, x), mul(centre, scale));
    output_narrowed(op, add(mul(x, scale), shift));
}

// ---- Over the last axes

// y * scale + bias, in the scale's type. The bias may be NULL.
static Value scale_and_shift(Value y, Value scale, Value bias) {
    y = mul(cast(y, scale->type), expand(scale, y->shape));
    return bias != NULL ? add(y, expand(bias, y->shape)) : y;
}

static Value affine(Op *op, Value y, int scale, int bias) {
    return scale_and_shift(y, input(op, scale), has_input(op, bias) ? input(op, bias) : NULL);
}

static void output_statistics(Op *op, Value x, Axes axes, float epsilon, bool is_centred,
                              int mean_index, int deviation_index) {
    if (!wants_output(op, mean_index) && !wants_output(op, deviation_index)) {
        return;
    }
    Type type = attr_type(op, "stash_type", TENON_FLOAT32);
    x = widen(x);
    Value centre = mean(x, axes);
    Value variance = mean(square(is_centred ? sub(x, centre) : x), axes);
    output(op, mean_index,
           cast(is_centred ? centre : filled(op->graph, type, centre->shape, 0), type));
    output(op, deviation_index, cast(inverse_deviation(variance, epsilon), type));
}

// The variant says whether the mean is taken out; if not, this is the RMS norm.
void lower_layer_norm(Op *op) {
    Value x = input(op, 0);
    bool is_centred = op->variant != 0;
    Axes axes = axes_between(attr_axis(op, "axis", -1, rank_of(x)), rank_of(x));
    output(op, 0, affine(op, normalise(x, axes, epsilon_of(op), is_centred), 1, 2));
    output_statistics(op, x, axes, epsilon_of(op), is_centred, is_centred ? 1 : -1,
                      is_centred ? 2 : 1);
}

// The sum is widened, since only the operator's results are rounded. `c` may be NULL.
static Value wide_sum(Op *op, Value a, Value b, Value c) {
    if (a->type != b->type || (c != NULL && a->type != c->type)) {
        op_invalid(op, "the terms of its sum differ in type");
    }
    Value sum = add(widen(a), widen(b));
    return c != NULL ? add(sum, widen(c)) : sum;
}

// The inputs are x, skip, gamma, beta if the variant says that it is centred, and a bias for x.
void lower_skip_layer_norm(Op *op) {
    bool is_centred = op->variant != 0;
    int bias_index = is_centred ? 4 : 3;
    Value bias = has_input(op, bias_index) ? input(op, bias_index) : NULL;
    // Where the sum is a result too, the norm reads that result, so that it is stored only once.
    bool is_result = wants_output(op, 3);
    Value sum = is_result && bias == NULL ? add(input(op, 0), input(op, 1))
                                          : wide_sum(op, input(op, 0), input(op, 1), bias);
    sum = is_result ? cast(sum, input(op, 0)->type) : sum;
    Axes axes = axis_bit(to_axis(op, -1, rank_of(sum)));
    float epsilon = attr_float(op, "epsilon", 1e-12F);
    output(op, 0, affine(op, normalise(sum, axes, epsilon, is_centred), 2, is_centred ? 3 : -1));
    output_statistics(op, sum, axes, epsilon, is_centred, 1, 2);
    node_base(sum)->is_inner = false;
    output(op, 3, sum);
}

// Elements of input `index`. The variant says whether they are quantised; the scales and the zero
// points then follow the other inputs, in the same order.
static Value embedded(Op *op, int index, Value x) {
    enum { TO_SCALE = 6, TO_ZERO_POINT = 11 };
    return op->variant ? mul(centred(x, single(op, input(op, index + TO_ZERO_POINT))),
                             single(op, input(op, index + TO_SCALE)))
                       : x;
}

// The norm of the sum of word, position and segment embeddings.
void lower_embed_layer_norm(Op *op) {
    enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
    Value ids = input(op, IDS);
    expect_rank(op, ids, "input_ids", 2, 2);
    expect_rank(op, input(op, WORDS), "word_embedding", 2, 2);
    Value positions = !op->variant && has_input(op, POSITION_IDS)
                          ? lookup(input(op, POSITIONS), 0, input(op, POSITION_IDS))
                          : slice(input(op, POSITIONS), 0, 0, dim(ids, 1));
    Value segments =
        has_input(op, SEGMENT_IDS)
            ? embedded(op, SEGMENTS, lookup(input(op, SEGMENTS), 0, input(op, SEGMENT_IDS)))
            : NULL;
    Value sum = wide_sum(op, embedded(op, WORDS, lookup(input(op, WORDS), 0, ids)),
                         embedded(op, POSITIONS, positions), segments);
    Value y = normalise(sum, axis_bit(2), attr_float(op, "epsilon", 1e-12F), true);
    Value beta = has_input(op, BETA) ? embedded(op, BETA, input(op, BETA)) : NULL;
    output(op, 0, scale_and_shift(y, embedded(op, GAMMA, input(op, GAMMA)), beta));
    Value mask =
        has_input(op, MASK) ? input(op, MASK) : filled(op->graph, TENON_INT32, ids->shape, 0);
    Value is_token = cast(equal(mask, scalar_like(mask, 1)), TENON_INT32);
    output(op, 1, squeeze(reduce(is_token, axis_bit(1), REDUCE_SUM), 1));
    output(op, 2, cast(sum, input(op, WORDS)->type));
}

// ---- Over images

// Inputs 1 and 2 hold a scale and a bias for each position of axis 1.
static Value channel_affine(Op *op, Value y) {
    expect_shape(op, input(op, 1), "scale", SHAPE(dim(y, 1)));
    expect_shape(op, input(op, 2), "bias", SHAPE(dim(y, 1)));
    Value scale = along(input(op, 1), 1, rank_of(y));
    return add(mul(cast(y, scale->type), scale), along(input(op, 2), 1, rank_of(y)));
}

void lower_instance_norm(Op *op) {
    Value x = input(op, 0);
    expect_rank(op, x, "the input", 3, MAX_RANK);
    Value y = normalise(x, axes_between(2, rank_of(x)), epsilon_of(op), true);
    output_narrowed(op, channel_affine(op, y));
}

// The result is [n, groups, channels / groups, image...].
static Value normalise_groups(Op *op, Value x, const char *attribute) {
    int64_t groups = attr_int_in(op, attribute, 0, 1, INT32_MAX);
    expect_rank(op, x, "X", 2, MAX_RANK);
    expect_multiple(op, "the channel count", dim(x, 1), groups);
    x = split_axis(x, 1, groups, dim(x, 1) / groups);
    return normalise(x, axes_between(2, rank_of(x)), epsilon_of(op), true);
}

// Before opset 21 the scale and the bias are per group.
void lower_group_norm(Op *op) {
    Value y = normalise_groups(op, input(op, 0), "num_groups");
    output_narrowed(op, op->opset < 21 ? merge_axes(channel_affine(op, y), 1, 3)
                                       : channel_affine(op, merge_axes(y, 1, 3)));
}

void lower_group_norm_activated(Op *op) {
    Value x = input(op, 0);
    bool is_channels_last = attr_flag(op, "channels_last", true);
    expect_rank(op, x, "X", 4, 4);
    x = is_channels_last ? move_axis(x, 3, 1) : x;
    Value y = channel_affine(op, merge_axes(normalise_groups(op, x, "groups"), 1, 3));
    y = attr_flag(op, "activation", false) ? swish(y, 1) : y;
    output_narrowed(op, is_channels_last ? move_axis(y, 1, 3) : y);
}

// The inputs are x, gamma, beta, a skip of x's shape or [n, c], and a bias for each channel.
void lower_skip_group_norm(Op *op) {
    enum { X, GAMMA, BETA, SKIP, BIAS };
    int channel_axis = attr_flag(op, "channels_last", true) ? 3 : 1;
    Value skip = input(op, SKIP);
    if (rank_of(skip) == 2) {
        skip = move_axis(unsqueeze(unsqueeze(skip, 2), 2), 1, channel_axis);
    }
    Value bias = has_input(op, BIAS) ? along(input(op, BIAS), channel_axis, 4) : NULL;
    Value sum = wide_sum(op, input(op, X), skip, bias);
    Value inputs[] = {sum, input(op, GAMMA), input(op, BETA)};
    output_narrowed(op, result_of(op, lower_group_norm_activated, inputs, COUNT_OF(inputs)));
    output(op, 1, cast(sum, input(op, X)->type));
}

// ---- Without parameters

void lower_mean_variance_norm(Op *op) {
    static const int64_t all_but_channels[] = {0, 2, 3};
    Value x = real_input(op, 0);
    Ints listed = has_attr(op, "axes") ? attr_ints(op, "axes")
                                       : (Ints){all_but_channels, COUNT_OF(all_but_channels)};
    Axes axes = listed.count > 0 ? to_axes(op, listed, rank_of(x)) : axes_between(0, rank_of(x));
    Value rest = sub(x, mean(x, axes));
    Value deviation = unary(MAP_SQRT, mean(square(rest), axes));
    output_narrowed(op, divide(rest, plus(deviation, attr_float(op, "epsilon", 1e-9F))));
}

// A row of zeros stays zero.
void lower_lp_norm(Op *op) {
    Value x = real_input(op, 0);
    Axes axes = axis_bit(attr_axis(op, "axis", -1, rank_of(x)));
    Value norm = attr_int_in(op, "p", 2, 1, 2) == 1
                     ? reduce(unary(MAP_ABS, x), axes, REDUCE_SUM)
                     : unary(MAP_SQRT, reduce(square(x), axes, REDUCE_SUM));
    Value zero = scalar_like(x, 0);
    output_narrowed(op, where(equal(norm, zero), zero, divide(x, norm)));
}

// An experimental operator of opsets 1 to 9, with which older detectors begin.
void lower_image_scaler(Op *op) {
    Value x = real_input(op, 0);
    Value bias = attr_floats(op, "bias");
    Value y = scaled_by(x, attr_float(op, "scale", 1));
    if (expect_rank(op, x, "the input", 4, 4) && bias->count > 0) {
        expect_shape(op, bias, "bias", SHAPE(dim(x, 1)));
        y = add(y, along(cast(bias, x->type), 1, 4));
    }
    output_narrowed(op, y);
}
