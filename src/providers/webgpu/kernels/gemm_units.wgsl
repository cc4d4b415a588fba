// A tiled GEMM on matrix units. Both tiles lie row-major in `operands`, as float16, and the next ones
// are fetched into registers while these are multiplied. A subgroup has OWN_DOWN by OWN_ACROSS
// fragments of sums. Its rows of fragments alternate with those of the other subgroups.

const LEFT_PITCH = K_VEC4S + 2;
const RIGHT_PITCH = COLUMN_VEC4S + 2;
const RIGHT_START = ROWS * LEFT_PITCH;
const SUM_PITCH = COLUMN_VEC4S + 1;
const BAND = DOWN * UNIT_M; // the rows that are finished together

fn run(group: u32, thread: u32, subgroup: u32) {
    let job = job_of(group);
    let first_down = subgroup / ACROSS % DOWN * UNIT_M;
    let first_across = subgroup % ACROSS * (OWN_ACROSS * UNIT_N / 4);
    let left_row = thread / K_VEC4S;
    let left_k4 = thread % K_VEC4S;
    let right_row = thread / COLUMN_VEC4S;
    let column4 = thread % COLUMN_VEC4S;
    let column = job.column + column4 * 4;
    #for i ROWS * TILE_K / 4 / THREADS
    let row${i} =
        place_of_row(job.batch, min(job.row + left_row + ${i} * LEFT_FETCH_ROWS, u.rows - 1));
    #end
    #for i OWN_DOWN * OWN_ACROSS
    var sum${i} = Sums();
    #end

    for (var k = job.start;; k += TILE_K) {
        #for i ROWS * TILE_K / 4 / THREADS
        let next_left${i} = fetch_left(row${i}, k + left_k4 * 4, job.end);
        #end
        #for i COLUMNS * TILE_K / 4 / THREADS
        #if !QUANT_BITS
        let next_right${i} =
            fetch_right(job.batch, column, k + right_row + ${i} * RIGHT_FETCH_ROWS, job.end);
        #elif i * QUANT_BITS % 32 == 0
        let next_right${i} = fetch_quantised(column, k + right_row * QUANT_ROWS + ${i}, job.end);
        #end
        #end
        if k > job.start {
            #for step TILE_K / UNIT_K
            {
                #for i OWN_DOWN
                let left${i} = load_left(
                    (first_down + ${i} * BAND) * LEFT_PITCH + ${step * UNIT_K / 4}, LEFT_PITCH);
                #end
                #for j OWN_ACROSS
                let right${j} = load_right(RIGHT_START + ${step * UNIT_K} * RIGHT_PITCH +
                    first_across + ${j * UNIT_N / 4}, RIGHT_PITCH);
                #for i OWN_DOWN
                sum${i * OWN_ACROSS + j} =
                    multiply_add(left${i}, right${j}, sum${i * OWN_ACROSS + j});
                #end
                #end
            }
            #end
        }
        if k >= job.end {
            break;
        }
        workgroupBarrier();
        #for i ROWS * TILE_K / 4 / THREADS
        operands[(left_row + ${i} * LEFT_FETCH_ROWS) * LEFT_PITCH + left_k4] =
            vec4<f16>(left_decode(next_left${i}));
        #end
        #for i COLUMNS * TILE_K / 4 / THREADS
        #if QUANT_BITS
        let k${i} = right_row * QUANT_ROWS + ${i};
        let values${i} = dequantise(next_right${i - i % (32 / QUANT_BITS)}, k${i});
        #else
        let k${i} = right_row + ${i} * RIGHT_FETCH_ROWS;
        let values${i} = right_decode(next_right${i});
        #end
        operands[RIGHT_START + k${i} * RIGHT_PITCH + column4] = vec4<f16>(values${i});
        #end
        workgroupBarrier();
    }

    // No thread knows which sums of a fragment it holds, so they pass through workgroup memory.
    for (var band = 0u; band < u.own_rows; band++) {
        workgroupBarrier();
        #for i OWN_DOWN
        if band == ${i} {
            #for j OWN_ACROSS
            store_sums(first_down * SUM_PITCH + first_across + ${j * UNIT_N / 4}, SUM_PITCH,
                sum${i * OWN_ACROSS + j});
            #end
        }
        #end
        workgroupBarrier();
        for (var row = right_row; row < BAND; row += FINISHED_ROWS * RIGHT_FETCH_ROWS) {
            let first = job.row + band * BAND + row;
            #for i FINISHED_ROWS
            let value${i} = finish(job.layer, first + ${i} * RIGHT_FETCH_ROWS, column,
                sums[(row + ${i} * RIGHT_FETCH_ROWS) * SUM_PITCH + column4]);
            #end
            #for i FINISHED_ROWS
            put(job.layer, first + ${i} * RIGHT_FETCH_ROWS, column, value${i});
            #end
        }
    }
}
