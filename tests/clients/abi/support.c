// Usage: abi LIBRARY TEST...
#include "support.h"

#include <dlfcn.h>
#include <stdio.h>

enum { MOST_TESTS = 64 };

const OrtApiBase *base;
const OrtApi *api;
bool is_tenon;
OrtEnv *env;
OrtAllocator *allocator;
OrtMemoryInfo *host;
OrtSessionOptions *options;

static void *library;
static struct {
    const char *name;
    void (*run)(void);
} tests[MOST_TESTS];
static int test_count;

void stop(const char *file, int line, const char *what, const char *why) {
    fprintf(stderr, "%s:%d: %s: %s\n", file, line, what, why);
    _Exit(EXIT_FAILURE);
}

void expect_status(const char *file, int line, const char *call, OrtStatus *status, int code,
                   const char *words) {
    int found = status ? (int)api->GetErrorCode(status) : ORT_OK;
    const char *message = status ? api->GetErrorMessage(status) : "";
    if ((code == ANY_ERROR ? !status : found != code) || (is_tenon && !strstr(message, words))) {
        fprintf(stderr, "the code is %d\n", found);
        stop(file, line, call, message);
    }
    api->ReleaseStatus(status);
}

void add_test(const char *name, void (*test)(void)) {
    CHECK(test_count < MOST_TESTS);
    tests[test_count].name = name;
    tests[test_count++].run = test;
}

void *library_symbol(const char *name) {
    return dlsym(library, name);
}

OrtSession *load(const char *path) {
    OrtSession *session = NULL;
    OK(CreateSession(env, path, options, &session));
    return session;
}

char *read_file(const char *path, size_t *size) {
    enum { LARGEST = 1 << 16 };
    FILE *file = fopen(path, "rb");
    char *bytes = calloc(LARGEST + 1, 1);
    CHECK(file && bytes);
    *size = fread(bytes, 1, LARGEST, file);
    fclose(file);
    return bytes;
}

OrtValue *ramp(const int64_t *shape, size_t rank) {
    OrtValue *value = NULL;
    float *data = NULL;
    size_t size = 0;
    OK(CreateTensorAsOrtValue(allocator, shape, rank, FLOAT, &value));
    OK(GetTensorMutableData(value, (void **)&data));
    OK(GetTensorSizeInBytes(value, &size));
    for (size_t index = 0; index < size / sizeof *data; index++) {
        data[index] = (float)index;
    }
    return value;
}

const float *floats_of(const OrtValue *value) {
    const void *data = NULL;
    OK(GetTensorData(value, &data));
    return data;
}

void check_text(char *text, const char *expected) {
    EQUAL(text, expected);
    OK(AllocatorFree(allocator, text));
}

void check_affine(const OrtValue *y, int64_t rows) {
    ONNXTensorElementDataType type = 0;
    const int64_t *shape = NULL;
    size_t rank = 0;
    OK(GetTensorElementTypeAndShapeDataReference(y, &type, &shape, &rank));
    CHECK(type == FLOAT && rank == 2 && shape[0] == rows && shape[1] == 2);
    for (int64_t index = 0; index < 2 * rows; index++) {
        CHECK(floats_of(y)[index] == (float)(2 * index + 1));
    }
}

void run_affine(OrtSession *session, const OrtRunOptions *run_options, int64_t rows) {
    OrtValue *x = ramp(SHAPE(rows, 2));
    OrtValue *y = NULL;
    OK(Run(session, run_options, NAMES("x"), VALUES(x), 1, NAMES("y"), 1, &y));
    api->ReleaseValue(x);
    check_affine(y, rows);
    api->ReleaseValue(y);
}

static void run_test(const char *name) {
    int index = 0;
    while (index < test_count && strcmp(tests[index].name, name) != 0) {
        index++;
    }
    CHECK(index < test_count);
    OK(CreateEnv(ORT_LOGGING_LEVEL_FATAL, "tests", &env));
    OK(CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &host));
    OK(CreateSessionOptions(&options));
    tests[index].run();
    api->ReleaseSessionOptions(options);
    api->ReleaseMemoryInfo(host);
    api->ReleaseEnv(env);
}

int main(int count, char **arguments) {
    CHECK(count > 2);
    library = dlopen(arguments[1], RTLD_NOW);
    CHECK(library);
    base = ((const OrtApiBase *(*)(void))library_symbol("OrtGetApiBase"))();
    api = base->GetApi(ORT_API_VERSION);
    is_tenon = strstr(api->GetBuildInfoString(), "Tenon");
    OK(GetAllocatorWithDefaultOptions(&allocator));
    for (int index = 2; index < count; index++) {
        run_test(arguments[index]);
    }
    return EXIT_SUCCESS;
}
