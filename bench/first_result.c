/* A bare process that loads a test folder's model and runs it, on Tenon or on ONNX Runtime, so that
 * their start-up time and memory can be measured from outside.
 *
 *   bench_first_result FOLDER webgpu|cpu [ONNX_RUNTIME_LIBRARY]
 *
 * It prints a line when the first result is in host memory. After a few more runs it prints, in
 * JSON, its peak resident memory and the result's error. */
#define _POSIX_C_SOURCE 200809L
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "support.h"

enum { FOLDER = 1, PROVIDER, LIBRARY };
enum { MAX_PORTS = 16, LATER_RUNS = 3 };

typedef struct Ports {
    tenon_binding items[MAX_PORTS];
    size_t count;
} Ports;

typedef struct Trial {
    const char *model;
    const char *provider;
    Ports inputs;
    Ports outputs;
} Trial;

static Ports read_ports(const char *folder, const char *side) {
    Ports ports = {0};
    for (; ports.count < MAX_PORTS; ports.count++) {
        char name[64];
        snprintf(name, sizeof name, "test_data_set_0/%s_%zu.pb", side, ports.count);
        ports.items[ports.count].tensor = read_tensor(folder, name);
        if (!ports.items[ports.count].tensor) {
            break;
        }
    }
    return ports;
}

static void announce(int run) {
    if (run == 0) {
        puts("first result");
        fflush(stdout);
    }
}

static void run_tenon(Trial *trial) {
    tenon_session_options options = {
        .size = sizeof options, .providers = trial->provider, .strict = true};
    tenon_session *session = NULL;
    check(tenon_session_create(trial->model, &options, &session));
    for (int run = 0; run <= LATER_RUNS; run++) {
        check(tenon_session_run(session, trial->inputs.items, trial->inputs.count,
                                trial->outputs.items, trial->outputs.count));
        announce(run);
    }
}

/* ---- The peer, through its table of functions, as in ort_api.py */

enum {
    API_VERSION = 24,
    LOG_ERRORS = 3,
    GET_ERROR_MESSAGE = 2,
    CREATE_ENV = 3,
    CREATE_SESSION = 7,
    RUN = 9,
    CREATE_SESSION_OPTIONS = 10,
    GET_INPUT_NAME = 36,
    GET_OUTPUT_NAME = 37,
    CREATE_TENSOR_WITH_DATA = 49,
    CREATE_CPU_MEMORY_INFO = 69,
    GET_DEFAULT_ALLOCATOR = 78,
    APPEND_PROVIDER = 216
};

typedef void (*Function)(void);
static const Function *peer;

static void check_peer(void *status) {
    require(!status, status ? ((const char *(*)(void *))peer[GET_ERROR_MESSAGE])(status) : "");
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `parameters` is a list of types. */
#define CALL(slot, parameters, ...) check_peer(((void *(*)parameters)peer[slot])(__VA_ARGS__))

static void *open_peer(const Trial *trial, const char *library) {
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the user names the peer. */
    void *handle = dlopen(library, RTLD_LAZY);
    void *symbol = handle ? dlsym(handle, "OrtGetApiBase") : NULL;
    require(symbol, "the peer's library cannot be loaded");
    const Function *(*get_base)(void) = NULL;
    memcpy((void *)&get_base, (const void *)&symbol, sizeof symbol);
    peer = ((const Function *(*)(uint32_t))get_base()[0])(API_VERSION);
    require(peer, "the peer's library is too old");
    void *environment = NULL;
    void *options = NULL;
    void *session = NULL;
    CALL(CREATE_ENV, (int, const char *, void **), LOG_ERRORS, "peer", &environment);
    CALL(CREATE_SESSION_OPTIONS, (void **), &options);
    if (strcmp(trial->provider, "webgpu") == 0) {
        CALL(APPEND_PROVIDER, (void *, const char *, void *, void *, size_t), options, "WebGPU",
             NULL, NULL, 0);
    }
    CALL(CREATE_SESSION, (void *, const char *, void *, void **), environment, trial->model,
         options, &session);
    return session;
}

static void bind_peer(void *session, int name_slot, const Ports *ports, char **names,
                      void **values) {
    void *allocator = NULL;
    void *host = NULL;
    CALL(GET_DEFAULT_ALLOCATOR, (void **), &allocator);
    CALL(CREATE_CPU_MEMORY_INFO, (int, int, void **), 0, 0, &host);
    for (size_t at = 0; at < ports->count; at++) {
        const tenon_tensor *tensor = ports->items[at].tensor;
        CALL(name_slot, (void *, size_t, void *, char **), session, at, allocator, &names[at]);
        CALL(CREATE_TENSOR_WITH_DATA,
             (void *, void *, size_t, const int64_t *, size_t, int, void **), host,
             tenon_tensor_data(tensor), tenon_tensor_bytes(tensor), tenon_tensor_shape(tensor),
             tenon_tensor_rank(tensor), (int)tenon_tensor_type(tensor), &values[at]);
    }
}

static void run_peer(const Trial *trial, const char *library) {
    char *names[2][MAX_PORTS];
    void *values[2][MAX_PORTS];
    void *session = open_peer(trial, library);
    bind_peer(session, GET_INPUT_NAME, &trial->inputs, names[0], values[0]);
    bind_peer(session, GET_OUTPUT_NAME, &trial->outputs, names[1], values[1]);
    for (int run = 0; run <= LATER_RUNS; run++) {
        CALL(RUN, (void *, void *, char **, void **, size_t, char **, size_t, void **), session,
             NULL, names[0], values[0], trial->inputs.count, names[1], trial->outputs.count,
             values[1]);
        announce(run);
    }
}

/* ---- Either */

/* getrusage would count what the parent held when it forked. */
static long peak_kibibytes(void) {
    static const char key[] = "VmHWM:";
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    long peak = 0;
    while (status && !peak && fgets(line, sizeof line, status)) {
        peak = strncmp(line, key, strlen(key)) == 0 ? strtol(line + strlen(key), NULL, 10) : 0;
    }
    require(peak > 0, "this system does not tell a process its peak memory");
    fclose(status);
    return peak;
}

/* Outputs like those expected, but zeroed. */
static Ports blank_outputs(const char *folder) {
    Ports ports = read_ports(folder, "output");
    for (size_t at = 0; at < ports.count; at++) {
        const tenon_tensor *tensor = ports.items[at].tensor;
        memset(tenon_tensor_data(tensor), 0, tenon_tensor_bytes(tensor));
    }
    return ports;
}

int main(int count, char **arguments) {
    require(count > PROVIDER, "usage: bench_first_result FOLDER webgpu|cpu [ONNX_RUNTIME_LIBRARY]");
    const char *folder = arguments[FOLDER];
    Path model = path_in(folder, "model.onnx");
    Trial trial = {model.text, arguments[PROVIDER], read_ports(folder, "input"),
                   blank_outputs(folder)};
    if (count > LIBRARY) {
        run_peer(&trial, arguments[LIBRARY]);
    } else {
        run_tenon(&trial);
    }
    long peak = peak_kibibytes();
    Ports expected = read_ports(folder, "output");
    double error = 0;
    for (size_t at = 0; at < expected.count; at++) {
        const tenon_tensor *right = expected.items[at].tensor;
        error = fmax(error, relative_error(trial.outputs.items[at].tensor, right, 0,
                                           tenon_tensor_count(right)));
    }
    printf("{\"peak_mib\": %.1f, \"error\": %.3g}\n", (double)peak / 1024, fmin(error, 1e30));
    fflush(stdout);
    _exit(EXIT_SUCCESS); /* the peer's destructors do not expect its objects to be alive */
}
