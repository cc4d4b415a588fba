// Which nodes WebGPU takes, and which template serves a kernel.
#include "providers/webgpu/kernels/kernels.h"

#include "gpu/kernels/gemm.h"

extern const char decode_attention_wgsl[];
extern const char rows_wgsl[];
extern const char gemv_wgsl[];

const Dialect wgsl_dialect = {&wgsl_language, rows_wgsl, gemv_wgsl, decode_attention_wgsl};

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

const char *wgsl_declines(const Hardware *hardware, const Node *node) {
    return node_has_float64(node) && !only_moves(node) ? "WebGPU has no float64 arithmetic"
                                                       : kernels_decline(hardware, node);
}

size_t wgsl_workspace(const Hardware *hardware, const Kernel *kernel, size_t budget) {
    if (kernel_has_rows(kernel)) {
        return rows_workspace(hardware, kernel, budget);
    }
    if (is_decode_attention(hardware, kernel)) {
        return decode_attention_workspace(hardware, kernel, budget);
    }
    return kernel_is_gemm(kernel) ? product_workspace(hardware, kernel, budget) : 0;
}

void wgsl_translate(Job *job) {
    if (kernel_is_gemv(job->kernel)) {
        translate_vector(job, job->kernel);
    } else if (kernel_is_gemm(job->kernel)) {
        translate_product(job);
    } else if (is_decode_attention(job->hardware, job->kernel)) {
        translate_decode_attention(job);
    } else if (job->kernel->primitive == PRIM_ATTENTION) {
        translate_attention(job);
    } else {
        translate_generic(job);
    }
}
