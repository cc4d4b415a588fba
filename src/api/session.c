// Making, preparing and releasing sessions.
#include "runtime/session.h"

#include "api/options.h"

static Status add_replacements(OnnxSource *source, const tenon_session_options *options,
                               Arena *arena) {
    OnnxValue *values = ARENA_NEW(arena, OnnxValue, options->initializer_count);
    OnnxTensor *tensors = ARENA_NEW(arena, OnnxTensor, options->initializer_count);
    if (!values || !tensors) {
        return fail_memory();
    }
    for (size_t at = 0; at < options->initializer_count; at++) {
        const tenon_binding *given = &options->initializers[at];
        if (!given->name || !tenon_tensor_data(given->tensor)) {
            return fail(TENON_ERROR_ARGUMENT, "an initializer's replacement needs a name, and a "
                                              "tensor of numbers on the host");
        }
        tensors[at] = (OnnxTensor){.type = given->tensor->type,
                                   .shape = given->tensor->shape,
                                   .data = given->tensor->memory};
        values[at] = (OnnxValue){.name = given->name, .initializer = &tensors[at]};
    }
    source->replacements = values;
    source->replacement_count = options->initializer_count;
    return TENON_OK;
}

static Status create(OnnxSource source, const tenon_session_options *theirs, Session **session) {
    tenon_session_options options;
    tenon_context_options context_options;
    *session = NULL;
    TRY(sized_read(&options, sizeof options, theirs));
    TRY(sized_read(&context_options, sizeof context_options, options.context_options));
    options.context_options = &context_options;
    if ((options.dim_count && !options.dims) ||
        (options.extra_output_count && !options.extra_outputs) ||
        (options.initializer_count && !options.initializers) ||
        (options.external_data_count && !options.external_data)) {
        return fail(TENON_ERROR_ARGUMENT, "the session's options give a count for a null array");
    }
    Arena arena = {0};
    source.folder = options.folder;
    Status status =
        options.initializer_count ? add_replacements(&source, &options, &arena) : TENON_OK;
    status = status == TENON_OK ? session_create(source, &options, session) : status;
    arena_free(&arena);
    return status;
}

tenon_status tenon_session_create(const char *path, const tenon_session_options *options,
                                  tenon_session **session) {
    REQUIRE(path && session);
    return create((OnnxSource){.path = path}, options, session);
}

tenon_status tenon_session_create_from_bytes(const void *bytes, size_t size,
                                             const tenon_session_options *options,
                                             tenon_session **session) {
    REQUIRE(bytes && session);
    return create((OnnxSource){.bytes = bytes, .size = size}, options, session);
}

tenon_status tenon_session_prepare(tenon_session *session, const tenon_binding *inputs,
                                   size_t input_count, tenon_progress progress, void *user) {
    tenon_run_options options = {sizeof options, .inputs = inputs, .input_count = input_count};
    return tenon_session_prepare_run(session, &options, progress, user);
}

tenon_status tenon_session_prepare_run(tenon_session *session, const tenon_run_options *options,
                                       tenon_progress progress, void *user) {
    REQUIRE(session);
    tenon_run_options ours;
    TRY(sized_read(&ours, sizeof ours, options));
    return session_prepare(session, &ours, (Progress){progress, user});
}

tenon_status tenon_session_set_dump(tenon_session *session, const char *stage,
                                    tenon_line_writer write, void *user) {
    REQUIRE(session && (write || !stage));
    Dump dump = {.write = write, .user = user, .flat = &session->model.flat};
    TRY(stage ? dump_choose_stage(&dump, stage) : TENON_OK);
    mutex_lock(&session->cache.planning);
    session->compiler.dump = dump;
    mutex_unlock(&session->cache.planning);
    return TENON_OK;
}

void tenon_session_release(tenon_session *session) {
    session_release(session);
}
