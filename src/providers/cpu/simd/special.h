// Rounding and the special functions on vectors, each within a few float32 ulps. The polynomials
// are minimax fits on the ranges named, with the highest power first.
#ifndef TENON_PROVIDERS_CPU_SIMD_SPECIAL_H
#define TENON_PROVIDERS_CPU_SIMD_SPECIAL_H

#include <float.h>

#include "providers/cpu/simd/vector.h"

#define POLYNOMIAL(x, terms) polynomial(x, terms, sizeof(terms) / sizeof((terms)[0]))

// ln 2 in two parts, the first so short that its product with an exponent is exact.
#define LN2_HIGH 0.693359375F
#define LN2_LOW (-2.12194440e-4F)
#define LOG2_E 1.44269504F
#define WHOLE_FROM 0x1p23F // no float from here up has a fraction

ALWAYS_INLINE Vector polynomial(Vector x, const float *terms, size_t count) {
    HIDE_ORIGIN(terms); // an engine builds a vector constant in several steps, and loads one in one
    Vector sum = splat(terms[0]);
    UNROLLED for (size_t i = 1; i < count; i++) {
        sum = multiply_add(sum, x, splat(terms[i]));
    }
    return sum;
}

ALWAYS_INLINE Vector vector_round(Vector x) {
#if LANES == 16
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif LANES == 8
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif defined(__aarch64__)
    return vrndnq_f32(x);
#else
    Vector size = magnitude(x);
    return choose(size < WHOLE_FROM, with_sign((size + WHOLE_FROM) - WHOLE_FROM, x), x);
#endif
}

ALWAYS_INLINE Vector vector_floor(Vector x) {
    Vector nearest = vector_round(x);
    return choose(nearest > x, nearest - 1.0F, nearest);
}

// Splits exp(x) into the result times 2^power, for |x| below a few hundred.
ALWAYS_INLINE Vector exp_parts(Vector x, Words *power) {
    static const float terms[] = {// exp(r) for |r| <= ln 2 / 2
                                  0.00138145592F, 0.0083687352F, 0.041668389F, 0.166665211F,
                                  0.49999994F,    1.0F,          1.0F};
    const Vector shifter = splat(1.5F * WHOLE_FROM);
    Vector shifted = multiply_add(x, splat(LOG2_E), shifter);
    Vector whole = shifted - shifter;
    Vector rest = multiply_add(whole, splat(-LN2_LOW), multiply_add(whole, splat(-LN2_HIGH), x));
    *power = (Words)shifted - (Words)shifter;
    return POLYNOMIAL(rest, terms);
}

ALWAYS_INLINE Vector power_of_two(Words power) {
    return (Vector)((power + EXPONENT_BIAS) << MANTISSA_BITS);
}

// Only for x whose result is a normal number, or NaN.
ALWAYS_INLINE Vector exp_in_range(Vector x) {
    Words power;
    Vector fraction = exp_parts(x, &power);
    return fraction * power_of_two(power);
}

// Only for x from -126 to 128, or NaN.
ALWAYS_INLINE Vector exp2_in_range(Vector x) {
    static const float terms[] = {// 2^r for |r| <= 1 / 2
                                  0.00132647352F, 0.00967151753F, 0.0555073377F,
                                  0.24022242F,    0.693146978F,   1.0F};
#if LANES == 16
    Vector whole = vector_round(x);
    return _mm512_scalef_ps(POLYNOMIAL(x - whole, terms), whole);
#else
    const Vector shifter = splat(1.5F * WHOLE_FROM + EXPONENT_BIAS);
    Vector shifted = x + shifter;
    return POLYNOMIAL(x - (shifted - shifter), terms) * (Vector)((Words)shifted << MANTISSA_BITS);
#endif
}

// For x <= 0. Results so small that products with them would be subnormal, and slow, become 0.
ALWAYS_INLINE Vector exp_of_negative(Vector x) {
    const Vector lowest = splat(-80.0F);
    return zero_below(exp2_in_range(at_least(x, lowest) * LOG2_E), x, lowest);
}

ALWAYS_INLINE Vector vector_exp(Vector x) {
    const float underflows = -104.0F;
    const float overflows = 89.0F;
    Words power;
    Vector fraction = exp_parts(at_most(at_least(x, splat(underflows)), splat(overflows)), &power);
    Words half = (Words)((Ints)power >> 1);
    return fraction * power_of_two(half) * power_of_two(power - half);
}

ALWAYS_INLINE Vector vector_sigmoid(Vector x) {
    Vector tail = vector_exp(-magnitude(x));
    return choose(x < 0.0F, tail, splat(1.0F)) / (tail + 1.0F);
}

// x times its sigmoid.
ALWAYS_INLINE Vector vector_swish(Vector x) {
    Vector power =
        at_most(at_least(x * -LOG2_E, splat(1 - EXPONENT_BIAS)), splat(EXPONENT_BIAS + 1));
    return x / (exp2_in_range(power) + 1.0F);
}

