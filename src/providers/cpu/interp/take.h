// The two steps of a take on a block: from indices to offsets, and from offsets to elements.
#ifndef TENON_PROVIDERS_CPU_INTERP_TAKE_H
#define TENON_PROVIDERS_CPU_INTERP_TAKE_H

#include "providers/cpu/interp/expression.h"

// A block of indices or of offsets, which are int32 or int64.
typedef struct Positions {
    Plane plane;
    int64_t size; // of an element
} Positions;

// Both steps may overwrite `spare`, which has room for the block.
typedef struct Taking {
    const Isa *isa;
    Extent extent;
    void *spare;
} Taking;

// Whether all of the expression's takes stay so near that int32 holds their offsets.
bool has_narrow_offsets(const Expression *expression);

// Does a STEP_OFFSET, whose `base` has the size of `out`. Returns false if the step checks its
// indices and one is out of range, and then gives the first such.
bool offsets_find(const Taking *taking, const Step *step, Positions out, Positions indices,
                  Plane base, int64_t *bad_index);

// Does a STEP_TAKE, whose offsets come in two parts of one type; `shifts` is uniform along the
// columns. `out` gets the elements in their class.
void offsets_take(const Taking *taking, Plane out, Elements in, Positions offsets, Plane shifts);

#endif
