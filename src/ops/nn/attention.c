// Attention as primitives that the attention pass can fuse, and ONNX's Attention operator.
#include "ops/nn/attention.h"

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

int64_t head_count(Op *op, const char *attribute) {
    return attr_int_in(op, attribute, 0, 1, INT32_MAX);
}

Heads split_projection(Op *op, Value x, const int64_t *sizes, int64_t query_heads,
                       int64_t key_heads) {
    Value parts[3];
    int64_t start = 0;
    for (int i = 0; i < COUNT_OF(parts); i++) {
        int64_t size = checked_size(op, "a hidden size", sizes[i], 0);
        parts[i] = split_heads(op, slice(x, 2, start, size), i == 0 ? query_heads : key_heads);
        start += size;
    }
    if (start != dim(x, 2)) {
        op_invalid(op, "Q, K and V take %" PRId64 " columns, but there are %" PRId64, start,
                   dim(x, 2));
    }
    return (Heads){.q = parts[0], .k = parts[1], .v = parts[2]};
}

Value after_past(Value past, Value x) {
    return concat((Value[]){past, x}, 2, 2);
}

// A penalty such as -10,000 would round narrow scores away, so a bias is added in float32.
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

void hide_keys_after(Heads *heads, Value last_key) {
    heads->last_key = heads->last_key != NULL ? minimum(heads->last_key, last_key) : last_key;
}

void hide_later_keys(Op *op, Heads *heads, Affine past_length) {
    if (affine_less(op->graph, affine_plus(past_length, 1), extent_of(heads->k, 2))) {
        hide_keys_after(heads, add(query_numbers(heads), affine_scalar(op->graph, past_length)));
    }
}

// The bias, with minus infinity outside each query's range of keys. NULL if there is neither.
static Value whole_bias(const Heads *heads) {
    Heads bounded = *heads;
    if (heads->first_key != NULL) {
        keep_keys(&bounded, less_equal(heads->first_key, key_numbers(heads)), -INFINITY);
    }
    if (heads->last_key != NULL) {
        keep_keys(&bounded, less_equal(key_numbers(heads), heads->last_key), -INFINITY);
    }
    return bounded.bias;
}

// Whether each query sees a key. The comparisons differ from those of whole_bias on purpose: a
// shared one would be stored in memory, for every query and key.
static Value sees_any_key(Op *op, const Heads *heads) {
    Value first = scalar(op->graph, TENON_INT32, 0);
    Value last = affine_scalar(op->graph, affine_plus(extent_of(heads->k, 2), -1));
    first = heads->first_key != NULL ? maximum(heads->first_key, first) : first;
    last = heads->last_key != NULL ? minimum(heads->last_key, last) : last;
    if (heads->is_unmasked == NULL) {
        return less_equal(first, last);
    }
    Value key = key_numbers(heads);
    Value is_outside = either(less(key, first), less(last, key));
    Value is_seen = both(heads->is_unmasked, unary(MAP_NOT, is_outside));
    return reduce(is_seen, axis_bit(rank_of(is_seen) - 1), REDUCE_MAX);
}

