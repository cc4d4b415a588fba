// Lowers one segment of a model to primitives.
#include "compiler/frontend/lower.h"

#include <string.h>

#include "compiler/frontend/extents.h"
#include "compiler/frontend/weights.h"
#include "ops/tensor/high_rank.h"

static Value keep_value(Segment *segment, int value, Value node) {
    if (LIST_PUSH(&segment->graph.arena, &segment->known, value)) {
        segment->values[value] = node;
    } else {
        graph_fail_memory(&segment->graph);
    }
    return node;
}

// ---- Values from outside the segment

TensorInfo segment_input_info(const Segment *segment, int input) {
    const Register *kept = &segment->plan->registers.items[input];
    TensorInfo info = {0};
    segment->position->describe(segment->position->values, kept->value, kept->item, &info);
    return info;
}

const void *segment_guard(Segment *segment, int input, GuardKind kind) {
    Register *kept = &segment->plan->registers.items[input];
    if (kept->guard_kind != GUARD_NONE) {
        return kept->guard_kind == kind ? kept->guard : NULL;
    }
    TensorInfo info = segment_input_info(segment, input);
    size_t bytes = kind >= GUARD_UNIFORM ? type_bytes(info.type, 1) : info_bytes(&info);
    void *elements = arena_copy(&segment->plan->arena, info.data, bytes);
    if (!elements) {
        graph_fail_memory(&segment->graph);
        return NULL;
    }
    for (int64_t at = 0; kind == GUARD_SHIFTED && at < shape_count(&info.shape); at++) {
        int64_t longest = scalar_load(info.type, elements, at).integer + segment->graph.slack.now;
        scalar_store(info.type, elements, at, (Scalar){.integer = longest});
    }
    segment->graph.has_fixed_shapes = false;
    kept->guard_kind = kind;
    return kept->guard = elements;
}

static void guard(Segment *segment, int input) {
    if (!segment_guard(segment, input, GUARD_EQUAL)) {
        graph_fail(&segment->graph, TENON_ERROR_UNSUPPORTED, "it cannot follow a run-time extent");
    }
}

static Axes free_axes(const FlatValue *value) {
    Axes axes = 0;
    for (int axis = 0; value->producer == NO_NODE && value->type && axis < value->type->shape.rank;
         axis++) {
        axes |= value->type->shape.dims[axis] < 0 ? axis_bit(axis) : 0;
    }
    return axes;
}

// Returns the register's number, or -1 after a failure.
static int add_input(Segment *segment, const TensorInfo *tensor, int value, int item) {
    Plan *plan = segment->plan;
    Register input = input_register(tensor, value);
    input.item = item;
    extents_pad_input(segment, &input, free_axes(&segment->compiler->flat->values.items[value]),
                      tensor->data && !item);
    if (!LIST_PUSH(&plan->arena, &plan->registers, input)) {
        graph_fail_memory(&segment->graph);
        return -1;
    }
    return plan->input_count++;
}

static Value import_tensor(Segment *segment, const TensorInfo *tensor, int value, int item) {
    Graph *graph = &segment->graph;
    if (tensor->kind == TENON_MAP) {
        return graph_fail(graph, TENON_ERROR_UNSUPPORTED,
                          "it reads a map, which only DictVectorizer and CastMap can");
    }
    int index = add_input(segment, tensor, value, item);
    if (index < 0) {
        return &graph->invalid;
    }
    if (tensor->is_constant) {
        guard(segment, index);
        graph->is_shaped = true;
        Value constant = literal(graph, tensor->type, tensor->shape, tensor->data);
        graph->is_shaped = false;
        return constant;
    }
    const Register *input = &segment->plan->registers.items[index];
    Shape stored = stored_shape(input->shape, tensor->pitch);
    Value node = graph_input(graph, index, tensor->type, &stored);
    if (node->primitive == PRIM_INPUT && info_is_readable(tensor) && !input->padded) {
        node->data = tensor->data;
    }
    int axis = tensor->pitch.axis;
    if (input->padded && tensor->pitch.capacity &&
        input->shape.dims[axis] + MOST_APPENDED > tensor->pitch.capacity) {
        return graph_fail(graph, TENON_ERROR_UNSUPPORTED, "the KV caches differ in their room");
    }
    node = tensor->pitch.capacity ? slice(node, axis, 0, input->shape.dims[axis]) : node;
    padding_mark(node, input->padded);
    return node;
}

// No empty item of a real sequence is a constant; see segment_add_constant.
static bool holds_high_rank(const Position *position, int value, const TensorInfo *info) {
    TensorInfo last;
    return info->kind == TENON_SEQUENCE && info->length > MAX_RANK &&
           position->describe(position->values, value, info->length, &last) && last.is_constant &&
           shape_count(&last.shape) == 0;
}

