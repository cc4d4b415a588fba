// Attention for one query, over some of its keys, for a band of ACROSS vec4s of the values. Four
// threads score a key. Then SLICES of threads each weigh some of the values, with a largest score
// of their own, and meet at the end.

const LOWEST = -0x1.fffffep127f;
const SLICES = THREADS / ACROSS;
const KEYS = SLICES * OWN_KEYS;
const LEFT = max(32 / ACROSS, 2); // of the slices, after the first of two rounds

struct State {
    sum: vec4f,
    largest: f32,
    total: f32, // of exp(score - largest)
}

fn batch_of(row: u32) -> u32 {
    #if HAS_ONE_QUERY
    return row;
    #else
    return row / u.queries;
    #end
}

fn finish(row: u32, part: u32, column4: u32, state: State) {
    #if CONCLUDES
    var result = state.sum / state.total;
    #if NAN_IS_ZERO
    result = select(result, vec4f(), is_nan(state.total) || state.total == 0);
    #end
    let batch = batch_of(row);
    let own = row - batch * u.queries;
    output_store(batch, own, column4 * 4, epilogue(batch, own, column4 * 4, result));
    #else
    output_store(row, part, column4 * 4, state.sum);
    if column4 == 0 {
        output_store(row, part, VALUE_VEC4S * 4, vec4f(state.largest, state.total, 0, 0));
    }
    #end
}

#if GATHERS
var<workgroup> scores: array<f32, KEYS * 4>;
var<workgroup> sums: array<vec4f, THREADS + ACROSS>; // with the new key's after the slices'
var<workgroup> states: array<vec2f, THREADS + ACROSS>;

fn keep(at: u32, state: State) {
    sums[at] = state.sum;
    states[at] = vec2f(state.largest, state.total);
}

// Merges `count` kept states, and the one at `extra` if `has_extra`.
fn merged(first: u32, step: u32, count: u32, has_extra: bool, extra: u32) -> State {
    var state = State(vec4f(), LOWEST, 0);
    for (var other = 0u; other < count + u32(has_extra); other++) {
        state.largest = max(state.largest, states[select(extra, first + other * step, other < count)].x);
    }
    for (var other = 0u; other < count + u32(has_extra); other++) {
        let at = select(extra, first + other * step, other < count);
        let weight = exp(states[at].x - state.largest);
        state.total += weight * states[at].y;
        state.sum += weight * sums[at];
    }
    return state;
}

// Of a key's score and its bias, one thread adds all of the bias. The result is masked if that is.
fn biased(given: f32, term: f32, adds: bool) -> f32 {
    #if BIAS_HIDES
    let score = select(given, 0f, finite_score(term) <= u.hiding);
    #else
    let score = given;
    #end
    let share = select(0f, term, adds);
    return select(score + finite_score(share), share, is_masked(share) & is_finite(score));
}

#if APPENDS
fn state_of_new_key(row: u32, number: u32, column4: u32) -> State {
    #if MAY_HIDE
    let score = biased(fresh_score(), bias(row, 0, number), true);
    #else
    let score = fresh_score();
    #end
    let largest = max(LOWEST, finite_score(score));
    let weight = exp(finite_score(score) - largest) * select(1f, 0f, is_masked(score));
    return State(weight * fresh[NEW_VALUE + column4], largest, weight);
}
#end

fn run(group: u32, thread: u32) {
    #if CONCLUDES
    let row = group / BANDS;
    let part = 0u;
    #else
    let row = group / BANDS / u.parts;
    let part = group / BANDS % u.parts;
    #end
    let batch = batch_of(row);
    let own = row - batch * u.queries;
    #if HAS_SLACK
    let stored = u.keys - run_slack() - APPENDS;
    #else
    let stored = u.keys;
    #end
    let start = part * u.part_keys;
    let end = min(start + u.part_keys, stored);
    let member = thread % 4;
    let slice = thread / ACROSS;
    let wanted = group % BANDS * ACROSS + thread % ACROSS;
    let column4 = min(wanted, VALUE_VEC4S - 1);
    #if APPENDS
    compute_fresh(row, thread, part + group % BANDS == 0);
    #end
    #for q (HEAD_VEC4S + 3) / 4
    let place${q} = min(member + ${4 * q}, HEAD_VEC4S - 1) * 4;
    #if APPENDS
    let query${q} = fresh[place${q} / 4] * u.scale;
    #else
    let query${q} = query(batch, own, place${q}) * u.scale;
    #end
    #end
    var state = State(vec4f(), LOWEST, 0);

    // Past the end, the last key stands in: it cannot raise the largest score.
    for (var first = start; first < end; first += KEYS) {
        #for k OWN_KEYS
        let value${k} = value(batch, min(first + slice + ${k} * SLICES, end - 1), column4 * 4);
        #end
        #for k OWN_KEYS * 4 / ACROSS
        let key${k} = min(first + thread / 4 + ${k * THREADS / 4}, end - 1);
        var score${k} = 0f;
        #for q (HEAD_VEC4S + 3) / 4
        score${k} += select(0f, dot(query${q}, key(batch, key${k}, place${q})),
            member + ${4 * q} < HEAD_VEC4S);
        #end
        #if MAY_HIDE
        score${k} = biased(score${k}, bias(batch, own, key${k}), member == 0);
        #end
        #end
        workgroupBarrier();
        #for k OWN_KEYS * 4 / ACROSS
        scores[thread + ${k * THREADS}] = score${k};
        #end
        workgroupBarrier();

        var raised = state.largest;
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
        let shrink = exp(state.largest - raised);
        state = State(state.sum * shrink, raised, state.total * shrink);
        #for k OWN_KEYS
        var weight${k} = select(0f, exp(whole${k} - raised), first + slice + ${k} * SLICES < end);
        #if MAY_HIDE
        weight${k} *= select(1f, 0f, is_hidden${k}); // which keeps a NaN
        #end
        state.total += weight${k};
        state.sum += weight${k} * value${k};
        #end
    }

    keep(thread, state);
    workgroupBarrier();
    if slice < LEFT {
        keep(thread, merged(thread, LEFT * ACROSS, SLICES / LEFT, false, 0));
    }
    #if APPENDS
    if slice == SLICES - 1 && part == 0 {
        keep(thread + ACROSS, state_of_new_key(row, stored, column4));
    }
    #end
    workgroupBarrier();
    if slice == 0 && wanted == column4 {
        finish(row, part, column4,
            merged(thread, ACROSS, LEFT, APPENDS == 1 && part == 0, THREADS + thread));
    }
}
#else
// Each part has left its sums, and after them its largest score and its total.
fn run(row: u32, thread: u32) {
    if thread >= VALUE_VEC4S {
        return;
    }
    var state = State(vec4f(), LOWEST, 0);
    for (var part = 0u; part < u.parts; part++) {
        let ending = parts(row, part, VALUE_VEC4S * 4);
        let raised = max(state.largest, ending.x);
        let shrink = exp(state.largest - raised);
        let weight = exp(ending.x - raised);
        state = State(state.sum * shrink + weight * parts(row, part, thread * 4), raised,
            state.total * shrink + weight * ending.y);
    }
    finish(row, 0, thread, state);
}
#end
