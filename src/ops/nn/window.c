// Reads and checks the attributes of a sliding window, and what all convolutions have in common.
#include "ops/nn/window.h"

#include "ops/idioms.h"

// Far above any real window, and low enough that sums of a few such values fit an int.
enum { MAX_WINDOW = 1 << 28 };

// An absent list gives `lowest` for each value. So does a wrong value, after its error.
static void read_list(Op *op, const char *name, Ints list, int lowest, int count, int *values) {
    bool is_given = list.count > 0 && expect_length(op, name, list.count, count);
    for (int i = 0; i < count; i++) {
        int64_t value = is_given ? list.items[i] : lowest;
        if (value < lowest || value > MAX_WINDOW) {
            op_invalid(op, "%s holds %" PRId64 ", but must be from %d to %d", name, value, lowest,
                       MAX_WINDOW);
            value = lowest;
        }
        values[i] = (int)value;
    }
}

static AutoPad read_auto_pad(Op *op) {
    static const char *const modes[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", "", NULL};
    int mode = attr_choice(op, "auto_pad", modes);
    return mode > PAD_VALID ? PAD_NOT_SET : (AutoPad)mode;
}

bool read_window(Op *op, int rank, Ints sizes, Sliding *sliding) {
    *sliding = (Sliding){.window = {.rank = rank}};
    if (rank < 1 || rank > MAX_SPATIAL) {
        op_unsupported(op, "it has %d spatial axes, but 1 to %d are supported", rank, MAX_SPATIAL);
        return false;
    }
    Window *window = &sliding->window;
    int pads[2 * MAX_SPATIAL] = {0};
    sliding->auto_pad = read_auto_pad(op);
    expect_length(op, "the kernel's shape", sizes.count, rank);
    read_list(op, "the kernel's shape", sizes, 1, rank, window->size);
    read_list(op, "strides", attr_ints(op, "strides"), 1, rank, window->stride);
    read_list(op, "dilations", attr_ints(op, "dilations"), 1, rank, window->dilation);
    if (sliding->auto_pad == PAD_NOT_SET) {
        read_list(op, "pads", attr_ints(op, "pads"), 0, 2 * rank, pads);
    }
    for (int axis = 0; axis < rank; axis++) {
        window->pad[axis] = pads[axis];
        sliding->pad_end[axis] = pads[rank + axis];
        if (window_span(window, axis) > MAX_WINDOW) {
            op_invalid(op, "the dilated kernel is wider than %d", MAX_WINDOW);
        }
    }
    return !op_failed(op);
}

static int64_t count_positions(Op *op, Sliding *sliding, int axis, int64_t size) {
    Window *window = &sliding->window;
    int64_t stride = window->stride[axis];
    int64_t span = window_span(window, axis);
    if (sliding->auto_pad == PAD_SAME_UPPER || sliding->auto_pad == PAD_SAME_LOWER) {
        int64_t positions = ceil_div(size, stride);
        int total = (int)max_i64(((positions - 1) * stride) + span - size, 0);
        window->pad[axis] = (total + (sliding->auto_pad == PAD_SAME_LOWER)) / 2;
        sliding->pad_end[axis] = total - window->pad[axis];
        return positions;
    }
    int64_t room = size + window->pad[axis] + sliding->pad_end[axis] - span;
    bool rounds_up = attr_flag(op, "ceil_mode", false);
    int64_t reach = room + stride + (rounds_up ? stride - 1 : 0);
    if (reach < 0) {
        op_invalid(op, "a window of %" PRId64 " does not fit an axis of %" PRId64, span, size);
        return 0;
    }
    int64_t positions = reach / stride;
    bool starts_in_padding = (positions - 1) * stride >= size + window->pad[axis];
    return rounds_up && starts_in_padding ? positions - 1 : positions;
}

bool slide_window(Op *op, Ints image, Ints sizes, Sliding *sliding) {
    if (!read_window(op, image.count, sizes, sliding)) {
        return false;
    }
    for (int axis = 0; axis < image.count; axis++) {
        int64_t size = checked_size(op, "the image's size", image.items[axis], 0);
        sliding->positions[axis] = count_positions(op, sliding, axis, size);
    }
    return !op_failed(op);
}

Value window_coordinate(const Window *window, int axis, Value position, Value tap) {
    Value start = plus(scaled_by(position, window->stride[axis]), -window->pad[axis]);
    return add(start, scaled_by(tap, window->dilation[axis]));
}

Value window_coordinates(Op *op, const Sliding *sliding, int axis) {
    const Window *window = &sliding->window;
    int64_t sizes[MAX_SPATIAL] = {0};
    for (int i = 0; i < window->rank; i++) {
        sizes[i] = window->size[i];
    }
    Shape taps = to_shape(op, (Ints){sizes, window->rank});
    Shape positions = to_shape(op, (Ints){sliding->positions, window->rank});
    Value tap = unravel(op, iota_along(op->graph, 2, 0, shape_count(&taps)), &taps, axis);
    Value position = unravel(op, iota(op->graph, shape_count(&positions)), &positions, axis);
    return window_coordinate(window, axis, position, tap);
}

// ---- Convolutions

int checked_groups(Op *op, Value x, Value weights) {
    int groups = (int)attr_int_in(op, "group", 1, 1, INT32_MAX);
    expect_rank(op, x, "X", 3, MAX_RANK);
    expect_rank(op, weights, "W", rank_of(x), rank_of(x));
    expect_multiple(op, "the first axis of W", dim(weights, 0), groups);
    Ints declared = attr_ints(op, "kernel_shape");
    for (int axis = 0; axis < declared.count && !op_failed(op); axis++) {
        if (declared.count != rank_of(x) - 2 || declared.items[axis] != dim(weights, 2 + axis)) {
            op_invalid(op, "kernel_shape differs from W, which has shape %s",
                       shape_text(&weights->shape).text);
        }
    }
    // ONNX Runtime refuses this too. In a pool, it lets auto_pad override the pads.
    Ints pads = attr_ints(op, "pads");
    for (int at = 0; at < pads.count; at++) {
        if (pads.items[at] != 0 && read_auto_pad(op) != PAD_NOT_SET) {
            op_invalid(op, "it has both pads and auto_pad");
        }
    }
    return groups;
}

bool slide_weights(Op *op, Value x, Value weights, Sliding *sliding) {
    int groups = checked_groups(op, x, weights);
    if (op_failed(op) || !slide_window(op, spatial_dims(x), spatial_dims(weights), sliding)) {
        return false;
    }
    sliding->window.groups = groups;
    return true;
}

Value convolve(Op *op, Value x, Value weights) {
    Sliding sliding;
    bool is_sound = slide_weights(op, x, weights, &sliding);
    return is_sound ? conv(x, weights, sliding.window, sliding.positions) : input(op, 0);
}

Value add_channel_bias(Op *op, Value y, int index) {
    if (!has_input(op, index) || !expect_shape(op, input(op, index), "B", SHAPE(dim(y, 1)))) {
        return y;
    }
    return add(y, along(input(op, index), 1, rank_of(y)));
}
