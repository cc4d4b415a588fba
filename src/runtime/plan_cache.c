// The plans of a session, found by the shapes and the values that they were made for. Some
// are evicted when they take too much memory.
#include "runtime/session.h"

enum {
    MOST_HOST_BYTES = 384 << 20, // or half the size of the weights, if that is more
    // The plans of a decoder whose steps cannot share one are seldom used twice, and quick to make.
    // So they count several times.
    WEIGHT_OF_STEP = 16,
    MOST_COPIED_BYTES = 512 << 20, // of weights, where each plan has its own copy
    LEAST_PLANS = 2,               // from one node: a language model's prompt and its tokens
    NEW_PLANS = 16,                // a plan is new until so many more have been made
    LRU_PERIOD = 8,                // see first_to_evict
    MOST_IN_BUCKET = 64            // which differ only in the values that they are tied to
};

typedef struct CachedPlan {
    Plan *plan;
    Hash key;
    uint64_t host_bytes;
    uint64_t number;         // how many plans were made before it
    bool was_reused;         // after it had ceased to be new
    struct CachedPlan *next; // in its bucket, and older
    struct CachedPlan *newer;
    struct CachedPlan *older;
} CachedPlan;

// The plans that start at one node.
typedef struct Start {
    int count;
    CachedPlan *latest;
    LIST(int) inputs; // the values that the first of them read, whose shapes choose a bucket
} Start;

Status plan_cache_init(Session *session) {
    session->cache.starts = ARENA_NEW(&session->arena, Start, session->model.flat.nodes.count + 1);
    return session->cache.starts ? TENON_OK : fail_memory();
}

// Plans with run-time extents serve many shapes, and counts, so neither goes into their key.
static Hash key_of(const PlanCache *cache, const Position *position, bool has_extents) {
    const Start *start = &cache->starts[position->node];
    Hash key = has_extents ? (Hash){0} : position_read_backs(position);
    hash_word(&key, (uint64_t)position->node * 2 + has_extents);
    for (int index = 0; index < start->inputs.count && !has_extents; index++) {
        TensorInfo info;
        if (position->describe(position->values, start->inputs.items[index], 0, &info)) {
            hash_bytes(&key, info.shape.dims, (size_t)info.shape.rank * sizeof(int64_t));
        }
    }
    return key;
}

static void unlink_use(PlanCache *cache, const CachedPlan *entry) {
    *(entry->newer ? &entry->newer->older : &cache->newest) = entry->older;
    *(entry->older ? &entry->older->newer : &cache->oldest) = entry->newer;
}

static void link_as_newest(PlanCache *cache, CachedPlan *entry) {
    entry->newer = NULL;
    entry->older = cache->newest;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = entry;
    cache->newest = cache->starts[entry->plan->start].latest = entry;
}

static bool is_new(const PlanCache *cache, const CachedPlan *entry) {
    return cache->plans_made - entry->number <= NEW_PLANS;
}

Plan *plan_find(Session *session, const Position *position) {
    PlanCache *cache = &session->cache;
    Hash read_backs = position_read_backs(position);
    mutex_lock(&session->mutex);
    CachedPlan *entry = cache->starts[position->node].latest;
    entry = entry && plan_matches(entry->plan, position, read_backs) ? entry : NULL;
    for (int has_extents = position->grows || position->read_backs.count == 1;
         has_extents >= 0 && !entry; has_extents--) {
        entry = table_find(&cache->buckets, key_of(cache, position, has_extents));
        while (entry && !plan_matches(entry->plan, position, read_backs)) {
            entry = entry->next;
        }
    }
    Plan *plan = entry ? entry->plan : NULL;
    if (entry) {
        unlink_use(cache, entry);
        link_as_newest(cache, entry);
        entry->was_reused |= !is_new(cache, entry);
        plan->references++;
    }
    mutex_unlock(&session->mutex);
    return plan;
}

// Moves the entry to the front of `*evicted`, whose plans are released outside the lock.
static void evict(PlanCache *cache, CachedPlan *entry, CachedPlan **evicted) {
    Start *start = &cache->starts[entry->plan->start];
    CachedPlan *before = table_find(&cache->buckets, entry->key);
    if (before == entry) {
        table_remove(&cache->buckets, entry->key);
        if (entry->next) {
            table_put(&cache->buckets, entry->key, entry->next); // in the room just freed
        }
    } else {
        while (before->next != entry) {
            before = before->next;
        }
        before->next = entry->next;
    }
    unlink_use(cache, entry);
    start->latest = start->latest == entry ? NULL : start->latest;
    start->count--;
    cache->host_bytes -= entry->host_bytes;
    cache->copied_bytes -= entry->plan->copied_bytes;
    entry->next = *evicted;
    *evicted = entry;
}

