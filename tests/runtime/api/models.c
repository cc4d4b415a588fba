// Writes the few ONNX messages that the test models need.
#include "models.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Field numbers from onnx.proto.
enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_WEIGHT = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OPERATOR = 4 };
enum { TENSOR_DIM = 1, TENSOR_TYPE = 2, TENSOR_NAME = 8, TENSOR_DATA = 9 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIM = 1, DIM_SIZE = 1, DIM_NAME = 2 };
enum { IR_VERSION = 10, OPSET = 21, WORD_CAPACITY = 32 };

const Model LAYERS = {TENON_FLOAT32,
                      {"x rows 8"},
                      {"w 8 8"},
                      {"MatMul product x w", "Relu hidden product", "MatMul y hidden w"},
                      {"y"}};
const Model REPEATED = {TENON_FLOAT32,
                        {"x rows 8"},
                        {"w 8 8"},
                        {"MatMul product x w", "Relu hidden product", "Abs a hidden", "Abs b a",
                         "Abs c b", "MatMul y c w"},
                        {"y", "a", "b", "c"}};
const Model DOUBLING = {TENON_FLOAT32, {"x"}, {0}, {"Add y x x"}, {"y"}};
const Model NONZERO = {TENON_FLOAT32, {"x"}, {0}, {"Relu kept x", "NonZero y kept"}, {"y"}};

Model identity_model(tenon_type type) {
    return (Model){type, {"x"}, {0}, {"Identity y x"}, {"y"}};
}

float weight_at(size_t index) {
    return (float)(index * 5 % 7) - 3;
}

float input_at(int seed, size_t index) {
    return (float)((index * 7 + (size_t)seed * 3) % 23) - 11;
}

float layers_at(int seed, size_t index) {
    size_t column = index % WIDTH;
    float sum = 0;
    for (size_t middle = 0; middle < WIDTH; middle++) {
        float hidden = 0;
        for (size_t at = 0; at < WIDTH; at++) {
            hidden += input_at(seed, index - column + at) * weight_at(at * WIDTH + middle);
        }
        sum += (hidden > 0 ? hidden : 0) * weight_at(middle * WIDTH + column);
    }
    return sum;
}

// ---- The wire format

static uint8_t *extend(Bytes *bytes, size_t size) {
    uint8_t *grown = realloc(bytes->data, bytes->size + size + 1);
    if (!grown) {
        abort();
    }
    *bytes = (Bytes){grown, bytes->size + size};
    return grown + bytes->size - size;
}

static void put_varint(Bytes *bytes, uint64_t value) {
    for (; value > INT8_MAX; value >>= 7) {
        *extend(bytes, 1) = (uint8_t)(value | 0x80);
    }
    *extend(bytes, 1) = (uint8_t)value;
}

static void put_number(Bytes *bytes, unsigned field, uint64_t value) {
    put_varint(bytes, field << 3);
    put_varint(bytes, value);
}

static uint8_t *put_room(Bytes *bytes, unsigned field, size_t size) {
    put_varint(bytes, field << 3 | 2);
    put_varint(bytes, size);
    return extend(bytes, size);
}

static void put_string(Bytes *bytes, unsigned field, const char *text) {
    // NOLINTNEXTLINE(bugprone-not-null-terminated-result): the format has no terminator.
    memcpy(put_room(bytes, field, strlen(text)), text, strlen(text));
}

static void put_message(Bytes *bytes, unsigned field, Bytes message) {
    memcpy(put_room(bytes, field, message.size), message.data, message.size);
    free(message.data);
}

// ---- The messages

static bool next_word(const char **text, char word[WORD_CAPACITY]) {
    size_t length = strcspn(*text, " ");
    snprintf(word, WORD_CAPACITY, "%.*s", (int)length, *text);
    *text += length + ((*text)[length] == ' ');
    return length > 0;
}

static Bytes value_message(const char *text, tenon_type type) {
    char word[WORD_CAPACITY];
    Bytes value = {0};
    Bytes shape = {0};
    next_word(&text, word);
    put_string(&value, VALUE_NAME, word);
    if (type == TENON_UNDEFINED) {
        return value;
    }
    while (next_word(&text, word)) {
        Bytes dim = {0};
        if (isdigit((unsigned char)*word)) {
            put_number(&dim, DIM_SIZE, strtoull(word, NULL, 10));
        } else {
            put_string(&dim, DIM_NAME, word);
        }
        put_message(&shape, SHAPE_DIM, dim);
    }
    Bytes tensor = {0};
    Bytes whole = {0};
    put_number(&tensor, TYPE_ELEMENT, type);
    if (shape.data) {
        put_message(&tensor, TYPE_SHAPE, shape);
    }
    put_message(&whole, TYPE_TENSOR, tensor);
    put_message(&value, VALUE_TYPE, whole);
    return value;
}

static Bytes weight_message(const char *text) {
    char word[WORD_CAPACITY];
    Bytes tensor = {0};
    size_t count = 1;
    next_word(&text, word);
    put_string(&tensor, TENSOR_NAME, word);
    put_number(&tensor, TENSOR_TYPE, TENON_FLOAT32);
    while (next_word(&text, word)) {
        put_number(&tensor, TENSOR_DIM, strtoull(word, NULL, 10));
        count *= strtoull(word, NULL, 10);
    }
    uint8_t *data = put_room(&tensor, TENSOR_DATA, count * sizeof(float));
    for (size_t index = 0; index < count; index++) {
        memcpy(data + index * sizeof(float), &(float){weight_at(index)}, sizeof(float));
    }
    return tensor;
}

static Bytes node_message(const char *text) {
    char word[WORD_CAPACITY];
    char name[2 * WORD_CAPACITY];
    Bytes node = {0};
    next_word(&text, word);
    put_string(&node, NODE_OPERATOR, word);
    next_word(&text, word);
    put_string(&node, NODE_OUTPUT, word);
    snprintf(name, sizeof name, "make_%s", word);
    put_string(&node, NODE_NAME, name);
    while (next_word(&text, word)) {
        put_string(&node, NODE_INPUT, word);
    }
    return node;
}

Bytes model_bytes(const Model *model) {
    Bytes graph = {0};
    put_message(&graph, GRAPH_OUTPUT, value_message(model->outputs[0], TENON_UNDEFINED));
    for (int at = 0; at < MOST_PARTS; at++) {
        if (model->inputs[at]) {
            put_message(&graph, GRAPH_INPUT, value_message(model->inputs[at], model->type));
        }
        if (model->weights[at]) {
            put_message(&graph, GRAPH_WEIGHT, weight_message(model->weights[at]));
        }
        if (model->nodes[at]) {
            put_message(&graph, GRAPH_NODE, node_message(model->nodes[at]));
        }
        if (model->outputs[at] && at > 0) {
            put_message(&graph, GRAPH_OUTPUT, value_message(model->outputs[at], TENON_UNDEFINED));
        }
    }
    Bytes opset = {0};
    Bytes whole = {0};
    put_number(&opset, OPSET_VERSION, OPSET);
    put_number(&whole, MODEL_IR_VERSION, IR_VERSION);
    put_message(&whole, MODEL_OPSET, opset);
    put_message(&whole, MODEL_GRAPH, graph);
    return whole;
}
