// A plan: one segment of a model, compiled for one set of input shapes. It is immutable and
// counted. It is what the compiler gives, and what the executor runs.
#ifndef TENON_COMPILER_PLAN_H
#define TENON_COMPILER_PLAN_H

#include <stdatomic.h>
#include <string.h>

#include "compiler/budget.h"
#include "compiler/evaluate.h"
#include "compiler/partition/place.h"

// The stored size of one axis, where that is more than the tensor shows; see frontend/kv_cache.h.
typedef struct Pitch {
    int axis;
    int64_t capacity; // 0 for a dense tensor
} Pitch;

static inline Shape stored_shape(Shape shape, Pitch pitch) {
    if (pitch.capacity) {
        shape.dims[pitch.axis] = pitch.capacity;
    }
    return shape;
}

// ---- What a plan is made from

// All that the compiler may know of a tensor, a sequence or an absent optional.
typedef struct TensorInfo {
    tenon_kind kind;
    Type type;
    Shape shape;
    Pitch pitch;
    int length;         // of a sequence
    const void *data;   // the elements, if the host has them
    bool is_shape_only; // it stands for a tensor whose elements only a run will bring
    bool is_constant;   // a result of shape arithmetic, on its way to a later segment
} TensorInfo;

static inline size_t info_bytes(const TensorInfo *info) {
    return type_bytes(info->type, shape_count(&info->shape));
}

// Whether lowering may look at the elements.
static inline bool info_is_readable(const TensorInfo *info) {
    return info->data && shape_count(&info->shape) <= SMALL_VALUE;
}

// A value that lowering asked for, and that has come back from a device.
typedef struct ReadBack {
    int read; // which of the node's reads asked for it
    void *data;
    size_t bytes;
} ReadBack;

// Where a run stands: all that decides its next plan.
typedef struct Position {
    int node;
    // Describes one of the model's values, or a sequence's item if `item` counts it from 1. False
    // if there is no such value yet.
    bool (*describe)(const void *values, int value, int item, TensorInfo *info);
    const void *values;
    LIST(ReadBack) read_backs;  // for `node`
    uint64_t overrides;         // a digest of which initializers the run replaces; 0 for none
    bool grows;                 // KV caches may get spare capacity
    bool avoids_sharing_layers; // an output is an image, which no later layer could read
} Position;

Hash position_read_backs(const Position *position);
int64_t position_count(const Position *position); // its one read-back, as an int32; else -1

// ---- The plan

enum { ANY_LENGTH = -1 };
// How a plan is tied to the elements of an input on the host.
typedef enum GuardKind {
    GUARD_NONE,
    GUARD_EQUAL,   // they are those of `guard`
    GUARD_SHIFTED, // they are those less the slack, as the length of a KV cache is
    GUARD_UNIFORM, // each is the one element of `guard`, as in a mask with no padding
    GUARD_MIXED    // they are not all the same
} GuardKind;

// A tensor that passes between the stages of a plan. The plan's inputs come first.
typedef struct Register {
    Type type;
    Shape shape;
    int value;   // of an input: which of the model's values
    Axes padded; // along these, the tensor is shorter than `shape` by the slack
    GuardKind guard_kind;
    const void *guard; // of an input: the elements that the plan is tied to, or NULL
    bool was_readable; // of an input: whether lowering could have read it
    int last_stage;    // after which it can go; the number of stages if it is a result
    int result;        // the model's value that it becomes, or NO_VALUE
    Pitch pitch;
    int past;  // of an output with a pitch: the input whose storage it may share, or NO_REGISTER
    int donor; // of an output: the input, from 1, that it may overwrite; see in_place.h. Or 0.
    // Of an input. A sequence has a register with its length, and later one for each item. If the
    // plan only passes it on, its length is ANY_LENGTH, and its items have no registers.
    tenon_kind kind;
    int length;
    int item; // from 1; 0 for the value itself
} Register;

// Whether the delegate takes a node; see partition/delegate.h.
typedef enum Choice { CHOICE_OPEN, CHOICE_DELEGATED, CHOICE_DECLINED, CHOICE_NONE } Choice;

enum { ON_HOST = -1 }; // in place of a device's number

