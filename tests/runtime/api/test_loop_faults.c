// A model with every kind of loop meets a fault at each point. TENON_TEST_MODELS names its folder.
#include "fixture.h"

enum { ITERATIONS = 9 }; // enough for a split to be cut by the run

// Into `values`. It leaves nothing behind.
static tenon_status run_loops(tenon_session_options options, float values[WIDTH]) {
    static float ones[ITERATIONS * WIDTH];
    tenon_session *session = NULL;
    tenon_tensor *input = NULL;
    tenon_tensor *output = NULL;
    for (int at = 0; at < COUNT(ones); at++) {
        ones[at] = 1;
    }
    values[0] = 0;
    tenon_status status = try_written_session("loops.onnx", options, &session);
    if (status == TENON_OK) {
        status = tenon_tensor_wrap(TENON_FLOAT32, (int64_t[]){ITERATIONS, WIDTH}, 2, ones, &input);
    }
    if (status == TENON_OK) {
        status = tenon_tensor_wrap(TENON_FLOAT32, (int64_t[]){WIDTH}, 1, values, &output);
    }
    status = status == TENON_OK ? run_into(session, input, output) : status;
    tenon_tensor_release(input);
    tenon_tensor_release(output);
    tenon_session_release(session);
    return status;
}

// Each of the model's three results sums to twice the iterations.
static void fail_at_every_point(atomic_int *countdown, tenon_session_options options, int stride) {
    bool is_cut = true;
    for (int point = 1; is_cut; point += stride) {
        float values[WIDTH];
        *countdown = point;
        tenon_status status = run_loops(options, values);
        is_cut = atomic_exchange(countdown, 0) == 0;
        assert_status(status, status == TENON_OK || !is_cut ? TENON_OK : TENON_ERROR_MEMORY, "");
        assert_true(status != TENON_OK || values[0] == 6 * ITERATIONS);
        assert_true(is_cut || point > 10);
    }
}

TEST(host_memory_running_out_in_a_loop_on_the_cpu_is_an_error) {
    tenon_context_options one_thread = {.size = sizeof one_thread, .threads = 1};
    tenon_session_options options = {.providers = "cpu", .context_options = &one_thread};
    fail_at_every_point(&spy.failing_allocation, options, 1);
}

TEST(memory_running_out_in_a_loop_on_a_gpu_is_an_error) {
    const char *given = getenv("TENON_TEST_STRIDE");
    int stride = given ? (int)strtol(given, NULL, 10) : 1;
    tenon_session_options options = {.contexts = &context, .context_count = 1};
    fail_at_every_point(&spy.failing_buffer, options, stride);
    fail_at_every_point(&spy.failing_allocation, options, stride);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BARE_TEST(host_memory_running_out_in_a_loop_on_the_cpu_is_an_error),
        HOSTED_TEST(memory_running_out_in_a_loop_on_a_gpu_is_an_error)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
