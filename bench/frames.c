// Measures whole frames on a host's device with WebGPU's default limits: what a pixel costs as
// frames grow, and what a loop of recorded video frames creates and costs.
//
// Usage: bench_frames sizes MODEL REPEATS HEIGHT...
//        bench_frames video MODEL FRAMES HEIGHT
//
// MODEL doubles a picture's size, and its input's height and width are named. Frames are 16:9.
#define _POSIX_C_SOURCE 200809L
#include <inttypes.h>

#include "host.h"
#include "support.h"

enum { CHANNELS = 3, SCALE = 2, RGBA_BYTES = 4, TEN_BITS = 1023, NEUTRAL_CHROMA = 128 };
enum { BLACK_LUMA = 16, LUMA_RANGE = 219, FRAMES_IN_FLIGHT = 3 };

static const double MOST_ERROR = 1e-5;
static const float MOST_LEVELS = 1.01F; // a driver may round to either neighbour
static const double SLOW_RECORDING_MS = 0.5;
static const double BYTES_PER_MIB = 1 << 20;

typedef struct Bench {
    const char *model;
    int repeats;
    Host host;
    tenon_context *context;
} Bench;

// A session for one size of frame, and the tensors of its runs.
typedef struct Frame {
    uint32_t width;
    uint32_t height;
    tenon_session *session;
    tenon_binding input;
    tenon_binding output;
    tenon_run_options options;
} Frame;

static uint8_t noise(size_t index) {
    return (uint8_t)((uint32_t)(index * index + index) * 2654435761U >> 24);
}

static tenon_context_info info_of(const Bench *bench) {
    tenon_context_info info = {.size = sizeof info};
    check(tenon_context_get_info(bench->context, &info));
    return info;
}

static double median(double *samples, int count) {
    qsort(samples, (size_t)count, sizeof *samples, ascending);
    return samples[count / 2];
}

// ---- Frames

static void frame_open(Frame *frame, const Bench *bench, const char *height) {
    long rows = strtol(height, NULL, 10);
    require(rows > 0 && rows <= INT16_MAX && rows % 18 == 0, "a height must be a multiple of 18");
    *frame = (Frame){.width = (uint32_t)rows / 9 * 16,
                     .height = (uint32_t)rows,
                     .options = {.size = sizeof frame->options,
                                 .inputs = &frame->input,
                                 .input_count = 1,
                                 .outputs = &frame->output,
                                 .output_count = 1}};
    const tenon_dim dims[] = {{"height", frame->height}, {"width", frame->width}};
    tenon_session_options options = {.size = sizeof options,
                                     .contexts = &bench->context,
                                     .context_count = 1,
                                     .strict = true,
                                     .dims = dims,
                                     .dim_count = 2};
    check(tenon_session_create(bench->model, &options, &frame->session));
}

static void frame_unbind(Frame *frame) {
    tenon_tensor_release(frame->input.tensor);
    tenon_tensor_release(frame->output.tensor);
    frame->input.tensor = frame->output.tensor = NULL;
}

static size_t pixels_of(const Frame *frame) {
    return (size_t)frame->width * frame->height;
}

static tenon_tensor *host_picture(const Frame *frame, int64_t scale) {
    const int64_t shape[] = {1, CHANNELS, scale * frame->height, scale * frame->width};
    tenon_tensor *picture = NULL;
    check(tenon_tensor_create(TENON_FLOAT32, shape, 4, &picture));
    return picture;
}

static tenon_tensor *texture_picture(const Bench *bench, WGPUTexture texture, WGPUTexture chroma) {
    const int64_t shape[] = {1, CHANNELS, wgpuTextureGetHeight(texture),
                             wgpuTextureGetWidth(texture)};
    tenon_webgpu_texture image = {.size = sizeof image, .texture = texture, .chroma = chroma};
    tenon_tensor *picture = NULL;
    check(tenon_webgpu_wrap_texture(bench->context, &image, TENON_FLOAT32, shape, 4, &picture));
    return picture;
}

