// Writes each group of nodes as a kernel: its buffers, operands and steps.
#include <string.h>

#include "compiler/schedule/fusion.h"
#include "ir/quantisation.h"

typedef struct Emitter {
    Fusion *fusion;
    Arena *arena;
    Values *inputs;
    LIST(Buffer) buffers;
    OriginSet origins; // of the kernel in hand
    LIST(IndexRange) ranges;
    size_t literal_bytes;

    Part *part; // the expression in hand
    Operand operands[MAX_OPERANDS];
    int operand_count;
    Step steps[MAX_STEPS];
    int step_count;
} Emitter;

static void *keep(const Emitter *emitter, const void *items, int count, size_t size) {
    void *kept = arena_copy(emitter->arena, items, (size_t)count * size);
    if (!kept) {
        graph_fail_memory(emitter->fusion->graph);
    }
    return kept;
}

// ---- Buffers

static void refuse_size(const Fusion *fusion, size_t bytes) {
    const Device *device = fusion->device;
    graph_fail(fusion->graph, TENON_ERROR_UNSUPPORTED,
               "a tensor of %zu bytes is larger than the %zu that provider %s can bind here", bytes,
               device->limits.buffer_bytes, device->provider->name);
}

// A large input or output gets a buffer for each page. Returns the number of the first.
static int add_buffer(Emitter *emitter, Buffer buffer) {
    const Limits *limits = &emitter->fusion->device->limits;
    int first = emitter->buffers.count;
    size_t left = buffer.bytes;
    emitter->fusion->graph->has_oversized |= left > limits->buffer_bytes;
    if (left > limits->buffer_bytes &&
        (buffer.kind > BUFFER_OUTPUT || left > limits->paged_bytes)) {
        refuse_size(emitter->fusion, left);
        left = 0;
    }
    do {
        buffer.bytes = left < limits->buffer_bytes ? left : limits->buffer_bytes;
        if (!LIST_PUSH(&emitter->fusion->graph->arena, &emitter->buffers, buffer)) {
            graph_fail_memory(emitter->fusion->graph);
        }
        buffer.page_start += buffer.bytes;
        left -= buffer.bytes;
    } while (left > 0);
    return first;
}

// Makes an operand of a tensor in pages one of the page that it lies in.
static void move_to_page(const Fusion *fusion, const Node *node, Operand *operand) {
    int64_t page = page_length(&fusion->device->limits, node->type);
    ViewSpan span = view_span(&operand->view);
    if (span.first / page != span.last / page) {
        refuse_size(fusion, node_bytes(node));
    } else if (fusion->graph->status == TENON_OK) {
        operand->buffer += (int)(span.first / page);
        operand->view.offset -= span.first / page * page;
    }
}

// An operator's inner value keeps float32's range between kernels, unless an anchor or a take
// reads it directly.
static Type stored_type(const Node *node) {
    const Note *note = note_of(node);
    bool is_widened = node->is_inner && !note->is_leaf && !note->is_output;
    for (const Read *read = note->reads; read && is_widened; read = read->next_of_node) {
        is_widened = read->part != NULL;
    }
    return is_widened ? TENON_FLOAT32 : node->type;
}

static int buffer_of(Emitter *emitter, Value node) {
    Note *note = note_of(node);
    if (note->buffer != NO_BUFFER || !note->is_stored) {
        return note->buffer;
    }
    Buffer buffer = {
        .kind = BUFFER_SCRATCH, .bytes = type_bytes(stored_type(node), node->count), .node = node};
    bool is_on_host = emitter->fusion->partition->number == 0;
    if (note->is_leaf && (is_on_host || (node->is_folded && node_is_weight(node)))) {
        buffer.kind = BUFFER_WEIGHT;
    } else if (note->is_leaf && node->is_folded) {
        buffer.kind = BUFFER_LITERAL;
        buffer.offset = emitter->literal_bytes;
        emitter->literal_bytes += (size_t)round_up((int64_t)buffer.bytes, BUFFER_ALIGNMENT);
    } else if (note->is_leaf) {
        buffer.kind = BUFFER_INPUT;
        buffer.index = emitter->inputs->count;
        if (!LIST_PUSH(&node->graph->arena, emitter->inputs, node)) {
            graph_fail_memory(emitter->fusion->graph);
        }
    }
    note->buffer = add_buffer(emitter, buffer);
    return note->buffer;
}

