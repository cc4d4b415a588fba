// Compares a box with those that non-maximum suppression has kept.
#ifndef TENON_PROVIDERS_CPU_SIMD_BOXES_H
#define TENON_PROVIDERS_CPU_SIMD_BOXES_H

#include "providers/cpu/simd/vector.h"

ALWAYS_INLINE Vector shared_side(const Corners *box, const BoxChunk *kept, int axis, int at) {
    Vector high = at_most(load(kept->high[axis] + at), splat(box->high[axis]));
    Vector low = at_least(load(kept->low[axis] + at), splat(box->low[axis]));
    return at_least(high - low, splat(0));
}

// Most boxes touch none of a vector of others, which then needs no division.
static bool overlaps_any(Corners box, const BoxChunk *kept, int64_t count, float threshold) {
    for (; count > 0; count -= CHUNK_BOXES, kept++) {
        for (int at = 0; at < CHUNK_BOXES; at += LANES) {
            Vector shared = shared_side(&box, kept, 0, at) * shared_side(&box, kept, 1, at);
            if (any_lane(shared > 0.0F) &&
                any_lane((shared > 0.0F) &
                         (shared / (box.area + load(kept->area + at) - shared) > threshold))) {
                return true;
            }
        }
    }
    return false;
}

#endif
