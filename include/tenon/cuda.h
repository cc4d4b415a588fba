/* Tenon on a host's CUDA context and stream, with its device pointers.
 *
 * The handles are those of the driver's cuda.h, which this header does not need: a
 * `struct CUstream_st *` is a CUstream, and a cudaStream_t too. docs/nvidia.md shows the calls.
 *
 * Settings, for tenon_context_options:
 *   cuda.device=N            the GPU, from 0
 *   cuda.tf32=0              float32 matmuls keep float32's accuracy
 *   cuda.cache=FOLDER        for kernels and choices of algorithms; `off` for none
 *   cuda.cache_limit=N       its size in MiB, 4096 by default; the least recently used go first
 *   cuda.libraries=WHICH     the matmuls for cuBLASLt and cuDNN: never, large or always
 *   cuda.graphs=0            launch each kernel by itself
 *   cuda.dump=FOLDER         write each generated kernel to a file there
 *   cuda.target=N            only compile, for compute capability N / 10, and with no GPU
 */
#ifndef TENON_CUDA_H
#define TENON_CUDA_H

#include "tenon/tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

struct CUctx_st;
struct CUstream_st;

typedef struct tenon_cuda_device {
    size_t size;
    struct CUctx_st *context;   /* NULL for the calling thread's current one */
    struct CUstream_st *stream; /* NULL for the default stream */
} tenon_cuda_device;

/* A context that puts all its work on the host's stream, to list in
 * tenon_session_options.contexts. Both handles must outlive it and all that is made from it. */
TENON_API tenon_status tenon_cuda_import(const tenon_cuda_device *device,
                                         const tenon_context_options *options,
                                         tenon_context **context);

/* The handles of any CUDA context. Work that is given to that stream keeps its order with runs. */
TENON_API tenon_status tenon_cuda_get_device(tenon_context *context, tenon_cuda_device *device);

/* Waits for all work in the context's CUcontext, on the host's other streams too. Call it between
 * filling an input on such a stream and starting a run. */
TENON_API tenon_status tenon_cuda_synchronize(tenon_context *context);

/* A tensor over dense, row-major elements on the context's GPU, as an input or an output. The
 * pointer is aligned to 16 bytes, and has room for the tensor's bytes rounded up to 4. */
TENON_API tenon_status tenon_cuda_wrap(tenon_context *context, void *pointer, tenon_type type,
                                       const int64_t *shape, size_t rank, tenon_tensor **tensor);

/* Where a tensor on a GPU lies. Once the tensor is released, later runs may write there. A cache
 * with gaps to grow into is refused. */
TENON_API tenon_status tenon_cuda_get_pointer(const tenon_tensor *tensor, void **pointer);

#ifdef __cplusplus
}
#endif

#endif
