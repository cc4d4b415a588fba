// Keeps device memory between runs, so that a steady run creates none. The same requests get the
// same blocks, which keeps a provider's bindings valid too.
#include "base/os/fork.h"
#include "runtime/tensor.h"

struct BufferPool {
    Context *context;
    Mutex mutex;
    ForkWatcher forks;
    Block *blocks; // by rising capacity, then age
    int users;     // the session while it lives, and each block that is out
    bool is_closed;
    uint64_t next_serial;
};

BufferPool *buffer_pool_create(Context *context) {
    BufferPool *pool = memory_zeroed(1, sizeof *pool);
    if (pool) {
        context_retain(context);
        pool->context = context;
        pool->users = 1;
        mutex_init(&pool->mutex);
        pool->forks.mutex = &pool->mutex;
        fork_watch(&pool->forks);
    }
    return pool;
}

Context *buffer_pool_context(const BufferPool *pool) {
    return pool->context;
}

static void free_blocks(const BufferPool *pool, Block *block) {
    while (block) {
        Block *next = block->next;
        if (block->memory) {
            pool->context->provider->memory->free(pool->context->device, block->memory);
        }
        memory_free(block);
        block = next;
    }
}

// Ends a user's hold, freeing `blocks` while that hold still keeps the context alive.
static void leave(BufferPool *pool, Block *blocks) {
    free_blocks(pool, blocks);
    mutex_lock(&pool->mutex);
    bool is_last = --pool->users == 0;
    mutex_unlock(&pool->mutex);
    if (is_last) {
        context_release(pool->context);
        fork_unwatch(&pool->forks);
        mutex_destroy(&pool->mutex);
        memory_free(pool);
    }
}

void buffer_pool_close(BufferPool *pool) {
    if (pool) {
        mutex_lock(&pool->mutex);
        Block *blocks = pool->blocks;
        pool->blocks = NULL;
        pool->is_closed = true;
        mutex_unlock(&pool->mutex);
        leave(pool, blocks);
    }
}

// Takes the smallest block that fits, else the largest, which is then outgrown.
static Block *take_nearest(BufferPool *pool, size_t bytes, uint64_t *serial) {
    mutex_lock(&pool->mutex);
    Block **link = &pool->blocks;
    while (*link && (*link)->capacity < bytes && (*link)->next) {
        link = &(*link)->next;
    }
    Block *block = *link;
    if (block) {
        *link = block->next;
        block->next = NULL;
    }
    *serial = pool->next_serial++;
    pool->users++;
    mutex_unlock(&pool->mutex);
    return block;
}

Status buffer_pool_take(BufferPool *pool, size_t bytes, Block **block) {
    uint64_t serial = 0;
    *block = take_nearest(pool, bytes, &serial);
    if (*block && (*block)->capacity >= bytes) {
        return TENON_OK;
    }
    Device *device = pool->context->device;
    size_t capacity = grown_capacity(*block ? (*block)->capacity : 0, bytes, &device->limits);
    free_blocks(pool, *block);
    *block = memory_zeroed(1, sizeof **block);
    Status status =
        *block ? device->provider->memory->create(device, capacity, NULL, &(*block)->memory)
               : fail_memory();
    if (status != TENON_OK) {
        memory_free(*block);
        *block = NULL;
        leave(pool, NULL);
        return status;
    }
    (*block)->capacity = capacity;
    (*block)->serial = serial;
    return TENON_OK;
}

static bool comes_before(const Block *a, const Block *b) {
    return a->capacity != b->capacity ? a->capacity < b->capacity : a->serial < b->serial;
}

void buffer_pool_return(BufferPool *pool, Block *block) {
    mutex_lock(&pool->mutex);
    if (!pool->is_closed) {
        Block **link = &pool->blocks;
        while (*link && comes_before(*link, block)) {
            link = &(*link)->next;
        }
        block->next = *link;
        *link = block;
        block = NULL;
    }
    mutex_unlock(&pool->mutex);
    leave(pool, block);
}
