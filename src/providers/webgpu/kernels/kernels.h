// WebGPU's templates, and the kernels that it cuts up in a way of its own.
#ifndef TENON_PROVIDERS_WEBGPU_KERNELS_H
#define TENON_PROVIDERS_WEBGPU_KERNELS_H

#include "gpu/codegen/wgsl.h"
#include "gpu/device.h"

extern const Dialect wgsl_dialect;

// As Provider.declines.
const char *web_declines(const Device *device, const Node *node);

// As kernels_pack, but with matrix units it also chooses GEMM_INT8, whose inputs are the left
// matrix, the weights [groups, K, N], the left one's zero point, and [2, N] of the weights' zero
// points and the scales. Weights are int8 only if their zero points are all 0.
enum { INPUT_LEFT_ZERO = 2, INPUT_PARAMETERS };
Packing web_pack(const Device *device, const Node *node);

void translate_gemm(Job *job);
void translate_attention(Job *job);
size_t gemm_workspace(const Hardware *hardware, const Kernel *kernel, size_t budget);

#endif
