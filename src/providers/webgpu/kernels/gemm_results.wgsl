// How a tiled GEMM finishes its results. That is in two steps, `finish` and `put`, so that the
// epilogue's loads for several results can be under way together.

// Sums of 8-bit operands are scaled, or else are integers again.
#if !IS_INT8
alias Product = Vec4;
#elif IS_SCALED
alias Product = vec4f;
#else
alias Product = vec4i;
#end

fn product_of(column: u32, sum: Vec4) -> Product {
    #if IS_SCALED
    return Product(sum) * parameters(0, 1, min(column, u.right_columns - 4));
    #else
    return Product(sum);
    #end
}

#if IS_SPLIT || LANES == 1
fn finish(job: Job, row: u32, column: u32, sum: Vec4) -> Product {
    return product_of(column, sum);
}
#else
fn finish(job: Job, row: u32, column: u32, sum: Vec4) -> output_Value {
    let place = job.layer * u.batch_columns + min(column, u.columns - 4);
    return epilogue(job.layer, min(row, job.row_end - 1), place, product_of(column, sum));
}
#end

#if LANES == 1
fn put(job: Job, row: u32, column: u32, sum: Product) {
    for (var lane = 0u; lane < 4 && column + lane < u.columns && row < job.row_end; lane++) {
        let place = job.layer * u.batch_columns + column + lane;
        output_store(job.layer, row, place, epilogue(job.layer, row, place, sum[lane]));
    }
}
#else
// A kernel calls this if all the rows of a thread are inside, and else `put`. That also keeps a compiler
// from moving each result's loads into its own branch, where they would wait for each other.
fn put_inside(job: Job, row: u32, column: u32, value: output_Value) {
    output_store(job.layer, row, job.layer * u.batch_columns * ${!IS_SPLIT} + column, value);
}

fn put(job: Job, row: u32, column: u32, value: output_Value) {
    if (row < job.row_end) & (column < u.columns) {
        put_inside(job, row, column, value);
    }
}
#end
