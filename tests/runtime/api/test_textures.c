// Textures as inputs and outputs, against values worked out here in double precision.
#include <math.h>

#include "fixture.h"

enum { SIDE_X = 21, SIDE_Y = 18, TEXELS = SIDE_X * SIDE_Y, MOST_ELEMENTS = 4 * 40 * 40 };

typedef struct Format {
    WGPUTextureFormat format;
    uint32_t bytes;
    bool is_srgb;
    bool is_swapped;
    bool is_storable; // with no feature
    double step;      // the error that storing a value of up to 1 may bring
} Format;

static const Format FORMATS[] = {
    {WGPUTextureFormat_RGBA8Unorm, 4, false, false, true, 0.6 / 255},
    {WGPUTextureFormat_RGBA8UnormSrgb, 4, true, false, false, 0.6 / 255},
    {WGPUTextureFormat_BGRA8Unorm, 4, false, true, false, 0.6 / 255},
    {WGPUTextureFormat_BGRA8UnormSrgb, 4, true, true, false, 0.6 / 255},
    {WGPUTextureFormat_RGBA16Float, 8, false, false, true, 1.0 / 2048},
    {WGPUTextureFormat_R32Float, 4, false, false, true, 1e-5}};
static const Format *const RGBA8 = &FORMATS[0];
static const Format *const HALVES = &FORMATS[4];
static const Format *const SINGLE = &FORMATS[5];

// The last is only for storable formats.
static const WGPUTextureUsage WAYS_OUT[] = {
    WGPUTextureUsage_CopyDst, WGPUTextureUsage_RenderAttachment, WGPUTextureUsage_StorageBinding};

// Vulkan lets a driver's sRGB curve be off by half a stored level, which is 0.0045 near white.
static const double SRGB_ERROR = 0.0045;
static const double FLOAT_ERROR = 1e-5;

typedef struct Case {
    const Format *format;
    WGPUTextureUsage way_out;
    tenon_webgpu_texture image;
    int channels;
    int width; // of the tensor; 0 for the rectangle's
    int height;
} Case;

// ---- Texels, as they are stored

typedef union Texels {
    uint8_t bytes[TEXELS * 4];
    uint16_t halves[TEXELS * 4];
    float singles[TEXELS];
} Texels;

static double from_half(uint16_t code) {
    int exponent = code >> 10 & 31;
    double size = exponent ? ldexp(1024 + (code & 1023), exponent - 25) : ldexp(code & 1023, -24);
    return code >> 15 ? -size : size;
}

static double stored(const Format *format, const Texels *texels, int at, int component) {
    if (format == SINGLE) {
        return component == 0 ? texels->singles[at] : component == 3;
    }
    int place = 4 * at + (format->is_swapped && component < 3 ? 2 - component : component);
    return format == HALVES ? from_half(texels->halves[place]) : texels->bytes[place] / 255.0;
}

static unsigned scatter(int index) {
    return (unsigned)(index + 1) * 2654435761U >> 22; // 10 bits
}

static WGPUTexture patterned_texture(const Format *format, WGPUTextureUsage usage, Texels *texels) {
    for (int index = 0; index < 4 * TEXELS; index++) {
        if (format == HALVES) {
            texels->halves[index] = (uint16_t)(0x2C00 + 4 * scatter(index)); // from 1/16 to 1
        } else if (format == SINGLE) {
            texels->singles[index / 4] = (float)scatter(index) / 1024;
        } else {
            texels->bytes[index] = (uint8_t)scatter(index);
        }
    }
    WGPUTexture texture =
        host_texture(&host, format->format,
                     usage | WGPUTextureUsage_CopyDst | WGPUTextureUsage_CopySrc, SIDE_X, SIDE_Y);
    host_write_texture(&host, texture, format->bytes, texels);
    return texture;
}

// ---- What the header promises

static double to_light(double value) {
    return value <= 0.04045 ? value / 12.92 : pow((value + 0.055) / 1.055, 2.4);
}

static double from_light(double light) {
    return light <= 0.0031308 ? light * 12.92 : 1.055 * pow(light, 1 / 2.4) - 0.055;
}

// The share that pixel `from` of `size` has in pixel `to` of `resized`, before shares add up to 1.
static double share(tenon_webgpu_filter filter, int from, int size, int to, int resized) {
    if (filter == TENON_WEBGPU_NEAREST) {
        return 2 * resized * from <= (2 * to + 1) * size &&
               (2 * to + 1) * size < 2 * resized * (from + 1);
    }
    double ratio = (double)size / resized;
    double width = filter == TENON_WEBGPU_ANTIALIASED ? fmax(ratio, 1) : 1;
    return fmax(0, 1 - fabs(from + 0.5 - (to + 0.5) * ratio) / width);
}

