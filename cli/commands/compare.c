/* `tenon compare`: runs a model on two providers, and names the first node at which they part. */
#include "commands.h"
#include "difference.h"
#include "failure.h"
#include "inputs.h"
#include "session.h"
#include "terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SIDES = 2 };

static const double DEFAULT_MAX_ERROR = 1e-4;
static const double DEFAULT_16_BIT_MAX_ERROR = 1e-2;

typedef struct Value {
    const char *name;
    size_t node; /* SIZE_MAX for an output that no node computes */
} Value;

typedef struct Comparison {
    const Options *options;
    tenon_session *sessions[SIDES]; /* of the model as it is */
    Placement placements[SIDES];
    Tensors inputs;
    size_t output_count;
    Value *values; /* the model's outputs, then what is computed on the way, in node order */
    Strings inner; /* the names of the latter */
} Comparison;

/* What one run on both sides shows. */
typedef struct Finding {
    const Value *value; /* the earliest on which they part; NULL if they agree */
    Difference difference;
    double largest_error;
    bool is_fused; /* they part only while `value` stays inside a fused kernel */
} Finding;

static bool judge(const Comparison *comparison, const Tensors *results, Finding *finding) {
    *finding = (Finding){0};
    for (size_t i = 0; i < results[0].count; i++) {
        tenon_tensor *expected = results[1].items[i].tensor;
        bool is_16_bit = type_is_16_bit_float(tenon_tensor_type(expected));
        double most = number_or(comparison->options->tolerance.max_error,
                                is_16_bit ? DEFAULT_16_BIT_MAX_ERROR : DEFAULT_MAX_ERROR);
        Tolerance tolerance = {.max_error = {true, most}};
        Difference difference;
        if (!difference_measure(results[0].items[i].tensor, expected, &tolerance, &difference)) {
            return false;
        }
        const Value *value = &comparison->values[i];
        finding->largest_error = fmax(finding->largest_error, difference.error);
        if (difference.mismatch && (!finding->value || value->node < finding->value->node)) {
            finding->value = value;
            finding->difference = difference;
        }
    }
    return true;
}

/* Runs both sides with the first `exposed` inner values as outputs too. */
static bool probe(const Comparison *comparison, size_t exposed, Finding *finding) {
    Tensors results[SIDES] = {0};
    bool ok = true;
    for (size_t side = 0; ok && side < SIDES; side++) {
        tenon_session_options base = {.contexts = comparison->placements[side].contexts,
                                      .context_count = 1,
                                      .extra_outputs = comparison->inner.items,
                                      .extra_output_count = exposed};
        const Options *options = comparison->options;
        tenon_session *session = NULL;
        ok = session_open(options->operands.items[0], options, &base, &session) &&
             session_run(session, comparison->inputs, &results[side]);
        tenon_session_release(session);
    }
    ok = ok && judge(comparison, results, finding);
    tensors_release(&results[0]);
    tensors_release(&results[1]);
    return ok;
}

static void add_value(Comparison *comparison, Value value, bool is_computed) {
    bool is_output = false;
    for (size_t i = 0; i < comparison->output_count; i++) {
        if (strcmp(comparison->values[i].name, value.name) == 0) {
            comparison->values[i].node = value.node;
            is_output = true;
        }
    }
    if (!is_output && is_computed && *value.name) {
        comparison->values[comparison->output_count + comparison->inner.count] = value;
        strings_add(&comparison->inner, value.name);
    }
}

/* What the host evaluates is the same on both sides, and is left out. */
static void list_values(Comparison *comparison) {
    tenon_session *session = comparison->sessions[0];
    const char *provider = context_info(tenon_session_context(session, 0)).provider;
    size_t capacity = comparison->output_count = tenon_session_output_count(session);
    for (size_t i = 0; i < tenon_session_node_count(session); i++) {
        capacity += session_node(session, i).output_count;
    }
    comparison->values = allocate_lasting(capacity, sizeof(Value));
    for (size_t i = 0; i < comparison->output_count; i++) {
        comparison->values[i] = (Value){session_output(session, i).name, SIZE_MAX};
    }
    for (size_t i = 0; i < tenon_session_node_count(session); i++) {
        tenon_node_info node = session_node(session, i);
        bool is_computed = node.place && strcmp(node.place, provider) == 0;
        for (size_t k = 0; k < node.output_count; k++) {
            add_value(comparison, (Value){node.outputs[k], i}, is_computed);
        }
    }
}

