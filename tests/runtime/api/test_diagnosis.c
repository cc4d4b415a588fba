// Profiles, logs, the debug mode and dumped kernels.
#define _POSIX_C_SOURCE 200809L
#include <dirent.h>

#include "fixture.h"

enum { TEXT_CAPACITY = 4096, KERNELS = 2 };

// ---- Profiles

typedef struct Seen {
    tenon_session *session;
    const char *provider;
    int profiles;
    char table[TEXT_CAPACITY];
    char trace[TEXT_CAPACITY];
} Seen;

static void assert_is_rows(const tenon_profile_tensor *tensor) {
    assert_true(tensor->type == TENON_FLOAT32 && tensor->rank == 2);
    assert_memory_equal(tensor->shape, SHAPE, sizeof SHAPE);
}

static void assert_covers(const Seen *seen, const tenon_profile_record *record, size_t at,
                          const char *name, const char *type) {
    tenon_node_info node = {.size = sizeof node};
    assert_ok(tenon_session_get_node(seen->session, record->nodes[at], &node));
    assert_string_equal(node.name, name);
    assert_string_equal(record->node_names[at], name);
    assert_string_equal(record->op_types[at], type);
}

static void check_profile(void *user, const tenon_profile *profile) {
    Seen *seen = user;
    seen->profiles++;
    assert_int_equal(tenon_profile_count(profile), KERNELS);
    assert_null(tenon_profile_get(profile, KERNELS));
    const tenon_profile_record *first = tenon_profile_get(profile, 0);
    const tenon_profile_record *second = tenon_profile_get(profile, 1);
    assert_true(first->node_count == 2 && second->node_count == 1);
    assert_covers(seen, first, 0, "make_product", "MatMul");
    assert_covers(seen, first, 1, "make_hidden", "Relu");
    assert_covers(seen, second, 0, "make_y", "MatMul");
    for (size_t index = 0; index < KERNELS; index++) {
        const tenon_profile_record *record = tenon_profile_get(profile, index);
        assert_string_equal(record->provider, seen->provider);
        assert_true(*record->kernel && record->input_count == 2 && record->output_count == 1);
        assert_is_rows(&record->inputs[0]);
        assert_is_rows(&record->outputs[0]);
        assert_true(record->start_ns < record->end_ns);
    }
    assert_true(first->start_ns < second->start_ns && first->end_ns < second->end_ns);
    size_t length = tenon_profile_print(profile, TENON_PROFILE_TABLE, NULL, 0);
    assert_int_equal(tenon_profile_print(profile, TENON_PROFILE_TABLE, seen->trace, 4), length);
    assert_int_equal(strlen(seen->trace), 3);
    tenon_profile_print(profile, TENON_PROFILE_TABLE, seen->table, TEXT_CAPACITY);
    tenon_profile_print(profile, TENON_PROFILE_TRACE, seen->trace, TEXT_CAPACITY);
    assert_int_equal(strlen(seen->table), length);
}

// It is on from before the first run, then off, then on again. It releases the session.
static void assert_profiles(tenon_session *session, const char *provider) {
    Seen seen = {.session = session, .provider = provider};
    for (int turn = 0; turn < 3; turn++) {
        assert_ok(tenon_session_set_profiler(session, turn == 1 ? NULL : check_profile, &seen));
        assert_layers_run(session, turn, ROWS);
        assert_int_equal(seen.profiles, 1 + turn / 2);
    }
    assert_int_equal(session_stats(session).plans_made, 1);
    assert_non_null(strstr(seen.table, "MatMul+Relu: float32[5,8]"));
    assert_non_null(strstr(seen.trace, "\"nodes\": [\"make_product\",\"make_hidden\"]"));
    tenon_session_release(session);
}

TEST(kernels_are_timed_inside_one_pass_where_the_device_can) {
    assert_profiles(open_session(&LAYERS), "webgpu");
    assert_int_equal(spy.stamps_inside_passes, 2 * 2 * KERNELS);
    assert_int_equal(spy.created[KIND_ComputePassEncoder], 3);
}

TEST(kernels_are_timed_in_a_pass_each_with_the_standard_feature_alone) {
    static const uint32_t standard = WGPUFeatureName_TimestampQuery;
    tenon_webgpu_wishes wishes = {.size = sizeof wishes};
    assert_ok(tenon_webgpu_get_wishes(&wishes));
    wishes.features = &standard;
    wishes.feature_count = 1;
    open_host(&wishes);
    assert_ok(import_host(NULL));
    assert_profiles(open_session(&LAYERS), "webgpu");
    assert_int_equal(spy.stamps_inside_passes, 0);
    assert_int_equal(spy.created[KIND_ComputePassEncoder], 2 * KERNELS + 1);
}

TEST(the_cpu_provider_reports_the_same) {
    assert_profiles(open_default_session(&LAYERS, "cpu", (tenon_context_options){0}), "cpu");
}

TEST(a_device_with_no_timestamps_says_so) {
    tenon_session *session = open_session(&LAYERS);
    assert_status(tenon_session_set_profiler(session, check_profile, NULL), TENON_ERROR_UNSUPPORTED,
                  "timestamp-query");
    assert_layers_run(session, 1, ROWS);
    tenon_session_release(session);
}

