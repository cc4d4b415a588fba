// Hands a subgraph to TensorRT's parser and builder, and keeps what they make on disk.
#include <inttypes.h>
#include <string.h>

#include "base/cache.h"
#include "onnx/wire.h"
#include "providers/tensorrt/device.h"

typedef struct Job {
    TensorrtDevice *device;
    const OnnxPart *part;
    const Range *ranges; // NULL for the shapes in hand
    bool blames;
    bool has_blamed;
    Arena arena;
    Text refusals; // a RefusalHead for each, and then its reason with its zero
    OnnxPart written;
    Text model;       // without its large weights
    Text whole_model; // with them, if the parser wants that
    Network network;
    Hash verdict; // the key of its refusals
    BuildOptions options;
    Text engine;
    Runner *runner;
    Complaint complaint;
} Job;

// ---- Refusals

typedef struct RefusalHead {
    int node;
    int result;
} RefusalHead;

static void note_refusal(void *user, int node, int result, const char *reason) {
    Job *job = user;
    text_append(&job->refusals, (const char *)&(RefusalHead){node, result}, sizeof(RefusalHead));
    text_append(&job->refusals, reason, strlen(reason) + 1);
}

static void blame(Job *job, int node, int result, const char *reason) {
    const OnnxPart *part = job->part;
    node = result >= 0 && result < part->results.count
               ? part_first_node_with(part, part->results.items[result].value)
               : node;
    if (job->blames && node >= 0 && node < part->nodes.count) {
        part->refuse(part->user, node, plain_words(reason).text);
        job->has_blamed = true;
    }
}

// The last refusal is the complaint about the whole. A "foreign node" in it is many fused into one,
// and named after its first and its last.
static Status fail_refused(Job *job) {
    const char *reason = "";
    for (size_t at = 0; at + sizeof(RefusalHead) < job->refusals.length;) {
        RefusalHead head;
        memcpy(&head, job->refusals.data + at, sizeof head);
        reason = job->refusals.data + at + sizeof head;
        at += sizeof head + strlen(reason) + 1;
        blame(job, head.node, head.result, reason);
    }
    if (!job->has_blamed && !strstr(reason, "ForeignNode")) {
        blame(job, part_named_node(job->part, reason), -1, reason);
    }
    return fail(TENON_ERROR_UNSUPPORTED, "%s", plain_words(reason).text);
}

// Ends the list of refusals. Those that will be the same next time go into the cache.
static Status complain(Job *job, bool is_lasting) {
    note_refusal(job, -1, -1, job->complaint.text);
    if (job->refusals.failed) {
        return fail_memory();
    }
    if (is_lasting) {
        cache_write(&job->device->settings.cache, job->verdict, job->refusals.data,
                    job->refusals.length);
    }
    return fail_refused(job);
}

// ---- Describing

static Status list_tensors(Job *job, const PartValues *values, bool are_weights, Tensors *tensors) {
    BridgeTensor *items = ARENA_NEW(&job->arena, BridgeTensor, values->count);
    PartName *names = ARENA_NEW(&job->arena, PartName, values->count);
    if (!items || !names) {
        return fail_memory();
    }
    *tensors = (Tensors){items, 0};
    for (int at = 0; at < values->count; at++) {
        const PartValue *value = &values->items[at];
        if (!are_weights || !part_holds_elements(value)) {
            names[at] = part_value_name(value->value);
            items[tensors->count++] = (BridgeTensor){
                .name = names[at].text,
                .type = value->type,
                .shape = value->shape,
                .host = value->data,
                .bytes = type_bytes(value->type, shape_count(&value->shape)),
                .range = job->ranges && values == &job->part->inputs ? &job->ranges[at] : NULL};
        }
    }
    return TENON_OK;
}

// Sizes that have never varied stay a weight, which the parser takes in more places.
static void free_what_varies(PartValue *input, const Range *range) {
    if (input_holds_sizes(input)) {
        input->data = range_is_point(range) ? input->data : NULL;
        return;
    }
    for (int axis = 0; axis < input->shape.rank; axis++) {
        if (range->least.dims[axis] != range->most.dims[axis]) {
            input->shape.dims[axis] = -1;
        }
    }
}

