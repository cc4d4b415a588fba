// The adjustable limits of a session.
#include "compiler/budget.h"

#include <inttypes.h>

enum {
    DEFAULT_GIB = 16,
    DEFAULT_ITERATIONS = 1000 * 1000,
    WEIGHT_FORMS = 32, // two-bit weights may be decoded to float32, for each of two providers
    USUAL_FORMS = 4    // a weight that is folded may double, and be packed in two ways
};

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static uint64_t with_weights(uint64_t bytes, const OnnxModel *model, uint64_t forms) {
    for (int value = 0; value < model->value_count; value++) {
        const OnnxTensor *stored = model->values[value].initializer;
        uint64_t size = stored ? type_file_bytes(stored->type, shape_count(&stored->shape)) : 0;
        bytes = add_saturating(bytes, size * forms);
    }
    return bytes;
}

Budget budget_make(const tenon_session_options *options, const OnnxModel *model) {
    uint64_t iterations = options->loop_limit ? options->loop_limit : DEFAULT_ITERATIONS;
    uint64_t bytes = options->memory_limit;
    if (bytes) {
        return (Budget){bytes, with_weights(bytes, model, WEIGHT_FORMS), iterations};
    }
    // The program and the system need some of the machine's memory too. Only the weights of a large
    // model may pass it, since they can lie on a GPU or in their files.
    uint64_t machine = machine_memory();
    bytes = least(machine / 4 * 3, (uint64_t)DEFAULT_GIB << 30U);
    uint64_t usual = with_weights(bytes, model, USUAL_FORMS);
    uint64_t most = with_weights(bytes, model, WEIGHT_FORMS);
    return (Budget){bytes, least(most, usual > machine ? usual : machine), iterations};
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

Status budget_check_iterations(const Budget *budget, uint64_t iterations) {
    return iterations <= budget->iterations
               ? TENON_OK
               : fail(TENON_ERROR_UNSUPPORTED,
                      "the run's loops go on past the loop limit of %" PRIu64
                      " iterations (raise it, "
                      "if they do end)",
                      budget->iterations);
}
