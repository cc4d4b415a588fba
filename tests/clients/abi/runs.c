// Plain, bound, asynchronous and cancelled runs.
#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#include "support.h"

TEST(a_run_writes_new_or_given_outputs) {
    OrtSession *session = load("affine.onnx");
    run_affine(session, NULL, 0);
    OrtValue *x = ramp(SHAPE(2, 2));
    OrtValue *y = ramp(SHAPE(2, 2));
    const float *data = floats_of(y);
    OK(Run(session, NULL, NAMES("x"), VALUES(x), 1, NAMES("y"), 1, &y));
    api->ReleaseSession(session);
    CHECK(floats_of(y) == data);
    check_affine(y, 2);
    api->ReleaseValue(x);
    api->ReleaseValue(y);
}

TEST(an_empty_input_needs_no_memory) {
    OrtSession *session = load("affine.onnx");
    OrtValue *x = NULL;
    OrtValue *y = NULL;
    OK(CreateTensorWithDataAsOrtValue(host, NULL, 0, SHAPE(0, 2), FLOAT, &x));
    OK(Run(session, NULL, NAMES("x"), VALUES(x), 1, NAMES("y"), 1, &y));
    check_affine(y, 0);
    api->ReleaseValue(x);
    api->ReleaseValue(y);
    api->ReleaseSession(session);
}

TEST(a_bad_run_makes_no_output) {
    OrtSession *session = load("affine.onnx");
    OrtValue *x = ramp(SHAPE(1, 2));
    OrtValue *wrong = ramp(SHAPE(1, 3));
    OrtValue *y = NULL;
    const int bad = ORT_INVALID_ARGUMENT;
    FAILS(bad, "x", Run(session, NULL, NAMES("x"), VALUES(wrong), 1, NAMES("y"), 1, &y));
    FAILS(bad, "other", Run(session, NULL, NAMES("other"), VALUES(x), 1, NAMES("y"), 1, &y));
    FAILS(bad, "other", Run(session, NULL, NAMES("x"), VALUES(x), 1, NAMES("other"), 1, &y));
    FAILS(bad, "null", Run(session, NULL, NAMES("x"), VALUES(NULL), 1, NAMES("y"), 1, &y));
    FAILS(bad, "null", Run(session, NULL, NAMES(NULL), VALUES(x), 1, NAMES("y"), 1, &y));
    FAILS(bad, "output", Run(session, NULL, NAMES("x"), VALUES(x), 1, NAMES("y"), 0, &y));
    FAILS(ANY_ERROR, "x", Run(session, NULL, NULL, NULL, 0, NAMES("y"), 1, &y));
    FAILS(ANY_ERROR, "y", Run(session, NULL, NAMES("x"), VALUES(x), 1, NAMES("y"), 1, &wrong));
    CHECK(!y);
    run_affine(session, NULL, 1);
    api->ReleaseValue(x);
    api->ReleaseValue(wrong);
    api->ReleaseSession(session);
}

TEST(an_optional_is_absent) {
    OrtSession *session = load("optional.onnx");
    OrtValue *y = NULL;
    int has_value = 1;
    OK(Run(session, NULL, NULL, NULL, 0, NAMES("y"), 1, &y));
    OK(HasValue(y, &has_value));
    CHECK(!has_value);
    api->ReleaseValue(y);
    api->ReleaseSession(session);
}

static void check_bound_output(const OrtIoBinding *binding, int64_t rows) {
    char *names = NULL;
    size_t *lengths = NULL;
    OrtValue **values = NULL;
    size_t count = 0;
    OK(GetBoundOutputNames(binding, allocator, &names, &lengths, &count));
    CHECK(count == 1 && lengths[0] == 1 && names[0] == 'y');
    OK(GetBoundOutputValues(binding, allocator, &values, &count));
    check_affine(values[0], rows);
    api->ReleaseValue(values[0]);
    OK(AllocatorFree(allocator, names));
    OK(AllocatorFree(allocator, lengths));
    OK(AllocatorFree(allocator, (void *)values));
}

TEST(a_binding_holds_its_values) {
    OrtSession *session = load("affine.onnx");
    OrtIoBinding *binding = NULL;
    OrtRunOptions *run = NULL;
    OK(CreateIoBinding(session, &binding));
    OK(CreateRunOptions(&run));
    for (int64_t rows = 1; rows <= 2; rows++) {
        OrtValue *x = ramp(SHAPE(rows, 2));
        OK(BindInput(binding, "x", x));
        api->ReleaseValue(x);
        OK(BindOutputToDevice(binding, "y", host));
        OK(SynchronizeBoundInputs(binding));
        OK(RunWithBinding(session, run, binding));
        OK(SynchronizeBoundOutputs(binding));
        check_bound_output(binding, rows);
    }
    api->ClearBoundOutputs(binding);
    FAILS(ANY_ERROR, "output", RunWithBinding(session, run, binding));
    OrtValue *y = ramp(SHAPE(2, 2));
    OK(BindOutput(binding, "y", y));
    OK(RunWithBinding(session, run, binding));
    check_affine(y, 2);
    api->ReleaseValue(y);
    check_bound_output(binding, 2);
    api->ClearBoundInputs(binding);
    FAILS(ANY_ERROR, "x", RunWithBinding(session, run, binding));
    api->ReleaseIoBinding(binding);
    api->ReleaseRunOptions(run);
    api->ReleaseSession(session);
}

