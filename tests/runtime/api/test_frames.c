// A host's frame loop: preparing for it, and frames that are larger than a binding.
#include "fixture.h"

enum { MANY_ROWS = 100, FRAME_BYTES = sizeof(float) * MANY_ROWS * WIDTH };
static const int64_t FRAME[] = {MANY_ROWS, WIDTH};

static int pipelines_made(void) {
    return spy.created[KIND_ComputePipeline] + spy.created[KIND_RenderPipeline];
}

// ---- Preparing

TEST(once_prepared_for_its_outputs_a_recording_plans_and_compiles_nothing) {
    Job job;
    tenon_run *run = NULL;
    tenon_session *session = open_session(&FOUR_DOUBLINGS);
    tenon_tensor *input = buffer_tensor(1, ANY_USE);
    tenon_tensor *output = texture_tensor(WGPUTextureUsage_StorageBinding);
    job_options(&job, input, output)->only_if_prepared = true;
    WGPUCommandEncoder encoder = host_encoder(&host);
    assert_ok(tenon_session_prepare(session, &job.input, 1, NULL, NULL)); // which shares layers
    assert_status(tenon_webgpu_record(session, encoder, &job.options, &run), TENON_PENDING,
                  "not prepared");
    assert_null(run);
    assert_ok(tenon_session_prepare_run(session, &job.options, NULL, NULL));
    uint64_t plans = session_stats(session).plans_made;
    int pipelines = pipelines_made();
    int objects = spy.created[KIND_Buffer] + spy.created[KIND_BindGroup];
    assert_ok(tenon_webgpu_record(session, encoder, &job.options, &run));
    assert_int_equal(spy.created[KIND_Buffer] + spy.created[KIND_BindGroup], objects);
    assert_int_equal(session_stats(session).plans_made, plans);
    assert_int_equal(pipelines_made(), pipelines);
    host_submit(&host, encoder);
    assert_ok(tenon_webgpu_submitted(run));
    assert_ok(tenon_run_wait(run));
    tenon_run_release(run);
    tenon_tensor_release(input);
    tenon_tensor_release(output);
    tenon_session_release(session);
}

TEST(a_run_that_must_be_prepared_starts_only_then) {
    Job job;
    tenon_run *runs[2];
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = input_tensor(3, ROWS);
    job_options(&job, input, NULL)->only_if_prepared = true;
    job.options.keep_on_device = true;
    assert_status(tenon_run_start(session, &job.options, runs), TENON_PENDING, "not prepared");
    assert_null(runs[0]);
    assert_int_equal(session_stats(session).plans_made + (uint64_t)pipelines_made(), 0);
    assert_ok(tenon_session_prepare_run(session, &job.options, NULL, NULL));
    WGPUCommandEncoder encoder = host_encoder(&host);
    assert_ok(tenon_run_start(session, &job.options, &runs[0]));
    assert_ok(tenon_webgpu_record(session, encoder, &job.options, &runs[1]));
    host_submit(&host, encoder);
    assert_ok(tenon_webgpu_submitted(runs[1]));
    for (int index = 0; index < COUNT(runs); index++) {
        assert_ok(tenon_run_wait(runs[index]));
        assert_true(has_layers_values(tenon_run_output(runs[index], 0), 3));
        tenon_run_release(runs[index]);
    }
    assert_int_equal(session_stats(session).plans_made, 1);
    tenon_tensor_release(input);
    tenon_session_release(session);
}

// ---- One texture as input and output

TEST(a_texture_is_overwritten_only_after_every_provider_has_read_it) {
    float values[ELEMENTS];
    tenon_tensor *tensors[2];
    tenon_session *session = NULL;
    tenon_context *contexts[] = {context, NULL};
    assert_ok(tenon_context_create("cpu", NULL, &contexts[1]));
    assert_ok(try_written_session("beside_float64.onnx",
                                  (tenon_session_options){.contexts = contexts, .context_count = 2},
                                  &session));
    WGPUTextureUsage usage = WGPUTextureUsage_TextureBinding | WGPUTextureUsage_StorageBinding;
    tenon_webgpu_texture image = {
        sizeof image,
        .texture = host_texture(&host, WGPUTextureFormat_R32Float, usage, WIDTH, ROWS)};
    for (int index = 0; index < COUNT(tensors); index++) {
        assert_ok(
            tenon_webgpu_wrap_texture(context, &image, TENON_FLOAT32, SHAPE, 2, &tensors[index]));
    }
    for (size_t at = 0; at < ELEMENTS; at++) {
        values[at] = input_at(1, at);
    }
    assert_ok(tenon_tensor_write(tensors[0], values, sizeof values));
    tenon_binding outputs[] = {{"y", tensors[1]}, {"z", NULL}};
    assert_ok(tenon_session_run(session, &(tenon_binding){"x", tensors[0]}, 1, outputs, 2));
    assert_ok(tenon_tensor_read(tensors[0], values, sizeof values));
    const double *widened = tenon_tensor_data(outputs[1].tensor);
    for (size_t at = 0; at < ELEMENTS; at++) {
        assert_true(values[at] == -input_at(1, at) && widened[at] == input_at(1, at));
    }
    tenon_tensor_release(outputs[1].tensor);
    tenon_tensor_release(tensors[0]);
    tenon_tensor_release(tensors[1]);
    wgpuTextureRelease(image.texture);
    tenon_session_release(session);
    tenon_context_release(contexts[1]);
}

