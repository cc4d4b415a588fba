// CUDA's templates, and the kernels that it cuts up in a way of its own.
#ifndef TENON_PROVIDERS_CUDA_KERNELS_H
#define TENON_PROVIDERS_CUDA_KERNELS_H

#include "gpu/codegen/cuda.h"
#include "gpu/kernels/gemm.h"

enum { STATIC_SHARED_BYTES = 48 * 1024 };

extern const Dialect cuda_dialect;

// Which products may use the tensor cores, whose inputs have 10 bits of mantissa.
typedef enum Cores { CORES_NEVER, CORES_FOR_NARROW, CORES_ALWAYS } Cores;

const char *cuda_kernels_decline(const Hardware *hardware, const Node *node);

// The kernel with its packed weights seen as [..., depth, results], which product_describe wants.
Kernel with_depth_first(const Kernel *kernel);

// Whether it is so shallow or narrow that memory bounds its time. Then one kernel of our own, in
// float32 and with the whole epilogue, is as fast as the tensor cores.
bool product_is_thin(Sizes sizes);

void cuda_translate(Job *job, Cores cores);

#endif