TEST(profiles_of_recorded_runs_arrive_with_a_later_poll) {
    Seen seen = {.session = open_session(&LAYERS), .provider = "webgpu"};
    tenon_tensor *input = buffer_tensor(1, ANY_USE);
    WGPUCommandEncoder encoder = host_encoder(&host);
    tenon_run *runs[3];
    assert_ok(tenon_session_set_profiler(seen.session, check_profile, &seen));
    for (int index = 0; index < COUNT(runs); index++) {
        runs[index] = record(seen.session, encoder, input, NULL);
    }
    assert_ok(tenon_session_set_profiler(seen.session, NULL, NULL));
    host_submit(&host, encoder);
    spy.holds_fences = true;
    for (int index = 0; index < COUNT(runs); index++) {
        assert_ok(tenon_webgpu_submitted(runs[index]));
        assert_int_equal(tenon_run_poll(runs[index]), TENON_PENDING);
    }
    tenon_run_release(runs[0]);
    assert_int_equal(seen.profiles, 0);
    spy_finish_work();
    for (int index = 1; index < COUNT(runs); index++) {
        assert_ok(poll_to_the_end(runs[index]));
        assert_int_equal(seen.profiles, index);
        tenon_run_release(runs[index]);
    }
    tenon_tensor_release(input);
    tenon_session_release(seen.session);
}

// ---- Logs and debugging

static void count_message(void *counts, tenon_log_level level, const char *message) {
    ((int *)counts)[level] += *message != '\0';
}

TEST(the_log_stops_at_its_level) {
    for (int level = TENON_LOG_ERROR; level <= TENON_LOG_DEBUG; level++) {
        int counts[TENON_LOG_DEBUG + 1] = {0};
        tenon_set_logger(count_message, counts, (tenon_log_level)level);
        tenon_session *session =
            open_default_session(&LAYERS, "webgpu", (tenon_context_options){0});
        assert_layers_run(session, 1, ROWS);
        tenon_session_release(session);
        tenon_session_release(
            open_default_session(&LAYERS, "webgpu,cpu",
                                 (tenon_context_options){.settings = "webgpu.library=absent.so"}));
        tenon_set_logger(NULL, NULL, TENON_LOG_DEBUG);
        for (int heard = TENON_LOG_ERROR; heard <= TENON_LOG_DEBUG; heard++) {
            assert_int_equal(counts[heard] > 0, heard > TENON_LOG_ERROR && heard <= level);
        }
    }
}

TEST(in_debug_mode_a_validation_error_names_its_node) {
    static const char *const culprits[KERNELS] = {"node \"make_product\" (MatMul): the GPU refused",
                                                  "node \"make_y\" (MatMul): the GPU refused"};
    spy.expects_refusals = true;
    for (int is_debugged = 0; is_debugged < 2; is_debugged++) {
        assert_nothing_is_left();
        assert_ok(import_host(is_debugged ? "webgpu.debug=1" : NULL));
        tenon_session *session = open_session(&LAYERS);
        tenon_tensor *input = input_tensor(1, ROWS);
        for (int kernel = 0; kernel < KERNELS; kernel++) {
            spy.failing_dispatch = kernel + 1;
            assert_status(run_into(session, input, NULL), TENON_ERROR_DEVICE,
                          is_debugged ? culprits[kernel] : "the GPU refused");
            assert_layers_run(session, kernel, ROWS);
        }
        run_recorded(session, input, NULL);
        tenon_tensor_release(input);
        tenon_session_release(session);
    }
}

static bool is_kernel(const char *folder, const char *name) {
    char text[TEXT_CAPACITY];
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "r");
    bool has_entry_point = false;
    while (file && !has_entry_point && fgets(text, sizeof text, file)) {
        has_entry_point = strstr(text, "@compute") != NULL;
    }
    assert_true(file && fclose(file) == 0);
    return has_entry_point;
}

TEST(each_compiled_kernel_is_dumped_to_a_file) {
    const char *folder = getenv("TENON_TEST_SCRATCH");
    char text[TEXT_CAPACITY];
    assert_nothing_is_left();
    snprintf(text, sizeof text, "webgpu.dump=%s", folder);
    assert_ok(import_host(text));
    tenon_session *session = open_session(&LAYERS);
    assert_layers_run(session, 1, ROWS);
    int kernels = 0;
    DIR *listing = folder ? opendir(folder) : NULL;
    for (const struct dirent *entry = listing ? readdir(listing) : NULL; entry;
         entry = readdir(listing)) {
        kernels += strstr(entry->d_name, ".wgsl") && is_kernel(folder, entry->d_name);
    }
    assert_true(listing && closedir(listing) == 0);
    assert_int_equal(kernels, spy.created[KIND_ComputePipeline]);
    tenon_session_release(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HOSTED_TEST(kernels_are_timed_inside_one_pass_where_the_device_can),
        BARE_TEST(kernels_are_timed_in_a_pass_each_with_the_standard_feature_alone),
        BARE_TEST(the_cpu_provider_reports_the_same),
        PLAIN_TEST(a_device_with_no_timestamps_says_so),
        HOSTED_TEST(profiles_of_recorded_runs_arrive_with_a_later_poll),
        BARE_TEST(the_log_stops_at_its_level),
        HOSTED_TEST(in_debug_mode_a_validation_error_names_its_node),
        HOSTED_TEST(each_compiled_kernel_is_dumped_to_a_file)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
