// A stage of non-maximum suppression, over the places from u.start to u.end in the order of scores.
// With STRIKES, it marks the later boxes that those kept in this stage overlap.
//
// A class's part of the workspace starts with how many boxes were kept before and after the last
// stage. From u.sorted on come its sorted items, over whose start the kept boxes' numbers are written.

var<workgroup> rivals: array<vec4f, THREADS>;
var<workgroup> notice: u32;

// The first thread's value, which may then decide whether a barrier is reached.
fn agreed(thread: u32, value: u32) -> u32 {
    if (thread == 0) {
        notice = value;
    }
    return workgroupUniformLoad(&notice);
}

// Where a box's number lies. Its top bit says that the box is struck out.
fn number_at(row: u32, place: u32) -> u32 {
    return row * u.row_words + u.sorted + 2 * min(place, u.length - 1);
}

// The low corner and the high one. A box that is not finite overlaps nothing, like an empty one.
fn box_of(row: u32, number: u32) -> vec4f {
    let given = boxes((u.first_row + row) / u.classes, number & 0x7fffffffu, 0);
    var corners = vec4f();
    var largest = 0u;
    #for axis 2
    #if IS_CENTRED
    corners[${axis}] = given[${axis}] - given[${axis + 2}] * 0.5f;
    corners[${axis + 2}] = given[${axis}] + given[${axis + 2}] * 0.5f;
    #else
    corners[${axis}] = min(given[${axis}], given[${axis + 2}]);
    corners[${axis + 2}] = max(given[${axis}], given[${axis + 2}]);
    #end
    #end
    #for lane 4
    largest = max(largest, bitcast<u32>(given[${lane}]) & 0x7fffffffu);
    #end
    return select(vec4f(), corners, largest < 0x7f800000u);
}

fn area_of(a: vec4f) -> f32 {
    return (a[2] - a[0]) * (a[3] - a[1]);
}

// It is not above 0 if they do not meet.
fn shared_area(a: vec4f, b: vec4f) -> f32 {
    return max(min(a[2], b[2]) - max(a[0], b[0]), 0.0f) * (min(a[3], b[3]) - max(a[1], b[1]));
}

// A bit for each of 32 rivals, among those that are `wanted`: whether it overlaps `own` too much.
// The union is no smaller than `own`, which rules out most of them without a division.
fn clashes(own: vec4f, word: u32, wanted: u32) -> u32 {
    let threshold = f32(thresholds(0, 0, 0));
    let least_area = 0.99f * threshold * area_of(own);
    var suspects = 0u;
    for (var first = 0u; first < 32 && wanted != 0; first += 8) {
        #for i 8
        suspects |= u32(shared_area(own, rivals[32 * word + first + ${i}]) > least_area) << (first + ${i});
        #end
    }
    var found = 0u;
    for (var rest = suspects & wanted; rest != 0; rest &= rest - 1) {
        let rival = rivals[32 * word + firstTrailingBit(rest)];
        let area = shared_area(own, rival);
        let overlap = ${CLASS}_div(area, area_of(own) + area_of(rival) - area);
        found |= u32(area > 0 && ${CLASS}_less(threshold, overlap) != 0) << firstTrailingBit(rest);
    }
    return found;
}

// The bits of one word that stand for rivals below `end`.
fn bits_below(word: u32, end: u32) -> u32 {
    return select((1u << (end % 32)) - 1, select(0u, ~0u, word < end / 32), word != end / 32);
}

// Whether a box is still in the running after meeting the kept ones from `start` up to `end`.
fn survives(row: u32, thread: u32, own: vec4f, is_running: bool, start: u32, end: u32) -> bool {
    var is_alive = is_running;
    for (var first = start; first < end; first += THREADS) {
        rivals[thread] = box_of(row, word_at(number_at(row, min(first + thread, end - 1))));
        workgroupBarrier();
        for (var word = 0u; word < THREADS / 32 && is_alive; word++) {
            is_alive = clashes(own, word, bits_below(word, end - first)) == 0;
        }
        workgroupBarrier();
    }
    return is_alive;
}

