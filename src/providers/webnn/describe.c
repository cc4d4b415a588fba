// Primitives as JSON.
#include "providers/webnn/describe.h"

#include <inttypes.h>

#include "providers/webnn/bound.h"

// ---- Fields, each after a comma

static void print_name(Text *text, const char *key, const char *name) {
    text_print(text, ",\"%s\":\"%s\"", key, name);
}

static void print_flag(Text *text, const char *key, bool flag) {
    text_print(text, ",\"%s\":%s", key, flag ? "true" : "false");
}

static void print_whole(Text *text, const char *key, int64_t number) {
    text_print(text, ",\"%s\":%" PRId64, key, number);
}

// Quoted, since JSON has neither NaN nor infinity.
static void print_real(Text *text, const char *key, double number) {
    text_print(text, ",\"%s\":\"%.9g\"", key, number);
}

static void print_longs(Text *text, const char *key, const int64_t *numbers, int count) {
    text_print(text, ",\"%s\":[", key);
    for (int at = 0; at < count; at++) {
        text_print(text, "%s%" PRId64, at ? "," : "", numbers[at]);
    }
    text_print(text, "]");
}

static void print_ints(Text *text, const char *key, const int *numbers, int count) {
    text_print(text, ",\"%s\":[", key);
    for (int at = 0; at < count; at++) {
        text_print(text, "%s%d", at ? "," : "", numbers[at]);
    }
    text_print(text, "]");
}

// ---- Attributes

static void print_view(Text *text, const Node *node) {
    print_longs(text, "strides", node->attributes.view.strides, node->shape.rank);
    print_whole(text, "offset", node->attributes.view.offset);
}

static void print_map(Text *text, const Node *node) {
    print_name(text, "function", map_info(node->attributes.function)->name);
}

static void print_take(Text *text, const Node *node) {
    int from[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++) {
        from[axis] = (int)node->attributes.take.from[axis];
    }
    print_ints(text, "from", from, node->inputs[0]->shape.rank);
    print_flag(text, "countsBack", node->attributes.take.counts_back);
}

static void print_concat(Text *text, const Node *node) {
    print_whole(text, "axis", node->attributes.axis);
}

static void print_rows(Text *text, const Node *node) {
    const Rows *rows = &node->attributes.rows;
    int axes[MAX_RANK] = {0};
    int count = 0;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (rows->axes & axis_bit(axis)) {
            axes[count++] = axis;
        }
    }
    print_ints(text, "axes", axes, count);
    print_name(text, "reduction", reduction_name(rows->reduction));
    print_real(text, "epsilon", rows->epsilon);
    print_flag(text, "isLog", rows->is_log);
    print_flag(text, "isCentred", rows->is_centred);
}

static void print_scatter(Text *text, const Node *node) {
    print_name(text, "reduction", reduction_name(node->attributes.scatter.reduction));
}

static void print_product(Text *text, const Node *node) {
    int64_t bound = product_bound(node);
    if (bound) {
        print_whole(text, "bound", bound);
    }
}

static void print_window(Text *text, const Node *node) {
    const Window *window = &node->attributes.window;
    print_whole(text, "groups", window->groups);
    print_name(text, "reduction", reduction_name(window->reduction));
    print_ints(text, "sizes", window->size, window->rank);
    print_ints(text, "strides", window->stride, window->rank);
    print_ints(text, "dilations", window->dilation, window->rank);
    print_ints(text, "pads", window->pad, window->rank);
    if (node->primitive == PRIM_CONV) {
        print_product(text, node);
    }
}

static void print_attention(Text *text, const Node *node) {
    print_real(text, "scale", node->attributes.attention.scale);
    print_flag(text, "nanIsZero", node->attributes.attention.nan_is_zero);
    if (node->attributes.attention.bias_hides) {
        print_real(text, "hidingBias", HIDING_BIAS);
    }
}

static void print_recurrence(Text *text, const Node *node) {
    const Recurrence *how = &node->attributes.recurrence;
    print_whole(text, "gates", how->cell);
    print_flag(text, "isReversed", how->is_reversed);
    print_flag(text, "isVariant", how->is_variant);
    print_real(text, "clip", how->clip);
    text_print(text, ",\"activations\":[");
    for (int at = 0; at < 2 * MAX_ACTIVATIONS; at++) {
        const Activation *activation =
            &how->activations[at / MAX_ACTIVATIONS][at % MAX_ACTIVATIONS];
        text_print(text, "%s{\"kind\":\"%s\"", at ? "," : "",
                   activation_info(activation->kind)->name);
        print_real(text, "alpha", activation->alpha);
        print_real(text, "beta", activation->beta);
        text_print(text, "}");
    }
    text_print(text, "]");
}