// The layout pass has seen to it that the view composes.
static Operand stored_operand(Emitter *emitter, Value node, const View *view) {
    Operand operand = {buffer_of(emitter, storage_of(node)), stored_type(node), *view, false};
    if (note_of(node)->layout) {
        view_compose(view, note_of(node)->layout, &operand.view);
    }
    if (is_paged(emitter->fusion, storage_of(node))) {
        move_to_page(emitter->fusion, storage_of(node), &operand);
    }
    return operand;
}

static Operand whole_operand(Emitter *emitter, Value node) {
    View view = view_dense(&node->shape);
    node = resolve_views(node, &view);
    return stored_operand(emitter, node, &view);
}

// ---- Expressions

static Step new_step(StepKind kind, Type type) {
    return (Step){.kind = kind, .type = type, .arguments = {NO_STEP, NO_STEP, NO_STEP}};
}

// The fuser's counts keep within the arrays; were they ever wrong, planning fails.
static bool has_room(const Emitter *emitter, int count, int capacity) {
    if (count == capacity) {
        graph_fail(emitter->fusion->graph, TENON_ERROR_UNSUPPORTED, "a fused kernel is too long");
    }
    return count < capacity;
}

static int add_step(Emitter *emitter, Step step) {
    if (!has_room(emitter, emitter->step_count, MAX_STEPS)) {
        return 0;
    }
    emitter->steps[emitter->step_count] = step;
    return emitter->step_count++;
}

static int add_operand(Emitter *emitter, Operand operand) {
    if (!has_room(emitter, emitter->operand_count, MAX_OPERANDS)) {
        return 0;
    }
    emitter->operands[emitter->operand_count] = operand;
    return emitter->operand_count++;
}

static int emit_load(Emitter *emitter, StepKind kind, Operand operand) {
    for (int at = 0; at < emitter->step_count; at++) {
        const Step *step = &emitter->steps[at];
        if (step->kind == kind && emitter->operands[step->operand].buffer == operand.buffer &&
            view_equal(&emitter->operands[step->operand].view, &operand.view)) {
            return at;
        }
    }
    Step step = new_step(kind, operand.type);
    step.operand = add_operand(emitter, operand);
    return add_step(emitter, step);
}

static int emit_value(Emitter *emitter, Value node, View view);

static Step emit_take(Emitter *emitter, Value node, const View *view) {
    Operand table = whole_operand(emitter, node->inputs[0]);
    int offset = NO_STEP;
    int next_index = 1;
    for (int axis = 0; axis < table.view.shape.rank; axis++) {
        if (node->attributes.take.from[axis] == TAKE_INDEXED) {
            Step step = new_step(STEP_OFFSET, TENON_INT64);
            step.arguments[0] = emit_value(emitter, node->inputs[next_index++], *view);
            step.arguments[1] = offset;
            step.extent = table.view.shape.dims[axis];
            step.stride = table.view.strides[axis];
            step.counts_back = node->attributes.take.counts_back;
            step.error_code = node_checks(node) ? error_code(node->origin, FAULT_INDEX) : 0;
            offset = add_step(emitter, step);
        }
    }
    View origin = take_origin(node, &table.view);
    view_compose_by_axis(view, &origin, &table.view);
    Step step = new_step(offset == NO_STEP ? STEP_LOAD : STEP_TAKE, node->type);
    step.operand = add_operand(emitter, table);
    step.arguments[0] = offset;
    return step;
}