static Status describe(Job *job) {
    const OnnxPart *part = job->part;
    TRY(part->load_weights(part->user));
    PartValue *inputs = ARENA_NEW(&job->arena, PartValue, part->inputs.count);
    const char **operators = ARENA_NEW(&job->arena, const char *, part->nodes.count);
    if (!inputs || !operators) {
        return fail_memory();
    }
    for (int at = 0; at < part->inputs.count; at++) {
        inputs[at] = part->inputs.items[at];
        if (job->ranges) {
            free_what_varies(&inputs[at], &job->ranges[at]);
        }
    }
    for (int at = 0; at < part->nodes.count; at++) {
        operators[at] = part->nodes.items[at]->op_type;
    }
    job->written = *part;
    job->written.inputs.items = inputs;
    TRY(part_write(&job->written, false, &job->model));
    job->network = (Network){.model = job->model.data,
                             .model_bytes = job->model.length,
                             .operators = operators,
                             .node_count = part->nodes.count,
                             .allows_fp16 = job->device->settings.allows_fp16,
                             .refuse = note_refusal,
                             .user = job};
    TRY(list_tensors(job, &part->weights, true, &job->network.weights));
    TRY(list_tensors(job, &part->inputs, false, &job->network.inputs));
    TRY(list_tensors(job, &part->results, false, &job->network.results));
    return list_tensors(job, &part->outputs, false, &job->network.outputs);
}

static Status finish(Job *job, Status status) {
    text_free(&job->model);
    text_free(&job->whole_model);
    text_free(&job->refusals);
    text_free(&job->engine);
    arena_free(&job->arena);
    return status;
}

static Status on_gpu(Job *job, QueueCallback callback) {
    return job->device->interop->enter(job->device->base, callback, job);
}

// An old parser wants the weights in the model's bytes, which protobuf limits.
static Status add_weights(Job *job) {
    uint64_t bytes = job->model.length;
    for (int at = 0; at < job->network.weights.count; at++) {
        bytes += job->network.weights.items[at].bytes + 2 * (uint64_t)MAX_FIELD_HEAD;
    }
    if (bytes > INT32_MAX) {
        return fail(TENON_ERROR_UNAVAILABLE, "before 10.13, it takes at most 2 GB of weights");
    }
    TRY(part_write(&job->written, true, &job->whole_model));
    job->network.model = job->whole_model.data;
    job->network.model_bytes = job->whole_model.length;
    return TENON_OK;
}

// What no part of the subgraph would escape is held against every node, so that none is tried
// again.
static Status with_builder(Job *job, BuilderCallback callback) {
    Status status = job->device->bridge->takes_weights_apart ? TENON_OK : add_weights(job);
    status = status == TENON_OK ? builder_use(job->device, callback, job) : status;
    if (status != TENON_ERROR_UNAVAILABLE) {
        return status;
    }
    Complaint cause = plain_words(tenon_last_error());
    for (int node = 0; node < job->part->nodes.count; node++) {
        blame(job, node, -1, cause.text);
    }
    return fail(TENON_ERROR_UNSUPPORTED, "%s", cause.text);
}

// ---- Parsing

// Large weights are not in it. One that the parser refuses for its elements is found by the build.
static Hash key_of_nodes(const Job *job, const char *kind) {
    Hash key = builder_key(job->device, kind);
    hash_word(&key, job->network.allows_fp16);
    hash_bytes(&key, job->model.data, job->model.length);
    return key;
}

static Status parse(void *user, Builder *builder) {
    Job *job = user;
    if (!job->device->bridge->parse(builder, &job->network, &job->complaint)) {
        return complain(job, job->refusals.length > 0);
    }
    cache_write(&job->device->settings.cache, job->verdict, "", 1);
    return TENON_OK;
}

static Status check(Job *job) {
    TRY(describe(job));
    job->verdict = key_of_nodes(job, "parse");
    if (cache_read(&job->device->settings.cache, job->verdict, &job->refusals)) {
        return job->refusals.length > sizeof(RefusalHead) ? fail_refused(job) : TENON_OK;
    }
    text_free(&job->refusals);
    return with_builder(job, parse);
}

Status network_check(TensorrtDevice *device, const OnnxPart *part) {
    Job job = {.device = device, .part = part, .blames = true};
    return finish(&job, check(&job));
}

// ---- Building

