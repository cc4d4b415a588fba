// Measures Tenon as a guest on a host's device: frame time, recording time, the honesty of
// profiles, and the GPU memory that is left behind.
//
// Usage: bench_embedding SUITE [REPEATS]
#define _POSIX_C_SOURCE 200809L
#include <inttypes.h>

#include "host.h"
#include "reference.h"
#include "support.h"

enum { DEFAULT_REPEATS = 100, MOST_REPEATS = 10000, PATH_CAPACITY = 4096, TEXEL_BYTES = 4 };
enum { HOSTS_OWN_BYTES = 1 << 20, HOSTS_OWN_TURNS = 4 };

static const double NS_PER_MS = 1e6;
static const double BYTES_PER_MIB = 1 << 20;

typedef struct Bench {
    const char *suite;
    int repeats; // the medians are of this many turns, which follow as many again to warm up
    Host host;
    tenon_context *context;
} Bench;

// A model with one input and one output, both on the device.
typedef struct Model {
    char path[PATH_CAPACITY];
    tenon_session *session;
    tenon_value_info input_info;
    tenon_binding input;
    tenon_binding output;
} Model;

typedef struct Samples {
    double values[2 * MOST_REPEATS];
    int count;
} Samples;

static void add(Samples *samples, double value) {
    samples->values[samples->count++] = value;
}

// Of the later half.
static double median(Samples *samples) {
    int half = samples->count / 2;
    qsort(samples->values + half, (size_t)half, sizeof(double), ascending);
    return samples->values[half + half / 2];
}

static uint8_t noise(size_t index) {
    return (uint8_t)((uint32_t)(index * index + index) * 2654435761U >> 24);
}

static tenon_context_info info_of(tenon_context *context) {
    tenon_context_info info = {.size = sizeof info};
    check(tenon_context_get_info(context, &info));
    return info;
}

// ---- The driver's view of memory

static void report_memory(const char *moment) {
    static void *library;
    static void *device;
    int (*start)(void) = NULL;
    int (*find)(unsigned index, void **device) = NULL;
    int (*measure)(void *device, unsigned long long total_free_used[3]) = NULL;
    library = library ? library : dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (library && !device) {
        *(void **)&start = dlsym(library, "nvmlInit_v2");
        *(void **)&find = dlsym(library, "nvmlDeviceGetHandleByIndex_v2");
        require(start && find && start() == 0 && find(0, &device) == 0, "NVML does not start");
    }
    *(void **)&measure = device ? dlsym(library, "nvmlDeviceGetMemoryInfo") : NULL;
    unsigned long long bytes[3];
    if (measure && measure(device, bytes) == 0) {
        printf("GPU memory %s: %.1f MiB\n", moment, (double)bytes[2] / BYTES_PER_MIB);
    } else {
        printf("GPU memory %s: unknown without NVML\n", moment);
    }
}

// ---- Models

// With a null context, it runs on the default one.
static void model_open(Model *model, const Bench *bench, const char *name) {
    *model = (Model){.input_info.size = sizeof model->input_info};
    snprintf(model->path, sizeof model->path, "%s/%s/model.onnx", bench->suite, name);
    tenon_session_options options = {.size = sizeof options,
                                     .providers = "webgpu",
                                     .contexts = &bench->context,
                                     .context_count = bench->context != NULL,
                                     .strict = true};
    check(tenon_session_create(model->path, &options, &model->session));
    check(tenon_session_get_input(model->session, 0, &model->input_info));
    require(model->input_info.rank == 4, "the model does not take pictures");
}

static void model_close(const Model *model) {
    tenon_tensor_release(model->input.tensor);
    tenon_tensor_release(model->output.tensor);
    tenon_session_release(model->session);
}

static void bind_input_buffer(Model *model, const Bench *bench) {
    tenon_tensor *values = NULL;
    check(tenon_tensor_create(TENON_FLOAT32, model->input_info.shape, 4, &values));
    for (size_t at = 0; at < tenon_tensor_count(values); at++) {
        ((float *)tenon_tensor_data(values))[at] = (float)noise(at) / UINT8_MAX;
    }
    size_t bytes = tenon_tensor_bytes(values);
    tenon_webgpu_buffer range = {
        .size = sizeof range,
        .buffer =
            host_buffer(&bench->host, WGPUBufferUsage_Storage | WGPUBufferUsage_CopyDst, bytes)};
    wgpuQueueWriteBuffer(bench->host.queue, range.buffer, 0, tenon_tensor_data(values), bytes);
    check(tenon_webgpu_wrap_buffer(bench->context, &range, TENON_FLOAT32, model->input_info.shape,
                                   4, &model->input.tensor));
    wgpuBufferRelease(range.buffer);
    tenon_tensor_release(values);
}

static WGPUTexture bind_texture(const Bench *bench, WGPUTextureUsage usage, const int64_t *shape,
                                tenon_binding *binding) {
    tenon_webgpu_texture image = {.size = sizeof image,
                                  .texture =
                                      host_texture(&bench->host, WGPUTextureFormat_RGBA8Unorm,
                                                   usage, (uint32_t)shape[3], (uint32_t)shape[2])};
    check(tenon_webgpu_wrap_texture(bench->context, &image, TENON_FLOAT32, shape, 4,
                                    &binding->tensor));
    return image.texture;
}

