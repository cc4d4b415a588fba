// The element-wise functions of float32. WGSL leaves NaN, infinity and arguments outside a
// function's domain to the driver, so these find them by their bits and never pass them on.

// A constant expression may not be infinite or NaN, and a compiler with fast math, such as Metal's,
// takes it that no value is. So these bits pass through a zero that it cannot know.
fn from_bits(bits: u32) -> f32 {
    return bitcast<f32>(bits | (u.groups >> 31));
}

fn infinity() -> f32 {
    return from_bits(0x7f800000);
}

fn not_a_number() -> f32 {
    return from_bits(0x7fc00000);
}

fn magnitude_bits(a: f32) -> u32 {
    return bitcast<u32>(a) & 0x7fffffff;
}

fn is_nan(a: f32) -> bool {
    return magnitude_bits(a) > 0x7f800000;
}

fn is_finite(a: f32) -> bool {
    return magnitude_bits(a) < 0x7f800000;
}

fn with_sign_of(a: f32, magnitude: f32) -> f32 {
    return bitcast<f32>(magnitude_bits(magnitude) | (bitcast<u32>(a) & 0x80000000));
}

// `value`, unless `a` is NaN.
fn unless_nan(a: f32, value: f32) -> f32 {
    return select(value, a, is_nan(a));
}

fn half_to_float(code: u32) -> f32 {
    return unpack2x16float(code).x;
}

// ---- Arithmetic and comparisons

fn f32_is_nan(a: f32) -> i32 {
    return i32(is_nan(a));
}

fn f32_is_inf(a: f32) -> i32 {
    return i32(magnitude_bits(a) == 0x7f800000);
}

fn f32_neg(a: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(a) ^ 0x80000000);
}

fn f32_abs(a: f32) -> f32 {
    return bitcast<f32>(magnitude_bits(a));
}

fn f32_floor(a: f32) -> f32 {
    return floor(a);
}

fn f32_ceil(a: f32) -> f32 {
    return ceil(a);
}

fn f32_round(a: f32) -> f32 {
    return round(a);
}

fn f32_add(a: f32, b: f32) -> f32 {
    return a + b;
}

// The value, hidden from the compiler's algebra behind a zero that it cannot know.
fn opaque(a: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(a) | (u.groups >> 31));
}

// A driver takes x - x for 0 and x / x for 1, whatever x is.
fn f32_sub(a: f32, b: f32) -> f32 {
    return a - opaque(b);
}

fn f32_mul(a: f32, b: f32) -> f32 {
    return a * b;
}

// Drivers multiply by a rough reciprocal. One correction makes exact quotients come out exact,
// which matters to a floor or a rounding that follows.
fn f32_div(a: f32, b: f32) -> f32 {
    let rough = opaque(a / opaque(b));
    let corrected = opaque(rough + opaque(fma(-rough, b, a)) / b);
    return select(rough, corrected, is_finite(corrected) && magnitude_bits(a) != 0);
}

// Long division of the mantissas, which is exact.
fn f32_rem(a: f32, b: f32) -> f32 {
    let bits = vec2u(magnitude_bits(a), magnitude_bits(b));
    if !is_finite(a) || is_nan(b) || bits.y == 0 {
        return not_a_number();
    }
    if bits.x < bits.y {
        return a;
    }
    let exponents = max(bits >> vec2u(23), vec2u(1));
    let mantissas = bits - ((exponents - 1) << vec2u(23));
    var rest = mantissas.x % mantissas.y;
    for (var left = exponents.x - exponents.y; left > 0; left -= min(left, 8u)) {
        rest = (rest << min(left, 8u)) % mantissas.y;
    }
    return with_sign_of(a, f32(rest) * 0x1p-23f * bitcast<f32>(exponents.y << 23));
}

fn f32_min(a: f32, b: f32) -> f32 {
    return unless_nan(a, unless_nan(b, min(a, b)));
}

fn f32_max(a: f32, b: f32) -> f32 {
    return unless_nan(a, unless_nan(b, max(a, b)));
}

// Integers in the order of the floats, so that reductions can start from an infinity without ever
// doing arithmetic with one.
fn order_key(a: f32) -> i32 {
    let bits = bitcast<i32>(a);
    return bits ^ ((bits >> 31) & 0x7fffffff);
}

fn f32_least(a: f32, b: f32) -> f32 {
    let takes_b = !is_nan(a) & (is_nan(b) | (order_key(b) < order_key(a)));
    return bitcast<f32>(select(bitcast<u32>(a), bitcast<u32>(b), takes_b));
}

fn f32_greatest(a: f32, b: f32) -> f32 {
    let takes_b = !is_nan(a) & (is_nan(b) | (order_key(b) > order_key(a)));
    return bitcast<f32>(select(bitcast<u32>(a), bitcast<u32>(b), takes_b));
}

fn f32_equal(a: f32, b: f32) -> i32 {
    return i32((a == b) & !is_nan(a) & !is_nan(b));
}

fn f32_less(a: f32, b: f32) -> i32 {
    return i32((a < b) & !is_nan(a) & !is_nan(b));
}

