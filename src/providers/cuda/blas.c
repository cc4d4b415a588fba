// GEMMs through cuBLASLt. Its matrices are column-major, so it is asked for the
// transposed result, as right^T x left^T.
#include "providers/cuda/library.h"

enum {
    CUDA_R_32F = 0,
    CUDA_R_16F = 2,
    CUDA_R_16BF = 14,
    CUBLAS_COMPUTE_32F = 68,
    CUBLAS_COMPUTE_32F_FAST_TF32 = 77,
    CUBLASLT_MATMUL_DESC_TRANSA = 3,
    CUBLASLT_MATMUL_DESC_TRANSB = 4,
    CUBLASLT_MATMUL_DESC_EPILOGUE = 7,
    CUBLASLT_MATMUL_DESC_BIAS_POINTER = 8,
    CUBLASLT_EPILOGUE_DEFAULT = 1,
    CUBLASLT_EPILOGUE_RELU = 2,
    CUBLASLT_EPILOGUE_BIAS = 4,
    CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 5,
    CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = 6,
    CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1,
    CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK = 3,
    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES = 5,
    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES = 8,
    CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE = 2
};

// cublasLtMatmulHeuristicResult_t
typedef struct Suggestion {
    uint64_t algorithm[8];
    size_t workspace_bytes;
    int status;
    float waves;
    int reserved[4];
} Suggestion;

typedef struct Plan {
    void *matmul;
    void *layouts[RESULT + 1];
    bool has_bias;
    bool has_residual;
    Suggestion suggestions[MOST_ALGORITHMS];
    int chosen;
} Plan;

static Status check(int result, const char *doing) {
    return result == 0
               ? TENON_OK
               : fail(TENON_ERROR_DEVICE, "cuBLASLt failed to %s (status %d)", doing, result);
}

static bool is_transposed(Strides strides) {
    return strides.column != 1;
}

static int make_layout(const Blas *blas, const Problem *problem, CallTensor tensor, void **layout) {
    Strides strides = problem->strides[tensor];
    uint64_t rows = (uint64_t)(tensor == RIGHT ? problem->k : problem->rows);
    uint64_t columns = (uint64_t)(tensor == LEFT ? problem->k : problem->columns);
    bool is_wide = tensor == RESULT && problem->has_wide_result;
    int type = problem->type == TENON_FLOAT32 || is_wide ? CUDA_R_32F
               : problem->type == TENON_FLOAT16          ? CUDA_R_16F
                                                         : CUDA_R_16BF;
    int32_t batches = (int32_t)problem->batches;
    int result = is_transposed(strides)
                     ? blas->layout_create(layout, type, rows, columns, strides.column)
                     : blas->layout_create(layout, type, columns, rows, strides.row);
    return result ? result
                  : blas->layout_set(*layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches,
                                     sizeof batches) |
                        blas->layout_set(*layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                         &strides.batch, sizeof strides.batch);
}

static int set_bias(const Blas *blas, const Plan *plan, Address address) {
    return plan->has_bias ? blas->matmul_set(plan->matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                             &address, sizeof address)
                          : 0;
}

