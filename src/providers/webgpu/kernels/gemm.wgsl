// A tiled GEMM. With RANK > 0, the left matrix is an image's windows: a row is a result
// pixel, and K runs through the taps and, within each, the channels.
//
// Both tiles lie in workgroup memory as they do in the buffers, so that a vec4 is moved whole: the
// left one's vec4s run along K, and the right one's along the columns. The next tiles are
// fetched into registers while these are multiplied.

// No zero is spelled as an alias with (): naga's HLSL would define its function once for each alias.
alias Vec4 = vec4<${SCALAR}>;

const K_VEC4S = TILE_K / 4;
const COLUMN_VEC4S = COLUMNS / 4;
const THREADS_DOWN = ROWS / OWN_ROWS;
const THREADS_ACROSS = COLUMN_VEC4S / OWN_VEC4S;
const LEFT_VEC4S = ROWS * PITCH;
const LEFT_FETCH_ROWS = THREADS / K_VEC4S;
const RIGHT_FETCH_ROWS = THREADS / COLUMN_VEC4S;

var<workgroup> tiles: array<Vec4, SHARED_VEC4S>;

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
// several results can be under way together. `layer` counts the batches and their splits of K.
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

fn run(group: u32, thread: u32) {
    let first_column = group % u.tiles_across * COLUMNS;
    let first_row = group / u.tiles_across % u.tiles_down * ROWS;
    let layer = group / u.tiles_across / u.tiles_down;
    #if IS_SPLIT
    let batch = layer / u.splits;
    let start = layer % u.splits * u.split_length;
    #else
    let batch = layer;
    let start = 0u;
    #end
    let end = min(start + u.split_length, u.k);

    // Neighbouring threads form 2 x 2 squares, so that each read of either tile is shared by two.
    const PAIR = min(THREADS_DOWN, 2);
    let slice = thread / (THREADS_DOWN * THREADS_ACROSS);
    let across = thread / PAIR % THREADS_ACROSS;
    let down = thread % PAIR + thread / (PAIR * THREADS_ACROSS) * PAIR % THREADS_DOWN;
    let left_read = down * PITCH + slice * (K_VEC4S / SLICES);
    let right_read = LEFT_VEC4S + slice * (TILE_K / SLICES) * COLUMN_VEC4S + across;

    let left_row = thread / K_VEC4S;
    let left_k4 = thread % K_VEC4S;
    let right_row = thread / COLUMN_VEC4S;
    let right_column = first_column + thread % COLUMN_VEC4S * 4;
    #for i (ROWS * TILE_K / 4 + THREADS - 1) / THREADS
    let row${i} = place_of_row(batch,
        min(first_row + (left_row + ${i} * LEFT_FETCH_ROWS) % ROWS, u.rows - 1));
    #end
    #for i OWN_ROWS
    #for j OWN_VEC4S
    var sum${i}_${j} = Vec4(0);
    #end
    #end

    for (var k = start;; k += TILE_K) {
        #for i (ROWS * TILE_K / 4 + THREADS - 1) / THREADS
        let next_left${i} = fetch_left(row${i}, k + left_k4 * 4, end);
        #end
        #if QUANT_BITS
        let next_quantised = fetch_quantised(right_column, k + right_row * QUANT_ROWS, end);
        #else
        #for i (COLUMNS * TILE_K / 4 + THREADS - 1) / THREADS
        let next_right${i} =
            fetch_right(batch, right_column, k + right_row + ${i} * RIGHT_FETCH_ROWS, end);
        #end
        #end
        if k > start {
            #for k4 TILE_K / 4 / SLICES
            {
                #for i OWN_ROWS
                let a${i} = tiles[left_read + (${i} * THREADS_DOWN * PITCH + ${k4})];
                #end
                #for lane 4
                #for j OWN_VEC4S
                let b${lane}_${j} =
                    tiles[right_read + (${k4 * 4 + lane} * COLUMN_VEC4S + ${j} * THREADS_ACROSS)];
                #for i OWN_ROWS
                sum${i}_${j} += a${i}[${lane}] * b${lane}_${j};
                #end
                #end
                #end
            }
            #end
        }
        if k >= end {
            break;
        }
        workgroupBarrier();
        #for i (ROWS * TILE_K / 4 + THREADS - 1) / THREADS
        if ${i + 1} * LEFT_FETCH_ROWS <= ROWS || left_row + ${i} * LEFT_FETCH_ROWS < ROWS {
            tiles[(left_row + ${i} * LEFT_FETCH_ROWS) * PITCH + left_k4] =
                left_decode(next_left${i});
        }
        #end
        #for i (COLUMNS * TILE_K / 4 + THREADS - 1) / THREADS
        if ${i + 1} * RIGHT_FETCH_ROWS <= TILE_K || right_row + ${i} * RIGHT_FETCH_ROWS < TILE_K {
            #if QUANT_BITS
            let row = right_row * QUANT_ROWS + ${i};
            tiles[LEFT_VEC4S + row * COLUMN_VEC4S + thread % COLUMN_VEC4S] =
                dequantise(next_quantised, row);
            #else
            tiles[LEFT_VEC4S + thread + ${i} * THREADS] = right_decode(next_right${i});
            #end
        }
        #end
        workgroupBarrier();
    }

    #if SLICES == 1
    // A few rows are finished at a time, and the others' sums then move up. Unrolled, the epilogue
    // would be most of the kernel, and of the time and the memory that compiling it takes.
    #if FINISHED_ROWS < OWN_ROWS
    for (var done = 0u; done < u.own_rows; done += FINISHED_ROWS) {
    #else
    {
        const done = 0u;
    #end
        let row = first_row + down + done * THREADS_DOWN;
        #for i FINISHED_ROWS
        #for j OWN_VEC4S
        let value${i}_${j} = finish(layer, row + ${i} * THREADS_DOWN,
            first_column + (across + ${j} * THREADS_ACROSS) * 4, sum${i}_${j});
        #end
        #end
        #for i FINISHED_ROWS
        #for j OWN_VEC4S
        put(layer, row + ${i} * THREADS_DOWN, first_column + (across + ${j} * THREADS_ACROSS) * 4,
            value${i}_${j});
        #end
        #end
        #for i OWN_ROWS - FINISHED_ROWS
        #for j OWN_VEC4S
        sum${i}_${j} = sum${i + FINISHED_ROWS}_${j};
        #end
        #end
    }
    #else
    // The slices' sums meet in workgroup memory, and all threads share out the results.
    const RESULTS = ROWS * COLUMN_VEC4S;
    workgroupBarrier();
    #for i OWN_ROWS
    #for j OWN_VEC4S
    tiles[slice * RESULTS + (down + ${i} * THREADS_DOWN) * COLUMN_VEC4S + across +
        ${j} * THREADS_ACROSS] = sum${i}_${j};
    #end
    #end
    workgroupBarrier();
    if thread < RESULTS {
        #for i (ROWS * COLUMNS / 4 + THREADS - 1) / THREADS
        var total${i} = tiles[thread + ${i} * THREADS];
        #for other SLICES - 1
        total${i} += tiles[thread + (${i} * THREADS + ${other + 1} * RESULTS)];
        #end
        let value${i} =
            finish(layer, first_row + right_row + ${i} * RIGHT_FETCH_ROWS, right_column, total${i});
        #end
        #for i (ROWS * COLUMNS / 4 + THREADS - 1) / THREADS
        put(layer, first_row + right_row + ${i} * RIGHT_FETCH_ROWS, right_column, value${i});
        #end
    }
    #end
}
