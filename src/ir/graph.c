// Making nodes, once each, and walking them.
#include "ir/graph.h"

#include <string.h>

#include "ir/extent.h"

enum { MAX_NODES = 1 << 22 };

static const int64_t no_elements;

void graph_init(Graph *graph) {
    *graph = (Graph){.origin = NO_ORIGIN, .memory_limit = UINT64_MAX};
    graph->invalid = (Node){.graph = graph,
                            .primitive = PRIM_CONSTANT,
                            .type = TENON_FLOAT32,
                            .count = 1,
                            .origin = NO_ORIGIN,
                            .data = &no_elements,
                            .is_constant = true};
}

void graph_free(Graph *graph) {
    table_free(&graph->nodes);
    arena_free(&graph->arena);
}

Value graph_fail(Graph *graph, Status status, const char *format, ...) {
    if (graph->status == TENON_OK) {
        va_list arguments;
        va_start(arguments, format);
        error_set_list(format, arguments);
        va_end(arguments);
        graph->status = status;
    }
    return &graph->invalid;
}

Value graph_fail_memory(Graph *graph) {
    return graph_fail(graph, TENON_ERROR_MEMORY, "out of memory");
}

bool graph_has_room(Graph *graph, uint64_t bytes) {
    bytes = add_saturating(bytes, graph->arena.total);
    if (bytes > graph->memory_limit) {
        graph_fail(graph, TENON_ERROR_MEMORY,
                   "planning needs %llu bytes, past the memory limit (raise it)",
                   (unsigned long long)bytes);
    }
    return bytes <= graph->memory_limit;
}

void *graph_allocate(Graph *graph, int64_t count, size_t size) {
    size_t bytes = 0;
    bool fits =
        count >= 0 && !__builtin_mul_overflow(count, size, &bytes) && graph_has_room(graph, bytes);
    void *memory = fits ? arena_allocate(&graph->arena, bytes, 1) : NULL;
    if (!memory) {
        graph_fail_memory(graph);
    }
    return memory;
}

static void hash_float(Hash *hash, float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    hash_word(hash, bits);
}

// Two to a word where they fit, as they nearly always do.
static inline void hash_numbers(Hash *hash, const int64_t *numbers, int count) {
    for (int at = 0; at < count; at += 2) {
        uint64_t first = (uint64_t)numbers[at];
        uint64_t second = at + 1 < count ? (uint64_t)numbers[at + 1] : 0;
        if ((first | second) > INT32_MAX) {
            hash_word(hash, UINT64_MAX);
            hash_word(hash, first);
            hash_word(hash, second);
        } else {
            hash_word(hash, first << 32U | second);
        }
    }
}

// Field by field, since a union's other bytes are unspecified.
static void hash_attributes(Hash *hash, Primitive primitive, const Attributes *attributes) {
    switch (primitive) {
    case PRIM_INPUT:
    case PRIM_COPY:
    case PRIM_CONCAT:
    case PRIM_APPEND:
    case PRIM_MAP:
    case PRIM_CHECK:
    case PRIM_SCATTER:
    case PRIM_TREES:
        hash_word(hash, (uint64_t)attributes->axis); // each has one int-sized field
        break;
    case PRIM_VIEW:
        hash_word(hash, (uint64_t)attributes->view.offset);
        hash_numbers(hash, attributes->view.strides, attributes->view.shape.rank);
        break;
    case PRIM_TAKE:
        hash_bytes(hash, attributes->take.from, sizeof attributes->take.from);
        hash_word(hash, attributes->take.is_checked + (2U * attributes->take.counts_back));
        break;
    case PRIM_CONV:
    case PRIM_POOL:
        hash_bytes(hash, &attributes->window, sizeof attributes->window);
        break;
    case PRIM_MATMUL:
    case PRIM_GROUPED_MATMUL:
        hash_word(hash, attributes->matmul.may_round);
        break;
    case PRIM_SUPPRESS:
        hash_bytes(hash, &attributes->suppress, sizeof attributes->suppress);
        break;
    case PRIM_RECURRENCE:
        hash_bytes(hash, &attributes->recurrence, sizeof attributes->recurrence);
        break;
    case PRIM_ATTENTION:
        hash_float(hash, attributes->attention.scale);
        hash_word(hash, attributes->attention.nan_is_zero);
        hash_word(hash, attributes->attention.bias_hides + (2U * attributes->attention.has_slack));
        break;
    default:
        hash_word(hash, attributes->rows.axes);
        hash_word(hash, (uint64_t)attributes->rows.reduction * 4 +
                            (uint64_t)attributes->rows.is_log * 2 + attributes->rows.is_centred);
        hash_float(hash, attributes->rows.epsilon);
    }
}

