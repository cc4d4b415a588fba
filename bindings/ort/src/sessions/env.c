// OrtEnv, its threading options, and the way from Tenon's logger to the client's.
#include "sessions/env.h"

#include <pthread.h>

#include "pairs.h"

struct OrtThreadingOptions {
    int threads;
};

static const OrtLoggingLevel SEVERITIES[] = {[TENON_LOG_ERROR] = ORT_LOGGING_LEVEL_ERROR,
                                             [TENON_LOG_WARNING] = ORT_LOGGING_LEVEL_WARNING,
                                             [TENON_LOG_INFO] = ORT_LOGGING_LEVEL_INFO,
                                             [TENON_LOG_DEBUG] = ORT_LOGGING_LEVEL_VERBOSE};

static _Thread_local const Log *current_log;

void log_to(const Log *log) {
    current_log = log;
}

static void forward(void *user, tenon_log_level level, const char *message) {
    (void)user;
    const Log *log = current_log;
    if (log && log->write && (int)SEVERITIES[level] >= log->severity) {
        log->write(log->user, SEVERITIES[level], "tenon", log->id ? log->id : "", "", message);
    }
}

static void start_forwarding(void) {
    tenon_set_logger(forward, NULL, TENON_LOG_DEBUG);
}

OrtStatus *set_severity(int *severity, int value) {
    if (value < INHERITED_SEVERITY || value > ORT_LOGGING_LEVEL_FATAL) {
        return fail(ORT_INVALID_ARGUMENT, "%d is no log severity", value);
    }
    *severity = value;
    return NULL;
}

OrtStatus *ort_CreateEnvWithOptions(const OrtEnvCreationOptions *options, OrtEnv **out) {
    REQUIRE(options && out);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_forwarding);
    OrtEnv env = {{options->custom_logging_function, options->custom_logging_param, 0, NULL},
                  options->threading_options ? options->threading_options->threads : 0};
    TRY(set_severity(&env.log.severity, options->logging_severity_level));
    TRY(replace_text(&env.log.id, options->log_id));
    if (!(*out = malloc(sizeof env))) {
        free(env.log.id);
        return fail_memory();
    }
    **out = env;
    return NULL;
}

OrtStatus *ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(OrtLoggingFunction write, void *user,
                                                             OrtLoggingLevel severity,
                                                             const char *id,
                                                             const OrtThreadingOptions *threading,
                                                             OrtEnv **out) {
    OrtEnvCreationOptions options = {.logging_severity_level = (int32_t)severity,
                                     .log_id = id,
                                     .custom_logging_function = write,
                                     .custom_logging_param = user,
                                     .threading_options = threading};
    return ort_CreateEnvWithOptions(&options, out);
}

OrtStatus *ort_CreateEnvWithCustomLogger(OrtLoggingFunction write, void *user,
                                         OrtLoggingLevel severity, const char *id, OrtEnv **out) {
    return ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(write, user, severity, id, NULL, out);
}

OrtStatus *ort_CreateEnvWithGlobalThreadPools(OrtLoggingLevel severity, const char *id,
                                              const OrtThreadingOptions *threading, OrtEnv **out) {
    return ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(NULL, NULL, severity, id, threading,
                                                             out);
}

OrtStatus *ort_CreateEnv(OrtLoggingLevel severity, const char *id, OrtEnv **out) {
    return ort_CreateEnvWithCustomLogger(NULL, NULL, severity, id, out);
}

OrtStatus *ort_UpdateEnvWithCustomLogLevel(OrtEnv *env, OrtLoggingLevel severity) {
    REQUIRE(env);
    return set_severity(&env->log.severity, (int)severity);
}

void ort_ReleaseEnv(OrtEnv *env) {
    if (env) {
        free(env->log.id);
        free(env);
    }
}

OrtStatus *ort_CreateThreadingOptions(OrtThreadingOptions **out) {
    REQUIRE(out);
    *out = calloc(1, sizeof **out);
    return *out ? NULL : fail_memory();
}

OrtStatus *ort_SetGlobalIntraOpNumThreads(OrtThreadingOptions *options, int threads) {
    REQUIRE(options);
    options->threads = threads;
    return NULL;
}

void ort_ReleaseThreadingOptions(OrtThreadingOptions *options) {
    free(options);
}
