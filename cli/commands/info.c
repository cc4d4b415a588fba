/* `tenon info`: a model's inputs and outputs, and where each node runs and why; or a dump. */
#include "commands.h"
#include "failure.h"
#include "inputs.h"
#include "session.h"
#include "terminal.h"

#include <string.h>

typedef tenon_value_info (*ValueGetter)(const tenon_session *session, size_t index);

/* Planning alone places most models. One whose plan depends on its data has to run. */
static bool place_nodes(tenon_session *session, const Options *options) {
    Tensors inputs = {0};
    Tensors outputs = {0};
    bool ok = inputs_read(session, options, &inputs);
    bool is_made_up = ok && !inputs_require_all(session, inputs);
    ok = ok && inputs_invent_shapes(session, options, inputs);
    if (ok) {
        tenon_status status =
            tenon_session_prepare(session, inputs.items, inputs.count, NULL, NULL);
        if (status == TENON_PENDING || status == TENON_ERROR_ARGUMENT) {
            ok = inputs_invent_values(options, inputs) && session_run(session, inputs, &outputs);
        } else {
            ok = succeeded(status);
        }
        if (!ok && is_made_up && status != TENON_ERROR_UNSUPPORTED) {
            record_failure("%s (with made-up inputs: try --dim or --input)", failure_message());
        }
    }
    tensors_release(&inputs);
    tensors_release(&outputs);
    return ok;
}

static const char *place_of(const tenon_node_info *node) {
    return node->place ? node->place : "unreached";
}

/* The nodes of each place, in the order in which the places first appear. */
typedef struct Tally {
    Strings places;
    size_t *counts;
} Tally;

static Tally tally_places(tenon_session *session) {
    size_t node_count = tenon_session_node_count(session);
    Tally tally = {.counts = allocate_lasting(node_count, sizeof(size_t))};
    for (size_t i = 0; i < node_count; i++) {
        tenon_node_info node = session_node(session, i);
        size_t index = 0;
        while (index < tally.places.count &&
               strcmp(tally.places.items[index], place_of(&node)) != 0) {
            index++;
        }
        if (index == tally.places.count) {
            strings_add(&tally.places, place_of(&node));
        }
        tally.counts[index]++;
    }
    return tally;
}

static void print_values(const char *kind, const tenon_session *session, ValueGetter get,
                         size_t count) {
    for (size_t i = 0; i < count; i++) {
        tenon_value_info value = get(session, i);
        say("%-9s %s: %s", kind, value.name, value_text(&value));
    }
}

static void print_nodes(tenon_session *session, const Placement *placement) {
    Tally tally = tally_places(session);
    const char *summary = "";
    for (size_t i = 0; i < tally.places.count; i++) {
        summary = join(summary, ", ", format("%s %zu", tally.places.items[i], tally.counts[i]));
    }
    say("provider  %s", placement_text(placement));
    say("nodes     %zu (%s)", tenon_session_node_count(session), summary);
    putchar('\n');
    for (size_t i = 0; i < tenon_session_node_count(session); i++) {
        tenon_node_info node = session_node(session, i);
        const char *name = *node.name || node.output_count == 0 ? node.name : node.outputs[0];
        say("%6zu  %-9s %-22s %s%s", i, place_of(&node), node.op_type, name,
            *node.reason ? format("  (%s)", node.reason) : "");
    }
}

/* A dimension is its size, else its name, else null. */
static void write_shape(const tenon_value_info *value) {
    Json *json = stdout_json();
    if (value->rank < 0) {
        json_string(json, "shape", NULL);
        return;
    }
    json_open_array(json, "shape");
    for (int axis = 0; axis < value->rank; axis++) {
        if (value->shape[axis] >= 0) {
            json_integer(json, NULL, value->shape[axis]);
        } else {
            json_string(json, NULL, *value->dim_names[axis] ? value->dim_names[axis] : NULL);
        }
    }
    json_close_array(json);
}

static void write_values(const char *key, const tenon_session *session, ValueGetter get,
                         size_t count) {
    Json *json = stdout_json();
    json_open_array(json, key);
    for (size_t i = 0; i < count; i++) {
        tenon_value_info value = get(session, i);
        json_open_object(json, NULL);
        json_string(json, "name", value.name);
        json_string(json, "type", tenon_type_name(value.type));
        if (value.key_type) {
            json_string(json, "key_type", tenon_type_name((tenon_type)value.key_type));
        }
        write_shape(&value);
        json_bool(json, "sequence", value.is_sequence);
        json_bool(json, "optional", value.is_optional);
        json_close_object(json);
    }
    json_close_array(json);
}

static void write_json(tenon_session *session, const Placement *placement) {
    Json *json = stdout_json();
    json_open_object(json, NULL);
    placement_json(placement);
    write_values("inputs", session, session_input, tenon_session_input_count(session));
    write_values("overridable", session, session_overridable,
                 tenon_session_overridable_count(session));
    write_values("outputs", session, session_output, tenon_session_output_count(session));
    Tally tally = tally_places(session);
    json_open_object(json, "places");
    for (size_t i = 0; i < tally.places.count; i++) {
        json_count(json, tally.places.items[i], tally.counts[i]);
    }
    json_close_object(json);
    json_open_array(json, "nodes");
    for (size_t i = 0; i < tenon_session_node_count(session); i++) {
        tenon_node_info node = session_node(session, i);
        json_open_object(json, NULL);
        json_string(json, "name", node.name);
        json_string(json, "op_type", node.op_type);
        json_string(json, "place", place_of(&node));
        json_string(json, "reason", node.reason);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
}

static void print_dump_line(void *user, const char *line) {
    (void)user;
    print_line(stdout, line);
}

static bool dump_stage(tenon_session *session, const Options *options) {
    return succeeded(tenon_session_set_dump(session, options->dump_stage, print_dump_line, NULL)) &&
           place_nodes(session, options);
}

static bool describe(tenon_session *session, const Options *options) {
    if (!options->json) { /* first, since they tell what to pass if planning fails */
        print_values("input", session, session_input, tenon_session_input_count(session));
        print_values("override", session, session_overridable,
                     tenon_session_overridable_count(session));
        print_values("output", session, session_output, tenon_session_output_count(session));
    }
    bool ok = place_nodes(session, options);
    Placement placement = {0};
    placement_add(&placement, session);
    if (ok && options->json) {
        write_json(session, &placement);
    } else if (ok) {
        print_nodes(session, &placement);
    }
    placement_release(&placement);
    return ok;
}

Verdict command_info(const Options *options) {
    tenon_session *session = NULL;
    if (!session_open(options->operands.items[0], options, NULL, &session)) {
        return VERDICT_FAILED;
    }
    bool ok = options->dump_stage ? dump_stage(session, options) : describe(session, options);
    tenon_session_release(session);
    return ok ? VERDICT_GOOD : VERDICT_FAILED;
}
