/* `tenon test`: runs ONNX test directories and checks their outputs. */
#include "commands.h"
#include "data_set.h"
#include "failure.h"
#include "session.h"
#include "system.h"
#include "terminal.h"

#include <math.h>
#include <string.h>

typedef enum Outcome {
    OUTCOME_PASSED,
    OUTCOME_REFUSED, /* the library returned an error */
    OUTCOME_WRONG,   /* an output is not what was expected */
    OUTCOME_INVALID  /* the directory lacks a file or has one too many */
} Outcome;

static const char *const OUTCOME_NAMES[] = {"passed", "refused", "wrong", "invalid"};

/* Unless a function here returns OUTCOME_PASSED, failure_message() says why. `error` grows to the
 * largest relative error seen. */
static Outcome test_data_set(tenon_session *session, const char *path, const Tolerance *tolerance,
                             double *error) {
    if (!data_set_check(session, path, "input") || !data_set_check(session, path, "output")) {
        return OUTCOME_INVALID;
    }
    Tensors inputs = {0};
    Tensors outputs = {0};
    Tensors expected = {0};
    Difference worst = {0};
    bool ok = data_set_read(session, path, "input", &inputs) &&
              session_run(session, inputs, &outputs) &&
              data_set_read(session, path, "output", &expected) &&
              data_set_judge(session, outputs, expected, tolerance, &worst);
    tensors_release(&inputs);
    tensors_release(&outputs);
    tensors_release(&expected);
    if (!ok) {
        return OUTCOME_REFUSED;
    }
    *error = fmax(*error, worst.error);
    if (worst.mismatch) {
        record_failure("%s: %s", path, worst.mismatch);
        return OUTCOME_WRONG;
    }
    return OUTCOME_PASSED;
}

/* The first session's contexts serve all later ones, so each device is opened once. */
static Outcome test_directory(const char *directory, const Options *options, Placement *placement,
                              double *error) {
    Strings data_sets = {0};
    if (!data_sets_list(directory, &data_sets)) {
        return OUTCOME_INVALID;
    }
    tenon_session_options base = {.contexts = placement->count ? placement->contexts : NULL,
                                  .context_count = placement->count};
    tenon_session *session = NULL;
    if (!session_open(directory, options, &base, &session)) {
        return OUTCOME_REFUSED;
    }
    Outcome outcome = OUTCOME_PASSED;
    for (size_t i = 0; outcome == OUTCOME_PASSED && i < data_sets.count; i++) {
        const char *path = path_join(directory, data_sets.items[i]);
        outcome = test_data_set(session, path, &options->tolerance, error);
        placement_add(placement, session);
    }
    tenon_session_release(session);
    return outcome;
}

/* The failure's message, less the directory that it starts with. */
static const char *message_within(const char *directory) {
    const char *prefix = path_join(directory, "");
    const char *message = failure_message();
    return strncmp(message, prefix, strlen(prefix)) == 0 ? message + strlen(prefix) : message;
}

static void report_directory(const char *directory, Outcome outcome, double error, bool as_json) {
    const char *message = outcome == OUTCOME_PASSED ? "" : message_within(directory);
    Json *json = stdout_json();
    if (as_json) {
        json_open_object(json, NULL);
        json_string(json, "name", directory);
        json_bool(json, "passed", outcome == OUTCOME_PASSED);
        json_string(json, "outcome", OUTCOME_NAMES[outcome]);
        json_string(json, "message", message);
        json_number(json, "error", error);
        json_close_object(json);
    } else if (outcome != OUTCOME_PASSED) {
        say("FAIL %s: %s: %s", directory, OUTCOME_NAMES[outcome], message);
    }
}

Verdict command_test(const Options *options) {
    Json *json = stdout_json();
    if (options->json) {
        json_open_object(json, NULL);
        json_open_array(json, "results");
    }
    Placement placement = {0};
    size_t passed = 0;
    for (size_t i = 0; i < options->operands.count; i++) {
        const char *directory = options->operands.items[i];
        log_message(TENON_LOG_INFO, "testing %s", directory);
        double error = NAN;
        Outcome outcome = test_directory(directory, options, &placement, &error);
        report_directory(directory, outcome, error, options->json);
        passed += outcome == OUTCOME_PASSED;
    }
    size_t failures = options->operands.count - passed;
    if (options->json) {
        json_close_array(json);
        placement_json(&placement);
        json_count(json, "passed", passed);
        json_count(json, "failed", failures);
        json_close_object(json);
    } else {
        if (placement.count > 0) { /* on stderr, since scripts read a line per failure */
            print_line(stderr, format("provider: %s", placement_text(&placement)));
        }
        say("%zu passed, %zu failed", passed, failures);
    }
    placement_release(&placement);
    return failures == 0 ? VERDICT_GOOD : VERDICT_BAD;
}
