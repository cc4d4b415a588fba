// A pool of threads for parallel loops.
#include "base/pool.h"

#include <stdatomic.h>
#include <string.h>

#include "base/os/fork.h"

enum {
    MAX_THREADS = 256,
    LINGER_NS = 100000,       // the next loop often comes sooner than a sleeping thread wakes
    HELD_LINGER_NS = 2000000, // and while the pool is held, one is sure to come
    SPINS_PER_CHECK = 64,
    COPY_CHUNK_BYTES = 256 * 1024,
    SHARED_COPY_BYTES = 1024 * 1024
};

// Each has a cache line to itself. The first stands for the caller.
typedef struct Worker {
    _Alignas(MEMORY_ALIGNMENT) atomic_int_fast64_t next; // of its share of the indices
    int64_t end;
    atomic_bool is_inside;
    Pool *pool;
    int number;
    pthread_t thread;
} Worker;

struct Pool {
    int size;
    int started; // workers, the caller included
    Worker *workers;
    atomic_bool is_busy;

    // The loop in hand. A worker may read it and the shares only while it `is_inside` and the loop
    // `is_open`.
    _Alignas(MEMORY_ALIGNMENT) PoolTask task;
    void *user;
    int shares;
    atomic_bool is_open;
    atomic_uint generation;
    atomic_int holders;

