// A tiled GEMM. Both tiles lie in workgroup memory as they do in the buffers, so that a vec4 is moved
// whole. The next tiles are fetched into registers while these are multiplied.

const THREADS_DOWN = ROWS / OWN_ROWS;
const THREADS_ACROSS = COLUMN_VEC4S / OWN_VEC4S;
const LEFT_VEC4S = ROWS * PITCH;

var<workgroup> tiles: array<Vec4, SHARED_VEC4S>;

fn run(group: u32, thread: u32) {
    let job = job_of(group);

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
    let right_column = job.column + thread % COLUMN_VEC4S * 4;
    #for i (ROWS * TILE_K / 4 + THREADS - 1) / THREADS
    let row${i} = place_of_row(job.batch,
        min(job.row + (left_row + ${i} * LEFT_FETCH_ROWS) % ROWS, u.rows - 1));
    #end
    #for i OWN_ROWS
    #for j OWN_VEC4S
    var sum${i}_${j} = Vec4(0);
    #end
    #end

    for (var k = job.start;; k += TILE_K) {
        #for i (ROWS * TILE_K / 4 + THREADS - 1) / THREADS
        let next_left${i} = fetch_left(row${i}, k + left_k4 * 4, job.end);
        #end
        #if QUANT_BITS
        let next_quantised = fetch_quantised(right_column, k + right_row * QUANT_ROWS, job.end);
        #else
        #for i (COLUMNS * TILE_K / 4 + THREADS - 1) / THREADS
        let next_right${i} =
            fetch_right(job.batch, right_column, k + right_row + ${i} * RIGHT_FETCH_ROWS, job.end);
        #end
        #end
        if k > job.start {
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
        if k >= job.end {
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
        let row = job.row + down + done * THREADS_DOWN;
        #for i FINISHED_ROWS
        #for j OWN_VEC4S
        let value${i}_${j} = finish(job.layer, row + ${i} * THREADS_DOWN,
            job.column + (across + ${j} * THREADS_ACROSS) * 4, sum${i}_${j});
        #end
        #end
        #for i FINISHED_ROWS
        #for j OWN_VEC4S
        put(job.layer, row + ${i} * THREADS_DOWN, job.column + (across + ${j} * THREADS_ACROSS) * 4,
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
            finish(job.layer, job.row + right_row + ${i} * RIGHT_FETCH_ROWS, right_column, total${i});
        #end
        #for i (ROWS * COLUMNS / 4 + THREADS - 1) / THREADS
        put(job.layer, job.row + right_row + ${i} * RIGHT_FETCH_ROWS, right_column, value${i});
        #end
    }
    #end
}
