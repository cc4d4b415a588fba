// Making and releasing plans, and matching them to positions.
#include "compiler/plan.h"

#include <string.h>

#include "onnx/model.h"

Plan *plan_create(void) {
    Plan *plan = memory_zeroed(1, sizeof *plan);
    if (plan) {
        plan->references = 1;
        plan->read_back = -1;
    }
    return plan;
}

void plan_release(Plan *plan) {
    if (!plan || --plan->references > 0) {
        return;
    }
    for (int index = 0; index < PIECES; index++) {
        plan_release(plan->pieces[index]);
    }
    for (int index = 0; index < plan->stages.count && !plan->pieces[0]; index++) {
        const Stage *stage = &plan->stages.items[index];
        if (stage->program) {
            stage->owner->provider->program->free(stage->owner, stage->program);
        }
    }
    arena_free(&plan->arena);
    memory_free(plan);
}

Hash position_read_backs(const Position *position) {
    Hash hash = {0};
    for (int index = 0; index < position->read_backs.count; index++) {
        const ReadBack *read_back = &position->read_backs.items[index];
        hash_word(&hash, (uint64_t)read_back->read);
        hash_bytes(&hash, read_back->data, read_back->bytes);
    }
    return hash;
}

int64_t position_count(const Position *position) {
    const ReadBack *only = position->read_backs.count == 1 ? position->read_backs.items : NULL;
    return only && only->bytes == sizeof(int32_t) ? *(const int32_t *)only->data : -1;
}

Register input_register(const TensorInfo *info, int value) {
    return (Register){.type = info->type,
                      .shape = info->shape,
                      .value = value,
                      .was_readable = info_is_readable(info),
                      .last_stage = -1,
                      .result = NO_VALUE,
                      .pitch = info->pitch,
                      .kind = info->kind,
                      .length = info->length};
}

Shape register_shape(const Register *tensor, int64_t slack) {
    Shape shape = tensor->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] -= tensor->padded & axis_bit(axis) ? slack : 0;
    }
    return shape;
}

bool info_is_uniform(const TensorInfo *info) {
    size_t size = type_bytes(info->type, 1);
    return info->data &&
           memcmp(info->data, (const char *)info->data + size, info_bytes(info) - size) == 0;
}

static bool passes_guard(const Register *input, const TensorInfo *info, int64_t slack) {
    bool passes = true;
    switch (input->guard_kind) {
    case GUARD_SHIFTED:
        for (int64_t at = 0; at < shape_count(&info->shape) && passes; at++) {
            passes = scalar_load(info->type, info->data, at).integer ==
                     scalar_load(info->type, input->guard, at).integer - slack;
        }
        return passes;
    case GUARD_UNIFORM:
        return info_is_uniform(info) &&
               memcmp(input->guard, info->data, type_bytes(info->type, 1)) == 0;
    case GUARD_MIXED:
        return !info_is_uniform(info);
    default:
        return memcmp(input->guard, info->data, info_bytes(info)) == 0;
    }
}

bool input_matches(const Plan *plan, const Register *input, const TensorInfo *info, int64_t slack) {
    Shape shape = register_shape(input, slack);
    if (info->type != input->type || !shape_equal(&info->shape, &shape) ||
        info->kind != input->kind ||
        (input->length != ANY_LENGTH && info->length != input->length) ||
        info->pitch.capacity != input->pitch.capacity || info->pitch.axis != input->pitch.axis) {
        return false;
    }
    if (input->guard_kind != GUARD_NONE) {
        return info->data && passes_guard(input, info, slack);
    }
    if (input->padded && !input->pitch.capacity) {
        return info->data != NULL; // the run pads it on the host
    }
    // The plan is right either way, but a read-back may have become needless, or a host stage slow.
    return !(plan_reads_back(plan) || plan->has_host_stage) ||
           input->was_readable == info_is_readable(info);
}

