// A pool of threads for parallel loops. They start on first use and sleep while idle.
#ifndef TENON_BASE_POOL_H
#define TENON_BASE_POOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Pool Pool;

// `worker` is below pool_size(), and no two tasks of one loop have the same one at a time.
typedef void (*PoolTask)(void *user, int64_t index, int worker);

Pool *pool_create(int threads); // 0 for every core; NULL when memory runs out
void pool_free(Pool *pool);
int pool_size(const Pool *pool); // the caller included

// Runs the task for each index in [0, count), and returns when all are done. With a null pool, or
// while the pool serves another loop, the caller runs them all itself. Each worker starts on an
// even share of neighbouring indices, so that loops over the same data find it in the same core's
// cache.
void pool_run(Pool *pool, int64_t count, PoolTask task, void *user);

// Between a call with true and one with false more loops will come, so threads wait longer for
// them.
void pool_hold(Pool *pool, bool is_held);

// memcpy, shared among the threads when it is large.
void pool_copy(Pool *pool, void *destination, const void *source, size_t bytes);

#endif
