// Sets a compiler up, and chooses the way in which each plan is made.
#include "compiler/compiler.h"

#include <string.h>

#include "base/os/platform.h"
#include "compiler/frontend/extents.h"

static bool may_share_layers(const Compiler *compiler) {
    bool may = !compiler->has_fixed_inputs && !compiler->skips_passes && !compiler->target.delegate;
    for (int index = 0; index < compiler->target.device_count; index++) {
        may = may && compiler->target.devices[index]->provider->shares_layers;
    }
    // Layers are matched by their weights' stored shapes, which say nothing of a high rank.
    for (int value = 0; value < compiler->flat->values.count && may; value++) {
        const OnnxTensor *stored = compiler->flat->values.items[value].initializer;
        may = !stored || !stored->high_rank;
    }
    return may;
}

Status compiler_init(Compiler *compiler) {
    const FlatGraph *flat = compiler->flat;
    Arena *arena = &compiler->arena;
    PlanningMemory *memory = &compiler->memory;
    const char *passes = environment_get("TENON_PASSES");
    compiler->skips_passes = passes && strcmp(passes, "0") == 0;
    TRY(may_share_layers(compiler) ? layers_find(flat, &compiler->layers) : TENON_OK);
    compiler->reports = ARENA_NEW(arena, NodeReport, flat->numbered.count);
    compiler->verdicts =
        ARENA_NEW(arena, Verdict, compiler->target.delegate ? flat->nodes.count : 0);
    compiler->extent_failures = ARENA_NEW(arena, unsigned, flat->nodes.count + 1);
    memory->graph_sizes = ARENA_NEW(arena, size_t, flat->nodes.count + 1);
    memory->places = places_create(arena, flat->nodes.count);
    memory->lowered = ARENA_NEW(arena, Value, flat->values.count);
    return compiler->reports && compiler->extent_failures && compiler->verdicts &&
                   memory->graph_sizes && memory->places && memory->lowered
               ? TENON_OK
               : fail_memory();
}

void compiler_free(Compiler *compiler) {
    table_free(&compiler->layer_weights);
    table_free(&compiler->reasons);
    arena_free(&compiler->layers.arena);
    arena_free(&compiler->memory.graph_arena);
    arena_free(&compiler->arena);
}

// The arenas and tables may be halfway through a change, so they are abandoned rather than freed.
void compiler_forget_plan(Compiler *compiler) {
    PlanningMemory *memory = &compiler->memory;
    compiler->arena = memory->graph_arena = (Arena){0};
    compiler->layer_weights = compiler->reasons = (Table){0};
    memset((void *)memory->lowered, 0, (size_t)compiler->flat->values.count * sizeof(Value));
    for (int origin = NO_ORIGIN; origin < compiler->flat->nodes.count; origin++) {
        memory->places[origin] = (Place){.device = NOT_PLACED};
    }
}

typedef struct Request {
    Compiler *compiler;
    const Position *position;
    Progress progress;
} Request;

typedef Status (*PlanMaker)(Compiler *compiler, const Position *position, Progress progress,
                            Plan *plan);

// What a plan does about tensors that a device cannot bind.
typedef enum Oversized { OVERSIZED_FUSED, OVERSIZED_TILED, OVERSIZED_MOVED } Oversized;

static Status try_making(const Request *request, PlanMaker make, Oversized way, Plan **plan) {
    *plan = plan_create();
    if (!*plan) {
        return fail_memory();
    }
    (*plan)->cuts_tiles = way == OVERSIZED_TILED;
    (*plan)->avoids_large = way == OVERSIZED_MOVED;
    Status status = make(request->compiler, request->position, request->progress, *plan);
    if (status != TENON_OK) {
        plan_release(*plan);
        *plan = NULL;
    }
    return status;
}

// Fusion does away with many a tensor that a device could not bind, such as a decoded weight. So
// only once that has failed are such tensors cut into tiles, or else moved to a later provider.
static Status make_whole(const Request *request, Plan **plan) {
    const Target *target = &request->compiler->target;
    PlanMaker make = compiler_delegates(request->compiler) ? plan_with_delegate : plan_segment;
    request->compiler->has_met_oversized = false;
    Status status = try_making(request, make, OVERSIZED_FUSED, plan);
    if (status == TENON_ERROR_UNSUPPORTED && request->compiler->has_met_oversized) {
        status = try_making(request, make, OVERSIZED_TILED, plan);
    }
    if (status == TENON_ERROR_UNSUPPORTED && target->device_count > 1 && !target->is_strict) {
        status = try_making(request, make, OVERSIZED_MOVED, plan);
    }
    return status;
}

