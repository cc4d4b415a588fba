// The pool, with no thread but the caller's: others would need a page with cross-origin isolation.
#include "base/pool.h"

#include <string.h>

struct Pool {
    int size;
};

Pool *pool_create(int threads) {
    static Pool only = {1};
    (void)threads;
    return &only;
}

void pool_free(Pool *pool) {
    (void)pool;
}

int pool_size(const Pool *pool) {
    (void)pool;
    return 1;
}

void pool_hold(Pool *pool, bool is_held) {
    (void)pool;
    (void)is_held;
}

void pool_run(Pool *pool, int64_t count, PoolTask task, void *user) {
    (void)pool;
    for (int64_t index = 0; index < count; index++) {
        task(user, index, 0);
    }
}

void pool_copy(Pool *pool, void *destination, const void *source, size_t bytes) {
    (void)pool;
    memcpy(destination, source, bytes);
}
