// Linear attention: token by token for decoding, and in chunks of matmuls for a prompt.
#include "ops/nn/linear_attention.h"

#include <math.h>

#include "ops/idioms.h"
#include "ops/nn/attention.h"
#include "ops/table.h"

enum {
    MOST_UNROLLED_TOKENS = 4,
    MOST_UNROLLED_CHUNKS = 16,
    CHUNK = 64,
    SHORT_CHUNK = 16 // where each pair of a chunk's tokens needs a vector rather than a number
};

// Every value here is float32 [batch, groups, heads in a group or 1, chunks, rows, columns], so
// that shared heads broadcast. The rows are a chunk's tokens, or a state's key elements.
enum { GROUPS = 1, MEMBERS, CHUNKS, ROWS, COLUMNS, RANK };

typedef struct Tokens {
    Value q;
    Value k;
    Value v;
    Value gate; // NULL, or exp(decay)
    Value beta; // or NULL
} Tokens;

static Value gated(Value x, Value gate) {
    return gate != NULL ? mul(x, gate) : x;
}

// ---- Token by token

static Value token_row(Value x, int64_t token) {
    return slice(x, ROWS, token, 1);
}

static Value token_column(Value x, int64_t token) {
    return swap_last_axes(token_row(x, token));
}

static Value sum_of_rows(Value x) {
    return reduce(x, axis_bit(ROWS), REDUCE_SUM);
}

// Each of a token's three kernels reads the old state. Their products are in different orders on
// purpose: a shared one would be stored in memory, and be as large as the state.
static LinearAttended attend_by_token(const Tokens *tokens, Value state) {
    Value outputs[MOST_UNROLLED_TOKENS] = {0};
    Value states[MOST_UNROLLED_TOKENS] = {0};
    int length = (int)dim(tokens->k, ROWS);
    for (int token = 0; token < length; token++) {
        Value q = token_column(tokens->q, token);
        Value k = token_column(tokens->k, token);
        Value gate = tokens->gate != NULL ? token_column(tokens->gate, token) : NULL;
        Value u = token_row(tokens->v, token);
        if (tokens->beta != NULL) {
            Value recalled = sum_of_rows(gated(mul(state, k), gate));
            u = mul(sub(u, recalled), token_row(tokens->beta, token));
        }
        outputs[token] = sum_of_rows(add(gated(mul(state, q), gate), mul(mul(q, u), k)));
        state = states[token] = add(gated(state, gate), mul(k, u));
    }
    return (LinearAttended){concat(outputs, length, ROWS), state, concat(states, length, CHUNKS)};
}

// ---- From chunk to chunk

// What each chunk does to the state: S = factor S + term.
typedef struct Transitions {
    Value factor; // NULL for the identity
    Value term;
    bool is_diagonal; // so the factor is a column, or one number
} Transitions;

static Transitions some_transitions(Transitions all, int64_t start, int64_t count, int64_t step) {
    all.factor = all.factor != NULL ? slice_step(all.factor, CHUNKS, start, count, step) : NULL;
    all.term = slice_step(all.term, CHUNKS, start, count, step);
    return all;
}

static Value times_factor(const Transitions *transitions, Value x) {
    return transitions->is_diagonal ? gated(x, transitions->factor)
                                    : matmul(transitions->factor, x);
}

static Value advance(Transitions transitions, Value state) {
    return add(times_factor(&transitions, state), transitions.term);
}

// The first state, and the one after each transition. Many transitions are composed in pairs, so
// the number of kernels grows with the logarithm of the length.
static Value chain_states(Transitions all, Value first) {
    int64_t count = dim(all.term, CHUNKS);
    if (count <= MOST_UNROLLED_CHUNKS) {
        Value states[MOST_UNROLLED_CHUNKS + 1] = {first};
        for (int chunk = 0; chunk < count; chunk++) {
            states[chunk + 1] = advance(some_transitions(all, chunk, 1, 1), states[chunk]);
        }
        return concat(states, (int)count + 1, CHUNKS);
    }
    Transitions earlier = some_transitions(all, 0, count / 2, 2);
    Transitions later = some_transitions(all, 1, count / 2, 2);
    Transitions pairs = {all.factor != NULL ? times_factor(&later, earlier.factor) : NULL,
                         advance(later, earlier.term), all.is_diagonal};
    Value even = chain_states(pairs, first);
    int64_t odd_count = (count + 1) / 2;
    Value odd = advance(some_transitions(all, 0, odd_count, 2), slice(even, CHUNKS, 0, odd_count));
    odd = pad_axis(odd, CHUNKS, 0, dim(even, CHUNKS) - odd_count);
    Value both = concat((Value[]){unsqueeze(even, ROWS), unsqueeze(odd, ROWS)}, 2, ROWS);
    return slice(merge_axes(both, CHUNKS, ROWS + 1), CHUNKS, 0, count + 1);
}

