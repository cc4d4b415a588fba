// A matrix product of any type, strides, windows and decoded weights: what the libraries do not
// take. A block computes a tile, DEPTH products at a time. A thread has OWN_ROWS x 4 of its results,
// or on the tensor cores a warp has some rows of 32 columns.

typedef ${SCALAR} Scalar;

static constexpr u32 ACROSS = COLUMNS / 4;
static constexpr u32 DOWN = THREADS / ACROSS;
static constexpr u32 OWN_ROWS = ROWS / DOWN;
static constexpr u32 LEFT_ITEMS = ROWS * DEPTH / LEFT_LANES;
static constexpr u32 RIGHT_ITEMS = DEPTH * COLUMNS / RIGHT_LANES;
static constexpr u32 LEFT_TURNS = (LEFT_ITEMS + THREADS - 1) / THREADS;
static constexpr u32 RIGHT_TURNS = (RIGHT_ITEMS + THREADS - 1) / THREADS;

INLINE Lanes<Scalar, LEFT_LANES> fetch_left(u32 batch, u32 row, u32 depth) const {
    bool is_inside = row < u.rows && depth < u.depth;
    u32 offset = 0;
    #if RANK
    u32 tap = depth / u.channels;
    depth %= u.channels;
    #for i RANK
    {
        u32 position = row % u.positions${RANK - 1 - i} * u.stride${RANK - 1 - i} +
                       tap % u.size${RANK - 1 - i} * u.dilation${RANK - 1 - i} - u.pad${RANK - 1 - i};
        is_inside &= !IS_PADDED || position < u.extent${RANK - 1 - i};
        offset += position * u.step${RANK - 1 - i};
        row /= u.positions${RANK - 1 - i};
        tap /= u.size${RANK - 1 - i};
    }
    #end
    #end
    Lanes<Scalar, LEFT_LANES> values = {};
    if (is_inside) {
        auto loaded = left_beside(batch, row, batch * u.batch_step + depth, offset);
        EACH(lane, LEFT_LANES) { values[lane] = loaded[lane]; }
    }
    return values;
}

#if CODE_BITS
INLINE Lanes<f32, 4> right(u32, u32 depth, u32 column) const {
    u32 word = depth * CODE_BITS / 32;
    Lanes<u32, 4> words = codes0(column / 4, word, 0);
    Lanes<f32, 4> values = scales0(column / 4, word / BLOCK_WORDS, 0);
    #if HAS_ZERO_POINTS
    Lanes<f32, 4> zeros = zero_points0(column / 4, word / BLOCK_WORDS, 0);
    #else
    Lanes<f32, 4> zeros = f32(CODE_MIDDLE);
    #end
    EACH(lane, 4) {
        f32 centred = centred_field<CODE_BITS>(words[lane] >> depth * CODE_BITS % 32, 0);
        values[lane] *= HAS_ZERO_POINTS ? centred + (CODE_MIDDLE - zeros[lane]) : centred;
    }
    return values;
}

#end
INLINE Lanes<Scalar, RIGHT_LANES> fetch_right(u32 batch, u32 depth, u32 column) const {
    Lanes<Scalar, RIGHT_LANES> values = {};
    if (depth < u.depth && column < u.columns) {
        auto loaded = right(batch, depth, column);
        EACH(lane, RIGHT_LANES) { values[lane] = loaded[lane]; }
    }
    return values;
}

// Neighbouring threads follow the right matrix's memory.
INLINE u32 depth_of(u32 item) const {
    return IS_DEPTH_LAST ? item % DEPTH : item / (COLUMNS / RIGHT_LANES);
}

INLINE u32 column_of(u32 item) const {
    return (IS_DEPTH_LAST ? item / DEPTH : item % (COLUMNS / RIGHT_LANES)) * RIGHT_LANES;
}

struct Fetched {
    Lanes<Scalar, LEFT_LANES> lefts[LEFT_TURNS];
    Lanes<Scalar, RIGHT_LANES> rights[RIGHT_TURNS];
};

INLINE Fetched fetch(u32 thread, u32 batch, u32 row, u32 column, u32 depth) const {
    Fetched fetched;
    EACH(turn, LEFT_TURNS) {
        u32 at = (thread + turn * THREADS) % LEFT_ITEMS * LEFT_LANES;
        fetched.lefts[turn] = fetch_left(batch, row + at / DEPTH, depth + at % DEPTH);
    }
    EACH(turn, RIGHT_TURNS) {
        u32 item = (thread + turn * THREADS) % RIGHT_ITEMS;
        fetched.rights[turn] = fetch_right(batch, depth + depth_of(item), column + column_of(item));
    }
    return fetched;
}

struct Tiles {
    Scalar lefts[ROWS][DEPTH + (USES_TENSOR_CORES ? 4 : 1)]; // padded against bank conflicts
    Lanes<Scalar, 4> rights[DEPTH][ACROSS + 1 + USES_TENSOR_CORES];
};

