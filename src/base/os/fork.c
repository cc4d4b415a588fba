// The process's list of fork watchers, and the handlers that call them.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#include "base/os/fork.h"

#ifndef _WIN32
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static Mutex listing = MUTEX_INITIALIZER;
static ForkWatcher *watchers;
static atomic_bool skips_exit_handlers;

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

#ifdef __GLIBC__ // the only C library with on_exit, and the only one that NVIDIA's driver runs on
// Exit handlers run last to first, so this one comes ahead of all that the child has inherited.
static void finish_exit(int status, void *unused) {
    (void)unused;
    (void)fflush(NULL);
    _exit(status);
}
#endif

static void after_fork_in_child(void) {
#ifdef __GLIBC__
    if (skips_exit_handlers) {
        (void)on_exit(finish_exit, NULL);
    }
#endif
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

void fork_skip_exit_handlers(void) {
    skips_exit_handlers = true;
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
