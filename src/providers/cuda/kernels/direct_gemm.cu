// A GEMM on the tensor cores, whose operands go from memory straight to registers. A warp computes
// TILES x 16 rows by 32 columns, over one of the SLICES of K. In each step a lane loads 16 bytes of
// a few rows and columns. The tensor cores then see K in another order, but the same for both.
//
// An int8 GEMM multiplies the bytes as they are, and takes the zero points off at the end. A
// float32 is split into a high part, which is exact in TF32, and the rest: three products of those
// give about 21 bits.

typedef ${SCALAR} Scalar;
typedef Lanes<Scalar, 4> Four;

static constexpr u32 SIZE = IS_INT8 ? 1 : 4; // of an element
static constexpr u32 STEP = 64 / SIZE;
static constexpr u32 WARP_ROWS = 16 * TILES;

template <class T> INLINE T load(u32 binding, u32 at) const {
    return __ldg((const T *)((const u8 *)buffers[binding] + u64(at) * SIZE));
}

// Padding is the zero point. Past the end of K, both matrices are 0.
INLINE Words fetch_left(u32 batch, u32 row, u32 first, u32 padding) const {
    Words words = 0u;
    EACH(piece, 16 / RUN_BYTES) {
        u32 k = first + piece * RUN_BYTES / SIZE;
        Place place = left_place(batch, row, k);
        u32 at = left_at(batch, place.row, place.k) + place.offset;
        u32 filler = k < u.k ? padding : 0;
        bool is_read = place.is_inside && k < u.k;
        #if RUN_BYTES == 16
        words = is_read ? bitcast<Words>(load<uint4>(LEFT_BINDING, at)) : Words(filler);
        #elif RUN_BYTES == 4
        words[piece] = is_read ? load<u32>(LEFT_BINDING, at) : filler;
        #else
        words[piece / 4] |= (is_read ? load<u8>(LEFT_BINDING, at) : filler & 255) << piece % 4 * 8;
        #end
    }
    return words;
}

struct Fetched {
    Words lefts[2 * TILES];
    Words rights[4];
};

// Rows and columns past the end repeat the last.
INLINE Fetched fetch(u32 batch, u32 row, u32 column, u32 k, u32 padding) const {
    Fetched fetched;
    EACH(at, 2 * TILES) {
        fetched.lefts[at] = fetch_left(batch, least(row + 8 * at, u.rows - 1), k, padding);
    }
    EACH(at, 4) {
        u32 place = right_at(batch, k, least(column + 8 * at, u.columns - 1));
        fetched.rights[at] = k < u.k ? bitcast<Words>(load<uint4>(RIGHT_BINDING, place)) : Words(0u);
    }
    return fetched;
}

// A step takes two multiplications, each with one half of a lane's words.
INLINE Words left_half(const Fetched &fetched, u32 tile, u32 half) const {
    const Words *rows = fetched.lefts + 2 * tile;
    return {rows[0][2 * half], rows[1][2 * half], rows[0][2 * half + 1], rows[1][2 * half + 1]};
}

#if IS_INT8
struct Sums {
    Four products[TILES][4];
    Four of_rows[TILES];
};

INLINE void multiply_bytes(Four &sums, Words left, u32 first, u32 second) const {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.${LEFT_TYPE}.${RIGHT_TYPE}.s32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(first), "r"(second));
}

INLINE void accumulate(Sums &sums, const Fetched &fetched) const {
    EACH(half, 2) {
        EACH(tile, TILES) {
            Words left = left_half(fetched, tile, half);
            multiply_bytes(sums.of_rows[tile], left, 0x01010101, 0x01010101);
            EACH(at, 4) {
                multiply_bytes(sums.products[tile][at], left, fetched.rights[at][2 * half],
                               fetched.rights[at][2 * half + 1]);
            }
        }
    }
}

INLINE Scalar sum_at(const Sums &sums, u32 tile, u32 at, u32 lane) const {
    return sums.products[tile][at][lane];
}
#else
struct Sums {
    Four highs[TILES][4];
    Four rests[TILES][4];
};

// The tensor cores ignore a word's last 13 bits, so the word itself serves as its high part. The
// rest is moved by half of that, so that it is rounded.
INLINE u32 rest_of(u32 word) const {
    return to_bits(from_bits<f32>(word) - from_bits<f32>(word & 0xffffe000)) + 0x1000;
}

