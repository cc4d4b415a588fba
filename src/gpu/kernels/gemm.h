// Matmul and convolution as one GEMM, with an image's windows as the left matrix's rows.
#ifndef TENON_GPU_KERNELS_GEMM_H
#define TENON_GPU_KERNELS_GEMM_H

#include "gpu/kernels/kernels.h"

typedef struct Sizes {
    int64_t batches;
    int64_t rows;
    int64_t columns;
    int64_t k;
    bool vary;
} Sizes;

// Each walk is (batch, row, column) of its matrix. A convolution's batches are its groups.
typedef struct Gemm {
    Sizes sizes;
    Operand left;
    Operand right; // all zeros for GEMM_DECODING, where the prologue is the right matrix
    Walk left_walk;
    Walk right_walk;
    Walk result_walk;
    bool is_windowed;   // the left matrix has taps, and rows that the template works out
    int64_t channels;   // of one tap
    int64_t left_step;  // between channels
    int64_t batch_step; // the channels and the result columns from one group to the next
    int64_t batch_columns;
    int quant_bits; // of a block-quantised right matrix, whose operand is then unset
} Gemm;

// The kernel with its packed weights viewed as [..., K, N], whichever way they are stored.
// The result may keep its inputs in `room`.
Kernel with_k_first(const Hardware *hardware, const Kernel *kernel,
                    Operand room[MAX_KERNEL_INPUTS]);

// The kernel's second input is [..., K, N].
Gemm gemm_describe(const Kernel *kernel);

// Gives the template QUANT_BITS. Unless that is 0, also QUANT_MIDDLE, BLOCK_WORDS,
// HAS_ZERO_POINTS and HAS_FRACTIONAL_ZEROS (they may be no whole numbers); and for each matrix N,
// quantsN(vec4 of columns, word, 0), and scalesN and zero_pointsN(vec4 of columns, block, 0).
void shader_block_weights(Shader *shader, const Kernel *kernel, const Gemm *gemm);

void translate_gemv(Job *job);

#endif
