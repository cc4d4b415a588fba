#if 0
// How CUDA reads and writes a tensor's buffer, for access.wgsl. It adds, for four lanes:
//   NAME_codes(x, y, z)    the lanes as they are stored
#end
typedef u${BITS + (BITS < 8) * (8 - BITS)} ${NAME}_Code;
typedef vec4<${NAME}_Code> ${NAME}_Codes;
#if IS_UPDATED
#define buffer${BINDING} ((${CODE} *)buffers[${BINDING}])
#elif IS_MODIFIED
INLINE ${SCALAR} ${NAME}_load(u32 at) const {
    return ${TYPE}_decode(((u32 *)buffers[${BINDING}])[at]);
}
#end

#if IS_WRITTEN && IS_VEC4
INLINE void ${NAME}_put(u32 at, ${VALUE} values) const {
    ${NAME}_Codes codes;
    EACH(lane, 4) { codes[lane] = ${TYPE}_encode(values[lane]); }
    ((${NAME}_Codes *)buffers[${BINDING}])[at / 4] = codes;
}
#elif IS_WRITTEN
INLINE void ${NAME}_put(u32 at, ${SCALAR} value) const {
    #if BITS < 8
    // Threads may share a byte, so each changes only its own bits.
    u32 *word = (u32 *)buffers[${BINDING}] + at / ${32 / BITS};
    u32 shift = at % ${32 / BITS} * ${BITS};
    atomicAnd(word, ~(((1u << ${BITS}) - 1) << shift));
    atomicOr(word, ${TYPE}_encode(value) << shift);
    #else
    ((${NAME}_Code *)buffers[${BINDING}])[at] = ${TYPE}_encode(value);
    #end
}
#elif IS_VEC4
INLINE ${NAME}_Codes ${NAME}_raw(u32 at) const {
    #if BITS == 32
    return bitcast<${NAME}_Codes>(__ldg((const uint4 *)buffers[${BINDING}] + at / 4));
    #else
    return bitcast<${NAME}_Codes>(__ldg((const u${4 * BITS} *)buffers[${BINDING}] + at / 4));
    #end
}

INLINE ${VALUE} ${NAME}_decode(${NAME}_Codes codes) const {
    ${VALUE} values;
    EACH(lane, 4) { values[lane] = ${TYPE}_decode(codes[lane]); }
    return values;
}

INLINE ${NAME}_Codes ${NAME}_codes(u32 x, u32 y, u32 z) const {
    return ${NAME}_raw(${NAME}_at(x, y, z));
}
#else
INLINE ${SCALAR} ${NAME}_load(u32 at) const {
    #if BITS < 8
    u8 byte = __ldg((const u8 *)buffers[${BINDING}] + at / ${8 / BITS});
    return ${TYPE}_decode(byte >> at % ${8 / BITS} * ${BITS});
    #else
    return ${TYPE}_decode(__ldg((const ${NAME}_Code *)buffers[${BINDING}] + at));
    #end
}
#if IS_READ && LANES == 4

INLINE ${NAME}_Codes ${NAME}_codes(u32 x, u32 y, u32 z) const {
    ${NAME}_Codes codes;
    EACH(lane, 4) { codes[lane] = ${TYPE}_encode(${NAME}(x, y, z)[lane]); }
    return codes;
}
#end
#end