// cap * tanh(x / cap)
static Value soft_cap(Op *op, Value x) {
    double cap = attr_float(op, "softcap", 0);
    return cap > 0 ? scaled_by(unary(MAP_TANH, scaled_by(x, 1 / cap)), cap) : x;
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

// A scale of 0 means the default in com.microsoft's operators.
static double score_scale(Op *op, Value q) {
    double scale = attr_float(op, "scale", 0);
    bool is_given = *op->node->domain ? scale != 0 : has_attr(op, "scale");
    return is_given ? scale : 1 / sqrt((double)dim(q, 3));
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
    Value queries = grouped(q, groups, members);
    Value keys = grouped(heads->k, groups, members);
    Value scores = scaled_by(widen(mixed_matmul(queries, swap_last_axes(keys))),
                             ldexp(score_scale(op, q), heads->halvings));
    Value capped = soft_cap(op, scores);
    Value bias = whole_bias(heads);
    Value logits =
        bias != NULL ? add(capped, grouped(expand(bias, shape), groups, members)) : capped;
    Value exact = heads->softmax_type == TENON_FLOAT64 ? cast(logits, TENON_FLOAT64) : logits;
    Value weights = softmax(exact, axis_bit(members == 1 ? 3 : 4), false);
    double gain = 1;
    if (heads->sinks != NULL) {
        // Beside a sink, the keys' weights can underflow float16, so they are scaled up.
        gain = heads->v->type == TENON_FLOAT16 ? ldexp(1, 15) : 1;
        shape.dims[3] = 1;
        Value sinks = expand(along(cast(heads->sinks, logits->type), 1, 4), shape);
        weights = softmax_with_sinks(logits, grouped(sinks, groups, members));
    }
    Value narrowed = cast(scaled_by(weights, gain), heads->v->type);
    Value y = scaled_by(matmul(narrowed, grouped(heads->v, groups, members)), 1 / gain);
    Attended result = {cast(ungrouped(y), keys->type), ungrouped(scores), ungrouped(capped),
                       ungrouped(logits), ungrouped(weights)};
    if (heads->may_hide_all) {
        Value is_seeing = sees_any_key(op, heads);
        result.y = or_zero(is_seeing, result.y);
        result.weights = or_zero(is_seeing, result.weights);
    }
    return result;
}

// ---- ONNX's operator

static Value heads_of(Op *op, int index, const char *attribute) {
    Value x = input(op, index);
    return rank_of(x) == 3 ? split_heads(op, x, head_count(op, attribute)) : x;
}

// A mask that is shorter than the keys hides the rest.
static void apply_mask(Op *op, Heads *heads, Value mask) {
    const int64_t before[MAX_RANK] = {0};
    int64_t after[MAX_RANK] = {0};
    if (op->opset >= 24 && rank_of(mask) > 0) {
        expect_to_follow(op,
                         extent_of(mask, rank_of(mask) - 1).slope == extent_of(heads->k, 2).slope);
        after[rank_of(mask) - 1] = max_i64(dim(heads->k, 2) - dim(mask, -1), 0);
    }
    if (mask->type == TENON_BOOL) {
        heads->is_unmasked = pad(mask, before, after, scalar_like(mask, 0));
        keep_keys(heads, heads->is_unmasked, -INFINITY);
    } else {
        mask = pad(cast(mask, heads->q->type), before, after, scalar_like(heads->q, -INFINITY));
        Value is_masked = both(unary(MAP_IS_INF, mask), less(mask, scalar_like(mask, 0)));
        heads->is_unmasked = unary(MAP_NOT, is_masked);
        add_bias(heads, mask);
    }
    heads->may_hide_all = true;
}

// `own` holds each query's position among the keys.
static void apply_windows(Op *op, Heads *heads, Value own) {
    // Wider than any sequence, and narrow enough that a position beside it fits int32.
    enum { WIDEST = 1 << 30 };
    int64_t left = attr_int_in(op, "left_window_size", -1, -1, INT64_MAX);
    int64_t right = attr_int_in(op, "right_window_size", -1, -1, INT64_MAX);
    if (left >= 0) {
        heads->first_key = plus(own, (double)-min_i64(left, WIDEST));
        heads->may_hide_all = true;
    }
    if (right >= 0) {
        hide_keys_after(heads, plus(own, (double)min_i64(right, WIDEST)));
    }
}

void lower_attention(Op *op) {
    enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
    Heads heads = {heads_of(op, Q, "q_num_heads"), heads_of(op, K, "kv_num_heads"),
                   heads_of(op, V, "kv_num_heads"),
                   .softmax_type = attr_type(op, "softmax_precision", TENON_FLOAT32)};
    bool is_causal = attr_flag(op, "is_causal", false);
    if (heads.q->type != heads.k->type) {
        op_invalid(op, "Q is %s, but K is %s", type_name(heads.q->type), type_name(heads.k->type));
    }
    Affine past_length = fixed(0);
    if (has_input(op, PAST_KEY) || has_input(op, PAST_VALUE)) {
        past_length = extent_of(input(op, PAST_KEY), 2);
        heads.k = after_past(input(op, PAST_KEY), heads.k);
        heads.v = after_past(input(op, PAST_VALUE), heads.v);
    }
    if (has_input(op, MASK)) {
        apply_mask(op, &heads, input(op, MASK));
    }
    Value own = add(query_numbers(&heads), affine_scalar(op->graph, past_length));
    if (has_input(op, KEY_COUNTS)) {
        expect_to_follow(op, !heads.k->padded && !heads.q->padded);
        if (has_input(op, PAST_KEY)) {
            op_invalid(op, "nonpad_kv_seqlen cannot go with past_key");
        }
        // The queries are the last of each sample's keys.
        Value counts =
            per_sample(op, &heads,
                       checked_within(op, input(op, KEY_COUNTS), 0, dim(heads.k, 2), FAULT_LENGTH));
        own = add(counts, sub(query_numbers(&heads),
                              shape_scalar(op, TENON_INT32, (double)dim(heads.q, 2))));
        hide_keys_after(&heads, is_causal ? own : plus(counts, -1));
        heads.may_hide_all = true;
    } else if (is_causal) {
        hide_later_keys(op, &heads, past_length);
    }
    apply_windows(op, &heads, own);
    Attended result = attend(op, &heads);
    const Value stages[] = {result.scores, result.capped, result.logits, result.weights};
    output(op, 0, rank_of(input(op, Q)) == 3 ? join_heads(result.y) : result.y);
    output(op, 1, heads.k);
    output(op, 2, heads.v);
    Value stage = stages[attr_int_in(op, "qk_matmul_output_mode", 0, 0, COUNT_OF(stages) - 1)];
    output(op, 3, cast(stage, heads.q->type));
}
