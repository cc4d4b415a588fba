// OrtAllocator.
#include "values/allocator.h"

#include <pthread.h>

#include "sessions/session.h"
#include "tenon/cuda.h"

enum { ALIGNMENT = 64 }; // as in ONNX Runtime

// Memory on a CUDA device, which the client knows by its pointer.
typedef struct Block {
    struct Block *next;
    tenon_tensor *tensor;
    void *pointer;
} Block;

typedef struct Allocator {
    OrtAllocator calls;
    OrtMemoryInfo memory;
    tenon_context *context; // NULL for the host
    pthread_mutex_t mutex;  // guards the blocks
    Block *blocks;
} Allocator;

static void free_block(Block *block) {
    tenon_tensor_release(block->tensor);
    free(block);
}

// WebGPU's memory has no pointers, so there it gives NULL.
static void *allocate_on_device(Allocator *allocator, size_t size) {
    Block *block = calloc(1, sizeof *block);
    if (!block) {
        return NULL;
    }
    int64_t count = (int64_t)size;
    if (tenon_tensor_create_on(allocator->context, TENON_UINT8, &count, 1, &block->tensor) ||
        tenon_cuda_get_pointer(block->tensor, &block->pointer)) {
        free_block(block);
        return NULL;
    }
    pthread_mutex_lock(&allocator->mutex);
    block->next = allocator->blocks;
    allocator->blocks = block;
    pthread_mutex_unlock(&allocator->mutex);
    return block->pointer;
}

static void free_on_device(Allocator *allocator, const void *pointer) {
    pthread_mutex_lock(&allocator->mutex);
    Block **link = &allocator->blocks;
    while (*link && (*link)->pointer != pointer) {
        link = &(*link)->next;
    }
    Block *block = *link;
    if (block) {
        *link = block->next;
        free_block(block);
    }
    pthread_mutex_unlock(&allocator->mutex);
}

#ifdef _WIN32
#define allocate_on_host(size) _aligned_malloc(size, ALIGNMENT)
#define free_on_host _aligned_free
#else
#define allocate_on_host(size)                                                                     \
    aligned_alloc(ALIGNMENT, ((size) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT)
#define free_on_host free
#endif

static void *allocate(OrtAllocator *calls, size_t size) {
    Allocator *allocator = (Allocator *)calls;
    if (size == 0 || size > INT64_MAX) {
        return NULL;
    }
    if (allocator->context) {
        return allocate_on_device(allocator, size);
    }
    return allocate_on_host(size);
}

static void deallocate(OrtAllocator *calls, void *pointer) {
    Allocator *allocator = (Allocator *)calls;
    if (allocator->context) {
        free_on_device(allocator, pointer);
    } else {
        free_on_host(pointer);
    }
}

static const OrtMemoryInfo *memory_of(const OrtAllocator *calls) {
    return &((const Allocator *)calls)->memory;
}

// Tenon's allocators keep no statistics.
static OrtStatus *empty_statistics(const OrtAllocator *calls, OrtKeyValuePairs **out) {
    (void)calls;
    ort_CreateKeyValuePairs(out);
    return *out ? NULL : fail_memory();
}

static Allocator host_allocator = {
    {ORT_API_VERSION, allocate, deallocate, memory_of, allocate, .GetStats = empty_statistics},
    HOST_MEMORY_INFO,
    .mutex = PTHREAD_MUTEX_INITIALIZER};

bool is_own_allocator(const OrtAllocator *allocator, tenon_context **context) {
    bool is_own = allocator->Alloc == allocate;
    *context = is_own ? ((const Allocator *)allocator)->context : NULL;
    return is_own;
}

OrtStatus *give_text(OrtAllocator *allocator, const char *text, char **out) {
    size_t size = strlen(text) + 1;
    if (!(*out = allocator->Alloc(allocator, size))) {
        return fail_memory();
    }
    memcpy(*out, text, size);
    return NULL;
}

OrtStatus *ort_GetAllocatorWithDefaultOptions(OrtAllocator **out) {
    REQUIRE(out);
    *out = &host_allocator.calls;
    return NULL;
}

OrtStatus *ort_GetSharedAllocator(OrtEnv *env, const OrtMemoryInfo *memory, OrtAllocator **out) {
    REQUIRE(env && memory && out);
    *out = memory->device == DEVICE_HOST ? &host_allocator.calls : NULL;
    return NULL;
}

OrtStatus *ort_CreateAllocator(const OrtSession *session, const OrtMemoryInfo *memory,
                               OrtAllocator **out) {
    REQUIRE(session && memory && out);
    tenon_context *context = NULL;
    TRY(session_context_for(session, memory, &context));
    Allocator *allocator = malloc(sizeof *allocator);
    if (!allocator) {
        return fail_memory();
    }
    *allocator = (Allocator){.calls = host_allocator.calls, .memory = *memory, .context = context};
    pthread_mutex_init(&allocator->mutex, NULL);
    tenon_context_retain(context);
    *out = &allocator->calls;
    return NULL;
}

void ort_ReleaseAllocator(OrtAllocator *calls) {
    Allocator *allocator = (Allocator *)calls;
    if (!calls || calls->Alloc != allocate || allocator == &host_allocator) {
        return;
    }
    while (allocator->blocks) {
        free_on_device(allocator, allocator->blocks->pointer);
    }
    tenon_context_release(allocator->context);
    pthread_mutex_destroy(&allocator->mutex);
    free(allocator);
}

OrtStatus *ort_AllocatorAlloc(OrtAllocator *allocator, size_t size, void **out) {
    REQUIRE(allocator && out);
    *out = allocator->Alloc(allocator, size);
    return *out || size == 0 ? NULL
                             : fail(ORT_FAIL, "the allocator has no %zu bytes to give", size);
}

OrtStatus *ort_AllocatorFree(OrtAllocator *allocator, void *pointer) {
    REQUIRE(allocator);
    allocator->Free(allocator, pointer);
    return NULL;
}

OrtStatus *ort_AllocatorGetInfo(const OrtAllocator *allocator, const OrtMemoryInfo **out) {
    REQUIRE(allocator && out);
    *out = allocator->Info(allocator);
    return NULL;
}

OrtStatus *ort_AllocatorGetStats(const OrtAllocator *allocator, OrtKeyValuePairs **out) {
    enum { FIRST_VERSION_WITH_STATISTICS = 23 };
    REQUIRE(allocator && out);
    bool has_own = allocator->version >= FIRST_VERSION_WITH_STATISTICS && allocator->GetStats;
    return (has_own ? allocator->GetStats : empty_statistics)(allocator, out);
}

// Arenas and prepacked weights only tune ONNX Runtime, so their handles all stand for nothing.
static max_align_t placeholder;

OrtStatus *ort_CreateArenaCfg(size_t limit, int strategy, int first_chunk, int waste,
                              OrtArenaCfg **out) {
    (void)limit, (void)strategy, (void)first_chunk, (void)waste;
    return ort_CreateArenaCfgV2(NULL, NULL, 0, out);
}

OrtStatus *ort_CreateArenaCfgV2(const char *const *keys, const size_t *values, size_t count,
                                OrtArenaCfg **out) {
    REQUIRE(((keys && values) || count == 0) && out);
    *out = (OrtArenaCfg *)&placeholder;
    return NULL;
}

OrtStatus *ort_CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer **out) {
    REQUIRE(out);
    *out = (OrtPrepackedWeightsContainer *)&placeholder;
    return NULL;
}
