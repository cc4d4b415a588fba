// Non-maximum suppression. A task takes one class's boxes from a heap, the best first, until it has
// kept enough, and compares each with those that it has kept.
#include <string.h>

#include "providers/cpu/job.h"

enum { CORNERS = 4, CHUNK = 16 }; // a loop of fixed length becomes vector code
enum { OVERLAP_THRESHOLD, SCORE_THRESHOLD };

typedef struct SuppressPlan {
    int64_t boxes;
    int64_t classes;
    int64_t room;
    size_t heap; // from here on, scratch
    size_t kept;
    size_t result;
} SuppressPlan;

// ---- The candidates. A key is larger for a better score, and then for an earlier box.

static uint64_t key_of(float score, int64_t box) {
    const uint32_t sign = 1U << 31U;
    uint32_t bits = 0;
    score += 0; // -0 becomes 0
    memcpy(&bits, &score, sizeof bits);
    bits = score != score ? UINT32_MAX : (bits & sign ? ~bits : bits | sign);
    return (uint64_t)bits << 32U | ~(uint32_t)box;
}

static bool any_passes(const float *scores, float threshold) {
    int passes = 0;
    for (int at = 0; at < CHUNK; at++) {
        passes |= scores[at] > threshold;
    }
    return passes;
}

// `threshold` may be NULL. Returns how many there are.
static int64_t list_candidates(const float *scores, int64_t count, const float *threshold,
                               uint64_t *keys) {
    int64_t found = 0;
    for (int64_t first = 0; first < count; first += CHUNK) {
        if (threshold && first + CHUNK <= count && !any_passes(scores + first, *threshold)) {
            continue;
        }
        for (int64_t at = first; at < min_i64(first + CHUNK, count); at++) {
            keys[found] = key_of(scores[at], at);
            found += !threshold || scores[at] > *threshold;
        }
    }
    return found;
}

static void sift_down(uint64_t *heap, int64_t count, int64_t at, uint64_t key) {
    for (int64_t child = (2 * at) + 1; child < count; at = child, child = (2 * at) + 1) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (heap[child] < key) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = key;
}

// ---- Overlaps. A NaN in a box reaches its area, so that it overlaps nothing.

static float lesser(float a, float b) {
    return a < b ? a : b;
}

static float greater(float a, float b) {
    return a < b ? b : a;
}

static Corners box_of(const float *numbers, bool is_centred) {
    Corners box = {.area = 1};
    for (int axis = 0; axis < 2; axis++) {
        float first = numbers[axis];
        float second = numbers[2 + axis];
        box.low[axis] = is_centred ? first - (second / 2) : lesser(first, second);
        box.high[axis] = is_centred ? first + (second / 2) : greater(first, second);
        box.area *= box.high[axis] - box.low[axis];
    }
    return box;
}

// Adds the box to the `count` kept ones, unless it overlaps one too much.
static bool try_to_keep(const Isa *isa, Corners box, BoxChunk *kept, int64_t count,
                        float threshold) {
    if (isa->overlaps_any(box, kept, count, threshold)) {
        return false;
    }
    BoxChunk *last = &kept[count / CHUNK_BOXES];
    int64_t at = count % CHUNK_BOXES;
    if (at == 0) {
        *last = (BoxChunk){0};
    }
    for (int axis = 0; axis < 2; axis++) {
        last->low[axis][at] = box.low[axis];
        last->high[axis][at] = box.high[axis];
    }
    last->area[at] = box.area;
    return true;
}

static void run_suppress(const Job *job, Worker *worker, int64_t index) {
    const SuppressPlan *plan = job->plan;
    const Suppress *how = &job->kernel->attributes.suppress;
    const float *boxes = input_start(job, worker, SUPPRESS_BOXES);
    const float *scores = input_start(job, worker, SUPPRESS_SCORES);
    const float *thresholds = input_start(job, worker, SUPPRESS_THRESHOLDS);
    int64_t most = min_i64(*(const int32_t *)input_start(job, worker, SUPPRESS_MOST), plan->room);
    boxes += index / plan->classes * plan->boxes * CORNERS;

    uint64_t *heap = scratch_at(worker, plan->heap);
    int64_t left =
        list_candidates(scores + (index * plan->boxes), plan->boxes,
                        how->has_score_threshold ? &thresholds[SCORE_THRESHOLD] : NULL, heap);
    for (int64_t at = (left / 2) - 1; at >= 0; at--) {
        sift_down(heap, left, at, heap[at]);
    }
    int32_t *result = scratch_at(worker, plan->result);
    memset(result, 0, (size_t)(1 + plan->room) * sizeof *result);
    while (left > 0 && result[0] < most) {
        int64_t best = ~(uint32_t)heap[0];
        left--;
        sift_down(heap, left, 0, heap[left]);
        if (try_to_keep(job->isa, box_of(boxes + (best * CORNERS), how->is_centred),
                        scratch_at(worker, plan->kept), result[0], thresholds[OVERLAP_THRESHOLD])) {
            result[++result[0]] = (int32_t)best;
        }
    }
    fused_run(&job->epilogue, worker, &(Region){index, 0, {1, 1 + plan->room}},
              dense_plane(result, 1 + plan->room));
}

bool plan_suppress(Job *job) {
    const Shape *shape = &job->kernel->epilogue.domain;
    SuppressPlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan ||
        !job_compile_over(job, &job->epilogue, &(AxisList){2, {0, 1}}, &(AxisList){1, {2}})) {
        return false;
    }
    plan->boxes = job->kernel->inputs[SUPPRESS_BOXES].view.shape.dims[1];
    plan->classes = shape->dims[1];
    plan->room = shape->dims[2] - 1;
    plan->heap = job_reserve(job, plan->boxes, sizeof(uint64_t));
    plan->kept = job_reserve(job, ceil_div(plan->room, CHUNK_BOXES), sizeof(BoxChunk));
    plan->result = job_reserve(job, 1 + plan->room, sizeof(int32_t));
    job->task = run_suppress;
    job->task_count = shape->dims[0] * plan->classes;
    job->work += (double)job->task_count * (double)plan->boxes;
    return true;
}
