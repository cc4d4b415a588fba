// Which nodes WebGPU takes, and its own templates.
#include "providers/webgpu/kernels/kernels.h"

extern const char decode_attention_wgsl[];
extern const char rows_wgsl[];
extern const char gemv_wgsl[];

const Dialect wgsl_dialect = {.language = &wgsl_language,
                              .translate_gemm = translate_gemm,
                              .translate_attention = translate_attention,
                              .rows = rows_wgsl,
                              .gemv = gemv_wgsl,
                              .decode_attention = decode_attention_wgsl};

static bool only_moves(const Node *node) {
    switch (node->primitive) {
    case PRIM_MAP:
        return node->attributes.function == MAP_WHERE || node->attributes.function == MAP_BITCAST;
    case PRIM_SCATTER:
        return node->attributes.scatter.reduction == REDUCE_LAST;
    default:
        return !node_is_anchor(node);
    }
}

const char *web_declines(const Device *device, const Node *node) {
    if (node->primitive == PRIM_TAKE &&
        node->input_count + node_checks(node) > device->limits.operands) {
        return "it has more index tensors than one kernel can bind on this device";
    }
    return node_has_float64(node) && !only_moves(node)
               ? "WebGPU has no float64 arithmetic"
               : kernels_decline(&shader_device(device)->hardware, node);
}
