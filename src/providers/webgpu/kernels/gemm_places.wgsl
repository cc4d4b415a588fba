// Where a tiled GEMM's operands lie. With RANK > 0, the left matrix is an image's windows: a row is a
// result pixel, and K runs through the taps and, within each, the channels.
//
// With TAPS > 1 a tile is a run of pixels in one line of the image, with a halo. The TAPS taps along
// the line read that one left tile, each a row further down, so K leaves them out and the right tile
// has TILE_K rows for each.

// Several times cheaper than an integer division, and exact for values that are short enough.
fn quotient(value: u32, divisor: u32, reciprocal: f32, is_short: u32) -> u32 {
    if is_short != 0 {
        return u32((f32(value) + 0.5) * reciprocal);
    }
    return value / divisor;
}

// A workgroup's tile, and its share of K. `layer` counts the batches and their splits of K.
struct Job {
    row: u32,
    row_end: u32,
    column: u32,
    layer: u32,
    batch: u32,
    start: u32,
    end: u32,
}

fn job_of(group: u32) -> Job {
    var job: Job;
    let band = quotient(group, u.tiles_across, u.per_tiles_across, ROWS_ARE_FEW);
    job.column = (group - band * u.tiles_across) * COLUMNS;
    job.layer = quotient(band, u.tiles_down, u.per_tiles_down, ROWS_ARE_FEW);
    let down = band - job.layer * u.tiles_down;
    #if TAPS > 1
    let line = quotient(down, u.line_tiles, u.per_line_tiles, ROWS_ARE_FEW);
    job.row = line * u.positions${RANK - 1} + (down - line * u.line_tiles) * ROWS;
    job.row_end = (line + 1) * u.positions${RANK - 1};
    #else
    job.row = down * ROWS;
    job.row_end = u.rows;
    #end
    job.batch = job.layer;
    #if IS_SPLIT
    job.batch = quotient(job.layer, u.splits, u.per_splits, ROWS_ARE_FEW);
    job.start = (job.layer - job.batch * u.splits) * u.split_length;
    #end
    job.end = min(job.start + u.split_length, u.k);
    return job;
}

// A row of the left matrix, or a step along K: an address, and a place in the image.
struct Place {
    at: u32,
    pixel: vec3u,
}

// These change nothing, but spare each load the instructions that would round its address.
fn left_aligned(at: u32) -> u32 {
    return at & ~${LEFT_IS_VEC4 * (4 * LEFT_RUN - 1)}u;
}

fn right_aligned(at: u32) -> u32 {
    return at & ~${4 * RIGHT_RUN - 1}u;
}

fn place_of_row(batch: u32, row: u32) -> Place {
    var place = Place();
    var rest = row;
    #for i RANK
    {
        let positions = u.positions${RANK - 1 - i};
        let outer = quotient(rest, positions, u.per_positions${RANK - 1 - i}, ROWS_ARE_FEW);
        place.pixel[${RANK - 1 - i}] =
            (rest - outer * positions) * u.stride${RANK - 1 - i} - u.pad${RANK - 1 - i};
        place.at += place.pixel[${RANK - 1 - i}] * u.step${RANK - 1 - i};
        rest = outer;
    }
    #end
    place.at = left_aligned(place.at + left_at(batch, rest, batch * u.batch_step));
    return place;
}

fn place_in_tile(job: Job, row: u32) -> Place {
    #if TAPS > 1
    var place = place_of_row(job.batch, job.row);
    place.pixel[${RANK - 1}] += row;
    place.at = left_aligned(place.at + row * u.step${RANK - 1});
    return place;
    #else
    return place_of_row(job.batch, min(job.row + row, u.rows - 1));
    #end
}

// The first element of an item or of a whole step, moved back if that would pass the end of K.
fn clamped_k(job: Job, k: u32, offset: u32, length: u32) -> u32 {
    #if HAS_TAIL
    return min(k + offset, job.end - length);
    #else
    return min(k, job.end - TILE_K) + offset % TILE_K;
    #end
}

// The row of the right matrix for row `offset` of the right tile, in the step at `k`.
fn right_k(job: Job, k: u32, offset: u32) -> u32 {
    #if TAPS > 1
    let first = min(k, job.end - TILE_K);
    let line = quotient(first, u.channels, u.per_channels, K_IS_SHORT);
    return first + (line * (TAPS - 1) + offset / TILE_K % TAPS) * u.channels + offset % TILE_K;
    #else
    return clamped_k(job, k, offset, 1);
    #end
}

fn place_of_k(k: u32) -> Place {
    var place = Place();
    var channel = k;
    #if RANK > 0
    var tap = quotient(k, u.channels, u.per_channels, K_IS_SHORT);
    channel -= tap * u.channels;
    #for i RANK - 1
    {
        let rest = quotient(tap, u.size${RANK - 1 - i}, u.per_size${RANK - 1 - i}, K_IS_SHORT);
        place.pixel[${RANK - 1 - i}] =
            (tap - rest * u.size${RANK - 1 - i}) * u.dilation${RANK - 1 - i};
        tap = rest;
    }
    #end
    place.pixel[0] = tap * u.dilation0;
    #for i RANK
    place.at += place.pixel[${i}] * u.step${i};
    #end
    #end
    #if LEFT_IS_VEC4
    place.at = left_aligned(place.at + channel);
    #else
    place.at += channel * u.left_step;
    #end
    return place;
}

fn is_inside(row: Place, step: Place) -> bool {
    var inside = true;
    #for i RANK * (IS_PADDED || TAPS > 1)
    inside &= row.pixel[${i}] + step.pixel[${i}] < u.extent${i};
    #end
    return inside;
}
