// OrtRunOptions.
#include "runs/run_options.h"

#include <pthread.h>

#include "pairs.h"

// A run in flight, on its thread's stack.
typedef struct Waiter {
    struct Waiter *next;
    tenon_run *run;
} Waiter;

struct OrtRunOptions {
    int severity;
    int verbosity;
    char *tag;
    OrtKeyValuePairs entries; // they only tune ONNX Runtime
    pthread_mutex_t mutex;    // guards the rest
    bool is_terminated;
    Waiter *waiters;
};

Log run_options_log(const OrtRunOptions *options, const Log *session_log) {
    Log log = *session_log;
    if (options) {
        log.severity = options->severity == INHERITED_SEVERITY ? log.severity : options->severity;
        log.id = options->tag ? options->tag : log.id;
    }
    return log;
}

OrtStatus *run_options_wait(const OrtRunOptions *shared, tenon_run *run) {
    OrtRunOptions *options = (OrtRunOptions *)shared;
    pthread_mutex_lock(&options->mutex);
    Waiter waiter = {options->waiters, run};
    options->waiters = &waiter;
    if (options->is_terminated) {
        tenon_run_cancel(run);
    }
    pthread_mutex_unlock(&options->mutex);

    tenon_status status = tenon_run_wait(run);

    pthread_mutex_lock(&options->mutex);
    Waiter **link = &options->waiters;
    while (*link != &waiter) {
        link = &(*link)->next;
    }
    *link = waiter.next;
    pthread_mutex_unlock(&options->mutex);
    return status == TENON_ERROR_CANCELLED
               ? fail(ORT_FAIL, "the run was cancelled, since its terminate flag is set")
               : check(status);
}

static OrtStatus *set_terminated(OrtRunOptions *options, bool is_terminated) {
    REQUIRE(options);
    pthread_mutex_lock(&options->mutex);
    options->is_terminated = is_terminated;
    for (const Waiter *waiter = options->waiters; waiter && is_terminated; waiter = waiter->next) {
        tenon_run_cancel(waiter->run);
    }
    pthread_mutex_unlock(&options->mutex);
    return NULL;
}

OrtStatus *ort_RunOptionsSetTerminate(OrtRunOptions *options) {
    return set_terminated(options, true);
}

OrtStatus *ort_RunOptionsUnsetTerminate(OrtRunOptions *options) {
    return set_terminated(options, false);
}

OrtStatus *ort_CreateRunOptions(OrtRunOptions **out) {
    REQUIRE(out);
    if (!(*out = malloc(sizeof **out))) {
        return fail_memory();
    }
    **out = (OrtRunOptions){.severity = INHERITED_SEVERITY, .mutex = PTHREAD_MUTEX_INITIALIZER};
    return NULL;
}

void ort_ReleaseRunOptions(OrtRunOptions *options) {
    if (options) {
        pairs_clear(&options->entries);
        free(options->tag);
        free(options);
    }
}

OrtStatus *ort_RunOptionsSetRunLogSeverityLevel(OrtRunOptions *options, int severity) {
    REQUIRE(options);
    return set_severity(&options->severity, severity);
}

OrtStatus *ort_RunOptionsGetRunLogSeverityLevel(const OrtRunOptions *options, int *out) {
    REQUIRE(options && out);
    *out = options->severity;
    return NULL;
}

OrtStatus *ort_RunOptionsSetRunLogVerbosityLevel(OrtRunOptions *options, int verbosity) {
    REQUIRE(options);
    options->verbosity = verbosity;
    return NULL;
}

OrtStatus *ort_RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions *options, int *out) {
    REQUIRE(options && out);
    *out = options->verbosity;
    return NULL;
}

OrtStatus *ort_RunOptionsSetRunTag(OrtRunOptions *options, const char *tag) {
    REQUIRE(options && tag);
    return replace_text(&options->tag, tag);
}

OrtStatus *ort_RunOptionsGetRunTag(const OrtRunOptions *options, const char **out) {
    REQUIRE(options && out);
    *out = options->tag ? options->tag : "";
    return NULL;
}

OrtStatus *ort_AddRunConfigEntry(OrtRunOptions *options, const char *key, const char *value) {
    REQUIRE(options);
    return pairs_set(&options->entries, key, value);
}

const char *ort_GetRunConfigEntry(const OrtRunOptions *options, const char *key) {
    return options ? ort_GetKeyValue(&options->entries, key) : NULL;
}
