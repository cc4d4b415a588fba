// Some of a model's nodes, as a model of their own: what a provider that takes ONNX nodes is given.
#ifndef TENON_ONNX_PART_H
#define TENON_ONNX_PART_H

#include "base/hash.h"
#include "base/text.h"
#include "onnx/model.h"

typedef struct PartValue {
    int value;
    const char *name; // the model's own
    Type type;
    Shape shape;
    const void *data; // aligned. Of a weight, once loaded; of an input, if it decides a shape
} PartValue;

typedef LIST(PartValue) PartValues;

typedef struct OnnxPart {
    // Standard operators of one opset, with no subgraphs, each after those whose results it reads.
    LIST(const OnnxNode *) nodes;
    PartValues inputs;
    PartValues outputs;
    PartValues weights;
    PartValues results; // of all the nodes, in their order
    const void *scope;  // within which a value's number stands for a weight's elements

    Status (*load_weights)(void *user); // which is slow, so it is left to need
    void (*refuse)(void *user, int node, const char *reason); // by its place in `nodes`
    void *user;
} OnnxPart;

// The names in the written model. The model's own need not be unique once functions are inlined.
typedef struct PartName {
    char text[24];
} PartName;
PartName part_value_name(int value);

// The place of the node that gives a value, or else of the first that reads it; or -1.
int part_first_node_with(const OnnxPart *part, long value);

// The place of the first node that a message names, itself or by a value; or -1.
int part_named_node(const OnnxPart *part, const char *message);

// A ModelProto cannot pass 2 GB, so a large weight is only declared, and the reader must be given
// its elements apart. For a reader that cannot take them so, `part_write` can write them all.
bool part_holds_elements(const PartValue *weight);

// Appends the ModelProto. An input's dimension of -1 is free, and an input with data is written as
// a weight.
Status part_write(const OnnxPart *part, bool has_all_weights, Text *bytes);

#endif
