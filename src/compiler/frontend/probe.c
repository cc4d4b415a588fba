// Lowers a model at one set of sizes. Where a lowering asks for a value that only a run has, it
// gets a guess, and less of its result is trusted.
#include "compiler/frontend/probe.h"

#include "compiler/frontend/lower.h"
#include "ops/table.h"
#include "ops/tensor/high_rank.h"

// The most that a probe spends on one node, and the largest tensor that it computes.
enum { NODE_BYTES = 2 << 20, MOST_COMPUTED = 4096 };

// Lists that most operators accept as sizes, as axes or as a shape. They are tried in turn.
typedef enum Guess { GUESS_ONES, GUESS_RISING, GUESS_FLAT_SHAPE, GUESS_ZEROS, GUESS_COUNT } Guess;

typedef struct Probed {
    Value node; // NULL if nothing is known
    Trust trust;
    bool varies;
    bool is_set;
} Probed;

typedef struct Walk {
    Graph graph;
    Evaluator evaluator;
    const Prober *prober;
    const FlatGraph *flat;
    const int64_t *sizes;
    bool gives_up;
    Probed *values;
    bool *falls_through; // by node: it ends the first branch of an If whose other may be taken
    int unsure_until;    // the nodes before this one lie in such an If
    int stand_ins;
    Table made_up; // by hash: the constants that follow from a guessed shape, and so are guesses

    int node; // in hand
    bool varies;
    Guess guess;
    bool has_read;
    bool has_guessed;
} Walk;

static Value stand_in(Walk *walk, Type type, const Shape *shape) {
    return graph_input(&walk->graph, walk->stand_ins++, type, shape);
}

// ---- Reading values

static bool has_data(const Node *node, const void *user) {
    (void)user;
    return node->data != NULL;
}

static bool is_negative(Walk *walk, Value x) {
    bool is = evaluate_in_place(&walk->evaluator, x) == TENON_OK;
    for (int64_t at = 0; at < x->count && is; at++) {
        is = scalar_to_double(x->type, scalar_load(x->type, x->data, at)) < 0;
    }
    return is;
}

// A test of a size may single out one that no probe has. The test for -1, which exporters put
// before an Expand, cannot.
static bool tests_a_size(Walk *walk, Value node) {
    if (!walk->varies || !node->is_shaped || node->primitive != PRIM_MAP ||
        node->type != TENON_BOOL || node->inputs[0]->type == TENON_BOOL) {
        return false;
    }
    return !is_map(node, MAP_EQUAL) || !is_negative(walk, node->inputs[1]);
}

static void mark_made_up(Walk *walk, Value value) {
    if (!table_put(&walk->made_up, value->hash, value)) {
        graph_fail_memory(&walk->graph);
    }
}

// Whether the value now has its elements. They may be made up.
static bool compute(Walk *walk, Value value) {
    Values needed = {0};
    bool is_made_up = false;
    bool can = value->is_constant &&
               graph_sort(&walk->graph, &value, 1, has_data, NULL, &needed) == TENON_OK;
    for (int at = 0; at < needed.count && can; at++) {
        Value node = needed.items[at];
        is_made_up = is_made_up || table_find(&walk->made_up, node->hash);
        can =
            node->count <= MOST_COMPUTED && (node->data || is_made_up || !tests_a_size(walk, node));
    }
    if (can && is_made_up) {
        mark_made_up(walk, value);
    }
    return can && evaluate_in_place(&walk->evaluator, value) == TENON_OK;
}

static double guessed_element(const Walk *walk, int64_t at) {
    int variable = walk->prober->counts[walk->node];
    const double guesses[] = {[GUESS_ONES] = 1,
                              [GUESS_RISING] = (double)at,
                              [GUESS_FLAT_SHAPE] = at ? 1 : -1,
                              [GUESS_ZEROS] = 0};
    return variable == NO_VARIABLE ? guesses[walk->guess] : (double)walk->sizes[variable];
}

