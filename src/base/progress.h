// The caller's progress callback, and how a part of the work reports to it.
#ifndef TENON_BASE_PROGRESS_H
#define TENON_BASE_PROGRESS_H

#include "base/error.h"

typedef struct Progress {
    tenon_progress callback; // or NULL
    void *user;
} Progress;

static inline void progress_report(Progress progress, size_t done, size_t total) {
    if (progress.callback) {
        progress.callback(progress.user, done, total);
    }
}

// A part of the work, which takes the progress of the whole from `start` to `end` out of `total`.
typedef struct ProgressShare {
    Progress whole;
    size_t start;
    size_t end;
    size_t total;
    size_t reported; // the most so far, since progress never falls
} ProgressShare;

static inline void report_share(void *user, size_t done, size_t total) {
    ProgressShare *share = user;
    size_t reached = share->start + (share->end - share->start) * done / total;
    share->reported = reached > share->reported ? reached : share->reported;
    progress_report(share->whole, share->reported, share->total);
}

// What the part reports to, in units of its own.
static inline Progress progress_of(ProgressShare *share) {
    return (Progress){share->whole.callback ? report_share : NULL, share};
}

#endif
