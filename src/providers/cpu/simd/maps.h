// Element-wise loops on 32-bit classes, and the folds and exponentials of rows.
#ifndef TENON_PROVIDERS_CPU_SIMD_MAPS_H
#define TENON_PROVIDERS_CPU_SIMD_MAPS_H

#include "base/memory.h"
#include "providers/cpu/simd/special.h"

// Integers travel in a Vector as their bits.
typedef Vector (*Lanewise)(Vector a, Vector b, Vector c);

ALWAYS_INLINE void map_row(const Mapping *mapping, int64_t row, int arity, Lanewise function) {
    // A uniform input is read again and again from a vector of its copies.
    Vector copies[3];
    const float *in[3];
    int64_t steps[3];
    UNROLLED for (int i = 0; i < arity; i++) {
        const Plane *plane = &mapping->in[i];
        in[i] = (const float *)plane->data + row * plane->row_stride;
        steps[i] = plane->column_stride * LANES;
        if (steps[i] == 0) {
            uint32_t bits = 0;
            memcpy(&bits, in[i], sizeof bits);
            copies[i] = (Vector)((Words){0} + bits);
            in[i] = (const float *)&copies[i];
        }
    }
    float *out = (float *)mapping->out.data + row * mapping->out.row_stride;
    int64_t left = mapping->extent.columns;
    Vector x[3] = {{0}};
    _Pragma("GCC unroll 2") for (; left >= LANES; left -= LANES, out += LANES) {
        UNROLLED for (int i = 0; i < arity; i++) {
            x[i] = load(in[i]);
            in[i] += steps[i];
        }
        store(out, function(x[0], x[1], x[2]));
    }
    if (left > 0) {
        UNROLLED for (int i = 0; i < arity; i++) {
            x[i] = load_some(in[i], left);
        }
        store_some(out, function(x[0], x[1], x[2]), left);
    }
}

