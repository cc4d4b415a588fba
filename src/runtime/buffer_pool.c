// Keeps device memory between runs, so that a steady run creates none. The same requests get the
// same blocks, which keeps a provider's bindings valid too.
#include "base/os/fork.h"
#include "runtime/tensor.h"

struct BufferPool {
    Context *context;
    Mutex mutex;
    ForkWatcher forks;
    Block *blocks; // the idle ones: a treap, ordered by capacity and then by age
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
    return pool ? pool->context : NULL;
}

static void free_blocks(const BufferPool *pool, Block *tree) {
    if (tree) {
        free_blocks(pool, tree->children[0]);
        free_blocks(pool, tree->children[1]);
        pool->context->provider->memory->free(pool->context->device, tree->memory);
        memory_free(tree);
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

// ---- The tree. A sequence has a block for each item, so a list would make loops quadratic.

static bool comes_before(const Block *a, const Block *b) {
    return a->capacity != b->capacity ? a->capacity < b->capacity : a->serial < b->serial;
}

// A parent's is above its children's. Being scrambled, it keeps the tree shallow.
static uint64_t priority(const Block *block) {
    return block->serial * UINT64_C(0x9E3779B97F4A7C15);
}

// All of `low` come before all of `high`.
static Block *merged(Block *low, Block *high) {
    if (!low || !high) {
        return low ? low : high;
    }
    if (priority(low) > priority(high)) {
        low->children[1] = merged(low->children[1], high);
        return low;
    }
    high->children[0] = merged(low, high->children[0]);
    return high;
}

static Block *inserted(Block *tree, Block *block) {
    Block *halves[2] = {0};
    Block **ends[2] = {&halves[0], &halves[1]};
    while (tree) {
        int side = comes_before(block, tree);
        *ends[side] = tree;
        ends[side] = &tree->children[!side];
        tree = *ends[side];
        *ends[side] = NULL;
    }
    return merged(merged(halves[0], block), halves[1]);
}

// ---- Taking and returning

// Takes the smallest block that fits, else the largest, which is then outgrown.
static Block *take_nearest(BufferPool *pool, size_t bytes, uint64_t *serial) {
    mutex_lock(&pool->mutex);
    Block **nearest = &pool->blocks;
    for (Block **link = nearest; *link; link = &(*link)->children[(*link)->capacity < bytes]) {
        nearest = (*link)->capacity >= bytes || (*nearest)->capacity < bytes ? link : nearest;
    }
    Block *block = *nearest;
    if (block) {
        *nearest = merged(block->children[0], block->children[1]);
        block->children[0] = block->children[1] = NULL;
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

void buffer_pool_return(BufferPool *pool, Block *block) {
    mutex_lock(&pool->mutex);
    if (!pool->is_closed) {
        pool->blocks = inserted(pool->blocks, block);
        block = NULL;
    }
    mutex_unlock(&pool->mutex);
    leave(pool, block);
}