static const void *read_or_guess(Op *op, Value value) {
    Walk *walk = op->reader;
    bool is_count = walk->prober->counts[walk->node] != NO_VARIABLE;
    walk->has_read |= !is_count;
    bool is_computed = !is_count && compute(walk, value);
    bool is_true = is_computed && !table_find(&walk->made_up, value->hash);
    walk->has_guessed |= !is_count && !is_true;
    if (is_true || (is_computed && walk->guess == GUESS_ONES)) {
        return value->data;
    }
    void *data = graph_allocate(op->graph, (int64_t)node_bytes(value), 1);
    for (int64_t at = 0; data && at < value->count; at++) {
        scalar_store(value->type, data, at,
                     scalar_from_double(value->type, guessed_element(walk, at)));
    }
    return data;
}

// A peek only chooses a faster form, with the same shapes.
static Value peek_nothing(Op *op, Value value) {
    (void)op;
    (void)value;
    return NULL;
}

// ---- Operators

static Probed probed(Walk *walk, int value) {
    if (value == NO_VALUE) {
        return (Probed){0};
    }
    if (!walk->values[value].is_set && walk->flat->values.items[value].initializer) {
        Value leaf = lower_initializer(walk->prober->compiler, &walk->graph, value, false);
        walk->values[value] = (Probed){leaf, TRUST_SHAPE, false, true};
    }
    return walk->values[value];
}

static Trust lesser(Trust a, Trust b) {
    return a < b ? a : b;
}

// Without axes, a Squeeze takes its rank from its input's sizes.
static bool squeezes_any(const Op *op, const FlatNode *node, Trust trust, bool varies) {
    if (node->lower != lower_squeeze) {
        return false;
    }
    const OnnxAttribute *axes = onnx_attribute(op->node, "axes");
    bool has_axes = has_input(op, 1) ? op->inputs[1]->count > 0 : axes && axes->count > 0;
    return !has_axes && (trust < TRUST_SHAPE || (varies && elements_of(op->inputs[0])->count != 1));
}

// A rank follows from the inputs' ranks, and from the lengths of the lists that were read. Those
// are never the first of several inputs. The items of a sequence may differ in rank.
static Trust trust_in_outputs(Walk *walk, const Op *op, const FlatNode *node) {
    Trust trust = walk->has_guessed ? TRUST_RANK : TRUST_SHAPE;
    for (int at = 0; at < input_count(op); at++) {
        Trust own = has_input(op, at) ? probed(walk, op->node->inputs[at]).trust : TRUST_SHAPE;
        bool may_be_list = walk->has_read && (at > 0 || input_count(op) == 1);
        trust = lesser(trust, own < TRUST_SHAPE && may_be_list ? TRUST_TYPE : own);
    }
    bool picks_item = trust < TRUST_SHAPE && node->takes_any && !node->forwards;
    return picks_item || squeezes_any(op, node, trust, walk->varies) ? TRUST_TYPE : trust;
}

static Status lower_with_guesses(Walk *walk, Op *op, const FlatNode *node) {
    Graph *graph = &walk->graph;
    walk->guess = GUESS_ONES;
    walk->has_read = walk->has_guessed = false;
    do {
        graph->status = TENON_OK;
        graph->memory_limit = graph->arena.total + NODE_BYTES;
        lower_operator(op, node);
    } while (graph->status != TENON_OK && walk->has_guessed && ++walk->guess < GUESS_COUNT);
    Status status = graph->status;
    graph->status = TENON_OK;
    graph->memory_limit = UINT64_MAX;
    return status;
}

