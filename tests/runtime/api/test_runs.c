// Runs that do not stall the host: recorded into its encoder, or started and then polled.
#include "fixture.h"

// ---- Recording

TEST(runs_with_different_inputs_and_shapes_are_recorded_before_one_submit) {
    enum { RUNS = 4 };
    tenon_run *runs[RUNS];
    tenon_session *session = open_session(&LAYERS);
    WGPUCommandEncoder encoder = host_encoder(&host);
    for (int index = 0; index < RUNS; index++) {
        tenon_tensor *input = index ? input_tensor(index, 3 * index) : buffer_tensor(0, ANY_USE);
        runs[index] = record(session, encoder, input, NULL);
        tenon_tensor_release(input);
    }
    assert_layers_run(session, RUNS, 2); // it overtakes them all
    host_submit(&host, encoder);
    for (int index = RUNS - 1; index >= 0; index--) {
        assert_ok(tenon_webgpu_submitted(runs[index]));
        assert_ok(poll_to_the_end(runs[index]));
        assert_true(has_layers_values(tenon_run_output(runs[index], 0), index));
        tenon_run_release(runs[index]);
    }
    tenon_session_release(session);
}

TEST(a_recorded_run_lies_between_the_hosts_own_commands_and_never_touches_the_queue) {
    Job job;
    float values[ELEMENTS];
    tenon_run *runs[2];
    tenon_session *sessions[] = {open_session(&LAYERS), open_session(&DOUBLING)};
    WGPUBuffer source = input_buffer(4, ANY_USE);
    WGPUBuffer between = input_buffer(0, ANY_USE);
    tenon_tensor *input = wrap(between, 0);
    for (int index = 0; index < 2; index++) {
        assert_ok(
            tenon_session_prepare(sessions[index], &(tenon_binding){"x", input}, 1, NULL, NULL));
    }
    spy.submits = spy.pumps = 0;
    WGPUCommandEncoder encoder = host_encoder(&host);
    wgpuCommandEncoderCopyBufferToBuffer(encoder, source, 0, between, 0, TENSOR_BYTES);
    for (int index = 0; index < 2; index++) {
        job_options(&job, index ? tenon_run_output(runs[0], 0) : input, NULL)->keep_on_device =
            true;
        assert_ok(tenon_webgpu_record(sessions[index], encoder, &job.options, &runs[index]));
    }
    tenon_webgpu_buffer result = {.size = sizeof result};
    assert_ok(tenon_webgpu_get_buffer(tenon_run_output(runs[1], 0), &result));
    wgpuCommandEncoderCopyBufferToBuffer(encoder, result.buffer, result.offset, source, 0,
                                         TENSOR_BYTES);
    host_submit(&host, encoder);
    for (int index = 0; index < 2; index++) {
        assert_ok(tenon_webgpu_submitted(runs[index]));
        tenon_run_release(runs[index]);
        tenon_session_release(sessions[index]);
    }
    assert_int_equal(spy.submits + spy.pumps, 0);
    host_read_buffer(&host, source, 0, values, sizeof values);
    for (size_t at = 0; at < ELEMENTS; at++) {
        assert_true(values[at] == 2 * layers_at(4, at));
    }
    tenon_tensor_release(input);
    wgpuBufferRelease(source);
    wgpuBufferRelease(between);
}

TEST(a_recorded_run_that_is_released_before_the_submit_still_takes_place) {
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = input_tensor(1, ROWS);
    tenon_tensor *output = buffer_tensor(0, ANY_USE);
    WGPUCommandEncoder encoder = host_encoder(&host);
    tenon_run_release(record(session, encoder, input, output));
    tenon_tensor_release(input);
    assert_layers_run(session, 2, 2);
    tenon_session_release(session);
    host_submit(&host, encoder);
    assert_true(has_layers_values(output, 1));
    tenon_tensor_release(output);
}

