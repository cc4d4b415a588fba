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

bool input_matches(const Plan *plan, const Register *input, const TensorInfo *info) {
    if (info->type != input->type || !shape_equal(&info->shape, &input->shape) ||
        info->kind != input->kind ||
        (input->length != ANY_LENGTH && info->length != input->length) ||
        info->pitch.capacity != input->pitch.capacity || info->pitch.axis != input->pitch.axis) {
        return false;
    }
    if (input->guard) {
        return info->data && memcmp(input->guard, info->data, info_bytes(info)) == 0;
    }
    // The plan is right either way, but a read-back may have become needless, or a host stage slow.
    return !(plan_reads_back(plan) || plan->has_host_stage) ||
           input->was_readable == info_is_readable(info);
}

bool plan_matches(const Plan *plan, const Position *position, Hash read_backs) {
    bool matches = hash_equal(plan->read_backs, read_backs) && plan->grows == position->grows &&
                   !(position->avoids_sharing_layers && plan->pieces[0]);
    for (int index = 0; index < plan->input_count && matches; index++) {
        const Register *input = &plan->registers.items[index];
        TensorInfo info;
        matches = position->describe(position->values, input->value, input->item, &info) &&
                  input_matches(plan, input, &info);
    }
    return matches;
}

// A register lives from the stage that writes it to its last.
Status plan_count_bytes(Plan *plan) {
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
    return TENON_OK;
}
