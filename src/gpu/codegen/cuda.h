// CUDA C++, for the printer. NVRTC compiles it with the option that makes all code device code.
//
// The kernel `run` takes one struct: a pointer for each of the shader's buffers, and then the words
// that are not constants. A template's functions are members of that struct. One that is written
// for CUDA alone supplies `void run(u32 group, u32 thread) const`, and may call all of library.cu.
#ifndef TENON_GPU_CODEGEN_CUDA_H
#define TENON_GPU_CODEGEN_CUDA_H

#include "gpu/codegen/printer.h"

extern const Language cuda_language;

// As ShaderBackend.choose_arguments. Where sizes never vary, most words become constants, since
// dividing by a constant is several times cheaper. Offsets never do, so that like layers share a
// kernel.
Hash cuda_choose_arguments(const Shader *shader, bool *is_argument);

#endif
