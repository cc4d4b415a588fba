// The ranges of shapes that engines serve.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "providers/tensorrt/device.h"

bool input_holds_sizes(const PartValue *input) {
    return input->data && (input->type == TENON_INT64 || input->type == TENON_INT32) &&
           input->shape.rank <= 1 && shape_count(&input->shape) <= MAX_RANK;
}

Range range_of_input(const PartValue *input) {
    Shape sizes = input->shape;
    if (input_holds_sizes(input)) {
        sizes = (Shape){.rank = (int)shape_count(&input->shape)};
        for (int at = 0; at < sizes.rank; at++) {
            sizes.dims[at] = scalar_load(input->type, input->data, at).integer;
        }
    }
    return (Range){sizes, sizes, sizes};
}

bool range_holds(const Range *outer, const Range *inner) {
    bool holds = outer->least.rank == inner->least.rank;
    for (int axis = 0; axis < outer->least.rank && holds; axis++) {
        holds = outer->least.dims[axis] <= inner->least.dims[axis] &&
                inner->most.dims[axis] <= outer->most.dims[axis];
    }
    return holds;
}

bool range_is_point(const Range *range) {
    return shape_equal(&range->least, &range->most);
}

Range range_joined(const Range *old, const Range *new) {
    Range joined = *new;
    for (int axis = 0; axis < joined.least.rank; axis++) {
        joined.least.dims[axis] = min_i64(old->least.dims[axis], new->least.dims[axis]);
        joined.most.dims[axis] = max_i64(old->most.dims[axis], new->most.dims[axis]);
    }
    return joined;
}

// ---- Widening

enum { LARGEST_WIDENED = 1 << 29, STEPS_AHEAD = 256, MOST_BYTES_AHEAD = 64 << 20 };

// The bounds are powers of two, so that sizes which grow need few engines.
static Range widened(const Seen *seen, bool looks_ahead) {
    Range wide = seen->range;
    for (int axis = 0; axis < wide.least.rank; axis++) {
        int64_t least = wide.least.dims[axis];
        int64_t most = wide.most.dims[axis];
        if (least < most && least >= 0 && most <= LARGEST_WIDENED) {
            bool creeps = most == seen->previous.dims[axis] + 1 && most == wide.usual.dims[axis];
            int64_t wanted = most + max_i64(most, looks_ahead && creeps ? STEPS_AHEAD : 0);
            wide.least.dims[axis] = min_i64(least, 1);
            wide.most.dims[axis] = 1;
            while (wide.most.dims[axis] < wanted) {
                wide.most.dims[axis] *= 2;
            }
        }
    }
    return wide;
}

// An engine keeps scratch memory for its largest shapes, so a batch of images must not look ahead.
static bool can_look_ahead(const PartValues *inputs, const Seen *seen) {
    bool can = true;
    for (int at = 0; at < inputs->count && can; at++) {
        Range wide = widened(&seen[at], true);
        double bytes = (double)type_bytes(inputs->items[at].type, 1);
        for (int axis = 0; axis < wide.most.rank; axis++) {
            bytes *= (double)wide.most.dims[axis];
        }
        can = bytes <= MOST_BYTES_AHEAD || range_is_point(&wide);
    }
    return can;
}

// ---- Related axes

// TensorRT wants the least shapes to fit together, and the largest too. A decoder's mask is as long
// as its past and its new tokens, so its bounds must be the sums of theirs.
enum { FIRST, PREVIOUS, LATEST, LEAST, MOST, POINTS };
enum { SAMPLES = LEAST };

typedef struct Axis {
    int64_t at[POINTS]; // its size in three runs, and its bounds
    const Range *seen;
    Range *range;
    int index;
} Axis;

static int compare_axes(const void *a, const void *b) {
    const int64_t *left = ((const Axis *)a)->at;
    const int64_t *right = ((const Axis *)b)->at;
    int64_t sums = left[FIRST] + left[PREVIOUS] + left[LATEST] - right[FIRST] - right[PREVIOUS] -
                   right[LATEST];
    return sums ? (sums > 0) - (sums < 0) : memcmp(left, right, SAMPLES * sizeof *left);
}

