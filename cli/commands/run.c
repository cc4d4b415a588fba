/* `tenon run`: runs a model once, and describes and writes its outputs. */
#include "commands.h"
#include "elements.h"
#include "failure.h"
#include "formats/labels.h"
#include "inputs.h"
#include "outputs.h"
#include "profile.h"
#include "session.h"
#include "system.h"
#include "terminal.h"

#include <math.h>
#include <stdlib.h>

enum { DEFAULT_TOP = 5 };

typedef struct Summary {
    double min; /* these three leave NaNs out, and are NaN if that leaves nothing */
    double max;
    double mean;
    size_t nans;
    Ranking ranking;
} Summary;

typedef struct Run {
    tenon_session *session;
    Placement placement;
    Strings labels;
    Tensors inputs;
    Tensors outputs;
    Summary *summaries;
    Strings paths;
    double load_ms;
    double run_ms;
} Run;

static bool is_strings(const tenon_tensor *output) {
    return tenon_tensor_kind(output) == TENON_TENSOR && tenon_tensor_type(output) == TENON_STRING;
}

static bool summarise(tenon_tensor *tensor, Summary *summary) {
    *summary = (Summary){.min = NAN, .max = NAN, .mean = NAN};
    if (tenon_tensor_kind(tensor) != TENON_TENSOR || is_strings(tensor)) {
        return true;
    }
    double *values = tensor_doubles(tensor);
    if (!values) {
        return false;
    }
    size_t count = tenon_tensor_count(tensor);
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        summary->min = fmin(summary->min, values[i]);
        summary->max = fmax(summary->max, values[i]);
        summary->nans += isnan(values[i]) ? 1 : 0;
        sum += isnan(values[i]) ? 0 : values[i];
    }
    summary->mean = count > summary->nans ? sum / (double)(count - summary->nans) : NAN;
    free(values);
    return true;
}

static bool summarise_outputs(Run *run, const Options *options) {
    size_t top = (size_t)number_or(options->top, DEFAULT_TOP);
    bool labels_fit = !options->labels;
    const char *classes = "";
    run->summaries = allocate_lasting(run->outputs.count, sizeof(Summary));
    for (size_t i = 0; i < run->outputs.count; i++) {
        tenon_tensor *tensor = run->outputs.items[i].tensor;
        Summary *summary = &run->summaries[i];
        bool is_keys = i > 0 && is_score_table(run->outputs.items[i - 1].tensor);
        if (!summarise(tensor, summary) ||
            (!is_keys && !labels_rank(run->labels, tensor, top, &summary->ranking))) {
            return false;
        }
        labels_fit = labels_fit || summary->ranking.width > 0;
        classes = join_few(classes, " or ", format("%zu", class_count(tensor)));
    }
    return labels_fit || fail("%s has %zu lines, but the model scores %s classes: give one label a "
                              "line, with no header or blank lines",
                              options->labels, run->labels.count, classes);
}

static bool execute(Run *run, const Options *options) {
    if (options->labels && !labels_read(options->labels, &run->labels)) {
        return false;
    }
    double start = now_ms();
    if (!session_open(options->operands.items[0], options, NULL, &run->session)) {
        return false;
    }
    run->load_ms = now_ms() - start;
    if (!inputs_read(run->session, options, &run->inputs) ||
        !inputs_require_all(run->session, run->inputs)) {
        return false;
    }
    start = now_ms();
    bool ok = session_run(run->session, run->inputs, &run->outputs);
    run->run_ms = now_ms() - start;
    placement_add(&run->placement, run->session);
    return ok && outputs_name(run->session, &run->outputs);
}

static void print_ranking(const Ranking *ranking) {
    const Guess *guess = ranking->guesses;
    for (size_t row = 0; row < ranking->rows; row++) {
        if (ranking->rows > 1) {
            say("  row %zu:", row);
        }
        for (size_t i = 0; i < ranking->width; i++, guess++) {
            say("  %6.2f%%  %s (class %zu)", 100 * guess->probability, guess->label, guess->index);
        }
    }
}

/* What an output is if it is no tensor, else NULL. */
static const char *kind_text(const tenon_tensor *output) {
    if (tenon_tensor_kind(output) == TENON_SEQUENCE) {
        return is_score_table(output) ? "maps" : "empty sequence";
    }
    return tenon_tensor_kind(output) == TENON_NOTHING ? "absent" : NULL;
}

