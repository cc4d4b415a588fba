// A tiled GEMM on matrix units. Both tiles lie row-major in `operands`, as float16, and the next ones
// are fetched into registers while these are multiplied. A subgroup has OWN_DOWN by OWN_ACROSS
// fragments of sums, over one of the SLICES of each step of K. Its rows of fragments alternate with
// those of the other subgroups, and so do its columns, CHUNK at a time.

const LEFT_PITCH = K_VEC4S * (1 + IS_PAIRED) + 2;
const RIGHT_PITCH = COLUMN_VEC4S + 2;
const RIGHT_START = LEFT_ROWS * LEFT_PITCH;

// A piece of the results is one row of each subgroup's fragments, in a strip of CHUNK columns.
const PIECE_ROWS = DOWN * UNIT_M;
const STRIP_VEC4S = ACROSS * CHUNK * UNIT_N / 4;
const SUM_PITCH = STRIP_VEC4S + 1;
const ROW_STEP = THREADS / STRIP_VEC4S;

#if !IS_PAIRED
alias Stashed = vec4<f16>;

fn stash_left(item: u32, row: u32, k4: u32, values: Stashed) {
    operands[row * LEFT_PITCH + k4] = values;
}

fn stash_right(k: u32, column4: u32, values: Stashed) {
    operands[RIGHT_START + k * RIGHT_PITCH + column4] = values;
}
#end

// Where a thread's result number `item` lies, among the rows of its tile.
fn row_in_tile(thread: u32, item: u32) -> u32 {
    return item / PIECE_ITEMS * PIECE_ROWS + thread / STRIP_VEC4S + item % PIECE_ITEMS * ROW_STEP;
}

