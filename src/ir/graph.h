// A graph of primitives with concrete shapes. Equal nodes are made only once.
#ifndef TENON_IR_GRAPH_H
#define TENON_IR_GRAPH_H

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/source.h"
#include "ir/primitives.h"

typedef struct Graph Graph;
typedef struct Node Node;
typedef struct Quantisation Quantisation;
typedef Node *Value; // a node has one result, so it stands for it

enum { NO_ORIGIN = -1 };

// The model's nodes that a pattern has merged into one primitive.
typedef struct Origins {
    int origin;
    struct Origins *next;
} Origins;

// What a sort touches comes first, so that it lies in one cache line.
struct Node {
    Value *inputs;
    Value replacement; // set by a pass; see graph_replace
    int input_count;
    int uses; // by other nodes and as a root, at the last graph_sort
    unsigned visit;
    int partition; // from 1; 0 for what each partition makes for itself, such as a view
    Primitive primitive;
    bool is_constant;     // it depends on no input's elements
    bool is_shaped;       // a constant that may differ for other input shapes, so no weight
    bool is_mapped;       // `data` lies in a mapped file
    bool is_copied;       // `data` is a copy in the graph's arena, and so goes with the graph
    bool is_folded;       // a constant that the host computes ahead, rather than each run
    const void *data;     // its elements, where the host has them; maybe unaligned
    const Source *source; // of a weight whose elements the host must read first
    int64_t source_bytes; // of a constant: how much of the weights it is made from
    int64_t count;        // of elements

    Graph *graph;
    void *note; // scratch for the running pass; it may hold what an earlier one left
    Hash hash;  // of all that decides its value
    Origins *merged;
    Quantisation *quantisation; // as the QDQ pass has stated it, or NULL
    int origin;                 // the model's node that it was lowered from
    int builder;        // the latest of the model's nodes whose lowering made it, or made it again
    int latest_anchor;  // the position of the latest anchor into which it could be fused
    Axes free_axes;     // of a model's input in a run that may grow it: those of no fixed size
    Axes padded;        // the axes with a run-time extent; see extent.h
    Axes spans_padding; // of an anchor: the padded axes of its first input that it sums along
    GemmKind kind;      // of a matmul or a convolution, while it is scheduled
    bool is_inner;      // a 16-bit float midway through an operator, so it is stored as float32
    Type type;
    Shape shape;
    Attributes attributes;
};

typedef LIST(Value) Values;

typedef LIST(int) OriginSet; // in the graph's arena

// Adds the model's nodes whose work a node does, keeping the set sorted. A failure sticks to the
// graph.
void origins_add(OriginSet *set, const Node *node);

// By how much the padded axes are longer than a run's own; see extent.h.
typedef struct Slack {
    Value input;        // an int32 scalar, or NULL if nothing is padded
    bool follows_cache; // rather than a count, so a GPU runs the plan
    int64_t now;        // in the run that the graph is made for
    int64_t least;      // the graph is right for these and all between
    int64_t most;
} Slack;

// A zeroed Graph needs graph_init before use, and must not move after it.
struct Graph {
    Arena arena;
    Table nodes;           // by hash
    Status status;         // the first error. From then on builders return `invalid`.
    Node invalid;          // a float32 scalar zero
    int origin;            // given to new nodes
    bool is_shaped;        // given to new constants
    bool rounds_operands;  // as in Kernel
    bool has_fixed_shapes; // every run makes this same graph, so nothing is shaped
    bool decodes_ahead;    // as in the first device's Limits
    bool shares_launches;  // likewise
    bool minds_layouts;    // likewise
    size_t buffer_bytes;   // likewise
    bool skips_passes;     // the optional rewrites and fusion are off, for debugging
    bool has_oversized;    // scheduling has met a tensor that is larger than one buffer may be
    PrimitiveSet optional; // those that lowering may use
    Value partial;         // of the node in hand; see graph_keep_partial
    Slack slack;
    unsigned visit;
    int replacements;      // so far
    uint64_t memory_limit; // of its arena, and of the scratch that one constant is computed in
    // Puts the name of one of the model's nodes before this thread's message. May be NULL.
    void (*blame)(const void *user, int origin, int layer);
    const void *blame_user;
};

void graph_init(Graph *graph);
void graph_free(Graph *graph);

static inline bool graph_may_use(const Graph *graph, Primitive optional) {
    return (graph->optional & PRIMITIVE_BIT(optional)) != 0;
}

// A node that reads a count back is lowered again afterwards. One costly value, from before its
// first read-back, can be kept meanwhile: the second time, this gives the kept one in its place.
static inline Value graph_keep_partial(Graph *graph, Value value) {
    graph->partial = graph->partial ? graph->partial : value;
    return graph->partial;
}

