// Which nodes the templates take, which template serves a kernel, and what they share.
#include "gpu/kernels/kernels.h"

#include "gpu/kernels/gemm.h"
#include "ir/build.h"

// Top-k counts, for each element, those that beat it.
enum { LONGEST_TOP_K = 1 << 18 };

// One thread couples all the classes of a row.
enum { MOST_COUPLED = 32 };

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
    if (node->primitive == PRIM_RECURRENCE &&
        recurrence_shared_bytes(node->shape.dims[3]) > hardware->shared_bytes) {
        return "its hidden state does not fit this device's workgroup memory";
    }
    if (node->primitive == PRIM_TREES && node->type == TENON_FLOAT64) {
        return "tree ensembles in float64 are not supported on a GPU";
    }
    if (node->primitive == PRIM_COUPLE && node->shape.dims[1] > MOST_COUPLED) {
        return "the probabilities of more than 32 classes are not supported on a GPU";
    }
    if (node->primitive == PRIM_TOP_K &&
        dim(node->inputs[0], __builtin_ctz(node->attributes.rows.axes)) > LONGEST_TOP_K) {
        return "sorting more than 262,144 elements in a row is not supported on a GPU";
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
    bool has_rows = kernel->primitive >= PRIM_REDUCE && kernel->primitive <= PRIM_NORMALISE;
    return has_rows ? rows_workspace(hardware, kernel, budget) : 0;
}

void translate_kernel(Job *job) {
    static void (*const translators[PRIMITIVE_COUNT])(Job *) = {
        [PRIM_MAP] = translate_map,         [PRIM_REDUCE] = translate_rows,
        [PRIM_SOFTMAX] = translate_rows,    [PRIM_NORMALISE] = translate_rows,
        [PRIM_SCAN] = translate_scan,       [PRIM_TOP_K] = translate_top_k,
        [PRIM_SCATTER] = translate_scatter, [PRIM_CONV] = translate_window,
        [PRIM_POOL] = translate_window,     [PRIM_RECURRENCE] = translate_recurrence,
        [PRIM_TREES] = translate_trees,     [PRIM_COUPLE] = translate_couple};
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
    Shader *shader = &job->shaders[job->count++];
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
