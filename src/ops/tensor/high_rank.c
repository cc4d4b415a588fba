// Views of high-rank values, as views of primitives whose axes are merged.
#include "ops/tensor/high_rank.h"

#include <string.h>

#include "ops/idioms.h"

LogicalShape logical_shape(Value x) {
    LogicalShape shape = {.rank = logical_rank(x)};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = is_high_rank(x) ? dim(x->inputs[1 + axis], 1) : x->shape.dims[axis];
    }
    return shape;
}

LogicalShape to_logical_shape(Op *op, Ints dims) {
    if (dims.count > MAX_LOGICAL_RANK) {
        op_unsupported(op, "rank %d is above the limit of %d", dims.count, MAX_LOGICAL_RANK);
        return (LogicalShape){0};
    }
    LogicalShape shape = {.rank = dims.count};
    for (int axis = 0; axis < dims.count; axis++) {
        shape.dims[axis] = dims.items[axis];
    }
    if (!logical_is_valid(&shape)) {
        op_invalid(op, "shape %s is negative or too large", logical_text(&shape).text);
        return (LogicalShape){0};
    }
    return shape;
}

Value reshape_logical(Value x, const LogicalShape *shape) {
    Graph *graph = x->graph;
    Value elements = elements_of(x);
    if (x == elements && shape->rank <= MAX_RANK) {
        return reshape(x, stored_form(shape));
    }
    if (logical_product(shape, 0, shape->rank) != elements->count) {
        LogicalShape own = logical_shape(x);
        return graph_fail(graph, TENON_ERROR_MODEL, "cannot reshape %s to %s",
                          logical_text(&own).text, logical_text(shape).text);
    }
    if (shape->rank <= MAX_RANK) {
        return reshape(elements, stored_form(shape));
    }
    Value held = graph_sequence(graph, elements->type, 1 + shape->rank);
    for (int at = 0; at < held->input_count; at++) {
        held->inputs[at] =
            at ? literal(graph, elements->type, SHAPE(0, shape->dims[at - 1]), "") : elements;
    }
    if (graph->status != TENON_OK) {
        return &graph->invalid;
    }
    mark_high_rank(held);
    return held;
}

// ---- Runs: neighbouring axes that act as one. Axes of size 1 belong to none.

typedef struct Runs {
    int count;
    int starts[MAX_LOGICAL_RANK + 1]; // the last is the rank
} Runs;

// `*last` is the latest axis so far whose size is not 1, or -1.
static void add_axis(Runs *runs, int axis, bool joins, int *last) {
    if (*last < 0 || !joins) {
        runs->starts[runs->count++] = axis;
    }
    *last = axis;
}

static Value merge_runs(Value x, const LogicalShape *shape, const Runs *runs) {
    Shape merged = {.rank = runs->count};
    for (int run = 0; run < runs->count; run++) {
        merged.dims[run] = logical_product(shape, runs->starts[run], runs->starts[run + 1]);
    }
    return reshape(elements_of(x), merged);
}

// ---- Transposing

// NULL if the axes that stay together form too many runs.
static Value transpose_at_once(Value x, const int *order) {
    LogicalShape shape = logical_shape(x);
    LogicalShape result = {.rank = shape.rank};
    int places[MAX_LOGICAL_RANK] = {0}; // in the result, not counting axes of size 1
    for (int axis = 0, next = 0; axis < shape.rank; axis++) {
        result.dims[axis] = shape.dims[order[axis]];
        places[order[axis]] = next;
        next += result.dims[axis] != 1;
    }
    Runs runs = {0};
    for (int axis = 0, last = -1; axis < shape.rank; axis++) {
        if (shape.dims[axis] != 1) {
            add_axis(&runs, axis, last >= 0 && places[axis] == places[last] + 1, &last);
        }
    }
    runs.starts[runs.count] = shape.rank;
    if (runs.count > MAX_RANK) {
        return NULL;
    }
    int run_order[MAX_RANK] = {0};
    for (int run = 0; run < runs.count; run++) {
        int earlier = 0;
        for (int other = 0; other < runs.count; other++) {
            earlier += places[runs.starts[other]] < places[runs.starts[run]];
        }
        run_order[earlier] = run;
    }
    return reshape_logical(transpose(merge_runs(x, &shape, &runs), run_order), &result);
}

// The order that begins with `count` axes of `order`, and leaves the others as they come.
static void begin_order(const int *order, int count, int rank, int *begun) {
    Axes placed = 0;
    for (int at = 0; at < count; at++) {
        begun[at] = order[at];
        placed |= axis_bit(order[at]);
    }
    for (int axis = 0; axis < rank; axis++) {
        if (!(placed & axis_bit(axis))) {
            begun[count++] = axis;
        }
    }
}

// Each step puts as many axes in their places as it can. One more takes four runs at most.
Value transpose_logical(Value x, const int *order) {
    if (!is_high_rank(x)) {
        return transpose(x, order);
    }
    int rank = logical_rank(x);
    int step[MAX_LOGICAL_RANK] = {0};
    int count = rank + 1;
    Value moved = NULL;
    while (!moved) {
        begin_order(order, --count, rank, step);
        moved = transpose_at_once(x, step);
    }
    if (count == rank) {
        return moved;
    }
    int places[MAX_LOGICAL_RANK] = {0};
    int rest[MAX_LOGICAL_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        places[step[axis]] = axis;
    }
    for (int axis = 0; axis < rank; axis++) {
        rest[axis] = places[order[axis]];
    }
    return transpose_logical(moved, rest);
}

