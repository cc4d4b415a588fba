#if 0
// One tensor of a kernel. The printer has defined NAME_at(x, y, z), the address in elements.
//   NAME(x, y, z)                   the lanes; for a table or an iota, their addresses
//   NAME_beside(x, y, z, offset)    the same, moved along axes that no coordinate counts
//   NAME_raw(at), NAME_decode(raw)  a vector in two steps, so that work can hide the wait
//   NAME_load(at)                   one element, where there are no vectors
//   NAME_store(x, y, z, value)
#end
#if IS_VECTOR && BITS == 32
alias ${NAME}_Word = vec4u;
#elif IS_VECTOR && BITS == 16 || BITS == 64
alias ${NAME}_Word = vec2u;
#elif IS_UPDATED || IS_WRITTEN && !IS_VECTOR && BITS < 32
alias ${NAME}_Word = atomic<u32>;
#else
alias ${NAME}_Word = u32;
#end
#if IS_WRITTEN
alias ${NAME}_Value = ${VALUE};
@group(0) @binding(${BINDING}) var<storage, read_write> ${NAME}_data: array<${NAME}_Word>;

fn ${NAME}_store(x: u32, y: u32, z: u32, value: ${VALUE}) {
    #if IS_VECTOR
    #for lane 4
    let code${lane} = ${TYPE}_encode(value[${lane}]);
    #end
    #if BITS == 32
    let word = vec4u(code0, code1, code2, code3);
    #elif BITS == 16
    let word = vec2u(code0 | (code1 << 16), code2 | (code3 << 16));
    #else
    let word = code0 | (code1 << 8) | (code2 << 16) | (code3 << 24);
    #end
    ${NAME}_data[${NAME}_at(x, y, z) / 4] = word;
    #elif LANES == 1
    ${NAME}_put(${NAME}_at(x, y, z), value);
    #else
    #for lane 4
    ${NAME}_put(${NAME}_at(x, y, z + ${lane}), value[${lane}]);
    #end
    #end
}
#if !IS_VECTOR

fn ${NAME}_put(at: u32, value: ${SCALAR}) {
    #if BITS < 32
    let shift = at % ${32 / BITS} * ${BITS};
    atomicAnd(&${NAME}_data[at / ${32 / BITS}], ~(((1u << ${BITS}) - 1) << shift));
    atomicOr(&${NAME}_data[at / ${32 / BITS}], ${TYPE}_encode(value) << shift);
    #elif IS_UPDATED && BITS == 32
    atomicStore(&${NAME}_data[at], ${TYPE}_encode(value));
    #else
    ${NAME}_data[at] = ${TYPE}_encode(value);
    #end
}
#end
#else
#if HAS_BUFFER
@group(0) @binding(${BINDING}) var<storage, read> ${NAME}_data: array<${NAME}_Word>;
#end
#if IS_VECTOR

fn ${NAME}_raw(at: u32) -> ${NAME}_Word {
    #if BITS < 8
    return ${NAME}_data[at / ${32 / BITS}] >> (at % ${32 / BITS} * ${BITS});
    #else
    return ${NAME}_data[at / 4];
    #end
}

fn ${NAME}_decode(raw: ${NAME}_Word) -> ${VALUE} {
    #if IS_HALF
    return vec4f(unpack2x16float(raw.x), unpack2x16float(raw.y));
    #else
    return ${VALUE}(
        #for lane 4
        #if BITS == 32
        ${TYPE}_decode(raw[${lane}]),
        #elif BITS == 16
        ${TYPE}_decode(raw[${lane / 2}] >> ${lane % 2 * 16}),
        #else
        ${TYPE}_decode(raw >> ${lane * BITS}),
        #end
        #end
    );
    #end
}
#elif HAS_BUFFER

fn ${NAME}_load(at: u32) -> ${SCALAR} {
    #if BITS < 32
    return ${TYPE}_decode(${NAME}_data[at / ${32 / BITS}] >> (at % ${32 / BITS} * ${BITS}));
    #else
    return ${TYPE}_decode(${NAME}_data[at]);
    #end
}
#end

fn ${NAME}_beside(x: u32, y: u32, z: u32, offset: u32) -> ${VALUE} {
    #if IS_VECTOR
    return ${NAME}_decode(${NAME}_raw(${NAME}_at(x, y, z) + offset));
    #elif IS_SAME
    let value = ${NAME}_load(${NAME}_at(x, y, z) + offset);
    return ${VALUE}(value, value, value, value);
    #else
    return ${VALUE}(
        #for lane LANES
        #if IS_READ
        ${NAME}_load(${NAME}_at(x, y, z + ${lane}) + offset),
        #else
        ${NAME}_at(x, y, z + ${lane}) + offset,
        #end
        #end
    );
    #end
}

fn ${NAME}(x: u32, y: u32, z: u32) -> ${VALUE} {
    return ${NAME}_beside(x, y, z, 0);
}
#end
