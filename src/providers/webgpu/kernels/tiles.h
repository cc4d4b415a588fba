// The choice of how to cut a GEMM into workgroups.
#ifndef TENON_PROVIDERS_WEBGPU_TILES_H
#define TENON_PROVIDERS_WEBGPU_TILES_H

#include "gpu/kernels/gemm.h"
#include "providers/webgpu/kernels/kernels.h"
#include "providers/webgpu/kernels/units.h"

// A workgroup computes rows x columns results, in steps of `k` along K. Its threads form `slices`
// thread groups, each of which takes a share of each step. A tile with no slices is for matrix
// units, and its `thread_` sizes are a subgroup's.
typedef struct Tile {
    int rows;
    int columns;
    int k;
    int thread_rows;
    int thread_columns;
    int slices;
    // Measured, in nanoseconds; see docs/performance.md.
    float step_work;    // of a core that has enough else to do, for one step of `k`
    float step_latency; // of one step, for a workgroup alone
    float end_work;     // likewise, for starting and finishing a workgroup
    float end_latency;
} Tile;

enum { MOST_SPLITS = 32 };

typedef struct Tiling {
    Tile tile;
    int64_t splits; // workgroups that share one tile's K, and leave their sums in the workspace
    int64_t split_length;
    int pitch; // of a row of the left tile, in vec4s
    int64_t shared_vec4s;
    int threads;
    UnitGroup group; // in place of `pitch` and `shared_vec4s`, on matrix units
} Tiling;

int tile_count(void);
int tile_first_on_units(void); // its number, from 1

static inline bool tile_is_on_units(const Tile *tile) {
    return tile->slices == 0;
}

// The fastest, by a cost model, whose workspace is at most `budget` bytes.
Tiling tiling_choose(const Hardware *hardware, Sizes sizes, bool may_use_units, size_t budget);
size_t tiling_workspace(Sizes sizes, int64_t splits);

#endif
