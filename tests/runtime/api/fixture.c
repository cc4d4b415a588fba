// Sets tests up, and checks what they leave behind.
#include "fixture.h"

const int64_t SHAPE[2] = {ROWS, WIDTH};
const WGPUBufferUsage ANY_USE =
    WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
const tenon_context_options WITH_HANDLES = {.settings = "webgpu.implementation=native"};
const Model FOUR_DOUBLINGS = {TENON_FLOAT32,
                              {"x rows 8"},
                              {0},
                              {"Add y x x", "Add b y y", "Add c b b", "Add d c c"},
                              {"y", "b", "c", "d"}};

Host host;
tenon_context *context;
static size_t hosts_objects;

void check_status(tenon_status given, tenon_status wanted, const char *words, const char *file,
                  int line) {
    if (given != wanted || !strstr(tenon_last_error(), words)) {
        print_error("status %d, \"%s\", in place of %d, \"%s\"\n", given, tenon_last_error(),
                    wanted, words);
        _fail(file, line);
    }
}

void open_host(const tenon_webgpu_wishes *wishes) {
    assert_true(host_open(&host, wishes));
    spy.device = host.device;
    hosts_objects = objects_alive(host.instance);
}

tenon_status import_host(const char *settings) {
    settings = settings ? settings : getenv("TENON_TEST_SETTINGS");
    tenon_webgpu_device handles = host_handles(&host);
    tenon_context_options options = {.size = sizeof options, .settings = settings};
    handles.lookup = spy_lookup;
    return tenon_webgpu_import(&handles, &options, &context);
}

void assert_nothing_is_left(void) {
    tenon_context_release(context);
    context = NULL;
    for (Kind kind = 0; kind < KIND_COUNT; kind++) {
        if (spy.held[kind] != 0) {
            fail_msg("%d references to a %s are left", spy.held[kind], spy_kind_name(kind));
        }
    }
    assert_int_equal(spy.heap_bytes, 0);
    assert_int_equal(spy.open_scopes, 0);
    assert_int_equal(spy.unlabelled, 0);
    assert_int_equal(host.errors, 0);
    if (host.device) {
        assert_int_equal(objects_alive(host.instance), hosts_objects);
    }
}

void close_host(void) {
    host_close(&host);
    host = (Host){0};
}

int set_up_bare(void **state) {
    (void)state;
    spy = (Spy){0};
    return tenon_set_allocator(&SPY_ALLOCATOR);
}

int set_up_plain(void **state) {
    assert_ok(set_up_bare(state));
    open_host(NULL);
    return import_host(NULL);
}

int set_up_hosted(void **state) {
    tenon_webgpu_wishes wishes = {.size = sizeof wishes};
    assert_ok(tenon_webgpu_get_wishes(&wishes));
    assert_ok(set_up_bare(state));
    open_host(&wishes);
    return import_host(NULL);
}

int tear_down(void **state) {
    (void)state;
    spy_finish_work();
    assert_nothing_is_left();
    if (host.device) {
        close_host();
    }
    return tenon_set_allocator(NULL);
}

// ---- Sessions and tensors

tenon_status try_session(const Model *model, tenon_session_options options,
                         tenon_session **session) {
    Bytes bytes = model_bytes(model);
    options.size = sizeof options;
    options.copy_bytes = true;
    tenon_status status =
        tenon_session_create_from_bytes(bytes.data, bytes.size, &options, session);
    free(bytes.data);
    return status;
}

tenon_status try_written_session(const char *name, tenon_session_options options,
                                 tenon_session **session) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("TENON_TEST_MODELS"), name);
    options.size = sizeof options;
    return tenon_session_create(path, &options, session);
}

tenon_session *open_session(const Model *model) {
    tenon_session *session = NULL;
    assert_ok(try_session(model, (tenon_session_options){.contexts = &context, .context_count = 1},
                          &session));
    return session;
}

tenon_session *open_default_session(const Model *model, const char *providers,
                                    tenon_context_options options) {
    tenon_session *session = NULL;
    options.size = sizeof options;
    assert_ok(try_session(
        model, (tenon_session_options){.providers = providers, .context_options = &options},
        &session));
    return session;
}

tenon_context_info context_info(tenon_context *which) {
    tenon_context_info info = {.size = sizeof info};
    assert_ok(tenon_context_get_info(which, &info));
    return info;
}

tenon_session_stats session_stats(tenon_session *session) {
    tenon_session_stats stats = {.size = sizeof stats};
    assert_ok(tenon_session_get_stats(session, &stats));
    return stats;
}

tenon_tensor *input_tensor(int seed, int64_t rows) {
    tenon_tensor *tensor = NULL;
    assert_ok(tenon_tensor_create(TENON_FLOAT32, (int64_t[]){rows, WIDTH}, 2, &tensor));
    for (size_t index = 0; index < tenon_tensor_count(tensor); index++) {
        ((float *)tenon_tensor_data(tensor))[index] = input_at(seed, index);
    }
    return tensor;
}

