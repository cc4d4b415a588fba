// Attention, spelt so that the pattern pass can fuse it, and ONNX's operator for it.
#include "ops/attention.h"

#include <math.h>

#include "ops/idioms.h"
#include "ops/table.h"

Value split_heads(Op *op, Value x, int64_t heads) {
    if (!expect_rank(op, x, "an input whose heads are joined", 3, 3) ||
        !expect_multiple(op, "the hidden size", dim(x, 2), heads)) {
        return input(op, 0);
    }
    return move_axis(split_axis(x, 2, heads, dim(x, 2) / heads), 2, 1);
}

Value join_heads(Value x) {
    return merge_axes(move_axis(x, 1, 2), 2, 4);
}

Value after_past(Value past, Value x) {
    return concat((Value[]){past, x}, 2, 2);
}

// A penalty such as -10,000 would round narrow scores away, so the two meet in float32.
static Value as_bias(const Heads *heads, Value x) {
    return cast(x, type_class(heads->q->type) == CLASS_F32 ? TENON_FLOAT32 : heads->q->type);
}

void add_bias(Heads *heads, Value bias) {
    bias = as_bias(heads, bias);
    heads->bias = heads->bias != NULL ? add(heads->bias, bias) : bias;
}

void keep_keys(Heads *heads, Value is_kept, double penalty) {
    Value zero = as_bias(heads, scalar_like(heads->q, 0));
    add_bias(heads, where(is_kept, zero, scalar_like(zero, penalty)));
}

Value key_numbers(const Heads *heads) {
    return iota(heads->k->graph, dim(heads->k, 2));
}

Value query_numbers(const Heads *heads) {
    return iota_along(heads->q->graph, 2, 0, dim(heads->q, 2));
}

Value per_sample(Op *op, const Heads *heads, Value list) {
    expect_shape(op, flatten(list), "a list of sequence lengths", SHAPE(dim(heads->q, 0)));
    return along(as_index(list), 0, 4);
}

void hide_later_keys(Op *op, Heads *heads, int64_t past_length) {
    if (past_length + 1 < dim(heads->k, 2)) {
        Value own = add(query_numbers(heads), shape_scalar(op, TENON_INT32, (double)past_length));
        keep_keys(heads, less_equal(key_numbers(heads), own), -INFINITY);
    }
}

// cap * tanh(x / cap), but a hidden key stays hidden
static Value soft_cap(Op *op, Value x) {
    double cap = attr_float(op, "softcap", 0);
    if (!(cap > 0)) {
        return x;
    }
    Value capped = cast(scaled_by(unary(MAP_TANH, scaled_by(widen(x), 1 / cap)), cap), x->type);
    return where(equal(x, scalar_like(x, -INFINITY)), x, capped);
}

// The heads that share keys get a batch axis of their own, along which k and v are broadcast.
static Value grouped(Value x, int64_t groups, int64_t members) {
    return members == 1 ? x : split_axis(x, 1, groups, dim(x, 1) / groups);
}

static Value ungrouped(Value x) {
    return merge_axes(x, 1, rank_of(x) - 2);
}

static Value softmax_with_sinks(Value logits, Value sinks) {
    int last = rank_of(logits) - 1;
    Value extended = concat((Value[]){logits, sinks}, 2, last);
    return slice(softmax(extended, axis_bit((int)max_i64(last, 0)), false), last, 0,
                 dim(logits, last));
}

// The attention primitive keeps its scores in float32. For other heads, the lowering must.
static Value with_range_for_scores(const Heads *heads, Value x) {
    int64_t sizes[] = {dim(heads->q, 3), dim(heads->v, 3)};
    bool is_fused =
        sizes[0] % 4 == 0 && sizes[1] % 4 == 0 && max_i64(sizes[0], sizes[1]) <= MAX_HEAD;
    return is_fused ? x : widen(x);
}

