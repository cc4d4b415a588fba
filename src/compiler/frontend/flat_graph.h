// What is known of a model before any shape is. Its graphs are flattened into one list of nodes
// with jumps, over values whose lives are known.
#ifndef TENON_COMPILER_FRONTEND_FLAT_GRAPH_H
#define TENON_COMPILER_FRONTEND_FLAT_GRAPH_H

#include "ops/host.h"
#include "ops/tensor/control.h"

enum { NO_NODE = -1 };

// A segment ends at any node but a lowered one. The run does the others itself.
typedef enum Action {
    ACTION_LOWER, // and go to `target` if the lowering says so

    ACTION_HOST, // an operator that works on text or maps (runtime/run_host.c)

    // The steps of a loop (runtime/run_loops.c).
    ACTION_ENTER, // outputs: the iteration, set to 0, and an empty sequence for each scan output
    ACTION_TEST,  // inputs: the iteration, its limit and whether to go on; if not, go to `target`
    // Inputs: the iteration, counted up; its limit; the sequences; an item for each, which goes
    // into a chunk (ops/tensor/control.h) unless the variant is true. Go to `target`.
    ACTION_NEXT,

    // Operators on a sequence that a loop reads or carries (runtime/run_sequences.c). No plan then
    // depends on its length. As steps of SequenceMap, the first two take tensors too.
    ACTION_AT,
    ACTION_LENGTH,
    ACTION_INSERT,
    ACTION_ERASE,
    ACTION_JOIN // before ConcatFromSequence: gives its result if the host can, or else the sequence
} Action;

// One of the model's nodes, or a step of one that has subgraphs, with that node's name and
// attributes.
typedef struct FlatNode {
    const OnnxNode *onnx;
    Action action;
    Lowering lower; // for an operator that Tenon lacks, both this and `compute` are NULL
    HostFunction compute;
    Preparer prepare;     // or NULL
    const void *prepared; // what that has made
    int variant;
    const OnnxNode *source; // the model's node as it stands there, and its operator's signature
    const char *signature;
    int target;
    int partial; // the value that holds its partial result over a read-back, or NO_VALUE
    int number;  // of the model's node, counting those in subgraphs
    bool is_step;
    bool is_nested;
    bool is_used;
    bool is_static; // it depends on initializers alone, so each segment that needs it lowers it
    bool takes_any; // sequences and absent optionals too
    bool forwards;  // it only passes on its inputs, and never looks into a sequence
    bool is_in_loop;
} FlatNode;

typedef struct FlatValue {
    const OnnxTensor *initializer;
    const OnnxType *type; // as declared, or NULL
    int producer;         // the first node to set it, or NO_NODE
    int last_use;         // a node; for a result, the number of nodes; NO_NODE if there is none
    int loop;             // the innermost loop whose body sets it, counted from 1; or 0
    bool is_opaque;       // a sequence that actions handle wherever it is used
    bool is_stored;       // an action reads it, so its node is never static
    bool is_read_once;    // a loop's state between two iterations, which its first reader uses up
    bool is_string;       // as far as is known before any run
    const ZipMap *zip;    // of a result whose rows the caller gets as maps; else NULL
    bool is_peeked;       // a later segment's lowering has asked for its elements; see lower.c
    bool
        is_carried; // it changes from iteration to iteration, so no plan may take it for a constant
} FlatValue;

typedef struct FlatGraph {
    const OnnxModel *model;
    LIST(FlatNode) nodes;
    LIST(FlatValue) values; // the model's, then those of the steps
    LIST(int) numbered;     // for each of the model's nodes, its own place or that of its last step
    int *results;           // the model's outputs, then the extra ones
    int result_count;
    int loop_count;
    int assumed_opset; // this and the next: as in the session's options
    uint64_t seed;
    bool rounds_operands; // their precision is float16
    int draws; // a uint32 that differs in every segment, for the random operators; or NO_VALUE
} FlatGraph;

// Whether a static node computes the value, which may be NO_VALUE.
static inline bool flat_value_is_static(const FlatGraph *flat, int value) {
    int producer = value == NO_VALUE ? NO_NODE : flat->values.items[value].producer;
    return producer != NO_NODE && flat->nodes.items[producer].is_static;
}

// Whether nothing will read a value again, once the segment that ends before node `end` has. A
// static node is lowered in any later segment, so what overrides an initializer is never spent.
static inline bool flat_value_is_spent(const FlatValue *value, int end) {
    return !value->initializer && (value->is_read_once || value->last_use < end);
}

// It refuses a model with operators that Tenon lacks, and names them all. It also refuses a later
// opset, and a node with anything that its operator's signature does not list.
Status flat_graph_make(FlatGraph *flat, OnnxModel *model, const tenon_session_options *options,
                       Arena *arena);

// Fills in the nodes, and adds to the values (flatten.c).
Status flat_graph_flatten(FlatGraph *flat, Arena *arena);

// Has each operator that is used make what it keeps for all plans and runs (prepare.c).
Status flat_graph_prepare(FlatGraph *flat, const Load *load);

// The opset that a node runs as: its own, or the assumed one if Tenon does not know its own.
int flat_graph_opset(const FlatGraph *flat, const OnnxNode *node);

typedef struct NodeLabel {
    char text[320];
} NodeLabel;

NodeLabel flat_graph_label(const FlatGraph *flat, int node); // `node "NAME" (TYPE)`

// Puts the node's label before this thread's message.
void flat_graph_blame(const FlatGraph *flat, int node);

bool node_reads_a_count(const FlatNode *node); // that depends on its data, as NonZero does

#endif
