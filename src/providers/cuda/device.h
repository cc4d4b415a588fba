// The CUDA provider's device, with its memory and its compiled kernels. All work goes to one CUDA
// stream, the queue, so it happens in the order in which it was given.
#ifndef TENON_PROVIDERS_CUDA_DEVICE_H
#define TENON_PROVIDERS_CUDA_DEVICE_H

#include "base/cache.h"
#include "providers/cuda/api.h"
#include "providers/cuda/cuda_provider.h"
#include "providers/cuda/kernels/kernels.h"

// Of every buffer's start: kernels move 16 bytes at a time.
enum { CUDA_ALIGNMENT = 16 };

// Which GEMMs go to cuBLASLt and cuDNN.
typedef enum Reliance { RELY_NEVER, RELY_FOR_LARGE, RELY_ALWAYS } Reliance;

typedef struct Settings {
    int ordinal;
    int target; // a compute capability times ten, to compile for without a GPU; else 0
    bool replays;
    Reliance reliance;
    Cache cache;
} Settings;

typedef struct CudaDevice {
    union {
        ShaderDevice shared;
        Device base; // the start of `shared`
    };
    Settings settings;
    int capability; // times ten
    bool has_pools;
    Hash identity; // of the GPU and the libraries' versions

    Driver cu;
    Nvrtc rtc;
    Blas blas;
    Dnn dnn;
    int gpu;
    void *context;
    void *queue;
    bool is_imported;

    Table pinned; // the host tensors that we have made, by address; under the shared mutex

    Mutex calling; // held around each use of what follows, all of which is made on first use
    void *blas_handle;
    void *dnn_handle;
    Memory *workspace; // the libraries', for work on the queue
} CudaDevice;

static inline CudaDevice *cuda_device(const Device *device) {
    return (CudaDevice *)device;
}

// ---- The driver (device.c)

Status settings_read(CudaDevice *device, const char *text);

Status device_open(CudaDevice *device, const tenon_cuda_device *host);
void device_close(CudaDevice *device);

// Turns a result of the driver into a status, with a message that says what was being done.
Status cuda_check(CudaDevice *device, int result, const char *doing);

// Every call into NVIDIA's code lies between these two, which nest, and leave the thread's current
// context as it was. `cuda_leave` gives back the status that it is given.
Status cuda_enter(CudaDevice *device);
Status cuda_leave(CudaDevice *device, Status status);

// The same around giving things back, which is tried even if entering fails, and which keeps the
// thread's last error.
bool cuda_enter_to_free(CudaDevice *device);
void cuda_leave_if(CudaDevice *device, bool is_entered);

// Turns what `work` gives to a stream into a graph that is ready to replay.
typedef Status (*Work)(void *user, void *stream);
Status cuda_capture(CudaDevice *device, void *stream, Work work, void *user, void **graph);

// Waits for all streams of the CUcontext, once no thread captures. Gives the driver's result.
int cuda_context_wait(CudaDevice *device);

// ---- Memory (memory.c)

struct Memory {
    Address address;
    size_t bytes;
    uint64_t serial;
    bool is_hosts;
};

Status cuda_memory_create(Device *device, size_t bytes, const void *contents, Memory **memory);
void cuda_memory_free(Device *device, Memory *memory);
Footprint cuda_memory_footprint(const Memory *memory);

// Replaces `memory`, which may be NULL, if it is too small. Its contents are then lost.
Status cuda_memory_reserve(CudaDevice *device, size_t bytes, Memory **memory);

Status cuda_pinned_create(Device *device, size_t bytes, void **memory);
void cuda_pinned_free(Device *device, void *memory);
bool cuda_is_pinned(CudaDevice *device, const void *memory);

// ---- Kernels (modules.c)

// A Launch's pipeline.
typedef struct Module {
    void *handle;
    void *function;
} Module;

extern const ShaderBackend cuda_backend;

// ---- Programs (program.c)

Status cuda_compile(Device *device, const Schedule *schedule, Progress progress, Program **program);
void cuda_program_free(Device *device, Program *program);

#endif
