// Flattens a model's graphs into one list of nodes. If, Loop, Scan and SequenceMap become steps:
//
//   If:    branch (to ELSE), then-graph, move (to END), ELSE: else-graph, move, END:
//   loops: start, move, enter, TEST: test (to END), move, pick, body, move, next (to TEST),
//          END: move, stack
//
// So does FlexAttention: scores, score_mod, softmax, prob_mod, output.
#include <string.h>

#include "compiler/frontend/flat_graph.h"
#include "ops/nn/flex_attention.h"
#include "ops/table.h"

typedef LIST(int) Numbers;

typedef struct Flattener {
    FlatGraph *flat;
    Arena *arena;
    Status status;
    const OnnxNode *parent; // whose steps are being added
    const OnnxNode *source; // the same, as the model has it
    const char *signature;
    int number;
    int depth;
    int loop; // as in FlatValue
} Flattener;

static void check_memory(Flattener *flattener, bool has_memory) {
    if (!has_memory && flattener->status == TENON_OK) {
        flattener->status = fail_memory();
    }
}

static bool check_form(Flattener *flattener, bool is_right, const char *complaint) {
    if (!is_right && flattener->status == TENON_OK) {
        flattener->status = fail(TENON_ERROR_MODEL, "node \"%s\" (%s): %s", flattener->parent->name,
                                 flattener->parent->op_type, complaint);
    }
    return flattener->status == TENON_OK;
}

// ---- Lists of values

static Numbers span(const int *values, int from, int to) {
    return values && from < to ? (Numbers){(int *)values + from, to - from, 0} : (Numbers){0};
}

static Numbers joined(Flattener *flattener, Numbers first, Numbers second) {
    Numbers all = {0};
    for (int at = 0; at < first.count + second.count; at++) {
        int value = at < first.count ? first.items[at] : second.items[at - first.count];
        check_memory(flattener, LIST_PUSH(flattener->arena, &all, value));
    }
    return all;
}

static Numbers prefixed(Flattener *flattener, int value, Numbers rest) {
    return joined(flattener, span(&value, 0, 1), rest);
}

static int new_value(Flattener *flattener) {
    check_memory(flattener, LIST_PUSH(flattener->arena, &flattener->flat->values, (FlatValue){0}));
    return flattener->flat->values.count - 1;
}

static Numbers new_values(Flattener *flattener, int count) {
    Numbers values = {0};
    for (int at = 0; at < count; at++) {
        check_memory(flattener, LIST_PUSH(flattener->arena, &values, new_value(flattener)));
    }
    return values;
}

// Once the flattener has failed, a list may hold numbers that stand for nothing.
static FlatValue *value_at(const Flattener *flattener, Numbers values, int at) {
    bool exists =
        flattener->status == TENON_OK && at < values.count && values.items[at] != NO_VALUE;
    return exists ? &flattener->flat->values.items[values.items[at]] : NULL;
}

static Numbers carried(const Flattener *flattener, Numbers values) {
    for (int at = 0; at < values.count; at++) {
        FlatValue *value = value_at(flattener, values, at);
        if (value) {
            value->is_carried = true;
        }
    }
    return values;
}

// Whether it comes from outside the body in hand, from an earlier iteration, or from an action.
static bool is_opaque(const Flattener *flattener, const FlatValue *value) {
    return value && (value->is_opaque || value->loop != flattener->loop);
}

static bool is_string(const Flattener *flattener, Numbers values, int at) {
    const FlatValue *value = value_at(flattener, values, at);
    return value && value->is_string;
}

static bool has_strings(const Flattener *flattener, Numbers values) {
    bool has = false;
    for (int at = 0; at < values.count && !has; at++) {
        has = is_string(flattener, values, at);
    }
    return has;
}

// ---- Nodes

static bool gives_strings(const Flattener *flattener, const FlatNode *node, Numbers inputs,
                          int output) {
    bool follows_second = node->compute == compute_cast_text && node->variant; // CastLike
    bool reads = follows_second ? is_string(flattener, inputs, 1) : has_strings(flattener, inputs);
    return !node->is_step && operator_gives_strings(flattener->parent, output, reads);
}

