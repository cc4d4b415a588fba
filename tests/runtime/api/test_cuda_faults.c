// Each call into NVIDIA's libraries fails in turn, on a real card. The linker routes Tenon's
// library_symbol here, which hands out a stand-in for each function.
#include "providers/cuda/api.h"
#undef fail // cmocka has its own

#include "fixture.h"

// ---- The stand-ins

#define FUNCTIONS(X) DRIVER_FUNCTIONS(X) NVRTC_FUNCTIONS(X) BLAS_FUNCTIONS(X) DNN_FUNCTIONS(X)

// No function takes more arguments, or one that is wider or a float, so one signature serves all.
#define WORDS                                                                                      \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g,     \
        uintptr_t h, uintptr_t i, uintptr_t j, uintptr_t k, uintptr_t l, uintptr_t m, uintptr_t n, \
        uintptr_t o, uintptr_t p
#define PASSED a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p

typedef int (*Function)(WORDS);
typedef void (*Symbol)(void);

typedef enum Name {
#define X(field, symbol, ...) NAME_##symbol,
    FUNCTIONS(X)
#undef X
        NAME_COUNT
} Name;

static const char *const names[] = {
#define X(field, symbol, ...) #symbol,
    FUNCTIONS(X)
#undef X
};

static const struct {
    Name take;
    Name give_back;
} pairs[] = {{NAME_cuDevicePrimaryCtxRetain, NAME_cuDevicePrimaryCtxRelease_v2},
             {NAME_cuCtxPushCurrent_v2, NAME_cuCtxPopCurrent_v2},
             {NAME_cuMemAlloc_v2, NAME_cuMemFree_v2},
             {NAME_cuMemAllocAsync, NAME_cuMemFreeAsync},
             {NAME_cuMemHostAlloc, NAME_cuMemFreeHost},
             {NAME_cuModuleLoadData, NAME_cuModuleUnload},
             {NAME_cuStreamCreate, NAME_cuStreamDestroy_v2},
             {NAME_cuStreamBeginCapture_v2, NAME_cuStreamEndCapture},
             {NAME_cuStreamEndCapture, NAME_cuGraphDestroy},
             {NAME_cuGraphInstantiateWithFlags, NAME_cuGraphExecDestroy},
             {NAME_cuEventCreate, NAME_cuEventDestroy_v2},
             {NAME_nvrtcCreateProgram, NAME_nvrtcDestroyProgram},
             {NAME_cublasLtCreate, NAME_cublasLtDestroy},
             {NAME_cublasLtMatmulDescCreate, NAME_cublasLtMatmulDescDestroy},
             {NAME_cublasLtMatrixLayoutCreate, NAME_cublasLtMatrixLayoutDestroy},
             {NAME_cublasLtMatmulPreferenceCreate, NAME_cublasLtMatmulPreferenceDestroy},
             {NAME_cudnnCreate, NAME_cudnnDestroy},
             {NAME_cudnnBackendCreateDescriptor, NAME_cudnnBackendDestroyDescriptor}};

enum { REFUSAL = 1 }; // an error in each of the libraries

static Function real[NAME_COUNT];
static atomic_int successes[NAME_COUNT];
static atomic_int failing_call;
static const char *failing_prefix = "";
static const char *_Atomic failed_name;

// What is given back is gone even if the call then reports an error.
static int intercept(Name name, WORDS) {
    bool fails = strncmp(names[name], failing_prefix, strlen(failing_prefix)) == 0 &&
                 failing_call > 0 && atomic_fetch_sub(&failing_call, 1) == 1;
    bool happens = !fails;
    for (int at = 0; at < COUNT(pairs); at++) {
        happens |= pairs[at].give_back == name;
    }
    int result = happens ? real[name](PASSED) : REFUSAL;
    successes[name] += result == 0;
    if (fails) {
        failed_name = names[name];
    }
    return fails ? REFUSAL : result;
}

#define X(field, symbol, ...)                                                                      \
    static int stand_in_##symbol(WORDS) {                                                          \
        return intercept(NAME_##symbol, PASSED);                                                   \
    }
FUNCTIONS(X)
#undef X

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
Symbol __real_library_symbol(void *library, const char *name);

Symbol __wrap_library_symbol(void *library, const char *name) {
#define X(field, symbol, ...) stand_in_##symbol,
    static const Function stand_ins[] = {FUNCTIONS(X)};
#undef X
    Symbol found = __real_library_symbol(library, name);
    for (int at = 0; at < NAME_COUNT && found; at++) {
        if (strcmp(name, names[at]) == 0) {
            real[at] = (Function)found;
            return (Symbol)stand_ins[at];
        }
    }
    return found;
}
// NOLINTEND(bugprone-reserved-identifier)