static Value import(Segment *segment, int value) {
    Graph *graph = &segment->graph;
    const Position *position = segment->position;
    TensorInfo info;
    if (!position->describe(position->values, value, 0, &info)) {
        return graph_fail(graph, TENON_ERROR_MODEL, "it reads a value that has not been computed");
    }
    if (info.kind == TENON_TENSOR || info.kind == TENON_MAP) {
        Value node = import_tensor(segment, &info, value, 0);
        node->free_axes |=
            position->grows ? free_axes(&segment->compiler->flat->values.items[value]) : 0;
        return node;
    }
    bool has_high_rank = holds_high_rank(position, value, &info);
    info.length = ANY_LENGTH;
    int input = add_input(segment, &info, value, 0);
    graph->has_fixed_shapes = false;
    Value node =
        info.kind == TENON_NOTHING ? graph_nothing(graph) : graph_sequence_input(graph, input);
    if (has_high_rank) {
        segment_open_sequence(segment, node);
    }
    if (has_high_rank && graph->status == TENON_OK) {
        mark_high_rank(node);
    }
    return node;
}

void segment_open_sequence(Segment *segment, Value sequence) {
    if (!node_is_closed_sequence(sequence)) {
        return;
    }
    const Position *position = segment->position;
    TensorInfo info = segment_input_info(segment, sequence->attributes.input);
    Register *input = &segment->plan->registers.items[sequence->attributes.input];
    int value = input->value;
    input->length = info.length;
    segment->graph.origin = NO_ORIGIN;
    Value opened = graph_sequence(&segment->graph, info.type, info.length);
    for (int item = 0; item < opened->input_count; item++) {
        position->describe(position->values, value, item + 1, &info);
        opened->inputs[item] = import_tensor(segment, &info, value, item + 1);
    }
    *sequence = *opened;
}

static bool is_weight(const Segment *segment, int value) {
    const Position *position = segment->position;
    TensorInfo unused;
    return segment->compiler->flat->values.items[value].initializer &&
           !(position->overrides && position->describe(position->values, value, 0, &unused));
}

Value lower_initializer(const Compiler *compiler, Graph *graph, int value, bool is_shared) {
    const LogicalShape *shape = compiler->flat->values.items[value].initializer->high_rank;
    Value leaf = weight_leaf(compiler, graph, value, is_shared);
    return shape ? reshape_logical(leaf, shape) : leaf;
}

// Any value but one whose static node is still to be lowered.
static Value fetch(Segment *segment, int value) {
    if (!segment->values[value]) {
        const Compiler *compiler = segment->compiler;
        segment->graph.origin = NO_ORIGIN;
        segment->graph.is_shaped = false;
        return keep_value(
            segment, value,
            is_weight(segment, value)
                ? lower_initializer(compiler, &segment->graph, value, segment->plan->piece.is_layer)
                : import(segment, value));
    }
    return segment->values[value];
}

// ---- Reading values while lowering

static bool has_data(const Node *node, const void *user) {
    (void)user;
    return node->data != NULL || node->is_constant;
}

// Whether it is an input that may have new elements in each iteration of the loop in hand. A lone
// bool has too few values to matter.
static bool varies(const Segment *segment, const Node *node) {
    const FlatGraph *flat = segment->compiler->flat;
    return node->primitive == PRIM_INPUT && flat->nodes.items[segment->node].is_in_loop &&
           flat->values.items[segment->plan->registers.items[node->attributes.input].value].loop &&
           !(node->type == TENON_BOOL && node->count == 1);
}

bool segment_host_can_compute(Segment *segment, Value value, Values *needed) {
    bool can = graph_sort(&segment->graph, &value, 1, has_data, NULL, needed) == TENON_OK;
    for (int at = 0; at < needed->count && can; at++) {
        const Node *node = needed->items[at];
        can = has_data(node, NULL) ||
              (node->primitive != PRIM_INPUT && !node->padded && node->count <= SMALL_VALUE);
    }
    return can;
}

// Whether the host is to compute the value now, which ties the plan to the inputs that it needs. A
// value that follows from a loop's index is read back instead: `i % 2` then takes two plans.
static bool assign_to_host(Segment *segment, Value value) {
    Values needed = {0};
    if (!segment_host_can_compute(segment, value, &needed)) {
        return false;
    }
    for (int at = 0; at < needed.count; at++) {
        const Node *node = needed.items[at];
        if (varies(segment, node) && (node != node_base(value) || node->count > value->count)) {
            return false;
        }
    }
    for (int at = 0; at < needed.count; at++) {
        if (needed.items[at]->primitive == PRIM_INPUT) {
            guard(segment, needed.items[at]->attributes.input);
        }
    }
    return true;
}

