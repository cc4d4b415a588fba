// A tree ensemble. A thread group has one row and SUMS of its targets. Each member walks a tree, and
// then the first adds up their leaves in order: classes with equal votes so get equal sums, as on the
// CPU. Neighbouring threads have different rows, and start down the same tree together.

#if GROUP_SIZE > 1
var<workgroup> reached: array<u32, THREADS>;
#end

fn combine(a: ${SCALAR}, b: ${SCALAR}) -> ${SCALAR} {
    return ${CLASS}_${COMBINE}(a, b);
}

// The first entry of the leaf that the row reaches.
fn descend(row: u32, tree: u32) -> u32 {
    var link = roots(0, 0, tree);
    while (link >= 0) {
        let branch = u32(link);
        let key = keys(0, row, u32(branches(0, branch, BRANCH_COLUMN)));
        link = branches(0, branch, BRANCH_LOW + u32(key > branches(0, branch, BRANCH_BOUND)));
    }
    return u32(-1 - link);
}

fn run(group: u32, thread: u32) {
    let item = group * GROUPS + thread / GROUP_STEP % GROUPS;
    let member = thread / MEMBER_STEP % GROUP_SIZE;
    let row = item % u.rows;
    let first = item / u.rows * SUMS;
    #for at SUMS
    var sum${at} = ${IDENTITY};
    #end
    for (var start = 0u; start < u.trees; start += GROUP_SIZE) {
        let count = select(0u, min(GROUP_SIZE, u.trees - start), item < u.items);
        #if GROUP_SIZE > 1
        workgroupBarrier();
        if (member < count) {
            reached[thread] = descend(row, start + member);
        }
        workgroupBarrier();
        #end
        for (var other = 0u; other < count && member == 0u; other++) {
            #if GROUP_SIZE > 1
            var entry = reached[thread + other * MEMBER_STEP];
            #else
            var entry = descend(row, start);
            #end
            for (var code = 0u; code % 2u == 0u; entry++) {
                code = u32(leaves(0, entry, LEAF_TARGET));
                let weight = bitcast<f32>(leaves(0, entry, LEAF_WEIGHT));
                #for at SUMS
                sum${at} = select(sum${at}, combine(sum${at}, weight), code / 2u == first + ${at}u);
                #end
            }
        }
    }
    #for at SUMS
    if (member == 0u && item < u.items && first + ${at}u < u.targets) {
        output_store(0, row, first + ${at}u, epilogue(0, row, first + ${at}u, sum${at}));
    }
    #end
}
