// Lowers a model's nodes to primitives, from a run's position to the end or to the first node that
// needs a value which only a device has, or that the run does itself.
#ifndef TENON_COMPILER_FRONTEND_LOWER_H
#define TENON_COMPILER_FRONTEND_LOWER_H

#include "compiler/compiler.h"

typedef struct Segment {
    Graph graph;
    Evaluator evaluator;
    Compiler *compiler;
    const Position *position;
    Plan *plan;
    Value *values;     // by the model's value numbers
    LIST(int) known;   // the numbers that have one
    LIST(int) lowered; // the model's nodes, in the order of lowering
    Value read_back;   // what node plan->end asked for, or NULL

    int64_t cache_length; // with run-time extents: of the KV cache in the run at hand

    int node; // in hand
    int reads;
    bool has_jumped;
} Segment;

// Fills the plan's end, read-back and input registers. The caller sets the fields up to `plan`.
Status segment_lower(Segment *segment);

// Its values lie in the compiler, so it must end before the next begins, and before its graph goes.
void segment_end(Segment *segment);

// The primitive for one of the model's values, which is lowered now if it is static.
Value segment_value(Segment *segment, int value);

// Gives a closed sequence its items, which ties the plan to their number and their shapes. It
// leaves any other value as it is.
void segment_open_sequence(Segment *segment, Value sequence);

// Whether the value takes only small steps from constants and from small inputs that the host has.
// `needed` receives those nodes.
bool segment_host_can_compute(Segment *segment, Value value, Values *needed);
TensorInfo segment_input_info(const Segment *segment, int input);

// Ties the plan to the elements that one of its inputs has now. Returns the register's guard, or
// NULL if the plan is tied to that input in another way.
const void *segment_guard(Segment *segment, int input, GuardKind kind);

// Gives the plan a result whose value the host can compute now.
Status segment_add_constant(Segment *segment, Value node, Result result);

// ---- For any walk over the nodes

// As weight_leaf, but the result may have a high rank.
Value lower_initializer(const Compiler *compiler, Graph *graph, int value, bool is_shared);

// Checks the kinds of a node's inputs, and runs its lowering.
void lower_operator(Op *op, const FlatNode *node);

// ---- Reports

// Notes in the compiler's reports where the segment's nodes went (report.c).
Status report_places(Compiler *compiler, const Segment *segment, const Placement *placement);

#endif
