// How a session is to be made.
#ifndef TENON_ORT_SESSION_OPTIONS_H
#define TENON_ORT_SESSION_OPTIONS_H

#include <stdatomic.h>

#include "sessions/env.h"
#include "sessions/providers.h"
#include "sessions/weights.h"

struct OrtSessionOptions {
    Providers providers;
    OrtKeyValuePairs entries;
    OrtKeyValuePairs dims; // the sizes are decimal
    Weights weights;
    Log log;              // what is unset comes from the environment
    char *profile_prefix; // NULL for no profile
    int threads;
    bool uses_global_threads;
    atomic_bool is_load_cancelled;
    // These are only reported back.
    bool lacks_memory_pattern;
    ExecutionMode execution_mode;
};

#define DEFAULT_SESSION_OPTIONS {.log.severity = INHERITED_SEVERITY}

#endif
