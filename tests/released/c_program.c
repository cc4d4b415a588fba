// Written against the first release of the C API. Never edit it to suit a later version.
// It takes a provider's name, and writes a file into the current folder.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tenon/cuda.h>
#include <tenon/tenon.h>
#include <tenon/webgpu.h>

static void expect(bool holds, const char *what, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: %s (%s)\n", line, what, tenon_last_error());
        _Exit(1);
    }
}

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == TENON_OK)
#define IS(text, wanted) EXPECT(strcmp(text, wanted) == 0)

// x [rows, 2]; p = x [[1, 2], [3, -4]], in the node "product"; y = relu(p), in the node "relu".
static const unsigned char MODEL[] = {
    0x08, 0x0a, 0x12, 0x05, 0x6d, 0x61, 0x6b, 0x65, 0x72, 0x3a, 0x86, 0x01, 0x0a, 0x1c, 0x0a, 0x01,
    0x78, 0x0a, 0x01, 0x77, 0x12, 0x01, 0x70, 0x1a, 0x07, 0x70, 0x72, 0x6f, 0x64, 0x75, 0x63, 0x74,
    0x22, 0x06, 0x4d, 0x61, 0x74, 0x4d, 0x75, 0x6c, 0x3a, 0x00, 0x0a, 0x14, 0x0a, 0x01, 0x70, 0x12,
    0x01, 0x79, 0x1a, 0x04, 0x72, 0x65, 0x6c, 0x75, 0x22, 0x04, 0x52, 0x65, 0x6c, 0x75, 0x3a, 0x00,
    0x12, 0x01, 0x67, 0x2a, 0x1b, 0x08, 0x02, 0x08, 0x02, 0x10, 0x01, 0x22, 0x10, 0x00, 0x00, 0x80,
    0x3f, 0x00, 0x00, 0x00, 0x40, 0x00, 0x00, 0x40, 0x40, 0x00, 0x00, 0x80, 0xc0, 0x42, 0x01, 0x77,
    0x5a, 0x17, 0x0a, 0x01, 0x78, 0x12, 0x12, 0x0a, 0x10, 0x08, 0x01, 0x12, 0x0c, 0x0a, 0x06, 0x12,
    0x04, 0x72, 0x6f, 0x77, 0x73, 0x0a, 0x02, 0x08, 0x02, 0x62, 0x17, 0x0a, 0x01, 0x79, 0x12, 0x12,
    0x0a, 0x10, 0x08, 0x01, 0x12, 0x0c, 0x0a, 0x06, 0x12, 0x04, 0x72, 0x6f, 0x77, 0x73, 0x0a, 0x02,
    0x08, 0x02, 0x42, 0x04, 0x0a, 0x00, 0x10, 0x15, 0x72, 0x06, 0x0a, 0x01, 0x6b, 0x12, 0x01, 0x76};
static const unsigned char SEVEN_AND_MINUS_ONE[] = {0x08, 0x02, 0x10, 0x06, 0x4a, 0x08, 0x07,
                                                    0x00, 0x00, 0x00, 0xff, 0xff, 0xff, 0xff};

static const int64_t SHAPE[] = {2, 2};
static float X[] = {1, 1, 5, -2};
static const double P[] = {4, -2, -1, 18};
static const double Y[] = {4, 0, 0, 18};

static bool holds(tenon_tensor *tensor, const double *wanted) {
    double values[4];
    OK(tenon_tensor_read_doubles(tensor, values, 4));
    return values[0] == wanted[0] && values[1] == wanted[1] && values[2] == wanted[2] &&
           values[3] == wanted[3];
}

// ---- Hooks

static _Atomic int allocated;
static _Atomic int freed;
static _Atomic int messages;

static void *allocate(void *user, size_t bytes, size_t alignment) {
    (void)user;
    allocated++;
    return aligned_alloc(alignment, (bytes / alignment + 1) * alignment);
}