// It recurses no deeper than an expression is long.
static int emit_value(Emitter *emitter, Value node, View view) {
    Step step = new_step(STEP_IMMEDIATE, node->type);
    if (node_is_splat(node, &step.immediate)) {
        return add_step(emitter, step);
    }
    node = resolve_views(node, &view);
    Note *note = note_of(node);
    if (node->primitive == PRIM_IOTA && !note->is_leaf) {
        return emit_load(emitter, STEP_IOTA, (Operand){NO_BUFFER, node->type, view, false});
    }
    if (note->is_repeated && note->part != emitter->part) {
        note->part = emitter->part; // each reader computes it once
        note->step = NO_STEP;
    }
    if (note->part != emitter->part) {
        return emit_load(emitter, STEP_LOAD, stored_operand(emitter, node, &view));
    }
    if (note->step != NO_STEP) {
        return note->step;
    }
    if (node->primitive == PRIM_TAKE) {
        step = emit_take(emitter, node, &view);
    } else if (node->primitive == PRIM_CHECK) {
        step.kind = STEP_CHECK;
        step.error_code = error_code(node->origin, node->attributes.fault);
        step.arguments[0] = emit_value(emitter, node->inputs[0], view);
        step.arguments[1] = emit_value(emitter, node->inputs[1], view);
    } else if (node->primitive == PRIM_MAP) {
        step.kind = STEP_MAP;
        step.function = node->attributes.function;
        for (int index = 0; index < node->input_count; index++) {
            step.arguments[index] = emit_value(emitter, node->inputs[index], view);
        }
    } else {
        step.kind = STEP_RESULT;
        step.operand = node == emitter->part->group->second;
    }
    step.is_inner = node->is_inner;
    origins_add(&emitter->origins, node);
    note->step = add_step(emitter, step);
    if (note->is_side_output && is_rounded_when_stored(node)) {
        step = new_step(STEP_MAP, node->type);
        step.function = MAP_CAST;
        step.arguments[0] = note->step;
        note->step = add_step(emitter, step);
    }
    if (note->is_side_output) {
        Operand output = stored_operand(emitter, node, &view);
        output.is_side_output = true;
        step = new_step(STEP_STORE, node->type);
        step.arguments[0] = note->step;
        step.operand = add_operand(emitter, output);
        note->step = add_step(emitter, step);
    }
    return note->step;
}

static Expression emit_expression(Emitter *emitter, Part *part, Value value) {
    emitter->part = part;
    emitter->operand_count = 0;
    emitter->step_count = 0;
    emit_value(emitter, value, view_dense(&value->shape));
    return (Expression){
        .domain = value->shape,
        .operands = keep(emitter, emitter->operands, emitter->operand_count, sizeof(Operand)),
        .operand_count = emitter->operand_count,
        .steps = keep(emitter, emitter->steps, emitter->step_count, sizeof(Step)),
        .step_count = emitter->step_count};
}

// ---- Kernels

static void emit_anchor(Emitter *emitter, Group *group, Kernel *kernel) {
    Value anchor = group->anchor;
    int end = anchor->input_count - has_prologue(anchor);
    kernel->primitive = anchor->primitive;
    kernel->attributes = anchor->attributes;
    kernel->type = anchor->type;
    kernel->anchor_count = group->second ? 2 : 1;
    if (group->second && anchor->primitive == PRIM_REDUCE) {
        kernel->second_reduction = group->second->attributes.rows.reduction;
    }
    kernel->kind = anchor->kind;
    kernel->accumulator = anchor->kind == GEMM_INT8 ? TENON_INT32 : type_widened(anchor->type);
    if (anchor->kind == GEMM_BLOCK_QUANTISED) {
        kernel->blocks = anchor->quantisation->blocks.format;
    }
    for (int index = group->is_scatter; index < end; index++) {
        kernel->inputs[kernel->input_count++] = whole_operand(emitter, anchor->inputs[index]);
        for (int own = 1; group->second && index == weight_count(anchor) && own <= index; own++) {
            kernel->inputs[kernel->input_count++] =
                whole_operand(emitter, group->second->inputs[own]);
        }
    }
    if (has_prologue(anchor)) {
        kernel->prologue = emit_expression(emitter, &group->prologue, anchor->inputs[end]);
    }
}

static void emit_shift(Emitter *emitter, Value target, Kernel *kernel) {
    View layout = note_of(target)->layout ? *note_of(target)->layout : view_dense(&target->shape);
    kernel->slack_stride = layout.strides[target->attributes.axis];
    kernel->inputs[kernel->input_count++] = whole_operand(emitter, target->inputs[2]);
}

static void emit_group(Emitter *emitter, Group *group, Kernel *kernel) {
    Operand inputs[MAX_KERNEL_INPUTS];
    *kernel = (Kernel){.primitive = PRIM_MAP,
                       .inputs = inputs,
                       .type = group->value->type,
                       .rounds_operands = emitter->fusion->graph->rounds_operands,
                       .sizes_vary = !emitter->fusion->graph->has_fixed_shapes};
    origins_add(&emitter->origins, group->target);
    if (group->anchor) {
        emit_anchor(emitter, group, kernel);
    }
    if (group->is_shifted) {
        emit_shift(emitter, group->target, kernel);
    }
    kernel->inputs = keep(emitter, inputs, kernel->input_count, sizeof *inputs);
    if (!group->is_scatter) {
        kernel->epilogue = emit_expression(emitter, &group->epilogue, group->value);
    }
    kernel->output = stored_operand(emitter, group->target, &group->place);
}

