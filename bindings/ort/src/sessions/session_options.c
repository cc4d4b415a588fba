// OrtSessionOptions.
#include "sessions/session_options.h"

#include <inttypes.h>
#include <stdio.h>

#include "paths.h"

OrtStatus *ort_CreateSessionOptions(OrtSessionOptions **out) {
    REQUIRE(out);
    if (!(*out = malloc(sizeof **out))) {
        return fail_memory();
    }
    **out = (OrtSessionOptions)DEFAULT_SESSION_OPTIONS;
    return NULL;
}

void ort_ReleaseSessionOptions(OrtSessionOptions *options) {
    if (!options) {
        return;
    }
    providers_clear(&options->providers);
    pairs_clear(&options->entries);
    pairs_clear(&options->dims);
    weights_clear(&options->weights);
    free(options->log.id);
    free(options->profile_prefix);
    free(options);
}

static OrtStatus *copy_options(OrtSessionOptions *copy, const OrtSessionOptions *options) {
    copy->log = (Log){options->log.write, options->log.user, options->log.severity, NULL};
    copy->threads = options->threads;
    copy->uses_global_threads = options->uses_global_threads;
    copy->lacks_memory_pattern = options->lacks_memory_pattern;
    copy->execution_mode = options->execution_mode;
    TRY(weights_copy(&copy->weights, &options->weights));
    TRY(providers_copy(&copy->providers, &options->providers));
    TRY(pairs_merge(&copy->entries, &options->entries));
    TRY(pairs_merge(&copy->dims, &options->dims));
    TRY(replace_text(&copy->log.id, options->log.id));
    return replace_text(&copy->profile_prefix, options->profile_prefix);
}

OrtStatus *ort_CloneSessionOptions(const OrtSessionOptions *options, OrtSessionOptions **out) {
    REQUIRE(options && out);
    TRY(ort_CreateSessionOptions(out));
    OrtStatus *status = copy_options(*out, options);
    if (status) {
        ort_ReleaseSessionOptions(*out);
        *out = NULL;
    }
    return status;
}

// ---- The model

OrtStatus *ort_AddFreeDimensionOverrideByName(OrtSessionOptions *options, const char *name,
                                              int64_t size) {
    REQUIRE(options);
    char text[32];
    snprintf(text, sizeof text, "%" PRId64, size);
    return pairs_set(&options->dims, name, text);
}

// Tenon always optimises.
OrtStatus *ort_SetSessionGraphOptimizationLevel(OrtSessionOptions *options,
                                                GraphOptimizationLevel level) {
    REQUIRE(options && ((unsigned)level <= ORT_ENABLE_LAYOUT || level == ORT_ENABLE_ALL));
    return NULL;
}

OrtStatus *ort_SetOptimizedModelFilePath(OrtSessionOptions *options, const ORTCHAR_T *path) {
    REQUIRE(options && path);
    return *path ? refuse("SetOptimizedModelFilePath: its plans are not ONNX models") : NULL;
}

OrtStatus *ort_SessionOptionsSetLoadCancellationFlag(OrtSessionOptions *options, bool cancels) {
    REQUIRE(options);
    options->is_load_cancelled = cancels;
    return NULL;
}

// ---- Threads and memory

OrtStatus *ort_SetIntraOpNumThreads(OrtSessionOptions *options, int threads) {
    REQUIRE(options);
    options->threads = threads;
    return NULL;
}

OrtStatus *ort_DisablePerSessionThreads(OrtSessionOptions *options) {
    REQUIRE(options);
    options->uses_global_threads = true;
    return NULL;
}

OrtStatus *ort_SetSessionExecutionMode(OrtSessionOptions *options, ExecutionMode mode) {
    REQUIRE(options && (mode == ORT_SEQUENTIAL || mode == ORT_PARALLEL));
    options->execution_mode = mode;
    return NULL;
}

OrtStatus *ort_GetSessionExecutionMode(const OrtSessionOptions *options, ExecutionMode *out) {
    REQUIRE(options && out);
    *out = options->execution_mode;
    return NULL;
}

OrtStatus *ort_EnableMemPattern(OrtSessionOptions *options) {
    REQUIRE(options);
    options->lacks_memory_pattern = false;
    return NULL;
}

OrtStatus *ort_DisableMemPattern(OrtSessionOptions *options) {
    REQUIRE(options);
    options->lacks_memory_pattern = true;
    return NULL;
}

OrtStatus *ort_GetMemPatternEnabled(const OrtSessionOptions *options, int *out) {
    REQUIRE(options && out);
    *out = !options->lacks_memory_pattern;
    return NULL;
}

// ---- Logs and profiles

OrtStatus *ort_SetSessionLogId(OrtSessionOptions *options, const char *id) {
    REQUIRE(options && id);
    return replace_text(&options->log.id, id);
}

OrtStatus *ort_SetSessionLogSeverityLevel(OrtSessionOptions *options, int severity) {
    REQUIRE(options);
    return set_severity(&options->log.severity, severity);
}

OrtStatus *ort_SetUserLoggingFunction(OrtSessionOptions *options, OrtLoggingFunction write,
                                      void *user) {
    REQUIRE(options);
    options->log.write = write;
    options->log.user = user;
    return NULL;
}

OrtStatus *ort_EnableProfiling(OrtSessionOptions *options, const ORTCHAR_T *prefix) {
    REQUIRE(options && prefix);
    return replace_path(&options->profile_prefix, prefix);
}

OrtStatus *ort_DisableProfiling(OrtSessionOptions *options) {
    REQUIRE(options);
    return replace_text(&options->profile_prefix, NULL);
}

// ---- Configuration entries

// These promise a file. Each is off when it is "" or "0".
static const char *const REFUSED_ENTRIES[] = {"ep.context_enable",
                                              "session.collect_node_memory_stats_to_file",
                                              "session.debug_layout_transformation"};

OrtStatus *ort_AddSessionConfigEntry(OrtSessionOptions *options, const char *key,
                                     const char *value) {
    REQUIRE(options && key && value);
    for (size_t index = 0; index < COUNT_OF(REFUSED_ENTRIES); index++) {
        if (strcmp(key, REFUSED_ENTRIES[index]) == 0 && *value && strcmp(value, "0") != 0) {
            return refuse(key);
        }
    }
    return pairs_set(&options->entries, key, value);
}

OrtStatus *ort_HasSessionConfigEntry(const OrtSessionOptions *options, const char *key, int *out) {
    REQUIRE(options && key && out);
    *out = ort_GetKeyValue(&options->entries, key) != NULL;
    return NULL;
}

OrtStatus *ort_GetSessionConfigEntry(const OrtSessionOptions *options, const char *key, char *out,
                                     size_t *size) {
    REQUIRE(options && key && size);
    const char *value = ort_GetKeyValue(&options->entries, key);
    if (!value) {
        return fail(ORT_INVALID_ARGUMENT, "the options have no entry \"%s\"", key);
    }
    size_t room = out ? *size : 0;
    *size = strlen(value) + 1;
    if (out) {
        REQUIRE(*size <= room);
        memcpy(out, value, *size);
    }
    return NULL;
}

OrtStatus *ort_GetSessionOptionsConfigEntries(const OrtSessionOptions *options,
                                              OrtKeyValuePairs **out) {
    REQUIRE(options && out);
    ort_CreateKeyValuePairs(out);
    OrtStatus *status = *out ? pairs_merge(*out, &options->entries) : fail_memory();
    if (status) {
        ort_ReleaseKeyValuePairs(*out);
        *out = NULL;
    }
    return status;
}
