// RNN, GRU and LSTM. What the inputs add to the gates is one matmul, and the rest is a recurrence.
#include <float.h>
#include <strings.h>

#include "ops/idioms.h"
#include "ops/quant/quantise.h"
#include "ops/table.h"

enum { INPUT_X, INPUT_W, INPUT_R, INPUT_B, INPUT_LENGTHS, INPUT_H, INPUT_C, INPUT_P };
enum { INPUT_W_SCALE = INPUT_P + 1, INPUT_W_ZERO, INPUT_R_SCALE, INPUT_R_ZERO };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

static float next_parameter(Reals *list, bool is_taken, float fallback) {
    if (!is_taken || list->count == 0) {
        return fallback;
    }
    list->count--;
    return (float)*list->items++;
}

static void read_activations(Op *op, int directions, Recurrence *how) {
    int count = how->cell == CELL_PLAIN ? 1 : (int)how->cell - 1;
    const OnnxAttribute *names = onnx_attribute(op->node, "activations");
    Reals alphas = attr_reals(op, "activation_alpha");
    Reals betas = attr_reals(op, "activation_beta");
    int most = how->cell == CELL_PLAIN ? 2 : directions * count; // RNN's default lists two
    if (names && (names->kind != ATTRIBUTE_STRINGS || names->count < directions * count ||
                  names->count > most)) {
        op_invalid(op, "attribute activations must list %d names", directions * count);
        return;
    }
    for (int at = 0; at < directions * count; at++) {
        int kind = names || (count > 1 && at % count == 0) ? ACTIVATION_SIGMOID : ACTIVATION_TANH;
        while (names &&
               strcasecmp(activation_info((ActivationKind)kind)->name, names->strings[at]) != 0) {
            if (++kind == ACTIVATION_COUNT) {
                op_invalid(op, "there is no activation \"%s\"", names->strings[at]);
                return;
            }
        }
        const ActivationInfo *info = activation_info((ActivationKind)kind);
        Activation *activation = &how->activations[at / count][at % count];
        activation->kind = (ActivationKind)kind;
        activation->alpha = next_parameter(&alphas, info->parameters > 0, info->alpha);
        activation->beta = next_parameter(&betas, info->parameters > 1, info->beta);
    }
}

// Input `index` in float32, or zeros if it is left out.
static Value operand(Op *op, int index, const char *name, Shape shape) {
    if (!has_input(op, index)) {
        return filled(op->graph, TENON_FLOAT32, shape, 0);
    }
    expect_shape(op, input(op, index), name, shape);
    return real_input(op, index);
}

typedef struct Layer {
    Recurrence how;
    bool is_batch_first;
    bool is_quantised;
    int64_t directions;
    int64_t batch;
    int64_t steps;
    int64_t hidden;
} Layer;

// As [directions, batch, 1, hidden].
static Value initial_state(Op *op, const Layer *layer, int index, const char *name) {
    Shape shape = layer->is_batch_first ? SHAPE(layer->batch, layer->directions, layer->hidden)
                                        : SHAPE(layer->directions, layer->batch, layer->hidden);
    return unsqueeze(move_axis(operand(op, index, name, shape), layer->is_batch_first, 0), 2);
}

static Value gather_extras(Op *op, const Layer *layer, Value late_bias) {
    Shape row = SHAPE(layer->directions, layer->batch, 1, layer->hidden);
    Shape rows = SHAPE(layer->directions, layer->batch, EXTRA_COUNT - EXTRA_GATES, layer->hidden);
    Value lengths = shape_scalar(op, TENON_FLOAT32, (double)layer->steps);
    if (has_input(op, INPUT_LENGTHS) &&
        expect_shape(op, input(op, INPUT_LENGTHS), "sequence_lens", SHAPE(layer->batch))) {
        lengths = checked_within(op, input(op, INPUT_LENGTHS), 0, layer->steps, FAULT_LENGTH);
        lengths = along(cast(lengths, TENON_FLOAT32), 1, row.rank);
    }
    Value peepholes =
        operand(op, INPUT_P, "P", SHAPE(layer->directions, rows.dims[2] * layer->hidden));
    Value gates = reshape(layer->how.cell == CELL_LSTM ? peepholes : late_bias,
                          SHAPE(layer->directions, 1,
                                layer->how.cell == CELL_LSTM ? rows.dims[2] : 1, layer->hidden));
    Value parts[] = {initial_state(op, layer, INPUT_H, "initial_h"),
                     initial_state(op, layer, INPUT_C, "initial_c"), expand(lengths, row),
                     expand(gates, rows)};
    return concat(parts, COUNT_OF(parts), 2);
}

// [directions, batch, steps, gates]. A matmul decodes quantised weights itself if they are one
// matrix.
static Value input_gates(const Layer *layer, Value x, Value weights, Value bias) {
    int64_t count = layer->is_quantised ? 1 : layer->directions;
    Value parts[2];
    for (int64_t first = 0; first < layer->directions; first += count) {
        parts[first] = add(matmul(x, unsqueeze(swap_last_axes(slice(weights, 0, first, count)), 1)),
                           reshape(slice(bias, 0, first, count), SHAPE(count, 1, 1, dim(bias, 1))));
    }
    return concat(parts, (int)(layer->directions / count), 0);
}

