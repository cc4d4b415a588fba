// Whatever goes wrong, the host gets a status: no abort, no hang, no leak, no call of its handlers.
#include "fixture.h"

#define STEP(call)                                                                                 \
    do {                                                                                           \
        tenon_status stepped = (call);                                                             \
        if (stepped != TENON_OK) {                                                                 \
            return stepped;                                                                        \
        }                                                                                          \
    } while (0)

// ---- A whole use of Tenon, which may be cut short at any point

typedef struct Story {
    WGPUBuffer buffer;
    WGPUTexture texture;
    tenon_session *session;
    tenon_tensor *on_host;
    tenon_tensor *in_buffer;
    tenon_tensor *in_texture;
    tenon_run *runs[2];
    WGPUCommandEncoder encoder;
} Story;

static void ignore_profile(void *user, const tenon_profile *profile) {
    (void)user;
    (void)profile;
}

static tenon_status wrap_all(Story *story) {
    static float values[ELEMENTS];
    tenon_webgpu_texture image = {.size = sizeof image, .texture = story->texture};
    for (size_t index = 0; index < ELEMENTS; index++) {
        values[index] = input_at(1, index);
    }
    STEP(tenon_tensor_wrap(TENON_FLOAT32, SHAPE, 2, values, &story->on_host));
    STEP(try_wrap(story->buffer, 0, &story->in_buffer));
    return tenon_webgpu_wrap_texture(context, &image, TENON_FLOAT32, SHAPE, 2, &story->in_texture);
}

static tenon_status run_all(Story *story) {
    Job job;
    float values[ELEMENTS];
    STEP(run_into(story->session, story->on_host, story->in_texture));
    STEP(tenon_tensor_read(story->in_texture, values, sizeof values));
    assert_true(values[ELEMENTS - 1] == layers_at(1, ELEMENTS - 1));
    STEP(tenon_session_set_profiler(story->session, ignore_profile, NULL));
    STEP(tenon_run_start(story->session, job_options(&job, story->in_buffer, NULL),
                         &story->runs[0]));
    STEP(poll_to_the_end(story->runs[0]));
    assert_true(has_layers_values(tenon_run_output(story->runs[0], 0), 2));
    return tenon_webgpu_record(story->session, story->encoder,
                               job_options(&job, story->on_host, story->in_buffer),
                               &story->runs[1]);
}

static tenon_status tell(Story *story) {
    STEP(context ? TENON_OK : import_host(NULL));
    STEP(try_session(&LAYERS, (tenon_session_options){.contexts = &context, .context_count = 1},
                     &story->session));
    STEP(wrap_all(story));
    return run_all(story);
}

// Sets the countdown to `point`. False if the story ended before it ran out.
static bool is_cut_short(atomic_int *countdown, int point, tenon_status *status) {
    Story story = {.buffer = input_buffer(2, ANY_USE),
                   .texture = host_texture(
                       &host, WGPUTextureFormat_R32Float,
                       WGPUTextureUsage_TextureBinding | WGPUTextureUsage_CopyDst, WIDTH, ROWS),
                   .encoder = host_encoder(&host)};
    *countdown = point;
    *status = tell(&story);
    bool is_cut = atomic_exchange(countdown, 0) == 0;
    tenon_run_release(story.runs[0]);
    tenon_run_release(story.runs[1]);
    tenon_tensor_release(story.on_host);
    tenon_tensor_release(story.in_buffer);
    tenon_tensor_release(story.in_texture);
    tenon_session_release(story.session);
    wgpuCommandEncoderRelease(story.encoder);
    wgpuBufferRelease(story.buffer);
    wgpuTextureRelease(story.texture);
    return is_cut;
}

static void fail_at_every_point(atomic_int *countdown, int least_points) {
    tenon_status status = TENON_OK;
    int point = 1;
    assert_nothing_is_left();
    for (; is_cut_short(countdown, point, &status); point++) {
        // Some failures only make a cache or a message poorer.
        bool is_refusal =
            countdown == &spy.failing_call &&
            (status == TENON_ERROR_DEVICE || strstr(tenon_last_error(), "texture cannot be used"));
        if (status != TENON_OK && !is_refusal) {
            assert_status(status, TENON_ERROR_MEMORY, "");
        }
        assert_nothing_is_left();
    }
    assert_ok(status);
    assert_true(point > least_points);
}

