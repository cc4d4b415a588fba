// NonMaxSuppression: the primitive where the device has it, and else a form with no sequential loop
// over the boxes.
//
// With the boxes in order of score, a box is kept unless a kept one before it overlaps it. Applied
// to a whole block of boxes at once, that rule settles on the greedy result, in as many rounds as
// the longest chain of overlaps has links. It is also exact for any number of best boxes, and few
// are usually enough. So an attempt takes some boxes through some rounds, and one number is read
// back: how many it selected, or which of the two it needs more of.
#include <math.h>

#include "ops/idioms.h"
#include "ops/table.h"
#include "ops/tensor/select.h"

enum { BOXES, SCORES, MOST_PER_CLASS, OVERLAP_THRESHOLD, SCORE_THRESHOLD };
enum { BLOCK = 256, FIRST_ROUNDS = 6, GROWTH = 4 };
enum { NEEDS_BOXES = -1, NEEDS_ROUNDS = -2 };

// All are [batch, classes, boxes] but the verdict.
typedef struct Attempt {
    Value order;
    Value is_selected;
    Value verdict;
} Attempt;

static Value setting(Op *op, int index, Type type) {
    return has_input(op, index) ? single(op, input(op, index)) : scalar(op->graph, type, 0);
}

static Value overlap_threshold(Op *op, Type type) {
    Value threshold = cast(setting(op, OVERLAP_THRESHOLD, type), type);
    Value zero = scalar_like(threshold, 0);
    return checked(threshold,
                   both(less_equal(zero, threshold), less_equal(threshold, plus(zero, 1))),
                   FAULT_THRESHOLD);
}

static Value any(Value mask) {
    return reduce(flatten(mask), axis_bit(0), REDUCE_MAX);
}

// The boxes' extents along one axis of the image.
typedef struct Interval {
    Value low;
    Value high;
} Interval;

static Value box_column(Op *op, Value order, int column) {
    Value values = swap_last_axes(slice(real_input(op, BOXES), 2, column, 1));
    Take how = {.from = {0, TAKE_INDEXED}};
    return take(squeeze(values, 1), order->shape, how, &order);
}

static Interval box_interval(Op *op, Value order, int axis) {
    Value first = box_column(op, order, axis);
    Value second = box_column(op, order, 2 + axis);
    if (attr_flag(op, "center_point_box", false)) {
        return (Interval){sub(first, scaled_by(second, 0.5)), add(first, scaled_by(second, 0.5))};
    }
    return (Interval){minimum(first, second), maximum(first, second)};
}

// Places in the order of scores.
typedef struct Span {
    int64_t start;
    int64_t count;
} Span;

static Value of_pairs(MapFunction function, Value x, Span boxes, Span rivals) {
    return binary(function, unsqueeze(slice(x, 2, boxes.start, boxes.count), 3),
                  unsqueeze(slice(x, 2, rivals.start, rivals.count), 2));
}

// [batch, classes, box, rival]: whether the two overlap too much.
static Value clashes(Op *op, Value order, Span boxes, Span rivals) {
    Value zero = scalar_like(real_input(op, BOXES), 0);
    Value area = scalar_like(zero, 1);
    Value shared = area;
    for (int axis = 0; axis < 2; axis++) {
        Interval side = box_interval(op, order, axis);
        Value common = sub(of_pairs(MAP_MIN, side.high, boxes, rivals),
                           of_pairs(MAP_MAX, side.low, boxes, rivals));
        area = mul(sub(side.high, side.low), area);
        shared = mul(maximum(common, zero), shared);
    }
    Value overlap = divide(shared, sub(of_pairs(MAP_ADD, area, boxes, rivals), shared));
    return both(less(zero, shared), less(overlap_threshold(op, zero->type), overlap));
}

// The candidates that clash with no kept rival.
static Value unbeaten(Value is_candidate, Value is_clash, Value is_kept) {
    Value is_beaten = reduce(both(is_clash, unsqueeze(is_kept, 2)), axis_bit(3), REDUCE_MAX);
    return both(is_candidate, unary(MAP_NOT, squeeze(is_beaten, 3)));
}

// Which of the boxes so far are kept, and whether the last round of some block changed that.
typedef struct Progress {
    Value is_kept;
    Value is_unsettled;
} Progress;

static Progress add_block(Op *op, Progress before, Value order, Value is_candidate,
                          int64_t rounds) {
    Span earlier = {0, dim(before.is_kept, 2)};
    Span block = {earlier.count, min_i64(dim(order, 2) - earlier.count, BLOCK)};
    is_candidate = unbeaten(slice(is_candidate, 2, block.start, block.count),
                            clashes(op, order, block, earlier), before.is_kept);
    Value is_ahead = less(iota(op->graph, block.count), iota_along(op->graph, 2, 0, block.count));
    Value is_clash = both(is_ahead, clashes(op, order, block, block));
    Value is_kept = is_candidate;
    Value was_kept = is_kept;
    for (int64_t round = 0; round < min_i64(rounds, block.count); round++) {
        was_kept = is_kept;
        is_kept = unbeaten(is_candidate, is_clash, is_kept);
    }
    return (Progress){concat((Value[]){before.is_kept, is_kept}, 2, 2),
                      either(before.is_unsettled, any(binary(MAP_XOR, is_kept, was_kept)))};
}

static Value passes_threshold(Op *op, Value scores) {
    return has_input(op, SCORE_THRESHOLD) ? less(setting(op, SCORE_THRESHOLD, scores->type), scores)
                                          : filled(op->graph, TENON_BOOL, scores->shape, 1);
}

