// The passes from a graph of primitives to the schedules that providers run, in their order.
#ifndef TENON_COMPILER_PASSES_H
#define TENON_COMPILER_PASSES_H

#include "backend/provider.h"

// The most elements of a value that counts as shape arithmetic.
enum { SMALL_VALUE = 64 };

// ---- Evaluating on the host (evaluate.c)

// The CPU provider, lent to the passes. `stream` starts as NULL.
typedef struct Evaluator {
    Device *device;
    Stream *stream;
} Evaluator;

// Computes a value whose leaves all have `data` or a `source`, row-major, into `destination`.
Status evaluate(Evaluator *evaluator, Value value, void *destination);

// Does so into the graph's arena, and leaves the value's `data` set and aligned.
Status evaluate_in_place(Evaluator *evaluator, Value value);

void evaluator_free(Evaluator *evaluator);

// ---- Rewriting. A pass sets replacements; graph_sort then puts them into effect.

// Decides which constants the host computes ahead, and computes those that are not weights.
Status fold_constants(Evaluator *evaluator, const Values *sorted);

void match_norms(const Values *sorted);
void match_attention(const Values *sorted);

// Moves reshapes and transposes below maps, so that the maps can be fused into an anchor above.
void sink_views(const Values *sorted);

// Cuts up the weights that are larger than one buffer may be.
void split_weights(const Values *sorted, size_t buffer_bytes);

// The leaf test that sorts only what providers will run.
bool node_is_folded(const Node *node, const void *user);

// All of the above. `roots` are updated, and `sorted` receives the graph that is left.
Status rewrite(Graph *graph, Evaluator *evaluator, const Limits *limits, Values *roots,
               Values *sorted);

// Gives the error code of the first check that fails as an int32 [1], and takes the checks out of
// the graph. NULL if the host can make them all now (error_output.c).
Status gather_error_output(Graph *graph, Evaluator *evaluator, const Values *roots, Value *output);

// ---- Placing (place.c)

typedef struct Partition {
    int number; // as in Node.partition
    int device;
    Values outputs; // what later partitions or the roots need of it
} Partition;

enum { NOT_PLACED = -1, MAX_DEVICES = 8 };

// Where one of the model's nodes went.
typedef struct Place {
    int device;                       // or NOT_PLACED if nothing is left of it to run
    const char *reasons[MAX_DEVICES]; // why each device declined it, else NULL
} Place;

typedef struct Placement {
    Device *const *devices;
    int device_count;
    bool is_strict;
    bool avoids_large; // a device is spared the tensors that it cannot bind, if another follows
    int origin_count;
    Place *places;    // from places_create; one per origin, with NO_ORIGIN's at places[-1]
    LIST(int) placed; // origins
    int refused;      // after TENON_ERROR_UNSUPPORTED: the origin that no device would take
    LIST(Partition) partitions; // in an order in which they can run
} Placement;

// They serve one placement after another, so that a short segment of a long model is quick to plan.
Place *places_create(Arena *arena, int origin_count); // NULL when memory runs out
void places_clear(const Placement *placement);

Status place(Graph *graph, const Values *sorted, const Values *roots, Placement *placement);

// ---- Scheduling: fusion, layout and memory (schedule.c)

// For a partition numbered 0, it schedules all the way down to the values that have data.
// The schedule is allocated in `arena`. Each buffer names its node; the caller gives the weights
// their memory. `inputs` receives the nodes that an execution must supply.
Status schedule_build(Graph *graph, const Device *device, const Partition *partition, Arena *arena,
                      Schedule *schedule, Values *inputs);

// ---- Its alternative, for a provider that translates (unfused.c)

// Fills the three lists of `primitives`, and makes a schedule of one kernel that stands for them.
Status schedule_unfused(Graph *graph, const Partition *partition, int origin_count, Arena *arena,
                        Schedule *schedule, Primitives *primitives);

#endif