#if STRIKES
fn run(group: u32, thread: u32) {
    let row = group / u.blocks;
    let place = u.end + group % u.blocks * THREADS + thread;
    let start = agreed(thread, word_at(row * u.row_words));
    let end = agreed(thread, word_at(row * u.row_words + 1));
    var number = 0x80000000u;
    if (place < u.length) {
        number = word_at(number_at(row, place));
    }
    let is_running = number < 0x80000000u;
    if (survives(row, thread, box_of(row, number), is_running, start, end) != is_running) {
        set_word(number_at(row, place), number | 0x80000000u);
    }
}
#else
var<workgroup> kept_bits: array<atomic<u32>, THREADS / 32>;

// Settles a block of boxes among themselves, and leaves the result in kept_bits too. A box is kept
// unless a kept one before it overlaps it. Applying that rule to all at once, until nothing
// changes, gives the greedy result.
fn is_kept_in_block(thread: u32, own: vec4f, is_alive: bool) -> bool {
    rivals[thread] = own;
    if (thread < THREADS / 32) {
        atomicStore(&kept_bits[thread], 0u);
    }
    workgroupBarrier();
    atomicOr(&kept_bits[thread / 32], u32(is_alive) << (thread % 32));
    workgroupBarrier();
    var beaters = array<u32, THREADS / 32>();
    for (var word = 0u; word <= thread / 32 && is_alive; word++) {
        beaters[word] = clashes(own, word, atomicLoad(&kept_bits[word]) & bits_below(word, thread));
    }
    var is_kept = is_alive;
    for (var changes = 1u; changes != 0;) {
        var beaten = 0u;
        #for word THREADS / 32
        let old${word} = atomicLoad(&kept_bits[${word}]);
        beaten |= old${word} & beaters[${word}];
        #end
        workgroupBarrier();
        if (is_alive && is_kept != (beaten == 0)) {
            is_kept = !is_kept;
            atomicXor(&kept_bits[thread / 32], 1u << (thread % 32));
        }
        workgroupBarrier();
        var changed = 0u;
        #for word THREADS / 32
        changed |= old${word} ^ atomicLoad(&kept_bits[${word}]);
        #end
        changes = agreed(thread, changed);
    }
    return is_kept;
}

fn kept_below(end: u32) -> u32 {
    var count = 0u;
    for (var word = 0u; word < THREADS / 32; word++) {
        count += countOneBits(atomicLoad(&kept_bits[word]) & bits_below(word, end));
    }
    return count;
}

fn run(row: u32, thread: u32) {
    let whole_row = u.first_row + row;
    let most = min(u32(max(i32(allowed(0, 0, 0)), 0)), u.room);
    let before = agreed(thread, select(word_at(row * u.row_words + 1), 0u, u.start == 0));
    var count = before;
    for (var first = u.start; first < u.end; first += THREADS) {
        let number = word_at(number_at(row, first + thread));
        let score = f32(scores(0, whole_row, number & 0x7fffffffu));
        let passes = HAS_SCORE_THRESHOLD == 0 || ${CLASS}_less(f32(thresholds(0, 0, 1)), score) != 0;
        if (agreed(thread, u32(count >= most || !passes)) != 0) {
            break;
        }
        let own = box_of(row, number);
        let is_running = passes && first + thread < u.end && number < 0x80000000u;
        let is_kept = is_kept_in_block(thread, own, survives(row, thread, own, is_running, before, count));
        storageBarrier();
        if (is_kept) {
            set_word(number_at(row, count + kept_below(thread)), number);
        }
        count = agreed(thread, min(count + kept_below(THREADS), most));
        storageBarrier();
    }
    storageBarrier();
    if (thread == 0) {
        set_word(row * u.row_words, before);
        set_word(row * u.row_words + 1, count);
    }
    for (var at = thread; at <= u.room && u.end == u.length; at += THREADS) {
        let number = select(0u, word_at(number_at(row, at - 1)), at <= count);
        output_store(0, whole_row, at, epilogue(0, whole_row, at, i32(select(number, count, at == 0))));
    }
}
#end
