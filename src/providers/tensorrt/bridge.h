// The C interface of the plug-in library that speaks TensorRT's C++. The plug-in links neither
// TensorRT nor Tenon: it names the libraries that it was compiled for, and is handed their entries.
// Its calls need the GPU's CUDA context to be current.
#ifndef TENON_PROVIDERS_TENSORRT_BRIDGE_H
#define TENON_PROVIDERS_TENSORRT_BRIDGE_H

#include "base/shape.h"

enum { BRIDGE_REVISION = 1, BRIDGE_MESSAGE_BYTES = 512 };

typedef struct Runtime Runtime;
typedef struct Runner Runner; // an engine on the GPU, with its execution context

typedef struct Entries {
    void *(*create_builder)(void *logger, int32_t version);
    void *(*create_runtime)(void *logger, int32_t version);
    void *(*create_parser)(void *network, void *logger, int version);
    void (*log)(tenon_log_level level, const char *message);
} Entries;

// Why a call gave false or NULL: the first error that TensorRT reported.
typedef struct Complaint {
    char text[BRIDGE_MESSAGE_BYTES];
} Complaint;

// Of an input's dimensions, or of its elements where those decide shapes.
typedef struct Range {
    Shape least;
    Shape usual;
    Shape most;
} Range;

typedef struct BridgeTensor {
    const char *name;
    tenon_type type;
    Shape shape;
    const void *host;   // a weight's elements, or those of an input that decides shapes
    size_t bytes;       // of a weight
    void *address;      // on the GPU, for a run
    const Range *range; // of an input, for a build; of its elements if it has `host`
} BridgeTensor;

typedef struct Tensors {
    const BridgeTensor *items;
    int count;
} Tensors;

typedef struct Network {
    const void *model;
    size_t model_bytes;
    Tensors weights; // those that the model only declares
    Tensors inputs;
    Tensors outputs;
    Tensors results; // of all the nodes, in their order
    // Called for each node that the parser refuses, and for a result that it gets wrong. The index
    // that does not apply is -1.
    void (*refuse)(void *user, int node, int result, const char *reason);
    void *user;
} Network;

typedef struct BuildOptions {
    int target;             // a compute capability times ten, or 0 for the current GPU
    size_t workspace_bytes; // or 0 for TensorRT's default
    bool allows_tf32;
    tenon_progress progress; // called on the building thread alone; may be NULL
    void *progress_user;
    void (*keep)(void *user, const void *engine, size_t bytes);
    void *user;
} BuildOptions;

typedef struct Bridge {
    int revision;
    const char *product;
    int version; // of the headers: 10000 times the major, 100 times the minor, and the patch
    const char *library;
    const char *parser_library;

    bool (*start)(const Entries *entries); // call it first; false if it was given other entries
    bool (*takes_gpu)(int capability, bool is_present, Complaint *complaint);
    bool (*parse)(const Network *network, Complaint *complaint);
    bool (*build)(const Network *network, const BuildOptions *options, Complaint *complaint);

    Runtime *(*runtime_create)(Complaint *complaint);
    void (*runtime_free)(Runtime *runtime);
    Runner *(*runner_create)(Runtime *runtime, const void *engine, size_t bytes,
                             Complaint *complaint);
    void (*runner_free)(Runner *runner); // once its work has ended
    // One thread at a time, and always on the same stream.
    bool (*enqueue)(Runner *runner, Tensors inputs, Tensors outputs, void *stream,
                    Complaint *complaint);
} Bridge;

#ifdef __cplusplus
extern "C" TENON_API const Bridge *tenon_tensorrt_bridge(void);
#endif

#endif
