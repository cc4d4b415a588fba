// com.microsoft's GroupQueryAttention, which keeps a KV cache and may apply RoPE itself.
#include <math.h>

#include "ops/contrib/quantised_cache.h"
#include "ops/idioms.h"
#include "ops/nn/attention.h"
#include "ops/nn/rotary.h"
#include "ops/table.h"

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_POSITIONS,
    TOTAL_LENGTH,
    COSINES,
    SINES,
    POSITIONS,
    BIAS,
    SINKS,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_NORM,
    KEY_NORM,
    QUERY_COUNTS
};

// Where a run's new tokens go in each sample's sequence. The values are int32 [batch or 1, 1, 1,
// 1].
typedef struct Chunk {
    Value start;
    Value last;    // the position of the last key that is no padding
    Value counts;  // NULL, or how many of the new tokens are no padding
    Value dropped; // NULL, or how many positions a sliding window's past has lost. The others here
                   // then count from the first that it has kept.
    Value evicted; // with `dropped`: how many more the present loses
    Affine capacity;
    bool is_prompt; // a prefill: the new tokens are the whole sequence
    bool appends;   // the new tokens simply follow a full past, so the KV cache grows in place
} Chunk;

static Value normalise_heads(Op *op, Value x, int weights, const char *own_epsilon) {
    if (!has_input(op, weights)) {
        return x;
    }
    float epsilon = attr_float(op, own_epsilon, attr_float(op, "qk_norm_epsilon", 1e-6F));
    return mul(widen(normalise(x, axis_bit(3), epsilon, false)), widen(input(op, weights)));
}

static Heads grouped_heads(Op *op) {
    int64_t query_heads = head_count(op, "num_heads");
    int64_t key_heads = head_count(op, "kv_num_heads");
    Value query = input(op, QUERY);
    Heads heads = {0};
    if (has_input(op, KEY)) {
        heads.q = split_heads(op, query, query_heads);
        heads.k = split_heads(op, input(op, KEY), key_heads);
        heads.v = split_heads(op, input(op, VALUE), key_heads);
    } else {
        int64_t size = dim(query, 2) / (query_heads + (2 * key_heads));
        const int64_t sizes[] = {size * query_heads, size * key_heads, size * key_heads};
        heads = split_projection(op, query, sizes, query_heads, key_heads);
    }
    if (dim(heads.k, 2) != dim(heads.q, 2) && dim(heads.k, 2) != 0) {
        op_unsupported(op, "the new keys must be as many as the queries, or none");
    }
    heads.q = normalise_heads(op, heads.q, QUERY_NORM, "q_norm_epsilon");
    heads.k = normalise_heads(op, heads.k, KEY_NORM, "k_norm_epsilon");
    if (has_input(op, SINKS)) {
        heads.sinks = input(op, SINKS);
    } else if (attr_int_in(op, "smooth_softmax", 0, -1, 1) == 1) {
        heads.sinks = scalar_like(query, 0);
    }
    return heads;
}

// ---- Placing the new tokens

// With `query_seqlens`, the total length is only a bound, and the padded chunk must fit the cache.
static void place_padded(Op *op, const Heads *heads, int64_t total, int64_t past_length,
                         Chunk *chunk) {
    int64_t length = dim(heads->q, 2);
    chunk->counts = per_sample(op, heads, input(op, QUERY_COUNTS));
    chunk->start = sub(plus(chunk->last, 1), chunk->counts);
    Value fits =
        both(is_inside(op, chunk->counts, length + 1),
             is_inside(op, chunk->start, min_i64(past_length, chunk->capacity.base - length) + 1));
    chunk->last = checked(chunk->last, both(fits, is_inside(op, chunk->last, total)), FAULT_CACHE);
}

