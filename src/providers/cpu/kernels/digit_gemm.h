// Floats times 8-bit weights, by the int8 GEMM. Each row is scaled to whole numbers of 24 bits,
// whose three bytes are rows of their own. That is as precise as float32, beside the row's largest
// element.
#ifndef TENON_PROVIDERS_CPU_KERNELS_DIGIT_GEMM_H
#define TENON_PROVIDERS_CPU_KERNELS_DIGIT_GEMM_H

#include "providers/cpu/job.h"

// Input 1 has a matrix for each direction of a recurrence, as bytes [panel, K / 4, column, 4]. The
// parameters are float32 [direction, DIGIT_FACTS, column].
enum { DIGIT_SCALE, DIGIT_ZERO_POINT, DIGIT_SUM, DIGIT_FACTS };
Packing pack_digit_gemm(const Isa *isa, const Node *node);

typedef struct DigitPlan {
    int64_t k;
    int64_t padded_k;
    int64_t columns;
    int64_t piece; // the columns of one GEMM
    size_t start;  // from here on, scratch
    size_t digits;
    size_t spare;
    size_t steps;
    size_t sums;
} DigitPlan;

DigitPlan digit_gemm_plan(Job *job, Extent most, int64_t k);

// One matrix, in one worker's hands.
typedef struct DigitGemm {
    const Isa *isa;
    const DigitPlan *plan;
    const Worker *worker;
    const int8_t *weights;
    const float *facts[DIGIT_FACTS];
} DigitGemm;

DigitGemm digit_gemm_start(const Job *job, const Worker *worker, const DigitPlan *plan,
                           int64_t matrix);

// out += x * weights. Going backwards every other time finds some of the weights in the cache.
void digit_gemm_run(const DigitGemm *gemm, Plane out, Plane x, int64_t rows, bool is_backwards);

#endif
