// Attention. A warp keeps 16 queries, and the block streams the keys and values past them, scaling
// its sums down whenever a query's largest score grows. SLICES warps may have the same queries, and
// then share out each block of keys and merge their sums at the end.
//
// The order along K and along the columns is free, so each lane reads four words at once.

typedef Lanes<f32, 4> Vec4;

static constexpr u32 TILES = THREADS / WARP / SLICES;
static constexpr u32 HEAD_VEC4S = (HEAD / PACK + 15) / 16 * 4; // of words
static constexpr u32 VALUE_VEC4S = (VALUES + 31) / 32 * 8;
static constexpr u32 OWN_KEYS = KEYS / SLICES;
static constexpr u32 KEY_ITEMS = KEYS * HEAD_VEC4S;
static constexpr u32 VALUE_ITEMS = KEYS / PACK * VALUE_VEC4S;
static constexpr u32 KEY_LOADS = (KEY_ITEMS + THREADS - 1) / THREADS;
static constexpr u32 VALUE_LOADS = (VALUE_ITEMS + THREADS - 1) / THREADS;

struct Running {
    f32 scale[2]; // of each query's scores
    f32 largest[2];
    f32 total[2]; // of this lane's keys alone
    Vec4 sums[VALUE_VEC4S / 2];
};

// The padding keeps a warp's reads off one memory bank.
union Shared {
    struct {
        Words keys[KEYS][HEAD_VEC4S | 4];
        Words values[KEYS / PACK][VALUE_VEC4S + 2];
    } block;
    Vec4 others[SLICES > 1 ? VALUE_VEC4S / 2 + 1 : 1][TILES * WARP];
};

// ---- From memory to words. The codes are converted late, so that work can hide the wait for them.

typedef key_Codes Codes;

struct Item {
    Codes parts[PACK];
};

#if PACK == 2
INLINE Words to_words(const Vec4 *vec4s) const {
    return {to_halves(vec4s[0][0], vec4s[0][1]), to_halves(vec4s[0][2], vec4s[0][3]),
            to_halves(vec4s[1][0], vec4s[1][1]), to_halves(vec4s[1][2], vec4s[1][3])};
}

INLINE Words along_k(Item item) const { return bitcast<Words>(item); }

INLINE Words across_rows(Item item) const {
    Words words;
    EACH(at, 4) { words[at] = item.parts[0][at] | u32(item.parts[1][at]) << 16; }
    return words;
}
#else
INLINE Words to_words(const Vec4 *vec4s) const {
    Words words;
    EACH(at, 4) { words[at] = to_word<USES_TENSOR_CORES>(vec4s[0][at]); }
    return words;
}

INLINE Words along_k(Item item) const {
    Words words;
    EACH(at, 4) { words[at] = to_word<USES_TENSOR_CORES>(${TYPE}_decode(item.parts[0][at])); }
    return words;
}

INLINE Words across_rows(Item item) const { return along_k(item); }
#end

struct Fetched {
    Item keys[KEY_LOADS];
    Item values[VALUE_LOADS];
};

INLINE Fetched fetch(u32 thread, u32 batch, u32 first_key) const {
    Fetched fetched = {};
    EACH(at, KEY_LOADS * PACK) {
        u32 item = thread + at / PACK * THREADS;
        u32 row = first_key + item / HEAD_VEC4S;
        u32 column = (item % HEAD_VEC4S * PACK + at % PACK) * 4;
        if (item < KEY_ITEMS && row < u.keys && column < HEAD) {
            fetched.keys[at / PACK].parts[at % PACK] = key_codes(batch, row, column);
        }
    }
    EACH(at, VALUE_LOADS * PACK) {
        u32 item = thread + at / PACK * THREADS;
        u32 row = first_key + item / VALUE_VEC4S * PACK + at % PACK;
        u32 column = item % VALUE_VEC4S * 4;
        if (item < VALUE_ITEMS && row < u.keys && column < VALUES) {
            fetched.values[at / PACK].parts[at % PACK] = value_codes(batch, row, column);
        }
    }
    return fetched;
}

