// Recurrent layers. A task takes some examples in one direction through all of their steps.
#include <float.h>
#include <math.h>
#include <string.h>

#include "ir/build.h"
#include "providers/cpu/kernels/digit_gemm.h"

enum {
    MOST_EXAMPLES = 48,
    FEWEST_STEPS_TO_PACK = 3,
    UNPACKED_K = 16,          // rows of plain weights that are read side by side
    PIECE_FLOATS = 32 * 1024, // of packed weights
    FEWEST_BYTES = 64 * 1024, // fewer weights stay in the cache as floats
    LONGEST_BYTE_SUM = INT32_MAX / (UINT8_MAX * UINT8_MAX)
};

typedef struct RecurrencePlan {
    int64_t examples; // in a task
    int64_t pitch;    // between their states
    int64_t *rows;    // the offset of each state
    int64_t *taps;    // if the weights are not packed: 0, 1, 2, ...
    DigitPlan bytes;  // if the weights are those; else zeroed
    size_t state;     // from here on, scratch
    size_t panels;
} RecurrencePlan;

// Each example has a row of `pitch` numbers: its extras, the sums of its gates, and a spare vector.
// The pointers are into the first.
typedef struct State {
    const Isa *isa;
    const RecurrencePlan *plan;
    const Recurrence *how;
    const Activation *activations;
    const float *weights;
    float *panels; // the same, packed: the joint gates, and then the rest
    DigitGemm bytes;
    int64_t hidden;
    int64_t examples;
    bool has_peepholes;
    bool is_backwards; // the weights are read in turns from either end, which finds some cached
    float *output;
    float *cell;
    float *extras; // those from EXTRA_GATES on
    float *sums;
} State;

// One example's rows of an operand [directions, batch, rows, columns].
static Plane rows_of(const Worker *worker, const Operand *operand, int64_t direction,
                     int64_t example) {
    const int64_t *strides = operand->view.strides;
    Elements rows = operand_matrix(worker, operand, direction * strides[0] + example * strides[1]);
    return elements_plane(&rows);
}

// The activations that have no SIMD loop.
static float activation_at(Activation activation, float x) {
    switch (activation.kind) {
    case ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case ACTIVATION_AFFINE:
        return activation.alpha * x + activation.beta;
    case ACTIVATION_LEAKY_RELU:
        return x < 0 ? activation.alpha * x : x;
    case ACTIVATION_THRESHOLDED_RELU:
        return x <= activation.alpha ? 0 : x;
    case ACTIVATION_SCALED_TANH:
        return activation.alpha * tanhf(activation.beta * x);
    case ACTIVATION_HARD_SIGMOID:
        x = activation.alpha * x + activation.beta;
        return x < 0 ? 0 : x > 1 ? 1 : x;
    case ACTIVATION_ELU:
        return x < 0 ? activation.alpha * expm1f(x) : x;
    case ACTIVATION_SOFTSIGN:
        return x / (1 + fabsf(x));
    default:
        return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
    }
}

// ---- `hidden` numbers of each example

static Plane of_each(const State *state, float *x) {
    return dense_plane(x, state->plan->pitch);
}

static void run_loop(const State *state, MapLoop loop, float *out, Plane a, Plane b, Plane c) {
    loop(&(Mapping){
        .out = of_each(state, out), .in = {a, b, c}, .extent = {state->examples, state->hidden}});
}

static void apply(const State *state, MapFunction function, float *out, float *a, float *b) {
    run_loop(state, state->isa->maps[CLASS_F32][function], out, of_each(state, a),
             of_each(state, b), (Plane){0});
}

static void copy_each(const State *state, float *out, float *x) {
    run_loop(state, state->isa->copy_words, out, of_each(state, x), (Plane){0}, (Plane){0});
}

// out += a * b
static void add_product(const State *state, float *out, float *a, float *b) {
    run_loop(state, state->isa->idioms[IDIOM_MULTIPLY_ADD], out, of_each(state, a),
             of_each(state, b), of_each(state, out));
}