// They also truncate their sums, which over a long K would add up. So each step starts from 0.
INLINE void accumulate(Sums &sums, const Fetched &fetched) const {
    Four highs[TILES][4] = {};
    EACH(half, 2) {
        EACH(tile, TILES) {
            Words left = left_half(fetched, tile, half);
            Words rests;
            EACH(at, 4) { rests[at] = rest_of(left[at]); }
            EACH(at, 4) {
                u32 first = fetched.rights[at][2 * half];
                u32 second = fetched.rights[at][2 * half + 1];
                multiply_tiles<true, 1>(sums.rests[tile][at], rests, first, second);
                multiply_tiles<true, 1>(highs[tile][at], left, first, second);
                multiply_tiles<true, 1>(sums.rests[tile][at], left, rest_of(first), rest_of(second));
            }
        }
    }
    EACH(tile, TILES) {
        EACH(at, 4) { sums.highs[tile][at] += highs[tile][at]; }
    }
}

// The rest of an infinity is NaN.
INLINE Scalar sum_at(const Sums &sums, u32 tile, u32 at, u32 lane) const {
    f32 high = sums.highs[tile][at][lane];
    return map_is_inf(high) ? high : high + sums.rests[tile][at][lane];
}
#end

// A warp's results. The padding avoids bank conflicts, and starts with an int8 row's own sum.
typedef Four Results[WARP_ROWS][10];

INLINE void share(Results &results, const Sums &sums, u32 lane) const {
    EACH(tile, TILES) {
        EACH(half, 2) {
            Scalar *row = (Scalar *)results[16 * tile + 8 * half + lane / 4];
            EACH(at, 4) {
                Lanes<Scalar, 2> pair = {sum_at(sums, tile, at, 2 * half), sum_at(sums, tile, at, 2 * half + 1)};
                ((u64 *)row)[4 * at + lane % 4] = bitcast<u64>(pair);
            }
            #if IS_INT8
            row[32 + lane % 4] = sums.of_rows[tile][2 * half];
            #end
        }
    }
}

// Four results side by side, at this place in the block.
INLINE auto gathered(const Results *results, u32 row, u32 column, u32 whole_column) const {
    const Results *first = results + row / WARP_ROWS * ACROSS + column / 32;
    Four sums = {};
    EACH(slice, SLICES) { sums += first[slice * DOWN * ACROSS][row % WARP_ROWS][column % 32 / 4]; }
    #if IS_INT8
    u32 of_row = 0;
    EACH(slice, SLICES) { of_row += first[slice * DOWN * ACROSS][row % WARP_ROWS][8][0]; }
    Four centred_sums = facts(0, 0, whole_column);
    Four zero_points = facts(0, 1, whole_column);
    EACH(lane, 4) {
        sums[lane] = u32(sums[lane]) - of_row * zero_points[lane] -
                     u32(zero_point(0, 0, 0)[0]) * centred_sums[lane];
    }
    #end
    #if IS_SCALED
    Lanes<f32, 4> scaled = bitcast<Lanes<f32, 4>>(facts(0, 2, whole_column));
    EACH(lane, 4) { scaled[lane] *= f32(sums[lane]); }
    return scaled;
    #else
    return sums;
    #end
}

INLINE void run(u32 group, u32 thread) const {
    __shared__ Results results[THREADS / WARP];
    u32 first_column = group % u.tiles_across * ACROSS * 32;
    u32 first_row = group / u.tiles_across % u.tiles_down * DOWN * WARP_ROWS;
    u32 batch = group / u.tiles_across / u.tiles_down;
    u32 warp = thread / WARP;
    u32 lane = thread % WARP;
    u32 row = first_row + warp / ACROSS % DOWN * WARP_ROWS + lane / 4;
    u32 column = first_column + warp % ACROSS * 32 + lane / 4;
    u32 k = warp / (ACROSS * DOWN) * u.steps * STEP + lane % 4 * (STEP / 4);
    #if IS_INT8
    u32 padding = (zero_point(0, 0, 0)[0] & 255) * 0x01010101u;
    #else
    u32 padding = 0;
    #end
    Sums sums = {};
    Fetched next = fetch(batch, row, column, k, padding);
    _Pragma("unroll 1") for (u32 step = 1; step < u.steps; step++) {
        Fetched fetched = next;
        next = fetch(batch, row, column, k + step * STEP, padding);
        accumulate(sums, fetched);
    }
    accumulate(sums, next);
    share(results[warp], sums, lane);
    __syncthreads();
    _Pragma("unroll 1") for (u32 item = thread; item < DOWN * WARP_ROWS * ACROSS * 8; item += THREADS) {
        row = item / (ACROSS * 8);
        column = item % (ACROSS * 8) * 4;
        if (first_row + row < u.rows && first_column + column < u.columns) {
            finish(batch, first_row + row, first_column + column,
                   gathered(results, row, column, first_column + column));
        }
    }
}