#define MAP_LOOP(name, arity, result)                                                              \
    ALWAYS_INLINE Vector name##_lanes(Vector a, Vector b, Vector c) {                              \
        (void)b;                                                                                   \
        (void)c;                                                                                   \
        return (Vector)(result);                                                                   \
    }                                                                                              \
    static void name(const Mapping *mapping) {                                                     \
        const Mapping local = *mapping;                                                            \
        for (int64_t row = 0; row < local.extent.rows; row++) {                                    \
            map_row(&local, row, arity, name##_lanes);                                             \
        }                                                                                          \
    }

ALWAYS_INLINE Ints truncate_to_ints(Vector x) {
    const float limit = 0x1p31F;
    Vector safe = (Vector)((Ints)at_least(x, splat(-limit)) & (x < limit));
    return __builtin_convertvector(safe, Ints) | ((x >= limit) & INT32_MAX);
}

// NaN gives 0, as in a cast.
ALWAYS_INLINE Ints quantise_within(Vector x, Vector scale, Vector zero_point, float low,
                                   float high) {
    Vector whole = vector_round(vector_round(x / scale) + zero_point);
    Ints clamped = (Ints)at_most(at_least(whole, splat(low)), splat(high));
    return __builtin_convertvector((Vector)(clamped & ~is_nan(whole)), Ints);
}

// Float64 is so much wider that no quotient rounds to the next integer.
ALWAYS_INLINE Words divide_ints(Ints a, Ints b) {
    Ints safe = (Ints)choose((b == 0) | (b == -1), (Vector)((Ints){0} + 1), (Vector)b);
    Words whole = (Words) __builtin_convertvector(
        __builtin_convertvector(a, Doubles) / __builtin_convertvector(safe, Doubles), Ints);
    return (Words)choose(b == -1, (Vector)(0 - whole), (Vector)whole) & (Words)(b != 0);
}

// X(FUNCTION, arity, result)
#define FLOAT_MAPS(X)                                                                              \
    X(NEG, 1, -a)                                                                                  \
    X(ABS, 1, magnitude(a))                                                                        \
    X(FLOOR, 1, vector_floor(a))                                                                   \
    X(CEIL, 1, -vector_floor(-a))                                                                  \
    X(ROUND, 1, vector_round(a))                                                                   \
    X(SQRT, 1, square_root(a))                                                                     \
    X(EXP, 1, vector_exp(a))                                                                       \
    X(LOG, 1, vector_log(a))                                                                       \
    X(LOG1P, 1, vector_log1p(a))                                                                   \
    X(SIN, 1, vector_sine(a, false))                                                               \
    X(COS, 1, vector_sine(a, true))                                                                \
    X(TANH, 1, vector_tanh(a))                                                                     \
    X(ERF, 1, vector_erf(a))                                                                       \
    X(SIGMOID, 1, vector_sigmoid(a))                                                               \
    X(IS_NAN, 1, is_nan(a) & 1)                                                                    \
    X(ADD, 2, a + b)                                                                               \
    X(SUB, 2, a - b)                                                                               \
    X(MUL, 2, (a * b))                                                                             \
    X(DIV, 2, a / b)                                                                               \
    X(MIN, 2, smaller(a, b))                                                                       \
    X(MAX, 2, larger(a, b))                                                                        \
    X(EQUAL, 2, (a == b) & 1)                                                                      \
    X(LESS, 2, (a < b) & 1)                                                                        \
    X(LESS_EQUAL, 2, (a <= b) & 1)

// Those that are the same for signed and unsigned integers.
#define WORD_MAPS(X)                                                                               \
    X(ADD, 2, (Words)a + (Words)b)                                                                 \
    X(SUB, 2, (Words)a - (Words)b)                                                                 \
    X(MUL, 2, ((Words)a * (Words)b))                                                               \
    X(EQUAL, 2, ((Words)a == (Words)b) & 1)                                                        \
    X(AND, 2, ((Words)a & (Words)b))                                                               \
    X(OR, 2, (Words)a | (Words)b)                                                                  \
    X(XOR, 2, (Words)a ^ (Words)b)                                                                 \
    X(WHERE, 3, choose((Ints)a == 0, c, b))

#define INT_MAPS(X)                                                                                \
    X(DIV, 2, divide_ints((Ints)a, (Ints)b))                                                       \
    X(REM, 2, ((Words)a - divide_ints((Ints)a, (Ints)b) * (Words)b) & (Words)((Ints)b != 0))       \
    X(MIN, 2, least_ints((Ints)a, (Ints)b))                                                        \
    X(MAX, 2, choose((Ints)a < (Ints)b, b, a))                                                     \
    X(LESS, 2, ((Ints)a < (Ints)b) & 1)                                                            \
    X(LESS_EQUAL, 2, ((Ints)a <= (Ints)b) & 1)

#define FLOAT_LOOP(FUNCTION, arity, result) MAP_LOOP(float_##FUNCTION, arity, result)
#define WORD_LOOP(FUNCTION, arity, result) MAP_LOOP(word_##FUNCTION, arity, result)
#define INT_LOOP(FUNCTION, arity, result) MAP_LOOP(int_##FUNCTION, arity, result)
#define IDIOM_LOOP(NAME, arity, result) MAP_LOOP(idiom_##NAME, arity, result)
IDIOMS(IDIOM_LOOP)
FLOAT_MAPS(FLOAT_LOOP)
WORD_MAPS(WORD_LOOP)
INT_MAPS(INT_LOOP)
MAP_LOOP(word_multiply_add, 3, ((Words)a * (Words)b + (Words)c))
MAP_LOOP(scale_ints, 2, (__builtin_convertvector((Ints)a, Vector) * b))
MAP_LOOP(copy_words, 1, a)
MAP_LOOP(cast_float_to_int, 1, truncate_to_ints(a))
MAP_LOOP(cast_int_to_float, 1, __builtin_convertvector((Ints)a, Vector))
MAP_LOOP(cast_word_to_float, 1, __builtin_convertvector((Words)a, Vector))

ALWAYS_INLINE float fold_row(const float *x, int64_t count, float identity,
                             Vector (*combine)(Vector, Vector)) {
    enum { CHAINS = 4, STRIDE = CHAINS * LANES }; // enough to hide the latency of `combine`
    Vector totals[CHAINS];
    UNROLLED for (int chain = 0; chain < CHAINS; chain++) {
        totals[chain] = splat(identity);
    }
    for (; count >= STRIDE; count -= STRIDE, x += STRIDE) {
        UNROLLED for (int64_t chain = 0; chain < CHAINS; chain++) {
            totals[chain] = combine(totals[chain], load(x + chain * LANES));
        }
    }
    Vector total = combine(combine(totals[0], totals[1]), combine(totals[2], totals[3]));
    for (; count >= LANES; count -= LANES, x += LANES) {
        total = combine(total, load(x));
    }
    if (count > 0) {
        total = combine(total, choose(first_lanes(count), load_some(x, count), splat(identity)));
    }
    return fold_lanes(total, combine);
}

static void row_sums(const Mapping *mapping) {
    const float *x = mapping->in[0].data;
    float *out = mapping->out.data;
    for (int64_t row = 0; row < mapping->extent.rows; row++) {
        out[row] = fold_row(x + row * mapping->in[0].row_stride, mapping->extent.columns, 0, plus);
    }
}

// `bound` skips NaNs, which are looked for apart. Vectors overlap rather than end past the row.
ALWAYS_INLINE void bound_rows(const Mapping *mapping, Vector (*bound)(Vector, Vector)) {
    const Mapping local = *mapping;
    int64_t last = local.extent.columns - LANES;
    for (int64_t row = 0; row < local.extent.rows; row++) {
        const float *x = (const float *)local.in[0].data + row * local.in[0].row_stride;
        Vector best = last >= 0 ? load(x + last)
                                : choose(first_lanes(local.extent.columns),
                                         load_some(x, local.extent.columns), splat(*x));
        Vector spoilt = best;
        for (int64_t at = 0; at < last; at += 2 * (int64_t)LANES) {
            Vector a = load(x + at);
            Vector b = load(x + (at + LANES < last ? at + LANES : last));
            best = bound(best, bound(a, b));
            spoilt = choose(is_nan(a) | is_nan(b), splat(NAN), spoilt);
        }
        ((float *)local.out.data)[row] = any_lane(is_nan(spoilt)) ? NAN : fold_lanes(best, bound);
    }
}

static void row_maxima(const Mapping *mapping) {
    bound_rows(mapping, at_least);
}

static void row_minima(const Mapping *mapping) {
    bound_rows(mapping, at_most);
}

static void row_dots(const Mapping *mapping) {
    enum { CHAINS = 4, STRIDE = CHAINS * LANES };
    const Mapping local = *mapping;
    const float *b = local.in[1].data;
    for (int64_t row = 0; row < local.extent.rows; row++) {
        const float *a = (const float *)local.in[0].data + row * local.in[0].row_stride;
        Vector sums[CHAINS] = {0};
        int64_t at = 0;
        for (; at + STRIDE <= local.extent.columns; at += STRIDE) {
            UNROLLED for (int64_t i = 0; i < CHAINS; i++) {
                sums[i] = multiply_add(load(a + at + i * LANES), load(b + at + i * LANES), sums[i]);
            }
        }
        Vector sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        for (; at < local.extent.columns; at += LANES) {
            int64_t left = local.extent.columns - at < LANES ? local.extent.columns - at : LANES;
            sum = multiply_add(load_some(a + at, left), load_some(b + at, left), sum);
        }
        ((float *)local.out.data)[row * local.out.row_stride] = fold_lanes(sum, plus);
    }
}

// Writes x - centre, and returns the sum of its squares.
ALWAYS_INLINE float centre_row(float *out, const float *x, int64_t count, float centre) {
    enum { CHAINS = 4, STRIDE = CHAINS * LANES };
    Vector sums[CHAINS] = {0};
    int64_t at = 0;
    for (; at + STRIDE <= count; at += STRIDE) {
        UNROLLED for (int64_t chain = 0; chain < CHAINS; chain++) {
            Vector rest = load(x + at + chain * LANES) - centre;
            store(out + at + chain * LANES, rest);
            sums[chain] = multiply_add(rest, rest, sums[chain]);
        }
    }
    Vector sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; at < count; at += LANES) {
        int64_t left = count - at < LANES ? count - at : LANES;
        Vector rest = (Vector)((Ints)(load_some(x + at, left) - centre) & first_lanes(left));
        store_some(out + at, rest, left);
        sum = multiply_add(rest, rest, sum);
    }
    return fold_lanes(sum, plus);
}

