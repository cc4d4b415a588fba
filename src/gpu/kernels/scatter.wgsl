// Combines updates [outer, m, inner] into the output [outer, n, inner], in place. A thread takes
// u.iterations of them along m, and first combines neighbours that have the same index.

fn combine(old: ${SCALAR}, update: ${SCALAR}) -> ${SCALAR} {
    #if IS_COMBINED
    return ${CLASS}_${COMBINE}(old, update);
    #else
    return update;
    #end
}

fn apply(at: u32, update: ${SCALAR}) {
    #if ADDS_WORDS && BITS == 64
    // The output is seen as words, and the thread whose low word overflows adds the carry.
    let words = bitcast<vec2u>(update);
    let carry = u32(atomicAdd(&buffer0[at], words[0]) > ~words[0]);
    atomicAdd(&buffer0[at + 1], words[1] + carry);
    #elif ADDS_WORDS
    atomicAdd(&buffer0[at], bitcast<u32>(update));
    #elif ADDS_FLOATS
    add_atomically(&buffer0[at], update);
    #elif BITS == 64
    output_put(at, combine(${TYPE}_decode(buffer0[at]), update));
    #elif BITS >= NARROWEST_STORE && !IS_COMBINED
    output_put(at, update);
    #elif BITS == 32
    // It takes the element away, and puts it back with the update. If another thread has put
    // something there meanwhile, that is its next update. Where many threads meet, they thus merge
    // their updates, while with compare-and-swap all but one would start again.
    let nothing = ${TYPE}_encode(${IDENTITY});
    for (var carried = ${TYPE}_encode(update); carried != nothing;) {
        let taken = ${TYPE}_decode(atomicExchange(&buffer0[at], nothing));
        carried = atomicExchange(&buffer0[at], ${TYPE}_encode(combine(taken, ${TYPE}_decode(carried))));
    }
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
    let start = item / u.inner % u.starts * u.iterations;
    let outer = item / u.inner / u.starts;
    let end = min(start + u.iterations, u.length);
    for (var middle = start; middle < end;) {
        let index = bitcast<u32>(indices(outer, middle, inner));
        var update = ${SCALAR}(updates(outer, middle, inner));
        for (middle++; middle < end && bitcast<u32>(indices(outer, middle, inner)) == index; middle++) {
            update = combine(update, updates(outer, middle, inner));
        }
        if (index < u.extent) {
            apply(output_at(outer, index, inner), update);
        }
    }
}
