// The GEMM's tile shapes, and the cost model that chooses among them.
#include "providers/webgpu/kernels/tiles.h"

#include <math.h>

// bench/fit_tiles.py prints these rows.
// clang-format off
static const Tile tiles[] = {
    {TILE_PORTABLE, 96, 64, 16, 6, 8, 1, 3, 424, 941, 0, 3358},
    {TILE_PORTABLE, 32, 32, 32, 4, 4, 2, 4, 123, 579, 54, 905},
    {TILE_PORTABLE, 16, 32, 128, 4, 4, 8, 16, 653, 820, 1001, 1178},
    {TILE_PORTABLE, 64, 128, 16, 8, 8, 1, 3, 620, 1123, 65, 4251},
    {TILE_PORTABLE, 64, 64, 16, 8, 4, 1, 4, 267, 804, 146, 2196},
    {TILE_PORTABLE, 64, 64, 16, 4, 4, 1, 3, 239, 773, 469, 737},
    {TILE_PORTABLE, 128, 32, 16, 8, 4, 1, 4, 286, 752, 205, 2282},
    {TILE_PORTABLE, 128, 16, 32, 4, 4, 1, 2, 324, 826, 0, 1661},
    {TILE_PORTABLE, 32, 64, 32, 8, 4, 2, 3, 248, 816, 0, 1842},
    {TILE_PORTABLE, 32, 64, 32, 4, 4, 2, 4, 385, 682, 212, 1049},
    {TILE_PORTABLE, 32, 32, 64, 4, 4, 4, 2, 331, 707, 0, 1102},
    {TILE_PORTABLE, 16, 32, 64, 4, 4, 4, 3, 103, 657, 0, 965},
    {TILE_PORTABLE, 16, 16, 128, 4, 4, 16, 2, 213, 664, 0, 873},
    {TILE_PORTABLE, 64, 4, 32, 1, 4, 2, 4, 137, 577, 0, 569},
    {TILE_PORTABLE, 1, 16, 256, 1, 4, 64, 8, 383, 721, 180, 1797},
    // The rest are for matrix units of 16 x 16 x 16, and are halved where a unit's side is 8.
    {TILE_UNITS, 64, 64, 64, 32, 32, 1, 2, 140, 624, 146, 1647},
    {TILE_UNITS, 128, 128, 32, 64, 64, 1, 2, 229, 640, 1281, 3526},
    {TILE_UNITS, 32, 64, 128, 16, 32, 2, 16, 712, 736, 960, 1307},
    {TILE_UNITS, 16, 32, 256, 16, 16, 4, 16, 780, 773, 743, 1301},
    {TILE_UNITS, 64, 32, 32, 32, 16, 1, 4, 33, 511, 258, 846},
    {TILE_UNITS, 96, 128, 32, 48, 64, 1, 2, 161, 602, 728, 2934},
    {TILE_UNITS, 128, 64, 64, 32, 32, 1, 8, 756, 730, 1920, 1678},
    {TILE_UNITS, 128, 64, 32, 64, 32, 1, 2, 51, 560, 793, 1909},
    {TILE_UNITS, 32, 64, 64, 16, 32, 1, 2, 0, 583, 0, 1017},
    {TILE_UNITS, 128, 32, 32, 32, 32, 1, 2, 0, 535, 269, 1389},
    {TILE_UNITS, 128, 16, 32, 32, 16, 1, 6, 172, 575, 666, 592},
    {TILE_HALO, 256, 32, 16, 64, 32, 1, 6, 296, 735, 2021, 953},
    {TILE_HALO, 128, 64, 16, 64, 32, 1, 2, 42, 710, 1050, 1220},
    {TILE_HALO, 128, 16, 32, 32, 16, 1, 3, 317, 527, 182, 1679},
    {TILE_HALO, 128, 32, 32, 32, 32, 1, 4, 339, 816, 1011, 958},
    {TILE_PAIRS, 64, 64, 32, 32, 32, 1, 2, 267, 730, 0, 3901},
    {TILE_PAIRS, 128, 128, 16, 64, 32, 1, 2, 1039, 719, 2538, 6376},
    {TILE_PAIRS, 32, 64, 32, 16, 32, 1, 8, 329, 522, 604, 3144},
    {TILE_PAIRS, 128, 64, 32, 32, 32, 1, 2, 1187, 876, 2214, 4593},
    {TILE_PAIRS, 128, 32, 16, 32, 32, 1, 2, 182, 477, 0, 3623},
    {TILE_PAIRS_HALO, 128, 32, 16, 32, 32, 1, 2, 340, 800, 0, 3700},
};
// clang-format on

