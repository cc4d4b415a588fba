// Host memory: the allocator hook, arenas, and arrays that grow inside an arena.
#ifndef TENON_BASE_MEMORY_H
#define TENON_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MEMORY_ALIGNMENT = 64 };

// All of these return NULL when memory runs out, and never for a size of zero.
void *memory_allocate(size_t bytes);
void *memory_zeroed(size_t count, size_t size);
void memory_free(void *memory);

// Memory that is freed all at once. A zeroed Arena is empty and ready.
typedef struct Arena {
    struct ArenaBlock *blocks;
    struct ArenaBlock *spares; // see arena_clear
    char *next;
    size_t left;
    size_t total;
} Arena;

void *arena_allocate(Arena *arena, size_t count, size_t size); // zeroed, aligned to 16
void *arena_copy(Arena *arena, const void *source, size_t bytes);
char *arena_string(Arena *arena, const char *text, size_t length); // adds the terminator
void arena_free(Arena *arena);

// Empties it, but keeps up to `kept_bytes` of its memory to use again. Fresh pages cost faults.
void arena_clear(Arena *arena, size_t kept_bytes);

#define ARENA_NEW(arena, Type, count)                                                              \
    ((Type *)arena_allocate((arena), (size_t)(count), sizeof(Type)))

// A growing array. A zeroed one is empty. Growth moves the items.
#define LIST(Type)                                                                                 \
    struct {                                                                                       \
        Type *items;                                                                               \
        int count;                                                                                 \
        int capacity;                                                                              \
    }

bool list_grow(Arena *arena, void *items, int *capacity, size_t item_size);

// Appends an item. False when memory runs out.
#define LIST_PUSH(arena, list, ...)                                                                \
    (((list)->count < (list)->capacity ||                                                          \
      list_grow((arena), (void *)&(list)->items, &(list)->capacity, sizeof *(list)->items))        \
         ? ((list)->items[(list)->count] = (__VA_ARGS__), (list)->count += 1, true)                \
         : false)

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline uint64_t add_saturating(uint64_t a, uint64_t b) {
    return a + b < a ? UINT64_MAX : a + b;
}

static inline int64_t ceil_div(int64_t value, int64_t step) {
    return (value + step - 1) / step;
}

static inline int64_t round_up(int64_t value, int64_t step) {
    return ceil_div(value, step) * step;
}

#endif
