/* `tenon bench`: times a model from inputs in host memory to outputs in host memory. */
#include "commands.h"
#include "data_set.h"
#include "failure.h"
#include "inputs.h"
#include "profile.h"
#include "session.h"
#include "system.h"
#include "terminal.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_WARMUP = 2, DEFAULT_RUNS = 5, DEFAULT_SECONDS = 1 };

static const double BYTES_PER_MIB = 1024.0 * 1024.0;

typedef struct Bench {
    tenon_session *session;
    Placement placement;
    Tensors inputs;
    Tensors outputs;
    bool reuses_outputs;
    double load_ms;
    double first_ms;
    double *times_ms; /* ascending, once all are in */
    size_t runs;
    double error; /* NaN if nothing was expected */
    tenon_session_stats stats;
    tenon_context_info device;
} Bench;

static bool timed_run(Bench *bench, double *time_ms) {
    if (bench->reuses_outputs) {
        double start = now_ms();
        tenon_status status =
            tenon_session_run(bench->session, bench->inputs.items, bench->inputs.count,
                              bench->outputs.items, bench->outputs.count);
        *time_ms = now_ms() - start;
        if (status != TENON_ERROR_ARGUMENT) {
            return succeeded(status);
        }
        bench->reuses_outputs = false; /* an output's shape changes from run to run */
    }
    tensors_release(&bench->outputs);
    double start = now_ms();
    bool ok = session_run(bench->session, bench->inputs, &bench->outputs);
    *time_ms = now_ms() - start;
    return ok;
}

/* As an application that runs a model again and again would keep them: pinned, for CUDA. */
static bool move_near(const Bench *bench, Tensors tensors) {
    for (size_t i = 0; i < tensors.count; i++) {
        tenon_tensor **slot = &tensors.items[i].tensor;
        tenon_tensor *near = NULL;
        if (tenon_tensor_kind(*slot) != TENON_TENSOR || tenon_tensor_type(*slot) == TENON_STRING) {
            continue;
        }
        if (!succeeded(tenon_tensor_create_near(tenon_session_context(bench->session, 0),
                                                tenon_tensor_type(*slot), tenon_tensor_shape(*slot),
                                                tenon_tensor_rank(*slot), &near))) {
            return false;
        }
        bool is_read =
            succeeded(tenon_tensor_read(*slot, tenon_tensor_data(near), tenon_tensor_bytes(near)));
        tensor_replace(slot, near);
        if (!is_read) {
            return false;
        }
    }
    return true;
}

/* So that the error is that of the run to come, not of what an earlier one left behind. */
static void erase_outputs(const Bench *bench) {
    for (size_t i = 0; bench->reuses_outputs && i < bench->outputs.count; i++) {
        tenon_tensor *tensor = bench->outputs.items[i].tensor;
        if (tenon_tensor_bytes(tensor) > 0) {
            memset(tenon_tensor_data(tensor), 0, tenon_tensor_bytes(tensor));
        }
    }
}

static bool warm_up(Bench *bench, const Options *options) {
    bool ok = timed_run(bench, &bench->first_ms) && move_near(bench, bench->inputs) &&
              move_near(bench, bench->outputs);
    bench->reuses_outputs = true;
    for (size_t left = (size_t)number_or(options->warmup, DEFAULT_WARMUP); ok && left > 0; left--) {
        double ignored = 0;
        ok = timed_run(bench, &ignored);
    }
    return ok;
}

static int ascending(const void *left, const void *right) {
    double first = *(const double *)left;
    double second = *(const double *)right;
    return (first > second) - (first < second);
}

static bool time_runs(Bench *bench, const Options *options) {
    size_t least_runs = (size_t)number_or(options->runs, DEFAULT_RUNS);
    double seconds = number_or(options->seconds, options->runs.is_given ? 0 : DEFAULT_SECONDS);
    double deadline = now_ms() + seconds * 1e3;
    size_t capacity = 0;
    for (bool is_last = false; !is_last; bench->runs++) {
        if (bench->runs == capacity) {
            capacity = 2 * capacity + DEFAULT_RUNS;
            bench->times_ms = reallocate(bench->times_ms, capacity, sizeof(double));
        }
        is_last = bench->runs + 1 >= least_runs && now_ms() >= deadline;
        if (is_last) {
            erase_outputs(bench);
        }
        if (!timed_run(bench, &bench->times_ms[bench->runs])) {
            return false;
        }
    }
    qsort(bench->times_ms, bench->runs, sizeof(double), ascending);
    return true;
}

