// Makes plans ahead of the first run, with tensors that may only stand for their shapes.
#include "runtime/run.h"

// A tensor that a stage would give has a shape and no elements.
static Status stand_in(const Plan *plan, Tensor *const *values, const Result *result,
                       Tensor **tensor) {
    if (result->kind != TENON_TENSOR) {
        return tensor_container(result->kind, TENON_UNDEFINED, tensor);
    }
    if (result->constant) {
        return tensor_from_info(result->constant, tensor);
    }
    const Register *source = &plan->registers.items[result->source];
    *tensor = result->source < plan->input_count
                  ? tensor_retained(input_tensor(values, source))
                  : tensor_header(NULL, source->type, &source->shape);
    return *tensor ? TENON_OK : fail_memory();
}

static Status pass_over(const Plan *plan, Tensor **values) {
    for (int index = 0; index < plan->results.count; index++) {
        const Result *result = &plan->results.items[index];
        Tensor **slot = &values[result->value];
        Tensor *tensor = NULL;
        TRY(stand_in(plan, values, result, &tensor));
        Status status = result->is_item ? tensor_append(*slot, tensor) : TENON_OK;
        tensor_release(result->is_item ? tensor : *slot);
        *slot = result->is_item ? *slot : tensor;
        TRY(status);
    }
    return TENON_OK;
}

// With a delegate, each subgraph is a segment, so planning goes on until only a run could.
static bool can_go_on(const Session *session, const Plan *plan) {
    const FlatGraph *flat = &session->model.flat;
    return compiler_delegates(&session->compiler) && !plan->is_last && !plan_reads_back(plan) &&
           (plan->end == flat->nodes.count || flat->nodes.items[plan->end].action == ACTION_LOWER);
}

static Status plan_segments(Run *run, Progress progress, Plan **plan) {
    Session *session = run->session;
    Tensor **values = run->values;
    Position position = run->position;
    TRY(bind_draws(session, false, values));
    TRY(plan_get(session, &position, true, progress, plan));
    if (run_grows_into_given(run, *plan)) {
        position.grows = false;
        plan_release(*plan);
        TRY(plan_get(session, &position, true, progress, plan));
    }
    while (can_go_on(session, *plan)) {
        TRY(pass_over(*plan, values));
        position.node = (*plan)->end;
        plan_release(*plan);
        TRY(plan_get(session, &position, true, progress, plan));
    }
    if (compiler_delegates(&session->compiler)) {
        size_t total = total_shares(&session->compiler);
        progress_report(progress, total, total);
    }
    if (!(*plan)->is_last) {
        error_set("it needs a value that only a run gives");
        flat_graph_blame(&session->model.flat, (*plan)->end);
        return TENON_PENDING;
    }
    return TENON_OK;
}

// The device on which the caller has put all of a run's tensors, if it can rehearse; or NULL.
static Context *frame_context(const tenon_run_options *options) {
    const Tensor *first =
        options->outputs && options->output_count ? options->outputs[0].tensor : NULL;
    Context *context = first ? first->context : NULL;
    for (size_t at = 0; context && at < options->input_count + options->output_count; at++) {
        const Tensor *tensor = at < options->input_count
                                   ? options->inputs[at].tensor
                                   : options->outputs[at - options->input_count].tensor;
        context = tensor && tensor->context == context ? context : NULL;
    }
    const RecordCalls *calls = context ? context->provider->recorder : NULL;
    return calls && calls->rehearse ? context : NULL;
}

// Records the run for nobody, so that the first frame finds its scratch memory and bind groups. It
// may be one that cannot be recorded, and any other fault is for the real run to report.
static void rehearse(Session *session, const tenon_run_options *options) {
    Context *context = frame_context(options);
    Run *run = NULL;
    if (context && session->model.flat.draws == NO_VALUE &&
        run_create(session, options, &run) == TENON_OK) {
        run->profiler = NULL;
        run->only_if_prepared = true;
        (void)run_record(run, context, NULL);
        run_release(run);
    }
}

Status session_prepare(Session *session, const tenon_run_options *options, Progress progress) {
    Run *run = NULL;
    Plan *plan = NULL;
    TRY(run_create_dry(session, options, &run));
    Status status = plan_segments(run, progress, &plan);
    plan_release(plan);
    run_release(run);
    if (status == TENON_OK) {
        rehearse(session, options);
    }
    return status;
}

Status run_check_prepared(Run *run) {
    Session *session = run->session;
    const FlatGraph *flat = &session->model.flat;
    Position position = run->position;
    if (!run->only_if_prepared ||
        (flat->nodes.count > 0 && flat->nodes.items[0].action != ACTION_LOWER)) {
        return TENON_OK;
    }
    TRY(bind_draws(session, false, run->values));
    Plan *plan = plan_find(session, &position);
    if (plan && run_grows_into_given(run, plan)) {
        position.grows = false;
        plan_release(plan);
        plan = plan_find(session, &position);
    }
    Status status = plan ? TENON_OK : TENON_PENDING;
    for (int index = 0; status == TENON_OK && index < plan->stages.count; index++) {
        const Stage *stage = &plan->stages.items[index];
        const ProgramCalls *calls = stage->owner->provider->program;
        status = calls->status ? calls->status(stage->owner, stage->program) : TENON_OK;
    }
    plan_release(plan);
    return status == TENON_PENDING ? fail(status, "the session is not prepared for this run yet")
                                   : status;
}