// ---- Within a chunk

// The products of a chunk's gates, or all NULL. None is a quotient, since a gate may be zero.
typedef struct Decays {
    Value from_start; // up to and including each token
    Value between;    // [..., token, earlier token, 1 or key size]: after the earlier one
    Value to_end;     // after each token
    Value whole;      // a column
} Decays;

static Decays decays_of(Value gate) {
    if (gate == NULL) {
        return (Decays){0};
    }
    int64_t size = dim(gate, ROWS);
    Value is_later = less(iota_along(gate->graph, 3, 1, size), iota_along(gate->graph, 3, 0, size));
    Value factors = where(is_later, unsqueeze(gate, COLUMNS), scalar_like(gate, 1));
    Value between = scan(factors, ROWS, REDUCE_PRODUCT);
    Value from_start = scan(gate, ROWS, REDUCE_PRODUCT);
    return (Decays){from_start, between, squeeze(token_row(between, size - 1), ROWS),
                    token_column(from_start, size - 1)};
}

// [rows, 1] and [1, columns] of a square matrix
static Value row_numbers(Value matrix) {
    return iota_along(matrix->graph, 2, 0, dim(matrix, -1));
}

static Value column_numbers(Value matrix) {
    return iota_along(matrix->graph, 2, 1, dim(matrix, -1));
}

static Value is_on_diagonal(Value matrix) {
    return equal(row_numbers(matrix), column_numbers(matrix));
}

// Each row of x times each key up to its own, as that key has decayed by then.
static Value causal_scores(Value x, Value k, Value between) {
    Value scores = NULL;
    if (between != NULL && dim(between, -1) > 1) {
        Value terms = mul(mul(unsqueeze(x, COLUMNS), unsqueeze(k, ROWS)), between);
        scores = squeeze(reduce(terms, axis_bit(RANK), REDUCE_SUM), RANK);
    } else {
        scores = matmul(x, swap_last_axes(k));
        scores = between != NULL ? mul(scores, squeeze(between, RANK)) : scores;
    }
    return or_zero(less_equal(column_numbers(scores), row_numbers(scores)), scores);
}

// The inverse of I + L, where L is the part of `matrix` below its diagonal. Each round joins the
// inverses of pairs of diagonal blocks. A series in powers of L would cancel badly for like keys.
static Value invert_unit_lower(Value matrix) {
    Value inverse = cast(is_on_diagonal(matrix), matrix->type);
    for (int block = 1; block < dim(matrix, -1); block *= 2) {
        Value size = scalar(matrix->graph, TENON_INT32, block);
        Value row = divide(row_numbers(matrix), size);
        Value column = divide(column_numbers(matrix), size);
        Value is_in_pair = equal(binary(MAP_XOR, row, column), scalar_like(row, 1));
        Value corners = or_zero(both(is_in_pair, less(column, row)), matrix);
        inverse = sub(inverse, block == 1 ? corners : matmul(matmul(inverse, corners), inverse));
    }
    return inverse;
}

// The u of a chunk's tokens is `fresh - recall S`, where S is the state before the chunk.
typedef struct Updates {
    Value fresh;
    Value recall; // NULL without a beta
} Updates;

static Updates updates_of(const Tokens *tokens, const Decays *decays) {
    if (tokens->beta == NULL) {
        return (Updates){tokens->v, NULL};
    }
    Value overlaps = mul(causal_scores(tokens->k, tokens->k, decays->between), tokens->beta);
    Value solver = mul(invert_unit_lower(overlaps), swap_last_axes(tokens->beta));
    return (Updates){matmul(solver, tokens->v),
                     matmul(solver, gated(tokens->k, decays->from_start))};
}

