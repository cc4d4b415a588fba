#include "sessions/profile.h"

#include <errno.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "paths.h"
#include "sessions/session.h"
#include "tenon/ort.h"
#include "values/allocator.h"

enum { NS_PER_US = 1000, NS_PER_SECOND = 1000000000, LONGEST_NAME = 512 };

// From the profile's start. A run starts and ends on one thread.
static _Thread_local uint64_t run_start_ns;
static _Thread_local int thread_number;

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static uint64_t between(uint64_t start, uint64_t end) {
    return end > start ? end - start : 0;
}

void profile_note_start(const Profile *profile) {
    static atomic_int thread_count;
    if (profile->start_ns) {
        run_start_ns = between(profile->start_ns, now_ns());
        thread_number = thread_number ? thread_number : ++thread_count;
    }
}

// The caller fills in its arguments.
static void open_event(Json *json, const char *category, const char *name, uint64_t start_ns,
                       uint64_t end_ns) {
    json_open_object(json, NULL);
    json_string(json, "cat", category);
    json_string(json, "name", name);
    json_string(json, "ph", "X");
    json_integer(json, "pid", getpid());
    json_integer(json, "tid", thread_number);
    json_count(json, "ts", start_ns / NS_PER_US);
    json_count(json, "dur", between(start_ns, end_ns) / NS_PER_US);
    json_open_object(json, "args");
}

static void close_event(Json *json) {
    json_close_object(json);
    json_close_object(json);
}

static const char *long_name(const char *provider) {
    const char *name = NULL;
    for (size_t index = 0; (name = tenon_ort_provider_name(index)); index++) {
        if (strcmp(tenon_ort_find_provider(name), provider) == 0) {
            break;
        }
    }
    return name;
}

// A fused kernel goes by its first node's name, and by all of its operators.
static void write_kernel(Json *json, const tenon_profile_record *record) {
    const char *node = record->kernel;
    for (size_t index = record->node_count; index-- > 0;) {
        node = *record->node_names[index] ? record->node_names[index] : node;
    }
    char text[LONGEST_NAME];
    snprintf(text, sizeof text, "%.400s_kernel_time", node);
    open_event(json, "Node", text, run_start_ns + record->start_ns, run_start_ns + record->end_ns);
    text[0] = '\0';
    for (size_t index = 0; index < record->node_count; index++) {
        size_t length = strlen(text);
        snprintf(text + length, sizeof text - length, "%s%s", index ? "+" : "",
                 record->op_types[index]);
    }
    json_string(json, "op_name", text);
    json_string(json, "provider", long_name(record->provider));
    json_string(json, "kernel", record->kernel);
    close_event(json);
}

static void write_run(void *user, const tenon_profile *run) {
    Profile *profile = user;
    uint64_t end_ns = between(profile->start_ns, now_ns());
    pthread_mutex_lock(&profile->mutex);
    if (profile->file) {
        for (size_t index = 0; index < tenon_profile_count(run); index++) {
            write_kernel(&profile->json, tenon_profile_get(run, index));
        }
        open_event(&profile->json, "Session", "model_run", run_start_ns, end_ns);
        close_event(&profile->json);
    }
    pthread_mutex_unlock(&profile->mutex);
}

static void write_bytes(void *file, const char *bytes, size_t length) {
    fwrite(bytes, 1, length, file);
}

// The process and a serial number keep apart the profiles of one second.
static char *make_path(const char *prefix) {
    static atomic_uint profile_count;
    char stamp[32];
    time_t now = time(NULL);
    struct tm local;
    strftime(stamp, sizeof stamp, "%Y-%m-%d_%H-%M-%S", localtime_r(&now, &local));
    size_t size = strlen(prefix) + 2 * sizeof stamp;
    char *path = malloc(size);
    if (path) {
        snprintf(path, size, "%s_%s_%d_%u.json", prefix, stamp, (int)getpid(), ++profile_count);
    }
    return path;
}

OrtStatus *profile_start(Profile *profile, const char *prefix, tenon_session *session) {
    TRY(check(tenon_session_set_profiler(session, write_run, profile)));
    if (!(profile->path = make_path(prefix))) {
        return fail_memory();
    }
    if (!(profile->file = create_file(profile->path))) {
        return fail(ORT_FAIL, "cannot write %s: %s", profile->path, strerror(errno));
    }
    profile->start_ns = now_ns();
    profile->json = (Json){.write = write_bytes, .user = profile->file, .indented_depth = 1};
    json_open_array(&profile->json, NULL);
    return NULL;
}

OrtStatus *profile_end(Profile *profile, OrtAllocator *allocator, char **path) {
    OrtStatus *status = NULL;
    pthread_mutex_lock(&profile->mutex);
    if (profile->file) {
        json_close_array(&profile->json);
        bool has_failed = ferror(profile->file);
        if (fclose(profile->file) != 0 || has_failed) {
            status = fail(ORT_FAIL, "cannot write %s", profile->path);
        }
    }
    if (allocator && !status) {
        status = give_text(allocator, profile->file ? profile->path : "", path);
    }
    free(profile->path);
    profile->path = NULL;
    profile->file = NULL;
    pthread_mutex_unlock(&profile->mutex);
    return status;
}

OrtStatus *ort_SessionEndProfiling(OrtSession *session, OrtAllocator *allocator, char **out) {
    REQUIRE(session && allocator && out);
    TRY(check(tenon_session_set_profiler(session->session, NULL, NULL)));
    return profile_end(&session->profile, allocator, out);
}

OrtStatus *ort_SessionGetProfilingStartTimeNs(const OrtSession *session, uint64_t *out) {
    REQUIRE(session && out);
    *out = session->profile.start_ns;
    return NULL;
}