TEST(a_recorded_run_may_be_thrown_away) {
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = input_tensor(1, ROWS);
    WGPUCommandEncoder encoder = host_encoder(&host);
    tenon_run *run = record(session, encoder, input, NULL);
    assert_int_equal(tenon_run_poll(run), TENON_PENDING);
    assert_status(tenon_run_wait(run), TENON_ERROR_ARGUMENT, "submitted");
    wgpuCommandEncoderRelease(encoder);
    tenon_run_release(run);
    assert_layers_run(session, 2, ROWS);
    tenon_tensor_release(input);
    tenon_session_release(session);
}

TEST(frames_that_are_submitted_and_let_go_create_nothing_new) {
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = input_tensor(1, ROWS);
    tenon_tensor *output = buffer_tensor(0, ANY_USE);
    int objects = 0;
    for (int frame = 0; frame < 5; frame++) {
        WGPUCommandEncoder encoder = host_encoder(&host);
        tenon_run *run = record(session, encoder, input, output);
        host_submit(&host, encoder);
        assert_ok(tenon_webgpu_submitted(run));
        assert_status(tenon_webgpu_submitted(run), TENON_ERROR_ARGUMENT, "awaits its submit");
        tenon_run_release(run);
        host_wait(&host);
        objects = frame ? objects : spy_lasting_objects();
    }
    assert_int_equal(spy_lasting_objects(), objects);
    assert_true(has_layers_values(output, 1));
    tenon_tensor_release(input);
    tenon_tensor_release(output);
    tenon_session_release(session);
}

// It also releases the session and the input.
static void assert_is_not_recorded(tenon_session *session, tenon_tensor *input, tenon_status status,
                                   const char *words) {
    Job job;
    tenon_run *run = NULL;
    int passes = spy.created[KIND_ComputePassEncoder];
    WGPUCommandEncoder encoder = host_encoder(&host);
    assert_status(tenon_webgpu_record(session, encoder, job_options(&job, input, NULL), &run),
                  status, words);
    assert_null(run);
    assert_int_equal(spy.created[KIND_ComputePassEncoder], passes);
    host_submit(&host, encoder);
    tenon_session_release(session);
    tenon_tensor_release(input);
}

TEST(a_model_that_needs_a_read_back_says_so_and_records_nothing) {
    assert_is_not_recorded(open_session(&NONZERO), buffer_tensor(1, ANY_USE),
                           TENON_ERROR_UNSUPPORTED,
                           "node \"make_y\" (NonZero): it needs a read-back midway");
}

TEST(work_for_another_provider_or_device_cannot_be_recorded) {
    static const Model wide = {TENON_FLOAT64, {"x"}, {0}, {"Add y x x"}, {"y"}};
    tenon_session_options both = {
        .providers = "webgpu,cpu", .contexts = &context, .context_count = 1};
    tenon_session *session = NULL;
    tenon_tensor *input = NULL;
    assert_ok(try_session(&wide, both, &session));
    assert_ok(tenon_tensor_create(TENON_FLOAT64, SHAPE, 2, &input));
    assert_is_not_recorded(session, input, TENON_ERROR_UNSUPPORTED, "runs on provider cpu");
    assert_is_not_recorded(open_default_session(&LAYERS, "cpu", (tenon_context_options){0}),
                           input_tensor(1, ROWS), TENON_ERROR_ARGUMENT, "no WebGPU context");
    assert_is_not_recorded(open_default_session(&LAYERS, "webgpu", WITH_HANDLES),
                           buffer_tensor(1, ANY_USE), TENON_ERROR_ARGUMENT, "another device");
    assert_is_not_recorded(open_session(&LAYERS), texture_tensor(WGPUTextureUsage_CopyDst),
                           TENON_ERROR_ARGUMENT, "TextureBinding");
}