static Value run_layer(Op *op, const Layer *layer, Value x) {
    int64_t width = layer->how.cell * layer->hidden;
    Value weights = operand(op, INPUT_W, "W", SHAPE(layer->directions, width, dim(x, 2)));
    Value recurrent = operand(op, INPUT_R, "R", SHAPE(layer->directions, width, layer->hidden));
    Value biases = operand(op, INPUT_B, "B", SHAPE(layer->directions, 2 * width));
    // A GRU's reset gate may apply to its last recurrent bias, which then cannot be added here.
    int64_t late = layer->how.cell == CELL_GRU && layer->how.is_variant ? layer->hidden : 0;
    Value bias = add(slice(biases, 1, 0, width),
                     pad_axis(slice(biases, 1, width, width - late), 1, 0, late));
    Value gates = input_gates(layer, x, weights, bias);
    Value extras =
        gather_extras(op, layer, slice(biases, 1, 2 * width - layer->hidden, layer->hidden));
    if (layer->steps == 0) {
        return slice(extras, 2, EXTRA_OUTPUT, 2);
    }
    recurrent = contiguous(swap_last_axes(recurrent));
    // A recurrence that reads floats needs all of them, so decoding them in each run would save no
    // memory.
    node_base(recurrent)->is_folded |= layer->is_quantised && recurrent->is_constant;
    return recurrence(gates, recurrent, extras, &layer->how);
}

void lower_recurrent(Op *op) {
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    int direction = attr_choice(op, "direction", directions);
    Value x = real_input(op, INPUT_X);
    Layer layer = {
        .how = {.cell = (Cell)op->variant,
                .is_reversed = direction == REVERSE,
                .is_variant = attr_flag(
                    op, op->variant == CELL_GRU ? "linear_before_reset" : "input_forget", false),
                .clip = attr_float(op, "clip", FLT_MAX)},
        .is_batch_first = attr_flag(op, "layout", false),
        .is_quantised = has_input(op, INPUT_W_SCALE),
        .directions = direction == BIDIRECTIONAL ? 2 : 1};
    if (!(layer.how.clip > 0)) {
        op_invalid(op, "attribute clip is %g, but must be above 0", (double)layer.how.clip);
    }
    if (x->type == TENON_FLOAT64) {
        op_unsupported(op, "float64 is not supported");
    }
    if (!expect_rank(op, x, "X", 3, 3) || !expect_rank(op, input(op, INPUT_W), "W", 3, 3) ||
        !expect_rank(op, input(op, INPUT_R), "R", 3, 3)) {
        return;
    }
    x = move_axis(x, !layer.is_batch_first, 0);
    layer.batch = dim(x, 0);
    layer.steps = dim(x, 1);
    layer.hidden = dim(input(op, INPUT_R), 2);
    (void)attr_int_in(op, "hidden_size", layer.hidden, layer.hidden, layer.hidden);
    read_activations(op, (int)layer.directions, &layer.how);
    Value all = cast(run_layer(op, &layer, x), input(op, INPUT_X)->type);
    output(op, 0,
           transpose(slice(all, 2, 0, layer.steps),
                     layer.is_batch_first ? (int[]){1, 2, 0, 3} : (int[]){2, 0, 1, 3}));
    for (int last = 0; last < 2; last++) {
        output(
            op, 1 + last,
            move_axis(squeeze(slice(all, 2, layer.steps + last, 1), 2), 0, layer.is_batch_first));
    }
}

// ---- DynamicQuantizeLSTM

// A scale or zero point, which is one value for each direction or for each of its columns.
static Value column_parameter(Op *op, int index, Value weights) {
    Value parameter = input(op, index);
    expect_rank(op, parameter, "a scale or zero point", 1, 2);
    parameter = rank_of(parameter) == 1 ? unsqueeze(parameter, 1) : parameter;
    // With one for each column, all directions make up one matrix of block-quantised weights.
    if (HAS_RARE_PATHS) {
        parameter = contiguous(expand(parameter, SHAPE(dim(weights, 0), dim(weights, 2))));
    }
    return expand(unsqueeze(parameter, 1), weights->shape);
}

// The weights come transposed, as [directions, inputs, gates].
static Value dequantised(Op *op, int index, int scale, int zero_point) {
    Value weights = input(op, index);
    expect_rank(op, weights, "a weight", 3, 3);
    return swap_last_axes(mul(centred(weights, column_parameter(op, zero_point, weights)),
                              column_parameter(op, scale, weights)));
}

// An LSTM with 8-bit weights. Its activations stay floats.
void lower_quantised_lstm(Op *op) {
    Value inputs[INPUT_R_ZERO + 1];
    for (int index = 0; index < COUNT_OF(inputs); index++) {
        inputs[index] = has_input(op, index) ? input(op, index) : NULL;
    }
    inputs[INPUT_W] = dequantised(op, INPUT_W, INPUT_W_SCALE, INPUT_W_ZERO);
    inputs[INPUT_R] = dequantised(op, INPUT_R, INPUT_R_SCALE, INPUT_R_ZERO);
    Op plain = *op;
    plain.inputs = inputs;
    lower_recurrent(&plain);
}
