// The steps of a run, one function for each phase.
#include <string.h>

#include "runtime/kv_cache.h"
#include "runtime/run.h"

// ---- Planning

Status run_check_binding(const Run *run, const OutputBinding *binding, const TensorInfo *output) {
    const Tensor *tensor = binding->tensor;
    const char *name = run->session->model.outputs.items[binding->port].name;
    if (tensor && (!output || output->kind != TENON_TENSOR)) {
        return fail(TENON_ERROR_ARGUMENT,
                    "output \"%s\" is not a tensor, so it cannot be written in place", name);
    }
    if (tensor && (tensor->type != output->type || !shape_equal(&tensor->shape, &output->shape))) {
        return fail(TENON_ERROR_ARGUMENT, "output \"%s\" is %s %s, but its tensor is %s %s", name,
                    type_name(output->type), shape_text(&output->shape).text,
                    type_name(tensor->type), shape_text(&tensor->shape).text);
    }
    return TENON_OK;
}

static const OutputBinding *first_binding(const Run *run, const Register *output) {
    return output->result == NO_VALUE ? NULL : run->bound_to[output->result];
}

// Writing to an image loses precision, so nothing may read the value from there afterwards. Nor may
// an input's image be read then, since it could be the same texture.
static bool is_read_later(const Run *run, int stage, const OutputBinding *binding) {
    const Session *session = run->session;
    int value = session->model.outputs.items[binding->port].value;
    int readers = run->bound_to[value]->next ? 2 : 1;
    for (int number = stage + 1; number < run->plan->stages.count; number++) {
        const Stage *later = &run->plan->stages.items[number];
        for (int at = 0; at < later->schedule.input_count; at++) {
            const Tensor *given = run->registers.items[later->inputs[at]].tensor;
            readers += run->plan->registers.items[later->inputs[at]].result == value ||
                       (given && given->is_image);
        }
    }
    return readers > 1;
}

// Checks the caller's outputs before any work, and lets the stages write to them where they can.
static Status bind_outputs(Run *run) {
    const Plan *plan = run->plan;
    for (int number = 0; number < plan->stages.count; number++) {
        const Stage *stage = &plan->stages.items[number];
        const Context *context = buffer_pool_context(run->session->contexts.pools[stage->context]);
        for (int at = 0; at < stage->schedule.output_count; at++) {
            const Register *output = &plan->registers.items[stage->outputs[at]];
            Held *held = &run->registers.items[stage->outputs[at]];
            for (const OutputBinding *binding = first_binding(run, output); binding;
                 binding = binding->next) {
                TensorInfo info = {.type = output->type,
                                   .shape = register_shape(output, run->slack)};
                TRY(run_check_binding(run, binding, &info));
                if (binding->tensor && !held->tensor && !output->padded &&
                    binding->tensor->context == context &&
                    !(binding->tensor->is_image && is_read_later(run, number, binding))) {
                    held->tensor = tensor_retained(binding->tensor);
                }
            }
        }
    }
    return TENON_OK;
}

bool run_grows_into_given(const Run *run, const Plan *plan) {
    for (int at = plan->input_count; at < plan->registers.count && run->bound_to && plan->grows;
         at++) {
        const Register *output = &plan->registers.items[at];
        for (const OutputBinding *binding = first_binding(run, output); binding;
             binding = binding->next) {
            if (output->pitch.capacity && binding->tensor) {
                return true;
            }
        }
    }
    return false;
}

static Status step_plan(Run *run, bool may_wait) {
    const FlatGraph *flat = &run->session->model.flat;
    if (run->position.node < flat->nodes.count &&
        flat->nodes.items[run->position.node].action != ACTION_LOWER) {
        return run_action(run);
    }
    TRY(bind_draws(run->session, true, run->values));
    TRY(plan_get(run->session, &run->position, may_wait, (Progress){0}, &run->plan));
    if (run_grows_into_given(run, run->plan)) {
        run->position.grows = false;
        run_drop_segment(run);
        return TENON_OK;
    }
    const Plan *plan = run->plan;
    TRY(run_check_room(run, plan->run_bytes));
    run->slack = plan_slack(plan, &run->position);
    for (int index = 0; index < plan->registers.count; index++) {
        if (!LIST_PUSH(&run->arena, &run->registers, (Held){0})) {
            return fail_memory();
        }
        if (index < plan->input_count) {
            TRY(kv_cache_input(run->values, &plan->registers.items[index], run->slack,
                               &run->registers.items[index].tensor));
        }
    }
    run->stage = 0;
    run->stats.segments++;
    run->phase = PHASE_EXECUTE;
    return run->bound_to && plan->is_last ? bind_outputs(run) : TENON_OK;
}