TEST(host_memory_running_out_at_any_allocation_is_an_error) {
    fail_at_every_point(&spy.failing_allocation, 100);
}

TEST(device_memory_running_out_at_any_buffer_is_an_error) {
    fail_at_every_point(&spy.failing_buffer, 10);
}

TEST(the_device_refusing_any_call_is_an_error) {
    spy.expects_refusals = true;
    fail_at_every_point(&spy.failing_call, 50);
}

TEST(a_session_works_again_once_memory_is_back) {
    atomic_int *countdowns[] = {&spy.failing_buffer, &spy.failing_allocation};
    tenon_tensor *input = input_tensor(1, ROWS);
    for (int kind = 0; kind < COUNT(countdowns); kind++) {
        bool is_cut = true;
        for (int point = 1; is_cut; point++) {
            tenon_session *session = open_session(&LAYERS);
            *countdowns[kind] = point;
            tenon_status status = run_into(session, input, NULL);
            is_cut = atomic_exchange(countdowns[kind], 0) == 0;
            assert_true(status == TENON_OK || (is_cut && status == TENON_ERROR_MEMORY));
            assert_layers_run(session, point, ROWS);
            tenon_session_release(session);
        }
    }
    tenon_tensor_release(input);
}

TEST(layers_that_take_turns_are_recorded_also_after_memory_ran_out) {
    tenon_tensor *input = input_tensor(1, ROWS);
    bool is_cut = true;
    for (int point = 1; is_cut; point++) {
        tenon_session *session = open_session(&REPEATED);
        tenon_tensor *output = input_tensor(0, ROWS);
        spy.failing_allocation = point;
        tenon_status status = run_into(session, input, NULL);
        is_cut = atomic_exchange(&spy.failing_allocation, 0) == 0;
        assert_true(status == TENON_OK || (is_cut && status == TENON_ERROR_MEMORY));
        run_recorded(session, input, output);
        assert_true(has_layers_values(output, 1));
        tenon_tensor_release(output);
        tenon_session_release(session);
    }
    tenon_tensor_release(input);
}

TEST(a_recorded_run_delivers_its_output_even_if_reporting_its_submit_failed) {
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = input_tensor(1, ROWS);
    tenon_tensor *output = input_tensor(0, ROWS);
    WGPUCommandEncoder encoder = host_encoder(&host);
    tenon_run *run = record(session, encoder, input, output);
    host_submit(&host, encoder);
    spy.failing_allocation = 1;
    assert_status(tenon_webgpu_submitted(run), TENON_ERROR_MEMORY, "");
    assert_ok(tenon_run_wait(run));
    assert_true(has_layers_values(output, 1));
    tenon_run_release(run);
    tenon_tensor_release(input);
    tenon_tensor_release(output);
    tenon_session_release(session);
}

TEST(a_default_context_that_runs_out_of_memory_leaks_nothing) {
    tenon_status status = TENON_ERROR_MEMORY;
    for (int point = 1; status == TENON_ERROR_MEMORY; point++) {
        spy.failing_allocation = point;
        status = tenon_context_default("webgpu", NULL, &context);
        assert_nothing_is_left();
    }
    assert_ok(status);
}

// ---- Lost devices

TEST(a_device_destroyed_at_any_step_is_reported_as_lost) {
    tenon_webgpu_wishes wishes = {.size = sizeof wishes};
    tenon_status status = TENON_OK;
    int losses = 0;
    spy.expects_refusals = true;
    assert_ok(tenon_webgpu_get_wishes(&wishes));
    open_host(&wishes);
    for (int point = 1; is_cut_short(&spy.losing_step, point, &status); point++) {
        if (status != TENON_OK) { // a recorded run that was never submitted need not notice
            assert_status(status, TENON_ERROR_DEVICE, "device was lost");
            losses++;
        }
        assert_nothing_is_left();
        close_host();
        open_host(&wishes);
    }
    assert_ok(status);
    assert_true(losses > 30);
}

