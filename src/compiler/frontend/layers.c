// Finds a decoder's layers: a run of nodes that repeats, and gives outputs of its own each
// time.
#include "compiler/frontend/layers.h"

#include <string.h>

enum {
    LEAST_LAYERS = 3,
    MOST_OUTPUTS_PER_LAYER = 4, // the keys and values of self- and of cross-attention
    DEEPEST_STATIC = 16,
    COMPARED_BYTES = 4096, // larger initializers are taken to differ
    NO_COLUMN = -1,
    UNSET = -2
};

typedef struct Finder {
    const FlatGraph *flat;
    Arena scratch;
    LIST(int) members; // the nodes that a run computes, in order
    Layers layers;
    int period;
    int *row;  // of the layer in hand
    int start; // its nodes
    int end;
} Finder;

// ---- Nodes that are alike

static bool tensors_alike(const OnnxTensor *a, const OnnxTensor *b) {
    return a->type == b->type && shape_equal(&a->shape, &b->shape);
}

static bool tensors_equal(const OnnxTensor *a, const OnnxTensor *b) {
    size_t bytes = type_bytes(a->type, shape_count(&a->shape));
    return a == b || (tensors_alike(a, b) && bytes <= COMPARED_BYTES && a->data && b->data &&
                      memcmp(a->data, b->data, bytes) == 0);
}

static bool attributes_equal(const OnnxAttribute *a, const OnnxAttribute *b) {
    if (!b || a->kind != b->kind || a->count != b->count) {
        return false;
    }
    bool are_equal = a->kind != ATTRIBUTE_GRAPH && a->kind != ATTRIBUTE_TYPE;
    if (a->kind == ATTRIBUTE_TENSOR) {
        return tensors_equal(a->tensor, b->tensor);
    }
    for (int at = 0; at < a->count && are_equal; at++) {
        if (a->kind == ATTRIBUTE_STRING || a->kind == ATTRIBUTE_STRINGS) {
            are_equal = a->numbers[at] == b->numbers[at];
        } else if (a->kind == ATTRIBUTE_INT || a->kind == ATTRIBUTE_INTS) {
            are_equal = a->ints[at] == b->ints[at];
        } else {
            are_equal = a->floats[at] == b->floats[at];
        }
    }
    return are_equal;
}

static bool has_attributes_of(const OnnxNode *node, const OnnxNode *other) {
    for (int at = 0; at < other->attribute_count; at++) {
        const char *name = other->attributes[at].name;
        if (!attributes_equal(onnx_attribute(other, name), onnx_attribute(node, name))) {
            return false;
        }
    }
    return true;
}

// The last layer's norm lacks the sum that the next would read. Other operators, such as Split,
// mean something else with fewer outputs.
static bool nodes_alike(const FlatNode *first, const FlatNode *later) {
    const OnnxNode *a = first->onnx;
    const OnnxNode *b = later->onnx;
    bool may_have_fewer = strstr(a->op_type, "LayerNormalization") != NULL;
    return first->lower == later->lower && first->variant == later->variant &&
           a->opset == b->opset && strcmp(a->op_type, b->op_type) == 0 &&
           a->input_count == b->input_count &&
           (a->output_count == b->output_count ||
            (may_have_fewer && a->output_count > b->output_count)) &&
           has_attributes_of(a, b) && has_attributes_of(b, a);
}

// ---- Matching a layer with the first. The first is matched with itself, which gives the columns.

// Where the counterpart of a node or a value of the first layer goes.
static int *cell(Finder *finder, int *column) {
    if (*column == NO_COLUMN) {
        *column = finder->layers.width++;
    }
    return &finder->row[*column];
}

static bool is_result(const FlatGraph *flat, int value) {
    return value != NO_VALUE && flat->values.items[value].last_use == flat->nodes.count;
}

static bool match_node(Finder *finder, int first, int later, int depth);

static bool match_input(Finder *finder, int first, int later, int depth) {
    const FlatGraph *flat = finder->flat;
    if (first == NO_VALUE || later == NO_VALUE) {
        return first == later;
    }
    int *counterpart = cell(finder, &finder->layers.value_columns[first]);
    if (*counterpart != UNSET) {
        return *counterpart == later;
    }
    const FlatValue *a = &flat->values.items[first];
    const FlatValue *b = &flat->values.items[later];
    if (flat_value_is_static(flat, first)) {
        return flat_value_is_static(flat, later) && depth < DEEPEST_STATIC &&
               match_node(finder, a->producer, b->producer, depth + 1) && *counterpart == later;
    }
    *counterpart = later;
    if (a->initializer && b->initializer) {
        // A single number becomes part of a kernel.
        return (shape_count(&a->initializer->shape) > 1 ? tensors_alike : tensors_equal)(
            a->initializer, b->initializer);
    }
    return !a->initializer && !b->initializer && !flat_value_is_static(flat, later) &&
           b->producer < finder->start;
}

