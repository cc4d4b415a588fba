// Starting, driving and ending runs.
#include "runtime/run.h"

#include <string.h>

// ---- Making

static Status check_destination(const Run *run, int index) {
    const Session *session = run->session;
    const Tensor *tensor = run->bindings[index].tensor;
    const char *name = session->model.outputs.items[run->bindings[index].port].name;
    if (tensor->kind != TENON_TENSOR || tensor->pitch.capacity || tensor->strings) {
        return fail(TENON_ERROR_ARGUMENT,
                    "output \"%s\" cannot be written into a sequence, an optional or a cache, nor "
                    "into a map or strings",
                    name);
    }
    if (run_output_is_formed(run, &run->bindings[index], tensor->type)) {
        return fail(TENON_ERROR_ARGUMENT,
                    "output \"%s\" is not a tensor, so it cannot be written in place", name);
    }
    if (!tensor->memory && tensor_bytes(tensor) > 0) {
        return fail(TENON_ERROR_ARGUMENT, "the tensor for output \"%s\" has no memory", name);
    }
    return tensor_check_own(tensor);
}

static Status find_place(const Session *session, const tenon_run_options *options, size_t index,
                         int *place) {
    const Context *context = options->output_contexts ? options->output_contexts[index] : NULL;
    context = context && context->base ? context->base : context;
    *place = options->keep_on_device && !options->output_contexts ? WHERE_COMPUTED : ON_HOST;
    for (int at = 0; at < session->contexts.count; at++) {
        if (session->contexts.items[at] == context) {
            *place = session->contexts.pools[at] ? at : ON_HOST;
            return TENON_OK;
        }
    }
    return context
               ? fail(TENON_ERROR_ARGUMENT, "output context %zu is not one of the session's", index)
               : TENON_OK;
}

static Status link_takers(Run *run) {
    const Session *session = run->session;
    run->bound_to = ARENA_NEW(&run->arena, OutputBinding *, session->model.flat.values.count);
    if (!run->bound_to) {
        return fail_memory();
    }
    for (int index = run->binding_count - 1; index >= 0; index--) {
        OutputBinding **first =
            &run->bound_to[session->model.outputs.items[run->bindings[index].port].value];
        run->bindings[index].next = *first;
        *first = &run->bindings[index];
    }
    return TENON_OK;
}

static Status bind(Run *run, const tenon_run_options *options, bool is_dry) {
    const Session *session = run->session;
    size_t count = options->outputs ? options->output_count : (size_t)session->model.outputs.count;
    run->values = ARENA_NEW(&run->arena, Tensor *, session->model.flat.values.count);
    run->bindings = ARENA_NEW(&run->arena, OutputBinding, count);
    if (!run->values || !run->bindings) {
        return fail_memory();
    }
    TRY(bind_inputs(session, options->inputs, options->input_count, is_dry, run->values,
                    &run->strings, &run->position));
    for (size_t index = 0; index < options->input_count && !is_dry; index++) {
        TRY(run_watch_input(run, options->inputs[index].tensor));
    }
    bool has_given = false;
    bool stays = false;
    bool may_grow = session->contexts.pools[0] && !session->compiler.has_fixed_inputs &&
                    !session->contexts.delegate;
    for (int at = 0; at < session->contexts.count; at++) {
        const MemoryCalls *memory = session->contexts.items[at]->provider->memory;
        may_grow = may_grow && !(memory && memory->create_typed);
    }
    for (size_t index = 0; index < count; index++) {
        OutputBinding *binding = &run->bindings[run->binding_count++];
        TRY(bind_output(session, options->outputs, index, &binding->port));
        TRY(find_place(session, options, index, &binding->place));
        if (options->outputs && options->outputs[index].tensor) {
            binding->tensor = tensor_retained(options->outputs[index].tensor);
            has_given = true;
            run->position.avoids_sharing_layers |= binding->tensor->is_image;
            TRY(check_destination(run, (int)index));
        } else {
            stays = stays || binding->place == WHERE_COMPUTED || binding->place == 0;
        }
    }
    run->position.grows = stays && may_grow;
    TRY(has_given && !is_dry ? run_check_overlaps(run) : TENON_OK);
    return has_given ? link_takers(run) : TENON_OK;
}