static double quantile_ms(const Bench *bench, double fraction) {
    double position = fraction * (double)(bench->runs - 1);
    double below = bench->times_ms[(size_t)floor(position)];
    double above = bench->times_ms[(size_t)ceil(position)];
    return below + (above - below) * (position - floor(position));
}

static bool measure_error(Bench *bench, const Options *options) {
    const char *data_set = inputs_data_set(options);
    if (!data_set || !path_exists(path_join(data_set, "output_0.pb"))) {
        return true;
    }
    Tensors expected = {0};
    Difference worst = {0};
    Tolerance any_error = {.max_error = {true, INFINITY}};
    bool ok = data_set_read(bench->session, data_set, "output", &expected) &&
              data_set_judge(bench->session, bench->outputs, expected, &any_error, &worst);
    tensors_release(&expected);
    if (worst.mismatch) {
        log_message(TENON_LOG_WARNING, "%s: %s", data_set, worst.mismatch);
    }
    bench->error = worst.error;
    return ok;
}

static bool measure(Bench *bench, const Options *options) {
    double start = now_ms();
    if (!session_open(options->operands.items[0], options, NULL, &bench->session)) {
        return false;
    }
    bench->load_ms = now_ms() - start;
    if (!inputs_read_or_invent(bench->session, options, &bench->inputs) ||
        !warm_up(bench, options) || !time_runs(bench, options)) {
        return false;
    }
    placement_add(&bench->placement, bench->session);
    bench->device = context_info(placement_main(&bench->placement));
    return succeeded(tenon_session_get_stats(bench->session, &bench->stats)) &&
           measure_error(bench, options);
}

static void write_json(const Bench *bench) {
    Json *json = stdout_json();
    json_open_object(json, NULL);
    placement_json(&bench->placement);
    json_number(json, "load_ms", bench->load_ms);
    json_number(json, "first_ms", bench->first_ms);
    json_number(json, "median_ms", quantile_ms(bench, 0.5));
    json_number(json, "p95_ms", quantile_ms(bench, 0.95));
    json_count(json, "runs", bench->runs);
    json_count(json, "dispatches", bench->stats.dispatches);
    json_count(json, "peak_device_bytes", bench->device.peak_device_bytes);
    json_count(json, "weight_bytes", bench->stats.weight_bytes);
    json_count(json, "scratch_bytes", bench->stats.scratch_bytes);
    json_count(json, "live_bytes", bench->stats.live_bytes);
    if (!isnan(bench->error)) {
        json_number(json, "error", bench->error);
    }
    json_close_object(json);
}

static double mebibytes(uint64_t bytes) {
    return (double)bytes / BYTES_PER_MIB;
}

static void print_report(const Bench *bench) {
    const tenon_session_stats *stats = &bench->stats;
    say("provider     %s", placement_text(&bench->placement));
    say("load         %.3f ms", bench->load_ms);
    say("first run    %.3f ms", bench->first_ms);
    say("median       %.3f ms over %zu runs", quantile_ms(bench, 0.5), bench->runs);
    say("p95          %.3f ms", quantile_ms(bench, 0.95));
    say("dispatches   %" PRIu64, stats->dispatches);
    say("memory       %.1f MiB of weights, %.1f of scratch for %.1f of live tensors",
        mebibytes(stats->weight_bytes), mebibytes(stats->scratch_bytes),
        mebibytes(stats->live_bytes));
    if (bench->device.peak_device_bytes > 0) {
        say("peak         %.1f MiB on the device", mebibytes(bench->device.peak_device_bytes));
    }
    if (!isnan(bench->error)) {
        say("error        %.3g (relative L2)", bench->error);
    }
}

Verdict command_bench(const Options *options) {
    Bench bench = {.error = NAN, .stats.size = sizeof bench.stats};
    bool ok = measure(&bench, options) && profile_run(bench.session, bench.inputs, options);
    if (ok && options->json) {
        write_json(&bench);
    } else if (ok) {
        print_report(&bench);
    }
    free(bench.times_ms);
    tensors_release(&bench.inputs);
    tensors_release(&bench.outputs);
    placement_release(&bench.placement);
    tenon_session_release(bench.session);
    return ok ? VERDICT_GOOD : VERDICT_FAILED;
}
