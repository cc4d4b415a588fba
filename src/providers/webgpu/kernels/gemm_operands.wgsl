// How a tiled GEMM fetches its operands. The left tile's vec4s run along K, and the right one's along
// the columns. One load brings an item: LEFT_RUN or RIGHT_RUN vec4s.
//
// `fetch` has no branch, and leaves what it loads undecoded, so that nothing waits for a load until
// `stash` does. Past an edge it reads a valid address, and `stash` puts zeros in its place. The kernel
// defines `Stashed`, a vec4 of its operands, and stores those in `stash_left` and `stash_right`.

// No zero is spelled as an alias with (): naga's HLSL would define its function once for each alias.
alias Vec4 = vec4<${SCALAR}>;

const K_VEC4S = TILE_K / 4;
const COLUMN_VEC4S = COLUMNS / 4;
const LEFT_ROWS = ROWS + TAPS - 1;
const RIGHT_ROWS = TILE_K * TAPS;
const LEFT_ITEMS = K_VEC4S / LEFT_RUN; // in a row
const RIGHT_ITEMS = COLUMN_VEC4S / RIGHT_RUN;

fn left_row(thread: u32, item: u32) -> u32 {
    var row = thread / LEFT_ITEMS;
    #if ALTERNATES_ROWS
    row = (row & ~7u) + (row & 1) * 4 + ((row >> 1) & 3); // rows 4 apart are on other memory banks
    #end
    return row + item * (THREADS / LEFT_ITEMS);
}

// With quantised weights a thread's rows follow each other, so that one word holds a column's.
fn right_row(thread: u32, item: u32) -> u32 {
    #if QUANT_BITS
    return thread / RIGHT_ITEMS * RIGHT_FETCHES + item;
    #else
    return thread / RIGHT_ITEMS + item * (THREADS / RIGHT_ITEMS);
    #end
}

fn clamped_column(column: u32) -> u32 {
    return min(column, u.right_columns - RIGHT_RUN * RIGHT_LANES);
}

#if LEFT_IS_VEC4
alias LeftItem = left_Word;

fn fetch_left(row: Place, step: Place) -> LeftItem {
    return left_raw(select(0u, row.at + step.at, is_inside(row, step)));
}
#else
alias LeftItem = Vec4;

fn fetch_lefts(row: Place, k: u32, end: u32, zero: i32) -> LeftItem {
    var values: Vec4;
    #for lane 4
    let step${lane} = place_of_k(min(k + ${lane}, end - 1));
    let inside${lane} = is_inside(row, step${lane});
    let value${lane} = left_load(select(0u, row.at + step${lane}.at, inside${lane}));
    #if IS_INT8
    let centred${lane} = ${SCALAR}(value${lane} - zero);
    #else
    let centred${lane} = value${lane};
    #end
    values[${lane}] = select(${SCALAR}(0), centred${lane}, inside${lane} & (k + ${lane} < end));
    #end
    return values;
}
#end

#if QUANT_BITS
const WORD_QUANTS = 32 / QUANT_BITS;

struct RightItem {
    words: vec4u,
    scale: scales0_Word,
    #if HAS_ZERO_POINTS
    zero: zero_points0_Word,
    #end
}

fn fetch_right(batch: u32, column: u32, k: u32) -> RightItem {
    let block = k / (WORD_QUANTS * BLOCK_WORDS);
    var item: RightItem;
    item.words = quants0(column / 4, k / WORD_QUANTS, 0);
    item.scale = scales0_raw(scales0_at(column / 4, block, 0));
    #if HAS_ZERO_POINTS
    item.zero = zero_points0_raw(zero_points0_at(column / 4, block, 0));
    #end
    return item;
}

// Setting a field into the mantissa of 2^23 costs less than converting it.
fn dequantise(item: RightItem, k: u32) -> Vec4 {
    let fields = (item.words >> vec4u(k % WORD_QUANTS * QUANT_BITS)) & vec4u(2 * QUANT_MIDDLE - 1);
    #if HAS_ZERO_POINTS
    return (vec4f(fields) - zero_points0_decode(item.zero)) * scales0_decode(item.scale);
    #else
    let raised = bitcast<vec4f>(fields | vec4u(150u << 23));
    return (raised - f32((1u << 23) + QUANT_MIDDLE)) * scales0_decode(item.scale);
    #end
}
#elif RIGHT_IS_VEC4
alias RightItem = right_Word;

fn fetch_right(batch: u32, column: u32, k: u32) -> RightItem {
    return right_raw(right_aligned(right_at(batch, 0, column)) + k * right_aligned(u.right_step));
}
#else
alias RightItem = Vec4;

fn fetch_right(batch: u32, column: u32, k: u32) -> RightItem {
    #if RIGHT_LANES == 4
    return right(batch, k, column);
    #else
    var values: Vec4;
    #for lane 4
    values[${lane}] = right(batch, k, min(column + ${lane}, u.right_columns - 1));
    #end
    return values;
    #end
}
#end

#if LEFT_RUN == 2 || RIGHT_RUN == 2
fn halves_of(item: vec4u, part: u32) -> Stashed {
    return Stashed(vec4f(unpack2x16float(item[2 * part]), unpack2x16float(item[2 * part + 1])));
}
#end