// ---- Frames in pages

static int set_up_small_bindings(void **state) {
    assert_ok(set_up_bare(state));
    open_host(NULL);
    return import_host("webgpu.binding_kib=1");
}

#define PAGED_TEST(test) cmocka_unit_test_setup_teardown(test, set_up_small_bindings, tear_down)

static tenon_tensor *frame_in(WGPUBuffer buffer, uint64_t offset) {
    tenon_tensor *tensor = NULL;
    tenon_webgpu_buffer range = {.size = sizeof range, .buffer = buffer, .offset = offset};
    assert_ok(tenon_webgpu_wrap_buffer(context, &range, TENON_FLOAT32, FRAME, 2, &tensor));
    return tensor;
}

TEST(a_hosts_buffer_may_be_larger_than_a_binding_in_a_recorded_run) {
    enum { OUTPUT_OFFSET = 4096 };
    float values[MANY_ROWS * WIDTH];
    tenon_session *session = open_session(&LAYERS);
    WGPUBuffer buffer = host_buffer(&host, ANY_USE, OUTPUT_OFFSET + FRAME_BYTES);
    tenon_tensor *input = frame_in(buffer, 0);
    tenon_tensor *output = frame_in(buffer, OUTPUT_OFFSET);
    int objects = 0;
    for (int frame = 0; frame < 3; frame++) {
        for (size_t at = 0; at < COUNT(values); at++) {
            values[at] = input_at(frame, at);
        }
        wgpuQueueWriteBuffer(host.queue, buffer, 0, values, sizeof values);
        run_recorded(session, input, output);
        objects = frame ? objects : spy_lasting_objects();
        assert_int_equal(spy_lasting_objects(), objects);
        host_read_buffer(&host, buffer, OUTPUT_OFFSET, values, sizeof values);
        for (size_t at = 0; at < COUNT(values); at++) {
            assert_true(values[at] == layers_at(frame, at));
        }
    }
    tenon_tensor_release(input);
    tenon_tensor_release(output);
    wgpuBufferRelease(buffer);
    tenon_session_release(session);
}

TEST(an_output_that_is_kept_in_pages_can_be_read_but_has_no_one_buffer) {
    tenon_webgpu_buffer buffer = {.size = sizeof buffer};
    tenon_session *session = open_session(&LAYERS);
    for (int is_large = 1; is_large >= 0; is_large--) { // the small one reuses the pages
        tenon_tensor *input = input_tensor(2, is_large ? MANY_ROWS : ROWS);
        tenon_tensor *output = kept_output(session, input);
        assert_true(has_layers_values(output, 2));
        assert_status(tenon_webgpu_get_buffer(output, &buffer),
                      is_large ? TENON_ERROR_UNSUPPORTED : TENON_OK,
                      is_large ? "several buffers" : "");
        tenon_tensor_release(input);
        tenon_tensor_release(output);
    }
    tenon_session_release(session);
}

TEST(a_frame_in_pages_survives_a_lack_of_memory) {
    enum { STRIDE = 3 };
    atomic_int *countdowns[] = {&spy.failing_buffer, &spy.failing_allocation};
    tenon_tensor *input = input_tensor(4, MANY_ROWS);
    tenon_tensor *output = input_tensor(0, MANY_ROWS);
    for (int kind = 0; kind < COUNT(countdowns); kind++) {
        for (int nth = 1, is_cut = 1; is_cut; nth += STRIDE) {
            tenon_session *session = open_session(&LAYERS);
            *countdowns[kind] = nth;
            tenon_status status = run_into(session, input, output);
            is_cut = atomic_exchange(countdowns[kind], 0) == 0;
            assert_true(status == TENON_OK || (is_cut && status == TENON_ERROR_MEMORY));
            assert_true(status != TENON_OK || has_layers_values(output, 4));
            tenon_session_release(session);
        }
    }
    tenon_tensor_release(input);
    tenon_tensor_release(output);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HOSTED_TEST(once_prepared_for_its_outputs_a_recording_plans_and_compiles_nothing),
        HOSTED_TEST(a_run_that_must_be_prepared_starts_only_then),
        HOSTED_TEST(a_texture_is_overwritten_only_after_every_provider_has_read_it),
        PAGED_TEST(a_hosts_buffer_may_be_larger_than_a_binding_in_a_recorded_run),
        PAGED_TEST(an_output_that_is_kept_in_pages_can_be_read_but_has_no_one_buffer),
        PAGED_TEST(a_frame_in_pages_survives_a_lack_of_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
