// A model's initializers as primitives, and their memory in a schedule.
#ifndef TENON_COMPILER_FRONTEND_WEIGHTS_H
#define TENON_COMPILER_FRONTEND_WEIGHTS_H

#include "compiler/frontend/lower.h"

// An initializer as a primitive. In a plan that `is_shared` by the layers, the elements of one that
// differs between the layers cannot be read, so that the plan cannot come to depend on them.
Value weight_leaf(const Compiler *compiler, Graph *graph, int value, bool is_shared);

// Gives a weight's buffer its memory on a device. In a shared plan it gets that of every layer.
Status weight_bind(Segment *segment, int device, Value node, Buffer *buffer);

#endif
