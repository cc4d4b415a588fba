// Expands the template that converts between an element type's stored code and its value.
#ifndef TENON_GPU_CODEGEN_CODEC_H
#define TENON_GPU_CODEGEN_CODEC_H

#include "base/memory.h"
#include "base/types.h"
#include "gpu/codegen/template.h"

// `scalar` is the language's name for what holds one value.
Status codec_expand(Text *text, const char *source, Type type, const char *scalar);

#endif
