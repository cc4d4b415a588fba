// One pass of a merge sort. An item is a position in a row, and then the words of its key, the
// highest first. Items go by rising key, and then by position, so no two of a row are equal.

alias Item = vec${WORDS}u;

fn is_before(a: Item, b: Item) -> bool {
    #if WORDS == 3
    return select(a[1] < b[1], select(a[2] < b[2], a[0] < b[0], a[2] == b[2]), a[1] == b[1]);
    #else
    return select(a[1] < b[1], a[0] < b[0], a[1] == b[1]);
    #end
}

// Puts an item at its place in one of the new runs, unless that is past the end of what is kept.
fn keep(row: u32, run_number: u32, place: u32, item: Item) {
    if (place < u.run_items) {
        #if CONCLUDES
        let whole_row = u.first_row + row;
        output_store(0, whole_row, place, epilogue(0, whole_row, place, i32(item[0])));
        #else
        let at = row * u.row_words + u.destination + (run_number * u.run_items + place) * WORDS;
        #for word WORDS
        set_word(at + ${word}, item[${word}]);
        #end
        #end
    }
}

#if WAYS
// ---- Merging. A thread finds the place of one item, by a binary search in each of the runs.

fn item_at(row: u32, index: u32) -> Item {
    var item = Item();
    #for word WORDS
    item[${word}] = word_at(row * u.row_words + u.origin + index * WORDS + ${word});
    #end
    return item;
}

fn run(group: u32, thread: u32) {
    let row = (group * THREADS + thread) / u.items;
    let index = (group * THREADS + thread) % u.items;
    if (row >= u.rows) {
        return;
    }
    let own = item_at(row, index);
    let run_number = index / u.given_items / WAYS;
    let start = run_number * WAYS * u.given_items;
    #for way WAYS
    var low${way} = min(start + ${way} * u.given_items, u.items);
    let end${way} = min(low${way} + u.given_items, u.items);
    #end
    var disorder = 0u;
    #for way WAYS - 1
    let border${way} = min(end${way}, u.items - 1);
    disorder |= u32(is_before(item_at(row, border${way}), item_at(row, end${way} - 1)));
    #end
    if (disorder == 0) { // the runs already follow one another
        keep(row, run_number, index - start, own);
        return;
    }
    var place = 0u;
    // The searches go in step, so that their loads overlap.
    for (var stride = 1u << firstLeadingBit(u.given_items); stride > 0; stride /= 2) {
        #for way WAYS
        let rival${way} = item_at(row, min(low${way} + stride, u.items) - 1);
        #end
        #for way WAYS
        if (low${way} + stride <= end${way} && is_before(rival${way}, own)) {
            low${way} += stride;
            place += stride;
        }
        #end
    }
    keep(row, run_number, place, own);
}
#else
// ---- The first runs. A workgroup sorts CHUNK / u.span of them, with a bitonic network.

var<workgroup> slots: array<Item, CHUNK>;

// NaN lies above every number, and the two zeros are equal.
fn item_of(value: ${SCALAR}, position: u32) -> Item {
    #if WORDS == 3
    let halves = bitcast<vec2u>(value);
    var high = halves[1];
    var low = halves[0];
    #else
    var high = bitcast<u32>(value);
    var low = 0u;
    #end
    #if IS_FLOAT
    let magnitude = (high & 0x7fffffffu) | u32(low != 0);
    let flip = select(0u, ~0u, high >= 0x80000000u && magnitude != 0);
    let is_number = magnitude <= select(0x7f800000u, 0x7ff00000u, WORDS == 3);
    high = select(~0u, (high | 0x80000000u) ^ flip, is_number);
    low = select(0u, low ^ flip, is_number);
    #elif IS_SIGNED
    high ^= 0x80000000u;
    #end
    let reversal = select(0u, ~0u, WANTS_MOST == 1);
    #if WORDS == 3
    return Item(position, high ^ reversal, low ^ reversal);
    #else
    return Item(position, high ^ reversal);
    #end
}

fn run(group: u32, thread: u32) {
    for (var slot = thread; slot < CHUNK; slot += THREADS) {
        let segment = group * (CHUNK / u.span) + slot / u.span;
        let position = segment % u.runs * u.span + slot % u.span;
        var item = Item(~0u);
        if (segment / u.runs < u.rows && position < u.length) {
            item = item_of(prologue(0, u.first_row + segment / u.runs, position), position);
        }
        slots[slot] = item;
    }
    workgroupBarrier();
    for (var size = 2u; size <= u.span; size *= 2) {
        for (var gap = size / 2; gap > 0; gap /= 2) {
            let partner = select(gap, size - 1, 2 * gap == size);
            #for i CHUNK / THREADS / 2
            let low${i} = 2 * (thread + ${i} * THREADS) - ((thread + ${i} * THREADS) & (gap - 1));
            let first${i} = slots[low${i}];
            let second${i} = slots[low${i} ^ partner];
            #end
            #for i CHUNK / THREADS / 2
            if (is_before(second${i}, first${i})) {
                slots[low${i}] = second${i};
                slots[low${i} ^ partner] = first${i};
            }
            #end
            workgroupBarrier();
        }
    }
    for (var slot = thread; slot < CHUNK; slot += THREADS) {
        let segment = group * (CHUNK / u.span) + slot / u.span;
        if (slots[slot][0] != ~0u) {
            keep(segment / u.runs, segment % u.runs, slot % u.span, slots[slot]);
        }
    }
}
#end
