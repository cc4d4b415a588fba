// Computes values on the host, by scheduling them for the CPU provider.
#include "compiler/evaluate.h"

#include <string.h>

#include "base/os/platform.h"
#include "compiler/schedule/schedule.h"
#include "ir/build.h"

static bool is_aligned(const Node *node) {
    return node->data && (uintptr_t)node->data % (size_t)ceil_div(type_bits(node->type), 8) == 0;
}

static Status copy_elements(const Node *node, void *destination) {
    if (!node->data) {
        return source_read(node->source, destination, node_bytes(node));
    }
    memcpy(destination, node->data, node_bytes(node));
    return TENON_OK;
}

// Weights in a file may start at any byte, and kernels need them aligned.
static Status bind_leaves(Schedule *schedule, Arena *copies) {
    for (int index = 0; index < schedule->buffer_count; index++) {
        Buffer *buffer = &schedule->buffers[index];
        const Node *node = buffer->node;
        if (buffer->kind == BUFFER_WEIGHT && is_aligned(node)) {
            buffer->memory = (Memory *)node->data;
        } else if (buffer->kind == BUFFER_WEIGHT) {
            buffer->memory = arena_allocate(copies, node_bytes(node), 1);
            TRY(buffer->memory ? copy_elements(node, buffer->memory) : fail_memory());
        }
    }
    return TENON_OK;
}

// A weight is computed once. For any other value, the next plan would fault the pages in again.
static void drop_leaves(const Schedule *schedule, const Node *value) {
    bool is_last_read = node_is_weight(value) && value->count > SMALL_VALUE;
    for (int index = 0; index < schedule->buffer_count && is_last_read; index++) {
        const Node *node = schedule->buffers[index].node;
        if (node && node->is_mapped) {
            file_drop_pages(node->data, node_bytes(node));
        }
    }
}

static Status run_schedule(Evaluator *evaluator, const Schedule *schedule, void *destination) {
    const Provider *provider = evaluator->device->provider;
    if (!evaluator->stream) {
        TRY(provider->stream->create(evaluator->device, &evaluator->stream));
    }
    Program *program = NULL;
    TRY(provider->kernel_compiler->compile(evaluator->device, schedule, (Progress){0}, &program));
    Memory *output = destination;
    Status status = provider->stream->execute(
        evaluator->stream,
        &(Execution){.program = program, .outputs = &output, .interrupt = &(Interrupt){0}});
    provider->program->free(evaluator->device, program);
    return status;
}

Status evaluate(Evaluator *evaluator, Value value, void *destination) {
    if (value->data || value->source) {
        return copy_elements(value, destination);
    }
    bool has_kernel = value->primitive != PRIM_VIEW;
    Value root = has_kernel ? value : copy(value);
    if (root->data || root->source) {
        return evaluate(evaluator, root, destination);
    }
    prefer_large_pages(destination, node_bytes(value));
    // The bits after the last element of a packed type are not written.
    ((uint8_t *)destination)[node_bytes(value) - 1] = 0;

    Partition whole = {.outputs = {&root, 1, 1}};
    Arena arena = {0};
    Schedule schedule;
    Values inputs = {0};
    Status status =
        schedule_build(value->graph, evaluator->device, &whole, &arena, &schedule, &inputs);
    if (status == TENON_OK && !graph_has_room(value->graph, schedule_scratch_bytes(&schedule))) {
        status = value->graph->status;
    }
    if (status == TENON_OK) {
        status = bind_leaves(&schedule, &arena);
    }
    if (status == TENON_OK) {
        status = run_schedule(evaluator, &schedule, destination);
        drop_leaves(&schedule, value);
    }
    arena_free(&arena);
    return status;
}

Status evaluate_in_place(Evaluator *evaluator, Value value) {
    if (is_aligned(value)) {
        return TENON_OK;
    }
    void *data = graph_allocate(value->graph, (int64_t)node_bytes(value), 1);
    TRY(value->graph->status);
    TRY(evaluate(evaluator, value, data));
    value->data = data;
    value->is_mapped = false;
    value->is_copied = true;
    return TENON_OK;
}

Status schedule_for_host(const Device *host, Value value, Arena *arena, Schedule *schedule,
                         Values *inputs) {
    Partition whole = {.outputs = {&value, 1, 1}};
    TRY(value->graph->status);
    TRY(schedule_build(value->graph, host, &whole, arena, schedule, inputs));
    for (int index = 0; index < schedule->buffer_count; index++) {
        Buffer *buffer = &schedule->buffers[index];
        bool has_memory = true;
        if (buffer->kind == BUFFER_WEIGHT && buffer->node->primitive == PRIM_INPUT) {
            buffer->kind = BUFFER_INPUT;
            buffer->index = schedule->input_count++;
            has_memory = LIST_PUSH(&value->graph->arena, inputs, buffer->node);
        } else if (buffer->kind == BUFFER_WEIGHT) {
            buffer->memory = arena_copy(arena, buffer->node->data, buffer->bytes);
            has_memory = buffer->memory != NULL;
        }
        TRY(has_memory ? TENON_OK : fail_memory());
    }
    return TENON_OK;
}

void evaluator_free(Evaluator *evaluator) {
    if (evaluator->stream) {
        evaluator->device->provider->stream->free(evaluator->stream);
        evaluator->stream = NULL;
    }
}
