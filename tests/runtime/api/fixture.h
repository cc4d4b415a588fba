// A host with a watched device and a context on it, and the steps that many tests share.
#ifndef TENON_TESTS_FIXTURE_H
#define TENON_TESTS_FIXTURE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "models.h"
#include "spy.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { ROWS = 5, ELEMENTS = ROWS * WIDTH, TENSOR_BYTES = ELEMENTS * sizeof(float) };

extern const int64_t SHAPE[2]; // ROWS by WIDTH
extern const WGPUBufferUsage ANY_USE;
extern const tenon_context_options WITH_HANDLES; // a default context that is on wgpu-native
extern const Model FOUR_DOUBLINGS; // layers that take turns, each with an output: y, b, c and d

extern Host host;
extern tenon_context *context;

// A test on a device with all that Tenon wishes for, on one with nothing, or on none. Each ends by
// checking that nothing is left, on the device or on the heap, and that the host heard no error.
#define HOSTED_TEST(test) cmocka_unit_test_setup_teardown(test, set_up_hosted, tear_down)
#define PLAIN_TEST(test) cmocka_unit_test_setup_teardown(test, set_up_plain, tear_down)
#define BARE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up_bare, tear_down)
#define TEST(name) static void name(void **state __attribute__((unused)))

int set_up_hosted(void **state);
int set_up_plain(void **state);
int set_up_bare(void **state);
int tear_down(void **state);

void open_host(const tenon_webgpu_wishes *wishes);
tenon_status import_host(const char *settings); // into `context`; NULL is TENON_TEST_SETTINGS
void assert_nothing_is_left(void);              // releases `context` first
void close_host(void);

#define assert_ok(call) assert_status(call, TENON_OK, "")
#define assert_status(call, status, words) check_status(call, status, words, __FILE__, __LINE__)
void check_status(tenon_status given, tenon_status wanted, const char *words, const char *file,
                  int line);

// ---- Sessions and tensors

tenon_status try_session(const Model *model, tenon_session_options options,
                         tenon_session **session);
// From a file that test_api.py writes into the folder TENON_TEST_MODELS.
tenon_status try_written_session(const char *name, tenon_session_options options,
                                 tenon_session **session);
tenon_session *open_session(const Model *model); // on `context` alone
tenon_session *open_default_session(const Model *model, const char *providers,
                                    tenon_context_options options);
tenon_context_info context_info(tenon_context *which);
tenon_session_stats session_stats(tenon_session *session);

tenon_tensor *input_tensor(int seed, int64_t rows);       // on the host, from input_at
WGPUBuffer input_buffer(int seed, WGPUBufferUsage usage); // of SHAPE
tenon_status try_wrap(WGPUBuffer buffer, uint64_t offset, tenon_tensor **tensor); // as SHAPE
tenon_tensor *wrap(WGPUBuffer buffer, uint64_t offset);
tenon_tensor *buffer_tensor(int seed, WGPUBufferUsage usage);
tenon_tensor *texture_tensor_in(WGPUTextureFormat format, WGPUTextureUsage usage); // as SHAPE
tenon_tensor *texture_tensor(WGPUTextureUsage usage);                              // in r32float

// ---- Runs with one input and one output, which may be NULL

typedef struct Job {
    tenon_binding input;
    tenon_binding output;
    tenon_run_options options;
} Job;

tenon_run_options *job_options(Job *job, tenon_tensor *input, tenon_tensor *output);
tenon_status run_into(tenon_session *session, tenon_tensor *input, tenon_tensor *output);
tenon_run *start(tenon_session *session, tenon_tensor *input, tenon_tensor *output);
tenon_run *record(tenon_session *session, WGPUCommandEncoder encoder, tenon_tensor *input,
                  tenon_tensor *output);
void run_recorded(tenon_session *session, tenon_tensor *input, tenon_tensor *output);
tenon_tensor *kept_output(tenon_session *session, tenon_tensor *input); // on the device
tenon_status poll_to_the_end(tenon_run *run);

bool has_layers_values(tenon_tensor *output, int seed);
void assert_layers_run(tenon_session *session, int seed, int64_t rows);

#endif
