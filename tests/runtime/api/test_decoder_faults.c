// A decoder whose layers take turns, and whose cache grows in place, meets a fault at each point.
// TENON_TEST_DECODER names its model. TENON_TEST_STRIDE spares a slow device all but some points.
#include "fixture.h"

#include <math.h>

// As in test_api.py.
enum { CACHES = 6, HEAD = 16, VOCABULARY = 32, PROMPT = 2, LENGTH = 5 };

typedef struct Talk {
    tenon_session *session;
    tenon_tensor *caches[CACHES];
    double logits[PROMPT * VOCABULARY];
    int64_t length;
} Talk;

static tenon_status begin(Talk *talk) {
    tenon_session_options options = {
        .size = sizeof options, .contexts = &context, .context_count = 1};
    tenon_status status = TENON_OK;
    for (int at = 0; at < CACHES && status == TENON_OK; at++) {
        tenon_tensor_release(talk->caches[at]);
        status =
            tenon_tensor_create(TENON_FLOAT16, (int64_t[]){1, 1, 0, HEAD}, 4, &talk->caches[at]);
    }
    return status == TENON_OK
               ? tenon_session_create(getenv("TENON_TEST_DECODER"), &options, &talk->session)
               : status;
}

// The talk moves on only if all of the step succeeds.
static tenon_status step(Talk *talk) {
    static int64_t tokens[LENGTH] = {3, 1, 4, 15, 9};
    static int64_t mask[LENGTH] = {1, 1, 1, 1, 1};
    int64_t count = talk->length ? 1 : PROMPT;
    tenon_binding inputs[2 + CACHES] = {0};
    tenon_run_options options = {.size = sizeof options,
                                 .inputs = inputs,
                                 .input_count = COUNT(inputs),
                                 .keep_on_device = true};
    tenon_run *run = NULL;
    double logits[COUNT(talk->logits)] = {0};
    for (int at = 0; at < CACHES; at++) {
        inputs[2 + at].tensor = talk->caches[at];
    }
    tenon_status status = tenon_tensor_wrap(TENON_INT64, (int64_t[]){1, count}, 2,
                                            tokens + talk->length, &inputs[0].tensor);
    if (status == TENON_OK) {
        status = tenon_tensor_wrap(TENON_INT64, (int64_t[]){1, talk->length + count}, 2, mask,
                                   &inputs[1].tensor);
    }
    status = status == TENON_OK ? tenon_run_start(talk->session, &options, &run) : status;
    status = status == TENON_OK ? tenon_run_wait(run) : status;
    if (status == TENON_OK) {
        status = tenon_tensor_read_doubles(tenon_run_output(run, 0), logits, COUNT(logits));
    }
    for (int at = 0; at < CACHES && status == TENON_OK; at++) {
        tenon_tensor_release(talk->caches[at]);
        talk->caches[at] = tenon_run_output(run, 1 + (size_t)at);
        tenon_tensor_retain(talk->caches[at]);
    }
    memcpy(talk->logits, logits, sizeof logits);
    talk->length += status == TENON_OK ? count : 0;
    tenon_run_release(run);
    tenon_tensor_release(inputs[0].tensor);
    tenon_tensor_release(inputs[1].tensor);
    return status;
}

// What fails is tried again, and must then work. Returns how often that was.
static int converse(Talk *talk) {
    int failures = 0;
    *talk = (Talk){0};
    while (talk->length < LENGTH) {
        tenon_status status = talk->session ? step(talk) : begin(talk);
        if (status != TENON_OK &&
            (++failures > 1 || (status != TENON_ERROR_MEMORY && status != TENON_ERROR_DEVICE))) {
            fail_msg("failure %d has status %d: %s", failures, status, tenon_last_error());
        }
    }
    for (int at = 0; at < CACHES; at++) {
        tenon_tensor_release(talk->caches[at]);
    }
    tenon_session_release(talk->session);
    return failures;
}

static void note_turns(void *seen, tenon_log_level level, const char *message) {
    (void)level;
    *(bool *)seen |= strstr(message, " stages in ") != NULL;
}

// The context stays, with its kernels. The end of the test finds whatever has leaked.
static void fail_at_every_point(atomic_int *countdown, int stride) {
    Talk right;
    Talk talk;
    bool shares_layers = false;
    tenon_set_logger(note_turns, &shares_layers, TENON_LOG_INFO);
    assert_int_equal(converse(&right), 0);
    tenon_set_logger(NULL, NULL, TENON_LOG_INFO);
    assert_true(shares_layers && right.logits[0] != 0);
    int failures = 0;
    int point = 1;
    for (bool is_cut = true; is_cut; point += stride) {
        *countdown = point;
        failures += converse(&talk);
        is_cut = atomic_exchange(countdown, 0) == 0;
        for (int at = 0; at < VOCABULARY; at++) {
            assert_true(fabs(talk.logits[at] - right.logits[at]) < 0.01);
        }
    }
    print_message("%d points, %d failures\n", point / stride, failures);
    assert_true(failures > point / stride / 2);
}

static int device_stride(void) {
    const char *stride = getenv("TENON_TEST_STRIDE");
    return stride ? (int)strtol(stride, NULL, 10) : 1;
}

TEST(on_the_cpu_it_goes_on_after_any_allocation_has_failed) {
    tenon_context_options one_thread = {.size = sizeof one_thread, .threads = 1};
    assert_ok(tenon_context_create("cpu", &one_thread, &context));
    fail_at_every_point(&spy.failing_allocation, 1);
}

TEST(on_webgpu_it_goes_on_after_any_allocation_has_failed) {
    fail_at_every_point(&spy.failing_allocation, device_stride());
}

TEST(on_webgpu_it_goes_on_after_any_device_call_has_failed) {
    spy.expects_refusals = true;
    fail_at_every_point(&spy.failing_call, device_stride());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BARE_TEST(on_the_cpu_it_goes_on_after_any_allocation_has_failed),
        HOSTED_TEST(on_webgpu_it_goes_on_after_any_allocation_has_failed),
        HOSTED_TEST(on_webgpu_it_goes_on_after_any_device_call_has_failed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