static void mark_outputs(const Flattener *flattener, const FlatNode *node, Numbers inputs,
                         Numbers outputs) {
    for (int at = 0; at < outputs.count; at++) {
        FlatValue *output = value_at(flattener, outputs, at);
        if (output) {
            output->is_opaque |=
                node->action != ACTION_LOWER ||
                (node->forwards && is_opaque(flattener, value_at(flattener, inputs, at)));
            output->loop = flattener->loop;
            output->is_string |= node->forwards ? is_string(flattener, inputs, at)
                                                : gives_strings(flattener, node, inputs, at);
        }
    }
}

// Returns its place. The node is `parent` with other inputs and outputs.
static int add_node(Flattener *flattener, FlatNode node, Numbers inputs, Numbers outputs) {
    FlatGraph *flat = flattener->flat;
    OnnxNode changed = *flattener->parent;
    changed.inputs = inputs.items;
    changed.input_count = inputs.count;
    changed.outputs = outputs.items;
    changed.output_count = outputs.count;
    node.onnx = arena_copy(flattener->arena, &changed, sizeof changed);
    node.source = flattener->source;
    node.signature = flattener->signature;
    node.number = flattener->number;
    node.is_nested = flattener->depth > 0;
    node.is_in_loop = flattener->loop > 0;
    node.partial = node_reads_a_count(&node) ? new_value(flattener) : NO_VALUE;
    mark_outputs(flattener, &node, inputs, outputs);
    check_memory(flattener, node.onnx && LIST_PUSH(flattener->arena, &flat->nodes, node));
    if (flattener->status == TENON_OK) {
        flat->numbered.items[node.number] = flat->nodes.count - 1;
    }
    return flat->nodes.count - 1;
}

static int add_step(Flattener *flattener, Lowering lower, int variant, Numbers inputs,
                    Numbers outputs) {
    FlatNode node = {.lower = lower,
                     .variant = variant,
                     .is_step = true,
                     .takes_any = true,
                     .forwards = lower == lower_move};
    return add_node(flattener, node, inputs, outputs);
}

// The run must have all that an action reads, so an initializer comes by way of a move.
static int add_run_node(Flattener *flattener, FlatNode node, Numbers inputs, Numbers outputs) {
    inputs = joined(flattener, inputs, (Numbers){0});
    for (int at = 0; at < inputs.count; at++) {
        FlatValue *value = value_at(flattener, inputs, at);
        if (value && value->initializer) {
            Numbers moved = new_values(flattener, 1);
            add_step(flattener, lower_move, false,
                     joined(flattener, span(inputs.items, at, at + 1), (Numbers){0}), moved);
            inputs.items[at] = moved.count ? moved.items[0] : NO_VALUE;
        } else if (value) {
            value->is_stored = true;
        }
    }
    return add_node(flattener, node, inputs, outputs);
}

static int add_action(Flattener *flattener, Action action, int variant, Numbers inputs,
                      Numbers outputs) {
    FlatNode node = {.action = action, .variant = variant, .is_step = true};
    return add_run_node(flattener, node, inputs, outputs);
}

static void aim(const Flattener *flattener, int node, int target) {
    if (flattener->status == TENON_OK) {
        flattener->flat->nodes.items[node].target = target;
    }
}

static int next_place(const Flattener *flattener) {
    return flattener->flat->nodes.count;
}

static void add_graph(Flattener *flattener, const OnnxGraph *graph);

// The reader has bounded the depth.
static void add_subgraph(Flattener *flattener, const OnnxGraph *graph) {
    Flattener inner = *flattener;
    inner.depth++;
    add_graph(&inner, graph);
    flattener->status = inner.status;
}

