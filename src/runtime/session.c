// Making and releasing sessions.
#include "runtime/session.h"

#include <stdio.h>
#include <string.h>

#include "compiler/infer.h"
#include "runtime/inherited.h"

static const OnnxType undeclared = {.shape = {.rank = -1}};

static Status make_ports(Session *session, const int *values, int count, Ports *ports) {
    *ports = (Ports){ARENA_NEW(&session->arena, Port, count), count};
    if (!ports->items) {
        return fail_memory();
    }
    for (int index = 0; index < count; index++) {
        const OnnxValue *value = &session->model.onnx.values[values[index]];
        ports->items[index] =
            (Port){value->name, values[index], value->type ? *value->type : undeclared};
    }
    return TENON_OK;
}

static bool fix_dim(const Ports *ports, const tenon_dim *dim) {
    bool is_found = false;
    for (int index = 0; index < ports->count; index++) {
        OnnxType *type = &ports->items[index].type;
        for (int axis = 0; axis < type->shape.rank; axis++) {
            if (*dim->name && strcmp(type->dim_names[axis], dim->name) == 0) {
                type->shape.dims[axis] = dim->size;
                is_found = true;
            }
        }
    }
    return is_found;
}

static Status describe_ports(Session *session, const tenon_session_options *options) {
    Model *model = &session->model;
    TRY(make_ports(session, model->onnx.graph.inputs, model->onnx.graph.input_count,
                   &model->inputs));
    TRY(make_ports(session, model->onnx.graph.overridable, model->onnx.graph.overridable_count,
                   &model->overridable));
    TRY(make_ports(session, model->flat.results, model->flat.result_count, &model->outputs));
    for (size_t index = 0; index < options->dim_count; index++) {
        const tenon_dim *dim = &options->dims[index];
        if (!dim->name || dim->size < 0) {
            return fail(TENON_ERROR_ARGUMENT, "a dimension needs a name and a size of 0 or more");
        }
        fix_dim(&model->outputs, dim);
        if (!fix_dim(&model->inputs, dim)) {
            log_message(TENON_LOG_WARNING, "no input has a dimension named \"%s\"", dim->name);
        }
    }
    return TENON_OK;
}

static Status load(Session *session, OnnxSource source, const tenon_session_options *options) {
    Model *model = &session->model;
    if (!source.path && options->copy_bytes) {
        model->copied_bytes = memory_allocate(source.size);
        if (!model->copied_bytes) {
            return fail_memory();
        }
        source.bytes = memcpy(model->copied_bytes, source.bytes, source.size);
    }
    source.external_data = options->external_data;
    source.external_data_count = options->external_data_count;
    TRY(onnx_model_read(&source, &model->onnx));
    session->budget = budget_make(options, &model->onnx);
    TRY(flat_graph_make(&model->flat, &model->onnx, options, &session->arena));
    TRY(describe_ports(session, options));
    model->output_names = ARENA_NEW(&session->arena, const char **, model->flat.numbered.count);
    return model->output_names ? plan_cache_init(session) : fail_memory();
}

// The opening of a session's contexts. It follows the loading of the model, unless that has to wait
// for a file to be copied.
typedef struct Opening {
    Session *session;
    const tenon_session_options *options;
    bool is_done;
    Status status;
    char message[ERROR_CAPACITY];
} Opening;

static void open_contexts_once(void *user) {
    Opening *opening = user;
    if (!opening->is_done) {
        opening->is_done = true;
        opening->status = contexts_open(&opening->session->contexts, opening->options);
        snprintf(opening->message, sizeof opening->message, "%s", tenon_last_error());
    }
}

static Status load_and_open(Session *session, OnnxSource source,
                            const tenon_session_options *options) {
    Opening opening = {.session = session, .options = options};
    source.meanwhile = (Meanwhile){open_contexts_once, &opening};
    Status status = load(session, source, options);
    if (status != TENON_OK) {
        if (source.path) {
            error_prefix("%s", source.path);
        }
        return status;
    }
    open_contexts_once(&opening);
    return opening.status == TENON_OK ? TENON_OK : fail(opening.status, "%s", opening.message);
}

static Status start_compiler(Session *session, bool is_strict) {
    const Ports *inputs = &session->model.inputs;
    session->compiler = (Compiler){.flat = &session->model.flat,
                                   .budget = &session->budget,
                                   .target = contexts_target(&session->contexts, is_strict),
                                   .weights = weights_store(session),
                                   .has_fixed_inputs = true};
    for (int index = 0; index < inputs->count; index++) {
        session->compiler.has_fixed_inputs &= shape_is_valid(&inputs->items[index].type.shape);
    }
    return compiler_init(&session->compiler);
}

