// A session: a model, its contexts, and all that is cached for them.
#ifndef TENON_RUNTIME_SESSION_H
#define TENON_RUNTIME_SESSION_H

#include "compiler/passes.h"
#include "compiler/budget.h"
#include "runtime/error_word.h"
#include "compiler/plan.h"
#include "compiler/frontend/layers.h"

// One of the model's inputs or outputs, with the caller's dimensions put in.
typedef struct Port {
    const char *name;
    int value;
    OnnxType type;
} Port;

typedef struct NodeReport {
    const char *place;
    const char *reason;
    const char **output_names; // made when first asked for
} NodeReport;

typedef struct Verdict {
    Choice choice;
    const char *reason;
} Verdict;

// The streams of one run at a time: one for each of the session's contexts, made on first use.
typedef struct Workspace {
    Stream *streams[MAX_DEVICES];
    Tensor *clean_words[MAX_DEVICES]; // error words that hold 0, or NULL
    struct Workspace *next;
} Workspace;

struct tenon_session {
    atomic_int references; // the caller's, and one for each run
    void *copied_bytes;
    OnnxModel model;
    FlatGraph flat;
    Layers layers;
    Port *inputs;
    int input_count;
    Port *outputs;
    int output_count;
    bool has_fixed_inputs;
    bool skips_passes; // as TENON_PASSES=0 asks
    Budget budget;

    Context *contexts[MAX_DEVICES];
    BufferPool *buffer_pools[MAX_DEVICES]; // NULL for a provider on the host
    int context_count;
    Context *host; // folds the constants
    bool is_strict;
    Context *delegate; // comes before `contexts`, among which is its base; or NULL
    bool hides_base;  // which was not listed, so it is the last and takes no nodes

    atomic_uint draws; // for the random operators
    ForkWatcher forks;

    Mutex planning;               // held while a plan is made, which is slow
    bool shares_layers;             // its layers share a plan
    unsigned plans_without_turns; // in a row
    Verdict *verdicts;            // the delegate's, for each node of the flat graph
    size_t *graph_sizes;          // of the latest plan from each node, to size the next one's table
    Place *places;                // these two are blank between plans
    Value *lowered;               // by value
    Arena graph_arena;            // empty between plans, but it keeps its memory

    Mutex mutex; // guards all below, and is held only briefly
    Arena arena;
    Plan **plans; // by their first node
    Table weights;
    Table reasons;
    NodeReport *reports;
    NodeLabels *labels;
    Workspace *workspaces;
    tenon_session_stats stats;
    tenon_profiler profiler;
    void *profiler_user;
};

static inline bool plan_is_last(const Session *session, const Plan *plan) {
    return plan->end == session->flat.nodes.count && !plan->piece.turns && !plan->has_sequel;
}

// A browser has no delegate, and so is spared the code for one.
static inline bool session_delegates(const Session *session) {
#ifdef __wasm__
    (void)session;
    return false;
#else
    return session->delegate != NULL;
#endif
}

// The context whose program a stage has.
static inline Context *stage_owner(const Session *session, const Stage *stage) {
    return stage->is_delegated ? session->delegate : session->contexts[stage->context];
}

// Fails if the session can no longer run: a fork has left its GPU behind, or its weights are lost.
Status session_check(const Session *session);

// Fills in `contexts`, `buffer_pools` and `host` (session_contexts.c).
Status session_open_contexts(Session *session, const tenon_session_options *options);

// The weight's form on a context, made if no plan has it yet (weights.c). The caller plans.
Status weight_acquire(Session *session, Context *context, Evaluator *evaluator, Value node,
                      Weight **weight, Memory **memory);
// The same for each turn of the repeated layers, given the weight in the first.
Status weight_acquire_turns(Session *session, Context *context, Evaluator *evaluator, Value node,
                            Weight **weight, Memory *const **memories);

// An initializer as a primitive. In the layer that takes turns, one that differs between them has
// elements that cannot be read, so that no plan can come to depend on them.
Value weight_leaf(const Session *session, Graph *graph, int value, bool is_in_turns);

void weight_release(Session *session, Weight *weight);

// The tensor for each of the model's inputs, checked and put into `values` (bindings.c).
Status bind_inputs(const Session *session, const tenon_binding *inputs, size_t count,
                   bool allows_shapes, Tensor **values);

// Gives the flat graph's `draws` its words, as src/ops/tensor/random.c reads them; new ones if `is_fresh`.
Status bind_draws(Session *session, bool is_fresh, Tensor **values);

// The position among the session's outputs that a binding means.
Status bind_output(const Session *session, const tenon_binding *outputs, size_t index, int *port);

#endif
