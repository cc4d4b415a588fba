// Tasks that may fail, side by side.
#ifndef TENON_BASE_BATCH_H
#define TENON_BASE_BATCH_H

#include "base/pool.h"
#include "base/progress.h"

typedef struct Batch {
    Status (*task)(void *user, int index);
    void *user;
    int count;
    Progress progress; // reported on the caller's thread alone
} Batch;

// No task starts after one has failed. The first failure's status and message become the caller's,
// and its index the culprit, which is otherwise -1.
Status batch_run(Pool *pool, const Batch *batch, int *culprit);

#endif
