// GEMV: a few rows times a weight matrix. A thread group computes four columns. K is cut into units,
// and neighbouring threads take neighbouring units, as the weights' memory runs.
//
// A thread keeps a sum for each row and each of the SIDES matrices, and with IS_NORMED one more
// whose lanes are the rows' squares.
//
// With IS_GROUPED each row chooses its matrix. A row of the result may add up the products of TERMS
// rows, whose units then follow each other.

static constexpr u32 WARPS = (GROUP_SIZE + WARP - 1) / WARP; // of one thread group
static constexpr u32 SUMS = ROWS * SIDES + IS_NORMED;
static constexpr u32 TERM_UNITS = UNITS / TERMS;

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
    Vec4 squares;
};

INLINE u32 choice_of(u32 row) const {
    #if IS_GROUPED
    i32 choice = choices(0, 0, least(row, u.rows * TERMS - 1))[0];
    return choice < 0 ? 0 : least(u32(choice), u.matrices - 1);
    #else
    return 0;
    #end
}

INLINE Unit fetch(u32 first_row, u32 start, u32 column4, u32 unit) const {
    #if TERMS > 1
    first_row = first_row * TERMS + unit / TERM_UNITS;
    unit %= TERM_UNITS;
    #end
    u32 matrix = choice_of(first_row + start);
    #if QUANT_BITS
    column4 += matrix * ((u.columns + 3) / 4);
    #end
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
            right${s}(matrix, least(column4 * 4 + lane, u.columns - 1), unit * 4);
    }
    #end
    #end
    EACH(row, ROWS) {
        EACH(at, UNIT / 4) {
            Vec4 x = left(0, least(first_row + row, u.rows * TERMS - 1), unit * UNIT + 4 * at);
            #if IS_NORMED
            Vec4 factors = gains(0, 0, unit * UNIT + 4 * at);
            EACH(lane, 4) {
                fetched.squares[row] += x[lane] * x[lane];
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
            f32 part = dot_product(unit.lefts[at / SIDES], unit.sides[at % SIDES], lane);
            sums[at][lane] += is_new ? part : 0;
        }
    }
    #if IS_NORMED
    EACH(row, ROWS) { sums[SUMS - 1][row] += is_new ? unit.squares[row] : 0; }
    #end
}

INLINE void finish(u32 row, u32 column, const Vec4 (&totals)[SIDES], f32 squares) const {
    #if IS_NORMED
    f32 factor = rsqrtf(squares / f32(UNITS * UNIT) + u.epsilon);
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

typedef Vec4 WarpSums[WARPS][SUMS];

// Leaves each warp's sums in shared memory, for the rows from `start` on.
INLINE void multiply(WarpSums &shared, u32 member, u32 first_row, u32 start, u32 column4) const {
    Vec4 sums[SUMS] = {};
    for (u32 first = member; first < UNITS; first += UNROLLED * GROUP_SIZE) {
        Unit units[UNROLLED];
        EACH(at, UNROLLED) {
            units[at] = fetch(first_row, start, column4, least(first + at * GROUP_SIZE, UNITS - 1));
        }
        EACH(at, UNROLLED) { accumulate(sums, units[at], first + at * GROUP_SIZE < UNITS); }
    }
    EACH(at, SUMS) {
        for (u32 distance = least(GROUP_SIZE, WARP) / 2; distance > 0; distance /= 2) {
            Vec4 others = from_lane_across(sums[at], distance);
            EACH(lane, 4) { sums[at][lane] += others[lane]; }
        }
        if (member % WARP == 0 && start <= at / SIDES) {
            shared[member / WARP][at] = sums[at];
        }
    }
}

INLINE void run(u32 group, u32 thread) const {
    __shared__ WarpSums all[GROUPS];
    WarpSums &shared = all[thread / GROUP_SIZE];
    u32 member = thread % GROUP_SIZE;
    u32 wanted = (HAS_MORE_ROWS ? group % u.across : group) * GROUPS + thread / GROUP_SIZE;
    u32 column4 = least(wanted, (u.columns - 1) / 4);
    u32 first_row = HAS_MORE_ROWS ? group / u.across * ROWS : 0;
    #pragma unroll 1
    for (u32 row = 0; row < (IS_GROUPED ? ROWS : 1); row++) {
        if (row == 0 || choice_of(first_row + row) != choice_of(first_row + row - 1)) {
            multiply(shared, member, first_row, row, column4);
        }
    }
    __syncthreads();
    if (member < ROWS && first_row + member < u.rows && wanted == column4) {
        Vec4 totals[SIDES] = {};
        f32 squares = 0;
        EACH(warp, WARPS) {
            EACH(side, SIDES) {
                EACH(lane, 4) { totals[side][lane] += shared[warp][member * SIDES + side][lane]; }
            }
            squares += shared[warp][SUMS - 1][member % 4];
        }
        finish(first_row + member, column4 * 4, totals, squares);
    }
}
