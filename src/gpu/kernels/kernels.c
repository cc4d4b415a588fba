// Which nodes the templates take, which template serves a kernel, and what they share.
#include "gpu/kernels/kernels.h"

#include "gpu/kernels/gemm.h"
#include "gpu/kernels/sort.h"
#include "ir/build.h"

extern const char workspace_wgsl[];

// One thread couples all the classes of a row.
enum { MOST_COUPLED = 32 };

static bool can_sort(const Hardware *hardware, const Node *node) {
    if (node->primitive == PRIM_SUPPRESS) {
        int64_t boxes = dim(node->inputs[SUPPRESS_BOXES], 1);
        return sort_fits(hardware, TENON_FLOAT32, boxes, boxes);
    }
    if (node->primitive != PRIM_TOP_K) {
        return true;
    }
    int axis = __builtin_ctz(node->attributes.rows.axes);
    return sort_fits(hardware, node->inputs[0]->type, dim(node->inputs[0], axis),
                     node->shape.dims[axis]);
}

const char *kernels_decline(const Hardware *hardware, const Node *node) {
    int64_t count = node->count;
    for (int index = 0; index < node->input_count; index++) {
        // From the matmul on, no coordinate counts through the whole of a broadcast input.
        count = max_i64(count, node->primitive < PRIM_MATMUL ? node->inputs[index]->count : 0);
    }
    if (node_is_gemm(node) && type_bits(node->type) > 32) {
        return "matrix products of 64-bit types are not supported on a GPU";
    }
    if (node->primitive != PRIM_VIEW && count > INT32_MAX) {
        return "its kernels cannot count 2^31 elements or more";
    }
    if (node->primitive == PRIM_TREES && node->type == TENON_FLOAT64) {
        return "tree ensembles in float64 are not supported on a GPU";
    }
    if (node->primitive == PRIM_COUPLE && node->shape.dims[1] > MOST_COUPLED) {
        return "the probabilities of more than 32 classes are not supported on a GPU";
    }
    if (!can_sort(hardware, node)) {
        return "the row that it sorts is too long for this device's buffers";
    }
    return NULL;
}

bool node_has_float64(const Node *node) {
    bool has_one = node->type == TENON_FLOAT64;
    for (int index = 0; index < node->input_count; index++) {
        has_one = has_one || node->inputs[index]->type == TENON_FLOAT64;
    }
    return has_one;
}

bool conv_is_depthwise(const Window *window, int64_t channels) {
    return window->groups > 1 && window->groups == channels;
}

bool kernel_is_gemm(const Kernel *kernel) {
    return kernel->primitive == PRIM_MATMUL ||
           (kernel->primitive == PRIM_CONV &&
            !conv_is_depthwise(&kernel->attributes.window, kernel->inputs[0].view.shape.dims[1]));
}

size_t kernel_workspace(const Hardware *hardware, const Kernel *kernel, size_t budget) {
    if (is_decode_attention(hardware, kernel)) {
        return decode_attention_workspace(hardware, kernel, budget);
    }
    switch (kernel->primitive) {
    case PRIM_REDUCE:
    case PRIM_SOFTMAX:
    case PRIM_NORMALISE:
        return rows_workspace(hardware, kernel, budget);
    case PRIM_SCAN:
        return scan_workspace(hardware, kernel, budget);
    case PRIM_TOP_K:
        return top_k_workspace(hardware, kernel);
    case PRIM_SUPPRESS:
        return suppress_workspace(hardware, kernel);
    case PRIM_RECURRENCE:
        return recurrence_workspace(kernel);
    default:
        return 0;
    }
}

