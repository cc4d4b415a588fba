// The state that the scheduling passes hand on: fuse, layout, slices, siblings, emit and memory.
#ifndef TENON_COMPILER_SCHEDULE_FUSION_H
#define TENON_COMPILER_SCHEDULE_FUSION_H

#include "compiler/schedule/schedule.h"

typedef struct Group Group;

// A node that is read through a view of its row-major elements.
typedef struct Read {
    Value node;
    View view;
    Group *group;
    struct Part *part; // that loads it; NULL for a table or an anchor's operand
    struct Read *next_of_node;
    struct Read *next_of_group;
} Read;

// One of a kernel's expressions, and an upper bound on its size so far: every demand counts as a
// step, and as an operand unless it repeats the part's own latest read of that node.
typedef struct Part {
    Group *group;
    int steps;
    int operands;
} Part;

// The nodes that become one kernel. It computes `value` and stores it at `place` in `target`.
struct Group {
    Value value;
    Value target;
    View place;
    Value anchor;
    Value second;    // another anchor that reads the same input, or NULL
    bool broadcasts; // its anchors are reductions, whose results its epilogue sees broadcast
    int number;      // groups are made from the last to run to the first, and so count up
    Part prologue;
    Part epilogue;
    int bindings; // an upper bound on the buffers that it reads
    Read *reads;
    bool has_checks; // so it binds the error word too
    bool is_scatter; // it changes `target` in place, after another group has filled it
    bool has_side_outputs;
    bool is_shifted;    // it appends to a padded tensor, so the slack moves its place
    bool is_dropped;    // it is no kernel: its copy is needless, or it is the sibling of another
    Group *sibling;     // the next that shares its launch
    Group *next;        // in the order of running
    Group *next_writer; // of the same target
};

// What these passes note on a node.
typedef struct Note {
    bool is_leaf;        // it comes from outside the partition
    bool is_output;      // and goes outside
    bool is_stored;      // it has a buffer
    bool is_side_output; // `part` computes it for its own use, and stores it for the others
    bool is_repeated;    // each of its readers computes it
    bool is_checked;     // a check in the kernel that reads it depends on its value
    bool wants_channels_last;
    bool is_channels_last;
    Part *part; // the expression that computes it, or before that the only one that reads it
    Read *reads;
    Group *writers;
    Value home;         // the concat in whose buffer it lies, or NULL if it has its own
    const View *layout; // from its coordinates to its buffer; NULL for row-major
    int buffer;
    int step; // in its part, once emitted
} Note;

typedef struct Fusion {
    Graph *graph;
    const Device *device;
    const Partition *partition;
    Values sorted;
    Group *groups;
    int group_count;
} Fusion;

static inline Note *note_of(const Node *node) {
    return node->note;
}

// The node whose buffer holds this one.
static inline Value storage_of(Value node) {
    return note_of(node)->home ? note_of(node)->home : node;
}

// Whether a stored node is larger than one binding, as only an input or an output may be.
static inline bool is_paged(const Fusion *fusion, const Node *node) {
    return node_bytes(node) > fusion->device->limits.buffer_bytes;
}

// A kernel goes on from a 16-bit side output as its caller will see it, not from more digits.
static inline bool is_rounded_when_stored(const Node *node) {
    return note_of(node)->is_output && type_is_float(node->type) && type_bits(node->type) == 16;
}

static inline bool read_is_side_output(const Read *read) {
    return note_of(read->node)->is_side_output && note_of(read->node)->part == read->part;
}

// Whether the group's kernel reads or writes the buffer of `storage`.
bool group_reads(const Group *group, const Node *storage);
bool group_writes(const Group *group, const Node *storage);

// Gives the node this layout, if every read and write of it can go through that.
bool try_layout(Value node, const View *layout);

// Follows views for as long as strides can. `view` goes in over `node`, and comes out over the
// result, which is a view only if that view needs a buffer.
Value resolve_views(Value node, View *view);

// The view of a take's table at index 0, over the result's shape, given a view of the table.
View take_origin(const Node *take, const View *table);

bool has_prologue(const Node *anchor);

// Marks a matmul as a GEMV if it is one. Absorbing an RMS norm changes its inputs; see gemv.c.
void mark_gemv(const Limits *limits, Value node, int64_t matrices);

// The grouped matmul that can do this reduction too, by adding up neighbouring rows; or NULL.
Value find_summed_gemv(const Limits *limits, const Node *sum);

// How many of a matmul's inputs, after the first, are its right matrix.
static inline int weight_count(const Node *node) {
    bool is_grouped = node->primitive == PRIM_GROUPED_MATMUL;
    return node->primitive == PRIM_MATMUL || is_grouped
               ? node->input_count - 1 - is_grouped - node->attributes.matmul.is_normed
               : 0;
}

// Whether two GEMVs differ only in their weights' values, and one kernel can do both.
bool gemvs_can_share(const Node *a, const Node *b);

// ---- What fuse.c asks of fuse_rules.c, for a node whose readers are all known

bool is_read_already(const Part *part, const Node *node, const View *view);
bool can_join_readers(const Fusion *fusion, Value node);
const Read *find_side_writer(const Fusion *fusion, Value node);

// ---- The passes

// Each records a failure in the graph's status.
void fuse(Fusion *fusion);
void choose_layouts(Fusion *fusion);
void store_in_slices(Fusion *fusion);
void share_launches(Fusion *fusion);
void emit_kernels(Fusion *fusion, Arena *arena, Schedule *schedule, Values *inputs);

// Gives the scratch buffers their blocks and offsets, and the kernels their workspaces.
Status plan_memory(const Device *device, Arena *arena, Schedule *schedule);

#endif