static const void *find_read_back(const Segment *segment, int read) {
    const Position *position = segment->position;
    for (int index = 0; index < position->read_backs.count && segment->node == position->node;
         index++) {
        if (position->read_backs.items[index].read == read) {
            return position->read_backs.items[index].data;
        }
    }
    return NULL;
}

static const void *read_value(Op *op, Value value) {
    Segment *segment = op->reader;
    Graph *graph = op->graph;
    int read = segment->reads++;
    if (graph->status != TENON_OK) {
        return NULL;
    }
    const void *data = find_read_back(segment, read);
    Value simpler = value->is_constant ? NULL : simplify_affine(segment, value, INPUTS_FIXED);
    value = simpler ? simpler : value;
    if (!data && !value->is_constant && !assign_to_host(segment, value)) {
        if (segment->compiler->flat->nodes.items[segment->node].is_static) {
            op_unsupported(op, "it needs an overridden initializer that is large or on a device");
            return NULL;
        }
        segment->read_back = value;
        segment->plan->read_back = read;
        graph_fail(graph, TENON_PENDING, "a value must come back from the device first");
        return NULL;
    }
    if (!data) {
        Status status = evaluate_in_place(&segment->evaluator, value);
        graph->status = graph->status == TENON_OK ? status : graph->status;
        data = value->data;
    }
    graph->is_shaped = graph->is_shaped || value->is_shaped || !value->is_constant;
    return graph->status == TENON_OK ? data : NULL;
}

// ---- Peeking: a lowering may have a faster form for some values, such as a KV cache's length

// Whether the value takes only a little work on inputs that the host has. If an earlier segment
// computed one of those on a device, it is asked to peek at that value itself from now on.
static bool can_peek(Segment *segment, const Values *needed) {
    enum { MOST_NODES = 32, MOST_ELEMENTS = 1 << 20 };
    bool can = needed->count <= MOST_NODES;
    for (int at = 0; at < needed->count && can; at++) {
        const Node *node = needed->items[at];
        can = node->count <= MOST_ELEMENTS && !varies(segment, node);
        if (node->primitive == PRIM_INPUT &&
            !segment_input_info(segment, node->attributes.input).data) {
            int number = segment->plan->registers.items[node->attributes.input].value;
            FlatValue *value = &segment->compiler->flat->values.items[number];
            segment->plan->wants_new_peek |= value->producer != NO_NODE && !value->is_peeked;
            value->is_peeked = true;
            can = false;
        }
    }
    return can;
}

static Value peek(Segment *segment, Value value) {
    Graph *graph = &segment->graph;
    Values needed = {0};
    if (value->is_constant) {
        return value;
    }
    if (graph_sort(graph, &value, 1, has_data, NULL, &needed) != TENON_OK ||
        !can_peek(segment, &needed)) {
        return NULL;
    }
    for (int at = 0; at < needed.count; at++) {
        Node *node = needed.items[at];
        if (node->primitive == PRIM_INPUT) {
            node->data = segment_input_info(segment, node->attributes.input).data;
            guard(segment, node->attributes.input);
        }
    }
    Status status = evaluate_in_place(&segment->evaluator, value);
    if (status != TENON_OK) {
        graph->status = graph->status == TENON_OK ? status : graph->status;
        return NULL;
    }
    bool was_shaped = graph->is_shaped;
    graph->is_shaped = true;
    Value constant = literal(graph, value->type, value->shape, value->data);
    graph->is_shaped = was_shaped;
    return constant;
}

static Value peek_value(Op *op, Value value) {
    return op->graph->slack.input ? simplify_affine(op->reader, value, INPUTS_LENGTHS)
                                  : peek(op->reader, value);
}

static bool read_sizes(Op *op, Value value, Affine *elements) {
    Segment *segment = op->reader;
    op->graph->is_shaped = true;
    if (segment->plan->extents.padded_count && segment->node == segment->position->node) {
        *elements = (Affine){segment->plan->extents.padded_count, -1};
        return true;
    }
    return read_affine(segment, value, INPUTS_GUESSED, elements);
}

// ---- Nodes

// Views that cannot merge pile up, and many passes look through them all. A copy ends the pile.
static Value with_few_views(Value value) {
    enum { MOST_VIEWS = 16 };
    int views = 0;
    if (value && is_high_rank(value)) {
        value->inputs[0] = with_few_views(value->inputs[0]);
    }
    for (Value at = value; at && at->primitive == PRIM_VIEW; at = at->inputs[0]) {
        views++;
    }
    return views > MOST_VIEWS ? copy(value) : value;
}