static WGPUTexture source_texture(const Bench *bench, WGPUTextureFormat format, uint32_t width,
                                  uint32_t height, uint32_t texel_bytes, const uint8_t *texels) {
    WGPUTexture texture =
        host_texture(&bench->host, format,
                     WGPUTextureUsage_TextureBinding | WGPUTextureUsage_CopyDst, width, height);
    host_write_texture(&bench->host, texture, texel_bytes, texels);
    return texture;
}

static WGPUTexture bind_target(const Bench *bench, Frame *frame) {
    WGPUTexture target = host_texture(&bench->host, WGPUTextureFormat_RGB10A2Unorm,
                                      WGPUTextureUsage_RenderAttachment | WGPUTextureUsage_CopySrc,
                                      SCALE * frame->width, SCALE * frame->height);
    frame->output.tensor = texture_picture(bench, target, NULL);
    return target;
}

// Gives how long the recording took.
static double submit_frame(const Bench *bench, const Frame *frame, tenon_run **run) {
    WGPUCommandEncoder encoder = host_encoder(&bench->host);
    double start = now_ms();
    check(tenon_webgpu_record(frame->session, encoder, &frame->options, run));
    double recording = now_ms() - start;
    host_submit(&bench->host, encoder);
    check(tenon_webgpu_submitted(*run));
    return recording;
}

static void finish(tenon_run *run) {
    check(run ? tenon_run_wait(run) : TENON_OK);
    tenon_run_release(run);
}

// ---- Checks against the CPU provider

static tenon_tensor *upscale_on_cpu(const Bench *bench, tenon_tensor *picture) {
    tenon_session *session = NULL;
    tenon_binding output = {0};
    tenon_session_options options = {.size = sizeof options, .providers = "cpu"};
    check(tenon_session_create(bench->model, &options, &session));
    check(tenon_session_run(session, &(tenon_binding){NULL, picture}, 1, &output, 1));
    tenon_session_release(session);
    return output.tensor;
}

static double checked_error(const tenon_tensor *got, const tenon_tensor *expected) {
    const float *ours = tenon_tensor_data(got);
    const float *right = tenon_tensor_data(expected);
    double differences = 0;
    double squares = 0;
    for (size_t at = 0, count = tenon_tensor_count(expected); at < count; at++) {
        differences += (double)(ours[at] - right[at]) * (ours[at] - right[at]);
        squares += (double)right[at] * right[at];
    }
    require(sqrt(differences / squares) <= MOST_ERROR, "the result differs from the CPU's");
    return sqrt(differences / squares);
}

// The largest difference, in the target's 10-bit levels.
static float checked_levels(const Bench *bench, WGPUTexture target, const tenon_tensor *expected) {
    const float *planes = tenon_tensor_data(expected);
    size_t pixels = tenon_tensor_count(expected) / CHANNELS;
    uint32_t *texels = allocate(pixels, sizeof *texels);
    host_read_texture(&bench->host, target, sizeof *texels, texels);
    float largest = 0;
    for (size_t channel = 0; channel < CHANNELS; channel++) {
        for (size_t at = 0; at < pixels; at++) {
            float right = planes[channel * pixels + at];
            right = right < 0 ? 0 : right > 1 ? 1 : right;
            float error = fabsf(right * TEN_BITS - (float)(texels[at] >> 10 * channel & TEN_BITS));
            largest = error <= largest ? largest : error;
        }
    }
    free(texels);
    require(largest <= MOST_LEVELS, "the frame differs from the CPU's");
    return largest;
}

// ---- Sizes

static void run_on_host(const Bench *bench, const Frame *frame) {
    (void)bench;
    tenon_binding output = frame->output;
    check(tenon_session_run(frame->session, &frame->input, 1, &output, 1));
}

