// Attention on matrix units. A workgroup keeps a block of queries in fragments, and streams the keys
// and values past it. Scores stay float32; only softmax's weights are rounded to an operand.
//
// The scores of a block pass through `sums` to the threads, of which SHARERS have one query. So does
// the block's weighted sum of values, KEYS columns at a time, which they add to their own sums.

const QUERIES = DOWN * UNIT_M;
const KEY_VEC4S = KEYS / 4;
const SHARERS = THREADS / QUERIES;
const HEAD_PITCH = PADDED_HEAD / 4 + 2;
const VALUE_PITCH = CHUNKS * KEY_VEC4S + 2;
const WEIGHT_PITCH = KEY_VEC4S + 2;
const SUM_PITCH = KEY_VEC4S + 1;
const WEIGHT_START = KEYS * max(HEAD_PITCH, VALUE_PITCH); // the values take the keys' place

var<workgroup> exchange: array<f32, THREADS>;

// Past the end, the last row stands in. The padding of a row is zeros.
fn fetch_key(batch: u32, first: u32, item: u32) -> vec4<f16> {
    let column = item % (PADDED_HEAD / 4) * 4;
    let row = min(first + item / (PADDED_HEAD / 4), u.keys - 1);
    return vec4<f16>(select(vec4f(), key(batch, row, min(column, HEAD - 4)), column < HEAD));
}

fn fetch_value(batch: u32, first: u32, item: u32) -> vec4<f16> {
    let row = min(first + item / (CHUNKS * KEY_VEC4S), u.keys - 1);
    return vec4<f16>(value(batch, row, min(item % (CHUNKS * KEY_VEC4S) * 4, VALUES - 4)));
}

fn biases(batch: u32, row: u32, first: u32) -> vec4f {
    let at = min(first + vec4u(0, 1, 2, 3), vec4u(u.keys - 1));
    return vec4f(bias(batch, row, at.x), bias(batch, row, at.y), bias(batch, row, at.z),
        bias(batch, row, at.w));
}

#if MAY_HIDE
var<workgroup> seen_keys: atomic<u32>;
var<workgroup> shared_seen_keys: u32;

// How many keys there are up to the last that any of the workgroup's queries sees.
fn count_seen(thread: u32, batch: u32, row: u32) -> u32 {
    var end = (u.keys + 3) / 4 * 4 + thread % SHARERS * 4;
    while end > 4 * SHARERS && all(are_masked(biases(batch, row, end - 4))) {
        end -= 4 * SHARERS;
    }
    if thread == 0 {
        atomicStore(&seen_keys, 0u);
    }
    workgroupBarrier();
    atomicMax(&seen_keys, min(end, u.keys));
    workgroupBarrier();
    if thread == 0 {
        shared_seen_keys = atomicLoad(&seen_keys);
    }
    return workgroupUniformLoad(&shared_seen_keys);
}
#end

