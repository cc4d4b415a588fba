// The compiler: from a model and the shapes of its inputs to a plan. It runs nothing but constants,
// and knows neither sessions nor runs. One thread uses it at a time.
#ifndef TENON_COMPILER_COMPILER_H
#define TENON_COMPILER_COMPILER_H

#include "compiler/budget.h"
#include "compiler/dump.h"
#include "compiler/frontend/layers.h"
#include "compiler/plan.h"

// The devices that plans are made for.
typedef struct Target {
    Device *devices[MAX_DEVICES]; // best first
    int device_count;
    Device *host;      // computes the constants
    Device *delegate;  // takes its nodes before the devices do; or NULL
    int delegate_base; // the number of the device whose memory the delegate uses
    bool hides_base;   // the base was not asked for, so it is the last device and takes no nodes
    bool is_strict;    // no node may fall back to a later device
} Target;

// Keeps the weights' forms on the devices, for as long as any plan may run.
typedef struct WeightStore {
    // The memory of a folded node on device number `device`. It is made if it is new.
    Status (*get)(void *user, int device, Evaluator *evaluator, Value node, Memory **memory);
    void *user;
} WeightStore;

// Where one of the model's nodes went in its latest plan. Any thread may read it.
typedef struct NodeReport {
    _Atomic(const char *) place;  // a provider's name, or "host"; NULL if it was never planned
    _Atomic(const char *) reason; // why earlier providers declined it, or NULL
} NodeReport;

// Whether the delegate takes one node, and if not, why.
typedef struct Verdict {
    Choice choice;
    const char *reason;
} Verdict;

// Memory that serves one plan after another, so that a short segment of a long model is quick to
// plan. All but `graph_sizes` is blank between plans.
typedef struct PlanningMemory {
    Arena graph_arena;
    size_t *graph_sizes; // of the latest plan from each node, to size the next one's table
    Place *places;
    Value *lowered; // by value
} PlanningMemory;

typedef struct Compiler {
    // The caller sets these.
    FlatGraph *flat;
    const Budget *budget;
    Target target;
    WeightStore weights;
    bool has_fixed_inputs;
    Dump dump;

    bool skips_passes;         // as TENON_PASSES=0 asks
    bool has_met_oversized;    // as in Graph, during the latest plan
    Layers layers;             // those that can share a plan on this target
    unsigned unshared_plans;   // in a row, in which they did not
    int64_t planned_length;    // of the KV cache in the latest plan
    unsigned *extent_failures; // by the first node of a plan
    Table layer_weights;       // by hash and device: the memory of a weight in each layer
    Verdict *verdicts;         // by node, if there is a delegate
    NodeReport *reports;       // by the number of the model's node
    Table reasons;
    PlanningMemory memory;
    Arena arena;
} Compiler;

Status compiler_init(Compiler *compiler);
void compiler_free(Compiler *compiler); // also takes a zeroed one

// For the child of a fork, in which the thread that was making a plan is gone. It allocates
// nothing.
void compiler_forget_plan(Compiler *compiler);

// The plan for the segment that starts at the position. The caller releases it.
Status compile_plan(Compiler *compiler, const Position *position, Progress progress, Plan **plan);

// A browser has no delegate, and so is spared the code for one.
static inline bool compiler_delegates(const Compiler *compiler) {
#ifdef __wasm__
    (void)compiler;
    return false;
#else
    return compiler->target.delegate != NULL;
#endif
}

// With a delegate, the progress of plans counts shares of the model's nodes, and one for the end.
enum { SHARES_PER_NODE = 1000 };
static inline size_t total_shares(const Compiler *compiler) {
    return (size_t)compiler->flat->nodes.count * SHARES_PER_NODE + 1;
}

// ---- The ways in which compile_plan fills an empty plan

Status plan_segment(Compiler *compiler, const Position *position, Progress progress, Plan *plan);

// For the whole of a model with repeated layers. It fails if they cannot share a plan.
// TENON_PENDING means that a second try will give a faster one.
Status plan_by_layers(Compiler *compiler, const Position *position, Progress progress, Plan *plan);

// For the next subgraph, whether the delegate takes it or not.
Status plan_with_delegate(Compiler *compiler, const Position *position, Progress progress,
                          Plan *plan);

#endif