TEST(every_call_on_a_destroyed_device_is_an_error) {
    Job job;
    float values[ELEMENTS];
    tenon_run *run = NULL;
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = buffer_tensor(1, ANY_USE);
    tenon_tensor *output = buffer_tensor(0, ANY_USE);
    WGPUCommandEncoder encoder = host_encoder(&host);
    assert_ok(run_into(session, input, output));
    wgpuDeviceDestroy(host.device);
    assert_status(tenon_webgpu_record(session, encoder, job_options(&job, input, output), &run),
                  TENON_ERROR_DEVICE, "device was lost");
    assert_status(run_into(session, input, output), TENON_ERROR_DEVICE, "device was lost");
    assert_status(tenon_tensor_read(output, values, sizeof values), TENON_ERROR_DEVICE,
                  "device was lost");
    wgpuCommandEncoderRelease(encoder);
    tenon_tensor_release(input);
    tenon_tensor_release(output);
    tenon_session_release(session);
}

TEST(a_steady_run_notices_a_destroyed_device) {
    spy.expects_refusals = true;
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = buffer_tensor(1, ANY_USE);
    tenon_tensor *output = buffer_tensor(0, ANY_USE);
    assert_ok(run_into(session, input, output));
    wgpuDeviceDestroy(host.device);
    assert_status(run_into(session, input, output), TENON_ERROR_DEVICE, "device was lost");
    tenon_tensor_release(input);
    tenon_tensor_release(output);
    tenon_session_release(session);
}

TEST(polling_ends_when_a_lost_device_never_signals) {
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = buffer_tensor(1, ANY_USE);
    tenon_tensor *output = buffer_tensor(0, ANY_USE);
    spy.holds_fences = true;
    tenon_run *runs[] = {start(session, input, output), start(session, input, output)};
    wgpuDeviceDestroy(host.device);
    assert_status(poll_to_the_end(runs[0]), TENON_ERROR_DEVICE, "device was lost");
    assert_status(tenon_run_wait(runs[1]), TENON_ERROR_DEVICE, "device was lost");
    tenon_run_release(runs[0]);
    tenon_run_release(runs[1]);
    tenon_tensor_release(input);
    tenon_tensor_release(output);
    tenon_session_release(session);
}

TEST(a_device_destroyed_after_the_hosts_submit_fails_the_recorded_run) {
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = input_tensor(1, ROWS);
    WGPUCommandEncoder encoder = host_encoder(&host);
    tenon_run *run = record(session, encoder, input, NULL);
    spy.expects_refusals = true;
    host_submit(&host, encoder);
    host_wait(&host);
    wgpuDeviceDestroy(host.device);
    assert_status(tenon_webgpu_submitted(run), TENON_ERROR_DEVICE, "device was lost");
    assert_status(tenon_run_wait(run), TENON_ERROR_DEVICE, "device was lost");
    tenon_run_release(run);
    tenon_tensor_release(input);
    tenon_session_release(session);
}

TEST(a_later_session_gets_a_new_default_context_in_place_of_a_lost_one) {
    tenon_context_options options = {.settings = WITH_HANDLES.settings, .keep_alive = true};
    tenon_session *first = open_default_session(&LAYERS, "webgpu", options);
    tenon_tensor *input = input_tensor(1, ROWS);
    tenon_webgpu_device handles = {.size = sizeof handles};
    assert_ok(tenon_webgpu_get_device(tenon_session_context(first, 0), &handles));
    wgpuInstanceAddRef(handles.instance);
    wgpuDeviceDestroy(handles.device);
    assert_status(run_into(first, input, NULL), TENON_ERROR_DEVICE, "device was lost");
    tenon_session *second = open_default_session(&LAYERS, "webgpu", options);
    assert_layers_run(second, 1, ROWS);
    tenon_session_release(first);
    assert_int_equal(objects_alive(handles.instance), 0);
    wgpuInstanceRelease(handles.instance);
    tenon_session_release(second);
    tenon_tensor_release(input);
    tenon_release_kept_contexts();
}

// ---- Buffers that will not do

