// Prints a shader's form as WGSL.
//
// Binding 0 holds the uniforms, and binding i + 1 the form's buffer i. The template supplies
// `fn run(group: u32, thread: u32)`, and may call the library in wgsl/, whose functions are named
// CLASS_FUNCTION (f32_exp) and TYPE_decode, TYPE_encode and TYPE_wrap.
#ifndef TENON_GPU_CODEGEN_WGSL_H
#define TENON_GPU_CODEGEN_WGSL_H

#include "gpu/codegen/shader.h"

// Workgroups fill rows of this many, since one axis holds only 65,535.
enum { GRID_WIDTH = 32768 };

Status wgsl_print(const Form *form, Text *text);

const char *wgsl_class(Type type);  // the prefix of its functions: "f32", "i64"
const char *wgsl_scalar(Type type); // what holds one element: "f32", "vec2u"

// Appends what `text` calls of the library, with the codecs of these types (wgsl_library.c).
// Bit i of `types` stands for type i.
Status wgsl_link(Text *text, uint32_t types);

#endif
