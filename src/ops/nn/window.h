// The sliding windows of convolutions and pools, as a node's attributes describe them.
#ifndef TENON_OPS_NN_WINDOW_H
#define TENON_OPS_NN_WINDOW_H

#include "ops/op.h"

typedef enum AutoPad { PAD_NOT_SET, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID } AutoPad;

typedef struct Sliding {
    Window window;
    AutoPad auto_pad;
    int pad_end[MAX_SPATIAL];
    int64_t positions[MAX_SPATIAL];
} Sliding;

// The spatial sizes of [n, c, spatial...], whose rank has been checked.
static inline Ints spatial_dims(Value x) {
    return (Ints){x->shape.dims + 2, rank_of(x) - 2};
}

// The distance from a window's first element to past its last.
static inline int64_t window_span(const Window *window, int axis) {
    return ((int64_t)(window->size[axis] - 1) * window->dilation[axis]) + 1;
}

// Reads all but the positions, for a window with `rank` axes. False after any error.
bool read_window(Op *op, int rank, Ints sizes, Sliding *sliding);

// Also lays the window over an image of the given size, which settles automatic padding.
bool slide_window(Op *op, Ints image, Ints sizes, Sliding *sliding);

// The image coordinate on one axis that a window position reads at a tap. Both are int32.
Value window_coordinate(const Window *window, int axis, Value position, Value tap);

// The same for every tap and position, each counted row-major: [taps, positions].
Value window_coordinates(Op *op, const Sliding *sliding, int axis);

// ---- Convolutions

int checked_groups(Op *op, Value x, Value weights); // also checks ranks, kernel_shape and pads
bool slide_weights(Op *op, Value x, Value weights, Sliding *sliding);
Value convolve(Op *op, Value x, Value weights);     // ONNX's Conv, without the bias
Value add_channel_bias(Op *op, Value y, int index); // if the node has that input

#endif
