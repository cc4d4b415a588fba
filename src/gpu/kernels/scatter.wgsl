// Combines updates [outer, m, inner] into the output [outer, n, inner], in place.

fn combine(old: ${SCALAR}, update: ${SCALAR}) -> ${SCALAR} {
    #if IS_COMBINED
    return ${CLASS}_${COMBINE}(old, update);
    #else
    return update;
    #end
}

fn apply(at: u32, update: ${SCALAR}) {
    #if BITS == 64
    output_put(at, combine(${TYPE}_decode(buffer0[at]), update));
    #elif BITS >= NARROWEST_STORE && !IS_COMBINED
    output_put(at, update);
    #else
    let word = at / (32 / BITS);
    let shift = at % (32 / BITS) * BITS;
    for (;;) {
        let old = atomicLoad(&buffer0[word]);
        let code = ${TYPE}_encode(combine(${TYPE}_decode(old >> shift), update));
        let next = insertBits(old, code, shift, BITS);
        if (atomicCompareExchangeWeak(&buffer0[word], old, next).exchanged) {
            break;
        }
    }
    #end
}

fn run(group: u32, thread: u32) {
    let item = group * THREADS + thread;
    if (item >= u.count) {
        return;
    }
    let inner = item % u.inner;
    let start = item / u.inner % u.starts;
    let outer = item / u.inner / u.starts;
    for (var middle = start; middle < start + u.iterations; middle++) {
        let index = bitcast<u32>(indices(outer, middle, inner));
        if (index < u.extent) {
            apply(output_at(outer, index, inner), updates(outer, middle, inner));
        }
    }
}
