// Makes plans ahead of the first run, with tensors that may only stand for their shapes.
#include "runtime/session.h"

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

static Status plan_segments(Session *session, Tensor **values, Position position, Progress progress,
                            Plan **plan) {
    TRY(bind_draws(session, false, values));
    TRY(plan_get(session, &position, true, progress, plan));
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

Status session_prepare(Session *session, const tenon_binding *inputs, size_t count,
                       Progress progress) {
    TRY(session_check(session));
    Tensor **values = memory_zeroed((size_t)session->model.flat.values.count, sizeof(Tensor *));
    Plan *plan = NULL;
    StringTable strings = {0};
    Position start;
    Status status = values ? bind_inputs(session, inputs, count, true, values, &strings, &start)
                           : fail_memory();
    status = status == TENON_OK ? plan_segments(session, values, start, progress, &plan) : status;
    string_table_free(&strings);
    plan_release(plan);
    values_release(session, values);
    memory_free((void *)values);
    return status;
}
