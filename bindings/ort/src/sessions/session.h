// A model that is ready to run.
#ifndef TENON_ORT_SESSION_H
#define TENON_ORT_SESSION_H

#include "runs/run_queue.h"
#include "sessions/profile.h"
#include "sessions/session_options.h"
#include "values/memory_info.h"

struct OrtSession {
    tenon_session *session;
    tenon_context *contexts[DEVICE_COUNT]; // the session's; NULL for the host and for one it lacks
    int cuda_device;
    Weights weights; // with files of its own
    Log log;
    Profile profile;
    RunQueue queue;
};

// The context that such memory belongs to, or NULL for the host's.
OrtStatus *session_context_for(const OrtSession *session, const OrtMemoryInfo *memory,
                               tenon_context **context);

#endif
