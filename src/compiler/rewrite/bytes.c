// Keeps the activations of a quantised network in 8 bits between its GEMMs. Such a model spells
// each operator as floats between a dequantisation and a quantisation, which these passes shorten
// without changing a result.
#include "compiler/rewrite/match.h"
#include "compiler/rewrite/rewrite.h"

static bool is_number_operand(Value operand) {
    Scalar unused;
    return node_is_splat(operand, &unused);
}

// The same map in another shape. `operands` has NULL for its numbers.
static Value map_again(const Node *map, const Value *operands, Shape shape) {
    Value inputs[3] = {0};
    for (int index = 0; index < map->input_count; index++) {
        Value old = map->inputs[index];
        Scalar number;
        inputs[index] = !operands[index] && node_is_splat(old, &number)
                            ? expand(scalar_exact(old->graph, old->type, number), shape)
                            : operands[index];
    }
    return graph_node(map->graph, PRIM_MAP, map->type, &shape, inputs, map->input_count,
                      &map->attributes);
}

static bool is_worth_a_look(const Node *node) {
    return !node->is_constant && !node->padded && node->count > SMALL_VALUE;
}

// ---- Quantising before a concat or a take, which then moves bytes

enum { LONGEST_CHAIN = 16, DEEPEST_MOVE = 4 };

// Maps of one value and some numbers, the last first.
typedef struct Chain {
    Value maps[LONGEST_CHAIN];
    int count;
} Chain;

// The one operand that is no number, or NULL.
static Value sole_operand(const Node *map) {
    Value found = NULL;
    int count = 0;
    for (int index = 0; index < map->input_count && map->primitive == PRIM_MAP; index++) {
        if (!is_number_operand(map->inputs[index])) {
            found = map->inputs[index];
            count++;
        }
    }
    return count == 1 ? found : NULL;
}

// Whether the node moves elements, and has no fewer than it reads. A KV cache is left alone.
static bool only_moves(const Node *node) {
    if (node->uses != 1 || !is_worth_a_look(node) || type_bits(node->type) <= 8) {
        return false;
    }
    return node->primitive == PRIM_CONCAT
               ? !node->inputs[0]->free_axes
               : node->primitive == PRIM_TAKE && node->count >= node->inputs[0]->count;
}

static Value through_chain(const Chain *chain, Value x, int depth) {
    if (depth < DEEPEST_MOVE && only_moves(x)) {
        Value *inputs = graph_allocate(x->graph, x->input_count, sizeof(Value));
        for (int index = 0; inputs && index < x->input_count; index++) {
            bool is_data = index == 0 || x->primitive == PRIM_CONCAT;
            inputs[index] = is_data ? through_chain(chain, operand_of(x, index), depth + 1)
                                    : operand_of(x, index);
        }
        int origin = x->graph->origin;
        x->graph->origin = x->origin; // a take's fault names its own node
        Value moved = inputs ? graph_node(x->graph, x->primitive, chain->maps[0]->type, &x->shape,
                                          inputs, x->input_count, &x->attributes)
                             : x;
        x->graph->origin = origin;
        return moved;
    }
    for (int at = chain->count - 1; at >= 0; at--) {
        const Node *map = chain->maps[at];
        Value operands[3] = {0};
        for (int index = 0; index < map->input_count; index++) {
            operands[index] = is_number_operand(map->inputs[index]) ? NULL : x;
        }
        x = map_again(map, operands, x->shape);
    }
    return x;
}

void narrow_moves(const Rewriter *rewriter) {
    for (int at = 0; at < rewriter->sorted->count && rewriter->limits->has_int8_gemm; at++) {
        Value node = rewriter->sorted->items[at];
        Chain chain = {0};
        Value x = type_is_byte(node->type) && is_worth_a_look(node) ? node : NULL;
        while (x && chain.count < LONGEST_CHAIN && (x == node || x->uses == 1) && !x->replacement &&
               sole_operand(x)) {
            chain.maps[chain.count++] = x;
            x = sole_operand(x);
        }
        if (chain.count > 0 && only_moves(x)) {
            node->graph->origin = node->origin;
            replace(node, through_chain(&chain, x, 0));
        }
    }
}

// ---- Tables: a byte that depends on one other byte alone is looked up

enum {
    FEWEST_STEPS = 6, // that take longer than a lookup
    MOST_STEPS = 64   // since each table computes its steps anew
};

// A node's note, if each of its elements is a function of the same one of `source`.
typedef struct Function {
    Value source; // bytes in the node's shape, or NULL
    Value values; // [BYTE_VALUES]: for each pattern of the source's bits
    int steps;
    bool is_alone; // nothing else reads the source, or a value between the two
} Function;

static Function identity_of_bytes(Value source) {
    uint8_t patterns[BYTE_VALUES];
    for (int at = 0; at < BYTE_VALUES; at++) {
        patterns[at] = (uint8_t)at;
    }
    return (Function){source, literal(source->graph, source->type, SHAPE(BYTE_VALUES), patterns), 0,
                      true};
}

