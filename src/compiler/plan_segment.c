// Makes a plan: lowers a segment, runs the passes, and has each partition compiled.
#include <string.h>

#include "compiler/frontend/kv_cache.h"
#include "compiler/frontend/weights.h"
#include "compiler/in_place.h"
#include "compiler/partition/delegate.h"
#include "compiler/rewrite/rewrite.h"
#include "ops/tensor/high_rank.h"

// What a root of the graph becomes.
typedef struct Fate {
    int result; // its place among the plan's results
    Pitch pitch;
    Shape shape; // without spare capacity
    Axes padded;
} Fate;

typedef struct Planner {
    Compiler *compiler;
    Plan *plan;
    Segment segment;
    Values roots;
    LIST(Fate) fates; // one for each root
    Table registers;  // by node
    Placement placement;
    Progress progress;
} Planner;

static bool is_in_loop(const Planner *planner) {
    const Plan *plan = planner->plan;
    return !plan->is_last && planner->compiler->flat->nodes.items[plan->start].is_in_loop;
}

static bool any_translates(const Planner *planner) {
    bool translates = false;
    for (int index = 0; index < planner->placement.device_count; index++) {
        translates = translates || planner->placement.devices[index]->provider->graph_compiler;
    }
    return translates;
}

// ---- What the segment gives to the rest of the run

static Status add_host_stage(Planner *planner, Value node, Result result);

// A loop's counters, positions and conditions stay on the host, so that no iteration waits for a
// GPU.
static bool stays_on_host(Planner *planner, Value node) {
    Values needed = {0};
    bool stays = is_in_loop(planner) && !planner->placement.devices[0]->provider->is_host &&
                 !type_is_float(node->type) &&
                 segment_host_can_compute(&planner->segment, node, &needed);
    for (int at = 0; at < needed.count && stays; at++) {
        stays = needed.items[at]->count <= SMALL_VALUE &&
                (!needed.items[at]->is_constant ||
                 evaluate_in_place(&planner->segment.evaluator, needed.items[at]) == TENON_OK);
    }
    return stays;
}

static Status add_root(Planner *planner, Result result, Value node, bool may_grow) {
    Plan *plan = planner->plan;
    Graph *graph = node->graph;
    TRY(plan_add_result(plan, result));
    Fate fate = {.result = plan->results.count - 1, .shape = node->shape, .padded = node->padded};
    bool follows_count = node->padded && !graph->slack.follows_cache;
    Value wide = may_grow && !follows_count
                     ? kv_cache_widen(node, &planner->placement.devices[0]->limits, &fate.pitch)
                     : NULL;
    if (fate.padded && !follows_count && !wide) {
        return fail(TENON_ERROR_UNSUPPORTED, "the KV cache cannot have spare capacity");
    }
    node = wide ? wide : node;
    graph->origin = result.value == NO_VALUE
                        ? (plan->has_error_output ? node->origin : plan->end)
                        : planner->compiler->flat->values.items[result.value].producer;
    graph->origin = node->primitive == PRIM_INPUT ? NO_ORIGIN : graph->origin;
    Value root = graph_node(graph, PRIM_COPY, node->type, &node->shape, &node, 1,
                            &(Attributes){.input = plan->results.count});
    bool has_memory = LIST_PUSH(&graph->arena, &planner->roots, root) &&
                      LIST_PUSH(&graph->arena, &planner->fates, fate);
    return has_memory ? graph->status : fail_memory();
}

// A model's output is always written by a provider, into memory that is its alone.
static Status add_tensor(Planner *planner, Result result, Value node, bool is_output) {
    if (node->count == 0 || (!is_output && node->is_constant && node->count <= SMALL_VALUE)) {
        return segment_add_constant(&planner->segment, node, result);
    }
    if (!is_output && node->primitive == PRIM_INPUT) {
        result.source = node->attributes.input;
        return plan_add_result(planner->plan, result);
    }
    if (stays_on_host(planner, node)) {
        return add_host_stage(planner, node, result);
    }
    return add_root(planner, result, node, is_output && planner->plan->grows && !result.is_item);
}

