// The WebGPU provider's table, and its device's settings and life.
#include <stdio.h>
#include <string.h>

#include "base/os/fork.h"
#include "base/settings.h"
#include "providers/webgpu/kernels/tiles.h"
#include "providers/webgpu/stream.h"

// Guesses by the kind of adapter. They only steer the choice of tiles.
enum { DISCRETE_CORES = 132, INTEGRATED_CORES = 16, SOFTWARE_CORES = 2 };

// ---- Settings

static bool read_implementation(const char *value, GpuImplementation *implementation) {
    bool is_plugin = false;
    bool is_known = setting_choice(value, "native", "plugin", &is_plugin);
    *implementation = is_plugin ? GPU_PLUGIN : GPU_NATIVE;
    return is_known;
}

static bool apply_setting(WebDevice *device, GpuOptions *options, const char *name,
                          const char *value) {
    Hardware *hardware = &device->shared.hardware;
    device->is_told_of_units |= strcmp(name, "matrix_units") == 0;
    return (strcmp(name, "matrix_units") == 0 &&
            setting_choice(value, "0", "1", &device->wants_units)) ||
           (strcmp(name, "library") == 0 && setting_path(value, &options->library)) ||
           (strcmp(name, "implementation") == 0 &&
            read_implementation(value, &options->implementation)) ||
           (strcmp(name, "dump") == 0 && setting_path(value, &device->shared.dump)) ||
           (strcmp(name, "limits") == 0 &&
            setting_choice(value, "best", "default", &options->is_plain)) ||
           (strcmp(name, "power") == 0 &&
            setting_choice(value, "high", "low", &options->saves_power)) ||
           (strcmp(name, "debug") == 0 && setting_choice(value, "0", "1", &device->is_debugged)) ||
           (strcmp(name, "cores") == 0 && setting_number(value, INT16_MAX, &hardware->cores)) ||
           (strcmp(name, "binding_kib") == 0 &&
            setting_number(value, INT32_MAX, &device->binding_kib)) ||
           (strcmp(name, "tile") == 0 &&
            setting_number(value, tile_count(), &hardware->forced_tile)) ||
           (strcmp(name, "parts") == 0 &&
            setting_number(value, MOST_SPLITS, &hardware->forced_splits));
}

static Status read_settings(WebDevice *device, const char *settings, GpuOptions *options) {
    Setting found;
    Status status = TENON_OK;
    while (settings_next(&settings, "webgpu.", &device->shared.arena, &found, &status)) {
        if (!apply_setting(device, options, found.name, found.value)) {
            return fail(TENON_ERROR_ARGUMENT,
                        "\"%.*s\" is not a setting; WebGPU has library=PATH, "
                        "implementation=plugin|native, limits=best|default, "
                        "matrix_units=0|1, power=high|low, debug=0|1, "
                        "dump=FOLDER, cores=N, binding_kib=N, "
                        "tile=0..%d and parts=0..%d",
                        found.length, found.item, tile_count(), MOST_SPLITS);
        }
    }
    return status;
}

// ---- The device

static void web_close(Device *base) {
    WebDevice *device = web_device(base);
    units_check_end(device);
    mutex_destroy(&device->checking);
    pipelines_free(&device->shared);
    table_free(&device->groups);
    if (device->gpu) {
        gpu_close(device->gpu);
    }
    shader_device_free(&device->shared);
}

