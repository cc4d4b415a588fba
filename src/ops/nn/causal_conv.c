// CausalConvWithState.
#include "ops/nn/causal_conv.h"

#include "ops/idioms.h"
#include "ops/nn/activation.h"
#include "ops/table.h"

// So few taps are a sum of shifted slices, which fuses with its neighbours in any layout.
enum { MOST_UNROLLED_TAPS = 4 };

static Value weigh_taps(Value history, Value weights, int64_t dilation, int64_t length) {
    int64_t taps = dim(weights, 2);
    if (taps > MOST_UNROLLED_TAPS) {
        Window window = {.rank = 1,
                         .groups = (int)min_i64(dim(weights, 0), INT32_MAX),
                         .stride = {1},
                         .dilation = {(int)dilation}};
        return conv(history, weights, window, &length);
    }
    Value sum = NULL;
    for (int64_t tap = 0; tap < taps; tap++) {
        Value term =
            mul(slice(history, 2, tap * dilation, length), slice(squeeze(weights, 1), 1, tap, 1));
        sum = sum != NULL ? add(sum, term) : term;
    }
    return sum;
}

Convolved convolve_causally(Op *op, const CausalConv *how) {
    static const char *const activations[] = {"none", "silu", "swish", NULL};
    Value x = how->x;
    int64_t channels = dim(x, 1);
    int64_t length = dim(x, 2);
    expect_rank(op, x, "the input", 3, 3);
    expect_shape(op, how->weights, "the weight", SHAPE(channels, 1, dim(how->weights, 2)));
    int64_t taps = checked_size(op, "the kernel's size", dim(how->weights, 2), 1);
    Shape shape = SHAPE(dim(x, 0), channels, size_product(op, taps - 1, how->dilation));
    Value past = how->past != NULL ? how->past : filled(op->graph, x->type, shape, 0);
    expect_shape(op, past, "the past state", shape);
    Value history = concat((Value[]){past, x}, 2, 2);
    Value y = widen(x);
    if (x->count > 0 && !op_failed(op)) {
        y = weigh_taps(widen(history), widen(how->weights), how->dilation, length);
    }
    if (how->bias != NULL && expect_shape(op, how->bias, "the bias", SHAPE(channels))) {
        y = add(y, along(widen(how->bias), 1, 3));
    }
    y = attr_choice(op, "activation", activations) != 0 ? swish(y, 1) : y;
    return (Convolved){y, history, slice(history, 2, length, shape.dims[2])};
}

void lower_causal_conv(Op *op) {
    (void)real_input(op, 0);
    CausalConv how = {.x = input(op, 0),
                      .weights = input(op, 1),
                      .bias = has_input(op, 2) ? input(op, 2) : NULL,
                      .past = has_input(op, 3) ? input(op, 3) : NULL,
                      .dilation = attr_int_in(op, "dilation", 1, 1, INT32_MAX)};
    Convolved result = convolve_causally(op, &how);
    output_narrowed(op, result.y);
    output(op, 1, result.state);
}
