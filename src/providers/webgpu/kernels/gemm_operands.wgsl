// How a tiled GEMM fetches its operands and finishes its results. With RANK > 0, the left matrix is
// an image's windows: a row is a result pixel, and K runs through the taps and, within each, the
// channels. The left tile's vec4s run along K, and the right one's along the columns.

// No zero is spelled as an alias with (): naga's HLSL would define its function once for each alias.
alias Vec4 = vec4<${SCALAR}>;

const K_VEC4S = TILE_K / 4;
const COLUMN_VEC4S = COLUMNS / 4;
const LEFT_FETCH_ROWS = THREADS / K_VEC4S;
const RIGHT_FETCH_ROWS = THREADS / COLUMN_VEC4S;

// A workgroup's tile, and its share of K. `layer` counts the batches and their splits of K.
struct Job {
    row: u32,
    column: u32,
    layer: u32,
    batch: u32,
    start: u32,
    end: u32,
}

fn job_of(group: u32) -> Job {
    let layer = group / u.tiles_across / u.tiles_down;
    #if IS_SPLIT
    let batch = layer / u.splits;
    let start = layer % u.splits * u.split_length;
    #else
    let batch = layer;
    let start = 0u;
    #end
    return Job(group / u.tiles_across % u.tiles_down * ROWS, group % u.tiles_across * COLUMNS, layer,
        batch, start, min(start + u.split_length, u.k));
}

// A row of the left matrix, or a step along K: an address, and a place in the image.
struct Place {
    at: u32,
    pixel: vec3u,
}

#if RANK > 0
// Several times cheaper than an integer division, and exact at these sizes.
fn quotient(value: u32, divisor: u32, reciprocal: f32) -> u32 {
    #if K_IS_SHORT
    return u32((f32(value) + 0.5) * reciprocal);
    #else
    return value / divisor;
    #end
}
#end

fn place_of_row(batch: u32, row: u32) -> Place {
    var place = Place();
    var rest = row;
    #for i RANK
    place.pixel[${RANK - 1 - i}] =
        rest % u.positions${RANK - 1 - i} * u.stride${RANK - 1 - i} - u.pad${RANK - 1 - i};
    place.at += place.pixel[${RANK - 1 - i}] * u.step${RANK - 1 - i};
    rest /= u.positions${RANK - 1 - i};
    #end
    place.at += left_at(batch, rest, batch * u.batch_step);
    return place;
}

fn place_of_k(k: u32) -> Place {
    var place = Place();
    var channel = k;
    #if RANK > 0
    var tap = quotient(k, u.channels, u.per_channels);
    channel -= tap * u.channels;
    #for i RANK - 1
    {
        let rest = quotient(tap, u.size${RANK - 1 - i}, u.per_size${RANK - 1 - i});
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
    place.at += channel;
    #else
    place.at += channel * u.left_step;
    #end
    return place;
}

fn is_inside(row: Place, step: Place) -> bool {
    var inside = true;
    #for i RANK * IS_PADDED
    inside &= row.pixel[${i}] + step.pixel[${i}] < u.extent${i};
    #end
    return inside;
}

// What is fetched stays undecoded until it is needed, so that nothing waits for it early.
#if LEFT_IS_VEC4
fn fetch_left(row: Place, k: u32, end: u32) -> left_Word {
    let step = place_of_k(k);
    var raw: left_Word;
    if (k < end) & is_inside(row, step) {
        raw = left_raw(row.at + step.at);
    }
    return raw;
}
#else
fn fetch_left(row: Place, k: u32, end: u32) -> Vec4 {
    var values = Vec4(0);
    #for lane 4
    let step${lane} = place_of_k(k + ${lane});
    if (k + ${lane} < end) & is_inside(row, step${lane}) {
        values[${lane}] = left_load(row.at + step${lane}.at);
    }
    #end
    return values;
}

fn left_decode(values: Vec4) -> Vec4 {
    return values;
}
#end

#if QUANT_BITS
// A thread's rows of the right tile follow each other, so that one word holds a column's weights.
const QUANT_ROWS = (COLUMN_VEC4S * TILE_K + THREADS - 1) / THREADS;
const WORD_QUANTS = 32 / QUANT_BITS;

struct Quantised {
    words: vec4u,
    scale: scales0_Word,
    #if HAS_ZERO_POINTS
    zero: zero_points0_Word,
    #end
}

fn fetch_quantised(column: u32, k: u32, end: u32) -> Quantised {
    let column4 = min(column, u.right_columns - 4) / 4;
    var quantised = Quantised();
    if k < end {
        quantised.words = quants0(column4, k / WORD_QUANTS, 0);
        quantised.scale = scales0_raw(scales0_at(column4, k / (WORD_QUANTS * BLOCK_WORDS), 0));
        #if HAS_ZERO_POINTS
        quantised.zero =
            zero_points0_raw(zero_points0_at(column4, k / (WORD_QUANTS * BLOCK_WORDS), 0));
        #end
    }
    return quantised;
}

// Setting a field into the mantissa of 2^23 costs less than converting it.
fn dequantise(quantised: Quantised, k: u32) -> Vec4 {
    let fields =
        (quantised.words >> vec4u(k % WORD_QUANTS * QUANT_BITS)) & vec4u(2 * QUANT_MIDDLE - 1);
    #if HAS_ZERO_POINTS
    return (vec4f(fields) - zero_points0_decode(quantised.zero)) * scales0_decode(quantised.scale);
    #else
    let raised = bitcast<vec4f>(fields | vec4u(150u << 23));
    return (raised - f32((1u << 23) + QUANT_MIDDLE)) * scales0_decode(quantised.scale);
    #end
}
#elif RIGHT_IS_VEC4
fn fetch_right(batch: u32, column: u32, k: u32, end: u32) -> right_Word {
    let start = right_at(batch, 0, min(column, u.right_columns - 4));
    var raw: right_Word;
    if k < end {
        raw = right_raw(start + k * u.right_step);
    }
    return raw;
}
#else
fn fetch_right(batch: u32, column: u32, k: u32, end: u32) -> Vec4 {
    var values = Vec4(0);
    if k < end {
        #if RIGHT_LANES == 4
        values = right(batch, k, min(column, u.right_columns - 4));
        #else
        #for lane 4
        values[${lane}] = right(batch, k, min(column + ${lane}, u.right_columns - 1));
        #end
        #end
    }
    return values;
}

fn right_decode(values: Vec4) -> Vec4 {
    return values;
}
#end

// Finishing is in two steps, of which only `put` branches, so that the epilogue's loads for
// several results can be under way together.
#if IS_SPLIT || LANES == 1
fn finish(layer: u32, row: u32, column: u32, sum: Vec4) -> Vec4 {
    return sum;
}
#else
fn finish(layer: u32, row: u32, column: u32, sum: Vec4) -> output_Value {
    let place = layer * u.batch_columns + min(column, u.columns - 4);
    return epilogue(layer, min(row, u.rows - 1), place, sum);
}
#end

#if LANES == 1
fn put(layer: u32, row: u32, column: u32, sum: Vec4) {
    for (var lane = 0u; lane < 4 && column + lane < u.columns && row < u.rows; lane++) {
        let place = layer * u.batch_columns + column + lane;
        output_store(layer, row, place, epilogue(layer, row, place, sum[lane]));
    }
}
#else
fn put(layer: u32, row: u32, column: u32, value: output_Value) {
    if (row < u.rows) & (column < u.columns) {
        output_store(layer, row, layer * u.batch_columns * ${!IS_SPLIT} + column, value);
    }
}
#end
