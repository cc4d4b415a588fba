// Finds the types and shapes that a model leaves out for its outputs.
#ifndef TENON_COMPILER_INFER_H
#define TENON_COMPILER_INFER_H

#include "compiler/compiler.h"

// Whether it lacks the type, the rank, or both the size and the name of a dimension.
bool type_is_incomplete(const OnnxType *type);

// A value that a run may give, and what it must be.
typedef struct DeclaredInput {
    int value;
    const OnnxType *type;
} DeclaredInput;

// Adds to `outputs`, one for each of the flat graph's results, what holds in every run. It cannot
// fail, but may find nothing, and may change this thread's message. Any thread may call it at any
// time.
void infer_outputs(const Compiler *compiler, const DeclaredInput *inputs, int input_count,
                   OnnxType *outputs);

#endif
