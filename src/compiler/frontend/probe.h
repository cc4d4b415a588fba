// A probe lowers a whole model at one set of sizes, only to see the types and shapes of its
// results. It changes nothing that a plan or a run uses, so it needs no lock.
#ifndef TENON_COMPILER_FRONTEND_PROBE_H
#define TENON_COMPILER_FRONTEND_PROBE_H

#include "compiler/compiler.h"

// What holds for every run at the probe's sizes, whatever the data. Each includes those before it.
typedef enum Trust { TRUST_NOTHING, TRUST_TYPE, TRUST_RANK, TRUST_SHAPE } Trust;

typedef struct Finding {
    Trust trust;
    bool varies; // it is computed from something that has a variable
    bool is_sequence;
    Type type;
    Shape shape;
} Finding;

// A variable is a free dimension of the inputs, or a count that the data decide, as in NonZero.
enum { NO_VARIABLE = -1 };

typedef struct ProbeInput {
    int value;
    const OnnxType *type;
    int variables[MAX_RANK];
} ProbeInput;

typedef struct Prober {
    const Compiler *compiler;
    LIST(ProbeInput) inputs; // with the initializers that a run may override
    int *counts;             // by node: its variable, or NO_VARIABLE
    Arena graph_arena;       // serves one probe after another; the caller frees it
    uint64_t work;           // of all probes so far, as the bytes that their graphs took
} Prober;

// Gives a finding for each result, with `sizes` for the variables. It fails if no run can have
// those sizes. A node that would take too much work has unknown outputs, or if the probe
// `gives_up`, ends it with TENON_ERROR_MEMORY.
Status probe(Prober *prober, const int64_t *sizes, bool gives_up, Finding *findings);

#endif
