// Starting, driving and ending runs.
#include "runtime/run.h"

#include "compiler/partition/delegate.h"
#include "api/options.h"

// ---- Making

static Status check_destination(const Run *run, int index) {
    const Session *session = run->session;
    const Tensor *tensor = run->wanted[index].tensor;
    const char *name = session->outputs[run->wanted[index].port].name;
    if (tensor->kind != TENON_TENSOR || tensor->pitch.capacity) {
        return fail(TENON_ERROR_ARGUMENT,
                    "output \"%s\" cannot be written into a sequence, an optional or a cache",
                    name);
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
    for (int at = 0; at < session->context_count; at++) {
        if (session->contexts[at] == context) {
            *place = session->buffer_pools[at] ? at : ON_HOST;
            return TENON_OK;
        }
    }
    return context
               ? fail(TENON_ERROR_ARGUMENT, "output context %zu is not one of the session's", index)
               : TENON_OK;
}

static Status link_takers(Run *run) {
    const Session *session = run->session;
    run->takers = ARENA_NEW(&run->arena, OutputBinding *, session->flat.values.count);
    if (!run->takers) {
        return fail_memory();
    }
    for (int index = run->binding_count - 1; index >= 0; index--) {
        OutputBinding **first = &run->takers[session->outputs[run->wanted[index].port].value];
        run->wanted[index].next = *first;
        *first = &run->wanted[index];
    }
    return TENON_OK;
}

static Status bind(Run *run, const tenon_run_options *options) {
    const Session *session = run->session;
    size_t count = options->outputs ? options->output_count : (size_t)session->output_count;
    run->position.values = ARENA_NEW(&run->arena, Tensor *, session->flat.values.count);
    run->wanted = ARENA_NEW(&run->arena, OutputBinding, count);
    if (!run->position.values || !run->wanted) {
        return fail_memory();
    }
    TRY(bind_inputs(session, options->inputs, options->input_count, false, run->position.values));
    for (size_t index = 0; index < options->input_count; index++) {
        TRY(run_watch_input(run, options->inputs[index].tensor));
    }
    bool has_given = false;
    bool stays = false;
    bool may_grow = session->buffer_pools[0] && !session->has_fixed_inputs && !session->delegate;
    for (int at = 0; at < session->context_count; at++) {
        may_grow = may_grow && !session->contexts[at]->provider->memory_create_typed;
    }
    for (size_t index = 0; index < count; index++) {
        OutputBinding *wanted = &run->wanted[run->binding_count++];
        TRY(bind_output(session, options->outputs, index, &wanted->port));
        TRY(find_place(session, options, index, &wanted->place));
        if (options->outputs && options->outputs[index].tensor) {
            wanted->tensor = tensor_retained(options->outputs[index].tensor);
            has_given = true;
            run->position.avoids_sharing_layers |= wanted->tensor->is_image;
            TRY(check_destination(run, (int)index));
        } else {
            stays = stays || wanted->place == WHERE_COMPUTED || wanted->place == 0;
        }
    }
    run->position.grows = stays && may_grow;
    if (has_given) {
        TRY(run_check_overlaps(run));
        TRY(link_takers(run));
    }
    return TENON_OK;
}

Status run_create(Session *session, const tenon_run_options *options, Run **run) {
    tenon_run_options ours;
    TRY(sized_read(&ours, sizeof ours, options));
    TRY(session_check(session));
    Run *made = memory_zeroed(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    session->references++;
    made->session = session;
    made->on_done = ours.on_done;
    made->user = ours.user;
    made->start_ns = clock_ns();
    mutex_lock(&session->mutex);
    made->profiler = session->profiler;
    made->profiler_user = session->profiler_user;
    mutex_unlock(&session->mutex);
    Status status = bind(made, &ours);
    if (status != TENON_OK) {
        tenon_run_release(made);
        return status;
    }
    *run = made;
    return TENON_OK;
}

// ---- Ending

static void release_values(const Session *session, Tensor **values) {
    for (int value = 0; values && value < session->flat.values.count; value++) {
        if (values[value]) {
            tenon_tensor_release(values[value]);
        }
    }
}

// Gives back all but the outputs, so that a run that is kept holds up no other.
static void drop_work(Run *run) {
    run_drop_lanes(run);
    run_drop_errors(run);
    run_drop_segment(run);
    release_values(run->session, run->position.values);
    run->position.values = NULL;
    while (run->position.read_backs.count > 0) {
        tenon_tensor_release(run->position.read_backs.items[--run->position.read_backs.count].tensor);
    }
    while (run->timings.count > 0) {
        plan_release(run->session, run->timings.items[--run->timings.count].plan);
    }
    for (int index = 0; index < run->binding_count; index++) {
        held_release(&run->wanted[index].source);
    }
}

static void publish_stats(const Run *run) {
    Session *session = run->session;
    tenon_session_stats stats = run->stats;
    mutex_lock(&session->mutex);
    stats.weight_bytes = session->stats.weight_bytes;
    stats.plans_made = session->stats.plans_made;
    session->stats = stats;
    mutex_unlock(&session->mutex);
}

// The callback comes last, since it may release the run.
static Status end(Run *run, Status status) {
    if (status == TENON_OK && run->profiler) {
        status = run_report_profile(run);
    }
    if (status == TENON_OK) {
        publish_stats(run);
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

void tenon_run_release(tenon_run *run) {
    if (!run) {
        return;
    }
    drop_work(run);
    for (int index = 0; index < run->binding_count; index++) {
        tenon_tensor_release(run->wanted[index].tensor);
    }
    tenon_session_release(run->session);
    arena_free(&run->arena);
    memory_free(run);
}

// ---- Driving

// Steps until the run reaches `last`, or must wait and may not.
static Status advance(Run *run, Phase last, bool may_wait) {
    while (run->phase < last) {
        if (run->is_cancelled) {
            return fail(TENON_ERROR_CANCELLED, "the run was cancelled");
        }
        TRY(session_check(run->session));
        if (run->phase != PHASE_FINISH) {
            TRY(run_await(run, may_wait));
            TRY(run_check_errors_midway(run));
        }
        Status status = run_step(run, may_wait);
        if (status == TENON_PENDING && run->phase < PHASE_DELIVER) {
            TRY(run_download_errors_midway(run));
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

static Status drive(Run *run, bool may_wait) {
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

tenon_status tenon_run_start(tenon_session *session, const tenon_run_options *options,
                             tenon_run **run) {
    REQUIRE(session && run);
    *run = NULL;
    TRY(run_create(session, options, run));
    Status status = advance(*run, PHASE_FINISH, false);
    if (status == TENON_OK) {
        status = run_await_all(*run, false);
    }
    if (status != TENON_OK && status != TENON_PENDING) {
        tenon_run_release(*run);
        *run = NULL;
        return status;
    }
    return TENON_OK;
}

tenon_status tenon_run_poll(tenon_run *run) {
    REQUIRE(run);
    return drive(run, false);
}

tenon_status tenon_run_wait(tenon_run *run) {
    REQUIRE(run);
    return drive(run, true);
}

void tenon_run_cancel(tenon_run *run) {
    if (run) {
        run->is_cancelled = true;
    }
}

tenon_tensor *tenon_run_output(const tenon_run *run, size_t index) {
    bool is_ready = run && (run->encoder || run->phase == PHASE_ENDED) && run->status == TENON_OK;
    return is_ready && index < (size_t)run->binding_count ? run->wanted[index].tensor : NULL;
}

tenon_status tenon_session_run(tenon_session *session, const tenon_binding *inputs,
                               size_t input_count, tenon_binding *outputs, size_t output_count) {
    REQUIRE(session && outputs && output_count);
    tenon_run_options options = {.size = sizeof options,
                                 .inputs = inputs,
                                 .input_count = input_count,
                                 .outputs = outputs,
                                 .output_count = output_count};
    Run *run = NULL;
    TRY(run_create(session, &options, &run));
    Status status = drive(run, true);
    for (size_t index = 0; index < output_count && status == TENON_OK; index++) {
        if (!outputs[index].tensor) {
            outputs[index].tensor = tensor_retained(run->wanted[index].tensor);
        }
    }
    tenon_run_release(run);
    return status;
}

tenon_status tenon_session_prepare(tenon_session *session, const tenon_binding *inputs,
                                   size_t input_count, tenon_progress progress, void *user) {
    REQUIRE(session);
    TRY(session_check(session));
    Position position = {.values =
                             memory_zeroed((size_t)session->flat.values.count, sizeof(Tensor *))};
    Plan *plan = NULL;
    Status status = position.values
                        ? bind_inputs(session, inputs, input_count, true, position.values)
                        : fail_memory();
    if (status == TENON_OK) {
        status = bind_draws(session, false, position.values);
    }
    if (status == TENON_OK) {
        status = plan_get(session, &position, true, (Progress){progress, user}, &plan);
    }
    if (status == TENON_OK && session_delegates(session)) {
        status = plan_prepare_rest(session, &position, (Progress){progress, user}, &plan);
    }
    if (status == TENON_OK && !plan_is_last(session, plan)) {
        status = fail(TENON_PENDING, "it needs a value that only a run gives");
        flat_graph_blame(&session->flat, plan->end);
    }
    plan_release(session, plan);
    release_values(session, position.values);
    memory_free((void *)position.values);
    return status;
}
