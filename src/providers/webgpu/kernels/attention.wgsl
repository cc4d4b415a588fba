// Attention. A workgroup keeps a block of queries, and streams the keys and values past it, scaling
// its sums down whenever a query's largest score grows. In a vec4f of scores or statistics, the
// lanes are the thread's four queries, which lie DOWN apart. Where there are more threads across
// than value vec4s, they form SLICES, which share out the keys and add their sums up at the end.

const QUERIES = DOWN * 4;
const KEYS = ACROSS * OWN_KEYS;
const PITCH = HEAD_VEC4S + 1; // keeps neighbouring rows off one memory bank
const LOWEST = -0x1.fffffep127f;

var<workgroup> queries: array<vec4f, QUERIES * PITCH>;
var<workgroup> block: array<vec4f, KEYS * max(PITCH, VALUE_VEC4S)>; // keys, and then values
var<workgroup> weights: array<vec4f, DOWN * (KEYS + 1)>;
var<workgroup> exchange: array<vec4f, DOWN * (ACROSS + 1)>;

#if MAY_HIDE
var<workgroup> seen_end: atomic<u32>;
var<workgroup> shared_end: u32;

// Where the last block of keys ends that any of the workgroup's queries sees. A causal mask hides
// half of all blocks. Each thread looks back from the end through its own scores' biases.
fn find_end(thread: u32, batch: u32, own: vec4u, across: u32) -> u32 {
    var end = (u.keys + KEYS - 1) / KEYS * KEYS;
    for (; end > 0; end -= KEYS) {
        var is_seen = false;
        #for k OWN_KEYS
        #for i 4
        is_seen |= !is_masked(bias(batch, own[${i}],
            min(end - KEYS + across + ${k} * ACROSS, u.keys - 1)));
        #end
        #end
        if is_seen {
            break;
        }
    }
    if thread == 0 {
        atomicStore(&seen_end, 0u); // wgpu-native does not clear workgroup memory
    }
    workgroupBarrier();
    atomicMax(&seen_end, end);
    workgroupBarrier();
    if thread == 0 {
        shared_end = atomicLoad(&seen_end);
    }
    return workgroupUniformLoad(&shared_end);
}
#end