typedef struct Later {
    OrtSession *to_release;
    sem_t done;
    OrtValue *y;
    size_t count;
    OrtStatus *status;
} Later;

static void on_done(void *user, OrtValue **outputs, size_t count, OrtStatus *status) {
    Later *later = user;
    CHECK(outputs == &later->y);
    later->count = count;
    later->status = status;
    api->ReleaseSession(later->to_release);
    sem_post(&later->done);
}

static void start(OrtSession *session, const OrtRunOptions *run, OrtValue **x, Later *later) {
    static const char *const names[] = {"x", "y"};
    sem_init(&later->done, 0, 0);
    OK(RunAsync(session, run, &names[0], (const OrtValue *const *)x, 1, &names[1], 1, &later->y,
                on_done, later));
}

TEST(asynchronous_runs_report_results_and_errors) {
    OK(SetIntraOpNumThreads(options, 2));
    OrtSession *session = load("affine.onnx");
    OrtValue *inputs[] = {ramp(SHAPE(1, 2)), ramp(SHAPE(3)), ramp(SHAPE(3, 2))};
    Later later[3] = {0};
    for (int index = 0; index < 3; index++) {
        start(session, NULL, &inputs[index], &later[index]);
    }
    for (int index = 0; index < 3; index++) {
        sem_wait(&later[index].done);
        api->ReleaseValue(inputs[index]);
    }
    api->ReleaseSession(session);
    CHECK(later[0].count == 1 && !later[0].status && later[1].count == 0 && !later[1].y);
    CHECK(api->GetErrorCode(later[1].status) == ORT_INVALID_ARGUMENT);
    check_affine(later[0].y, 1);
    check_affine(later[2].y, 3);
    api->ReleaseStatus(later[1].status);
    api->ReleaseValue(later[0].y);
    api->ReleaseValue(later[2].y);
}

static OrtValue *nested_input;

static void wait_for_another_run(void *user, OrtValue **outputs, size_t count, OrtStatus *status) {
    Later *outer = user;
    Later inner = {0};
    start(outer->to_release, NULL, &nested_input, &inner);
    sem_wait(&inner.done);
    check_affine(inner.y, 1);
    api->ReleaseValue(inner.y);
    on_done(outer, outputs, count, status);
}

TEST(tenon_lets_a_callback_wait_for_another_run_and_release_its_session) {
    static Later later;
    const char *names[] = {"x", "y"};
    nested_input = ramp(SHAPE(1, 2));
    later.to_release = load("affine.onnx");
    sem_init(&later.done, 0, 0);
    OK(RunAsync(later.to_release, NULL, &names[0], (const OrtValue *const *)&nested_input, 1,
                &names[1], 1, &later.y, wait_for_another_run, &later));
    sem_wait(&later.done);
    check_affine(later.y, 1);
    api->ReleaseValue(later.y);
    api->ReleaseValue(nested_input);
}

TEST(terminating_ends_an_endless_run) {
    OK(SetIntraOpNumThreads(options, 2));
    OrtSession *endless = load("endless.onnx");
    OrtSession *session = load("affine.onnx");
    OrtRunOptions *run = NULL;
    OK(CreateRunOptions(&run));
    OrtValue *x = ramp(SHAPE(1, 3));
    Later later = {0};
    start(endless, run, &x, &later);
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    OK(RunOptionsSetTerminate(run));
    sem_wait(&later.done);
    expect_status(__FILE__, __LINE__, "the endless run", later.status, ORT_FAIL, "terminate");
    api->ReleaseValue(x);
    x = ramp(SHAPE(1, 2));
    FAILS(ORT_FAIL, "terminate",
          Run(session, run, NAMES("x"), VALUES(x), 1, NAMES("y"), 1, &later.y));
    OK(RunOptionsUnsetTerminate(run));
    run_affine(session, run, 1);
    api->ReleaseValue(x);
    api->ReleaseSession(endless);
    api->ReleaseSession(session);
    api->ReleaseRunOptions(run);
}

static OrtRunOptions *shared_options;

static void *run_often(void *session) {
    for (int turn = 0; turn < 50; turn++) {
        run_affine(session, shared_options, 1 + turn % 3);
    }
    return NULL;
}

TEST(threads_share_a_session_and_its_run_options) {
    OrtSession *session = load("affine.onnx");
    OK(CreateRunOptions(&shared_options));
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) {
        CHECK(pthread_create(&threads[index], NULL, run_often, session) == 0);
    }
    for (int index = 0; index < 4; index++) {
        pthread_join(threads[index], NULL);
    }
    api->ReleaseRunOptions(shared_options);
    api->ReleaseSession(session);
}