static tenon_run *record(const Model *model, WGPUCommandEncoder encoder) {
    tenon_run_options options = {.size = sizeof options,
                                 .inputs = &model->input,
                                 .input_count = 1,
                                 .outputs = &model->output,
                                 .output_count = 1,
                                 .keep_on_device = true};
    tenon_run *run = NULL;
    check(tenon_webgpu_record(model->session, encoder, &options, &run));
    return run;
}

static void complete(tenon_run *run) {
    check(tenon_webgpu_submitted(run));
    check(tenon_run_wait(run));
    tenon_run_release(run);
}

// ---- Measurements

static void time_frames(const Bench *bench, const Model *model) {
    static Samples frames;
    tenon_context_info before = {0};
    for (int turn = 0; turn < 2 * bench->repeats; turn++) {
        before = turn == bench->repeats ? info_of(bench->context) : before;
        double start = now_ms();
        WGPUCommandEncoder encoder = host_encoder(&bench->host);
        tenon_run *run = record(model, encoder);
        host_submit(&bench->host, encoder);
        complete(run);
        add(&frames, now_ms() - start);
    }
    tenon_context_info after = info_of(bench->context);
    printf("upscaler_540p, texture to texture: %.3f ms a frame, %" PRIu64 " bytes up, %" PRIu64
           " bytes down\n",
           median(&frames), after.uploaded_bytes - before.uploaded_bytes,
           after.downloaded_bytes - before.downloaded_bytes);
}

static void measure_upscaler(const Bench *bench) {
    Model model;
    model_open(&model, bench, "upscaler_540p");
    const int64_t *shape = model.input_info.shape;
    WGPUTexture source = bind_texture(
        bench, WGPUTextureUsage_TextureBinding | WGPUTextureUsage_CopyDst, shape, &model.input);
    WGPUTexture target =
        bind_texture(bench, WGPUTextureUsage_StorageBinding | WGPUTextureUsage_CopySrc,
                     (int64_t[]){1, 3, 2 * shape[2], 2 * shape[3]}, &model.output);
    size_t bytes = (size_t)(shape[2] * shape[3]) * TEXEL_BYTES;
    uint8_t *frame = allocate(1, bytes);
    uint8_t *upscaled = allocate(4, bytes);
    for (size_t at = 0; at < bytes; at++) {
        frame[at] = noise(at);
    }
    host_write_texture(&bench->host, source, TEXEL_BYTES, frame);
    time_frames(bench, &model);
    host_read_texture(&bench->host, target, TEXEL_BYTES, upscaled);
    float difference = difference_from_cpu(model.path, shape, frame, upscaled);
    printf("upscaler_540p, largest difference from the CPU provider: %.2f of 255\n", difference);
    require(difference < 1, "the frame is wrong");
    free(frame);
    free(upscaled);
    wgpuTextureRelease(source);
    wgpuTextureRelease(target);
    model_close(&model);
}

// wgpu only lists commands as they are recorded. It checks and encodes them in Finish.
static void measure_recording(const Bench *bench) {
    static Samples recording;
    static Samples finishing;
    static Samples submitting;
    Model model;
    model_open(&model, bench, "resnet50");
    bind_input_buffer(&model, bench);
    for (int turn = 0; turn < 2 * bench->repeats; turn++) {
        WGPUCommandEncoder encoder = host_encoder(&bench->host);
        double start = now_ms();
        tenon_run *run = record(&model, encoder);
        double recorded = now_ms();
        WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
        double finished = now_ms();
        wgpuQueueSubmit(bench->host.queue, 1, &commands);
        add(&submitting, now_ms() - finished);
        add(&finishing, finished - recorded);
        add(&recording, recorded - start);
        wgpuCommandBufferRelease(commands);
        wgpuCommandEncoderRelease(encoder);
        complete(run);
    }
    printf("resnet50, on the host's thread: %.3f ms to record, %.3f ms in the host's Finish, "
           "%.3f ms in its Submit\n",
           median(&recording), median(&finishing), median(&submitting));
    model_close(&model);
}

static void stamp(WGPUCommandEncoder encoder, WGPUQuerySet queries, uint32_t index) {
    WGPUPassTimestampWrites writes = {NULL, queries, WGPU_QUERY_SET_INDEX_UNDEFINED, index};
    WGPUComputePassEncoder pass = wgpuCommandEncoderBeginComputePass(
        encoder, &(WGPUComputePassDescriptor){.timestampWrites = &writes});
    wgpuComputePassEncoderEnd(pass);
    wgpuComputePassEncoderRelease(pass);
}

