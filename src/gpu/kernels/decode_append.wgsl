// For a decode attention that APPENDS: the query, the new key and the new value, which its siblings
// compute. A key serves u.sharers neighbouring queries.

// They start at 0, NEW_KEY and NEW_VALUE, and so are computed side by side.
var<workgroup> fresh: array<vec4f, NEW_VALUE + VALUE_VEC4S>;

fn compute_fresh(row: u32, thread: u32) {
    let column = thread % NEW_KEY * 4;
    if (thread < HEAD_VEC4S) {
        fresh[thread] = query(row, 0, column);
    } else if (thread - NEW_KEY < HEAD_VEC4S) {
        fresh[thread] = new_key(row / u.sharers, 0, column);
    } else if (thread - NEW_VALUE < VALUE_VEC4S) {
        fresh[thread] = new_value(row / u.sharers, 0, column);
    }
}

// For one workgroup of each query. None reads from the cache what this writes.
fn store_fresh(row: u32, thread: u32) {
    let head = row / u.sharers;
    let column = thread % NEW_KEY * 4;
    if (head * u.sharers == row && thread - NEW_KEY < HEAD_VEC4S) {
        key_cache_store(head, 0, column, fresh[thread]);
    } else if (head * u.sharers == row && thread - NEW_VALUE < VALUE_VEC4S) {
        value_cache_store(head, 0, column, fresh[thread]);
    }
}
