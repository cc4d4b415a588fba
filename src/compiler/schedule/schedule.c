// Turns one partition into a schedule: lets its provider pack operands, then fuses, lays out, emits
// and plans memory.
#include "compiler/schedule/fusion.h"
#include "ir/build.h"
#include "ir/quantisation.h"

// Under this many channels, a kernel reads a planar image as fast as a copy would.
enum { LEAST_CHANNELS_TO_COPY = 8 };

// A node's inputs as they were. Packing is undone afterwards, since a constant that the host
// evaluates may be scheduled again for another provider.
typedef struct Original {
    Value node;
    Primitive primitive;
    Value *inputs;
    int input_count;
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
static Value channels_last(const Fusion *fusion, const Node *conv) {
    const KernelCompiler *compiler = fusion->device->provider->kernel_compiler;
    Value image = conv->inputs[0];
    Value base = node_base(image);
    View view = view_of(image);
    bool is_fixed = is_leaf(base, fusion->partition) || rank_of(base) != rank_of(image);
    if (!is_fixed || dim(image, 1) < LEAST_CHANNELS_TO_COPY || view.strides[1] == 1 ||
        (HAS_RARE_PATHS && compiler->reads_planes &&
         compiler->reads_planes(fusion->device, conv))) {
        return image;
    }
    int last = rank_of(image) - 1;
    return move_axis(copy(move_axis(image, 1, last)), last, 1);
}

static void pack_operands(const Fusion *fusion, Value node) {
    fusion->graph->origin = node->origin;
    // If an earlier partition dequantises the input, its integers do not reach this one.
    const Int8Gemm *int8 = node_int8_gemm(node);
    if (int8 && int8->widening->partition != node->partition) {
        node->quantisation->int8 = (Int8Gemm){0};
    }
    bool is_grouped = node->primitive == PRIM_GROUPED_MATMUL;
    bool may_be_gemv =
        is_grouped || (node->primitive == PRIM_MATMUL && lone_matrix(node->inputs[1]));
    int64_t matrices = is_grouped ? dim(node->inputs[1], 0) : 1;
    Packing packing = fusion->device->provider->kernel_compiler->pack(fusion->device, node);
    Value *inputs = graph_allocate(fusion->graph, MAX_PACKED_INPUTS, sizeof(Value));
    if (!inputs) {
        return;
    }
    bool stores_weights = packing.kind != GEMM_PLAIN && packing.kind != GEMM_DECODING;
    node->kind = packing.kind;
    node->inputs = inputs;
    node->input_count = 0;
    for (int index = 0; index < MAX_PACKED_INPUTS && packing.inputs[index]; index++) {
        Value base = node_base(packing.inputs[index]);
        base->is_folded |= index > 0 && stores_weights && node_is_weight(base);
        inputs[node->input_count++] = packing.inputs[index];
    }
    if (node->primitive == PRIM_CONV) {
        node->inputs[0] = channels_last(fusion, node);
    } else if (may_be_gemv && !fusion->graph->skips_passes) {
        mark_gemv(&fusion->device->limits, node, matrices);
    }
}

// The sum stands in for the product, which is packed already, and keeps only its own shape.
static void absorb_product(Value sum, const Node *product) {
    sum->primitive = product->primitive;
    sum->inputs = product->inputs;
    sum->input_count = product->input_count;
    sum->attributes = product->attributes;
    sum->kind = product->kind;
    sum->quantisation = product->quantisation;
}

static Status pack_all(Fusion *fusion, Originals *originals) {
    TRY(sort(fusion));
    for (int at = 0; at < fusion->sorted.count; at++) {
        Value node = fusion->sorted.items[at];
        Value product =
            fusion->graph->skips_passes ? NULL : find_summed_gemv(&fusion->device->limits, node);
        if ((!is_packed_by(&fusion->device->limits, node) && !product) ||
            is_leaf(node, fusion->partition)) {
            continue;
        }
        Original original = {node, node->primitive, node->inputs, node->input_count,
                             node->attributes};
        if (!LIST_PUSH(&fusion->graph->arena, originals, original)) {
            return fail_memory();
        }
        if (product) {
            absorb_product(node, product);
        } else {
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
    store_in_slices(fusion);
    share_launches(fusion);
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
        original->node->primitive = original->primitive;
        original->node->inputs = original->inputs;
        original->node->input_count = original->input_count;
        original->node->attributes = original->attributes;
        original->node->kind = GEMM_PLAIN;
    }
    graph->origin = origin;
    return status;
}
