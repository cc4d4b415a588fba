// Gives KV caches their spare capacity.
#include "compiler/frontend/kv_cache.h"

#include "ir/build.h"

// A cache doubles. A short one gets this many more positions, unless they take more bytes than
// this.
enum { SPARE_POSITIONS = 256, SPARE_BYTES = 2 << 20 };

static int64_t capacity_for(const Node *node, int64_t old_capacity, const Limits *limits) {
    int64_t length = node->shape.dims[node->attributes.axis];
    int64_t position_bytes = (int64_t)node_bytes(node) / length;
    int64_t spare = max_i64(length, min_i64(SPARE_POSITIONS, SPARE_BYTES / position_bytes));
    return length <= old_capacity
               ? old_capacity
               : min_i64(length + spare, (int64_t)limits->buffer_bytes / position_bytes);
}

Value kv_cache_widen(Value node, const Limits *limits, Pitch *pitch) {
    if (node->primitive != PRIM_CONCAT || node->replacement || type_bits(node->type) < 8) {
        return NULL;
    }
    int axis = node->attributes.axis;
    Value past = node->inputs[0];
    bool is_first = node->input_count == 1; // its past was empty
    if (!is_first && !(past->free_axes & axis_bit(axis))) {
        return NULL;
    }
    Shape shape = node->shape;
    shape.dims[axis] = capacity_for(node, is_first ? 0 : dim(node_base(past), axis), limits);
    if (shape.dims[axis] < dim(node, axis)) {
        return NULL;
    }
    *pitch = (Pitch){axis, shape.dims[axis]};
    Graph *graph = node->graph;
    graph->origin = node->origin;
    Value wide = graph_node(graph, PRIM_CONCAT, node->type, &shape, node->inputs, node->input_count,
                            &node->attributes);
    if (wide != node) {
        graph_replace(node, slice(wide, axis, 0, dim(node, axis)));
    }
    return wide;
}

// In place, the kernel that copies the past is left out, and no other that writes may read it.
int kv_cache_find_source(const Stage *stage, int output) {
    const Schedule *schedule = &stage->schedule;
    int source = NO_BUFFER;
    for (int index = 0; index < schedule->kernel_count; index++) {
        const Kernel *kernel = &schedule->kernels[index];
        const Buffer *written = &schedule->buffers[kernel->output.buffer];
        if (written->kind != BUFFER_OUTPUT || written->index != output) {
            continue;
        }
        int reads[MAX_KERNEL_READS];
        int count = kernel_reads(kernel, reads);
        if (source == NO_BUFFER) {
            if (!kernel_is_mirror(kernel) || schedule->buffers[reads[0]].kind != BUFFER_INPUT) {
                return NO_REGISTER;
            }
            source = reads[0];
            continue;
        }
        while (count > 0) {
            if (reads[--count] == source) {
                return NO_REGISTER;
            }
        }
    }
    return source == NO_BUFFER ? NO_REGISTER : stage->inputs[schedule->buffers[source].index];
}
