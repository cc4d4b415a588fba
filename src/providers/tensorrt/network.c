// Hands a subgraph to TensorRT's parser and builder, and keeps what they make on disk.
#include <inttypes.h>
#include <string.h>

#include "base/cache.h"
#include "providers/tensorrt/device.h"

typedef struct Job {
    TensorrtDevice *device;
    const OnnxPart *part;
    const Range *ranges; // NULL for the shapes in hand
    bool blames;
    bool has_blamed;
    Arena arena;
    Text model;
    Network network;
    BuildOptions options;
    Text engine;
    Runner *runner;
    Complaint complaint;
} Job;

// ---- Refusals

static void refuse(void *user, int node, int result, const char *reason) {
    Job *job = user;
    const OnnxPart *part = job->part;
    node = result >= 0 ? part_first_node_with(part, part->results.items[result].value) : node;
    if (job->blames && node >= 0 && node < part->nodes.count) {
        part->refuse(part->user, node, plain_words(reason).text);
        job->has_blamed = true;
    }
}

// A "foreign node" is many fused into one, and named after its first and its last.
static Status fail_refused(Job *job) {
    if (!job->has_blamed && !strstr(job->complaint.text, "ForeignNode")) {
        refuse(job, part_named_node(job->part, job->complaint.text), -1, job->complaint.text);
    }
    return fail(TENON_ERROR_UNSUPPORTED, "%s", plain_words(job->complaint.text).text);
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
    OnnxPart written = *part;
    written.inputs.items = ARENA_NEW(&job->arena, PartValue, part->inputs.count);
    if (!written.inputs.items) {
        return fail_memory();
    }
    for (int at = 0; at < part->inputs.count; at++) {
        written.inputs.items[at] = part->inputs.items[at];
        if (job->ranges) {
            free_what_varies(&written.inputs.items[at], &job->ranges[at]);
        }
    }
    TRY(part_write(&written, &job->model));
    job->network = (Network){
        .model = job->model.data, .model_bytes = job->model.length, .refuse = refuse, .user = job};
    TRY(list_tensors(job, &part->weights, true, &job->network.weights));
    TRY(list_tensors(job, &part->inputs, false, &job->network.inputs));
    TRY(list_tensors(job, &part->results, false, &job->network.results));
    return list_tensors(job, &part->outputs, false, &job->network.outputs);
}

static Status finish(Job *job, Status status) {
    text_free(&job->model);
    text_free(&job->engine);
    arena_free(&job->arena);
    return status;
}

static Status on_gpu(Job *job, QueueCallback callback) {
    return job->device->interop->enter(job->device->base, callback, job);
}

static Status parse(void *user, void *queue) {
    (void)queue;
    Job *job = user;
    return job->device->bridge->parse(&job->network, &job->complaint) ? TENON_OK
                                                                      : fail_refused(job);
}

Status network_check(TensorrtDevice *device, const OnnxPart *part) {
    Job job = {.device = device, .part = part, .blames = true};
    Status status = describe(&job);
    return finish(&job, status == TENON_OK ? on_gpu(&job, parse) : status);
}

// ---- Building

static void hash_shape(Hash *key, const Shape *shape) {
    hash_bytes(key, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
}

static Hash key_of(const Job *job) {
    const TensorrtDevice *device = job->device;
    Hash key = {0};
    hash_string(&key, device->bridge->product);
    hash_bytes(&key, device->version, sizeof device->version);
    hash_string(&key, device->base->name);
    hash_word(&key, (uint64_t)device->gpu.capability);
    hash_word(&key, job->options.workspace_bytes);
    hash_word(&key, job->options.allows_tf32);
    hash_bytes(&key, job->model.data, job->model.length);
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

static Status build(void *user, void *queue) {
    (void)queue;
    Job *job = user;
    text_free(&job->engine);
    if (!job->device->bridge->build(&job->network, &job->options, &job->complaint)) {
        return fail_refused(job);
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
    TRY(on_gpu(job, build));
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
                                 .keep = keep_engine,
                                 .user = &job};
    Status status = load(&job);
    *runner = job.runner;
    return finish(&job, status);
}
