// Environments, options, logs and profiles.
#include <stdio.h>

#include "support.h"

static void run_and_release(OrtSession *session) {
    run_affine(session, NULL, 2);
    api->ReleaseSession(session);
}

TEST(options_that_tune_change_no_result) {
    OrtArenaCfg *arenas[2] = {0};
    OK(CreateArenaCfg(0, -1, -1, -1, &arenas[0]));
    OK(CreateArenaCfgV2(NAMES("max_mem"), (size_t[]){0}, 1, &arenas[1]));
    api->ReleaseArenaCfg(arenas[0]);
    api->ReleaseArenaCfg(arenas[1]);
    OK(DisableTelemetryEvents(env));
    OK(SetSessionGraphOptimizationLevel(options, ORT_DISABLE_ALL));
    OK(SetIntraOpNumThreads(options, 3));
    OK(SetInterOpNumThreads(options, 2));
    OK(SetSessionExecutionMode(options, ORT_PARALLEL));
    OK(EnableMemPattern(options));
    OK(DisableMemPattern(options));
    OK(SessionOptionsSetEpSelectionPolicy(options, OrtExecutionProviderDevicePolicy_PREFER_CPU));
    ExecutionMode mode = ORT_SEQUENTIAL;
    int has_pattern = 1;
    OK(GetSessionExecutionMode(options, &mode));
    OK(GetMemPatternEnabled(options, &has_pattern));
    CHECK(mode == ORT_PARALLEL && !has_pattern);
    FAILS(ORT_INVALID_ARGUMENT, "mode", SetSessionExecutionMode(options, 5));
    FAILS(ORT_INVALID_ARGUMENT, "level", SetSessionGraphOptimizationLevel(options, 50));
    run_and_release(load("affine.onnx"));
}

TEST(sessions_share_the_environments_threads) {
    OrtThreadingOptions *threading = NULL;
    OK(CreateThreadingOptions(&threading));
    OK(SetGlobalIntraOpNumThreads(threading, 2));
    api->ReleaseEnv(env);
    OK(CreateEnvWithGlobalThreadPools(ORT_LOGGING_LEVEL_FATAL, "", threading, &env));
    api->ReleaseThreadingOptions(threading);
    OK(DisablePerSessionThreads(options));
    run_and_release(load("affine.onnx"));
}

TEST(entries_are_read_back) {
    OrtSessionOptions *clone = NULL;
    OK(AddSessionConfigEntry(options, "key", "value"));
    OK(CloneSessionOptions(options, &clone));
    int has_key = 0;
    char text[6];
    size_t size = 0;
    OrtKeyValuePairs *entries = NULL;
    OK(HasSessionConfigEntry(clone, "key", &has_key));
    OK(GetSessionConfigEntry(clone, "key", NULL, &size));
    CHECK(has_key && size == sizeof text);
    size = 2;
    FAILS(ORT_INVALID_ARGUMENT, "room", GetSessionConfigEntry(clone, "key", text, &size));
    OK(GetSessionConfigEntry(clone, "key", text, &size));
    EQUAL(text, "value");
    FAILS(ORT_INVALID_ARGUMENT, "other", GetSessionConfigEntry(clone, "other", text, &size));
    FAILS(ORT_INVALID_ARGUMENT, "key", AddSessionConfigEntry(clone, "", "1"));
    OK(GetSessionOptionsConfigEntries(clone, &entries));
    api->ReleaseSessionOptions(clone);
    EQUAL(api->GetKeyValue(entries, "key"), "value");
    api->ReleaseKeyValuePairs(entries);
}

TEST(run_options_are_read_back) {
    OrtRunOptions *run = NULL;
    int severity = 0;
    int verbosity = 0;
    const char *tag = NULL;
    OK(CreateRunOptions(&run));
    OK(RunOptionsSetRunLogSeverityLevel(run, ORT_LOGGING_LEVEL_ERROR));
    OK(RunOptionsSetRunLogVerbosityLevel(run, 5));
    OK(RunOptionsSetRunTag(run, "tag"));
    OK(AddRunConfigEntry(run, "key", "value"));
    OK(RunOptionsGetRunLogSeverityLevel(run, &severity));
    OK(RunOptionsGetRunLogVerbosityLevel(run, &verbosity));
    OK(RunOptionsGetRunTag(run, &tag));
    CHECK(severity == ORT_LOGGING_LEVEL_ERROR && verbosity == 5);
    EQUAL(tag, "tag");
    EQUAL(api->GetRunConfigEntry(run, "key"), "value");
    api->ReleaseRunOptions(run);
}

