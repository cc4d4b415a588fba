/* Times an encoder that serves many shapes in rotation, over the same shapes each run again at
 * once.
 *
 *   bench_rotation MODEL PROVIDER SHAPES
 *
 * Every input must be int64 [batch, length]. The shapes have 1 to 50 tokens, in batches from 1 up.
 * A shape must give the same first output in both orders. */
#define _POSIX_C_SOURCE 200809L
#include <string.h>

#include "support.h"

enum { LENGTHS = 50, ROUNDS = 3, MAX_INPUTS = 8 };

/* Returns the time, and gives the first output. */
static double run_ms(tenon_session *session, int number, tenon_tensor **output) {
    const int64_t shape[] = {1 + number / LENGTHS, 1 + number % LENGTHS};
    tenon_tensor *ones = NULL;
    check(tenon_tensor_create(TENON_INT64, shape, 2, &ones));
    for (size_t at = 0; at < tenon_tensor_count(ones); at++) {
        ((int64_t *)tenon_tensor_data(ones))[at] = 1;
    }
    tenon_binding inputs[MAX_INPUTS] = {0};
    size_t count = tenon_session_input_count(session);
    require(count <= MAX_INPUTS, "the model has too many inputs");
    for (size_t at = 0; at < count; at++) {
        inputs[at].tensor = ones;
    }
    tenon_binding result = {0};
    double start = now_ms();
    check(tenon_session_run(session, inputs, count, &result, 1));
    double time = now_ms() - start;
    tenon_tensor_release(ones);
    *output = result.tensor;
    return time;
}

int main(int count, char **arguments) {
    if (count != 4) {
        fprintf(stderr, "usage: bench_rotation MODEL PROVIDER SHAPES\n");
        return EXIT_FAILURE;
    }
    int shapes = (int)strtol(arguments[3], NULL, 10);
    tenon_session_options options = {
        .size = sizeof options, .providers = arguments[2], .strict = true};
    tenon_session *session = NULL;
    check(tenon_session_create(arguments[1], &options, &session));
    double totals[2] = {0}; /* in rotation, and repeated */
    for (int round = 0; round <= ROUNDS; round++) {
        for (int number = 0; number < shapes; number++) {
            tenon_tensor *outputs[2];
            for (int order = 0; order < 2; order++) {
                double time = run_ms(session, number, &outputs[order]);
                totals[order] += round > 0 ? time : 0;
            }
            require(memcmp(tenon_tensor_data(outputs[0]), tenon_tensor_data(outputs[1]),
                           tenon_tensor_bytes(outputs[0])) == 0,
                    "two runs of one shape differ");
            tenon_tensor_release(outputs[0]);
            tenon_tensor_release(outputs[1]);
        }
    }
    tenon_session_stats stats = {.size = sizeof stats};
    check(tenon_session_get_stats(session, &stats));
    printf("%d shapes, %zu plans, %.3f ms in rotation, %.3f ms repeated, ratio %.3f\n", shapes,
           (size_t)stats.plans_made, totals[0] / ROUNDS / shapes, totals[1] / ROUNDS / shapes,
           totals[0] / totals[1]);
    tenon_session_release(session);
    return EXIT_SUCCESS;
}
