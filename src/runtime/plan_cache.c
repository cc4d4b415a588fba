// The plans of a session, found by the shapes and the values that they were made for.
#include <string.h>

#include "compiler/partition/delegate.h"

// Fewer are kept where each has its own copy of the weights, but always enough for a language
// model's prompt and its tokens.
enum { PLANS_PER_SEGMENT = 32, LEAST_PLANS = 2, MOST_COPIED_BYTES = 512 << 20 };

bool tensor_is_readable(const Tensor *tensor) {
    return tensor_is_on_host(tensor) && shape_count(&tensor->shape) <= SMALL_VALUE;
}

Hash position_read_backs(const Position *position) {
    Hash hash = {0};
    for (int index = 0; index < position->read_backs.count; index++) {
        const ReadBack *answer = &position->read_backs.items[index];
        hash_word(&hash, (uint64_t)answer->read);
        hash_bytes(&hash, answer->tensor->memory, tensor_bytes(answer->tensor));
    }
    return hash;
}

Register input_register(const Tensor *tensor, int value) {
    return (Register){.type = tensor->type,
                      .shape = tensor->shape,
                      .value = value,
                      .was_readable = tensor_is_readable(tensor),
                      .last_stage = -1,
                      .result = NO_VALUE,
                      .pitch = tensor->pitch,
                      .kind = tensor->kind,
                      .length = tensor->items.count};
}

bool input_matches(const Plan *plan, const Register *input, const Tensor *tensor) {
    if (tensor->type != input->type || !shape_equal(&tensor->shape, &input->shape) ||
        tensor->kind != input->kind || tensor->items.count != input->length ||
        tensor->pitch.capacity != input->pitch.capacity ||
        tensor->pitch.axis != input->pitch.axis) {
        return false;
    }
    if (input->guard) {
        return tensor_is_on_host(tensor) &&
               memcmp(input->guard, tensor->memory, tensor_bytes(tensor)) == 0;
    }
    // A read-back is still right, but it may have become needless.
    return !plan_reads_back(plan) || input->was_readable == tensor_is_readable(tensor);
}

static bool plan_matches(const Plan *plan, const Position *position, Hash read_backs) {
    bool matches = hash_equal(plan->read_backs, read_backs) && plan->grows == position->grows &&
                   !(position->avoids_sharing_layers && plan->pieces[0]);
    for (int index = 0; index < plan->input_count && matches; index++) {
        const Register *input = &plan->registers.items[index];
        matches = input_matches(plan, input, position_tensor(position, input));
    }
    return matches;
}

static Plan *find(Session *session, const Position *position) {
    Hash read_backs = position_read_backs(position);
    mutex_lock(&session->mutex);
    Plan **first = &session->plans[position->node];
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
    plan->next = session->plans[plan->start];
    session->plans[plan->start] = plan;
    session->stats.plans_made++;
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
        plan_release(session, evicted);
        evicted = next;
    }
}

typedef struct Request {
    Session *session;
    const Position *position;
    Progress progress;
} Request;

typedef Status (*PlanMaker)(Session *session, const Position *position, Progress progress,
                            Plan *plan);

static Status try_making(const Request *request, PlanMaker make, bool avoids_large, Plan **plan) {
    *plan = memory_zeroed(1, sizeof **plan);
    if (!*plan) {
        return fail_memory();
    }
    (*plan)->references = 1;
    (*plan)->avoids_large = avoids_large;
    Status status = make(request->session, request->position, request->progress, *plan);
    if (status != TENON_OK) {
        plan_release(request->session, *plan);
        *plan = NULL;
    }
    return status;
}

// Fusion does away with many a tensor that a device could not bind, such as a decoded weight. So
// they go to a later provider only once that has failed.
static Status make_whole(const Request *request, Plan **plan) {
    const Session *session = request->session;
    PlanMaker make = session_delegates(session) ? plan_make_delegating : plan_make;
    Status status = try_making(request, make, false, plan);
    if (status == TENON_ERROR_UNSUPPORTED && session->context_count > 1 && !session->is_strict) {
        status = try_making(request, make, true, plan);
    }
    return status;
}

// The model may be why the layers could not share a plan, or only that call's inputs. So they are
// tried again, ever more rarely while they keep failing.
static bool is_time_for_turns(unsigned plans_without) {
    enum { LONGEST_PAUSE = 64 };
    return (plans_without & (plans_without - 1)) == 0 || plans_without % LONGEST_PAUSE == 0;
}

static Status make_and_insert(const Request *request, Plan **plan) {
    Session *session = request->session;
    uint64_t start = clock_ns();
    bool is_candidate = session->shares_layers && !request->position->avoids_sharing_layers &&
                        request->position->node == 0 && request->position->read_backs.count == 0;
    bool turns = is_candidate && is_time_for_turns(session->plans_without_turns);
    Status status = turns ? try_making(request, plan_make_by_layers, false, plan) : TENON_OK;
    if (status == TENON_PENDING) {
        status = try_making(request, plan_make_by_layers, false, plan);
    }
    if (status == TENON_ERROR_MEMORY) {
        return status;
    }
    if (status != TENON_OK) {
        log_message(TENON_LOG_INFO, "the layers cannot share a plan: %s", tenon_last_error());
    }
    turns = *plan != NULL;
    TRY(turns ? TENON_OK : make_whole(request, plan));
    if (is_candidate) {
        session->plans_without_turns = turns ? 0 : session->plans_without_turns + 1;
    }
    log_message(TENON_LOG_INFO, "planned nodes %d to %d as %d %s%s in %.3f ms", (*plan)->start,
                (*plan)->end, (*plan)->stages.count, turns ? "stage" : "partition",
                (*plan)->stages.count == 1 ? "" : "s", (double)(clock_ns() - start) / 1e6);
    insert(session, *plan);
    return TENON_OK;
}

Status plan_get(Session *session, const Position *position, bool may_wait, Progress progress,
                Plan **plan) {
    *plan = find(session, position);
    if (*plan) {
        return TENON_OK;
    }
    if (may_wait) {
        mutex_lock(&session->planning);
    } else if (!mutex_try_lock(&session->planning)) {
        return TENON_PENDING;
    }
    *plan = find(session, position); // another thread may have just made it
    Status status =
        *plan ? TENON_OK : make_and_insert(&(Request){session, position, progress}, plan);
    mutex_unlock(&session->planning);
    return status;
}

void plan_release(Session *session, Plan *plan) {
    if (!plan || --plan->references > 0) {
        return;
    }
    for (int index = 0; index < PIECES; index++) {
        plan_release(session, plan->pieces[index]);
    }
    for (int index = 0; index < plan->stages.count && !plan->pieces[0]; index++) {
        const Stage *stage = &plan->stages.items[index];
        const Context *context = stage_owner(session, stage);
        if (stage->program) {
            context->provider->program_free(context->device, stage->program);
        }
    }
    for (int index = 0; index < plan->weights.count; index++) {
        weight_release(session, plan->weights.items[index]);
    }
    for (int index = 0; index < plan->results.count; index++) {
        tenon_tensor_release(plan->results.items[index].constant);
    }
    arena_free(&plan->arena);
    memory_free(plan);
}

void plan_cache_clear(Session *session) {
    for (int node = 0; session->plans && node <= session->flat.nodes.count; node++) {
        while (session->plans[node]) {
            Plan *plan = session->plans[node];
            session->plans[node] = plan->next;
            plan_release(session, plan);
        }
    }
}