// One partition, compiled.
typedef struct Stage {
    int context;   // the number of the device whose memory and stream it uses, or ON_HOST
    Device *owner; // of its program: that device, or the delegate
    Schedule schedule;
    Program *program;
    int *inputs; // registers
    int *outputs;
    tenon_profile_tensor *buffer_shapes;
    int layer; // these three are as in Execution
    int slot;
    bool continues;
} Stage;

enum { NO_REGISTER = -1 };

// A value that the plan gives to the rest of the run: a register, or else a constant.
typedef struct Result {
    int value; // NO_VALUE for the read-back and the error output
    int source;
    const TensorInfo *constant;
    tenon_kind kind; // a sequence's items are the results that follow it
    bool is_item;
    // If there are any, a sequence's items are instead these views of `source`, which is on the
    // host.
    const View *views;
    int view_count;
} Result;

// A decoder's plan is linked from pieces (plan_layers.c), which are plans that never run
// themselves.
enum { PIECES = 3 };
typedef struct Piece {
    bool is_one;
    bool is_layer; // it stands for every layer
    int end;
} Piece;

// With run-time extents (ir/extent.h), the first input is the slack, which is none of the model's
// values. The slack follows from a count that was read back, or else from the length of the second
// input, a KV cache.
enum { SLACK_REGISTER, MEASURED_REGISTER };
typedef struct Extents {
    bool are_used;
    int64_t padded_count; // or 0 for a KV cache
    int64_t least_slack;
    int64_t most_slack;
} Extents;

typedef struct Plan {
    atomic_int references;
    Arena arena;
    int start; // nodes
    int end;
    bool is_last; // it gives the model's outputs
    Hash read_backs;
    uint64_t overrides;
    bool grows;
    bool has_gaps;     // some tensor has spare capacity; else it serves a run that may not grow too
    bool cuts_tiles;   // it computes in tiles what the first device cannot bind
    bool avoids_large; // as in Placement
    Choice choice;     // unless it is open, the segment ends at a node with another
    int read_back;     // which read of node `end` needs the last result, or -1
    bool wants_new_peek;   // it would be faster if the segment before it were planned again
    bool has_error_output; // one more result follows all others; see gather_error_output
    bool has_host_stage;   // it computes a loop's integers on the host, from inputs that lie there
    LIST(Register) registers;
    int input_count;
    LIST(Stage) stages;
    LIST(Result) results;
    uint64_t copied_bytes; // of weights, in programs that cannot share them
    uint64_t run_bytes;    // of its scratch, and of the tensors that it makes, at their most
    Extents extents;
    Piece piece;
    struct Plan *pieces[PIECES]; // which own the programs of a linked plan
} Plan;

static inline bool plan_reads_back(const Plan *plan) {
    return plan->read_back >= 0;
}

static inline tenon_profile_tensor profile_tensor(Type type, const Shape *shape) {
    tenon_profile_tensor tensor = {.type = type, .rank = (size_t)shape->rank};
    memcpy(tensor.shape, shape->dims, tensor.rank * sizeof(int64_t));
    return tensor;
}

Plan *plan_create(void); // empty, with one reference; NULL when memory runs out
void plan_release(Plan *plan);

Register input_register(const TensorInfo *info, int value);
bool input_matches(const Plan *plan, const Register *input, const TensorInfo *info, int64_t slack);
bool info_is_uniform(const TensorInfo *info); // whether the host has its elements, all the same

// The slack that a run at the position would pass in; 0 without run-time extents.
int64_t plan_slack(const Plan *plan, const Position *position);

// The shape of a register's tensor in a run.
Shape register_shape(const Register *tensor, int64_t slack);

// Whether the plan serves a position. `read_backs` is the position's hash of them.
bool plan_matches(const Plan *plan, const Position *position, Hash read_backs);

size_t plan_host_bytes(const Plan *plan); // about what it takes to keep

// ---- For those who fill a plan

Status plan_add_stage(Plan *plan, int context, Device *owner, Stage **stage);
Status plan_add_result(Plan *plan, Result result);

// Keeps the results' registers alive to the end, sets `run_bytes`, and checks it against the
// budget.
Status plan_finish(Plan *plan, const Budget *budget);

#endif
