// How runs are made. Any number of them may share the options, and another thread may end them.
#ifndef TENON_ORT_RUN_OPTIONS_H
#define TENON_ORT_RUN_OPTIONS_H

#include "sessions/env.h"

// The session's log, with the run's severity and tag where it has them. It owns nothing.
Log run_options_log(const OrtRunOptions *options, const Log *session_log);

// Waits for a run, which RunOptionsSetTerminate cancels meanwhile.
OrtStatus *run_options_wait(const OrtRunOptions *options, tenon_run *run);

#endif
