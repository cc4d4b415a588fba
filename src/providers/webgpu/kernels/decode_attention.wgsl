// Attention for one query, over some of its keys. Four threads score a key. Then SLICES of threads
// each weigh some of the values, with a largest score of their own, and meet at the end. A state is
// (the largest score, the sum of exp(score - largest)).

const LOWEST = -0x1.fffffep127f;
const SLICES = THREADS / ACROSS;
const KEYS = SLICES * OWN_KEYS;

fn finish(row: u32, column4: u32, sum: vec4f, total: f32) {
    var result = sum / total;
    #if NAN_IS_ZERO
    result = select(result, vec4f(), is_nan(total) || total == 0);
    #end
    #if CONCLUDES
    let batch = row / u.queries;
    let own = row % u.queries;
    output_store(batch, own, column4 * 4, epilogue(batch, own, column4 * 4, result));
    #end
}

#if GATHERS
var<workgroup> scores: array<f32, KEYS * 4>;
var<workgroup> sums: array<vec4f, THREADS>;
var<workgroup> states: array<vec2f, SLICES>;

fn run(group: u32, thread: u32) {
    let row = group / u.parts;
    let batch = row / u.queries;
    let own = row % u.queries;
    let start = group % u.parts * u.part_keys;
    #if HAS_SLACK
    let end = min(start + u.part_keys, u.keys - run_slack());
    #else
    let end = min(start + u.part_keys, u.keys);
    #end
    let member = thread % 4;
    let slice = thread / ACROSS;
    let column4 = min(thread % ACROSS, VALUE_VEC4S - 1);
    #for q (HEAD_VEC4S + 3) / 4
    let place${q} = min(member + ${4 * q}, HEAD_VEC4S - 1) * 4;
    let query${q} = query(batch, own, place${q}) * u.scale;
    #end
    var largest = LOWEST;
    var total = 0f;
    var sum = vec4f();

    // Past the end, the last key stands in: it cannot raise the largest score.
    for (var first = start; first < end; first += KEYS) {
        #for k THREADS / ACROSS * OWN_KEYS * 4 / THREADS
        let key${k} = min(first + thread / 4 + ${k * THREADS / 4}, end - 1);
        #if MAY_HIDE
        let bias${k} = bias(batch, own, key${k});
        #end
        var score${k} = 0f;
        #for q (HEAD_VEC4S + 3) / 4
        score${k} += select(0f, dot(query${q}, key(batch, key${k}, place${q})),
            member + ${4 * q} < HEAD_VEC4S);
        #end
        #if MAY_HIDE && BIAS_HIDES
        score${k} = select(score${k}, 0f, finite_score(bias${k}) <= u.hiding);
        #end
        #if MAY_HIDE
        let share${k} = select(0f, bias${k}, member == 0);
        let hides${k} = is_masked(share${k}) & is_finite(score${k});
        score${k} = select(score${k} + finite_score(share${k}), share${k}, hides${k});
        #end
        #end
        #for k OWN_KEYS
        let value${k} = value(batch, min(first + slice + ${k} * SLICES, end - 1), column4 * 4);
        #end
        workgroupBarrier();
        #for k THREADS / ACROSS * OWN_KEYS * 4 / THREADS
        scores[thread + ${k * THREADS}] = score${k};
        #end
        workgroupBarrier();

        var raised = largest;
        #for k OWN_KEYS
        let at${k} = (slice + ${k} * SLICES) * 4;
        var head${k} = scores[at${k}];
        #if MAY_HIDE
        let is_hidden${k} = is_masked(head${k});
        head${k} = finite_score(head${k});
        #end
        let whole${k} = (head${k} + scores[at${k} + 1]) + (scores[at${k} + 2] + scores[at${k} + 3]);
        raised = max(raised, whole${k});
        #end
        let shrink = exp(largest - raised);
        largest = raised;
        total *= shrink;
        sum *= shrink;
        #for k OWN_KEYS
        var weight${k} = select(0f, exp(whole${k} - largest), first + slice + ${k} * SLICES < end);
        #if MAY_HIDE
        weight${k} *= select(1f, 0f, is_hidden${k}); // which keeps a NaN
        #end
        total += weight${k};
        sum += weight${k} * value${k};
        #end
    }

    sums[thread] = sum;
    if thread % ACROSS == 0 {
        states[slice] = vec2f(largest, total);
    }
    workgroupBarrier();
    if thread < VALUE_VEC4S {
        for (var other = 1u; other < SLICES; other++) {
            largest = max(largest, states[other].x);
        }
        total = 0;
        sum = vec4f();
        for (var other = 0u; other < SLICES; other++) {
            let weight = exp(states[other].x - largest);
            total += weight * states[other].y;
            sum += weight * sums[other * ACROSS + thread];
        }
        #if CONCLUDES
        finish(row, thread, sum, total);
        #else
        output_store(row, group % u.parts, thread * 4, sum);
        if thread == 0 {
            output_store(row, group % u.parts, VALUE_VEC4S * 4, vec4f(largest, total, 0, 0));
        }
        #end
    }
}
#else
// Each part has left its sums, and after them its state.
fn run(row: u32, thread: u32) {
    if thread >= VALUE_VEC4S {
        return;
    }
    var largest = LOWEST;
    var total = 0f;
    var sum = vec4f();
    for (var part = 0u; part < u.parts; part++) {
        let state = parts(row, part, VALUE_VEC4S * 4);
        let raised = max(largest, state.x);
        let shrink = exp(largest - raised);
        let weight = exp(state.x - raised);
        largest = raised;
        total = total * shrink + weight * state.y;
        sum = sum * shrink + weight * parts(row, part, thread * 4);
    }
    finish(row, thread, sum, total);
}
#end
