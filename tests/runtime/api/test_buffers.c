// Tensors in the host's buffers, and outputs that stay on the device.
#include "fixture.h"

enum { STEP_BYTES = 256, STEP_FLOATS = STEP_BYTES / sizeof(float), STEPS = 4, GUARD = 0x5A };

// STEPS ranges, of which number `step` holds input_at(step, ...).
static WGPUBuffer stepped_buffer(WGPUBufferUsage usage) {
    float values[STEPS * STEP_FLOATS];
    for (int index = 0; index < COUNT(values); index++) {
        values[index] = input_at(index / STEP_FLOATS, index % STEP_FLOATS);
    }
    WGPUBuffer buffer = host_buffer(&host, usage | WGPUBufferUsage_CopyDst, sizeof values);
    wgpuQueueWriteBuffer(host.queue, buffer, 0, values, sizeof values);
    return buffer;
}

static void assert_no_tensor_crossed(void) {
    assert_int_equal(context_info(context).downloaded_bytes, 0);
    assert_int_equal(context_info(context).staging_bytes, 0);
}

TEST(ranges_change_between_runs_with_no_new_plan_and_no_copy) {
    float values[STEPS * STEP_FLOATS];
    tenon_session *session = open_session(&LAYERS);
    WGPUBuffer inputs = stepped_buffer(WGPUBufferUsage_Storage);
    WGPUBuffer outputs = stepped_buffer(ANY_USE);
    for (int step = 0; step < STEPS; step++) {
        tenon_tensor *input = wrap(inputs, (uint64_t)(STEPS - 1 - step) * STEP_BYTES);
        tenon_tensor *output = wrap(outputs, (uint64_t)step * STEP_BYTES);
        assert_ok(run_into(session, input, output));
        tenon_tensor_release(input);
        tenon_tensor_release(output);
    }
    assert_no_tensor_crossed();
    host_read_buffer(&host, outputs, 0, values, sizeof values);
    for (int index = 0; index < COUNT(values); index++) {
        int step = index / STEP_FLOATS;
        size_t at = index % STEP_FLOATS;
        assert_true(values[index] ==
                    (at < ELEMENTS ? layers_at(STEPS - 1 - step, at) : input_at(step, at)));
    }
    assert_layers_run(session, 1, ROWS);
    assert_int_equal(session_stats(session).plans_made, 1);
    tenon_session_release(session);
    wgpuBufferRelease(inputs);
    wgpuBufferRelease(outputs);
}

TEST(an_input_and_an_output_may_lie_in_one_buffer) {
    const Model *models[] = {&LAYERS, &DOUBLING}; // the second's one kernel binds both
    for (int which = 0; which < COUNT(models); which++) {
        float values[ELEMENTS];
        tenon_session *session = open_session(models[which]);
        WGPUBuffer buffer = stepped_buffer(ANY_USE);
        tenon_tensor *input = wrap(buffer, 2 * STEP_BYTES);
        tenon_tensor *output = wrap(buffer, STEP_BYTES);
        run_recorded(session, input, output);
        host_read_buffer(&host, buffer, STEP_BYTES, values, sizeof values);
        for (size_t at = 0; at < ELEMENTS; at++) {
            assert_true(values[at] == (which ? 2 * input_at(2, at) : layers_at(2, at)));
        }
        tenon_tensor_release(input);
        tenon_tensor_release(output);
        wgpuBufferRelease(buffer);
        tenon_session_release(session);
    }
}

TEST(two_outputs_in_one_buffer_may_depend_on_each_other) {
    static const Model chain = {TENON_FLOAT32,
                                {"x rows 8"},
                                {"w 8 8"},
                                {"MatMul product x w", "Relu hidden product", "MatMul y hidden w"},
                                {"y", "hidden"}};
    tenon_session *session = open_session(&chain);
    WGPUBuffer buffer = stepped_buffer(ANY_USE);
    tenon_binding input = {"x", wrap(buffer, 0)};
    tenon_binding outputs[] = {{"hidden", wrap(buffer, STEP_BYTES)},
                               {"y", wrap(buffer, 2 * STEP_BYTES)}};
    float hidden[ELEMENTS];
    assert_ok(tenon_session_run(session, &input, 1, outputs, 2));
    assert_true(has_layers_values(outputs[1].tensor, 0));
    host_read_buffer(&host, buffer, STEP_BYTES, hidden, sizeof hidden);
    for (size_t at = 0; at < ELEMENTS; at++) {
        float sum = 0;
        for (size_t inner = 0; inner < WIDTH; inner++) {
            sum += input_at(0, at - at % WIDTH + inner) * weight_at(inner * WIDTH + at % WIDTH);
        }
        assert_true(hidden[at] == (sum > 0 ? sum : 0));
    }
    tenon_tensor_release(input.tensor);
    tenon_tensor_release(outputs[0].tensor);
    tenon_tensor_release(outputs[1].tensor);
    wgpuBufferRelease(buffer);
    tenon_session_release(session);
}

