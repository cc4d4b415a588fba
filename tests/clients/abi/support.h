// What the tests of the C ABI share. They run on the real library too, which shows that they expect
// the right things. test_ort_abi.py writes their models into the current folder.
#ifndef TENON_TESTS_ABI_SUPPORT_H
#define TENON_TESTS_ABI_SUPPORT_H

#include "onnxruntime_c_api.h"

extern const OrtApiBase *base;
extern const OrtApi *api;
extern bool is_tenon;
extern OrtEnv *env;
extern OrtAllocator *allocator; // the default one
extern OrtMemoryInfo *host;
extern OrtSessionOptions *options; // new for each test

void *library_symbol(const char *name);

__attribute__((noreturn)) void stop(const char *file, int line, const char *what, const char *why);
void expect_status(const char *file, int line, const char *call, OrtStatus *status, int code,
                   const char *words);

enum { ANY_ERROR = -1 };

#define CHECK(condition) ((condition) ? (void)0 : stop(__FILE__, __LINE__, #condition, "is false"))
#define EQUAL(a, b) CHECK(strcmp(a, b) == 0)
#define OK(call) expect_status(__FILE__, __LINE__, #call, api->call, ORT_OK, "")
// `words` are looked for only in Tenon's message.
#define FAILS(code, words, call) expect_status(__FILE__, __LINE__, #call, api->call, code, words)

// Defines a test, which the program runs if it is named.
#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void) {                                    \
        add_test(#name, name);                                                                     \
    }                                                                                              \
    static void name(void)

void add_test(const char *name, void (*test)(void));

#define FLOAT ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT
#define INT64 ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64
#define STRING ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING
#define SHAPE(...)                                                                                 \
    (const int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)
#define NAMES(...) ((const char *[]){__VA_ARGS__})
#define VALUES(...) ((const OrtValue *[]){__VA_ARGS__})

OrtSession *load(const char *path); // with `options`
char *read_file(const char *path, size_t *size);
OrtValue *ramp(const int64_t *shape, size_t rank); // floats from 0, in steps of 1
const float *floats_of(const OrtValue *value);

// Frees the text, which is the default allocator's.
void check_text(char *text, const char *expected);

// affine.onnx makes y = 2x + 1 of x, float[N, 2]. This checks the result for a ramp.
void check_affine(const OrtValue *y, int64_t rows);
void run_affine(OrtSession *session, const OrtRunOptions *run_options, int64_t rows);

#endif
