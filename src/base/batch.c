// Tasks that may fail, side by side.
#include "base/batch.h"

#include <stdatomic.h>
#include <stdio.h>

// A compiler takes about 5 MiB on each thread that it has run on, and the process keeps them.
enum { MOST_AT_ONCE = 8 };

typedef struct Running {
    const Batch *batch;
    atomic_int next;
    atomic_int done;
    atomic_bool has_failed;
    // Of the first failure. A message belongs to its thread, so it is carried over here.
    Status status;
    int culprit;
    char message[ERROR_CAPACITY];
} Running;

static void run_one(Running *running, int index, int worker) {
    const Batch *batch = running->batch;
    Status status = batch->task(batch->user, index);
    if (status != TENON_OK && !atomic_exchange(&running->has_failed, true)) {
        running->status = status;
        running->culprit = index;
        snprintf(running->message, sizeof running->message, "%s", tenon_last_error());
    }
    int done = ++running->done;
    if (worker == 0 && status == TENON_OK) {
        progress_report(batch->progress, (size_t)done, (size_t)batch->count);
    }
}

static void run_lane(void *user, int64_t lane, int worker) {
    Running *running = user;
    (void)lane;
    for (int index = running->next++; index < running->batch->count && !running->has_failed;
         index = running->next++) {
        run_one(running, index, worker);
    }
}

Status batch_run(Pool *pool, const Batch *batch, int *culprit) {
    Running running = {.batch = batch, .culprit = -1};
    pool_run(pool, batch->count < MOST_AT_ONCE ? batch->count : MOST_AT_ONCE, run_lane, &running);
    *culprit = running.culprit;
    return running.status == TENON_OK ? TENON_OK : fail(running.status, "%s", running.message);
}
