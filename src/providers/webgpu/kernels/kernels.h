// WebGPU's templates, and the kernels that it cuts up in a way of its own.
#ifndef TENON_PROVIDERS_WEBGPU_KERNELS_H
#define TENON_PROVIDERS_WEBGPU_KERNELS_H

#include "gpu/codegen/wgsl.h"
#include "gpu/kernels/kernels.h"

extern const Dialect wgsl_dialect;

// These are as in Provider.
const char *wgsl_declines(const Hardware *hardware, const Node *node);
size_t wgsl_workspace(const Hardware *hardware, const Kernel *kernel, size_t budget);

void wgsl_translate(Job *job);
void translate_product(Job *job);
void translate_attention(Job *job);
size_t product_workspace(const Hardware *hardware, const Kernel *kernel, size_t budget);

#endif