TEST(one_output_cannot_be_recorded_into_two_buffers) {
    Job job;
    tenon_run *run = NULL;
    tenon_session *session = open_session(&LAYERS);
    tenon_binding outputs[] = {{"y", buffer_tensor(0, ANY_USE)}, {"y", buffer_tensor(0, ANY_USE)}};
    WGPUCommandEncoder encoder = host_encoder(&host);
    job_options(&job, input_tensor(1, ROWS), NULL)->outputs = outputs;
    job.options.output_count = 2;
    assert_status(tenon_webgpu_record(session, encoder, &job.options, &run), TENON_ERROR_ARGUMENT,
                  "one GPU tensor");
    assert_int_equal(spy.created[KIND_ComputePassEncoder], 0);
    host_submit(&host, encoder);
    assert_ok(tenon_session_run(session, &job.input, 1, outputs, 2));
    assert_true(has_layers_values(outputs[0].tensor, 1) && has_layers_values(outputs[1].tensor, 1));
    tenon_tensor_release(job.input.tensor);
    tenon_tensor_release(outputs[0].tensor);
    tenon_tensor_release(outputs[1].tensor);
    tenon_session_release(session);
}

// The third layer would read one half of a buffer and write the other.
TEST(a_run_that_is_refused_in_a_later_layer_records_nothing) {
    enum { HALF_BYTES = 256 };
    Job job;
    tenon_run *run = NULL;
    tenon_session *session = open_session(&REPEATED);
    WGPUBuffer buffer = host_buffer(&host, WGPUBufferUsage_Storage, (size_t)2 * HALF_BYTES);
    tenon_binding outputs[] = {{"b", wrap(buffer, 0)}, {"c", wrap(buffer, HALF_BYTES)}};
    WGPUCommandEncoder encoder = host_encoder(&host);
    job_options(&job, input_tensor(1, ROWS), NULL)->outputs = outputs;
    job.options.output_count = 2;
    assert_status(tenon_webgpu_record(session, encoder, &job.options, &run), TENON_ERROR_ARGUMENT,
                  "reads and writes the same buffer");
    tenon_tensor_release(outputs[1].tensor);
    outputs[1] = (tenon_binding){"b", NULL};
    assert_status(tenon_webgpu_record(session, encoder, &job.options, &run), TENON_ERROR_ARGUMENT,
                  "CopySrc to be read");
    assert_int_equal(spy.created[KIND_ComputePassEncoder], 0);
    host_submit(&host, encoder);
    tenon_tensor_release(job.input.tensor);
    tenon_tensor_release(outputs[0].tensor);
    tenon_session_release(session);
    wgpuBufferRelease(buffer);
}

// ---- Starting

typedef struct Ending {
    int calls;
    tenon_status status;
    bool has_right_output;
    tenon_session *next; // the callback runs this, and releases its own run
} Ending;

static void note_ending(void *user, tenon_run *run, tenon_status status) {
    Ending *ending = user;
    ending->calls++;
    ending->status = status;
    ending->has_right_output = has_layers_values(tenon_run_output(run, 0), 1);
    if (ending->next) {
        tenon_run_release(run);
        assert_layers_run(ending->next, 2, ROWS);
    }
}

// It cannot end before spy_finish_work.
static tenon_run *start_slow_run(tenon_session *session, Ending *ending) {
    Job job;
    tenon_run *run = NULL;
    tenon_tensor *input = input_tensor(1, ROWS);
    job_options(&job, input, NULL)->on_done = note_ending;
    job.options.user = ending;
    spy.holds_fences = true;
    assert_ok(tenon_run_start(session, &job.options, &run));
    tenon_tensor_release(input);
    return run;
}

TEST(a_poll_never_waits_and_the_last_one_calls_back_once) {
    Ending ending = {0};
    tenon_session *session = open_session(&LAYERS);
    tenon_run *run = start_slow_run(session, &ending);
    tenon_session_release(session);
    assert_int_equal(tenon_run_poll(run), TENON_PENDING);
    assert_null(tenon_run_output(run, 0));
    spy_finish_work();
    host_wait(&host);
    assert_int_equal(ending.calls, 0);
    assert_ok(tenon_run_poll(run));
    assert_ok(tenon_run_wait(run));
    assert_true(ending.calls == 1 && ending.status == TENON_OK && ending.has_right_output);
    tenon_run_release(run);
}

TEST(a_callback_may_release_its_run_and_run_the_session_again) {
    Ending ending = {.next = open_session(&LAYERS)};
    tenon_run *run = start_slow_run(ending.next, &ending);
    spy_finish_work();
    assert_ok(poll_to_the_end(run));
    assert_true(ending.calls == 1 && ending.has_right_output);
    tenon_session_release(ending.next);
}

