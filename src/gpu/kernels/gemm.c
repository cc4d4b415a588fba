// Finds the matrices of a matmul or a convolution.
#include "gpu/kernels/gemm.h"

enum { FIRST_SPATIAL = 2 };

Kernel with_k_first(const Hardware *hardware, const Kernel *kernel) {
    Kernel viewed = *kernel;
    if (hardware->dialect->is_k_last && kernel->kind == GEMM_PACKED) {
        int rank = kernel->inputs[1].view.shape.rank;
        int order[MAX_RANK] = {0};
        for (int axis = 0; axis < rank; axis++) {
            order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
        }
        for (int at = 1; at <= kernel->anchor_count; at++) {
            viewed.inputs[at].view = view_permuted(&kernel->inputs[at].view, order);
        }
    }
    return viewed;
}

// Batch axes along which the right matrix stays the same become more rows.
static Product describe_matmul(const Kernel *kernel) {
    const Shape *domain = &kernel->epilogue.domain;
    int last = domain->rank - 1;
    Product product = {.left = kernel->inputs[0], .code_bits = kernel->blocks.bits};
    if (kernel->kind != GEMM_BLOCK_QUANTISED) {
        product.right = kernel->inputs[1];
    }
    for (int axis = 0; axis < last; axis++) {
        bool is_row = axis == last - 1 || product.right.view.strides[axis] == 0;
        walk_add(&product.result_walk, is_row ? Y : X, axis);
        if (!is_row) {
            walk_add(&product.right_walk, X, axis);
        }
    }
    walk_add(&product.result_walk, Z, last);
    walk_add(&product.right_walk, Y, last - 1);
    walk_add(&product.right_walk, Z, last);
    product.left_walk = product.result_walk;
    product.channels = product.left.view.shape.dims[last];
    product.left_step = product.left.view.strides[last];
    product.sizes = (Sizes){walk_extent(&product.result_walk, X, domain),
                            walk_extent(&product.result_walk, Y, domain), domain->dims[last],
                            product.channels, kernel->sizes_vary};
    return product;
}

static Product describe_conv(const Kernel *kernel) {
    const Shape *domain = &kernel->epilogue.domain;
    const Window *window = &kernel->attributes.window;
    Product product = {.left = kernel->inputs[0],
                       .right = kernel->inputs[1],
                       .right_walk = walk_plain(COORDINATES, 1)};
    View *image = &product.left.view;
    product.batch_step = product.channels = image->shape.dims[1] / window->groups;
    product.batch_columns = domain->dims[1] / window->groups;
    product.left_step = image->strides[1];
    int64_t depth = product.channels;
    for (int axis = 0; axis < window->rank; axis++) {
        depth *= window->size[axis];
    }
    product.is_windowed = depth != product.channels || window_is_padded(kernel);
    walk_add(&product.result_walk, Y, 0);
    walk_add(&product.result_walk, Z, 1);
    product.left_walk = product.result_walk;
    for (int at = 0; at < window->rank; at++) {
        int axis = FIRST_SPATIAL + at;
        walk_add(&product.result_walk, Y, axis);
        if (!product.is_windowed) { // one tap, so the rows are a view of the image
            walk_add(&product.left_walk, Y, axis);
            image->offset -= window->pad[at] * image->strides[axis];
            image->strides[axis] *= window->stride[at];
            image->shape.dims[axis] = domain->dims[axis];
        }
    }
    product.sizes = (Sizes){window->groups, walk_extent(&product.result_walk, Y, domain),
                            product.batch_columns, depth, kernel->sizes_vary};
    return product;
}

Product product_describe(const Kernel *kernel) {
    Product product =
        kernel->primitive == PRIM_CONV ? describe_conv(kernel) : describe_matmul(kernel);
    const Shape *right =
        product_is_decoding(kernel) ? &kernel->prologue.domain : &product.right.view.shape;
    if (product_is_decoding(kernel)) {
        product.right_walk = (Walk){0};
        for (int axis = 0; axis < right->rank; axis++) {
            walk_add(&product.right_walk,
                     shape_product(right, axis, right->rank) > product.sizes.columns ? Y : Z, axis);
        }
    }
    product.left_walk.lanes = lanes_for(product.channels);
    product.right_walk.lanes =
        product.code_bits ? VEC4 : lanes_for(walk_extent(&product.right_walk, Z, right));
    product.result_walk.lanes = lanes_for(product.sizes.columns);
    return product;
}

void shader_codes(Shader *shader, const Kernel *kernel, const Product *product) {
    shader_constant(shader, "CODE_BITS", product->code_bits);
    if (!product->code_bits) {
        return;
    }
    static const char *const names[][3] = {{"codes0", "scales0", "zero_points0"},
                                           {"codes1", "scales1", "zero_points1"}};
    Walk walk = walk_plain(COORDINATES, VEC4);
    int count = kernel->blocks.has_zero_points ? INPUT_ZERO_POINTS : INPUT_SCALES;
    const int64_t *dims = kernel->inputs[INPUT_CODES].view.shape.dims;
    shader_constant(shader, "CODE_MIDDLE", 1U << (unsigned)(product->code_bits - 1));
    shader_constant(shader, "BLOCK_WORDS",
                    dims[1] / kernel->inputs[INPUT_SCALES].view.shape.dims[1]);
    shader_constant(shader, "HAS_ZERO_POINTS", kernel->blocks.has_zero_points);
    for (int side = 0; side < kernel->anchor_count; side++) {
        const Operand *own = &kernel->inputs[INPUT_CODES + side * count];
        Operand words = {own->buffer, TENON_UINT32, view_dense(&SHAPE(dims[0], dims[1], VEC4)),
                         false};
        for (int at = 0; at < count; at++) {
            shader_input(shader, names[side][at], at == 0 ? &words : &own[at], &walk);
        }
    }
}
