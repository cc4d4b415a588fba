// Turns one partition into a schedule: lets its provider pack operands, then fuses, lays out, emits
// and plans memory.
#include "compiler/schedule/fusion.h"
#include "ir/build.h"

// Under this many channels, a kernel reads a planar image as fast as a copy would.
enum { LEAST_CHANNELS_TO_COPY = 8 };

// A node's inputs as they were. Packing is undone afterwards, since a constant that the host
// evaluates may be scheduled again for another provider.
typedef struct Original {
    Value node;
    Value *list;
    Value inputs[2];
    Attributes attributes;
} Original;

typedef LIST(Original) Originals;

static bool is_leaf(const Node *node, const void *user) {
    const Partition *partition = user;
    if (partition->number == 0) {
        return node->data || node->source;
    }
    return (node->is_folded && (node->data || node_is_weight(node))) ||
           node->primitive == PRIM_INPUT ||
           (node->partition != 0 && node->partition != partition->number);
}

// The last output leads, so that an earlier one on its way, such as a cache, is written just before
// it is read. A GPU can then overlap that with the kernel before.
static Status sort(Fusion *fusion) {
    const Values *outputs = &fusion->partition->outputs;
    Value *roots = graph_allocate(fusion->graph, outputs->count, sizeof(Value));
    TRY(fusion->graph->status);
    for (int at = 0; at < outputs->count; at++) {
        roots[at] = outputs->items[outputs->count - 1 - at];
    }
    Status status = graph_sort(fusion->graph, roots, outputs->count, is_leaf, fusion->partition,
                               &fusion->sorted);
    for (int at = 0; at < outputs->count; at++) {
        outputs->items[outputs->count - 1 - at] = roots[at]; // which may have been replaced
    }
    return status;
}

// The layout pass cannot reorder what comes from outside or through a reshape.
static Value channels_last(const Fusion *fusion, Value image) {
    Value base = node_base(image);
    View view = image->primitive == PRIM_VIEW ? image->attributes.view : view_dense(&image->shape);
    bool is_fixed = is_leaf(base, fusion->partition) || rank_of(base) != rank_of(image);
    if (!is_fixed || dim(image, 1) < LEAST_CHANNELS_TO_COPY || view.strides[1] == 1) {
        return image;
    }
    int last = rank_of(image) - 1;
    return move_axis(copy(move_axis(image, 1, last)), last, 1);
}

static void fold_weight(Value packed) {
    Value base = node_base(packed);
    base->is_folded = base->is_folded || node_is_weight(base);
}

static bool replace_inputs(const Fusion *fusion, Value node) {
    const Provider *provider = fusion->device->provider;
    Value inputs[MAX_KERNEL_INPUTS];
    int count = provider->kernel_compiler->pack_inputs
                    ? provider->kernel_compiler->pack_inputs(fusion->device, node, inputs)
                    : 0;
    Value *list = count ? graph_allocate(fusion->graph, count, sizeof(Value)) : NULL;
    if (!list) {
        return false;
    }
    for (int index = 0; index < count; index++) {
        list[index] = inputs[index];
        fold_weight(inputs[index]);
    }
    node->inputs = list;
    node->input_count = count;
    node->is_packed = true;
    return true;
}

static void pack_operands(const Fusion *fusion, Value node) {
    fusion->graph->origin = node->origin;
    bool has_one_matrix = node->primitive == PRIM_MATMUL && lone_matrix(node->inputs[1]);
    Value packed = replace_inputs(fusion, node)
                       ? NULL
                       : fusion->device->provider->kernel_compiler->pack(fusion->device, node);
    if (packed && packed->primitive == PRIM_MAP) {
        node->inputs[1] = packed;
        node->is_decoding = true;
    } else if (packed) {
        packed = contiguous(packed);
        fold_weight(packed);
        node->inputs[1] = packed;
        node->is_packed = true;
    }
    if (node->primitive == PRIM_CONV) {
        node->inputs[0] = channels_last(fusion, node->inputs[0]);
    } else if (has_one_matrix && !fusion->graph->skips_passes) {
        mark_gemv(&fusion->device->limits, node);
    }
}

static Status pack_all(Fusion *fusion, Originals *originals) {
    TRY(sort(fusion));
    for (int at = 0; at < fusion->sorted.count; at++) {
        Value node = fusion->sorted.items[at];
        if ((node->primitive == PRIM_MATMUL || node->primitive == PRIM_CONV) &&
            !is_leaf(node, fusion->partition)) {
            Original original = {
                node, node->inputs, {node->inputs[0], node->inputs[1]}, node->attributes};
            if (!LIST_PUSH(&fusion->graph->arena, originals, original)) {
                return fail_memory();
            }
            pack_operands(fusion, node);
        }
    }
    return originals->count ? sort(fusion) : TENON_OK;
}

static Status attach_notes(Fusion *fusion) {
    Note *notes = graph_allocate(fusion->graph, fusion->sorted.count, sizeof *notes);
    TRY(fusion->graph->status);
    for (int at = 0; at < fusion->sorted.count; at++) {
        Value node = fusion->sorted.items[at];
        notes[at].is_leaf = is_leaf(node, fusion->partition);
        notes[at].buffer = NO_BUFFER;
        notes[at].step = NO_STEP;
        node->note = &notes[at];
    }
    for (int index = 0; index < fusion->partition->outputs.count; index++) {
        Note *note = note_of(fusion->partition->outputs.items[index]);
        note->is_output = true;
        note->is_stored = true;
    }
    return TENON_OK;
}

static Status build(Fusion *fusion, Arena *arena, Schedule *schedule, Values *inputs) {
    TRY(attach_notes(fusion));
    fuse(fusion);
    TRY(fusion->graph->status);
    choose_layouts(fusion);
    emit_kernels(fusion, arena, schedule, inputs);
    TRY(fusion->graph->status);
    return plan_memory(fusion->device, arena, schedule);
}

Status schedule_build(Graph *graph, const Device *device, const Partition *partition, Arena *arena,
                      Schedule *schedule, Values *inputs) {
    Fusion fusion = {.graph = graph, .device = device, .partition = partition};
    Originals originals = {0};
    int origin = graph->origin;
    *schedule = (Schedule){.blame = graph->blame, .blame_user = graph->blame_user};
    Status status = pack_all(&fusion, &originals);
    if (status == TENON_OK) {
        status = build(&fusion, arena, schedule, inputs);
    }
    for (int index = 0; index < originals.count; index++) {
        const Original *original = &originals.items[index];
        original->node->inputs = original->list;
        original->node->input_count = COUNT_OF(original->inputs);
        original->node->inputs[0] = original->inputs[0];
        original->node->inputs[1] = original->inputs[1];
        original->node->attributes = original->attributes;
        original->node->is_packed = false;
        original->node->is_decoding = false;
    }
    graph->origin = origin;
    return status;
}
