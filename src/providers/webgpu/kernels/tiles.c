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
    // For matrix units of 16 x 16 x 16, and halved where a unit's side is 8. These costs are not
    // measured: they follow from each tile's products and operands, at 218 TFLOP/s for the largest.
    {64, 64, 64, 32, 32, 0, 500, 825, 243, 9319},
    {128, 128, 32, 64, 64, 0, 631, 923, 673, 11777},
    {32, 32, 128, 16, 16, 0, 434, 776, 136, 8705},
    {128, 64, 32, 64, 32, 0, 408, 756, 387, 10138},
    {64, 128, 32, 32, 64, 0, 408, 756, 387, 10138},
    {32, 64, 64, 16, 32, 0, 342, 707, 172, 8910},
    {128, 32, 32, 32, 32, 0, 296, 672, 243, 9319},
    {128, 16, 32, 32, 16, 0, 240, 630, 172, 8910},
};
// clang-format on

enum { PORTABLE_TILES = 15, TABLE_SIDE = 16, STAPLES = 3, NARROW_COLUMNS = 32, MEMOS = 64 };

// Of the launch that adds up split-K's partial sums, in nanoseconds: to start it, and for each
// byte.
static const double combine_latency = 4500;
static const double combine_work = 0.0008;

int tile_count(void) {
    return COUNT_OF(tiles);
}

int tile_first_on_units(void) {
    return PORTABLE_TILES + 1;
}

size_t tiling_workspace(Sizes sizes, int64_t splits) {
    int64_t bytes =
        splits * sizes.batches * sizes.rows * round_up(sizes.columns, VEC4) * WORD_BYTES;
    return splits > 1 ? (size_t)bytes : 0;
}

// The template has no tests for remainders, so the threads must share all items out evenly.
static bool fit_on_units(const Hardware *hardware, Tile tile, Tiling *tiling) {
    const MatrixUnit *unit = &hardware->unit;
    int down = tile.rows / tile.thread_rows;
    int across = tile.columns / tile.thread_columns;
    int threads = units_threads(hardware, down * across);
    tile.thread_rows = tile.thread_rows / TABLE_SIDE * unit->m;
    tile.thread_columns = tile.thread_columns / TABLE_SIDE * unit->n;
    tile.rows = down * tile.thread_rows;
    tile.columns = across * tile.thread_columns;
    tile.k = tile.k / TABLE_SIDE * unit->k;
    int64_t k_vec4s = tile.k / VEC4;
    int64_t column_vec4s = tile.columns / VEC4;
    int64_t band = (int64_t)down * unit->m;
    UnitGroup group = {down, across,
                       tile.rows * (k_vec4s + OPERAND_PADDING) +
                           tile.k * (column_vec4s + OPERAND_PADDING),
                       band * (column_vec4s + SUM_PADDING)};
    *tiling = (Tiling){.tile = tile, .threads = threads, .group = group};
    return threads <= MAX_THREADS && threads % k_vec4s == 0 && threads % column_vec4s == 0 &&
           tile.rows * k_vec4s % threads == 0 && tile.k * column_vec4s % threads == 0 &&
           band * column_vec4s % threads == 0 &&
           units_shared_bytes(group.operand_vec4s, group.sum_vec4s) <= hardware->shared_bytes;
}

// A padded pitch keeps neighbouring rows off one memory bank. The slices' sums pass through the
// same memory at the end. A second copy of the tiles would save a barrier, but costs more in
// occupancy.
static bool fit_tile(const Hardware *hardware, const Tile *tile, Tiling *tiling) {
    if (tile_is_on_units(tile)) {
        return fit_on_units(hardware, *tile, tiling);
    }
    int vec4s = tile->k / VEC4;
    int64_t right = (int64_t)tile->k * tile->columns / VEC4;
    int64_t room = hardware->shared_bytes / VEC4_BYTES;
    bool pads = vec4s > VEC4 && (int64_t)tile->rows * (vec4s + 1) + right <= room;
    *tiling = (Tiling){.tile = *tile, .pitch = vec4s + pads};
    tiling->threads =
        tile->rows / tile->thread_rows * (tile->columns / tile->thread_columns) * tile->slices;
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
    return !sizes.vary || hardware->forced_tile || index % PORTABLE_TILES < STAPLES || is_narrow ||
           (sizes.rows == 1 && tile->rows == 1);
}

static double estimate(const Hardware *hardware, Sizes sizes, const Tiling *tiling) {
    const Tile *tile = &tiling->tile;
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
            tiling.split_length = round_up(ceil_div(sizes.k, splits), tiling.tile.k);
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

static Tiling choose(const Hardware *hardware, Sizes sizes, int count, size_t budget) {
    Tiling forced = {0};
    if (hardware->forced_tile && hardware->forced_tile <= count) {
        forced =
            choose_among(hardware, sizes, budget, hardware->forced_tile - 1, hardware->forced_tile);
    }
    return forced.threads ? forced : choose_among(hardware, sizes, budget, 0, count);
}

// A model's layers repeat, so each thread remembers its latest choices.
Tiling tiling_choose(const Hardware *hardware, Sizes sizes, bool may_use_units, size_t budget) {
    static _Thread_local struct {
        Hash key;
        Tiling tiling;
    } memos[MEMOS];
    const MatrixUnit *unit = &hardware->unit;
    const int64_t facts[] = {may_use_units,
                             unit->m << 16U | unit->n << 8U | unit->k,
                             hardware->capabilities->max_subgroup,
                             hardware->cores,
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
        memos[slot].tiling =
            choose(hardware, sizes, may_use_units ? tile_count() : PORTABLE_TILES, budget);
    }
    return memos[slot].tiling;
}