// Whether the items are many views of one tensor on the host, as SplitToSequence makes them. The
// run then cuts them out itself, since a kernel for each would cost more than the copies.
static bool is_cut_by_run(const Planner *planner, Value sequence) {
    enum { LEAST_ITEMS = 8 };
    bool is = sequence->input_count >= LEAST_ITEMS && type_bits(sequence->type) >= 8 &&
              planner->placement.devices[0]->provider->is_host;
    for (int index = 0; index < sequence->input_count && is; index++) {
        const Node *item = sequence->inputs[index];
        is = item->primitive == PRIM_VIEW && item->inputs[0] == sequence->inputs[0]->inputs[0];
    }
    return is;
}

static Status add_cut_sequence(Planner *planner, Result result, Value sequence) {
    View *views = ARENA_NEW(&planner->plan->arena, View, sequence->input_count);
    for (int index = 0; views && index < sequence->input_count; index++) {
        views[index] = sequence->inputs[index]->attributes.view;
    }
    result.views = views;
    result.view_count = sequence->input_count;
    return views ? add_root(planner, result, sequence->inputs[0]->inputs[0], false) : fail_memory();
}

static Status add_result(Planner *planner, int value, Value node, bool is_output) {
    Result result = {.value = value, .source = NO_REGISTER};
    TRY(node->graph->status);
    if (node_is_tensor(node)) {
        return add_tensor(planner, result, node, is_output);
    }
    if (is_output && is_high_rank(node)) {
        return fail(TENON_ERROR_UNSUPPORTED,
                    "output \"%s\" has %d axes, above the limit of %d for a model's outputs",
                    planner->compiler->flat->model->values[value].name, logical_rank(node),
                    MAX_RANK);
    }
    bool stays_in_run = !is_output && !planner->plan->piece.is_one;
    if (stays_in_run && is_cut_by_run(planner, node)) {
        return add_cut_sequence(planner, result, node);
    }
    if (stays_in_run && node_is_closed_sequence(node)) {
        result.source = node->attributes.input;
        return plan_add_result(planner->plan, result);
    }
    segment_open_sequence(&planner->segment, node);
    TRY(planner->segment.graph.status);
    Result whole = result;
    whole.kind = node->primitive == PRIM_SEQUENCE ? TENON_SEQUENCE : TENON_NOTHING;
    TRY(plan_add_result(planner->plan, whole));
    result.is_item = true;
    for (int index = 0; index < node->input_count; index++) {
        TRY(add_tensor(planner, result, node->inputs[index], is_output));
    }
    return TENON_OK;
}

static Status add_live_values(Planner *planner) {
    const FlatGraph *flat = planner->compiler->flat;
    const Segment *segment = &planner->segment;
    for (int at = 0; at < segment->lowered.count; at++) {
        const FlatNode *node = &flat->nodes.items[segment->lowered.items[at]];
        for (int index = 0; index < node->onnx->output_count && !node->is_static; index++) {
            int value = node->onnx->outputs[index];
            int last_use = value == NO_VALUE ? NO_NODE : flat->values.items[value].last_use;
            if (last_use >= planner->plan->end) {
                bool is_output = planner->plan->piece.is_one && last_use == flat->nodes.count;
                TRY(add_result(planner, value, segment->values[value], is_output));
            }
        }
    }
    if (!segment->read_back) {
        return TENON_OK;
    }
    if (segment->graph.partial) {
        TRY(add_result(planner, flat->nodes.items[planner->plan->end].partial,
                       segment->graph.partial, false));
    }
    return add_result(planner, NO_VALUE, segment->read_back, false);
}

static bool is_from_earlier_piece(const Planner *planner, int value) {
    const FlatGraph *flat = planner->compiler->flat;
    int producer = flat->values.items[value].producer;
    return planner->plan->piece.is_one && producer != NO_NODE && producer < planner->plan->start &&
           !flat->nodes.items[producer].is_static;
}

static Status add_outputs(Planner *planner) {
    const FlatGraph *flat = planner->compiler->flat;
    bool *is_added = graph_allocate(&planner->segment.graph, flat->values.count, sizeof(bool));
    TRY(planner->segment.graph.status);
    for (int index = 0; index < flat->result_count; index++) {
        int value = flat->results[index];
        if (!is_added[value] && !is_from_earlier_piece(planner, value)) {
            is_added[value] = true;
            TRY(add_result(planner, value, segment_value(&planner->segment, value), true));
        }
    }
    return TENON_OK;
}

