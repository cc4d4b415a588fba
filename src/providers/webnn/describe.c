// Primitives as JSON.
#include "providers/webnn/describe.h"

#include <inttypes.h>
#include <stdio.h>

#include "providers/webnn/bound.h"

enum { TOKEN_BYTES = 64 };

// ---- Fields

// Quoted, since JSON has neither NaN nor infinity.
static void write_real(Json *json, const char *key, double number) {
    char token[TOKEN_BYTES];
    snprintf(token, sizeof token, "%.9g", number);
    json_string(json, key, token);
}

static void write_longs(Json *json, const char *key, const int64_t *numbers, int count) {
    json_open_array(json, key);
    for (int at = 0; at < count; at++) {
        json_integer(json, NULL, numbers[at]);
    }
    json_close_array(json);
}

static void write_ints(Json *json, const char *key, const int *numbers, int count) {
    json_open_array(json, key);
    for (int at = 0; at < count; at++) {
        json_integer(json, NULL, numbers[at]);
    }
    json_close_array(json);
}

// ---- Attributes

static void write_view(Json *json, const Node *node) {
    write_longs(json, "strides", node->attributes.view.strides, node->shape.rank);
    json_integer(json, "offset", node->attributes.view.offset);
}

static void write_map(Json *json, const Node *node) {
    json_string(json, "function", map_info(node->attributes.function)->name);
}

static void write_take(Json *json, const Node *node) {
    int from[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++) {
        from[axis] = (int)node->attributes.take.from[axis];
    }
    write_ints(json, "from", from, node->inputs[0]->shape.rank);
    json_bool(json, "countsBack", node->attributes.take.counts_back);
}

static void write_concat(Json *json, const Node *node) {
    json_integer(json, "axis", node->attributes.axis);
}

static void write_rows(Json *json, const Node *node) {
    const Rows *rows = &node->attributes.rows;
    int axes[MAX_RANK] = {0};
    int count = 0;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (rows->axes & axis_bit(axis)) {
            axes[count++] = axis;
        }
    }
    write_ints(json, "axes", axes, count);
    json_string(json, "reduction", reduction_name(rows->reduction));
    write_real(json, "epsilon", rows->epsilon);
    json_bool(json, "isLog", rows->is_log);
    json_bool(json, "isCentred", rows->is_centred);
}

static void write_scatter(Json *json, const Node *node) {
    json_string(json, "reduction", reduction_name(node->attributes.scatter.reduction));
}

static void write_bound(Json *json, const Node *node) {
    int64_t bound = product_bound(node);
    if (bound) {
        json_integer(json, "bound", bound);
    }
}

static void write_window(Json *json, const Node *node) {
    const Window *window = &node->attributes.window;
    json_integer(json, "groups", window->groups);
    json_string(json, "reduction", reduction_name(window->reduction));
    write_ints(json, "sizes", window->size, window->rank);
    write_ints(json, "strides", window->stride, window->rank);
    write_ints(json, "dilations", window->dilation, window->rank);
    write_ints(json, "pads", window->pad, window->rank);
    if (node->primitive == PRIM_CONV) {
        write_bound(json, node);
    }
}

static void write_attention(Json *json, const Node *node) {
    write_real(json, "scale", node->attributes.attention.scale);
    json_bool(json, "nanIsZero", node->attributes.attention.nan_is_zero);
    if (node->attributes.attention.bias_hides) {
        write_real(json, "hidingBias", HIDING_BIAS);
    }
}

static void write_recurrence(Json *json, const Node *node) {
    const Recurrence *how = &node->attributes.recurrence;
    json_integer(json, "gates", how->cell);
    json_bool(json, "isReversed", how->is_reversed);
    json_bool(json, "isVariant", how->is_variant);
    write_real(json, "clip", how->clip);
    json_open_array(json, "activations");
    for (int at = 0; at < 2 * MAX_ACTIVATIONS; at++) {
        const Activation *activation =
            &how->activations[at / MAX_ACTIVATIONS][at % MAX_ACTIVATIONS];
        json_open_object(json, NULL);
        json_string(json, "kind", activation_info(activation->kind)->name);
        write_real(json, "alpha", activation->alpha);
        write_real(json, "beta", activation->beta);
        json_close_object(json);
    }
    json_close_array(json);
}

static void (*const writers[PRIMITIVE_COUNT])(Json *json, const Node *node) = {
    [PRIM_VIEW] = write_view,
    [PRIM_MAP] = write_map,
    [PRIM_TAKE] = write_take,
    [PRIM_CONCAT] = write_concat,
    [PRIM_REDUCE] = write_rows,
    [PRIM_SOFTMAX] = write_rows,
    [PRIM_NORMALISE] = write_rows,
    [PRIM_SCAN] = write_rows,
    [PRIM_TOP_K] = write_rows,
    [PRIM_SCATTER] = write_scatter,
    [PRIM_MATMUL] = write_bound,
    [PRIM_CONV] = write_window,
    [PRIM_POOL] = write_window,
    [PRIM_ATTENTION] = write_attention,
    [PRIM_RECURRENCE] = write_recurrence,
};