static void keep_outputs(Segment *segment, Op *op, bool has_padding) {
    for (int index = 0; index < op->node->output_count; index++) {
        int value = op->node->outputs[index];
        if (value == NO_VALUE) {
            continue;
        }
        Value node = with_few_views(op->outputs[index]);
        bool is_peeked = segment->compiler->flat->values.items[value].is_peeked && node &&
                         node_is_tensor(node) && node->count <= SMALL_VALUE;
        if (node && is_high_rank(node) && segment->compiler->flat->values.items[value].is_stored) {
            op_unsupported(op,
                           "its output %d has %d axes, but what a loop gathers, a sequence holds "
                           "or the host reads may have at most %d",
                           index, logical_rank(node), MAX_RANK);
        }
        Value simpler = NULL;
        if (!segment->graph.slack.input) {
            simpler = is_peeked ? peek(segment, node) : NULL;
        } else if (node && node_is_tensor(node) && !node->is_constant) {
            // The sizes that do not follow the slack are constants again, which patterns can match.
            simpler = simplify_affine(segment, node, INPUTS_UNUSED);
            expect_to_follow(op, !(node->padded & PADDING_LOST) || padding_unmerged(node));
        }
        expect_to_follow(op, !has_padding || !node || (node_is_tensor(node) && node->count > 0));
        keep_value(segment, value, simpler ? simpler : node);
        if (!op->outputs[index] &&
            segment->compiler->flat->values.items[value].last_use != NO_NODE) {
            op_unsupported(op, "its output %d is not supported", index);
        }
    }
}

void lower_operator(Op *op, const FlatNode *node) {
    bool has_high_rank = false;
    for (int at = 0; at < node->onnx->input_count; at++) {
        const Node *x = op->inputs[at];
        if (x && is_high_rank(x)) {
            has_high_rank = true;
        } else if (x && !node_is_tensor(x) && !node->takes_any) {
            op_invalid(op, "input %d must be a tensor", at);
        }
        if (x && x->type == TENON_STRING && !node->is_step &&
            !operator_takes_strings(node->onnx, at)) {
            op_unsupported(op, "input %d cannot be strings", at);
        }
    }
    if (op_failed(op)) {
        return;
    }
    op->graph->is_shaped = false;
    if (has_high_rank || outgrows_rank(op, node->lower)) {
        lower_high_rank(op, node->lower);
    } else {
        node->lower(op);
    }
    op->graph->is_shaped = false;
}

// What the node left for itself before its read-back, or NULL.
static Value earlier_partial(Segment *segment, int index) {
    const Position *position = segment->position;
    int partial = segment->compiler->flat->nodes.items[index].partial;
    TensorInfo unused;
    return partial != NO_VALUE && index == position->node && position->read_backs.count > 0 &&
                   position->describe(position->values, partial, 0, &unused)
               ? fetch(segment, partial)
               : NULL;
}

static void lower_node(Segment *segment, int index) {
    Graph *graph = &segment->graph;
    const FlatNode *node = &segment->compiler->flat->nodes.items[index];
    const OnnxNode *onnx = node->onnx;
    Value *values =
        graph_allocate(graph, (int64_t)onnx->input_count + onnx->output_count, sizeof(Value));
    if (!values) {
        return;
    }
    bool has_padding = false;
    for (int at = 0; at < onnx->input_count; at++) {
        values[at] = onnx->inputs[at] == NO_VALUE ? NULL : fetch(segment, onnx->inputs[at]);
        has_padding = has_padding || (values[at] && values[at]->padded);
        if (values[at] && node->takes_any && !node->forwards) {
            segment_open_sequence(segment, values[at]);
        }
    }
    Op op = {.graph = graph,
             .node = onnx,
             .opset = onnx->opset,
             .variant = node->variant,
             .prepared = node->prepared,
             .inputs = values,
             .outputs = values + onnx->input_count,
             .read = read_value,
             .peek = peek_value,
             .read_affine = read_sizes,
             .reader = segment,
             .is_in_loop = node->is_in_loop};
    expect_to_follow(&op, !has_padding || can_take_padding(node, values));
    segment->node = index;
    segment->reads = 0;
    graph->origin = index;
    graph->partial = earlier_partial(segment, index);
    lower_operator(&op, node);
    if (graph->status == TENON_OK) {
        keep_outputs(segment, &op, has_padding);
        segment->has_jumped = op.jumps;
    }
    if (graph->status == TENON_OK && !LIST_PUSH(&graph->arena, &segment->lowered, index)) {
        graph_fail_memory(&segment->graph);
    }
    if (graph->status != TENON_OK) {
        flat_graph_blame(segment->compiler->flat, index);
    }
}

