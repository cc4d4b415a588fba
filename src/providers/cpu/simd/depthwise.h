// The micro-kernels of a DepthwiseLine. Each keeps a run of positions in registers, for one vector
// of channels, so that a pixel is loaded once for all the windows of the run that cover it.
#ifndef TENON_PROVIDERS_CPU_SIMD_DEPTHWISE_H
#define TENON_PROVIDERS_CPU_SIMD_DEPTHWISE_H

#include "providers/cpu/simd/convert.h"
#include "providers/cpu/simd/gemm.h"

typedef struct DepthwiseRun {
    int64_t position;
    int64_t length;
    uint32_t inside; // a bit for each pixel of a line, which is clear for padding
    int64_t channel;
    int64_t lanes;
} DepthwiseRun;

#define EACH_POSITION UNROLLED for (int at = 0; at < DEPTHWISE_RUN; at++)

ALWAYS_INLINE void finish_run(const DepthwiseLine *line, DepthwiseRun run,
                              Vector sums[DEPTHWISE_RUN][PANEL_VECTORS]) {
    float *out = line->out + run.position * line->out_stride + run.channel;
    Finish finish = line->finish;
    if (finish.residual) {
        EACH_POSITION {
            int64_t row = run.position + min_i64(at, run.length - 1);
            sums[at][0] +=
                load_some(finish.residual + row * finish.residual_stride + run.channel, run.lanes);
        }
        finish.residual = NULL;
    }
    finish_sums(&finish, 0, run.channel, sums, DEPTHWISE_RUN, 1, run.lanes);
    EACH_POSITION {
        if (at < run.length) {
            store_some(out, sums[at][0], run.lanes);
            out += line->out_stride;
            KEEP_STEPPING(out);
        }
    }
}

ALWAYS_INLINE void depthwise_run(const DepthwiseLine *line, DepthwiseRun run, int width,
                                 int stride) {
    Vector sums[DEPTHWISE_RUN][PANEL_VECTORS];
    EACH_POSITION {
        sums[at][0] = (Vector){0};
    }
    const float *b = line->weights + run.channel / PANEL * line->panel_stride + run.channel % PANEL;
    int64_t start = (run.position * stride - line->pixels.from) * line->pixel_stride + run.channel;
    for (int64_t left = line->lines; left > 0; left--, start += line->line_stride) {
        Vector weights[WIDEST_DEPTHWISE];
        UNROLLED for (int tap = 0; tap < width; tap++, b += PANEL) {
            weights[tap] = load(b);
        }
        intptr_t offset = (intptr_t)start;
        _Pragma("GCC unroll 32") for (int i = 0; i < (DEPTHWISE_RUN - 1) * stride + width; i++) {
            if (run.inside >> i & 1) {
                Vector x = load_some((const float *)line->x + offset, run.lanes);
                EACH_POSITION {
                    int tap = i - at * stride;
                    if (tap >= 0 && tap < width) {
                        sums[at][0] = accumulate(sums[at][0], x, weights[tap]);
                    }
                }
            }
            offset += (intptr_t)line->pixel_stride;
            KEEP_STEPPING(offset);
        }
    }
    finish_run(line, run, sums);
}

// A window has so few taps that float32 holds their sum exactly, and one instruction adds each.
ALWAYS_INLINE void byte_run(const DepthwiseLine *line, DepthwiseRun run, int width, int stride) {
    Vector sums[DEPTHWISE_RUN];
    EACH_POSITION {
        sums[at] = (Vector){0};
    }
    const float *b = line->weights + run.channel;
    int64_t start = (run.position * stride - line->pixels.from) * line->pixel_stride + run.channel;
    for (int64_t left = line->lines; left > 0; left--, start += line->line_stride) {
        Vector weights[WIDEST_DEPTHWISE];
        UNROLLED for (int tap = 0; tap < width; tap++, b += line->panel_stride) {
            weights[tap] = __builtin_convertvector((Ints)load(b), Vector);
        }
        intptr_t offset = (intptr_t)start;
        _Pragma("GCC unroll 32") for (int i = 0; i < (DEPTHWISE_RUN - 1) * stride + width; i++) {
            if (run.inside >> i & 1) {
                Ints centred =
                    (Ints)widen_bytes((const uint8_t *)line->x + offset) - line->zero_point;
                Vector x = __builtin_convertvector(centred, Vector);
                EACH_POSITION {
                    int tap = i - at * stride;
                    if (tap >= 0 && tap < width) {
                        sums[at] = accumulate(sums[at], x, weights[tap]);
                    }
                }
            }
            offset += (intptr_t)line->pixel_stride;
            KEEP_STEPPING(offset);
        }
    }
    Words first = (Words)load(line->start + run.channel);
    EACH_POSITION {
        if (at < run.length) {
            store(line->out + (run.position + at) * line->out_stride + run.channel,
                  (Vector)((Words) __builtin_convertvector(sums[at], Ints) + first));
        }
    }
}

// The bits below `count`, of 32.
ALWAYS_INLINE uint32_t bits_below(int64_t count) {
    return count >= 32 ? UINT32_MAX : (1U << max_i64(count, 0)) - 1;
}

ALWAYS_INLINE void depthwise_runs(const DepthwiseLine *shared, int width, int stride,
                                  bool reads_bytes) {
    const DepthwiseLine line = *shared;
    for (int64_t position = 0; position < line.extent.rows; position += DEPTHWISE_RUN) {
        DepthwiseRun run = {.position = position,
                            .length = min_i64(line.extent.rows - position, DEPTHWISE_RUN),
                            .inside = bits_below(line.pixels.to - position * stride) &
                                      ~bits_below(line.pixels.from - position * stride),
                            .lanes = LANES};
        if (reads_bytes) { // the last vector overlaps the one before
            for (int64_t next = 0; next < line.extent.columns; next += LANES) {
                run.channel = min_i64(next, line.extent.columns - LANES);
                byte_run(&line, run, width, stride);
            }
            continue;
        }
        for (; run.channel + LANES <= line.extent.columns; run.channel += LANES) {
            depthwise_run(&line, run, width, stride);
        }
        run.lanes = line.extent.columns - run.channel;
        if (run.lanes > 0) {
            depthwise_run(&line, run, width, stride);
        }
    }
}

#define DEFINE_DEPTHWISE(width, stride)                                                            \
    static void depthwise_##width##_##stride(const DepthwiseLine *line) {                          \
        depthwise_runs(line, width, stride, false);                                                \
    }
#define LIST_DEPTHWISE(width, stride) [width][stride] = depthwise_##width##_##stride,
#define FOR_DEPTHWISE(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1)

FOR_DEPTHWISE(DEFINE_DEPTHWISE)

#if LANES > 4
#define DEFINE_BYTE_DEPTHWISE(width, stride)                                                       \
    static void byte_depthwise_##width##_##stride(const DepthwiseLine *line) {                     \
        depthwise_runs(line, width, stride, true);                                                 \
    }
#define LIST_BYTE_DEPTHWISE(width, stride) [width][stride] = byte_depthwise_##width##_##stride,
FOR_DEPTHWISE(DEFINE_BYTE_DEPTHWISE)
#endif

#endif
