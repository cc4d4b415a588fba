// Runs that pause or stop between two kernels, or two submits. No test here depends on timing.
#include <math.h>
#include <pthread.h>

#include "fixture.h"

enum { KERNELS = 4 };

// One stage, whose kernels each write an output, so that the outputs show how far a run has come.
static const Model CHAIN = {TENON_FLOAT32,
                            {"x 5 8"},
                            {"w 8 8"},
                            {"MatMul a x w", "MatMul b a w", "MatMul c b w", "MatMul d c w"},
                            {"a", "b", "c", "d"}};

typedef struct Watched {
    float values[KERNELS][ELEMENTS];
    tenon_run *run;
} Watched;

static tenon_session *open_chain(void) {
    return open_default_session(&CHAIN, "cpu", (tenon_context_options){0});
}

static void start_watched(Watched *watched, tenon_session *session, uint64_t time_slice_ns) {
    tenon_binding input = {"x", input_tensor(1, ROWS)};
    tenon_binding outputs[KERNELS] = {0};
    for (int at = 0; at < KERNELS; at++) {
        watched->values[at][0] = NAN;
        assert_ok(
            tenon_tensor_wrap(TENON_FLOAT32, SHAPE, 2, watched->values[at], &outputs[at].tensor));
    }
    tenon_run_options options = {.size = sizeof options,
                                 .inputs = &input,
                                 .input_count = 1,
                                 .outputs = outputs,
                                 .output_count = KERNELS,
                                 .time_slice_ns = time_slice_ns};
    assert_ok(tenon_run_start(session, &options, &watched->run));
    for (int at = 0; at < KERNELS; at++) {
        tenon_tensor_release(outputs[at].tensor);
    }
    tenon_tensor_release(input.tensor);
}

static int kernels_done(const Watched *watched) {
    int done = 0;
    for (int at = 0; at < KERNELS; at++) {
        done += !isnan(watched->values[at][0]);
    }
    return done;
}

// With the shortest time slice, no poll runs two kernels.
static void poll_until(const Watched *watched, int kernels) {
    while (kernels_done(watched) < kernels) {
        int before = kernels_done(watched);
        assert_int_equal(tenon_run_poll(watched->run), TENON_PENDING);
        assert_in_range(kernels_done(watched), before, before + 1);
    }
}

TEST(without_a_time_slice_starting_does_all_the_work) {
    Watched watched;
    tenon_session *session = open_chain();
    start_watched(&watched, session, 0);
    assert_int_equal(kernels_done(&watched), KERNELS);
    tenon_run_release(watched.run);
    tenon_session_release(session);
}

TEST(a_paused_run_goes_on_where_it_was_though_another_run_came_between) {
    tenon_session *session = open_chain();
    for (int kernels = 0; kernels <= KERNELS; kernels++) {
        Watched paused;
        Watched whole;
        start_watched(&paused, session, 1);
        assert_int_equal(kernels_done(&paused), 0);
        poll_until(&paused, kernels);
        start_watched(&whole, session, 0);
        assert_ok(kernels % 2 ? tenon_run_wait(paused.run) : poll_to_the_end(paused.run));
        assert_memory_equal(paused.values, whole.values, sizeof whole.values);
        tenon_run_release(paused.run);
        tenon_run_release(whole.run);
    }
    tenon_session_release(session);
}

TEST(a_paused_run_that_is_cancelled_runs_no_further_kernel) {
    tenon_session *session = open_chain();
    for (int kernels = 0; kernels < KERNELS; kernels++) {
        Watched watched;
        start_watched(&watched, session, 1);
        poll_until(&watched, kernels);
        tenon_run_cancel(watched.run);
        assert_status(tenon_run_wait(watched.run), TENON_ERROR_CANCELLED, "cancelled");
        assert_int_equal(kernels_done(&watched), kernels);
        tenon_run_release(watched.run);
    }
    tenon_session_release(session);
}

static void *cancel(void *run) {
    tenon_run_cancel(run);
    return NULL;
}

static void cancel_from_another_thread(void *run) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cancel, run), 0);
    pthread_join(thread, NULL);
}

// A session's first run allocates its scratch inside the stage, just before the first kernel.
TEST(another_thread_stops_a_wait_inside_a_stage) {
    Watched watched;
    tenon_session *session = open_chain();
    start_watched(&watched, session, 1);
    spy.on_allocation = cancel_from_another_thread;
    spy.user = watched.run;
    tenon_status status = tenon_run_wait(watched.run);
    spy.on_allocation = NULL;
    assert_status(status, TENON_ERROR_CANCELLED, "cancelled");
    assert_int_equal(kernels_done(&watched), 0);
    tenon_run_release(watched.run);
    tenon_session_release(session);
}

static void cancel_after_a_submit(void *run) {
    if (spy.submits > 0) {
        tenon_run_cancel(run);
    }
}

// The first run of a chain of products makes a bind group for each, and so allocates all along.
TEST(a_gpu_stops_at_the_next_submit_inside_a_stage) {
    Job job;
    tenon_run *run = NULL;
    tenon_session *session = NULL;
    tenon_tensor *input = input_tensor(1, ROWS);
    tenon_session_options options = {.contexts = &context, .context_count = 1};
    assert_ok(try_written_session("chain.onnx", options, &session));
    job_options(&job, input, NULL)->time_slice_ns = 1;
    assert_ok(tenon_run_start(session, &job.options, &run));
    spy.submits = 0;
    spy.on_allocation = cancel_after_a_submit;
    spy.user = run;
    tenon_status status = tenon_run_wait(run);
    spy.on_allocation = NULL;
    assert_status(status, TENON_ERROR_CANCELLED, "cancelled");
    assert_int_equal(spy.submits, 1);
    assert_ok(run_into(session, input, NULL));
    assert_true(spy.submits > 3);
    tenon_run_release(run);
    tenon_tensor_release(input);
    tenon_session_release(session);
}

static void count_records(void *count, const tenon_profile *profile) {
    *(size_t *)count = tenon_profile_count(profile);
}

TEST(a_paused_run_has_each_kernel_once_in_its_profile) {
    Watched watched;
    size_t count = 0;
    tenon_session *session = open_chain();
    tenon_session_set_profiler(session, count_records, &count);
    start_watched(&watched, session, 1);
    assert_ok(poll_to_the_end(watched.run));
    assert_int_equal(count, KERNELS);
    tenon_run_release(watched.run);
    tenon_session_release(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BARE_TEST(without_a_time_slice_starting_does_all_the_work),
        BARE_TEST(a_paused_run_goes_on_where_it_was_though_another_run_came_between),
        BARE_TEST(a_paused_run_that_is_cancelled_runs_no_further_kernel),
        BARE_TEST(another_thread_stops_a_wait_inside_a_stage),
        HOSTED_TEST(a_gpu_stops_at_the_next_submit_inside_a_stage),
        BARE_TEST(a_paused_run_has_each_kernel_once_in_its_profile)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
