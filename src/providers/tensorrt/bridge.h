// The C interface of the plug-in library that speaks TensorRT's C++. The plug-in links neither
// TensorRT nor Tenon: it names the libraries that it was compiled for, and is handed their entries.
// Its calls need the GPU's CUDA context to be current.
#ifndef TENON_PROVIDERS_TENSORRT_BRIDGE_H
#define TENON_PROVIDERS_TENSORRT_BRIDGE_H

#include "base/shape.h"

enum { BRIDGE_REVISION = 2, BRIDGE_MESSAGE_BYTES = 512 };

typedef struct Builder Builder; // for one thread at a time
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
    const char *const *operators; // of each node
    int node_count;
    bool allows_fp16; // for float32 nodes, where the version can choose
    Tensors weights;  // those that the model only declares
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
    int optimization;       // the builder's level, or -1 for its default
    bool allows_tf32;
    const void *timings; // of kernels, from an earlier build; may be empty
    size_t timings_bytes;
    tenon_progress progress; // called on the building thread alone; may be NULL
    void *progress_user;
    void (*keep)(void *user, const void *engine, size_t bytes);
    void (*keep_timings)(void *user, const void *timings, size_t bytes);
    void *user;
} BuildOptions;

typedef struct Bridge {
    int revision;
    const char *product;
    int major; // of the headers, as is the next
    int minor;
    int release; // 100 times the major, and the minor, of the TensorRT whose parser it has
    const char *library;
    const char *parser_library;
    bool takes_weights_apart; // from the model's bytes
    bool can_choose_fp16;

    bool (*start)(const Entries *entries); // call it first; false if it was given other entries
    Builder *(*builder_create)(Complaint *complaint);
    void (*builder_free)(Builder *builder);
    // NULL if the version builds for any GPU that is present, and for no other.
    bool (*takes_gpu)(Builder *builder, int capability, bool is_present, Complaint *complaint);
    bool (*parse)(Builder *builder, const Network *network, Complaint *complaint);
    bool (*build)(Builder *builder, const Network *network, const BuildOptions *options,
                  Complaint *complaint);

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