// A sample's past is full unless its prompt was padded, which only `seqlens_k` tells. Where the
// host cannot see that input, the KV cache is copied rather than grown in place.
static bool follows_full_past(Op *op, Affine total) {
    Value last = op_failed(op) ? NULL : op->peek(op, input(op, LAST_POSITIONS));
    Sizes lasts = last != NULL ? known_sizes(op, last) : (Sizes){0};
    bool follows = lasts.count > 0;
    for (int i = 0; i < lasts.count && follows; i++) {
        follows = affine_equal(op->graph, lasts.items[i], affine_plus(total, -1));
    }
    return follows;
}

// A layer without keys of its own reads another layer's cache, which has the new tokens already.
static bool shares_cache(const Heads *heads) {
    return dim(heads->k, 2) < dim(heads->q, 2);
}

// How many of `total` positions a sliding window's cache has lost. Whenever it would overflow, it
// drops all that have left the window.
static Value lost_positions(Op *op, Value total, int64_t room) {
    int64_t step = room - attr_int_in(op, "local_window_size", 0, 1, room) + 1;
    Value excess = plus(total, (double)-room);
    Value steps = plus(divide(plus(excess, -1), scalar_like(total, (double)step)), 1);
    return or_zero(less(scalar_like(total, 0), excess), scaled_by(steps, (double)step));
}

// The past has room for a window, whatever the total length. Attention reads it with the new tokens
// appended, and the present is a part of that.
static Chunk place_in_window(Op *op, const Heads *heads) {
    int64_t length = dim(heads->q, 2);
    int64_t room = dim(input(op, PAST_KEY), 2);
    if (shares_cache(heads)) {
        op_unsupported(op, "a sliding_window_cache needs new keys");
    }
    expect_to_follow(op, !input(op, PAST_KEY)->padded);
    expect_index_range(op, room + length);
    Value last = per_sample(op, heads, input(op, LAST_POSITIONS));
    Value bound = as_index(single(op, input(op, TOTAL_LENGTH)));
    Value is_ok = both(less_equal(scalar_like(last, 0), last), less(last, bound));
    Value counts = minimum(plus(last, 1), shape_scalar(op, TENON_INT32, (double)length));
    if (has_input(op, QUERY_COUNTS)) {
        Value given = per_sample(op, heads, input(op, QUERY_COUNTS));
        is_ok =
            both(is_ok, both(less_equal(scalar_like(given, 0), given), less_equal(given, counts)));
        counts = given;
    }
    last = copy(checked(last, is_ok, FAULT_CACHE));
    Value before = sub(plus(last, 1), counts);
    Value dropped = lost_positions(op, before, room);
    return (Chunk){.start = sub(before, dropped),
                   .last = sub(last, dropped),
                   .counts = length > 1 || has_input(op, QUERY_COUNTS) ? counts : NULL,
                   .dropped = dropped,
                   .evicted = sub(lost_positions(op, plus(last, 1), room), dropped),
                   .capacity = fixed(room + length),
                   .is_prompt = has_input(op, POSITIONS) && !has_input(op, QUERY_COUNTS) &&
                                affine_equal(op->graph, known_size(op, input(op, TOTAL_LENGTH)),
                                             fixed(length))};
}