static void run_on_textures(const Bench *bench, const Frame *frame) {
    tenon_run *run = NULL;
    submit_frame(bench, frame, &run);
    finish(run);
}

static double median_ms(const Bench *bench, const Frame *frame,
                        void (*run)(const Bench *, const Frame *)) {
    double *times = allocate((size_t)bench->repeats, sizeof *times);
    run(bench, frame);
    for (int turn = 0; turn < bench->repeats; turn++) {
        double start = now_ms();
        run(bench, frame);
        times[turn] = now_ms() - start;
    }
    double middle = median(times, bench->repeats);
    free(times);
    return middle;
}

// `first` keeps the time for a pixel of the first size that is reported.
static void report_time(const Frame *frame, const char *route, double ms, double *first) {
    double per_pixel = ms / (double)pixels_of(frame);
    *first = *first > 0 ? *first : per_pixel;
    printf("%" PRIu32 "p, %s: %.3f ms, %.2f times the first size's time per pixel", frame->height,
           route, ms, per_pixel / *first);
}

static void measure_size(const Bench *bench, const char *height, double first[2]) {
    Frame frame;
    frame_open(&frame, bench, height);
    size_t pixels = pixels_of(&frame);
    uint8_t *texels = allocate(pixels, RGBA_BYTES);
    frame.input.tensor = host_picture(&frame, 1);
    frame.output.tensor = host_picture(&frame, SCALE);
    float *planes = tenon_tensor_data(frame.input.tensor);
    for (size_t at = 0; at < pixels; at++) {
        for (size_t channel = 0; channel < CHANNELS; channel++) {
            uint8_t level = texels[at * RGBA_BYTES + channel] = noise(at * CHANNELS + channel);
            planes[channel * pixels + at] = (float)level / UINT8_MAX;
        }
    }
    tenon_tensor *expected = upscale_on_cpu(bench, frame.input.tensor);
    report_time(&frame, "host to host", median_ms(bench, &frame, run_on_host), &first[0]);
    printf(", relative error %.1e\n", checked_error(frame.output.tensor, expected));
    frame_unbind(&frame);

    WGPUTexture source = source_texture(bench, WGPUTextureFormat_RGBA8Unorm, frame.width,
                                        frame.height, RGBA_BYTES, texels);
    WGPUTexture target = bind_target(bench, &frame);
    frame.input.tensor = texture_picture(bench, source, NULL);
    report_time(&frame, "texture to texture", median_ms(bench, &frame, run_on_textures), &first[1]);
    printf(", off by %.2f of 1023, %.0f MiB at most\n", checked_levels(bench, target, expected),
           (double)info_of(bench).peak_device_bytes / BYTES_PER_MIB);
    frame_unbind(&frame);
    tenon_session_release(frame.session);
    tenon_tensor_release(expected);
    wgpuTextureRelease(source);
    wgpuTextureRelease(target);
    free(texels);
}

// ---- Video

static uint64_t objects_created(const Bench *bench) {
    tenon_context_info info = info_of(bench);
    return info.buffers_created + info.pipelines_created + info.bind_groups_created;
}

// A grey NV12 frame, so that the CPU's input needs no conversion of colours. Gives that input.
static tenon_tensor *bind_video(const Bench *bench, Frame *frame) {
    size_t pixels = pixels_of(frame);
    uint8_t *samples = allocate(pixels, 1);
    tenon_tensor *picture = host_picture(frame, 1);
    float *planes = tenon_tensor_data(picture);
    for (size_t at = 0; at < CHANNELS * pixels; at++) {
        int level = noise(at % pixels) % LUMA_RANGE;
        samples[at % pixels] = (uint8_t)(BLACK_LUMA + level);
        planes[at] = (float)level / LUMA_RANGE;
    }
    WGPUTexture luma =
        source_texture(bench, WGPUTextureFormat_R8Unorm, frame->width, frame->height, 1, samples);
    memset(samples, NEUTRAL_CHROMA, pixels);
    WGPUTexture chroma = source_texture(bench, WGPUTextureFormat_RG8Unorm, frame->width / 2,
                                        frame->height / 2, 2, samples);
    frame->input.tensor = texture_picture(bench, luma, chroma);
    wgpuTextureRelease(luma);
    wgpuTextureRelease(chroma);
    free(samples);
    return picture;
}

