// Which nodes WebGPU takes, and which template serves a kernel.
#include "providers/webgpu/kernels/kernels.h"

#include "gpu/kernels/gemm.h"

extern const char decode_attention_wgsl[];
extern const char map_wgsl[];
extern const char recurrence_wgsl[];
extern const char rows_wgsl[];
extern const char scan_wgsl[];
extern const char scatter_wgsl[];
extern const char top_k_wgsl[];
extern const char gemv_wgsl[];
extern const char window_wgsl[];

static void name_reduction(Shader *shader, Type type, Reduction reduction) {
    static const char *const identities[CLASS_COUNT][REDUCE_MAX + 1] = {
        [CLASS_F32] = {"0f", "1f", "infinity()", "from_bits(0xff800000)"},
        [CLASS_I32] = {"0i", "1i", "0x7fffffffi", "~0x7fffffffi"},
        [CLASS_U32] = {"0u", "1u", "~0u", "0u"},
        [CLASS_I64] = {"vec2u()", "vec2u(1, 0)", "vec2u(~0u, 0x7fffffff)", "vec2u(0, 0x80000000)"},
        [CLASS_U64] = {"vec2u()", "vec2u(1, 0)", "vec2u(~0u)", "vec2u()"}};
    static const char *const functions[] = {
        [REDUCE_SUM] = "add", [REDUCE_PRODUCT] = "mul", [REDUCE_MIN] = "min", [REDUCE_MAX] = "max"};
    static const char *const real_functions[] = {[REDUCE_SUM] = "add",
                                                 [REDUCE_PRODUCT] = "mul",
                                                 [REDUCE_MIN] = "least",
                                                 [REDUCE_MAX] = "greatest"};
    shader_text(shader, "CLASS", wgsl_class(type));
    shader_text(shader, "SCALAR", wgsl_scalar(type));
    if (reduction <= REDUCE_MAX) {
        bool is_real = type_class(type) == CLASS_F32;
        shader_text(shader, "COMBINE", (is_real ? real_functions : functions)[reduction]);
        shader_text(shader, "IDENTITY", identities[type_class(type)][reduction]);
    }
}

const Dialect wgsl_dialect = {.map = map_wgsl,
                              .scatter = scatter_wgsl,
                              .rows = rows_wgsl,
                              .scan = scan_wgsl,
                              .top_k = top_k_wgsl,
                              .window = window_wgsl,
                              .recurrence = recurrence_wgsl,
                              .vector = gemv_wgsl,
                              .lone_query = decode_attention_wgsl,
                              .name_reduction = name_reduction};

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
