// Marks the matmuls of a few rows with weights as GEMVs, as in a decoder's step. A launch takes
// about as long as their work, so a GEMV absorbs the RMS norm before it, and a grouped one the sum
// over the chosen experts after it.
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

// Whether the node is an RMS norm of each `length` neighbouring elements.
static bool is_rms_norm(const Node *node, int partition, int64_t length) {
    bool is_one = node->primitive == PRIM_NORMALISE && node->partition == partition &&
                  !node->attributes.rows.is_centred;
    int64_t inner = 1;
    for (int axis = node->shape.rank - 1; axis >= 0 && is_one; axis--) {
        bool is_normed = node->attributes.rows.axes & axis_bit(axis);
        inner *= node->shape.dims[axis];
        is_one = node->shape.dims[axis] == 1 ||
                 (is_normed ? inner <= length : inner / node->shape.dims[axis] >= length);
    }
    return is_one;
}

static bool repeats_one_row(Value rows) {
    return view_of(merge_axes(rows, 0, rank_of(rows) - 1)).strides[0] == 0;
}

// `rows` are the matmul's own, or the one that they repeat.
static void absorb_norm(Value matmul, Value rows) {
    int partition = matmul->partition;
    Shape shape = matmul->inputs[0]->shape;
    Value scaled = uncast(unreshaped(rows), partition, rows->type);
    for (int side = 0; side < 2 && is_map(scaled, MAP_MUL) && scaled->partition == partition;
         side++) {
        Value norm = uncast(scaled->inputs[side], partition, rows->type);
        Value gains = reshape(scaled->inputs[1 - side], rows->shape);
        Value *inputs = is_rms_norm(norm, partition, dim(rows, -1)) && repeats_one_row(gains)
                            ? graph_allocate(rows->graph, matmul->input_count + 1, sizeof(Value))
                            : NULL;
        if (!inputs) {
            continue;
        }
        inputs[0] =
            expand(reshape(uncast(norm->inputs[0], partition, TENON_FLOAT32), rows->shape), shape);
        for (int index = 1; index < matmul->input_count; index++) {
            inputs[index] = matmul->inputs[index];
        }
        inputs[matmul->input_count++] = expand(gains, shape);
        matmul->inputs = inputs;
        matmul->attributes.matmul.is_normed = true;
        matmul->attributes.matmul.epsilon = norm->attributes.rows.epsilon;
        return;
    }
}

// A grouped matmul counts as a GEMV for as long as few of its rows choose one matrix.
void mark_gemv(const Limits *limits, Value matmul, int64_t matrices) {
    Value left = matmul->inputs[0];
    int64_t k = dim(left, -1);
    bool is_packed = matmul->kind == GEMM_PACKED || matmul->kind == GEMM_BLOCK_QUANTISED;
    if (!is_packed || type_class(matmul->type) != CLASS_F32 ||
        matmul->count / dim(matmul, -1) > limits->gemv_rows * matrices || k % K_STEP != 0) {
        return;
    }
    matmul->attributes.matmul.is_gemv = true;
    if (k * matmul->count <= MOST_NORMED_WEIGHTS) {
        bool is_repeated = matmul->primitive == PRIM_GROUPED_MATMUL && repeats_one_row(left);
        absorb_norm(matmul, is_repeated ? slice(left, 0, 0, 1) : left);
    }
}

Value find_summed_gemv(const Limits *limits, const Node *sum) {
    if (sum->primitive != PRIM_REDUCE || !limits->shares_launches || sum->shape.rank != 3 ||
        sum->attributes.rows.reduction != REDUCE_SUM || sum->attributes.rows.axes != axis_bit(1)) {
        return NULL;
    }
    Value terms = sum->inputs[0];
    Value product = unreshaped(terms);
    bool is_one = product->primitive == PRIM_GROUPED_MATMUL && product->uses == 1 &&
                  !product->attributes.matmul.is_normed && terms->uses == 1 &&
                  product->partition == sum->partition && !product->is_constant &&
                  dim(product, 1) == dim(terms, 2);
    return is_one ? product : NULL;
}

bool gemvs_can_share(const Node *a, const Node *b) {
    const Matmul *first = &a->attributes.matmul;
    const Matmul *second = &b->attributes.matmul;
    bool are = a->primitive == b->primitive && weight_count(a) > 0 && first->is_gemv &&
               second->is_gemv && shape_equal(&a->shape, &b->shape) && a->type == b->type &&
               a->input_count == b->input_count && first->is_normed == second->is_normed &&
               first->epsilon == second->epsilon;
    for (int index = 0; index < a->input_count && are; index++) {
        are = index == 0 || index > weight_count(a)
                  ? a->inputs[index] == b->inputs[index]
                  : a->inputs[index]->type == b->inputs[index]->type &&
                        shape_equal(&a->inputs[index]->shape, &b->inputs[index]->shape);
    }
    return are;
}
