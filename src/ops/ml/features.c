// The operators that pick, scale and fill in the columns of a table of features.
#include <math.h>

#include "ops/idioms.h"
#include "ops/table.h"

// A list counts as one row.
void lower_array_feature_extractor(Op *op) {
    Value x = input(op, 0);
    expect_rank(op, x, "X", 1, MAX_RANK);
    x = rank_of(x) == 1 ? unsqueeze(x, 0) : x;
    if (input(op, 1)->count == 0) {
        op_invalid(op, "Y lists no column");
    }
    output(op, 0, lookup(x, rank_of(x) - 1, flatten(input(op, 1))));
}

void lower_binarizer(Op *op) {
    Value x = as_real(input(op, 0));
    Value is_above = less(scalar_like(x, attr_float(op, "threshold", 0)), x);
    output(op, 0, cast(is_above, input(op, 0)->type));
}

// Each input is cut or padded with zeros to its width.
void lower_feature_vectorizer(Op *op) {
    Ints widths = attr_ints(op, "inputdimensions");
    Value *parts = new_table(op, widths.count, sizeof(Value));
    (void)input(op, 0);
    if (!expect_length(op, "inputdimensions", widths.count, input_count(op))) {
        return;
    }
    for (int at = 0; at < widths.count; at++) {
        Value x = cast(input(op, at), TENON_FLOAT32);
        x = rank_of(x) < 2 ? reshape(x, SHAPE(1, x->count)) : merge_axes(x, 1, rank_of(x));
        int64_t width = checked_size(op, "a width", widths.items[at], 0);
        parts[at] = pad_axis(x, 1, 0, width - dim(x, 1));
    }
    output(op, 0, concat(parts, widths.count, 1));
}

// A list with a value for each feature, or one for all, to be broadcast with x.
static Value per_feature(Op *op, Value x, const char *name) {
    Value list = flatten(attr_weight(op, name));
    int axis = rank_of(x) > 1;
    if (list->count != 1 && list->count != dim(x, axis)) {
        op_invalid(op, "attribute %s has %" PRId64 " values, but X has %" PRId64 " features", name,
                   list->count, dim(x, axis));
    }
    return cast(along(list, axis, rank_of(x)), x->type);
}

void lower_imputer(Op *op) {
    Value x = input(op, 0);
    expect_rank(op, x, "X", 1, 2);
    if (!type_is_float(x->type)) {
        Scalar replaced = {.integer = attr_int(op, "replaced_value_int64", 0)};
        Value is_missing =
            equal(cast(x, TENON_INT64), scalar_exact(op->graph, TENON_INT64, replaced));
        output(op, 0, where(is_missing, per_feature(op, x, "imputed_value_int64s"), x));
        return;
    }
    float replaced = attr_float(op, "replaced_value_float", 0);
    Value is_missing = isnan(replaced) ? unary(MAP_IS_NAN, x) : equal(x, scalar_like(x, replaced));
    output(op, 0, where(is_missing, per_feature(op, x, "imputed_value_floats"), x));
}

// A row whose norm is 0 stays as it is.
void lower_normalizer(Op *op) {
    enum { LARGEST, L1 };
    static const char *const norms[] = {"MAX", "L1", "L2", NULL};
    Value x = cast(input(op, 0), TENON_FLOAT32);
    if (!expect_rank(op, x, "X", 1, 2)) {
        return;
    }
    Axes row = axis_bit(rank_of(x) - 1);
    int kind = attr_choice(op, "norm", norms);
    Value norm = kind == LARGEST ? reduce(x, row, REDUCE_MAX)
                 : kind == L1    ? reduce(unary(MAP_ABS, x), row, REDUCE_SUM)
                                 : unary(MAP_SQRT, reduce(square(x), row, REDUCE_SUM));
    output(op, 0, where(equal(norm, scalar_like(norm, 0)), x, divide(x, norm)));
}

void lower_scaler(Op *op) {
    Value x = input(op, 0);
    expect_rank(op, x, "X", 1, 2);
    x = x->type == TENON_FLOAT64 ? x : cast(x, TENON_FLOAT32);
    x = has_attr(op, "offset") ? sub(x, per_feature(op, x, "offset")) : x;
    x = has_attr(op, "scale") ? mul(x, per_feature(op, x, "scale")) : x;
    output(op, 0, cast(x, TENON_FLOAT32));
}
