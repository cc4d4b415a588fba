// The GEMMs and convolutions that cuBLASLt and cuDNN compute, with what they can of the epilogue.
#ifndef TENON_PROVIDERS_CUDA_LIBRARY_H
#define TENON_PROVIDERS_CUDA_LIBRARY_H

#include "providers/cuda/device.h"

enum { LIBRARY_WORKSPACE_BYTES = 32 << 20, MOST_ALGORITHMS = 12 };

// result = relu(left * right + bias + residual)
typedef enum CallTensor { LEFT, RIGHT, RESULT, BIAS, RESIDUAL, CALL_TENSORS } CallTensor;

typedef struct Strides {
    int64_t batch;
    int64_t row;
    int64_t column;
} Strides;

// Its tensors are dense, with the channels last in memory. The axes are named in ONNX's order.
typedef struct Convolution {
    int64_t rank; // spatial, and at least 2; 0 for a GEMM
    int64_t dims[RESULT + 1][2 + MAX_SPATIAL];
    int64_t before[MAX_SPATIAL];
    int64_t after[MAX_SPATIAL];
    int64_t stride[MAX_SPATIAL];
    int64_t dilation[MAX_SPATIAL];
} Convolution;

// It has no padding, so its bytes stand for it.
typedef struct Problem {
    int32_t type;
    int32_t has_wide_result; // in float32, whatever the operands' type; for cuBLASLt only
    int64_t allows_tf32;
    int64_t has_relu;
    int64_t bytes[CALL_TENSORS]; // that each tensor spans; 0 for one that is absent
    int64_t batches;
    int64_t rows;
    int64_t columns;
    int64_t k;
    Strides strides[RESULT + 1]; // the residual's are the result's
    Convolution convolution;
} Problem;

// The caller of these holds the device's `calling` lock.
typedef struct Library {
    const char *name;
    // Lists the algorithms, the most promising first. Even after a failure, `plan` is to be freed.
    Status (*list)(CudaDevice *device, const Problem *problem, void **plan, int *count);
    bool (*choose)(CudaDevice *device, void *plan, int algorithm); // false if it will not do
    Status (*launch)(CudaDevice *device, void *plan, const Address *tensors, Address workspace,
                     void *stream);
    void (*free)(CudaDevice *device, void *plan);
} Library;

extern const Library blas_library;
extern const Library dnn_library;

// ---- From a kernel to a problem (problem.c)

typedef struct TensorPlace {
    int buffer;    // or NO_BUFFER
    size_t offset; // in bytes
} TensorPlace;

typedef struct Call {
    const Library *library;
    Problem problem;
    TensorPlace places[CALL_TENSORS];
    Operand result;   // in the kernel's output if that suits the library, else in its workspace
    bool is_complete; // the library applies the whole epilogue
    int last_step;    // if not, the step of the epilogue whose value it gives
    void *plan;
    bool owns_plan; // later calls with the same problem share it
} Call;

// False if no library takes the kernel. With `may_fuse`, it gets the epilogue if it can do it all.
bool call_describe(const CudaDevice *device, const Schedule *schedule, const Kernel *kernel,
                   bool may_fuse, Call *call);
size_t call_workspace(const CudaDevice *device, const Kernel *kernel);

// The kernel that applies the epilogue to what the library has left. It is made in the arena.
bool call_finisher(const Call *call, const Kernel *kernel, Arena *arena, Kernel *finisher);

// ---- Choosing among the algorithms (tuning.c)

// Leaves the call's plan NULL if the library has none that will do.
Status call_plan(CudaDevice *device, Call *call, bool may_time);

#endif