#if LEFT_RUN == 4 || RIGHT_RUN == 4
// A byte in the mantissa of a float16 of 1024 costs less than a conversion. `signs` has the top bit
// of each byte that is signed.
fn bytes_of(word: u32, signs: u32, zero: vec4f) -> Stashed {
    let spread = vec2u(word ^ signs, (word ^ signs) >> 16);
    let pairs = (spread & vec2u(0xff)) | ((spread << vec2u(8)) & vec2u(0xff0000)) | vec2u(0x64006400);
    return Stashed(vec4f(unpack2x16float(pairs.x), unpack2x16float(pairs.y))) -
        Stashed(zero + f32(1024 + (signs & 0xff)));
}
#end

// What a thread fetches, in each step of K.
struct Share {
    job: Job,
    thread: u32,
    column: u32,
    left_zero: i32, // the zero points of 8-bit operands
    right_zeros: array<vec4f, RIGHT_RUN>,
    rows: array<Place, LEFT_FETCHES>,
}

fn share_of(job: Job, thread: u32) -> Share {
    var share: Share;
    share.job = job;
    share.thread = thread;
    share.column = clamped_column(job.column + thread % RIGHT_ITEMS * RIGHT_RUN * 4);
    #for i LEFT_FETCHES
    share.rows[${i}] = place_in_tile(job, min(left_row(thread, ${i}), LEFT_ROWS - 1));
    #end
    #if IS_INT8
    share.left_zero = left_zero(0, 0, 0);
    #for part RIGHT_RUN * !IS_SYMMETRIC
    share.right_zeros[${part}] = parameters(0, 0, share.column + ${4 * part});
    #end
    #end
    return share;
}

struct Fetched {
    k: u32,
    left: array<LeftItem, LEFT_FETCHES>,
    are_inside: array<bool, LEFT_FETCHES>,
    right: array<RightItem, RIGHT_FETCHES>,
}

fn fetch(share: Share, k: u32) -> Fetched {
    var next: Fetched;
    next.k = k;
    let offset = share.thread % LEFT_ITEMS * LEFT_RUN * 4;
    #if LEFT_IS_VEC4
    let step = place_of_k(clamped_k(share.job, k, offset, LEFT_RUN * 4));
    let is_within_k = HAS_TAIL == 0 || k + offset < share.job.end;
    #for i LEFT_FETCHES
    next.left[${i}] = fetch_left(share.rows[${i}], step);
    next.are_inside[${i}] = is_inside(share.rows[${i}], step) & is_within_k;
    #end
    #else
    #for i LEFT_FETCHES
    next.left[${i}] = fetch_lefts(share.rows[${i}], k + offset, share.job.end, share.left_zero);
    #end
    #end
    #for i RIGHT_FETCHES
    #if i * QUANT_BITS % 32 == 0
    next.right[${i}] =
        fetch_right(share.job.batch, share.column, right_k(share.job, k, right_row(share.thread, ${i})));
    #end
    #end
    return next;
}

fn decode_left(share: Share, item: LeftItem, is_kept: bool, part: u32) -> Stashed {
    #if !LEFT_IS_VEC4
    return Stashed(item);
    #elif IS_INT8
    let kept = select(LeftItem((u32(share.left_zero) & 0xff) * 0x01010101), item, is_kept);
    #if LEFT_RUN == 4
    return bytes_of(kept[part], 0x80808080 * LEFT_IS_SIGNED, vec4f(f32(share.left_zero)));
    #else
    return Stashed(left_decode(kept) - share.left_zero);
    #end
    #else
    var zeros: LeftItem;
    #if LEFT_RUN == 2
    return halves_of(select(zeros, item, is_kept), part);
    #else
    return Stashed(left_decode(select(zeros, item, is_kept)));
    #end
    #end
}

// Past the end of K the left tile has zeros, so here only an infinity would do harm.
fn decode_right(share: Share, item: RightItem, k: u32, part: u32) -> Stashed {
    #if QUANT_BITS
    return Stashed(dequantise(item, k));
    #elif RIGHT_RUN == 4
    return bytes_of(item[part], 0x80808080 * IS_SYMMETRIC, share.right_zeros[part]);
    #elif IS_INT8
    return Stashed(vec4f(right_decode(item)) - share.right_zeros[0]);
    #else
    var zeros: RightItem;
    let kept = select(zeros, item, HAS_TAIL == 0 || k < share.job.end);
    #if RIGHT_RUN == 2
    return halves_of(kept, part);
    #elif RIGHT_IS_VEC4
    return Stashed(right_decode(kept));
    #else
    return Stashed(kept);
    #end
    #end
}

fn stash(share: Share, next: Fetched) {
    let thread = share.thread;
    #for i LEFT_FETCHES
    if ${i + 1} * THREADS <= LEFT_ROWS * LEFT_ITEMS || left_row(thread, ${i}) < LEFT_ROWS {
        #for part LEFT_RUN
        stash_left(${i}, left_row(thread, ${i}), thread % LEFT_ITEMS * LEFT_RUN + ${part},
            decode_left(share, next.left[${i}], next.are_inside[${i}], ${part}));
        #end
    }
    #end
    #for i RIGHT_FETCHES
    if RIGHT_FETCHES * THREADS <= RIGHT_ROWS * RIGHT_ITEMS || right_row(thread, ${i}) < RIGHT_ROWS {
        #if QUANT_BITS
        let item = next.right[${i - i % (32 / QUANT_BITS)}];
        let k = right_row(thread, ${i});
        #else
        let item = next.right[${i}];
        let k = next.k + right_row(thread, ${i});
        #end
        #for part RIGHT_RUN
        stash_right(right_row(thread, ${i}), thread % RIGHT_ITEMS * RIGHT_RUN + ${part},
            decode_right(share, item, k, ${part}));
        #end
    }
    #end
}
