// Programs, and the three ways in which a provider may make one.
#ifndef TENON_BACKEND_PROGRAM_H
#define TENON_BACKEND_PROGRAM_H

#include "backend/device.h"
#include "base/progress.h"

typedef struct Program Program; // compiled work; immutable, and shared by streams

typedef struct ProgramCalls {
    // Optional. TENON_PENDING while it still compiles.
    Status (*status)(Device *device, const Program *program);
    void (*free)(Device *device, Program *program);
    // A provider with a KernelCompiler has these two. Any other program is one dispatch, `name`.
    const char *(*kernel_name)(const Program *program, int kernel);
    int (*dispatch_count)(const Program *program);
    const char *name;
} ProgramCalls;

// ---- From fused kernels with planned memory: the CPU, WebGPU and CUDA

// The inputs that a provider's kernel wants for a matmul or a convolution, built with ir/build.h.
// Those that are made from weights are computed once, and cached.
enum { MAX_PACKED_INPUTS = 5 };
typedef struct Packing {
    GemmKind kind;
    Value inputs[MAX_PACKED_INPUTS]; // NULL after the last
} Packing;

// The node's first input, with other weights. If those are NULL, the node stays as it is.
static inline Packing packing_of_weights(GemmKind kind, const Node *node, Value weights) {
    return (Packing){weights ? kind : GEMM_PLAIN,
                     {node->inputs[0], weights ? weights : node->inputs[1]}};
}

typedef struct KernelCompiler {
    // It may choose a quantised kind only if the node states that form; see ir/quantisation.h.
    Packing (*pack)(const Device *device, const Node *node);

    // Whether a packed convolution reads a channels-first image as fast as a copy would. Optional.
    bool (*reads_planes)(const Device *device, const Node *conv);

    // Scratch bytes that would speed a kernel up, at most `budget`, or those that it cannot do
    // without. Optional.
    size_t (*workspace_bytes)(const Device *device, const Kernel *kernel, size_t budget);

    // The schedule outlives the program.
    Status (*compile)(Device *device, const Schedule *schedule, Progress progress,
                      Program **program);
} KernelCompiler;

// ---- From unfused primitives, for a device with a compiler of its own: WebNN

// A partition as its primitives, unfused. It is valid only during the call that receives it.
typedef struct Primitives {
    Values nodes;  // each after its inputs. The folded ones and `inputs` are the leaves.
    Values inputs; // in an execution's order; so are the outputs
    Values outputs;
    const void *scope; // within which a weight's hash stands for its elements
    struct Evaluator *evaluator;
    // Computes a folded node, row-major.
    Status (*evaluate)(struct Evaluator *evaluator, Value node, void *destination);
} Primitives;

typedef struct GraphCompiler {
    // The program counts as one kernel. `*weight_bytes` receives the size of the weights that it
    // has copied.
    Status (*translate)(Device *device, const Primitives *primitives, Program **program,
                        size_t *weight_bytes);
} GraphCompiler;

// ---- From ONNX nodes, on the memory and streams of another provider, its base: TensorRT

struct OnnxNode;
struct OnnxPart;
struct PartValue;

typedef struct Delegate {
    const char *base_name;
    Status (*attach)(Device *device, Device *base); // after `open`
    // As Provider.declines. `tensors` has the node's inputs and then its outputs, with the elements
    // of those that the host knows, if they are few or int64.
    const char *(*declines)(const Device *device, const struct OnnxNode *node,
                            const struct PartValue *tensors);
    // Both give TENON_ERROR_UNSUPPORTED for a subgraph that it cannot run, after refusing the nodes
    // at fault if it knows them.
    Status (*examine)(Device *device, const struct OnnxPart *part);
    Status (*compile)(Device *device, const struct OnnxPart *part, Progress progress,
                      Program **program);
} Delegate;

#endif
