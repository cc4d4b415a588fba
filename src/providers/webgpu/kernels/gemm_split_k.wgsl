// Adds up the partial sums of a split-K GEMM, and applies the epilogue.

fn run(group: u32, thread: u32) {
    let item = group * THREADS + thread;
    if item >= u.count {
        return;
    }
    let column = item % u.items * LANES;
    let row = item / u.items % u.rows;
    let batch = item / u.items / u.rows;
    var sum = sums(batch * u.splits, row, column);
    for (var split = 1u; split < u.splits; split += 4) {
        // Four loads at a time, so that their waits overlap.
        #for i 4
        let split${i} = sums(batch * u.splits + min(split + ${i}, u.splits - 1), row, column);
        #end
        #for i 4
        sum = select(sum, sum + split${i}, split + ${i} < u.splits);
        #end
    }
    let place = batch * u.batch_columns + column;
    output_store(batch, row, place, epilogue(batch, row, place, sum));
}
