// Computes constants on the host, which is all that the compiler ever runs.
#ifndef TENON_COMPILER_EVALUATE_H
#define TENON_COMPILER_EVALUATE_H

#include "backend/provider.h"

// The most elements of a value that counts as shape arithmetic.
enum { SMALL_VALUE = 64 };

// The CPU provider, lent to the passes. `stream` starts as NULL.
typedef struct Evaluator {
    Device *device;
    Stream *stream;
} Evaluator;

// Computes a value whose leaves all have `data` or a `source`, row-major, into `destination`.
Status evaluate(Evaluator *evaluator, Value value, void *destination);

// Does so into the graph's arena, and leaves the value's `data` set and aligned.
Status evaluate_in_place(Evaluator *evaluator, Value value);

// Schedules a value for a run to compute on the host. Its leaves must all have aligned `data`.
// Those that are the segment's inputs go into `inputs`, and the others are copied into the arena.
Status schedule_for_host(const Device *host, Value value, Arena *arena, Schedule *schedule,
                         Values *inputs);

void evaluator_free(Evaluator *evaluator);

#endif