enum { TABLE_SIDE = 16, STAPLES = 3, NARROW_COLUMNS = 32, MEMOS = 64, MOST_FINISHED = 8 };

// Of the launch that adds up split-K's partial sums, in nanoseconds: to start it, and for each
// byte.
static const double combine_latency = 4000;
static const double combine_work = 0.0008;

// Pairs take longer to compile, and longer to run on data that has to be rescaled.
static const double pairs_handicap = 1.05;

int tile_count(void) {
    return COUNT_OF(tiles);
}

static int first_of(TileKind kind) {
    int index = 0;
    while (tiles[index].kind != kind) {
        index++;
    }
    return index;
}

int tile_first_on_units(void) {
    return first_of(TILE_UNITS) + 1;
}

size_t tiling_workspace(Sizes sizes, int64_t splits) {
    int64_t bytes =
        splits * sizes.batches * sizes.rows * round_up(sizes.columns, VEC4) * WORD_BYTES;
    return splits > 1 ? (size_t)bytes : 0;
}

static int64_t bytes_on_units(const Tiling *tiling) {
    const Tile *tile = &tiling->tile;
    int64_t peaks = tile_has_pairs(tile->kind) ? tile->rows + tile->columns + 2 * VEC4 : 0;
    return units_shared_bytes(tiling->group.operand_vec4s, tiling->group.sum_vec4s) +
           peaks * WORD_BYTES;
}

static Tiling with_chunk(const MatrixUnit *unit, Tiling tiling, int chunk) {
    int64_t strip_vec4s = (int64_t)tiling.group.across * chunk * unit->n / VEC4;
    tiling.chunk = chunk;
    tiling.group.sum_vec4s =
        (int64_t)tiling.tile.slices * tiling.group.down * unit->m * (strip_vec4s + SUM_PADDING);
    return tiling;
}

// On NVIDIA's GPUs, all residents of a core share what one workgroup may have. So wider strips of
// results are taken only where they cost no resident.
static bool fit_on_units(const Hardware *hardware, Tile tile, Tiling *tiling) {
    const MatrixUnit *unit = &hardware->unit;
    int down = tile.rows / tile.thread_rows;
    int across = tile.columns / tile.thread_columns;
    int own_down = tile.thread_rows / TABLE_SIDE;
    int own_across = tile.thread_columns / TABLE_SIDE;
    int threads = units_threads(hardware, down * across * tile.slices);
    tile.thread_rows = own_down * unit->m;
    tile.thread_columns = own_across * unit->n;
    tile.rows = down * tile.thread_rows;
    tile.columns = across * tile.thread_columns;
    tile.k = tile.k / TABLE_SIDE * unit->k;
    int64_t k = tile.k * (tile_has_pairs(tile.kind) ? 2 : 1);
    int taps = tile_has_halo(tile.kind) ? HALO_TAPS : 1;
    int64_t operand_vec4s = (tile.rows + taps - 1) * (k / VEC4 + OPERAND_PADDING) +
                            taps * k * (tile.columns / VEC4 + OPERAND_PADDING);
    *tiling = with_chunk(unit,
                         (Tiling){.tile = tile,
                                  .taps = taps,
                                  .threads = threads,
                                  .group = {down, across, operand_vec4s, 0}},
                         1);
    Tiling wider = with_chunk(unit, *tiling, 2);
    if (own_across % 2 == 0 && 4 * own_down <= MOST_FINISHED * tile.slices &&
        hardware->shared_bytes / bytes_on_units(&wider) ==
            hardware->shared_bytes / bytes_on_units(tiling)) {
        *tiling = wider;
    }
    return threads <= MAX_THREADS && threads % (tile.k / VEC4) == 0 &&
           threads % (tile.columns / VEC4) == 0 && bytes_on_units(tiling) <= hardware->shared_bytes;
}

// A padded pitch keeps neighbouring rows off one memory bank. The slices' sums pass through the
// same memory at the end. A second copy of the tiles would save a barrier, but costs more in
// occupancy.
static bool fit_tile(const Hardware *hardware, const Tile *tile, Tiling *tiling) {
    if (tile->kind != TILE_PORTABLE) {
        return fit_on_units(hardware, *tile, tiling);
    }
    int vec4s = tile->k / VEC4;
    int64_t right = (int64_t)tile->k * tile->columns / VEC4;
    int64_t room = hardware->shared_bytes / VEC4_BYTES;
    bool pads = vec4s > VEC4 && (int64_t)tile->rows * (vec4s + 1) + right <= room;
    *tiling = (Tiling){.tile = *tile, .taps = 1, .pitch = vec4s + pads};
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
    return !sizes.vary || hardware->forced_tile || index - first_of(tile->kind) < STAPLES ||
           is_narrow || (sizes.rows == 1 && tile->rows == 1);
}