static void release(void *user, void *memory) {
    (void)user;
    freed += memory != NULL;
    free(memory);
}

static void hear(void *user, tenon_log_level level, const char *message) {
    messages += user == &messages && level <= TENON_LOG_INFO && *message;
}

static void count(void *user) {
    ++*(int *)user;
}

static void count_success(void *user, tenon_run *run, tenon_status status) {
    *(int *)user += run && status == TENON_OK;
}

static void read_profile(void *user, const tenon_profile *profile) {
    char trace[4096];
    EXPECT(tenon_profile_count(profile) > 0);
    const tenon_profile_record *record = tenon_profile_get(profile, 0);
    EXPECT(record->node_count > 0 && record->output_count > 0 &&
           record->start_ns <= record->end_ns);
    EXPECT(record->outputs[0].type == TENON_FLOAT32);
    EXPECT(tenon_profile_print(profile, TENON_PROFILE_TABLE, NULL, 0) > 0);
    tenon_profile_print(profile, TENON_PROFILE_TRACE, trace, sizeof trace);
    EXPECT(strstr(trace, "traceEvents"));
    count(user);
}

// ---- Uses

static void use_tensors(void) {
    tenon_tensor *tensor = NULL;
    tenon_tensor *sequence = NULL;
    int releases = 0;
    OK(tenon_tensor_wrap(TENON_FLOAT32, SHAPE, 2, X, &tensor));
    OK(tenon_tensor_set_release(tensor, count, &releases));
    EXPECT(tenon_tensor_rank(tensor) == 2 && tenon_tensor_shape(tensor)[1] == 2);
    EXPECT(tenon_tensor_count(tensor) == 4 && tenon_tensor_bytes(tensor) == sizeof X);
    EXPECT(tenon_tensor_data(tensor) == X && !tenon_tensor_context(tensor));
    OK(tenon_sequence_create(&tensor, 1, &sequence));
    EXPECT(tenon_tensor_kind(sequence) == TENON_SEQUENCE && tenon_sequence_length(sequence) == 1);
    EXPECT(tenon_sequence_item(sequence, 0) == tensor && !tenon_sequence_item(sequence, 1));
    tenon_tensor_release(tensor);
    EXPECT(releases == 0);
    tenon_tensor_release(sequence);
    EXPECT(releases == 1);

    OK(tenon_nothing_create(&tensor));
    EXPECT(tenon_tensor_kind(tensor) == TENON_NOTHING);
    tenon_tensor_release(tensor);

    int32_t numbers[2];
    OK(tenon_value_parse(SEVEN_AND_MINUS_ONE, sizeof SEVEN_AND_MINUS_ONE, NULL, &tensor));
    OK(tenon_tensor_read(tensor, numbers, sizeof numbers));
    EXPECT(numbers[0] == 7 && numbers[1] == -1 && tenon_type_bits(tenon_tensor_type(tensor)) == 32);
    IS(tenon_type_name(tenon_tensor_type(tensor)), "int32");
    tenon_tensor_release(tensor);
}

static void read_descriptions(tenon_session *session) {
    tenon_model_info model = {.size = sizeof model};
    tenon_value_info value = {.size = sizeof value};
    OK(tenon_session_get_model(session, &model));
    IS(model.producer_name, "maker");
    EXPECT(model.key_count == 1 && *model.keys[0] == 'k' && *model.values[0] == 'v');
    EXPECT(tenon_session_input_count(session) == 1 && tenon_session_output_count(session) == 1);
    OK(tenon_session_get_input(session, 0, &value));
    EXPECT(value.type == TENON_FLOAT32 && value.rank == 2 && value.shape[0] == -1);
    IS(value.dim_names[0], "rows");
    OK(tenon_session_get_output(session, 0, &value));
    IS(value.name, "y");
    EXPECT(tenon_session_get_output(session, 1, &value) == TENON_ERROR_ARGUMENT);
}

