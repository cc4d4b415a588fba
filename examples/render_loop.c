// A renderer that draws small frames and has Tenon double them, in its own command buffers. No
// frame leaves the GPU, until the last is checked against the CPU provider and saved.
//
// Usage: render_loop [OUTPUT.png [MODEL.onnx]]
#ifndef __clang_analyzer__
#define STB_IMAGE_WRITE_IMPLEMENTATION
#endif
#include <stb_image_write.h>

#include "check.h"
#include "host.h"
#include "reference.h"

enum { WIDTH = 160, HEIGHT = 90, SCALE = 2, FRAMES = 8, TEXEL_BYTES = 4 };

static const WGPUTextureFormat FORMAT = WGPUTextureFormat_RGBA8Unorm;
static const int64_t SMALL[] = {1, 3, HEIGHT, WIDTH};
static const int64_t LARGE[] = {1, 3, SCALE * HEIGHT, SCALE * WIDTH};

// ---- The renderer, which knows nothing of Tenon

// One triangle covers the frame. Its instance number is the frame's, which turns a wheel.
static const char SCENE[] =
    "struct Corner { @builtin(position) place: vec4f, @location(0) turn: f32 }\n"
    "@vertex fn corner(@builtin(vertex_index) at: u32,\n"
    "                  @builtin(instance_index) frame: u32) -> Corner {\n"
    "    return Corner(vec4f(f32(at % 2) * 4 - 1, f32(at / 2) * 4 - 1, 0, 1), f32(frame) / 10);\n"
    "}\n"
    "@fragment fn pixel(at: Corner) -> @location(0) vec4f {\n"
    "    let point = at.place.xy - vec2f(80, 45);\n"
    "    let angle = atan2(point.y, point.x) + at.turn;\n"
    "    let spokes = saturate(sin(9 * angle + length(point) / 8) * length(point) / 9 + 0.5);\n"
    "    let colour = 0.55 + 0.4 * cos(angle + vec3f(0, 2, 4));\n"
    "    return vec4f(mix(vec3f(0.1), colour, spokes * saturate(42 - length(point))), 1);\n"
    "}\n";

static WGPURenderPipeline create_scene(const Host *host) {
    WGPUShaderSourceWGSL source = {{NULL, WGPUSType_ShaderSourceWGSL}, host_string(SCENE)};
    WGPUShaderModule module = wgpuDeviceCreateShaderModule(
        host->device, &(WGPUShaderModuleDescriptor){.nextInChain = &source.chain});
    WGPUColorTargetState target = {.format = FORMAT, .writeMask = WGPUColorWriteMask_All};
    WGPUFragmentState fragment = {
        .module = module, .entryPoint = host_string("pixel"), .targetCount = 1, .targets = &target};
    WGPURenderPipelineDescriptor descriptor = {
        .vertex = {.module = module, .entryPoint = host_string("corner")},
        .primitive.topology = WGPUPrimitiveTopology_TriangleList,
        .multisample = {.count = 1, .mask = UINT32_MAX},
        .fragment = &fragment};
    WGPURenderPipeline scene = wgpuDeviceCreateRenderPipeline(host->device, &descriptor);
    wgpuShaderModuleRelease(module);
    return scene;
}

static void draw(WGPUCommandEncoder encoder, WGPURenderPipeline scene, WGPUTexture texture,
                 uint32_t frame) {
    WGPURenderPassColorAttachment colour = {.view = wgpuTextureCreateView(texture, NULL),
                                            .depthSlice = WGPU_DEPTH_SLICE_UNDEFINED,
                                            .loadOp = WGPULoadOp_Clear,
                                            .storeOp = WGPUStoreOp_Store};
    WGPURenderPassEncoder pass = wgpuCommandEncoderBeginRenderPass(
        encoder,
        &(WGPURenderPassDescriptor){.colorAttachmentCount = 1, .colorAttachments = &colour});
    wgpuRenderPassEncoderSetPipeline(pass, scene);
    wgpuRenderPassEncoderDraw(pass, 3, 1, 0, frame);
    wgpuRenderPassEncoderEnd(pass);
    wgpuRenderPassEncoderRelease(pass);
    wgpuTextureViewRelease(colour.view);
}

// ---- The upscaler

typedef struct Upscaler {
    tenon_session *session;
    tenon_binding input;
    tenon_binding output;
} Upscaler;

static tenon_run_options frame_options(const Upscaler *upscaler) {
    return (tenon_run_options){.size = sizeof(tenon_run_options),
                               .inputs = &upscaler->input,
                               .input_count = 1,
                               .outputs = &upscaler->output,
                               .output_count = 1,
                               .only_if_prepared = true}; // no frame waits for a compiler
}