fn run(group: u32, thread: u32, subgroup: u32) {
    let job = job_of(group);
    let share = share_of(job, thread);
    let slice = subgroup / (DOWN * ACROSS) % SLICES;
    let first_down = subgroup / ACROSS % DOWN * UNIT_M;
    let first_across = subgroup % ACROSS * (CHUNK * UNIT_N / 4);
    let left_read = first_down * LEFT_PITCH + slice * (K_VEC4S / SLICES);
    let right_read = RIGHT_START + slice * (TILE_K / SLICES) * RIGHT_PITCH + first_across;
    #for i OWN_DOWN * OWN_ACROSS
    var sum${i} = Sums();
    #end

    #if IS_PAIRED
    begin_scaling(thread);
    for (var is_first = true;; is_first = false) {
    #for i OWN_DOWN * OWN_ACROSS
    var low${i} = Sums();
    sum${i} = Sums();
    #end
    #end
    var next = fetch(share, job.start);
    var k = job.start;
    // With no branch inside the loop, a compiler does not move the loads down to their use.
    loop {
        stash(share, next);
        workgroupBarrier();
        k += TILE_K;
        next = fetch(share, k);
        #for tap TAPS
        #for step TILE_K / UNIT_K / SLICES
        {
            #for i OWN_DOWN
            let left_at${i} =
                left_read + (${i} * PIECE_ROWS + ${tap}) * LEFT_PITCH + ${step * UNIT_K / 4};
            let left${i} = load_left(left_at${i}, LEFT_PITCH);
            #if IS_PAIRED
            let left_low${i} = load_left(left_at${i} + K_VEC4S, LEFT_PITCH);
            #end
            #end
            #for j OWN_ACROSS
            let right_at${j} = right_read + ${tap * TILE_K + step * UNIT_K} * RIGHT_PITCH +
                ${j / CHUNK} * STRIP_VEC4S + ${j % CHUNK * UNIT_N / 4};
            let right${j} = load_right(right_at${j}, RIGHT_PITCH);
            #for i OWN_DOWN
            sum${j * OWN_DOWN + i} = multiply_add(left${i}, right${j}, sum${j * OWN_DOWN + i});
            #end
            #if IS_PAIRED
            let right_low${j} = load_right(right_at${j} + RIGHT_ROWS * RIGHT_PITCH, RIGHT_PITCH);
            #for i OWN_DOWN
            low${j * OWN_DOWN + i} = multiply_add(left${i}, right_low${j},
                multiply_add(left_low${i}, right${j}, low${j * OWN_DOWN + i}));
            #end
            #end
            #end
        }
        #end
        #end
        workgroupBarrier();
        continuing {
            break if k >= job.end;
        }
    }
    #if IS_PAIRED
        #for i OWN_DOWN * OWN_ACROSS
        sum${i} += low${i} * (1 / LOW_SCALE);
        #end
        if !is_first || !rescale(thread) {
            break;
        }
    }
    #end

    // No thread knows which sums of a fragment it holds, so they pass through workgroup memory. After
    // each strip the others' sums move up, so that the epilogue is compiled for only one.
    let own_sums = (slice * PIECE_ROWS + first_down) * SUM_PITCH + first_across;
    let has_results = THREADS <= PIECE_ROWS * STRIP_VEC4S || thread < PIECE_ROWS * STRIP_VEC4S;
    #if OWN_ACROSS > CHUNK
    for (var strip = 0u; strip < u.strips; strip++) {
    #else
    {
        const strip = 0u;
    #end
        let column4 = strip * STRIP_VEC4S + thread % STRIP_VEC4S;
        let column = job.column + column4 * 4;
        #for i OWN_DOWN
        #for j CHUNK
        store_sums(own_sums + ${j * UNIT_N / 4}, SUM_PITCH, sum${j * OWN_DOWN + i});
        #end
        workgroupBarrier();
        #for n PIECE_ITEMS
        let at${i}_${n} = row_in_tile(thread, ${n}) % PIECE_ROWS * SUM_PITCH + thread % STRIP_VEC4S;
        var total${i * PIECE_ITEMS + n} = sums[at${i}_${n}];
        #for other SLICES - 1
        total${i * PIECE_ITEMS + n} += sums[at${i}_${n} + ${other + 1} * PIECE_ROWS * SUM_PITCH];
        #end
        #end
        #if OWN_ACROSS > CHUNK || i < OWN_DOWN - 1
        workgroupBarrier();
        #end
        #end
        #if IS_PAIRED
        var doubts = 0u;
        var are_usual = !was_rescaled;
        #for n OWN_DOWN * PIECE_ITEMS
        are_usual &= is_usual(total${n});
        #end
        if are_usual {
            #for n OWN_DOWN * PIECE_ITEMS
            total${n} *= 1 / f32(1u << (LEFT_SHIFT + RIGHT_SHIFT));
            #end
        } else {
            for (var n = 0u; n < u.items; n++) {
                let row = row_in_tile(thread, n) % ROWS;
                let finished = unscaled(row, column4, total0);
                doubts |= u32(is_in_doubt(row, column4, total0)) << n;
                #for n OWN_DOWN * PIECE_ITEMS - 1
                total${n} = total${n + 1};
                #end
                total${OWN_DOWN * PIECE_ITEMS - 1} = finished;
            }
        }
        #end
        if has_results {
            #for n OWN_DOWN * PIECE_ITEMS
            let row${n} = job.row + row_in_tile(thread, ${n});
            let value${n} = finish(job, row${n}, column, total${n});
            #end
            #if LANES == 4
            if (row${OWN_DOWN * PIECE_ITEMS - 1} < job.row_end) & (column < u.columns) {
                #for n OWN_DOWN * PIECE_ITEMS
                put_inside(job, row${n}, column, value${n});
                #end
            } else
            #end
            {
                #for n OWN_DOWN * PIECE_ITEMS
                put(job, row${n}, column, value${n});
                #end
            }
            #if IS_PAIRED
            for (; doubts != 0; doubts &= doubts - 1) {
                let row = job.row + row_in_tile(thread, firstTrailingBit(doubts));
                put(job, row, column, finish(job, row, column, in_float32(share, row, column)));
            }
            #end
        }
        #for i OWN_DOWN * (OWN_ACROSS - CHUNK)
        sum${i} = sum${i + OWN_DOWN * CHUNK};
        #end
    }
}
