// Recognises the epilogues that a GEMM's micro-kernel can do itself. Each `peel` takes the number
// of a step. It returns that of the step beneath its pattern, or the same number if the pattern is
// absent.
#include <math.h>

#include "providers/cpu/interp/expression.h"

static const Step *step_at(const FusedExpression *fused, int at) {
    return &fused->expression->steps[at];
}

static bool has_dense_rows(const FusedExpression *fused, Type type, int view) {
    return type == TENON_FLOAT32 && nest_stride(&fused->columns, view) == 1;
}

static bool is_dense_load(const FusedExpression *fused, const Step *step) {
    return step->kind == STEP_LOAD && has_dense_rows(fused, step->type, step->operand);
}

static bool is_column_load(const FusedExpression *fused, const Step *step) {
    return is_dense_load(fused, step) && nest_stride(&fused->rows, step->operand) == 0;
}

static int peel_limit(const FusedExpression *fused, int at, MapFunction function, float *limit) {
    const Step *step = step_at(fused, at);
    for (int side = 0; side < 2 && step_is_map(step, function); side++) {
        const Step *bound = step_at(fused, step->arguments[side]);
        if (bound->kind == STEP_IMMEDIATE) {
            *limit = (float)bound->immediate.real;
            return step->arguments[1 - side];
        }
    }
    return at;
}

static int peel_slope(FusedExpression *fused, int at) {
    int arguments[3];
    if (match_idiom(fused->expression->steps, at, arguments) != IDIOM_LEAK ||
        !is_column_load(fused, step_at(fused, arguments[1]))) {
        return at;
    }
    fused->chain.slope = step_at(fused, arguments[1])->operand;
    return arguments[0];
}

// An activation: an idiom of one value and some numbers.
static int peel_activation(FusedExpression *fused, int at) {
    int arguments[3];
    Idiom idiom = match_idiom(fused->expression->steps, at, arguments);
    if (idiom == IDIOM_NONE || idiom == IDIOM_CLAMP || idiom == IDIOM_DEQUANTISE) {
        return at;
    }
    for (int i = 1; i < idiom_arity(idiom); i++) {
        const Step *number = step_at(fused, arguments[i]);
        if (number->kind != STEP_IMMEDIATE) {
            return at;
        }
        fused->chain.activation_numbers[i - 1].f32 = (float)number->immediate.real;
    }
    fused->chain.activation = fused->isa->idioms[idiom];
    return arguments[0];
}

static int peel_addend(FusedExpression *fused, int at) {
    Chain *chain = &fused->chain;
    const Step *step = step_at(fused, at);
    for (int side = 0; side < 2 && step_is_map(step, MAP_ADD); side++) {
        const Step *addend = step_at(fused, step->arguments[side]);
        bool is_bias = chain->bias == NO_OPERAND && is_column_load(fused, addend);
        if (is_bias || (chain->residual == NO_OPERAND && is_dense_load(fused, addend))) {
            *(is_bias ? &chain->bias : &chain->residual) = addend->operand;
            return step->arguments[1 - side];
        }
    }
    return at;
}

void fused_match_chain(FusedExpression *fused) {
    Chain *chain = &fused->chain;
    *chain = (Chain){.bias = NO_OPERAND,
                     .residual = NO_OPERAND,
                     .slope = NO_OPERAND,
                     .limits = {.low = -INFINITY, .high = INFINITY}};
    if (!has_dense_rows(fused, fused->output->type, fused->expression->operand_count)) {
        return;
    }
    int last = peel_activation(fused, fused->expression->step_count - 1);
    int at = peel_limit(fused, last, MAP_MIN, &chain->limits.high);
    at = peel_limit(fused, at, MAP_MAX, &chain->limits.low);
    chain->limits.clamps = at != last;
    at = peel_addend(fused, peel_addend(fused, peel_slope(fused, at)));
    chain->is_matched = step_at(fused, at)->kind == STEP_RESULT &&
                        step_at(fused, at)->type == TENON_FLOAT32 &&
                        chain->limits.low <= chain->limits.high;
}

static float *first_element(const Worker *worker, const Operand *operand, int64_t address) {
    return (float *)worker->buffers[operand->buffer] + operand->view.offset + address;
}

static float *operand_start(const FusedExpression *fused, const Worker *worker,
                            const int64_t *addresses, int operand) {
    return operand == NO_OPERAND
               ? NULL
               : first_element(worker, &fused->expression->operands[operand], addresses[operand]);
}

bool fused_attach_chain(const FusedExpression *fused, const Worker *worker, const Region *region,
                        GemmBlock *gemm) {
    const Chain *chain = &fused->chain;
    int64_t addresses[MAX_LOOP_VIEWS] = {0};
    if (!chain->is_matched ||
        nest_locate(&fused->rows, region->row, addresses) < region->extent.rows ||
        nest_locate(&fused->columns, region->column, addresses) < region->extent.columns) {
        return false;
    }
    int output = fused->expression->operand_count;
    gemm->out = first_element(worker, fused->output, addresses[output]);
    gemm->out_stride = nest_stride(&fused->rows, output);
    gemm->finish = chain->limits;
    gemm->finish.bias = operand_start(fused, worker, addresses, chain->bias);
    gemm->finish.slope = operand_start(fused, worker, addresses, chain->slope);
    gemm->finish.residual = operand_start(fused, worker, addresses, chain->residual);
    if (chain->residual != NO_OPERAND) {
        gemm->finish.residual_stride = nest_stride(&fused->rows, chain->residual);
    }
    return true;
}

void fused_activate(const FusedExpression *fused, Plane stored, Extent extent) {
    const Chain *chain = &fused->chain;
    if (chain->activation) {
        mapping_run(chain->activation,
                    &(Mapping){.out = stored,
                               .in = {stored, uniform_plane(&chain->activation_numbers[0]),
                                      uniform_plane(&chain->activation_numbers[1])},
                               .extent = extent});
    }
}
