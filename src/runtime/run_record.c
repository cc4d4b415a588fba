// Records a run into an encoder of the host's. Commands cannot be taken out of that again, so all
// that could be refused is checked before the first.
#include "runtime/run.h"

static Status check_places(const Run *run, const Context *context) {
    const Plan *plan = run->plan;
    if (!plan->is_last) {
        error_set("it needs %s midway, so the model cannot be recorded (start a run instead)",
                  plan_reads_back(plan) ? "a read-back" : "the host to steer a loop");
        flat_graph_blame(&run->session->model.flat, plan->end);
        return TENON_ERROR_UNSUPPORTED;
    }
    for (int index = 0; index < plan->stages.count; index++) {
        const Context *placed = run->session->contexts.items[plan->stages.items[index].context];
        if (placed != context) {
            return fail(TENON_ERROR_UNSUPPORTED,
                        "part of the model runs on provider %s and needs a read-back midway, so it "
                        "cannot be recorded (start a run instead)",
                        placed->provider->name);
        }
    }
    for (int index = 0; index < plan->input_count; index++) {
        const Context *own = run->registers.items[index].tensor->context;
        if (own && own != context) {
            return fail(TENON_ERROR_ARGUMENT, "a recorded run cannot read another device's tensor");
        }
    }
    for (int index = 0; index < run->binding_count; index++) {
        const Tensor *tensor = run->bindings[index].tensor;
        if (tensor && tensor->context && tensor->context != context) {
            return fail(TENON_ERROR_ARGUMENT,
                        "a recorded run cannot write another device's tensor");
        }
    }
    return TENON_OK;
}

// Of the registers, only the caller's tensors are there yet.
static Status check_stage(Run *run, const Context *context, const Stage *stage) {
    int inputs = stage->schedule.input_count;
    run->memories.count = 0;
    for (int at = 0; at < inputs + stage->schedule.output_count; at++) {
        int number = at < inputs ? stage->inputs[at] : stage->outputs[at - inputs];
        const Tensor *tensor = run->registers.items[number].tensor;
        if (!LIST_PUSH(&run->arena, &run->memories,
                       tensor && tensor->context ? tensor->memory : NULL)) {
            return fail_memory();
        }
    }
    return context->provider->recorder->check_execution(
        &(Execution){.program = stage->program,
                     .inputs = run->memories.items,
                     .outputs = run->memories.items + inputs});
}

// The search goes on from the last one's end, since outputs mostly keep their order.
static const Result *find_result(const Plan *plan, int value, int *at) {
    while (plan->results.items[*at].value != value || plan->results.items[*at].is_item) {
        *at = (*at + 1) % plan->results.count;
    }
    return &plan->results.items[*at];
}

static Status check_delivery(const Run *run, const Context *context, const OutputBinding *binding,
                             const Result *result) {
    Type type = result->constant ? result->constant->type
                : result->source != NO_REGISTER
                    ? run->plan->registers.items[result->source].type
                    : run->session->model.outputs.items[binding->port].type.type;
    if (run_output_is_formed(run, binding, type)) {
        return fail(TENON_ERROR_UNSUPPORTED,
                    "a recorded run cannot give strings or maps (start a run instead)");
    }
    if (result->kind != TENON_TENSOR || result->constant) {
        return run_check_binding(run, binding, result->constant);
    }
    const Tensor *written = run->registers.items[result->source].tensor;
    const Context *target = binding->tensor       ? binding->tensor->context
                            : binding->place >= 0 ? run->session->contexts.items[binding->place]
                                                  : NULL;
    if (target && (binding->tensor ? binding->tensor != written : target != context)) {
        return fail(TENON_ERROR_ARGUMENT, "a recorded run writes each output to one GPU tensor");
    }
    bool is_downloaded = !target && (binding->tensor || binding->place == ON_HOST);
    return is_downloaded && written ? context->provider->recorder->check_download(written->memory)
                                    : TENON_OK;
}

static Status check_recordable(Run *run, const Context *context) {
    const Plan *plan = run->plan;
    TRY(check_places(run, context));
    for (int index = 0; index < plan->stages.count; index++) {
        TRY(check_stage(run, context, &plan->stages.items[index]));
    }
    for (int index = 0, at = 0; index < run->binding_count; index++) {
        const OutputBinding *binding = &run->bindings[index];
        int value = run->session->model.outputs.items[binding->port].value;
        TRY(check_delivery(run, context, binding, find_result(plan, value, &at)));
    }
    return TENON_OK;
}

// With no encoder, it is a rehearsal.
Status run_record(Run *run, Context *context, void *encoder) {
    const RecordCalls *calls = context->provider->recorder;
    Lane *lane = NULL;
    run->is_recorded = true;
    run->position.grows = false;
    TRY(run_check_prepared(run));
    TRY(run_step(run, true));
    TRY(check_recordable(run, context));
    TRY(run_lane(run, context, &lane));
    if (encoder) {
        TRY(calls->record(lane->stream, encoder));
    } else {
        calls->rehearse(lane->stream);
    }
    while (run->phase != PHASE_RECORDED) {
        Status status = run_step(run, true); // it pends while a program compiles
        TRY(status == TENON_PENDING ? TENON_OK : status);
    }
    return calls->flush(lane->stream);
}

Status run_submitted(Run *run) {
    if (run->phase != PHASE_RECORDED) {
        return fail(TENON_ERROR_ARGUMENT, "the run is not a recorded one that awaits its submit");
    }
    const Lane *lane = &run->lanes.items[0];
    run->phase = PHASE_FINISH;
    run_mark_outputs(run);
    return lane->context->provider->recorder->record(lane->stream, NULL);
}
