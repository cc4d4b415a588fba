// Finds the matrices of a matmul or a convolution.
#include "gpu/kernels/gemm.h"

#include <string.h>

enum { FIRST_SPATIAL = 2 };

Kernel with_k_first(const Hardware *hardware, const Kernel *kernel,
                    Operand room[MAX_KERNEL_INPUTS]) {
    Kernel viewed = *kernel;
    if (hardware->dialect->is_k_last && kernel->kind == GEMM_PACKED) {
        int rank = kernel->inputs[1].view.shape.rank;
        int order[MAX_RANK] = {0};
        for (int axis = 0; axis < rank; axis++) {
            order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
        }
        viewed.inputs = memcpy(room, kernel->inputs, (size_t)kernel->input_count * sizeof *room);
        for (int at = 1; at <= kernel->anchor_count; at++) {
            viewed.inputs[at].view = view_permuted(&kernel->inputs[at].view, order);
        }
    }
    return viewed;
}

// Batch axes along which the right matrix stays the same become more rows.
static Gemm describe_matmul(const Kernel *kernel) {
    const Shape *domain = &kernel->epilogue.domain;
    int last = domain->rank - 1;
    Gemm gemm = {.left = kernel->inputs[0], .quant_bits = kernel->blocks.bits};
    if (kernel->kind != GEMM_BLOCK_QUANTISED) {
        gemm.right = kernel->inputs[1];
    }
    for (int axis = 0; axis < last; axis++) {
        bool is_row = axis == last - 1 || gemm.right.view.strides[axis] == 0;
        walk_add(&gemm.result_walk, is_row ? Y : X, axis);
        if (!is_row) {
            walk_add(&gemm.right_walk, X, axis);
        }
    }
    walk_add(&gemm.result_walk, Z, last);
    walk_add(&gemm.right_walk, Y, last - 1);
    walk_add(&gemm.right_walk, Z, last);
    gemm.left_walk = gemm.result_walk;
    gemm.channels = gemm.left.view.shape.dims[last];
    gemm.left_step = gemm.left.view.strides[last];
    gemm.sizes = (Sizes){walk_extent(&gemm.result_walk, X, domain),
                         walk_extent(&gemm.result_walk, Y, domain), domain->dims[last],
                         gemm.channels, kernel->sizes_vary};
    return gemm;
}

static Gemm describe_conv(const Kernel *kernel) {
    const Shape *domain = &kernel->epilogue.domain;
    const Window *window = &kernel->attributes.window;
    Gemm gemm = {.left = kernel->inputs[0],
                 .right = kernel->inputs[1],
                 .right_walk = walk_plain(COORDINATES, 1)};
    View *image = &gemm.left.view;
    gemm.batch_step = gemm.channels = image->shape.dims[1] / window->groups;
    gemm.batch_columns = domain->dims[1] / window->groups;
    gemm.left_step = image->strides[1];
    int64_t k = gemm.channels;
    for (int axis = 0; axis < window->rank; axis++) {
        k *= window->size[axis];
    }
    gemm.is_windowed = k != gemm.channels || window_is_padded(kernel);
    walk_add(&gemm.result_walk, Y, 0);
    walk_add(&gemm.result_walk, Z, 1);
    gemm.left_walk = gemm.result_walk;
    for (int at = 0; at < window->rank; at++) {
        int axis = FIRST_SPATIAL + at;
        walk_add(&gemm.result_walk, Y, axis);
        if (!gemm.is_windowed) { // one tap, so the rows are a view of the image
            walk_add(&gemm.left_walk, Y, axis);
            image->offset -= window->pad[at] * image->strides[axis];
            image->strides[axis] *= window->stride[at];
            image->shape.dims[axis] = domain->dims[axis];
        }
    }
    gemm.sizes = (Sizes){window->groups, walk_extent(&gemm.result_walk, Y, domain),
                         gemm.batch_columns, k, kernel->sizes_vary};
    return gemm;
}

Gemm gemm_describe(const Kernel *kernel) {
    Gemm gemm = kernel->primitive == PRIM_CONV ? describe_conv(kernel) : describe_matmul(kernel);
    const Shape *right =
        kernel->kind == GEMM_DECODING ? &kernel->prologue.domain : &gemm.right.view.shape;
    if (kernel->kind == GEMM_DECODING) {
        gemm.right_walk = (Walk){0};
        for (int axis = 0; axis < right->rank; axis++) {
            walk_add(&gemm.right_walk,
                     shape_product(right, axis, right->rank) > gemm.sizes.columns ? Y : Z, axis);
        }
    }
    gemm.left_walk.lanes = lanes_for(gemm.channels);
    gemm.right_walk.lanes =
        gemm.quant_bits ? VEC4 : lanes_for(walk_extent(&gemm.right_walk, Z, right));
    gemm.result_walk.lanes = lanes_for(gemm.sizes.columns);
    return gemm;
}

void shader_block_weights(Shader *shader, const Kernel *kernel, const Gemm *gemm) {
    shader_constant(shader, "QUANT_BITS", gemm->quant_bits);
    if (!gemm->quant_bits) {
        return;
    }
    static const char *const names[][3] = {{"quants0", "scales0", "zero_points0"},
                                           {"quants1", "scales1", "zero_points1"}};
    Walk walk = walk_plain(COORDINATES, VEC4);
    int count = kernel->blocks.has_zero_points ? INPUT_ZERO_POINTS : INPUT_SCALES;
    const int64_t *dims = kernel->inputs[INPUT_QUANTS].view.shape.dims;
    shader_constant(shader, "QUANT_MIDDLE", 1U << (unsigned)(gemm->quant_bits - 1));
    shader_constant(shader, "BLOCK_WORDS",
                    dims[1] / kernel->inputs[INPUT_SCALES].view.shape.dims[1]);
    shader_constant(shader, "HAS_ZERO_POINTS", kernel->blocks.has_zero_points);
    shader_constant(shader, "HAS_FRACTIONAL_ZEROS",
                    kernel->blocks.has_zero_points &&
                        kernel->inputs[INPUT_ZERO_POINTS].type != TENON_FLOAT16);
    for (int side = 0; side < kernel->anchor_count; side++) {
        const Operand *own = &kernel->inputs[INPUT_QUANTS + side * count];
        Operand words = {own->buffer, TENON_UINT32, view_dense(&SHAPE(dims[0], dims[1], VEC4)),
                         false};
        for (int at = 0; at < count; at++) {
            shader_input(shader, names[side][at], at == 0 ? &words : &own[at], &walk);
        }
    }
}
