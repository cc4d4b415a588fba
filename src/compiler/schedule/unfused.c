// Lists a partition's primitives for a provider that translates them, and sums them up as the one
// kernel that runs and profiles see.
#include "compiler/schedule/schedule.h"

static bool is_input(const Node *node, const Partition *partition) {
    return node->primitive == PRIM_INPUT ||
           (node->partition != 0 && node->partition != partition->number);
}

static bool is_leaf(const Node *node, const void *partition) {
    return node->is_folded || is_input(node, partition);
}

Status schedule_opaque(int input_count, int output_count, const OriginSet *origins, Arena *arena,
                       Schedule *schedule) {
    int shown = (int)min_i64(input_count, MAX_OPERANDS);
    Operand *operands = ARENA_NEW(arena, Operand, shown);
    int *kept = arena_copy(arena, origins->items, (size_t)origins->count * sizeof(int));
    Kernel *kernel = ARENA_NEW(arena, Kernel, 1);
    if (!operands || !kept || !kernel) {
        return fail_memory();
    }
    for (int index = 0; index < shown; index++) {
        operands[index].buffer = index;
    }
    *kernel = (Kernel){.primitive = PRIM_MAP,
                       .epilogue = {.operands = operands, .operand_count = shown},
                       .output = {.buffer = input_count},
                       .origins = kept,
                       .origin_count = origins->count};
    *schedule = (Schedule){.kernels = kernel,
                           .kernel_count = 1,
                           .input_count = input_count,
                           .output_count = output_count};
    return TENON_OK;
}

static void add_buffers(Schedule *schedule, BufferKind kind, const Values *nodes) {
    for (int index = 0; index < nodes->count; index++) {
        Value node = nodes->items[index];
        schedule->buffers[schedule->buffer_count++] =
            (Buffer){.kind = kind, .index = index, .bytes = node_bytes(node), .node = node};
        schedule->live_bytes += node_bytes(node);
    }
}

Status schedule_unfused(Graph *graph, const Partition *partition, Arena *arena, Schedule *schedule,
                        Primitives *primitives) {
    Values *inputs = &primitives->inputs;
    const Values *outputs = &partition->outputs;
    OriginSet origins = {0};
    primitives->outputs = *outputs;
    TRY(graph_sort(graph, outputs->items, outputs->count, is_leaf, partition, &primitives->nodes));
    for (int at = 0; at < primitives->nodes.count; at++) {
        Value node = primitives->nodes.items[at];
        if (node->partition == partition->number) {
            origins_add(&origins, node);
        } else if (is_input(node, partition) && !LIST_PUSH(&graph->arena, inputs, node)) {
            return fail_memory();
        }
    }
    TRY(graph->status);
    TRY(schedule_opaque(inputs->count, outputs->count, &origins, arena, schedule));
    schedule->buffers = ARENA_NEW(arena, Buffer, inputs->count + outputs->count);
    if (!schedule->buffers) {
        return fail_memory();
    }
    add_buffers(schedule, BUFFER_INPUT, inputs);
    add_buffers(schedule, BUFFER_OUTPUT, outputs);
    return TENON_OK;
}