static void emit_kernel(Emitter *emitter, Group *group, Kernel *kernel) {
    emitter->origins.count = 0;
    for (Kernel *each = kernel; group && each; group = group->sibling, each = each->sibling) {
        emit_group(emitter, group, each);
        kernel->has_checks |= group->has_checks;
        if (group->sibling && !(each->sibling = ARENA_NEW(emitter->arena, Kernel, 1))) {
            graph_fail_memory(emitter->fusion->graph);
        }
    }
    kernel->origins = keep(emitter, emitter->origins.items, emitter->origins.count, sizeof(int));
    kernel->origin_count = emitter->origins.count;
}

static void gather_literals(const Emitter *emitter, Schedule *schedule) {
    schedule->literal_bytes = emitter->literal_bytes;
    schedule->literals = arena_allocate(emitter->arena, emitter->literal_bytes, 1);
    if (!schedule->literals) {
        graph_fail_memory(emitter->fusion->graph);
        return;
    }
    for (int index = 0; index < emitter->buffers.count; index++) {
        const Buffer *buffer = &emitter->buffers.items[index];
        if (buffer->kind == BUFFER_LITERAL) {
            memcpy(schedule->literals + buffer->offset, buffer->node->data, buffer->bytes);
        }
    }
}

// False if the expression has another kind of check.
static bool add_index_ranges(Emitter *emitter, const Expression *expression) {
    for (int at = 0; at < expression->step_count; at++) {
        const Step *step = &expression->steps[at];
        if (!step->error_code) {
            continue;
        }
        const Step *index = &expression->steps[step->arguments[0]];
        const Buffer *buffer =
            step->kind == STEP_OFFSET && index->kind == STEP_LOAD
                ? &emitter->buffers.items[expression->operands[index->operand].buffer]
                : NULL;
        if (!buffer || buffer->kind != BUFFER_INPUT) {
            return false;
        }
        IndexRange range = {buffer->index, step->counts_back ? -step->extent : 0, step->extent};
        if (!LIST_PUSH(emitter->arena, &emitter->ranges, range)) {
            graph_fail_memory(emitter->fusion->graph);
        }
    }
    return true;
}

static void gather_index_ranges(Emitter *emitter, Schedule *schedule) {
    for (int index = 0; index < schedule->kernel_count; index++) {
        const Kernel *kernel = &schedule->kernels[index];
        for (const Kernel *each = kernel->has_checks ? kernel : NULL; each; each = each->sibling) {
            if (!add_index_ranges(emitter, &each->prologue) ||
                !add_index_ranges(emitter, &each->epilogue)) {
                return;
            }
        }
    }
    schedule->index_ranges = emitter->ranges.items;
    schedule->index_range_count = emitter->ranges.count;
}

void emit_kernels(Fusion *fusion, Arena *arena, Schedule *schedule, Values *inputs) {
    Emitter emitter; // its arrays are large, and need no clearing
    memset(&emitter, 0, offsetof(Emitter, operands));
    emitter.fusion = fusion;
    emitter.arena = arena;
    emitter.inputs = inputs;

    const Values *outputs = &fusion->partition->outputs;
    for (int index = 0; index < outputs->count; index++) {
        Value node = outputs->items[index];
        note_of(node)->buffer = add_buffer(&emitter, (Buffer){.kind = BUFFER_OUTPUT,
                                                              .index = index,
                                                              .bytes = node_bytes(node),
                                                              .node = node});
    }
    int kernel_count = 0;
    for (const Group *group = fusion->groups; group; group = group->next) {
        kernel_count += !group->is_dropped;
    }
    schedule->kernels = ARENA_NEW(arena, Kernel, kernel_count);
    if (!schedule->kernels) {
        graph_fail_memory(fusion->graph);
        return;
    }
    for (Group *group = fusion->groups; group && fusion->graph->status == TENON_OK;
         group = group->next) {
        if (!group->is_dropped) {
            emit_kernel(&emitter, group, &schedule->kernels[schedule->kernel_count++]);
        }
        schedule->has_checks |= group->has_checks;
    }
    schedule->buffers =
        keep(&emitter, emitter.buffers.items, emitter.buffers.count, sizeof(Buffer));
    schedule->buffer_count = emitter.buffers.count;
    schedule->input_count = inputs->count;
    schedule->output_count = outputs->count;
    gather_literals(&emitter, schedule);
    if (fusion->graph->status == TENON_OK) {
        gather_index_ranges(&emitter, schedule);
    }
}
