// Chooses among a library's algorithms by timing them, and remembers the choice on the disk.
#include <math.h>
#include <string.h>

#include "base/cache.h"
#include "providers/cuda/library.h"

// A graph holds several launches, so that the time is the GPU's and not the host's.
enum { LAUNCHES_PER_TRIAL = 6, TRIALS = 3, VERSION_PARTS = 3, NO_ALGORITHM = -1 };

// As floats of any width, bytes of this value are small and normal, which zeros would not be.
enum { FILLER = 0x2c, TENSOR_ALIGNMENT = 256 };

// It has a stream and memory of its own, so that no run waits for it or is disturbed by it.
typedef struct Bench {
    CudaDevice *device;
    const Call *call;
    void *stream;
    void *events[2];
    Address memory;
    Address tensors[CALL_TENSORS];
} Bench;

static Status bench_open(Bench *bench) {
    CudaDevice *device = bench->device;
    const Driver *cu = &device->cu;
    const char *doing = "prepare to time a GEMM";
    size_t offsets[CALL_TENSORS];
    size_t bytes = LIBRARY_WORKSPACE_BYTES;
    for (int tensor = 0; tensor < CALL_TENSORS; tensor++) {
        offsets[tensor] = bytes;
        bytes += (size_t)round_up(bench->call->problem.bytes[tensor], TENSOR_ALIGNMENT);
    }
    TRY(cuda_check(device, cu->stream_create(&bench->stream, CU_STREAM_NON_BLOCKING), doing));
    TRY(cuda_check(device, cu->event_create(&bench->events[0], CU_EVENT_DEFAULT), doing));
    TRY(cuda_check(device, cu->event_create(&bench->events[1], CU_EVENT_DEFAULT), doing));
    TRY(cuda_check(device,
                   device->has_pools ? cu->allocate_in_order(&bench->memory, bytes, bench->stream)
                                     : cu->allocate(&bench->memory, bytes),
                   doing));
    for (int tensor = 0; tensor < CALL_TENSORS; tensor++) {
        bench->tensors[tensor] = bench->memory + offsets[tensor];
    }
    return cuda_check(device, cu->fill(bench->memory, FILLER, bytes, bench->stream), doing);
}

static void bench_close(const Bench *bench) {
    const Driver *cu = &bench->device->cu;
    if (bench->memory) {
        (void)(bench->device->has_pools ? cu->free_in_order(bench->memory, bench->stream)
                                        : cu->free(bench->memory));
    }
    for (int at = 0; at < COUNT_OF(bench->events) && bench->events[at]; at++) {
        cu->event_destroy(bench->events[at]);
    }
    if (bench->stream) {
        cu->stream_wait(bench->stream);
        cu->stream_destroy(bench->stream);
    }
}

static Status launch_many(void *user, void *stream) {
    const Bench *bench = user;
    for (int iteration = 0; iteration < LAUNCHES_PER_TRIAL; iteration++) {
        TRY(bench->call->library->launch(bench->device, bench->call->plan, bench->tensors,
                                         bench->memory, stream));
    }
    return TENON_OK;
}

// Infinity if it fails.
static float time_algorithm(Bench *bench, int algorithm) {
    CudaDevice *device = bench->device;
    const Driver *cu = &device->cu;
    const Call *call = bench->call;
    void *graph = NULL;
    mutex_lock(&device->calling);
    bool works = call->library->choose(device, call->plan, algorithm) &&
                 cuda_capture(device, bench->stream, launch_many, bench, &graph) == TENON_OK;
    mutex_unlock(&device->calling);
    float least = INFINITY;
    for (int trial = 0; trial < TRIALS && works; trial++) {
        float time = INFINITY;
        works = !cu->event_record(bench->events[0], bench->stream) &&
                !cu->replay(graph, bench->stream) &&
                !cu->event_record(bench->events[1], bench->stream) &&
                !cu->event_wait(bench->events[1]) &&
                !cu->event_elapsed(&time, bench->events[0], bench->events[1]);
        least = fminf(least, time);
    }
    if (graph) {
        cu->replay_destroy(graph);
    }
    return works ? least : INFINITY;
}

static Status find_fastest(CudaDevice *device, const Call *call, int count, int32_t *fastest) {
    Bench bench = {.device = device, .call = call};
    float least = INFINITY;
    Status status = bench_open(&bench);
    for (int algorithm = 0; algorithm < count && status == TENON_OK; algorithm++) {
        float time = time_algorithm(&bench, algorithm);
        *fastest = time < least ? algorithm : *fastest;
        least = fminf(least, time);
    }
    bench_close(&bench);
    log_message(TENON_LOG_DEBUG,
                "timed %d algorithms of %s for %lld x %lld x %lld: number %d takes %.1f us", count,
                call->library->name, (long long)call->problem.rows,
                (long long)call->problem.columns, (long long)call->problem.k, (int)*fastest,
                least * 1e3 / LAUNCHES_PER_TRIAL);
    return status;
}

// A choice is a place in the library's list, which is the same for one GPU and version.
static Hash key_of(const CudaDevice *device, const Call *call) {
    Hash key = device->identity;
    for (int part = 0; part < VERSION_PARTS; part++) {
        int versions[2] = {0};
        device->blas.property(part, &versions[0]);
        device->dnn.property(part, &versions[1]);
        hash_bytes(&key, versions, sizeof versions);
    }
    hash_string(&key, TENON_VERSION);
    hash_string(&key, device->base.name);
    hash_bytes(&key, &call->problem, sizeof call->problem);
    return key;
}

static Status find_preferred(CudaDevice *device, const Call *call, int count, int32_t *preferred) {
    Hash key = key_of(device, call);
    Text kept = {0};
    bool is_known =
        cache_read(&device->settings.cache, key, &kept) && kept.length == sizeof *preferred;
    if (is_known) {
        memcpy(preferred, kept.data, sizeof *preferred);
    }
    text_free(&kept);
    if (is_known && *preferred >= 0 && *preferred < count) {
        return TENON_OK;
    }
    *preferred = NO_ALGORITHM;
    TRY(find_fastest(device, call, count, preferred));
    if (*preferred != NO_ALGORITHM) {
        cache_write(&device->settings.cache, key, preferred, sizeof *preferred);
    }
    return TENON_OK;
}

Status call_plan(CudaDevice *device, Call *call, bool may_time) {
    const Library *library = call->library;
    int count = 0;
    int32_t algorithm = 0;
    mutex_lock(&device->calling);
    Status status = library->list(device, &call->problem, &call->plan, &count);
    mutex_unlock(&device->calling);
    if (status == TENON_OK && may_time && count > 0) {
        status = find_preferred(device, call, count, &algorithm);
    }
    mutex_lock(&device->calling);
    bool has_one = false;
    for (; status == TENON_OK && algorithm >= 0 && algorithm < count && !has_one; algorithm++) {
        has_one = library->choose(device, call->plan, algorithm);
    }
    if (has_one && !device->workspace) {
        status =
            cuda_memory_create(&device->base, LIBRARY_WORKSPACE_BYTES, NULL, &device->workspace);
    }
    if (!has_one || status != TENON_OK) {
        library->free(device, call->plan);
        call->plan = NULL;
    }
    mutex_unlock(&device->calling);
    return status;
}
