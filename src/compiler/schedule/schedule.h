// Turns a partition into a schedule: fusion, layout and memory.
#ifndef TENON_COMPILER_SCHEDULE_SCHEDULE_H
#define TENON_COMPILER_SCHEDULE_SCHEDULE_H

#include "backend/provider.h"

typedef struct Partition {
    int number; // as in Node.partition
    int device;
    Values outputs; // what later partitions or the roots need of it
} Partition;

// For a partition numbered 0, it schedules all the way down to the values that have data.
// The schedule is allocated in `arena`. Each buffer names its node; the caller gives the weights
// their memory. `inputs` receives the nodes that an execution must supply.
Status schedule_build(Graph *graph, const Device *device, const Partition *partition, Arena *arena,
                      Schedule *schedule, Values *inputs);

// ---- Its alternative, for a provider that translates (unfused.c)

// A schedule of one kernel that stands, in runs and profiles, for a program that another compiler
// makes. Its operands number the inputs and then the first output.
Status schedule_opaque(int input_count, int output_count, const OriginSet *origins, Arena *arena,
                       Schedule *schedule);

// Fills the three lists of `primitives`, and makes such a schedule for them.
Status schedule_unfused(Graph *graph, const Partition *partition, Arena *arena, Schedule *schedule,
                        Primitives *primitives);

#endif
