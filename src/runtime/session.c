// Making and releasing sessions.
#include "runtime/session.h"

#include <stdio.h>

#include "runtime/inherited.h"
#include "api/options.h"

static const OnnxType undeclared = {.shape = {.rank = -1}};

static Status make_ports(Session *session, const int *values, int count, Port **ports) {
    *ports = ARENA_NEW(&session->arena, Port, count);
    if (!*ports) {
        return fail_memory();
    }
    for (int index = 0; index < count; index++) {
        const OnnxValue *value = &session->model.values[values[index]];
        (*ports)[index] =
            (Port){value->name, values[index], value->type ? *value->type : undeclared};
    }
    return TENON_OK;
}

static bool fix_dim(Port *ports, int count, const tenon_dim *dim) {
    bool is_found = false;
    for (int index = 0; index < count; index++) {
        OnnxType *type = &ports[index].type;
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
    session->input_count = session->model.graph.input_count;
    session->output_count = session->flat.result_count;
    TRY(make_ports(session, session->model.graph.inputs, session->input_count, &session->inputs));
    TRY(make_ports(session, session->flat.results, session->output_count, &session->outputs));
    for (size_t index = 0; index < options->dim_count; index++) {
        const tenon_dim *dim = &options->dims[index];
        if (!dim->name || dim->size < 0) {
            return fail(TENON_ERROR_ARGUMENT, "a dimension needs a name and a size of 0 or more");
        }
        fix_dim(session->outputs, session->output_count, dim);
        if (!fix_dim(session->inputs, session->input_count, dim)) {
            log_message(TENON_LOG_WARNING, "no input has a dimension named \"%s\"", dim->name);
        }
    }
    session->has_fixed_inputs = true;
    for (int index = 0; index < session->input_count; index++) {
        session->has_fixed_inputs &= shape_is_valid(&session->inputs[index].type.shape);
    }
    return TENON_OK;
}

static Status load(Session *session, OnnxSource source, const tenon_session_options *options) {
    if (!source.path && options->copy_bytes) {
        session->copied_bytes = memory_allocate(source.size);
        if (!session->copied_bytes) {
            return fail_memory();
        }
        source.bytes = memcpy(session->copied_bytes, source.bytes, source.size);
    }
    source.external_data = options->external_data;
    source.external_data_count = options->external_data_count;
    TRY(onnx_model_read(&source, &session->model));
    session->budget = budget_make(options, &session->model);
    TRY(flat_graph_make(&session->flat, &session->model, options, &session->arena));
    TRY(describe_ports(session, options));
    const char *passes = environment_get("TENON_PASSES");
    session->skips_passes = passes && strcmp(passes, "0") == 0;
    if (!session->has_fixed_inputs && !session->skips_passes) {
        TRY(layers_find(&session->flat, &session->arena, &session->layers));
    }
    session->plans = ARENA_NEW(&session->arena, Plan *, session->flat.nodes.count + 1);
    session->reports = ARENA_NEW(&session->arena, NodeReport, session->flat.numbered.count);
    session->graph_sizes = ARENA_NEW(&session->arena, size_t, session->flat.nodes.count + 1);
    session->places = places_create(&session->arena, session->flat.nodes.count);
    session->lowered = ARENA_NEW(&session->arena, Value, session->flat.values.count);
    return session->plans && session->reports && session->graph_sizes && session->places &&
                   session->lowered
               ? TENON_OK
               : fail_memory();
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
        opening->status = session_open_contexts(opening->session, opening->options);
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
    if (opening.status != TENON_OK) {
        return fail(opening.status, "%s", opening.message);
    }
    if (session->delegate) {
        session->verdicts = ARENA_NEW(&session->arena, Verdict, session->flat.nodes.count);
    }
    return session->delegate && !session->verdicts ? fail_memory() : TENON_OK;
}

// A fork does not wait for a plan, whose callbacks may be waiting for the thread that forks. So the
// child forgets a plan that was half made, and the memory that it held.
static void forget_planning(void *user) {
    Session *session = user;
    if (mutex_try_lock(&session->planning)) {
        mutex_unlock(&session->planning);
        return;
    }
    mutex_init(&session->planning);
    session->graph_arena = (Arena){0};
    memset((void *)session->lowered, 0, (size_t)session->flat.values.count * sizeof(Value));
    for (int origin = NO_ORIGIN; origin < session->flat.nodes.count; origin++) {
        session->places[origin] = (Place){.device = NOT_PLACED};
    }
}

static Status create(OnnxSource source, const tenon_session_options *theirs, Session **result) {
    tenon_session_options options;
    TRY(sized_read(&options, sizeof options, theirs));
    if ((options.dim_count && !options.dims) ||
        (options.extra_output_count && !options.extra_outputs) ||
        (options.external_data_count && !options.external_data)) {
        return fail(TENON_ERROR_ARGUMENT, "the session's options give a count for a null array");
    }
    Session *session = memory_zeroed(1, sizeof *session);
    if (!session) {
        return fail_memory();
    }
    session->references = 1;
    session->is_strict = options.strict;
    mutex_init(&session->planning);
    mutex_init(&session->mutex);
    Status status = load_and_open(session, source, &options);
    if (status != TENON_OK) {
        tenon_session_release(session);
        return status;
    }
    session->layers = session->delegate ? (Layers){0} : session->layers;
    session->shares_layers = session->layers.turns > 0;
    for (int index = 0; index < session->context_count; index++) {
        session->shares_layers &= session->contexts[index]->provider->shares_layers;
    }
    session->forks =
        (ForkWatcher){.mutex = &session->mutex, .in_child = forget_planning, .user = session};
    fork_watch(&session->forks);
    *result = session;
    return TENON_OK;
}

tenon_status tenon_session_create(const char *path, const tenon_session_options *options,
                                  tenon_session **session) {
    REQUIRE(path && session);
    *session = NULL;
    return create((OnnxSource){.path = path}, options, session);
}

tenon_status tenon_session_create_from_bytes(const void *bytes, size_t size,
                                             const tenon_session_options *options,
                                             tenon_session **session) {
    REQUIRE(bytes && session);
    *session = NULL;
    return create((OnnxSource){.bytes = bytes, .size = size}, options, session);
}

Status session_check(const Session *session) {
    for (int index = 0; index < session->context_count; index++) {
        TRY(context_check_own(session->contexts[index]));
    }
    return onnx_model_check(&session->model);
}

static void free_workspaces(Session *session) {
    while (session->workspaces) {
        Workspace *workspace = session->workspaces;
        session->workspaces = workspace->next;
        for (int index = 0; index < session->context_count; index++) {
            tenon_tensor_release(workspace->clean_words[index]);
            if (workspace->streams[index]) {
                session->contexts[index]->provider->stream_free(workspace->streams[index]);
            }
        }
        memory_free(workspace);
    }
}

void tenon_session_release(tenon_session *session) {
    if (!session || --session->references > 0) {
        return;
    }
    fork_unwatch(&session->forks);
    free_workspaces(session);
    plan_cache_clear(session);
    tenon_context_release(session->delegate);
    for (int index = 0; index < session->context_count; index++) {
        buffer_pool_close(session->buffer_pools[index]);
        tenon_context_release(session->contexts[index]);
    }
    tenon_context_release(session->host);
    node_labels_release(session->labels);
    table_free(&session->weights);
    table_free(&session->reasons);
    arena_free(&session->graph_arena);
    arena_free(&session->arena);
    onnx_model_free(&session->model);
    memory_free(session->copied_bytes);
    mutex_destroy(&session->planning);
    mutex_destroy(&session->mutex);
    memory_free(session);
}