// ---- Executing

static BufferPool *pool_of(const Run *run, const Stage *stage) {
    return stage->context == ON_HOST ? NULL : run->session->contexts.pools[stage->context];
}

// The input whose storage an output may share, or NULL. If another of the stage's inputs lies there
// too, a kernel might read the buffer that it writes.
static Tensor *shareable_past(const Run *run, const Stage *stage, const Register *output) {
    Tensor *past = output->past == NO_REGISTER ? NULL : run->registers.items[output->past].tensor;
    if (!past || past->context != run->session->contexts.items[stage->context]) {
        return NULL;
    }
    int readers = 0;
    for (int at = 0; at < stage->schedule.input_count; at++) {
        readers += run->memories.items[at] == past->memory;
    }
    return readers == 1 ? past : NULL;
}

// The input that the output may overwrite, if only its value and its register hold it; or NULL.
static Tensor *find_donor(const Run *run, const Stage *stage, const Register *output) {
    Tensor *donor = output->donor ? run->registers.items[output->donor - 1].tensor : NULL;
    bool is_free = donor && donor->account && donor->references == 2 &&
                   donor == run->values[run->plan->registers.items[output->donor - 1].value];
    return is_free && donor->context == buffer_pool_context(pool_of(run, stage)) ? donor : NULL;
}

// Begins every download that the stage needs before it pends, so that they share one wait.
static Status gather_memories(Run *run, const Stage *stage) {
    Status result = TENON_OK;
    run->memories.count = 0;
    for (int at = 0; at < stage->schedule.input_count; at++) {
        Tensor *tensor = NULL;
        Status status =
            run_fetch(run, &run->registers.items[stage->inputs[at]], stage->context, &tensor);
        if (status != TENON_OK && status != TENON_PENDING) {
            return status;
        }
        result = status == TENON_PENDING ? status : result;
        if (!LIST_PUSH(&run->arena, &run->memories, tensor->memory)) {
            return fail_memory();
        }
    }
    TRY(result);
    for (int at = 0; at < stage->schedule.output_count; at++) {
        const Register *output = &run->plan->registers.items[stage->outputs[at]];
        Tensor **tensor = &run->registers.items[stage->outputs[at]].tensor;
        if (!*tensor) {
            *tensor = tensor_retained(find_donor(run, stage, output));
            run->stats.dispatches -= *tensor != NULL; // the copy is left out
        }
        if (!*tensor) {
            Tensor *past = shareable_past(run, stage, output);
            TRY(kv_cache_make(pool_of(run, stage), output, run->slack, past, tensor));
            run->stats.dispatches -= past && past->memory == (*tensor)->memory;
        }
        if (!LIST_PUSH(&run->arena, &run->memories, (*tensor)->memory)) {
            return fail_memory();
        }
    }
    return TENON_OK;
}

static Status add_timing(Run *run, const Stage *stage, KernelTime **times) {
    if (run->interrupt.next_kernel > 0) { // the stage goes on after a pause
        *times = run->timings.items[run->timings.count - 1].times;
        return TENON_OK;
    }
    *times = ARENA_NEW(&run->arena, KernelTime, stage->schedule.kernel_count);
    if (!*times || !LIST_PUSH(&run->arena, &run->timings, (Timing){run->plan, stage, *times})) {
        return fail_memory();
    }
    run->plan->references++;
    return TENON_OK;
}

static void count_stage(Run *run, const Stage *stage) {
    const Schedule *schedule = &stage->schedule;
    const ProgramCalls *calls = stage->owner->provider->program;
    int64_t scratch = (int64_t)schedule_scratch_bytes(schedule);
    run->stats.partitions += !stage->continues;
    run->stats.dispatches += calls->name ? 1 : (uint64_t)calls->dispatch_count(stage->program);
    run->stats.scratch_bytes = (uint64_t)max_i64((int64_t)run->stats.scratch_bytes, scratch);
    run->stats.live_bytes =
        (uint64_t)max_i64((int64_t)run->stats.live_bytes, (int64_t)schedule->live_bytes);
}

// A later segment, such as a loop's next iteration, then finds the value on the device. A small one
// stays on the host, where lowering can read it.
static void keep_uploaded(Run *run, int number) {
    const Register *input = &run->plan->registers.items[number];
    Held *held = &run->registers.items[number];
    if (number < run->plan->input_count && !input->item && held->moved && held->moved->context &&
        !held->tensor->context && shape_count(&held->tensor->shape) > SMALL_VALUE &&
        run->values[input->value] == held->tensor) {
        if (held->tensor->account) {
            run_charge(run, held->moved);
        }
        run_set_value(run, input->value, tensor_retained(held->moved));
        *held = (Held){held->moved, held->tensor};
    }
}

