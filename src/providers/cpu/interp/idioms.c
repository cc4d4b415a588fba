// Recognises runs of float32 steps that one loop does at once.
#include <math.h>

#include "ir/quantisation.h"
#include "providers/cpu/interp/expression.h"

static bool is_float_map(const Step *steps, int at, MapFunction function) {
    return step_is_map(&steps[at], function) && type_class(steps[at].type) == CLASS_F32;
}

static bool is_number(const Step *step) {
    return step->kind == STEP_IMMEDIATE && !isnan(step->immediate.real);
}

// If the step is `function` of a value and this number: the value. Else NO_STEP.
static int beside_number(const Step *steps, int at, MapFunction function, float number) {
    bool is_match = at != NO_STEP && is_float_map(steps, at, function);
    for (int side = function == MAP_DIV; is_match && side < 2; side++) {
        const Step *step = &steps[steps[at].arguments[side]];
        if (is_number(step) && (float)step->immediate.real == number) {
            return steps[at].arguments[1 - side];
        }
    }
    return NO_STEP;
}

// The x of 1 + erf(x / sqrt(2)), or NO_STEP.
static int gate_argument(const Step *steps, int at) {
    const float root_two = 1.41421356237F;
    const float root_half = 0.70710678119F;
    int erf = beside_number(steps, at, MAP_ADD, 1);
    if (erf == NO_STEP || !is_float_map(steps, erf, MAP_ERF)) {
        return NO_STEP;
    }
    int x = beside_number(steps, steps[erf].arguments[0], MAP_MUL, root_half);
    return x != NO_STEP ? x : beside_number(steps, steps[erf].arguments[0], MAP_DIV, root_two);
}

// GELU: x * (1 + erf(x / sqrt(2))) * 0.5, with the factors in any order.
static bool match_gelu(const Step *steps, int at, int *arguments) {
    for (int side = 0; side < 2 && is_float_map(steps, at, MAP_MUL); side++) {
        int inner = steps[at].arguments[side];
        int factors[] = {steps[at].arguments[1 - side], steps[inner].arguments[0],
                         steps[inner].arguments[1]};
        for (int order = 0; order < 6 && is_float_map(steps, inner, MAP_MUL); order++) {
            const Step *half = &steps[factors[order / 2]];
            arguments[0] = factors[(order / 2 + 1 + order % 2) % 3];
            if (is_number(half) && half->immediate.real == 0.5 &&
                gate_argument(steps, factors[(order / 2 + 2 - order % 2) % 3]) == arguments[0]) {
                return true;
            }
        }
    }
    return false;
}

// An addition to `function` of two things, which come first among the arguments.
static bool match_sum(const Step *steps, int at, MapFunction function, bool is_rounded,
                      int *arguments) {
    for (int side = 0; side < 2 && is_float_map(steps, at, MAP_ADD); side++) {
        int term = steps[at].arguments[side];
        if (is_rounded && !is_float_map(steps, term, MAP_ROUND)) {
            continue;
        }
        term = is_rounded ? steps[term].arguments[0] : term;
        if (is_float_map(steps, term, function)) {
            arguments[0] = steps[term].arguments[0];
            arguments[1] = steps[term].arguments[1];
            arguments[2] = steps[at].arguments[1 - side];
            return true;
        }
    }
    return false;
}

static bool match_clamp(const Step *steps, int at, int *arguments) {
    if (!is_float_map(steps, at, MAP_MIN) ||
        !is_float_map(steps, steps[at].arguments[0], MAP_MAX)) {
        return false;
    }
    const Step *raised = &steps[steps[at].arguments[0]];
    arguments[0] = raised->arguments[0];
    arguments[1] = raised->arguments[1];
    arguments[2] = steps[at].arguments[1];
    return is_number(&steps[arguments[1]]) && is_number(&steps[arguments[2]]);
}

// Swish, x * sigmoid(x); or hard swish, x * clamp(a * x + b, 0, 1).
static Idiom match_swish(const Step *steps, int at, int *arguments) {
    for (int side = 0; side < 2 && is_float_map(steps, at, MAP_MUL); side++) {
        int x = steps[at].arguments[side];
        int gate = steps[at].arguments[1 - side];
        int line = beside_number(steps, beside_number(steps, gate, MAP_MIN, 1), MAP_MAX, 0);
        if (is_float_map(steps, gate, MAP_SIGMOID) && steps[gate].arguments[0] == x) {
            arguments[0] = x;
            return IDIOM_SWISH;
        }
        if (line != NO_STEP && match_sum(steps, line, MAP_MUL, false, arguments) &&
            arguments[0] == x) {
            return IDIOM_HARD_SWISH;
        }
    }
    return IDIOM_NONE;
}

