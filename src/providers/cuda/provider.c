// The CUDA provider's table.
#include "providers/cuda/stream.h"

// Kernels count elements in 32 bits, and their arguments must fit 4 KiB.
enum { LARGEST_BUFFER = INT32_MAX - 255, MOST_OPERANDS = 15 };

static void cuda_close(Device *base) {
    CudaDevice *device = cuda_device(base);
    device_close(device);
    table_free(&device->pinned);
    mutex_destroy(&device->calling);
    shader_device_free(&device->shared);
}

static Status cuda_open(const DeviceOptions *options, Device **opened) {
    CudaDevice *device = memory_zeroed(1, sizeof *device);
    if (!device) {
        return fail_memory();
    }
    shader_device_init(&device->shared, &cuda_provider, &cuda_backend, &cuda_dialect,
                       options->pool);
    device->base.has_timestamps = true;
    device->base.limits =
        (Limits){.operands = MOST_OPERANDS,
                 .buffer_bytes = LARGEST_BUFFER,
                 .prefers_recompute = true,
                 .shares_launches = true,
                 .optional = PRIMITIVE_BIT(PRIM_GROUPED_MATMUL) | PRIMITIVE_BIT(PRIM_SUPPRESS),
                 .gemv_rows = GEMV_ROWS};
    device->shared.hardware.shared_bytes = STATIC_SHARED_BYTES;
    device->shared.most_buffers = MAX_ACCESSES;
    mutex_init(&device->calling);
    Status status = settings_read(device, options->settings);
    status = status == TENON_OK ? device_open(device, options->imported) : status;
    if (status != TENON_OK) {
        cuda_close(&device->base);
        return status;
    }
    *opened = &device->base;
    return TENON_OK;
}

tenon_cuda_device cuda_handles(const Device *base) {
    return (tenon_cuda_device){.context = cuda_device(base)->context,
                               .stream = cuda_device(base)->queue};
}

Status cuda_synchronize(Device *base) {
    CudaDevice *device = cuda_device(base);
    if (device->settings.target) {
        return TENON_OK;
    }
    TRY(cuda_enter(device));
    return cuda_leave(device, cuda_check(device, cuda_context_wait(device), "wait for the GPU"));
}

// A library's result needs its room whatever the budget.
static size_t workspace_bytes(const Device *base, const Kernel *kernel, size_t budget) {
    const CudaDevice *device = cuda_device(base);
    return kernel_is_gemm(kernel) ? call_workspace(device, kernel)
                                  : kernel_workspace(&device->shared.hardware, kernel, budget);
}

static const KernelCompiler kernel_compiler = {
    .pack = cuda_pack, .workspace_bytes = workspace_bytes, .compile = cuda_compile};
static const ProgramCalls program_calls = {.free = cuda_program_free,
                                           .kernel_name = program_kernel_name,
                                           .dispatch_count = program_dispatch_count};
static const MemoryCalls memory_calls = {.create = cuda_memory_create,
                                         .free = cuda_memory_free,
                                         .footprint = cuda_memory_footprint,
                                         .pinned_create = cuda_pinned_create,
                                         .pinned_free = cuda_pinned_free};
static const StreamCalls stream_calls = {.create = cuda_stream_create,
                                         .free = cuda_stream_free,
                                         .execute = cuda_execute,
                                         .upload = cuda_upload,
                                         .download = cuda_download,
                                         .copy = cuda_copy,
                                         .poll = cuda_poll,
                                         .abandon = cuda_abandon};

const Provider cuda_provider = {
    .name = "cuda",
    .shares_layers = true,
    .open = cuda_open,
    .close = cuda_close,
    .describe = shader_device_describe,
    .declines = cuda_declines,
    .interop = &cuda_interop,
    .kernel_compiler = &kernel_compiler,
    .program = &program_calls,
    .memory = &memory_calls,
    .stream = &stream_calls,
};
