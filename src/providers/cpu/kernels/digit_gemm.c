// See digit_gemm.h.
#include "providers/cpu/kernels/digit_gemm.h"

#include <math.h>

enum {
    DIGITS = 3,
    RADIX = 256,
    MIDDLE = RADIX / 2,
    MIDDLES = 0x808080, // a digit is stored with MIDDLE added
    LARGEST = 0x7F0000,
    PIECE_BYTES = 128 * 1024,
    CHUNK = 8 // a loop of fixed length becomes vector code
};

// A row is its whole numbers times `size`.
typedef struct RowStep {
    float size;
    float total; // of the whole numbers
} RowStep;

DigitPlan digit_gemm_plan(Job *job, Extent most, int64_t k) {
    const Isa *isa = job->isa;
    int64_t rows = round_up(DIGITS * most.rows, isa->int8->row_step);
    DigitPlan plan = {.k = k, .padded_k = round_up(k, isa->int8->k_step), .columns = most.columns};
    plan.piece = even_piece(most.columns, PIECE_BYTES / max_i64(k, 4 * rows), isa->panel_columns);
    plan.start = job_reserve(job, round_up(most.columns, isa->panel_columns), sizeof(int32_t));
    plan.digits = job_reserve(job, rows, plan.padded_k);
    plan.spare = job_reserve(job, rows, 2 * plan.padded_k);
    plan.steps = job_reserve(job, most.rows, sizeof(RowStep));
    plan.sums = job_reserve(job, rows * plan.piece, sizeof(int32_t));
    return plan;
}

DigitGemm digit_gemm_start(const Job *job, const Worker *worker, const DigitPlan *plan,
                           int64_t matrix) {
    int64_t columns = round_up(plan->columns, job->isa->panel_columns);
    DigitGemm gemm = {.isa = job->isa, .plan = plan, .worker = worker};
    gemm.weights = element_at(input_start(job, worker, 1), matrix * columns, plan->padded_k);
    for (int fact = 0; fact < DIGIT_FACTS; fact++) {
        gemm.facts[fact] = element_at(input_start(job, worker, INPUT_PARAMETERS),
                                      ((matrix * DIGIT_FACTS) + fact) * columns, sizeof(float));
    }
    int32_t *start = scratch_at(worker, plan->start);
    for (int64_t at = 0; at < columns; at++) {
        start[at] = (job->isa->int8->centre - MIDDLE) * (int32_t)gemm.facts[DIGIT_SUM][at];
    }
    return gemm;
}

// A row that is not finite gets a step that is not either, which spoils all its results.
static RowStep split_row(const DigitGemm *gemm, float *x, uint8_t *digits) {
    const Isa *isa = gemm->isa;
    int64_t k = gemm->plan->k;
    int64_t stride = gemm->plan->padded_k;
    float ends[2];
    Mapping fold = {.out = dense_plane(ends, 0), .in = {dense_plane(x, 0)}, .extent = {1, k}};
    isa->row_folds[MAP_MAX](&fold);
    fold.out.data = ends + 1;
    isa->row_folds[MAP_MIN](&fold);
    float largest = ends[0] > -ends[1] ? ends[0] : -ends[1];
    if (!isfinite(largest) || largest == 0) {
        return (RowStep){largest * 0, 0};
    }
    double factor = LARGEST / (double)largest;
    int64_t total = 0;
    for (int64_t at = 0; at < k; at++) {
        int32_t whole = (int32_t)((x[at] * factor) + (MIDDLES + 0.5));
        digits[at] = (uint8_t)whole;
        digits[stride + at] = (uint8_t)(whole >> 8);
        digits[(2 * stride) + at] = (uint8_t)(whole >> 16);
        total += whole - MIDDLES;
    }
    return (RowStep){largest / LARGEST, (float)total};
}

// `count` is a multiple of CHUNK, as a layer of block-quantised weights is.
static void add_row(const DigitGemm *gemm, float *restrict out, const int32_t *restrict sums,
                    RowStep step, int64_t column, int64_t count) {
    int64_t stride = gemm->plan->piece;
    const float *restrict scales = gemm->facts[DIGIT_SCALE] + column;
    const float *restrict zero_points = gemm->facts[DIGIT_ZERO_POINT] + column;
    for (int64_t at = 0; at < count / CHUNK * CHUNK; at++) {
        float high = ((float)sums[(2 * stride) + at] * RADIX) + (float)sums[stride + at];
        float whole = (high * RADIX) + (float)sums[at] - (zero_points[at] * step.total);
        out[at] += whole * step.size * scales[at];
    }
}

void digit_gemm_run(const DigitGemm *gemm, Plane out, Plane x, int64_t rows, bool is_backwards) {
    const DigitPlan *plan = gemm->plan;
    uint8_t *digits = scratch_at(gemm->worker, plan->digits);
    RowStep *steps = scratch_at(gemm->worker, plan->steps);
    for (int64_t row = 0; row < rows; row++) {
        steps[row] = split_row(gemm, plane_from(x, row, 0, sizeof(float)).data,
                               digits + (row * DIGITS * plan->padded_k));
    }
    int64_t pieces = ceil_div(plan->columns, plan->piece);
    for (int64_t piece = 0; piece < pieces; piece++) {
        int64_t column = (is_backwards ? pieces - 1 - piece : piece) * plan->piece;
        Int8Block block = {.extent = {DIGITS * rows, min_i64(plan->piece, plan->columns - column)},
                           .k_count = plan->padded_k,
                           .k_padding = plan->padded_k - plan->k,
                           .a = digits,
                           .a_stride = plan->padded_k,
                           .spare = scratch_at(gemm->worker, plan->spare),
                           .b = gemm->weights + (column * plan->padded_k),
                           .largest_weight = MIDDLE,
                           .start = (int32_t *)scratch_at(gemm->worker, plan->start) + column,
                           .out = scratch_at(gemm->worker, plan->sums),
                           .out_stride = plan->piece};
        gemm->isa->int8->gemm(&block);
        for (int64_t row = 0; row < rows; row++) {
            add_row(gemm, plane_from(out, row, column, sizeof(float)).data,
                    block.out + (row * DIGITS * plan->piece), steps[row], column,
                    block.extent.columns);
        }
    }
}
