// Adds up the parts of a product whose depth was split among workgroups, and finishes it.

fn run(group: u32, thread: u32) {
    let item = group * THREADS + thread;
    if item >= u.count {
        return;
    }
    let column = item % u.items * LANES;
    let row = item / u.items % u.rows;
    let batch = item / u.items / u.rows;
    var sum = sums(batch * u.parts, row, column);
    for (var part = 1u; part < u.parts; part += 4) {
        // Four loads at a time, so that their waits overlap.
        #for i 4
        let part${i} = sums(batch * u.parts + min(part + ${i}, u.parts - 1), row, column);
        #end
        #for i 4
        sum = select(sum, sum + part${i}, part + ${i} < u.parts);
        #end
    }
    let place = batch * u.batch_columns + column;
    output_store(batch, row, place, epilogue(batch, row, place, sum));
}
