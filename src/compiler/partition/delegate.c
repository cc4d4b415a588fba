// Decides, once for a model, which nodes its delegate takes, and plans each subgraph.
#include "compiler/partition/delegate.h"

#include <string.h>

Status delegate_decline(Compiler *compiler, int node, const char *reason) {
    Verdict *verdict = &compiler->verdicts[node];
    if (verdict->choice == CHOICE_DECLINED) {
        return TENON_OK;
    }
    char *kept = reason ? arena_string(&compiler->arena, reason, strlen(reason)) : NULL;
    for (char *at = kept; at && *at; at++) {
        *at = (unsigned char)*at < ' ' ? ' ' : *at;
    }
    if (reason && !kept) {
        return fail_memory();
    }
    *verdict = (Verdict){CHOICE_DECLINED, kept};
    return TENON_OK;
}

// ---- Single nodes

static const char *refusal_of_form(const FlatGraph *flat, const FlatNode *node) {
    const OnnxNode *onnx = node->onnx;
    if (node->is_step) {
        return "Tenon steers control flow itself";
    }
    if (onnx->input_count && flat->draws != NO_VALUE &&
        onnx->inputs[onnx->input_count - 1] == flat->draws) {
        return "Tenon draws random numbers itself";
    }
    for (int at = 0; at < onnx->attribute_count; at++) {
        OnnxAttributeKind kind = onnx->attributes[at].kind;
        if (kind == ATTRIBUTE_GRAPH || kind == ATTRIBUTE_TYPE) {
            return "it has a graph or a type as an attribute";
        }
    }
    return NULL;
}

static bool is_from_another_node(const Node *node, const void *index) {
    return node->origin != *(const int *)index;
}

// Whether the node can fail on its data, as a Gather does on a bad index. A delegate would not say.
static bool checks_data(Segment *segment, int index) {
    const OnnxNode *onnx = segment->compiler->flat->nodes.items[index].onnx;
    for (int at = 0; at < onnx->output_count; at++) {
        Value root = onnx->outputs[at] == NO_VALUE ? NULL : segment->values[onnx->outputs[at]];
        Values own = {0};
        if (root &&
            graph_sort(&segment->graph, &root, 1, is_from_another_node, &index, &own) != TENON_OK) {
            return true;
        }
        for (int step = 0; step < own.count; step++) {
            const Node *node = own.items[step];
            for (int input = 1;
                 node->origin == index && node_checks(node) && input < node->input_count; input++) {
                if (!node->inputs[input]->is_constant) {
                    return true;
                }
            }
        }
    }
    return false;
}

static Status ask_delegate(Segment *segment, const OnnxNode *onnx, const char **reason) {
    int count = onnx->input_count + onnx->output_count;
    PartValue *tensors = graph_allocate(&segment->graph, count, sizeof *tensors);
    TRY(segment->graph.status);
    for (int at = 0; at < count; at++) {
        int value =
            at < onnx->input_count ? onnx->inputs[at] : onnx->outputs[at - onnx->input_count];
        const Node *lowered = value == NO_VALUE ? NULL : segment->values[value];
        if (lowered && !node_is_tensor(lowered)) {
            *reason = "it has a sequence or an optional";
            return TENON_OK;
        }
        if (lowered) {
            tensors[at] = (PartValue){value, "", lowered->type, lowered->shape, NULL};
            TRY(known_elements(segment, value,
                               lowered->type == TENON_INT64 ? INT32_MAX : SMALL_VALUE,
                               &tensors[at].data));
        }
    }
    const Device *delegate = segment->compiler->target.delegate;
    *reason = delegate->provider->delegate->declines(delegate, onnx, tensors);
    return TENON_OK;
}

// `opset` is that of the nodes so far, or 0.
static Status refusal_of_node(Segment *segment, int index, int *opset, const char **refusal) {
    const Compiler *compiler = segment->compiler;
    const FlatNode *node = &compiler->flat->nodes.items[index];
    const OnnxNode *onnx = node->onnx;
    const char *reason = refusal_of_form(compiler->flat, node);
    TRY(reason ? TENON_OK : ask_delegate(segment, onnx, &reason));
    if (!reason && checks_data(segment, index)) {
        reason = "it would not report a bad index, length or divisor";
    }
    *opset = *opset || reason ? *opset : onnx->opset;
    *refusal = reason || onnx->opset == *opset ? reason : "its opset differs from the other nodes'";
    return TENON_OK;
}

// ---- Subgraphs

static Choice choice_of(const Compiler *compiler, int index) {
    return compiler->verdicts[index].choice;
}

// The next node in [from, end) that this segment has lowered and that is not static, or `end`.
static int next_lowered(const Segment *segment, int from, int end) {
    for (int at = 0; at < segment->lowered.count; at++) {
        int index = segment->lowered.items[at];
        if (index >= from && index < end &&
            !segment->compiler->flat->nodes.items[index].is_static) {
            return index;
        }
    }
    return end;
}