static Chunk place_chunk(Op *op, const Heads *heads) {
    Graph *graph = op->graph;
    int64_t length = dim(heads->q, 2);
    Affine past = has_input(op, PAST_KEY) ? extent_of(input(op, PAST_KEY), 2) : fixed(0);
    Affine total = known_size(op, input(op, TOTAL_LENGTH));
    total.base = checked_size(op, "total_sequence_length", total.base, length);
    bool extends = total.base == past.base + dim(heads->k, 2);
    expect_to_follow(op, total.slope == past.slope &&
                             (past.slope == 0 || (extends && !has_input(op, QUERY_COUNTS))));
    if (shares_cache(heads) && total.base > past.base) {
        op_invalid(op, "it has no new keys, so its past must hold the whole sequence");
    }
    Chunk chunk = {.last = per_sample(op, heads, input(op, LAST_POSITIONS)),
                   .capacity = total.base > past.base ? total : past};
    if (has_input(op, QUERY_COUNTS)) {
        place_padded(op, heads, total.base, past.base, &chunk);
        return chunk;
    }
    chunk.is_prompt = total.base == length;
    if (!chunk.is_prompt && total.base > past.base && !extends) {
        op_invalid(op,
                   "total_sequence_length is %" PRId64 ", which is out of range for %" PRId64
                   " new tokens and a past of %" PRId64,
                   total.base, length, past.base);
    }
    if (!chunk.is_prompt && extends && follows_full_past(op, total)) {
        Value start = affine_scalar(graph, affine_plus(total, -length));
        return (Chunk){.start = start, .capacity = total, .appends = true};
    }
    chunk.appends = chunk.is_prompt && past.base == 0;
    chunk.start =
        chunk.is_prompt ? affine_scalar(graph, fixed(0)) : plus(chunk.last, (double)(1 - length));
    Value is_ok =
        both(less_equal(affine_scalar(graph, fixed(chunk.is_prompt ? 0 : length - 1)), chunk.last),
             less(chunk.last, affine_scalar(graph, chunk.capacity)));
    chunk.last = checked(chunk.last, is_ok, FAULT_CACHE);
    // Stored once, or each of many queries would repeat the check for every key.
    chunk.last = length > 1 ? copy(chunk.last) : chunk.last;
    return chunk;
}

// A prompt's padding goes into the cache, as in ONNX Runtime. The mask cannot hide an infinity or a
// NaN there from the other tokens, so padding beyond float16's range becomes 0.
static Value with_finite_padding(Op *op, Value x, const Chunk *chunk) {
    enum { LARGEST_FLOAT16 = 65504 };
    // Without its check, which then shares this launch.
    Value last = reshape(as_index(input(op, LAST_POSITIONS)), chunk->last->shape);
    Value is_token = less_equal(iota_along(op->graph, 4, 2, dim(x, 2)), last);
    // RoPE computes x with one more axis, for its pairs. Working in that shape saves a kernel.
    Value base = node_base(x);
    Shape shape = rank_of(base) > rank_of(x) && base->count == x->count ? base->shape : x->shape;
    is_token = reshape(expand(is_token, x->shape), shape);
    Value y = reshape(x, shape);
    Value is_in_range = less_equal(unary(MAP_ABS, y), scalar_like(y, LARGEST_FLOAT16));
    return reshape(or_zero(either(is_token, is_in_range), y), x->shape);
}

// Each sample's past up to the chunk's start, then x, then zeros.
static Value write_cache(Op *op, int past, Value x, const Chunk *chunk) {
    if (chunk->is_prompt && dim(x, 2) > 1 && type_is_float(x->type)) {
        x = with_finite_padding(op, x, chunk);
    }
    if (chunk->appends) {
        return has_input(op, past) ? after_past(input(op, past), x) : x;
    }
    Shape shape = x->shape;
    shape.dims[2] = chunk->capacity.base;
    Value step = sub(iota_along(op->graph, 4, 2, shape.dims[2]), chunk->start);
    Value is_new =
        chunk->counts != NULL ? less(step, chunk->counts) : is_inside(op, step, dim(x, 2));
    Value cache = or_zero(is_new, take_along(x, 2, expand(step, shape), false));
    if (!has_input(op, past)) {
        return cache;
    }
    Value earlier = pad_axis(input(op, past), 2, 0, shape.dims[2] - dim(input(op, past), 2));
    cache = where(less(step, scalar_like(step, 0)), expand(earlier, shape), cache);
    return with_padding(cache, chunk->capacity.slope != 0 ? axis_bit(2) : 0);
}