static int describe(const Blas *blas, const Problem *problem, Plan *plan) {
    bool uses_tf32 = problem->type == TENON_FLOAT32 && problem->allows_tf32;
    int32_t flips[] = {is_transposed(problem->strides[RIGHT]),
                       is_transposed(problem->strides[LEFT])};
    uint32_t epilogue = (plan->has_bias ? CUBLASLT_EPILOGUE_BIAS : 0) |
                        (problem->has_relu ? CUBLASLT_EPILOGUE_RELU : 0);
    epilogue = epilogue ? epilogue : CUBLASLT_EPILOGUE_DEFAULT;
    int result = blas->matmul_create(
        &plan->matmul, uses_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
    for (int tensor = LEFT; tensor <= RESULT && !result; tensor++) {
        result = make_layout(blas, problem, (CallTensor)tensor, &plan->layouts[tensor]);
    }
    // Choosing an algorithm looks only at how the bias is aligned.
    return result ? result
                  : blas->matmul_set(plan->matmul, CUBLASLT_MATMUL_DESC_TRANSA, &flips[0],
                                     sizeof *flips) |
                        blas->matmul_set(plan->matmul, CUBLASLT_MATMUL_DESC_TRANSB, &flips[1],
                                         sizeof *flips) |
                        blas->matmul_set(plan->matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue,
                                         sizeof epilogue) |
                        set_bias(blas, plan, CUDA_ALIGNMENT);
}

// Of every matrix of a batch, and not only the first.
static uint32_t least_alignment(const Problem *problem) {
    size_t steps = CUDA_ALIGNMENT;
    for (int tensor = LEFT; tensor <= RESULT && problem->batches > 1; tensor++) {
        steps |= type_bytes((Type)problem->type, problem->strides[tensor].batch);
    }
    return (uint32_t)(steps & -steps);
}

// Partial sums are added in float32, whatever the result's type.
static int set_preferences(const Blas *blas, const Problem *problem, void *preference) {
    const uint64_t workspace = LIBRARY_WORKSPACE_BYTES;
    const uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    const uint32_t alignment = least_alignment(problem);
    int result = blas->preference_set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                      &workspace, sizeof workspace) |
                 blas->preference_set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                      &schemes, sizeof schemes);
    for (int which = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
         which <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES; which++) {
        result |= blas->preference_set(preference, which, &alignment, sizeof alignment);
    }
    return result;
}

static Status list(CudaDevice *device, const Problem *problem, void **made, int *count) {
    const Blas *blas = &device->blas;
    Plan *plan = *made = memory_zeroed(1, sizeof *plan);
    void *preference = NULL;
    if (!plan) {
        return fail_memory();
    }
    plan->has_bias = problem->bytes[BIAS];
    plan->has_residual = problem->bytes[RESIDUAL];
    TRY(device->blas_handle ? TENON_OK : check(blas->create(&device->blas_handle), "start"));
    TRY(check(describe(blas, problem, plan), "describe a GEMM"));
    TRY(check(blas->preference_create(&preference), "describe a GEMM"));
    void *const *layouts = plan->layouts;
    if (set_preferences(blas, problem, preference) != 0 ||
        blas->suggest(device->blas_handle, plan->matmul, layouts[RIGHT], layouts[LEFT],
                      layouts[RESULT], layouts[RESULT], preference, MOST_ALGORITHMS,
                      plan->suggestions, count) != 0) {
        *count = 0;
    }
    blas->preference_destroy(preference);
    return TENON_OK;
}

static bool choose(CudaDevice *device, void *made, int algorithm) {
    (void)device;
    Plan *plan = made;
    plan->chosen = algorithm;
    return plan->suggestions[algorithm].status == 0;
}

static Status launch(CudaDevice *device, void *made, const Address *tensors, Address workspace,
                     void *stream) {
    const Blas *blas = &device->blas;
    const Plan *plan = made;
    const float alpha = 1;
    const float beta = plan->has_residual;
    void *const *layouts = plan->layouts;
    TRY(check(set_bias(blas, plan, tensors[BIAS]), "take a bias"));
    return check(blas->multiply(device->blas_handle, plan->matmul, &alpha,
                                address_pointer(tensors[RIGHT]), layouts[RIGHT],
                                address_pointer(tensors[LEFT]), layouts[LEFT], &beta,
                                address_pointer(tensors[plan->has_residual ? RESIDUAL : RESULT]),
                                layouts[RESULT], address_pointer(tensors[RESULT]), layouts[RESULT],
                                plan->suggestions[plan->chosen].algorithm,
                                address_pointer(workspace), LIBRARY_WORKSPACE_BYTES, stream),
                 "multiply");
}

static void free_plan(CudaDevice *device, void *made) {
    Plan *plan = made;
    for (int tensor = LEFT; plan && tensor <= RESULT; tensor++) {
        if (plan->layouts[tensor]) {
            device->blas.layout_destroy(plan->layouts[tensor]);
        }
    }
    if (plan && plan->matmul) {
        device->blas.matmul_destroy(plan->matmul);
    }
    memory_free(plan);
}

const Library blas_library = {"cublaslt", list, choose, launch, free_plan};
