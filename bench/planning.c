/* Times the planning of new shapes, once a model's weights and kernels are on the device.
 *
 *   bench_planning MODEL PROVIDER NAME=SIZE[+]...
 *
 * A size with a plus grows by one with each plan. Other free dimensions are 1. */
#define _POSIX_C_SOURCE 200809L
#include <string.h>

#include "support.h"

enum { PLANS = 400, MAX_INPUTS = 512, FIRST_SIZE = 3 };

static int64_t size_of(const char *name, char *const *sizes, int turn) {
    size_t length = strlen(name);
    for (; *sizes; sizes++) {
        if (strncmp(*sizes, name, length) == 0 && (*sizes)[length] == '=') {
            char *end = NULL;
            int64_t size = strtoll(*sizes + length + 1, &end, 10);
            return *end == '+' ? size + turn : size;
        }
    }
    return 1;
}

static double plan_ms(tenon_session *session, char *const *sizes, int turn) {
    tenon_binding inputs[MAX_INPUTS] = {0};
    size_t count = 0;
    for (; count < tenon_session_input_count(session) && count < MAX_INPUTS; count++) {
        tenon_value_info info = {.size = sizeof info};
        int64_t shape[TENON_MAX_RANK];
        check(tenon_session_get_input(session, count, &info));
        for (int axis = 0; axis < info.rank; axis++) {
            shape[axis] = info.shape[axis] < 0 ? size_of(info.dim_names[axis], sizes, turn)
                                               : info.shape[axis];
        }
        check(tenon_tensor_wrap(info.type, shape, (size_t)info.rank, NULL, &inputs[count].tensor));
    }
    double start = now_ms();
    tenon_status status = tenon_session_prepare(session, inputs, count, NULL, NULL);
    double time = now_ms() - start;
    check(status == TENON_PENDING ? TENON_OK : status);
    while (count > 0) {
        tenon_tensor_release(inputs[--count].tensor);
    }
    return time;
}

int main(int count, char **arguments) {
    if (count <= FIRST_SIZE) {
        fprintf(stderr, "usage: bench_planning MODEL PROVIDER NAME=SIZE[+]...\n");
        return EXIT_FAILURE;
    }
    tenon_session_options options = {
        .size = sizeof options, .providers = arguments[2], .strict = true};
    tenon_session *session = NULL;
    check(tenon_session_create(arguments[1], &options, &session));
    double times[PLANS];
    for (int turn = 0; turn < PLANS; turn++) {
        times[turn] = plan_ms(session, arguments + FIRST_SIZE, turn);
    }
    qsort(times, PLANS, sizeof *times, ascending);
    tenon_session_stats stats = {.size = sizeof stats};
    check(tenon_session_get_stats(session, &stats));
    size_t nodes = tenon_session_node_count(session);
    printf("%zu nodes, %zu plans, median %.3f ms, %.3f ms per 1,000 nodes\n", nodes,
           (size_t)stats.plans_made, times[PLANS / 2], times[PLANS / 2] * 1e3 / (double)nodes);
    tenon_session_release(session);
    return EXIT_SUCCESS;
}