static void print_tensor(const char *name, const tenon_tensor *tensor, const Summary *summary) {
    const char *contents = is_strings(tensor) ? strings_text(tensor)
                                              : format("min %g, max %g, mean %g", summary->min,
                                                       summary->max, summary->mean);
    say("%s: %s %s, %s%s", name, tenon_type_name(tenon_tensor_type(tensor)),
        tensor_shape_text(tensor), tenon_tensor_count(tensor) > 0 ? contents : "empty",
        summary->nans > 0 ? format(", %zu NaN", summary->nans) : "");
    print_ranking(&summary->ranking);
}

static void print_report(const Run *run) {
    for (size_t i = 0; i < run->outputs.count; i++) {
        tenon_binding output = run->outputs.items[i];
        if (is_score_table(output.tensor)) {
            score_table_print(output.name, output.tensor);
        } else if (kind_text(output.tensor)) {
            say("%s: %s", output.name, kind_text(output.tensor));
        } else {
            print_tensor(output.name, output.tensor, &run->summaries[i]);
        }
    }
    for (size_t i = 0; i < run->paths.count; i++) {
        if (run->paths.items[i]) {
            say("wrote %s", run->paths.items[i]);
        }
    }
    say("provider: %s", placement_text(&run->placement));
    say("time: %.1f ms to load, %.1f ms for the first run", run->load_ms, run->run_ms);
}

static void write_ranking(const Ranking *ranking) {
    const Guess *guess = ranking->guesses;
    Json *json = stdout_json();
    json_open_array(json, "top");
    for (size_t row = 0; row < ranking->rows; row++) {
        json_open_array(json, NULL);
        for (size_t i = 0; i < ranking->width; i++, guess++) {
            json_open_object(json, NULL);
            json_count(json, "class", guess->index);
            json_string(json, "label", guess->label);
            json_number(json, "probability", guess->probability);
            json_close_object(json);
        }
        json_close_array(json);
    }
    json_close_array(json);
}

static void write_output(const Run *run, size_t index) {
    const tenon_tensor *tensor = run->outputs.items[index].tensor;
    const Summary *summary = &run->summaries[index];
    Json *json = stdout_json();
    json_open_object(json, NULL);
    json_string(json, "name", run->outputs.items[index].name);
    json_string(json, "type",
                kind_text(tensor) ? kind_text(tensor) : tenon_type_name(tenon_tensor_type(tensor)));
    json_open_array(json, "shape");
    for (size_t axis = 0; axis < tenon_tensor_rank(tensor); axis++) {
        json_integer(json, NULL, tenon_tensor_shape(tensor)[axis]);
    }
    json_close_array(json);
    json_number(json, "min", summary->min);
    json_number(json, "max", summary->max);
    json_number(json, "mean", summary->mean);
    json_count(json, "nans", summary->nans);
    json_string(json, "path", index < run->paths.count ? run->paths.items[index] : NULL);
    if (is_strings(tensor)) {
        strings_json(tensor);
    } else if (is_score_table(tensor)) {
        score_table_json(tensor);
    } else if (summary->ranking.width > 0) {
        write_ranking(&summary->ranking);
    }
    json_close_object(json);
}

static void write_json(const Run *run) {
    Json *json = stdout_json();
    json_open_object(json, NULL);
    placement_json(&run->placement);
    json_number(json, "load_ms", run->load_ms);
    json_number(json, "run_ms", run->run_ms);
    json_open_array(json, "outputs");
    for (size_t i = 0; i < run->outputs.count; i++) {
        write_output(run, i);
    }
    json_close_array(json);
    json_close_object(json);
}

Verdict command_run(const Options *options) {
    Run run = {0};
    bool ok = execute(&run, options) && summarise_outputs(&run, options) &&
              outputs_write(run.outputs, options, &run.paths) &&
              profile_run(run.session, run.inputs, options);
    if (ok && options->json) {
        write_json(&run);
    } else if (ok) {
        print_report(&run);
    }
    tensors_release(&run.inputs);
    tensors_release(&run.outputs);
    placement_release(&run.placement);
    tenon_session_release(run.session);
    return ok ? VERDICT_GOOD : VERDICT_FAILED;
}