// Sets the present, and gives the keys or values that attention reads.
static Value update_cache(Op *op, int past, Value x, const CacheFormat *format,
                          const Chunk *chunk) {
    x = encode_cache(op, format, x);
    if (format->scale != NULL && has_input(op, past) && input(op, past)->type != x->type) {
        op_unsupported(op, "a cache of %d bits must be %s", format->bits, type_name(x->type));
    }
    bool is_unchanged = dim(x, 2) == 0 && has_input(op, past);
    Value cache = is_unchanged ? input(op, past) : write_cache(op, past, x, chunk);
    Value present = cache;
    if (chunk->evicted != NULL) {
        Value rows = add(iota_along(op->graph, 4, 2, dim(input(op, past), 2)), chunk->evicted);
        present = or_zero(less_equal(rows, chunk->last),
                          take_along(cache, 2, expand(rows, input(op, past)->shape), false));
    }
    output(op, 1 + past - PAST_KEY, present);
    return decode_cache(format, cache);
}

// ---- RoPE and the mask. `own` holds each query's position in its sample's sequence.

// [batch or 1, length]. Of a prompt's `position_ids`, only the very first counts.
static Value rotary_positions(Op *op, const Chunk *chunk, Value own, int64_t length) {
    own = chunk->dropped != NULL ? add(own, chunk->dropped) : own;
    Value positions = reshape(own, SHAPE(dim(own, -4), length));
    if (has_input(op, POSITIONS) && expect_rank(op, input(op, POSITIONS), "position_ids", 2, 2)) {
        Value given = input(op, POSITIONS);
        positions = chunk->is_prompt ? add(as_index(slice(flatten(given), 0, 0, 1)), positions)
                                     : slice(given, 1, 0, length);
    }
    if (chunk->counts == NULL) {
        return positions;
    }
    Value counts = reshape(chunk->counts, SHAPE(chunk->counts->count, 1));
    return or_zero(less(iota(op->graph, length), counts), positions);
}

// Positions that are sure to lie in the table need no check, which would cost each run a download.
static Value angles_at(Op *op, int table, const Chunk *chunk, Value positions) {
    bool is_sure = chunk->appends && !has_input(op, POSITIONS) &&
                   !affine_less(op->graph, fixed(dim(input(op, table), 0)), chunk->capacity);
    return is_sure ? gather(input(op, table), 0, positions, false)
                   : lookup(input(op, table), 0, positions);
}

// A GPU's matrix units take a prompt's queries as float16, which a rotation may overflow. Returns
// how many halvings rule that out, going by the tables' rows; or -1 if the queries stay float32.
static int halvings_for_float16(Op *op, const Heads *heads, const Chunk *chunk) {
    enum { FEWEST_QUERIES = 16, MOST_HALVINGS = 4 };
    int64_t length = dim(heads->q, 2);
    int64_t first = chunk->is_prompt ? 0 : chunk->capacity.base - length;
    Value cosines = input(op, COSINES);
    Value sines = input(op, SINES);
    if (!op->graph->shares_launches || heads->q->type != TENON_FLOAT16 || length < FEWEST_QUERIES ||
        !(chunk->is_prompt || chunk->appends) || chunk->dropped != NULL ||
        has_input(op, POSITIONS) || !cosines->is_constant || !sines->is_constant ||
        first + length > dim(cosines, 0) || op_failed(op)) {
        return -1;
    }
    Value gains = add(unary(MAP_ABS, widen(slice(cosines, 0, first, length))),
                      unary(MAP_ABS, widen(slice(sines, 0, first, length))));
    double most = known_real(op, reduce(flatten(gains), axis_bit(0), REDUCE_MAX));
    return most <= ldexp(1, MOST_HALVINGS) ? (int)ceil(log2(fmax(most, 1))) : -1;
}

static void rotate_grouped(Op *op, Heads *heads, const Chunk *chunk, Value own) {
    Value positions = rotary_positions(op, chunk, own, dim(heads->q, 2));
    Value cosines = angles_at(op, COSINES, chunk, positions);
    Value sines = angles_at(op, SINES, chunk, positions);
    bool is_interleaved = attr_flag(op, "rotary_interleaved", false);
    int halvings = halvings_for_float16(op, heads, chunk);
    heads->halvings = (int)max_i64(halvings, 0);
    heads->q =
        rotate_heads(op, heads->q, cosines, sines, is_interleaved, ldexp(1, -heads->halvings),
                     halvings < 0 ? widen(heads->q)->type : heads->q->type);
    if (!shares_cache(heads)) {
        Type type = has_input(op, KEY_SCALE) ? TENON_FLOAT32 : heads->k->type;
        heads->k = rotate_heads(op, heads->k, cosines, sines, is_interleaved, 1, type);
    }
}