ALWAYS_INLINE void scale_row(void *x, int64_t count, float scale) {
    Mapping scaling = {.out = {x, 0, 1}, .in = {{x, 0, 1}, {&scale, 0, 0}}, .extent = {1, count}};
    map_row(&scaling, 0, 2, float_MUL_lanes);
}

ALWAYS_INLINE Vector exp_of_difference(Vector a, Vector b, Vector c) {
    (void)c;
    return vector_exp(a - b);
}

// A long row is summed in pieces, whose sums are added in float64.
enum { SUMMED_PIECE = 4096 };
#define EACH_PIECE(length)                                                                         \
    for (int64_t at = 0, count = 0; (count = min_i64((length) - at, SUMMED_PIECE)) > 0; at += count)

static void normalise_rows(Plane out, Plane in, Extent extent, const Rows *how) {
    float length = (float)extent.columns;
    for (int64_t row = 0; row < extent.rows; row++) {
        const float *x = (const float *)in.data + row * in.row_stride;
        float *y = (float *)out.data + row * out.row_stride;
        double sum = 0;
        double squares = 0;
        EACH_PIECE(how->is_centred ? extent.columns : 0) {
            sum += fold_row(x + at, count, 0, plus);
        }
        EACH_PIECE(extent.columns) {
            squares += centre_row(y + at, x + at, count, (float)sum / length);
        }
        float variance = (float)squares / length;
        scale_row(y, extent.columns, 1 / square_root(splat(variance + how->epsilon))[0]);
    }
}

