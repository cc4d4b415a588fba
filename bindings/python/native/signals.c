// Waits for a run on the main thread, where Python's signal handlers must get their turn.
#include "native.h"

#include <time.h>

// A poll returns at once while a GPU is busy. As in tenon_run_wait, the thread then spins for as
// long as a short run takes, and later sleeps for a small share of the time so far.
enum { SPIN_NS = 10000000, SLEEP_SHARE = 200, LEAST_SLEEP_NS = 10000, MOST_SLEEP_NS = 1000000 };
enum { NS_PER_SECOND = 1000000000 };

// The wait for one read-back, or for the outputs.
typedef struct Stall {
    uint64_t start_ns;
    uint64_t downloaded_bytes; // once this moves, the run has got further
} Stall;

uint64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return ((uint64_t)time.tv_sec * NS_PER_SECOND) + (uint64_t)time.tv_nsec;
}

static void rest(const tenon_session *session, Stall *stall) {
    tenon_context_info info = {.size = sizeof info};
    tenon_context_get_info(tenon_session_context(session, 0), &info);
    if (info.downloaded_bytes != stall->downloaded_bytes) {
        *stall = (Stall){now_ns(), info.downloaded_bytes};
    }
    uint64_t waited = now_ns() - stall->start_ns;
    if (waited > SPIN_NS || info.is_software) {
        uint64_t sleep = LEAST_SLEEP_NS + (waited / SLEEP_SHARE);
        nanosleep(&(struct timespec){.tv_nsec = (long)Py_MIN(sleep, MOST_SLEEP_NS)}, NULL);
    }
}

static bool a_handler_raises(void) {
    PyGILState_STATE state = PyGILState_Ensure();
    bool has_raised = PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return has_raised;
}

tenon_status await_with_signals(const tenon_session *session, tenon_run *run, uint64_t start_ns) {
    Stall stall = {.start_ns = start_ns};
    for (uint64_t checked_ns = start_ns;;) {
        uint64_t poll_ns = now_ns();
        if (poll_ns - checked_ns >= TIME_SLICE_NS) {
            if (a_handler_raises()) {
                tenon_run_cancel(run);
                tenon_run_poll(run);
                return TENON_ERROR_CANCELLED;
            }
            checked_ns = poll_ns;
        }
        tenon_status status = tenon_run_poll(run);
        if (status != TENON_PENDING) {
            return status;
        }
        if (now_ns() - poll_ns < TIME_SLICE_NS) {
            rest(session, &stall);
        }
    }
}
