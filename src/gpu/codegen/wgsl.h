// WGSL, for the printer. Binding 0 holds the uniforms, and binding i + 1 the shader's buffer i.
#ifndef TENON_GPU_CODEGEN_WGSL_H
#define TENON_GPU_CODEGEN_WGSL_H

#include "gpu/codegen/printer.h"

// Workgroups fill rows of this many, since one axis holds only 65,535. The entry point knows it
// too.
enum { GRID_WIDTH = 32768 };

extern const Language wgsl_language;

#endif
