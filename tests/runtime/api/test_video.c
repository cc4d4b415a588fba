// Recorded frames of video, and frames whose tensors are larger than a binding.
// tests/bindings/test_python_textures.py checks the conversions themselves.
#include "fixture.h"

static const WGPUTextureUsage WAYS_OUT[] = {WGPUTextureUsage_CopyDst,
                                            WGPUTextureUsage_RenderAttachment};

static uint8_t noise(size_t index) {
    return (uint8_t)((uint32_t)(index + 1) * 2654435761U >> 24);
}

static WGPUTexture noisy_texture(WGPUTextureFormat format, uint32_t bytes, WGPUTextureUsage usage,
                                 WGPUExtent3D size) {
    usage |= WGPUTextureUsage_TextureBinding | WGPUTextureUsage_CopyDst | WGPUTextureUsage_CopySrc;
    WGPUTexture texture = wgpuDeviceCreateTexture(
        host.device,
        &(WGPUTextureDescriptor){
            .usage = usage, .size = size, .format = format, .mipLevelCount = 1, .sampleCount = 1});
    size_t total = (size_t)bytes * size.width * size.height * size.depthOrArrayLayers;
    uint8_t *texels = malloc(total);
    for (size_t index = 0; texels && index < total; index++) {
        texels[index] = noise(index);
    }
    wgpuQueueWriteTexture(host.queue, &(WGPUTexelCopyTextureInfo){.texture = texture}, texels,
                          total, &(WGPUTexelCopyBufferLayout){0, bytes * size.width, size.height},
                          &size);
    free(texels);
    return texture;
}

static tenon_webgpu_texture nv12(WGPUTextureUsage usage, WGPUExtent3D size) {
    WGPUExtent3D half = {(size.width + 1) / 2, (size.height + 1) / 2, size.depthOrArrayLayers};
    return (tenon_webgpu_texture){
        .texture = noisy_texture(WGPUTextureFormat_R8Unorm, 1, usage, size),
        .chroma = noisy_texture(WGPUTextureFormat_RG8Unorm, 2, usage, half)};
}

// It takes over the textures.
static tenon_tensor *image_tensor(tenon_webgpu_texture image, tenon_type type,
                                  const int64_t shape[4]) {
    tenon_tensor *tensor = NULL;
    image.size = sizeof image;
    assert_ok(tenon_webgpu_wrap_texture(context, &image, type, shape, 4, &tensor));
    wgpuTextureRelease(image.texture);
    if (image.chroma) {
        wgpuTextureRelease(image.chroma);
    }
    return tensor;
}

static void use_settings(const char *settings) {
    tenon_context_release(context);
    assert_ok(import_host(settings));
}

TEST(frames_from_nv12_to_rgb10a2_create_no_object_after_the_first) {
    static const int64_t shape[] = {1, 3, 36, 64};
    static const WGPUExtent3D size = {64, 36, 1};
    use_settings("webgpu.binding_kib=16");
    tenon_session *session = open_session(&DOUBLING);
    for (int way = 0; way < COUNT(WAYS_OUT); way++) {
        tenon_webgpu_texture screen = {
            .texture = noisy_texture(WGPUTextureFormat_RGB10A2Unorm, 4, WAYS_OUT[way], size)};
        tenon_tensor *input = image_tensor(nv12(0, size), TENON_FLOAT32, shape);
        tenon_tensor *output = image_tensor(screen, TENON_FLOAT32, shape);
        run_recorded(session, input, output);
        int objects = spy_lasting_objects();
        for (int frame = 0; frame < 5; frame++) {
            run_recorded(session, input, output);
        }
        assert_int_equal(spy_lasting_objects(), objects);
        tenon_tensor_release(input);
        tenon_tensor_release(output);
    }
    tenon_session_release(session);
}

enum { BATCH = 2, ROWS_OF_TENSOR = 61, COLUMNS = 23, BYTES = BATCH * 3 * ROWS_OF_TENSOR * COLUMNS };