static void mask_grouped(Op *op, Heads *heads, const Chunk *chunk, Value own) {
    int64_t window = attr_int_in(op, "local_window_size", -1, -1, INT32_MAX);
    if (attr_flag(op, "causal", true) && dim(heads->q, 2) > 1) {
        hide_keys_after(heads, own);
    }
    if (chunk->last != NULL) {
        hide_keys_after(heads, chunk->last);
    }
    if (window >= 0) {
        heads->first_key = plus(own, (double)(1 - window));
        // The window of a query that is padding may lie wholly after the last key.
        heads->may_hide_all = chunk->is_prompt || chunk->counts != NULL || window == 0;
    }
    if (has_input(op, BIAS) && chunk->dropped != NULL) {
        Value bias = input(op, BIAS);
        expect_to_follow(op, !bias->padded);
        Shape shape = SHAPE(dim(heads->q, 0), dim(bias, 1), dim(bias, 2), dim(bias, 3));
        bias = expand(bias, shape);
        shape.dims[3] = dim(heads->k, 2);
        Value columns = expand(add(key_numbers(heads), chunk->dropped), shape);
        add_bias(heads, take_along(bias, 3, columns, false));
    } else if (has_input(op, BIAS)) {
        Value bias = input(op, BIAS);
        expect_to_follow(op, extent_of(bias, 3).slope == chunk->capacity.slope);
        add_bias(heads, pad_axis(bias, 3, 0, dim(heads->k, 2) - dim(bias, 3)));
    }
}

// A sink cannot join the scores of a padded cache, so there the result is scaled afterwards, by the
// share of the softmax that the sink leaves.
static Value attend_beside_sinks(Op *op, Heads heads) {
    if (heads.sinks == NULL || !heads.k->padded) {
        return attend(op, &heads).y;
    }
    Value sinks = along(widen(heads.sinks), 1, 4);
    heads.sinks = NULL;
    Attended result = attend(op, &heads);
    Value top = maximum(reduce(result.logits, axis_bit(3), REDUCE_MAX), sinks);
    Value total = reduce(unary(MAP_EXP, sub(result.logits, top)), axis_bit(3), REDUCE_SUM);
    Value share = divide(total, add(total, unary(MAP_EXP, sub(sinks, top))));
    return cast(or_zero(cast(total, TENON_BOOL), mul(widen(result.y), share)), result.y->type);
}

void lower_group_query_attention(Op *op) {
    Heads heads = grouped_heads(op);
    expect_to_follow(op, !heads.q->padded && !heads.k->padded && !heads.v->padded &&
                             (!has_input(op, PAST_VALUE) ||
                              input(op, PAST_VALUE)->padded == input(op, PAST_KEY)->padded));
    bool is_windowed = attr_flag(op, "sliding_window_cache", false);
    Chunk chunk = is_windowed ? place_in_window(op, &heads) : place_chunk(op, &heads);
    CacheFormat keys = cache_format(op, heads.v, KEY_SCALE, "k_quant_type");
    CacheFormat values = cache_format(op, heads.v, VALUE_SCALE, "v_quant_type");
    Value own = query_numbers(&heads);
    own = chunk.is_prompt && !is_windowed ? own : add(chunk.start, own);
    if (attr_flag(op, "do_rotary", false)) {
        rotate_grouped(op, &heads, &chunk, own);
    }
    heads.k = update_cache(op, PAST_KEY, heads.k, &keys, &chunk);
    heads.v = update_cache(op, PAST_VALUE, heads.v, &values, &chunk);
    mask_grouped(op, &heads, &chunk, own);
    output(op, 0, join_heads(attend_beside_sinks(op, heads)));
}