static bool may_evict(const PlanCache *cache, const CachedPlan *entry) {
    return entry != cache->newest && cache->starts[entry->plan->start].count > LEAST_PLANS;
}

// Under plain LRU, a rotation of shapes that just fails to fit would miss every time. So the latest
// plan that was used only while it was new goes first. One eviction in LRU_PERIOD still takes the
// least recently used, so that plans which are needed no more drain away. NULL if none may go.
static CachedPlan *first_to_evict(PlanCache *cache) {
    CachedPlan *entry = ++cache->evictions % LRU_PERIOD ? cache->newest : NULL;
    for (; entry; entry = entry->older) {
        if (!is_new(cache, entry) && !entry->was_reused && may_evict(cache, entry)) {
            return entry;
        }
    }
    entry = cache->oldest;
    while (entry && !may_evict(cache, entry)) {
        entry = entry->newer;
    }
    return entry;
}

static CachedPlan *make_room(Session *session, CachedPlan *added) {
    PlanCache *cache = &session->cache;
    CachedPlan *evicted = NULL;
    CachedPlan *entry = added;
    for (int count = 0; entry && count < MOST_IN_BUCKET; count++) {
        entry = entry->next;
    }
    if (entry) {
        evict(cache, entry, &evicted);
    }
    uint64_t most = (uint64_t)max_i64(MOST_HOST_BYTES, (int64_t)(session->weights.bytes / 2));
    most = most < session->budget.run_bytes / 4 ? most : session->budget.run_bytes / 4;
    while (cache->host_bytes > most || cache->copied_bytes > MOST_COPIED_BYTES) {
        entry = first_to_evict(cache);
        if (!entry) {
            break;
        }
        evict(cache, entry, &evicted);
    }
    return evicted;
}

static void release_all(CachedPlan *entry) {
    while (entry) {
        CachedPlan *next = entry->next;
        plan_release(entry->plan);
        memory_free(entry);
        entry = next;
    }
}

// The caller holds the lock.
static bool add_entry(Session *session, const Position *position, CachedPlan *entry) {
    PlanCache *cache = &session->cache;
    Plan *plan = entry->plan;
    Start *start = &cache->starts[position->node];
    if (start->count == 0) {
        start->inputs.count = 0;
    }
    for (int index = plan->extents.are_used; index < plan->input_count && start->count == 0;
         index++) {
        const Register *input = &plan->registers.items[index];
        if (!input->item && !LIST_PUSH(&session->arena, &start->inputs, input->value)) {
            return false;
        }
    }
    entry->key = key_of(cache, position, plan->extents.are_used);
    entry->next = table_find(&cache->buckets, entry->key);
    if (!table_put(&cache->buckets, entry->key, entry)) {
        return false;
    }
    link_as_newest(cache, entry);
    start->count++;
    cache->host_bytes += entry->host_bytes;
    cache->copied_bytes += plan->copied_bytes;
    entry->number = cache->plans_made++;
    plan->references++;
    return true;
}

// On failure the plan is released.
static Status insert(Session *session, const Position *position, Plan **plan) {
    CachedPlan *entry = memory_allocate(sizeof *entry);
    bool is_added = false;
    if (entry) {
        *entry = (CachedPlan){.plan = *plan,
                              .host_bytes = plan_host_bytes(*plan) *
                                            ((*plan)->pieces[0] ? WEIGHT_OF_STEP : 1)};
        mutex_lock(&session->mutex);
        is_added = add_entry(session, position, entry);
        CachedPlan *evicted = is_added ? make_room(session, entry) : NULL;
        mutex_unlock(&session->mutex);
        release_all(evicted);
    }
    if (!is_added) {
        memory_free(entry);
        plan_release(*plan);
        *plan = NULL;
    }
    return is_added ? TENON_OK : fail_memory();
}

Status plan_get(Session *session, const Position *position, bool may_wait, Progress progress,
                Plan **plan) {
    *plan = plan_find(session, position);
    if (*plan) {
        return TENON_OK;
    }
    if (may_wait) {
        mutex_lock(&session->cache.planning);
    } else if (!mutex_try_lock(&session->cache.planning)) {
        return TENON_PENDING;
    }
    *plan = plan_find(session, position); // another thread may have just made it
    Status status = TENON_OK;
    if (!*plan &&
        (status = compile_plan(&session->compiler, position, progress, plan)) == TENON_OK) {
        status = insert(session, position, plan);
    }
    mutex_unlock(&session->cache.planning);
    return status;
}

void plan_cache_clear(Session *session) {
    Table *buckets = &session->cache.buckets;
    for (size_t at = 0; at < buckets->capacity; at++) {
        release_all(buckets->entries[at].value);
    }
    table_free(buckets);
}
