// The adjustable limits of a session.
#include "runtime/budget.h"

#include <inttypes.h>

enum {
    DEFAULT_GIB = 16,
    DEFAULT_TURNS = 1000 * 1000,
    WEIGHT_FORMS = 32 // two-bit weights may be decoded to float32, for each of two providers
};

Budget budget_make(const tenon_session_options *options, const OnnxModel *model) {
    uint64_t bytes = options->memory_limit ? options->memory_limit : (uint64_t)DEFAULT_GIB << 30U;
    Budget budget = {bytes, bytes, options->loop_limit ? options->loop_limit : DEFAULT_TURNS};
    for (int value = 0; value < model->value_count; value++) {
        const OnnxTensor *stored = model->values[value].initializer;
        uint64_t size = stored ? type_file_bytes(stored->type, shape_count(&stored->shape)) : 0;
        budget.plan_bytes = add_saturating(budget.plan_bytes, size * WEIGHT_FORMS);
    }
    return budget;
}

Status budget_check_run(const Budget *budget, uint64_t bytes) {
    return bytes <= budget->run_bytes
               ? TENON_OK
               : fail(TENON_ERROR_MEMORY,
                      "the run needs %" PRIu64 " bytes for its tensors, past the memory limit of "
                      "%" PRIu64 " (raise it, or give smaller inputs)",
                      bytes, budget->run_bytes);
}

Status budget_check_weights(const Budget *budget, uint64_t bytes) {
    return bytes <= budget->plan_bytes
               ? TENON_OK
               : fail(TENON_ERROR_MEMORY,
                      "the model's constants expand to %" PRIu64 " bytes, past the memory limit "
                      "(raise it)",
                      bytes);
}

Status budget_check_turns(const Budget *budget, uint64_t turns) {
    return turns <= budget->turns
               ? TENON_OK
               : fail(TENON_ERROR_UNSUPPORTED,
                      "the run's loops go on past the loop limit of %" PRIu64 " turns (raise it, "
                      "if they do end)",
                      budget->turns);
}
