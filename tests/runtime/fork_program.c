/* Forks in the ways that test_fork.py names, and exits with 0 if parent and children all work.
 *
 *   fork_program SCENARIO MODEL PROVIDER
 *
 * The model doubles its input, of [rows, WIDTH]. Children end with exit(), so that every library's
 * exit handlers run, and an alarm ends any that hangs. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tenon/tenon.h"

enum { WIDTH = 512, ROWS = 64, THREADS = 3, FORKS = 40, HANG_SECONDS = 30, MOST_RANGES = 16 };

static const char *model;
static const char *provider;
static tenon_session *session;
static atomic_bool is_over;

#define EXPECT(condition) expect(condition, __LINE__)
#define EXPECT_OK(call) EXPECT((call) == TENON_OK)
#define EXPECT_REFUSAL(call, status)                                                               \
    EXPECT((call) == (status) && strstr(tenon_last_error(), "fork"))

static void expect(bool holds, int line) {
    if (!holds) {
        fprintf(stderr, "line %d failed; the latest error: %s\n", line, tenon_last_error());
        _exit(EXIT_FAILURE);
    }
}

static tenon_status try_open(const char *providers, int threads, tenon_session **opened) {
    tenon_context_options context = {.size = sizeof context, .threads = threads};
    tenon_session_options options = {
        .size = sizeof options, .providers = providers, .context_options = &context};
    return tenon_session_create(model, &options, opened);
}

static tenon_session *open_on(const char *providers, int threads) {
    tenon_session *opened = NULL;
    EXPECT_OK(try_open(providers, threads, &opened));
    return opened;
}

static tenon_binding counting(int64_t rows) {
    tenon_binding input = {0};
    EXPECT_OK(tenon_tensor_create(TENON_FLOAT32, (int64_t[]){rows, WIDTH}, 2, &input.tensor));
    float *values = tenon_tensor_data(input.tensor);
    for (int64_t at = 0; at < rows * WIDTH; at++) {
        values[at] = (float)(at % 100);
    }
    return input;
}

static void expect_doubling(tenon_session *which, int64_t rows) {
    tenon_binding input = counting(rows);
    tenon_binding output = {0};
    EXPECT_OK(tenon_session_run(which, &input, 1, &output, 1));
    const float *values = tenon_tensor_data(output.tensor);
    for (int64_t at = 0; at < rows * WIDTH; at++) {
        EXPECT(values[at] == (float)(at % 100 * 2));
    }
    tenon_tensor_release(input.tensor);
    tenon_tensor_release(output.tensor);
}

static void use_new_session(const char *providers, int threads) {
    tenon_session *own = open_on(providers, threads);
    expect_doubling(own, ROWS);
    tenon_session_release(own);
}

static void in_child(void (*work)(void)) {
    pid_t child = fork();
    EXPECT(child >= 0);
    if (child == 0) {
        alarm(HANG_SECONDS);
        work();
        exit(EXIT_SUCCESS);
    }
    int status = 0;
    EXPECT(waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status)) {
        fprintf(stderr, "the child ended with: %s\n", strsignal(WTERMSIG(status)));
    }
    EXPECT(status == 0);
}

// ---- The CPU

static void use_cpu(void) {
    expect_doubling(session, ROWS);
    expect_doubling(session, ROWS + 1);
    use_new_session("cpu", THREADS);
    tenon_session_release(session);
}

static void use_cpu_and_fork_again(void) {
    expect_doubling(session, ROWS);
    in_child(use_cpu);
    use_cpu();
}

static void fork_when_idle(void) {
    session = open_on("cpu", THREADS);
    expect_doubling(session, ROWS);
    in_child(use_cpu_and_fork_again);
    use_cpu();
}

// More shapes than a session keeps plans for, and a default context that comes and goes.
static void *keep_busy(void *unused) {
    for (int turn = 0; !is_over; turn++) {
        expect_doubling(session, 1 + turn % ROWS);
        if (turn % 8 == 0) {
            use_new_session("cpu", 2);
        }
    }
    return unused;
}

static void fork_when_busy(void) {
    pthread_t threads[THREADS];
    session = open_on("cpu", THREADS);
    for (int at = 0; at < THREADS; at++) {
        EXPECT(pthread_create(&threads[at], NULL, keep_busy, NULL) == 0);
    }
    for (int turn = 0; turn < FORKS; turn++) {
        in_child(use_cpu);
    }
    is_over = true;
    for (int at = 0; at < THREADS; at++) {
        pthread_join(threads[at], NULL);
    }
}

// ---- A thread that stays in one of the host's callbacks until the child has ended

static atomic_bool is_stalled;

static void stall_once(void) {
    for (bool is_first = !atomic_exchange(&is_stalled, true); is_first && !is_over;) {
        sched_yield();
    }
}

static void stall_in_logger(void *user, tenon_log_level level, const char *message) {
    (void)user, (void)level, (void)message;
    stall_once();
}

// Only the packed weight is this large, and a plan makes it.
static void *stall_in_allocator(void *user, size_t bytes, size_t alignment) {
    (void)user;
    if (bytes >= sizeof(float) * WIDTH * WIDTH) {
        stall_once();
    }
    return aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
}

static void release(void *user, void *memory) {
    (void)user;
    free(memory);
}

static void *open_and_plan(void *unused) {
    use_new_session("cpu", 2);
    return unused;
}

static void *plan(void *unused) {
    expect_doubling(session, ROWS);
    return unused;
}

static void fork_beside(void *(*work)(void *unused)) {
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, work, NULL) == 0);
    while (!is_stalled) {
        sched_yield();
    }
    in_child(use_cpu);
    is_over = true;
    pthread_join(thread, NULL);
    use_cpu();
}

static void fork_when_opening(void) {
    session = open_on("cpu", THREADS);
    tenon_set_logger(stall_in_logger, NULL, TENON_LOG_INFO);
    fork_beside(open_and_plan);
}

static void fork_when_planning(void) {
    EXPECT_OK(tenon_set_allocator(
        &(tenon_allocator){sizeof(tenon_allocator), stall_in_allocator, release, NULL}));
    session = open_on("cpu", THREADS);
    fork_beside(plan);
}

// ---- GPUs

static tenon_run *ended;
static tenon_run *in_flight;
static tenon_tensor *placed;
static tenon_tensor *near;

// While the code of the GPU's libraries is not executable, any call into them is a crash.
static void set_driver_access(int access) {
    static struct {
        void *start;
        void *end;
    } ranges[MOST_RANGES];
    static int count;
    FILE *maps = count ? NULL : fopen("/proc/self/maps", "r");
    for (char line[4096]; maps && count < MOST_RANGES && fgets(line, sizeof line, maps);) {
        if (strstr(line, " r-xp ") && (strstr(line, "libwgpu_native") ||
                                       strstr(line, "libtenon_wgpu") || strstr(line, "libcuda"))) {
            count += sscanf(line, "%p-%p", &ranges[count].start, &ranges[count].end) == 2;
        }
    }
    EXPECT(count > 0 && (!maps || fclose(maps) == 0));
    for (int at = 0; at < count; at++) {
        size_t size = (size_t)((char *)ranges[at].end - (char *)ranges[at].start);
        EXPECT(mprotect(ranges[at].start, size, access) == 0);
    }
}

static void release_gpu_objects(void) {
    tenon_run_release(ended);
    tenon_run_release(in_flight);
    tenon_tensor_release(placed);
    tenon_tensor_release(near);
    tenon_session_release(session);
}

static void expect_tensor_refused(tenon_tensor *tensor) {
    static float values[ROWS * WIDTH];
    tenon_session *on_cpu = open_on("cpu", THREADS);
    tenon_binding host = counting(ROWS);
    tenon_binding gpu = {.tensor = tensor};
    EXPECT_REFUSAL(tenon_tensor_read(tensor, values, sizeof values), TENON_ERROR_DEVICE);
    EXPECT_REFUSAL(tenon_tensor_write(tensor, values, sizeof values), TENON_ERROR_DEVICE);
    EXPECT_REFUSAL(tenon_session_run(on_cpu, &gpu, 1, &host, 1), TENON_ERROR_DEVICE);
    EXPECT_REFUSAL(tenon_session_run(on_cpu, &host, 1, &gpu, 1), TENON_ERROR_DEVICE);
    tenon_tensor_release(host.tensor);
    tenon_session_release(on_cpu);
}

static void fall_back(void) {
    tenon_session *refused = NULL;
    EXPECT_REFUSAL(try_open(provider, THREADS, &refused), TENON_ERROR_UNAVAILABLE);
    use_new_session(NULL, THREADS);
    use_new_session("webgpu,cuda,tensorrt,cpu", THREADS);
}

static void refuse_gpu(void) {
    tenon_context *context = tenon_session_context(session, 0);
    tenon_session_options options = {sizeof options, .contexts = &context, .context_count = 1};
    tenon_context_info info = {.size = sizeof info};
    tenon_binding input = counting(ROWS);
    tenon_binding output = {0};
    tenon_session *refused = NULL;
    set_driver_access(PROT_READ);
    EXPECT_REFUSAL(tenon_session_run(session, &input, 1, &output, 1), TENON_ERROR_DEVICE);
    EXPECT_REFUSAL(tenon_session_prepare(session, &input, 1, NULL, NULL), TENON_ERROR_DEVICE);
    EXPECT_REFUSAL(tenon_run_wait(in_flight), TENON_ERROR_DEVICE);
    EXPECT_REFUSAL(tenon_session_create(model, &options, &refused), TENON_ERROR_DEVICE);
    EXPECT_REFUSAL(tenon_tensor_create_on(context, TENON_INT32, NULL, 0, &output.tensor),
                   TENON_ERROR_DEVICE);
    EXPECT_OK(tenon_context_get_info(context, &info));
    EXPECT(strcmp(info.provider, provider) == 0);
    expect_tensor_refused(tenon_run_output(ended, 0));
    expect_tensor_refused(placed);
    if (strcmp(provider, "cuda") == 0) {
        expect_tensor_refused(near);
    }
    fall_back();
    release_gpu_objects();
    set_driver_access(PROT_READ | PROT_EXEC);
}

static void only_release_gpu(void) {
    set_driver_access(PROT_READ);
    release_gpu_objects();
    set_driver_access(PROT_READ | PROT_EXEC);
}

// The child's status and what it has printed must outlast a driver's exit handlers.
static void expect_whole_exit(void) {
    enum { STATUS = 7 };
    FILE *file = tmpfile();
    EXPECT(file != NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(HANG_SECONDS);
        EXPECT(fputc('x', file) == 'x');
        exit(STATUS);
    }
    int status = 0;
    EXPECT(waitpid(child, &status, 0) == child && WIFEXITED(status));
    EXPECT(WEXITSTATUS(status) == STATUS && fseek(file, 0, SEEK_SET) == 0 && fgetc(file) == 'x');
    EXPECT(fclose(file) == 0);
}

static void fork_with_gpu(void) {
    const int64_t shape[] = {ROWS, WIDTH};
    tenon_binding input = counting(ROWS);
    tenon_run_options options = {
        .size = sizeof options, .inputs = &input, .input_count = 1, .keep_on_device = true};
    session = open_on(provider, THREADS);
    tenon_context *context = tenon_session_context(session, 0);
    EXPECT_OK(tenon_tensor_create_on(context, TENON_FLOAT32, shape, 2, &placed));
    EXPECT_OK(tenon_tensor_create_near(context, TENON_FLOAT32, shape, 2, &near));
    EXPECT_OK(tenon_tensor_write(placed, tenon_tensor_data(near), tenon_tensor_bytes(near)));
    EXPECT_OK(tenon_run_start(session, &options, &ended));
    EXPECT_OK(tenon_run_wait(ended));
    EXPECT_OK(tenon_run_start(session, &options, &in_flight));
    in_child(refuse_gpu);
    in_child(only_release_gpu);
    expect_whole_exit();
    EXPECT_OK(tenon_run_wait(in_flight));
    expect_doubling(session, ROWS);
    release_gpu_objects();
    in_child(fall_back);
}

static void use_gpu(void) {
    use_new_session(provider, THREADS);
}

static void fork_before_gpu(void) {
    session = open_on("cpu", THREADS);
    expect_doubling(session, ROWS);
    in_child(use_gpu);
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"idle", fork_when_idle},       {"busy", fork_when_busy},
                     {"opening", fork_when_opening}, {"planning", fork_when_planning},
                     {"with_gpu", fork_with_gpu},    {"before_gpu", fork_before_gpu}};
    EXPECT(count == 4);
    model = arguments[2];
    provider = arguments[3];
    for (size_t at = 0; at < sizeof scenarios / sizeof *scenarios; at++) {
        if (strcmp(scenarios[at].name, arguments[1]) == 0) {
            scenarios[at].run();
            return EXIT_SUCCESS;
        }
    }
    return EXIT_FAILURE;
}
