// A running reduction. Each thread of a row totals its share, learns the total of the shares before
// it, and walks its share again. With IS_SPLIT, a row has several workgroups, and a launch before
// the one that CONCLUDES leaves the total of each.

fn combine(a: ${SCALAR}, b: ${SCALAR}) -> ${SCALAR} {
    return ${CLASS}_${COMBINE}(a, b);
}

#if GROUP_SIZE > 1
var<workgroup> totals: array<${SCALAR}, THREADS>;
var<workgroup> sixteens: array<${SCALAR}, THREADS / 16>;

// Each thread gives a value, and gets the total of those that the threads below `end` gave.
fn total_below(thread: u32, value: ${SCALAR}, end: u32) -> ${SCALAR} {
    totals[thread] = value;
    workgroupBarrier();
    if (thread < THREADS / 16) {
        var sixteen = ${IDENTITY};
        for (var at = 0u; at < 16; at++) {
            sixteen = combine(sixteen, totals[16 * thread + at]);
        }
        sixteens[thread] = sixteen;
    }
    workgroupBarrier();
    var total = ${IDENTITY};
    for (var at = 0u; at < end / 16; at++) {
        total = combine(total, sixteens[at]);
    }
    for (var at = end / 16 * 16; at < end; at++) {
        total = combine(total, totals[at]);
    }
    workgroupBarrier();
    return total;
}
#end

fn run(group: u32, thread: u32) {
    let part = group % u.parts;
    let row = group / u.parts * (THREADS / GROUP_SIZE) + thread / GROUP_SIZE;
    let start = (part * GROUP_SIZE + thread % GROUP_SIZE) * u.share;
    let end = select(0u, min(start + u.share, u.length), row < u.rows);
    var running = ${IDENTITY};
    #if GROUP_SIZE > 1
    for (var position = start; position < end; position++) {
        running = combine(running, prologue(0, row, position));
    }
    running = total_below(thread, running, select(THREADS, thread, CONCLUDES == 1));
    #end
    #if CONCLUDES
    #if IS_SPLIT
    var earlier = ${IDENTITY};
    for (var other = thread; other < part; other += THREADS) {
        earlier = combine(earlier, part_totals(0, row, other));
    }
    running = combine(total_below(thread, earlier, THREADS), running);
    #end
    for (var position = start; position < end; position++) {
        running = combine(running, prologue(0, row, position));
        output_store(0, row, position, epilogue(0, row, position, running));
    }
    #else
    if (thread == 0) {
        output_store(0, row, part, running);
    }
    #end
}
