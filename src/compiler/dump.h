// Writes a graph or a schedule as text, for `tenon info --dump`. docs/cli.md explains the notation.
#ifndef TENON_COMPILER_DUMP_H
#define TENON_COMPILER_DUMP_H

#include "compiler/frontend/flat_graph.h"
#include "compiler/plan.h"

// The stages around the passes, which have their names in rewrite/rewrite.c.
#define STAGE_LOWER "lower"
#define STAGE_SCHEDULE "schedule"

// A request for one stage of every plan. A zeroed Dump asks for nothing.
typedef struct Dump {
    const char *stage;
    tenon_line_writer write;
    void *user;
    const FlatGraph *flat;
} Dump;

// Sets the stage, or fails with a list of the known ones.
Status dump_choose_stage(Dump *dump, const char *stage);

// The npm package asks for no dump, so its module is spared the code.
static inline bool dump_wants(const Dump *dump, const char *stage) {
#ifdef __wasm__
    (void)dump;
    (void)stage;
    return false;
#else
    return dump->stage && strcmp(dump->stage, stage) == 0;
#endif
}

Status dump_heading(const Dump *dump, const Plan *plan); // nothing, for a zeroed Dump
Status dump_graph(const Dump *dump, const Values *sorted, const Values *roots);
Status dump_schedule(const Dump *dump, const Stage *stage);

#endif
