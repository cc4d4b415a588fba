// Makes a decoder's plan from three pieces: what precedes its layers, the first layer, and what
// follows. The first layer's stages are linked in once for each layer.
#include "compiler/compiler.h"

enum { PROGRESS_PER_PIECE = 1000 };

typedef struct Linker {
    Compiler *compiler;
    Plan *plan;
    Arena arena;
    Progress progress;
    Position position;
    const TensorInfo **known; // by value: what the next piece is lowered from, or NULL
    int *sources;             // by value: its register, or NO_REGISTER for a constant
    LIST(int) last_nodes;     // for each register, the last node that reads it
    bool reuses;              // a layer may write the tensors of an earlier one
    int slots;                // taken by the pieces so far
    int piece;
} Linker;

static Status unfit(const char *reason) {
    return fail(TENON_ERROR_UNSUPPORTED, "%s", reason);
}

static bool describe_known(const void *values, int value, int item, TensorInfo *info) {
    const TensorInfo *known = ((const TensorInfo *const *)values)[value];
    (void)item; // no sequence passes between the pieces
    if (known) {
        *info = *known;
    }
    return known != NULL;
}

static Status add_register(Linker *linker, Register added, int *number) {
    *number = linker->plan->registers.count;
    return LIST_PUSH(&linker->plan->arena, &linker->plan->registers, added) &&
                   LIST_PUSH(&linker->arena, &linker->last_nodes, NO_NODE)
               ? TENON_OK
               : fail_memory();
}

static Status add_inputs(Linker *linker, const Position *position) {
    const OnnxGraph *graph = &linker->compiler->flat->model->graph;
    for (int index = 0; index < graph->input_count; index++) {
        int value = graph->inputs[index];
        TensorInfo *tensor = ARENA_NEW(&linker->arena, TensorInfo, 1);
        if (!tensor) {
            return fail_memory();
        }
        position->describe(position->values, value, 0, tensor);
        if (tensor->kind != TENON_TENSOR) {
            return unfit("an input is not a tensor");
        }
        linker->known[value] = tensor;
        TRY(add_register(linker, input_register(tensor, value), &linker->sources[value]));
        linker->plan->input_count++;
    }
    return TENON_OK;
}

// ---- One use of a piece

static Status wire_inputs(Linker *linker, const Plan *piece, int layer, int *wires) {
    for (int index = 0; index < piece->input_count; index++) {
        const Register *input = &piece->registers.items[index];
        int value = layers_value(&linker->compiler->layers, input->value, layer);
        const TensorInfo *tensor = linker->known[value];
        if (!tensor || !input_matches(piece, input, tensor, 0) ||
            (tensor->is_constant && input->last_stage >= 0)) {
            return unfit("the layers' inputs differ in shape or in kind");
        }
        wires[index] = linker->sources[value];
        if (input->guard && wires[index] != NO_REGISTER) {
            linker->plan->registers.items[wires[index]].guard = input->guard;
            linker->plan->registers.items[wires[index]].guard_kind = input->guard_kind;
        }
    }
    return TENON_OK;
}

// `wires` gives the plan's register for each of the piece's. Those of earlier layers precede it.
static Status wire_others(Linker *linker, const Plan *piece, int layer, int *wires) {
    const Layers *layers = &linker->compiler->layers;
    for (int index = piece->input_count; index < piece->registers.count; index++) {
        Register added = piece->registers.items[index];
        int earlier =
            linker->reuses && layer >= 2 ? wires[index - 2 * piece->registers.count] : NO_REGISTER;
        if (earlier != NO_REGISTER && !added.pitch.capacity &&
            linker->last_nodes.items[earlier] < layers->starts[layer]) {
            wires[index] = earlier;
            continue;
        }
        added.result = layers_value(layers, added.result, layer);
        added.past =
            added.pitch.capacity && added.past != NO_REGISTER ? wires[added.past] : NO_REGISTER;
        TRY(add_register(linker, added, &wires[index]));
    }
    return TENON_OK;
}

static int *rewired(Linker *linker, const int *registers, int count, const int *wires) {
    int *result = ARENA_NEW(&linker->plan->arena, int, count);
    for (int at = 0; result && at < count; at++) {
        result[at] = wires[registers[at]];
    }
    return result;
}

static Status add_stages(Linker *linker, const Plan *piece, int layer, const int *wires) {
    for (int index = 0; index < piece->stages.count; index++) {
        Stage stage = piece->stages.items[index];
        stage.layer = layer;
        stage.slot = linker->slots + index;
        stage.inputs = rewired(linker, stage.inputs, stage.schedule.input_count, wires);
        stage.outputs = rewired(linker, stage.outputs, stage.schedule.output_count, wires);
        if (!stage.inputs || !stage.outputs ||
            !LIST_PUSH(&linker->plan->arena, &linker->plan->stages, stage)) {
            return fail_memory();
        }
    }
    return TENON_OK;
}

// A later piece is lowered from a tensor that only stands for the register's.
static Status know_register(Linker *linker, int value, int source) {
    const Register *known = &linker->plan->registers.items[source];
    int *last_node = &linker->last_nodes.items[source];
    *last_node = (int)max_i64(*last_node, linker->compiler->flat->values.items[value].last_use);
    linker->sources[value] = source;
    TensorInfo shadow = {.type = known->type, .shape = known->shape, .pitch = known->pitch};
    linker->known[value] = source < linker->plan->input_count
                               ? linker->known[known->value]
                               : arena_copy(&linker->arena, &shadow, sizeof shadow);
    return linker->known[value] ? TENON_OK : fail_memory();
}

