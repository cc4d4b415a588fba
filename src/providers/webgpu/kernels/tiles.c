// The GEMM's tile shapes, and the cost model that chooses among them.
#include "providers/webgpu/kernels/tiles.h"

#include <math.h>

// bench/fit_tiles.py prints these rows.
// clang-format off
static const Tile tiles[] = {
    {96, 64, 16, 6, 8, 1, 624, 820, 128, 9990},
    {32, 32, 32, 4, 4, 2, 228, 580, 226, 8018},
    {16, 32, 128, 4, 4, 8, 750, 831, 1001, 9144},
    {64, 128, 16, 8, 8, 1, 783, 955, 334, 10830},
    {64, 64, 16, 8, 4, 1, 413, 683, 164, 9127},
    {64, 64, 16, 4, 4, 1, 447, 658, 179, 8182},
    {128, 32, 16, 8, 4, 1, 430, 703, 322, 9161},
    {128, 16, 32, 4, 4, 1, 582, 745, 437, 9381},
    {32, 64, 32, 8, 4, 2, 434, 687, 416, 9267},
    {32, 64, 32, 4, 4, 2, 483, 682, 299, 8466},
    {32, 32, 64, 4, 4, 4, 551, 752, 501, 8360},
    {16, 32, 64, 4, 4, 4, 283, 602, 295, 8457},
    {16, 16, 128, 4, 4, 16, 404, 706, 492, 8295},
    {64, 4, 32, 1, 4, 2, 233, 508, 62, 7535},
    {1, 16, 256, 1, 4, 64, 405, 1148, 392, 9129},
};
// clang-format on

enum { STAPLES = 3, NARROW_COLUMNS = 32, MEMOS = 64 };

// Of the launch that adds up split-K's partial sums, in nanoseconds: to start it, and for each
// byte.
static const double combine_latency = 4500;
static const double combine_work = 0.0008;

int tile_count(void) {
    return COUNT_OF(tiles);
}

size_t tiling_workspace(Sizes sizes, int64_t splits) {
    int64_t bytes =
        splits * sizes.batches * sizes.rows * round_up(sizes.columns, VEC4) * WORD_BYTES;
    return splits > 1 ? (size_t)bytes : 0;
}

// A padded pitch keeps neighbouring rows off one memory bank. The slices' sums pass through the
// same memory at the end. A second copy of the tiles would save a barrier, but costs more in
// occupancy.
static bool fit_tile(const Hardware *hardware, const Tile *tile, Tiling *tiling) {
    int vec4s = tile->k / VEC4;
    int64_t right = (int64_t)tile->k * tile->columns / VEC4;
    int64_t room = hardware->shared_bytes / VEC4_BYTES;
    bool pads = vec4s > VEC4 && (int64_t)tile->rows * (vec4s + 1) + right <= room;
    *tiling = (Tiling){.tile = tile, .pitch = vec4s + pads};
    int64_t sums = tile->slices > 1 ? (int64_t)tile->slices * tile->rows * tile->columns / VEC4 : 0;
    tiling->shared_vec4s = max_i64((int64_t)tile->rows * tiling->pitch + right, sums);
    return tiling->shared_vec4s <= room;
}

// Where sizes vary between runs, every further tile is one more pause to compile. The first few of
// the table then serve, for about 6% more time, beside those for a single row or for few columns.
static bool is_offered(const Hardware *hardware, Sizes sizes, int index) {
    const Tile *tile = &tiles[index];
    bool is_narrow = sizes.columns <= tile->columns && tile->columns <= NARROW_COLUMNS &&
                     tile->rows > NARROW_COLUMNS;
    return !sizes.vary || hardware->forced_tile || index < STAPLES || is_narrow ||
           (sizes.rows == 1 && tile->rows == 1);
}

static double estimate(const Hardware *hardware, Sizes sizes, const Tiling *tiling) {
    const Tile *tile = tiling->tile;
    int64_t groups = ceil_div(sizes.rows, tile->rows) * ceil_div(sizes.columns, tile->columns) *
                     sizes.batches * tiling->splits;
    double steps = (double)ceil_div(tiling->split_length, tile->k);
    double others = (double)(ceil_div(groups, hardware->cores) - 1);
    double time = steps * tile->step_latency + tile->end_latency +
                  others * (steps * tile->step_work + tile->end_work);
    size_t workspace = tiling_workspace(sizes, tiling->splits);
    return time + (workspace ? combine_latency + combine_work * (double)workspace : 0);
}

static Tiling choose_among(const Hardware *hardware, Sizes sizes, size_t budget, int first,
                           int end) {
    Tiling best = {0};
    double least = INFINITY;
    for (int index = first; index < end; index++) {
        Tiling tiling;
        if (!is_offered(hardware, sizes, index) || !fit_tile(hardware, &tiles[index], &tiling)) {
            continue;
        }
        for (int64_t splits = 1; splits <= MOST_SPLITS; splits += 1 + splits / 4) {
            tiling.split_length = round_up(ceil_div(sizes.k, splits), tiles[index].k);
            tiling.splits = ceil_div(sizes.k, tiling.split_length);
            if (tiling_workspace(sizes, tiling.splits) > budget) {
                break;
            }
            double time = estimate(hardware, sizes, &tiling);
            if (hardware->forced_splits) {
                time += 1e15 * fabs((double)(tiling.splits - hardware->forced_splits));
            }
            if (time < least) {
                least = time;
                best = tiling;
            }
        }
    }
    return best;
}

static Tiling choose(const Hardware *hardware, Sizes sizes, size_t budget) {
    Tiling forced = {0};
    if (hardware->forced_tile) {
        forced =
            choose_among(hardware, sizes, budget, hardware->forced_tile - 1, hardware->forced_tile);
    }
    return forced.tile ? forced : choose_among(hardware, sizes, budget, 0, tile_count());
}

// A model's layers repeat, so each thread remembers its latest choices.
Tiling tiling_choose(const Hardware *hardware, Sizes sizes, size_t budget) {
    static _Thread_local struct {
        Hash key;
        Tiling tiling;
    } memos[MEMOS];
    const int64_t facts[] = {hardware->cores,
                             hardware->shared_bytes,
                             hardware->forced_tile,
                             hardware->forced_splits,
                             sizes.batches,
                             sizes.rows,
                             sizes.columns,
                             sizes.k,
                             sizes.vary,
                             (int64_t)budget};
    Hash key = {0};
    hash_bytes(&key, facts, sizeof facts);
    size_t slot = key.high % MEMOS;
    if (!hash_equal(memos[slot].key, key)) {
        memos[slot].key = key;
        memos[slot].tiling = choose(hardware, sizes, budget);
    }
    return memos[slot].tiling;
}
