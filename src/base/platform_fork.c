// The process's list of fork watchers, and the handlers that call them.
#include "base/fork.h"

#ifndef _WIN32
static Mutex listing = MUTEX_INITIALIZER;
static ForkWatcher *watchers;

static void before_fork(void) {
    mutex_lock(&listing);
    for (const ForkWatcher *watcher = watchers; watcher; watcher = watcher->next) {
        if (watcher->mutex) {
            mutex_lock(watcher->mutex);
        }
        if (watcher->before) {
            watcher->before(watcher->user);
        }
    }
}

static void after_fork(void) {
    for (const ForkWatcher *watcher = watchers; watcher; watcher = watcher->next) {
        if (watcher->mutex) {
            mutex_unlock(watcher->mutex);
        }
    }
    mutex_unlock(&listing);
}

static void after_fork_in_child(void) {
    for (const ForkWatcher *watcher = watchers; watcher; watcher = watcher->next) {
        if (watcher->in_child) {
            watcher->in_child(watcher->user);
        }
    }
    after_fork();
}

__attribute__((constructor)) static void install_handlers(void) {
    (void)pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

void fork_watch(ForkWatcher *watcher) {
    mutex_lock(&listing);
    watcher->next = watchers;
    watcher->link = &watchers;
    if (watchers) {
        watchers->link = &watcher->next;
    }
    watchers = watcher;
    mutex_unlock(&listing);
}

void fork_unwatch(ForkWatcher *watcher) {
    mutex_lock(&listing);
    if (watcher->link) {
        *watcher->link = watcher->next;
        if (watcher->next) {
            watcher->next->link = watcher->link;
        }
        watcher->link = NULL;
    }
    mutex_unlock(&listing);
}
#endif