static void complement(const State *state, float *out, float *x) {
    static const Number one = {.f32 = 1};
    run_loop(state, state->isa->maps[CLASS_F32][MAP_SUB], out, uniform_plane(&one),
             of_each(state, x), (Plane){0});
}

static bool saturates(Activation activation) {
    return activation.kind == ACTIVATION_SIGMOID || activation.kind == ACTIVATION_TANH;
}

static void activate(const State *state, int which, float *out, float *x) {
    Activation activation = state->activations[which];
    if (saturates(activation)) {
        apply(state, activation.kind == ACTIVATION_TANH ? MAP_TANH : MAP_SIGMOID, out, x, x);
        return;
    }
    for (int64_t example = 0; example < state->examples; example++) {
        int64_t first = state->plan->rows[example];
        for (int64_t unit = first; unit < first + state->hidden; unit++) {
            out[unit] = activation_at(activation, x[unit]);
        }
    }
}

// Clips and activates `count` neighbouring gates.
static void gate(const State *state, int activation, float *x, int count) {
    State wide = *state;
    wide.hidden *= count;
    if (state->how->clip < FLT_MAX || !saturates(state->activations[activation])) {
        Number limits[] = {{.f32 = -state->how->clip}, {.f32 = state->how->clip}};
        run_loop(&wide, state->isa->idioms[IDIOM_CLAMP], x, of_each(state, x),
                 uniform_plane(&limits[0]), uniform_plane(&limits[1]));
    }
    activate(&wide, activation, x, x);
}

static float *sums_of(const State *state, int which) {
    return state->sums + which * state->hidden;
}

// ---- The recurrent weights

// The columns of the gates that the output reaches in one GEMM. A GRU's last gate follows later.
static int64_t joint_columns(Cell cell, int64_t hidden) {
    return (cell - (cell == CELL_GRU)) * hidden;
}

static int64_t panel_floats(const Isa *isa, int64_t columns, int64_t hidden) {
    return round_up(columns, isa->panel_columns) * hidden;
}

// Without a dot product, bytes pay only where few examples share the fetching of the weights.
static bool keeps_bytes(const Node *node, bool has_int8_dot) {
    const BlockWeights *blocks = node_block_weights(node);
    int64_t hidden = dim(node->inputs[1], 1);
    return blocks && blocks->format.bits == 8 && blocks->format.block == hidden &&
           hidden <= LONGEST_BYTE_SUM && node->attributes.recurrence.cell != CELL_GRU &&
           hidden * dim(node->inputs[1], 2) >= FEWEST_BYTES &&
           (has_int8_dot || node->shape.dims[1] == 1);
}

static bool reads_bytes(const State *state) {
    return HAS_RARE_PATHS && state->plan->bytes.k > 0;
}

// A recurrence whose weights are constant has them in panels, as State.panels, for each direction.
Packing pack_recurrence(const Isa *isa, const Node *node, bool has_int8_dot) {
    Value weights = node->inputs[1];
    Cell cell = node->attributes.recurrence.cell;
    Packing packing = {GEMM_PLAIN, {node->inputs[0], weights, node->inputs[2]}};
    if (keeps_bytes(node, has_int8_dot)) {
        packing = pack_digit_gemm(isa, node);
    } else if (node_is_weight(weights)) {
        Value rows = unsqueeze(move_axis(weights, 2, 1), 3);
        int64_t joint = joint_columns(cell, dim(weights, 1));
        Value parts[2] = {pack_panels(isa, slice(rows, 1, 0, joint))};
        if (cell == CELL_GRU) {
            parts[1] = pack_panels(isa, slice(rows, 1, joint, dim(weights, 1)));
        }
        packing.kind = GEMM_PACKED;
        packing.inputs[1] = contiguous(concat(parts, 1 + (cell == CELL_GRU), 1));
    }
    return packing;
}

