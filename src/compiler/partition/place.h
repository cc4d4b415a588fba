// Gives each node to the first device that takes it, and forms partitions.
#ifndef TENON_COMPILER_PARTITION_PLACE_H
#define TENON_COMPILER_PARTITION_PLACE_H

#include "compiler/schedule/schedule.h"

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
    Place *places;     // from places_create; one per origin, with NO_ORIGIN's at places[-1]
    LIST(int) placed;  // origins
    int refused;       // after TENON_ERROR_UNSUPPORTED: the origin that no device would take
    LIST(Partition) partitions; // in an order in which they can run
} Placement;

// They serve one placement after another, so that a short segment of a long model is quick to plan.
Place *places_create(Arena *arena, int origin_count); // NULL when memory runs out
void places_clear(const Placement *placement);

Status place(Graph *graph, const Values *sorted, const Values *roots, Placement *placement);

#endif