TEST(a_shared_buffer_is_refused_if_the_ranges_overlap_or_it_cannot_be_copied) {
    tenon_session *session = open_session(&DOUBLING);
    WGPUBuffer buffer = stepped_buffer(WGPUBufferUsage_Storage);
    tenon_tensor *tensors[] = {wrap(buffer, 0), wrap(buffer, 0), wrap(buffer, STEP_BYTES)};
    assert_status(run_into(session, tensors[0], tensors[0]), TENON_ERROR_ARGUMENT, "shares memory");
    assert_status(run_into(session, tensors[0], tensors[1]), TENON_ERROR_ARGUMENT, "shares memory");
    assert_status(run_into(session, tensors[0], tensors[2]), TENON_ERROR_ARGUMENT, "CopySrc");
    for (int index = 0; index < COUNT(tensors); index++) {
        tenon_tensor_release(tensors[index]);
    }
    wgpuBufferRelease(buffer);
    tenon_session_release(session);
}

TEST(ranges_may_not_overlap_even_if_no_layer_has_both) {
    tenon_session *session = open_session(&FOUR_DOUBLINGS);
    WGPUBuffer buffer = stepped_buffer(ANY_USE);
    tenon_binding input = {"x", wrap(buffer, 0)};
    tenon_binding output = {"d", wrap(buffer, 0)};
    assert_status(tenon_session_run(session, &input, 1, &output, 1), TENON_ERROR_ARGUMENT,
                  "shares memory");
    tenon_tensor_release(input.tensor);
    tenon_tensor_release(output.tensor);
    wgpuBufferRelease(buffer);
    tenon_session_release(session);
}

// The input's buffer ends where the tensor's last word does, and the output's goes on.
static void assert_copies_exactly(tenon_session *session, tenon_type type, int64_t count) {
    uint8_t source[STEP_BYTES];
    uint8_t target[STEP_BYTES];
    size_t bytes = (size_t)(count * tenon_type_bits(type) / 8);
    size_t words = (bytes + 3) / 4 * 4;
    for (size_t at = 0; at < STEP_BYTES; at++) {
        source[at] = (uint8_t)(at % 50 + 1);
        target[at] = GUARD;
    }
    tenon_tensor *tensors[2];
    WGPUBuffer buffers[] = {host_buffer(&host, ANY_USE, words),
                            host_buffer(&host, ANY_USE, STEP_BYTES)};
    wgpuQueueWriteBuffer(host.queue, buffers[0], 0, source, words);
    wgpuQueueWriteBuffer(host.queue, buffers[1], 0, target, STEP_BYTES);
    for (int at = 0; at < 2; at++) {
        tenon_webgpu_buffer range = {.size = sizeof range, .buffer = buffers[at]};
        assert_ok(tenon_webgpu_wrap_buffer(context, &range, type, &count, 1, &tensors[at]));
    }
    assert_ok(run_into(session, tensors[0], tensors[1]));
    host_read_buffer(&host, buffers[1], 0, target, STEP_BYTES);
    assert_memory_equal(source, target, bytes);
    for (size_t at = words; at < STEP_BYTES; at++) {
        assert_int_equal(target[at], GUARD);
    }
    for (int at = 0; at < 2; at++) {
        tenon_tensor_release(tensors[at]);
        wgpuBufferRelease(buffers[at]);
    }
}

TEST(a_tensor_of_any_size_stays_within_its_words) {
    static const tenon_type types[] = {TENON_FLOAT32, TENON_FLOAT16, TENON_UINT8, TENON_INT64};
    static const int64_t counts[] = {0, 1, 2, 3, 4, 5, 8, 12, 18};
    for (int type = 0; type < COUNT(types); type++) {
        Model model = identity_model(types[type]);
        tenon_session *session = open_session(&model);
        for (int count = 0; count < COUNT(counts); count++) {
            assert_copies_exactly(session, types[type], counts[count]);
        }
        tenon_session_release(session);
    }
}