// Finds the weights of a direction, or puts them into the scratch as panels.
static void fetch_weights(const Job *job, const Worker *worker, int64_t direction, State *state) {
    const Kernel *kernel = job->kernel;
    int64_t hidden = state->hidden;
    int64_t joint = joint_columns(state->how->cell, hidden);
    if (reads_bytes(state)) {
        state->bytes = digit_gemm_start(job, worker, &state->plan->bytes, direction);
        return;
    }
    Elements weights =
        operand_matrix(worker, &kernel->inputs[1], direction * kernel->inputs[1].view.strides[0]);
    state->weights = elements_plane(&weights).data;
    if (HAS_RARE_PATHS && kernel->kind == GEMM_PACKED) {
        state->panels = elements_plane(&weights).data;
    } else if (!state->plan->taps) {
        load_panels(job->isa, state->panels, weights, (Extent){hidden, joint});
        weights.offset += joint;
        load_panels(job->isa, state->panels + panel_floats(job->isa, joint, hidden), weights,
                    (Extent){hidden, state->how->cell * hidden - joint});
    }
}

static void multiply_unpacked(const State *state, GemmBlock gemm, const float *weights) {
    gemm.k_count = 1;
    gemm.taps = state->plan->taps;
    gemm.tap_stride = state->how->cell * state->hidden;
    gemm.panel_stride = state->isa->panel_columns;
    for (int64_t k = 0; k < state->hidden; k += UNPACKED_K) {
        gemm.tap_count = min_i64(UNPACKED_K, state->hidden - k);
        gemm.b = weights + k * gemm.tap_stride;
        state->isa->gemm(&gemm);
        gemm.a = (const float *)gemm.a + gemm.tap_count;
    }
}

static void multiply_packed(const State *state, GemmBlock gemm, const float *panels) {
    int64_t columns = gemm.extent.columns;
    int64_t width = round_up(ceil_div(PIECE_FLOATS, state->hidden), state->isa->panel_columns);
    int64_t pieces = ceil_div(columns, width);
    float *out = gemm.out;
    gemm.k_count = state->hidden;
    gemm.taps = state->plan->rows; // whose first is 0
    gemm.tap_count = 1;
    gemm.panel_stride = state->hidden * state->isa->panel_columns;
    for (int64_t piece = 0; piece < pieces; piece++) {
        int64_t column = (state->is_backwards ? pieces - 1 - piece : piece) * width;
        gemm.extent.columns = min_i64(width, columns - column);
        gemm.partial = gemm.out = out + column;
        gemm.b = panels + column * state->hidden;
        state->isa->gemm(&gemm);
    }
}

// Adds to `out` a vector times the weights of the joint gates, or of the rest.
static void multiply(const State *state, const float *vector, bool is_joint, float *out) {
    int64_t joint = joint_columns(state->how->cell, state->hidden);
    GemmBlock gemm = {.extent = {state->examples, is_joint ? joint : state->hidden},
                      .a = vector,
                      .rows = state->plan->rows,
                      .partial_stride = state->plan->pitch,
                      .out_stride = state->plan->pitch};
    gemm.partial = gemm.out = out;
    if (reads_bytes(state)) {
        digit_gemm_run(&state->bytes, of_each(state, out), of_each(state, (float *)vector),
                       state->examples, state->is_backwards);
    } else if (state->plan->taps) {
        multiply_unpacked(state, gemm, state->weights + (is_joint ? 0 : joint));
    } else {
        multiply_packed(state, gemm,
                        state->panels +
                            (is_joint ? 0 : panel_floats(state->isa, joint, state->hidden)));
    }
}

// ---- Steps. Each finds its joint gates summed, and in the rest what the inputs add.

static void step_plain(const State *state) {
    gate(state, 0, state->sums, 1);
    copy_each(state, state->output, state->sums);
}

static void step_gru(const State *state) {
    enum { UPDATE, RESET, FRESH, SPARE };
    float *update = sums_of(state, UPDATE);
    float *reset = sums_of(state, RESET);
    float *fresh = sums_of(state, FRESH);
    gate(state, 0, update, 2);
    if (state->how->is_variant) {
        float *recurrent = sums_of(state, SPARE);
        copy_each(state, recurrent, state->extras);
        multiply(state, state->output, false, recurrent);
        add_product(state, fresh, recurrent, reset);
    } else {
        apply(state, MAP_MUL, reset, reset, state->output);
        multiply(state, reset, false, fresh);
    }
    gate(state, 1, fresh, 1);
    apply(state, MAP_MUL, state->output, state->output, update);
    complement(state, update, update);
    add_product(state, state->output, update, fresh);
}