// where(x < 0, x * slope, x)
static bool match_leak(const Step *steps, int at, int *arguments) {
    if (!is_float_map(steps, at, MAP_WHERE) ||
        !is_float_map(steps, steps[at].arguments[1], MAP_MUL)) {
        return false;
    }
    const Step *test = &steps[steps[at].arguments[0]];
    const int *factors = steps[steps[at].arguments[1]].arguments;
    int x = arguments[0] = steps[at].arguments[2];
    arguments[1] = factors[factors[0] == x];
    return (factors[0] == x || factors[1] == x) && step_is_map(test, MAP_LESS) &&
           test->arguments[0] == x && is_number(&steps[test->arguments[1]]) &&
           steps[test->arguments[1]].immediate.real == 0;
}

// All of QuantizeLinear to a byte: the cast of a SATURATE of a QUANTISE.
static Idiom match_byte_cast(const Step *steps, int at, int *arguments) {
    bool is_signed = steps[at].type == TENON_INT8;
    if (!step_is_map(&steps[at], MAP_CAST) || (!is_signed && steps[at].type != TENON_UINT8)) {
        return IDIOM_NONE;
    }
    int raised =
        beside_number(steps, steps[at].arguments[0], MAP_MIN, is_signed ? INT8_MAX : UINT8_MAX);
    int whole = beside_number(steps, raised, MAP_MAX, is_signed ? INT8_MIN : 0);
    if (whole == NO_STEP || !is_float_map(steps, whole, MAP_ROUND) ||
        !match_sum(steps, steps[whole].arguments[0], MAP_DIV, true, arguments)) {
        return IDIOM_NONE;
    }
    return is_signed ? IDIOM_TO_INT8 : IDIOM_TO_UINT8;
}

// (cast(integer) - zero point) * scale
static bool match_dequantise(const Step *steps, int at, int *arguments) {
    if (!is_float_map(steps, at, MAP_MUL) ||
        !is_float_map(steps, steps[at].arguments[0], MAP_SUB)) {
        return false;
    }
    const Step *centred = &steps[steps[at].arguments[0]];
    const Step *widened = &steps[centred->arguments[0]];
    if (!step_is_map(widened, MAP_CAST) || widened->type != TENON_FLOAT32) {
        return false;
    }
    arguments[0] = widened->arguments[0];
    arguments[1] = centred->arguments[1];
    arguments[2] = steps[at].arguments[1];
    return type_class(steps[arguments[0]].type) == CLASS_I32;
}

int match_lookup(const Expression *expression, int at) {
    const Step *take = &expression->steps[at];
    if (take->kind != STEP_TAKE || !type_is_byte(take->type)) {
        return NO_STEP;
    }
    const Step *offset = &expression->steps[take->arguments[0]];
    const Step *index = &expression->steps[offset->arguments[0]];
    View table = view_distinct(&expression->operands[take->operand].view);
    bool is_one = offset->arguments[1] == NO_STEP && offset->extent == BYTE_VALUES &&
                  offset->stride == 1 && offset->counts_back && shape_count(&table.shape) == 1 &&
                  step_is_map(index, MAP_CAST) &&
                  type_is_byte(expression->steps[index->arguments[0]].type);
    return is_one ? index->arguments[0] : NO_STEP;
}

int idiom_arity(Idiom idiom) {
#define X(NAME, arity, result) [IDIOM_##NAME] = (arity),
    static const int arities[] = {IDIOMS(X)};
#undef X
    return arities[idiom];
}

Idiom match_idiom(const Step *steps, int at, int arguments[3]) {
    Idiom swish = match_swish(steps, at, arguments);
    if (swish != IDIOM_NONE) {
        return swish;
    }
    if (match_dequantise(steps, at, arguments)) {
        return IDIOM_DEQUANTISE;
    }
    if (match_gelu(steps, at, arguments)) {
        return IDIOM_GELU;
    }
    if (match_leak(steps, at, arguments)) {
        return IDIOM_LEAK;
    }
    if (match_sum(steps, at, MAP_MUL, false, arguments)) {
        return IDIOM_MULTIPLY_ADD;
    }
    int line = beside_number(steps, at, MAP_MAX, 0);
    if (line != NO_STEP && match_sum(steps, line, MAP_MUL, false, arguments)) {
        return IDIOM_RECTIFIED_LINE;
    }
    if (match_sum(steps, at, MAP_DIV, true, arguments)) {
        return IDIOM_QUANTISE;
    }
    if (!match_clamp(steps, at, arguments)) {
        return match_byte_cast(steps, at, arguments);
    }
    if (!is_float_map(steps, arguments[0], MAP_ROUND)) {
        return IDIOM_CLAMP;
    }
    arguments[0] = steps[arguments[0]].arguments[0];
    return IDIOM_SATURATE;
}
