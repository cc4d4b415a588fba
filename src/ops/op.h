// What a lowering sees of its ONNX node. After an error every call here returns a harmless value.
#ifndef TENON_OPS_OP_H
#define TENON_OPS_OP_H

#include "ir/extent.h"
#include "onnx/model.h"

typedef struct Op Op;

// Gives the elements of a value, aligned, or NULL after setting the graph's status. TENON_PENDING
// there means that a device has them: the node is lowered again once they have come back.
typedef const void *(*ValueReader)(Op *op, Value value);

// Gives a value in a form that known_sizes can read if that needs no read-back, and else NULL.
typedef Value (*ValuePeeker)(Op *op, Value value);

// Gives an integer value's elements as functions of the slack (ir/extent.h). False if it cannot.
typedef bool (*AffineReader)(Op *op, Value value, Affine *elements);

struct Op {
    Graph *graph;
    const OnnxNode *node;
    int opset;
    int variant;          // from the operator's row in the table, for lowerings that serve several
    const void *prepared; // by the operator's Preparer, if it has one
    Value *inputs;        // NULL for one that is left out
    Value *outputs;
    ValueReader read;
    ValuePeeker peek; // like `read`, it ties the plan to the value
    AffineReader read_affine;
    void *reader;
    bool is_in_loop; // so the plan should not be tied to a value that changes with each iteration
    bool jumps;      // set by a step of control flow; see control.h
};

typedef void (*Lowering)(Op *op);

// What a Preparer has besides its node's attributes.
typedef struct Load {
    Arena *arena;         // lives as long as the session
    StringTable *strings; // the model's, which may still grow
} Load;

// Works out, once at load, what all plans and runs of a node need. Its `op` has no inputs.
typedef const void *(*Preparer)(Op *op, const Load *load);

// Zeroed memory in the load's arena. NULL after any error.
void *load_allocate(Op *op, const Load *load, int64_t count, size_t size);

struct HostOp;
typedef Status (*HostFunction)(struct HostOp *op); // see host.h

typedef struct Operator {
    const char *domain;
    const char *name;
    Lowering lower;
    int variant;
    int since;             // the first opset whose meaning the lowering has
    const char *signature; // see signature.h
    HostFunction compute;  // these two: of an operator that the host runs, in place of `lower`
    Preparer prepare;
} Operator;

const Operator *operator_find(const char *domain, const char *name); // or NULL

// The row that serves a node, or NULL. A Cast to or from strings has another than one of numbers.
const Operator *operator_for(const OnnxNode *node, bool reads_strings);
Preparer operator_preparer(const Operator *row); // or NULL

// Where strings may go (text/flow.c). The first is about operators that have a lowering.
bool operator_takes_strings(const OnnxNode *node, int input);
bool operator_gives_strings(const OnnxNode *node, int output, bool reads_strings);

// Whether a lowering may be given padded inputs; see ir/extent.h.
bool lowering_follows_extents(Lowering lowering);
bool lowering_unmerges(Lowering lowering);      // its first input; see padding_unmerged
bool lowering_reads_a_count(Lowering lowering); // which may then be a run-time extent

// ---- Errors. The caller adds the node's name and type to the message.

// The first says that the model is wrong, and the second that Tenon lacks something.
#define op_invalid(op, ...) graph_fail((op)->graph, TENON_ERROR_MODEL, __VA_ARGS__)
#define op_unsupported(op, ...) graph_fail((op)->graph, TENON_ERROR_UNSUPPORTED, __VA_ARGS__)

static inline bool op_failed(const Op *op) {
    return op->graph->status != TENON_OK;
}

// ---- Inputs and outputs

int input_count(const Op *op);
bool has_input(const Op *op, int index);
Value input(Op *op, int index);    // an error if it is left out
Value single(Op *op, Value value); // as a scalar; an error unless it has one element
int output_count(const Op *op);
bool wants_output(const Op *op, int index);
void output(Op *op, int index, Value value); // does nothing if it is not wanted

// Output 0 of another lowering, which sees these inputs and this node's attributes.
Value result_of(Op *op, Lowering lowering, Value *inputs, int count);

// ---- Attributes. One of the wrong kind is an error.

typedef struct Ints {
    const int64_t *items;
    int count;
} Ints;

typedef struct Reals {
    const double *items;
    int count;
} Reals;

// The elements of a list or a tensor, or of a single number or string. Its type is
// TENON_UNDEFINED if it is absent.
OnnxTensor attr_elements(Op *op, const char *name);

bool has_attr(const Op *op, const char *name);
int64_t attr_int(Op *op, const char *name, int64_t fallback);
bool attr_flag(Op *op, const char *name, bool fallback); // an error unless it is 0 or 1
float attr_float(Op *op, const char *name, float fallback);
const char *attr_string(Op *op, const char *name, const char *fallback);
Ints attr_ints(Op *op, const char *name);    // empty if absent
Reals attr_reals(Op *op, const char *name);  // empty if absent
Value attr_floats(Op *op, const char *name); // the same, as a float32 tensor
Value attr_tensor(Op *op, const char *name); // an error if absent

// A list of floats, integers or strings, or a tensor, as a weight: large ones are not copied or
// hashed for each plan. An empty list of floats if it is absent.
Value attr_weight(Op *op, const char *name);
Type attr_type(Op *op, const char *name, Type fallback);
int attr_axis(Op *op, const char *name, int64_t fallback, int rank);

// An error outside [low, high]. So a fallback outside it makes the attribute a required one.
int64_t attr_int_in(Op *op, const char *name, int64_t fallback, int64_t low, int64_t high);

// The position of a string attribute in the NULL-ended `choices`; the first is the default.
int attr_choice(Op *op, const char *name, const char *const *choices);

// ---- Axes, counted from the end if negative, and checked

int to_axis(Op *op, int64_t axis, int rank);
Axes to_axes(Op *op, Ints axes, int rank); // a repeated axis is an error
Shape to_shape(Op *op, Ints dims);

// ---- Values that decide a shape. The plan is tied to what is read here, and a value that only a
// device has costs a read-back, so read nothing that a primitive could take as an input.

Ints known_ints(Op *op, Value value);
Reals known_reals(Op *op, Value value);
int64_t known_int(Op *op, Value value); // an error unless it has one element
double known_real(Op *op, Value value);

// The same for an operator that can follow run-time extents. Without any, all slopes are 0.
typedef struct Sizes {
    const Affine *items;
    int count;
} Sizes;

Sizes known_sizes(Op *op, Value value);
Affine known_size(Op *op, Value value);
Sizes sizes_from(Op *op, const char *attribute, int index); // as ints_from

// The sizes of a shape, as they are with no slack. `padded` receives the axes that follow it.
Ints known_dims(Op *op, Value value, Axes *padded);

// Gives up a plan with run-time extents, unless the condition holds. One without them is made then.
void expect_to_follow(Op *op, bool condition);

// An attribute that became input `index` in later opsets: whichever of them the node has.
Ints ints_from(Op *op, const char *attribute, int index);

// Memory that lives as long as the session, such as a Preparer's, as a weight.
Value lasting_weight(Op *op, Type type, Shape shape, const void *data);

// A constant that was worked out from the inputs' shapes, such as the result of Shape.
Value shape_literal(Op *op, Type type, Shape shape, const void *data);

#endif