static void peep(const State *state, int which) {
    add_product(state, sums_of(state, which), state->extras + which * state->hidden, state->cell);
    gate(state, 0, sums_of(state, which), 1);
}

static void step_lstm(const State *state) {
    enum { IN, OUT, FORGET, FRESH };
    if (state->has_peepholes) {
        peep(state, IN);
        peep(state, FORGET);
    } else {
        gate(state, 0, state->sums, FRESH);
    }
    if (state->how->is_variant) {
        complement(state, sums_of(state, FORGET), sums_of(state, IN));
    }
    gate(state, 1, sums_of(state, FRESH), 1);
    apply(state, MAP_MUL, state->cell, state->cell, sums_of(state, FORGET));
    add_product(state, state->cell, sums_of(state, IN), sums_of(state, FRESH));
    if (state->has_peepholes) {
        peep(state, OUT);
    }
    activate(state, 2, state->output, state->cell);
    apply(state, MAP_MUL, state->output, state->output, sums_of(state, OUT));
}

// ---- The whole

typedef struct Example {
    Plane gates;
    Plane results;
    int64_t length;
} Example;

static void store_row(const State *state, Plane results, int64_t row, Plane values) {
    plane_move(state->isa, sizeof(float), plane_from(results, row, 0, sizeof(float)), values,
               (Extent){1, state->hidden});
}

static State start_state(const Job *job, Worker *worker, int64_t direction, int64_t examples) {
    const RecurrencePlan *plan = job->plan;
    const Recurrence *how = &job->kernel->attributes.recurrence;
    int64_t hidden = job->kernel->output.view.shape.dims[3];
    float *rows = scratch_at(worker, plan->state);
    State state = {.isa = job->isa,
                   .plan = plan,
                   .how = how,
                   .activations = how->activations[direction],
                   .panels = scratch_at(worker, plan->panels),
                   .hidden = hidden,
                   .examples = examples,
                   .output = rows + EXTRA_OUTPUT * hidden,
                   .cell = rows + EXTRA_CELL * hidden,
                   .extras = rows + EXTRA_GATES * hidden,
                   .sums = rows + EXTRA_COUNT * hidden};
    memset(rows, 0, (size_t)(examples * plan->pitch) * sizeof *rows);
    fetch_weights(job, worker, direction, &state);
    return state;
}

// Loads an example's extras, and clears the results that no step will write.
static Example start_example(const Job *job, Worker *worker, State *state, int64_t direction,
                             int64_t number) {
    static const Number zero = {.f32 = 0};
    const Kernel *kernel = job->kernel;
    int64_t steps = kernel->output.view.shape.dims[2] - 2;
    int64_t hidden = state->hidden;
    float *row = scratch_at(worker, state->plan->state);
    row += state->plan->rows[number % state->plan->examples];
    plane_move(job->isa, sizeof(float), dense_plane(row, hidden),
               rows_of(worker, &kernel->inputs[kernel->input_count - 1], direction, number),
               (Extent){EXTRA_COUNT, hidden});
    for (int64_t at = EXTRA_GATES * hidden; at < EXTRA_COUNT * hidden; at++) {
        state->has_peepholes |= row[at] != 0;
    }
    Example example = {rows_of(worker, &kernel->inputs[0], direction, number),
                       rows_of(worker, &kernel->output, direction, number),
                       min_i64((int64_t)fmaxf(row[EXTRA_LENGTH * hidden], 0), steps)};
    for (int64_t step = example.length; step < steps + 2; step++) {
        store_row(state, example.results, step, uniform_plane(&zero));
    }
    return example;
}

// The step that an example is at. One that has ended repeats its last, and its results are dropped.
static int64_t step_of(const Example *example, int64_t iteration, bool is_reversed) {
    iteration = min_i64(iteration, max_i64(example->length - 1, 0));
    return is_reversed ? max_i64(example->length - 1 - iteration, 0) : iteration;
}