typedef struct Plane {
    int width;
    int height;
    double values[MOST_ELEMENTS / 4];
} Plane;

static double resized(const Plane *plane, tenon_webgpu_filter filter, int x, int y, int width,
                      int height) {
    double sum = 0;
    double total = 0;
    for (int at = 0; at < plane->width * plane->height; at++) {
        double weight = share(filter, at % plane->width, plane->width, x, width) *
                        share(filter, at / plane->width, plane->height, y, height);
        sum += weight * plane->values[at];
        total += weight;
    }
    return sum / total;
}

static char letter_of(const Case *test, int channel) {
    return (test->image.channels ? test->image.channels : "rgba")[channel];
}

static double scale_of(const Case *test, int channel) {
    return test->image.scale[channel] != 0 ? test->image.scale[channel] : 1;
}

static int element_of(const Case *test, int channel, int pixel) {
    return test->image.channels_last ? pixel * test->channels + channel
                                     : channel * test->width * test->height + pixel;
}

static Plane area_of(const Case *test) {
    const tenon_webgpu_texture *image = &test->image;
    return (Plane){.width = (int)(image->width ? image->width : SIDE_X - image->x),
                   .height = (int)(image->height ? image->height : SIDE_Y - image->y)};
}

static double texel_channel(const Case *test, const Texels *texels, int at, int channel) {
    double rgba[4];
    for (int component = 0; component < 4; component++) {
        rgba[component] = stored(test->format, texels, at, component);
        if (test->format->is_srgb && test->image.linear && component < 3) {
            rgba[component] = to_light(rgba[component]);
        }
    }
    if (letter_of(test, channel) != 'y') {
        return rgba[strcspn("rgba", (char[]){letter_of(test, channel), 0})];
    }
    return test->format == SINGLE ? rgba[0] : 0.299 * rgba[0] + 0.587 * rgba[1] + 0.114 * rgba[2];
}

// ---- Running a case

static void assert_near(const Case *test, double value, double expected, double error, int at) {
    if (!(fabs(value - expected) <= error)) {
        fail_msg("format %d, usage %d, place %d: %.6f in place of %.6f",
                 (int)(test->format - FORMATS), (int)test->way_out, at, value, expected);
    }
}

// Fills in the tensor's size, and wraps the texture and some host memory with it.
static void make_tensors(Case *test, tenon_type type, tenon_tensor **image, tenon_tensor **dense) {
    test->width = test->width ? test->width : area_of(test).width;
    test->height = test->height ? test->height : area_of(test).height;
    test->image.size = sizeof test->image;
    int64_t first[] = {1, test->channels, test->height, test->width};
    int64_t last[] = {1, test->height, test->width, test->channels};
    const int64_t *shape = test->image.channels_last ? last : first;
    assert_ok(tenon_webgpu_wrap_texture(context, &test->image, type, shape, 4, image));
    assert_ok(tenon_tensor_create(type, shape, 4, dense));
}

// It releases the tensors.
static void pass_through(tenon_tensor *input, tenon_tensor *output, double *values) {
    Model model = identity_model(tenon_tensor_type(input));
    tenon_session *session = open_session(&model);
    run_recorded(session, input, output);
    assert_ok(tenon_tensor_read_doubles(tenon_tensor_data(input) ? input : output, values,
                                        MOST_ELEMENTS));
    tenon_session_release(session);
    tenon_tensor_release(input);
    tenon_tensor_release(output);
}

static void check_input(Case test, tenon_type type, double error) {
    static double values[MOST_ELEMENTS];
    Texels texels;
    tenon_tensor *image = NULL;
    tenon_tensor *dense = NULL;
    test.image.texture = patterned_texture(test.format, WGPUTextureUsage_TextureBinding, &texels);
    make_tensors(&test, type, &image, &dense);
    pass_through(image, dense, values);
    Plane plane = area_of(&test);
    for (int channel = 0; channel < test.channels; channel++) {
        for (int at = 0; at < plane.width * plane.height; at++) {
            int texel = ((int)test.image.y + at / plane.width) * SIDE_X + (int)test.image.x +
                        at % plane.width;
            plane.values[at] = texel_channel(&test, &texels, texel, channel);
        }
        for (int at = 0; at < test.width * test.height; at++) {
            double texel = resized(&plane, test.image.filter, at % test.width, at / test.width,
                                   test.width, test.height);
            assert_near(&test, values[element_of(&test, channel, at)],
                        (texel - test.image.mean[channel]) * scale_of(&test, channel), error, at);
        }
    }
    wgpuTextureRelease(test.image.texture);
}