fn run(group: u32, thread: u32, subgroup: u32) {
    let batch = group / u.blocks;
    let first_query = (u.blocks - 1 - group % u.blocks) * QUERIES; // the last may see the most
    let row = thread / SHARERS;
    let share = thread % SHARERS;
    let own = min(first_query + row, u.queries - 1);
    let first_down = subgroup / ACROSS % DOWN * UNIT_M;
    let first_across = subgroup % ACROSS * (KEYS / ACROSS);
    let own_sums = first_down * SUM_PITCH + first_across / 4;

    for (var column = share * 4; column < PADDED_HEAD; column += SHARERS * 4) {
        let values = query(batch, own, min(column, HEAD - 4));
        operands[row * HEAD_PITCH + column / 4] = vec4<f16>(select(vec4f(), values, column < HEAD));
    }
    #for n KEYS * PADDED_HEAD / 4 / THREADS
    var next_key${n} = fetch_key(batch, 0, thread + ${n} * THREADS);
    #end
    #for n KEYS * CHUNKS * KEYS / 4 / THREADS
    var next_value${n} = fetch_value(batch, 0, thread + ${n} * THREADS);
    #end
    workgroupBarrier();
    #for step PADDED_HEAD / UNIT_K
    let queries${step} = load_left(first_down * HEAD_PITCH + ${step * UNIT_K / 4}, HEAD_PITCH);
    #end
    workgroupBarrier();

    var largest = -0x1.fffffep127f;
    var totals = vec4f();
    #for i CHUNKS * OWN_VEC4S
    var sum${i} = vec4f();
    #end
    #if MAY_HIDE
    let end = count_seen(thread, batch, own);
    #else
    let end = u.keys;
    #end
    var first = 0u;
    loop {
        #for n KEYS * PADDED_HEAD / 4 / THREADS
        let key_item${n} = thread + ${n} * THREADS;
        operands[key_item${n} + key_item${n} / (PADDED_HEAD / 4) * 2] = next_key${n};
        next_key${n} = fetch_key(batch, first + KEYS, key_item${n});
        #end
        workgroupBarrier();
        #for j KEYS / ACROSS / UNIT_N
        var scores${j} = Sums();
        #for step PADDED_HEAD / UNIT_K
        scores${j} = multiply_add(queries${step}, load_right_transposed(
            (first_across + ${j * UNIT_N}) * HEAD_PITCH + ${step * UNIT_K / 4}, HEAD_PITCH),
            scores${j});
        #end
        store_sums(own_sums + ${j * UNIT_N / 4}, SUM_PITCH, scores${j});
        #end
        workgroupBarrier();

        #for n KEYS * CHUNKS * KEYS / 4 / THREADS
        let value_item${n} = thread + ${n} * THREADS;
        operands[value_item${n} + value_item${n} / (CHUNKS * KEY_VEC4S) * 2] = next_value${n};
        next_value${n} = fetch_value(batch, first + KEYS, value_item${n});
        #end
        var highest = vec4f(largest);
        #for i OWN_VEC4S
        let place${i} = share + ${i} * SHARERS;
        let bias${i} = biases(batch, own, first + place${i} * 4);
        var score${i} = sums[row * SUM_PITCH + place${i}] * u.scale;
        #if BIAS_HIDES
        score${i} = select(score${i}, vec4f(), finite_scores(bias${i}) <= vec4f(u.hiding));
        #end
        score${i} += finite_scores(bias${i});
        highest = max(highest, score${i});
        #end
        var raised = max(max(highest.x, highest.y), max(highest.z, highest.w));
        exchange[thread] = raised;
        workgroupBarrier();
        #for other THREADS / DOWN / UNIT_M
        raised = max(raised, exchange[row * SHARERS + ${other}]);
        #end
        let shrink = exp(largest - raised);
        largest = raised;
        totals *= shrink;
        #for i OWN_VEC4S
        var weight${i} = select(vec4f(), exp(score${i} - largest),
            first + place${i} * 4 + vec4u(0, 1, 2, 3) < vec4u(u.keys));
        #if MAY_HIDE
        weight${i} *= select(vec4f(1), vec4f(), are_masked(bias${i})); // which keeps a NaN
        #end
        operands[WEIGHT_START + row * WEIGHT_PITCH + place${i}] = vec4<f16>(weight${i});
        totals += vec4f(vec4<f16>(weight${i}));
        #end
        workgroupBarrier();

        #for step KEYS / UNIT_K
        let weights${step} =
            load_left(WEIGHT_START + first_down * WEIGHT_PITCH + ${step * UNIT_K / 4}, WEIGHT_PITCH);
        #end
        #for chunk CHUNKS
        #if chunk > 0
        workgroupBarrier();
        #end
        #for j KEYS / ACROSS / UNIT_N
        {
            var added = Sums();
            #for step KEYS / UNIT_K
            added = multiply_add(weights${step}, load_right(${step * UNIT_K} *
                VALUE_PITCH + (first_across + ${chunk * KEYS + j * UNIT_N}) / 4, VALUE_PITCH), added);
            #end
            store_sums(own_sums + ${j * UNIT_N / 4}, SUM_PITCH, added);
        }
        #end
        workgroupBarrier();
        #for i OWN_VEC4S
        sum${chunk * OWN_VEC4S + i} =
            sum${chunk * OWN_VEC4S + i} * shrink + sums[row * SUM_PITCH + place${i}];
        #end
        #end
        continuing {
            first += KEYS;
            break if first >= end;
        }
    }

    exchange[thread] = totals.x + totals.y + totals.z + totals.w;
    workgroupBarrier();
    var total = 0.0;
    #for other THREADS / DOWN / UNIT_M
    total += exchange[row * SHARERS + ${other}];
    #end
    #for i CHUNKS * OWN_VEC4S
    let column${i} = (share + ${i} * SHARERS) * 4;
    if first_query + row < u.queries && column${i} < VALUES {
        var result = sum${i} / total;
        #if NAN_IS_ZERO
        result = select(result, vec4f(), is_nan(total) || total == 0);
        #end
        output_store(batch, own, column${i}, epilogue(batch, own, column${i}, result));
    }
    #end
}