static void run_examples(const Job *job, Worker *worker, int64_t index) {
    static void (*const cells[])(const State *) = {
        [CELL_PLAIN] = step_plain, [CELL_GRU] = step_gru, [CELL_LSTM] = step_lstm};
    const RecurrencePlan *plan = job->plan;
    const int64_t *dims = job->kernel->output.view.shape.dims;
    int64_t direction = index % dims[0];
    int64_t first = index / dims[0] * plan->examples;
    State state = start_state(job, worker, direction, min_i64(plan->examples, dims[1] - first));
    bool is_reversed = state.how->is_reversed || direction;
    Example examples[MOST_EXAMPLES];
    int64_t count = state.examples;
    int64_t longest = 0;
    for (int64_t at = 0; at < count; at++) {
        examples[at] = start_example(job, worker, &state, direction, first + at);
        longest = max_i64(longest, examples[at].length);
    }
    for (int64_t iteration = 0; iteration < longest; iteration++) {
        for (int64_t at = 0; at < count; at++) {
            int64_t step = step_of(&examples[at], iteration, is_reversed);
            plane_move(job->isa, sizeof(float), dense_plane(state.sums + plan->rows[at], 0),
                       plane_from(examples[at].gates, step, 0, sizeof(float)),
                       (Extent){1, state.how->cell * state.hidden});
        }
        state.is_backwards = !state.is_backwards;
        multiply(&state, state.output, true, state.sums);
        cells[state.how->cell](&state);
        for (int64_t at = 0; at < count; at++) {
            const Example *example = &examples[at];
            Plane output = dense_plane(state.output + plan->rows[at], 0);
            if (iteration < example->length) {
                store_row(&state, example->results, step_of(example, iteration, is_reversed),
                          output);
            }
            if (iteration == example->length - 1) {
                store_row(&state, example->results, dims[2] - 2, output);
                store_row(&state, example->results, dims[2] - 1,
                          dense_plane(state.cell + plan->rows[at], 0));
            }
        }
    }
}

bool plan_recurrence(Job *job) {
    const Isa *isa = job->isa;
    const Shape *shape = &job->kernel->output.view.shape;
    int64_t hidden = shape->dims[3];
    Cell cell = job->kernel->attributes.recurrence.cell;
    RecurrencePlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan) {
        return false;
    }
    int64_t share = ceil_div(shape->dims[1], ceil_div(job->threads, shape->dims[0]));
    plan->examples = even_piece(shape->dims[1], min_i64(share, MOST_EXAMPLES), 1);
    // A GEMM reads its sums to the end of a vector.
    plan->pitch = round_up((EXTRA_COUNT + cell + 1) * hidden, isa->lanes) + isa->lanes;
    plan->rows = job_list_rows(job, plan->examples, plan->pitch);
    plan->state = job_reserve(job, plan->examples * plan->pitch, sizeof(float));
    GemmKind kind = HAS_RARE_PATHS ? job->kernel->kind : GEMM_PLAIN;
    bool packs = kind != GEMM_PLAIN || shape->dims[2] - 2 >= FEWEST_STEPS_TO_PACK ||
                 hidden % isa->lanes != 0;
    if (kind == GEMM_INT8) {
        plan->bytes = digit_gemm_plan(job, (Extent){plan->examples, cell * hidden}, hidden);
    } else if (!packs) {
        plan->taps = job_list_rows(job, UNPACKED_K, 1);
    } else if (kind != GEMM_PACKED) {
        int64_t joint = joint_columns(cell, hidden);
        plan->panels = job_reserve(job,
                                   panel_floats(isa, joint, hidden) +
                                       panel_floats(isa, cell * hidden - joint, hidden),
                                   sizeof(float));
    }
    job->task = run_examples;
    job->task_count = shape->dims[0] * ceil_div(shape->dims[1], plan->examples);
    job->work = (double)shape_count(shape) * (double)(cell * hidden);
    return plan->rows && (packs || plan->taps);
}