typedef struct Heard {
    const char *id;
    int count; // of the messages with that id
} Heard;

static void hear(void *user, OrtLoggingLevel severity, const char *category, const char *id,
                 const char *location, const char *message) {
    Heard *heard = user;
    CHECK(severity <= ORT_LOGGING_LEVEL_FATAL && category && location && message);
    heard->count += strcmp(id, heard->id) == 0;
}

TEST(the_environments_logger_hears_what_is_severe_enough) {
    static Heard heard = {"session", 0};
    api->ReleaseEnv(env);
    OK(CreateEnvWithCustomLogger(hear, &heard, ORT_LOGGING_LEVEL_ERROR, "env", &env));
    OK(SetSessionLogId(options, "session"));
    run_and_release(load("affine.onnx"));
    CHECK(heard.count == 0);
    OK(UpdateEnvWithCustomLogLevel(env, ORT_LOGGING_LEVEL_INFO));
    run_and_release(load("affine.onnx"));
    CHECK(heard.count > 0);
}

TEST(an_environment_is_made_in_each_way) {
    static Heard heard = {"", 0};
    OrtThreadingOptions *threading = NULL;
    OK(CreateThreadingOptions(&threading));
    api->ReleaseEnv(env);
    OK(CreateEnvWithCustomLoggerAndGlobalThreadPools(hear, &heard, ORT_LOGGING_LEVEL_INFO, "env",
                                                     threading, &env));
    api->ReleaseThreadingOptions(threading);
    run_and_release(load("affine.onnx"));
    api->ReleaseEnv(env);
    OrtEnvCreationOptions creation = {ORT_API_VERSION, 9, .log_id = "env"};
    FAILS(ORT_INVALID_ARGUMENT, "9", CreateEnvWithOptions(&creation, &env));
    creation.logging_severity_level = ORT_LOGGING_LEVEL_FATAL;
    OK(CreateEnvWithOptions(&creation, &env));
    run_and_release(load("affine.onnx"));
}

TEST(a_session_has_a_logger_of_its_own) {
    static Heard heard = {"own", 0};
    OK(SetUserLoggingFunction(options, hear, &heard));
    OK(SetSessionLogId(options, "own"));
    OK(SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_INFO));
    run_and_release(load("affine.onnx"));
    CHECK(heard.count > 0);
}

TEST(a_profile_is_written_once) {
    OK(EnableProfiling(options, "trace"));
    OrtSession *session = load("affine.onnx");
    OK(DisableProfiling(options));
    OrtSession *unprofiled = load("affine.onnx");
    run_affine(session, NULL, 1);
    char *path = NULL;
    uint64_t start = 0;
    size_t size = 0;
    OK(SessionGetProfilingStartTimeNs(session, &start));
    OK(SessionEndProfiling(session, allocator, &path));
    char *trace = read_file(path, &size);
    CHECK(start > 0 && strncmp(path, "trace_", 6) == 0 && strstr(trace, "\"model_run\""));
    CHECK(strstr(trace, "_kernel_time") && remove(path) == 0);
    free(trace);
    OK(AllocatorFree(allocator, path));
    run_and_release(session);
    OK(SessionEndProfiling(unprofiled, allocator, &path));
    check_text(path, "");
    api->ReleaseSession(unprofiled);
}

TEST(tenon_refuses_to_break_a_promise_of_a_file) {
    OrtSession *session = NULL;
    OK(SetOptimizedModelFilePath(options, ""));
    FAILS(ORT_NOT_IMPLEMENTED, "SetOptimizedModelFilePath",
          SetOptimizedModelFilePath(options, "best.onnx"));
    OK(AddSessionConfigEntry(options, "ep.context_enable", "0"));
    FAILS(ORT_NOT_IMPLEMENTED, "ep.context_enable",
          AddSessionConfigEntry(options, "ep.context_enable", "1"));
    OK(EnableProfiling(options, "absent/trace"));
    FAILS(ORT_FAIL, "absent/trace", CreateSession(env, "affine.onnx", options, &session));
}
