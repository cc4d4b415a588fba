// Contexts, sessions and tensors used from several threads at once. cmocka's assertions belong to
// the main thread, so the others count what went wrong.
#include <pthread.h>
#include <sched.h>

#include "fixture.h"

enum { THREADS = 4, TURNS = 12 };

typedef struct Worker {
    pthread_t thread;
    int number;
    tenon_session *session;
    tenon_tensor *shared; // an input from seed 0, in a buffer
    int faults;
} Worker;

static void expect(Worker *worker, bool is_right) {
    if (!is_right && worker->faults++ == 0) {
        fprintf(stderr, "thread %d: %s\n", worker->number, tenon_last_error());
    }
}

static void run_side_by_side(void *(*work)(void *worker), tenon_session *session) {
    Worker workers[THREADS];
    tenon_tensor *shared = context ? buffer_tensor(0, ANY_USE) : NULL;
    int faults = 0;
    for (int index = 0; index < THREADS; index++) {
        workers[index] = (Worker){.number = index, .session = session, .shared = shared};
        assert_int_equal(pthread_create(&workers[index].thread, NULL, work, &workers[index]), 0);
    }
    for (int index = 0; index < THREADS; index++) {
        pthread_join(workers[index].thread, NULL);
        faults += workers[index].faults;
    }
    tenon_tensor_release(shared);
    tenon_session_release(session);
    assert_int_equal(faults, 0);
}

// Turns differ in their values and shapes, and in how they are driven.
static void take_turn(Worker *worker, tenon_session *session, int turn) {
    Job job;
    tenon_run *run = NULL;
    bool is_shared = worker->shared && turn % 4 == 3;
    int seed = is_shared ? 0 : worker->number * TURNS + turn;
    tenon_tensor *own = input_tensor(seed, 1 + seed % 5);
    job_options(&job, is_shared ? worker->shared : own, NULL)->keep_on_device = turn % 2;
    if (worker->shared && tenon_session_context(session, 0) == context && turn % 3 == 2) {
        WGPUCommandEncoder encoder = host_encoder(&host);
        expect(worker, tenon_webgpu_record(session, encoder, &job.options, &run) == TENON_OK);
        host_submit(&host, encoder);
        expect(worker, tenon_webgpu_submitted(run) == TENON_OK);
    } else {
        expect(worker, tenon_run_start(session, &job.options, &run) == TENON_OK);
    }
    tenon_run_poll(run);
    expect(worker, tenon_run_wait(run) == TENON_OK);
    expect(worker, has_layers_values(tenon_run_output(run, 0), seed));
    tenon_run_release(run);
    tenon_tensor_release(own);
}

static void count_kernels(void *count, const tenon_profile *profile) {
    *(atomic_size_t *)count += tenon_profile_count(profile);
}

static atomic_size_t profiled_kernels;

static void *share_a_session(void *argument) {
    Worker *worker = argument;
    for (int turn = 0; turn < TURNS; turn++) {
        tenon_session_stats stats = {.size = sizeof stats};
        tenon_node_info node = {.size = sizeof node};
        tenon_profiler profiler = turn % 4 ? count_kernels : NULL;
        expect(worker, tenon_session_set_profiler(worker->session, profiler,
                                                  (void *)&profiled_kernels) == TENON_OK);
        take_turn(worker, worker->session, turn);
        expect(worker, tenon_session_get_stats(worker->session, &stats) == TENON_OK &&
                           tenon_session_get_node(worker->session, 0, &node) == TENON_OK &&
                           node.place);
    }
    return NULL;
}

// On the imported context if there is one, and else on the default one, which comes and goes.
static void *make_sessions(void *argument) {
    Worker *worker = argument;
    tenon_session_options options = {
        .providers = "webgpu", .contexts = &context, .context_count = context != NULL};
    for (int turn = 0; turn < TURNS; turn += 2) {
        tenon_session *session = NULL;
        expect(worker, try_session(&LAYERS, options, &session) == TENON_OK);
        take_turn(worker, session, turn);
        take_turn(worker, session, turn + 1);
        tenon_session_release(session);
    }
    return NULL;
}

TEST(threads_share_one_session_on_the_gpu) {
    run_side_by_side(share_a_session, open_session(&LAYERS));
    assert_true(profiled_kernels > 0);
}

TEST(threads_share_one_session_on_the_cpu) {
    run_side_by_side(share_a_session,
                     open_default_session(&LAYERS, "cpu", (tenon_context_options){.threads = 3}));
}

TEST(threads_run_sessions_of_their_own_on_one_context) {
    run_side_by_side(make_sessions, NULL);
}

TEST(threads_open_and_close_the_default_context) {
    run_side_by_side(make_sessions, NULL);
}