// Scores serve as a left matrix of single words if the keys are taken as 0 2 4 6 1 3 5 7.
INLINE void share(Shared &shared, u32 thread, const Fetched &fetched) const {
    EACH(iteration, KEY_LOADS) {
        u32 item = thread + iteration * THREADS;
        if (item < KEY_ITEMS) {
            shared.block.keys[item / HEAD_VEC4S][item % HEAD_VEC4S] =
                along_k(fetched.keys[iteration]);
        }
    }
    EACH(iteration, VALUE_LOADS) {
        u32 item = thread + iteration * THREADS;
        u32 row = item / VALUE_VEC4S;
        row = PACK == 2 ? row : row / 8 * 8 + row % 8 / 2 + row % 2 * 4;
        if (item < VALUE_ITEMS) {
            shared.block.values[row][item % VALUE_VEC4S] = across_rows(fetched.values[iteration]);
        }
    }
}

// Loads this lane's part of a query, and returns the scale of its scores. A float32 query that
// would overflow the tensor cores' float16 is divided down, and the scale makes up for that.
INLINE f32 load_query(Words (*asking)[2], u32 half, u32 batch, u32 row, u32 low) const {
    Vec4 vec4s[HEAD_VEC4S / 4 * PACK] = {};
    EACH(at, HEAD_VEC4S / 4 * PACK) {
        u32 column = ((at / PACK * 4 + low) * PACK + at % PACK) * 4;
        if (column < HEAD) {
            vec4s[at] = query(batch, row, column);
        }
    }
    f32 divisor = 1;
    #if NARROWS_QUERIES
    EACH(at, HEAD_VEC4S * PACK) {
        divisor = fmaxf(divisor, fabsf(vec4s[at / 4][at % 4]) * 0x1p-15f);
    }
    divisor = fmaxf(divisor, from_lane_across(divisor, 1));
    divisor = fmaxf(divisor, from_lane_across(divisor, 2));
    f32 factor = 1 / divisor;
    EACH(at, HEAD_VEC4S * PACK) { vec4s[at / 4][at % 4] *= factor; }
    #end
    EACH(step, HEAD_VEC4S / 4) { asking[step][half] = to_words(vec4s + step * PACK); }
    return u.scale * divisor;
}

// ---- One block of keys

INLINE void multiply(Vec4 &sums, Words left, u32 first, u32 second) const {
    multiply_tiles<USES_TENSOR_CORES, PACK>(sums, left, first, second);
}

// Turns the scores into softmax weights.
INLINE void weigh(Running &running, Vec4 *scores, const Vec4 *biases) const {
    EACH(half, 2) {
        f32 raised = running.largest[half];
        EACH(at, OWN_KEYS / 4) {
            f32 &score = scores[at / 2][2 * half + at % 2];
            f32 bias = biases[at / 2][2 * half + at % 2];
            #if BIAS_HIDES
            score = bias <= u.hiding ? 0 : score;
            #end
            score = score * running.scale[half] + bias;
            raised = fmaxf(raised, score);
        }
        raised = fmaxf(raised, from_lane_across(raised, 1));
        raised = fmaxf(raised, from_lane_across(raised, 2));
        f32 shrink = __expf(running.largest[half] - raised);
        running.largest[half] = raised;
        running.total[half] *= shrink;
        EACH(at, VALUE_VEC4S) { running.sums[at / 2][2 * half + at % 2] *= shrink; }
        EACH(at, OWN_KEYS / 4) {
            f32 &score = scores[at / 2][2 * half + at % 2];
            score = __expf(score - raised);
            running.total[half] += score;
        }
    }
}

INLINE Words as_left(const Vec4 *weights) const {
    #if PACK == 2
    return to_words(weights);
    #else
    Vec4 reordered = {weights[0][0], weights[0][2], weights[0][1], weights[0][3]};
    return to_words(&reordered);
    #end
}