// The first layer must keep whatever a later one hands on.
static bool match_output(Finder *finder, int first, int later, bool is_static) {
    const FlatGraph *flat = finder->flat;
    if (first == NO_VALUE) {
        return later == NO_VALUE;
    }
    *cell(finder, &finder->layers.value_columns[first]) = later;
    bool is_handed_on = later != NO_VALUE && flat->values.items[later].last_use >= finder->end;
    return is_static ||
           (is_result(flat, first) == is_result(flat, later) &&
            (!is_handed_on || flat->values.items[first].last_use >= finder->layers.starts[1]));
}

static bool match_node(Finder *finder, int first, int later, int depth) {
    const FlatNode *a = &finder->flat->nodes.items[first];
    const FlatNode *b = &finder->flat->nodes.items[later];
    bool matches = nodes_alike(a, b);
    *cell(finder, &finder->layers.node_columns[first]) = later;
    for (int at = 0; at < a->onnx->input_count && matches; at++) {
        matches = match_input(finder, a->onnx->inputs[at], b->onnx->inputs[at], depth);
    }
    for (int at = 0; at < a->onnx->output_count && matches; at++) {
        int output = at < b->onnx->output_count ? b->onnx->outputs[at] : NO_VALUE;
        matches = match_output(finder, a->onnx->outputs[at], output, a->is_static);
    }
    return matches;
}

static int *filled_ints(Arena *arena, int64_t count, int value) {
    int *numbers = ARENA_NEW(arena, int, count);
    for (int64_t at = 0; numbers && at < count; at++) {
        numbers[at] = value;
    }
    return numbers;
}

static bool match_layer(Finder *finder, const int *members, int layer) {
    const int *own = members + (ptrdiff_t)layer * finder->period;
    bool matches = true;
    finder->start = own[0];
    finder->end = own[finder->period - 1] + 1;
    finder->layers.starts[layer + 1] = finder->end;
    for (int at = 0; at < finder->period && matches; at++) {
        matches = match_node(finder, members[at], own[at], 0);
    }
    return matches;
}

// Counts the layers that match, of those that begin at the member `from`.
static Status match_layers(Finder *finder, int from) {
    const FlatGraph *flat = finder->flat;
    const int *members = finder->members.items + from;
    int most = (finder->members.count - from) / finder->period;
    Layers *layers = &finder->layers;
    arena_free(&layers->arena); // of the try before
    *layers = (Layers){0};
    layers->starts = filled_ints(&layers->arena, most + 1, members[0]);
    layers->node_columns = filled_ints(&layers->arena, flat->nodes.count, NO_COLUMN);
    layers->value_columns = filled_ints(&layers->arena, flat->values.count, NO_COLUMN);
    finder->row =
        filled_ints(&finder->scratch, (int64_t)flat->nodes.count + flat->values.count, UNSET);
    if (!layers->starts || !layers->node_columns || !layers->value_columns || !finder->row) {
        return fail_memory();
    }
    int count = match_layer(finder, members, 0);
    layers->counterparts = filled_ints(&layers->arena, (int64_t)most * layers->width, UNSET);
    if (!layers->counterparts) {
        return fail_memory();
    }
    memcpy(layers->counterparts, finder->row, (size_t)layers->width * sizeof(int));
    for (; count > 0 && count < most; count++) {
        finder->row = layers->counterparts + (ptrdiff_t)count * layers->width;
        if (!match_layer(finder, members, count)) {
            break;
        }
    }
    layers->count = count;
    return TENON_OK;
}

// ---- Choosing the subgraph

static const FlatNode *member(const Finder *finder, int at) {
    return &finder->flat->nodes.items[finder->members.items[at]];
}

// A cut costs a trip through memory for each value that crosses it, and may part a pattern. So it
// goes where the fewest do, which is between two layers.
static int narrowest_cut(const Finder *finder, int from, const int *crossing) {
    int best = 0;
    const int *second_layer = finder->members.items + from + finder->period;
    for (int at = 1; at < finder->period; at++) {
        best = crossing[second_layer[at]] < crossing[second_layer[best]] ? at : best;
    }
    return from + best;
}

