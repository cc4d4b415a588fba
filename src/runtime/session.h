// A session: a model, its contexts, its compiler, and what is kept from one run to the next.
#ifndef TENON_RUNTIME_SESSION_H
#define TENON_RUNTIME_SESSION_H

#include "compiler/compiler.h"
#include "runtime/error_word.h"

typedef tenon_session Session;

// One of the model's inputs or outputs, with the caller's dimensions put in.
typedef struct Port {
    const char *name;
    int value;
    OnnxType type;
} Port;

typedef struct Ports {
    Port *items;
    int count;
} Ports;

typedef struct Model {
    void *copied_bytes;
    OnnxModel onnx;
    FlatGraph flat;
    Ports inputs;
    Ports overridable;
    Ports outputs;
    OnnxType *inferred; // the outputs' types, completed; NULL until one that needs it is asked for
    const char ***output_names; // by the number of a node; each list is made when first asked for
} Model;

// The counterparts of the compiler's Target.
typedef struct Contexts {
    Context *items[MAX_DEVICES];
    BufferPool *pools[MAX_DEVICES]; // NULL for a provider on the host
    int count;
    Context *host;
    Context *delegate;
    bool hides_base;
} Contexts;

typedef struct Weights {
    Table table; // by hash and device
    uint64_t bytes;
} Weights;

typedef struct PlanCache {
    Mutex planning;            // held while a plan is made, which is slow. It guards the compiler.
    Table buckets;             // of CachedPlan; see plan_cache.c
    struct Start *starts;      // by the first node of a plan
    struct CachedPlan *newest; // by their latest use
    struct CachedPlan *oldest;
    uint64_t host_bytes;
    uint64_t copied_bytes;
    uint64_t plans_made;
    unsigned evictions;
} PlanCache;

// The streams of one run at a time: one for each of the session's contexts, made on first use.
typedef struct Workspace {
    Stream *streams[MAX_DEVICES];
    Tensor *clean_words[MAX_DEVICES]; // error words that hold 0, or NULL
    struct Workspace *next;
} Workspace;

// What the runs of a session share.
typedef struct Executor {
    Workspace *workspaces; // that no run is using
    NodeLabels *labels;
    atomic_uint draws;         // counts the segments, for the random operators
    tenon_session_stats stats; // of the latest run
    tenon_profiler profiler;
    void *profiler_user;
} Executor;

struct tenon_session {
    atomic_int references; // the caller's, and one for each run
    Model model;
    Budget budget;
    Contexts contexts;
    Compiler compiler;
    ForkWatcher forks;

    Mutex mutex; // guards all below, and is held only briefly
    Arena arena;
    Weights weights;
    PlanCache cache;
    Executor executor;
};

// `options` are of this version's size.
Status session_create(OnnxSource source, const tenon_session_options *options, Session **session);
void session_release(Session *session);

// Fails if the session can no longer run: a fork has left its GPU behind, or its weights are lost.
Status session_check(const Session *session);

// An output's declared type, with what the model leaves out inferred as far as it can be.
const OnnxType *session_output_type(Session *session, int index);

// Makes the plans for a run whose inputs may be mere shapes (prepare.c).
Status session_prepare(Session *session, const tenon_run_options *options, Progress progress);

// ---- Contexts (session_contexts.c)

Status contexts_open(Contexts *contexts, const tenon_session_options *options);
void contexts_close(Contexts *contexts);
Target contexts_target(const Contexts *contexts, bool is_strict);

// ---- Weights (weights.c)

WeightStore weights_store(Session *session);
void weights_free(Weights *weights);

// ---- Plans (plan_cache.c)

// The cached plan, or a new one. Unless `may_wait`, it gives TENON_PENDING while another thread
// plans. The caller releases it.
Status plan_get(Session *session, const Position *position, bool may_wait, Progress progress,
                Plan **plan);
Plan *plan_find(Session *session, const Position *position); // only a cached one, or NULL
Status plan_cache_init(Session *session);
void plan_cache_clear(Session *session);

// ---- Inputs and outputs (bindings.c)

// Checks the tensor for each of the model's inputs and puts it into `values`, with its strings
// numbered in `strings`. That table is zeroed, and the caller frees it. `start` receives the
// position at the start of the model.
Status bind_inputs(const Session *session, const tenon_binding *inputs, size_t count,
                   bool allows_shapes, Tensor **values, StringTable *strings, Position *start);

// Gives the flat graph's `draws` its words, as src/ops/tensor/random.c reads them; new ones if
// `is_fresh`.
Status bind_draws(Session *session, bool is_fresh, Tensor **values);

// The position among the session's outputs that a binding means.
Status bind_output(const Session *session, const tenon_binding *outputs, size_t index, int *port);

void values_release(const Session *session, Tensor **values);

static inline Tensor *input_tensor(Tensor *const *values, const Register *input) {
    Tensor *tensor = values[input->value];
    return input->item ? tensor->items.items[input->item - 1] : tensor;
}

#endif