static bool only_computes_shapes(const Segment *segment, int start, int end) {
    for (int index = start; index < end; index = next_lowered(segment, index + 1, end)) {
        const OnnxNode *onnx = segment->compiler->flat->nodes.items[index].onnx;
        for (int at = 0; at < onnx->output_count; at++) {
            Value node = onnx->outputs[at] == NO_VALUE ? NULL : segment->values[onnx->outputs[at]];
            if (node && (node->count == 0 || !is_known_result(node))) {
                return false;
            }
        }
    }
    return true;
}

static Status examine_all(Compiler *compiler, Segment *segment, int start, int end);

// A parser that fails may not say where. Halving then finds the node.
static Status examine(Compiler *compiler, Segment *segment, int start, int end) {
    if (only_computes_shapes(segment, start, end)) {
        for (int index = start; index < end; index = next_lowered(segment, index + 1, end)) {
            TRY(delegate_decline(compiler, index, NULL));
        }
        return TENON_OK;
    }
    Subgraph subgraph;
    TRY(subgraph_cut(&subgraph, compiler, segment, start, end));
    Status status = subgraph.part.outputs.count
                        ? compiler->target.delegate->provider->delegate->examine(
                              compiler->target.delegate, &subgraph.part)
                        : TENON_OK;
    TRY(subgraph.status);
    if (status != TENON_ERROR_UNSUPPORTED) {
        return status;
    }
    if (subgraph.refusals) {
        return TENON_PENDING;
    }
    if (next_lowered(segment, start + 1, end) == end) {
        return delegate_decline(compiler, start, tenon_last_error());
    }
    TRY(examine_all(compiler, segment, start, (start + end) / 2));
    return examine_all(compiler, segment, (start + end) / 2, end);
}

// A subgraph in which nodes were refused has fallen apart, and each piece is examined again.
static Status examine_all(Compiler *compiler, Segment *segment, int start, int end) {
    while ((start = next_lowered(segment, start, end)) < end) {
        int stop = start;
        while (stop < end && choice_of(compiler, stop) == CHOICE_DELEGATED) {
            stop = next_lowered(segment, stop + 1, end);
        }
        Status status = stop > start ? examine(compiler, segment, start, stop) : TENON_OK;
        if (status != TENON_PENDING) {
            TRY(status);
            start = stop > start ? stop : start + 1;
        }
    }
    return TENON_OK;
}

// The delegate would have to wait for the GPU, inside a poll, to learn such a size.
static Status decline_read_back(Compiler *compiler, const Segment *segment) {
    int node = segment->plan->end;
    const char *reason = refusal_of_form(compiler->flat, &compiler->flat->nodes.items[node]);
    return delegate_decline(compiler, node,
                            reason ? reason : "a size depends on data on the device");
}

// Gives a verdict to each node that lowering has reached. A later run may bring other types, or
// have on the device what was on the host, so a delegated node may be declined after all. That
// returns TENON_PENDING.
static Status judge_nodes(Compiler *compiler, Segment *segment) {
    int opset = 0;
    bool has_changed = plan_reads_back(segment->plan);
    TRY(has_changed ? decline_read_back(compiler, segment) : TENON_OK);
    for (int at = 0; at < segment->lowered.count; at++) {
        int index = segment->lowered.items[at];
        const char *reason = NULL;
        TRY(refusal_of_node(segment, index, &opset, &reason));
        if (reason) {
            has_changed = has_changed || choice_of(compiler, index) == CHOICE_DELEGATED;
            TRY(delegate_decline(compiler, index, reason));
        } else if (choice_of(compiler, index) == CHOICE_OPEN) {
            compiler->verdicts[index].choice = CHOICE_DELEGATED;
        }
    }
    return has_changed ? TENON_PENDING : TENON_OK;
}

// ---- Planning

// From `node` on, the first with work of its own whose verdict is not `skipped`.
static int next_other_than(const Compiler *compiler, int node, Choice skipped) {
    const FlatGraph *flat = compiler->flat;
    for (; node < flat->nodes.count; node++) {
        const FlatNode *next = &flat->nodes.items[node];
        if (next->is_used && next->action != ACTION_LOWER) {
            return flat->nodes.count;
        }
        if (next->is_used && !next->is_static && choice_of(compiler, node) != skipped) {
            break;
        }
    }
    return node;
}

// While preparing, an input may be a mere shape where a run would bring elements on the host.
static bool lacks_elements(const Segment *segment) {
    bool lacks = false;
    const OnnxGraph *graph = &segment->compiler->flat->model->graph;
    const Position *position = segment->position;
    for (int at = 0; at < graph->input_count && plan_reads_back(segment->plan); at++) {
        TensorInfo input;
        lacks |= position->describe(position->values, graph->inputs[at], 0, &input) &&
                 input.is_shape_only && shape_count(&input.shape) <= SMALL_VALUE;
    }
    return lacks;
}

