// Small ONNX models, written as bytes from a few words, and the values that they should give.
#ifndef TENON_TESTS_MODELS_H
#define TENON_TESTS_MODELS_H

#include "tenon/tenon.h"

enum { MOST_PARTS = 6, WIDTH = 8 };

// Each part is words with spaces between. A node is named "make_" and its result.
typedef struct Model {
    tenon_type type;                 // of the inputs
    const char *inputs[MOST_PARTS];  // "NAME SIZE...", where a size may be a name; or any shape
    const char *weights[MOST_PARTS]; // "NAME SIZE...", filled by weight_at
    const char *nodes[MOST_PARTS];   // "OPERATOR RESULT INPUT..."
    const char *outputs[MOST_PARTS];
} Model;

typedef struct Bytes {
    uint8_t *data; // from malloc
    size_t size;
} Bytes;

Bytes model_bytes(const Model *model);
Model identity_model(tenon_type type);

extern const Model LAYERS;   // y = relu(x w) w, for x of [rows, WIDTH]: two kernels
extern const Model REPEATED; // the same, by way of three layers that take turns: a, b and c
extern const Model DOUBLING; // y = x + x
extern const Model NONZERO;  // y = NonZero(x), whose size only the device knows

// Small whole numbers, so that float32 sums of their products are exact.
float weight_at(size_t index);
float input_at(int seed, size_t index);

float layers_at(int seed, size_t index); // of LAYERS's output for input_at(seed, ...)

#endif