// Large enough for the pool to split both the kernel and the copies.
static void *double_much(void *argument) {
    enum { MANY_ROWS = 40000 };
    Worker *worker = argument;
    tenon_tensor *input = input_tensor(worker->number, MANY_ROWS);
    tenon_tensor *output = input_tensor(0, MANY_ROWS);
    for (int turn = 0; turn < 3; turn++) {
        expect(worker, run_into(worker->session, input, output) == TENON_OK);
    }
    const float *values = tenon_tensor_data(output);
    for (size_t at = 0; at < tenon_tensor_count(output); at++) {
        expect(worker, values[at] == 2 * input_at(worker->number, at));
    }
    tenon_tensor_release(input);
    tenon_tensor_release(output);
    return NULL;
}

TEST(threads_share_a_pool_of_workers) {
    tenon_context_options options = {.threads = 3};
    run_side_by_side(double_much, open_default_session(&DOUBLING, "cpu", options));
    run_side_by_side(double_much, open_default_session(&DOUBLING, "webgpu", options));
}

// ---- Preparing and cancelling

typedef struct Preparation {
    tenon_session *session;
    tenon_binding input;
    tenon_status status;
    int reports;
    size_t done;
    size_t total;
    bool went_back;
    atomic_int frames; // that the main thread has run meanwhile
    atomic_bool is_over;
} Preparation;

// The first report holds the preparation up, to show that frames go on beside it.
static void note_progress(void *user, size_t done, size_t total) {
    Preparation *preparation = user;
    int frames = preparation->frames;
    while (preparation->reports == 0 && preparation->frames < frames + 2) {
        sched_yield();
    }
    preparation->went_back |= done < preparation->done || done > total;
    preparation->reports++;
    preparation->done = done;
    preparation->total = total;
}

static void *prepare(void *user) {
    Preparation *preparation = user;
    preparation->status = tenon_session_prepare(preparation->session, &preparation->input, 1,
                                                note_progress, preparation);
    preparation->is_over = true;
    return NULL;
}

TEST(another_thread_prepares_with_progress_while_frames_go_on) {
    pthread_t thread;
    Preparation preparation = {.session = open_session(&LAYERS)};
    tenon_session *running = open_session(&DOUBLING);
    tenon_tensor *input = buffer_tensor(1, ANY_USE);
    tenon_tensor *output = buffer_tensor(0, ANY_USE);
    assert_ok(tenon_tensor_wrap(TENON_FLOAT32, SHAPE, 2, NULL, &preparation.input.tensor));
    assert_int_equal(pthread_create(&thread, NULL, prepare, &preparation), 0);
    for (; !preparation.is_over; preparation.frames++) {
        run_recorded(running, input, output);
    }
    pthread_join(thread, NULL);
    assert_ok(preparation.status);
    assert_true(preparation.reports > 1 && !preparation.went_back);
    assert_int_equal(preparation.done, preparation.total);

    tenon_context_info before = context_info(context);
    run_recorded(preparation.session, input, output);
    assert_int_equal(context_info(context).pipelines_created, before.pipelines_created);
    assert_int_equal(context_info(context).uploaded_bytes, before.uploaded_bytes);
    assert_int_equal(session_stats(preparation.session).plans_made, 1);
    assert_true(has_layers_values(output, 1));
    tenon_tensor_release(preparation.input.tensor);
    tenon_tensor_release(input);
    tenon_tensor_release(output);
    tenon_session_release(preparation.session);
    tenon_session_release(running);
}

static void *cancel(void *run) {
    tenon_run_cancel(run);
    return NULL;
}

TEST(another_thread_cancels_a_run_that_is_being_polled) {
    pthread_t thread;
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = input_tensor(1, ROWS);
    spy.holds_fences = true;
    tenon_run *run = start(session, input, NULL);
    assert_int_equal(pthread_create(&thread, NULL, cancel, run), 0);
    tenon_status status = poll_to_the_end(run);
    pthread_join(thread, NULL);
    spy_finish_work();
    assert_int_equal(status, TENON_ERROR_CANCELLED);
    tenon_run_release(run);
    tenon_tensor_release(input);
    tenon_session_release(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HOSTED_TEST(threads_share_one_session_on_the_gpu),
        HOSTED_TEST(threads_share_one_session_on_the_cpu),
        HOSTED_TEST(threads_run_sessions_of_their_own_on_one_context),
        BARE_TEST(threads_open_and_close_the_default_context),
        BARE_TEST(threads_share_a_pool_of_workers),
        HOSTED_TEST(another_thread_prepares_with_progress_while_frames_go_on),
        HOSTED_TEST(another_thread_cancels_a_run_that_is_being_polled)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
