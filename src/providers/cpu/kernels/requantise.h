// The start of an int8 GEMM's epilogue, if it makes bytes of the sums. One loop does all of that,
// and the interpreter does only what is left.
#ifndef TENON_PROVIDERS_CPU_KERNELS_REQUANTISE_H
#define TENON_PROVIDERS_CPU_KERNELS_REQUANTISE_H

#include "providers/cpu/job.h"

typedef struct Requantiser {
    // A number, or a load that varies only by column. Each may be NULL.
    const Step *addend; // int32
    const Step *scale;
    const Step *bias;
    const Step *lookup;
    Requantising numbers;
    bool is_whole; // nothing is left but the store
    Expression rest;
    int column_axis;
    size_t biases; // scratch, as is the next
    size_t results;
} Requantiser;

// If the epilogue has that start, this returns it and leaves the job only the rest. Call it before
// the epilogue is compiled.
Requantiser *requantiser_match(Job *job, int column_axis);

// Reserves the scratch for regions of this size at most.
void requantiser_reserve(Job *job, Requantiser *requantiser, Extent block);

// Prepares a region's columns. It adds the addend to the numbers from which their sums start, and
// replaces `scales`, which are the GEMM's own or ones, if it has others.
void requantiser_start(const Job *job, const Worker *worker, const Requantiser *requantiser,
                       const Region *region, uint32_t *start, float *scales);

// Finishes a region with those columns.
void requantiser_run(const Job *job, Worker *worker, const Requantiser *requantiser,
                     const Region *region, Plane sums, const float *scales);

#endif
