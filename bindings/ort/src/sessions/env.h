// The environment, whose logger and count of threads are its sessions' defaults.
#ifndef TENON_ORT_ENV_H
#define TENON_ORT_ENV_H

#include "status.h"

enum { INHERITED_SEVERITY = -1 };

typedef struct Log {
    OrtLoggingFunction write; // NULL drops the messages
    void *user;
    int severity; // the least that is written
    char *id;
} Log;

struct OrtEnv {
    Log log;
    int threads; // for the sessions that have none of their own
};

// Sends the messages of this thread's Tenon calls to `log`, until it is called with NULL.
void log_to(const Log *log);

OrtStatus *set_severity(int *severity, int value);

#endif
