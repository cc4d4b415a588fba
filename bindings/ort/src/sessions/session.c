// Making and releasing sessions.
#include "sessions/session.h"

#include "paths.h"

enum { DECIMAL = 10 };

// Either a path, or bytes.
typedef struct Model {
    const char *path;
    const void *bytes;
    size_t size;
} Model;

static OrtStatus *inherit_log(Log *log, const Log *own, const Log *env) {
    const Log *writer = own->write ? own : env;
    log->write = writer->write;
    log->user = writer->user;
    log->severity = (own->severity == INHERITED_SEVERITY ? env : own)->severity;
    return replace_text(&log->id, own->id ? own->id : env->id);
}

static OrtStatus *load(OrtSession *session, Model model, const OrtSessionOptions *given,
                       int threads) {
    tenon_dim *dims = calloc(given->dims.count + 1, sizeof *dims);
    if (!dims) {
        return fail_memory();
    }
    for (size_t index = 0; index < given->dims.count; index++) {
        dims[index] =
            (tenon_dim){given->dims.keys[index], strtoll(given->dims.values[index], NULL, DECIMAL)};
    }
    const char *folder =
        ort_GetKeyValue(&given->entries, "session.model_external_initializers_file_folder_path");
    const char *strict = ort_GetKeyValue(&given->entries, "session.disable_cpu_ep_fallback");
    tenon_session_options options = {.size = sizeof options,
                                     .strict = strict && strcmp(strict, "1") == 0,
                                     .copy_bytes = true,
                                     .dims = dims,
                                     .dim_count = given->dims.count,
                                     .external_data = session->weights.files,
                                     .external_data_count = session->weights.file_count,
                                     .folder = folder && *folder ? folder : NULL,
                                     .initializers = given->weights.initializers,
                                     .initializer_count = given->weights.initializer_count};
    Placement placement;
    providers_place(&given->providers, threads, &placement, &options);
    log_to(&session->log);
    OrtStatus *status =
        check(model.path ? tenon_session_create(model.path, &options, &session->session)
                         : tenon_session_create_from_bytes(model.bytes, model.size, &options,
                                                           &session->session));
    log_to(NULL);
    free(dims);
    return status;
}

static OrtStatus *find_contexts(OrtSession *session) {
    tenon_context *context = NULL;
    for (size_t index = 0; (context = tenon_session_context(session->session, index)); index++) {
        tenon_context_info info = {.size = sizeof info};
        TRY(check(tenon_context_get_info(context, &info)));
        for (int device = DEVICE_HOST + 1; device < DEVICE_COUNT; device++) {
            if (strcmp(info.provider, DEVICE_PROVIDERS[device]) == 0) {
                session->contexts[device] = context;
            }
        }
    }
    return NULL;
}

static OrtStatus *fill(OrtSession *session, const OrtEnv *env, Model model,
                       const OrtSessionOptions *options) {
    session->cuda_device = options->providers.cuda_device;
    TRY(inherit_log(&session->log, &options->log, &env->log));
    TRY(weights_keep_files(&session->weights, &options->weights));
    TRY(load(session, model, options,
             options->uses_global_threads ? env->threads : options->threads));
    if (options->is_load_cancelled) {
        return fail(ORT_MODEL_LOAD_CANCELED, "the loading of the model was cancelled");
    }
    TRY(find_contexts(session));
    return options->profile_prefix
               ? profile_start(&session->profile, options->profile_prefix, session->session)
               : NULL;
}

static OrtStatus *create(const OrtEnv *env, Model model, const OrtSessionOptions *options,
                         OrtSession **out) {
    static const OrtSessionOptions defaults = DEFAULT_SESSION_OPTIONS;
    *out = NULL;
    OrtSession *session = malloc(sizeof *session);
    if (!session) {
        return fail_memory();
    }
    *session = (OrtSession){.profile = IDLE_PROFILE, .queue = EMPTY_RUN_QUEUE};
    OrtStatus *status = fill(session, env, model, options ? options : &defaults);
    if (status) {
        ort_ReleaseSession(session);
        return status;
    }
    *out = session;
    return NULL;
}

OrtStatus *ort_CreateSession(const OrtEnv *env, const ORTCHAR_T *path,
                             const OrtSessionOptions *options, OrtSession **out) {
    REQUIRE(env && path && out);
    char *text = NULL;
    TRY(replace_path(&text, path));
    OrtStatus *status = create(env, (Model){.path = text}, options, out);
    free(text);
    return status;
}

OrtStatus *ort_CreateSessionFromArray(const OrtEnv *env, const void *bytes, size_t size,
                                      const OrtSessionOptions *options, OrtSession **out) {
    REQUIRE(env && bytes && out);
    return create(env, (Model){.bytes = bytes, .size = size}, options, out);
}

OrtStatus *ort_CreateSessionWithPrepackedWeightsContainer(const OrtEnv *env, const ORTCHAR_T *path,
                                                          const OrtSessionOptions *options,
                                                          OrtPrepackedWeightsContainer *weights,
                                                          OrtSession **out) {
    (void)weights;
    return ort_CreateSession(env, path, options, out);
}

OrtStatus *ort_CreateSessionFromArrayWithPrepackedWeightsContainer(
    const OrtEnv *env, const void *bytes, size_t size, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *weights, OrtSession **out) {
    (void)weights;
    return ort_CreateSessionFromArray(env, bytes, size, options, out);
}

void ort_ReleaseSession(OrtSession *session) {
    if (!session) {
        return;
    }
    run_queue_close(&session->queue);
    tenon_session_release(session->session);
    ort_ReleaseStatus(profile_end(&session->profile, NULL, NULL));
    weights_clear(&session->weights);
    free(session->log.id);
    free(session);
}

OrtStatus *session_context_for(const OrtSession *session, const OrtMemoryInfo *memory,
                               tenon_context **context) {
    *context = session->contexts[memory->device];
    int id = memory->device == DEVICE_CUDA ? session->cuda_device : 0;
    if (memory->device != DEVICE_HOST && !(*context && memory->id == id)) {
        return fail(ORT_INVALID_ARGUMENT, "this needs a session whose providers include %s:%d",
                    DEVICE_PROVIDERS[memory->device], memory->id);
    }
    return NULL;
}
