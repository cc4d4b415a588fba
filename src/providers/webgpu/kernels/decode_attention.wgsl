// Attention for one query, over some of its keys, for a band of ACROSS vec4s of the values. SCORERS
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
var<workgroup> scores: array<f32, (KEYS + APPENDS) * SCORERS>; // in shares; the new key's are last
var<workgroup> sums: array<vec4f, THREADS>;
var<workgroup> states: array<vec2f, THREADS>;

#if IS_VEC4
// Counting in vec4s lets neighbouring loads share most of their address.
fn fetch_key(batch: u32, number: u32, column4: u32) -> key_Word {
    return key_raw((key_at(batch, number, 0) / 4 + column4) * 4);
}

fn fetch_value(batch: u32, number: u32, column4: u32) -> value_Word {
    return value_raw(value_at(batch, number, column4 * 4));
}
#else
fn fetch_key(batch: u32, number: u32, column4: u32) -> vec4f {
    return key(batch, number, column4 * 4);
}

fn fetch_value(batch: u32, number: u32, column4: u32) -> vec4f {
    return value(batch, number, column4 * 4);
}
#end

// A scorer's share of a score. The first adds the bias, and is masked if that is.
fn biased(given: f32, batch: u32, own: u32, number: u32, member: u32) -> f32 {
    #if MAY_HIDE
    let term = bias(batch, own, number);
    #if BIAS_HIDES
    let score = select(given, 0f, finite_score(term) <= u.hiding);
    #else
    let score = given;
    #end
    let share = select(0f, term, member == 0);
    return select(score + finite_score(share), share, is_masked(share) & is_finite(score));
    #else
    return given;
    #end
}

// A key's whole score, and a factor for its weight: 0 if it is masked, which keeps a NaN.
fn score_at(place: u32) -> vec2f {
    let first = scores[place * SCORERS];
    var rest = scores[place * SCORERS + 1];
    #for m SCORERS - 2
    rest += scores[place * SCORERS + ${m + 2}];
    #end
    #if MAY_HIDE
    return vec2f(finite_score(first) + rest, select(1f, 0f, is_masked(first)));
    #else
    return vec2f(first + rest, 1);
    #end
}

fn keep(at: u32, state: State) {
    sums[at] = state.sum;
    states[at] = vec2f(state.largest, state.total);
}

fn merged(first: u32, step: u32, count: u32) -> State {
    var state = State(vec4f(), LOWEST, 0);
    for (var other = 0u; other < count; other++) {
        state.largest = max(state.largest, states[first + other * step].x);
    }
    for (var other = 0u; other < count; other++) {
        let at = first + other * step;
        let weight = exp(states[at].x - state.largest);
        state.total += weight * states[at].y;
        state.sum += weight * sums[at];
    }
    return state;
}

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
    let last = max(end, 1) - 1; // stands in past the end, where it cannot raise the largest score
    let member = thread % SCORERS;
    let slice = thread / ACROSS;
    let wanted = group % BANDS * ACROSS + thread % ACROSS;
    let column4 = min(wanted, VALUE_VEC4S - 1);
    #for q (HEAD_VEC4S + SCORERS - 1) / SCORERS
    let is_own${q} = member + ${SCORERS * q} < HEAD_VEC4S;
    let place${q} = select(0, member + ${SCORERS * q}, is_own${q});
    #if !APPENDS
    let query${q} = query(batch, own, place${q} * 4) * u.scale;
    #end
    #end
    var state = State(vec4f(), LOWEST, 0);

    for (var first = start; first < max(end, start + APPENDS); first += KEYS) {
        #for k OWN_KEYS * SCORERS / ACROSS
        let number${k} = min(first + thread / SCORERS + ${k * THREADS / SCORERS}, last);
        #for q (HEAD_VEC4S + SCORERS - 1) / SCORERS
        let key${k}_${q} = fetch_key(batch, number${k}, place${q});
        #end
        #end
        #for k OWN_KEYS
        let value${k} = fetch_value(batch, min(first + slice + ${k} * SLICES, last), column4);
        #end
        #if APPENDS
        if first == start {
            compute_fresh(row, thread);
        }
        #end
        // This also keeps a compiler from putting each load off until its use.
        workgroupBarrier();

        #if APPENDS
        var newest = 0f;
        #for q (HEAD_VEC4S + SCORERS - 1) / SCORERS
        let query${q} = fresh[place${q}] * u.scale;
        newest += select(0f, dot(query${q}, fresh[NEW_KEY + place${q}]), is_own${q});
        #end
        if thread < SCORERS {
            scores[KEYS * SCORERS + thread] = biased(newest, batch, own, stored, member);
        }
        #end
        #for k OWN_KEYS * SCORERS / ACROSS
        var share${k} = 0f;
        #for q (HEAD_VEC4S + SCORERS - 1) / SCORERS
        #if IS_VEC4
        share${k} += select(0f, dot(query${q}, key_decode(key${k}_${q})), is_own${q});
        #else
        share${k} += select(0f, dot(query${q}, key${k}_${q}), is_own${q});
        #end
        #end
        scores[thread + ${k * THREADS}] = biased(share${k}, batch, own, number${k}, member);
        #end
        workgroupBarrier();

        #if APPENDS
        if first + slice == 0 {
            let score = score_at(KEYS);
            state.largest = max(LOWEST, score.x);
            state.total = exp(score.x - state.largest) * score.y;
            state.sum = state.total * fresh[NEW_VALUE + column4];
        }
        if first >= end {
            break;
        }
        #end
        var raised = state.largest;
        #for k OWN_KEYS
        let score${k} = score_at(slice + ${k} * SLICES);
        raised = max(raised, score${k}.x);
        #end
        let shrink = exp(state.largest - raised);
        state = State(state.sum * shrink, raised, state.total * shrink);
        #for k OWN_KEYS
        let weight${k} =
            select(0f, exp(score${k}.x - raised), first + slice + ${k} * SLICES < end) * score${k}.y;
        state.total += weight${k};
        #if IS_VEC4
        state.sum += weight${k} * value_decode(value${k});
        #else
        state.sum += weight${k} * value${k};
        #end
        #end
    }

    keep(thread, state);
    workgroupBarrier();
    if slice < LEFT {
        keep(thread, merged(thread, LEFT * ACROSS, SLICES / LEFT));
    }
    workgroupBarrier();
    if slice == 0 && wanted == column4 {
        finish(row, part, column4, merged(thread, ACROSS, LEFT));
    }
    #if APPENDS
    if part + group % BANDS == 0 {
        store_fresh(row, thread);
    }
    #end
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