// A faster way to plan may have failed because of the model, or only because of one call's inputs.
// So it is tried again, ever more rarely while it keeps failing.
static bool is_time_to_retry(unsigned failures) {
    enum { LONGEST_PAUSE = 64 };
    return (failures & (failures - 1)) == 0 || failures % LONGEST_PAUSE == 0;
}

static Status plan_with_extents(Compiler *compiler, const Position *position, Progress progress,
                                Plan *plan) {
    plan->extents.are_used = true;
    return plan_segment(compiler, position, progress, plan);
}

// How often run-time extents have not helped at the position. For a decoder, that is whenever the
// step before was planned too, even if it got them. NULL if there can be none.
static unsigned *extent_failures(Compiler *compiler, const Position *position) {
    unsigned *failures = &compiler->extent_failures[position->node];
    int64_t length = cache_length(compiler, position);
    if (length > 0) {
        int64_t gained = length - compiler->planned_length;
        *failures = gained > 0 && gained <= MOST_APPENDED ? *failures + 1 : 0;
        compiler->planned_length = length;
    }
    return length > 0 || is_at_count(compiler, position) ? failures : NULL;
}

// It leaves `*plan` NULL if the segment cannot have run-time extents.
static void make_with_extents(const Request *request, Plan **plan) {
    unsigned *failures = extent_failures(request->compiler, request->position);
    if (!failures || request->compiler->skips_passes) {
        return;
    }
    if (is_time_to_retry(*failures) &&
        try_making(request, plan_with_extents, OVERSIZED_FUSED, plan) != TENON_OK) {
        log_message(TENON_LOG_INFO, "the plan cannot serve other sizes: %s", tenon_last_error());
    }
    if (request->position->read_backs.count > 0) {
        *failures = *plan ? 0 : *failures + 1;
    }
}

// It leaves `*plan` NULL if the layers cannot share one.
static Status make_by_layers(const Request *request, Plan **plan) {
    Compiler *compiler = request->compiler;
    const Position *position = request->position;
    if (!compiler->layers.count || position->avoids_sharing_layers || position->overrides ||
        position->node != 0 || position->read_backs.count > 0 ||
        !is_time_to_retry(compiler->unshared_plans++)) {
        return TENON_OK;
    }
    Status status = try_making(request, plan_by_layers, OVERSIZED_FUSED, plan);
    if (status == TENON_PENDING) {
        status = try_making(request, plan_by_layers, OVERSIZED_FUSED, plan);
    }
    if (status == TENON_OK) {
        compiler->unshared_plans = 0;
    } else if (status != TENON_ERROR_MEMORY) {
        log_message(TENON_LOG_INFO, "the layers cannot share a plan: %s", tenon_last_error());
        status = TENON_OK;
    }
    return status;
}

Status compile_plan(Compiler *compiler, const Position *position, Progress progress, Plan **plan) {
    const Request request = {compiler, position, progress};
    uint64_t start = clock_ns();
    *plan = NULL;
    make_with_extents(&request, plan);
    TRY(*plan ? TENON_OK : make_by_layers(&request, plan));
    TRY(*plan ? TENON_OK : make_whole(&request, plan));
    (*plan)->has_gaps = (*plan)->extents.are_used;
    for (int at = 0; at < (*plan)->registers.count; at++) {
        (*plan)->has_gaps |= (*plan)->registers.items[at].pitch.capacity != 0;
    }
    int stages = (*plan)->stages.count;
    log_message(TENON_LOG_INFO, "planned nodes %d to %d as %d %s%s%s in %.3f ms", (*plan)->start,
                (*plan)->end - 1, stages, (*plan)->pieces[0] ? "stage" : "partition",
                stages == 1 ? "" : "s", (*plan)->cuts_tiles ? " (tiled)" : "",
                (double)(clock_ns() - start) / 1e6);
    return TENON_OK;
}