// Those of the stage in hand, and of the stages that it continues.
static void release_inputs(Run *run) {
    const Plan *plan = run->plan;
    int first = run->stage;
    while (first > 0 && plan->stages.items[first - 1].continues) {
        first--;
    }
    for (int number = first; number <= run->stage; number++) {
        const Stage *stage = &plan->stages.items[number];
        for (int at = 0; at < stage->schedule.input_count; at++) {
            keep_uploaded(run, stage->inputs[at]);
            if (plan->registers.items[stage->inputs[at]].last_stage == number) {
                held_release(&run->registers.items[stage->inputs[at]]);
            }
        }
    }
}

// No lane stands for a compiler, so a run that may wait sleeps here before it asks again.
static Status await_program(const Stage *stage, bool may_wait) {
    enum { PAUSE_US = 500 };
    const ProgramCalls *calls = stage->owner->provider->program;
    Status status = calls->status ? calls->status(stage->owner, stage->program) : TENON_OK;
    if (status == TENON_PENDING && may_wait) {
        sleep_us(PAUSE_US);
    }
    return status;
}

static Status execute_stage(Run *run, const Stage *stage, bool may_wait) {
    const Contexts *contexts = &run->session->contexts;
    Context *context = stage->context == ON_HOST ? contexts->host : contexts->items[stage->context];
    Lane *lane = NULL;
    TRY(await_program(stage, may_wait));
    TRY(gather_memories(run, stage));
    Execution execution = {.program = stage->program,
                           .inputs = run->memories.items,
                           .outputs = run->memories.items + stage->schedule.input_count,
                           .interrupt = &run->interrupt,
                           .layer = stage->layer,
                           .slot = stage->slot,
                           .continues = stage->continues};
    if (run->profiler) {
        TRY(add_timing(run, stage, &execution.times));
    }
    TRY(run_lane(run, context, &lane));
    if (stage->schedule.has_checks && !context->provider->is_host) {
        TRY(run_error_word(run, stage, lane->stream, &execution.error_words));
    }
    TRY(stage->owner->provider->stream->execute(lane->stream, &execution));
    count_stage(run, stage);
    // Tensors are kept until their commands have reached the queue.
    if (!run->is_recorded && !stage->continues) {
        release_inputs(run);
    }
    return TENON_OK;
}

static Status store_result(Run *run, const Result *result) {
    Tensor *tensor = NULL;
    if (result->kind != TENON_TENSOR) {
        TRY(tensor_container(result->kind, TENON_UNDEFINED, &tensor));
    } else if (result->views) {
        TRY(run_cut(run, run->registers.items[result->source].tensor, result, &tensor));
    } else if (result->constant) {
        TRY(tensor_from_info(result->constant, &tensor));
    } else {
        tensor = tensor_retained(run->registers.items[result->source].tensor);
    }
    if (!run->plan->is_last &&
        (result->source == NO_REGISTER || result->source >= run->plan->input_count)) {
        run_charge(run, tensor);
    }
    if (!result->is_item) {
        run_set_value(run, result->value, tensor);
        return TENON_OK;
    }
    Status status = tensor_append(run->values[result->value], tensor);
    tensor_release(tensor);
    return status;
}

static Status store_results(Run *run) {
    const Plan *plan = run->plan;
    for (int index = plan->extents.are_used; index < plan->input_count && !run->is_recorded;
         index++) {
        int value = plan->registers.items[index].value;
        if (flat_value_is_spent(&run->session->model.flat.values.items[value], plan->end)) {
            run_set_value(run, value, NULL);
        }
    }
    for (int index = 0; index < plan->results.count; index++) {
        if (plan->results.items[index].value != NO_VALUE) {
            TRY(store_result(run, &plan->results.items[index]));
        }
    }
    return TENON_OK;
}

void run_drop_read_backs(Run *run) {
    while (run->position.read_backs.count > 0) {
        memory_free(run->position.read_backs.items[--run->position.read_backs.count].data);
    }
}

// Read-backs are for the node that the run stands at, and so go when it moves on.
static void end_segment(Run *run) {
    Position *position = &run->position;
    if (position->node != run->plan->end) {
        run_drop_read_backs(run);
    }
    position->node = run->plan->end;
    run_drop_segment(run);
    run->phase = PHASE_PLAN;
}

static Status step_execute(Run *run, bool may_wait) {
    if (run->stage < run->plan->stages.count) {
        TRY(execute_stage(run, &run->plan->stages.items[run->stage], may_wait));
        run->stage++;
        return TENON_OK;
    }
    TRY(run_check_error_output(run));
    TRY(store_results(run));
    run->phase = plan_reads_back(run->plan) ? PHASE_READ_BACK : PHASE_DELIVER;
    if (!plan_reads_back(run->plan) && !run->plan->is_last) {
        end_segment(run);
    }
    return TENON_OK;
}

