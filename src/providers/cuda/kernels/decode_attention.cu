// Attention for one query, over some of its keys. ACROSS threads score a key and weigh its value.
// Each such slice has a largest score of its own, and they meet at the end.

static constexpr u32 SLICES = THREADS / ACROSS;
static constexpr u32 GROUP_SIZE = ACROSS < WARP ? ACROSS : WARP; // that add up one score

typedef Lanes<f32, 4> Vec4;

struct State {
    Vec4 sum;
    f32 largest;
    f32 total; // of exp(score - largest)
};

INLINE void merge(State &state, const State &other) const {
    f32 raised = fmaxf(state.largest, other.largest);
    f32 shrink = __expf(state.largest - raised);
    f32 weight = __expf(other.largest - raised);
    state.largest = raised;
    state.total = state.total * shrink + other.total * weight;
    EACH(lane, 4) { state.sum[lane] = state.sum[lane] * shrink + other.sum[lane] * weight; }
}

INLINE void finish(u32 row, u32 part, u32 column4, const State &state) const {
    #if CONCLUDES
    bool is_zero = NAN_IS_ZERO && !(state.total > 0);
    Vec4 result;
    EACH(lane, 4) { result[lane] = is_zero ? 0 : state.sum[lane] / state.total; }
    u32 batch = row / u.queries;
    output_store(batch, row % u.queries, column4 * 4, epilogue(batch, row % u.queries,
        column4 * 4, result));
    #else
    output_store(row, part, column4 * 4, state.sum);
    if (column4 == 0) {
        output_store(row, part, VALUE_VEC4S * 4, Vec4{state.largest, state.total, 0, 0});
    }
    #end
}

#if GATHERS
static constexpr u32 OWN_VEC4S = (HEAD_VEC4S + GROUP_SIZE - 1) / GROUP_SIZE;

INLINE f32 score_of(const Vec4 (&queries)[OWN_VEC4S], u32 batch, u32 number, u32 member) const {
    f32 score = 0;
    EACH(at, OWN_VEC4S) {
        Vec4 keys = key(batch, number, least(member + at * GROUP_SIZE, HEAD_VEC4S - 1) * 4);
        EACH(lane, 4) {
            score += member + at * GROUP_SIZE < HEAD_VEC4S ? queries[at][lane] * keys[lane] : 0;
        }
    }
    return score;
}

#if APPENDS
INLINE State state_of_new_key(u32 row, u32 number, u32 member, u32 column4) const {
    f32 score = 0;
    EACH(at, OWN_VEC4S) {
        u32 own = member + at * GROUP_SIZE;
        EACH(lane, 4) { score += own < HEAD_VEC4S ? fresh[own][lane] * fresh[NEW_KEY + own][lane] : 0; }
    }
    for (u32 distance = GROUP_SIZE / 2; distance > 0; distance /= 2) {
        score += from_lane_across(score, distance);
    }
    f32 term = bias(row, 0, number)[0];
    #if BIAS_HIDES
    score = term <= u.hiding ? 0 : score;
    #end
    score = score * u.scale + term;
    State state = {fresh[NEW_VALUE + column4], fmaxf(score, LOWEST_FINITE)};
    state.total = __expf(score - state.largest);
    state.sum *= Vec4(state.total);
    return state;
}

#end
INLINE void run(u32 group, u32 thread) const {
    __shared__ State states[THREADS];
    u32 row = group / u.parts;
    u32 batch = row / u.queries;
    u32 start = group % u.parts * u.part_keys;
    #if HAS_SLACK
    u32 stored = u.keys - run_slack() - APPENDS;
    #else
    u32 stored = u.keys;
    #end
    u32 end = least(start + u.part_keys, stored);
    #if APPENDS
    compute_fresh(row, thread);
    __syncthreads();
    if (start == 0) {
        store_fresh(row, thread);
    }
    #end
    u32 slice = thread / ACROSS;
    Vec4 queries[OWN_VEC4S];
    EACH(at, OWN_VEC4S) {
        u32 column4 = least(thread % GROUP_SIZE + at * GROUP_SIZE, HEAD_VEC4S - 1);
        #if APPENDS
        queries[at] = fresh[column4];
        #else
        queries[at] = query(batch, row % u.queries, column4 * 4);
        #end
    }
    State state = {{}, LOWEST_FINITE, 0};
    #if APPENDS
    State newest =
        state_of_new_key(row, stored, thread % GROUP_SIZE, least(thread % ACROSS, VALUE_VEC4S - 1));
    state = start == 0 && slice == 0 ? newest : state;
    #end
    // Past the end, the last key stands in: it cannot raise the largest score.
    for (u32 first = start; first < end; first += SLICES * OWN_KEYS) {
        f32 scores[OWN_KEYS];
        f32 biases[OWN_KEYS];
        Vec4 values[OWN_KEYS];
        EACH(at, OWN_KEYS) {
            u32 number = least(first + slice + at * SLICES, end - 1);
            scores[at] = score_of(queries, batch, number, thread % GROUP_SIZE);
            biases[at] = bias(batch, row % u.queries, number)[0];
            values[at] = value(batch, number, least(thread % ACROSS, VALUE_VEC4S - 1) * 4);
        }
        State next = {{}, LOWEST_FINITE, 0};
        EACH(at, OWN_KEYS) {
            for (u32 distance = GROUP_SIZE / 2; distance > 0; distance /= 2) {
                scores[at] += from_lane_across(scores[at], distance);
            }
            #if BIAS_HIDES
            scores[at] = biases[at] <= u.hiding ? 0 : scores[at];
            #end
            scores[at] = scores[at] * u.scale + biases[at];
            next.largest = fmaxf(next.largest, scores[at]);
        }
        EACH(at, OWN_KEYS) {
            f32 weight = first + slice + at * SLICES < end ? __expf(scores[at] - next.largest) : 0;
            next.total += weight;
            EACH(lane, 4) { next.sum[lane] += weight * values[at][lane]; }
        }
        merge(state, next);
    }
    states[thread] = state;
    __syncthreads();
    if (thread < VALUE_VEC4S) {
        EACH(other, SLICES - 1) { merge(state, states[thread + (other + 1) * ACROSS]); }
        finish(row, group % u.parts, thread, state);
    }
}
#else
// Each part has left its sums, and after them its largest score and its total.
INLINE void run(u32 row, u32 thread) const {
    State state = {{}, LOWEST_FINITE, 0};
    if (thread < VALUE_VEC4S) {
        for (u32 part = 0; part < u.parts; part++) {
            Vec4 ending = parts(row, part, VALUE_VEC4S * 4);
            merge(state, {parts(row, part, thread * 4), ending[0], ending[1]});
        }
        finish(row, 0, thread, state);
    }
}
#end