int64_t plan_slack(const Plan *plan, const Position *position) {
    if (!plan->extents.are_used) {
        return 0;
    }
    if (plan->extents.padded_count) {
        return plan->extents.padded_count - position_count(position);
    }
    const Register *cache = &plan->registers.items[MEASURED_REGISTER];
    TensorInfo info = {0};
    position->describe(position->values, cache->value, 0, &info);
    return cache->shape.dims[cache->pitch.axis] - info.shape.dims[cache->pitch.axis];
}

bool plan_matches(const Plan *plan, const Position *position, Hash read_backs) {
    int64_t slack = plan_slack(plan, position);
    bool matches = (plan->extents.padded_count || hash_equal(plan->read_backs, read_backs)) &&
                   (plan->grows == position->grows || (plan->grows && !plan->has_gaps)) &&
                   plan->overrides == position->overrides &&
                   !(position->avoids_sharing_layers && plan->pieces[0]) &&
                   slack >= plan->extents.least_slack && slack <= plan->extents.most_slack;
    for (int index = plan->extents.are_used; index < plan->input_count && matches; index++) {
        const Register *input = &plan->registers.items[index];
        TensorInfo info;
        matches = position->describe(position->values, input->value, input->item, &info) &&
                  input_matches(plan, input, &info, slack);
    }
    return matches;
}

size_t plan_host_bytes(const Plan *plan) {
    enum {
        KERNEL_BYTES = 1024,
        FOREIGN_BYTES = 12 << 20
    }; // the second, for another compiler's graph
    size_t bytes = sizeof *plan + plan->arena.total;
    for (int index = 0; index < PIECES && plan->pieces[index]; index++) {
        bytes += plan_host_bytes(plan->pieces[index]);
    }
    for (int index = 0; index < plan->stages.count && !plan->pieces[0]; index++) {
        const Stage *stage = &plan->stages.items[index];
        bytes += stage->owner->provider->kernel_compiler
                     ? (size_t)stage->schedule.kernel_count * KERNEL_BYTES
                     : FOREIGN_BYTES;
    }
    return bytes;
}

Status plan_add_stage(Plan *plan, int context, Device *owner, Stage **stage) {
    if (!LIST_PUSH(&plan->arena, &plan->stages, (Stage){.context = context, .owner = owner})) {
        return fail_memory();
    }
    *stage = &plan->stages.items[plan->stages.count - 1];
    return TENON_OK;
}

Status plan_add_result(Plan *plan, Result result) {
    return LIST_PUSH(&plan->arena, &plan->results, result) ? TENON_OK : fail_memory();
}

// A register lives from the stage that writes it to its last.
Status plan_finish(Plan *plan, const Budget *budget) {
    for (int index = 0; index < plan->results.count; index++) {
        int source = plan->results.items[index].source;
        if (source != NO_REGISTER) {
            plan->registers.items[source].last_stage = plan->stages.count;
        }
    }
    uint64_t *freed = ARENA_NEW(&plan->arena, uint64_t, plan->stages.count + 1);
    bool *is_made = ARENA_NEW(&plan->arena, bool, plan->registers.count);
    uint64_t held = 0;
    if (!freed || !is_made) {
        return fail_memory();
    }
    for (int number = 0; number < plan->stages.count; number++) {
        const Stage *stage = &plan->stages.items[number];
        for (int at = 0; at < stage->schedule.output_count; at++) {
            const Register *output = &plan->registers.items[stage->outputs[at]];
            uint64_t bytes = type_file_bytes(output->type, shape_count(&output->shape));
            bytes = is_made[stage->outputs[at]] ? 0 : bytes;
            is_made[stage->outputs[at]] = true;
            freed[output->last_stage] += bytes;
            held = add_saturating(held, bytes);
        }
        uint64_t needed = add_saturating(held, schedule_scratch_bytes(&stage->schedule));
        plan->run_bytes = needed > plan->run_bytes ? needed : plan->run_bytes;
        held -= freed[number];
    }
    return budget_check_run(budget, plan->run_bytes);
}