static const OnnxGraph *subgraph(Flattener *flattener, const char *name) {
    static const OnnxGraph none = {0};
    const OnnxAttribute *attribute = onnx_attribute(flattener->parent, name);
    bool is_found = attribute && attribute->kind == ATTRIBUTE_GRAPH;
    return check_form(flattener, is_found, "a subgraph is missing") && is_found ? attribute->graph
                                                                                : &none;
}

static Numbers inputs_from(const Flattener *flattener, int from) {
    return span(flattener->parent->inputs, from, flattener->parent->input_count);
}

static Numbers outputs_of(const OnnxGraph *graph) {
    return span(graph->outputs, 0, graph->output_count);
}

static void add_if(Flattener *flattener) {
    const OnnxNode *node = flattener->parent;
    const OnnxGraph *graphs[] = {subgraph(flattener, "then_branch"),
                                 subgraph(flattener, "else_branch")};
    int jump = add_step(flattener, lower_branch, 0, inputs_from(flattener, 0), (Numbers){0});
    for (int at = 0; at < COUNT_OF(graphs); at++) {
        check_form(flattener,
                   graphs[at]->input_count == 0 && graphs[at]->output_count == node->output_count,
                   "each branch must have no inputs, and as many outputs as the node");
        add_subgraph(flattener, graphs[at]);
        int move = add_step(flattener, lower_move, at == 0, outputs_of(graphs[at]),
                            span(node->outputs, 0, node->output_count));
        aim(flattener, jump, next_place(flattener));
        jump = move;
    }
}

// ---- Loops

typedef struct Loop {
    int iteration;
    int going;
    Numbers states; // as the body sees them
    bool is_map;    // its outputs are sequences

    int limit;
    int test;
    int outer;         // the loop around it, or 0
    Numbers carries;   // the states, between two iterations
    Numbers sequences; // that gather the items of each iteration
} Loop;

// `start` turns `bounds` into the limit and whether to begin.
static void begin_loop(Flattener *flattener, Loop *loop, Lowering start, int variant,
                       Numbers bounds, Numbers initial, int gathered) {
    loop->limit = new_value(flattener);
    Numbers control =
        prefixed(flattener, loop->limit, prefixed(flattener, loop->going, (Numbers){0}));
    loop->sequences = new_values(flattener, gathered);
    loop->carries = carried(flattener, new_values(flattener, loop->states.count));
    for (int at = 0; at < loop->carries.count && flattener->status == TENON_OK; at++) {
        FlatValue *carry = value_at(flattener, loop->carries, at);
        carry->is_read_once = carry->is_opaque = true;
    }
    add_step(flattener, start, variant, bounds, carried(flattener, control));
    add_step(flattener, lower_move, false, initial, loop->carries);
    loop->outer = flattener->loop;
    flattener->loop = ++flattener->flat->loop_count;
    add_action(flattener, ACTION_ENTER, 0, (Numbers){0},
               prefixed(flattener, loop->iteration, loop->sequences));
    loop->test = add_action(flattener, ACTION_TEST, 0,
                            prefixed(flattener, loop->iteration, control), (Numbers){0});
    if (loop->states.count > 0) {
        add_step(flattener, lower_move, false, loop->carries, carried(flattener, loop->states));
    }
}

// `results` are the next states, then the items; with `going` first if the body decides that.
static void end_loop(Flattener *flattener, const Loop *loop, Numbers results, Numbers finals) {
    Numbers items = carried(flattener, new_values(flattener, loop->sequences.count));
    Numbers targets = joined(flattener, loop->carries, items);
    add_step(flattener, lower_move, false, results,
             results.count > targets.count ? prefixed(flattener, loop->going, targets) : targets);
    Numbers gathered = prefixed(flattener, loop->limit, joined(flattener, loop->sequences, items));
    int next = add_action(flattener, ACTION_NEXT, loop->is_map,
                          prefixed(flattener, loop->iteration, gathered), (Numbers){0});
    aim(flattener, next, loop->test);
    aim(flattener, loop->test, next_place(flattener));
    flattener->loop = loop->outer;
    add_step(flattener, lower_move, false, loop->is_map ? loop->sequences : loop->carries, finals);
}

