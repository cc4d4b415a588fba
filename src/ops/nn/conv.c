// Convolutions, plain and transposed.
#include "ops/idioms.h"
#include "ops/nn/activation.h"
#include "ops/nn/window.h"
#include "ops/table.h"

// FusedConv also has an addend and an activation.
void lower_conv(Op *op) {
    Value y = add_channel_bias(op, convolve(op, input(op, 0), input(op, 1)), 2);
    output_narrowed(op, fused_activation(op, has_input(op, 3) ? add(y, input(op, 3)) : y));
}

// The channels come last, in the weights too.
void lower_channels_last_conv(Op *op) {
    int last = rank_of(input(op, 0)) - 1;
    Value y = convolve(op, move_axis(input(op, 0), last, 1), move_axis(input(op, 1), last, 1));
    output(op, 0, move_axis(add_channel_bias(op, y, 2), 1, last));
}

// ---- ConvTranspose
//
// Along an axis, y[stride * q + r] = sum over t of x[q - t] * w[stride * t + r]. So each phase r is
// a convolution of stride 1 with its own taps. Phases with equally many taps run as extra output
// channels of one convolution; none is padded with zeros, which would spread a NaN or an infinity.
// The phases are then interleaved and cropped.

// The part of the full result that is kept. It may reach outside, where the result is zero.
typedef struct Crop {
    int64_t start;
    int64_t size;
} Crop;

static Crop transposed_crop(Op *op, const Sliding *sliding, int axis, int64_t input_size) {
    const Window *window = &sliding->window;
    Ints extra = attr_ints(op, "output_padding");
    Ints wanted = attr_ints(op, "output_shape");
    int64_t stretched = size_product(op, input_size, window->stride[axis]);
    int64_t full = stretched - window->stride[axis] + window_span(window, axis);
    if (extra.count > 0 && expect_length(op, "output_padding", extra.count, window->rank)) {
        full += checked_size(op, "output_padding", extra.items[axis], 0);
    }
    Crop crop = {window->pad[axis], full - window->pad[axis] - sliding->pad_end[axis]};
    bool is_same = sliding->auto_pad == PAD_SAME_UPPER || sliding->auto_pad == PAD_SAME_LOWER;
    if (wanted.count > 0 || is_same) {
        crop.size = stretched;
        // Some exporters put the batch and channel axes in output_shape too.
        int skipped = wanted.count == window->rank + 2 ? 2 : 0;
        if (wanted.count > 0 &&
            expect_length(op, "output_shape", wanted.count - skipped, window->rank)) {
            crop.size = checked_size(op, "output_shape", wanted.items[skipped + axis], 0);
        }
        int64_t total = max_i64(full - crop.size, 0);
        crop.start = (total + (sliding->auto_pad != PAD_SAME_UPPER)) / 2;
    }
    crop.size = checked_size(op, "the output's size", crop.size, 0);
    return crop;
}

// Neighbouring phases along one axis that share a convolution.
typedef struct Phases {
    int count;
    int taps;
    int first_tap; // in the kernel, of the first phase; each further phase's is the next
    int tap_step;
    int shift; // that first tap reads x[q - shift]
    int dilation;
} Phases;

// Kernel element j belongs to the phase j * dilation % stride.
static Phases phases_from(const Window *window, int axis, int phase) {
    int size = window->size[axis];
    int stride = window->stride[axis];
    int dilation = window->dilation[axis];
    if (stride == 1 || dilation == 1) {
        int end = phase < size % stride ? size % stride : stride;
        return (Phases){end - phase, (int)ceil_div(max_i64(size - phase, 0), stride),
                        phase,       stride,
                        0,           dilation};
    }
    Phases found = {.count = stride - phase, .tap_step = 1};
    for (int tap = 0; tap < size; tap++) {
        int distance = (tap * dilation % stride) - phase;
        if (distance == 0 && found.taps++ == 0) {
            found.first_tap = tap;
        } else if (distance == 0 && found.taps == 2) {
            found.tap_step = tap - found.first_tap;
        }
        found.count = distance >= 0 ? (int)min_i64(found.count, max_i64(distance, 1)) : found.count;
    }
    found.shift = found.first_tap * dilation / stride;
    found.dilation = (int)max_i64(found.tap_step * dilation / stride, 1);
    return found;
}

typedef struct Transposed {
    Op *op;
    Value weights; // [out, in / groups, kernel...]
    Sliding sliding;
    int64_t skipped[MAX_SPATIAL]; // positions that the crop would drop whole
    Phases phases[MAX_SPATIAL];   // the phases being lowered
} Transposed;

