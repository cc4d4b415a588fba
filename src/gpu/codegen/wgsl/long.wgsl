// The element-wise functions of 64-bit integers, held as (low, high). S is "u" and then "i".

#if !IS_SIGNED
fn wide_product(a: u32, b: u32) -> vec2u {
    let low = (a & 0xffff) * (b & 0xffff);
    let first = (a >> 16) * (b & 0xffff) + (low >> 16);
    let second = (a & 0xffff) * (b >> 16) + (first & 0xffff);
    return vec2u(a * b, (a >> 16) * (b >> 16) + (first >> 16) + (second >> 16));
}

fn leading_zeros(a: vec2u) -> u32 {
    return select(countLeadingZeros(a.y), 32 + countLeadingZeros(a.x), a.y == 0);
}
#end

fn ${S}64_is_negative(a: vec2u) -> bool {
    return bitcast<${S}32>(a.y) < 0;
}

fn ${S}64_add(a: vec2u, b: vec2u) -> vec2u {
    return vec2u(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x));
}

fn ${S}64_sub(a: vec2u, b: vec2u) -> vec2u {
    return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn ${S}64_mul(a: vec2u, b: vec2u) -> vec2u {
    return wide_product(a.x, b.x) + vec2u(0, a.x * b.y + a.y * b.x);
}

fn ${S}64_and(a: vec2u, b: vec2u) -> vec2u {
    return a & b;
}

fn ${S}64_or(a: vec2u, b: vec2u) -> vec2u {
    return a | b;
}

fn ${S}64_xor(a: vec2u, b: vec2u) -> vec2u {
    return a ^ b;
}

fn ${S}64_equal(a: vec2u, b: vec2u) -> i32 {
    return i32(all(a == b));
}

fn ${S}64_less(a: vec2u, b: vec2u) -> i32 {
    return i32(select(bitcast<${S}32>(a.y) < bitcast<${S}32>(b.y), a.x < b.x, a.y == b.y));
}

fn ${S}64_less_equal(a: vec2u, b: vec2u) -> i32 {
    return 1 - ${S}64_less(b, a);
}

fn ${S}64_min(a: vec2u, b: vec2u) -> vec2u {
    return select(a, b, ${S}64_less(b, a) != 0);
}

fn ${S}64_max(a: vec2u, b: vec2u) -> vec2u {
    return select(a, b, ${S}64_less(a, b) != 0);
}

fn ${S}64_neg(a: vec2u) -> vec2u {
    return ${S}64_sub(vec2u(), a);
}

fn ${S}64_abs(a: vec2u) -> vec2u {
    return select(a, ${S}64_neg(a), ${S}64_is_negative(a));
}

fn ${S}64_not(a: vec2u) -> vec2u {
    return ~a;
}

fn ${S}64_is_nan(a: vec2u) -> i32 {
    return 0;
}

fn ${S}64_shift_left(a: vec2u, b: vec2u) -> vec2u {
    let count = b.x & 31;
    let moved = vec2u(a.x << count, (a.y << count) | ((a.x >> 1) >> (31 - count)));
    return select(select(moved, vec2u(0, moved.x), b.x > 31), vec2u(), b.x > 63 || b.y != 0);
}

fn ${S}64_shift_right(a: vec2u, b: vec2u) -> vec2u {
    let count = b.x & 31;
    let fill = select(0u, ~0u, ${S}64_is_negative(a));
    let moved = (a >> vec2u(count)) | ((vec2u(a.y, fill) << vec2u(1)) << vec2u(31 - count));
    return select(select(moved, vec2u(moved.y, fill), b.x > 31), vec2u(fill), b.x > 63 || b.y != 0);
}

#if !IS_SIGNED
fn long_quotient(a: vec2u, b: vec2u) -> vec2u {
    if a.y == 0 && b.y == 0 {
        return vec2u(a.x / b.x, 0);
    }
    var quotient = vec2u();
    var rest = a;
    for (var place = i32(leading_zeros(b)) - i32(leading_zeros(a)); place >= 0; place--) {
        let shift = vec2u(u32(place), 0);
        let part = u64_shift_left(b, shift);
        if u64_less(rest, part) == 0 {
            rest = u64_sub(rest, part);
            quotient |= u64_shift_left(vec2u(1, 0), shift);
        }
    }
    return quotient;
}
#end

fn ${S}64_div(a: vec2u, b: vec2u) -> vec2u {
    let quotient = select(long_quotient(${S}64_abs(a), ${S}64_abs(b)), vec2u(), all(b == vec2u()));
    return select(quotient, ${S}64_neg(quotient), ${S}64_is_negative(a ^ b));
}

fn ${S}64_rem(a: vec2u, b: vec2u) -> vec2u {
    return select(${S}64_sub(a, ${S}64_mul(${S}64_div(a, b), b)), vec2u(), all(b == vec2u()));
}

fn ${S}64_pow(a: vec2u, b: vec2u) -> vec2u {
    let one = vec2u(1, 0);
    var power = one;
    var square = a;
    for (var rest = b; any(rest != vec2u()); rest = u64_shift_right(rest, one)) {
        power = u64_mul(power, select(one, square, (rest.x & 1) != 0));
        square = u64_mul(square, square);
    }
    return select(power, vec2u(), ${S}64_is_negative(b) && any(${S}64_abs(a) != one));
}

fn ${S}64_to_bool(a: vec2u) -> i32 {
    return i32(any(a != vec2u()));
}

fn ${S}64_to_i32(a: vec2u) -> i32 {
    return bitcast<i32>(a.x);
}

fn ${S}64_to_u32(a: vec2u) -> u32 {
    return a.x;
}

// The bits that are shifted out stick to the lowest one, so that there is only one rounding.
fn ${S}64_to_f32(a: vec2u) -> f32 {
    let zeros = leading_zeros(${S}64_abs(a));
    let top = u64_shift_left(${S}64_abs(a), vec2u(zeros, 0));
    let magnitude = f32(top.y | u32(top.x != 0)) * bitcast<f32>((159 - zeros) << 23);
    return select(magnitude, -magnitude, ${S}64_is_negative(a));
}

#if IS_SIGNED
fn i64_to_u64(a: vec2u) -> vec2u {
    return a;
}

fn i64_is_inside(index: vec2u, extent: u32, counts_back: bool) -> bool {
    let low = bitcast<i32>(index.x);
    return bitcast<i32>(index.y) == (low >> 31) && i32_is_inside(low, extent, counts_back);
}

fn i64_position(index: vec2u, extent: u32, counts_back: bool) -> u32 {
    let low = bitcast<i32>(index.x);
    let high = bitcast<i32>(index.y);
    let saturated = select((high >> 31) ^ 0x7fffffff, low, high == (low >> 31));
    return i32_position(saturated, extent, counts_back);
}
#else
fn u64_to_i64(a: vec2u) -> vec2u {
    return a;
}
#end