// A step for each gathered output. It is told the declared type of an item, for a loop of no
// iterations.
static void add_stacks(Flattener *flattener, const Loop *loop, const OnnxGraph *body,
                       Lowering stack, Numbers outputs) {
    const OnnxNode *parent = flattener->parent;
    for (int at = 0; at < outputs.count && flattener->status == TENON_OK; at++) {
        int item = body->outputs[body->output_count - outputs.count + at];
        OnnxNode told = *parent;
        OnnxAttribute *attributes =
            ARENA_NEW(flattener->arena, OnnxAttribute, parent->attribute_count + 1);
        check_memory(flattener, attributes != NULL);
        if (attributes && item != NO_VALUE) {
            attributes[0] = (OnnxAttribute){ITEM_ATTRIBUTE, ATTRIBUTE_TYPE, 1,
                                            .type = flattener->flat->values.items[item].type};
            memcpy(attributes + 1, parent->attributes,
                   (size_t)parent->attribute_count * sizeof *attributes);
            told.attributes = attributes;
            told.attribute_count++;
        }
        flattener->parent = &told;
        add_step(flattener, stack, at, span(loop->sequences.items, at, at + 1),
                 span(outputs.items, at, at + 1));
        flattener->parent = parent;
    }
}

static void add_loop(Flattener *flattener) {
    const OnnxNode *node = flattener->parent;
    const OnnxGraph *body = subgraph(flattener, "body");
    int states = body->input_count - 2;
    bool fits = states >= 0 && max_i64(node->input_count, 2) == body->input_count &&
                node->output_count == body->output_count - 1 && node->output_count >= states &&
                body->inputs[0] != NO_VALUE && body->inputs[1] != NO_VALUE;
    if (!check_form(flattener, fits, "its inputs and outputs do not match those of its body")) {
        return;
    }
    int bounds = node->input_count - states;
    Loop loop = {.iteration = body->inputs[0],
                 .going = body->inputs[1],
                 .states = span(body->inputs, 2, body->input_count)};
    begin_loop(flattener, &loop, lower_loop_start, 0, span(node->inputs, 0, bounds),
               inputs_from(flattener, bounds), node->output_count - states);
    add_subgraph(flattener, body);
    end_loop(flattener, &loop, outputs_of(body), span(node->outputs, 0, states));
    add_stacks(flattener, &loop, body, lower_stack,
               span(node->outputs, states, node->output_count));
}

// With `is_batched`, as in opset 8, a loop over the batch goes around the scan of each example.
static void add_scan_of(Flattener *flattener, const OnnxGraph *body, Numbers inputs,
                        Numbers outputs, int states, bool is_batched) {
    int first = is_batched ? 0 : states;
    Numbers scanned = span(inputs.items, first, inputs.count);
    Numbers picked = is_batched ? new_values(flattener, inputs.count)
                                : span(body->inputs, states, body->input_count);
    Numbers results = is_batched ? new_values(flattener, outputs.count) : outputs_of(body);
    Loop loop = {.iteration = new_value(flattener),
                 .going = new_value(flattener),
                 .states = span(body->inputs, 0, first)};
    begin_loop(flattener, &loop, lower_scan_start, is_batched, scanned,
               span(inputs.items, 0, first), outputs.count - first);
    add_step(flattener, lower_scan_pick, is_batched, prefixed(flattener, loop.iteration, scanned),
             picked);
    if (is_batched && flattener->status == TENON_OK) {
        add_scan_of(flattener, body, picked, results, states, false);
    } else {
        add_subgraph(flattener, body);
    }
    end_loop(flattener, &loop, results, span(outputs.items, 0, first));
    add_stacks(flattener, &loop, body, lower_stack, span(outputs.items, first, outputs.count));
}

