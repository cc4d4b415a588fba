// GEMV: a few rows times a weight matrix. A thread group computes four columns, and its members
// share out the UNITS into which K is cut. Neighbouring threads follow the weights' memory: across
// the columns for dense weights, and along K for block-quantised ones.
//
// A thread keeps a sum for each row and each of the SIDES matrices, and with IS_NORMED one more
// whose lanes are the rows' squares.
//
// With IS_GROUPED each row chooses its matrix. A row of the result may add up the products of TERMS
// rows, whose units then follow each other.

const SUMS = ROWS * SIDES + IS_NORMED;
const TERM_UNITS = UNITS / TERMS;

var<workgroup> sums: array<vec4f, THREADS * SUMS>;

#if QUANT_BITS
// A field is set into the mantissa of a float whose last place there is 1, which costs less than
// converting it. What comes back is its distance from the middle of the integers' range. The bits of
// 2^23 are a uniform, since one instruction can mask and set bits only if it has one literal.
fn centred_field(words: vec4u, shift: u32) -> vec4f {
    let place = shift % 16;
    let base = u.two_to_23 - (place << 23);
    let fields = (words >> vec4u(shift - place)) & vec4u(((1u << QUANT_BITS) - 1) << place);
    return bitcast<vec4f>(fields | vec4u(base)) -
        f32((1u << (23 - place)) + (1u << (QUANT_BITS - 1)));
}
#end

// Where a tensor has no raw form, its values stand in.
#for t 2 * !QUANT_BITS * !RIGHT_IS_VEC4
fn right${t}_decode(values: vec4f) -> vec4f {
    return values;
}
#end
#if !LEFT_IS_VEC4
fn left_decode(values: vec4f) -> vec4f {
    return values;
}
#end

#if IS_GROUPED
fn choice_of(row: u32) -> u32 {
    return min(u32(max(choices(0, 0, min(row, u.rows * TERMS - 1)), 0)), u.matrices - 1);
}
#end

fn row_after(row: u32, distance: u32) -> u32 {
    return select(min(row + distance, u.rows - 1), row, distance == 0);
}

fn finish(row: u32, column: u32, sum: vec4f, second: vec4f) {
    #if LANES == 1
    for (var lane = 0u; lane < 4 && column + lane < u.columns; lane++) {
        let place = column + lane;
        #if SIDES == 2
        output_store(0, row, place, epilogue(0, row, place, sum[lane], second[lane]));
        #else
        output_store(0, row, place, epilogue(0, row, place, sum[lane]));
        #end
    }
    #elif SIDES == 2
    output_store(0, row, column, epilogue(0, row, column, sum, second));
    #else
    output_store(0, row, column, epilogue(0, row, column, sum));
    #end
}

