// Copies the windows of a convolution of bytes into rows (im2col), a line of taps at a time.
#include <string.h>

#include "providers/cpu/kernels/patch.h"

_Static_assert(SWEEPS == 4, "a batch of volumes, of sheets, of lines");
enum { LAST = SWEEPS - 1 };

// Most lines are too short to pay for a call. The last piece overlaps the one before.
ALWAYS_INLINE void copy_line(uint8_t *out, const uint8_t *in, int64_t count) {
    enum { HALF = 8, PIECE = 16, LONGEST = 128 };
    if (count >= PIECE && count <= LONGEST) {
        for (int64_t at = 0; at < count - PIECE; at += PIECE) {
            memcpy(out + at, in + at, PIECE);
        }
        memcpy(out + count - PIECE, in + count - PIECE, PIECE);
    } else if (count >= HALF && count < PIECE) {
        memcpy(out, in, HALF);
        memcpy(out + count - HALF, in + count - HALF, HALF);
    } else {
        memcpy(out, in, (size_t)count);
    }
}

// The pixel or line that a tap reads along one axis, or NULL in the padding.
static const uint8_t *tap_source(const Sweep *sweep, int64_t position, int64_t tap,
                                 const uint8_t *start) {
    int64_t at = sweep_origin(sweep, position) + (tap * sweep->dilation);
    return start && at >= 0 && at < sweep->input ? start + (at * sweep->input_stride) : NULL;
}

static void gather_pixels(const ByteWindows *windows, const uint8_t *line, int64_t position,
                          uint8_t *out) {
    const Sweep *sweep = &windows->patch->sweeps[LAST];
    int64_t channels = windows->channels;
    for (int64_t tap = 0; tap < sweep->size; tap++, out += channels) {
        const uint8_t *pixel = tap_source(sweep, position, tap, line);
        if (!pixel) {
            memset(out, windows->padding, (size_t)channels);
        } else if (windows->channel_stride == 1) {
            copy_line(out, pixel, channels);
        } else {
            for (int64_t channel = 0; channel < channels; channel++) {
                out[channel] = pixel[channel * windows->channel_stride];
            }
        }
    }
}

// The taps along the last axis, for neighbouring positions on it.
static void gather_line(const ByteWindows *windows, const uint8_t *line, Span positions,
                        Plane rows) {
    const Sweep sweep = windows->patch->sweeps[LAST];
    int64_t length = sweep.size * windows->channels;
    bool is_dense = line && (windows->channel_stride == 1 || windows->channels == 1) &&
                    (sweep.size == 1 || sweep.dilation * sweep.input_stride == windows->channels);
    int64_t end = is_dense ? sweep.input - ((sweep.size - 1) * sweep.dilation) : 0;
    uint8_t *out = rows.data;
    for (int64_t at = positions.from; at < positions.to; at++, out += rows.row_stride) {
        int64_t first = sweep_origin(&sweep, at);
        if (first >= 0 && first < end) {
            copy_line(out, line + (first * sweep.input_stride), length);
        } else {
            gather_pixels(windows, line, at, out);
        }
    }
}

void gather_byte_windows(const ByteWindows *windows, Span rows, Plane out) {
    const Sweep *sweeps = windows->patch->sweeps;
    for (int64_t row = rows.from, run = 0; row < rows.to; row += run) {
        int64_t positions[SWEEPS];
        for (int64_t axis = LAST, rest = row; axis >= 0; axis--) {
            positions[axis] = rest % sweeps[axis].positions;
            rest /= sweeps[axis].positions;
        }
        run = min_i64(sweeps[LAST].positions - positions[LAST], rows.to - row);
        const uint8_t *volume = tap_source(&sweeps[0], positions[0], 0, windows->x);
        Plane part = plane_from(out, row - rows.from, 0, 1);
        for (int64_t deep = 0; deep < sweeps[1].size; deep++) {
            const uint8_t *sheet = tap_source(&sweeps[1], positions[1], deep, volume);
            for (int64_t down = 0; down < sweeps[2].size; down++) {
                gather_line(windows, tap_source(&sweeps[2], positions[2], down, sheet),
                            (Span){positions[LAST], positions[LAST] + run}, part);
                part = plane_from(part, 0, sweeps[LAST].size * windows->channels, 1);
            }
        }
    }
}
