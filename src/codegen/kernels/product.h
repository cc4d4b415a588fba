// Matmul and convolution as one matrix product, with an image's windows as the left matrix's rows.
#ifndef TENON_CODEGEN_PRODUCT_H
#define TENON_CODEGEN_PRODUCT_H

#include "codegen/kernels/kernels.h"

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
    int code_bits; // if the right matrix is as kernels_pack_codes left it; its operand is then
                   // unset
} Product;

// The right matrix is then the prologue, and its operand is all zeros.
static inline bool product_is_decoding(const Kernel *kernel) {
    return kernel->input_count == 1;
}

static inline bool product_has_codes(const Kernel *kernel) {
    return kernel->input_count > INPUT_SCALES;
}

// The kernel's second input is [..., depth, results].
Product product_describe(const Kernel *kernel);

// Gives the template CODE_BITS. Unless that is 0, also CODE_MIDDLE, BLOCK_WORDS and
// HAS_ZERO_POINTS, codes(quad of columns, word, 0), and scales and zero_points(quad of columns,
// block, 0).
void shader_codes(Shader *shader, const Kernel *kernel, const Product *product);

// Whether it has so few rows that translate_vector serves it better than tiles. `kernel` stands for
// the job's, with its weights as product_describe wants them.
bool product_is_vector(const Hardware *hardware, const Kernel *kernel, const Product *product);
void translate_vector(Job *job, const Kernel *kernel, const Product *product);

#endif
