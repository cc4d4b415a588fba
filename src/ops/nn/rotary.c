// Rotary position embeddings (RoPE).
#include "ops/nn/rotary.h"

#include "ops/idioms.h"
#include "ops/nn/attention.h"
#include "ops/table.h"

// (a, b) becomes (a cos - b sin, b cos + a sin). With a and b on an axis of their own, that is one
// element-wise expression of x and of x flipped along that axis.
Value rotate_heads(Op *op, Value x, Value cosines, Value sines, bool is_interleaved, double factor,
                   Type result_type) {
    expect_rank(op, cosines, "the table of cosines, once indexed,", 3, 3);
    expect_shape(op, sines, "the table of sines", cosines->shape);
    int64_t pairs = dim(cosines, 2);
    int pair_axis = is_interleaved ? 4 : 3;
    Value front = slice(x, 3, 0, 2 * pairs);
    front = is_interleaved ? split_axis(front, 3, pairs, 2) : split_axis(front, 3, 2, pairs);
    // The signs multiply x rather than the sines. Q and K would share a value computed from the
    // tables alone, which would then need a kernel of its own.
    Type type = cosines->type == x->type && sines->type == x->type ? x->type : widen(x)->type;
    cosines = expand(unsqueeze(unsqueeze(cast(cosines, type), 1), pair_axis), front->shape);
    sines = unsqueeze(unsqueeze(cast(sines, type), 1), pair_axis);
    Value signs = cast(plus(scaled_by(iota_along(op->graph, 5, pair_axis, 2), 2), -1), type);
    Value rotated = add(mul(cast(front, type), cosines),
                        mul(mul(cast(flip(front, pair_axis), type), signs), sines));
    Value parts[] = {
        merge_axes(cast(scaled_by(rotated, factor), result_type), 3, 5),
        cast(scaled_by(slice(x, 3, 2 * pairs, dim(x, 3) - (2 * pairs)), factor), result_type)};
    return concat(parts, 2, 3);
}

// X is [batch, heads, length, size], or [batch, length, heads * size].
static void output_rotated(Op *op, Value cosines, Value sines) {
    Value x = input(op, 0);
    expect_rank(op, x, "X", 3, 4);
    int64_t pairs = attr_int_in(op, "rotary_embedding_dim", 0, 0, INT32_MAX) / 2;
    if (pairs > 0) {
        cosines = slice(cosines, 2, 0, pairs);
        sines = slice(sines, 2, 0, pairs);
    }
    int64_t heads = attr_int_in(op, "num_heads", 0, 0, INT32_MAX);
    heads = heads > 0 ? heads : dim(x, 2) / max_i64(2 * dim(cosines, 2), 1);
    Value y = rotate_heads(op, rank_of(x) == 3 ? split_heads(op, x, heads) : x, cosines, sines,
                           attr_flag(op, "interleaved", false), 1, x->type);
    output(op, 0, rank_of(x) == 3 ? join_heads(y) : y);
}

static Value angles_at(Op *op, int table, Value positions) {
    return positions != NULL ? lookup(input(op, table), 0, positions) : input(op, table);
}

void lower_rotary_embedding(Op *op) {
    Value positions = has_input(op, 3) ? input(op, 3) : NULL;
    output_rotated(op, angles_at(op, 1, positions), angles_at(op, 2, positions));
}

// com.microsoft's form, in which a single position is that of the first token.
void lower_positioned_rotary_embedding(Op *op) {
    Value positions = input(op, 1);
    if (positions->count == 1 && (rank_of(positions) != 2 || dim(input(op, 0), -2) != 1)) {
        Value steps = iota_along(op->graph, 2, 1, dim(input(op, 0), -2));
        positions = add(as_index(single(op, positions)), steps);
    }
    output_rotated(op, angles_at(op, 2, positions), angles_at(op, 3, positions));
}

// ---- Multimodal RoPE, in which a token has a position in time, in height and in width

enum { STREAMS = 3 };

// Which of the three positions each pair is rotated by. The sections count their pairs, which lie
// side by side or take turns.
static Value streams_of_pairs(Op *op, int64_t pairs) {
    Ints sections = attr_ints(op, "mrope_section");
    bool takes_turns = attr_flag(op, "mrope_layout", false);
    int64_t ends[STREAMS + 1] = {0};
    for (int i = 0; expect_length(op, "mrope_section", sections.count, STREAMS) && i < STREAMS;
         i++) {
        ends[i + 1] = ends[i] + checked_size(op, "a section", sections.items[i], 0);
    }
    if (ends[STREAMS] != pairs) {
        op_invalid(op, "mrope_section must add up to the %" PRId64 " pairs that are rotated",
                   pairs);
    }
    int32_t *streams = new_table(op, pairs, sizeof *streams);
    for (int64_t pair = 0; streams != NULL && pair < pairs; pair++) {
        int32_t turn =
            pair / STREAMS < sections.items[pair % STREAMS] ? (int32_t)(pair % STREAMS) : 0;
        streams[pair] = takes_turns ? turn : (pair >= ends[1]) + (pair >= ends[2]);
    }
    return streams != NULL ? literal(op->graph, TENON_INT32, SHAPE(pairs), streams) : input(op, 1);
}

// `positions` is [batch, length, pairs].
static Value scaled_angles(Op *op, int table, Value positions) {
    expect_rank(op, input(op, table), "a table of cosines or sines", 2, 2);
    Take how = {.from = {TAKE_INDEXED, 2}, .is_checked = true};
    Value angles = take(input(op, table), positions->shape, how, &positions);
    float scale = attr_float(op, "scale", 1);
    return scale == 1 ? angles : scaled_by(widen(angles), scale);
}

void lower_multimodal_rotary_embedding(Op *op) {
    Value x = input(op, 0);
    int64_t pairs = attr_int_in(op, "rotary_embedding_dim", 0, 0, INT32_MAX) / 2;
    expect_shape(op, input(op, 1), "position_ids", SHAPE(STREAMS, dim(x, 0), dim(x, -2)));
    Value streams = streams_of_pairs(op, pairs > 0 ? pairs : dim(input(op, 2), 1));
    Value positions = gather(move_axis(input(op, 1), 0, 2), 2, streams, false);
    output_rotated(op, scaled_angles(op, 2, positions), scaled_angles(op, 3, positions));
}