static Status use_lowered(Compiler *compiler, Segment *segment, Progress progress) {
    const Plan *plan = segment->plan;
    Status status = judge_nodes(compiler, segment);
    if (plan->choice == CHOICE_OPEN && (status == TENON_OK || status == TENON_PENDING)) {
        return examine_all(compiler, segment, plan->start, plan->end);
    }
    return status == TENON_OK ? plan_fill_delegated(compiler, segment, progress) : status;
}

// With CHOICE_OPEN this only gives verdicts, and leaves the plan empty. TENON_PENDING with an empty
// plan asks for another try; with a read-back in the plan, it needs a value that only a run has.
static Status lower_with(Compiler *compiler, const Position *position, Choice choice,
                         Progress progress, Plan *plan) {
    Segment segment = {.evaluator = {compiler->target.host, NULL},
                       .compiler = compiler,
                       .position = position,
                       .plan = plan};
    graph_init(&segment.graph);
    segment.graph.memory_limit = compiler->budget->plan_bytes;
    plan->choice = choice;
    Status status = segment_lower(&segment);
    bool must_wait = status == TENON_OK && lacks_elements(&segment);
    if (must_wait) {
        status = fail(TENON_PENDING, "it needs a value that only a run gives");
        flat_graph_blame(compiler->flat, plan->end);
    } else if (status == TENON_OK) {
        status = use_lowered(compiler, &segment, progress);
    }
    segment_end(&segment);
    graph_free(&segment.graph);
    if (!must_wait && (choice == CHOICE_OPEN || status == TENON_PENDING)) {
        arena_free(&plan->arena);
        *plan = (Plan){.references = 1,
                       .read_back = -1,
                       .cuts_tiles = plan->cuts_tiles,
                       .avoids_large = plan->avoids_large};
    }
    return status;
}

static Status plan_subgraph(Compiler *compiler, const Position *position, Progress whole,
                            Plan *plan) {
    int count = compiler->flat->nodes.count;
    int first = next_other_than(compiler, position->node, CHOICE_NONE);
    Choice choice = first < count ? choice_of(compiler, first) : CHOICE_DECLINED;
    ProgressShare share = {whole, (size_t)position->node * SHARES_PER_NODE,
                           (size_t)next_other_than(compiler, position->node, choice) *
                               SHARES_PER_NODE,
                           total_shares(compiler), 0};
    Progress progress = progress_of(&share);
    if (choice == CHOICE_DELEGATED) {
        return lower_with(compiler, position, choice, progress, plan);
    }
    plan->choice = CHOICE_DECLINED;
    return plan_segment(compiler, position, progress, plan);
}

Status plan_with_delegate(Compiler *compiler, const Position *position, Progress progress,
                          Plan *plan) {
    int next = next_other_than(compiler, position->node, CHOICE_DECLINED);
    if (next < compiler->flat->nodes.count && choice_of(compiler, next) == CHOICE_OPEN) {
        TRY(lower_with(compiler, position, CHOICE_OPEN, progress, plan));
    }
    Status status = TENON_OK;
    do {
        status = plan_subgraph(compiler, position, progress, plan);
    } while (status == TENON_PENDING && !plan_reads_back(plan));
    return status;
}

// ---- What is left to the others

const char *delegate_refusal(const Segment *segment, const Placement *placement, int node) {
    const FlatNode *flat_node = &segment->compiler->flat->nodes.items[node];
    bool has_work = placement->places[node].device != NOT_PLACED;
    for (int at = 0; at < flat_node->onnx->output_count && !flat_node->is_step; at++) {
        int value = flat_node->onnx->outputs[at];
        const Node *result = value == NO_VALUE ? NULL : segment->values[value];
        has_work = has_work || (result && !result->is_constant);
    }
    return has_work && !flat_node->is_static ? segment->compiler->verdicts[node].reason : NULL;
}

static Status fail_declined(const Compiler *compiler, int node) {
    error_set("provider %s declines it: %s (%s)", compiler->target.delegate->provider->name,
              compiler->verdicts[node].reason,
              compiler->target.is_strict ? "strict mode allows no other"
                                         : "add cuda and cpu to the providers");
    flat_graph_blame(compiler->flat, node);
    return TENON_ERROR_UNSUPPORTED;
}

Status delegate_check_rest(const Segment *segment, const Placement *placement) {
    const Compiler *compiler = segment->compiler;
    int end = segment->plan->end;
    if (!compiler->target.is_strict &&
        !(compiler->target.hides_base && compiler->target.device_count == 1)) {
        return TENON_OK;
    }
    for (int at = 0; at < segment->lowered.count; at++) {
        if (delegate_refusal(segment, placement, segment->lowered.items[at])) {
            return fail_declined(compiler, segment->lowered.items[at]);
        }
    }
    bool asks = plan_reads_back(segment->plan) && !compiler->flat->nodes.items[end].is_step;
    return asks && compiler->verdicts[end].reason ? fail_declined(compiler, end) : TENON_OK;
}
