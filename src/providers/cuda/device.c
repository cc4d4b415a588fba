// Opens a GPU or takes up a host's context, and wraps the driver's errors and captures.
#include "providers/cuda/device.h"

#include <stdio.h>

enum { LEAST_CAPABILITY = 70, TARGET_CORES = 132, VERSION_PARTS = 3 };

// A fault inside a kernel does, for good.
static bool spoils_context(int result) {
    return result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_TIMEOUT ||
           result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_ASSERT ||
           (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

Status cuda_check(CudaDevice *device, int result, const char *doing) {
    if (result == 0) {
        return TENON_OK;
    }
    const char *cause = NULL;
    device->cu.error_string(result, &cause);
    if (spoils_context(result)) {
        device->base.is_lost = true;
    }
    return fail(result == CUDA_ERROR_OUT_OF_MEMORY ? TENON_ERROR_MEMORY : TENON_ERROR_DEVICE,
                "CUDA failed to %s: %s (error %d)", doing, cause ? cause : "unknown cause", result);
}

Status cuda_enter(CudaDevice *device) {
    return device->settings.target
               ? TENON_OK
               : cuda_check(device, device->cu.context_push(device->context), "enter its context");
}

Status cuda_leave(CudaDevice *device, Status status) {
    void *left = NULL;
    if (!device->settings.target) {
        device->cu.context_pop(&left);
    }
    return status;
}

bool cuda_enter_to_free(CudaDevice *device) {
    return device->context && device->cu.context_push(device->context) == 0;
}

void cuda_leave_if(CudaDevice *device, bool is_entered) {
    if (is_entered) {
        cuda_leave(device, TENON_OK);
    }
}

// A wait for a whole CUcontext fails while one of its streams captures, and spoils that capture.
// Devices share CUcontexts, so these count for the process. Captures go first.
static atomic_int captures;
static atomic_int context_waits;
enum { RETRY_US = 50 };

int cuda_context_wait(CudaDevice *device) {
    for (context_waits++; captures; context_waits++) {
        context_waits--;
        sleep_us(RETRY_US);
    }
    int result = device->cu.context_wait();
    context_waits--;
    return result;
}

// The mode lets other threads, the host's too, go on with whatever else they do.
static Status capture(CudaDevice *device, void *stream, Work work, void *user, void **graph) {
    const Driver *cu = &device->cu;
    void *captured = NULL;
    *graph = NULL;
    TRY(cuda_check(device, cu->capture_begin(stream, CU_STREAM_CAPTURE_MODE_RELAXED),
                   "capture a graph"));
    Status status = work(user, stream);
    int result = cu->capture_end(stream, &captured);
    if (status == TENON_OK) {
        status = cuda_check(device, result ? result : cu->graph_instantiate(graph, captured, 0),
                            "make a graph");
    }
    if (captured) {
        cu->graph_destroy(captured);
    }
    return status;
}

Status cuda_capture(CudaDevice *device, void *stream, Work work, void *user, void **graph) {
    captures++;
    while (context_waits) {
        sleep_us(RETRY_US);
    }
    Status status = capture(device, stream, work, user, graph);
    captures--;
    return status;
}

// ---- Opening

static Status unavailable(Status status) {
    return status == TENON_OK ? TENON_OK : TENON_ERROR_UNAVAILABLE;
}

static Status load_libraries(CudaDevice *device) {
    int version[VERSION_PARTS] = {0};
    TRY(libraries_load(device->settings.target ? NULL : &device->cu, device->capability,
                       &device->rtc, &device->blas,
                       device->settings.reliance == RELY_NEVER ? NULL : &device->dnn));
    device->rtc.version(&version[0], &version[1]);
    hash_bytes(&device->identity, version, sizeof version);
    return TENON_OK;
}

static Status find_gpu(CudaDevice *device) {
    const Driver *cu = &device->cu;
    int count = 0;
    TRY(unavailable(cuda_check(device, cu->device_count(&count), "count the GPUs")));
    if (device->settings.ordinal >= count) {
        return fail(TENON_ERROR_UNAVAILABLE, "there is no GPU %d: the driver has %d",
                    device->settings.ordinal, count);
    }
    return cuda_check(device, cu->device_get(&device->gpu, device->settings.ordinal),
                      "find the GPU");
}

static Status take_up(CudaDevice *device, const tenon_cuda_device *host) {
    device->is_imported = true;
    device->context = host->context;
    device->queue = host->stream;
    if (!device->context) {
        device->cu.context_current(&device->context);
    }
    if (!device->context) {
        return fail(TENON_ERROR_ARGUMENT,
                    "no CUDA context is given, and this thread has no current one");
    }
    TRY(cuda_enter(device));
    return cuda_leave(device, cuda_check(device, device->cu.context_device(&device->gpu),
                                         "find the context's GPU"));
}

static Status read_attribute(CudaDevice *device, int which, int *value) {
    return cuda_check(device, device->cu.device_attribute(value, which, device->gpu),
                      "describe the GPU");
}

static Status describe_gpu(CudaDevice *device) {
    int major = 0;
    int minor = 0;
    int has_pools = 0;
    int named = device->cu.device_name(device->base.name, sizeof device->base.name, device->gpu);
    TRY(cuda_check(device, named, "name the GPU"));
    TRY(read_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major));
    TRY(read_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor));
    TRY(read_attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                       &device->shared.hardware.cores));
    TRY(read_attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, &has_pools));
    device->capability = 10 * major + minor;
    device->has_pools = has_pools;
    if (device->capability < LEAST_CAPABILITY) {
        return fail(TENON_ERROR_UNAVAILABLE, "%s is too old: Tenon needs compute capability 7.0",
                    device->base.name);
    }
    return TENON_OK;
}

