// Checks an upscaled frame against the CPU provider.
#ifndef TENON_EXAMPLES_REFERENCE_H
#define TENON_EXAMPLES_REFERENCE_H

#include <math.h>

#include "check.h"

// The largest difference, in 8-bit levels, between `upscaled` and what the CPU provider makes of
// `frame`. Both are RGBA, and `shape` is the model's input's.
static inline float difference_from_cpu(const char *model, const int64_t shape[4],
                                        const uint8_t *frame, const uint8_t *upscaled) {
    tenon_session *session = NULL;
    tenon_binding input = {0};
    tenon_binding output = {0};
    tenon_session_options options = {.size = sizeof options, .providers = "cpu"};
    check(tenon_session_create(model, &options, &session));
    check(tenon_tensor_create(TENON_FLOAT32, shape, 4, &input.tensor));
    float *planes = tenon_tensor_data(input.tensor);
    size_t pixels = tenon_tensor_count(input.tensor) / 3;
    for (size_t at = 0; at < 3 * pixels; at++) {
        uint8_t level = frame[at % pixels * 4 + at / pixels];
        planes[at] = (float)level / UINT8_MAX;
    }
    check(tenon_session_run(session, &input, 1, &output, 1));
    planes = tenon_tensor_data(output.tensor);
    pixels = tenon_tensor_count(output.tensor) / 3;
    float largest = 0;
    for (size_t at = 0; at < 3 * pixels; at++) {
        uint8_t level = upscaled[at % pixels * 4 + at / pixels];
        float expected = fminf(fmaxf(planes[at], 0), 1) * UINT8_MAX;
        largest = fmaxf(largest, fabsf(expected - (float)level));
    }
    tenon_tensor_release(input.tensor);
    tenon_tensor_release(output.tensor);
    tenon_session_release(session);
    return largest;
}

#endif