// A negative index counts from the end, where its pattern of bits lies.
static Value look_up(Value table, Value bytes) {
    return take(table, bytes->shape, (Take){.from = {TAKE_INDEXED}, .counts_back = true},
                (Value[]){cast(bytes, TENON_INT32)});
}

// If the source is itself looked up, the same function of the bytes before that.
static Function before_lookup(Function function) {
    const Node *source = function.source;
    if (source->primitive != PRIM_TAKE || source->input_count != 2 || node_checks(source) ||
        !source->attributes.take.counts_back || !source->inputs[0]->is_constant ||
        !shape_equal(&source->inputs[0]->shape, &SHAPE(BYTE_VALUES)) || !source->inputs[0]->data ||
        !is_map(source->inputs[1], MAP_CAST) || !type_is_byte(source->inputs[1]->inputs[0]->type)) {
        return function;
    }
    return (Function){source->inputs[1]->inputs[0], look_up(function.values, source->inputs[0]),
                      function.steps + FEWEST_STEPS, false};
}

// Brings two functions to one source, as in x * sigmoid(x). Returns whether it could.
static bool share_source(Function *a, Function *b) {
    if (a->source != b->source && before_lookup(*a).source == b->source) {
        *a = before_lookup(*a);
    } else if (a->source != b->source) {
        *b = before_lookup(*b);
    }
    return a->source == b->source;
}

static Function function_of_operand(const Node *operand) {
    Function function = operand->is_constant ? (Function){0} : *(const Function *)operand->note;
    function.is_alone = function.is_alone && operand->uses == 1;
    return function;
}

static Function function_of_map(const Node *map) {
    Function operands[3];
    int places[3];
    int count = 0;
    for (int index = 0; index < map->input_count; index++) {
        if (!is_number_operand(map->inputs[index])) {
            places[count] = index;
            operands[count++] = function_of_operand(map->inputs[index]);
        }
    }
    if (count == 0 || !operands[0].source) {
        return (Function){0};
    }
    for (int at = 1; at < count; at++) {
        if (!operands[at].source || !share_source(&operands[0], &operands[at])) {
            return (Function){0};
        }
    }
    Function result = {operands[0].source, NULL, 0, count == 1 && operands[0].is_alone};
    Value values[3] = {0};
    for (int at = 0; at < count; at++) {
        if (operands[at].source != result.source) {
            return (Function){0};
        }
        values[places[at]] = operands[at].values;
        result.steps = (int)max_i64(result.steps, operands[at].steps + 1);
    }
    result.values = map_again(map, values, SHAPE(BYTE_VALUES));
    return result.steps <= MOST_STEPS ? result : (Function){0};
}

static Function function_of(const Node *node) {
    if (node->primitive != PRIM_VIEW) {
        return node->primitive == PRIM_MAP ? function_of_map(node) : (Function){0};
    }
    Function function = function_of_operand(node->inputs[0]);
    function.source = function.source ? strided(function.source, node->attributes.view) : NULL;
    return function;
}

// Returns what takes the node's place.
static Value tabulate(const Rewriter *rewriter, Value node, Function function) {
    uint8_t bytes[BYTE_VALUES];
    function = function.is_alone ? before_lookup(function) : function;
    if (node->graph->status == TENON_OK) {
        node->graph->status = evaluate(rewriter->evaluator, function.values, bytes);
    }
    if (node->graph->status != TENON_OK) {
        return node;
    }
    Value table = literal(node->graph, node->type, SHAPE(BYTE_VALUES), bytes);
    Value result = function.source;
    if (table != identity_of_bytes(function.source).values) {
        result = look_up(table, function.source);
        result->latest_anchor = node->latest_anchor;
    }
    replace(node, result);
    return result;
}

void tabulate_bytes(const Rewriter *rewriter) {
    const Values *sorted = rewriter->sorted;
    bool has_bytes = false;
    for (int at = 0; at < sorted->count && rewriter->limits->has_int8_gemm; at++) {
        const Node *node = sorted->items[at];
        has_bytes = has_bytes || (type_is_byte(node->type) && node->primitive == PRIM_MAP &&
                                  is_worth_a_look(node));
    }
    Function *notes =
        has_bytes ? graph_allocate(rewriter->graph, sorted->count, sizeof *notes) : NULL;
    for (int at = 0; notes && at < sorted->count && rewriter->graph->status == TENON_OK; at++) {
        Value node = sorted->items[at];
        node->note = &notes[at];
        if (!is_worth_a_look(node)) {
            continue;
        }
        node->graph->origin = node->origin;
        notes[at] = function_of(node);
        if (type_is_byte(node->type) && !notes[at].source) {
            notes[at] = identity_of_bytes(node);
        } else if (type_is_byte(node->type) && node->primitive == PRIM_MAP &&
                   notes[at].steps >= FEWEST_STEPS) {
            bool is_alone = notes[at].is_alone;
            Value source = notes[at].source;
            notes[at] = identity_of_bytes(tabulate(rewriter, node, notes[at]));
            notes[at].is_alone = is_alone || notes[at].source != source;
        }
    }
}
