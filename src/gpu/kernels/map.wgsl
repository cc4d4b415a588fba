// Element-wise expressions, each walked in the order of its output's memory.

#for i SIBLINGS
fn run${i}(group: u32, thread: u32) {
    let position = (group * THREADS + thread) * LANES${i};
    if (position < u.count${i}) {
        output${i}_store(0, 0, position, value${i}(0, 0, position));
    }
}
#end

fn run(group: u32, thread: u32) {
    #for i SIBLINGS - 1
    if (group >= u.first_group${SIBLINGS - 1 - i}) {
        run${SIBLINGS - 1 - i}(group - u.first_group${SIBLINGS - 1 - i}, thread);
        return;
    }
    #end
    run0(group, thread);
}
