// Packs the scratch tensors into a few blocks. The largest go first, each to the lowest gap of the
// block that it makes grow least. Workspaces come last, and get what room is cheap.
#include <stdlib.h>

#include "compiler/schedule/fusion.h"

enum {
    STEPS_PER_BUCKET = 16,
    MAX_NEIGHBOURS = 256, // past this many live at once, a tensor goes on top, to bound the time
    MAX_CROWD = 2 * MAX_NEIGHBOURS, // a bucket with this many lists no more, and has no room
    MAX_TOUCHED = MAX_KERNEL_READS + MAX_KERNEL_WRITES,
    UNIFORM_BYTES = 512 // an allowance for what a provider keeps for each kernel
};

typedef struct Link {
    struct Lifetime *tensor;
    struct Link *next;
} Link;

typedef struct Lifetime {
    Buffer *buffer;
    size_t bytes;
    int first; // kernels, inclusive
    int last;
    Link *rivals; // may not share its block
    bool is_placed;
    const struct Lifetime *seen_by;
} Lifetime;

typedef struct Planner {
    Arena arena;
    const Limits *limits;
    Lifetime *lifetimes; // one per buffer
    Link **buckets;      // the placed tensors that are alive in each range of kernels
    int *crowds;         // and their number
    LIST(size_t) blocks;
} Planner;

static bool link_to(Planner *planner, Link **list, Lifetime *tensor) {
    Link *link = ARENA_NEW(&planner->arena, Link, 1);
    if (link) {
        *link = (Link){tensor, *list};
        *list = link;
    }
    return link != NULL;
}

// The buffers that a kernel touches. The first `*written` are those that it writes.
static int touched_by(const Kernel *kernel, int *buffers, int *written) {
    *written = kernel_writes(kernel, buffers);
    return *written + kernel_reads(kernel, buffers + *written);
}

static bool keep_apart(Planner *planner, Lifetime *a, Lifetime *b) {
    return a == b || a->buffer->kind != BUFFER_SCRATCH || b->buffer->kind != BUFFER_SCRATCH ||
           (link_to(planner, &a->rivals, b) && link_to(planner, &b->rivals, a));
}

static bool find_lifetimes(Planner *planner, const Schedule *schedule) {
    for (int index = 0; index < schedule->buffer_count; index++) {
        Buffer *buffer = &schedule->buffers[index];
        size_t bytes = (size_t)round_up((int64_t)buffer->bytes, BUFFER_ALIGNMENT);
        planner->lifetimes[index] = (Lifetime){.buffer = buffer, .bytes = bytes, .first = -1};
    }
    for (int step = 0; step < schedule->kernel_count; step++) {
        int buffers[MAX_TOUCHED];
        int written = 0;
        int count = touched_by(&schedule->kernels[step], buffers, &written);
        for (int at = 0; at < count; at++) {
            Lifetime *tensor = &planner->lifetimes[buffers[at]];
            tensor->first = tensor->first < 0 ? step : tensor->first;
            tensor->last = step;
            for (int other = 0; other < min_i64(at, written) && planner->limits->separates_writes;
                 other++) {
                if (!keep_apart(planner, tensor, &planner->lifetimes[buffers[other]])) {
                    return false;
                }
            }
        }
    }
    return true;
}

// Inputs are alive from the start and outputs to the end.
static bool measure_live_bytes(Planner *planner, Schedule *schedule) {
    int64_t *change = ARENA_NEW(&planner->arena, int64_t, schedule->kernel_count + 1);
    if (!change) {
        return false;
    }
    for (int index = 0; index < schedule->buffer_count; index++) {
        const Lifetime *tensor = &planner->lifetimes[index];
        BufferKind kind = tensor->buffer->kind;
        if (kind != BUFFER_WEIGHT && kind != BUFFER_LITERAL) {
            int end = kind == BUFFER_OUTPUT ? schedule->kernel_count : tensor->last + 1;
            change[kind == BUFFER_INPUT ? 0 : tensor->first] += (int64_t)tensor->buffer->bytes;
            change[end] -= (int64_t)tensor->buffer->bytes;
        }
    }
    int64_t live = 0;
    for (int step = 0; step < schedule->kernel_count; step++) {
        live += change[step];
        schedule->live_bytes = (size_t)max_i64((int64_t)schedule->live_bytes, live);
    }
    return true;
}

