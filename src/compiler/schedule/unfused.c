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

static Status list_nodes(Graph *graph, const Partition *partition, Primitives *primitives) {
    primitives->outputs = partition->outputs;
    TRY(graph_sort(graph, partition->outputs.items, partition->outputs.count, is_leaf, partition,
                   &primitives->nodes));
    for (int at = 0; at < primitives->nodes.count; at++) {
        Value node = primitives->nodes.items[at];
        if (is_input(node, partition) && !LIST_PUSH(&graph->arena, &primitives->inputs, node)) {
            return fail_memory();
        }
    }
    return TENON_OK;
}

static Status list_origins(Graph *graph, const Partition *partition, const Values *nodes,
                           int origin_count, Arena *arena, Kernel *kernel) {
    bool *is_covered = graph_allocate(graph, origin_count + 1, sizeof *is_covered);
    TRY(graph->status);
    is_covered++; // for NO_ORIGIN
    for (int at = 0; at < nodes->count; at++) {
        const Node *node = nodes->items[at];
        if (node->partition == partition->number) {
            is_covered[node->origin] = true;
            for (const Origins *merged = node->merged; merged; merged = merged->next) {
                is_covered[merged->origin] = true;
            }
        }
    }
    LIST(int) origins = {0};
    for (int origin = 0; origin < origin_count; origin++) {
        if (is_covered[origin] && !LIST_PUSH(arena, &origins, origin)) {
            return fail_memory();
        }
    }
    kernel->origins = origins.items;
    kernel->origin_count = origins.count;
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

Status schedule_unfused(Graph *graph, const Partition *partition, int origin_count, Arena *arena,
                        Schedule *schedule, Primitives *primitives) {
    TRY(list_nodes(graph, partition, primitives));
    int input_count = primitives->inputs.count;
    int output_count = primitives->outputs.count;
    int shown = (int)min_i64(input_count, MAX_OPERANDS);
    Operand *operands = ARENA_NEW(arena, Operand, shown);
    *schedule = (Schedule){.kernels = ARENA_NEW(arena, Kernel, 1),
                           .kernel_count = 1,
                           .buffers = ARENA_NEW(arena, Buffer, input_count + output_count),
                           .input_count = input_count,
                           .output_count = output_count};
    if (!operands || !schedule->kernels || !schedule->buffers) {
        return fail_memory();
    }
    add_buffers(schedule, BUFFER_INPUT, &primitives->inputs);
    add_buffers(schedule, BUFFER_OUTPUT, &primitives->outputs);
    for (int index = 0; index < shown; index++) {
        operands[index].buffer = index;
    }
    schedule->kernels[0] = (Kernel){.primitive = PRIM_MAP,
                                    .epilogue = {.operands = operands, .operand_count = shown},
                                    .output = {.buffer = input_count}};
    return list_origins(graph, partition, &primitives->nodes, origin_count, arena,
                        schedule->kernels);
}
