// Between an element type's stored code and its value. A decoder ignores the bits above the code.
// An encoder rounds to nearest even by its own arithmetic, since WebGPU's drivers differ.

fn ${TYPE}_decode(code: ${CODE}) -> ${SCALAR} {
    #if BITS >= 32
    return bitcast<${SCALAR}>(code);
    #elif IS_BOOL
    return i32((code & 255) != 0);
    #elif !IS_FLOAT && IS_SIGNED
    return bitcast<i32>(code << ${32 - BITS}) >> ${32 - BITS};
    #elif !IS_FLOAT
    return i32(code & ((1u << ${BITS}) - 1));
    #elif IS_HALF
    return half_to_float(code);
    #elif BIAS == 127 && IS_SIGNED
    return bitcast<f32>(code << ${32 - BITS});
    #elif MANTISSA == 0
    let exponent = code & 255;
    return bitcast<f32>(select(max(exponent << 23, 1u << 22), 0x7fc00000u, exponent == 255));
    #else
    let magnitude = code & ((1u << ${BITS - 1}) - 1);
    let sign = (code >> ${BITS - 1}) << 31;
    var bits = (magnitude << ${23 - MANTISSA}) + (${127 - BIAS}u << 23);
    if (magnitude < (1u << ${MANTISSA})) {
        bits = bitcast<u32>(f32(magnitude) * 0x1p${1 - BIAS - MANTISSA}f);
    }
    #if NAN_IS_SIGN
    bits = select(bits, 0x7fc00000u, magnitude == 0 && sign != 0);
    #else
    bits = select(bits, 0x7fc00000u, magnitude > ${LARGEST});
    #end
    #if HAS_INFINITY
    bits = select(bits, 0x7f800000u, magnitude == ${LARGEST + 1});
    #end
    return bitcast<f32>(bits | sign);
    #end
}

fn ${TYPE}_encode(value: ${SCALAR}) -> ${CODE} {
    #if BITS >= 32
    return bitcast<${CODE}>(value);
    #elif IS_HALF && ROUNDS_TO_HALF
    return float_to_half(value);
    #elif IS_BOOL
    return u32(value != 0);
    #elif !IS_FLOAT
    return bitcast<u32>(value) & ((1u << ${BITS}) - 1);
    #else
    let bits = bitcast<u32>(value) & 0x7fffffff;
    #if MANTISSA == 0
    var code = select((bits + (1u << 22)) >> 23, 0u, bits < (3u << 21));
    #else
    let rounded = bits + (1u << ${22 - MANTISSA}) - 1 + ((bits >> ${23 - MANTISSA}) & 1);
    var code = (rounded - (${127 - BIAS}u << 23)) >> ${23 - MANTISSA};
    #end
    #if BIAS < 127
    let subnormal = u32(${CLASS}_round(bitcast<f32>(bits) * 0x1p${BIAS + MANTISSA - 1}f));
    code = select(code, subnormal, bits < (${128 - BIAS}u << 23));
    #end
    code = min(code, ${LARGEST + HAS_NAN}u);
    #if IS_SIGNED
    let sign = (bitcast<u32>(value) >> 31) << ${BITS - 1};
    #if NAN_IS_SIGN
    code |= select(sign, 0u, code == 0);
    #else
    code |= sign;
    #end
    #end
    return select(code, ${NAN_CODE}u, bits > 0x7f800000);
    #end
}

fn ${TYPE}_wrap(value: ${SCALAR}) -> ${SCALAR} {
    return ${TYPE}_decode(${TYPE}_encode(value));
}
