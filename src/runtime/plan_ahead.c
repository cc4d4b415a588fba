// Plans a decoder's next step while the device works on this one. Its shapes are guessed: the axes
// that have just grown by one do so again.
#include "runtime/session.h"

// The elements that a plan is tied to, one step later: integers count on as they just did, and a
// mask repeats its last element.
static bool continue_elements(const Register *before, const Register *now, Tensor *next,
                              Arena *arena) {
    int64_t count = shape_count(&now->shape);
    int64_t next_count = shape_count(&next->shape);
    if (!before->guard || type_is_float(now->type) || count == 0 || next_count > count + 1) {
        return false;
    }
    next->memory = arena_allocate(arena, tensor_bytes(next), 1);
    for (int64_t at = 0; next->memory && at < next_count; at++) {
        Scalar element = scalar_load(now->type, now->guard, min_i64(at, count - 1));
        if (next_count == count) {
            uint64_t earlier = (uint64_t)scalar_load(now->type, before->guard, at).integer;
            element.integer = (int64_t)((2 * (uint64_t)element.integer) - earlier);
        }
        scalar_store(now->type, next->memory, at, element);
    }
    return next->memory != NULL;
}

// An input's tensor one step later, with no memory. False if it has changed in another way, or
// if it is a cache that has not grown or is full.
static bool continue_input(const Register *before, const Register *now, Tensor *next) {
    next->type = now->type;
    next->shape = now->shape;
    next->pitch = now->pitch;
    bool continues = now->kind == TENON_TENSOR && before->value == now->value &&
                     before->shape.rank == now->shape.rank;
    for (int axis = 0; axis < now->shape.rank && continues; axis++) {
        int64_t growth = now->shape.dims[axis] - before->shape.dims[axis];
        next->shape.dims[axis] += growth;
        continues = growth == 0 || growth == 1;
    }
    int64_t length = next->shape.dims[now->pitch.axis];
    return continues && (!now->pitch.capacity || (length > now->shape.dims[now->pitch.axis] &&
                                                  length <= now->pitch.capacity));
}

// The plan that was used before this one follows it in the cache.
static bool guess_inputs(Session *session, const Plan *plan, Tensor *tensors, Position *position,
                         Arena *arena) {
    mutex_lock(&session->mutex);
    const Plan *before = session->plans[0] == plan ? plan->next : NULL;
    bool continues = before && before->input_count == plan->input_count;
    for (int index = 0; index < plan->input_count && continues; index++) {
        const Register *input = &plan->registers.items[index];
        const Register *earlier = &before->registers.items[index];
        continues = continue_input(earlier, input, &tensors[index]) &&
                    (!input->guard || continue_elements(earlier, input, &tensors[index], arena));
        position->values[input->value] = &tensors[index];
    }
    mutex_unlock(&session->mutex);
    return continues;
}

static bool has_cache(const Plan *plan) {
    bool has_one = false;
    for (int index = 0; index < plan->input_count && !has_one; index++) {
        has_one = plan->registers.items[index].pitch.capacity > 0;
    }
    return has_one;
}

void plan_ahead(Session *session, const Plan *plan, bool avoids_sharing_layers) {
    if (!plan->grows || plan->start != 0 || plan->input_count != session->input_count ||
        session->flat.draws != NO_VALUE || !has_cache(plan)) {
        return;
    }
    Arena arena = {0};
    Tensor *tensors = ARENA_NEW(&arena, Tensor, plan->input_count);
    Position position = {.values = ARENA_NEW(&arena, Tensor *, session->flat.values.count),
                         .grows = true,
                         .avoids_sharing_layers = avoids_sharing_layers};
    Plan *next = NULL;
    if (tensors && position.values && guess_inputs(session, plan, tensors, &position, &arena)) {
        plan_get(session, &position, false, (Progress){0}, &next);
    }
    plan_release(session, next);
    arena_free(&arena);
}
