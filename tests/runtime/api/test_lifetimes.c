// Contexts on the host's device and on our own: what they take, and that they give it all back.
#define _POSIX_C_SOURCE 200809L
#include <malloc.h>
#include <unistd.h>

#include "fixture.h"

enum { CYCLES = 200, WARM_UP_CYCLES = 20, MOST_GROWTH = 1000000 };

// A sanitizer holds freed memory back, and finds leaks by itself.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
static const bool IS_SANITIZED = true;
#else
static const bool IS_SANITIZED = false;
#endif

#ifdef _WIN32
#include <psapi.h>

// Under Wine the driver allocates from Linux's heap, which cannot be trimmed from here.
static const bool CAN_TRIM = false;

static long resident_bytes(void) {
    PROCESS_MEMORY_COUNTERS counters;
    assert_true(GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters));
    return (long)counters.WorkingSetSize;
}

static long allocated_bytes(void) {
    long bytes = 0;
    HeapLock(GetProcessHeap());
    for (PROCESS_HEAP_ENTRY entry = {0}; HeapWalk(GetProcessHeap(), &entry);) {
        bytes += entry.wFlags & PROCESS_HEAP_ENTRY_BUSY ? (long)entry.cbData : 0;
    }
    HeapUnlock(GetProcessHeap());
    return bytes;
}
#else
static const bool CAN_TRIM = true;