TEST(a_cancelled_run_ends_at_the_next_poll_without_waiting) {
    Ending ending = {0};
    tenon_session *session = open_session(&LAYERS);
    tenon_run *run = start_slow_run(session, &ending);
    tenon_run_cancel(run);
    assert_status(tenon_run_poll(run), TENON_ERROR_CANCELLED, "cancelled");
    assert_true(ending.calls == 1 && ending.status == TENON_ERROR_CANCELLED);
    assert_null(tenon_run_output(run, 0));
    tenon_run_release(run);
    spy_finish_work();
    assert_layers_run(session, 2, ROWS);
    tenon_session_release(session);
}

TEST(a_run_released_in_flight_neither_waits_nor_calls_back) {
    Ending ending = {0};
    tenon_session *session = open_session(&LAYERS);
    tenon_run_release(start_slow_run(session, &ending));
    spy_finish_work();
    assert_layers_run(session, 2, ROWS);
    assert_int_equal(ending.calls, 0);
    tenon_session_release(session);
}

TEST(a_read_back_midway_is_polled_for_like_the_end) {
    tenon_session *session = open_session(&NONZERO);
    tenon_tensor *input = buffer_tensor(1, ANY_USE);
    spy.holds_fences = true;
    tenon_run *run = start(session, input, NULL);
    assert_int_equal(tenon_run_poll(run), TENON_PENDING);
    spy_finish_work();
    assert_ok(poll_to_the_end(run));
    const int64_t *rows = tenon_tensor_data(tenon_run_output(run, 0));
    int64_t found = tenon_tensor_shape(tenon_run_output(run, 0))[1];
    int64_t count = 0;
    for (size_t at = 0; at < ELEMENTS; at++) {
        if (input_at(1, at) > 0) {
            assert_true(count < found && rows[count] * WIDTH + rows[found + count] == (int64_t)at);
            count++;
        }
    }
    assert_int_equal(count, found);
    tenon_run_release(run);
    tenon_tensor_release(input);
    tenon_session_release(session);
}

TEST(prepare_says_when_only_a_run_can_plan_the_rest) {
    tenon_session *session = open_session(&NONZERO);
    tenon_binding input = {"x", NULL};
    assert_ok(tenon_tensor_wrap(TENON_FLOAT32, SHAPE, 2, NULL, &input.tensor));
    assert_status(tenon_session_prepare(session, &input, 1, NULL, NULL), TENON_PENDING, "NonZero");
    tenon_tensor_release(input.tensor);
    tenon_session_release(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HOSTED_TEST(runs_with_different_inputs_and_shapes_are_recorded_before_one_submit),
        HOSTED_TEST(a_recorded_run_lies_between_the_hosts_own_commands_and_never_touches_the_queue),
        HOSTED_TEST(a_recorded_run_that_is_released_before_the_submit_still_takes_place),
        HOSTED_TEST(a_recorded_run_may_be_thrown_away),
        HOSTED_TEST(frames_that_are_submitted_and_let_go_create_nothing_new),
        HOSTED_TEST(a_model_that_needs_a_read_back_says_so_and_records_nothing),
        HOSTED_TEST(work_for_another_provider_or_device_cannot_be_recorded),
        HOSTED_TEST(one_output_cannot_be_recorded_into_two_buffers),
        HOSTED_TEST(a_run_that_is_refused_in_a_later_layer_records_nothing),
        HOSTED_TEST(a_poll_never_waits_and_the_last_one_calls_back_once),
        HOSTED_TEST(a_callback_may_release_its_run_and_run_the_session_again),
        HOSTED_TEST(a_cancelled_run_ends_at_the_next_poll_without_waiting),
        HOSTED_TEST(a_run_released_in_flight_neither_waits_nor_calls_back),
        HOSTED_TEST(a_read_back_midway_is_polled_for_like_the_end),
        HOSTED_TEST(prepare_says_when_only_a_run_can_plan_the_rest)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
