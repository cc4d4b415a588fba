// Finds the quantised operands behind a product's arithmetic, and packs the weights as they are.
#include "ir/build.h"
#include "ir/codes.h"
#include "providers/cpu/job.h"

// Beyond this depth a sum of bytes could wrap, where one of floats would not.
enum { BYTE_MIDDLE = 128, EXACT_DEPTH = INT32_MAX / (UINT8_MAX * UINT8_MAX) };

// (cast(codes) - zero_point) * scale, where the last two have the codes' shape.
typedef struct Affine {
    Value codes;
    Value zero_point; // int32
    Value scale;      // NULL in an integer product
} Affine;

static bool is_byte(Type type) {
    return type == TENON_UINT8 || type == TENON_INT8;
}

// What another partition computes is all that this one gets, so only `owner`'s maps may be undone.
static bool can_undo(Value value, MapFunction function, const Node *owner) {
    return is_map_behind(value, function) &&
           (!owner || node_base(value)->partition == owner->partition);
}

static bool match_affine(Value value, const Node *owner, Affine *affine) {
    *affine = (Affine){0};
    if (value->type == TENON_FLOAT32) {
        if (!can_undo(value, MAP_MUL, owner)) {
            return false;
        }
        affine->scale = operand_behind(value, 1);
        value = operand_behind(value, 0);
    }
    Value zero_point = filled(value->graph, TENON_INT32, value->shape, 0);
    if (can_undo(value, MAP_SUB, owner)) {
        zero_point = operand_behind(value, 1);
        value = operand_behind(value, 0);
    }
    bool is_whole =
        zero_point->type == TENON_INT32 ||
        (is_map_behind(zero_point, MAP_CAST) && is_byte(node_base(zero_point)->inputs[0]->type));
    if (!is_whole || !can_undo(value, MAP_CAST, owner)) {
        return false;
    }
    affine->codes = operand_behind(value, 0);
    affine->zero_point = zero_point;
    return is_byte(affine->codes->type);
}

static bool is_same_down_columns(Value matrix) {
    return dim(matrix, 0) == 1 ||
           (matrix->primitive == PRIM_VIEW && matrix->attributes.view.strides[0] == 0);
}

// ---- Packing

static Value with_zeros(Value x, int axis, int64_t step) {
    Shape rest = x->shape;
    rest.dims[axis] = round_up(dim(x, axis), step) - dim(x, axis);
    return concat((Value[]){x, filled(x->graph, x->type, rest, 0)}, 2, axis);
}

// [k, columns] to [panel, k / 4, column, 4]
static Value pack_quads(const Isa *isa, Value bytes, int64_t depth_step) {
    static const int order[] = {2, 0, 3, 1};
    int64_t width = isa->panel_columns;
    bytes = with_zeros(with_zeros(bytes, 0, depth_step), 1, width);
    Shape shape = SHAPE(dim(bytes, 0) / QUAD_BYTES, QUAD_BYTES, dim(bytes, 1) / width, width);
    return copy(transpose(reshape(bytes, shape), order));
}

// Several [blocks, columns] to [panel, block, which, column]
static Value pack_parameters(const Isa *isa, Value *parts, int count) {
    int64_t width = isa->panel_columns;
    for (int at = 0; at < count; at++) {
        parts[at] = unsqueeze(parts[at], 1);
    }
    Value all = with_zeros(concat(parts, count, 1), 2, width);
    return copy(move_axis(split_axis(all, 2, dim(all, 2) / width, width), 2, 0));
}

static Value offset_by(Value x, int64_t offset) {
    return add(x, scalar_like(x, (double)offset));
}

// The same bits but the top one, which moves a number by 128 into the other type's range.
static Value as_bytes(Value x, Type type) {
    return x->type == type ? x : cast(offset_by(cast(x, TENON_INT32), BYTE_MIDDLE), type);
}

// ---- Integer products

static Value as_matrix(const Node *node, Value weights) {
    if (node->primitive != PRIM_CONV) {
        return weights;
    }
    int last = rank_of(weights) - 1;
    return merge_axes(move_axis(move_axis(weights, 1, last), 0, last), 0, last);
}

