// What a session tells about its model, its nodes and its latest run.
#include "api/options.h"
#include "runtime/session.h"

tenon_context *tenon_session_context(const tenon_session *session, size_t index) {
    if (session && session->contexts.delegate && index-- == 0) {
        return session->contexts.delegate;
    }
    return session && index < (size_t)session->contexts.count ? session->contexts.items[index]
                                                              : NULL;
}

tenon_status tenon_session_get_model(const tenon_session *session, tenon_model_info *info) {
    REQUIRE(session && info);
    return sized_write(info, &session->model.onnx.info, sizeof session->model.onnx.info);
}

size_t tenon_session_input_count(const tenon_session *session) {
    return session ? (size_t)session->model.inputs.count : 0;
}

size_t tenon_session_output_count(const tenon_session *session) {
    return session ? (size_t)session->model.outputs.count : 0;
}

static Status describe_value(const char *name, const OnnxType *type, tenon_value_info *info) {
    tenon_value_info ours = {.name = name,
                             .type = type->type,
                             .rank = type->shape.rank,
                             .shape = type->shape.dims,
                             .dim_names = type->dim_names,
                             .is_sequence = type->is_sequence,
                             .is_optional = type->is_optional,
                             .key_type = type->key_type};
    return sized_write(info, &ours, sizeof ours);
}

static Status describe_port(const Port *port, tenon_value_info *info) {
    return describe_value(port->name, &port->type, info);
}

tenon_status tenon_session_get_input(const tenon_session *session, size_t index,
                                     tenon_value_info *info) {
    REQUIRE(info && index < tenon_session_input_count(session));
    return describe_port(&session->model.inputs.items[index], info);
}

tenon_status tenon_session_get_output(const tenon_session *session, size_t index,
                                      tenon_value_info *info) {
    REQUIRE(info && index < tenon_session_output_count(session));
    return describe_value(session->model.outputs.items[index].name,
                          session_output_type((Session *)session, (int)index), info);
}

size_t tenon_session_overridable_count(const tenon_session *session) {
    return session ? (size_t)session->model.overridable.count : 0;
}

tenon_status tenon_session_get_overridable(const tenon_session *session, size_t index,
                                           tenon_value_info *info) {
    REQUIRE(info && index < tenon_session_overridable_count(session));
    return describe_port(&session->model.overridable.items[index], info);
}

size_t tenon_session_node_count(const tenon_session *session) {
    return session ? (size_t)session->model.flat.numbered.count : 0;
}

static const char **output_names(Session *session, const OnnxNode *node) {
    const char **names = ARENA_NEW(&session->arena, const char *, node->output_count);
    for (int index = 0; names && index < node->output_count; index++) {
        int value = node->outputs[index];
        names[index] = value == NO_VALUE ? "" : session->model.onnx.values[value].name;
    }
    return names;
}

tenon_status tenon_session_get_node(tenon_session *session, size_t index, tenon_node_info *info) {
    REQUIRE(info && index < tenon_session_node_count(session));
    const FlatNode *node =
        &session->model.flat.nodes.items[session->model.flat.numbered.items[index]];
    mutex_lock(&session->mutex);
    const char ***names = &session->model.output_names[index];
    *names = *names ? *names : output_names(session, node->onnx);
    const Compiler *compiler = &session->compiler;
    const NodeReport *placed = &compiler->reports[index];
    if (!placed->place && compiler->layers.count) {
        int first = compiler->layers.firsts[node - session->model.flat.nodes.items];
        placed = &compiler->reports[session->model.flat.nodes.items[first].number];
    }
    const char *place = node->action == ACTION_LOWER ? placed->place : "host";
    const char *reason = placed->reason;
    tenon_node_info ours = {
        .name = node->onnx->name,
        .op_type = node->onnx->op_type,
        .outputs = *names,
        .output_count = node->is_step || node->is_nested ? 0 : (size_t)node->onnx->output_count,
        .place = node->is_used ? place : "unused",
        .reason = reason ? reason : ""};
    mutex_unlock(&session->mutex);
    return ours.outputs ? sized_write(info, &ours, sizeof ours) : fail_memory();
}

tenon_status tenon_session_get_stats(tenon_session *session, tenon_session_stats *stats) {
    REQUIRE(session && stats);
    mutex_lock(&session->mutex);
    tenon_session_stats ours = session->executor.stats;
    ours.weight_bytes = session->weights.bytes;
    ours.plans_made = session->cache.plans_made;
    mutex_unlock(&session->mutex);
    return sized_write(stats, &ours, sizeof ours);
}