// A provider that translates its graphs has no error word, so the checks give one more result.
static Status add_error_output(Planner *planner) {
    Segment *segment = &planner->segment;
    Value code = NULL;
    TRY(any_translates(planner)
            ? gather_error_output(&segment->graph, &segment->evaluator, &planner->roots, &code)
            : TENON_OK);
    planner->plan->has_error_output = code != NULL;
    return code ? add_result(planner, NO_VALUE, code, false) : TENON_OK;
}

// A result needs no copy if it is computed anyway and is no other result already.
static Status drop_needless_copies(Planner *planner, Values *sorted) {
    Values *roots = &planner->roots;
    for (int index = 0; index < roots->count; index++) {
        Value source = roots->items[index]->inputs[0];
        // A result may take another shape than its node, unless a device's memory has a shape too.
        if (!any_translates(planner) && source->count == 1 && node_base(source)->count == 1) {
            source = node_base(source);
        } else if (!any_translates(planner) && is_in_loop(planner)) {
            source = in_place_root(source);
        }
        if (planner->plan->cuts_tiles && unreshaped(source)->primitive == PRIM_CONCAT) {
            source = unreshaped(source); // its runs go straight to their pages
        }
        if (!source->is_constant && source->primitive > PRIM_VIEW && source->note != roots) {
            source->note = roots;
            roots->items[index] = source;
        }
    }
    return graph_sort(&planner->segment.graph, roots->items, roots->count, node_is_folded, NULL,
                      sorted);
}

// ---- Stages

static int register_of(const Planner *planner, const Node *node) {
    if (node->primitive == PRIM_INPUT) {
        return node->attributes.input;
    }
    return *(const int *)table_find(&planner->registers, node->hash);
}

static Status connect_stage(Planner *planner, Stage *stage, const Values *inputs,
                            const Values *outputs) {
    Plan *plan = planner->plan;
    int number = plan->stages.count - 1;
    stage->inputs = ARENA_NEW(&plan->arena, int, inputs->count);
    stage->outputs = ARENA_NEW(&plan->arena, int, outputs->count);
    if (!stage->inputs || !stage->outputs) {
        return fail_memory();
    }
    for (int index = 0; index < inputs->count; index++) {
        stage->inputs[index] = register_of(planner, inputs->items[index]);
        plan->registers.items[stage->inputs[index]].last_stage = number;
    }
    for (int index = 0; index < outputs->count; index++) {
        const Node *node = outputs->items[index];
        Register made = {.type = node->type,
                         .shape = node->shape,
                         .value = NO_VALUE,
                         .last_stage = number,
                         .result = NO_VALUE};
        stage->outputs[index] = plan->registers.count;
        if (!LIST_PUSH(&plan->arena, &plan->registers, made) ||
            !table_put(&planner->registers, node->hash, &stage->outputs[index])) {
            return fail_memory();
        }
    }
    return TENON_OK;
}

// Gives the weights their memory, and keeps what profiles need of the nodes, which are to go.
static Status settle_buffers(Planner *planner, Stage *stage) {
    Plan *plan = planner->plan;
    stage->buffer_shapes =
        ARENA_NEW(&plan->arena, tenon_profile_tensor, stage->schedule.buffer_count);
    if (!stage->buffer_shapes) {
        return fail_memory();
    }
    for (int index = 0; index < stage->schedule.buffer_count; index++) {
        Buffer *buffer = &stage->schedule.buffers[index];
        Value node = buffer->node;
        buffer->node = NULL;
        if (node) {
            stage->buffer_shapes[index] = profile_tensor(node->type, &node->shape);
        }
        if (buffer->kind == BUFFER_WEIGHT && stage->context != ON_HOST) {
            TRY(weight_bind(&planner->segment, stage->context, node, buffer));
        }
    }
    return TENON_OK;
}