static bool makes_shaped(const Graph *graph) {
    return graph->is_shaped && !graph->has_fixed_shapes;
}

static Hash hash_header(const Graph *graph, Primitive primitive, Type type, const Shape *shape) {
    Hash hash = {0};
    // Shaped nodes are kept apart, or a size that happens to be 0 would taint every zero.
    uint64_t is_shaped = graph && makes_shaped(graph);
    hash_word(&hash, is_shaped << 24U | (uint64_t)primitive << 16U | (uint64_t)type << 8U |
                         (uint64_t)shape->rank);
    hash_numbers(&hash, shape->dims, shape->rank);
    return hash;
}

static bool check_header(Graph *graph, Type type, const Shape *shape) {
    if (shape->rank > MAX_RANK) {
        graph_fail(graph, TENON_ERROR_UNSUPPORTED, "it needs a tensor of more than %d axes",
                   MAX_RANK);
    } else if (!shape_is_valid(shape)) {
        graph_fail(graph, TENON_ERROR_MODEL, "the shape %s is negative or too large",
                   shape_text(shape).text);
    } else if (type_bits(type) == 0) {
        graph_fail(graph, TENON_ERROR_UNSUPPORTED, "element type %d is not supported", (int)type);
    }
    return graph->status == TENON_OK;
}

static Value add_node(Graph *graph, Hash hash, Primitive primitive, Type type, const Shape *shape,
                      int input_count) {
    if (graph->nodes.count >= MAX_NODES) {
        graph_fail(graph, TENON_ERROR_UNSUPPORTED, "the model needs more than %d primitives",
                   MAX_NODES);
        return NULL;
    }
    Node *node = graph_allocate(graph, 1, sizeof *node + (size_t)input_count * sizeof(Value));
    if (!node || !table_put(&graph->nodes, hash, node)) {
        graph_fail_memory(graph);
        return NULL;
    }
    node->graph = graph;
    node->primitive = primitive;
    node->type = type;
    node->shape = *shape;
    node->count = shape_count(shape);
    node->inputs = (Value *)(node + 1);
    node->input_count = input_count;
    node->origin = graph->origin;
    node->builder = graph->origin;
    node->hash = hash;
    node->is_constant = primitive != PRIM_INPUT;
    node->is_shaped = makes_shaped(graph);
    return node;
}

static void inherit(Node *node) {
    for (int index = 0; index < node->input_count; index++) {
        const Node *input = node->inputs[index];
        node->is_constant = node->is_constant && input->is_constant;
        node->is_shaped = node->is_shaped || input->is_shaped;
        node->source_bytes = node->primitive == PRIM_CONCAT
                                 ? node->source_bytes + input->source_bytes
                                 : max_i64(node->source_bytes, input->source_bytes);
    }
    node->source_bytes = min_i64(node->source_bytes, (int64_t)node_bytes(node));
}

Value graph_node(Graph *graph, Primitive primitive, Type type, const Shape *shape,
                 const Value *inputs, int input_count, const Attributes *attributes) {
    if (!check_header(graph, type, shape)) {
        return &graph->invalid;
    }
    if (shape_count(shape) == 0) {
        return literal(graph, type, *shape, &no_elements);
    }
    Hash hash = hash_header(graph, primitive, type, shape);
    if (attributes) {
        hash_attributes(&hash, primitive, attributes);
    }
    for (int index = 0; index < input_count; index++) {
        hash.high ^= inputs[index]->hash.high;
        hash_word(&hash, inputs[index]->hash.low);
    }
    Node *node = table_find(&graph->nodes, hash);
    if (node) {
        node->builder = graph->origin;
        return node;
    }
    node = add_node(graph, hash, primitive, type, shape, input_count);
    if (!node) {
        return &graph->invalid;
    }
    for (int index = 0; index < input_count; index++) {
        node->inputs[index] = inputs[index];
    }
    if (attributes) {
        node->attributes = *attributes;
    }
    inherit(node);
    if (graph->slack.input) {
        padding_infer(node);
    }
    return node;
}