static void check_length(Flattener *flattener, const char *name, int64_t length) {
    const OnnxAttribute *list = onnx_attribute(flattener->parent, name);
    if (list && list->count > 0 && list->count != length && flattener->status == TENON_OK) {
        flattener->status =
            fail(TENON_ERROR_MODEL, "node \"%s\" (Scan): %s has %d items, but needs %d",
                 flattener->parent->name, name, list->count, (int)length);
    }
}

static void add_scan(Flattener *flattener) {
    enum { FIRST_UNBATCHED_OPSET = 9 };
    const OnnxNode *node = flattener->parent;
    const OnnxGraph *body = subgraph(flattener, "body");
    const OnnxAttribute *count = onnx_attribute(node, "num_scan_inputs");
    bool is_batched = node->opset < FIRST_UNBATCHED_OPSET;
    int64_t scanned = count && count->kind == ATTRIBUTE_INT ? count->ints[0] : 0;
    bool fits = scanned >= 1 && scanned <= body->input_count &&
                body->input_count == node->input_count - is_batched &&
                body->output_count == node->output_count &&
                body->output_count >= body->input_count - scanned;
    if (!check_form(flattener, fits,
                    "its inputs, outputs and num_scan_inputs do not match its body")) {
        return;
    }
    int states = body->input_count - (int)scanned;
    check_length(flattener, "directions", scanned);
    check_length(flattener, "scan_input_axes", scanned);
    check_length(flattener, "scan_input_directions", scanned);
    check_length(flattener, "scan_output_axes", node->output_count - states);
    check_length(flattener, "scan_output_directions", node->output_count - states);
    add_scan_of(flattener, body, inputs_from(flattener, is_batched),
                span(node->outputs, 0, node->output_count), states, is_batched);
}

static void add_sequence_map(Flattener *flattener) {
    const OnnxNode *node = flattener->parent;
    const OnnxGraph *body = subgraph(flattener, "body");
    if (!check_form(flattener,
                    body->input_count == node->input_count &&
                        body->output_count == node->output_count,
                    "its inputs and outputs do not match those of its body")) {
        return;
    }
    Loop loop = {.iteration = new_value(flattener), .going = new_value(flattener), .is_map = true};
    Numbers inputs = inputs_from(flattener, 0);
    Numbers length = new_values(flattener, 1);
    add_action(flattener, ACTION_LENGTH, 0, inputs, length);
    begin_loop(flattener, &loop, lower_loop_start, 0, length, (Numbers){0}, node->output_count);
    for (int at = 0; at < inputs.count; at++) {
        const FlatValue *input = value_at(flattener, inputs, at);
        Numbers whole = span(inputs.items, at, at + 1);
        Numbers item = span(body->inputs, at, at + 1);
        if (input && input->initializer) { // it stays a weight
            add_step(flattener, lower_move, false, whole, item);
        } else {
            add_action(flattener, ACTION_AT, 0,
                       joined(flattener, whole, span(&loop.iteration, 0, 1)), item);
        }
    }
    add_subgraph(flattener, body);
    end_loop(flattener, &loop, outputs_of(body), span(node->outputs, 0, node->output_count));
}

// ---- FlexAttention

// Adds a step, and the subgraph that modifies its result, if the node has it. Gives both results.
static Numbers add_modified_step(Flattener *flattener, Lowering lower, Numbers inputs,
                                 const char *name) {
    if (!onnx_attribute(flattener->parent, name)) {
        Numbers result = new_values(flattener, 1);
        add_step(flattener, lower, 0, inputs, result);
        return joined(flattener, result, result);
    }
    const OnnxGraph *graph = subgraph(flattener, name);
    if (!check_form(flattener, graph->input_count == 1 && graph->output_count == 1,
                    "each subgraph must have one input and one output")) {
        return (Numbers){0};
    }
    add_step(flattener, lower, 0, inputs, span(graph->inputs, 0, 1));
    add_subgraph(flattener, graph);
    return joined(flattener, span(graph->inputs, 0, 1), outputs_of(graph));
}

