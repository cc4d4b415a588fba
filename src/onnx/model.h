// An ONNX model, read and checked. Names are resolved to value numbers, nodes are in an order in
// which they can run, local functions are inlined, and Constant nodes have become initializers.
#ifndef TENON_ONNX_MODEL_H
#define TENON_ONNX_MODEL_H

#include "base/error.h"
#include "base/memory.h"
#include "base/os/snapshot.h"
#include "base/shape.h"
#include "base/source.h"
#include "base/string_table.h"
#include "base/types.h"
#include "onnx/logical_shape.h"

enum { NO_VALUE = -1 }; // an optional input or output that is left out

typedef struct OnnxTensor {
    Type type;
    Shape shape;
    const void *data; // dense and little-endian; where it is a view of the file, maybe unaligned
    bool is_mapped;   // `data` lies in a mapped file, so its pages may be dropped
    const Source *source;          // in place of `data`, for a graph's large initializer alone
    const LogicalShape *high_rank; // if it has more axes than a Shape, which is then a list
} OnnxTensor;

// A declared type. For a sequence, a map or an optional, the rest describes the tensors inside.
typedef struct OnnxType {
    bool is_optional;
    bool is_sequence;
    Type key_type;                   // TENON_UNDEFINED unless it is a map, or a sequence of maps
    Type type;                       // TENON_UNDEFINED if not declared
    Shape shape;                     // rank -1 if not declared; -1 for a free dimension
    const char *dim_names[MAX_RANK]; // "" for none
} OnnxType;

typedef enum OnnxAttributeKind { // the numbers are ONNX's
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTS = 7,
    ATTRIBUTE_STRINGS = 8,
    ATTRIBUTE_TYPE = 13
} OnnxAttributeKind;

typedef struct OnnxAttribute {
    const char *name;
    OnnxAttributeKind kind;
    int count; // 1 for a single float, int or string
    union {
        const float *floats;
        const int64_t *ints;
        const char *const *strings;
        const OnnxTensor *tensor;
        const struct OnnxGraph *graph;
        const OnnxType *type;
    };
    const int32_t *numbers; // of its strings, in the model's table
} OnnxAttribute;

typedef struct OnnxNode {
    const char *name;
    const char *op_type;
    const char *domain; // "" for the default one, however it is spelt
    int opset;          // the version of its domain
    const int *inputs;
    int input_count;
    const int *outputs;
    int output_count;
    const OnnxAttribute *attributes;
    int attribute_count;
} OnnxNode;

// A subgraph reads outer values by their numbers, which are unique in the whole model.
typedef struct OnnxGraph {
    const OnnxNode *nodes;
    int node_count;
    const int *inputs; // in the main graph, without those that have an initializer
    int input_count;
    const int *overridable; // those, in the main graph
    int overridable_count;
    const int *outputs;
    int output_count;
} OnnxGraph;

typedef struct OnnxValue {
    const char *name;
    const OnnxTensor *initializer; // or NULL
    const OnnxType *type;          // never NULL for a graph's input or output, else maybe
} OnnxValue;

typedef struct OnnxModel {
    OnnxGraph graph;
    const OnnxValue *values;
    int value_count;
    tenon_model_info info;
    StringTable strings; // of its tensors and attributes
    Arena arena;
    LIST(Snapshot *) files;
} OnnxModel;

// Where a model comes from: a file if `path` is set, else bytes that outlive the model.
typedef struct OnnxSource {
    const char *path;
    const void *bytes;
    size_t size;
    const tenon_external_data *external_data;
    size_t external_data_count;
    const char *folder;            // of the external data, if there is no path; or NULL
    const OnnxValue *replacements; // for initializers of the main graph; their data is copied
    size_t replacement_count;
    Meanwhile meanwhile; // may be called for each large file
} OnnxSource;

// Messages leave out the model's path, which the caller adds. A failure leaves nothing to free.
Status onnx_model_read(const OnnxSource *source, OnnxModel *model);
void onnx_model_free(OnnxModel *model);

// Fails if the weights are no longer those that were read. Writing to a model's files does that
// only in rare cases; see snapshot.h.
Status onnx_model_check(const OnnxModel *model);

const OnnxAttribute *onnx_attribute(const OnnxNode *node, const char *name); // or NULL

// What a serialised TensorProto, SequenceProto or OptionalProto holds.
typedef struct OnnxContents {
    bool is_absent;
    const OnnxTensor *tensors; // their data lies in the bytes or in the arena
    int count;
} OnnxContents;

Status onnx_contents_read(const void *bytes, size_t size, const OnnxType *type, Arena *arena,
                          StringTable *strings, OnnxContents *contents);

#endif