static int held(int pair) {
    return successes[pairs[pair].take] - successes[pairs[pair].give_back];
}

// ---- A whole use of the provider, which may be cut short at any point and then taken up again

enum { SIDE = 5, WINDOW = 3, PLACES = SIDE - WINDOW + 1, MOST_ELEMENTS = WIDTH * SIDE * SIDE };

typedef struct Tale {
    const Model *model;
    int64_t shape[4];
    size_t rank;
    float (*expected)(int seed, size_t index);
} Tale;

static float convolved_at(int seed, size_t index) {
    size_t filter = index / PLACES / PLACES;
    size_t corner = index / PLACES % PLACES * SIDE + index % PLACES;
    size_t taps = (size_t)WIDTH * WINDOW * WINDOW;
    float sum = 0;
    for (size_t tap = 0; tap < taps; tap++) {
        size_t place = (tap / WINDOW / WINDOW * SIDE + tap / WINDOW % WINDOW) * SIDE + tap % WINDOW;
        sum += input_at(seed, corner + place) * weight_at(filter * taps + tap);
    }
    return sum;
}

// The third kernel makes a run worth a graph.
static const Model THREE_KERNELS = {
    TENON_FLOAT32,
    {"x 5 8"},
    {"w 8 8"},
    {"MatMul product x w", "Relu hidden product", "MatMul y hidden w", "ReduceSum total y"},
    {"y", "total"}};
// With fewer rows, Tenon's own kernel would take them.
static const Model PRODUCTS = {TENON_FLOAT32,
                               {"x 24 8"},
                               {"w 8 8"},
                               {"MatMul product x w", "Relu hidden product", "MatMul y hidden w"},
                               {"y"}};
static const Model CONVOLUTION = {
    TENON_FLOAT32, {"x 1 8 5 5"}, {"w 8 8 3 3"}, {"Conv y x w"}, {"y"}};

typedef struct Story {
    Tale tale;
    const char *settings;
    tenon_context *context;
    tenon_session *session;
    tenon_tensor *inputs[3]; // ordinary, pinned, and on the card
    int seed;
} Story;

static void ignore_profile(void *user, const tenon_profile *profile) {
    (void)user;
    (void)profile;
}

static tenon_status open_all(Story *story) {
    const Tale *tale = &story->tale;
    tenon_tensor **inputs = story->inputs;
    tenon_context_options options = {
        .size = sizeof options, .threads = 1, .settings = story->settings};
    TRY(story->context ? TENON_OK : tenon_context_create("cuda", &options, &story->context));
    tenon_session_options list = {.contexts = &story->context, .context_count = 1};
    TRY(story->session ? TENON_OK : try_session(tale->model, list, &story->session));
    TRY(inputs[0] ? TENON_OK
                  : tenon_tensor_create(TENON_FLOAT32, tale->shape, tale->rank, &inputs[0]));
    TRY(inputs[1] ? TENON_OK
                  : tenon_tensor_create_near(story->context, TENON_FLOAT32, tale->shape, tale->rank,
                                             &inputs[1]));
    return inputs[2] ? TENON_OK
                     : tenon_tensor_create_on(story->context, TENON_FLOAT32, tale->shape,
                                              tale->rank, &inputs[2]);
}

// Each run has values of its own, so that a stale result cannot pass.
static tenon_status run_once(Story *story, tenon_tensor *input, bool keep_on_device) {
    float values[MOST_ELEMENTS];
    story->seed++;
    for (size_t index = 0; index < MOST_ELEMENTS; index++) {
        values[index] = input_at(story->seed, index);
    }
    TRY(tenon_tensor_write(input, values, tenon_tensor_bytes(input)));
    tenon_run_options options = {.size = sizeof options,
                                 .inputs = &(tenon_binding){"x", input},
                                 .input_count = 1,
                                 .keep_on_device = keep_on_device};
    tenon_run *run = NULL;
    TRY(tenon_run_start(story->session, &options, &run));
    tenon_status status = tenon_run_wait(run);
    tenon_tensor *y = status == TENON_OK ? tenon_run_output(run, 0) : NULL;
    status = y ? tenon_tensor_read(y, values, tenon_tensor_bytes(y)) : status;
    for (size_t index = 0; status == TENON_OK && index < tenon_tensor_count(y); index++) {
        assert_true(values[index] == story->tale.expected(story->seed, index));
    }
    tenon_run_release(run);
    return status;
}