// ---- Nodes

typedef struct Listing {
    Text *text;
    Json json;         // which appends to `text`
    const void *scope; // NULL leaves out the weights' keys
    Table numbers;     // by hash, counted from 1 since NULL stands for none
    uintptr_t count;
} Listing;

static void write_numbers(Listing *listing, const char *key, const Value *nodes, int count) {
    json_open_array(&listing->json, key);
    for (int at = 0; at < count; at++) {
        uintptr_t number = (uintptr_t)table_find(&listing->numbers, nodes[at]->hash);
        json_integer(&listing->json, NULL, (int)number - 1);
    }
    json_close_array(&listing->json);
}

static void open_node(Listing *listing, const Node *node, const char *primitive) {
    Json *json = &listing->json;
    json_open_object(json, NULL);
    json_string(json, "primitive", primitive);
    json_string(json, "type", type_name(node->type));
    write_longs(json, "shape", node->shape.dims, node->shape.rank);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only ever read as a number
    listing->text->failed |= !table_put(&listing->numbers, node->hash, (void *)++listing->count);
}

static void write_leaf(Listing *listing, const Node *node) {
    open_node(listing, node, node->is_folded ? "constant" : "input");
    if (listing->scope && node_is_weight(node)) {
        char key[TOKEN_BYTES];
        snprintf(key, sizeof key, "%p %" PRIx64 " %" PRIx64, listing->scope, node->hash.low,
                 node->hash.high);
        json_string(&listing->json, "key", key);
    }
    json_close_object(&listing->json);
}

static void write_computed(Listing *listing, const Node *node) {
    open_node(listing, node, primitive_name(node->primitive));
    write_numbers(listing, "inputs", node->inputs, node->input_count);
    if (node->is_inner && node->type == TENON_FLOAT16) {
        json_bool(&listing->json, "isInner", true);
    }
    if (writers[node->primitive]) {
        writers[node->primitive](&listing->json, node);
    }
    json_close_object(&listing->json);
}

// Writes nothing unless all of its elements are one known number.
static bool write_splat(Listing *listing, Value node) {
    Scalar scalar;
    if (!node_base(node)->is_folded || !node_is_splat(node, &scalar)) {
        return false;
    }
    open_node(listing, node, "splat");
    if (type_is_float(node->type)) {
        write_real(&listing->json, "value", scalar.real);
    } else {
        char digits[TOKEN_BYTES];
        snprintf(digits, sizeof digits, "%" PRId64, scalar.integer);
        json_string(&listing->json, "value", digits);
    }
    json_close_object(&listing->json);
    return true;
}

static Listing begin(Text *text, const void *scope) {
    Listing listing = {.text = text, .json = text_json(text, 0), .scope = scope};
    json_open_object(&listing.json, NULL);
    json_open_array(&listing.json, "nodes");
    return listing;
}

static void finish(Listing *listing, const Value *outputs, int output_count) {
    json_close_array(&listing->json);
    write_numbers(listing, "outputs", outputs, output_count);
    json_close_object(&listing->json);
    table_free(&listing->numbers);
}

void describe_partition(Text *text, const Primitives *primitives) {
    Listing listing = begin(text, primitives->scope);
    const Values *inputs = &primitives->inputs;
    int inputs_seen = 0;
    for (int at = 0; at < primitives->nodes.count; at++) {
        Value node = primitives->nodes.items[at];
        if (inputs_seen < inputs->count && node == inputs->items[inputs_seen]) {
            inputs_seen++;
            write_leaf(&listing, node);
        } else if (!write_splat(&listing, node)) {
            (node->is_folded ? write_leaf : write_computed)(&listing, node);
        }
    }
    finish(&listing, primitives->outputs.items, primitives->outputs.count);
}

static void write_operand(Listing *listing, Value node) {
    if (write_splat(listing, node)) {
        return;
    }
    if (node->primitive == PRIM_VIEW) {
        write_operand(listing, node->inputs[0]);
        write_computed(listing, node);
    } else {
        write_leaf(listing, node);
    }
}

void describe_alone(Text *text, const Node *node) {
    Listing listing = begin(text, NULL);
    for (int index = 0; index < node->input_count; index++) {
        write_operand(&listing, node->inputs[index]);
    }
    write_computed(&listing, node);
    finish(&listing, &(Value){(Value)node}, 1);
}