static void take_measure(WebDevice *device) {
    const GpuInfo *info = gpu_info(device->gpu);
    snprintf(device->base.name, sizeof device->base.name, "%s", info->name);
    device->base.is_software = info->is_software;
    device->base.has_timestamps = info->has_timestamps;
    int64_t binding_bytes = (int64_t)info->buffer_bytes;
    if (device->binding_kib) {
        binding_bytes = min_i64(binding_bytes, (int64_t)device->binding_kib * 1024);
    }
    device->base.limits =
        (Limits){.operands = (int)info->storage_buffers - 1,
                 .buffer_bytes = (size_t)binding_bytes / WEBGPU_ALIGNMENT * WEBGPU_ALIGNMENT,
                 .paged_bytes = UINT32_MAX / WEBGPU_ALIGNMENT * WEBGPU_ALIGNMENT,
                 .separates_writes = true,
                 .prefers_recompute = true,
                 .shares_launches = true,
                 .optional = PRIMITIVE_BIT(PRIM_GROUPED_MATMUL) | PRIMITIVE_BIT(PRIM_SUPPRESS),
                 .gemv_rows = device->shared.hardware.forced_tile ? 0 : GEMV_ROWS};
    device->shared.most_buffers = (int)info->storage_buffers;
    // No thread of ours touches a host's device, and debugging needs errors to name their kernels.
    device->shared.compiles_serially = info->is_imported || device->is_debugged;
    device->shared.hardware.shared_bytes = info->shared_bytes;
    device->shared.hardware.is_naga =
        info->implementation && strcmp(info->implementation, "webgpu.h") != 0;
    device->can_seal =
        device->shared.hardware.is_naga && strcmp(info->implementation, "wgpu-native") != 0;
    bool wants_units = device->is_told_of_units ? device->wants_units : !info->is_software;
    if (wants_units && units_choose(&device->shared.hardware)) {
        device->shared.hardware.unit_use = UNITS_USED_AND_ROUNDING;
    }
    if (!device->shared.hardware.cores) {
        device->shared.hardware.cores = info->is_discrete   ? DISCRETE_CORES
                                        : info->is_software ? SOFTWARE_CORES
                                                            : INTEGRATED_CORES;
    }
}

static Status web_open(const DeviceOptions *given, Device **opened) {
    WebDevice *device = memory_zeroed(1, sizeof *device);
    if (!device) {
        return fail_memory();
    }
    shader_device_init(&device->shared, &webgpu_provider, &web_backend, &wgsl_dialect, given->pool);
    mutex_init(&device->checking);
    GpuOptions options = {.is_lost = &device->base.is_lost,
                          .is_default = given->is_default,
                          .capabilities = &device->base.capabilities};
    Status status = read_settings(device, given->settings, &options);
    if (status == TENON_OK) {
        status = gpu_open(given->imported, &options, &device->gpu);
    }
    if (status != TENON_OK) {
        web_close(&device->base);
        return status;
    }
    take_measure(device);
    // The exit handler of NVIDIA's Vulkan driver joins threads, which a forked child does not have.
    if (!given->imported && strstr(device->base.name, "NVIDIA")) {
        fork_skip_exit_handlers();
    }
    *opened = &device->base;
    return TENON_OK;
}

tenon_webgpu_device webgpu_handles(const Device *device) {
    return gpu_handles(web_device(device)->gpu);
}

static void web_describe(Device *device, tenon_context_info *info) {
    shader_device_describe(device, info);
    info->implementation = gpu_info(web_device(device)->gpu)->implementation;
}

// ---- Kernels

static size_t web_workspace_bytes(const Device *device, const Kernel *kernel, size_t budget) {
    const Hardware *hardware = &shader_device(device)->hardware;
    budget = hardware->forced_splits ? device->limits.buffer_bytes : budget;
    return kernel_is_gemm(kernel) ? gemm_workspace(hardware, kernel, budget)
                                  : kernel_workspace(hardware, kernel, budget);
}

static const KernelCompiler kernel_compiler = {
    .pack = web_pack, .workspace_bytes = web_workspace_bytes, .compile = web_compile};
static const ProgramCalls program_calls = {.status = web_program_status,
                                           .free = program_free,
                                           .kernel_name = program_kernel_name,
                                           .dispatch_count = program_dispatch_count};
static const MemoryCalls memory_calls = {
    .create = web_memory_create, .free = web_memory_free, .footprint = web_memory_footprint};
static const StreamCalls stream_calls = {.create = stream_create,
                                         .free = stream_free,
                                         .execute = stream_execute,
                                         .upload = stream_upload,
                                         .download = stream_download,
                                         .copy = stream_copy,
                                         .poll = stream_poll,
                                         .abandon = stream_abandon};
static const RecordCalls record_calls = {.flush = stream_flush,
                                         .record = stream_record,
                                         .rehearse = stream_rehearse,
                                         .check_execution = execution_check,
                                         .check_download = download_check};

const Provider webgpu_provider = {
    .name = "webgpu",
    .shares_layers = true,
    .open = web_open,
    .close = web_close,
    .describe = web_describe,
    .declines = web_declines,
    .kernel_compiler = &kernel_compiler,
    .program = &program_calls,
    .memory = &memory_calls,
    .stream = &stream_calls,
    .recorder = &record_calls,
};
