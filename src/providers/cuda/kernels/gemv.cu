// A few rows times a weight matrix. A team of threads computes four columns, and its members take
// the depth's units in turn, as the weights' memory runs.
//
// It keeps SUMS sums: one for each row; or for a lone row, one for each of its matrices' SIDES, and
// then that of its squares if it is normed.

static constexpr u32 WARPS = (TEAM + WARP - 1) / WARP; // of one team
static constexpr u32 SUMS = ROWS * SIDES + IS_NORMED;

typedef Lanes<f32, 4> Quad;

struct Weights {
    #if CODE_BITS
    Lanes<u32, 4> words;
    Quad scales;
    Quad zero_points;
    #else
    Quad columns[4];
    #end
};

struct Unit {
    Weights sides[SIDES];
    Quad lefts[ROWS][UNIT / 4];
    f32 squares;
};

INLINE Unit fetch(u32 first_row, u32 quad, u32 unit) const {
    Unit fetched = {};
    #for s SIDES
    #if CODE_BITS
    fetched.sides[${s}].words = codes${s}(quad, unit, 0);
    fetched.sides[${s}].scales = scales${s}(quad, unit / BLOCK_WORDS, 0);
    #if HAS_ZERO_POINTS
    fetched.sides[${s}].zero_points = zero_points${s}(quad, unit / BLOCK_WORDS, 0);
    #end
    #else
    EACH(lane, 4) {
        fetched.sides[${s}].columns[lane] = right${s}(0, least(quad * 4 + lane, u.columns - 1), unit * 4);
    }
    #end
    #end
    EACH(row, ROWS) {
        EACH(at, UNIT / 4) {
            Quad x = left(0, least(first_row + row, u.rows - 1), unit * UNIT + 4 * at);
            #if IS_NORMED
            Quad factors = gains(0, 0, unit * UNIT + 4 * at);
            EACH(lane, 4) {
                fetched.squares += x[lane] * x[lane];
                x[lane] *= factors[lane];
            }
            #end
            fetched.lefts[row][at] = x;
        }
    }
    return fetched;
}

INLINE f32 product_of(const Quad (&row)[UNIT / 4], const Weights &weights, u32 lane) const {
    f32 sum = 0;
    EACH(at, UNIT) {
        f32 x = row[at / 4][at % 4];
        #if CODE_BITS
        f32 centred = centred_field<CODE_BITS>(weights.words[lane], at * CODE_BITS);
        sum += x * (HAS_ZERO_POINTS ? centred - (weights.zero_points[lane] - CODE_MIDDLE) : centred);
        #else
        sum += x * weights.columns[lane][at];
        #end
    }
    #if CODE_BITS
    sum *= weights.scales[lane];
    #end
    return sum;
}

INLINE void accumulate(Quad (&sums)[SUMS], const Unit &unit, bool is_new) const {
    EACH(at, ROWS * SIDES) {
        EACH(lane, 4) {
            f32 part = product_of(unit.lefts[at % ROWS], unit.sides[at % SIDES], lane);
            sums[at][lane] += is_new ? part : 0;
        }
    }
    #if IS_NORMED
    sums[SIDES][0] += is_new ? unit.squares : 0;
    #end
}

INLINE void finish(u32 row, u32 column, const Quad (&totals)[SIDES + IS_NORMED]) const {
    #if IS_NORMED
    f32 factor = rsqrtf(totals[SIDES][0] / f32(u.units * UNIT) + u.epsilon);
    #else
    f32 factor = 1;
    #end
    EACH(at, 4 / LANES) {
        Lanes<f32, LANES> values[SIDES];
        EACH(side, SIDES) {
            EACH(lane, LANES) { values[side][lane] = factor * totals[side][at + lane]; }
        }
        if (column + at < u.columns) {
            #if SIDES == 2
            output_store(0, row, column + at, epilogue(0, row, column + at, values[0], values[1]));
            #else
            output_store(0, row, column + at, epilogue(0, row, column + at, values[0]));
            #end
        }
    }
}

INLINE void run(u32 group, u32 thread) const {
    __shared__ Quad shared[TEAMS][WARPS][SUMS];
    u32 team = thread / TEAM;
    u32 member = thread % TEAM;
    u32 wanted = group % u.across * TEAMS + team;
    u32 quad = least(wanted, (u.columns - 1) / 4);
    u32 first_row = group / u.across * ROWS;
    Quad sums[SUMS] = {};
    for (u32 first = member; first < u.units; first += UNROLLED * TEAM) {
        Unit units[UNROLLED];
        EACH(at, UNROLLED) { units[at] = fetch(first_row, quad, least(first + at * TEAM, u.units - 1)); }
        EACH(at, UNROLLED) { accumulate(sums, units[at], first + at * TEAM < u.units); }
    }
    EACH(at, SUMS) {
        for (u32 distance = least(TEAM, WARP) / 2; distance > 0; distance /= 2) {
            Quad others = from_lane_across(sums[at], distance);
            EACH(lane, 4) { sums[at][lane] += others[lane]; }
        }
        if (member % WARP == 0) {
            shared[team][member / WARP][at] = sums[at];
        }
    }
    __syncthreads();
    if (member < ROWS && first_row + member < u.rows && wanted == quad) {
        Quad totals[SIDES + IS_NORMED] = {};
        EACH(at, SIDES + IS_NORMED) {
            EACH(warp, WARPS) {
                EACH(lane, 4) { totals[at][lane] += shared[team][warp][member + at][lane]; }
            }
        }
        finish(first_row + member, quad * 4, totals);
    }
}
