// The provider's side of the contract. Nearly every call is passed on to JavaScript.
#include <stdio.h>

#include "providers/webnn/describe.h"
#include "providers/webnn/ml.h"

// Larger weights are cut up, since Chromium refuses them where it may not write files.
enum { MOST_WEIGHT_BYTES = 128 << 20 };

typedef struct WebnnDevice {
    Device base;
    MlContext *context;
} WebnnDevice;

static MlContext *context_of(const Device *device) {
    return ((const WebnnDevice *)device)->context;
}

static Status webnn_open(const DeviceOptions *options, Device **device) {
    const WebnnHost *host = options->imported;
    if (!host) {
        return fail(TENON_ERROR_UNAVAILABLE, "only JavaScript can give it an MLContext");
    }
    WebnnDevice *made = memory_zeroed(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    made->context = host->context;
    made->base.provider = &webnn_provider;
    made->base.pool = options->pool;
    made->base.limits =
        (Limits){.buffer_bytes = (size_t)min_i64((int64_t)host->tensor_bytes, MOST_WEIGHT_BYTES),
                 .decodes_ahead = true};
    made->base.has_timestamps = true;
    snprintf(made->base.name, sizeof made->base.name, "%s", host->name);
    *device = &made->base;
    return TENON_OK;
}

static void webnn_close(Device *device) {
    ml_release(context_of(device));
    memory_free(device);
}

static void webnn_describe(Device *device, tenon_context_info *info) {
    ml_count(context_of(device), info);
}

// ---- Programs

static const char *webnn_declines(const Device *device, const Node *node) {
    if (node->primitive == PRIM_TREES || node->primitive == PRIM_COUPLE) {
        return "WebNN has no loops, which tree ensembles and an SVM's probabilities need";
    }
    Text text = {0};
    describe_alone(&text, node);
    const char *reason =
        text.failed ? "out of memory" : ml_declines(context_of(device), text_string(&text));
    text_free(&text);
    return reason;
}

// WebNN copies it, so the heap holds one weight at a time.
static Status give_constant(Program *program, const Primitives *primitives, int number) {
    Value node = primitives->nodes.items[number];
    if (node->data) {
        return ml_give(program, number, node->data, node_bytes(node));
    }
    void *elements = memory_allocate(node_bytes(node));
    Status status =
        elements ? primitives->evaluate(primitives->evaluator, node, elements) : fail_memory();
    if (status == TENON_OK) {
        status = ml_give(program, number, elements, node_bytes(node));
    }
    memory_free(elements);
    return status;
}

// After a failure too, the caller frees a program that has been begun.
static Status webnn_translate(Device *device, const Primitives *primitives, Program **program,
                              size_t *weight_bytes) {
    Text text = {0};
    describe_partition(&text, primitives);
    Status status =
        text.failed ? fail_memory() : ml_begin(context_of(device), text_string(&text), program);
    text_free(&text);
    TRY(status);
    for (int number = 0; number < primitives->nodes.count; number++) {
        if (primitives->nodes.items[number]->is_folded && ml_wants(*program, number)) {
            TRY(give_constant(*program, primitives, number));
        }
    }
    return ml_build(*program, weight_bytes);
}

static Status webnn_program_status(Device *device, const Program *program) {
    (void)device;
    return ml_status(program);
}

static void webnn_program_free(Device *device, Program *program) {
    (void)device;
    ml_release(program);
}

// ---- Memory and streams

static Status webnn_memory_create(Device *device, Type type, const Shape *shape, Memory **memory) {
    return ml_memory_create(context_of(device), type, shape->dims, shape->rank, memory);
}

static void webnn_memory_free(Device *device, Memory *memory) {
    (void)device;
    ml_release(memory);
}

static Status webnn_stream_create(Device *device, Stream **stream) {
    return ml_stream_create(context_of(device), stream);
}

static void webnn_stream_free(Stream *stream) {
    ml_release(stream);
}

static Status webnn_execute(Stream *stream, const Execution *execution) {
    return ml_execute(stream, execution->program, execution->inputs, execution->outputs,
                      execution->times);
}

static Status webnn_poll(Stream *stream, bool wait) {
    Status status = ml_poll(stream);
    return status == TENON_PENDING && wait
               ? fail(TENON_ERROR_ARGUMENT, "a page cannot wait for WebNN (poll instead)")
               : status;
}

static const GraphCompiler graph_compiler = {.translate = webnn_translate};
static const ProgramCalls program_calls = {
    .status = webnn_program_status, .free = webnn_program_free, .name = "graph"};
static const MemoryCalls memory_calls = {.create_typed = webnn_memory_create,
                                         .free = webnn_memory_free};
static const StreamCalls stream_calls = {.create = webnn_stream_create,
                                         .free = webnn_stream_free,
                                         .execute = webnn_execute,
                                         .upload = ml_upload,
                                         .download = ml_download,
                                         .poll = webnn_poll,
                                         .abandon = ml_abandon};

const Provider webnn_provider = {
    .name = "webnn",
    .open = webnn_open,
    .close = webnn_close,
    .describe = webnn_describe,
    .declines = webnn_declines,
    .graph_compiler = &graph_compiler,
    .program = &program_calls,
    .memory = &memory_calls,
    .stream = &stream_calls,
};
