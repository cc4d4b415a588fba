// What Winograd's convolutions of images (winograd.c) and of sequences (winograd_1d.c) share.
#ifndef TENON_PROVIDERS_CPU_KERNELS_WINOGRAD_H
#define TENON_PROVIDERS_CPU_KERNELS_WINOGRAD_H

#include "providers/cpu/kernels/patch.h"

enum { CHANNEL_STEP = 16 };

// Whether a convolution's weights may grow by so many elements: by the size of its images.
bool winograd_may_grow(const Node *node, double growth);

// Whether some output channel has only zeros at one tap and not at another, as masked and
// hand-made filters do. The pixel under that tap would leave its rounding error in the result.
bool ignores_a_tap(Value weights);

// Panels that have the weights of the points, and then the plain ones. `shares` is [point, tap].
Value pack_points(const Isa *isa, const Node *node, Value shares);

// Puts those of `results` that are finite in place of the direct sums.
void keep_finite(Plane sums, Plane results, Extent extent);

// Takes results through the epilogue. It may read each of their rows on to the end of a vector.
void finish_results(const Job *job, Worker *worker, const Region *region, Plane results);

Value pack_winograd_1d(const Isa *isa, const Node *node); // NULL if it would not pay
bool plan_winograd_1d(Job *job);

#endif
