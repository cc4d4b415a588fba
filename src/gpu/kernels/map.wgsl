// An element-wise expression, walked in the order of the output's memory.

fn run(group: u32, thread: u32) {
    let position = (group * THREADS + thread) * LANES;
    if (position < u.count) {
        output_store(0, 0, position, epilogue(0, 0, position));
    }
}