// Of the first `count` chunks. `keys` are columns, as they have decayed by their chunk's end.
static Transitions transitions_of(Value keys, Updates updates, Value whole, int64_t count) {
    keys = slice(keys, CHUNKS, 0, count);
    whole = whole != NULL ? slice(whole, CHUNKS, 0, count) : NULL;
    Value term = matmul(keys, slice(updates.fresh, CHUNKS, 0, count));
    if (updates.recall == NULL) {
        return (Transitions){whole, term, true};
    }
    Value erased = matmul(keys, slice(updates.recall, CHUNKS, 0, count));
    Value kept = or_zero(is_on_diagonal(erased), whole != NULL ? whole : scalar_like(keys, 1));
    return (Transitions){sub(kept, erased), term, false};
}

// [..., chunks * tokens, key size, value size]
static Value state_after_each_token(Value k, Value u, Value before, const Decays *decays) {
    int64_t size = dim(k, ROWS);
    Value is_seen = less_equal(iota_along(k->graph, 3, 1, size), iota_along(k->graph, 3, 0, size));
    Value keys = swap_last_axes(or_zero(is_seen, gated(unsqueeze(k, ROWS), decays->between)));
    Value gate = decays->from_start != NULL ? unsqueeze(decays->from_start, RANK) : NULL;
    Value states = add(matmul(keys, unsqueeze(u, ROWS)), gated(unsqueeze(before, ROWS), gate));
    return merge_axes(states, CHUNKS, ROWS + 1);
}

// The last chunk is filled up with tokens that leave the state as it is.
static Value in_chunks(Value x, int64_t size, double fill) {
    if (x == NULL) {
        return NULL;
    }
    int64_t count = (dim(x, ROWS) + size - 1) / size;
    const int64_t before[MAX_RANK] = {0};
    const int64_t after[MAX_RANK] = {[ROWS] = (count * size) - dim(x, ROWS)};
    return split_axis(squeeze(pad(x, before, after, scalar_like(x, fill)), CHUNKS), CHUNKS, count,
                      size);
}

static Value last_chunk(Value x) {
    return x != NULL ? slice(x, CHUNKS, dim(x, CHUNKS) - 1, 1) : NULL;
}

static LinearAttended attend_by_chunk(const Tokens *all, Value state, bool wants_states) {
    int64_t length = dim(all->k, ROWS);
    bool has_vectors = wants_states || (all->gate != NULL && dim(all->gate, COLUMNS) > 1);
    int64_t size = min_i64(length, has_vectors ? SHORT_CHUNK : CHUNK);
    Tokens tokens = {in_chunks(all->q, size, 0), in_chunks(all->k, size, 0),
                     in_chunks(all->v, size, 0), in_chunks(all->gate, size, 1),
                     in_chunks(all->beta, size, 0)};
    Decays decays = decays_of(tokens.gate);
    Updates updates = updates_of(&tokens, &decays);
    Value keys = swap_last_axes(gated(tokens.k, decays.to_end));
    Value before =
        chain_states(transitions_of(keys, updates, decays.whole, dim(keys, CHUNKS) - 1), state);
    Value u =
        updates.recall != NULL ? sub(updates.fresh, matmul(updates.recall, before)) : updates.fresh;
    Value y = add(matmul(gated(tokens.q, decays.from_start), before),
                  matmul(causal_scores(tokens.q, tokens.k, decays.between), u));
    LinearAttended result = {.y = slice(merge_axes(y, CHUNKS, ROWS + 1), CHUNKS, 0, length)};
    if (wants_states) {
        result.states =
            slice(state_after_each_token(tokens.k, u, before, &decays), CHUNKS, 0, length);
        result.state = last_chunk(result.states);
    } else {
        result.state = add(matmul(last_chunk(keys), last_chunk(u)),
                           gated(last_chunk(before), last_chunk(decays.whole)));
    }
    return result;
}

// ---- Values that are not finite. A chunk's matmuls multiply later tokens by zero, which would not
// hide them from earlier outputs. So they are left out, and all that depends on them is made NaN.

