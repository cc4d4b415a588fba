// Reductions, softmax and normalisation. A thread group gathers a row into a state, from which
// the results are concluded. A state is any four words that `merge` can combine in any order.
//
// With IS_WHOLE every thread has a row, and exactly KEPT items of it. The kernel then has no branch,
// so all its loads can start at once.

#if LANES == 1
alias Item = ${SCALAR};
#elif IS_LONG
alias Item = array<vec2u, 4>;
#else
alias Item = vec4<${SCALAR}>;
#end

#if IS_REDUCTION
// The state is (value, value's high word, position, whether there is one). For a pair of
// reductions, the second's value is in place of the high word.
fn state_of_one(value: ${SCALAR}, position: u32) -> vec4u {
    #if IS_LONG
    return vec4u(value, position, 1);
    #else
    return vec4u(bitcast<u32>(value), bitcast<u32>(value) * IS_PAIR, position, 1);
    #end
}

fn value_of(state: vec4u) -> ${SCALAR} {
    #if IS_LONG
    return state.xy;
    #else
    return bitcast<${SCALAR}>(state.x);
    #end
}

#if FINDS_POSITION
fn empty_state() -> vec4u {
    return vec4u();
}

fn beats(a: ${SCALAR}, b: ${SCALAR}) -> bool {
    #if WANTS_MOST
    return ${CLASS}_less(b, a) != 0 || ${CLASS}_is_nan(a) > ${CLASS}_is_nan(b);
    #else
    return ${CLASS}_less(a, b) != 0 || ${CLASS}_is_nan(a) > ${CLASS}_is_nan(b);
    #end
}

fn merge(a: vec4u, b: vec4u) -> vec4u {
    let is_ahead =
        beats(value_of(b), value_of(a)) || (!beats(value_of(a), value_of(b)) && b.z < a.z);
    return select(a, b, a.w == 0 || (b.w != 0 && is_ahead));
}
#elif IS_PAIR
fn second_of(state: vec4u) -> ${SCALAR} {
    return bitcast<${SCALAR}>(state.y);
}

fn empty_state() -> vec4u {
    return vec4u(bitcast<u32>(${IDENTITY}), bitcast<u32>(${SECOND_IDENTITY}), 0, 1);
}

fn merge(a: vec4u, b: vec4u) -> vec4u {
    return vec4u(bitcast<u32>(${CLASS}_${COMBINE}(value_of(a), value_of(b))),
        bitcast<u32>(${CLASS}_${SECOND_COMBINE}(second_of(a), second_of(b))), 0, 1);
}
#else
fn empty_state() -> vec4u {
    return state_of_one(${IDENTITY}, 0);
}

fn merge(a: vec4u, b: vec4u) -> vec4u {
    return state_of_one(${CLASS}_${COMBINE}(value_of(a), value_of(b)), 0);
}
#end

fn state_of(item: Item, position: u32) -> vec4u {
    #if LANES == 1
    return state_of_one(item, position);
    #else
    let low = merge(state_of_one(item[0], position), state_of_one(item[1], position + 1));
    return merge(low,
        merge(state_of_one(item[2], position + 2), state_of_one(item[3], position + 3)));
    #end
}
#else
fn total(item: Item) -> f32 {
    return dot(vec4f(item), vec4f(f32(LANES) / 4));
}

const LOWEST = -0x1.fffffep127f;

#if IS_SOFTMAX && IS_LOG
// The state is (the largest value, the sum of exp(value - largest) less 1). The largest stays finite.
// Its own term of 1 is left out of the sum, or it would round the small ones away.
fn empty_state() -> vec4u {
    return bitcast<vec4u>(vec4f(LOWEST, -1, 0, 0));
}

fn merge(first: vec4u, second: vec4u) -> vec4u {
    let is_rising = bitcast<f32>(first.x) < bitcast<f32>(second.x);
    let high = bitcast<vec4f>(select(first, second, is_rising));
    let low = bitcast<vec4f>(select(second, first, is_rising));
    return bitcast<vec4u>(vec4f(high.x, high.y + (low.y + 1) * exp(low.x - high.x), 0, 0));
}

fn state_of_one(value: f32) -> vec4u {
    let largest = max(finite_score(value), LOWEST);
    let rest = select(exp(finite_score(value) - largest) - 1, -1f, is_masked(value));
    return bitcast<vec4u>(vec4f(largest, rest, 0, 0));
}

