// float32 on matrix units. An operand is a pair of float16s, high + low / 2^11, which holds 22 of its
// 24 bits. A product takes three of the units' own, since low times low is too small to count.
//
// Pairs have less range than float32. So each row of the left tile and each column of the right one is
// scaled by a power of two: first by a usual one, and if its peak then proves too large or too small,
// the workgroup starts again with one that fits. A result is computed in float32 after all if it is
// not finite, or so small beside the peaks that operands below the pairs' range may have counted.

alias Stashed = vec4f;

const LOW_SCALE = 2048f;
const LEFT_SHIFT = 6;
const RIGHT_SHIFT = 12;
const INFINITE = 0x7f800000u;
const LEAST_WHOLE = 0x1p-14f; // a smaller operand loses bits

// The peaks of the tile's rows and then of its columns, as bits; and two flags.
const MISFIT = ROWS + COLUMNS;
const HAS_TINY = MISFIT + 1;
var<workgroup> peaks: array<atomic<u32>, HAS_TINY + 1>;
var<workgroup> is_misfit: bool;

// What this thread has stashed: its scales, its peaks, and the least magnitude but 0, less one bit.
var<private> left_scales: array<f32, LEFT_FETCHES>;
var<private> right_scales: vec4f;
var<private> left_peaks: array<f32, LEFT_FETCHES>;
var<private> right_peaks: vec4f;
var<private> least: u32;
var<private> was_rescaled: bool;

fn powers_of_two(exponents: vec4i) -> vec4f {
    return bitcast<vec4f>(vec4u(exponents + 127) << vec4u(23));
}

// The exponents of the scales, for these peaks.
fn shifts_of(peak: vec4u, usual: i32) -> vec4i {
    let fitting = 14 + 127 - vec4i(peak >> vec4u(23));
    let is_fit = (vec4u(fitting - usual) <= vec4u(12)) | (peak - 1 >= vec4u(INFINITE - 1));
    return select(min(fitting, vec4i(126)), vec4i(usual), is_fit);
}

// With a halo a result takes several rows, so all have one peak.
fn peak_of(row: u32) -> u32 {
    return min(row, ROWS - 1) * u32(TAPS == 1);
}

fn row_peak(row: u32) -> vec4u {
    return vec4u(atomicLoad(&peaks[peak_of(row)]));
}

fn column_peaks(column4: u32) -> vec4u {
    let at = ROWS + column4 * 4;
    return vec4u(atomicLoad(&peaks[at]), atomicLoad(&peaks[at + 1]), atomicLoad(&peaks[at + 2]),
        atomicLoad(&peaks[at + 3]));
}

fn begin_scaling(thread: u32) {
    for (var at = thread; at <= HAS_TINY; at += THREADS) {
        atomicStore(&peaks[at], 0u);
    }
    #for i LEFT_FETCHES
    left_scales[${i}] = f32(1u << LEFT_SHIFT);
    #end
    right_scales = vec4f(f32(1u << RIGHT_SHIFT));
    least = ~0u;
}

// Gathers the peaks, and says whether the scales have changed. After that no operand is taken as whole.
fn rescale(thread: u32) -> bool {
    #for i LEFT_FETCHES
    atomicMax(&peaks[peak_of(left_row(thread, ${i}))], bitcast<u32>(left_peaks[${i}]));
    #end
    #for lane 4
    atomicMax(&peaks[ROWS + thread % COLUMN_VEC4S * 4 + ${lane}], bitcast<u32>(right_peaks[${lane}]));
    #end
    workgroupBarrier();
    let right_shifts = shifts_of(column_peaks(thread % COLUMN_VEC4S), RIGHT_SHIFT);
    right_scales = powers_of_two(right_shifts);
    var has_changed = any(right_shifts != vec4i(RIGHT_SHIFT));
    #for i LEFT_FETCHES
    let left_shifts${i} = shifts_of(row_peak(left_row(thread, ${i})), LEFT_SHIFT);
    left_scales[${i}] = powers_of_two(left_shifts${i}).x;
    has_changed |= left_shifts${i}.x != LEFT_SHIFT;
    #end
    if has_changed {
        atomicStore(&peaks[MISFIT], 1u);
    }
    if has_changed || least < 2 * bitcast<u32>(LEAST_WHOLE) - 1 {
        atomicStore(&peaks[HAS_TINY], 1u);
    }
    workgroupBarrier();
    if thread == 0 {
        is_misfit = atomicLoad(&peaks[MISFIT]) != 0;
    }
    was_rescaled = workgroupUniformLoad(&is_misfit);
    return was_rescaled;
}