static void run_from_a_file(const char *provider) {
    FILE *file = fopen("model.onnx", "wb");
    EXPECT(file && fwrite(MODEL, sizeof MODEL, 1, file) == 1 && fclose(file) == 0);
    tenon_context_options shared = {.size = sizeof shared,
                                    .threads = 2,
                                    .settings = "cpu.winograd=0,webgpu.limits=default",
                                    .keep_alive = true};
    tenon_session_options options = {
        .size = sizeof options, .providers = provider, .context_options = &shared, .strict = true};
    tenon_session *session = NULL;
    tenon_context *context = NULL;
    EXPECT(tenon_session_create("absent.onnx", &options, &session) == TENON_ERROR_FILE);
    OK(tenon_session_create("model.onnx", &options, &session));
    OK(tenon_context_default(provider, &shared, &context));
    EXPECT(tenon_session_context(session, 0) == context && !tenon_session_context(session, 1));
    read_descriptions(session);

    tenon_binding input = {"x", NULL};
    tenon_binding output = {"y", NULL};
    OK(tenon_tensor_wrap(TENON_FLOAT32, SHAPE, 2, X, &input.tensor));
    OK(tenon_session_prepare(session, &input, 1, NULL, NULL));
    EXPECT(tenon_session_run(session, NULL, 0, &output, 1) == TENON_ERROR_ARGUMENT);
    OK(tenon_session_run(session, &input, 1, &output, 1));
    EXPECT(holds(output.tensor, Y));

    tenon_node_info node = {.size = sizeof node};
    tenon_session_stats stats = {.size = sizeof stats};
    EXPECT(tenon_session_node_count(session) == 2);
    OK(tenon_session_get_node(session, 0, &node));
    IS(node.name, "product");
    IS(node.place, provider);
    OK(tenon_session_get_stats(session, &stats));
    EXPECT(stats.dispatches > 0);
    tenon_session_release(session);
    tenon_context_release(context);
    tenon_tensor_release(input.tensor);
    tenon_tensor_release(output.tensor);
    tenon_release_kept_contexts();
}

static void use_its_buffer(tenon_context *context, tenon_tensor *y) {
    tenon_webgpu_wishes wishes = {.size = sizeof wishes};
    tenon_webgpu_device device = {.size = sizeof device};
    tenon_webgpu_buffer buffer = {.size = sizeof buffer};
    tenon_tensor *again = NULL;
    uint64_t stretches = 0;
    uint64_t pitch = 0;
    OK(tenon_webgpu_get_wishes(&wishes));
    OK(tenon_webgpu_get_device(context, &device));
    EXPECT(wishes.max_buffer_size > 0 && device.device && device.queue);
    OK(tenon_webgpu_get_stretches(y, &buffer, &stretches, &pitch));
    EXPECT(stretches == 1);
    OK(tenon_webgpu_get_buffer(y, &buffer));
    OK(tenon_webgpu_wrap_buffer(context, &buffer, TENON_FLOAT32, SHAPE, 2, &again));
    EXPECT(holds(again, Y));
    tenon_tensor_release(again);
}

static void use_its_pointer(tenon_context *context, tenon_tensor *y) {
    tenon_cuda_device device = {.size = sizeof device};
    tenon_context *imported = NULL;
    tenon_tensor *again = NULL;
    void *pointer = NULL;
    OK(tenon_cuda_get_device(context, &device));
    OK(tenon_cuda_import(&device, NULL, &imported));
    OK(tenon_cuda_synchronize(imported));
    OK(tenon_cuda_get_pointer(y, &pointer));
    OK(tenon_cuda_wrap(imported, pointer, TENON_FLOAT32, SHAPE, 2, &again));
    EXPECT(holds(again, Y));
    tenon_tensor_release(again);
    tenon_context_release(imported);
}

