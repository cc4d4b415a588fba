// Read leases, and the one thread that handles them all when a writer opens a leased file.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#include "base/os/posix.h"

#ifdef __linux__
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/fork.h"

// It goes to the watching thread alone, which blocks it. So the host's handlers never see it.
enum { BREAK_SIGNAL = SIGURG };

static Mutex mutex = MUTEX_INITIALIZER; // guards these, and is held while a lease is broken
static Lease *leases;
static pthread_t watcher;
static atomic_int watcher_id; // the kernel's; 0 while there is no such thread

static void break_leases(bool breaks_all) {
    for (Lease **link = &leases; *link;) {
        Lease *lease = *link;
        if (breaks_all || fcntl(lease->descriptor, F_GETLEASE) != F_RDLCK) {
            *link = lease->next;
            lease->on_break(lease->user);
        } else {
            link = &lease->next;
        }
    }
}

static void *watch(void *unused) {
    int id = (int)syscall(SYS_gettid);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, BREAK_SIGNAL);
    watcher_id = id;
    for (bool is_needed = true; is_needed;) {
        (void)sigwaitinfo(&signals, NULL);
        mutex_lock(&mutex);
        is_needed = watcher_id == id;
        break_leases(false);
        mutex_unlock(&mutex);
    }
    return unused;
}

static bool start_watcher(void) {
    if (!watcher_id && !thread_start(&watcher, watch, NULL)) {
        return false;
    }
    while (!watcher_id) {
        sleep_us(0);
    }
    return true;
}

// A lease holds back only this kernel's writers, so a network's or a virtual machine's shared
// folder needs more.
static bool is_local(int descriptor) {
    static const uint32_t local_kinds[] = {0xEF53 /* ext4 */,        0x58465342 /* XFS */,
                                           0x9123683E /* Btrfs */,   0xF2F52010 /* F2FS */,
                                           0x2FC12FC1 /* ZFS */,     0x01021994 /* tmpfs */,
                                           0x794C7630 /* overlay */, 0x73717368 /* SquashFS */};
    struct statfs system;
    bool is_known = fstatfs(descriptor, &system) == 0;
    for (int at = 0; at < COUNT_OF(local_kinds) && is_known; at++) {
        if ((uint32_t)system.f_type == local_kinds[at]) {
            return true;
        }
    }
    return false;
}

// A lease keeps its descriptor open, and a model may have a file for each weight.
static bool leaves_descriptors(int descriptor) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)descriptor < limit.rlim_cur / 2;
}

static bool ask_for_lease(int descriptor) {
    struct f_owner_ex owner = {F_OWNER_TID, watcher_id};
    return fcntl(descriptor, F_SETSIG, BREAK_SIGNAL) == 0 &&
           fcntl(descriptor, F_SETOWN_EX, &owner) == 0 &&
           fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0;
}

// Unlocks the mutex, and ends the watching thread if it has nothing left to watch.
static void unlock(void) {
    pthread_t thread = watcher;
    bool stops = !leases && watcher_id;
    if (stops) {
        watcher_id = 0;
        pthread_kill(thread, BREAK_SIGNAL);
    }
    mutex_unlock(&mutex);
    if (stops) {
        pthread_join(thread, NULL);
    }
}

bool lease_take(Lease *lease, void (*on_taken)(void *user)) {
    if (!is_local(lease->descriptor) || !leaves_descriptors(lease->descriptor)) {
        return false;
    }
    mutex_lock(&mutex);
    bool is_taken = start_watcher() && ask_for_lease(lease->descriptor);
    if (is_taken) {
        lease->next = leases;
        leases = lease;
        on_taken(lease->user);
    }
    unlock();
    return is_taken;
}

bool lease_end(const Lease *lease) {
    return fcntl(lease->descriptor, F_SETLEASE, F_UNLCK) == 0;
}

void lease_release(Lease *lease) {
    mutex_lock(&mutex);
    for (Lease **link = &leases; *link; link = &(*link)->next) {
        if (*link == lease) {
            *link = lease->next;
            lease_end(lease);
            break;
        }
    }
    unlock();
}

// A child would share the leases, but never hear that a writer has come.
static void break_before_fork(void *unused) {
    (void)unused;
    break_leases(true);
}

static void forget_watcher(void *unused) {
    (void)unused;
    watcher_id = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    static ForkWatcher forks = {
        .mutex = &mutex, .before = break_before_fork, .in_child = forget_watcher};
    fork_watch(&forks);
}
#elif !defined(_WIN32)
bool lease_take(Lease *lease, void (*on_taken)(void *user)) {
    (void)lease;
    (void)on_taken;
    return false;
}

bool lease_end(const Lease *lease) {
    (void)lease;
    return false;
}

void lease_release(Lease *lease) {
    (void)lease;
}
#endif