Value graph_identity(Value x, uint32_t tag) {
    Graph *graph = x->graph;
    Hash hash = x->hash;
    hash_word(&hash, ~(uint64_t)tag);
    Node *node = table_find(&graph->nodes, hash);
    if (node) {
        return node;
    }
    node =
        graph->status == TENON_OK ? add_node(graph, hash, PRIM_MAP, x->type, &x->shape, 1) : NULL;
    if (!node) {
        return &graph->invalid;
    }
    node->inputs[0] = x;
    node->attributes.function = MAP_CAST;
    node->is_constant = false;
    return node;
}

void graph_mark_inner(Value operand) {
    Node *base = node_base(operand);
    bool is_rounded = is_map(base, MAP_CAST) || is_map(base, MAP_BITCAST);
    bool is_computed =
        base->primitive == PRIM_MAP || (node_is_anchor(base) && base->primitive != PRIM_SCATTER);
    base->is_inner |= is_computed && !is_rounded && base->builder == base->graph->origin &&
                      type_is_float(base->type) && type_bits(base->type) == 16;
}

Value graph_input(Graph *graph, int index, Type type, const Shape *shape) {
    return graph_node(graph, PRIM_INPUT, type, shape, NULL, 0, &(Attributes){.input = index});
}

Value literal(Graph *graph, Type type, Shape shape, const void *data) {
    if (!check_header(graph, type, &shape)) {
        return &graph->invalid;
    }
    size_t bytes = type_bytes(type, shape_count(&shape));
    Hash hash = hash_header(graph, PRIM_CONSTANT, type, &shape);
    hash_bytes(&hash, data, bytes);
    Node *node = table_find(&graph->nodes, hash);
    if (node) {
        return node;
    }
    const void *copied = arena_copy(&graph->arena, data, bytes);
    node = copied ? add_node(graph, hash, PRIM_CONSTANT, type, &shape, 0) : NULL;
    if (!node) {
        return graph_fail_memory(graph);
    }
    node->data = copied;
    return node;
}

Value graph_weight(Graph *graph, uint64_t identity, Type type, const Shape *shape, const void *data,
                   bool is_mapped, const Source *source) {
    if (!check_header(graph, type, shape)) {
        return &graph->invalid;
    }
    // By value, so that patterns see one number where a model stores it twice.
    if (shape_count(shape) <= 1) {
        return literal(graph, type, *shape, data);
    }
    Hash hash = hash_header(NULL, PRIM_CONSTANT, type, shape);
    hash_word(&hash, UINT64_MAX); // no literal has this length
    hash_word(&hash, identity);
    Node *node = table_find(&graph->nodes, hash);
    if (node) {
        return node;
    }
    node = add_node(graph, hash, PRIM_CONSTANT, type, shape, 0);
    if (!node) {
        return &graph->invalid;
    }
    node->data = data;
    node->is_mapped = is_mapped;
    node->source = source;
    node->is_shaped = false;
    node->source_bytes = (int64_t)node_bytes(node);
    return node;
}

// Zeroed room for a container's inputs. One more slot follows, which is never NULL. So the slot
// after a container's last input can always be read, and is NULL only if nothing has taken it.
static Value *new_slots(Graph *graph, int64_t count) {
    Value *slots =
        graph->status == TENON_OK ? graph_allocate(graph, count + 1, sizeof(Value)) : NULL;
    if (slots) {
        slots[count] = &graph->invalid;
    }
    return slots;
}

static Value container(Graph *graph, Primitive primitive, Type type, Value *slots, int count) {
    Node *node = graph->status == TENON_OK ? graph_allocate(graph, 1, sizeof *node) : NULL;
    if (!node) {
        return &graph->invalid;
    }
    *node = (Node){.graph = graph,
                   .primitive = primitive,
                   .type = type,
                   .inputs = slots,
                   .input_count = count};
    return node;
}

