// The choice of how to cut a GEMM into workgroups.
#ifndef TENON_PROVIDERS_WEBGPU_TILES_H
#define TENON_PROVIDERS_WEBGPU_TILES_H

#include "gpu/kernels/gemm.h"
#include "providers/webgpu/kernels/kernels.h"
#include "providers/webgpu/kernels/units.h"

typedef enum TileKind {
    TILE_PORTABLE, // each thread multiplies
    TILE_UNITS,    // the matrix units do
    TILE_HALO,     // likewise, and HALO_TAPS taps of a convolution share a left tile
    TILE_PAIRS,    // the units multiply float32 operands, each as a pair of float16s
    TILE_PAIRS_HALO
} TileKind;

static inline bool tile_has_pairs(TileKind kind) {
    return kind == TILE_PAIRS || kind == TILE_PAIRS_HALO;
}

static inline bool tile_has_halo(TileKind kind) {
    return kind == TILE_HALO || kind == TILE_PAIRS_HALO;
}

enum { HALO_TAPS = 3 };

// A workgroup computes rows x columns results, in steps of `k` along K. Its threads form `slices`
// thread groups, each of which takes a share of each step. On matrix units, the `thread_` sizes are
// a subgroup's.
typedef struct Tile {
    TileKind kind;
    int rows;
    int columns;
    int k;
    int thread_rows;
    int thread_columns;
    int slices;
    // Measured; the times are in nanoseconds. See docs/performance.md.
    int residents;      // the workgroups that a core runs at once
    float step_work;    // of one step of `k`, for each resident but the first
    float step_latency; // of one step, for a workgroup alone
    float end_work;     // likewise, for starting and finishing a workgroup
    float end_latency;
} Tile;

enum { MOST_SPLITS = 32 };

typedef struct Tiling {
    Tile tile;
    int64_t splits; // workgroups that share one tile's K, and leave their sums in the workspace
    int64_t split_length;
    int64_t tiles_down;
    int taps; // HALO_TAPS or 1
    int threads;
    // Of a portable tile.
    int pitch; // of a row of the left tile, in vec4s
    int64_t shared_vec4s;
    // On matrix units.
    UnitGroup group;
    int chunk; // the columns of fragments that a subgroup finishes together
} Tiling;

// The tiles that suit a GEMM's types.
typedef struct Offer {
    TileKind kind;     // the one beside the portable ones, if any
    bool is_preferred; // a portable tile serves only if none of that kind fits
    int64_t longest_k; // that a workgroup of that kind may sum
    // If that kind with a halo may serve too: the pixels in a line of the result, and the channels
    // of a tap.
    int64_t line;
    int64_t channels;
} Offer;

int tile_count(void);
int tile_first_on_units(void); // its number, from 1

// The fastest, by a cost model, whose workspace is at most `budget` bytes.
Tiling tiling_choose(const Hardware *hardware, Sizes sizes, Offer offer, size_t budget);
size_t tiling_workspace(Sizes sizes, int64_t splits);

#endif