INLINE void attend(Running &running, const Shared &shared, const Words (*asking)[2],
    const Vec4 *biases, u32 first, u32 high, u32 low) const {
    Vec4 scores[OWN_KEYS / 8] = {};
    EACH(step, HEAD_VEC4S / 4) {
        const Words *own = asking[step];
        EACH(at, OWN_KEYS / 8) {
            Words key = shared.block.keys[first + 8 * at + high][4 * step + low];
            multiply(scores[at], {own[0][0], own[1][0], own[0][1], own[1][1]}, key[0], key[1]);
            multiply(scores[at], {own[0][2], own[1][2], own[0][3], own[1][3]}, key[2], key[3]);
        }
    }
    weigh(running, scores, biases);
    EACH(step, OWN_KEYS / 8 / PACK) {
        Words weights = as_left(scores + step * PACK);
        EACH(part, VALUE_VEC4S / 8) {
            Words upper = shared.block.values[first / PACK + 8 * step + low][8 * part + high];
            Words lower = shared.block.values[first / PACK + 8 * step + low + 4][8 * part + high];
            EACH(at, 4) { multiply(running.sums[4 * part + at], weights, upper[at], lower[at]); }
        }
    }
}

// ---- The end

INLINE void merge_slices(Running &running, Shared &shared, u32 slice, u32 place) const {
    EACH(giver, SLICES - 1) {
        __syncthreads();
        if (slice == giver + 1) {
            shared.others[0][place] = {running.largest[0], running.largest[1], running.total[0], running.total[1]};
            EACH(at, VALUE_VEC4S / 2) { shared.others[at + 1][place] = running.sums[at]; }
        }
        __syncthreads();
        Vec4 other = shared.others[0][place];
        EACH(half, 2) {
            if (slice == 0) {
                f32 raised = fmaxf(running.largest[half], other[half]);
                f32 own = __expf(running.largest[half] - raised);
                f32 given = __expf(other[half] - raised);
                running.largest[half] = raised;
                running.total[half] = running.total[half] * own + other[2 + half] * given;
                EACH(at, VALUE_VEC4S) {
                    f32 &sum = running.sums[at / 2][2 * half + at % 2];
                    sum = sum * own + shared.others[at / 2 + 1][place][2 * half + at % 2] * given;
                }
            }
        }
    }
}

INLINE void finish(const Running &running, u32 batch, u32 first_row, u32 low) const {
    EACH(half, 2) {
        u32 row = first_row + 8 * half;
        f32 total = running.total[half];
        total += from_lane_across(total, 1);
        total += from_lane_across(total, 2);
        f32 share = 1 / total;
        EACH(at, VALUE_VEC4S / 4) {
            u32 column = at / 2 * 32 + 8 * low + at % 2 * 4;
            Vec4 result;
            EACH(lane, 4) {
                f32 sum = running.sums[at / 2 * 4 + lane][2 * half + at % 2];
                result[lane] = NAN_IS_ZERO && !(total > 0) ? 0 : sum * share;
            }
            if (row < u.queries && column < VALUES) {
                output_store(batch, row, column, epilogue(batch, row, column, result));
            }
        }
    }
}

INLINE void run(u32 group, u32 thread) const {
    __shared__ Shared shared;
    u32 high = thread % WARP / 4;
    u32 low = thread % 4;
    u32 slice = thread / WARP / TILES;
    u32 batch = group / u.blocks;
    u32 first_row = (group % u.blocks * TILES + thread / WARP % TILES) * 16 + high;
    u32 rows[] = {least(first_row, u.queries - 1), least(first_row + 8, u.queries - 1)};
    Fetched fetched = fetch(thread, batch, 0);
    Words asking[HEAD_VEC4S / 4][2];
    Running running = {{}, {LOWEST_FINITE, LOWEST_FINITE}};
    EACH(half, 2) { running.scale[half] = load_query(asking, half, batch, rows[half], low); }
    for (u32 first_key = 0; first_key < u.keys; first_key += KEYS) {
        Vec4 biases[OWN_KEYS / 8];
        EACH(at, OWN_KEYS / 2) {
            u32 position = first_key + slice * OWN_KEYS + at / 4 * 8 + 2 * low + at % 2;
            f32 given = bias(batch, rows[at / 2 % 2], least(position, u.keys - 1))[0];
            biases[at / 4][at % 4] = position < u.keys ? given : lowest<f32>();
        }
        __syncthreads();
        share(shared, thread, fetched);
        __syncthreads();
        fetched = fetch(thread, batch, first_key + KEYS);
        attend(running, shared, asking, biases, slice * OWN_KEYS, high, low);
    }
    merge_slices(running, shared, slice, thread % (TILES * WARP));
    if (slice == 0) {
        finish(running, batch, first_row, low);
    }
}