WGPUBuffer input_buffer(int seed, WGPUBufferUsage usage) {
    WGPUBuffer buffer = wgpuDeviceCreateBuffer(
        host.device,
        &(WGPUBufferDescriptor){.usage = usage, .size = TENSOR_BYTES, .mappedAtCreation = true});
    float *values = wgpuBufferGetMappedRange(buffer, 0, TENSOR_BYTES);
    for (size_t index = 0; index < ELEMENTS; index++) {
        values[index] = input_at(seed, index);
    }
    wgpuBufferUnmap(buffer);
    return buffer;
}

tenon_status try_wrap(WGPUBuffer buffer, uint64_t offset, tenon_tensor **tensor) {
    tenon_webgpu_buffer range = {.size = sizeof range, .buffer = buffer, .offset = offset};
    return tenon_webgpu_wrap_buffer(context, &range, TENON_FLOAT32, SHAPE, 2, tensor);
}

tenon_tensor *wrap(WGPUBuffer buffer, uint64_t offset) {
    tenon_tensor *tensor = NULL;
    assert_ok(try_wrap(buffer, offset, &tensor));
    return tensor;
}

tenon_tensor *buffer_tensor(int seed, WGPUBufferUsage usage) {
    WGPUBuffer buffer = input_buffer(seed, usage);
    tenon_tensor *tensor = wrap(buffer, 0);
    wgpuBufferRelease(buffer);
    return tensor;
}

tenon_tensor *texture_tensor_in(WGPUTextureFormat format, WGPUTextureUsage usage) {
    tenon_tensor *tensor = NULL;
    tenon_webgpu_texture image = {.size = sizeof image,
                                  .texture = host_texture(&host, format, usage, WIDTH, ROWS)};
    assert_ok(tenon_webgpu_wrap_texture(context, &image, TENON_FLOAT32, SHAPE, 2, &tensor));
    wgpuTextureRelease(image.texture);
    return tensor;
}

tenon_tensor *texture_tensor(WGPUTextureUsage usage) {
    return texture_tensor_in(WGPUTextureFormat_R32Float, usage);
}

// ---- Runs

tenon_run_options *job_options(Job *job, tenon_tensor *input, tenon_tensor *output) {
    *job = (Job){{"x", input},
                 {"y", output},
                 {.size = sizeof job->options,
                  .inputs = &job->input,
                  .input_count = 1,
                  .outputs = &job->output,
                  .output_count = 1}};
    return &job->options;
}

tenon_status run_into(tenon_session *session, tenon_tensor *input, tenon_tensor *output) {
    tenon_binding result = {"y", output};
    tenon_status status = tenon_session_run(session, &(tenon_binding){"x", input}, 1, &result, 1);
    tenon_tensor_release(output ? NULL : result.tensor);
    return status;
}

tenon_run *start(tenon_session *session, tenon_tensor *input, tenon_tensor *output) {
    Job job;
    tenon_run *run = NULL;
    assert_ok(tenon_run_start(session, job_options(&job, input, output), &run));
    return run;
}

tenon_run *record(tenon_session *session, WGPUCommandEncoder encoder, tenon_tensor *input,
                  tenon_tensor *output) {
    Job job;
    tenon_run *run = NULL;
    assert_ok(tenon_webgpu_record(session, encoder, job_options(&job, input, output), &run));
    return run;
}

void run_recorded(tenon_session *session, tenon_tensor *input, tenon_tensor *output) {
    WGPUCommandEncoder encoder = host_encoder(&host);
    tenon_run *run = record(session, encoder, input, output);
    host_submit(&host, encoder);
    assert_ok(tenon_webgpu_submitted(run));
    assert_ok(tenon_run_wait(run));
    tenon_run_release(run);
}

tenon_tensor *kept_output(tenon_session *session, tenon_tensor *input) {
    Job job;
    tenon_run *run = NULL;
    job_options(&job, input, NULL)->keep_on_device = true;
    assert_ok(tenon_run_start(session, &job.options, &run));
    assert_ok(tenon_run_wait(run));
    tenon_tensor *output = tenon_run_output(run, 0);
    tenon_tensor_retain(output);
    tenon_run_release(run);
    return output;
}

tenon_status poll_to_the_end(tenon_run *run) {
    tenon_status status = TENON_PENDING;
    while (status == TENON_PENDING) {
        status = tenon_run_poll(run);
    }
    return status;
}

bool has_layers_values(tenon_tensor *output, int seed) {
    size_t count = tenon_tensor_count(output);
    float *values = calloc(count + 1, sizeof *values);
    bool is_right = values && count > 0 &&
                    tenon_tensor_read(output, values, count * sizeof *values) == TENON_OK;
    for (size_t index = 0; index < count && is_right; index++) {
        is_right = values[index] == layers_at(seed, index);
    }
    free(values);
    return is_right;
}

void assert_layers_run(tenon_session *session, int seed, int64_t rows) {
    tenon_tensor *input = input_tensor(seed, rows);
    tenon_tensor *output = input_tensor(0, rows);
    assert_ok(run_into(session, input, output));
    assert_true(has_layers_values(output, seed));
    tenon_tensor_release(input);
    tenon_tensor_release(output);
}
