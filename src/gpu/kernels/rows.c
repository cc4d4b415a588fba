// The kernels that work along rows: reductions, softmax and normalisation.
#include "gpu/kernels/kernels.h"

enum {
    KEPT_ITEMS = 4, // that a thread holds in registers between its two passes
    LEAST_THREADS = 64,
    ROWS_SIDE_BY_SIDE = 32, // where memory runs across the rows
    ITEMS_PER_PART = 16,    // for each thread, below which splitting a row does not pay
    MAX_PARTS = 256,
    FEW_ROWS = 32,
    FULL_CORE = 2048, // threads
    GROUPS_PER_CORE = 4
};

// Y counts the rows, and Z the positions in one.
typedef struct Division {
    Walk walk;
    int64_t rows;
    int64_t length;
    bool is_across; // neighbouring threads take neighbouring rows
    int group_size; // the threads of one workgroup that share a row
    int threads;
    bool is_general; // its kernel key does not depend on its length
    int64_t parts;   // the workgroups that share a row
} Division;

static Type row_type(const Kernel *kernel) {
    return kernel->prologue.steps[kernel->prologue.step_count - 1].type;
}

static bool finds_position(const Kernel *kernel) {
    Reduction reduction = kernel->attributes.rows.reduction;
    return kernel->primitive == PRIM_REDUCE &&
           (reduction == REDUCE_ARG_MIN || reduction == REDUCE_ARG_MAX);
}

// The axis, other than the rows' own, along which a take reads long runs of its table; or -1.
static int taken_axis(const Expression *prologue, Axes axes) {
    for (const Step *step = prologue->steps; step < prologue->steps + prologue->step_count;
         step++) {
        for (int axis = 0; axis < prologue->domain.rank && step->kind == STEP_TAKE; axis++) {
            if (prologue->operands[step->operand].view.strides[axis] == 1 &&
                prologue->domain.dims[axis] >= ROWS_SIDE_BY_SIDE && !(axes & axis_bit(axis))) {
                return axis;
            }
        }
    }
    return -1;
}

static Division find_rows(const Kernel *kernel) {
    const Shape *domain = &kernel->prologue.domain;
    Axes axes = kernel->attributes.rows.axes;
    View leading = leading_view(&kernel->prologue);
    View dense = view_dense(domain);
    Division division = {.walk.lanes = 1, .parts = 1};
    int taken = taken_axis(&kernel->prologue, axes);
    walk_add_ordered(&division.walk, Y, &leading,
                     ~axes & (taken < 0 ? ~(Axes)0 : ~axis_bit(taken)));
    if (taken >= 0) {
        walk_add(&division.walk, Y, taken);
        division.is_across = true;
    }
    walk_add_ordered(&division.walk, Z, finds_position(kernel) ? &dense : &leading, axes);
    division.rows = walk_extent(&division.walk, Y, domain);
    division.length = walk_extent(&division.walk, Z, domain);
    for (int axis = 0; axis < domain->rank; axis++) {
        division.is_across |= leading.strides[axis] == 1 && !(axes & axis_bit(axis));
    }
    return division;
}

static int group_size_for(int64_t items, int64_t most) {
    int group_size = 1;
    while (group_size < most && (int64_t)group_size * KEPT_ITEMS < items) {
        group_size *= 2;
    }
    return group_size;
}

Walk rows_walk(const Kernel *kernel) {
    return find_rows(kernel).walk;
}

static bool has_take(const Expression *expression) {
    bool has_one = false;
    for (int at = 0; at < expression->step_count; at++) {
        has_one |= expression->steps[at].kind == STEP_TAKE;
    }
    return has_one;
}

static Division divide_rows(const Hardware *hardware, const Kernel *kernel, size_t budget) {
    Division division = find_rows(kernel);
    if (kernel->sizes_vary && kernel->primitive != PRIM_NORMALISE && division.rows <= FEW_ROWS &&
        division.rows * division.length <= FEW_ELEMENTS && !hardware->forced_splits) {
        division.is_across = false;
        division.is_general = true;
        division.group_size = division.threads = MAX_THREADS;
        return division;
    }
    division.walk.lanes = division.is_across ? 1 : lanes_for(division.length);
    int64_t items = division.length / division.walk.lanes;
    int side_by_side =
        division.is_across ? group_size_for(division.rows * KEPT_ITEMS, ROWS_SIDE_BY_SIDE) : 1;
    // A take's row is dear to find. With rows enough to fill the GPU, only one thread does that.
    bool is_alone = division.is_across && has_take(&kernel->prologue) &&
                    division.rows >= (int64_t)hardware->cores * FULL_CORE;
    division.group_size = group_size_for(items, is_alone ? 1 : MAX_THREADS / side_by_side);
    division.threads = (int)max_i64(LEAST_THREADS, (int64_t)division.group_size * side_by_side);
    int64_t groups = ceil_div(division.rows * division.group_size, division.threads);
    int64_t parts = min_i64(items / division.group_size / ITEMS_PER_PART,
                            (int64_t)hardware->cores * GROUPS_PER_CORE / groups);
    parts = hardware->forced_splits ? hardware->forced_splits : min_i64(parts, MAX_PARTS);
    division.parts = max_i64(1, min_i64(parts, (int64_t)budget / VEC4_BYTES / division.rows));
    return division;
}

