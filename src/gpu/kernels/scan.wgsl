// A running reduction. Each thread of a row's thread group totals its share, learns the total of
// the shares before it, and walks its share again.

#if GROUP_SIZE > 1
var<workgroup> totals: array<${SCALAR}, THREADS>;
#end

fn combine(a: ${SCALAR}, b: ${SCALAR}) -> ${SCALAR} {
    return ${CLASS}_${COMBINE}(a, b);
}

fn run(group: u32, thread: u32) {
    let row = (group * (THREADS / GROUP_SIZE)) + thread / GROUP_SIZE;
    let start = thread % GROUP_SIZE * u.share;
    let end = select(0u, min(start + u.share, u.length), row < u.rows);
    var running = ${IDENTITY};
    #if GROUP_SIZE > 1
    for (var position = start; position < end; position++) {
        running = combine(running, prologue(0, row, position));
    }
    totals[thread] = running;
    workgroupBarrier();
    running = ${IDENTITY};
    for (var before = 0u; before < thread; before++) {
        running = combine(running, totals[before]);
    }
    #end
    for (var position = start; position < end; position++) {
        running = combine(running, prologue(0, row, position));
        output_store(0, row, position, epilogue(0, row, position, running));
    }
}
