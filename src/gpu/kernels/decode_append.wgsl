// For a decode attention that APPENDS: the query, the new key and the new value, which its siblings
// compute. A key serves u.sharers neighbouring queries.

// They start at 0, NEW_KEY and NEW_VALUE, each in a warp of its own.
var<workgroup> fresh: array<vec4f, NEW_VALUE + VALUE_VEC4S>;

// Every workgroup computes all three. One of those that have a key writes it to the cache, from
// where none reads it.
fn compute_fresh(row: u32, thread: u32, is_first: bool) {
    let head = row / u.sharers;
    let stores = is_first && head * u.sharers == row;
    let column = thread % NEW_KEY * 4;
    if (thread < HEAD_VEC4S) {
        fresh[thread] = query(row, 0, column);
    } else if (thread - NEW_KEY < HEAD_VEC4S) {
        fresh[thread] = new_key(head, 0, column);
        if (stores) {
            key_cache_store(head, 0, column, fresh[thread]);
        }
    } else if (thread - NEW_VALUE < VALUE_VEC4S) {
        fresh[thread] = new_value(head, 0, column);
        if (stores) {
            value_cache_store(head, 0, column, fresh[thread]);
        }
    }
    workgroupBarrier();
}

fn fresh_score() -> f32 {
    var score = vec4f(0.0f);
    for (var at = 0u; at < HEAD_VEC4S; at++) {
        #for lane 4
        score[${lane}] += fresh[at][${lane}] * fresh[NEW_KEY + at][${lane}];
        #end
    }
    return (score[0] + score[1] + score[2] + score[3]) * u.scale;
}
