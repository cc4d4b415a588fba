
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = id.x + id.y * ${GRID_WIDTH}u;
    if group < u.groups {
        run(group, thread);
    }
}