TEST(a_buffer_that_is_small_misaligned_or_not_storage_is_refused) {
    tenon_tensor *tensor = NULL;
    WGPUBuffer buffer = host_buffer(&host, ANY_USE, 512 + TENSOR_BYTES - 4);
    WGPUBuffer vertices = host_buffer(&host, WGPUBufferUsage_Vertex, TENSOR_BYTES);
    assert_status(try_wrap(buffer, 512, &tensor), TENON_ERROR_ARGUMENT, "too small");
    assert_status(try_wrap(buffer, 4, &tensor), TENON_ERROR_ARGUMENT, "must be a multiple of");
    assert_status(try_wrap(buffer, 1024, &tensor), TENON_ERROR_ARGUMENT, "past the end");
    assert_status(try_wrap(vertices, 0, &tensor), TENON_ERROR_ARGUMENT, "lacks the usage Storage");
    assert_status(try_wrap(NULL, 0, &tensor), TENON_ERROR_ARGUMENT, "buffer");
    tenon_webgpu_buffer range = {.size = sizeof range, .buffer = buffer, .bytes = TENSOR_BYTES - 4};
    assert_status(tenon_webgpu_wrap_buffer(context, &range, TENON_FLOAT32, SHAPE, 2, &tensor),
                  TENON_ERROR_ARGUMENT, "too small");
    assert_null(tensor);
    wgpuBufferRelease(buffer);
    wgpuBufferRelease(vertices);
}

TEST(a_copy_needs_the_usage_for_it) {
    float values[ELEMENTS];
    tenon_session *session = open_default_session(&LAYERS, "cpu", (tenon_context_options){0});
    tenon_tensor *on_host = input_tensor(1, ROWS);
    tenon_tensor *storage = buffer_tensor(1, WGPUBufferUsage_Storage);
    assert_status(tenon_tensor_read(storage, values, sizeof values), TENON_ERROR_ARGUMENT,
                  "CopySrc");
    assert_status(run_into(session, storage, on_host), TENON_ERROR_ARGUMENT, "CopySrc");
    assert_status(run_into(session, on_host, storage), TENON_ERROR_ARGUMENT, "CopyDst");
    tenon_tensor_release(storage);
    tenon_tensor_release(on_host);
    tenon_session_release(session);
}

TEST(a_buffer_that_the_device_refused_to_make_is_an_error) {
    float values[ELEMENTS];
    spy.expects_refusals = true;
    WGPUBuffer buffer = host_buffer(&host, ANY_USE | WGPUBufferUsage_MapRead, TENSOR_BYTES);
    assert_int_equal(atomic_exchange(&host.errors, 0), 1);
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = wrap(buffer, 0);
    assert_status(run_into(session, input, NULL), TENON_ERROR_DEVICE, "invalid");
    assert_status(tenon_tensor_read(input, values, sizeof values), TENON_ERROR_DEVICE, "invalid");
    assert_layers_run(session, 1, ROWS);
    tenon_tensor_release(input);
    tenon_session_release(session);
    wgpuBufferRelease(buffer);
}

// Nothing may reach a submit, ours or the host's, since wgpu-native would abort there.
static void assert_is_refused_everywhere(tenon_session *session, tenon_tensor *tensor,
                                         const char *words) {
    Job job;
    float values[ELEMENTS] = {0};
    tenon_run *run = NULL;
    tenon_tensor *good = input_tensor(1, ROWS);
    WGPUCommandEncoder encoder = host_encoder(&host);
    assert_status(run_into(session, tensor, NULL), TENON_ERROR_DEVICE, words);
    assert_status(run_into(session, good, tensor), TENON_ERROR_DEVICE, words);
    assert_status(tenon_tensor_read(tensor, values, sizeof values), TENON_ERROR_DEVICE, words);
    assert_status(tenon_tensor_write(tensor, values, sizeof values), TENON_ERROR_DEVICE, words);
    assert_status(tenon_webgpu_record(session, encoder, job_options(&job, tensor, NULL), &run),
                  TENON_ERROR_DEVICE, words);
    assert_status(tenon_webgpu_record(session, encoder, job_options(&job, good, tensor), &run),
                  TENON_ERROR_DEVICE, words);
    host_submit(&host, encoder);
    assert_layers_run(session, 1, ROWS);
    tenon_tensor_release(good);
}