static Status translate_stage(Planner *planner, const Partition *partition, Stage *stage,
                              Values *inputs) {
    Device *device = planner->placement.devices[partition->device];
    Primitives primitives = {
        .scope = planner->compiler, .evaluate = evaluate, .evaluator = &planner->segment.evaluator};
    size_t weight_bytes = 0;
    TRY(schedule_unfused(&planner->segment.graph, partition, &planner->plan->arena,
                         &stage->schedule, &primitives));
    TRY(device->provider->graph_compiler->translate(device, &primitives, &stage->program,
                                                    &weight_bytes));
    planner->plan->copied_bytes += weight_bytes;
    *inputs = primitives.inputs;
    return TENON_OK;
}

static Status add_stage(Planner *planner, const Partition *partition) {
    Plan *plan = planner->plan;
    Values inputs = {0};
    Device *device = planner->placement.devices[partition->device];
    Stage *stage = NULL;
    TRY(plan_add_stage(plan, partition->device, device, &stage));
    TRY(device->provider->graph_compiler
            ? translate_stage(planner, partition, stage, &inputs)
            : schedule_build(&planner->segment.graph, device, partition, &plan->arena,
                             &stage->schedule, &inputs));
    const Dump *dump = &planner->compiler->dump;
    TRY(dump_wants(dump, STAGE_SCHEDULE) ? dump_schedule(dump, stage) : TENON_OK);
    TRY(connect_stage(planner, stage, &inputs, &partition->outputs));
    return settle_buffers(planner, stage);
}

static Status add_host_stage(Planner *planner, Value node, Result result) {
    Plan *plan = planner->plan;
    Values inputs = {0};
    Value root = copy(node);
    Stage *stage = NULL;
    TRY(plan_add_stage(plan, ON_HOST, planner->compiler->target.host, &stage));
    TRY(schedule_for_host(stage->owner, root, &plan->arena, &stage->schedule, &inputs));
    TRY(connect_stage(planner, stage, &inputs, &(Values){&root, 1, 1}));
    result.source = stage->outputs[0];
    TRY(plan_add_result(plan, result));
    plan->has_host_stage = true;
    return settle_buffers(planner, stage);
}

// The plan's progress counts kernels, and one more for the end.
static Status compile_stages(Planner *planner) {
    Plan *plan = planner->plan;
    ProgressShare share = {.whole = planner->progress, .total = 1};
    for (int index = 0; index < plan->stages.count; index++) {
        share.total += (size_t)plan->stages.items[index].schedule.kernel_count;
    }
    for (int index = 0; index < plan->stages.count; index++) {
        Stage *stage = &plan->stages.items[index];
        const KernelCompiler *compiler = stage->owner->provider->kernel_compiler;
        share.start = share.end;
        share.end += (size_t)stage->schedule.kernel_count;
        if (compiler) {
            TRY(compiler->compile(stage->owner, &stage->schedule, progress_of(&share),
                                  &stage->program));
        }
    }
    progress_report(share.whole, share.total, share.total);
    return TENON_OK;
}

static void connect_results(const Planner *planner) {
    Plan *plan = planner->plan;
    for (int index = 0; index < planner->roots.count; index++) {
        const Fate *fate = &planner->fates.items[index];
        Result *result = &plan->results.items[fate->result];
        result->source = register_of(planner, planner->roots.items[index]);
        Register *source = &plan->registers.items[result->source];
        source->result = result->is_item ? NO_VALUE : result->value;
        source->pitch = fate->pitch;
        source->padded = fate->padded;
        source->shape = fate->shape;
    }
}

// ---- The whole

static Status place_nodes(Planner *planner, const Values *sorted) {
    Status status = place(&planner->segment.graph, sorted, &planner->roots, &planner->placement);
    if (status == TENON_ERROR_UNSUPPORTED) {
        flat_graph_blame(planner->compiler->flat, planner->placement.refused);
    }
    const Placement *placement = &planner->placement;
    if (status == TENON_OK && planner->plan->extents.are_used &&
        (placement->partitions.count != 1 || placement->partitions.items[0].device != 0)) {
        return fail(TENON_ERROR_UNSUPPORTED, "not all of it runs on the first provider");
    }
    if (status == TENON_OK && compiler_delegates(planner->compiler)) {
        return delegate_check_rest(&planner->segment, &planner->placement);
    }
    return status;
}

