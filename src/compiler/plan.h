// A plan: one segment of a model, compiled for one set of input shapes. It is immutable and
// counted.
#ifndef TENON_COMPILER_PLAN_H
#define TENON_COMPILER_PLAN_H

#include "runtime/tensor.h"

typedef tenon_session Session;

// A value that lowering asked for and a device gave. It replies to the node's read number `read`.
typedef struct ReadBack {
    int read;
    Tensor *tensor; // on the host
} ReadBack;

// Where a run stands: all that decides its next plan.
typedef struct Position {
    int node;
    Tensor **values;      // by the model's value numbers
    LIST(ReadBack) read_backs; // for `node`
    bool grows;           // outputs may get spare capacity
    bool avoids_sharing_layers;    // an output is an image, which no later layer could read
} Position;

// A tensor that passes between the stages of a plan. The plan's inputs come first.
typedef struct Register {
    Type type;
    Shape shape;
    int value;         // of an input: which of the model's values
    const void *guard; // of an input: the elements that the plan is tied to, or NULL
    bool was_readable; // of an input: whether lowering could have read it
    int last_stage;    // after which it can go; the number of stages if it is a result
    int result;        // the model's value that it becomes, or NO_VALUE
    Pitch pitch;
    int past; // of an output with a pitch: the input whose storage it may share, or NO_REGISTER
    // Of an input. A sequence has a register with its length, and then one for each item.
    tenon_kind kind;
    int length;
    int item; // from 1; 0 for the value itself
} Register;

typedef struct Weight Weight;

// Whether the session's delegate takes a node; see claims.h.
typedef enum Choice { CHOICE_OPEN, CHOICE_DELEGATED, CHOICE_DECLINED, CHOICE_NONE } Choice;

// One partition, compiled.
typedef struct Stage {
    int context;     // in the session's list
    bool is_delegated; // its program is the delegate's, which stands on that context
    Schedule schedule;
    Program *program;
    int *inputs; // registers
    int *outputs;
    tenon_profile_tensor *buffer_shapes;
    int turn; // these three are as in Execution
    int slot;
    bool continues;
} Stage;

enum { NO_REGISTER = -1 };

// A value that the plan gives to the rest of the run: a register, or else a constant.
typedef struct Result {
    int value; // NO_VALUE for the read-back
    int source;
    Tensor *constant;
    tenon_kind kind; // a sequence's items are the results that follow it
    bool is_item;
} Result;

// A decoder's plan is linked from pieces (plan_turns.c), which are plans that never run themselves.
enum { PIECES = 3 };
typedef struct Piece {
    bool is_one;
    bool turns; // it stands for every layer
    int end;
} Piece;

typedef struct Plan {
    atomic_int references;
    Arena arena;
    int start; // nodes
    int end;
    Hash read_backs;
    bool grows;
    bool avoids_large;     // as in Placement; the caller of plan_make sets it
    Choice choice;         // unless it is open, the segment ends at a node with another
    bool has_sequel;       // though it reaches the end, a further plan must write the outputs
    int read_back;          // the read of node `end` that the last result read_backs, or -1
    bool wants_new_peek;   // it would be faster if the segment before it were planned again
    bool has_error_output; // one more result follows all others; see gather_error_output
    LIST(Register) registers;
    int input_count;
    LIST(Stage) stages;
    LIST(Result) results;
    LIST(Weight *) weights;
    uint64_t copied_bytes; // of weights, in programs that cannot share them
    uint64_t run_bytes;    // of its scratch, and of the tensors that it makes, at their most
    Piece piece;
    struct Plan *pieces[PIECES]; // which own the programs and weights of a linked plan
    struct Plan *next;           // in the cache: of the same start, and used less lately
} Plan;

static inline bool plan_reads_back(const Plan *plan) {
    return plan->read_back >= 0;
}

static inline Tensor *position_tensor(const Position *position, const Register *input) {
    Tensor *tensor = position->values[input->value];
    return input->item ? tensor->items.items[input->item - 1] : tensor;
}

static inline bool tensor_is_on_host(const Tensor *tensor) {
    return !tensor->context && tensor->memory;
}

// Whether lowering may look at a tensor's elements.
bool tensor_is_readable(const Tensor *tensor);

Hash position_read_backs(const Position *position);

Register input_register(const Tensor *tensor, int value);
bool input_matches(const Plan *plan, const Register *input, const Tensor *tensor);

typedef struct Progress {
    tenon_progress callback;
    void *user;
} Progress;

// The cached plan, or a new one. Unless `may_wait`, it gives TENON_PENDING while another thread
// plans. The caller releases it.
Status plan_get(Session *session, const Position *position, bool may_wait, Progress progress,
                Plan **plan);
void plan_release(Session *session, Plan *plan);
void plan_cache_clear(Session *session);

// Puts the plan that is likely to follow a run's last into the cache (plan_ahead.c). A failure is
// left for the run that meets it: the guess may be past the memory limit, and never be needed.
void plan_ahead(Session *session, const Plan *plan, bool avoids_sharing_layers);

// Sets `run_bytes`, and fails if no run could afford them.
Status plan_count_bytes(const Session *session, Plan *plan);

// Makes one afresh. The caller holds the session's `planning` lock.
Status plan_make(Session *session, const Position *position, Progress progress, Plan *plan);

// The same for the whole of a model with repeated layers. It fails if they cannot share a plan.
// TENON_PENDING means that a second try will give a faster one.
Status plan_make_by_layers(Session *session, const Position *position, Progress progress,
                          Plan *plan);

#endif