static void report_recordings(double *times, int count) {
    int longest = 0;
    int slow = 0;
    for (int turn = 0; turn < count; turn++) {
        longest = times[turn] > times[longest] ? turn : longest;
        slow += times[turn] > SLOW_RECORDING_MS;
    }
    printf("recording: %.3f ms for the first, at most %.3f ms (frame %d), %d over %.1f ms",
           times[0], times[longest], longest + 1, slow, SLOW_RECORDING_MS);
    printf(", median %.3f ms\n", median(times, count));
}

// As a renderer does, it releases each run once submitted, and waits only for an earlier frame.
static void measure_video(const Bench *bench, const char *height) {
    Frame frame;
    frame_open(&frame, bench, height);
    tenon_tensor *picture = bind_video(bench, &frame);
    WGPUTexture target = bind_target(bench, &frame);
    check(tenon_session_prepare_run(frame.session, &frame.options, NULL, NULL));
    frame.options.only_if_prepared = true;

    double *recordings = allocate((size_t)bench->repeats, sizeof *recordings);
    uint64_t objects = objects_created(bench);
    double start = now_ms();
    for (int turn = 0; turn < bench->repeats; turn++) {
        tenon_run *run = NULL;
        recordings[turn] = submit_frame(bench, &frame, &run);
        tenon_run_release(run);
        if (turn % FRAMES_IN_FLIGHT == FRAMES_IN_FLIGHT - 1 || turn == bench->repeats - 1) {
            host_wait(&bench->host);
        }
    }
    printf("%d frames of %" PRIu32 "p from NV12 to rgb10a2unorm: %.3f ms each, %" PRIu64
           " objects created\n",
           bench->repeats, frame.height, (now_ms() - start) / bench->repeats,
           objects_created(bench) - objects);
    report_recordings(recordings, bench->repeats);

    tenon_tensor *expected = upscale_on_cpu(bench, picture);
    printf("the last frame is off by %.2f of 1023\n", checked_levels(bench, target, expected));
    tenon_tensor_release(expected);
    tenon_tensor_release(picture);
    frame_unbind(&frame);
    tenon_session_release(frame.session);
    wgpuTextureRelease(target);
    free(recordings);
}

int main(int count, char **arguments) {
    const char *usage = "usage: bench_frames sizes|video MODEL REPEATS HEIGHT...";
    require(count > 4, usage);
    bool is_video = strcmp(arguments[1], "video") == 0;
    long repeats = strtol(arguments[3], NULL, 10);
    require((is_video || strcmp(arguments[1], "sizes") == 0) && repeats > 1 && repeats <= INT16_MAX,
            usage);
    setvbuf(stdout, NULL, _IOLBF, 0);

    Bench bench = {.model = arguments[2], .repeats = (int)repeats};
    require(host_open(&bench.host, NULL), "there is no WebGPU device");
    tenon_webgpu_device handles = host_handles(&bench.host);
    tenon_context_options options = {.size = sizeof options, .settings = "webgpu.limits=default"};
    check(tenon_webgpu_import(&handles, &options, &bench.context));
    printf("%s on %s\n", bench.model, info_of(&bench).device);
    double first[2] = {0};
    for (int at = 4; at < count; at++) {
        if (is_video) {
            measure_video(&bench, arguments[at]);
        } else {
            measure_size(&bench, arguments[at], first);
        }
    }
    tenon_context_release(bench.context);
    host_close(&bench.host);
    return bench.host.errors > 0;
}