static Status make(Planner *planner) {
    Segment *segment = &planner->segment;
    Values sorted = {0};
    TRY(segment_lower(segment));
    Plan *plan = planner->plan;
    plan->is_last = plan->end == planner->compiler->flat->nodes.count && !plan->piece.is_layer;
    TRY(plan->is_last ? add_outputs(planner) : add_live_values(planner));
    TRY(add_error_output(planner));
    TRY(dump_heading(&planner->compiler->dump, plan));
    const Rewriter rewriter = {&segment->graph,
                               &segment->evaluator,
                               &planner->placement.devices[0]->limits,
                               &planner->roots,
                               &sorted,
                               plan->cuts_tiles};
    TRY(rewrite(&rewriter, &planner->compiler->dump));
    TRY(drop_needless_copies(planner, &sorted));
    TRY(place_nodes(planner, &sorted));
    for (int index = 0; index < planner->placement.partitions.count; index++) {
        TRY(add_stage(planner, &planner->placement.partitions.items[index]));
    }
    connect_results(planner);
    TRY(plan_finish(plan, planner->compiler->budget));
    in_place_find_sources(plan, planner->compiler->flat, is_in_loop(planner));
    TRY(compile_stages(planner));
    return report_places(planner->compiler, segment, &planner->placement);
}

static void blame_node(const void *user, int origin, int layer) {
    const Compiler *compiler = user;
    bool is_later = layer > 0 && origin != NO_NODE;
    flat_graph_blame(compiler->flat,
                     is_later ? layers_node(&compiler->layers, origin, layer) : origin);
}

// A graph starts with the memory of the one before, and a table of the size that it had last time.
static bool begin_graph(Planner *planner) {
    const Compiler *compiler = planner->compiler;
    Graph *graph = &planner->segment.graph;
    graph_init(graph);
    graph->arena = compiler->memory.graph_arena;
    graph->skips_passes = compiler->skips_passes;
    graph->rounds_operands = compiler->flat->rounds_operands;
    const Limits *limits = &planner->placement.devices[0]->limits;
    graph->optional = limits->optional;
    graph->shares_launches = limits->shares_launches;
    graph->minds_layouts = limits->minds_layouts;
    graph->buffer_bytes = limits->buffer_bytes;
    graph->blame = blame_node;
    graph->blame_user = compiler;
    graph->memory_limit = compiler->budget->plan_bytes;
    return table_reserve(&graph->nodes,
                         compiler->memory.graph_sizes[planner->segment.position->node]);
}

// A model with fixed shapes is not planned again, so nothing is kept for it.
static void end_graph(Planner *planner) {
    enum { KEPT_BYTES = 16 << 20 };
    Compiler *compiler = planner->compiler;
    Graph *graph = &planner->segment.graph;
    compiler->memory.graph_sizes[planner->segment.position->node] = graph->nodes.count;
    arena_clear(&graph->arena, graph->has_fixed_shapes ? 0 : KEPT_BYTES);
    compiler->memory.graph_arena = graph->arena;
    graph->arena = (Arena){0};
    graph_free(graph);
}

Status plan_segment(Compiler *compiler, const Position *position, Progress progress, Plan *plan) {
    int device_count = (int)max_i64(compiler->target.device_count - compiler->target.hides_base, 1);
    Planner planner = {
        .compiler = compiler,
        .plan = plan,
        .segment = {.evaluator = {compiler->target.host, NULL},
                    .compiler = compiler,
                    .position = position,
                    .plan = plan},
        .placement = {.devices = compiler->target.devices,
                      .device_count = device_count,
                      .is_strict = compiler->target.is_strict && !compiler->target.delegate,
                      .avoids_large = plan->avoids_large,
                      .places = compiler->memory.places},
        .progress = progress};
    Status status = begin_graph(&planner) ? make(&planner) : fail_memory();
    compiler->has_met_oversized |= planner.segment.graph.has_oversized;
    places_clear(&planner.placement);
    segment_end(&planner.segment);
    end_graph(&planner);
    table_free(&planner.registers);
    return status;
}
