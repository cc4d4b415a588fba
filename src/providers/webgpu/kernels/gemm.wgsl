// A tiled GEMM. Both tiles lie in workgroup memory as they do in the buffers, so that a vec4 is moved
// whole. The next tiles are fetched into registers while these are multiplied.

const THREADS_DOWN = ROWS / OWN_ROWS;
const THREADS_ACROSS = COLUMN_VEC4S / OWN_VEC4S;
const LEFT_VEC4S = ROWS * PITCH;

var<workgroup> tiles: array<Vec4, SHARED_VEC4S>;

alias Stashed = Vec4;

fn stash_left(item: u32, row: u32, k4: u32, values: Vec4) {
    tiles[row * PITCH + k4] = values;
}

fn stash_right(k: u32, column4: u32, values: Vec4) {
    tiles[LEFT_VEC4S + k * COLUMN_VEC4S + column4] = values;
}

fn run(group: u32, thread: u32) {
    let job = job_of(group);

    // Neighbouring threads form 2 x 2 squares, so that each read of either tile is shared by two.
    const PAIR = min(THREADS_DOWN, 2);
    let slice = thread / (THREADS_DOWN * THREADS_ACROSS);
    let across = thread / PAIR % THREADS_ACROSS;
    let down = thread % PAIR + thread / (PAIR * THREADS_ACROSS) * PAIR % THREADS_DOWN;
    let left_read = down * PITCH + slice * (K_VEC4S / SLICES);
    let right_read = LEFT_VEC4S + slice * (TILE_K / SLICES) * COLUMN_VEC4S + across;

    #for i OWN_ROWS
    #for j OWN_VEC4S
    var sum${i}_${j} = Vec4(0);
    #end
    #end

    let share = share_of(job, thread);
    var next = fetch(share, job.start);
    var k = job.start;
    // With no branch inside the loop, a compiler does not move the loads down to their use.
    loop {
        stash(share, next);
        workgroupBarrier();
        k += TILE_K;
        next = fetch(share, k);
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
        workgroupBarrier();
        continuing {
            break if k >= job.end;
        }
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
        let row = job.row + down + done * THREADS_DOWN;
        #for i FINISHED_ROWS
        #for j OWN_VEC4S
        let value${i}_${j} = finish(job, row + ${i} * THREADS_DOWN,
            job.column + (across + ${j} * THREADS_ACROSS) * 4, sum${i}_${j});
        #end
        #end
        #if LANES == 4
        if (job.row + ROWS <= job.row_end) & (job.column + COLUMNS <= u.columns) {
            #for i FINISHED_ROWS
            #for j OWN_VEC4S
            put_inside(job, row + ${i} * THREADS_DOWN, job.column + (across + ${j} * THREADS_ACROSS) * 4,
                value${i}_${j});
            #end
            #end
        } else
        #end
        {
            #for i FINISHED_ROWS
            #for j OWN_VEC4S
            put(job, row + ${i} * THREADS_DOWN, job.column + (across + ${j} * THREADS_ACROSS) * 4,
                value${i}_${j});
            #end
            #end
        }
        #for i OWN_ROWS - FINISHED_ROWS
        #for j OWN_VEC4S
        sum${i}_${j} = sum${i + FINISHED_ROWS}_${j};
        #end
        #end
    }
    #else
    // The slices' sums meet in workgroup memory, and all threads share out the results.
    const RESULTS = ROWS * COLUMN_VEC4S;
    let row = job.row + thread / COLUMN_VEC4S;
    let column = job.column + thread % COLUMN_VEC4S * 4;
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
        let value${i} = finish(job, row + ${i} * (THREADS / COLUMN_VEC4S), column, total${i});
        #end
        #for i (ROWS * COLUMNS / 4 + THREADS - 1) / THREADS
        put(job, row + ${i} * (THREADS / COLUMN_VEC4S), column, value${i});
        #end
    }
    #end
}
