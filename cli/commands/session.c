/* Opens and runs sessions, and tells which providers they used. */
#include "session.h"

#include "failure.h"
#include "system.h"
#include "terminal.h"

#include <string.h>

tenon_context_options context_options(const Options *options) {
    return (tenon_context_options){.size = sizeof(tenon_context_options),
                                   .threads = (int)number_or(options->threads, 0),
                                   .settings = *options->settings ? options->settings : NULL};
}

bool session_open(const char *operand, const Options *options, const tenon_session_options *base,
                  tenon_session **session) {
    tenon_context_options context = context_options(options);
    tenon_session_options wanted = base ? *base : (tenon_session_options){0};
    wanted.size = sizeof wanted;
    wanted.context_options = &context;
    wanted.strict = options->strict;
    wanted.memory_limit = options->memory_limit;
    wanted.loop_limit = options->loop_limit;
    wanted.assumed_opset = (int)options->assumed_opset.value;
    wanted.precision = options->rounds_to_float16 ? TENON_FLOAT16 : TENON_FLOAT32;
    wanted.dims = options->dims.items;
    wanted.dim_count = options->dims.count;
    if (!wanted.providers && wanted.context_count == 0) {
        wanted.providers = options->providers;
    }
    const char *path = is_folder(operand) ? path_join(operand, "model.onnx") : operand;
    return succeeded(tenon_session_create(path, &wanted, session));
}

tenon_value_info session_input(const tenon_session *session, size_t index) {
    tenon_value_info info = {.size = sizeof info};
    tenon_session_get_input(session, index, &info);
    return info;
}

tenon_value_info session_output(const tenon_session *session, size_t index) {
    tenon_value_info info = {.size = sizeof info};
    tenon_session_get_output(session, index, &info);
    return info;
}

tenon_value_info session_overridable(const tenon_session *session, size_t index) {
    tenon_value_info info = {.size = sizeof info};
    tenon_session_get_overridable(session, index, &info);
    return info;
}

tenon_node_info session_node(tenon_session *session, size_t index) {
    tenon_node_info info = {.size = sizeof info};
    tenon_session_get_node(session, index, &info);
    return info;
}

tenon_context_info context_info(tenon_context *context) {
    tenon_context_info info = {.size = sizeof info};
    tenon_context_get_info(context, &info);
    return info;
}

bool session_run(tenon_session *session, Tensors inputs, Tensors *outputs) {
    tensors_release(outputs);
    *outputs = tensors_create(tenon_session_output_count(session));
    return succeeded(
        tenon_session_run(session, inputs.items, inputs.count, outputs->items, outputs->count));
}

static bool has_node_on(tenon_session *session, const char *provider) {
    for (size_t i = 0; i < tenon_session_node_count(session); i++) {
        const char *place = session_node(session, i).place;
        if (place && strcmp(place, provider) == 0) {
            return true;
        }
    }
    return false;
}

void placement_add(Placement *placement, tenon_session *session) {
    for (size_t i = 0; i < MAX_CONTEXTS && tenon_session_context(session, i); i++) {
        tenon_context *context = tenon_session_context(session, i);
        if (i == placement->count) {
            tenon_context_retain(context);
            placement->contexts[placement->count++] = context;
        }
        if (has_node_on(session, context_info(context).provider)) {
            placement->is_used[i] = true;
        }
    }
}

void placement_release(Placement *placement) {
    for (size_t i = 0; i < placement->count; i++) {
        tenon_context_release(placement->contexts[i]);
    }
    *placement = (Placement){0};
}

tenon_context *placement_main(const Placement *placement) {
    for (size_t i = 0; i < placement->count; i++) {
        if (placement->is_used[i]) {
            return placement->contexts[i];
        }
    }
    return placement->contexts[0];
}

static bool is_listed(const Placement *placement, size_t index) {
    return placement->is_used[index] || placement->contexts[index] == placement_main(placement);
}

const char *placement_text(const Placement *placement) {
    const char *text = "";
    for (size_t i = 0; i < placement->count; i++) {
        if (is_listed(placement, i)) {
            tenon_context_info info = context_info(placement->contexts[i]);
            text = join(text, ", then ", format("%s on %s", info.provider, info.device));
        }
    }
    return text;
}

void placement_json(const Placement *placement) {
    const char *names = "";
    for (size_t i = 0; i < placement->count; i++) {
        if (is_listed(placement, i)) {
            names = join(names, ",", context_info(placement->contexts[i]).provider);
        }
    }
    tenon_context *first = placement_main(placement);
    Json *json = stdout_json();
    json_string(json, "provider", first ? names : NULL);
    json_string(json, "device", first ? context_info(first).device : NULL);
}
