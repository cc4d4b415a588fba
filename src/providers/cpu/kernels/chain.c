// Recognises the epilogues that a product's micro-kernel can do itself. Each `peel` takes the
// number of a step, and returns that of the step beneath its pattern, or the same if it is absent.
#include <math.h>

#include "providers/cpu/interp/expression.h"

static const Step *step_at(const Formula *formula, int at) {
    return &formula->expression->steps[at];
}

static bool is_function(const Step *step, MapFunction function) {
    return step->kind == STEP_MAP && step->function == function;
}

static bool has_dense_rows(const Formula *formula, Type type, int view) {
    return type == TENON_FLOAT32 && nest_stride(&formula->columns, view) == 1;
}

static bool is_dense_load(const Formula *formula, const Step *step) {
    return step->kind == STEP_LOAD && has_dense_rows(formula, step->type, step->operand);
}

static bool is_column_load(const Formula *formula, const Step *step) {
    return is_dense_load(formula, step) && nest_stride(&formula->rows, step->operand) == 0;
}

static int peel_limit(const Formula *formula, int at, MapFunction function, float *limit) {
    const Step *step = step_at(formula, at);
    for (int side = 0; side < 2 && is_function(step, function); side++) {
        const Step *bound = step_at(formula, step->arguments[side]);
        if (bound->kind == STEP_IMMEDIATE) {
            *limit = (float)bound->immediate.real;
            return step->arguments[1 - side];
        }
    }
    return at;
}

static int peel_slope(Formula *formula, int at) {
    int arguments[3];
    if (match_idiom(formula->expression->steps, at, arguments) != IDIOM_LEAK ||
        !is_column_load(formula, step_at(formula, arguments[1]))) {
        return at;
    }
    formula->chain.slope = step_at(formula, arguments[1])->operand;
    return arguments[0];
}

// An idiom of one value and some numbers.
static int peel_curve(Formula *formula, int at) {
    int arguments[3];
    Idiom idiom = match_idiom(formula->expression->steps, at, arguments);
    if (idiom == IDIOM_NONE || idiom == IDIOM_CLAMP) {
        return at;
    }
    for (int i = 1; i < idiom_arity(idiom); i++) {
        const Step *number = step_at(formula, arguments[i]);
        if (number->kind != STEP_IMMEDIATE) {
            return at;
        }
        formula->chain.curve_numbers[i - 1].f32 = (float)number->immediate.real;
    }
    formula->chain.curve = formula->isa->idioms[idiom];
    return arguments[0];
}

static int peel_addend(Formula *formula, int at) {
    Chain *chain = &formula->chain;
    const Step *step = step_at(formula, at);
    for (int side = 0; side < 2 && is_function(step, MAP_ADD); side++) {
        const Step *addend = step_at(formula, step->arguments[side]);
        bool is_bias = chain->bias == NO_OPERAND && is_column_load(formula, addend);
        if (is_bias || (chain->residual == NO_OPERAND && is_dense_load(formula, addend))) {
            *(is_bias ? &chain->bias : &chain->residual) = addend->operand;
            return step->arguments[1 - side];
        }
    }
    return at;
}

void formula_match_chain(Formula *formula) {
    Chain *chain = &formula->chain;
    *chain = (Chain){.bias = NO_OPERAND,
                     .residual = NO_OPERAND,
                     .slope = NO_OPERAND,
                     .limits = {.low = -INFINITY, .high = INFINITY}};
    if (!has_dense_rows(formula, formula->output->type, formula->expression->operand_count)) {
        return;
    }
    int last = peel_curve(formula, formula->expression->step_count - 1);
    int at = peel_limit(formula, last, MAP_MIN, &chain->limits.high);
    at = peel_limit(formula, at, MAP_MAX, &chain->limits.low);
    chain->limits.clamps = at != last;
    at = peel_addend(formula, peel_addend(formula, peel_slope(formula, at)));
    chain->is_matched = step_at(formula, at)->kind == STEP_RESULT &&
                        step_at(formula, at)->type == TENON_FLOAT32 &&
                        chain->limits.low <= chain->limits.high;
}

static float *first_element(const Worker *worker, const Operand *operand, int64_t address) {
    return (float *)worker->buffers[operand->buffer] + operand->view.offset + address;
}

static float *operand_start(const Formula *formula, const Worker *worker, const int64_t *addresses,
                            int operand) {
    return operand == NO_OPERAND
               ? NULL
               : first_element(worker, &formula->expression->operands[operand], addresses[operand]);
}

bool formula_aim(const Formula *formula, const Worker *worker, const Region *region,
                 Product *product) {
    const Chain *chain = &formula->chain;
    int64_t addresses[MAX_LOOP_VIEWS] = {0};
    if (!chain->is_matched ||
        nest_locate(&formula->rows, region->row, addresses) < region->extent.rows ||
        nest_locate(&formula->columns, region->column, addresses) < region->extent.columns) {
        return false;
    }
    int output = formula->expression->operand_count;
    product->out = first_element(worker, formula->output, addresses[output]);
    product->out_stride = nest_stride(&formula->rows, output);
    product->finish = chain->limits;
    product->finish.bias = operand_start(formula, worker, addresses, chain->bias);
    product->finish.slope = operand_start(formula, worker, addresses, chain->slope);
    product->finish.residual = operand_start(formula, worker, addresses, chain->residual);
    if (chain->residual != NO_OPERAND) {
        product->finish.residual_stride = nest_stride(&formula->rows, chain->residual);
    }
    return true;
}

void formula_bend(const Formula *formula, Plane stored, Extent extent) {
    const Chain *chain = &formula->chain;
    if (chain->curve) {
        mapping_run(chain->curve, &(Mapping){.out = stored,
                                             .in = {stored, uniform_plane(&chain->curve_numbers[0]),
                                                    uniform_plane(&chain->curve_numbers[1])},
                                             .extent = extent});
    }
}