// The maximum skips NaNs, which reach the sum all the same.
static void softmax_rows(Plane out, Plane in, Extent extent) {
    for (int64_t row = 0; row < extent.rows; row++) {
        float *x = (float *)in.data + row * in.row_stride;
        float *y = (float *)out.data + row * out.row_stride;
        float largest = fold_row(x, extent.columns, -INFINITY, at_least);
        double sum = 0;
        EACH_PIECE(extent.columns) {
            Mapping terms = {.out = {y + at, 0, 1},
                             .in = {{x + at, 0, 1}, {&largest, 0, 0}},
                             .extent = {1, count}};
            map_row(&terms, 0, 2, exp_of_difference);
            sum += fold_row(y + at, count, 0, plus);
        }
        scale_row(y, extent.columns, 1 / (float)sum);
    }
}

// The sum of exp(x - largest). Terms of 1 are counted apart, or they would round small ones away.
ALWAYS_INLINE double sum_terms(const float *x, int64_t count, float largest, double *ones) {
    Vector sum = {0};
    Vector whole = {0};
    for (; count > 0; count -= LANES, x += LANES) {
        Vector some = count >= LANES
                          ? load(x)
                          : choose(first_lanes(count), load_some(x, count), splat(-INFINITY));
        Vector term = vector_exp(some - largest);
        Vector one = zero_below(term, term, splat(1));
        whole += one;
        sum += term - one;
    }
    *ones += fold_lanes(whole, plus);
    return fold_lanes(sum, plus);
}

ALWAYS_INLINE Vector less_both(Vector a, Vector b, Vector c) {
    return a - b - c;
}

static void log_softmax_rows(Plane out, Plane in, Extent extent) {
    for (int64_t row = 0; row < extent.rows; row++) {
        float *x = (float *)in.data + row * in.row_stride;
        float largest = fold_row(x, extent.columns, -INFINITY, at_least);
        double sum = 0;
        double ones = -1;
        EACH_PIECE(extent.columns) {
            sum += sum_terms(x + at, count, largest, &ones);
        }
        float logarithm = vector_log1p(splat((float)(sum + ones)))[0];
        Mapping results = {
            .out = out, .in = {in, {&largest, 0, 0}, {&logarithm, 0, 0}}, .extent = extent};
        map_row(&results, row, 3, less_both);
    }
}

// The maximum skips NaNs, which reach the sum all the same.
static float exponentiate(float *x, int64_t count, Running *running) {
    float largest = fold_row(x, count, running->largest, at_least);
    Vector shift = splat(largest == -INFINITY ? 0.0F : largest);
    float rescale = exp_of_negative(splat(running->largest) - shift)[0];
    Vector sum = {0};
    _Pragma("GCC unroll 2") for (; count >= LANES; count -= LANES, x += LANES) {
        Vector weight = exp_of_negative(load(x) - shift);
        store(x, weight);
        sum += weight;
    }
    if (count > 0) {
        Vector weight = exp_of_negative(load_some(x, count) - shift);
        store_some(x, weight, count);
        sum += (Vector)((Ints)weight & first_lanes(count));
    }
    running->largest = largest;
    running->sum = running->sum * rescale + fold_lanes(sum, plus);
    return rescale;
}

#endif
