// Matmul and convolution as one matrix product, with an image's windows as the left matrix's rows.
#ifndef TENON_GPU_KERNELS_GEMM_H
#define TENON_GPU_KERNELS_GEMM_H

#include "gpu/kernels/kernels.h"

typedef struct Sizes {
    int64_t batches;
    int64_t rows;
    int64_t columns;
    int64_t depth;
    bool vary;
} Sizes;

// Each walk is (batch, row, column) of its matrix. A convolution's batches are its groups.
typedef struct Product {
    Sizes sizes;
    Operand left;
    Operand right;
    Walk left_walk;
    Walk right_walk;
    Walk result_walk;
    bool is_windowed;   // the left matrix has taps, and rows that the template works out
    int64_t channels;   // of one tap
    int64_t left_step;  // between channels
    int64_t batch_step; // the channels and the result columns from one group to the next
    int64_t batch_columns;
    int code_bits; // of a block-quantised right matrix, whose operand is then unset
} Product;

// The right matrix is then the prologue, and its operand is all zeros.
static inline bool product_is_decoding(const Kernel *kernel) {
    return kernel->kind == GEMM_DECODING;
}

static inline bool kernel_is_gemv(const Kernel *kernel) {
    return kernel->primitive == PRIM_MATMUL && kernel->attributes.matmul.is_gemv;
}

// The kernel with its packed weights viewed as [..., K, N], whichever way they are stored.
Kernel with_k_first(const Hardware *hardware, const Kernel *kernel);

// The kernel's second input is [..., K, N].
Product product_describe(const Kernel *kernel);

// Gives the template CODE_BITS. Unless that is 0, also CODE_MIDDLE, BLOCK_WORDS and
// HAS_ZERO_POINTS; and for each matrix N, codesN(vec4 of columns, word, 0), and scalesN and
// zero_pointsN(vec4 of columns, block, 0).
void shader_codes(Shader *shader, const Kernel *kernel, const Product *product);

void translate_gemv(Job *job);

#endif
