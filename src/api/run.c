// Starting, driving and ending runs.
#include "runtime/run.h"

#include "api/options.h"

tenon_status tenon_run_start(tenon_session *session, const tenon_run_options *options,
                             tenon_run **run) {
    REQUIRE(session && run);
    *run = NULL;
    tenon_run_options ours;
    TRY(sized_read(&ours, sizeof ours, options));
    TRY(run_create(session, &ours, run));
    Status status = run_start(*run);
    if (status != TENON_OK) {
        run_release(*run);
        *run = NULL;
    }
    return status;
}

void tenon_run_release(tenon_run *run) {
    run_release(run);
}

tenon_status tenon_run_poll(tenon_run *run) {
    REQUIRE(run);
    return run_drive(run, false);
}

tenon_status tenon_run_wait(tenon_run *run) {
    REQUIRE(run);
    return run_drive(run, true);
}

void tenon_run_cancel(tenon_run *run) {
    if (run) {
        run->interrupt.is_cancelled = true;
    }
}

tenon_tensor *tenon_run_output(const tenon_run *run, size_t index) {
    bool is_ready =
        run && (run->is_recorded || run->phase == PHASE_ENDED) && run->status == TENON_OK;
    return is_ready && index < (size_t)run->binding_count ? run->bindings[index].tensor : NULL;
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
    Status status = run_drive(run, true);
    for (size_t index = 0; index < output_count && status == TENON_OK; index++) {
        if (!outputs[index].tensor) {
            outputs[index].tensor = tensor_retained(run->bindings[index].tensor);
        }
    }
    run_release(run);
    return status;
}