size_t rows_workspace(const Hardware *hardware, const Kernel *kernel, size_t budget) {
    Division division = divide_rows(hardware, kernel, budget);
    return division.parts > 1 ? (size_t)(division.rows * division.parts * VEC4_BYTES) : 0;
}

// Where sizes vary, only a norm's length stays, and its rows may be any number.
static bool is_whole(const Kernel *kernel, const Division *division) {
    int64_t step = (int64_t)division->group_size * division->walk.lanes;
    int side_by_side = division->threads / division->group_size;
    bool stays = !kernel->sizes_vary || (kernel->primitive == PRIM_NORMALISE && side_by_side == 1);
    return stays && division->parts == 1 && division->rows % side_by_side == 0 &&
           division->length % step == 0 && division->length <= step * KEPT_ITEMS;
}

// A row that is split takes two launches: one leaves each part's state, and one merges them.
static void launch_rows(Job *job, const Division *division, bool gathers, bool concludes) {
    const Kernel *kernel = job->kernel;
    const Rows *how = &kernel->attributes.rows;
    bool is_reduction = kernel->primitive == PRIM_REDUCE;
    bool broadcasts =
        is_reduction && shape_equal(&kernel->epilogue.domain, &kernel->prologue.domain);
    bool walks = gathers || !is_reduction || broadcasts;
    int64_t parts = walks ? division->parts : 1;
    int64_t items = ceil_div(division->length / division->walk.lanes, division->group_size * parts);
    Shader *shader =
        job_launch(job, primitive_name(kernel->primitive), job->hardware->dialect->rows);
    shader_grid(shader, ceil_div(division->rows * division->group_size, division->threads) * parts,
                division->threads);
    shader_thread_groups(shader, division->group_size, division->is_across);
    shader_constant(shader, "LANES", division->walk.lanes);
    shader_constant(shader, "KEPT",
                    !gathers || !concludes ? 0
                    : division->is_general ? KEPT_ITEMS
                                           : min_i64(items, KEPT_ITEMS));
    shader_constant(shader, "IS_WHOLE", !is_reduction && is_whole(kernel, division));
    shader_constant(shader, "GATHERS", gathers);
    shader_constant(shader, "CONCLUDES", concludes);
    shader_constant(shader, "IS_REDUCTION", is_reduction);
    shader_constant(shader, "BROADCASTS", broadcasts);
    shader_constant(shader, "IS_PAIR", kernel->anchor_count == 2);
    shader_constant(shader, "IS_SOFTMAX", kernel->primitive == PRIM_SOFTMAX);
    shader_constant(shader, "IS_LOG", how->is_log);
    shader_constant(shader, "IS_CENTRED", how->is_centred);
    shader_constant(shader, "FINDS_POSITION", finds_position(kernel));
    shader_constant(shader, "WANTS_MOST", how->reduction == REDUCE_ARG_MAX);
    shader_constant(shader, "IS_LONG", type_bits(row_type(kernel)) > 32);
    shader_reduction(job, shader, row_type(kernel), how->reduction);
    if (kernel->anchor_count == 2) {
        shader_combiner(job, shader, "SECOND_COMBINE", "SECOND_IDENTITY", row_type(kernel),
                        kernel->second_reduction);
    }
    shader_uniform(shader, "rows", division->rows);
    shader_uniform(shader, "length", division->length);
    shader_uniform(shader, "parts", parts);
    shader_uniform(shader, "states", division->parts);
    shader_real(shader, "epsilon", how->epsilon);

    Operand states = workspace_operand(TENON_UINT32, SHAPE(division->rows, division->parts, VEC4));
    Walk whole = walk_plain(COORDINATES, VEC4);
    Walk results = division->walk;
    results.lanes = is_reduction && !broadcasts ? 1 : results.lanes;
    if (gathers || !is_reduction) {
        shader_expression(shader, "prologue", &kernel->prologue, TENON_UNDEFINED, &division->walk);
    }
    if (!gathers) {
        shader_input(shader, "states", &states, &whole);
    }
    if (concludes) {
        shader_finish(shader, kernel, &results);
    } else {
        shader_output(shader, ROLE_WRITE, &states, &whole);
    }
}

void translate_rows(Job *job) {
    Division division = divide_rows(job->hardware, job->kernel, job->kernel->workspace.bytes);
    launch_rows(job, &division, true, division.parts == 1);
    if (division.parts > 1) {
        launch_rows(job, &division, false, true);
    }
}
