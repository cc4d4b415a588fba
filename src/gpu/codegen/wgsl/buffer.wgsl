#if 0
// How WGSL reads and writes a tensor's buffer, for access.wgsl.
#end
#if IS_VEC4 && BITS == 32 || IS_WIDE
alias ${NAME}_Word = vec4u;
#elif IS_VEC4 && IS_HALF && (IS_READ && HAS_F16 || ROUNDS_NATIVELY)
alias ${NAME}_Word = vec4<f16>;
#elif IS_VEC4 && BITS == 16 || BITS == 64
alias ${NAME}_Word = vec2u;
#elif IS_UPDATED || IS_WRITTEN && !IS_VEC4 && BITS < 32
alias ${NAME}_Word = atomic<u32>;
#else
alias ${NAME}_Word = u32;
#end
#if IS_WRITTEN
alias ${NAME}_Value = ${VALUE};
#if !SHARES_BINDING
@group(0) @binding(${BINDING + 1}) var<storage, read_write> buffer${BINDING}: array<${NAME}_Word>;
#end
#if IS_MODIFIED

fn ${NAME}_load(at: u32) -> ${SCALAR} {
    return ${TYPE}_decode(buffer${BINDING}[at]);
}
#end

#if IS_VEC4 && IS_HALF && ROUNDS_NATIVELY
fn ${NAME}_put(at: u32, value: ${VALUE}) {
    buffer${BINDING}[at / 4] = vec4<f16>(value);
}
#elif IS_VEC4
fn ${NAME}_put(at: u32, value: ${VALUE}) {
    #for lane 4
    let code${lane} = ${TYPE}_encode(value[${lane}]);
    #end
    #if BITS == 32
    buffer${BINDING}[at / 4] = vec4u(code0, code1, code2, code3);
    #elif BITS == 16
    buffer${BINDING}[at / 4] = vec2u(code0 | (code1 << 16), code2 | (code3 << 16));
    #else
    buffer${BINDING}[at / 4] = code0 | (code1 << 8) | (code2 << 16) | (code3 << 24);
    #end
}
#else
fn ${NAME}_put(at: u32, value: ${SCALAR}) {
    #if BITS < 32
    let shift = at % ${32 / BITS} * ${BITS};
    atomicAnd(&buffer${BINDING}[at / ${32 / BITS}], ~(((1u << ${BITS}) - 1) << shift));
    atomicOr(&buffer${BINDING}[at / ${32 / BITS}], ${TYPE}_encode(value) << shift);
    #elif IS_UPDATED && BITS == 32
    atomicStore(&buffer${BINDING}[at], ${TYPE}_encode(value));
    #else
    buffer${BINDING}[at] = ${TYPE}_encode(value);
    #end
}
#end
#else
#if !SHARES_BINDING
@group(0) @binding(${BINDING + 1}) var<storage, read> buffer${BINDING}: array<${NAME}_Word>;
#end
#if IS_WIDE

fn ${NAME}_raw(at: u32) -> ${NAME}_Word {
    return buffer${BINDING}[at / ${128 / BITS}];
}
#elif IS_VEC4

fn ${NAME}_raw(at: u32) -> ${NAME}_Word {
    #if BITS < 8
    return buffer${BINDING}[at / ${32 / BITS}] >> (at % ${32 / BITS} * ${BITS});
    #else
    return buffer${BINDING}[at / 4];
    #end
}

fn ${NAME}_decode(raw: ${NAME}_Word) -> ${VALUE} {
    #if IS_HALF && HAS_F16
    return vec4f(raw);
    #elif IS_HALF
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
#else

fn ${NAME}_load(at: u32) -> ${SCALAR} {
    #if BITS < 32
    return ${TYPE}_decode(buffer${BINDING}[at / ${32 / BITS}] >> (at % ${32 / BITS} * ${BITS}));
    #else
    return ${TYPE}_decode(buffer${BINDING}[at]);
    #end
}
#end
#end