// Doubles a letterboxed batch of video in place, and reads it again.
static void double_in_place(const char *settings, WGPUTextureUsage way, uint8_t result[BYTES]) {
    use_settings(settings);
    tenon_webgpu_texture video = nv12(way, (WGPUExtent3D){19, 47, BATCH});
    video.fit = TENON_WEBGPU_LETTERBOX;
    video.siting = TENON_WEBGPU_CHROMA_TOP_LEFT;
    video.flip_y = true;
    video.scale[0] = video.scale[1] = video.scale[2] = 127;
    Model model = DOUBLING;
    model.type = TENON_UINT8;
    tenon_session *session = open_session(&model);
    tenon_tensor *frames =
        image_tensor(video, TENON_UINT8, (int64_t[]){BATCH, 3, ROWS_OF_TENSOR, COLUMNS});
    run_recorded(session, frames, frames);
    assert_ok(tenon_tensor_read(frames, result, BYTES));
    tenon_tensor_release(frames);
    tenon_session_release(session);
}

TEST(a_batch_of_video_in_pages_gives_what_a_whole_one_gives) {
    static uint8_t whole[BYTES];
    static uint8_t paged[BYTES];
    for (int way = 0; way < COUNT(WAYS_OUT); way++) {
        double_in_place("", WAYS_OUT[way], whole);
        double_in_place("webgpu.binding_kib=2", WAYS_OUT[way], paged);
        assert_memory_equal(whole, paged, BYTES);
    }
}

TEST(one_tensor_is_refused_as_an_input_and_one_of_several_outputs) {
    tenon_session *session = open_session(&FOUR_DOUBLINGS);
    tenon_binding input = {
        "x", texture_tensor(WGPUTextureUsage_TextureBinding | WGPUTextureUsage_CopyDst)};
    tenon_binding outputs[] = {{"y", input.tensor}, {"d", NULL}};
    assert_status(tenon_session_run(session, &input, 1, outputs, COUNT(outputs)),
                  TENON_ERROR_ARGUMENT, "shares memory");
    tenon_tensor_release(input.tensor);
    tenon_session_release(session);
}

// The full tests take 4K to 8K under default limits, and the short ones a model of that.
TEST(a_frame_is_recorded_into_one_of_twice_its_sides) {
    const char *stride = getenv("TENON_TEST_STRIDE");
    bool is_full = stride && strcmp(stride, "1") == 0;
    size_t width = is_full ? 3840 : 48;
    size_t height = is_full ? 2160 : 27;
    use_settings(is_full ? "" : "webgpu.binding_kib=20");
    const int64_t shape[] = {1, 3, 2 * (int64_t)height, 2 * (int64_t)width};
    WGPUTextureFormat format = WGPUTextureFormat_RGBA8Unorm;
    tenon_webgpu_texture small = {
        .texture =
            noisy_texture(format, 4, 0, (WGPUExtent3D){(uint32_t)width, (uint32_t)height, 1}),
        .filter = TENON_WEBGPU_NEAREST};
    tenon_webgpu_texture large = {
        .texture = host_texture(&host, format, WGPUTextureUsage_CopyDst | WGPUTextureUsage_CopySrc,
                                (uint32_t)shape[3], (uint32_t)shape[2]),
        .scale = {2, 2, 2}};
    tenon_session *session = open_session(&DOUBLING);
    tenon_tensor *input = image_tensor(small, TENON_FLOAT32, shape);
    wgpuTextureAddRef(large.texture);
    tenon_tensor *output = image_tensor(large, TENON_FLOAT32, shape);
    run_recorded(session, input, output);
    uint8_t *texels = calloc(16 * width, height);
    host_read_texture(&host, large.texture, 4, texels);
    size_t wrong = 0;
    for (size_t at = 0; at < 16 * width * height; at++) {
        size_t pixel = at / (16 * width) * width + at / 8 % width;
        wrong += texels[at] != (at % 4 == 3 ? UINT8_MAX : noise(4 * pixel + at % 4));
    }
    free(texels);
    assert_int_equal(wrong, 0);
    wgpuTextureRelease(large.texture);
    tenon_tensor_release(input);
    tenon_tensor_release(output);
    tenon_session_release(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PLAIN_TEST(frames_from_nv12_to_rgb10a2_create_no_object_after_the_first),
        PLAIN_TEST(a_batch_of_video_in_pages_gives_what_a_whole_one_gives),
        PLAIN_TEST(one_tensor_is_refused_as_an_input_and_one_of_several_outputs),
        PLAIN_TEST(a_frame_is_recorded_into_one_of_twice_its_sides)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
