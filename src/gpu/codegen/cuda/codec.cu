
#if 0
// Between an element type's stored code and its value. A decoder ignores the bits above the code.
#end
struct type_${TYPE} {
    static constexpr u32 WIDTH = ${BITS};
    #if BITS >= 32
    static INLINE ${SCALAR} decode(u${BITS} code) { return from_bits<${SCALAR}>(code); }
    static INLINE u${BITS} encode(${SCALAR} value) { return to_bits(value); }
    #else

    static INLINE ${SCALAR} decode(u32 code) {
        #if IS_BOOL
        return (code & 255) != 0;
        #elif !IS_FLOAT && IS_SIGNED
        return i32(code << ${32 - BITS}) >> ${32 - BITS};
        #elif !IS_FLOAT
        return code & ((1u << WIDTH) - 1);
        #elif IS_HALF
        return half_to_float(code);
        #elif BIAS == 127 && IS_SIGNED
        return from_bits<f32>(code << ${32 - BITS});
        #elif MANTISSA == 0
        u32 exponent = code & 255;
        return from_bits<f32>(exponent == 255 ? 0x7fc00000u : exponent ? exponent << 23 : 1u << 22);
        #else
        u32 magnitude = code & ((1u << ${BITS - 1}) - 1);
        u32 sign = code >> ${BITS - 1} << 31;
        u32 bits = magnitude < 1u << ${MANTISSA}
                       ? to_bits(magnitude * 0x1p${1 - BIAS - MANTISSA}f)
                       : (magnitude << ${23 - MANTISSA}) + (${127 - BIAS}u << 23);
        #if NAN_IS_SIGN
        bits = magnitude == 0 && sign ? 0x7fc00000u : bits;
        #else
        bits = magnitude > ${LARGEST} ? 0x7fc00000u : bits;
        #end
        #if HAS_INFINITY
        bits = magnitude == ${LARGEST + 1} ? 0x7f800000u : bits;
        #end
        return from_bits<f32>(bits | sign);
        #end
    }

    static INLINE u${8 + 8 * (BITS > 8)} encode(${SCALAR} value) {
        #if IS_BOOL
        return value != 0;
        #elif !IS_FLOAT
        return value & ((1u << WIDTH) - 1);
        #elif IS_HALF
        return float_to_half(value);
        #else
        u32 bits = to_bits(value) & 0x7fffffff;
        #if MANTISSA == 0
        u32 code = bits < 3u << 21 ? 0 : (bits + (1u << 22)) >> 23;
        #else
        u32 rounded = bits + (1u << ${22 - MANTISSA}) - 1 + (bits >> ${23 - MANTISSA} & 1);
        u32 code = (rounded - (${127 - BIAS}u << 23)) >> ${23 - MANTISSA};
        #end
        #if BIAS < 127
        if (bits < ${128 - BIAS}u << 23) {
            code = u32(rintf(from_bits<f32>(bits) * 0x1p${BIAS + MANTISSA - 1}f));
        }
        #end
        code = least(code, ${LARGEST + HAS_NAN});
        #if IS_SIGNED
        code |= ${NAN_IS_SIGN} && code == 0 ? 0 : to_bits(value) >> 31 << ${BITS - 1};
        #end
        return bits > 0x7f800000 ? ${NAN_CODE} : code;
        #end
    }
    #end
};