TEST(a_mapped_buffer_is_an_error_until_it_is_unmapped) {
    tenon_session *session = open_session(&LAYERS);
    WGPUBuffer buffer = wgpuDeviceCreateBuffer(
        host.device,
        &(WGPUBufferDescriptor){.usage = ANY_USE, .size = TENSOR_BYTES, .mappedAtCreation = true});
    float *values = wgpuBufferGetMappedRange(buffer, 0, TENSOR_BYTES);
    tenon_tensor *input = wrap(buffer, 0);
    assert_is_refused_everywhere(session, input, "is mapped");
    for (size_t index = 0; index < ELEMENTS; index++) {
        values[index] = input_at(2, index);
    }
    wgpuBufferUnmap(buffer);
    tenon_tensor *output = kept_output(session, input);
    assert_true(has_layers_values(output, 2));
    tenon_tensor_release(output);
    tenon_tensor_release(input);
    tenon_session_release(session);
    wgpuBufferRelease(buffer);
}

TEST(a_buffer_destroyed_between_runs_is_an_error) {
    spy.expects_refusals = true;
    tenon_session *session = open_session(&LAYERS);
    WGPUBuffer buffer = input_buffer(1, ANY_USE);
    tenon_tensor *tensor = wrap(buffer, 0);
    assert_ok(run_into(session, tensor, NULL));
    wgpuBufferDestroy(buffer);
    assert_is_refused_everywhere(session, tensor, "destroyed");
    tenon_tensor_release(tensor);
    tenon_session_release(session);
    wgpuBufferRelease(buffer);
}

TEST(a_texture_destroyed_between_runs_is_an_error) {
    static const WGPUTextureUsage ways_out[] = {WGPUTextureUsage_StorageBinding,
                                                WGPUTextureUsage_RenderAttachment,
                                                WGPUTextureUsage_CopyDst};
    spy.expects_refusals = true;
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = input_tensor(1, ROWS);
    for (int index = 0; index < COUNT(ways_out); index++) {
        WGPUTextureUsage usage = WGPUTextureUsage_TextureBinding | ways_out[index];
        tenon_webgpu_texture image = {
            .size = sizeof image,
            .texture = host_texture(&host, WGPUTextureFormat_R32Float, usage, WIDTH, ROWS)};
        tenon_tensor *tensor = NULL;
        assert_ok(tenon_webgpu_wrap_texture(context, &image, TENON_FLOAT32, SHAPE, 2, &tensor));
        assert_ok(run_into(session, input, tensor));
        assert_ok(run_into(session, tensor, NULL));
        wgpuTextureDestroy(image.texture);
        assert_is_refused_everywhere(session, tensor, "destroyed");
        tenon_tensor_release(tensor);
        wgpuTextureRelease(image.texture);
    }
    tenon_tensor_release(input);
    tenon_session_release(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HOSTED_TEST(host_memory_running_out_at_any_allocation_is_an_error),
        HOSTED_TEST(device_memory_running_out_at_any_buffer_is_an_error),
        HOSTED_TEST(the_device_refusing_any_call_is_an_error),
        HOSTED_TEST(a_session_works_again_once_memory_is_back),
        HOSTED_TEST(layers_that_take_turns_are_recorded_also_after_memory_ran_out),
        HOSTED_TEST(a_recorded_run_delivers_its_output_even_if_reporting_its_submit_failed),
        BARE_TEST(a_default_context_that_runs_out_of_memory_leaks_nothing),
        BARE_TEST(a_device_destroyed_at_any_step_is_reported_as_lost),
        HOSTED_TEST(every_call_on_a_destroyed_device_is_an_error),
        HOSTED_TEST(a_steady_run_notices_a_destroyed_device),
        HOSTED_TEST(polling_ends_when_a_lost_device_never_signals),
        HOSTED_TEST(a_device_destroyed_after_the_hosts_submit_fails_the_recorded_run),
        BARE_TEST(a_later_session_gets_a_new_default_context_in_place_of_a_lost_one),
        HOSTED_TEST(a_buffer_that_is_small_misaligned_or_not_storage_is_refused),
        HOSTED_TEST(a_mapped_buffer_is_an_error_until_it_is_unmapped),
        HOSTED_TEST(a_buffer_destroyed_between_runs_is_an_error),
        HOSTED_TEST(a_texture_destroyed_between_runs_is_an_error),
        HOSTED_TEST(a_copy_needs_the_usage_for_it),
        HOSTED_TEST(a_buffer_that_the_device_refused_to_make_is_an_error)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