// A rank is enough to give the shape of a scalar, and that of a list of sizes.
static Probed probed_output(Walk *walk, const FlatNode *node, Value output, Trust trust) {
    bool has_rank_only = output && trust == TRUST_RANK && node_is_tensor(output);
    if (has_rank_only && (node->lower == lower_shape || node->lower == lower_size)) {
        mark_made_up(walk, node_base(output));
        trust = TRUST_SHAPE;
    } else if (has_rank_only && rank_of(output) == 0) {
        output = stand_in(walk, output->type, &output->shape);
        trust = TRUST_SHAPE;
    }
    return (Probed){output, trust, walk->varies, true};
}

// A node that fails leaves its outputs unknown, unless the failure rules out the probe's sizes.
static Status probe_operator(Walk *walk, const FlatNode *node) {
    const OnnxNode *onnx = node->onnx;
    Value *values = graph_allocate(&walk->graph, (int64_t)onnx->input_count + onnx->output_count,
                                   sizeof(Value));
    if (!values) {
        return fail_memory();
    }
    bool is_sure = walk->node >= walk->unsure_until;
    walk->varies = walk->prober->counts[walk->node] != NO_VARIABLE;
    for (int at = 0; at < onnx->input_count; at++) {
        Probed input = probed(walk, onnx->inputs[at]);
        if (onnx->inputs[at] != NO_VALUE && !input.node) {
            return TENON_OK;
        }
        values[at] = input.node;
        walk->varies |= input.varies;
        is_sure &= !input.node || input.trust == TRUST_SHAPE;
    }
    TRY(walk->graph.status);
    Op op = {.graph = &walk->graph,
             .node = onnx,
             .opset = onnx->opset,
             .variant = node->variant,
             .prepared = node->prepared,
             .inputs = values,
             .outputs = values + onnx->input_count,
             .read = read_or_guess,
             .peek = peek_nothing,
             .reader = walk};
    Status status = lower_with_guesses(walk, &op, node);
    if (status != TENON_OK) {
        is_sure &= status != TENON_ERROR_MEMORY || walk->gives_up;
        return is_sure && walk->varies && !walk->has_guessed ? status : TENON_OK;
    }
    Trust trust = trust_in_outputs(walk, &op, node);
    for (int at = 0; at < onnx->output_count; at++) {
        if (onnx->outputs[at] != NO_VALUE) {
            walk->values[onnx->outputs[at]] = probed_output(walk, node, op.outputs[at], trust);
        }
    }
    return TENON_OK;
}

// ---- Control flow

// Unless the condition is the same in every run, both branches are lowered. Returns the next node.
static int probe_branch(Walk *walk, const FlatNode *node) {
    Probed condition = probed(walk, node->onnx->input_count ? node->onnx->inputs[0] : NO_VALUE);
    Value x = condition.node;
    walk->varies = false;
    if (x && condition.trust == TRUST_SHAPE && !condition.varies && x->type == TENON_BOOL &&
        x->count == 1 && compute(walk, x) && !table_find(&walk->made_up, x->hash)) {
        return scalar_load(x->type, x->data, 0).integer ? walk->node + 1 : node->target;
    }
    int end = walk->flat->nodes.items[node->target - 1].target;
    walk->falls_through[node->target - 1] = true;
    walk->unsure_until = (int)max_i64(walk->unsure_until, end);
    return walk->node + 1;
}

static Probed either_of(Walk *walk, Probed a, Probed b) {
    if (!a.node || !b.node || !node_is_tensor(a.node) || !node_is_tensor(b.node) ||
        a.node->type != b.node->type) {
        return (Probed){0};
    }
    Trust common = rank_of(a.node) == rank_of(b.node) ? TRUST_RANK : TRUST_TYPE;
    common = shape_equal(&a.node->shape, &b.node->shape) ? TRUST_SHAPE : common;
    return (Probed){stand_in(walk, a.node->type, &a.node->shape),
                    lesser(common, lesser(a.trust, b.trust)), a.varies || b.varies, true};
}

