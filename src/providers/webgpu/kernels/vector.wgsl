// A few rows times a weight matrix. A team of threads computes four columns, and its members take
// the depth's units in turn. Neighbouring threads follow the weights' memory: across the columns
// for dense ones, and along the depth for codes.

const TEAMS = THREADS / TEAM;
#if IS_ACROSS
const MEMBER_STEP = TEAMS;
const TEAM_STEP = 1u;
#else
const MEMBER_STEP = 1u;
const TEAM_STEP = TEAM;
#end

var<workgroup> sums: array<vec4f, THREADS * ROWS>;

#if CODE_BITS
// A field is set into the mantissa of a float whose last place there is 1, which costs less than
// converting it. What comes back is its distance from the middle of the codes' range.
fn centred_field(words: vec4u, shift: u32) -> vec4f {
    let place = shift % 16;
    let base = (150 - place) << 23;
    let fields = (words >> vec4u(shift - place)) & vec4u(((1u << CODE_BITS) - 1) << place);
    return bitcast<vec4f>(fields | vec4u(base)) -
        f32((1u << (23 - place)) + (1u << (CODE_BITS - 1)));
}
#end

fn finish(row: u32, column: u32, sum: vec4f) {
    #if LANES == 1
    for (var lane = 0u; lane < 4 && column + lane < u.columns; lane++) {
        output_store(0, row, column + lane, epilogue(0, row, column + lane, sum[lane]));
    }
    #else
    output_store(0, row, column, epilogue(0, row, column, sum));
    #end
}

fn run(group: u32, thread: u32) {
    let member = thread / MEMBER_STEP % TEAM;
    let wanted = group % u.across * TEAMS + thread / TEAM_STEP % TEAMS;
    let quad = min(wanted, (u.columns - 1) / 4);
    let first_row = group / u.across * ROWS;
    #for r ROWS
    let row${r} = min(first_row + ${r}, u.rows - 1);
    var sum${r} = vec4f();
    #end

    for (var first = member; first < u.units; first += UNROLLED * TEAM) {
        #for i UNROLLED
        let unit${i} = min(first + ${i} * TEAM, u.units - 1);
        #if CODE_BITS
        let words${i} = codes(quad, unit${i}, 0);
        let scale${i} = scales(quad, unit${i} / BLOCK_WORDS, 0);
        #if HAS_ZERO_POINTS
        let zero${i} = zero_points(quad, unit${i} / BLOCK_WORDS, 0) - ${CODE_MIDDLE};
        #end
        #else
        #for k 4
        #if IS_ACROSS
        let weights${i}_${k} = right(0, unit${i} * 4 + ${k}, quad * 4);
        #else
        let weights${i}_${k} = right(0, min(quad * 4 + ${k}, u.columns - 1), unit${i} * 4);
        #end
        #end
        #end
        #for r ROWS
        #for q UNIT / 4
        let x${i}_${r}_${q} = left(0, row${r}, unit${i} * UNIT + ${4 * q});
        #end
        #end
        #end

        #for i UNROLLED
        {
            #for r ROWS
            var part${r} = vec4f();
            #end
            #for k UNIT
            #if CODE_BITS
            let factors${k} = centred_field(words${i}, ${k * CODE_BITS});
            #elif IS_ACROSS
            let factors${k} = weights${i}_${k};
            #else
            let factors${k} = vec4f(weights${i}_0[${k}], weights${i}_1[${k}], weights${i}_2[${k}],
                weights${i}_3[${k}]);
            #end
            #for r ROWS
            part${r} += x${i}_${r}_${k / 4}[${k % 4}] * factors${k};
            #end
            #end
            #for r ROWS
            #if CODE_BITS
            #for q UNIT / 4 * HAS_ZERO_POINTS
            part${r} -= zero${i} * dot(x${i}_${r}_${q}, vec4f(1));
            #end
            part${r} *= scale${i};
            #end
            sum${r} += select(vec4f(), part${r}, first + ${i} * TEAM < u.units);
            #end
        }
        #end
    }

    // The team's sums meet in one or two rounds, of at most 16 each.
    #for r ROWS
    sums[thread + ${r} * THREADS] = sum${r};
    #end
    workgroupBarrier();
    #if TEAM > 16
    const LEFT = 8u << u32(TEAM > 128);
    if member < LEFT {
        #for r ROWS
        for (var other = 1u; other < TEAM / LEFT; other++) {
            sum${r} += sums[thread + ${r} * THREADS + other * LEFT * MEMBER_STEP];
        }
        sums[thread + ${r} * THREADS] = sum${r};
        #end
    }
    workgroupBarrier();
    #else
    const LEFT = TEAM;
    #end
    if member < ROWS && first_row + member < u.rows && wanted == quad {
        var total = vec4f();
        for (var other = 0u; other < LEFT; other++) {
            total += sums[thread + member * (THREADS - MEMBER_STEP) + other * MEMBER_STEP];
        }
        finish(first_row + member, quad * 4, total);
    }
}