fn state_of(item: Item, position: u32) -> vec4u {
    #if LANES == 1
    return state_of_one(item);
    #else
    return merge(merge(state_of_one(item.x), state_of_one(item.y)),
        merge(state_of_one(item.z), state_of_one(item.w)));
    #end
}

fn conclude(state: vec4f, item: Item) -> Item {
    return (item - state.x) - f32_log1p(state.y);
}
#elif IS_SOFTMAX
// The state is (the largest value, the sum of exp(value - largest)). The largest stays finite.
fn empty_state() -> vec4u {
    return bitcast<vec4u>(vec4f(LOWEST, 0, 0, 0));
}

fn weights(item: Item, largest: f32) -> Item {
    #if LANES == 1
    return select(exp(finite_score(item) - largest), 0f, is_masked(item));
    #else
    return select(exp(finite_scores(item) - largest), vec4f(), are_masked(item));
    #end
}

fn state_of(item: Item, position: u32) -> vec4u {
    let all = finite_scores(vec4f(item));
    let largest = max(max(max(all.x, all.y), max(all.z, all.w)), LOWEST);
    return bitcast<vec4u>(vec4f(largest, total(weights(item, largest)), 0, 0));
}

fn merge(first: vec4u, second: vec4u) -> vec4u {
    let a = bitcast<vec4f>(first);
    let b = bitcast<vec4f>(second);
    let largest = max(a.x, b.x);
    let sum = a.y * exp(a.x - largest) + b.y * exp(b.x - largest);
    return bitcast<vec4u>(vec4f(largest, sum, 0, 0));
}

fn conclude(state: vec4f, item: Item) -> Item {
    return weights(item, state.x) / state.y;
}
#else
// The state is (the count, the mean, the sum of squared differences from the mean).
fn empty_state() -> vec4u {
    return vec4u();
}

fn state_of(item: Item, position: u32) -> vec4u {
    #if IS_CENTRED
    let mean = total(item) / f32(LANES);
    #else
    let mean = 0f;
    #end
    return bitcast<vec4u>(vec4f(f32(LANES), mean, total((item - mean) * (item - mean)), 0));
}

fn merge(first: vec4u, second: vec4u) -> vec4u {
    let a = bitcast<vec4f>(first);
    let b = bitcast<vec4f>(second);
    #if IS_CENTRED
    let gap = b.y - a.y;
    let shift = gap * (b.x / max(a.x + b.x, 1));
    return bitcast<vec4u>(vec4f(a.x + b.x, a.y + shift, a.z + b.z + (a.x * shift) * gap, 0));
    #else
    return bitcast<vec4u>(vec4f(a.x + b.x, 0, a.z + b.z, 0));
    #end
}

fn conclude(state: vec4f, item: Item) -> Item {
    return (item - state.y) * inverseSqrt(state.z / f32(u.length) + u.epsilon);
}
#end
#end

#if GROUP_SIZE > 1 && IS_WHOLE && !IS_SOFTMAX
var<workgroup> member_states: array<vec2f, THREADS>;

// All members have counted as many elements, so their means and squares merge with no division.
fn merge_thread_group(own: vec4u, thread_group: u32, member: u32) -> vec4u {
    let first = thread_group * GROUP_STEP;
    var state = bitcast<vec4f>(own).xyz;
    member_states[first + member * MEMBER_STEP] = state.yz;
    workgroupBarrier();
    #for round (GROUP_SIZE > 1) + (GROUP_SIZE > 8) + (GROUP_SIZE > 64)
    {
        const COUNT = min(GROUP_SIZE >> ${3 * round}, 8);
        const LEFT = (GROUP_SIZE >> ${3 * round}) / COUNT;
        let at = first + member % LEFT * MEMBER_STEP;
        let base = member_states[at].x; // so that equal means give exactly that
        var total = vec2f();
        for (var other = 0u; other < COUNT; other++) {
            total += member_states[at + other * LEFT * MEMBER_STEP] - vec2f(base, 0);
        }
        let mean = base + total.x / f32(COUNT);
        var spread = 0f;
        for (var other = 0u; other < COUNT * IS_CENTRED; other++) {
            let gap = member_states[at + other * LEFT * MEMBER_STEP].x - mean;
            spread += gap * gap;
        }
        state = vec3f(state.x * f32(COUNT), mean, total.y + state.x * spread);
        if LEFT > 1 {
            workgroupBarrier();
            if member < LEFT {
                member_states[at] = state.yz;
            }
            workgroupBarrier();
        }
    }
    #end
    return bitcast<vec4u>(vec4f(state, 0));
}
#elif GROUP_SIZE > 1
var<workgroup> member_states: array<vec4u, THREADS>;