INLINE Scalar narrowed(Scalar x) const {
    #if USES_TENSOR_CORES
    return from_bits<f32>(to_word<true>(x));
    #else
    return x;
    #end
}

INLINE void share(Tiles &tiles, u32 thread, const Fetched &fetched) const {
    EACH(turn, LEFT_TURNS) {
        u32 at = (thread + turn * THREADS) * LEFT_LANES;
        EACH(lane, LEFT_LANES) {
            if (at < ROWS * DEPTH) {
                tiles.lefts[at / DEPTH][at % DEPTH + lane] = narrowed(fetched.lefts[turn][lane]);
            }
        }
    }
    EACH(turn, RIGHT_TURNS) {
        u32 item = thread + turn * THREADS;
        EACH(lane, RIGHT_LANES) {
            u32 column = column_of(item) + lane;
            if (item < RIGHT_ITEMS) {
                tiles.rights[depth_of(item)][column / 4][column % 4] = narrowed(fetched.rights[turn][lane]);
            }
        }
    }
}

INLINE void finish(u32 batch, u32 row, u32 column, Lanes<Scalar, 4> sums) const {
    EACH(at, 4 / LANES) {
        Lanes<Scalar, LANES> values;
        EACH(lane, LANES) { values[lane] = sums[at + lane]; }
        u32 place = batch * u.batch_columns + column + at;
        if (row < u.rows && column + at < u.columns) {
            output_store(batch, row, place, epilogue(batch, row, place, values));
        }
    }
}

typedef Lanes<Scalar, 4> Sums[OWN_ROWS];

#if USES_TENSOR_CORES
// Four products' columns are interleaved, so that a lane reads and finishes four side by side.
INLINE u32 first_row_of(u32 thread) const {
    return thread / WARP / (COLUMNS / 32) * OWN_ROWS * 4 + thread % WARP / 4;
}

INLINE void accumulate(Sums &sums, const Tiles &tiles, u32 thread) const {
    u32 low = thread % 4;
    u32 quad = thread / WARP % (COLUMNS / 32) * 8 + thread % WARP / 4;
    EACH(step, DEPTH / 8) {
        Words upper = bitcast<Words>(tiles.rights[8 * step + low][quad]);
        Words lower = bitcast<Words>(tiles.rights[8 * step + low + 4][quad]);
        EACH(tile, OWN_ROWS / 4) {
            Words words;
            EACH(at, 4) {
                u32 row = first_row_of(thread) + 16 * tile + at % 2 * 8;
                words[at] = to_bits(tiles.lefts[row][8 * step + low + at / 2 * 4]);
            }
            EACH(at, 4) { multiply_tiles<true, 1>(sums[4 * tile + at], words, upper[at], lower[at]); }
        }
    }
}

INLINE void finish_all(const Sums &sums, u32 thread, u32 batch, u32 row, u32 column) const {
    column += thread / WARP % (COLUMNS / 32) * 32 + thread % 4 * 8;
    EACH(own, OWN_ROWS) {
        Lanes<Scalar, 4> values;
        EACH(lane, 4) { values[lane] = sums[own / 4 * 4 + lane][own % 4]; }
        finish(batch, row + first_row_of(thread) + own / 2 * 8, column + own % 2 * 4, values);
    }
}
#else
INLINE void accumulate(Sums &sums, const Tiles &tiles, u32 thread) const {
    EACH(step, DEPTH) {
        Lanes<Scalar, 4> factors = tiles.rights[step][thread % ACROSS];
        EACH(own, OWN_ROWS) {
            Scalar factor = tiles.lefts[thread / ACROSS + own * DOWN][step];
            EACH(lane, 4) { sums[own][lane] = map_add(sums[own][lane], map_mul(factor, factors[lane])); }
        }
    }
}

INLINE void finish_all(const Sums &sums, u32 thread, u32 batch, u32 row, u32 column) const {
    EACH(own, OWN_ROWS) {
        finish(batch, row + thread / ACROSS + own * DOWN, column + thread % ACROSS * 4, sums[own]);
    }
}
#end

INLINE void run(u32 group, u32 thread) const {
    __shared__ Tiles tiles;
    u32 column = group % u.tiles_across * COLUMNS;
    u32 row = group / u.tiles_across % u.tiles_down * ROWS;
    u32 batch = group / u.tiles_across / u.tiles_down;
    Sums sums = {};
    Fetched fetched = fetch(thread, batch, row, column, 0);
    for (u32 depth = 0; depth < u.depth; depth += DEPTH) {
        __syncthreads();
        share(tiles, thread, fetched);
        __syncthreads();
        if (depth + DEPTH < u.depth) {
            fetched = fetch(thread, batch, row, column, depth + DEPTH);
        }
        accumulate(sums, tiles, thread);
    }
    finish_all(sums, thread, batch, row, column);
}