static Status know_results(Linker *linker, const Plan *piece, int layer, const int *wires) {
    const FlatGraph *flat = linker->compiler->flat;
    for (int index = 0; index < piece->results.count; index++) {
        Result result = piece->results.items[index];
        if (result.kind != TENON_TENSOR) {
            return unfit("a sequence or an optional passes between layers");
        }
        result.value = layers_value(&linker->compiler->layers, result.value, layer);
        if (result.value == NO_VALUE) {
            continue;
        }
        if (result.constant) {
            linker->sources[result.value] = NO_REGISTER;
            linker->known[result.value] = result.constant;
        } else {
            result.source = wires[result.source];
            TRY(know_register(linker, result.value, result.source));
        }
        if (flat->values.items[result.value].last_use == flat->nodes.count) {
            TRY(plan_add_result(linker->plan, result));
        }
    }
    return TENON_OK;
}

// ---- The pieces

static Status make_piece(Linker *linker, int start, int end, Plan **piece) {
    *piece = plan_create();
    if (!*piece) {
        return fail_memory();
    }
    (*piece)->piece = (Piece){.is_one = true, .is_layer = linker->piece == 1, .end = end};
    linker->position.node = start;
    size_t before = (size_t)linker->piece * PROGRESS_PER_PIECE;
    ProgressShare share = {linker->progress, before, before + PROGRESS_PER_PIECE,
                           (size_t)PIECES * PROGRESS_PER_PIECE, 0};
    TRY(plan_segment(linker->compiler, &linker->position, progress_of(&share), *piece));
    if ((*piece)->wants_new_peek) {
        return fail(TENON_PENDING, "a layer needs a value from before it on the host");
    }
    if (plan_reads_back(*piece)) {
        return unfit("it needs a read-back midway");
    }
    return (*piece)->end < end ? unfit("the run itself must do one of the nodes") : TENON_OK;
}

// A tensor that was copied to another provider would leave a stale copy if it were written again.
static bool has_one_context(const Plan *plan, const Plan *piece) {
    bool has_one = piece->stages.count == 1;
    for (int index = 0; index < plan->stages.count && has_one; index++) {
        has_one = plan->stages.items[index].context == piece->stages.items[0].context;
    }
    return has_one;
}

static Status add_piece(Linker *linker, int start, int end, int repeats) {
    TRY(make_piece(linker, start, end, &linker->plan->pieces[linker->piece]));
    const Plan *piece = linker->plan->pieces[linker->piece++];
    int count = piece->registers.count;
    int *wires = ARENA_NEW(&linker->arena, int, (int64_t)repeats *count);
    if (!wires) {
        return fail_memory();
    }
    linker->reuses = has_one_context(linker->plan, piece);
    for (int layer = 0; layer < repeats; layer++, wires += count) {
        TRY(wire_inputs(linker, piece, layer, wires));
        TRY(wire_others(linker, piece, layer, wires));
        TRY(add_stages(linker, piece, layer, wires));
        TRY(know_results(linker, piece, layer, wires));
    }
    linker->slots += piece->stages.count;
    return TENON_OK;
}

static void find_last_stages(Plan *plan) {
    for (int number = 0; number < plan->stages.count; number++) {
        Stage *stage = &plan->stages.items[number];
        stage->continues = number + 1 < plan->stages.count && stage[1].context == stage->context;
        for (int at = 0; at < stage->schedule.input_count; at++) {
            plan->registers.items[stage->inputs[at]].last_stage = number;
        }
        for (int at = 0; at < stage->schedule.output_count; at++) {
            plan->registers.items[stage->outputs[at]].last_stage = number;
        }
    }
}

static Status link_pieces(Linker *linker, const Position *position) {
    const FlatGraph *flat = linker->compiler->flat;
    const Layers *layers = &linker->compiler->layers;
    linker->known = ARENA_NEW(&linker->arena, const TensorInfo *, flat->values.count);
    linker->position.values = (const void *)linker->known;
    linker->sources = ARENA_NEW(&linker->arena, int, flat->values.count);
    if (!linker->known || !linker->sources) {
        return fail_memory();
    }
    TRY(add_inputs(linker, position));
    TRY(add_piece(linker, 0, layers->starts[0], 1));
    TRY(add_piece(linker, layers->starts[0], layers->starts[1], layers->count));
    TRY(add_piece(linker, layers->starts[layers->count], flat->nodes.count, 1));
    find_last_stages(linker->plan);
    return plan_finish(linker->plan, linker->compiler->budget);
}

Status plan_by_layers(Compiler *compiler, const Position *position, Progress progress, Plan *plan) {
    Linker linker = {.compiler = compiler,
                     .plan = plan,
                     .progress = progress,
                     .position = {.describe = describe_known, .grows = position->grows}};
    plan->end = compiler->flat->nodes.count;
    plan->is_last = true;
    plan->grows = position->grows;
    Status status = link_pieces(&linker, position);
    arena_free(&linker.arena);
    return status;
}
