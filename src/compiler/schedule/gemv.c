// Marks the matmuls of a few rows with weights as GEMVs, as in a decoder's step. A launch takes
// about as long as their work, so a GEMV of a single row absorbs the RMS norm before it.
#include "compiler/rewrite/match.h"
#include "compiler/schedule/fusion.h"

enum {
    K_STEP = 4,
    MOST_NORMED_WEIGHTS = 1 << 25 // past this, recomputing the norm costs more than a launch
};

// Looks through this partition's float casts, as long as they cast to `type` or to float32.
static Value uncast(Value value, int partition, Type type) {
    while (value->partition == partition && is_float_cast(value) &&
           (value->type == type || value->type == TENON_FLOAT32)) {
        value = value->inputs[0];
    }
    return value;
}

static bool is_whole_rms_norm(const Node *node, int partition) {
    bool is_one = node->primitive == PRIM_NORMALISE && node->partition == partition &&
                  !node->attributes.rows.is_centred;
    for (int axis = 0; axis < node->shape.rank && is_one; axis++) {
        is_one = node->shape.dims[axis] == 1 || node->attributes.rows.axes & axis_bit(axis);
    }
    return is_one;
}

static void absorb_norm(Value matmul) {
    int partition = matmul->partition;
    Value row = matmul->inputs[0];
    Value scaled = uncast(unreshaped(row), partition, row->type);
    for (int side = 0; side < 2 && is_map(scaled, MAP_MUL) && scaled->partition == partition;
         side++) {
        Value norm = uncast(scaled->inputs[side], partition, row->type);
        Value *inputs = is_whole_rms_norm(norm, partition)
                            ? graph_allocate(row->graph, matmul->input_count + 1, sizeof(Value))
                            : NULL;
        if (!inputs) {
            continue;
        }
        inputs[0] = reshape(uncast(norm->inputs[0], partition, TENON_FLOAT32), row->shape);
        for (int index = 1; index < matmul->input_count; index++) {
            inputs[index] = matmul->inputs[index];
        }
        inputs[matmul->input_count++] = reshape(scaled->inputs[1 - side], row->shape);
        matmul->inputs = inputs;
        matmul->attributes.matmul.is_normed = true;
        matmul->attributes.matmul.epsilon = norm->attributes.rows.epsilon;
        return;
    }
}

void mark_gemv(const Limits *limits, Value matmul) {
    int64_t rows = matmul->count / dim(matmul, -1);
    int64_t k = dim(matmul->inputs[0], -1);
    bool is_packed = matmul->kind == GEMM_PACKED || matmul->kind == GEMM_BLOCK_QUANTISED;
    if (!is_packed || type_class(matmul->type) != CLASS_F32 || rows > limits->gemv_rows ||
        k % K_STEP != 0) {
        return;
    }
    matmul->attributes.matmul.is_gemv = true;
    if (rows == 1 && k * matmul->count <= MOST_NORMED_WEIGHTS) {
        absorb_norm(matmul);
    }
}

bool gemvs_can_share(const Node *a, const Node *b) {
    const Matmul *first = &a->attributes.matmul;
    const Matmul *second = &b->attributes.matmul;
    bool are = a->primitive == PRIM_MATMUL && b->primitive == PRIM_MATMUL && first->is_gemv &&
               second->is_gemv && a->count == a->shape.dims[a->shape.rank - 1] &&
               a->type == b->type && a->input_count == b->input_count &&
               first->is_normed == second->is_normed && first->epsilon == second->epsilon;
    for (int index = 0; index < a->input_count && are; index++) {
        are = index == 0 || index > weight_count(a)
                  ? a->inputs[index] == b->inputs[index]
                  : a->inputs[index]->type == b->inputs[index]->type &&
                        shape_equal(&a->inputs[index]->shape, &b->inputs[index]->shape);
    }
    return are;
}