static long resident_bytes(void) {
    malloc_trim(0);
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    bool is_read = file && fgets(line, sizeof line, file);
    assert_true(file && fclose(file) == 0 && is_read);
    return strtol(line + strcspn(line, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
}

static long allocated_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
}
#endif

// With a reference added, so that it can be asked what is left.
static WGPUInstance instance_of(tenon_session *session) {
    tenon_webgpu_device handles = {.size = sizeof handles};
    assert_ok(tenon_webgpu_get_device(tenon_session_context(session, 0), &handles));
    wgpuInstanceAddRef(handles.instance);
    return handles.instance;
}

static void assert_is_empty(WGPUInstance instance) {
    assert_int_equal(objects_alive(instance), 0);
    wgpuInstanceRelease(instance);
}

// ---- Importing

TEST(an_import_adds_one_reference_to_each_handle) {
    static const Kind kinds[] = {KIND_Instance, KIND_Adapter, KIND_Device, KIND_Queue};
    tenon_session *session = open_session(&LAYERS);
    assert_layers_run(session, 1, ROWS);
    for (int index = 0; index < COUNT(kinds); index++) {
        assert_int_equal(spy.held[kinds[index]], 1);
    }
    tenon_webgpu_device handles = {.size = sizeof handles};
    assert_ok(tenon_webgpu_get_device(context, &handles));
    assert_true(handles.instance == host.instance && handles.adapter == host.adapter &&
                handles.device == host.device && handles.queue == host.queue);
    tenon_session_release(session);
}

TEST(the_hosts_device_and_its_callbacks_stay_the_hosts) {
    float values[ELEMENTS];
    tenon_session *session = open_session(&LAYERS);
    assert_layers_run(session, 1, ROWS);
    wgpuBufferRelease(host_buffer(&host, WGPUBufferUsage_None, 4));
    assert_int_equal(atomic_exchange(&host.errors, 0), 1);
    assert_layers_run(session, 2, ROWS);
    tenon_session_release(session);
    assert_nothing_is_left();

    WGPUBuffer buffer = input_buffer(3, ANY_USE);
    host_read_buffer(&host, buffer, 0, values, sizeof values);
    assert_true(values[1] == input_at(3, 1));
    assert_int_equal(host.losses, 0);
    wgpuBufferRelease(buffer);
}

static void note_error(WGPUPopErrorScopeStatus status, WGPUErrorType type, WGPUStringView message,
                       void *noted, void *unused) {
    (void)status, (void)message, (void)unused;
    *(WGPUErrorType *)noted = type;
}

TEST(a_scope_of_the_hosts_keeps_its_own_error_across_a_run) {
    WGPUErrorType noted = WGPUErrorType_NoError;
    tenon_session *session = open_session(&LAYERS);
    wgpuDevicePushErrorScope(host.device, WGPUErrorFilter_Validation);
    wgpuBufferRelease(host_buffer(&host, WGPUBufferUsage_None, 4));
    assert_layers_run(session, 1, ROWS);
    wgpuDevicePopErrorScope(host.device,
                            (WGPUPopErrorScopeCallbackInfo){NULL, WGPUCallbackMode_AllowSpontaneous,
                                                            note_error, &noted, NULL});
    assert_int_equal(noted, WGPUErrorType_Validation);
    tenon_session_release(session);
}

TEST(the_wishes_name_timestamps_and_limits_above_the_defaults) {
    tenon_webgpu_wishes wishes = {.size = sizeof wishes};
    WGPULimits defaults = WGPU_LIMITS_INIT;
    assert_ok(tenon_webgpu_get_wishes(&wishes));
    assert_int_equal(wgpuDeviceGetLimits(host.device, &defaults), WGPUStatus_Success);
    assert_true(wishes.feature_count > 0 && wishes.features[0] == WGPUFeatureName_TimestampQuery);
    assert_true(wishes.max_buffer_size > defaults.maxBufferSize);
    assert_true(wishes.max_storage_buffer_binding_size > defaults.maxStorageBufferBindingSize);
    assert_true(wishes.max_compute_workgroup_storage_size >
                defaults.maxComputeWorkgroupStorageSize);
    assert_true(wishes.max_storage_buffers_per_shader_stage >
                defaults.maxStorageBuffersPerShaderStage);
}

TEST(the_standard_functions_and_a_device_with_no_features_are_enough) {
    assert_nothing_is_left();
    spy.is_standard = true;
    assert_ok(import_host(NULL));
    tenon_session *session = open_session(&LAYERS);
    assert_layers_run(session, 1, ROWS);
    tenon_session_release(session);
}

TEST(a_failed_import_takes_nothing) {
    assert_nothing_is_left();
    assert_status(import_host("webgpu.colour=red"), TENON_ERROR_ARGUMENT, "is not a setting");
    spy.missing = "wgpuQueueSubmit";
    assert_status(import_host(NULL), TENON_ERROR_UNAVAILABLE, "has no function wgpuQueueSubmit");
    tenon_webgpu_device handles = host_handles(&host);
    handles.queue = NULL;
    assert_status(tenon_webgpu_import(&handles, NULL, &context), TENON_ERROR_ARGUMENT, "queue");
    assert_null(context);
}

TEST(a_failed_session_takes_nothing) {
    static const Model unknown = {TENON_FLOAT32, {"x"}, {0}, {"Juggle y x"}, {"y"}};
    tenon_session *session = NULL;
    tenon_session_options options = {.contexts = &context, .context_count = 1};
    assert_status(try_session(&unknown, options, &session), TENON_ERROR_UNSUPPORTED, "Juggle");
    assert_null(session);
}

// ---- Orders of release

enum { HANDLE_COUNT = 5, ORDER_COUNT = 120 };

static void release_in_order(int order) {
    assert_ok(import_host(NULL));
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = buffer_tensor(order, ANY_USE);
    tenon_tensor *output = kept_output(session, input);
    tenon_run *run = start(session, output, NULL); // left in flight
    int left[HANDLE_COUNT] = {0, 1, 2, 3, 4};
    for (int count = HANDLE_COUNT, digits = order; count > 0; digits /= count--) {
        int which = left[digits % count];
        left[digits % count] = left[count - 1];
        assert_true(which != 0 || has_layers_values(output, order));
        tenon_tensor_release(which == 0 ? output : which == 1 ? input : NULL);
        tenon_session_release(which == 2 ? session : NULL);
        tenon_run_release(which == 3 ? run : NULL);
        tenon_context_release(which == 4 ? context : NULL);
    }
    context = NULL;
}

TEST(handles_may_be_released_in_any_order) {
    for (int order = 0; order < ORDER_COUNT; order++) {
        assert_nothing_is_left();
        release_in_order(order);
    }
}

TEST(the_host_may_release_its_handles_first) {
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = buffer_tensor(1, ANY_USE);
    tenon_tensor *output =
        texture_tensor(WGPUTextureUsage_TextureBinding | WGPUTextureUsage_CopyDst);
    close_host();
    assert_ok(run_into(session, input, output));
    assert_true(has_layers_values(output, 1));
    tenon_session_release(session);
    tenon_tensor_release(input);
    tenon_tensor_release(output);
}

// ---- Default contexts

TEST(sessions_share_the_default_context_and_the_last_one_closes_it) {
    tenon_session *first = open_default_session(&LAYERS, "webgpu", WITH_HANDLES);
    tenon_session *second = open_default_session(&LAYERS, "webgpu", WITH_HANDLES);
    assert_ptr_equal(tenon_session_context(first, 0), tenon_session_context(second, 0));
    WGPUInstance instance = instance_of(first);
    assert_layers_run(first, 1, ROWS);
    tenon_session_release(first);
    assert_layers_run(second, 2, ROWS);
    tenon_session_release(second);
    assert_is_empty(instance);

    tenon_session *later = open_default_session(&LAYERS, "webgpu", WITH_HANDLES);
    assert_int_equal(context_info(tenon_session_context(later, 0)).pipelines_created, 0);
    assert_layers_run(later, 3, ROWS);
    tenon_session_release(later);
}

TEST(keep_alive_keeps_the_device_and_its_kernels_until_it_is_undone) {
    tenon_context_options kept = {.settings = WITH_HANDLES.settings, .keep_alive = true};
    tenon_session *session = open_default_session(&LAYERS, "webgpu", kept);
    WGPUInstance instance = instance_of(session);
    assert_layers_run(session, 1, ROWS);
    uint64_t pipelines = context_info(tenon_session_context(session, 0)).pipelines_created;
    tenon_session_release(session);
    tenon_session_release(open_default_session(&LAYERS, "webgpu", kept));

    session = open_default_session(&LAYERS, "webgpu", WITH_HANDLES);
    assert_int_equal(context_info(tenon_session_context(session, 0)).pipelines_created, pipelines);
    tenon_release_kept_contexts();
    tenon_release_kept_contexts();
    assert_layers_run(session, 2, ROWS);
    assert_int_equal(context_info(tenon_session_context(session, 0)).pipelines_created, pipelines);
    tenon_session_release(session);
    assert_is_empty(instance);
}

TEST(the_plugin_has_no_handles_and_says_how_to_get_them) {
    static const char advice[] = "webgpu.implementation=native";
    Job job;
    tenon_run *run = NULL;
    tenon_webgpu_device handles = {.size = sizeof handles};
    tenon_webgpu_buffer range = {.size = sizeof range, .buffer = input_buffer(1, ANY_USE)};
    tenon_session *session = open_default_session(&LAYERS, "webgpu", (tenon_context_options){0});
    tenon_context *shared = tenon_session_context(session, 0);
    tenon_tensor *input = input_tensor(1, ROWS);
    tenon_tensor *output = kept_output(session, input);
    tenon_tensor *wrapped = NULL;
    WGPUCommandEncoder encoder = host_encoder(&host);
    assert_string_equal(context_info(shared).implementation, "plugin");
    assert_true(has_layers_values(output, 1));
    assert_status(tenon_webgpu_get_device(shared, &handles), TENON_ERROR_ARGUMENT, advice);
    assert_status(tenon_webgpu_get_buffer(output, &range), TENON_ERROR_ARGUMENT, advice);
    assert_status(tenon_webgpu_wrap_buffer(shared, &range, TENON_FLOAT32, SHAPE, 2, &wrapped),
                  TENON_ERROR_ARGUMENT, advice);
    assert_status(tenon_webgpu_record(session, encoder, job_options(&job, input, NULL), &run),
                  TENON_ERROR_ARGUMENT, advice);
    wgpuCommandEncoderRelease(encoder);
    wgpuBufferRelease(range.buffer);
    tenon_tensor_release(output);
    tenon_tensor_release(input);
    tenon_session_release(session);
}

TEST(a_context_of_ones_own_is_on_the_plugin_only_if_a_setting_asks) {
    tenon_context_options asking = {.size = sizeof asking,
                                    .settings = "webgpu.implementation=plugin"};
    assert_ok(tenon_context_create("webgpu", NULL, &context));
    assert_string_equal(context_info(context).implementation, "wgpu-native");
    assert_nothing_is_left();
    assert_ok(tenon_context_create("webgpu", &asking, &context));
    assert_string_equal(context_info(context).implementation, "plugin");
}

// ---- Many lives

static void assert_cycles_leave_nothing(void (*cycle)(int seed), bool judges_resident_bytes) {
    long allocated = 0;
    long resident = 0;
    for (int turn = 0; turn < WARM_UP_CYCLES + (IS_SANITIZED ? 0 : CYCLES); turn++) {
        if (turn == WARM_UP_CYCLES) {
            allocated = allocated_bytes();
            resident = resident_bytes();
        }
        cycle(turn);
        assert_nothing_is_left();
    }
    if (!IS_SANITIZED) {
        allocated = allocated_bytes() - allocated;
        resident = resident_bytes() - resident;
        print_message("the process grew by %ld bytes allocated, %ld resident\n", allocated,
                      resident);
        assert_true(allocated < MOST_GROWTH);
        assert_true(resident < MOST_GROWTH || !judges_resident_bytes || !CAN_TRIM);
    }
}

static void native_cycle(int seed) {
    tenon_session *session = open_default_session(&LAYERS, "webgpu", WITH_HANDLES);
    WGPUInstance instance = instance_of(session);
    assert_layers_run(session, seed, ROWS);
    tenon_session_release(session);
    assert_is_empty(instance);
}

static void plugin_cycle(int seed) {
    tenon_session *session = open_default_session(&LAYERS, "webgpu", (tenon_context_options){0});
    assert_layers_run(session, seed, ROWS);
    tenon_session_release(session);
}

static void imported_cycle(int seed) {
    assert_ok(import_host(NULL));
    tenon_session *session = open_session(&LAYERS);
    tenon_tensor *input = buffer_tensor(seed, ANY_USE);
    tenon_tensor *output = texture_tensor(WGPUTextureUsage_RenderAttachment);
    assert_layers_run(session, seed, ROWS);
    run_recorded(session, input, output);
    tenon_session_release(session);
    tenon_tensor_release(input);
    tenon_tensor_release(output);
}

// With or without Tenon, lavapipe leaks 3 KB in small pieces for each device that is opened. They
// pin many pages, so only on a real GPU does the resident size say anything.
TEST(two_hundred_default_contexts_leave_nothing) {
    assert_ok(tenon_context_default("webgpu", NULL, &context));
    bool is_software = context_info(context).is_software;
    assert_nothing_is_left();
    assert_cycles_leave_nothing(native_cycle, !is_software);
    assert_cycles_leave_nothing(plugin_cycle, !is_software);
}

// With or without Tenon, NVIDIA's driver maps about 5 MB more as pipelines come and go on one
// device. So here it is only on the software adapter that the resident size says anything.
TEST(two_hundred_imported_contexts_leave_nothing) {
    bool is_software = context_info(context).is_software;
    assert_nothing_is_left();
    assert_cycles_leave_nothing(imported_cycle, is_software);
}

// ---- Weights

TEST(no_heap_copy_of_a_large_weight_is_kept) {
    // One weight is used as it is stored, one is packed, and one is computed first.
    static const Model large = {TENON_FLOAT32,
                                {"x 64 1024"},
                                {"shift 64 1024", "w 1024 1024", "v 512 1024"},
                                {"Add a x shift", "MatMul b a w", "Transpose t v", "MatMul y b t"},
                                {"y"}};
    enum { SMALLEST_WEIGHT = 64 * 1024 * sizeof(float) };
    Bytes bytes = model_bytes(&large);
    tenon_session *session = NULL;
    tenon_binding input = {0};
    tenon_session_options options = {
        .size = sizeof options, .contexts = &context, .context_count = 1};
    assert_ok(tenon_session_create_from_bytes(bytes.data, bytes.size, &options, &session));
    assert_ok(tenon_tensor_create(TENON_FLOAT32, (int64_t[]){64, 1024}, 2, &input.tensor));
    assert_ok(run_into(session, input.tensor, NULL));
    tenon_tensor_release(input.tensor);
    assert_true(session_stats(session).weight_bytes > bytes.size - SMALLEST_WEIGHT);
    assert_in_range(spy.heap_bytes, 1, SMALLEST_WEIGHT - 1);
    tenon_session_release(session);
    assert_int_equal(context_info(context).device_bytes, 0);
    assert_int_equal(context_info(context).staging_bytes, 0);
    free(bytes.data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HOSTED_TEST(an_import_adds_one_reference_to_each_handle),
        HOSTED_TEST(the_hosts_device_and_its_callbacks_stay_the_hosts),
        HOSTED_TEST(a_scope_of_the_hosts_keeps_its_own_error_across_a_run),
        PLAIN_TEST(the_wishes_name_timestamps_and_limits_above_the_defaults),
        PLAIN_TEST(the_standard_functions_and_a_device_with_no_features_are_enough),
        HOSTED_TEST(a_failed_import_takes_nothing),
        HOSTED_TEST(a_failed_session_takes_nothing),
        HOSTED_TEST(handles_may_be_released_in_any_order),
        HOSTED_TEST(the_host_may_release_its_handles_first),
        BARE_TEST(sessions_share_the_default_context_and_the_last_one_closes_it),
        BARE_TEST(keep_alive_keeps_the_device_and_its_kernels_until_it_is_undone),
        HOSTED_TEST(the_plugin_has_no_handles_and_says_how_to_get_them),
        BARE_TEST(a_context_of_ones_own_is_on_the_plugin_only_if_a_setting_asks),
        BARE_TEST(two_hundred_default_contexts_leave_nothing),
        HOSTED_TEST(two_hundred_imported_contexts_leave_nothing),
        HOSTED_TEST(no_heap_copy_of_a_large_weight_is_kept)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
