// The discrete Fourier transform of any length.
#ifndef TENON_OPS_TENSOR_FOURIER_H
#define TENON_OPS_TENSOR_FOURIER_H

#include "ops/op.h"

// Keeps the tables of a transform within what lowering makes on the host.
enum { MAX_TRANSFORM = 1 << 22 };

// y[k] = the sum over n of x[n] * exp(sign * 2 pi i * n * k / length), for k below `bins`.
typedef struct Fourier {
    int64_t length;
    int sign;
    int64_t bins;
    int parts; // 1 for the real part alone, 2 for both
} Fourier;

// From [rows, at most `length` samples, 1 or 2 parts] to [rows, bins, parts].
Value fourier(Op *op, Value x, Fourier how);

#endif