// Every member gets its thread group's state. Each round merges up to eight, to save barriers.
fn merge_thread_group(own: vec4u, thread_group: u32, member: u32) -> vec4u {
    let first = thread_group * GROUP_STEP;
    var state = own;
    member_states[first + member * MEMBER_STEP] = state;
    workgroupBarrier();
    #for round (GROUP_SIZE > 8) + (GROUP_SIZE > 64)
    {
        const LEFT = GROUP_SIZE >> ${3 * round + 3};
        if member < LEFT {
            #for other 7
            state =
                merge(state, member_states[first + (member + ${other + 1} * LEFT) * MEMBER_STEP]);
            #end
            member_states[first + member * MEMBER_STEP] = state;
        }
        workgroupBarrier();
    }
    #end
    state = member_states[first];
    for (var other = 1u;
        other < (GROUP_SIZE >> ${3 * ((GROUP_SIZE > 8) + (GROUP_SIZE > 64))}); other++) {
        state = merge(state, member_states[first + other * MEMBER_STEP]);
    }
    return state;
}
#end

fn run(group: u32, thread: u32) {
    let thread_group = thread / GROUP_STEP % GROUPS;
    let member = thread / MEMBER_STEP % GROUP_SIZE;
    let part = group % u.parts;
    let wanted_row = group / u.parts * GROUPS + thread_group;
    let row = min(wanted_row, u.rows - 1);
    let start = (part * GROUP_SIZE + member) * LANES;
    let step = u.parts * GROUP_SIZE * LANES;

    var state = empty_state();
    #if GATHERS
    #for i KEPT
    let item${i} = prologue(0, row, min(start + ${i} * step, u.length - LANES));
    #end
    #for i KEPT
    if IS_WHOLE != 0 || start + ${i} * step < u.length {
        state = merge(state, state_of(item${i}, start + ${i} * step));
    }
    #end
    #if !IS_WHOLE
    for (var position = start + KEPT * step; position < u.length; position += step) {
        state = merge(state, state_of(prologue(0, row, position), position));
    }
    #end
    #else
    for (var other = member; other < u.states; other += GROUP_SIZE) {
        state = merge(state, states(row, other, 0));
    }
    #end
    #if GROUP_SIZE > 1
    state = merge_thread_group(state, thread_group, member);
    #end
    #if !IS_WHOLE
    if wanted_row >= u.rows {
        return;
    }
    #end

    #if !CONCLUDES
    if member == 0 {
        output_store(row, part, 0, state);
    }
    #elif BROADCASTS
    for (var position = start; position < u.length; position += step) {
        #if IS_PAIR
        let value = epilogue(0, row, position, Item(value_of(state)), Item(second_of(state)));
        #else
        let value = epilogue(0, row, position, Item(value_of(state)));
        #end
        output_store(0, row, position, value);
    }
    #elif IS_REDUCTION
    if member == 0 {
        #if FINDS_POSITION
        output_store(0, row, 0, epilogue(0, row, 0, i32(state.z)));
        #elif IS_PAIR
        output_store(0, row, 0, epilogue(0, row, 0, value_of(state), second_of(state)));
        #else
        output_store(0, row, 0, epilogue(0, row, 0, value_of(state)));
        #end
    }
    #else
    let whole = bitcast<vec4f>(state);
    #for i KEPT
    let value${i} =
        epilogue(0, row, min(start + ${i} * step, u.length - LANES), conclude(whole, item${i}));
    #end
    #for i KEPT
    if IS_WHOLE != 0 || start + ${i} * step < u.length {
        output_store(0, row, start + ${i} * step, value${i});
    }
    #end
    #if !IS_WHOLE
    for (var position = start + KEPT * step; position < u.length; position += step) {
        let result = conclude(whole, prologue(0, row, position));
        output_store(0, row, position, epilogue(0, row, position, result));
    }
    #end
    #end
}
