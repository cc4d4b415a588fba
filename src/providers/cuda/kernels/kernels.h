// CUDA's templates, and the kernels that it cuts up in a way of its own.
#ifndef TENON_PROVIDERS_CUDA_KERNELS_H
#define TENON_PROVIDERS_CUDA_KERNELS_H

#include "gpu/codegen/cuda.h"
#include "gpu/kernels/gemm.h"
#include "gpu/program.h"

enum { WARP = 32, STATIC_SHARED_BYTES = 48 * 1024 };

extern const Dialect cuda_dialect;

// As Provider.declines.
const char *cuda_declines(const Device *device, const Node *node);

// For a GEMM of this type. Their operands have 10 bits of mantissa.
bool may_use_tensor_cores(const Hardware *hardware, Type type);

// Whether K or N is so small that memory bounds the GEMM's time. Then one kernel of our own, in
// float32 and with the whole epilogue, is as fast as the tensor cores.
bool gemm_is_thin(Sizes sizes);

// Gives a template the GEMM's sizes, its tiles in each direction, and gemm_places.cu.
void shader_gemm(Shader *shader, const Gemm *gemm, int64_t across, int64_t down);

// ---- direct_gemm.c

bool has_int8_tensor_cores(const Capabilities *capabilities);

// As KernelCompiler.pack.
Packing cuda_pack(const Device *device, const Node *node);

// As gemm_describe, for the operands as CUDA packs them.
Gemm cuda_gemm_describe(const Hardware *hardware, const Kernel *kernel);

bool is_direct_gemm(const Hardware *hardware, const Kernel *kernel, const Gemm *gemm);
void translate_direct_gemm(Job *job, const Gemm *gemm);

#endif