// For each node, how many computed values from before it are read by it or later.
static int *count_crossings(Finder *finder) {
    const FlatGraph *flat = finder->flat;
    int *crossing = ARENA_NEW(&finder->scratch, int, flat->nodes.count + 1);
    for (int number = 0; crossing && number < flat->values.count; number++) {
        const FlatValue *value = &flat->values.items[number];
        if (value->producer != NO_NODE && value->last_use != NO_NODE &&
            !flat_value_is_static(flat, number) && !is_result(flat, number)) {
            crossing[value->producer + 1]++;
            crossing[value->last_use + 1]--;
        }
    }
    for (int node = 1; crossing && node <= flat->nodes.count; node++) {
        crossing[node] += crossing[node - 1];
    }
    return crossing;
}

// The first layers may be wired differently from the rest, though their nodes are alike.
static Status try_period(Finder *finder, int middle, const int *crossing) {
    int period = finder->period;
    int from = middle;
    while (from > 0 && nodes_alike(member(finder, from - 1), member(finder, from - 1 + period))) {
        from--;
    }
    if (from + LEAST_LAYERS * period > finder->members.count) {
        return TENON_OK;
    }
    from = narrowest_cut(finder, from, crossing);
    TRY(match_layers(finder, from));
    return finder->layers.count < LEAST_LAYERS ? match_layers(finder, from + period) : TENON_OK;
}

static Status search(Finder *finder) {
    const FlatGraph *flat = finder->flat;
    LIST(int) givers = {0}; // the members that give one of the model's outputs
    for (int index = 0; index < flat->nodes.count; index++) {
        const FlatNode *node = &flat->nodes.items[index];
        bool gives = false;
        if (node->is_step) {
            return TENON_OK;
        }
        for (int at = 0; at < node->onnx->output_count; at++) {
            gives = gives || is_result(flat, node->onnx->outputs[at]);
        }
        if (node->is_used && !node->is_static &&
            ((gives && !LIST_PUSH(&finder->scratch, &givers, finder->members.count)) ||
             !LIST_PUSH(&finder->scratch, &finder->members, index))) {
            return fail_memory();
        }
    }
    const int *crossing = count_crossings(finder);
    if (!crossing) {
        return fail_memory();
    }
    for (int step = 1; step <= MOST_OUTPUTS_PER_LAYER && step * LEAST_LAYERS <= givers.count &&
                       finder->layers.count < LEAST_LAYERS;
         step++) {
        const int *middle = &givers.items[(givers.count - 1 - step) / 2];
        finder->period = middle[step] - middle[0];
        TRY(try_period(finder, middle[0], crossing));
    }
    return TENON_OK;
}

// ---- The result

static Status note_counterparts(const FlatGraph *flat, Layers *layers) {
    layers->firsts = ARENA_NEW(&layers->arena, int, flat->nodes.count);
    layers->differs = ARENA_NEW(&layers->arena, bool, flat->values.count);
    if (!layers->firsts || !layers->differs) {
        return fail_memory();
    }
    for (int node = 0; node < flat->nodes.count; node++) {
        layers->firsts[node] = node;
    }
    for (int node = 0; node < flat->nodes.count; node++) {
        for (int layer = 1; layer < layers->count && layers->node_columns[node] != NO_COLUMN;
             layer++) {
            layers->firsts[layers_node(layers, node, layer)] = node;
        }
    }
    for (int value = 0; value < flat->values.count; value++) {
        const OnnxTensor *own = flat->values.items[value].initializer;
        for (int layer = 1;
             own && layer < layers->count && layers->value_columns[value] != NO_COLUMN; layer++) {
            const OnnxTensor *counterpart =
                flat->values.items[layers_value(layers, value, layer)].initializer;
            layers->differs[value] |= !tensors_equal(own, counterpart);
        }
    }
    return TENON_OK;
}

// Random operators draw by their place in the model, so their layers are not alike.
Status layers_find(const FlatGraph *flat, Layers *layers) {
    Finder finder = {.flat = flat};
    Status status = flat->draws == NO_VALUE ? search(&finder) : TENON_OK;
    if (status == TENON_OK && finder.layers.count >= LEAST_LAYERS) {
        *layers = finder.layers;
        status = note_counterparts(flat, layers);
    } else {
        arena_free(&finder.layers.arena);
    }
    arena_free(&finder.scratch);
    return status;
}

static int counterpart(const Layers *layers, const int *columns, int number, int layer) {
    return layer == 0 || number < 0 || columns[number] == NO_COLUMN
               ? number
               : layers->counterparts[(ptrdiff_t)layer * layers->width + columns[number]];
}

int layers_node(const Layers *layers, int node, int layer) {
    return counterpart(layers, layers->node_columns, node, layer);
}

int layers_value(const Layers *layers, int value, int layer) {
    return counterpart(layers, layers->value_columns, value, layer);
}