static void fill(const Case *test, tenon_tensor *dense) {
    for (int index = 0; index < (int)tenon_tensor_count(dense); index++) {
        if (tenon_tensor_type(dense) == TENON_UINT8) {
            ((uint8_t *)tenon_tensor_data(dense))[index] = (uint8_t)scatter(3 * index);
        } else if (tenon_tensor_type(dense) == TENON_FLOAT16) {
            ((uint16_t *)tenon_tensor_data(dense))[index] =
                (uint16_t)(0x2C00 + 4 * scatter(3 * index));
        } else { // for the 8-bit formats, also a little outside what they hold
            double spread = test->format->bytes == 4 && test->format != SINGLE ? 1.2 : 1;
            ((float *)tenon_tensor_data(dense))[index] =
                (float)((scatter(3 * index) / 1024.0 - 0.5) * spread + 0.5);
        }
    }
}

// The plane of the tensor that feeds a component, as texel values. False if none does.
static bool plane_for(const Case *test, const double *values, int component, Plane *plane) {
    for (int channel = 0; channel < test->channels; channel++) {
        char letter = letter_of(test, channel);
        if (letter == "rgba"[component] || (letter == 'y' && component < 3)) {
            for (int at = 0; at < test->width * test->height; at++) {
                plane->values[at] =
                    values[element_of(test, channel, at)] / scale_of(test, channel) +
                    test->image.mean[channel];
            }
            return true;
        }
    }
    return false;
}

static void check_component(const Case *test, const double *values, int component,
                            const Texels *before, const Texels *after) {
    const Format *format = test->format;
    Plane plane = {.width = test->width, .height = test->height};
    Plane area = area_of(test);
    bool is_fed = plane_for(test, values, component, &plane);
    for (int at = 0; at < TEXELS; at++) {
        int x = at % SIDE_X - (int)test->image.x;
        int y = at / SIDE_X - (int)test->image.y;
        double expected = stored(format, before, at, component);
        double error = 0;
        if (x >= 0 && y >= 0 && x < area.width && y < area.height) {
            expected = is_fed ? resized(&plane, test->image.filter, x, y, area.width, area.height)
                              : component == 3;
            expected = format == HALVES || format == SINGLE ? expected : fmin(fmax(expected, 0), 1);
            bool is_curved = format->is_srgb && component < 3;
            expected = is_curved && test->image.linear ? from_light(expected) : expected;
            error =
                format->step +
                (is_curved && test->way_out == WGPUTextureUsage_RenderAttachment ? 0.5 / 255 : 0);
        }
        assert_near(test, stored(format, after, at, component), expected, error, at);
    }
}

static void check_output(Case test, tenon_type type) {
    static double values[MOST_ELEMENTS];
    Texels before;
    Texels after;
    tenon_tensor *image = NULL;
    tenon_tensor *dense = NULL;
    test.image.texture = patterned_texture(test.format, test.way_out, &before);
    make_tensors(&test, type, &image, &dense);
    fill(&test, dense);
    int draws = spy.created[KIND_RenderPassEncoder];
    pass_through(dense, image, values);
    assert_int_equal(spy.created[KIND_RenderPassEncoder] > draws,
                     test.way_out == WGPUTextureUsage_RenderAttachment);
    host_read_texture(&host, test.image.texture, test.format->bytes, &after);
    for (int component = 0; component < (test.format == SINGLE ? 1 : 4); component++) {
        check_component(&test, values, component, &before, &after);
    }
    wgpuTextureRelease(test.image.texture);
}

static void check_every_way_out(Case test, tenon_type type) {
    for (int way = 0; way < COUNT(WAYS_OUT) - !test.format->is_storable; way++) {
        test.way_out = WAYS_OUT[way];
        check_output(test, type);
    }
}

static void check_both_ways(Case test) {
    check_input(test, TENON_FLOAT32, FLOAT_ERROR);
    check_every_way_out(test, TENON_FLOAT32);
}

// ---- The cases

TEST(every_format_is_read_and_is_written_by_every_usage) {
    for (const Format *format = FORMATS; format < FORMATS + COUNT(FORMATS); format++) {
        check_both_ways((Case){format, .channels = format == SINGLE ? 1 : 4});
    }
}

