// GEMV: a few rows times a weight matrix. A thread group computes four columns, and its members
// share out the units into which K is cut. Neighbouring threads follow the weights' memory: across
// the columns for dense weights, and along K for block-quantised ones.
//
// A thread keeps SUMS sums. With several rows there is one for each row. With a single row there is
// one for each of the SIDES matrices, and with IS_NORMED one more for the row's squares.

const SUMS = ROWS * SIDES + IS_NORMED;

var<workgroup> sums: array<vec4f, THREADS * SUMS>;

#if QUANT_BITS
// A field is set into the mantissa of a float whose last place there is 1, which costs less than
// converting it. What comes back is its distance from the middle of the integers' range.
fn centred_field(words: vec4u, shift: u32) -> vec4f {
    let place = shift % 16;
    let base = (150 - place) << 23;
    let fields = (words >> vec4u(shift - place)) & vec4u(((1u << QUANT_BITS) - 1) << place);
    return bitcast<vec4f>(fields | vec4u(base)) -
        f32((1u << (23 - place)) + (1u << (QUANT_BITS - 1)));
}
#end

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

// The members' sums meet in one or two rounds, of at most 16 each.
#if GROUP_SIZE > 16
const LEFT = 8u << u32(GROUP_SIZE > 128);
#else
const LEFT = GROUP_SIZE;
#end

fn total_of(first: u32, count: u32, step: u32) -> vec4f {
    var total = vec4f();
    for (var other = 0u; other < count; other++) {
        total += sums[first + other * step * MEMBER_STEP];
    }
    return total;
}

fn run(group: u32, thread: u32) {
    let member = thread / MEMBER_STEP % GROUP_SIZE;
    let wanted = group % u.across * GROUPS + thread / GROUP_STEP % GROUPS;
    let column4 = min(wanted, (u.columns - 1) / 4);
    let first_row = group / u.across * ROWS;
    #for n ROWS * SIDES + IS_NORMED
    var sum${n} = vec4f();
    #end

    for (var first = member; first < u.units; first += UNROLLED * GROUP_SIZE) {
        #for i UNROLLED
        let unit${i} = min(first + ${i} * GROUP_SIZE, u.units - 1);
        #for s SIDES
        #if QUANT_BITS
        let words${i}_${s} = quants${s}(column4, unit${i}, 0);
        let scale${i}_${s} = scales${s}(column4, unit${i} / BLOCK_WORDS, 0);
        #if HAS_ZERO_POINTS
        let zero${i}_${s} = zero_points${s}(column4, unit${i} / BLOCK_WORDS, 0) - ${QUANT_MIDDLE};
        #end
        #else
        #for k 4
        let weights${i}_${s}_${k} = right${s}(0, unit${i} * 4 + ${k}, column4 * 4);
        #end
        #end
        #end
        #for q UNIT / 4
        #for r ROWS
        let given${i}_${r}_${q} =
            left(0, min(first_row + ${r}, u.rows - 1), unit${i} * UNIT + ${4 * q});
        #if IS_NORMED
        let x${i}_${r}_${q} = given${i}_${r}_${q} * gains(0, 0, unit${i} * UNIT + ${4 * q});
        #else
        let x${i}_${r}_${q} = given${i}_${r}_${q};
        #end
        #end
        #end
        #end

        #for i UNROLLED
        let is_new${i} = first + ${i} * GROUP_SIZE < u.units;
        #for q UNIT / 4 * IS_NORMED
        sum${SIDES}.x += select(0f, dot(given${i}_0_${q}, given${i}_0_${q}), is_new${i});
        #end
        #for s SIDES
        {
            #for r ROWS
            var part${r} = vec4f();
            #end
            #for k UNIT
            #if QUANT_BITS
            #if HAS_ZERO_POINTS
            let factors${k} = centred_field(words${i}_${s}, ${k * QUANT_BITS}) - zero${i}_${s};
            #else
            let factors${k} = centred_field(words${i}_${s}, ${k * QUANT_BITS});
            #end
            #else
            let factors${k} = weights${i}_${s}_${k};
            #end
            #for r ROWS
            part${r} += x${i}_${r}_${k / 4}[${k % 4}] * factors${k};
            #end
            #end
            #for r ROWS
            #if QUANT_BITS
            part${r} *= scale${i}_${s};
            #end
            sum${r + s} += select(vec4f(), part${r}, is_new${i});
            #end
        }
        #end
        #end
    }

    #for n ROWS * SIDES + IS_NORMED
    sums[thread + ${n} * THREADS] = sum${n};
    #end
    workgroupBarrier();
    #if GROUP_SIZE > 16
    if member < LEFT * SUMS {
        let at = thread + member / LEFT * (THREADS - LEFT * MEMBER_STEP);
        sums[at] = total_of(at, GROUP_SIZE / LEFT, LEFT);
    }
    workgroupBarrier();
    #end
    if member < ROWS && first_row + member < u.rows && wanted == column4 {
        let at = thread + member * (THREADS - MEMBER_STEP);
        #if IS_NORMED
        let squares = total_of(at + SIDES * THREADS, LEFT, 1).x;
        let factor = inverseSqrt(squares / f32(u.units * UNIT) + u.epsilon);
        #else
        let factor = 1f;
        #end
        finish(first_row + member, column4 * 4, factor * total_of(at, LEFT, 1),
            factor * total_of(at + (SIDES - 1) * THREADS, LEFT, 1));
    }
}