void translate_kernel(Job *job) {
    static void (*const translators[PRIMITIVE_COUNT])(Job *) = {
        [PRIM_MAP] = translate_map,           [PRIM_REDUCE] = translate_rows,
        [PRIM_SOFTMAX] = translate_rows,      [PRIM_NORMALISE] = translate_rows,
        [PRIM_SCAN] = translate_scan,         [PRIM_TOP_K] = translate_top_k,
        [PRIM_SCATTER] = translate_scatter,   [PRIM_CONV] = translate_window,
        [PRIM_POOL] = translate_window,       [PRIM_RECURRENCE] = translate_recurrence,
        [PRIM_TREES] = translate_trees,       [PRIM_COUPLE] = translate_couple,
        [PRIM_SUPPRESS] = translate_suppress, [PRIM_GROUPED_MATMUL] = translate_gemv};
    const Kernel *kernel = job->kernel;
    if (kernel_is_gemv(kernel)) {
        translate_gemv(job);
    } else if (kernel_is_gemm(kernel)) {
        job->hardware->dialect->translate_gemm(job);
    } else if (is_decode_attention(job->hardware, kernel)) {
        translate_decode_attention(job);
    } else if (kernel->primitive == PRIM_ATTENTION) {
        job->hardware->dialect->translate_attention(job);
    } else {
        translators[kernel->primitive](job);
    }
}

// ---- For the families

Shader *job_launch(Job *job, const char *name, const char *source) {
    Shader *shader = job->next_shader(job);
    shader_begin(shader, job->schedule, job->kernel, name, source);
    return shader;
}

void shader_class(const Job *job, Shader *shader, Type type) {
    const ClassNames *names = class_names(job->hardware->dialect->language, type);
    shader_text(shader, "CLASS", names->prefix);
    shader_text(shader, "SCALAR", names->scalar);
}

void shader_combiner(const Job *job, Shader *shader, const char *function, const char *identity,
                     Type type, Reduction reduction) {
    // For integers, and for floats, whose reductions start from an infinity.
    static const char *const functions[][2] = {[REDUCE_SUM] = {"add", "add"},
                                               [REDUCE_PRODUCT] = {"mul", "mul"},
                                               [REDUCE_MIN] = {"min", "least"},
                                               [REDUCE_MAX] = {"max", "greatest"}};
    const ClassNames *names = class_names(job->hardware->dialect->language, type);
    shader_text(shader, function, functions[reduction][type_is_float(type)]);
    shader_text(shader, identity, names->identities[reduction]);
}

void shader_reduction(const Job *job, Shader *shader, Type type, Reduction reduction) {
    shader_class(job, shader, type);
    if (reduction <= REDUCE_MAX) {
        shader_combiner(job, shader, "COMBINE", "IDENTITY", type, reduction);
    }
}

void shader_thread_groups(Shader *shader, int group_size, bool is_across) {
    int thread_groups = shader->threads / group_size;
    shader_constant(shader, "GROUP_SIZE", group_size);
    shader_constant(shader, "GROUPS", thread_groups);
    shader_constant(shader, "MEMBER_STEP", is_across ? thread_groups : 1);
    shader_constant(shader, "GROUP_STEP", is_across ? 1 : group_size);
}

Operand workspace_operand(Type type, Shape shape) {
    return (Operand){WORKSPACE, type, view_dense(&shape), false};
}

void shader_workspace_words(Shader *shader) {
    Operand words = workspace_operand(TENON_UINT32,
                                      SHAPE((int64_t)shader->kernel->workspace.bytes / WORD_BYTES));
    Walk walk = walk_plain(1, 1);
    shader_modified(shader, "workspace", &words, &walk);
    shader_preface(shader, workspace_wgsl);
}

Walk walk_plain(int rank, int lanes) {
    Walk walk = {.lanes = lanes};
    for (int axis = 0; axis < rank; axis++) {
        walk_add(&walk, COORDINATES - rank + axis, axis);
    }
    return walk;
}

void walk_add_ordered(Walk *walk, int coordinate, const View *view, Axes axes) {
    int order[MAX_RANK];
    view_order(view, order);
    for (int at = 0; at < view->shape.rank; at++) {
        if (axes & axis_bit(order[at])) {
            walk_add(walk, coordinate, order[at]);
        }
    }
}