static tenon_status tell(Story *story) {
    enum { TURNS = 3 }; // launched, captured and replayed
    TRY(open_all(story));
    TRY(tenon_session_set_profiler(story->session, NULL, NULL));
    for (int turn = 0; turn < TURNS; turn++) {
        TRY(run_once(story, story->inputs[0], false));
    }
    TRY(run_once(story, story->inputs[1], false));
    TRY(tenon_session_set_profiler(story->session, ignore_profile, NULL));
    return run_once(story, story->inputs[2], true);
}

// Sets the countdown to `point`. False if the story ended before it ran out.
static bool is_cut_short(Story story, atomic_int *countdown, int point) {
    failed_name = "an allocation";
    *countdown = point;
    tenon_status status = tell(&story);
    if (status != TENON_OK) {
        assert_int_equal(*countdown, 0);
        assert_true(status == TENON_ERROR_MEMORY || status == TENON_ERROR_DEVICE ||
                    status == TENON_ERROR_UNAVAILABLE);
        assert_ok(tell(&story));
    }
    for (int at = 0; at < COUNT(story.inputs); at++) {
        tenon_tensor_release(story.inputs[at]);
    }
    tenon_session_release(story.session);
    tenon_context_release(story.context);
    return atomic_exchange(countdown, 0) == 0;
}

static void fail_at_every_point(Story story, atomic_int *countdown, Name must_be_called) {
    tenon_context *holder = NULL; // keeps the driver's context, which is slow to make
    assert_ok(tenon_context_create("cuda", NULL, &holder));
    size_t heap_bytes = spy.heap_bytes;
    memset(successes, 0, sizeof successes);
    is_cut_short(story, countdown, 0); // fills the cache on the disk
    assert_true(successes[must_be_called] > 0);
    int point = 1;
    for (; is_cut_short(story, countdown, point); point++) {
        assert_int_equal(spy.heap_bytes, heap_bytes);
        for (int at = 0; at < COUNT(pairs); at++) {
            if (held(at) != 0) {
                fail_msg("%d from %s are left after %s failed at point %d", held(at),
                         names[pairs[at].take], failed_name, point);
            }
        }
    }
    print_message("# failed at %d points\n", point - 1);
    assert_true(point > 1);
    tenon_context_release(holder);
}

static const Story OWN = {.tale = {&THREE_KERNELS, {ROWS, WIDTH}, 2, layers_at},
                          .settings = "cuda.libraries=never"};
static const Story BLAS = {.tale = {&PRODUCTS, {24, WIDTH}, 2, layers_at},
                           .settings = "cuda.libraries=always,cuda.cache=off"};
static const Story DNN = {.tale = {&CONVOLUTION, {1, WIDTH, SIDE, SIDE}, 4, convolved_at},
                          .settings = "cuda.libraries=always"};

TEST(any_call_of_the_driver_may_fail) {
    fail_at_every_point(OWN, &failing_call, NAME_cuGraphLaunch);
}

TEST(any_call_of_nvrtc_may_fail) {
    failing_prefix = "nvrtc";
    fail_at_every_point(
        (Story){.tale = OWN.tale, .settings = "cuda.libraries=never,cuda.cache=off"}, &failing_call,
        NAME_nvrtcCompileProgram);
}

TEST(any_call_may_fail_while_cublaslt_is_timed_and_used) {
    fail_at_every_point(BLAS, &failing_call, NAME_cublasLtMatmul);
}

TEST(any_call_of_cudnn_may_fail) {
    failing_prefix = "cudnn";
    fail_at_every_point(DNN, &failing_call, NAME_cudnnBackendExecute);
}

TEST(any_allocation_may_fail) {
    fail_at_every_point(OWN, &spy.failing_allocation, NAME_cuGraphLaunch);
    fail_at_every_point(BLAS, &spy.failing_allocation, NAME_cublasLtMatmul);
    fail_at_every_point(DNN, &spy.failing_allocation, NAME_cudnnBackendExecute);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BARE_TEST(any_call_of_the_driver_may_fail), BARE_TEST(any_call_of_nvrtc_may_fail),
        BARE_TEST(any_call_may_fail_while_cublaslt_is_timed_and_used),
        BARE_TEST(any_call_of_cudnn_may_fail), BARE_TEST(any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