static bool compare_outputs(Comparison *comparison, Strings providers, Finding *finding) {
    const Options *options = comparison->options;
    Tensors results[SIDES] = {0};
    bool ok = true;
    for (size_t side = 0; ok && side < SIDES; side++) {
        tenon_session_options base = {.providers = providers.items[side]};
        ok = session_open(options->operands.items[0], options, &base, &comparison->sessions[side]);
    }
    ok = ok && inputs_read_or_invent(comparison->sessions[0], options, &comparison->inputs);
    for (size_t side = 0; ok && side < SIDES; side++) {
        ok = session_run(comparison->sessions[side], comparison->inputs, &results[side]);
        placement_add(&comparison->placements[side], comparison->sessions[side]);
    }
    if (ok) {
        list_values(comparison);
        ok = judge(comparison, results, finding);
    }
    tensors_release(&results[0]);
    tensors_release(&results[1]);
    return ok;
}

/* Exposing a value splits the kernel that it was fused into. The sides part with none exposed and
 * agree with all, so there is one whose exposure makes them agree: that kernel is at fault. */
static bool bisect(const Comparison *comparison, Finding *finding) {
    size_t parts_at = 0;
    size_t agrees_at = comparison->inner.count;
    while (agrees_at - parts_at > 1) {
        size_t middle = parts_at + (agrees_at - parts_at) / 2;
        Finding trial;
        if (!probe(comparison, middle, &trial)) {
            return false;
        }
        *(trial.value ? &parts_at : &agrees_at) = middle;
    }
    finding->value = &comparison->values[comparison->output_count + parts_at];
    finding->is_fused = true;
    return true;
}

/* Moves a finding on the outputs back to where it begins. */
static bool trace_back(const Comparison *comparison, Finding *finding) {
    if (comparison->inner.count == 0) {
        return true;
    }
    Finding exposed;
    if (!probe(comparison, comparison->inner.count, &exposed)) {
        return false;
    }
    if (!exposed.value) {
        return bisect(comparison, finding);
    }
    finding->value = exposed.value;
    finding->difference = exposed.difference;
    return true;
}

static const char *describe(const Finding *finding) {
    const char *subject = finding->is_fused ? "while it is fused, an output" : "it";
    return format("%s %s", subject, finding->difference.mismatch);
}

static void print_report(const Comparison *comparison, const Finding *finding) {
    say("compared %s with %s", placement_text(&comparison->placements[0]),
        placement_text(&comparison->placements[1]));
    say("the outputs %s: their largest relative error is %.3g", finding->value ? "differ" : "agree",
        finding->largest_error);
    if (!finding->value) {
        return;
    }
    const char *place = "";
    if (finding->value->node != SIZE_MAX) {
        tenon_node_info node = session_node(comparison->sessions[0], finding->value->node);
        place = format("node %zu \"%s\" (%s), ", finding->value->node, node.name, node.op_type);
    }
    say("they part at %svalue \"%s\": %s", place, finding->value->name, describe(finding));
}

static void write_parting(const Comparison *comparison, const Finding *finding) {
    Json *json = stdout_json();
    json_open_object(json, "first");
    if (finding->value->node != SIZE_MAX) {
        tenon_node_info node = session_node(comparison->sessions[0], finding->value->node);
        json_count(json, "node", finding->value->node);
        json_string(json, "name", node.name);
        json_string(json, "op_type", node.op_type);
    }
    json_string(json, "value", finding->value->name);
    json_number(json, "error", finding->difference.error);
    json_bool(json, "only_when_fused", finding->is_fused);
    json_string(json, "message", describe(finding));
    json_close_object(json);
}

static void write_json(const Comparison *comparison, const Finding *finding) {
    Json *json = stdout_json();
    json_open_object(json, NULL);
    json_open_array(json, "providers");
    for (size_t side = 0; side < SIDES; side++) {
        json_open_object(json, NULL);
        placement_json(&comparison->placements[side]);
        json_close_object(json);
    }
    json_close_array(json);
    json_bool(json, "agree", !finding->value);
    json_number(json, "error", finding->largest_error);
    if (finding->value) {
        write_parting(comparison, finding);
    }
    json_close_object(json);
}

Verdict command_compare(const Options *options) {
    Strings providers = strings_split(options->providers ? options->providers : "webgpu,cpu", ',');
    if (providers.count != SIDES || !*providers.items[0] || !*providers.items[1]) {
        record_failure("--providers needs two names here, such as webgpu,cpu");
        return VERDICT_MISUSED;
    }
    Comparison comparison = {.options = options};
    Finding finding = {0};
    bool ok = compare_outputs(&comparison, providers, &finding);
    if (ok && finding.value && !trace_back(&comparison, &finding)) {
        log_message(TENON_LOG_WARNING, "only the outputs could be compared: %s", failure_message());
    }
    if (ok && options->json) {
        write_json(&comparison, &finding);
    } else if (ok) {
        print_report(&comparison, &finding);
    }
    tensors_release(&comparison.inputs);
    for (size_t side = 0; side < SIDES; side++) {
        placement_release(&comparison.placements[side]);
        tenon_session_release(comparison.sessions[side]);
    }
    if (!ok) {
        return VERDICT_FAILED;
    }
    return finding.value ? VERDICT_BAD : VERDICT_GOOD;
}