static void add_flex_attention(Flattener *flattener) {
    const OnnxNode *node = flattener->parent;
    Numbers operands = inputs_from(flattener, 0);
    Numbers scores = add_modified_step(flattener, lower_flex_scores, operands, "score_mod");
    Numbers weights = add_modified_step(flattener, lower_flex_softmax,
                                        joined(flattener, scores, operands), "prob_mod");
    add_step(flattener, lower_flex_output, 0, joined(flattener, weights, operands),
             span(node->outputs, 0, node->output_count));
}

// ---- Graphs

static Action action_of(Lowering lower) {
    static const Lowering lowerings[] = {[ACTION_AT] = lower_sequence_at,
                                         [ACTION_LENGTH] = lower_sequence_length,
                                         [ACTION_INSERT] = lower_sequence_insert,
                                         [ACTION_ERASE] = lower_sequence_erase};
    for (int action = ACTION_AT; action < COUNT_OF(lowerings); action++) {
        if (lowerings[action] == lower) {
            return (Action)action;
        }
    }
    return ACTION_LOWER;
}

static void add_operator(Flattener *flattener, const Operator *row) {
    const OnnxNode *node = flattener->parent;
    FlatGraph *flat = flattener->flat;
    FlatNode added = {0};
    Numbers inputs = inputs_from(flattener, 0);
    if (row) {
        added = (FlatNode){.lower = row->lower,
                           .compute = row->compute,
                           .prepare = operator_preparer(row),
                           .variant = row->variant,
                           .takes_any = operator_takes_any(row),
                           .forwards = operator_forwards(row)};
    }
    if (row && operator_is_random(row)) {
        flat->draws = flat->draws == NO_VALUE ? new_value(flattener) : flat->draws;
        inputs = joined(flattener, inputs, span(&flat->draws, 0, 1));
    }
    bool reads_opaque = is_opaque(flattener, value_at(flattener, inputs, 0));
    if (reads_opaque && added.lower == lower_concat_from_sequence) {
        Numbers joined_or_not = new_values(flattener, 1);
        add_action(flattener, ACTION_JOIN, 0, inputs, joined_or_not);
        inputs = joined_or_not;
        added.variant = true;
    }
    added.action = reads_opaque ? action_of(added.lower) : ACTION_LOWER;
    added.action = added.compute ? ACTION_HOST : added.action;
    (added.action == ACTION_LOWER ? add_node : add_run_node)(
        flattener, added, inputs, span(node->outputs, 0, node->output_count));
}

static void add_graph(Flattener *flattener, const OnnxGraph *graph) {
    static void (*const adders[])(Flattener *) = {[CONTROL_IF] = add_if,
                                                  [CONTROL_LOOP] = add_loop,
                                                  [CONTROL_SCAN] = add_scan,
                                                  [CONTROL_MAP] = add_sequence_map};
    for (int index = 0; index < graph->node_count && flattener->status == TENON_OK; index++) {
        OnnxNode node = graph->nodes[index];
        node.opset = flat_graph_opset(flattener->flat, &node);
        const Operator *row =
            operator_for(&node, has_strings(flattener, span(node.inputs, 0, node.input_count)));
        row = row && node.opset >= row->since ? row : NULL;
        flattener->parent = &node;
        flattener->source = &graph->nodes[index];
        flattener->signature = row ? row->signature : NULL;
        flattener->number = flattener->flat->numbered.count;
        check_memory(flattener, LIST_PUSH(flattener->arena, &flattener->flat->numbered, NO_NODE));
        if (row && row->lower == lower_control) {
            adders[row->variant](flattener);
        } else if (row && row->lower == lower_flex_scores) {
            add_flex_attention(flattener);
        } else {
            add_operator(flattener, row);
        }
        flattener->parent = NULL;
    }
}

Status flat_graph_flatten(FlatGraph *flat, Arena *arena) {
    Flattener flattener = {.flat = flat, .arena = arena};
    add_graph(&flattener, &flat->model->graph);
    return flattener.status;
}
