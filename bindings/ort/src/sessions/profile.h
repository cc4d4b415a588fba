// The kernel times of a session's runs, as a trace in ONNX Runtime's format.
#ifndef TENON_ORT_PROFILE_H
#define TENON_ORT_PROFILE_H

#include <pthread.h>
#include <stdio.h>

#include "shared/json.h"
#include "status.h"

typedef struct Profile {
    uint64_t start_ns;     // since 1970; 0 if the session was made without a profile
    pthread_mutex_t mutex; // guards the rest
    FILE *file;            // NULL once it has ended
    char *path;
    Json json;
} Profile;

#define IDLE_PROFILE {.mutex = PTHREAD_MUTEX_INITIALIZER}

// Opens the file, and writes to it as each of the session's runs ends.
OrtStatus *profile_start(Profile *profile, const char *prefix, tenon_session *session);

// This thread is about to run the session.
void profile_note_start(const Profile *profile);

// With an allocator, it gives the file's path, or "" if there is no file to end.
OrtStatus *profile_end(Profile *profile, OrtAllocator *allocator, char **path);

#endif
