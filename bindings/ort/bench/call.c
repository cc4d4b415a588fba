// Times a call through ONNX Runtime's C API beside the same call through Tenon's: wrap an input,
// run, read the output, and release both. The model negates `x`, four floats, into `y`.
// Usage: bench_ort_call MODEL
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "onnxruntime_c_api.h"
#include "tenon/tenon.h"

enum { ROUNDS = 31, CALLS = 20000 };

static const int64_t SHAPE[] = {4};
static float elements[] = {1, 2, 3, 4};

static tenon_session *ours;
static const OrtApi *api;
static OrtSession *theirs;
static OrtMemoryInfo *memory;
static OrtRunOptions *run_options;

static bool call_tenon(void) {
    tenon_binding x = {"x", NULL};
    tenon_binding y = {"y", NULL};
    bool is_right = !tenon_tensor_wrap(TENON_FLOAT32, SHAPE, 1, elements, &x.tensor) &&
                    !tenon_session_run(ours, &x, 1, &y, 1) &&
                    *(const float *)tenon_tensor_data(y.tensor) == -1;
    tenon_tensor_release(x.tensor);
    tenon_tensor_release(y.tensor);
    return is_right;
}

static bool call_with(const OrtRunOptions *options) {
    const char *names[] = {"x", "y"};
    OrtValue *x = NULL;
    OrtValue *y = NULL;
    void *data = NULL;
    bool is_right =
        !api->CreateTensorWithDataAsOrtValue(memory, elements, sizeof elements, SHAPE, 1,
                                             ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x) &&
        !api->Run(theirs, options, &names[0], (const OrtValue *const *)&x, 1, &names[1], 1, &y) &&
        !api->GetTensorMutableData(y, &data) && *(const float *)data == -1;
    api->ReleaseValue(x);
    api->ReleaseValue(y);
    return is_right;
}

static bool call_plainly(void) {
    return call_with(NULL);
}

static bool call_cancellably(void) {
    return call_with(run_options);
}

static bool open_sessions(const char *path, OrtEnv **env) {
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    tenon_session_options options = {.size = sizeof options, .providers = "cpu"};
    return !tenon_session_create(path, &options, &ours) &&
           !api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "", env) &&
           !api->CreateSession(*env, path, NULL, &theirs) && !api->CreateRunOptions(&run_options) &&
           !api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory);
}

static double cpu_microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

int main(int count, char **arguments) {
    struct {
        const char *name;
        bool (*call)(void);
        double best;
    } sides[] = {{"tenon_session_run", call_tenon, INFINITY},
                 {"Run", call_plainly, INFINITY},
                 {"Run with OrtRunOptions", call_cancellably, INFINITY}};
    enum { SIDES = sizeof sides / sizeof *sides };
    OrtEnv *env = NULL;
    bool is_right = count == 2 && open_sessions(arguments[1], &env);
    for (int round = 0; round < ROUNDS * SIDES && is_right; round++) {
        double start = cpu_microseconds();
        for (int call = 0; call < CALLS && is_right; call++) {
            is_right = sides[round % SIDES].call();
        }
        double mean = (cpu_microseconds() - start) / CALLS;
        sides[round % SIDES].best = fmin(sides[round % SIDES].best, mean);
    }
    for (int side = 0; side < SIDES && is_right; side++) {
        printf("%-24s%6.2f us %+6.2f\n", sides[side].name, sides[side].best,
               sides[side].best - sides[0].best);
    }
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