fn f32_less_equal(a: f32, b: f32) -> i32 {
    return i32((a <= b) & !is_nan(a) & !is_nan(b));
}

// ---- Masked scores. Minus infinity is found by its bits, and the lowest number stands in for it.

fn is_masked(score: f32) -> bool {
    return bitcast<u32>(score) == 0xff800000;
}

fn are_masked(scores: vec4f) -> vec4<bool> {
    return bitcast<vec4u>(scores) == vec4u(0xff800000);
}

fn finite_score(score: f32) -> f32 {
    return bitcast<f32>(select(bitcast<u32>(score), 0xff7fffffu, is_masked(score)));
}

fn finite_scores(scores: vec4f) -> vec4f {
    return bitcast<vec4f>(select(bitcast<vec4u>(scores), vec4u(0xff7fffff), are_masked(scores)));
}

// ---- Conversions

fn f32_to_bool(a: f32) -> i32 {
    return i32(magnitude_bits(a) != 0);
}

fn f32_to_i32(a: f32) -> i32 {
    return select(select(i32(max(a, -0x1p31f)), 0x7fffffff, a >= 0x1p31f), 0, is_nan(a));
}

fn f32_to_u32(a: f32) -> u32 {
    return select(select(u32(max(a, 0.0)), ~0u, a >= 0x1p32f), 0u, is_nan(a));
}

fn f32_to_u64(a: f32) -> vec2u {
    let high = floor(a * 0x1p-32f);
    let exact = vec2u(u32(a - high * 0x1p32f), u32(high));
    return select(select(exact, vec2u(~0u), a >= 0x1p64f), vec2u(), is_nan(a) || a < 1);
}

fn f32_to_i64(a: f32) -> vec2u {
    let is_negative = bitcast<i32>(a) < 0;
    let limit = select(vec2u(~0u, 0x7fffffff), vec2u(0, 0x80000000), is_negative);
    let magnitude = u64_min(f32_to_u64(f32_abs(a)), limit);
    return select(magnitude, u64_neg(magnitude), is_negative);
}

// ---- Powers and logarithms

fn f32_sqrt(a: f32) -> f32 {
    let root = select(a, sqrt(a), is_finite(a) && a != 0);
    return select(root, not_a_number(), a < 0);
}

fn f32_exp(a: f32) -> f32 {
    return unless_nan(a, select(exp(clamp(a, -110.0, 88.72283)), infinity(), a > 88.72283));
}

// log((1 + s) / (1 - s)), for |s| up to 0.18.
fn log_series(s: f32) -> f32 {
    let square = s * s;
    return s * (2 +
        square * (2.0 / 3 + square * (2.0 / 5 + square * (2.0 / 7 + square * (2.0 / 9)))));
}

// The driver's is accurate only in absolute terms near 1.
fn f32_log(a: f32) -> f32 {
    let usual = select(log(a), log_series((a - 1) / (a + 1)), abs(a - 1) < 0.3);
    let special = select(select(a, not_a_number(), a < 0), from_bits(0xff800000), magnitude_bits(a) == 0);
    return select(special, usual, is_finite(a) && a > 0);
}

fn f32_log1p(a: f32) -> f32 {
    return select(f32_log(1 + a), log_series(a / (2 + a)), abs(a) < 0.3);
}

fn f32_pow(a: f32, b: f32) -> f32 {
    let base = f32_abs(a);
    let is_whole = floor(b) == b;
    if is_whole && abs(b) <= 32 && !is_nan(b) {
        var power = 1.0;
        var square = select(a, f32_div(1.0, a), b < 0);
        for (var rest = u32(abs(b)); rest != 0; rest >>= 1u) {
            power *= select(1.0, square, (rest & 1) != 0);
            square *= square;
        }
        return power;
    }
    let magnitude = select(f32_exp(b * f32_log(base)), 1.0, magnitude_bits(a) == 0x3f800000);
    let is_odd = is_whole && floor(b * 0.5) != b * 0.5;
    let power = select(magnitude, with_sign_of(a, magnitude), is_odd);
    return select(power, not_a_number(), a < 0 && is_finite(a) && (!is_whole || is_nan(b)));
}

fn f32_sigmoid(a: f32) -> f32 {
    let small = exp(-min(abs(a), 110.0));
    return unless_nan(a, select(1.0, small, a < 0) / (1 + small));
}