void run_drop_segment(Run *run) {
    for (int index = 0; index < run->registers.count; index++) {
        held_release(&run->registers.items[index]);
    }
    run->registers.count = 0;
    plan_release(run->plan);
    run->plan = NULL;
}

static Status step_read_back(Run *run) {
    const Plan *plan = run->plan;
    Tensor *on_host = NULL;
    int source = plan->results.items[plan->results.count - 1 - plan->has_error_output].source;
    TRY(run_fetch(run, &run->registers.items[source], ON_HOST, &on_host));
    ReadBack kept = {plan->read_back, memory_allocate(tensor_bytes(on_host)),
                     tensor_bytes(on_host)};
    if (!kept.data) {
        return fail_memory();
    }
    memcpy(kept.data, on_host->memory, kept.bytes);
    end_segment(run);
    if (!LIST_PUSH(&run->arena, &run->position.read_backs, kept)) {
        memory_free(kept.data);
        return fail_memory();
    }
    return TENON_OK;
}

// ---- Delivering

static Status download_items(Run *run, const Tensor *source, Tensor **sequence) {
    TRY(tensor_container(TENON_SEQUENCE, source->type, sequence));
    for (int index = 0; index < source->items.count; index++) {
        Held item = {source->items.items[index], NULL};
        Tensor *fetched = NULL;
        Status status = run_fetch(run, &item, ON_HOST, &fetched);
        status = status == TENON_OK || status == TENON_PENDING ? tensor_append(*sequence, fetched)
                                                               : status;
        tensor_release(item.moved);
        TRY(status);
    }
    return TENON_OK;
}

// A KV cache that is bound to the host must arrive there before its gaps can be closed.
static bool must_move(const OutputBinding *binding) {
    const Tensor *source = binding->source.tensor;
    return !binding->tensor && source->kind == TENON_TENSOR &&
           (binding->place >= 0 || (binding->place == ON_HOST && source->pitch.capacity));
}

static Status deliver(Run *run, OutputBinding *binding) {
    if (!binding->source.tensor) {
        Tensor *computed = run->values[run->session->model.outputs.items[binding->port].value];
        binding->source.tensor = tensor_retained(computed);
    }
    Tensor *source = binding->source.tensor;
    TensorInfo info = tensor_info(source);
    binding->place = run_output_is_formed(run, binding, source->type) ? ON_HOST : binding->place;
    TRY(run_check_binding(run, binding, &info));
    if (source->kind == TENON_SEQUENCE && binding->place != WHERE_COMPUTED) {
        binding->is_delivered = true;
        return download_items(run, source, &binding->tensor);
    }
    if (must_move(binding)) {
        TRY(run_fetch(run, &binding->source, binding->place, &source));
    }
    if (source->pitch.capacity && !source->context) {
        kv_cache_compact(source, source->memory, source->memory);
        source->pitch = (Pitch){0};
    }
    if (!binding->tensor && (!source->context || binding->place != ON_HOST)) {
        binding->tensor = tensor_retained(source);
    } else if (!binding->tensor) {
        TRY(tensor_new(NULL, source->type, &source->shape, &binding->tensor));
    }
    if (binding->tensor != source) {
        TRY(run_copy(run, &binding->source, binding->tensor));
    }
    binding->is_delivered = true;
    return TENON_OK;
}

static Status step_deliver(Run *run) {
    for (int index = 0; index < run->binding_count; index++) {
        if (!run->bindings[index].is_delivered) {
            TRY(deliver(run, &run->bindings[index]));
        }
    }
    TRY(run_download_errors(run));
    TRY(run->is_recorded ? TENON_OK : run_mark_outputs(run));
    run->phase = run->is_recorded ? PHASE_RECORDED : PHASE_FINISH;
    return TENON_OK;
}

static Status step_finish(Run *run, bool may_wait) {
    TRY(run_await_all(run, may_wait));
    TRY(run_report_errors(run));
    TRY(run_form_outputs(run));
    run->phase = PHASE_ENDED;
    return TENON_OK;
}

Status run_step(Run *run, bool may_wait) {
    switch (run->phase) {
    case PHASE_PLAN:
        return step_plan(run, may_wait);
    case PHASE_EXECUTE:
        return step_execute(run, may_wait);
    case PHASE_READ_BACK:
        return step_read_back(run);
    case PHASE_DELIVER:
        return step_deliver(run);
    case PHASE_FINISH:
        return step_finish(run, may_wait);
    default:
        return TENON_PENDING;
    }
}