TEST(an_srgb_texture_gives_and_takes_linear_light_on_request) {
    for (const Format *format = FORMATS; format < FORMATS + COUNT(FORMATS); format++) {
        Case test = {format, .image.linear = true, .channels = 4};
        if (format->is_srgb) {
            check_input(test, TENON_FLOAT32, SRGB_ERROR);
            check_every_way_out(test, TENON_FLOAT32);
        }
    }
}

TEST(a_rectangle_is_cropped_and_the_rest_is_left_alone) {
    check_both_ways(
        (Case){RGBA8, .image = {.x = 3, .y = 1, .width = 17, .height = 5}, .channels = 3});
    check_both_ways((Case){HALVES, .image = {.x = 20, .y = 2}, .channels = 3});
}

TEST(each_filter_shrinks_and_enlarges) {
    for (int filter = 0; filter <= TENON_WEBGPU_ANTIALIASED; filter++) {
        tenon_webgpu_texture image = {
            .x = 2, .y = 3, .width = 17, .height = 12, .filter = (tenon_webgpu_filter)filter};
        check_both_ways((Case){SINGLE, 0, image, 1, 5, 7});
        check_both_ways((Case){SINGLE, 0, image, 1, 40, 29});
        check_both_ways((Case){RGBA8, 0, image, 3, 1, 36});
    }
}

TEST(channels_are_picked_ordered_and_laid_out_as_asked) {
    static const char *const orders[] = {"bgr", "argb", "g", "ra", "y"};
    for (int order = 0; order < COUNT(orders); order++) {
        tenon_webgpu_texture image = {.channels = orders[order], .channels_last = order % 2};
        check_both_ways((Case){&FORMATS[2], 0, image, (int)strlen(orders[order]), 0, 0});
    }
    check_both_ways((Case){SINGLE, .image.channels = "y", .channels = 1});
}

TEST(mean_and_scale_belong_to_the_tensors_channels) {
    tenon_webgpu_texture image = {
        .channels = "bgr", .mean = {0.4F, 0.1F, -0.2F}, .scale = {4, 0, 2.5F}};
    check_both_ways((Case){RGBA8, 0, image, 3, 9, 7});
}

TEST(the_tensor_may_hold_halves_or_bytes) {
    Case halves = {RGBA8, .channels = 3, .width = 7, .height = 5};
    Case bytes = {RGBA8, .image = {.channels_last = true, .scale = {255, 255, 255}}, .channels = 3};
    check_input(halves, TENON_FLOAT16, HALVES->step);
    check_every_way_out(halves, TENON_FLOAT16);
    check_input(bytes, TENON_UINT8, FLOAT_ERROR);
    check_every_way_out(bytes, TENON_UINT8);
}

// With bindings of 4 KiB, these tensors lie in up to 4 pages, which end in the middle of rows.
TEST(a_tensor_in_pages_is_read_and_written_as_a_whole_one_is) {
    tenon_context_release(context);
    assert_ok(import_host("webgpu.binding_kib=4"));
    tenon_webgpu_texture crop = {.x = 2, .y = 3, .width = 17, .height = 12};
    check_both_ways((Case){RGBA8, .channels = 4});
    check_both_ways((Case){RGBA8, 0, crop, 3, 27, 39});
    check_both_ways((Case){RGBA8, 0, {.channels_last = true}, 3, 27, 21});
    check_both_ways((Case){RGBA8, 0, {.filter = TENON_WEBGPU_ANTIALIASED}, 3, 19, 40});
    Case bytes = {RGBA8, 0, {.filter = TENON_WEBGPU_NEAREST, .scale = {255, 255, 255}}, 3, 39, 37};
    check_input(bytes, TENON_UINT8, FLOAT_ERROR);
    check_every_way_out(bytes, TENON_UINT8);
}