// The placed tensors that are alive with this one, by offset. -1 if there are too many.
static int find_neighbours(const Planner *planner, const Lifetime *tensor, Lifetime **neighbours) {
    int count = 0;
    for (int bucket = tensor->first / STEPS_PER_BUCKET; bucket <= tensor->last / STEPS_PER_BUCKET;
         bucket++) {
        if (planner->crowds[bucket] == MAX_CROWD) {
            return -1;
        }
        for (const Link *link = planner->buckets[bucket]; link; link = link->next) {
            Lifetime *other = link->tensor;
            if (other->seen_by == tensor || other->last < tensor->first ||
                other->first > tensor->last) {
                continue;
            }
            if (count == MAX_NEIGHBOURS) {
                return -1;
            }
            other->seen_by = tensor;
            int at = count++;
            for (; at > 0 && neighbours[at - 1]->buffer->offset > other->buffer->offset; at--) {
                neighbours[at] = neighbours[at - 1];
            }
            neighbours[at] = other;
        }
    }
    return count;
}

// In 64 bits, since the sum of two sizes may not fit a 32-bit size_t.
static uint64_t lowest_gap(Lifetime *const *neighbours, int count, int block, size_t bytes) {
    uint64_t offset = 0;
    for (int at = 0; at < count; at++) {
        const Buffer *other = neighbours[at]->buffer;
        uint64_t end = (uint64_t)other->offset + neighbours[at]->bytes;
        if (other->index == block && other->offset < offset + bytes && end > offset) {
            offset = end;
        }
    }
    return offset;
}

static bool has_rival_in(const Lifetime *tensor, int block) {
    for (const Link *link = tensor->rivals; link; link = link->next) {
        if (link->tensor->is_placed && link->tensor->buffer->index == block) {
            return true;
        }
    }
    return false;
}

static bool place_tensor(Planner *planner, Lifetime *tensor) {
    Lifetime *neighbours[MAX_NEIGHBOURS];
    int count = find_neighbours(planner, tensor, neighbours);
    Buffer *buffer = tensor->buffer;
    size_t least_growth = SIZE_MAX;
    buffer->index = planner->blocks.count;
    for (int block = 0; block < planner->blocks.count && least_growth > 0; block++) {
        size_t size = planner->blocks.items[block];
        uint64_t offset = count < 0 ? size : lowest_gap(neighbours, count, block, tensor->bytes);
        uint64_t end = offset + tensor->bytes;
        size_t growth = end > size ? (size_t)(end - size) : 0;
        if (growth < least_growth && end <= planner->limits->buffer_bytes &&
            !has_rival_in(tensor, block)) {
            least_growth = growth;
            buffer->index = block;
            buffer->offset = (size_t)offset;
        }
    }
    if (least_growth != SIZE_MAX) {
        planner->blocks.items[buffer->index] += least_growth;
    } else if (!LIST_PUSH(&planner->arena, &planner->blocks, tensor->bytes)) {
        return false;
    }
    tensor->is_placed = true;
    for (int bucket = tensor->first / STEPS_PER_BUCKET; bucket <= tensor->last / STEPS_PER_BUCKET;
         bucket++) {
        if (planner->crowds[bucket] == MAX_CROWD) {
            continue;
        }
        planner->crowds[bucket]++;
        if (!link_to(planner, &planner->buckets[bucket], tensor)) {
            return false;
        }
    }
    return true;
}

static int largest_first(const void *left, const void *right) {
    const Lifetime *a = *(Lifetime *const *)left;
    const Lifetime *b = *(Lifetime *const *)right;
    if (a->bytes != b->bytes) {
        return a->bytes > b->bytes ? -1 : 1;
    }
    return (a > b) - (a < b);
}

static bool place_tensors(Planner *planner, Schedule *schedule) {
    Lifetime **order = ARENA_NEW(&planner->arena, Lifetime *, schedule->buffer_count);
    planner->lifetimes = ARENA_NEW(&planner->arena, Lifetime, schedule->buffer_count);
    int buckets = schedule->kernel_count / STEPS_PER_BUCKET + 1;
    planner->buckets = ARENA_NEW(&planner->arena, Link *, buckets);
    planner->crowds = ARENA_NEW(&planner->arena, int, buckets);
    if (!order || !planner->lifetimes || !planner->buckets || !planner->crowds ||
        !find_lifetimes(planner, schedule)) {
        return false;
    }
    size_t count = 0;
    for (int index = 0; index < schedule->buffer_count; index++) {
        if (schedule->buffers[index].kind == BUFFER_SCRATCH) {
            order[count++] = &planner->lifetimes[index];
        }
    }
    qsort((void *)order, count, sizeof *order, largest_first);
    for (size_t at = 0; at < count; at++) {
        if (!place_tensor(planner, order[at])) {
            return false;
        }
    }
    return measure_live_bytes(planner, schedule);
}

