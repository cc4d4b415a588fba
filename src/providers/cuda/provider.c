// The CUDA provider's table.
#include "providers/cuda/stream.h"

// Kernels count elements in 32 bits, and their arguments must fit 4 KiB.
enum { LARGEST_BUFFER = INT32_MAX - 255, MOST_OPERANDS = 15 };

static void cuda_close(Device *base) {
    CudaDevice *device = cuda_device(base);
    device_close(device);
    table_free(&device->pinned);
    mutex_destroy(&device->mutex);
    mutex_destroy(&device->calling);
    arena_free(&device->arena);
    memory_free(device);
}

Status cuda_open(const void *host, const char *settings, Pool *pool, Device **opened) {
    CudaDevice *device = memory_zeroed(1, sizeof *device);
    if (!device) {
        return fail_memory();
    }
    device->base.provider = &cuda_provider;
    device->base.pool = pool;
    device->base.has_timestamps = true;
    device->base.limits = (Limits){.operands = MOST_OPERANDS,
                                   .buffer_bytes = LARGEST_BUFFER,
                                   .prefers_recompute = true,
                                   .gemv_rows = GEMV_ROWS};
    device->hardware = (Hardware){.dialect = &cuda_dialect, .shared_bytes = STATIC_SHARED_BYTES};
    mutex_init(&device->mutex);
    mutex_init(&device->calling);
    Status status = settings_read(device, settings);
    status = status == TENON_OK ? device_open(device, host) : status;
    if (status != TENON_OK) {
        cuda_close(&device->base);
        return status;
    }
    *opened = &device->base;
    return TENON_OK;
}

static Status open_default(const char *settings, Pool *pool, Device **device) {
    return cuda_open(NULL, settings, pool, device);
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
    return cuda_leave(device, cuda_check(device, cuda_context_wait(device), "wait for the card"));
}

static void describe(Device *base, tenon_context_info *info) {
    const CudaDevice *device = cuda_device(base);
    info->device_bytes = device->device_bytes;
    info->peak_device_bytes = device->peak_device_bytes;
    info->staging_bytes = device->staging_bytes;
    info->uploaded_bytes = device->uploaded_bytes;
    info->downloaded_bytes = device->downloaded_bytes;
    info->buffers_created = device->buffers;
    info->pipelines_created = device->kernels;
    info->bind_groups_created = device->graphs;
}

static const char *declines(const Device *device, const Node *node) {
    return cuda_kernels_decline(&cuda_device(device)->hardware, node);
}

// The tensor cores read both matrices along their depth.
static Value pack(const Device *device, const Node *node) {
    (void)device;
    return kernels_pack(node, true);
}

// A library's result needs its room whatever the budget.
static size_t workspace_bytes(const Device *base, const Kernel *kernel, size_t budget) {
    const CudaDevice *device = cuda_device(base);
    if (is_decode_attention(&device->hardware, kernel)) {
        return decode_attention_workspace(&device->hardware, kernel, budget);
    }
    return kernel_has_rows(kernel) ? rows_workspace(&device->hardware, kernel, budget)
                                   : call_workspace(device, kernel);
}

static const char *kernel_name(const Program *program, int kernel) {
    return program->routines[kernel].name;
}

static int dispatch_count(const Program *program) {
    return program->dispatch_count;
}

static const KernelCompiler kernel_compiler = {.pack = pack,
                                               .pack_inputs = kernels_pack_codes,
                                               .workspace_bytes = workspace_bytes,
                                               .compile = cuda_compile};
static const ProgramCalls program_calls = {
    .free = cuda_program_free, .kernel_name = kernel_name, .dispatch_count = dispatch_count};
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
                                         .poll = cuda_poll,
                                         .abandon = cuda_abandon};

const Provider cuda_provider = {
    .name = "cuda",
    .shares_layers = true,
    .open = open_default,
    .close = cuda_close,
    .describe = describe,
    .declines = declines,
    .interop = &cuda_interop,
    .kernel_compiler = &kernel_compiler,
    .program = &program_calls,
    .memory = &memory_calls,
    .stream = &stream_calls,
};