static void hash_shape(Hash *key, const Shape *shape) {
    hash_bytes(key, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
}

static Hash key_of(const Job *job) {
    Hash key = key_of_nodes(job, "engine");
    hash_word(&key, (uint64_t)job->options.optimization);
    hash_word(&key, job->options.workspace_bytes);
    hash_word(&key, job->options.allows_tf32);
    for (int at = 0; at < job->network.weights.count; at++) {
        hash_bytes(&key, job->network.weights.items[at].host, job->network.weights.items[at].bytes);
    }
    for (int at = 0; at < job->part->inputs.count; at++) {
        hash_shape(&key, &job->ranges[at].least);
        hash_shape(&key, &job->ranges[at].usual);
        hash_shape(&key, &job->ranges[at].most);
    }
    return key;
}

static void keep_engine(void *user, const void *engine, size_t bytes) {
    text_append(&((Job *)user)->engine, engine, bytes);
}

static void keep_timings(void *user, const void *timings, size_t bytes) {
    TensorrtDevice *device = ((Job *)user)->device;
    text_free(&device->timings);
    text_append(&device->timings, timings, bytes);
    cache_write(&device->settings.cache, builder_key(device, "timings"), timings, bytes);
}

// A build may also fail for lack of memory, which says nothing about the next one.
static bool will_fail_again(const Job *job) {
    return job->refusals.length || strstr(job->complaint.text, "API Usage Error") ||
           strstr(job->complaint.text, "Error Code 4:");
}

static Status build(void *user, Builder *builder) {
    Job *job = user;
    TensorrtDevice *device = job->device;
    Text *timings = &device->timings;
    if (timings->failed ||
        (!timings->length &&
         !cache_read(&device->settings.cache, builder_key(device, "timings"), timings))) {
        text_free(timings);
    }
    job->options.timings = timings->data;
    job->options.timings_bytes = timings->length;
    text_free(&job->engine);
    if (!device->bridge->build(builder, &job->network, &job->options, &job->complaint)) {
        return complain(job, will_fail_again(job));
    }
    return job->engine.failed ? fail_memory() : TENON_OK;
}

static Status start_runner(void *user, void *queue) {
    (void)queue;
    Job *job = user;
    TensorrtDevice *device = job->device;
    if (!device->runtime) {
        return TENON_OK;
    }
    mutex_lock(&device->loading);
    job->runner = device->bridge->runner_create(device->runtime, job->engine.data,
                                                job->engine.length, &job->complaint);
    mutex_unlock(&device->loading);
    return job->runner ? TENON_OK
                       : fail(TENON_ERROR_UNSUPPORTED, "%s", plain_words(job->complaint.text).text);
}

static void tell(const Job *job, const char *verb, uint64_t start) {
    Text text = {0};
    for (int at = 0; at < job->part->inputs.count && log_enabled(TENON_LOG_INFO); at++) {
        text_print(&text, " %s", job->part->inputs.items[at].name);
        range_print(&text, &job->ranges[at]);
    }
    log_message(TENON_LOG_INFO, "%s an engine of %d node%s in %.0f ms, for%s", verb,
                job->part->nodes.count, job->part->nodes.count == 1 ? "" : "s",
                (double)(clock_ns() - start) / 1e6, text_string(&text));
    text_free(&text);
}

static Status dump(const Job *job, Hash key) {
    if (!job->device->settings.dump) {
        return TENON_OK;
    }
    Text path = {0};
    text_print(&path, "%s/part_%016" PRIx64 ".onnx", job->device->settings.dump, key.low);
    Status status =
        path.failed ? fail_memory() : file_replace(path.data, job->model.data, job->model.length);
    text_free(&path);
    return status;
}

// An entry that TensorRT no longer loads is built again, like a damaged one.
static Status load(Job *job) {
    Cache *cache = &job->device->settings.cache;
    uint64_t start = clock_ns();
    TRY(describe(job));
    Hash key = key_of(job);
    TRY(dump(job, key));
    if (cache_read(cache, key, &job->engine) && on_gpu(job, start_runner) == TENON_OK) {
        tell(job, "loaded", start);
        return TENON_OK;
    }
    job->verdict = key;
    hash_string(&job->verdict, "refused");
    if (cache_read(cache, job->verdict, &job->refusals)) {
        return fail_refused(job);
    }
    text_free(&job->refusals);
    TRY(with_builder(job, build));
    TRY(on_gpu(job, start_runner));
    cache_write(cache, key, job->engine.data, job->engine.length);
    tell(job, "built", start);
    return TENON_OK;
}

Status network_load(TensorrtDevice *device, const OnnxPart *part, const Range *ranges, bool blames,
                    Progress progress, Runner **runner) {
    Job job = {.device = device, .part = part, .ranges = ranges, .blames = blames};
    job.options = (BuildOptions){.target = device->gpu.is_absent ? device->gpu.capability : 0,
                                 .workspace_bytes = device->settings.workspace_bytes,
                                 .allows_tf32 = device->gpu.allows_tf32,
                                 .progress = progress.callback,
                                 .progress_user = progress.user,
                                 .optimization = device->settings.optimization,
                                 .keep = keep_engine,
                                 .keep_timings = keep_timings,
                                 .user = &job};
    Status status = load(&job);
    *runner = job.runner;
    return finish(&job, status);
}
