// Operators that the host runs between two segments, since they read the text of strings, or maps.
//
// Each has a Preparer, which checks its attributes at load, and a function that computes it.
#ifndef TENON_OPS_HOST_H
#define TENON_OPS_HOST_H

#include "ops/op.h"

// Dense and aligned. Strings are numbers in HostOp.strings.
typedef struct HostTensor {
    Type type; // TENON_UNDEFINED for an input that is left out
    Shape shape;
    const void *data;
    const struct HostTensor *keys; // if these are the values of a map; else NULL
} HostTensor;

enum { HOST_INPUTS = 2 };

typedef struct HostOp {
    const OnnxNode *node;
    int variant;
    const void *prepared;     // runs on several threads share it
    const HostTensor *inputs; // at least HOST_INPUTS
    StringTable *strings;     // the run's, on top of the model's
    Arena *scratch;           // freed when the function returns
    // Makes an output, zeroed. It counts against the memory limit.
    Status (*output)(struct HostOp *op, int index, Type type, Shape shape, void **data);
} HostOp;

// What ZipMap prepares. Its lowering gives float32 [rows, count], of which the run makes the maps.
typedef struct ZipMap {
    Type type; // of the keys
    int64_t count;
    const void *keys;       // in ascending order
    const int32_t *columns; // of the input, for each key
    int64_t width;          // of the input
} ZipMap;

#endif