TEST(an_output_stays_on_the_device_feeds_another_session_and_is_read_later) {
    float values[ELEMENTS];
    tenon_session *first = open_session(&LAYERS);
    tenon_session *second = open_session(&DOUBLING);
    tenon_tensor *inputs[] = {buffer_tensor(1, ANY_USE), buffer_tensor(2, ANY_USE)};
    tenon_tensor *middle = kept_output(first, inputs[0]);
    tenon_tensor *other = kept_output(first, inputs[1]);
    tenon_session_release(first);
    tenon_tensor *last = kept_output(second, middle);
    tenon_session_release(second);
    assert_null(tenon_tensor_data(last));
    assert_ptr_equal(tenon_tensor_context(last), context);
    assert_no_tensor_crossed();

    assert_true(has_layers_values(middle, 1) && has_layers_values(other, 2));
    tenon_webgpu_buffer range = {.size = sizeof range};
    assert_ok(tenon_webgpu_get_buffer(last, &range));
    assert_int_equal(range.bytes, sizeof values);
    host_read_buffer(&host, range.buffer, range.offset, values, sizeof values);
    for (size_t at = 0; at < ELEMENTS; at++) {
        assert_true(values[at] == 2 * layers_at(1, at));
    }
    tenon_tensor *all[] = {inputs[0], inputs[1], middle, other, last};
    for (int index = 0; index < COUNT(all); index++) {
        tenon_tensor_release(all[index]);
    }
}

TEST(a_session_on_the_cpu_or_on_another_device_takes_the_hosts_buffers) {
    static const char *const providers[] = {"cpu", "webgpu"};
    for (int which = 0; which < COUNT(providers); which++) {
        tenon_session *session =
            open_default_session(&LAYERS, providers[which], (tenon_context_options){0});
        tenon_tensor *input = buffer_tensor(which, ANY_USE);
        tenon_tensor *output = buffer_tensor(0, ANY_USE);
        assert_ok(run_into(session, input, output));
        assert_true(has_layers_values(output, which));
        tenon_tensor_release(input);
        tenon_tensor_release(output);
        tenon_session_release(session);
    }
}

TEST(only_a_tensor_in_a_buffer_has_one_to_give) {
    tenon_webgpu_buffer range = {.size = sizeof range};
    tenon_tensor *on_host = input_tensor(1, ROWS);
    tenon_tensor *in_texture = texture_tensor(WGPUTextureUsage_TextureBinding);
    assert_status(tenon_webgpu_get_buffer(on_host, &range), TENON_ERROR_ARGUMENT,
                  "not on a WebGPU");
    assert_status(tenon_webgpu_get_buffer(in_texture, &range), TENON_ERROR_ARGUMENT, "texture");
    tenon_tensor_release(on_host);
    tenon_tensor_release(in_texture);
}

TEST(a_steady_run_creates_no_buffer_pipeline_or_bind_group) {
    const WGPUTextureUsage read = WGPUTextureUsage_TextureBinding;
    tenon_tensor *inputs[] = {input_tensor(1, ROWS), buffer_tensor(1, ANY_USE),
                              texture_tensor(read)};
    tenon_tensor *outputs[] = {NULL,
                               input_tensor(0, ROWS),
                               buffer_tensor(0, ANY_USE),
                               texture_tensor(WGPUTextureUsage_StorageBinding),
                               texture_tensor(WGPUTextureUsage_RenderAttachment),
                               texture_tensor(WGPUTextureUsage_CopyDst)};
    for (int pair = 0; pair < COUNT(inputs) * COUNT(outputs); pair++) {
        tenon_session *session = open_session(&LAYERS);
        tenon_tensor *input = inputs[pair % COUNT(inputs)];
        tenon_tensor *output = outputs[pair / COUNT(inputs)];
        assert_ok(run_into(session, input, output));
        int objects = spy_lasting_objects();
        for (int turn = 0; turn < 3; turn++) {
            assert_ok(run_into(session, input, output));
            run_recorded(session, input, output);
            tenon_tensor_release(output ? NULL : kept_output(session, input));
        }
        assert_int_equal(spy_lasting_objects(), objects);
        tenon_session_release(session);
    }
    for (int index = 0; index < COUNT(outputs); index++) {
        tenon_tensor_release(index < COUNT(inputs) ? inputs[index] : NULL);
        tenon_tensor_release(outputs[index]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HOSTED_TEST(ranges_change_between_runs_with_no_new_plan_and_no_copy),
        HOSTED_TEST(an_input_and_an_output_may_lie_in_one_buffer),
        HOSTED_TEST(two_outputs_in_one_buffer_may_depend_on_each_other),
        HOSTED_TEST(a_shared_buffer_is_refused_if_the_ranges_overlap_or_it_cannot_be_copied),
        HOSTED_TEST(ranges_may_not_overlap_even_if_no_layer_has_both),
        HOSTED_TEST(a_tensor_of_any_size_stays_within_its_words),
        HOSTED_TEST(an_output_stays_on_the_device_feeds_another_session_and_is_read_later),
        HOSTED_TEST(a_session_on_the_cpu_or_on_another_device_takes_the_hosts_buffers),
        HOSTED_TEST(only_a_tensor_in_a_buffer_has_one_to_give),
        HOSTED_TEST(a_steady_run_creates_no_buffer_pipeline_or_bind_group)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
