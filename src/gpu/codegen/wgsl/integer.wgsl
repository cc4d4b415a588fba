// The element-wise functions of 32-bit integers. S is "u" and then "i".

fn ${S}32_add(a: ${S}32, b: ${S}32) -> ${S}32 {
    return a + b;
}

fn ${S}32_sub(a: ${S}32, b: ${S}32) -> ${S}32 {
    return a - b;
}

fn ${S}32_mul(a: ${S}32, b: ${S}32) -> ${S}32 {
    return a * b;
}

fn ${S}32_min(a: ${S}32, b: ${S}32) -> ${S}32 {
    return min(a, b);
}

fn ${S}32_max(a: ${S}32, b: ${S}32) -> ${S}32 {
    return max(a, b);
}

fn ${S}32_and(a: ${S}32, b: ${S}32) -> ${S}32 {
    return a & b;
}

fn ${S}32_or(a: ${S}32, b: ${S}32) -> ${S}32 {
    return a | b;
}

fn ${S}32_xor(a: ${S}32, b: ${S}32) -> ${S}32 {
    return a ^ b;
}

fn ${S}32_equal(a: ${S}32, b: ${S}32) -> i32 {
    return i32(a == b);
}

fn ${S}32_less(a: ${S}32, b: ${S}32) -> i32 {
    return i32(a < b);
}

fn ${S}32_less_equal(a: ${S}32, b: ${S}32) -> i32 {
    return i32(a <= b);
}

fn ${S}32_neg(a: ${S}32) -> ${S}32 {
    return 0 - a;
}

fn ${S}32_abs(a: ${S}32) -> ${S}32 {
    return abs(a);
}

fn ${S}32_not(a: ${S}32) -> ${S}32 {
    return ~a;
}

fn ${S}32_is_nan(a: ${S}32) -> i32 {
    return 0;
}

fn ${S}32_div(a: ${S}32, b: ${S}32) -> ${S}32 {
    return select(a / b, ${S}32(), b == 0);
}

// Not WGSL's %, which some drivers get wrong for negative operands.
fn ${S}32_rem(a: ${S}32, b: ${S}32) -> ${S}32 {
    return select(a - a / b * b, ${S}32(), b == 0);
}

fn ${S}32_pow(a: ${S}32, b: ${S}32) -> ${S}32 {
    var power = ${S}32(1);
    var square = a;
    for (var rest = bitcast<u32>(b); rest != 0; rest >>= 1u) {
        power *= select(${S}32(1), square, (rest & 1) != 0);
        square *= square;
    }
    return select(power, ${S}32(), b < 0 && abs(a) != 1);
}

fn ${S}32_shift_left(a: ${S}32, b: ${S}32) -> ${S}32 {
    return select(a << bitcast<u32>(b), ${S}32(), bitcast<u32>(b) > 31);
}

fn ${S}32_shift_right(a: ${S}32, b: ${S}32) -> ${S}32 {
    return select(a >> bitcast<u32>(b), (a >> 31) >> 1, bitcast<u32>(b) > 31);
}

fn ${S}32_to_bool(a: ${S}32) -> i32 {
    return i32(a != 0);
}

fn ${S}32_to_f32(a: ${S}32) -> f32 {
    return f32(a);
}

fn ${S}32_to_u64(a: ${S}32) -> vec2u {
    return vec2u(bitcast<u32>(a), bitcast<u32>((a >> 31) >> 1));
}

fn ${S}32_to_i64(a: ${S}32) -> vec2u {
    return ${S}32_to_u64(a);
}

#if IS_SIGNED
fn i32_to_u32(a: i32) -> u32 {
    return bitcast<u32>(a);
}

// An index along an axis, clamped into range.
fn i32_is_inside(index: i32, extent: u32, counts_back: bool) -> bool {
    return u32(index + select(0, i32(extent), counts_back && index < 0)) < extent;
}

fn i32_position(index: i32, extent: u32, counts_back: bool) -> u32 {
    let position = index + select(0, i32(extent), counts_back && index < 0);
    return u32(clamp(position, 0, i32(extent) - 1));
}
#else
fn u32_to_i32(a: u32) -> i32 {
    return bitcast<i32>(a);
}
#end