TEST(one_level_of_one_layer_is_reached_and_no_other) {
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = input_tensor(1, ROWS);
    for (int way = 0; way < COUNT(WAYS_OUT); way++) {
        WGPUTextureDescriptor descriptor = {.usage =
                                                WAYS_OUT[way] | WGPUTextureUsage_TextureBinding,
                                            .size = {2 * WIDTH, 2 * ROWS, 3},
                                            .format = SINGLE->format,
                                            .mipLevelCount = 2,
                                            .sampleCount = 1};
        WGPUTexture texture = wgpuDeviceCreateTexture(host.device, &descriptor);
        for (uint32_t place = 0; place < 6; place++) { // the first is written, and all are read
            float values[ELEMENTS];
            tenon_tensor *tensor = NULL;
            tenon_webgpu_texture image = {sizeof image, texture, .mip_level = 1 - place % 2,
                                          .layer = 2 - place / 2};
            assert_ok(tenon_webgpu_wrap_texture(context, &image, TENON_FLOAT32, SHAPE, 2, &tensor));
            assert_ok(place == 0 ? run_into(session, input, tensor) : TENON_OK);
            assert_ok(tenon_tensor_read(tensor, values, sizeof values));
            for (size_t at = 0; at < ELEMENTS; at++) {
                assert_true(values[at] == (place == 0 ? layers_at(1, at) : 0));
            }
            tenon_tensor_release(tensor);
        }
        wgpuTextureRelease(texture);
    }
    tenon_tensor_release(input);
    tenon_session_release(session);
}

TEST(one_texture_may_be_input_and_output_even_of_the_cpu_provider) {
    tenon_session *sessions[] = {open_session(&LAYERS),
                                 open_default_session(&LAYERS, "cpu", (tenon_context_options){0})};
    WGPUTextureUsage usage = WGPUTextureUsage_TextureBinding | WGPUTextureUsage_StorageBinding |
                             WGPUTextureUsage_CopyDst;
    tenon_webgpu_texture image = {
        .size = sizeof image, .texture = host_texture(&host, SINGLE->format, usage, WIDTH, ROWS)};
    for (int which = 0; which < COUNT(sessions); which++) {
        tenon_tensor *tensors[3] = {input_tensor(which, ROWS)};
        host_write_texture(&host, image.texture, SINGLE->bytes, tenon_tensor_data(tensors[0]));
        assert_ok(tenon_webgpu_wrap_texture(context, &image, TENON_FLOAT32, SHAPE, 2, &tensors[1]));
        assert_ok(tenon_webgpu_wrap_texture(context, &image, TENON_FLOAT32, SHAPE, 2, &tensors[2]));
        assert_ok(run_into(sessions[which], tensors[1], tensors[2]));
        assert_true(has_layers_values(tensors[1], which));
        for (int index = 0; index < COUNT(tensors); index++) {
            tenon_tensor_release(tensors[index]);
        }
        tenon_session_release(sessions[which]);
    }
    wgpuTextureRelease(image.texture);
}

// A byte for each element keeps nothing of y but whether it is positive.
static tenon_tensor *coarse_tensor(void) {
    return texture_tensor_in(RGBA8->format,
                             WGPUTextureUsage_TextureBinding | WGPUTextureUsage_StorageBinding);
}

static void assert_exact_beside_a_texture(tenon_session *session, const char *name, float factor) {
    tenon_binding input = {"x", input_tensor(1, ROWS)};
    tenon_binding outputs[] = {{"y", coarse_tensor()}, {name, NULL}};
    assert_ok(tenon_session_run(session, &input, 1, outputs, COUNT(outputs)));
    const float *values = tenon_tensor_data(outputs[1].tensor);
    float texels[ELEMENTS];
    assert_ok(tenon_tensor_read(outputs[0].tensor, texels, sizeof texels));
    for (size_t index = 0; index < ELEMENTS; index++) {
        assert_float_equal(values[index], factor * input_at(1, index), 0);
        assert_float_equal(texels[index], input_at(1, index) > 0, FLOAT_ERROR);
    }
    tenon_tensor_release(input.tensor);
    tenon_tensor_release(outputs[0].tensor);
    tenon_tensor_release(outputs[1].tensor);
}

TEST(what_a_texture_loses_of_an_output_reaches_no_other) {
    tenon_session *session = open_session(&FOUR_DOUBLINGS);
    tenon_tensor *input = buffer_tensor(1, ANY_USE);
    tenon_tensor *output = coarse_tensor();
    assert_ok(run_into(session, input, NULL)); // this plan's layers take turns
    assert_exact_beside_a_texture(session, "d", 16);
    assert_exact_beside_a_texture(session, "y", 2);
    run_recorded(session, input, output);
    tenon_tensor_release(input);
    tenon_tensor_release(output);
    tenon_session_release(session);
}