// Returns y, which is on the context's device.
static tenon_tensor *run_without_waiting(tenon_session *session, tenon_context *context) {
    int endings = 0;
    tenon_run *run = NULL;
    tenon_binding input = {0};
    tenon_binding outputs[] = {{"y", NULL}, {"p", NULL}};
    OK(tenon_tensor_create_on(context, TENON_FLOAT32, SHAPE, 2, &input.tensor));
    OK(tenon_tensor_write(input.tensor, X, sizeof X));
    OK(tenon_tensor_create_near(context, TENON_FLOAT32, SHAPE, 2, &outputs[1].tensor));
    tenon_run_options options = {.size = sizeof options,
                                 .inputs = &input,
                                 .input_count = 1,
                                 .outputs = outputs,
                                 .output_count = 2,
                                 .keep_on_device = true,
                                 .on_done = count_success,
                                 .user = &endings};
    OK(tenon_run_start(session, &options, &run));
    while (tenon_run_poll(run) == TENON_PENDING) {
    }
    OK(tenon_run_wait(run));
    tenon_tensor *y = tenon_run_output(run, 0);
    tenon_tensor_retain(y);
    tenon_run_release(run);
    EXPECT(endings == 1 && holds(y, Y) && holds(outputs[1].tensor, P));

    OK(tenon_run_start(session, &options, &run));
    tenon_run_cancel(run);
    EXPECT(tenon_run_wait(run) == TENON_ERROR_CANCELLED);
    tenon_run_release(run);
    tenon_tensor_release(input.tensor);
    tenon_tensor_release(outputs[1].tensor);
    return y;
}

static void run_from_bytes(const char *provider) {
    tenon_context *context = NULL;
    tenon_session *session = NULL;
    tenon_context_info info = {.size = sizeof info};
    int profiles = 0;
    OK(tenon_context_create(provider, NULL, &context));
    OK(tenon_context_get_info(context, &info));
    IS(info.provider, provider);
    tenon_session_options options = {.size = sizeof options,
                                     .contexts = &context,
                                     .context_count = 1,
                                     .copy_bytes = true,
                                     .dims = &(tenon_dim){"rows", 2},
                                     .dim_count = 1,
                                     .extra_outputs = (const char *[]){"p"},
                                     .extra_output_count = 1,
                                     .memory_limit = 1 << 30,
                                     .loop_limit = 10};
    EXPECT(tenon_session_create_from_bytes(MODEL, 40, &options, &session) == TENON_ERROR_MODEL);
    OK(tenon_session_create_from_bytes(MODEL, sizeof MODEL, &options, &session));
    OK(tenon_session_set_profiler(session, read_profile, &profiles));
    tenon_tensor *y = run_without_waiting(session, context);
    EXPECT(profiles == 1);
    tenon_session_release(session);
    if (strcmp(provider, "webgpu") == 0) {
        use_its_buffer(context, y);
    } else if (strcmp(provider, "cuda") == 0) {
        use_its_pointer(context, y);
    }
    tenon_context_release(context);
    tenon_tensor_release(y);
}

int main(int count, char **arguments) {
    tenon_allocator allocator = {
        .size = sizeof allocator, .allocate = allocate, .release = release};
    size_t listed = 0;
    EXPECT(count == 2 && *tenon_version());
    while (tenon_provider_name(listed) && strcmp(tenon_provider_name(listed), arguments[1]) != 0) {
        listed++;
    }
    EXPECT(tenon_provider_name(listed));
    OK(tenon_set_allocator(&allocator));
    tenon_set_logger(hear, (void *)&messages, TENON_LOG_INFO);
    use_tensors();
    run_from_a_file(arguments[1]);
    run_from_bytes(arguments[1]);
    tenon_set_logger(NULL, NULL, TENON_LOG_ERROR);
    EXPECT(messages > 0 && allocated > 0 && allocated == freed);
    OK(tenon_set_allocator(NULL));
    puts("all held");
    return 0;
}