// Replaces them, and gives the first token that has one in each column, or else INT32_MAX.
static Value take_out_non_finite(Value *x, double fill) {
    Value is_bad = either(unary(MAP_IS_NAN, *x), unary(MAP_IS_INF, *x));
    Value token = iota_along(is_bad->graph, RANK, ROWS, dim(*x, ROWS));
    *x = where(is_bad, scalar_like(*x, fill), *x);
    return reduce(where(is_bad, token, scalar_like(token, INT32_MAX)), axis_bit(ROWS), REDUCE_MIN);
}

static Value spoilt(Value x, Value first_bad, Value token) {
    return where(less_equal(first_bad, token), scalar_like(x, NAN), x);
}

static LinearAttended attend_to_prompt(Tokens tokens, Value state, bool wants_states) {
    Value by_value = take_out_non_finite(&tokens.v, 0);
    Value by_key = take_out_non_finite(&tokens.k, 0);
    by_key = tokens.gate ? minimum(by_key, take_out_non_finite(&tokens.gate, 1)) : by_key;
    Value by_any = reduce(by_key, axis_bit(COLUMNS), REDUCE_MIN);
    by_any = tokens.beta ? minimum(by_any, take_out_non_finite(&tokens.beta, 0)) : by_any;
    Value in_state = minimum(by_value, tokens.beta ? by_any : swap_last_axes(by_key));
    Graph *graph = state->graph;
    int64_t length = dim(tokens.k, ROWS);
    LinearAttended result = attend_by_chunk(&tokens, state, wants_states);
    result.y = spoilt(unsqueeze(result.y, CHUNKS), minimum(by_value, by_any),
                      iota_along(graph, RANK, ROWS, length));
    result.state = spoilt(result.state, in_state, scalar_like(in_state, INT32_MAX - 1));
    if (wants_states) {
        result.states = spoilt(result.states, in_state, iota_along(graph, RANK, CHUNKS, length));
    }
    return result;
}

// ---- Heads

static Shape state_shape(const LinearHeads *heads) {
    return SHAPE(dim(heads->v, 0), dim(heads->v, 1), dim(heads->k, 3), dim(heads->v, 3));
}

static bool expect_heads(Op *op, const LinearHeads *heads) {
    int64_t batch = dim(heads->q, 0);
    int64_t query_heads = dim(heads->q, 1);
    int64_t length = dim(heads->q, 2);
    int64_t key_size = checked_size(op, "the size of a query's head", dim(heads->q, 3), 1);
    int64_t value_size = checked_size(op, "the size of a value's head", dim(heads->v, 3), 1);
    int64_t count = dim(heads->v, 1);
    expect_shape(op, heads->k, "the key, by heads,",
                 SHAPE(batch, dim(heads->k, 1), length, key_size));
    expect_shape(op, heads->v, "the value, by heads,", SHAPE(batch, count, length, value_size));
    expect_multiple(op, "the number of value heads", count, dim(heads->k, 1));
    expect_multiple(op, "the number of output heads", max_i64(query_heads, count),
                    min_i64(query_heads, count));
    if (heads->state != NULL) {
        expect_shape(op, heads->state, "the past state", state_shape(heads));
    }
    if (heads->decay != NULL) {
        int64_t size = dim(heads->decay, 3) == 1 ? 1 : key_size;
        expect_shape(op, heads->decay, "the decay, by heads,", SHAPE(batch, count, length, size));
    }
    if (heads->beta != NULL) {
        int64_t rates = dim(heads->beta, 1) == 1 ? 1 : count;
        expect_shape(op, heads->beta, "beta, by heads,", SHAPE(batch, rates, length, 1));
    }
    return !op_failed(op);
}

// One chunk of [batch, heads, rows, columns]. Heads that are fewer than the groups are repeated.
static Value in_groups(Value x, int64_t groups) {
    if (x == NULL) {
        return NULL;
    }
    int64_t repeats = max_i64(groups / dim(x, 1), 1);
    Value repeated = expand(unsqueeze(cast(x, TENON_FLOAT32), 2),
                            SHAPE(dim(x, 0), dim(x, 1), repeats, dim(x, 2), dim(x, 3)));
    return reshape(repeated,
                   SHAPE(dim(x, 0), groups, dim(x, 1) * repeats / groups, 1, dim(x, 2), dim(x, 3)));
}