// Between timestamps of the host's own, on either side of a recorded run.
static double gpu_ms(const Host *host, const Model *model) {
    uint64_t ticks[2];
    WGPUQuerySet queries = wgpuDeviceCreateQuerySet(
        host->device, &(WGPUQuerySetDescriptor){.type = WGPUQueryType_Timestamp, .count = 2});
    WGPUBuffer resolved =
        host_buffer(host, WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc, sizeof ticks);
    WGPUCommandEncoder encoder = host_encoder(host);
    stamp(encoder, queries, 0);
    tenon_run *run = record(model, encoder);
    stamp(encoder, queries, 1);
    wgpuCommandEncoderResolveQuerySet(encoder, queries, 0, 2, resolved, 0);
    host_submit(host, encoder);
    complete(run);
    host_read_buffer(host, resolved, 0, ticks, sizeof ticks);
    wgpuBufferRelease(resolved);
    wgpuQuerySetRelease(queries);
    return (double)(ticks[1] - ticks[0]) * wgpuQueueGetTimestampPeriod(host->queue) / NS_PER_MS;
}

static void add_kernel_times(void *samples, const tenon_profile *profile) {
    uint64_t sum = 0;
    for (size_t index = 0; index < tenon_profile_count(profile); index++) {
        const tenon_profile_record *kernel = tenon_profile_get(profile, index);
        sum += kernel->end_ns - kernel->start_ns;
    }
    add(samples, (double)sum / NS_PER_MS);
}

static void measure_profile(const Bench *bench) {
    static Samples unprofiled;
    static Samples kernels;
    Model model;
    model_open(&model, bench, "resnet50_b32");
    bind_input_buffer(&model, bench);
    for (int turn = 0; turn < 2 * bench->repeats; turn++) {
        check(tenon_session_set_profiler(model.session, NULL, NULL));
        add(&unprofiled, gpu_ms(&bench->host, &model));
        check(tenon_session_set_profiler(model.session, add_kernel_times, &kernels));
        gpu_ms(&bench->host, &model);
    }
    double whole = median(&unprofiled);
    double sum = median(&kernels);
    printf("resnet50_b32: kernel times add up to %.3f ms, an unprofiled run takes %.3f ms of GPU "
           "time (%+.1f%%)\n",
           sum, whole, 100 * (sum / whole - 1));
    report_memory("with resnet50_b32 on the imported context");
    model_close(&model);
}

// From host memory to host memory, so that it takes every kind of buffer.
static void run_once(const Bench *bench, const char *moment) {
    Model model;
    model_open(&model, bench, "resnet50_b32");
    check(tenon_tensor_create(TENON_FLOAT32, model.input_info.shape, 4, &model.input.tensor));
    check(tenon_session_run(model.session, &model.input, 1, &model.output, 1));
    report_memory(moment);
    model_close(&model);
}

// wgpu keeps an empty block of each kind of memory that has been used, whoever used it. So the fair
// baseline is a host that has uploaded, copied and read back something of its own.
static void exercise_host(const Host *host) {
    static uint8_t bytes[HOSTS_OWN_BYTES];
    for (int turn = 0; turn < HOSTS_OWN_TURNS; turn++) {
        WGPUBuffer buffer = host_buffer(
            host, WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst,
            sizeof bytes);
        wgpuQueueWriteBuffer(host->queue, buffer, 0, bytes, sizeof bytes);
        host_read_buffer(host, buffer, 0, bytes, sizeof bytes);
        wgpuBufferRelease(buffer);
    }
    host_wait(host);
}

static void import_host(Bench *bench) {
    tenon_webgpu_device handles = host_handles(&bench->host);
    check(tenon_webgpu_import(&handles, NULL, &bench->context));
}

static void measure_imported_contexts(Bench *bench) {
    import_host(bench);
    printf("device: %s\n", info_of(bench->context).device);
    measure_upscaler(bench);
    measure_recording(bench);
    measure_profile(bench);
    tenon_context_release(bench->context);
    report_memory("after the imported context's last release");
    exercise_host(&bench->host);
    report_memory("after more work of the host's own");

    import_host(bench);
    run_once(bench, "with resnet50_b32 on a second imported context");
    tenon_context_release(bench->context);
    report_memory("after the second one's last release");
}

int main(int count, char **arguments) {
    long repeats = count > 2 ? strtol(arguments[2], NULL, 10) : DEFAULT_REPEATS;
    require(count > 1 && repeats > 0 && repeats <= MOST_REPEATS,
            "usage: bench_embedding SUITE [REPEATS]");
    Bench bench = {.suite = arguments[1], .repeats = (int)repeats};
    report_memory("at the start");
    run_once(&bench, "with resnet50_b32 on the default context");
    report_memory("after the default context's last release");

    tenon_webgpu_wishes wishes = {.size = sizeof wishes};
    check(tenon_webgpu_get_wishes(&wishes));
    require(host_open(&bench.host, &wishes), "there is no WebGPU device");
    report_memory("with the host's device alone");
    exercise_host(&bench.host);
    report_memory("after some work of the host's own");
    measure_imported_contexts(&bench);
    host_close(&bench.host);
    report_memory("after the host has closed its device");
    return bench.host.errors > 0;
}
