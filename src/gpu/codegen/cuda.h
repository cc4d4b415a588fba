// Prints a shader's form as CUDA C++, for NVRTC with the option that makes all code device code.
//
// The kernel `run` takes one struct: a pointer for each of the form's buffers, and then the words
// that are not constants. The template supplies that struct's member
// `void run(u32 group, u32 thread) const`, and may call the library in cuda/.
#ifndef TENON_GPU_CODEGEN_CUDA_H
#define TENON_GPU_CODEGEN_CUDA_H

#include "gpu/codegen/shader.h"

// Which words stay arguments. Where sizes never vary the rest become constants, since dividing by
// a constant is several times cheaper. Offsets never do, so that like layers share a kernel.
void cuda_find_arguments(const Shader *shader, bool *is_argument);

// Of all that decides the text.
Hash cuda_hash(const Shader *shader, const bool *is_argument);
Status cuda_print(const Shader *shader, const bool *is_argument, Text *text);

const char *cuda_scalar(Type type); // what holds one value: "f32", "i64"

#endif
