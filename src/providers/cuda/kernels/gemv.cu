// GEMV: a few rows times a weight matrix. A thread group computes four columns. K is cut into units,
// and neighbouring threads take neighbouring units, as the weights' memory runs.
//
// A thread keeps SUMS sums. With several rows there is one for each row. With a single row there is
// one for each of the SIDES matrices, and with IS_NORMED one more for the row's squares.

static constexpr u32 WARPS = (GROUP_SIZE + WARP - 1) / WARP; // of one thread group
static constexpr u32 SUMS = ROWS * SIDES + IS_NORMED;

typedef Lanes<f32, 4> Vec4;

struct Weights {
    #if QUANT_BITS
    Lanes<u32, 4> words;
    Vec4 scales;
    Vec4 zero_points;
    #else
    Vec4 columns[4];
    #end
};

struct Unit {
    Weights sides[SIDES];
    Vec4 lefts[ROWS][UNIT / 4];
    f32 squares;
};

INLINE Unit fetch(u32 first_row, u32 column4, u32 unit) const {
    Unit fetched = {};
    #for s SIDES
    #if QUANT_BITS
    fetched.sides[${s}].words = quants${s}(column4, unit, 0);
    fetched.sides[${s}].scales = scales${s}(column4, unit / BLOCK_WORDS, 0);
    #if HAS_ZERO_POINTS
    fetched.sides[${s}].zero_points = zero_points${s}(column4, unit / BLOCK_WORDS, 0);
    #end
    #else
    EACH(lane, 4) {
        fetched.sides[${s}].columns[lane] =
            right${s}(0, least(column4 * 4 + lane, u.columns - 1), unit * 4);
    }
    #end
    #end
    EACH(row, ROWS) {
        EACH(at, UNIT / 4) {
            Vec4 x = left(0, least(first_row + row, u.rows - 1), unit * UNIT + 4 * at);
            #if IS_NORMED
            Vec4 factors = gains(0, 0, unit * UNIT + 4 * at);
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

INLINE f32 dot_product(const Vec4 (&row)[UNIT / 4], const Weights &weights, u32 lane) const {
    f32 sum = 0;
    EACH(at, UNIT) {
        f32 x = row[at / 4][at % 4];
        #if QUANT_BITS
        f32 centred = centred_field<QUANT_BITS>(weights.words[lane], at * QUANT_BITS);
        sum +=
            x * (HAS_ZERO_POINTS ? centred - (weights.zero_points[lane] - QUANT_MIDDLE) : centred);
        #else
        sum += x * weights.columns[lane][at];
        #end
    }
    #if QUANT_BITS
    sum *= weights.scales[lane];
    #end
    return sum;
}

INLINE void accumulate(Vec4 (&sums)[SUMS], const Unit &unit, bool is_new) const {
    EACH(at, ROWS * SIDES) {
        EACH(lane, 4) {
            f32 part = dot_product(unit.lefts[at % ROWS], unit.sides[at % SIDES], lane);
            sums[at][lane] += is_new ? part : 0;
        }
    }
    #if IS_NORMED
    sums[SIDES][0] += is_new ? unit.squares : 0;
    #end
}

INLINE void finish(u32 row, u32 column, const Vec4 (&totals)[SIDES + IS_NORMED]) const {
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
    __shared__ Vec4 shared[GROUPS][WARPS][SUMS];
    u32 thread_group = thread / GROUP_SIZE;
    u32 member = thread % GROUP_SIZE;
    u32 wanted = group % u.across * GROUPS + thread_group;
    u32 column4 = least(wanted, (u.columns - 1) / 4);
    u32 first_row = group / u.across * ROWS;
    Vec4 sums[SUMS] = {};
    for (u32 first = member; first < u.units; first += UNROLLED * GROUP_SIZE) {
        Unit units[UNROLLED];
        EACH(at, UNROLLED) {
            units[at] = fetch(first_row, column4, least(first + at * GROUP_SIZE, u.units - 1));
        }
        EACH(at, UNROLLED) { accumulate(sums, units[at], first + at * GROUP_SIZE < u.units); }
    }
    EACH(at, SUMS) {
        for (u32 distance = least(GROUP_SIZE, WARP) / 2; distance > 0; distance /= 2) {
            Vec4 others = from_lane_across(sums[at], distance);
            EACH(lane, 4) { sums[at][lane] += others[lane]; }
        }
        if (member % WARP == 0) {
            shared[thread_group][member / WARP][at] = sums[at];
        }
    }
    __syncthreads();
    if (member < ROWS && first_row + member < u.rows && wanted == column4) {
        Vec4 totals[SIDES + IS_NORMED] = {};
        EACH(at, SIDES + IS_NORMED) {
            EACH(warp, WARPS) {
                EACH(lane, 4) { totals[at][lane] += shared[thread_group][warp][member + at][lane]; }
            }
        }
        finish(first_row + member, column4 * 4, totals);
    }
}
