// The GEMM for what cuBLASLt and cuDNN do not take: any type, strides, windows or quantisation.
// A block computes a tile, in steps of TILE_K along K. A thread has OWN_ROWS x 4 of the results; on
// the tensor cores, a warp has some rows of 32 columns.

typedef ${SCALAR} Scalar;

static constexpr u32 ACROSS = COLUMNS / 4;
static constexpr u32 DOWN = THREADS / ACROSS;
static constexpr u32 OWN_ROWS = ROWS / DOWN;
static constexpr u32 LEFT_ITEMS = ROWS * TILE_K / LEFT_LANES;
static constexpr u32 RIGHT_ITEMS = TILE_K * COLUMNS / RIGHT_LANES;
static constexpr u32 LEFT_LOADS = (LEFT_ITEMS + THREADS - 1) / THREADS;
static constexpr u32 RIGHT_LOADS = (RIGHT_ITEMS + THREADS - 1) / THREADS;

INLINE Lanes<Scalar, LEFT_LANES> fetch_left(u32 batch, u32 row, u32 k) const {
    Place place = left_place(batch, row, k);
    Lanes<Scalar, LEFT_LANES> values = {};
    if (place.is_inside && row < u.rows && k < u.k) {
        auto loaded = left_beside(batch, place.row, place.k, place.offset);
        EACH(lane, LEFT_LANES) { values[lane] = loaded[lane]; }
    }
    return values;
}

#if QUANT_BITS
INLINE Lanes<f32, 4> right(u32, u32 k, u32 column) const {
    u32 word = k * QUANT_BITS / 32;
    Lanes<u32, 4> words = quants0(column / 4, word, 0);
    Lanes<f32, 4> values = scales0(column / 4, word / BLOCK_WORDS, 0);
    #if HAS_ZERO_POINTS
    Lanes<f32, 4> zeros = zero_points0(column / 4, word / BLOCK_WORDS, 0);
    #else
    Lanes<f32, 4> zeros = f32(QUANT_MIDDLE);
    #end
    EACH(lane, 4) {
        f32 centred = centred_field<QUANT_BITS>(words[lane] >> k * QUANT_BITS % 32, 0);
        values[lane] *= HAS_ZERO_POINTS ? centred + (QUANT_MIDDLE - zeros[lane]) : centred;
    }
    return values;
}

#end
INLINE Lanes<Scalar, RIGHT_LANES> fetch_right(u32 batch, u32 k, u32 column) const {
    Lanes<Scalar, RIGHT_LANES> values = {};
    if (k < u.k && column < u.columns) {
        auto loaded = right(batch, k, column);
        EACH(lane, RIGHT_LANES) { values[lane] = loaded[lane]; }
    }
    return values;
}

// Neighbouring threads follow the right matrix's memory.
INLINE u32 k_of(u32 item) const {
    return IS_K_LAST ? item % TILE_K : item / (COLUMNS / RIGHT_LANES);
}

INLINE u32 column_of(u32 item) const {
    return (IS_K_LAST ? item / TILE_K : item % (COLUMNS / RIGHT_LANES)) * RIGHT_LANES;
}

struct Fetched {
    Lanes<Scalar, LEFT_LANES> lefts[LEFT_LOADS];
    Lanes<Scalar, RIGHT_LANES> rights[RIGHT_LOADS];
};

INLINE Fetched fetch(u32 thread, u32 batch, u32 row, u32 column, u32 k) const {
    Fetched fetched;
    EACH(iteration, LEFT_LOADS) {
        u32 at = (thread + iteration * THREADS) % LEFT_ITEMS * LEFT_LANES;
        fetched.lefts[iteration] = fetch_left(batch, row + at / TILE_K, k + at % TILE_K);
    }
    EACH(iteration, RIGHT_LOADS) {
        u32 item = (thread + iteration * THREADS) % RIGHT_ITEMS;
        fetched.rights[iteration] = fetch_right(batch, k + k_of(item), column + column_of(item));
    }
    return fetched;
}

struct Tiles {
    Scalar lefts[ROWS][TILE_K + (USES_TENSOR_CORES ? 4 : 1)]; // padded against bank conflicts
    Lanes<Scalar, 4> rights[TILE_K][ACROSS + 1 + USES_TENSOR_CORES];
};

INLINE Scalar narrowed(Scalar x) const {
    #if USES_TENSOR_CORES
    return from_bits<f32>(to_word<true>(x));
    #else
    return x;
    #end
}

INLINE void share(Tiles &tiles, u32 thread, const Fetched &fetched) const {
    EACH(iteration, LEFT_LOADS) {
        u32 at = (thread + iteration * THREADS) * LEFT_LANES;
        EACH(lane, LEFT_LANES) {
            if (at < ROWS * TILE_K) {
                tiles.lefts[at / TILE_K][at % TILE_K + lane] =
                    narrowed(fetched.lefts[iteration][lane]);
            }
        }
    }
    EACH(iteration, RIGHT_LOADS) {
        u32 item = thread + iteration * THREADS;
        EACH(lane, RIGHT_LANES) {
            u32 column = column_of(item) + lane;
            if (item < RIGHT_ITEMS) {
                tiles.rights[k_of(item)][column / 4][column % 4] =
                    narrowed(fetched.rights[iteration][lane]);
            }
        }
    }
}

typedef Lanes<Scalar, 4> Sums[OWN_ROWS];

#if USES_TENSOR_CORES
// Four tiles' columns are interleaved, so that a lane reads and finishes four side by side.
INLINE u32 first_row_of(u32 thread) const {
    return thread / WARP / (COLUMNS / 32) * OWN_ROWS * 4 + thread % WARP / 4;
}

INLINE void accumulate(Sums &sums, const Tiles &tiles, u32 thread) const {
    u32 low = thread % 4;
    u32 column4 = thread / WARP % (COLUMNS / 32) * 8 + thread % WARP / 4;
    EACH(step, TILE_K / 8) {
        Words upper = bitcast<Words>(tiles.rights[8 * step + low][column4]);
        Words lower = bitcast<Words>(tiles.rights[8 * step + low + 4][column4]);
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
    EACH(step, TILE_K) {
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
    for (u32 k = 0; k < u.k; k += TILE_K) {
        __syncthreads();
        share(tiles, thread, fetched);
        __syncthreads();
        if (k + TILE_K < u.k) {
            fetched = fetch(thread, batch, row, column, k + TILE_K);
        }
        accumulate(sums, tiles, thread);
    }
    finish_all(sums, thread, batch, row, column);
}
