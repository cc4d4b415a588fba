// Keeps objects usable in the child of a fork, where only the thread that forked lives on.
#ifndef TENON_BASE_OS_FORK_H
#define TENON_BASE_OS_FORK_H

#include "base/os/platform.h"

// Each of the first three fields may be NULL.
typedef struct ForkWatcher {
    // Held across the fork, so that the child finds what it guards whole. Its holders must not call
    // the host, take another watcher's mutex, or call the functions below.
    Mutex *mutex;
    void (*before)(void *user);   // with `mutex` held
    void (*in_child)(void *user); // before fork() returns there; it must not allocate
    void *user;
    struct ForkWatcher *next;
    struct ForkWatcher **link; // what points to this watcher; NULL if it is not watching
} ForkWatcher;

#if defined(_WIN32) || defined(__wasm__) // which have no fork
static inline void fork_watch(ForkWatcher *watcher) {
    (void)watcher;
}

static inline void fork_unwatch(ForkWatcher *watcher) {
    (void)watcher;
}

static inline void fork_skip_exit_handlers(void) {
}
#else
void fork_watch(ForkWatcher *watcher);
void fork_unwatch(ForkWatcher *watcher); // does nothing for a zeroed one

// From now on, a child that calls exit() runs only the handlers that it registered itself, and
// flushes its streams. This is for a library whose own handler would crash or hang there.
void fork_skip_exit_handlers(void);
#endif

#endif