// Leaves a thread's sums in workgroup memory, for the rows from `start` on.
fn multiply(thread: u32, first_row: u32, start: u32, column4: u32) {
    #for n ROWS * SIDES + IS_NORMED
    var sum${n} = vec4f();
    #end
    for (var first = 0u; first < UNITS; first += UNROLLED * GROUP_SIZE) {
        #for i UNROLLED
        let wanted${i} = first + ${i} * GROUP_SIZE + thread / MEMBER_STEP % GROUP_SIZE;
        #if (UNITS - 1) / (UNROLLED * GROUP_SIZE) * UNROLLED + i < UNITS / GROUP_SIZE
        const is_new${i} = true;
        #else
        let is_new${i} = wanted${i} < UNITS;
        #end
        let number${i} = select(UNITS - 1, wanted${i}, is_new${i});
        #if TERMS > 1
        let row${i} = first_row * TERMS + number${i} / TERM_UNITS;
        let unit${i} = number${i} % TERM_UNITS;
        #else
        let row${i} = first_row;
        let unit${i} = number${i};
        #end
        #if IS_GROUPED
        let matrix${i} = choice_of(row${i} + start);
        #else
        let matrix${i} = 0u;
        #end
        #for s SIDES
        #if QUANT_BITS
        let own${i}_${s} = matrix${i} * ((u.columns + 3) / 4) + column4;
        let words${i}_${s} = quants${s}(own${i}_${s}, unit${i}, 0);
        let scale${i}_${s} = scales${s}_raw(scales${s}_at(own${i}_${s}, unit${i} / BLOCK_WORDS, 0));
        #if HAS_ZERO_POINTS
        let zero${i}_${s} =
            zero_points${s}_raw(zero_points${s}_at(own${i}_${s}, unit${i} / BLOCK_WORDS, 0));
        #end
        #else
        #for k 4
        #if RIGHT_IS_VEC4
        let weights${i}_${s}_${k} =
            right${s}_raw(right${s}_at(matrix${i}, unit${i} * 4 + ${k}, column4 * 4));
        #else
        let weights${i}_${s}_${k} = right${s}(matrix${i}, unit${i} * 4 + ${k}, column4 * 4);
        #end
        #end
        #end
        #end
        #for q UNIT / 4
        let k${i}_${q} = unit${i} * UNIT + ${4 * q};
        #for r ROWS
        #if LEFT_IS_VEC4
        let raw${i}_${r}_${q} = left_raw(left_at(0, row_after(row${i}, ${r}), k${i}_${q}));
        #else
        let raw${i}_${r}_${q} = left(0, row_after(row${i}, ${r}), k${i}_${q});
        #end
        #end
        #if IS_NORMED && GAINS_ARE_VEC4
        let gain${i}_${q} = gains_raw(gains_at(0, 0, k${i}_${q}));
        #end
        #end
        #end
        #if UNITS <= UNROLLED * GROUP_SIZE
        // To save registers, a compiler would put each load off until its use, and wait many times.
        workgroupBarrier();
        #end

        #for i UNROLLED
        #for q UNIT / 4
        #for r ROWS
        var x${i}_${r}_${q} = left_decode(raw${i}_${r}_${q});
        #if IS_NORMED
        sum${ROWS * SIDES}[${r}] += select(0f, dot(x${i}_${r}_${q}, x${i}_${r}_${q}), is_new${i});
        #if GAINS_ARE_VEC4
        x${i}_${r}_${q} *= gains_decode(gain${i}_${q});
        #else
        x${i}_${r}_${q} *= gains(0, 0, k${i}_${q});
        #end
        #end
        #end
        #end
        #for s SIDES
        {
            #for r ROWS
            var part${r} = vec4f();
            #end
            #for k UNIT
            #if QUANT_BITS
            #if HAS_FRACTIONAL_ZEROS
            // A compiler may add such a zero point to centred_field's 2^23 first, which would round it.
            let factors${k} =
                vec4f((words${i}_${s} >> vec4u(${k * QUANT_BITS})) & vec4u(2 * QUANT_MIDDLE - 1)) -
                zero_points${s}_decode(zero${i}_${s});
            #elif HAS_ZERO_POINTS
            let factors${k} = centred_field(words${i}_${s}, ${k * QUANT_BITS}) -
                (zero_points${s}_decode(zero${i}_${s}) - ${QUANT_MIDDLE});
            #else
            let factors${k} = centred_field(words${i}_${s}, ${k * QUANT_BITS});
            #end
            #else
            let factors${k} = right${s}_decode(weights${i}_${s}_${k});
            #end
            #for r ROWS
            part${r} += x${i}_${r}_${k / 4}[${k % 4}] * factors${k};
            #end
            #end
            #for r ROWS
            #if QUANT_BITS
            part${r} *= scales${s}_decode(scale${i}_${s});
            #end
            sum${r * SIDES + s} += select(vec4f(), part${r}, is_new${i});
            #end
        }
        #end
        #end
    }
    #for n ROWS * SIDES + IS_NORMED
    if start <= ${n / SIDES} {
        sums[thread + ${n} * THREADS] = sum${n};
    }
    #end
}

fn total_of(first: u32) -> vec4f {
    var total = sums[first];
    #for other LEFT - 1
    total += sums[first + ${other + 1} * MEMBER_STEP];
    #end
    return total;
}

fn run(group: u32, thread: u32) {
    let member = thread / MEMBER_STEP % GROUP_SIZE;
    #if HAS_MORE_ROWS
    let first_row = group / u.across * ROWS;
    let wanted = group % u.across * GROUPS + thread / GROUP_STEP % GROUPS;
    #else
    let first_row = 0u;
    let wanted = group * GROUPS + thread / GROUP_STEP % GROUPS;
    #end
    let column4 = min(wanted, (u.columns - 1) / 4);
    #if IS_GROUPED && ROWS > 1
    for (var row = 0u; row < ROWS; row++) {
        if row == 0 || choice_of(first_row + row) != choice_of(first_row + row - 1) {
            multiply(thread, first_row, row, column4);
        }
    }
    #else
    multiply(thread, first_row, 0, column4);
    #end

    // The members' sums meet in one or two rounds. The first leaves LEFT of each.
    let leader = thread - member * MEMBER_STEP;
    workgroupBarrier();
    #if GROUP_SIZE > LEFT
    for (var item = member; item < LEFT * SUMS; item += GROUP_SIZE) {
        let at = leader + item % LEFT * MEMBER_STEP + item / LEFT * THREADS;
        var total = sums[at];
        #for other GROUP_SIZE / LEFT - 1
        total += sums[at + ${(other + 1) * LEFT * MEMBER_STEP}];
        #end
        sums[at] = total;
    }
    workgroupBarrier();
    #end
    if member < ROWS && first_row + member < u.rows && wanted == column4 {
        let at = leader + member * SIDES * THREADS;
        #if IS_NORMED
        let squares = total_of(leader + ROWS * SIDES * THREADS)[member % ROWS];
        let factor = inverseSqrt(squares / f32(UNITS * UNIT) + u.epsilon);
        #else
        let factor = 1f;
        #end
        finish(first_row + member, column4 * 4,
            factor * total_of(at),
            factor * total_of(at + (SIDES - 1) * THREADS));
    }
}
