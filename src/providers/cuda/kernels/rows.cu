// Reductions, softmax and normalisation. A thread group gathers a row into a state, from which
// the results are concluded. A state is up to four words that `merge` can combine in any order.

typedef ${SCALAR} Scalar;
typedef Lanes<Scalar, LANES> Item;

#if FINDS_POSITION
struct State {
    Scalar best;
    u32 position; // all ones while there is none
};

INLINE State empty_state() const { return {0, ~0u}; }

INLINE bool beats(Scalar a, Scalar b) const {
    return (WANTS_MOST ? b < a : a < b) || (a != a && b == b);
}

INLINE State merge(State a, State b) const {
    bool is_ahead = beats(b.best, a.best) || (!beats(a.best, b.best) && b.position < a.position);
    return a.position == ~0u || (b.position != ~0u && is_ahead) ? b : a;
}

INLINE State state_of(Item item, u32 position) const {
    State state = empty_state();
    EACH(lane, LANES) { state = merge(state, {item[lane], position + lane}); }
    return state;
}
#elif IS_REDUCTION
#if IS_PAIR
struct State {
    Scalar first;
    Scalar second;
};

INLINE State empty_state() const { return {${IDENTITY}, ${SECOND_IDENTITY}}; }

INLINE State state_of_one(Scalar value) const { return {value, value}; }

INLINE State merge(State a, State b) const {
    return {map_${COMBINE}(a.first, b.first), map_${SECOND_COMBINE}(a.second, b.second)};
}
#else
struct State {
    Scalar first;
};

INLINE State empty_state() const { return {${IDENTITY}}; }

INLINE State state_of_one(Scalar value) const { return {value}; }

INLINE State merge(State a, State b) const { return {map_${COMBINE}(a.first, b.first)}; }
#end

INLINE State state_of(Item item, u32) const {
    State state = state_of_one(item[0]);
    EACH(lane, LANES - 1) { state = merge(state, state_of_one(item[lane + 1])); }
    return state;
}

#if CONCLUDES
INLINE void finish(State state, u32 row, u32 position) const {
    Lanes<Scalar, BROADCASTS ? LANES : 1> results[2];
    EACH(lane, BROADCASTS ? LANES : 1) {
        results[0][lane] = state.first;
        #if IS_PAIR
        results[1][lane] = state.second;
        #end
    }
    #if IS_PAIR
    output_store(0, row, position, epilogue(0, row, position, results[0], results[1]));
    #else
    output_store(0, row, position, epilogue(0, row, position, results[0]));
    #end
}
#end
#elif IS_SOFTMAX && IS_LOG
// The largest value's own term of 1 is left out of the sum, or it would round the small ones away.
struct State {
    f32 largest; // it stays finite
    f32 rest;    // the sum of exp(value - largest), less 1
};

INLINE State empty_state() const { return {LOWEST_FINITE, -1}; }

INLINE State merge(State a, State b) const {
    State high = a.largest < b.largest ? b : a;
    State low = a.largest < b.largest ? a : b;
    return {high.largest, high.rest + (low.rest + 1) * expf(low.largest - high.largest)};
}

INLINE State state_of(Item item, u32) const {
    State state = empty_state();
    EACH(lane, LANES) {
        f32 largest = fmaxf(item[lane], LOWEST_FINITE);
        state = merge(state, {largest, expf(item[lane] - largest) - 1});
    }
    return state;
}

INLINE f32 conclude(State state, f32 x) const { return (x - state.largest) - log1pf(state.rest); }
#elif IS_SOFTMAX
struct State {
    f32 largest; // it stays finite
    f32 sum;     // of exp(value - largest)
};

INLINE State empty_state() const { return {LOWEST_FINITE, 0}; }

INLINE State merge(State a, State b) const {
    f32 largest = fmaxf(a.largest, b.largest);
    return {largest, a.sum * expf(a.largest - largest) + b.sum * expf(b.largest - largest)};
}

INLINE State state_of(Item item, u32) const {
    State state = empty_state();
    EACH(lane, LANES) { state.largest = fmaxf(state.largest, item[lane]); }
    EACH(lane, LANES) { state.sum += expf(item[lane] - state.largest); }
    return state;
}

INLINE f32 conclude(State state, f32 x) const { return expf(x - state.largest) / state.sum; }
#else
struct State {
    f32 count;
    f32 mean;
    f32 squares; // of the differences from the mean
};

INLINE State empty_state() const { return {0, 0, 0}; }