// Records an error, unless there is one already, and returns the harmless value.
Value graph_fail(Graph *graph, Status status, const char *format, ...) PRINTF_LIKE(3, 4);
Value graph_fail_memory(Graph *graph);

// Zeroed memory that lives as long as the graph. NULL after recording the failure.
void *graph_allocate(Graph *graph, int64_t count, size_t size);

// Fails the graph if `bytes` more would take it past its memory limit.
bool graph_has_room(Graph *graph, uint64_t bytes);

// The node with these contents, made if it is new. It checks only the shape's bounds, so use the
// builders. An empty result becomes an empty constant.
Value graph_node(Graph *graph, Primitive primitive, Type type, const Shape *shape,
                 const Value *inputs, int input_count, const Attributes *attributes);

// A map that gives x unchanged. Unlike x it is no constant, and there is one for each `tag`.
Value graph_identity(Value x, uint32_t tag);

// Notes that an operand of arithmetic is_inner, if the operator in hand has computed it.
void graph_mark_inner(Value operand);

// Input number `index` of the segment.
Value graph_input(Graph *graph, int index, Type type, const Shape *shape);

// Bytes that are copied, and told apart by their contents.
Value literal(Graph *graph, Type type, Shape shape, const void *data);

// Bytes that outlive the session, in `data` or else in `source`. `identity` tells them from all its
// other weights.
Value graph_weight(Graph *graph, uint64_t identity, Type type, const Shape *shape, const void *data,
                   bool is_mapped, const Source *source);

// A sequence whose inputs the caller fills in. After an error it has none.
Value graph_sequence(Graph *graph, Type type, int count);

// The sequence with one more item at its end. The two share their inputs where they can, so that a
// chain of these takes time and memory in step with its length.
Value graph_sequence_append(Value sequence, Value item);

// Input number `index` of the segment, a sequence. It is closed: its items are not known.
Value graph_sequence_input(Graph *graph, int index);

Value graph_nothing(Graph *graph);

static inline void graph_replace(Value node, Value replacement) {
    node->replacement = replacement;
    node->graph->replacements++;
}

// What `roots` depend on, each node after its inputs. On the way, inputs that have a replacement
// are changed to it, and `uses` is counted. It does not look behind nodes for which `is_leaf`, if
// given, is true.
typedef bool (*LeafTest)(const Node *node, const void *user);
Status graph_sort(Graph *graph, Value *roots, int root_count, LeafTest is_leaf, const void *user,
                  Values *sorted);

static inline bool node_is_tensor(const Node *node) {
    return node->primitive != PRIM_SEQUENCE && node->primitive != PRIM_NOTHING;
}

static inline bool node_is_closed_sequence(const Node *node) {
    return node->primitive == PRIM_SEQUENCE && !node->inputs;
}

static inline bool node_is_anchor(const Node *node) {
    return node->primitive >= PRIM_REDUCE;
}

static inline bool node_is_gemm(const Node *node) {
    return node->primitive >= PRIM_MATMUL && node->primitive <= PRIM_CONV;
}

// Whether it can end the run with a fault.
static inline bool node_checks(const Node *node) {
    return node->primitive == PRIM_CHECK ||
           (node->primitive == PRIM_TAKE && node->attributes.take.is_checked);
}

static inline size_t node_bytes(const Node *node) {
    return type_bytes(node->type, node->count);
}

static inline bool is_map(const Node *node, MapFunction function) {
    return node->primitive == PRIM_MAP && node->attributes.function == function;
}

// How a value shows the node beneath it, or itself if it is no view.
static inline View view_of(const Node *value) {
    return value->primitive == PRIM_VIEW ? value->attributes.view : view_dense(&value->shape);
}

// The input of a view that only reshapes it; any other value as it is.
static inline Value unreshaped(Value value) {
    bool is_reshape = value->primitive == PRIM_VIEW && value->count == value->inputs[0]->count &&
                      view_is_dense(&value->attributes.view);
    return is_reshape ? value->inputs[0] : value;
}

// The node beneath any views.
static inline Value node_base(Value value) {
    while (value->primitive == PRIM_VIEW) {
        value = value->inputs[0];
    }
    return value;
}

// Whether a constant is the same in every plan, so that its forms are cached with the weights.
static inline bool node_is_weight(const Node *node) {
    return node->is_constant && !node->is_shaped && node->source_bytes > 0;
}

// Whether every element is one number that the host has already, and which.
bool node_is_splat(Value value, Scalar *scalar);

#endif
