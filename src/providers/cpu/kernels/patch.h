// The part of an image that a box of window positions reads, staged channels-last with its padding.
// In it every position has one offset and every tap another, and the two simply add.
#ifndef TENON_PROVIDERS_CPU_PATCH_H
#define TENON_PROVIDERS_CPU_PATCH_H

#include "providers/cpu/job.h"

// The batch comes first, as an axis with a window of 1, and absent spatial axes follow it.
enum { SWEEPS = MAX_SPATIAL + 1 };

// How a window moves along one axis.
typedef struct Sweep {
    int64_t input;
    int64_t input_stride;
    int64_t positions;
    int64_t size;
    int64_t stride;
    int64_t dilation;
    int64_t pad;
    int64_t box;      // positions in a task
    bool is_spread;   // each tap has its own pixels in the patch, since there are gaps between them
    int64_t pixels;   // in the patch
    int64_t tap_step; // between the numbers of neighbouring taps
    uint64_t first_taps; // a bit for each tap that is the first along this axis
} Sweep;

typedef struct Patch {
    Sweep sweeps[SWEEPS];
    int64_t pitch; // elements for each pixel
    Number padding;
} Patch;

void patch_init(Patch *patch, const Kernel *kernel);
void sweep_set_box(Sweep *sweep, int64_t box);

// Saturates, as the windows of a hostile model are not bounded by any tensor.
int64_t patch_pixels(const Patch *patch);

// The input coordinate that the first tap of a position reads.
static inline int64_t sweep_origin(const Sweep *sweep, int64_t position) {
    return position * sweep->stride - sweep->pad;
}

// Those of `count` steps from the coordinate `origin` that land in the input.
static inline Span steps_inside(const Sweep *sweep, int64_t origin, int64_t step, int64_t count) {
    return (Span){ceil_div(max_i64(-origin, 0), step),
                  min_i64(ceil_div(max_i64(sweep->input - origin, 0), step), count)};
}

static inline bool sweep_is_pointwise(const Sweep *sweep) {
    return sweep->size == 1 && sweep->stride == 1 && sweep->pad == 0 &&
           sweep->positions == sweep->input;
}

// For each of the first `count` positions of that box, a word whose bits are clear for the taps
// that lie in the padding. There are at most MASKED_TAPS.
enum { MASKED_TAPS = 64 };
void patch_list_insides(const Patch *patch, const int64_t *corner, int64_t count,
                        uint64_t *insides);

// Copies `channels`, from `channel` on, for the box whose first position is `corner`.
void patch_stage(const Job *job, const Worker *worker, const Patch *patch, const int64_t *corner,
                 int64_t channel, int64_t channels, void *out);

// A region of a convolution that depthwise_suits, line by line (depthwise.c). `whole` has the
// weights and the results.
void convolve_lines(const Job *job, const Worker *worker, const Patch *patch, Region region,
                    DepthwiseLine whole);

// An image of bytes, for an int8 GEMM.
typedef struct ByteWindows {
    const Patch *patch;
    const uint8_t *x;
    int64_t channels;
    int64_t channel_stride;
    int padding;
} ByteWindows;

// Writes a row for each of these positions: its window, with the channels last (byte_windows.c).
void gather_byte_windows(const ByteWindows *windows, Span rows, Plane out);

#endif
