// Recurrent layers. A task takes one example in one direction through all of its steps.
#include <math.h>
#include <string.h>

#include "providers/cpu/job.h"

enum { VECTOR_FLOATS = 4, VECTORS = 8, BLOCK = VECTOR_FLOATS * VECTORS };
enum { FEWEST_STEPS_TO_PACK = 4 };

typedef struct RecurrencePlan {
    bool packs;
    size_t state; // scratch, as is the next
    size_t panels;
} RecurrencePlan;

typedef float Floats
    __attribute__((vector_size(VECTOR_FLOATS * sizeof(float)), aligned(sizeof(float)), may_alias));

typedef struct State {
    const Isa *isa;
    const Recurrence *how;
    const Activation *activations;
    const float *weights;
    float *panels; // the same, packed gate by gate; or NULL
    float *extras; // those from EXTRA_GATES on
    int64_t hidden;
    float *output;
    float *cell;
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

// ---- Rows of `hidden` numbers

static void apply(const State *state, MapFunction function, float *out, float *a, float *b) {
    plane_apply(state->isa, function, CLASS_F32, dense_plane(out, 0), dense_plane(a, 0),
                dense_plane(b, 0), (Extent){1, state->hidden});
}

static void apply_idiom(const State *state, Idiom idiom, float *out, float *a, Plane b, Plane c) {
    state->isa->idioms[idiom](&(Mapping){
        .out = dense_plane(out, 0), .in = {dense_plane(a, 0), b, c}, .extent = {1, state->hidden}});
}

// out += a * b
static void add_product(const State *state, float *out, float *a, float *b) {
    apply_idiom(state, IDIOM_MULTIPLY_ADD, out, a, dense_plane(b, 0), dense_plane(out, 0));
}

static void complement(const State *state, float *out, float *x) {
    static const Number one = {.f32 = 1};
    plane_apply(state->isa, MAP_SUB, CLASS_F32, dense_plane(out, 0), uniform_plane(&one),
                dense_plane(x, 0), (Extent){1, state->hidden});
}

static void activate(const State *state, int which, float *out, float *x) {
    Activation activation = state->activations[which];
    if (activation.kind == ACTIVATION_SIGMOID || activation.kind == ACTIVATION_TANH) {
        apply(state, activation.kind == ACTIVATION_TANH ? MAP_TANH : MAP_SIGMOID, out, x, x);
        return;
    }
    for (int64_t unit = 0; unit < state->hidden; unit++) {
        out[unit] = activation_at(activation, x[unit]);
    }
}

static void gate(const State *state, int activation, float *x) {
    Number limits[] = {{.f32 = -state->how->clip}, {.f32 = state->how->clip}};
    apply_idiom(state, IDIOM_CLAMP, x, x, uniform_plane(&limits[0]), uniform_plane(&limits[1]));
    activate(state, activation, x, x);
}

static float *sums_of(const State *state, int which) {
    return state->sums + which * state->hidden;
}

static int64_t gate_panels(const Isa *isa, int64_t hidden) {
    return round_up(hidden, isa->panel_columns) * hidden;
}

static void multiply_unpacked(const State *state, const float *vector, int which, float *out) {
    int64_t width = state->how->cell * state->hidden;
    const float *weights = state->weights + which * state->hidden;
    int64_t column = 0;
    for (; column + BLOCK <= state->hidden; column += BLOCK) {
        Floats sums[VECTORS] = {0};
        for (int64_t row = 0; row < state->hidden; row++) {
            const Floats *parts = (const Floats *)(weights + row * width + column);
#pragma GCC unroll 8
            for (int part = 0; part < VECTORS; part++) {
                sums[part] += parts[part] * vector[row];
            }
        }
        memcpy(out + column, sums, sizeof sums);
    }
    for (; column < state->hidden; column++) {
        out[column] = 0;
        for (int64_t row = 0; row < state->hidden; row++) {
            out[column] += weights[row * width + column] * vector[row];
        }
    }
}

// A vector times one gate's weights, in a row that the next call overwrites.
static float *multiply(const State *state, const float *vector, int which) {
    static const int64_t start = 0;
    float *out = sums_of(state, state->how->cell);
    if (!state->panels) {
        multiply_unpacked(state, vector, which, out);
        return out;
    }
    state->isa->gemm(
        &(GemmBlock){.extent = {1, state->hidden},
                     .a = vector,
                     .rows = &start,
                     .taps = &start,
                     .tap_count = 1,
                     .k_count = state->hidden,
                     .b = state->panels + which * gate_panels(state->isa, state->hidden),
                     .panel_stride = state->hidden * state->isa->panel_columns,
                     .out = out});
    return out;
}

// Adds the recurrent part to what a gate was given.
static float *sum_gate(const State *state, const float *vector, int which) {
    float *sums = sums_of(state, which);
    apply(state, MAP_ADD, sums, sums, multiply(state, vector, which));
    return sums;
}

// ---- Steps. Each finds what the inputs add to its gates in the sums.

static void step_plain(const State *state) {
    gate(state, 0, sum_gate(state, state->output, 0));
    memcpy(state->output, state->sums, (size_t)state->hidden * sizeof(float));
}

static void step_gru(const State *state) {
    enum { UPDATE, RESET, FRESH };
    float *update = sum_gate(state, state->output, UPDATE);
    float *reset = sum_gate(state, state->output, RESET);
    float *fresh = sums_of(state, FRESH);
    gate(state, 0, update);
    gate(state, 0, reset);
    if (state->how->is_variant) {
        float *recurrent = multiply(state, state->output, FRESH);
        apply(state, MAP_ADD, recurrent, recurrent, state->extras);
        add_product(state, fresh, recurrent, reset);
    } else {
        apply(state, MAP_MUL, reset, reset, state->output);
        sum_gate(state, reset, FRESH);
    }
    gate(state, 1, fresh);
    apply(state, MAP_MUL, state->output, state->output, update);
    complement(state, update, update);
    add_product(state, state->output, update, fresh);
}

static float *lstm_gate(const State *state, int which) {
    float *sums = sum_gate(state, state->output, which);
    add_product(state, sums, state->extras + which * state->hidden, state->cell);
    gate(state, 0, sums);
    return sums;
}

static void step_lstm(const State *state) {
    enum { IN, OUT, FORGET, FRESH };
    float *in = lstm_gate(state, IN);
    if (state->how->is_variant) {
        complement(state, sums_of(state, FORGET), in);
    } else {
        lstm_gate(state, FORGET);
    }
    float *fresh = sum_gate(state, state->output, FRESH);
    gate(state, 1, fresh);
    apply(state, MAP_MUL, state->cell, state->cell, sums_of(state, FORGET));
    add_product(state, state->cell, in, fresh);
    float *out = lstm_gate(state, OUT);
    activate(state, 2, state->output, state->cell);
    apply(state, MAP_MUL, state->output, state->output, out);
}

// ---- The whole

static void store_row(const State *state, Plane results, int64_t row, float *values) {
    static const Number zero = {.f32 = 0};
    plane_move(state->isa, sizeof(float), plane_from(results, row, 0, sizeof(float)),
               values ? dense_plane(values, 0) : uniform_plane(&zero), (Extent){1, state->hidden});
}

// The scratch has a row for each extra, then for each gate, and one for a GEMV.
static State start_state(const Job *job, Worker *worker, int64_t direction, Plane extras) {
    const RecurrencePlan *plan = job->plan;
    const Recurrence *how = &job->kernel->attributes.recurrence;
    int64_t hidden = job->kernel->output.view.shape.dims[3];
    Elements weights = operand_matrix(worker, &job->kernel->inputs[1],
                                      direction * job->kernel->inputs[1].view.strides[0]);
    float *rows = scratch_at(worker, plan->state);
    State state = {.isa = job->isa,
                   .how = how,
                   .activations = how->activations[direction],
                   .weights = elements_plane(&weights).data,
                   .panels = plan->packs ? scratch_at(worker, plan->panels) : NULL,
                   .extras = rows + EXTRA_GATES * hidden,
                   .hidden = hidden,
                   .output = rows + EXTRA_OUTPUT * hidden,
                   .cell = rows + EXTRA_CELL * hidden,
                   .sums = rows + EXTRA_COUNT * hidden};
    plane_move(job->isa, sizeof(float), dense_plane(rows, hidden), extras,
               (Extent){EXTRA_COUNT, hidden});
    for (int which = 0; plan->packs && which < (int)how->cell; which++, weights.offset += hidden) {
        load_panels(job->isa, state.panels + which * gate_panels(job->isa, hidden), weights,
                    (Extent){hidden, hidden});
    }
    return state;
}

static void run_example(const Job *job, Worker *worker, int64_t index) {
    const Kernel *kernel = job->kernel;
    const Recurrence *how = &kernel->attributes.recurrence;
    const int64_t *dims = kernel->output.view.shape.dims;
    int64_t direction = index / dims[1];
    int64_t steps = dims[2] - 2;
    Plane gates = rows_of(worker, &kernel->inputs[0], direction, index % dims[1]);
    Plane extras = rows_of(worker, &kernel->inputs[2], direction, index % dims[1]);
    Plane results = rows_of(worker, &kernel->output, direction, index % dims[1]);
    State state = start_state(job, worker, direction, extras);
    int64_t length =
        min_i64((int64_t)fmaxf(((float *)extras.data)[EXTRA_LENGTH * extras.row_stride], 0), steps);
    for (int64_t iteration = 0; iteration < length; iteration++) {
        int64_t step = how->is_reversed || direction ? length - 1 - iteration : iteration;
        plane_move(job->isa, sizeof(float), dense_plane(state.sums, 0),
                   plane_from(gates, step, 0, sizeof(float)),
                   (Extent){1, how->cell * state.hidden});
        (how->cell == CELL_LSTM  ? step_lstm
         : how->cell == CELL_GRU ? step_gru
                                 : step_plain)(&state);
        store_row(&state, results, step, state.output);
    }
    for (int64_t step = length; step < steps; step++) {
        store_row(&state, results, step, NULL);
    }
    store_row(&state, results, steps, length ? state.output : NULL);
    store_row(&state, results, steps + 1, length ? state.cell : NULL);
}

bool plan_recurrence(Job *job) {
    const Shape *shape = &job->kernel->output.view.shape;
    Cell cell = job->kernel->attributes.recurrence.cell;
    RecurrencePlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan) {
        return false;
    }
    plan->packs = shape->dims[2] - 2 >= FEWEST_STEPS_TO_PACK;
    plan->state = job_reserve(job, (EXTRA_COUNT + cell + 1) * shape->dims[3], sizeof(float));
    if (plan->packs) {
        plan->panels =
            job_reserve(job, cell * gate_panels(job->isa, shape->dims[3]), sizeof(float));
    }
    job->task = run_example;
    job->task_count = shape->dims[0] * shape->dims[1];
    job->work = (double)shape_count(shape) * (double)(cell * shape->dims[3]);
    return true;
}
