// Top-k. An element's place in the result is the number of elements that sort before it. Its thread
// counts them, and stops once there are k.

// The order of a sort, in which NaN lies above every number.
fn is_below(a: ${SCALAR}, b: ${SCALAR}) -> bool {
    return ${CLASS}_less(a, b) != 0 || ${CLASS}_is_nan(a) < ${CLASS}_is_nan(b);
}

fn run(group: u32, thread: u32) {
    let row = (group * THREADS + thread) / u.length;
    let position = (group * THREADS + thread) % u.length;
    if (row >= u.rows) {
        return;
    }
    let own = prologue(0, row, position);
    var place = 0u;
    for (var rival = 0u; rival < u.length && place < u.kept; rival++) {
        let other = prologue(0, row, rival);
        #if WANTS_MOST
        place += u32(select(is_below(own, other), !is_below(other, own), rival < position));
        #else
        place += u32(select(is_below(other, own), !is_below(own, other), rival < position));
        #end
    }
    if (place < u.kept) {
        output_store(0, row, place, epilogue(0, row, place, i32(position)));
    }
}