static void (*const printers[PRIMITIVE_COUNT])(Text *text, const Node *node) = {
    [PRIM_VIEW] = print_view,
    [PRIM_MAP] = print_map,
    [PRIM_TAKE] = print_take,
    [PRIM_CONCAT] = print_concat,
    [PRIM_REDUCE] = print_rows,
    [PRIM_SOFTMAX] = print_rows,
    [PRIM_NORMALISE] = print_rows,
    [PRIM_SCAN] = print_rows,
    [PRIM_TOP_K] = print_rows,
    [PRIM_SCATTER] = print_scatter,
    [PRIM_MATMUL] = print_product,
    [PRIM_CONV] = print_window,
    [PRIM_POOL] = print_window,
    [PRIM_ATTENTION] = print_attention,
    [PRIM_RECURRENCE] = print_recurrence,
};

// ---- Nodes

typedef struct Listing {
    Text *text;
    const void *scope; // NULL leaves out the weights' keys
    Table numbers;     // by hash, counted from 1 since NULL stands for none
    uintptr_t count;
} Listing;

static void print_numbers(Listing *listing, const char *key, const Value *nodes, int count) {
    text_print(listing->text, ",\"%s\":[", key);
    for (int at = 0; at < count; at++) {
        uintptr_t number = (uintptr_t)table_find(&listing->numbers, nodes[at]->hash);
        text_print(listing->text, "%s%d", at ? "," : "", (int)number - 1);
    }
    text_print(listing->text, "]");
}

static void open_node(Listing *listing, const Node *node, const char *primitive) {
    Text *text = listing->text;
    text_print(text, "%s{\"primitive\":\"%s\"", listing->count ? "," : "{\"nodes\":[", primitive);
    print_name(text, "type", type_name(node->type));
    print_longs(text, "shape", node->shape.dims, node->shape.rank);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only ever read as a number
    text->failed |= !table_put(&listing->numbers, node->hash, (void *)++listing->count);
}

static void print_leaf(Listing *listing, const Node *node) {
    open_node(listing, node, node->is_folded ? "constant" : "input");
    if (listing->scope && node_is_weight(node)) {
        text_print(listing->text, ",\"key\":\"%p %" PRIx64 " %" PRIx64 "\"", listing->scope,
                   node->hash.low, node->hash.high);
    }
    text_print(listing->text, "}");
}

static void print_computed(Listing *listing, const Node *node) {
    open_node(listing, node, primitive_name(node->primitive));
    print_numbers(listing, "inputs", node->inputs, node->input_count);
    if (node->is_inner && node->type == TENON_FLOAT16) {
        print_flag(listing->text, "isInner", true);
    }
    if (printers[node->primitive]) {
        printers[node->primitive](listing->text, node);
    }
    text_print(listing->text, "}");
}

// Prints nothing unless all of its elements are one known number.
static bool print_splat(Listing *listing, Value node) {
    Scalar scalar;
    if (!node_base(node)->is_folded || !node_is_splat(node, &scalar)) {
        return false;
    }
    open_node(listing, node, "splat");
    if (type_is_float(node->type)) {
        print_real(listing->text, "value", scalar.real);
    } else {
        text_print(listing->text, ",\"value\":\"%" PRId64 "\"", scalar.integer);
    }
    text_print(listing->text, "}");
    return true;
}

static void finish(Listing *listing, const Value *outputs, int output_count) {
    text_print(listing->text, "]");
    print_numbers(listing, "outputs", outputs, output_count);
    text_print(listing->text, "}");
    table_free(&listing->numbers);
}

void describe_partition(Text *text, const Primitives *primitives) {
    Listing listing = {.text = text, .scope = primitives->scope};
    const Values *inputs = &primitives->inputs;
    int inputs_seen = 0;
    for (int at = 0; at < primitives->nodes.count; at++) {
        Value node = primitives->nodes.items[at];
        if (inputs_seen < inputs->count && node == inputs->items[inputs_seen]) {
            inputs_seen++;
            print_leaf(&listing, node);
        } else if (!print_splat(&listing, node)) {
            (node->is_folded ? print_leaf : print_computed)(&listing, node);
        }
    }
    finish(&listing, primitives->outputs.items, primitives->outputs.count);
}

static void print_operand(Listing *listing, Value node) {
    if (print_splat(listing, node)) {
        return;
    }
    if (node->primitive == PRIM_VIEW) {
        print_operand(listing, node->inputs[0]);
        print_computed(listing, node);
    } else {
        print_leaf(listing, node);
    }
}

void describe_alone(Text *text, const Node *node) {
    Listing listing = {.text = text};
    for (int index = 0; index < node->input_count; index++) {
        print_operand(&listing, node->inputs[index]);
    }
    print_computed(&listing, node);
    finish(&listing, &(Value){(Value)node}, 1);
}