Attended attend(Op *op, const Heads *heads) {
    Value q = heads->q;
    int64_t groups = dim(heads->k, 1);
    expect_rank(op, q, "Q", 4, 4);
    expect_rank(op, heads->k, "K", 4, 4);
    expect_shape(op, heads->v, "V",
                 SHAPE(dim(heads->k, 0), groups, dim(heads->k, 2), dim(heads->v, 3)));
    if (!expect_multiple(op, "the number of query heads", dim(q, 1), groups)) {
        return (Attended){q, q, q, q, q};
    }
    int64_t members = dim(q, 1) / groups;
    Shape shape = SHAPE(dim(q, 0), dim(q, 1), dim(q, 2), dim(heads->k, 2));
    double scale = attr_float(op, "scale", 0);
    Value queries = grouped(with_range_for_scores(heads, q), groups, members);
    Value keys = grouped(with_range_for_scores(heads, heads->k), groups, members);
    Value scores = scaled_by(matmul(queries, swap_last_axes(keys)),
                             scale != 0 ? scale : 1 / sqrt((double)dim(q, 3)));
    Value biased = heads->caps_after_bias ? scores : soft_cap(op, scores);
    if (heads->bias != NULL) {
        biased = add(as_bias(heads, biased), grouped(expand(heads->bias, shape), groups, members));
    }
    Value logits = heads->caps_after_bias ? soft_cap(op, biased) : biased;
    Value weights = softmax(logits, axis_bit(members == 1 ? 3 : 4), false);
    if (heads->sinks != NULL) {
        shape.dims[3] = 1;
        Value sinks = expand(along(cast(heads->sinks, logits->type), 1, 4), shape);
        weights = softmax_with_sinks(logits, grouped(sinks, groups, members));
    }
    if (heads->may_hide_all) {
        weights = where(unary(MAP_IS_NAN, weights), scalar_like(weights, 0), weights);
    }
    Value y = matmul(cast(weights, heads->v->type), grouped(heads->v, groups, members));
    return (Attended){cast(ungrouped(y), q->type), ungrouped(scores), ungrouped(biased),
                      ungrouped(logits), ungrouped(weights)};
}

// ---- ONNX's operator

static Value heads_of(Op *op, int index, const char *attribute) {
    Value x = input(op, index);
    return rank_of(x) == 3 ? split_heads(op, x, attr_int_in(op, attribute, 0, 1, INT32_MAX)) : x;
}

// A mask that is shorter than the keys hides the rest.
static void apply_mask(Op *op, Heads *heads, Value mask) {
    const int64_t before[MAX_RANK] = {0};
    int64_t after[MAX_RANK] = {0};
    if (op->opset >= 24 && rank_of(mask) > 0) {
        after[rank_of(mask) - 1] = max_i64(dim(heads->k, 2) - dim(mask, -1), 0);
    }
    if (mask->type == TENON_BOOL) {
        keep_keys(heads, pad(mask, before, after, scalar_like(mask, 0)), -INFINITY);
    } else {
        add_bias(heads,
                 pad(cast(mask, heads->q->type), before, after, scalar_like(heads->q, -INFINITY)));
    }
}

void lower_attention(Op *op) {
    enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
    Heads heads = {heads_of(op, Q, "q_num_heads"), heads_of(op, K, "kv_num_heads"),
                   heads_of(op, V, "kv_num_heads"), .caps_after_bias = true};
    heads.may_hide_all = has_input(op, MASK) || has_input(op, KEY_COUNTS);
    int64_t past_length = 0;
    if (has_input(op, PAST_KEY) || has_input(op, PAST_VALUE)) {
        past_length = dim(input(op, PAST_KEY), 2);
        heads.k = after_past(input(op, PAST_KEY), heads.k);
        heads.v = after_past(input(op, PAST_VALUE), heads.v);
    }
    if (has_input(op, MASK)) {
        apply_mask(op, &heads, input(op, MASK));
    }
    if (attr_flag(op, "is_causal", false)) {
        hide_later_keys(op, &heads, past_length);
    }
    if (has_input(op, KEY_COUNTS)) {
        Value counts = per_sample(op, &heads, input(op, KEY_COUNTS));
        keep_keys(&heads, less(key_numbers(&heads), counts), -INFINITY);
    }
    if (attr_type(op, "softmax_precision", TENON_FLOAT32) == TENON_FLOAT64 &&
        heads.q->type != TENON_FLOAT64) {
        op_unsupported(op, "a float64 softmax needs float64 inputs");
    }
    Attended result = attend(op, &heads);
    const Value stages[] = {result.scores, result.biased, result.logits, result.weights};
    output(op, 0, rank_of(input(op, Q)) == 3 ? join_heads(result.y) : result.y);
    output(op, 1, heads.k);
    output(op, 2, heads.v);
    Value stage = stages[attr_int_in(op, "qk_matmul_output_mode", 0, 0, COUNT_OF(stages) - 1)];
    output(op, 3, cast(stage, heads.q->type));
}