static Status create(Session *session, const tenon_run_options *options, bool is_dry, Run **run) {
    TRY(session_check(session));
    Run *made = memory_zeroed(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    session->references++;
    made->session = session;
    made->on_done = options->on_done;
    made->user = options->user;
    made->time_slice_ns = options->time_slice_ns;
    made->zips_into_table = options->zips_into_table;
    made->only_if_prepared = options->only_if_prepared;
    made->start_ns = clock_ns();
    mutex_lock(&session->mutex);
    made->profiler = session->executor.profiler;
    made->profiler_user = session->executor.profiler_user;
    mutex_unlock(&session->mutex);
    Status status = bind(made, options, is_dry);
    if (status != TENON_OK) {
        run_release(made);
        return status;
    }
    *run = made;
    return TENON_OK;
}

Status run_create(Session *session, const tenon_run_options *options, Run **run) {
    return create(session, options, false, run);
}

Status run_create_dry(Session *session, const tenon_run_options *options, Run **run) {
    return create(session, options, true, run);
}

// ---- Ending

// Gives back all but the outputs, so that a run that is kept holds up no other.
static void drop_work(Run *run) {
    run_drop_lanes(run);
    run_drop_errors(run);
    run_drop_segment(run);
    values_release(run->session, run->values);
    run->values = NULL;
    string_table_free(&run->strings);
    run_drop_read_backs(run);
    while (run->timings.count > 0) {
        plan_release(run->timings.items[--run->timings.count].plan);
    }
    for (int index = 0; index < run->binding_count; index++) {
        held_release(&run->bindings[index].source);
    }
}

// The callback comes last, since it may release the run.
static Status end(Run *run, Status status) {
    if (status == TENON_OK && run->profiler) {
        status = run_report_profile(run);
    }
    if (status == TENON_OK) {
        mutex_lock(&run->session->mutex);
        run->session->executor.stats = run->stats;
        mutex_unlock(&run->session->mutex);
    } else if (!run->message) {
        run->message = arena_string(&run->arena, tenon_last_error(), strlen(tenon_last_error()));
    }
    run->phase = PHASE_ENDED;
    run->status = status;
    drop_work(run);
    if (run->on_done) {
        run->on_done(run->user, run, status);
    }
    return status;
}

void run_release(Run *run) {
    if (!run) {
        return;
    }
    drop_work(run);
    for (int index = 0; index < run->binding_count; index++) {
        tensor_release(run->bindings[index].tensor);
    }
    session_release(run->session);
    arena_free(&run->arena);
    memory_free(run);
}

// ---- Driving

// Steps until the run reaches `last`, or must wait and may not, or has used up its time slice.
static Status advance(Run *run, Phase last, bool may_wait) {
    bool is_sliced = run->time_slice_ns && !may_wait;
    run->interrupt.pause_ns = is_sliced ? add_saturating(clock_ns(), run->time_slice_ns) : 0;
    while (run->phase < last) {
        TRY(interrupt_check(&run->interrupt));
        TRY(session_check(run->session));
        if (run->phase != PHASE_FINISH) {
            TRY(run_await(run, may_wait));
            TRY(run_check_errors_midway(run));
        }
        Status status = run_step(run, may_wait);
        if (status == TENON_PENDING && run->phase < PHASE_DELIVER) {
            TRY(run_download_errors_midway(run));
        }
        if (status == TENON_OK && is_sliced && run->phase < PHASE_FINISH &&
            clock_ns() >= run->interrupt.pause_ns) {
            return TENON_PENDING;
        }
        if (status != TENON_PENDING) {
            TRY(status);
        } else if (!may_wait || run->phase == PHASE_RECORDED) {
            // Polling submits the downloads that the step began.
            status = run->phase == PHASE_FINISH ? TENON_OK : run_await(run, false);
            return status == TENON_OK ? TENON_PENDING : status;
        }
    }
    return TENON_OK;
}

Status run_drive(Run *run, bool may_wait) {
    if (run->phase == PHASE_ENDED) {
        if (run->status != TENON_OK) {
            error_set("%s", run->message ? run->message : "out of memory");
        }
        return run->status;
    }
    // Its memory is in use until the host has submitted, even if the run is cancelled.
    if (run->phase == PHASE_RECORDED) {
        return may_wait ? fail(TENON_ERROR_ARGUMENT, "a recorded run cannot be awaited before it "
                                                     "has been reported as submitted")
                        : TENON_PENDING;
    }
    Status status = advance(run, PHASE_ENDED, may_wait);
    return status == TENON_PENDING ? status : end(run, status);
}

Status run_start(Run *run) {
    TRY(run_check_prepared(run));
    Status status = advance(run, PHASE_FINISH, false);
    status = status == TENON_OK ? run_await_all(run, false) : status;
    return status == TENON_PENDING ? TENON_OK : status;
}