// The static node that must be lowered before the value can be had, or NO_NODE.
static int missing_producer(const Segment *segment, int value) {
    const FlatGraph *flat = segment->compiler->flat;
    bool is_missing = flat_value_is_static(flat, value) && !segment->values[value];
    return is_missing ? flat->values.items[value].producer : NO_NODE;
}

typedef struct Waiting {
    int node;
    int next_input;
} Waiting;

// Lowers a node after the static ones that it needs, with no recursion.
static void lower_with_statics(Segment *segment, int index) {
    LIST(Waiting) stack = {0};
    Waiting top = {index, 0};
    while (segment->graph.status == TENON_OK) {
        const OnnxNode *onnx = segment->compiler->flat->nodes.items[top.node].onnx;
        if (top.next_input == onnx->input_count) {
            lower_node(segment, top.node);
            if (stack.count == 0) {
                return;
            }
            top = stack.items[--stack.count];
            continue;
        }
        int producer = missing_producer(segment, onnx->inputs[top.next_input++]);
        if (producer != NO_NODE) {
            if (!LIST_PUSH(&segment->graph.arena, &stack, top)) {
                graph_fail_memory(&segment->graph);
            }
            top = (Waiting){producer, 0};
        }
    }
}

Value segment_value(Segment *segment, int value) {
    int producer = missing_producer(segment, value);
    if (producer != NO_NODE) {
        lower_with_statics(segment, producer);
    }
    return segment->graph.status == TENON_OK ? fetch(segment, value) : &segment->graph.invalid;
}

Status segment_add_constant(Segment *segment, Value node, Result result) {
    Arena *arena = &segment->plan->arena;
    TensorInfo *info = ARENA_NEW(arena, TensorInfo, 1);
    void *data = arena_allocate(arena, node_bytes(node), 1);
    if (!info || !data) {
        return fail_memory();
    }
    bool is_carried =
        result.is_item || (result.value != NO_VALUE &&
                           segment->compiler->flat->values.items[result.value].is_carried);
    // This is what tells the empty items of a high-rank value from those of a sequence.
    bool is_axis =
        result.is_item && node->count == 0 && is_high_rank(segment->values[result.value]);
    *info = (TensorInfo){.type = node->type,
                         .shape = node->shape,
                         .data = data,
                         .is_constant = is_axis || (node->count > 0 && !is_carried)};
    result.constant = info;
    TRY(plan_add_result(segment->plan, result));
    return node->count ? evaluate(&segment->evaluator, node, data) : TENON_OK;
}

Status segment_lower(Segment *segment) {
    const FlatGraph *flat = segment->compiler->flat;
    const Position *position = segment->position;
    Graph *graph = &segment->graph;
    Plan *plan = segment->plan;
    plan->start = position->node;
    plan->read_backs = position_read_backs(position);
    plan->overrides = position->overrides;
    plan->grows = position->grows;
    graph->has_fixed_shapes = segment->compiler->has_fixed_inputs && position->node == 0 &&
                              position->read_backs.count == 0 && !position->overrides;
    segment->values = segment->compiler->memory.lowered;
    if (plan->extents.are_used) {
        extents_begin(segment);
    }
    int limit = plan->piece.is_one ? plan->piece.end : flat->nodes.count;
    for (plan->end = plan->start; plan->end < limit && graph->status == TENON_OK;) {
        const FlatNode *node = &flat->nodes.items[plan->end];
        if (node->action != ACTION_LOWER && node->is_used) {
            break;
        }
        if (plan->choice != CHOICE_OPEN && node->is_used && !node->is_static &&
            segment->compiler->verdicts[plan->end].choice != plan->choice) {
            break;
        }
        segment->has_jumped = false;
        if (node->is_used && !node->is_static) {
            lower_with_statics(segment, plan->end);
        }
        if (graph->status == TENON_OK) {
            plan->end = segment->has_jumped ? node->target : plan->end + 1;
        }
    }
    // The node that asked is rolled back simply by using nothing else that it built.
    graph->status = graph->status == TENON_PENDING ? TENON_OK : graph->status;
    return graph->status == TENON_OK && plan->extents.are_used ? extents_end(segment)
                                                               : graph->status;
}

void segment_end(Segment *segment) {
    for (int at = 0; at < segment->known.count; at++) {
        segment->values[segment->known.items[at]] = NULL;
    }
    evaluator_free(&segment->evaluator);
}
