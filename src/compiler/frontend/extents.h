// Gives a plan run-time extents (ir/extent.h): the length of a decoder's KV cache, or the count
// that NonZero or Compress has read back.
#ifndef TENON_COMPILER_FRONTEND_EXTENTS_H
#define TENON_COMPILER_FRONTEND_EXTENTS_H

#include "compiler/frontend/lower.h"

// The length of the KV cache among the inputs of a run that is at its start; 0 if there is none.
int64_t cache_length(const Compiler *compiler, const Position *position);

// Whether the run stands at a count that could be a run-time extent.
bool is_at_count(const Compiler *compiler, const Position *position);

// Chooses the slack, and makes the plan's first inputs. It comes before any lowering.
void extents_begin(Segment *segment);

// Fails unless the plan that has been lowered can have run-time extents, and notes their range.
Status extents_end(Segment *segment);

// Pads one of the model's inputs if it has grown with the KV cache, as a mask does.
void extents_pad_input(const Segment *segment, Register *input, Axes free_axes, bool is_on_host);

// Whether a node's lowering gives the right result for these inputs, of which some are padded.
bool can_take_padding(const FlatNode *node, const Value *inputs);

// ---- Shape arithmetic (affine.c)

// What an affine read takes the integers in the model's small inputs for.
typedef enum InputUse {
    INPUTS_UNUSED,  // it may not read them
    INPUTS_FIXED,   // the same in every run of the plan
    INPUTS_GUESSED, // lengths that follow the KV cache's, if they are close to it
    INPUTS_LENGTHS
} InputUse;

// Works out a small integer tensor as a function of the slack, and ties the plan to the inputs
// that it reads. False if the tensor is no such function.
bool read_affine(Segment *segment, Value value, InputUse use, Affine *elements);

// The same as a tensor that is made of constants and the slack alone, or NULL.
Value simplify_affine(Segment *segment, Value value, InputUse use);

#endif