// Gives the axis the bounds of a + b or a * b, if that was its size in each of the runs.
static bool follows(Axis *axis, const int64_t *a, const int64_t *b, bool is_product) {
    int64_t value[POINTS];
    for (int point = 0; point < POINTS; point++) {
        value[point] = is_product ? a[point] * b[point] : a[point] + b[point];
    }
    bool fits = memcmp(value, axis->at, SAMPLES * sizeof *value) == 0 && value[LEAST] >= 0 &&
                value[LEAST] <= axis->seen->least.dims[axis->index] &&
                value[MOST] >= axis->seen->most.dims[axis->index] && value[MOST] <= INT32_MAX;
    if (fits) {
        memcpy(axis->at, value, sizeof value);
    }
    return fits;
}

static bool follows_constant(Axis *axis, const Axis *other, bool is_product) {
    int64_t size = axis->at[LATEST];
    int64_t constant = is_product ? size / max_i64(other->at[LATEST], 1) : size - other->at[LATEST];
    const int64_t same[POINTS] = {constant, constant, constant, constant, constant};
    return follows(axis, other->at, same, is_product);
}

static void relate(Axis *axis, const Axis *smaller, int count) {
    for (const Axis *a = smaller; a < smaller + count; a++) {
        for (const Axis *b = a; b < smaller + count; b++) {
            if (follows(axis, a->at, b->at, false) || follows(axis, a->at, b->at, true)) {
                return;
            }
        }
    }
    for (const Axis *a = smaller; a < smaller + count; a++) {
        if (follows_constant(axis, a, false) || follows_constant(axis, a, true)) {
            return;
        }
    }
}

static int list_varying(const Seen *seen, Range *ranges, int count, Axis *axes) {
    int listed = 0;
    for (int at = 0; at < count; at++) {
        const Range *range = &seen[at].range;
        for (int index = 0; index < range->least.rank; index++) {
            int64_t least = range->least.dims[index];
            int64_t most = range->most.dims[index];
            if (least < most && least >= 0 && most <= LARGEST_WIDENED) {
                axes[listed++] = (Axis){{seen[at].first.dims[index], seen[at].previous.dims[index],
                                         range->usual.dims[index], ranges[at].least.dims[index],
                                         ranges[at].most.dims[index]},
                                        range,
                                        &ranges[at],
                                        index};
            }
        }
    }
    return listed;
}

Status ranges_choose(const PartValues *inputs, const Seen *seen, Reach reach, Range *ranges) {
    bool looks_ahead = reach == REACH_AHEAD && can_look_ahead(inputs, seen);
    for (int at = 0; at < inputs->count; at++) {
        ranges[at] = reach == REACH_SEEN ? seen[at].range : widened(&seen[at], looks_ahead);
    }
    Axis *axes = memory_zeroed((size_t)inputs->count * MAX_RANK + 1, sizeof *axes);
    if (!axes) {
        return fail_memory();
    }
    int count = list_varying(seen, ranges, inputs->count, axes);
    qsort(axes, (size_t)count, sizeof *axes, compare_axes);
    for (int at = 0, distinct = 0; at < count; at++) { // the distinct ones gather at the front
        Axis axis = axes[at];
        if (!distinct || compare_axes(&axis, &axes[distinct - 1]) != 0 ||
            !follows_constant(&axis, &axes[distinct - 1], false)) {
            relate(&axis, axes, distinct);
            axes[distinct++] = axis;
        }
        axis.range->least.dims[axis.index] = axis.at[LEAST];
        axis.range->most.dims[axis.index] = axis.at[MOST];
    }
    memory_free(axes);
    return TENON_OK;
}

void range_print(Text *text, const Range *range) {
    text_print(text, "[");
    for (int axis = 0; axis < range->least.rank; axis++) {
        text_print(text, "%s%" PRId64, axis ? "," : "", range->least.dims[axis]);
        if (range->least.dims[axis] != range->most.dims[axis]) {
            text_print(text, "..%" PRId64, range->most.dims[axis]);
        }
    }
    text_print(text, "]");
}
