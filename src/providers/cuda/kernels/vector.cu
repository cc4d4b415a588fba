// A few rows times a weight matrix. A team of threads computes four columns, and its members take
// the depth's units in turn, as the weights' memory runs.

static constexpr u32 TEAMS = THREADS / TEAM;
static constexpr u32 WARPS = (TEAM + WARP - 1) / WARP; // of one team

typedef Lanes<f32, 4> Quad;

struct Unit {
    #if CODE_BITS
    Lanes<u32, 4> words;
    Quad scales;
    Quad zero_points;
    #else
    Quad columns[4];
    #end
    Quad lefts[ROWS][UNIT / 4];
};

INLINE Unit fetch(u32 first_row, u32 quad, u32 unit) const {
    Unit fetched = {};
    #if CODE_BITS
    fetched.words = codes(quad, unit, 0);
    fetched.scales = scales(quad, unit / BLOCK_WORDS, 0);
    #if HAS_ZERO_POINTS
    fetched.zero_points = zero_points(quad, unit / BLOCK_WORDS, 0);
    #end
    #else
    EACH(lane, 4) { fetched.columns[lane] = right(0, least(quad * 4 + lane, u.columns - 1), unit * 4); }
    #end
    EACH(row, ROWS) {
        EACH(at, UNIT / 4) {
            fetched.lefts[row][at] = left(0, least(first_row + row, u.rows - 1), unit * UNIT + 4 * at);
        }
    }
    return fetched;
}

INLINE f32 product_of(const Unit &unit, u32 row, u32 lane) const {
    f32 sum = 0;
    f32 lefts = 0;
    EACH(at, UNIT) {
        f32 x = unit.lefts[row][at / 4][at % 4];
        #if CODE_BITS
        sum += x * centred_field<CODE_BITS>(unit.words[lane], at * CODE_BITS);
        #else
        sum += x * unit.columns[lane][at];
        #end
        lefts += x;
    }
    #if CODE_BITS
    sum -= HAS_ZERO_POINTS ? (unit.zero_points[lane] - CODE_MIDDLE) * lefts : 0;
    sum *= unit.scales[lane];
    #end
    return sum;
}

INLINE void finish(u32 row, u32 column, Quad sums) const {
    EACH(at, 4 / LANES) {
        Lanes<f32, LANES> values;
        EACH(lane, LANES) { values[lane] = sums[at + lane]; }
        if (column + at < u.columns) {
            output_store(0, row, column + at, epilogue(0, row, column + at, values));
        }
    }
}

INLINE void run(u32 group, u32 thread) const {
    __shared__ Quad shared[TEAMS][WARPS][ROWS];
    u32 team = thread / TEAM;
    u32 member = thread % TEAM;
    u32 wanted = group % u.across * TEAMS + team;
    u32 quad = least(wanted, (u.columns - 1) / 4);
    u32 first_row = group / u.across * ROWS;
    Quad sums[ROWS] = {};
    for (u32 first = member; first < u.units; first += UNROLLED * TEAM) {
        Unit units[UNROLLED];
        EACH(at, UNROLLED) { units[at] = fetch(first_row, quad, least(first + at * TEAM, u.units - 1)); }
        EACH(at, UNROLLED) {
            EACH(row, ROWS) {
                EACH(lane, 4) {
                    f32 part = product_of(units[at], row, lane);
                    sums[row][lane] += first + at * TEAM < u.units ? part : 0;
                }
            }
        }
    }
    EACH(row, ROWS) {
        for (u32 distance = least(TEAM, WARP) / 2; distance > 0; distance /= 2) {
            Quad others = from_lane_across(sums[row], distance);
            EACH(lane, 4) { sums[row][lane] += others[lane]; }
        }
        if (member % WARP == 0) {
            shared[team][member / WARP][row] = sums[row];
        }
    }
    __syncthreads();
    if (member < ROWS && first_row + member < u.rows && wanted == quad) {
        Quad total = {};
        EACH(warp, WARPS) {
            EACH(lane, 4) { total[lane] += shared[team][warp][member][lane]; }
        }
        finish(first_row + member, quad * 4, total);
    }
}