static Status open_own(CudaDevice *device) {
    const Driver *cu = &device->cu;
    void *context = NULL;
    TRY(unavailable(cuda_check(device, cu->primary_retain(&context, device->gpu), "open the GPU")));
    device->context = context;
    TRY(cuda_enter(device));
    return cuda_leave(device,
                      cuda_check(device, cu->stream_create(&device->queue, CU_STREAM_NON_BLOCKING),
                                 "make a stream"));
}

static Status open_gpu(CudaDevice *device, const tenon_cuda_device *host) {
    TRY(driver_load(&device->cu));
    TRY(unavailable(cuda_check(device, device->cu.init(0), "start")));
    TRY(host ? take_up(device, host) : find_gpu(device));
    TRY(describe_gpu(device));
    TRY(load_libraries(device));
    return host ? TENON_OK : open_own(device);
}

// The rows are the largest shapes of PTX's mma.sync that each generation added.
static void find_capabilities(int capability, Capabilities *capabilities) {
    static const struct {
        int since; // compute capability, times ten
        MatrixUnit unit;
    } rows[] = {{70, {TENON_FLOAT16, TENON_FLOAT32, 8, 8, 4, false}},
                {75, {TENON_FLOAT16, TENON_FLOAT32, 16, 8, 8, false}},
                {75, {TENON_INT8, TENON_INT32, 8, 8, 16, false}},
                {80, {TENON_FLOAT16, TENON_FLOAT32, 16, 8, 16, false}},
                {80, {TENON_BFLOAT16, TENON_FLOAT32, 16, 8, 16, false}},
                {80, {TENON_FLOAT32, TENON_FLOAT32, 16, 8, 8, true}},
                {80, {TENON_INT8, TENON_INT32, 16, 8, 32, false}},
                {89, {TENON_FLOAT8E4M3FN, TENON_FLOAT32, 16, 8, 32, false}},
                {89, {TENON_FLOAT8E5M2, TENON_FLOAT32, 16, 8, 32, false}}};
    *capabilities = (Capabilities){
        .has_float16 = true, .has_int8_dot = true, .min_subgroup = WARP, .max_subgroup = WARP};
    for (int at = 0; at < COUNT_OF(rows) && rows[at].since <= capability; at++) {
        add_matrix_unit(capabilities, rows[at].unit);
    }
}

Status device_open(CudaDevice *device, const tenon_cuda_device *host) {
    if (device->settings.target) {
        device->capability = device->settings.target;
        device->shared.hardware.cores = TARGET_CORES;
        snprintf(device->base.name, sizeof device->base.name, "no GPU: it only compiles, for sm_%d",
                 device->capability);
        TRY(load_libraries(device));
    } else {
        TRY(open_gpu(device, host));
    }
    hash_word(&device->identity, (uint64_t)device->capability);
    find_capabilities(device->capability, &device->base.capabilities);
    // These are the data-centre GPUs. On the others, TF32 is about as fast as float32.
    device->shared.hardware.has_fast_tf32 =
        device->capability == 80 || (device->capability >= 90 && device->capability < 110);
    device->base.limits.has_int8_gemm = has_int8_tensor_cores(&device->base.capabilities);
    return TENON_OK;
}

// A kernel must not be unloaded while it runs, so this waits for the queue.
void device_close(CudaDevice *device) {
    bool is_entered = cuda_enter_to_free(device);
    cuda_memory_free(&device->base, device->workspace);
    if (is_entered && (device->is_imported || device->queue)) {
        device->cu.stream_wait(device->queue);
    }
    if (device->blas_handle) {
        device->blas.destroy(device->blas_handle);
    }
    if (device->dnn_handle) {
        device->dnn.destroy(device->dnn_handle);
    }
    pipelines_free(&device->shared);
    if (!device->is_imported && device->queue) {
        device->cu.stream_destroy(device->queue);
    }
    cuda_leave_if(device, is_entered);
    if (!device->is_imported && device->context) {
        device->cu.primary_release(device->gpu);
    }
}