// What a loop carries stays unknown. Returns the next node.
static int probe_move(Walk *walk, const FlatNode *node) {
    const OnnxNode *onnx = node->onnx;
    for (int at = 0; at < onnx->input_count && at < onnx->output_count; at++) {
        int value = onnx->outputs[at];
        if (value != NO_VALUE && !walk->flat->values.items[value].is_carried) {
            Probed moved = probed(walk, onnx->inputs[at]);
            Probed *output = &walk->values[value];
            *output = output->is_set ? either_of(walk, *output, moved) : moved;
            output->is_set = true;
        }
    }
    return node->variant && !walk->falls_through[walk->node] ? node->target : walk->node + 1;
}

// ---- The whole

static void set_inputs(Walk *walk) {
    for (int index = 0; index < walk->prober->inputs.count; index++) {
        const ProbeInput *input = &walk->prober->inputs.items[index];
        const OnnxType *type = input->type;
        Probed *value = &walk->values[input->value];
        value->is_set = true;
        if (!type->type || type->shape.rank < 0 || type->is_optional || type->is_sequence ||
            type->key_type) {
            continue;
        }
        Shape shape = type->shape;
        for (int axis = 0; axis < shape.rank; axis++) {
            if (input->variables[axis] != NO_VARIABLE) {
                shape.dims[axis] = walk->sizes[input->variables[axis]];
                value->varies = true;
            }
        }
        value->node = stand_in(walk, type->type, &shape);
        value->trust = TRUST_SHAPE;
    }
    if (walk->flat->draws != NO_VALUE) {
        walk->values[walk->flat->draws] =
            (Probed){stand_in(walk, TENON_UINT32, &SHAPE(3)), TRUST_SHAPE, false, true};
    }
}

static Finding finding_of(Probed value) {
    const Node *node = value.node;
    if (!node || node->primitive == PRIM_NOTHING || is_high_rank(node)) {
        return (Finding){0};
    }
    bool is_sequence = node->primitive == PRIM_SEQUENCE;
    return (Finding){is_sequence ? TRUST_TYPE : value.trust, value.varies, is_sequence, node->type,
                     node->shape};
}

static Status walk_nodes(Walk *walk, Finding *findings) {
    const FlatGraph *flat = walk->flat;
    walk->values = graph_allocate(&walk->graph, flat->values.count, sizeof(Probed));
    walk->falls_through = graph_allocate(&walk->graph, flat->nodes.count, sizeof(bool));
    TRY(walk->graph.status);
    set_inputs(walk);
    for (int next = 0; next < flat->nodes.count;) {
        const FlatNode *node = &flat->nodes.items[next];
        walk->node = walk->graph.origin = next++;
        TRY(walk->graph.status);
        if (!node->is_used || node->is_in_loop || node->action != ACTION_LOWER) {
            continue;
        }
        if (node->lower == lower_branch) {
            next = probe_branch(walk, node);
        } else if (node->lower == lower_move) {
            next = probe_move(walk, node);
        } else {
            TRY(probe_operator(walk, node));
        }
    }
    for (int index = 0; index < flat->result_count; index++) {
        findings[index] = finding_of(probed(walk, flat->results[index]));
    }
    return walk->graph.status;
}

Status probe(Prober *prober, const int64_t *sizes, bool gives_up, Finding *findings) {
    Walk walk = {.evaluator = {prober->compiler->target.host, NULL},
                 .prober = prober,
                 .flat = prober->compiler->flat,
                 .sizes = sizes,
                 .gives_up = gives_up};
    graph_init(&walk.graph);
    walk.graph.arena = prober->graph_arena;
    Status status = walk_nodes(&walk, findings);
    evaluator_free(&walk.evaluator);
    table_free(&walk.made_up);
    prober->work += walk.graph.arena.total;
    arena_clear(&walk.graph.arena, SIZE_MAX);
    prober->graph_arena = walk.graph.arena;
    walk.graph.arena = (Arena){0};
    graph_free(&walk.graph);
    return status;
}