static Attempt attempt(Op *op, int64_t boxes, int64_t rounds) {
    Value scores = input(op, SCORES);
    Value passing = where(passes_threshold(op, scores), scores, scalar_like(scores, -INFINITY));
    Value order = top_k(passing, 2, boxes, REDUCE_MAX);
    Value is_candidate = passes_threshold(op, take_along(scores, 2, order, false));
    Progress progress = {slice(is_candidate, 2, 0, 0), scalar(op->graph, TENON_BOOL, 0)};
    while (dim(progress.is_kept, 2) < boxes && !op_failed(op)) {
        progress = add_block(op, progress, order, is_candidate, rounds);
    }
    Value is_kept = progress.is_kept;
    Value most = as_index(setting(op, MOST_PER_CLASS, TENON_INT32));
    Value place = scan(cast(is_kept, TENON_INT32), 2, REDUCE_SUM);
    Value is_selected = both(is_kept, less_equal(place, most));
    Value verdict = true_count(is_selected);
    if (boxes < dim(scores, 2)) {
        Value wants_more = slice(both(is_candidate, less(place, most)), 2, boxes - 1, 1);
        verdict = where(any(wants_more), scalar_like(verdict, NEEDS_BOXES), verdict);
    }
    if (rounds < BLOCK) {
        verdict = where(progress.is_unsettled, scalar_like(verdict, NEEDS_ROUNDS), verdict);
    }
    return (Attempt){order, is_selected, verdict};
}

// Each row is the sample, the class and the number of a selected box.
static Value selected_rows(Op *op, Attempt result, int64_t count) {
    Value position = unsqueeze(counted_positions(op, flatten(result.is_selected), count), 1);
    Value columns[] = {unravel(op, position, &result.order->shape, 0),
                       unravel(op, position, &result.order->shape, 1),
                       gather(flatten(result.order), 0, position, false)};
    return cast(concat(columns, COUNT_OF(columns), 1), TENON_INT64);
}

// The same rows, from the primitive.
static Value greedy_rows(Op *op) {
    Value scores = input(op, SCORES);
    Value most = as_index(setting(op, MOST_PER_CLASS, TENON_INT32));
    int64_t room = most->is_constant ? min_i64(max_i64(known_int(op, most), 0), dim(scores, 2))
                                     : dim(scores, 2);
    Value thresholds[] = {flatten(overlap_threshold(op, TENON_FLOAT32)),
                          flatten(widen(setting(op, SCORE_THRESHOLD, TENON_FLOAT32)))};
    Value inputs[] = {real_input(op, BOXES), widen(scores), concat(thresholds, 2, 0),
                      flatten(most)};
    Value kept = suppress(
        inputs, room,
        (Suppress){attr_flag(op, "center_point_box", false), has_input(op, SCORE_THRESHOLD)});
    kept = merge_axes(graph_keep_partial(op->graph, kept), 0, 2);
    Value counts = flatten(slice(kept, 1, 0, 1));
    Value ends = scan(counts, 0, REDUCE_SUM);
    int64_t total = known_int(op, slice(ends, 0, ends->count - 1, 1));
    if (total == 0) {
        return filled(op->graph, TENON_INT64, SHAPE(0, 3), 0);
    }
    // A row's class, counted through the batch, is the number of classes that end before it.
    Value marks = scatter(filled(op->graph, TENON_INT32, SHAPE(1, total, 1), 0), along(ends, 1, 3),
                          filled(op->graph, TENON_INT32, SHAPE(1, ends->count, 1), 1), REDUCE_SUM);
    Value owner = unsqueeze(scan(flatten(marks), 0, REDUCE_SUM), 1);
    Value place =
        sub(iota_along(op->graph, 2, 0, total), gather(sub(ends, counts), 0, owner, false));
    Shape classes = SHAPE(dim(scores, 0), dim(scores, 1));
    Value columns[] = {unravel(op, owner, &classes, 0), unravel(op, owner, &classes, 1),
                       take(kept, owner->shape, (Take){.from = {TAKE_INDEXED, TAKE_INDEXED}},
                            (Value[]){owner, plus(place, 1)})};
    return cast(concat(columns, COUNT_OF(columns), 1), TENON_INT64);
}

void lower_non_max_suppression(Op *op) {
    Value scores = input(op, SCORES);
    int64_t total = dim(scores, 2);
    expect_rank(op, scores, "scores", 3, 3);
    if (!expect_shape(op, input(op, BOXES), "boxes", SHAPE(dim(scores, 0), total, 4)) ||
        scores->count == 0) {
        output(op, 0, filled(op->graph, TENON_INT64, SHAPE(0, 3), 0));
        return;
    }
    if (graph_may_use(op->graph, PRIM_SUPPRESS) && type_class(scores->type) == CLASS_F32 &&
        type_class(input(op, BOXES)->type) == CLASS_F32 && expect_index_range(op, scores->count)) {
        output(op, 0, greedy_rows(op));
        return;
    }
    int64_t boxes = min_i64(total, BLOCK);
    int64_t rounds = FIRST_ROUNDS;
    while (!op_failed(op)) {
        Attempt result = attempt(op, boxes, rounds);
        int64_t verdict = known_int(op, result.verdict);
        if (verdict >= 0) {
            output(op, 0, selected_rows(op, result, verdict));
            return;
        }
        boxes = verdict == NEEDS_BOXES ? min_i64(boxes * GROWTH, total) : boxes;
        rounds = verdict == NEEDS_ROUNDS ? rounds * GROWTH : rounds;
    }
}