Value graph_sequence(Graph *graph, Type type, int count) {
    return container(graph, PRIM_SEQUENCE, type, new_slots(graph, count), count);
}

Value graph_sequence_append(Value sequence, Value item) {
    Graph *graph = sequence->graph;
    int count = sequence->input_count;
    Value *slots = sequence->inputs;
    if (graph->status != TENON_OK || slots[count]) {
        slots = new_slots(graph, 2 * (int64_t)count + 1);
        if (!slots) {
            return &graph->invalid;
        }
        memcpy((void *)slots, (const void *)sequence->inputs, (size_t)count * sizeof(Value));
    }
    slots[count] = item;
    return container(graph, PRIM_SEQUENCE, item->type, slots, count + 1);
}

Value graph_sequence_input(Graph *graph, int index) {
    Value node = container(graph, PRIM_SEQUENCE, TENON_UNDEFINED, NULL, 0);
    node->attributes.input = index;
    return node;
}

Value graph_nothing(Graph *graph) {
    return container(graph, PRIM_NOTHING, TENON_UNDEFINED, NULL, 0);
}

bool node_is_splat(Value value, Scalar *scalar) {
    const Node *base = node_base(value);
    if (!base->is_constant || !base->data || value->count == 0) {
        return false;
    }
    int64_t index = 0;
    if (base->count != 1) {
        if (value->count != 1 || value->inputs[0] != base) {
            return false;
        }
        index = value->attributes.view.offset;
    }
    *scalar = scalar_load(base->type, base->data, index);
    return true;
}

static void add_origin(Graph *graph, OriginSet *set, int origin) {
    int at = set->count;
    while (at > 0 && set->items[at - 1] > origin) {
        at--;
    }
    if (origin == NO_ORIGIN || (at > 0 && set->items[at - 1] == origin)) {
        return;
    }
    if (!LIST_PUSH(&graph->arena, set, origin)) {
        graph_fail_memory(graph);
        return;
    }
    memmove(set->items + at + 1, set->items + at, (size_t)(set->count - 1 - at) * sizeof(int));
    set->items[at] = origin;
}

void origins_add(OriginSet *set, const Node *node) {
    add_origin(node->graph, set, node->origin);
    for (const Origins *link = node->merged; link; link = link->next) {
        add_origin(node->graph, set, link->origin);
    }
}

// ---- Sorting: depth first, on a stack of its own, since graphs are deep.

enum { SHALLOW_DEPTH = 512 };

typedef struct Visit {
    Value node;
    Value *next; // of its inputs
    Value *end;
} Visit;

typedef LIST(Visit) Visits;

// Counts a use. Returns the node if this is the first.
static inline Value reach(unsigned visit, Value *link) {
    while ((*link)->replacement) {
        *link = (*link)->replacement;
    }
    Node *node = *link;
    bool is_new = node->visit != visit;
    node->uses = is_new ? 1 : node->uses + 1;
    node->visit = visit;
    return is_new ? node : NULL;
}

Status graph_sort(Graph *graph, Value *roots, int root_count, LeafTest is_leaf, const void *user,
                  Values *sorted) {
    TRY(graph->status);
    Visit shallow[SHALLOW_DEPTH];
    Visits stack = {shallow, 0, SHALLOW_DEPTH};
    Visit top = {NULL, roots, root_count ? roots + root_count : roots};
    unsigned visit = ++graph->visit;
    bool has_memory = true;
    sorted->count = 0;
    while (has_memory && (top.next < top.end || top.node)) {
        if (top.next == top.end) {
            has_memory = LIST_PUSH(&graph->arena, sorted, top.node);
            top = stack.items[--stack.count];
            continue;
        }
        Value node = reach(visit, top.next++);
        if (node && (node->input_count == 0 || (is_leaf && is_leaf(node, user)))) {
            has_memory = LIST_PUSH(&graph->arena, sorted, node);
        } else if (node) {
            has_memory = LIST_PUSH(&graph->arena, &stack, top);
            top = (Visit){node, node->inputs, node->inputs + node->input_count};
        }
    }
    if (!has_memory) {
        graph_fail_memory(graph);
    }
    return graph->status;
}