TEST(a_description_that_does_not_fit_the_texture_is_refused) {
    const WGPUTextureUsage read = WGPUTextureUsage_TextureBinding;
    WGPUTexture textures[] = {host_texture(&host, RGBA8->format, read, 4, 4),
                              host_texture(&host, WGPUTextureFormat_RG8Sint, read, 4, 4),
                              host_texture(&host, RGBA8->format, WGPUTextureUsage_CopySrc, 4, 4)};
    const struct {
        tenon_webgpu_texture image;
        tenon_type type;
        int64_t shape[4];
        const char *words;
    } cases[] = {
        {{.texture = textures[1]}, TENON_FLOAT32, {1, 2, 4, 4}, "format must be"},
        {{.texture = textures[2]}, TENON_FLOAT32, {1, 3, 4, 4}, "needs the usage"},
        {{.texture = textures[0]}, TENON_INT32, {1, 3, 4, 4}, "not int32"},
        {{.texture = textures[0]}, TENON_FLOAT32, {1, 5, 4, 4}, "1 to 4 channels"},
        {{.texture = textures[0]}, TENON_FLOAT32, {2, 3, 4, 4}, "needs 2 layers"},
        {{.texture = textures[0]}, TENON_FLOAT32, {1, 3, 0, 4}, "1 to 4 channels"},
        {{.texture = textures[0]}, TENON_FLOAT32, {1, 1, 32768, 32768}, "smaller than 4 GiB"},
        {{.texture = textures[0]}, TENON_FLOAT32, {1, 1, 1, 2000000}, "pixels on a side"},
        {{.texture = textures[0], .channels = "rg"}, TENON_FLOAT32, {1, 3, 4, 4}, "3 letters"},
        {{.texture = textures[0], .channels = "rgy"}, TENON_FLOAT32, {1, 3, 4, 4}, "3 letters"},
        {{.texture = textures[0], .x = 1, .width = 4}, TENON_FLOAT32, {1, 3, 4, 4}, "outside"},
        {{.texture = textures[0], .y = 4}, TENON_FLOAT32, {1, 3, 4, 4}, "outside"},
        {{.texture = textures[0], .mip_level = 1}, TENON_FLOAT32, {1, 3, 4, 4}, "no mip level"},
        {{.texture = textures[0], .layer = 1}, TENON_FLOAT32, {1, 3, 4, 4}, "layer 1"}};
    for (int index = 0; index < COUNT(cases); index++) {
        tenon_tensor *tensor = NULL;
        tenon_webgpu_texture image = cases[index].image;
        image.size = sizeof image;
        assert_status(tenon_webgpu_wrap_texture(context, &image, cases[index].type,
                                                cases[index].shape, 4, &tensor),
                      TENON_ERROR_ARGUMENT, cases[index].words);
    }
    for (int index = 0; index < COUNT(textures); index++) {
        wgpuTextureRelease(textures[index]);
    }
}

TEST(a_texture_needs_a_usage_for_the_way_that_it_is_used) {
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *readable = texture_tensor(WGPUTextureUsage_TextureBinding);
    tenon_tensor *writable = texture_tensor(WGPUTextureUsage_StorageBinding);
    tenon_tensor *input = input_tensor(1, ROWS);
    assert_status(run_into(session, writable, NULL), TENON_ERROR_ARGUMENT, "TextureBinding");
    assert_status(run_into(session, input, readable), TENON_ERROR_ARGUMENT, "StorageBinding");
    assert_ok(run_into(session, readable, writable));
    tenon_tensor_release(readable);
    tenon_tensor_release(writable);
    tenon_tensor_release(input);
    tenon_session_release(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PLAIN_TEST(every_format_is_read_and_is_written_by_every_usage),
        PLAIN_TEST(an_srgb_texture_gives_and_takes_linear_light_on_request),
        PLAIN_TEST(a_rectangle_is_cropped_and_the_rest_is_left_alone),
        PLAIN_TEST(each_filter_shrinks_and_enlarges),
        PLAIN_TEST(channels_are_picked_ordered_and_laid_out_as_asked),
        PLAIN_TEST(mean_and_scale_belong_to_the_tensors_channels),
        PLAIN_TEST(the_tensor_may_hold_halves_or_bytes),
        PLAIN_TEST(a_tensor_in_pages_is_read_and_written_as_a_whole_one_is),
        PLAIN_TEST(one_level_of_one_layer_is_reached_and_no_other),
        PLAIN_TEST(one_texture_may_be_input_and_output_even_of_the_cpu_provider),
        PLAIN_TEST(what_a_texture_loses_of_an_output_reaches_no_other),
        PLAIN_TEST(a_description_that_does_not_fit_the_texture_is_refused),
        PLAIN_TEST(a_texture_needs_a_usage_for_the_way_that_it_is_used)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
