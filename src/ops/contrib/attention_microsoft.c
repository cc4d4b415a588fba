// com.microsoft's Attention, QAttention and MultiHeadAttention.
#include "ops/idioms.h"
#include "ops/nn/attention.h"
#include "ops/quant/quantise.h"
#include "ops/table.h"

// The mask is one of: [batch] key counts; [2 * batch] key counts and then first keys; or flags of
// [batch, keys] or [batch, queries, keys]. The variant says whether a negative count is a fault.
static Value unpadded_keys(Op *op, const Heads *heads, Value mask) {
    int64_t batch = dim(heads->q, 0);
    if (rank_of(mask) == 2 || rank_of(mask) == 3) {
        mask = unsqueeze(rank_of(mask) == 2 ? unsqueeze(mask, 1) : mask, 1);
        return less(scalar_like(mask, 0), mask);
    }
    if (rank_of(mask) != 1 || (mask->count != batch && mask->count != 2 * batch)) {
        op_unsupported(op, "a mask of shape %s is not supported", shape_text(&mask->shape).text);
    }
    if (op->variant) {
        mask = checked_within(op, mask, 0, INT32_MAX, FAULT_LENGTH);
    }
    Value key = key_numbers(heads);
    Value is_kept = less(key, per_sample(op, heads, slice(mask, 0, 0, batch)));
    if (mask->count > batch) {
        is_kept =
            both(is_kept, less_equal(per_sample(op, heads, slice(mask, 0, batch, batch)), key));
    }
    return is_kept;
}

static Attended attend_masked(Op *op, Heads *heads, int mask, int bias, Affine past_length) {
    if (has_input(op, mask)) {
        keep_keys(heads, unpadded_keys(op, heads, input(op, mask)),
                  attr_float(op, "mask_filter_value", -10000));
    }
    if (has_input(op, bias)) {
        add_bias(heads, input(op, bias));
    }
    if (attr_flag(op, "unidirectional", false) && dim(heads->q, 2) > 1) {
        hide_later_keys(op, heads, past_length);
    }
    return attend(op, heads);
}

static Value part_of(Value packed, int axis, int index) {
    return squeeze(slice(packed, axis, index, 1), axis);
}

// Where Attention and QAttention have the inputs that follow the projection.
typedef struct LaterInputs {
    int mask;
    int past;
    int score_bias;
} LaterInputs;

static void attend_projected(Op *op, Value projected, Type type, LaterInputs inputs) {
    enum { BIAS = 2 };
    // Q, K and V are the operator's inner sums, so they keep float32's range.
    projected = widen(projected);
    projected = has_input(op, BIAS) ? add(projected, widen(input(op, BIAS))) : projected;
    int64_t third = dim(projected, 2) / 3;
    const int64_t thirds[] = {third, third, third};
    Ints sizes =
        has_attr(op, "qkv_hidden_sizes") ? attr_ints(op, "qkv_hidden_sizes") : (Ints){thirds, 3};
    if (!expect_length(op, "qkv_hidden_sizes", sizes.count, 3)) {
        return;
    }
    int64_t count = head_count(op, "num_heads");
    Heads heads = split_projection(op, projected, sizes.items, count, count);
    Affine past_length = fixed(0);
    if (has_input(op, inputs.past)) {
        Value past = widen(input(op, inputs.past));
        past_length = extent_of(past, 3);
        heads.k = after_past(part_of(past, 0, 0), heads.k);
        heads.v = after_past(part_of(past, 0, 1), heads.v);
    }
    Attended result = attend_masked(op, &heads, inputs.mask, inputs.score_bias, past_length);
    output(op, 0, cast(join_heads(result.y), type));
    if (wants_output(op, 1)) {
        Value both[] = {cast(unsqueeze(heads.k, 0), type), cast(unsqueeze(heads.v, 0), type)};
        output(op, 1, concat(both, 2, 0));
    }
}

void lower_projected_attention(Op *op) {
    enum { X, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };
    attend_projected(op, matmul(input(op, X), input(op, WEIGHTS)), input(op, X)->type,
                     (LaterInputs){MASK, PAST, SCORE_BIAS});
}

void lower_quantised_attention(Op *op) {
    enum { BIAS = 2, X_SCALE, WEIGHT_SCALE, MASK, X_ZERO, WEIGHT_ZERO, PAST };
    Value projected = dequantised_matmul(op, X_ZERO, WEIGHT_ZERO, X_SCALE);
    attend_projected(op, projected, input(op, BIAS)->type, (LaterInputs){MASK, PAST, -1});
}

// Q, K or V, which may be packed with the later ones as [batch, length, heads, parts, size].
static Value unpacked_input(Op *op, int index) {
    for (int holder = 0; holder <= index && holder < 2; holder++) {
        if (rank_of(input(op, holder)) == 5) {
            return merge_axes(part_of(input(op, holder), 3, index - holder), 2, 4);
        }
    }
    return input(op, index);
}

void lower_multi_head_attention(Op *op) {
    enum { BIAS = 3, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE };
    Type type = input(op, 0)->type;
    // With a bias, keys and values are inner sums, unless they belong to a KV cache.
    bool has_cache = has_input(op, PAST_KEY) || wants_output(op, 1) || wants_output(op, 2) ||
                     rank_of(unpacked_input(op, 1)) == 4;
    Value parts[3];
    for (int i = 0; i < COUNT_OF(parts); i++) {
        Value x = unpacked_input(op, i);
        // Keys and values that come in heads are from a KV cache, and have their bias already.
        if (rank_of(x) == 3 && has_input(op, BIAS)) {
            Value bias = slice(input(op, BIAS), 0, i * dim(unpacked_input(op, 0), 2), dim(x, 2));
            x = i > 0 && has_cache ? add(x, bias) : add(widen(x), widen(bias));
        }
        parts[i] = rank_of(x) == 4 && i > 0 ? x : split_heads(op, x, head_count(op, "num_heads"));
    }
    Heads heads = {.q = parts[0], .k = parts[1], .v = parts[2]};
    Affine past_length = fixed(0);
    if (has_input(op, PAST_KEY)) {
        past_length = extent_of(input(op, PAST_KEY), 2);
        heads.k = after_past(input(op, PAST_KEY), heads.k);
        heads.v = after_past(input(op, PAST_VALUE), heads.v);
    }
    Attended result = attend_masked(op, &heads, MASK, SCORE_BIAS, past_length);
    output_narrowed(op, join_heads(result.y));
    output(op, 1, heads.k);
    output(op, 2, heads.v);
    output(op, 3, cast(result.logits, type));
}