LinearAttended attend_linearly(Op *op, const LinearHeads *heads) {
    if (!expect_heads(op, heads)) {
        return (LinearAttended){&op->graph->invalid, &op->graph->invalid, &op->graph->invalid};
    }
    Shape shape = state_shape(heads);
    int64_t length = dim(heads->v, 2);
    Shape y_shape = heads->v->shape;
    y_shape.dims[1] = max_i64(dim(heads->q, 1), dim(heads->v, 1));
    Shape states_shape = SHAPE(shape.dims[0], shape.dims[1], length, shape.dims[2], shape.dims[3]);
    Value state = heads->state != NULL ? cast(heads->state, TENON_FLOAT32)
                                       : filled(op->graph, TENON_FLOAT32, shape, 0);
    if (heads->v->count == 0) {
        return (LinearAttended){filled(op->graph, TENON_FLOAT32, y_shape, 0), state,
                                filled(op->graph, TENON_FLOAT32, states_shape, 0)};
    }
    int64_t groups = dim(dim(heads->q, 1) == dim(heads->k, 1) ? heads->k : heads->v, 1);
    Value decay = in_groups(heads->decay, groups);
    Tokens tokens = {in_groups(heads->q, groups), in_groups(heads->k, groups),
                     in_groups(heads->v, groups), decay != NULL ? unary(MAP_EXP, decay) : NULL,
                     in_groups(heads->beta, groups)};
    state = in_groups(state, groups);
    LinearAttended result = length <= MOST_UNROLLED_TOKENS
                                ? attend_by_token(&tokens, state)
                                : attend_to_prompt(tokens, state, heads->wants_states);
    return (LinearAttended){reshape(scaled_by(result.y, heads->scale), y_shape),
                            reshape(result.state, shape),
                            heads->wants_states ? reshape(result.states, states_shape) : NULL};
}

static bool expect_given_if(Op *op, bool is_needed, int index, const char *name) {
    if (has_input(op, index) != is_needed) {
        op_invalid(op, "its update_rule %s %s", is_needed ? "needs" : "takes no", name);
    }
    return is_needed && expect_rank(op, real_input(op, index), name, 3, 3);
}

void read_update_rule(Op *op, LinearHeads *heads, int decay_input, int beta_input) {
    enum { GATED_DELTA, GATED, DELTA };
    static const char *const rules[] = {"gated_delta", "gated", "delta", "linear", NULL};
    int rule = attr_choice(op, "update_rule", rules);
    if (expect_given_if(op, rule == GATED_DELTA || rule == GATED, decay_input, "decay")) {
        heads->decay = split_heads(op, input(op, decay_input), dim(heads->v, 1));
    }
    if (expect_given_if(op, rule == GATED_DELTA || rule == DELTA, beta_input, "beta")) {
        heads->beta = unsqueeze(swap_last_axes(input(op, beta_input)), 3);
    }
}

void lower_linear_attention(Op *op) {
    int64_t query_heads = head_count(op, "q_num_heads");
    int64_t key_heads = head_count(op, "kv_num_heads");
    int64_t value_heads = attr_int_in(op, "v_num_heads", 0, 0, INT32_MAX);
    if (value_heads > 0 && query_heads != key_heads) {
        op_invalid(op, "with v_num_heads, q_num_heads must equal kv_num_heads");
    }
    expect_multiple(op, "q_num_heads", query_heads, key_heads);
    LinearHeads heads = {
        .q = split_heads(op, real_input(op, 0), query_heads),
        .k = split_heads(op, real_input(op, 1), key_heads),
        .v = split_heads(op, real_input(op, 2), value_heads > 0 ? value_heads : key_heads),
        .state = has_input(op, 3) ? real_input(op, 3) : NULL,
        .scale = attr_float(op, "scale", 0),
        .wants_states = wants_output(op, 2)};
    heads.scale = heads.scale != 0 ? heads.scale : 1 / sqrt((double)dim(heads.q, 3));
    read_update_rule(op, &heads, 4, 5);
    LinearAttended result = attend_linearly(op, &heads);
    Type state_type = input(op, has_input(op, 3) ? 3 : 0)->type;
    output_narrowed(op, join_heads(result.y));
    output(op, 1, cast(result.state, state_type));
    if (heads.wants_states) {
        output(op, 2, cast(move_axis(result.states, 2, 1), state_type));
    }
}
