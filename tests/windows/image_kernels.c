// Has the kernels for every kind of texture and conversion written to a folder. Wrapping a texture
// is what generates them.
//
// Usage: image_kernels webgpu.dump=FOLDER
#include "check.h"
#include "host.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define FORMAT(name) WGPUTextureFormat_##name

enum { SIDE = 8 };

static const WGPUTextureUsage READ = WGPUTextureUsage_TextureBinding;
static const WGPUTextureUsage STORE = WGPUTextureUsage_StorageBinding;
static const WGPUTextureUsage DRAW = WGPUTextureUsage_RenderAttachment;
static const WGPUTextureUsage COPY = WGPUTextureUsage_CopyDst;

static const uint32_t FEATURES[] = {WGPUNativeFeature_TextureFormat16bitNorm,
                                    WGPUNativeFeature_TextureAdapterSpecificFormatFeatures,
                                    WGPUFeatureName_RG11B10UfloatRenderable};
static const WGPUTextureFormat COLOURS[] = {
    FORMAT(R8Unorm),     FORMAT(RG8Unorm),     FORMAT(RGBA8Unorm),   FORMAT(BGRA8Unorm),
    FORMAT(R16Unorm),    FORMAT(RG16Unorm),    FORMAT(R16Uint),      FORMAT(RG16Uint),
    FORMAT(R16Float),    FORMAT(RG16Float),    FORMAT(RGBA16Float),  FORMAT(R32Float),
    FORMAT(RGBA32Float), FORMAT(RGB10A2Unorm), FORMAT(RG11B10Ufloat)};
static const WGPUTextureFormat VIDEOS[][2] = {{FORMAT(R8Unorm), FORMAT(RG8Unorm)},
                                              {FORMAT(R16Uint), FORMAT(RG16Uint)}};

static Host host;
static tenon_context *context;

// The tensor has one channel. It releases the image's chroma.
static void wrap(WGPUTextureFormat format, WGPUTextureUsage usage, tenon_webgpu_texture image,
                 tenon_type type, int64_t side) {
    tenon_tensor *tensor = NULL;
    image.size = sizeof image;
    image.texture = host_texture(&host, format, READ | usage, SIDE, SIDE);
    check(tenon_webgpu_wrap_texture(context, &image, type, (int64_t[]){side, side}, 2, &tensor));
    tenon_tensor_release(tensor);
    wgpuTextureRelease(image.texture);
    if (image.chroma) {
        wgpuTextureRelease(image.chroma);
    }
}

static void wrap_formats(void) {
    const tenon_webgpu_texture plain = {0};
    for (size_t at = 0; at < COUNT(COLOURS); at++) {
        wrap(COLOURS[at], COPY, plain, TENON_FLOAT32, SIDE);
        wrap(COLOURS[at], DRAW, plain, TENON_FLOAT32, SIDE);
        wrap(COLOURS[at], COLOURS[at] == FORMAT(BGRA8Unorm) ? 0 : STORE, plain, TENON_FLOAT32,
             SIDE);
    }
    wrap(FORMAT(Depth32Float), 0, plain, TENON_FLOAT32, SIDE);
    wrap(FORMAT(RGBA8UnormSrgb), DRAW, plain, TENON_FLOAT32, SIDE);
    wrap(FORMAT(RGBA8UnormSrgb), COPY, (tenon_webgpu_texture){.linear = true}, TENON_FLOAT32, SIDE);
}

static void wrap_conversions(void) {
    static const tenon_type types[] = {TENON_FLOAT32, TENON_FLOAT16, TENON_UINT8};
    const WGPUTextureUsage ways[] = {STORE, DRAW, COPY};
    for (int at = 0; at <= TENON_WEBGPU_ANTIALIASED; at++) {
        tenon_webgpu_texture image = {.filter = (tenon_webgpu_filter)at};
        wrap(FORMAT(RGBA8Unorm), ways[at], image, types[at], SIDE / 2);
        for (size_t kind = 0; kind < COUNT(VIDEOS); kind++) {
            image.channels = at == TENON_WEBGPU_ANTIALIASED ? "y" : "r";
            image.chroma =
                host_texture(&host, VIDEOS[kind][1], READ | ways[at], SIDE / 2, SIDE / 2);
            wrap(VIDEOS[kind][0], ways[at], image, TENON_FLOAT32, SIDE + (int64_t)kind);
        }
    }
}

int main(int count, char **arguments) {
    require(count == 2, "usage: image_kernels webgpu.dump=FOLDER");
    tenon_webgpu_wishes wishes = {.size = sizeof wishes};
    check(tenon_webgpu_get_wishes(&wishes));
    wishes.features = FEATURES;
    wishes.feature_count = COUNT(FEATURES);
    require(host_open(&host, &wishes), "there is no WebGPU device");
    tenon_webgpu_device handles = host_handles(&host);
    tenon_context_options options = {.size = sizeof options, .settings = arguments[1]};
    check(tenon_webgpu_import(&handles, &options, &context));
    wrap_formats();
    wrap_conversions();
    tenon_context_release(context);
    host_close(&host);
    return host.errors > 0;
}