// ---- Broadcasting

static LogicalShape with_leading_ones(const LogicalShape *shape, int rank) {
    LogicalShape longer = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        int own = axis + shape->rank - rank;
        longer.dims[axis] = own < 0 ? 1 : shape->dims[own];
    }
    return longer;
}

static LogicalShape shape_at_rank(Value x, int rank) {
    LogicalShape own = logical_shape(x);
    return with_leading_ones(&own, rank);
}

LogicalShape broadcast_logical(Op *op, LogicalShape a, const LogicalShape *b) {
    int rank = (int)max_i64(a.rank, b->rank);
    LogicalShape result = with_leading_ones(&a, rank);
    LogicalShape other = with_leading_ones(b, rank);
    for (int axis = 0; axis < rank; axis++) {
        if (result.dims[axis] == 1) {
            result.dims[axis] = other.dims[axis];
        } else if (other.dims[axis] != 1 && other.dims[axis] != result.dims[axis]) {
            op_invalid(op, "the shapes %s and %s do not broadcast", logical_text(&a).text,
                       logical_text(b).text);
        }
    }
    return to_logical_shape(op, (Ints){result.dims, rank});
}

// Along a run, each operand is either whole or repeated.
static Runs broadcast_runs(const Value *operands, int count, const LogicalShape *shape) {
    Runs runs = {0};
    for (int axis = 0, last = -1; axis < shape->rank; axis++) {
        bool joins = last >= 0;
        for (int at = 0; at < count && joins; at++) {
            LogicalShape own = shape_at_rank(operands[at], shape->rank);
            joins = (own.dims[axis] == 1) == (own.dims[last] == 1);
        }
        if (shape->dims[axis] != 1) {
            add_axis(&runs, axis, joins, &last);
        }
    }
    runs.starts[runs.count] = shape->rank;
    return runs;
}

// With too many runs, the operands are first made whole along the leading ones, which then merge.
void merge_for_broadcast(Value *operands, int count, const LogicalShape *shape) {
    Runs runs = broadcast_runs(operands, count, shape);
    int surplus = (int)max_i64(runs.count - MAX_RANK, 0);
    int whole = surplus ? runs.starts[surplus + 1] : 0;
    memmove(runs.starts + 1, runs.starts + 1 + surplus,
            (size_t)(runs.count - surplus) * sizeof(int));
    runs.count -= surplus;
    for (int at = 0; at < count; at++) {
        LogicalShape own = shape_at_rank(operands[at], shape->rank);
        if (whole && elements_of(operands[at])->count != 1) {
            // It needs at most one run more than those that it makes whole.
            LogicalShape from = own;
            from.rank = whole + 1;
            from.dims[whole] = logical_product(&own, whole, own.rank);
            LogicalShape to = from;
            memcpy(to.dims, shape->dims, (size_t)whole * sizeof(int64_t));
            memcpy(own.dims, shape->dims, (size_t)whole * sizeof(int64_t));
            operands[at] = expand_logical(reshape_logical(operands[at], &from), &to);
        }
        operands[at] = merge_runs(operands[at], &own, &runs);
    }
}

Value expand_logical(Value x, const LogicalShape *shape) {
    if (shape->rank <= MAX_RANK) {
        return expand(x, stored_form(shape));
    }
    Value whole = filled(x->graph, TENON_BOOL, SHAPE(logical_product(shape, 0, shape->rank)), 0);
    Value operands[] = {x, reshape_logical(whole, shape)};
    if (x->graph->status != TENON_OK) {
        return &x->graph->invalid;
    }
    merge_for_broadcast(operands, COUNT_OF(operands), shape);
    return reshape_logical(expand(operands[0], operands[1]->shape), shape);
}

// ---- Reducing

// Moves `*axes` to the end.
static Value with_axes_last(Value x, Axes *axes) {
    int rank = logical_rank(x);
    int kept = rank - __builtin_popcount(*axes);
    int order[MAX_LOGICAL_RANK] = {0};
    for (int axis = 0, front = 0, back = kept; axis < rank; axis++) {
        order[*axes & axis_bit(axis) ? back++ : front++] = axis;
    }
    *axes = axes_between(kept, rank);
    return transpose_logical(x, order);
}

Value merge_for_reduction(Value x, Axes *axes) {
    LogicalShape shape = logical_shape(x);
    Runs runs = {0};
    for (int axis = 0, last = -1; axis < shape.rank; axis++) {
        if (shape.dims[axis] != 1) {
            bool joins = last >= 0 && !(*axes & axis_bit(axis)) == !(*axes & axis_bit(last));
            add_axis(&runs, axis, joins, &last);
        }
    }
    runs.starts[runs.count] = shape.rank;
    if (runs.count > MAX_RANK) {
        return merge_for_reduction(with_axes_last(x, axes), axes);
    }
    Axes merged = 0;
    for (int run = 0; run < runs.count; run++) {
        merged |= *axes & axis_bit(runs.starts[run]) ? axis_bit(run) : 0;
    }
    *axes = merged ? merged : axis_bit(runs.count);
    x = merge_runs(x, &shape, &runs);
    return merged ? x : unsqueeze(x, runs.count);
}