// [out * phases, in / groups, taps...], with the taps reversed
static Value phase_weights(const Transposed *how) {
    int rank = how->sliding.window.rank;
    View whole = view_dense(&how->weights->shape);
    View view = {.shape = {2 + (2 * rank), {whole.shape.dims[0]}}, .strides = {whole.strides[0]}};
    view.shape.dims[1 + rank] = whole.shape.dims[1];
    view.strides[1 + rank] = whole.strides[1];
    for (int axis = 0; axis < rank; axis++) {
        const Phases *phases = &how->phases[axis];
        int64_t step = whole.strides[2 + axis];
        view.shape.dims[1 + axis] = phases->count;
        view.strides[1 + axis] = step;
        view.shape.dims[2 + rank + axis] = phases->taps;
        view.strides[2 + rank + axis] = -step * phases->tap_step;
        view.offset += step * (phases->first_tap + ((phases->taps - 1) * phases->tap_step));
    }
    return merge_axes(strided(how->weights, view), 0, 1 + rank);
}

// [n, out, phases..., positions...] for the phases being lowered
static Value convolve_phases(const Transposed *how) {
    Value x = input(how->op, 0);
    Window window = how->sliding.window;
    int rank = window.rank;
    Shape shape = {2 + (2 * rank), {dim(x, 0), dim(how->weights, 0)}};
    bool has_taps = true;
    for (int axis = 0; axis < rank; axis++) {
        const Phases *phases = &how->phases[axis];
        int64_t pad = phases->shift + ((phases->taps - 1) * phases->dilation) - how->skipped[axis];
        int64_t unread = min_i64(max_i64(-pad, 0), dim(x, 2 + axis));
        x = slice(x, 2 + axis, unread, dim(x, 2 + axis) - unread);
        window.pad[axis] = (int)max_i64(pad, 0);
        window.stride[axis] = 1;
        window.dilation[axis] = phases->dilation;
        shape.dims[2 + axis] = phases->count;
        shape.dims[2 + rank + axis] = how->sliding.positions[axis];
        has_taps = has_taps && phases->taps > 0;
    }
    Value y = has_taps ? reshape(conv(x, phase_weights(how), window, how->sliding.positions), shape)
                       : filled(x->graph, x->type, shape, 0);
    return add_channel_bias(how->op, y, 2);
}

// The same for all phases of `axis` and of the axes after it.
static Value convolve_from(Transposed *how, int axis) {
    const Window *window = &how->sliding.window;
    if (axis == window->rank) {
        return convolve_phases(how);
    }
    Value *parts = new_table(how->op, (2 * (int64_t)window->size[axis]) + 1, sizeof(Value));
    int count = 0;
    for (int phase = 0; phase < window->stride[axis] && !op_failed(how->op);
         phase += how->phases[axis].count) {
        how->phases[axis] = phases_from(window, axis, phase);
        parts[count++] = convolve_from(how, axis + 1);
    }
    return count > 0 ? concat(parts, count, 2 + axis) : input(how->op, 0);
}

// [n, out, phases..., positions...] to [n, out, positions * stride...]
static Value interleave_phases(Value y, int rank) {
    Shape joined = {2 + rank, {dim(y, 0), dim(y, 1)}};
    int order[MAX_RANK] = {0, 1};
    for (int axis = 0; axis < rank; axis++) {
        joined.dims[2 + axis] = dim(y, 2 + axis) * dim(y, 2 + rank + axis);
        order[2 + (2 * axis)] = 2 + rank + axis;
        order[3 + (2 * axis)] = 2 + axis;
    }
    return reshape(transpose(y, order), joined);
}

void lower_conv_transpose(Op *op) {
    Value x = input(op, 0);
    Value weights = input(op, 1);
    int groups = checked_groups(op, x, weights);
    int rank = rank_of(x) - 2;
    Transposed how = {.op = op};
    if (op_failed(op) || !read_window(op, rank, spatial_dims(weights), &how.sliding)) {
        return;
    }
    how.sliding.window.groups = groups;
    weights = split_axis(weights, 0, groups, dim(weights, 0) / groups);
    how.weights = merge_axes(move_axis(weights, 2, 1), 0, 2);
    Crop crops[MAX_SPATIAL] = {0};
    for (int axis = 0; axis < rank; axis++) {
        int stride = how.sliding.window.stride[axis];
        crops[axis] = transposed_crop(op, &how.sliding, axis, dim(x, 2 + axis));
        how.skipped[axis] = crops[axis].start / stride;
        crops[axis].start %= stride;
        how.sliding.positions[axis] = ceil_div(crops[axis].start + crops[axis].size, stride);
    }
    Value y = convolve_from(&how, 0);
    if (op_failed(op)) {
        return;
    }
    y = interleave_phases(y, rank);
    for (int axis = 0; axis < rank; axis++) {
        y = slice(y, 2 + axis, crops[axis].start, crops[axis].size);
    }
    output(op, 0, y);
}
