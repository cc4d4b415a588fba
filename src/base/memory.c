// Host memory: the allocator hook, arenas, and arrays that grow inside an arena.
#include "base/memory.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

enum {
    ARENA_ALIGNMENT = 16,
    FIRST_BLOCK_BYTES = 4096,
    LARGEST_BLOCK_BYTES = 96 * 1024, // below where malloc turns to fresh, faulting pages
    FIRST_LIST_CAPACITY = 8
};

static tenon_allocator hook;
static atomic_size_t live_allocations;

Status tenon_set_allocator(const tenon_allocator *allocator) {
    if (live_allocations != 0) {
        return fail(TENON_ERROR_ARGUMENT, "the allocator cannot change while Tenon objects exist");
    }
    if (allocator &&
        (allocator->size < sizeof *allocator || !allocator->allocate || !allocator->release)) {
        return fail(TENON_ERROR_ARGUMENT, "an allocator needs its size, allocate and release");
    }
    hook = allocator ? *allocator : (tenon_allocator){0};
    return TENON_OK;
}

// Aligns by hand, since aligned_alloc is slow in glibc and absent on Windows. The byte before the
// result holds its distance from malloc's pointer.
static void *default_allocate(size_t bytes) {
    uint8_t *start = malloc(bytes + MEMORY_ALIGNMENT);
    if (!start) {
        return NULL;
    }
    size_t distance = MEMORY_ALIGNMENT - (uintptr_t)start % MEMORY_ALIGNMENT;
    start[distance - 1] = (uint8_t)distance;
    return start + distance;
}

void *memory_allocate(size_t bytes) {
    if (bytes > SIZE_MAX / 2) {
        return NULL;
    }
    bytes = bytes ? bytes : 1;
    void *memory =
        hook.allocate ? hook.allocate(hook.user, bytes, MEMORY_ALIGNMENT) : default_allocate(bytes);
    if (memory) {
        atomic_fetch_add_explicit(&live_allocations, 1, memory_order_relaxed);
    }
    return memory;
}

void *memory_zeroed(size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes)) {
        return NULL;
    }
    void *memory = memory_allocate(bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void memory_free(void *memory) {
    if (!memory) {
        return;
    }
    if (hook.release) {
        hook.release(hook.user, memory);
    } else {
        uint8_t *bytes = memory;
        free(bytes - bytes[-1]);
    }
    atomic_fetch_sub_explicit(&live_allocations, 1, memory_order_relaxed);
}

typedef struct ArenaBlock {
    struct ArenaBlock *next;
    size_t size;
    _Alignas(ARENA_ALIGNMENT) char bytes[];
} ArenaBlock;

// A spare of about this size, or else a new block.
static ArenaBlock *obtain_block(Arena *arena, size_t bytes) {
    for (ArenaBlock **link = &arena->spares; *link; link = &(*link)->next) {
        ArenaBlock *spare = *link;
        if (spare->size >= bytes && spare->size / 2 < bytes) {
            *link = spare->next;
            return spare;
        }
    }
    ArenaBlock *block = memory_allocate(sizeof *block + bytes);
    if (block) {
        block->size = bytes;
    }
    return block;
}

static char *arena_add_block(Arena *arena, size_t bytes) {
    ArenaBlock *block = obtain_block(arena, bytes);
    if (!block) {
        return NULL;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    arena->total += bytes;
    return block->bytes;
}

static void *arena_take(Arena *arena, size_t bytes) {
    if (bytes > SIZE_MAX / 4) {
        return NULL;
    }
#ifdef TENON_FUZZING // so that a sanitizer sees the end of each piece, and each one can fail
    return arena_add_block(arena, bytes);
#endif
    bytes = (bytes / ARENA_ALIGNMENT + (bytes % ARENA_ALIGNMENT != 0 || !bytes)) * ARENA_ALIGNMENT;
    if (bytes > arena->left) {
        size_t block = arena->total + FIRST_BLOCK_BYTES;
        block = block < LARGEST_BLOCK_BYTES ? block : LARGEST_BLOCK_BYTES;
        if (bytes > block / 2) {
            return arena_add_block(arena, bytes);
        }
        char *fresh = arena_add_block(arena, block);
        if (!fresh) {
            return NULL;
        }
        arena->next = fresh;
        arena->left = block;
    }
    void *memory = arena->next;
    arena->next += bytes;
    arena->left -= bytes;
    return memory;
}

void *arena_allocate(Arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes)) {
        return NULL;
    }
    void *memory = arena_take(arena, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void *arena_copy(Arena *arena, const void *source, size_t bytes) {
    void *memory = arena_take(arena, bytes);
    return memory && bytes ? memcpy(memory, source, bytes) : memory;
}

char *arena_string(Arena *arena, const char *text, size_t length) {
    char *string = arena_allocate(arena, length + 1, 1);
    return string && length ? memcpy(string, text, length) : string;
}

// The blocks that were in use are the first to be kept.
void arena_clear(Arena *arena, size_t kept_bytes) {
    ArenaBlock *lists[] = {arena->blocks, arena->spares};
    *arena = (Arena){0};
#ifdef TENON_FUZZING
    kept_bytes = 0;
#endif
    for (int index = 0; index < COUNT_OF(lists); index++) {
        while (lists[index]) {
            ArenaBlock *block = lists[index];
            lists[index] = block->next;
            if (kept_bytes > 0 && block->size <= kept_bytes) {
                kept_bytes -= block->size;
                block->next = arena->spares;
                arena->spares = block;
            } else {
                memory_free(block);
            }
        }
    }
}

void arena_free(Arena *arena) {
    arena_clear(arena, 0);
}

bool list_grow(Arena *arena, void *items, int *capacity, size_t item_size) {
    if (*capacity > INT_MAX / 2) {
        return false;
    }
    int grown = *capacity ? *capacity * 2 : FIRST_LIST_CAPACITY;
    size_t bytes = 0;
    void *fresh =
        __builtin_mul_overflow((size_t)grown, item_size, &bytes) ? NULL : arena_take(arena, bytes);
    if (!fresh) {
        return false;
    }
    void *old = NULL;
    memcpy((void *)&old, items, sizeof old);
    if (old) {
        memcpy(fresh, old, (size_t)*capacity * item_size);
    }
    memcpy(items, (void *)&fresh, sizeof fresh);
    *capacity = grown;
    return true;
}
