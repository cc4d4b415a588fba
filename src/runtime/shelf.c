// Keeps device memory between runs, so that a steady run creates none. The same requests get the
// same blocks, which keeps a provider's bindings valid too.
#include "base/fork.h"
#include "runtime/tensor.h"

struct Shelf {
    Context *context;
    Mutex mutex;
    ForkWatcher forks;
    Block *blocks; // by rising capacity, then age
    int users;     // the session while it lives, and each block that is out
    bool is_closed;
    uint64_t next_serial;
};

Shelf *shelf_create(Context *context) {
    Shelf *shelf = memory_zeroed(1, sizeof *shelf);
    if (shelf) {
        tenon_context_retain(context);
        shelf->context = context;
        shelf->users = 1;
        mutex_init(&shelf->mutex);
        shelf->forks.mutex = &shelf->mutex;
        fork_watch(&shelf->forks);
    }
    return shelf;
}

Context *shelf_context(const Shelf *shelf) {
    return shelf->context;
}

static void free_blocks(const Shelf *shelf, Block *block) {
    while (block) {
        Block *next = block->next;
        if (block->memory) {
            shelf->context->provider->memory_free(shelf->context->device, block->memory);
        }
        memory_free(block);
        block = next;
    }
}

// Ends a user's hold, freeing `blocks` while that hold still keeps the context alive.
static void leave(Shelf *shelf, Block *blocks) {
    free_blocks(shelf, blocks);
    mutex_lock(&shelf->mutex);
    bool is_last = --shelf->users == 0;
    mutex_unlock(&shelf->mutex);
    if (is_last) {
        tenon_context_release(shelf->context);
        fork_unwatch(&shelf->forks);
        mutex_destroy(&shelf->mutex);
        memory_free(shelf);
    }
}

void shelf_close(Shelf *shelf) {
    if (shelf) {
        mutex_lock(&shelf->mutex);
        Block *blocks = shelf->blocks;
        shelf->blocks = NULL;
        shelf->is_closed = true;
        mutex_unlock(&shelf->mutex);
        leave(shelf, blocks);
    }
}

// Takes the smallest block that fits, else the largest, which is then outgrown.
static Block *take_nearest(Shelf *shelf, size_t bytes, uint64_t *serial) {
    mutex_lock(&shelf->mutex);
    Block **link = &shelf->blocks;
    while (*link && (*link)->capacity < bytes && (*link)->next) {
        link = &(*link)->next;
    }
    Block *block = *link;
    if (block) {
        *link = block->next;
        block->next = NULL;
    }
    *serial = shelf->next_serial++;
    shelf->users++;
    mutex_unlock(&shelf->mutex);
    return block;
}

Status shelf_take(Shelf *shelf, size_t bytes, Block **block) {
    uint64_t serial = 0;
    *block = take_nearest(shelf, bytes, &serial);
    if (*block && (*block)->capacity >= bytes) {
        return TENON_OK;
    }
    Device *device = shelf->context->device;
    size_t capacity = grown_capacity(*block ? (*block)->capacity : 0, bytes, &device->limits);
    free_blocks(shelf, *block);
    *block = memory_zeroed(1, sizeof **block);
    Status status = *block
                        ? device->provider->memory_create(device, capacity, NULL, &(*block)->memory)
                        : fail_memory();
    if (status != TENON_OK) {
        memory_free(*block);
        *block = NULL;
        leave(shelf, NULL);
        return status;
    }
    (*block)->capacity = capacity;
    (*block)->serial = serial;
    return TENON_OK;
}

static bool comes_before(const Block *a, const Block *b) {
    return a->capacity != b->capacity ? a->capacity < b->capacity : a->serial < b->serial;
}

void shelf_return(Shelf *shelf, Block *block) {
    mutex_lock(&shelf->mutex);
    if (!shelf->is_closed) {
        Block **link = &shelf->blocks;
        while (*link && comes_before(*link, block)) {
            link = &(*link)->next;
        }
        block->next = *link;
        *link = block;
        block = NULL;
    }
    mutex_unlock(&shelf->mutex);
    leave(shelf, block);
}
