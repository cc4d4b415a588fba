// The plans of a session, found by the shapes and the values that they were made for.
#include "runtime/session.h"

// Fewer are kept where each has its own copy of the weights, but always enough for a language
// model's prompt and its tokens.
enum { PLANS_PER_SEGMENT = 32, LEAST_PLANS = 2, MOST_COPIED_BYTES = 512 << 20 };

static Plan *find(Session *session, const Position *position) {
    Hash read_backs = position_read_backs(position);
    mutex_lock(&session->mutex);
    Plan **first = &session->cache.plans[position->node];
    Plan **link = first;
    while (*link && !plan_matches(*link, position, read_backs)) {
        link = &(*link)->next;
    }
    Plan *plan = *link;
    if (plan) {
        *link = plan->next;
        plan->next = *first;
        *first = plan;
        plan->references++;
    }
    mutex_unlock(&session->mutex);
    return plan;
}

static void insert(Session *session, Plan *plan) {
    mutex_lock(&session->mutex);
    plan->references++;
    plan->next = session->cache.plans[plan->start];
    session->cache.plans[plan->start] = plan;
    session->cache.plans_made++;
    Plan **link = &plan->next;
    uint64_t copied_bytes = plan->copied_bytes;
    for (int kept = 1; *link && kept < PLANS_PER_SEGMENT; kept++) {
        copied_bytes += (*link)->copied_bytes;
        if (kept >= LEAST_PLANS && copied_bytes > MOST_COPIED_BYTES) {
            break;
        }
        link = &(*link)->next;
    }
    Plan *evicted = *link;
    *link = NULL;
    mutex_unlock(&session->mutex);
    while (evicted) {
        Plan *next = evicted->next;
        plan_release(evicted);
        evicted = next;
    }
}

Status plan_get(Session *session, const Position *position, bool may_wait, Progress progress,
                Plan **plan) {
    *plan = find(session, position);
    if (*plan) {
        return TENON_OK;
    }
    if (may_wait) {
        mutex_lock(&session->cache.planning);
    } else if (!mutex_try_lock(&session->cache.planning)) {
        return TENON_PENDING;
    }
    *plan = find(session, position); // another thread may have just made it
    Status status = TENON_OK;
    if (!*plan &&
        (status = compile_plan(&session->compiler, position, progress, plan)) == TENON_OK) {
        insert(session, *plan);
    }
    mutex_unlock(&session->cache.planning);
    return status;
}

void plan_cache_clear(Session *session) {
    for (int node = 0; session->cache.plans && node <= session->model.flat.nodes.count; node++) {
        while (session->cache.plans[node]) {
            Plan *plan = session->cache.plans[node];
            session->cache.plans[node] = plan->next;
            plan_release(plan);
        }
    }
}
