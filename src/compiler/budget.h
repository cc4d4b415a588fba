// The adjustable limits of a session: how much memory and how many iterations a model may ask for.
#ifndef TENON_COMPILER_BUDGET_H
#define TENON_COMPILER_BUDGET_H

#include "onnx/model.h"

typedef struct Budget {
    uint64_t run_bytes;  // of a run's tensors at once
    uint64_t plan_bytes; // of the weights' forms, and of what planning computes
    uint64_t iterations; // of all of a run's loops
} Budget;

Budget budget_make(const tenon_session_options *options, const OnnxModel *model);

// Each fails, naming the option to raise, if it is given more than the budget allows.
Status budget_check_run(const Budget *budget, uint64_t bytes);
Status budget_check_weights(const Budget *budget, uint64_t bytes);
Status budget_check_iterations(const Budget *budget, uint64_t iterations);

#endif