fn run(group: u32, thread: u32) {
    const PAIR = min(DOWN, 2); // threads form 2 x 2 squares, which share their reads
    let across = thread / PAIR % ACROSS;
    let down = thread % PAIR + thread / (PAIR * ACROSS) * PAIR;
    let batch = group / u.blocks;
    let first_query = (u.blocks - 1 - group % u.blocks) * QUERIES; // the last may see the most
    let wanted = first_query + down + vec4u(0, 1, 2, 3) * DOWN;
    let own = min(wanted, vec4u(u.queries - 1));

    for (var item = thread; item < QUERIES * HEAD_VEC4S; item += THREADS) {
        let row = item / HEAD_VEC4S;
        let column4 = item % HEAD_VEC4S;
        queries[row * PITCH + column4] =
            query(batch, min(first_query + row, u.queries - 1), column4 * 4) * u.scale;
    }
    let slice = across / (ACROSS / SLICES);
    var largest = vec4f(LOWEST);
    var total = vec4f();
    #for j OWN_VEC4S
    let column${j} = min(across % (ACROSS / SLICES) + ${j} * ACROSS, VALUE_VEC4S - 1);
    #for i 4
    var sum${i}_${j} = vec4f();
    #end
    #end

    #if MAY_HIDE
    let end = find_end(thread, batch, own, across);
    #else
    let end = u.keys;
    #end
    for (var first_key = 0u; first_key < end; first_key += KEYS) {
        #for n (ACROSS * OWN_KEYS * HEAD_VEC4S + THREADS - 1) / THREADS
        let key_item${n} = (thread + ${n} * THREADS) % (KEYS * HEAD_VEC4S);
        let next_key${n} = key(batch, min(first_key + key_item${n} / HEAD_VEC4S, u.keys - 1),
            key_item${n} % HEAD_VEC4S * 4);
        #end
        workgroupBarrier();
        #for n (ACROSS * OWN_KEYS * HEAD_VEC4S + THREADS - 1) / THREADS
        if thread + ${n} * THREADS < KEYS * HEAD_VEC4S {
            block[key_item${n} + key_item${n} / HEAD_VEC4S] = next_key${n};
        }
        #end
        workgroupBarrier();
        #for n (ACROSS * OWN_KEYS * VALUE_VEC4S + THREADS - 1) / THREADS
        let value_item${n} = (thread + ${n} * THREADS) % (KEYS * VALUE_VEC4S);
        let next_value${n} = value(batch,
            min(first_key + value_item${n} / VALUE_VEC4S, u.keys - 1),
            value_item${n} % VALUE_VEC4S * 4);
        #end

        // Past the end, the last key stands in: it cannot raise the largest score.
        #for k OWN_KEYS
        let key${k} = min(first_key + across + ${k} * ACROSS, u.keys - 1);
        let bias${k} = vec4f(bias(batch, own.x, key${k}), bias(batch, own.y, key${k}),
            bias(batch, own.z, key${k}), bias(batch, own.w, key${k}));
        var score${k} = vec4f();
        #end
        for (var first = 0u; first < HEAD_VEC4S; first += UNROLLED) {
            #for column4 UNROLLED
            {
                #for i 4
                let q${i} = queries[down * PITCH + first + (${i} * DOWN * PITCH + ${column4})];
                #end
                #for k OWN_KEYS
                let k${k} = block[across * PITCH + first + (${k} * ACROSS * PITCH + ${column4})];
                #for lane 4
                score${k} += vec4f(q0[${lane}], q1[${lane}], q2[${lane}], q3[${lane}]) *
                    k${k}[${lane}];
                #end
                #end
            }
            #end
        }
        var raised = largest;
        #for k OWN_KEYS
        #if BIAS_HIDES
        score${k} = select(score${k}, vec4f(), finite_scores(bias${k}) <= vec4f(u.hiding));
        #end
        #if MAY_HIDE
        score${k} += finite_scores(bias${k});
        #else
        score${k} += bias${k};
        #end
        raised = max(raised, score${k});
        #end
        exchange[down * (ACROSS + 1) + across] = raised;
        workgroupBarrier();

        #for other ACROSS
        raised = max(raised, exchange[down * (ACROSS + 1) + ${other}]);
        #end
        let shrink = exp(largest - raised);
        largest = raised;
        total *= shrink;
        #for k OWN_KEYS
        var weight${k} =
            select(vec4f(), exp(score${k} - largest), first_key + across + ${k} * ACROSS < u.keys);
        #if MAY_HIDE
        weight${k} *= select(vec4f(1), vec4f(), are_masked(bias${k})); // which keeps a NaN
        #end
        weights[down * (KEYS + 1) + across + ${k} * ACROSS] = weight${k};
        total += weight${k};
        #end
        #for n (ACROSS * OWN_KEYS * VALUE_VEC4S + THREADS - 1) / THREADS
        if thread + ${n} * THREADS < KEYS * VALUE_VEC4S {
            block[value_item${n}] = next_value${n};
        }
        #end
        workgroupBarrier();

        #for j OWN_VEC4S
        #for i 4
        sum${i}_${j} *= shrink[${i}];
        #end
        #end
        for (var first = 0u; first < KEYS / SLICES; first += UNROLLED_KEYS) {
            let row = slice * (KEYS / SLICES) + first;
            #for k UNROLLED_KEYS
            let w${k} = weights[down * (KEYS + 1) + row + ${k}];
            #for j OWN_VEC4S
            let v${k}_${j} = block[(row + ${k}) * VALUE_VEC4S + column${j}];
            #for i 4
            sum${i}_${j} += w${k}[${i}] * v${k}_${j};
            #end
            #end
            #end
        }
    }

    exchange[down * (ACROSS + 1) + across] = total;
    workgroupBarrier();
    total = vec4f();
    #for other ACROSS
    total += exchange[down * (ACROSS + 1) + ${other}];
    #end
    #for i 4
    #if SLICES > 1
    workgroupBarrier();
    exchange[down * (ACROSS + 1) + across] = sum${i}_0;
    workgroupBarrier();
    #for other SLICES - 1
    sum${i}_0 += exchange[down * (ACROSS + 1) + column0 + ${other + 1} * VALUE_VEC4S];
    #end
    #end
    #for j OWN_VEC4S
    if wanted[${i}] < u.queries && across + ${j} * ACROSS < VALUE_VEC4S {
        var result = sum${i}_${j} / total[${i}];
        #if NAN_IS_ZERO
        result = select(result, vec4f(), is_nan(total[${i}]) || total[${i}] == 0);
        #end
        output_store(batch, own[${i}], column${j} * 4,
            epilogue(batch, own[${i}], column${j} * 4, result));
    }
    #end
    #end
}