static bool can_scale_sums(const Affine *a, const Affine *b) {
    Value scale = node_base(a->scale);
    return scale->count == 1 && scale->is_constant && !scale->is_shaped &&
           is_same_down_columns(b->scale) && dim(b->codes, 0) <= EXACT_DEPTH;
}

// `codes` are those of `b`, as int8.
static Value column_facts(const Isa *isa, const Affine *a, const Affine *b, Value codes) {
    Value wide = cast(codes, TENON_INT32);
    Value sizes = maximum(wide, sub(scalar_like(wide, 0), wide));
    Value zero_points = cast(slice(b->zero_point, 0, 0, 1), TENON_INT32);
    Value facts[COLUMN_FACTS] = {[COLUMN_SUM] = reduce(wide, axis_bit(0), REDUCE_SUM),
                                 [COLUMN_ZERO_POINT] =
                                     offset_by(zero_points, codes == b->codes ? 0 : -BYTE_MIDDLE),
                                 [COLUMN_LARGEST] = reduce(sizes, axis_bit(0), REDUCE_MAX),
                                 [COLUMN_SCALE] = zero_points};
    if (a->scale) {
        Value scale = reshape(node_base(a->scale), (Shape){0});
        facts[COLUMN_SCALE] = bitcast(mul(slice(b->scale, 0, 0, 1), scale), TENON_INT32);
    }
    return pack_parameters(isa, facts, COLUMN_FACTS);
}

// A float product of two dequantised operands is one too.
static int pack_integers(const Isa *isa, const Node *node, Value weights, Value *inputs) {
    Affine a;
    Affine b;
    if ((node->type != TENON_INT32 && node->type != TENON_FLOAT32) ||
        !match_affine(node->inputs[0], node, &a) || node_base(a.zero_point)->count != 1 ||
        !match_affine(as_matrix(node, weights), NULL, &b) || !is_same_down_columns(b.zero_point) ||
        (a.scale && !can_scale_sums(&a, &b))) {
        return 0;
    }
    Value codes = as_bytes(b.codes, TENON_INT8);
    inputs[0] = as_bytes(a.codes, TENON_UINT8);
    inputs[1] = pack_quads(isa, codes, isa->bytes->depth_step);
    inputs[INPUT_PARAMETERS] = column_facts(isa, &a, &b, codes);
    inputs[INPUT_ZERO_POINT] = offset_by(cast(node_base(a.zero_point), TENON_INT32),
                                         inputs[0] == a.codes ? 0 : BYTE_MIDDLE);
    return INPUT_ZERO_POINT + 1;
}

// ---- Float products with weights in codes

static int pack_codes(const Isa *isa, const Node *node, Value weights, Value *inputs) {
    Codes codes;
    if (type_class(node->type) != CLASS_F32 || !codes_find(weights, &codes)) {
        return 0;
    }
    Value parameters[] = {codes.scales, codes.zero_points};
    int count = codes.zero_points ? 2 : 1;
    for (int at = 0; at < count; at++) {
        parameters[at] = move_axis(widen(parameters[at]), 0, 1);
    }
    inputs[0] = node->inputs[0];
    inputs[1] = pack_quads(isa, move_axis(codes.bytes, 0, 1), QUAD_BYTES);
    inputs[INPUT_PARAMETERS] = pack_parameters(isa, parameters, count);
    return INPUT_PARAMETERS + 1;
}

int pack_quantised(const Isa *isa, const Node *node, Value *inputs) {
    bool is_conv = node->primitive == PRIM_CONV;
    if (node->is_constant || !node_is_weight(node->inputs[1]) ||
        node_base(node->inputs[1])->primitive != PRIM_MAP ||
        (is_conv && node->attributes.window.groups != 1)) {
        return 0;
    }
    Value weights = is_conv ? node->inputs[1] : lone_matrix(node->inputs[1]);
    int count = weights ? pack_integers(isa, node, weights, inputs) : 0;
    return count || !weights || is_conv ? count : pack_codes(isa, node, weights, inputs);
}