INLINE State merge(State a, State b) const {
    #if IS_CENTRED
    f32 gap = b.mean - a.mean;
    f32 shift = gap * __fdividef(b.count, fmaxf(a.count + b.count, 1));
    return {a.count + b.count, a.mean + shift, a.squares + b.squares + a.count * shift * gap};
    #else
    return {0, 0, a.squares + b.squares};
    #end
}

INLINE State state_of(Item item, u32) const {
    State state = {f32(LANES), 0, 0};
    EACH(lane, LANES * IS_CENTRED) { state.mean += item[lane] * (1.0f / LANES); }
    EACH(lane, LANES) { state.squares += (item[lane] - state.mean) * (item[lane] - state.mean); }
    return state;
}

INLINE f32 conclude(State state, f32 x) const {
    return (x - state.mean) * rsqrtf(state.squares / f32(u.length) + u.epsilon);
}
#end

// Members in one warp meet through shuffles, and the warps' first ones through shared memory.
INLINE State merge_thread_group(State state, u32 thread_group, u32 member) const {
    constexpr u32 IN_WARP =
        MEMBER_STEP >= WARP ? 1 : GROUP_SIZE < WARP / MEMBER_STEP ? GROUP_SIZE : WARP / MEMBER_STEP;
    EACH(round, 5) {
        if (1u << round < IN_WARP) {
            State other = from_lane_across(state, MEMBER_STEP << round);
            bool is_low = !(member >> round & 1); // both merge in one order, and so agree exactly
            state = merge(is_low ? state : other, is_low ? other : state);
        }
    }
    if constexpr (GROUP_SIZE > IN_WARP) {
        __shared__ State shares[GROUP_SIZE / IN_WARP][GROUPS];
        if (member % IN_WARP == 0) {
            shares[member / IN_WARP][thread_group] = state;
        }
        __syncthreads();
        state = shares[0][thread_group];
        EACH(other, GROUP_SIZE / IN_WARP - 1) {
            state = merge(state, shares[other + 1][thread_group]);
        }
    }
    return state;
}

#if CONCLUDES && !IS_REDUCTION
INLINE void finish(State state, u32 row, u32 position, Item item) const {
    EACH(lane, LANES) { item[lane] = conclude(state, item[lane]); }
    output_store(0, row, position, epilogue(0, row, position, item));
}
#end

INLINE void run(u32 group, u32 thread) const {
    u32 thread_group = thread / GROUP_STEP % GROUPS;
    u32 member = thread / MEMBER_STEP % GROUP_SIZE;
    u32 part = group % u.parts;
    u32 wanted_row = group / u.parts * GROUPS + thread_group;
    u32 row = least(wanted_row, u.rows - 1);
    u32 start = (part * GROUP_SIZE + member) * LANES;
    u32 step = u.parts * GROUP_SIZE * LANES;

    State state = empty_state();
    #if GATHERS
    Item items[KEPT + 1];
    EACH(at, KEPT) { items[at] = prologue(0, row, least(start + at * step, u.length - LANES)); }
    EACH(at, KEPT) {
        if (start + at * step < u.length) {
            state = merge(state, state_of(items[at], start + at * step));
        }
    }
    for (u32 position = start + KEPT * step; position < u.length; position += step) {
        state = merge(state, state_of(prologue(0, row, position), position));
    }
    #else
    for (u32 other = member; other < u.states; other += GROUP_SIZE) {
        state = merge(state, bitcast<State>(states(row, other, 0)));
    }
    #end
    state = merge_thread_group(state, thread_group, member);
    if (wanted_row >= u.rows) {
        return;
    }

    #if !CONCLUDES
    if (member == 0) {
        Lanes<u32, 4> words = {};
        memcpy(&words, &state, sizeof state);
        output_store(row, part, 0, words);
    }
    #elif FINDS_POSITION
    if (member == 0) {
        output_store(0, row, 0, epilogue(0, row, 0, {i32(state.position)}));
    }
    #elif BROADCASTS
    for (u32 position = start; position < u.length; position += step) {
        finish(state, row, position);
    }
    #elif IS_REDUCTION
    if (member == 0) {
        finish(state, row, 0);
    }
    #else
    #if GATHERS
    EACH(at, KEPT) {
        if (start + at * step < u.length) {
            finish(state, row, start + at * step, items[at]);
        }
    }
    #end
    for (u32 position = start + KEPT * step; position < u.length; position += step) {
        finish(state, row, position, prologue(0, row, position));
    }
    #end
}