static tenon_tensor *wrap(tenon_context *context, WGPUTexture texture, const int64_t shape[4]) {
    tenon_tensor *tensor = NULL;
    tenon_webgpu_texture image = {.size = sizeof image, .texture = texture};
    check(tenon_webgpu_wrap_texture(context, &image, TENON_FLOAT32, shape, 4, &tensor));
    return tensor;
}

static Upscaler upscaler_open(const Host *host, const char *model, WGPUTexture small,
                              WGPUTexture large) {
    tenon_context *context = NULL;
    tenon_webgpu_device device = host_handles(host);
    check(tenon_webgpu_import(&device, NULL, &context));
    Upscaler upscaler = {.input.tensor = wrap(context, small, SMALL),
                         .output.tensor = wrap(context, large, LARGE)};
    tenon_session_options options = {
        .size = sizeof options, .contexts = &context, .context_count = 1};
    check(tenon_session_create(model, &options, &upscaler.session));
    tenon_context_release(context); // the session and the tensors hold it now

    // The kernels are compiled here, and not in the first frame. Any thread could do this.
    tenon_run_options frame = frame_options(&upscaler);
    check(tenon_session_prepare_run(upscaler.session, &frame, NULL, NULL));
    return upscaler;
}

static void upscaler_close(const Upscaler *upscaler) {
    tenon_tensor_release(upscaler->input.tensor);
    tenon_tensor_release(upscaler->output.tensor);
    tenon_session_release(upscaler->session);
}

// ---- The loop

static void render(const Host *host, const Upscaler *upscaler, WGPUTexture small) {
    WGPURenderPipeline scene = create_scene(host);
    tenon_run_options options = frame_options(upscaler);
    for (uint32_t frame = 0; frame < FRAMES; frame++) {
        tenon_run *run = NULL;
        WGPUCommandEncoder encoder = host_encoder(host);
        draw(encoder, scene, small, frame);
        check(tenon_webgpu_record(upscaler->session, encoder, &options, &run));
        // Passes that are added here see the upscaled frame.
        host_submit(host, encoder);
        check(tenon_webgpu_submitted(run));
        tenon_run_release(run);
    }
    wgpuRenderPipelineRelease(scene);
}

static void check_and_save(const Host *host, const char *model, WGPUTexture small,
                           WGPUTexture large, const char *path) {
    static uint8_t frame[HEIGHT * WIDTH * TEXEL_BYTES];
    static uint8_t upscaled[SCALE * SCALE * sizeof frame];
    host_read_texture(host, small, TEXEL_BYTES, frame);
    host_read_texture(host, large, TEXEL_BYTES, upscaled);
    float difference = difference_from_cpu(model, SMALL, frame, upscaled);
    require(difference < 1 && host->errors == 0,
            "the last frame is not what the CPU provider gives");
    require(stbi_write_png(path, SCALE * WIDTH, SCALE * HEIGHT, TEXEL_BYTES, upscaled, 0),
            "the picture cannot be written");
    printf("upscaled %d frames; the last is within %.2f of 255 of the CPU's, and is in %s\n",
           FRAMES, difference, path);
}

int main(int count, char **arguments) {
    const char *path = count > 1 ? arguments[1] : "render_loop.png";
    const char *model = count > 2 ? arguments[2] : TENON_SOURCE_DIR "/demo/upscaler.onnx";
    Host host;
    tenon_webgpu_wishes wishes = {.size = sizeof wishes};
    check(tenon_webgpu_get_wishes(&wishes));
    require(host_open(&host, &wishes), "there is no WebGPU device");
    WGPUTexture small = host_texture(&host, FORMAT,
                                     WGPUTextureUsage_RenderAttachment |
                                         WGPUTextureUsage_TextureBinding | WGPUTextureUsage_CopySrc,
                                     WIDTH, HEIGHT);
    WGPUTexture large =
        host_texture(&host, FORMAT, WGPUTextureUsage_StorageBinding | WGPUTextureUsage_CopySrc,
                     SCALE * WIDTH, SCALE * HEIGHT);
    Upscaler upscaler = upscaler_open(&host, model, small, large);
    render(&host, &upscaler, small);
    upscaler_close(&upscaler);
    check_and_save(&host, model, small, large, path);
    wgpuTextureRelease(small);
    wgpuTextureRelease(large);
    host_close(&host);
    return 0;
}