static double estimate(const Hardware *hardware, Sizes sizes, const Tiling *tiling) {
    const Tile *tile = &tiling->tile;
    int64_t groups = tiling->tiles_down * ceil_div(sizes.columns, tile->columns) * sizes.batches *
                     tiling->splits;
    double steps = (double)ceil_div(tiling->split_length, tile->k);
    int64_t each = ceil_div(groups, hardware->cores);
    int64_t waves = ceil_div(each, tile->residents);
    double time = (double)waves * (steps * tile->step_latency + tile->end_latency) +
                  (double)(each - waves) * (steps * tile->step_work + tile->end_work);
    time *= tile_has_pairs(tile->kind) ? pairs_handicap : 1;
    size_t workspace = tiling_workspace(sizes, tiling->splits);
    return time + (workspace ? combine_latency + combine_work * (double)workspace : 0);
}

static bool suits(const Tile *tile, Sizes sizes, Offer offer) {
    if (tile_has_halo(tile->kind)) {
        return offer.line && tile_has_pairs(tile->kind) == tile_has_pairs(offer.kind) &&
               offer.channels % tile->k == 0 && sizes.k <= offer.longest_k;
    }
    return tile->kind == TILE_PORTABLE || tile->kind == offer.kind;
}

// Sets the splits of K that cost least, and gives that cost. It is infinite if none is allowed.
static double choose_splits(const Hardware *hardware, Sizes sizes, Offer offer, size_t budget,
                            Tiling *best) {
    Tiling tiling = *best;
    bool is_portable = tiling.tile.kind == TILE_PORTABLE;
    int64_t k = sizes.k / tiling.taps;
    int64_t line = tiling.taps > 1 ? offer.line : sizes.rows;
    double least = INFINITY;
    tiling.tiles_down = sizes.rows / line * ceil_div(line, tiling.tile.rows);
    for (int64_t splits = 1; splits <= MOST_SPLITS; splits += 1 + splits / 4) {
        tiling.split_length = round_up(ceil_div(k, splits), tiling.tile.k);
        tiling.splits = ceil_div(k, tiling.split_length);
        if (tiling_workspace(sizes, tiling.splits) > budget) {
            break;
        }
        double time = estimate(hardware, sizes, &tiling);
        time += is_portable && offer.is_preferred ? 1e12 : 0;
        if (hardware->forced_splits) {
            time += 1e15 * fabs((double)(tiling.splits - hardware->forced_splits));
        }
        if (time < least && (is_portable || min_i64(tiling.split_length, k) <= offer.longest_k)) {
            least = time;
            *best = tiling;
        }
    }
    return least;
}

static Tiling choose_among(const Hardware *hardware, Sizes sizes, Offer offer, size_t budget,
                           int first, int end) {
    Tiling best = {0};
    double least = INFINITY;
    for (int index = first; index < end; index++) {
        Tiling tiling;
        if (!suits(&tiles[index], sizes, offer) || !is_offered(hardware, sizes, index) ||
            !fit_tile(hardware, &tiles[index], &tiling)) {
            continue;
        }
        double time = choose_splits(hardware, sizes, offer, budget, &tiling);
        if (time < least) {
            least = time;
            best = tiling;
        }
    }
    return best;
}

static Tiling choose(const Hardware *hardware, Sizes sizes, Offer offer, size_t budget) {
    int number = hardware->forced_tile;
    Tiling forced =
        number ? choose_among(hardware, sizes, offer, budget, number - 1, number) : (Tiling){0};
    return forced.threads ? forced : choose_among(hardware, sizes, offer, budget, 0, tile_count());
}

// A model's layers repeat, so each thread remembers its latest choices.
Tiling tiling_choose(const Hardware *hardware, Sizes sizes, Offer offer, size_t budget) {
    static _Thread_local struct {
        Hash key;
        Tiling tiling;
    } memos[MEMOS];
    const MatrixUnit *unit = &hardware->unit;
    const int64_t facts[] = {offer.kind,
                             offer.is_preferred,
                             offer.longest_k,
                             offer.line,
                             offer.channels,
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
        memos[slot].tiling = choose(hardware, sizes, offer, budget);
    }
    return memos[slot].tiling;
}