ALWAYS_INLINE Vector vector_tanh(Vector x) {
    static const float terms[] = {// (tanh(x) / x - 1) / x^2 in x^2, for |x| <= near
                                  -0.0057170447F, 0.0206505861F, -0.0537434965F, 0.133314908F,
                                  -0.333332837F};
    const float near = 0.625F;
    const float saturates = 10.0F;
    Vector size = at_most(magnitude(x), splat(saturates));
    Vector square = size * size;
    Vector small = multiply_add(POLYNOMIAL(square, terms) * square, size, size);
    Vector large = 1.0F - 2.0F / (exp_in_range(size + size) + 1.0F);
    return with_sign(choose(size < near, small, large), x);
}

ALWAYS_INLINE Vector vector_erf(Vector x) {
    static const float near[] = {// erf(x) / x - 1 in x^2, for |x| <= 1
                                 7.88912294e-05F, -0.000802084222F, 0.00518953567F, -0.0268544443F,
                                 0.112836003F,    -0.37612626F,     0.128379166F};
    static const float far[] = {// log(erfc(x)) in x - 1, for 1 <= x <= saturates
                                -0.00115041947F, 0.00902600307F, -0.0410259105F,
                                -0.843226969F,   -2.63895845F,   -1.84960556F};
    const float saturates = 4.0F;
    Vector size = at_most(magnitude(x), splat(saturates));
    Vector small = multiply_add(POLYNOMIAL(size * size, near), size, size);
    Vector large = 1.0F - exp_in_range(POLYNOMIAL(size - 1.0F, far));
    return with_sign(choose(size < 1.0F, small, large), x);
}

// x times the normal distribution's share below it, which is right to 1e-7.
ALWAYS_INLINE Vector vector_gelu(Vector x) {
    static const float terms[] = {
        // log2 of the share beyond x, for 0 <= x <= saturates
        5.83184419e-06F, -3.01187556e-05F, -0.000502052775F, 0.0075189271F,
        -0.052791249F,   -0.459120035F,    -1.15111387F,     -1.0F};
    const float saturates = 6.0F;
    Vector tail = exp2_in_range(POLYNOMIAL(at_most(magnitude(x), splat(saturates)), terms));
    return x * choose(x < 0.0F, zero_below(tail, x, splat(-saturates)), 1.0F - tail);
}

// With x = (1 + f) 2^power and s = f / (2 + f), log(1 + f) = 2 atanh(s) = f - s (f - series).
ALWAYS_INLINE Vector vector_log(Vector x) {
    static const float terms[] = {2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 0.0F};
    const Words root_half = (Words)splat(0.70710678F);
    Ints is_subnormal = x < FLT_MIN;
    Words bits = (Words)choose(is_subnormal, x * WHOLE_FROM, x);
    Ints shift = (Ints)(bits - root_half) >> MANTISSA_BITS;
    Vector f = (Vector)(bits - ((Words)shift << MANTISSA_BITS)) - 1.0F;
    Vector power = __builtin_convertvector(shift - (is_subnormal & MANTISSA_BITS), Vector);
    Vector s = f / (f + 2.0F);
    Vector rest = multiply_add(s, POLYNOMIAL(s * s, terms) - f, power * LN2_LOW) + f;
    Vector result = choose(x < INFINITY, multiply_add(power, splat(LN2_HIGH), rest), x);
    return choose(x < 0.0F, splat(NAN), choose(x == 0.0F, splat(-INFINITY), result));
}

// The second term makes up for the rounding of 1 + x.
ALWAYS_INLINE Vector vector_log1p(Vector x) {
    Vector sum = x + 1.0F;
    Vector lost = choose((sum > 0.0F) & (sum < INFINITY), (x - (sum - 1.0F)) / sum, splat(0));
    return choose(sum == 1.0F, x, vector_log(sum) + lost);
}

// The sine or the cosine, from the distance to its nearest zero, which is found in float64.
ALWAYS_INLINE Vector vector_sine(Vector x, bool is_cosine) {
    static const float terms[] = {// Taylor's series of (sin(r) / r - 1) / r^2 in r^2
                                  1.0F / 6227020800.0F, -1.0F / 39916800.0F, 1.0F / 362880,
                                  -1.0F / 5040,         1.0F / 120,          -1.0F / 6};
    const double pi_high = 0x1.921fb544p1; // so short that its product with `zeros` is exact
    const double pi_low = 0x1.0b4611a626331p-33;
    const float farthest = 0x1p17F;
    Ints is_far = magnitude(x) > farthest;
    if (any_lane(is_far)) {
        for (int lane = 0; lane < LANES; lane++) {
            x[lane] = !is_far[lane] ? x[lane] : is_cosine ? cosf(x[lane]) : sinf(x[lane]);
        }
    }
    const Vector shifter = splat(1.5F * WHOLE_FROM);
    const float half = is_cosine ? 0.5F : 0;
    Vector shifted = multiply_add(x, splat(0.318309886F), splat(half)) + shifter;
    Doubles zeros = __builtin_convertvector(shifted - shifter - half, Doubles);
    Vector rest = __builtin_convertvector(
        __builtin_convertvector(x, Doubles) - zeros * pi_high - zeros * pi_low, Vector);
    Vector square = rest * rest;
    Vector size =
        multiply_add(POLYNOMIAL(square, terms) * square, magnitude(rest), magnitude(rest));
    Words sine = (Words)with_sign(at_most(size, splat(1)), rest) ^ ((Words)shifted << 31);
    return choose(is_far, x, (Vector)sine);
}

#endif
