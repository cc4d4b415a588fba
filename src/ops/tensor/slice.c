// Slice, whose bounds may be known, move with a loop's iterations, or follow a KV cache's length.
#include "ops/idioms.h"
#include "ops/table.h"

// Where a slice along an axis of `size` may start and end.
typedef struct Bounds {
    int64_t lowest_end;
    int64_t highest;
} Bounds;

static Bounds bounds_of(int64_t size, int64_t step) {
    return step > 0 ? (Bounds){0, size} : (Bounds){-1, size - 1};
}

static int64_t clamp_position(int64_t position, int64_t size, int64_t low, int64_t high) {
    return max_i64(min_i64(position < 0 ? position + size : position, high), low);
}

// The same for element `index` of a list that only a run knows.
static Value clamp_listed(Op *op, Value list, int index, int64_t size, int64_t low, int64_t high) {
    Value position = cast(slice(flatten(list), 0, index, 1), TENON_INT64);
    Value wrapped = add(position, shape_scalar(op, TENON_INT64, (double)size));
    position = where(less(position, scalar_like(position, 0)), wrapped, position);
    return maximum(minimum(position, shape_scalar(op, TENON_INT64, (double)high)),
                   scalar_like(position, (double)low));
}

// The elements that a slice takes, from the distance between its start and its end.
static int64_t slice_count(int64_t size, int64_t span, int64_t step) {
    int64_t stride = step < -size || step > size ? size + 1 : max_i64(step, -step);
    span = step > 0 ? span : -span;
    return span > 0 && size > 0 ? ceil_div(span, stride) : 0;
}

typedef struct Cut {
    int axis;
    int64_t step;
} Cut;

// As Python's x[start:end:step].
static Value slice_range(Value x, Cut cut, int64_t start, int64_t end) {
    int64_t size = dim(x, cut.axis);
    Bounds bounds = bounds_of(size, cut.step);
    start = clamp_position(start, size, 0, bounds.highest);
    end = clamp_position(end, size, bounds.lowest_end, bounds.highest);
    int64_t count = slice_count(size, end - start, cut.step);
    return count <= 1 ? slice(x, cut.axis, count ? start : 0, count)
                      : slice_step(x, cut.axis, start, count, cut.step);
}

// A window that moves with a loop's iterations. The plan is tied to its size, not to its place.
static Value slice_moving(Op *op, Value x, const Cut *cuts, int count) {
    Value starts[MAX_RANK];
    Value spans[MAX_RANK];
    for (int i = 0; i < count; i++) {
        int64_t size = dim(x, cuts[i].axis);
        Bounds bounds = bounds_of(size, cuts[i].step);
        starts[i] = clamp_listed(op, input(op, 1), i, size, 0, bounds.highest);
        spans[i] = sub(clamp_listed(op, input(op, 2), i, size, bounds.lowest_end, bounds.highest),
                       starts[i]);
    }
    Ints known = known_ints(op, concat(spans, count, 0));
    for (int i = 0; i < count && !op_failed(op); i++) {
        int64_t size = dim(x, cuts[i].axis);
        int64_t taken = slice_count(size, known.items[i], cuts[i].step);
        if ((taken < size || cuts[i].step < 0) && expect_index_range(op, taken)) {
            Value offsets =
                mul(cast(iota(op->graph, taken), TENON_INT64),
                    scalar(op->graph, TENON_INT64, taken > 1 ? (double)cuts[i].step : 0));
            x = gather(x, cuts[i].axis, add(starts[i], offsets), false);
        }
    }
    return x;
}

static Affine clamp_bound(Graph *graph, Affine position, Affine size) {
    if (affine_less(graph, position, fixed(0))) {
        position = (Affine){position.base + size.base, position.slope + size.slope};
    }
    position = affine_less(graph, position, fixed(0)) ? fixed(0) : position;
    return affine_less(graph, size, position) ? size : position;
}

// x[start:end], where a bound or the axis follows a run-time extent.
static Value slice_extent(Op *op, Value x, int axis, Affine start, Affine end) {
    start = clamp_bound(op->graph, start, extent_of(x, axis));
    end = clamp_bound(op->graph, end, extent_of(x, axis));
    Affine count = {end.base - start.base, end.slope - start.slope};
    expect_to_follow(op, count.base > 0 && (count.slope == 0 || count.slope == -1));
    Axes padded = (x->padded & ~axis_bit(axis)) | (count.slope != 0 ? axis_bit(axis) : 0);
    if (start.slope == 0 && end.base <= dim(x, axis)) {
        return with_padding(slice(x, axis, start.base, count.base), padded);
    }
    // A gather clamps, so the padding of the result may lie past the end of x.
    Value positions = add(iota(op->graph, count.base), affine_scalar(op->graph, start));
    return with_padding(gather(x, axis, positions, false), padded);
}

static Value slice_known(Op *op, Value x, Cut cut, Affine start, Affine end) {
    if (start.slope == 0 && end.slope == 0 && extent_of(x, cut.axis).slope == 0) {
        return slice_range(x, cut, start.base, end.base);
    }
    expect_to_follow(op, cut.step == 1);
    return slice_extent(op, x, cut.axis, start, end);
}

void lower_slice(Op *op) {
    Value x = input(op, 0);
    bool moves = op->is_in_loop && has_input(op, 1) && !input(op, 1)->is_constant &&
                 !type_is_float(input(op, 1)->type) && !type_is_float(input(op, 2)->type);
    Sizes starts = moves ? (Sizes){0} : sizes_from(op, "starts", 1);
    Sizes ends = moves ? (Sizes){0} : sizes_from(op, "ends", 2);
    Ints axes = ints_from(op, "axes", 3);
    Ints steps = ints_from(op, "steps", 4);
    int count = moves ? (int)min_i64(input(op, 1)->count, INT32_MAX) : starts.count;
    expect_length(op, "ends", moves ? (int)min_i64(input(op, 2)->count, INT32_MAX) : ends.count,
                  count);
    expect_length(op, "axes", axes.count, axes.count > 0 ? count : 0);
    expect_length(op, "steps", steps.count, steps.count > 0 ? count : 0);
    (void)to_axes(op, axes, rank_of(x));
    Cut cuts[MAX_RANK + 1] = {0}; // one too many fails, since no axis may come twice
    for (int i = 0; i < count && !op_failed(op); i++) {
        cuts[i] = (Cut){to_axis(op, axes.count > 0 ? axes.items[i] : i, rank_of(x)),
                        steps.count > 0 ? steps.items[i] : 1};
        if (cuts[i].step == 0) {
            op_invalid(op, "a step is 0");
        } else if (!moves) {
            x = slice_known(op, x, cuts[i], starts.items[i], ends.items[i]);
        }
    }
    output(op, 0, moves && !op_failed(op) ? slice_moving(op, x, cuts, count) : x);
}