    _Alignas(MEMORY_ALIGNMENT) Mutex mutex;
    pthread_cond_t wake;
    atomic_int sleepers;
    atomic_bool is_stopping;
    ForkWatcher forks;
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

// Its own share first, and then what is left of the others.
static void take_tasks(Pool *pool, int worker) {
    int shares = pool->shares;
    for (int step = 0; step < shares && worker < shares; step++) {
        Worker *owner = &pool->workers[(worker + step) % shares];
        if (owner->next >= owner->end) {
            continue; // without taking its cache line away
        }
        for (int64_t index = owner->next++; index < owner->end; index = owner->next++) {
            pool->task(pool->user, index, worker);
        }
    }
}

static bool spin_for_loop(const Pool *pool, unsigned seen) {
    uint64_t start = clock_ns();
    for (;;) {
        for (int spin = 0; spin < SPINS_PER_CHECK; spin++) {
            if (pool->generation != seen) {
                return true;
            }
            relax();
        }
        uint64_t waited = clock_ns() - start;
        if (waited >= (pool->holders > 0 ? HELD_LINGER_NS : LINGER_NS)) {
            return false;
        }
        if (waited >= LINGER_NS) {
            sleep_us(0); // the thread that is awaited may need this core
        }
    }
}

#ifdef __wasm__
// A page's main thread may not block, so it could not take a mutex that a worker holds.
static void sleep_until_loop(Pool *pool, unsigned seen) {
    while (pool->generation == seen) {
        __builtin_wasm_memory_atomic_wait32((int *)&pool->generation, (int)seen, -1);
    }
}

static void wake_sleepers(Pool *pool) {
    __builtin_wasm_memory_atomic_notify((int *)&pool->generation, MAX_THREADS);
}
#else
static void sleep_until_loop(Pool *pool, unsigned seen) {
    mutex_lock(&pool->mutex);
    while (pool->generation == seen) {
        pthread_cond_wait(&pool->wake, &pool->mutex);
    }
    mutex_unlock(&pool->mutex);
}

static void wake_sleepers(Pool *pool) {
    mutex_lock(&pool->mutex);
    pthread_cond_broadcast(&pool->wake);
    mutex_unlock(&pool->mutex);
}
#endif

static void await_loop(Pool *pool, unsigned seen) {
    if (!spin_for_loop(pool, seen)) {
        pool->sleepers++;
        sleep_until_loop(pool, seen);
        pool->sleepers--;
    }
}

static void *work(void *argument) {
    Worker *worker = argument;
    Pool *pool = worker->pool;
    for (unsigned seen = pool->generation; !pool->is_stopping; seen = pool->generation) {
        worker->is_inside = true;
        if (pool->is_open) {
            take_tasks(pool, worker->number);
        }
        worker->is_inside = false;
        await_loop(pool, seen);
    }
    return NULL;
}

static void announce(Pool *pool) {
    pool->generation++;
    if (pool->sleepers > 0) {
        wake_sleepers(pool);
    }
}

// A thread that cannot be started only makes loops slower.
static void start_workers(Pool *pool) {
    while (pool->started < pool->shares) {
        Worker *worker = &pool->workers[pool->started];
        worker->pool = pool;
        worker->number = pool->started;
        if (pthread_create(&worker->thread, NULL, work, worker) != 0) {
            return;
        }
        pool->started++;
    }
}

// The state of a pool with no threads yet, which is also what the child of a fork has.
static void reset(void *user) {
    Pool *pool = user;
    for (int at = 0; at < pool->size; at++) {
        pool->workers[at].is_inside = false;
    }
    pool->started = 1;
    pool->is_busy = false;
    pool->is_open = false;
    pool->holders = 0;
    pool->sleepers = 0;
    mutex_init(&pool->mutex);
#ifndef __wasm__
    pthread_cond_init(&pool->wake, NULL);
#endif
}

Pool *pool_create(int threads) {
    Pool *pool = memory_zeroed(1, sizeof *pool);
    if (!pool) {
        return NULL;
    }
    pool->size = (int)min_i64(threads > 0 ? threads : core_count(), MAX_THREADS);
    pool->workers = memory_zeroed((size_t)pool->size, sizeof *pool->workers);
    if (!pool->workers) {
        memory_free(pool);
        return NULL;
    }
    reset(pool);
    pool->forks = (ForkWatcher){.in_child = reset, .user = pool};
    fork_watch(&pool->forks);
    return pool;
}

void pool_free(Pool *pool) {
    if (!pool) {
        return;
    }
    fork_unwatch(&pool->forks);
    pool->is_stopping = true;
    announce(pool);
#ifndef __wasm__ // where a pool that has threads is never freed
    for (int index = 1; index < pool->started; index++) {
        pthread_join(pool->workers[index].thread, NULL);
    }
    pthread_cond_destroy(&pool->wake);
#endif
    mutex_destroy(&pool->mutex);
    memory_free(pool->workers);
    memory_free(pool);
}

int pool_size(const Pool *pool) {
    return pool ? pool->size : 1;
}

void pool_hold(Pool *pool, bool is_held) {
    if (pool) {
        pool->holders += is_held ? 1 : -1;
    }
}

static void deal(Pool *pool, int64_t count) {
    int shares = (int)min_i64(count, pool->size);
    for (int at = 0; at < shares; at++) {
        Worker *worker = &pool->workers[at];
        atomic_store_explicit(&worker->next, count * at / shares, memory_order_relaxed);
        worker->end = count * (at + 1) / shares;
    }
    pool->shares = shares;
}

static void await_workers(const Pool *pool) {
    for (int at = 1; at < pool->started; at++) {
        for (unsigned spin = 1; pool->workers[at].is_inside; spin++) {
            relax();
            if (spin % (SPINS_PER_CHECK * SPINS_PER_CHECK) == 0) {
                sleep_us(0); // that worker may be waiting for this core
            }
        }
    }
}

void pool_run(Pool *pool, int64_t count, PoolTask task, void *user) {
    if (count < 2 || pool_size(pool) < 2 || atomic_exchange(&pool->is_busy, true)) {
        for (int64_t index = 0; index < count; index++) {
            task(user, index, 0);
        }
        return;
    }
    pool->task = task;
    pool->user = user;
    deal(pool, count);
    pool->is_open = true;
    announce(pool);
    start_workers(pool);
    take_tasks(pool, 0);
    pool->is_open = false;
    await_workers(pool);
    pool->user = NULL;
    pool->is_busy = false;
}

typedef struct Copy {
    char *destination;
    const char *source;
    int64_t bytes;
} Copy;

static void copy_chunk(void *user, int64_t index, int worker) {
    (void)worker;
    const Copy *copy = user;
    int64_t start = index * COPY_CHUNK_BYTES;
    memcpy(copy->destination + start, copy->source + start,
           (size_t)min_i64(COPY_CHUNK_BYTES, copy->bytes - start));
}

void pool_copy(Pool *pool, void *destination, const void *source, size_t bytes) {
    Copy copy = {destination, source, (int64_t)bytes};
    pool_run(bytes >= SHARED_COPY_BYTES ? pool : NULL, ceil_div(copy.bytes, COPY_CHUNK_BYTES),
             copy_chunk, &copy);
}