// Abramowitz and Stegun's 7.1.26, and Taylor's series where that loses its relative accuracy.
fn f32_erf(a: f32) -> f32 {
    let x = min(abs(a), 4.0);
    let square = x * x;
    let t = 1 / (1 + 0.3275911 * x);
    let tail = t * (0.254829592 +
        t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    let near = x *
        (1.128379167 + square * (-0.376126389 + square * (0.112837917 - square * 0.026866171)));
    return unless_nan(a, with_sign_of(a, select(1 - tail * exp(-square), near, x < 0.25)));
}

// ---- Hyperbolic functions

fn f32_cosh(a: f32) -> f32 {
    let root = f32_exp(abs(a) * 0.5);
    return 0.5 * root * root + 0.5 * exp(-min(abs(a), 110.0));
}

fn f32_sinh(a: f32) -> f32 {
    let square = a * a;
    let near = a * (1 + square * (1.0 / 6 + square * (1.0 / 120 + square / 5040)));
    let far = f32_cosh(a) - exp(-min(abs(a), 110.0));
    return with_sign_of(a, select(far, near, abs(a) < 0.5));
}

fn f32_tanh(a: f32) -> f32 {
    let x = min(abs(a), 10.0);
    let square = x * x;
    let near = x * (1 + square * (-1.0 / 3 + square * (2.0 / 15 - square * (17.0 / 315))));
    return unless_nan(a, with_sign_of(a, select(1 - 2 / (exp(2 * x) + 1), near, x < 0.2)));
}

fn f32_asinh(a: f32) -> f32 {
    let x = f32_abs(a);
    let near = f32_log1p(x + x * x / (1 + sqrt(1 + x * x)));
    return with_sign_of(a, select(f32_log(x) + 0.69314718, near, x < 1e9));
}

fn f32_acosh(a: f32) -> f32 {
    let near = f32_log1p(a - 1 + f32_sqrt((a - 1) * (a + 1)));
    return select(select(f32_log(a) + 0.69314718, near, a < 1e9), not_a_number(), a < 1);
}

fn f32_atanh(a: f32) -> f32 {
    return 0.5 * (f32_log1p(a) - f32_log1p(-a));
}

// ---- Circular functions. The driver's are accurate only to 2^-11, and only up to pi.

// Word `index` of 1 / 2pi, counting from two words before the point.
fn turn_word(index: u32) -> u32 {
    var words = array<u32, 9>(
        0, 0, 0x28be60db, 0x9391054a, 0x7f09d5f4, 0x7d4d3770, 0x36d8a566, 0x4f10e410, 0);
    return words[min(index, 8u)];
}

// The sine and the cosine. The angle is reduced in integers, which is exact at any size.
fn sine_and_cosine(a: f32) -> vec2f {
    let bits = magnitude_bits(a);
    var x = f32_abs(a);
    var quadrant = 0u;
    if x > 0.785398 {
        let place = (bits >> 23) - 86;
        let words = vec3u(turn_word(place / 32 + 2), turn_word(place / 32 + 1),
            turn_word(place / 32));
        let window = (words.yz << vec2u(place % 32)) |
            ((words.xy >> vec2u(1)) >> vec2u(31 - place % 32));
        let turns = u64_mul(window, vec2u((bits & 0x7fffff) | 0x800000, 0));
        quadrant = (turns.y + (1u << 29)) >> 30;
        x = i64_to_f32(vec2u(turns.x, turns.y - (quadrant << 30))) * (6.283185307179586 * 0x1p-64);
    }
    let square = x * x;
    let sine = x *
        (1 + square * (-1.0 / 6 + square * (1.0 / 120 + square * (-1.0 / 5040 + square / 362880))));
    let cosine = 1 + square * (-0.5 + square * (1.0 / 24 + square * (-1.0 / 720 + square / 40320)));
    var both = select(vec2f(sine, cosine), vec2f(cosine, -sine), (quadrant & 1) != 0);
    both = select(both, -both, (quadrant & 2) != 0);
    both.x = select(both.x, -both.x, bitcast<i32>(a) < 0);
    return select(vec2f(not_a_number()), both, is_finite(a));
}

fn f32_sin(a: f32) -> f32 {
    return sine_and_cosine(a).x;
}

fn f32_cos(a: f32) -> f32 {
    return sine_and_cosine(a).y;
}

fn f32_tan(a: f32) -> f32 {
    let both = sine_and_cosine(a);
    return both.x / both.y;
}

// The angle of (x, y) in the first quadrant, by Taylor's series on a twice halved angle.
fn angle_of(x: f32, y: f32) -> f32 {
    var t = min(x, y) / max(x, y);
    t /= 1 + sqrt(1 + t * t);
    t /= 1 + sqrt(1 + t * t);
    let square = t * t;
    let angle = 4 * t *
        (1 + square * (-1.0 / 3 + square * (1.0 / 5 + square * (-1.0 / 7 + square / 9))));
    return select(angle, 1.5707963268 - angle, y > x);
}

fn f32_atan(a: f32) -> f32 {
    return unless_nan(a, with_sign_of(a, angle_of(1.0, min(abs(a), 1e30))));
}

fn f32_asin(a: f32) -> f32 {
    let angle = with_sign_of(a, angle_of(f32_sqrt((1 - a) * (1 + a)), abs(a)));
    return select(angle, not_a_number(), magnitude_bits(a) > 0x3f800000);
}

fn f32_acos(a: f32) -> f32 {
    let angle = 2 * angle_of(f32_sqrt(1 + a), f32_sqrt(1 - a));
    return select(angle, not_a_number(), magnitude_bits(a) > 0x3f800000);
}