fn stash_pairs(at: u32, low_at: u32, scaled: vec4f) {
    let magnitudes = bitcast<vec4u>(scaled) * 2 - 1;
    least = min(min(min(least, magnitudes.x), magnitudes.y), min(magnitudes.z, magnitudes.w));
    // Without u.zero, a compiler might take the conversion there and back as changing nothing.
    let high = vec4f(unpack2x16float(pack2x16float(scaled.xy) | u.zero),
        unpack2x16float(pack2x16float(scaled.zw) | u.zero));
    operands[at] = vec4<f16>(high);
    operands[low_at] = vec4<f16>((scaled - high) * LOW_SCALE);
}

fn stash_left(item: u32, row: u32, k4: u32, values: vec4f) {
    let magnitudes = abs(values);
    left_peaks[item] = max(max(max(left_peaks[item], magnitudes.x), magnitudes.y),
        max(magnitudes.z, magnitudes.w));
    stash_pairs(row * LEFT_PITCH + k4, row * LEFT_PITCH + K_VEC4S + k4, values * left_scales[item]);
}

fn stash_right(k: u32, column4: u32, values: vec4f) {
    right_peaks = max(right_peaks, abs(values));
    let at = RIGHT_START + k * RIGHT_PITCH + column4;
    stash_pairs(at, at + RIGHT_ROWS * RIGHT_PITCH, values * right_scales);
}

// Whether sums are finite and beyond doubt, whatever the peaks.
fn is_usual(total: vec4f) -> bool {
    let threshold = bitcast<u32>(0x1p16f * u.doubt);
    let magnitudes = bitcast<vec4u>(total) & vec4u(0x7fffffff);
    return all(magnitudes - threshold < vec4u(INFINITE - threshold));
}

// A tiny operand is off by up to 2^-36, and is multiplied by at most the other matrix's peak.
fn is_in_doubt(row: u32, column4: u32, total: vec4f) -> bool {
    let left = row_peak(row);
    let right = column_peaks(column4);
    let both = bitcast<vec4f>(left) * powers_of_two(shifts_of(left, LEFT_SHIFT)) +
        bitcast<vec4f>(right) * powers_of_two(shifts_of(right, RIGHT_SHIFT));
    let is_small = (abs(total) < both * u.doubt) & (min(left, right) != vec4u());
    let is_special = (bitcast<vec4u>(total) & vec4u(INFINITE)) == vec4u(INFINITE);
    return any(is_special) || (any(is_small) && atomicLoad(&peaks[HAS_TINY]) != 0);
}

// In two steps, since the whole factor may be past float32's range.
fn unscaled(row: u32, column4: u32, total: vec4f) -> vec4f {
    let shifts = shifts_of(row_peak(row), LEFT_SHIFT) + shifts_of(column_peaks(column4), RIGHT_SHIFT);
    return total * powers_of_two(-(shifts / 2)) * powers_of_two(shifts / 2 - shifts);
}

fn in_float32(share: Share, row: u32, column: u32) -> vec4f {
    let job = share.job;
    var sum = vec4f();
    for (var tap = 0u; tap < TAPS; tap++) {
        let place = place_in_tile(job, row - job.row + tap);
        for (var k = job.start; k < job.end; k += 4) {
            #if LEFT_IS_VEC4
            let step = place_of_k(k);
            let lefts = decode_left(share, fetch_left(place, step), is_inside(place, step), 0);
            #else
            let lefts = fetch_lefts(place, k, job.end, 0);
            #end
            #for i 4
            let k${i} = right_k(job, k - k % TILE_K, tap * TILE_K + k % TILE_K + ${i});
            let item${i} = fetch_right(job.batch, clamped_column(column), k${i});
            sum += lefts[${i}] * decode_right(share, item${i}, k + ${i}, 0);
            #end
        }
    }
    return sum;
}