// A fork does not wait for a plan, whose callbacks may be waiting for the thread that forks. So the
// child forgets a plan that was half made, and the memory that it held.
static void forget_planning(void *user) {
    Session *session = user;
    if (mutex_try_lock(&session->cache.planning)) {
        mutex_unlock(&session->cache.planning);
    } else {
        mutex_init(&session->cache.planning);
        compiler_forget_plan(&session->compiler);
    }
}

Status session_create(OnnxSource source, const tenon_session_options *options, Session **session) {
    Session *made = memory_zeroed(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    made->references = 1;
    mutex_init(&made->cache.planning);
    mutex_init(&made->mutex);
    Status status = load_and_open(made, source, options);
    status = status == TENON_OK ? start_compiler(made, options->strict) : status;
    if (status != TENON_OK) {
        session_release(made);
        return status;
    }
    made->forks = (ForkWatcher){.mutex = &made->mutex, .in_child = forget_planning, .user = made};
    fork_watch(&made->forks);
    *session = made;
    return TENON_OK;
}

Status session_check(const Session *session) {
    for (int index = 0; index < session->contexts.count; index++) {
        TRY(context_check_own(session->contexts.items[index]));
    }
    return onnx_model_check(&session->model.onnx);
}

// The types lie in `scratch`. NULL if there are none to be had.
static const OnnxType *infer_types(const Session *session, Arena *scratch) {
    const Model *model = &session->model;
    int input_count = model->inputs.count + model->overridable.count;
    DeclaredInput *inputs = ARENA_NEW(scratch, DeclaredInput, input_count);
    OnnxType *types = ARENA_NEW(scratch, OnnxType, model->outputs.count);
    if (!inputs || !types || onnx_model_check(&model->onnx) != TENON_OK) {
        return NULL;
    }
    for (int index = 0; index < input_count; index++) {
        const Port *port = index < model->inputs.count
                               ? &model->inputs.items[index]
                               : &model->overridable.items[index - model->inputs.count];
        inputs[index] = (DeclaredInput){port->value, &port->type};
    }
    for (int index = 0; index < model->outputs.count; index++) {
        types[index] = model->outputs.items[index].type;
    }
    infer_outputs(&session->compiler, inputs, input_count, types);
    return types;
}

// Keeps `types`, if it is given any and has none yet. Returns those that it has.
static const OnnxType *keep_inferred(Session *session, const OnnxType *types) {
    Model *model = &session->model;
    mutex_lock(&session->mutex);
    if (types && !model->inferred) {
        model->inferred =
            arena_copy(&session->arena, types, (size_t)model->outputs.count * sizeof *types);
    }
    types = model->inferred;
    mutex_unlock(&session->mutex);
    return types;
}

// No lock is held meanwhile, so no run waits, and threads that ask at once each do the work.
const OnnxType *session_output_type(Session *session, int index) {
    const OnnxType *declared = &session->model.outputs.items[index].type;
    if (!type_is_incomplete(declared)) {
        return declared;
    }
    const OnnxType *inferred = keep_inferred(session, NULL);
    if (!inferred) {
        Arena scratch = {0};
        char message[ERROR_CAPACITY];
        snprintf(message, sizeof message, "%s", tenon_last_error());
        inferred = keep_inferred(session, infer_types(session, &scratch));
        error_set("%s", message);
        arena_free(&scratch);
    }
    return inferred ? &inferred[index] : declared;
}

static void free_workspaces(Session *session) {
    while (session->executor.workspaces) {
        Workspace *workspace = session->executor.workspaces;
        session->executor.workspaces = workspace->next;
        for (int index = 0; index < session->contexts.count; index++) {
            tensor_release(workspace->clean_words[index]);
            if (workspace->streams[index]) {
                session->contexts.items[index]->provider->stream->free(workspace->streams[index]);
            }
        }
        memory_free(workspace);
    }
}

void session_release(Session *session) {
    if (!session || --session->references > 0) {
        return;
    }
    fork_unwatch(&session->forks);
    free_workspaces(session);
    plan_cache_clear(session);
    weights_free(&session->weights);
    compiler_free(&session->compiler);
    contexts_close(&session->contexts);
    node_labels_release(session->executor.labels);
    arena_free(&session->arena);
    onnx_model_free(&session->model.onnx);
    memory_free(session->model.copied_bytes);
    mutex_destroy(&session->cache.planning);
    mutex_destroy(&session->mutex);
    memory_free(session);
}