// ---- Workspaces

// What may be added before the schedule takes half as much again as its live tensors.
static size_t spare_bytes(const Planner *planner, const Schedule *schedule) {
    size_t used = schedule->literal_bytes + (size_t)schedule->kernel_count * UNIFORM_BYTES;
    for (int block = 0; block < planner->blocks.count; block++) {
        used += planner->blocks.items[block];
    }
    for (int index = 0; index < schedule->buffer_count; index++) {
        used += schedule->buffers[index].kind <= BUFFER_OUTPUT ? schedule->buffers[index].bytes : 0;
    }
    size_t allowed = schedule->live_bytes + schedule->live_bytes / 2;
    return used < allowed
               ? (size_t)min_i64((int64_t)(allowed - used), (int64_t)planner->limits->buffer_bytes)
               : 0;
}

// The most room above the live tensors of any block that the kernel does not use.
static Buffer largest_room(const Planner *planner, const Schedule *schedule, int step) {
    int touched[MAX_TOUCHED];
    int written = 0;
    int count = touched_by(&schedule->kernels[step], touched, &written);
    Buffer best = {.kind = BUFFER_SCRATCH};
    bool is_crowded = planner->crowds[step / STEPS_PER_BUCKET] == MAX_CROWD;
    for (int block = 0; block < planner->blocks.count && !is_crowded; block++) {
        size_t size = planner->blocks.items[block];
        size_t top = 0;
        for (int at = 0; at < count; at++) {
            const Buffer *buffer = &schedule->buffers[touched[at]];
            top = buffer->kind == BUFFER_SCRATCH && buffer->index == block ? size : top;
        }
        for (const Link *link = planner->buckets[step / STEPS_PER_BUCKET]; link;
             link = link->next) {
            const Lifetime *tensor = link->tensor;
            if (tensor->buffer->index == block && tensor->first <= step && step <= tensor->last) {
                top = (size_t)max_i64((int64_t)top,
                                      (int64_t)(tensor->buffer->offset + tensor->bytes));
            }
        }
        if (size - top > best.bytes) {
            best = (Buffer){
                .kind = BUFFER_SCRATCH, .index = block, .offset = top, .bytes = size - top};
        }
    }
    return best;
}

// Workspaces that find no room between the tensors share one more block.
static bool place_workspaces(Planner *planner, const Device *device, Schedule *schedule) {
    size_t spare = spare_bytes(planner, schedule);
    size_t extra = 0;
    for (int step = 0;
         step < schedule->kernel_count && device->provider->kernel_compiler->workspace_bytes;
         step++) {
        Kernel *kernel = &schedule->kernels[step];
        if (kernel->primitive == PRIM_MAP) {
            continue;
        }
        Buffer room = largest_room(planner, schedule, step);
        size_t bytes = device->provider->kernel_compiler->workspace_bytes(
            device, kernel, room.bytes > spare ? room.bytes : spare);
        if (bytes > room.bytes) {
            room = (Buffer){.kind = BUFFER_SCRATCH, .index = planner->blocks.count};
            extra = bytes > extra ? bytes : extra;
        }
        kernel->workspace = room;
        kernel->workspace.bytes = bytes;
    }
    return extra == 0 || LIST_PUSH(&planner->arena, &planner->blocks, extra);
}

Status plan_memory(const Device *device, Arena *arena, Schedule *schedule) {
    Planner planner = {.limits = &device->limits};
    if (place_tensors(&planner, schedule) && place_workspaces(&planner, device, schedule)) {
        schedule->block_count = planner.blocks.count;
        schedule->block_bytes =
            arena_copy(arena, planner.blocks.items, (size_t)planner.blocks.count * sizeof(size_t));
    }
    arena_free(&planner.arena);
    return schedule->block_bytes ? TENON_OK : fail_memory();
}
