// Reductions, softmax and normalisation. A lane is one position of the kept axes. A task takes some
// lanes through the reduced axes in chunks, laid out so that memory is read in its own order.
#include "providers/cpu/job.h"

enum {
    CHUNK_ELEMENTS = 4096,
    LARGEST_CHUNK = 16384, // rather than evaluate the prologue again for each pass
    LONGEST_WHOLE_ROW = 1 << 18,
    SHORT_RUN = 8,
    FEWEST_LANES_ACROSS = 64,
    LANE_STEP = 16,
    FEWEST_TASKS = 64 // a reduction with fewer is also cut along its length, for any thread count
};

typedef struct RowsPlan {
    Class class;
    bool is_across; // lanes are the columns of a chunk, rather than its rows
    int64_t lanes;
    int64_t length;
    int64_t width;        // lanes in a task
    int64_t span;         // of a chunk along the reduced axes
    int64_t split_length; // of the reduced axes in a task
    int64_t splits;
    size_t results; // of the tasks, if there are several splits; in the common scratch
    size_t x;       // this and the next three hold a chunk
    size_t terms;
    size_t whole; // only in a log-softmax
    size_t tree;
    size_t centre; // from here on, a number for each lane
    size_t total;
    size_t ones; // how many of a log-softmax's terms are 1, less one
    size_t part;
    size_t wide_part;
    size_t wide_total;
} RowsPlan;

// A task, at one of its chunks.
typedef struct Pass {
    const Job *job;
    const RowsPlan *plan;
    Worker *worker;
    int64_t lane;
    int64_t width;
    bool is_first; // of the chunks that are being combined
    Region region;
} Pass;

static Plane chunk_plane(const Pass *pass, size_t offset) {
    return dense_plane(scratch_at(pass->worker, offset), pass->region.extent.columns);
}

// A number for each lane, spread along the reduced axes.
static Plane spread_plane(const Pass *pass, size_t offset) {
    return (Plane){scratch_at(pass->worker, offset), !pass->plan->is_across, pass->plan->is_across};
}

static Plane lanes_plane(const Pass *pass, size_t offset) {
    return dense_plane(scratch_at(pass->worker, offset), pass->width);
}

static void on_chunk(const Pass *pass, MapFunction function, Plane out, Plane a, Plane b) {
    plane_apply(pass->job->isa, function, pass->plan->class, out, a, b, pass->region.extent);
}

static void on_lanes(const Pass *pass, MapFunction function, Plane out, Plane a, Plane b) {
    plane_apply(pass->job->isa, function, pass->plan->class, out, a, b, (Extent){1, pass->width});
}

static void cast_lanes(const Pass *pass, Plane out, Class to, Plane in, Class from) {
    cast_loop(pass->job->isa, from,
              to)(&(Mapping){.out = out, .in = {in}, .extent = {1, pass->width}, .from = from});
}

static Number real_number(const Pass *pass, double value) {
    return number_from_scalar(pass->plan->class, (Scalar){.real = value});
}

static bool is_one_chunk(const Pass *pass) {
    return pass->plan->span >= pass->plan->length;
}

static void move_to(Pass *pass, int64_t start) {
    int64_t span = min_i64(pass->plan->span, pass->plan->length - start);
    pass->is_first = start % pass->plan->split_length == 0;
    pass->region = pass->plan->is_across ? (Region){start, pass->lane, {span, pass->width}}
                                         : (Region){pass->lane, start, {pass->width, span}};
}

static Plane read_chunk(const Pass *pass) {
    Plane x = chunk_plane(pass, pass->plan->x);
    fused_run(&pass->job->prologue, pass->worker, &pass->region, x);
    return x;
}

// The same, but not to be written to.
static Plane view_chunk(const Pass *pass) {
    return view_region(pass->job, pass->worker, &pass->region, chunk_plane(pass, pass->plan->x));
}

// The part of a chunk from a position along the reduced axes on.
static Plane chunk_from(const Pass *pass, Plane x, int64_t at) {
    bool is_across = pass->plan->is_across;
    return plane_from(x, is_across ? at : 0, is_across ? 0 : at, class_size(pass->plan->class));
}

static Extent chunk_extent(const Pass *pass, int64_t span) {
    return pass->plan->is_across ? (Extent){span, pass->width} : (Extent){pass->width, span};
}

// Folds the far half of the chunk onto the near one until one number is left, which keeps sums
// accurate and works in any class.
static void fold_by_halves(const Pass *pass, MapFunction function, Plane x, Plane out) {
    const Isa *isa = pass->job->isa;
    bool is_across = pass->plan->is_across;
    int64_t size = class_size(pass->plan->class);
    Extent extent = pass->region.extent;
    Plane tree = chunk_plane(pass, pass->plan->tree);
    for (int64_t count = is_across ? extent.rows : extent.columns; count > 1; count -= count / 2) {
        int64_t half = count / 2;
        if (count % 2 && x.data != tree.data) {
            plane_move(isa, size, chunk_from(pass, tree, half), chunk_from(pass, x, half),
                       chunk_extent(pass, 1));
        }
        plane_apply(isa, function, pass->plan->class, tree, x, chunk_from(pass, x, count - half),
                    chunk_extent(pass, half));
        x = tree;
    }
    plane_move(isa, size, out, (Plane){x.data, 0, is_across ? 1 : x.row_stride},
               (Extent){1, pass->width});
}

static void fold_chunk(const Pass *pass, MapFunction function, Plane x, Plane out) {
    const Isa *isa = pass->job->isa;
    MapLoop loop = (pass->plan->is_across ? isa->column_folds : isa->row_folds)[function];
    if (loop && pass->plan->class == CLASS_F32) {
        loop(&(Mapping){.out = out, .in = {x}, .extent = pass->region.extent});
    } else {
        fold_by_halves(pass, function, x, out);
    }
}

// Combines a part with those before it, of which the first is in `total` already. Float32 sums of
// several are kept in float64.
static void combine(const Pass *pass, MapFunction function, Plane part, Plane total) {
    const RowsPlan *plan = pass->plan;
    if (function == MAP_ADD && plan->class == CLASS_F32 && !is_one_chunk(pass)) {
        Plane wide_total = lanes_plane(pass, plan->wide_total);
        Plane wide_part = pass->is_first ? wide_total : lanes_plane(pass, plan->wide_part);
        cast_lanes(pass, wide_part, CLASS_F64, part, CLASS_F32);
        if (!pass->is_first) {
            plane_apply(pass->job->isa, MAP_ADD, CLASS_F64, wide_total, wide_total, wide_part,
                        (Extent){1, pass->width});
            cast_lanes(pass, total, CLASS_F32, wide_total, CLASS_F64);
        }
    } else if (!pass->is_first) {
        on_lanes(pass, function, total, total, part);
    }
}

static void accumulate(const Pass *pass, MapFunction function, Plane x, Plane total) {
    Plane part = pass->is_first ? total : lanes_plane(pass, pass->plan->part);
    fold_chunk(pass, function, x, part);
    combine(pass, function, part, total);
}

// Folds the split that begins at `from`.
static void fold_input(Pass *pass, MapFunction function, int64_t from, Plane total) {
    int64_t end = min_i64(from + pass->plan->split_length, pass->plan->length);
    for (int64_t start = from; start < end; start += pass->plan->span) {
        move_to(pass, start);
        bool is_kept = pass->job->kernel->primitive != PRIM_REDUCE && is_one_chunk(pass);
        accumulate(pass, function, is_kept ? read_chunk(pass) : view_chunk(pass), total);
    }
}

static Pass start_pass(const Job *job, Worker *worker, int64_t index) {
    const RowsPlan *plan = job->plan;
    int64_t lane = index * plan->width;
    return (Pass){.job = job,
                  .plan = plan,
                  .worker = worker,
                  .lane = lane,
                  .width = min_i64(plan->width, plan->lanes - lane)};
}

static Plane split_result(const Pass *pass, int64_t split) {
    const RowsPlan *plan = pass->plan;
    return dense_plane(element_at(pass->worker->common + plan->results,
                                  split * round_up(plan->lanes, LANE_STEP) + pass->lane,
                                  class_size(plan->class)),
                       pass->width);
}

static void write_totals(const Pass *pass, Plane total) {
    fused_run(&pass->job->epilogue, pass->worker, &(Region){0, pass->lane, {1, pass->width}},
              total);
}

static void run_reduce(const Job *job, Worker *worker, int64_t index) {
    const RowsPlan *plan = job->plan;
    int64_t split = index % plan->splits;
    Pass pass = start_pass(job, worker, index / plan->splits);
    Plane total = job->conclude ? split_result(&pass, split) : lanes_plane(&pass, plan->total);
    fold_input(&pass, reduction_function(job->kernel->attributes.rows.reduction),
               split * plan->split_length, total);
    if (!job->conclude) {
        write_totals(&pass, total);
    }
}

static void combine_splits(const Job *job, Worker *worker) {
    const RowsPlan *plan = job->plan;
    for (int64_t index = 0; index * plan->width < plan->lanes; index++) {
        Pass pass = start_pass(job, worker, index);
        for (int64_t split = 0; split < plan->splits; split++) {
            pass.is_first = split == 0;
            combine(&pass, reduction_function(job->kernel->attributes.rows.reduction),
                    split_result(&pass, split), split_result(&pass, 0));
        }
        write_totals(&pass, split_result(&pass, 0));
    }
}

// ---- Softmax and normalise both subtract a centre, add up terms of the rest, and rescale.

static bool is_softmax(const Job *job) {
    return job->kernel->primitive == PRIM_SOFTMAX;
}

static bool is_log_softmax(const Job *job) {
    return is_softmax(job) && job->kernel->attributes.rows.is_log;
}

static bool has_centre(const Job *job) {
    return is_softmax(job) || job->kernel->attributes.rows.is_centred;
}

static void find_centre(Pass *pass) {
    Plane centre = lanes_plane(pass, pass->plan->centre);
    fold_input(pass, is_softmax(pass->job) ? MAP_MAX : MAP_ADD, 0, centre);
    if (!is_softmax(pass->job)) {
        Number length = real_number(pass, (double)pass->plan->length);
        on_lanes(pass, MAP_DIV, centre, centre, uniform_plane(&length));
    }
}

// The chunk less its centre, if there is one. A single chunk was read on the way to its centre.
static Plane centre_chunk(const Pass *pass) {
    if (!has_centre(pass->job)) {
        return read_chunk(pass);
    }
    Plane x = chunk_plane(pass, pass->plan->x);
    on_chunk(pass, MAP_SUB, x, is_one_chunk(pass) ? x : view_chunk(pass),
             spread_plane(pass, pass->plan->centre));
    return x;
}

static Plane make_terms(const Pass *pass) {
    Plane x = centre_chunk(pass);
    Plane terms = chunk_plane(pass, pass->plan->terms);
    on_chunk(pass, is_softmax(pass->job) ? MAP_EXP : MAP_MUL, terms, x, x);
    return terms;
}

// Takes the terms of 1 out and counts them, or they would round the small terms away.
static void count_ones(const Pass *pass, Plane terms) {
    Plane whole = chunk_plane(pass, pass->plan->whole);
    Plane part = lanes_plane(pass, pass->plan->part);
    Plane ones = lanes_plane(pass, pass->plan->ones);
    Number start = real_number(pass, -1);
    on_chunk(pass, MAP_FLOOR, whole, terms, terms);
    on_chunk(pass, MAP_SUB, terms, terms, whole);
    fold_chunk(pass, MAP_ADD, whole, part);
    on_lanes(pass, MAP_ADD, ones, part, pass->is_first ? uniform_plane(&start) : ones);
}

// Turns the sum of the terms into the factor, or for a log-softmax the amount to subtract.
static void find_scale(const Pass *pass, Plane total) {
    const Rows *rows = &pass->job->kernel->attributes.rows;
    if (is_log_softmax(pass->job)) {
        on_lanes(pass, MAP_ADD, total, total, lanes_plane(pass, pass->plan->ones));
        on_lanes(pass, MAP_LOG1P, total, total, total);
        return;
    }
    if (!is_softmax(pass->job)) {
        Number length = real_number(pass, (double)pass->plan->length);
        Number epsilon = real_number(pass, rows->epsilon);
        on_lanes(pass, MAP_DIV, total, total, uniform_plane(&length));
        on_lanes(pass, MAP_ADD, total, total, uniform_plane(&epsilon));
        on_lanes(pass, MAP_SQRT, total, total, total);
    }
    Number one = real_number(pass, 1);
    on_lanes(pass, MAP_DIV, total, uniform_plane(&one), total);
}

static void run_rescale(const Job *job, Worker *worker, int64_t index) {
    Pass pass = start_pass(job, worker, index);
    const RowsPlan *plan = pass.plan;
    if (has_centre(job)) {
        find_centre(&pass);
    }
    Plane total = lanes_plane(&pass, plan->total);
    bool is_log = is_log_softmax(job);
    for (int64_t start = 0; start < plan->length; start += plan->span) {
        move_to(&pass, start);
        Plane terms = make_terms(&pass);
        if (is_log) {
            count_ones(&pass, terms);
        }
        accumulate(&pass, MAP_ADD, terms, total);
    }
    find_scale(&pass, total);
    for (int64_t start = 0; start < plan->length; start += plan->span) {
        move_to(&pass, start);
        bool scales_terms = is_softmax(job) && !is_log;
        if (!is_one_chunk(&pass)) {
            (scales_terms ? make_terms : centre_chunk)(&pass);
        }
        Plane y = chunk_plane(&pass, scales_terms ? plan->terms : plan->x);
        on_chunk(&pass, is_log ? MAP_SUB : MAP_MUL, y, y, spread_plane(&pass, plan->total));
        fused_run(&job->epilogue, worker, &pass.region, y);
    }
}

// Whole rows of float32, each in one loop.
static void run_float_rows(const Job *job, Worker *worker, int64_t index) {
    Pass pass = start_pass(job, worker, index);
    move_to(&pass, 0);
    Plane stored = fused_find_output(&job->epilogue, worker, &pass.region);
    Plane y = stored.data ? stored : chunk_plane(&pass, pass.plan->x);
    if (is_softmax(job)) {
        (is_log_softmax(job) ? job->isa->log_softmax : job->isa->softmax)(y, view_chunk(&pass),
                                                                          pass.region.extent);
    } else {
        job->isa->normalise(y, view_chunk(&pass), pass.region.extent,
                            &job->kernel->attributes.rows);
    }
    if (!stored.data) {
        fused_run(&job->epilogue, worker, &pass.region, y);
    }
}

// ---- Planning

// The listed axes' elements. If the innermost axis is short, the longest takes its place.
static int64_t lengthen_run(AxisList *list, const View *view) {
    if (list->count == 0) {
        return 1;
    }
    const int64_t *dims = view->shape.dims;
    int *inner = &list->axes[list->count - 1];
    int *longest = inner;
    int64_t count = 1;
    int64_t run = 1;
    for (int at = list->count - 1; at >= 0; at--) {
        int axis = list->axes[at];
        run *= run == count && view->strides[axis] == view->strides[*inner] * run ? dims[axis] : 1;
        count *= dims[axis];
        longest = dims[axis] > dims[*longest] ? &list->axes[at] : longest;
    }
    if (run < 2 * (int64_t)SHORT_RUN) {
        int axis = *longest;
        *longest = *inner;
        *inner = axis;
    }
    return count;
}

// A take is fastest with a run of its table's neighbouring elements in each row.
static void put_table_axis_last(const Kernel *kernel, int *order) {
    const Expression *prologue = &kernel->prologue;
    for (const Step *step = prologue->steps; step < prologue->steps + prologue->step_count;
         step++) {
        for (int at = 0; step->kind == STEP_TAKE && at + 1 < prologue->domain.rank; at++) {
            int axis = order[at];
            if (prologue->operands[step->operand].view.strides[axis] == 1 &&
                prologue->domain.dims[axis] >= LANE_STEP) {
                order[at] = order[at + 1];
                order[at + 1] = axis;
            }
        }
    }
}

static void sort_axes(const Job *job, RowsPlan *plan, AxisList *kept, AxisList *reduced) {
    View view = leading_view(&job->kernel->prologue);
    int order[MAX_RANK];
    view_order(&view, order);
    put_table_axis_last(job->kernel, order);
    for (int at = 0; at < view.shape.rank; at++) {
        if (view.shape.dims[order[at]] > 1) {
            plan->is_across = !(job->kernel->attributes.rows.axes & axis_bit(order[at]));
            AxisList *list = plan->is_across ? kept : reduced;
            list->axes[list->count++] = order[at];
        }
    }
    plan->lanes = lengthen_run(kept, &view);
    plan->length = lengthen_run(reduced, &view);
    if (min_i64(plan->lanes, plan->length) < SHORT_RUN) {
        plan->is_across = plan->lanes > plan->length;
    }
}

static bool takes_whole_rows(const Job *job, const RowsPlan *plan) {
    return job->kernel->primitive != PRIM_REDUCE && plan->class == CLASS_F32 && !plan->is_across &&
           plan->length <= LONGEST_WHOLE_ROW;
}

static void size_chunks(Job *job, RowsPlan *plan) {
    plan->width = max_i64(CHUNK_ELEMENTS / plan->length, 1);
    plan->width = min_i64(plan->width, ceil_div(plan->lanes, job->threads));
    if (plan->is_across) {
        plan->width = max_i64(round_up(plan->width, LANE_STEP), FEWEST_LANES_ACROSS);
        int64_t run = nest_run(&job->prologue.columns);
        plan->width -= run < plan->width ? plan->width % run : 0; // so that no run is cut
    }
    plan->width = min_i64(plan->width, plan->lanes);
    if (takes_whole_rows(job, plan)) {
        plan->span = plan->length;
        plan->x = job_reserve(job, plan->width * plan->span, sizeof(float));
        return;
    }
    bool fits = plan->length * plan->width <= LARGEST_CHUNK;
    plan->span = fits ? plan->length : CHUNK_ELEMENTS / plan->width;

    size_t *chunks[] = {&plan->x, &plan->terms, &plan->tree, &plan->whole};
    size_t *lanes[] = {&plan->centre, &plan->total,     &plan->ones,
                       &plan->part,   &plan->wide_part, &plan->wide_total};
    for (int at = 0; at < COUNT_OF(chunks) - !is_log_softmax(job); at++) {
        *chunks[at] =
            job_reserve(job, plan->width * plan->span + LANE_STEP, class_size(plan->class));
    }
    for (int at = 0; at < COUNT_OF(lanes); at++) {
        *lanes[at] = job_reserve(job, plan->width, sizeof(Number));
    }
}

static void plan_tasks(Job *job, RowsPlan *plan) {
    int64_t blocks = ceil_div(plan->lanes, plan->width);
    bool reduces = job->kernel->primitive == PRIM_REDUCE;
    int64_t chunks = ceil_div(plan->length, plan->span);
    plan->split_length =
        ceil_div(chunks, reduces ? ceil_div(FEWEST_TASKS, blocks) : 1) * plan->span;
    plan->splits = ceil_div(plan->length, plan->split_length);
    if (plan->splits > 1) {
        plan->results = job_reserve(job, plan->splits * round_up(plan->lanes, LANE_STEP),
                                    class_size(plan->class));
        job->conclude = combine_splits;
    }
    job->task = reduces ? run_reduce : run_rescale;
    if (takes_whole_rows(job, plan)) {
        job->task = run_float_rows;
    }
    job->task_count = blocks * plan->splits;
}

bool plan_rows(Job *job) {
    if (image_norm_suits(job)) {
        return plan_image_norm(job);
    }
    if (HAS_RARE_PATHS && samples_suit(job)) {
        return plan_samples(job);
    }
    RowsPlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan) {
        return false;
    }
    AxisList kept = {0};
    AxisList reduced = {0};
    plan->class = type_class(job->kernel->type);
    sort_axes(job, plan, &kept, &reduced);
    bool reduces = job->kernel->primitive == PRIM_REDUCE;
    const AxisList *rows = plan->is_across ? &reduced : &kept;
    const AxisList *columns = plan->is_across ? &kept : &reduced;
    if (!job_compile_over(job, &job->prologue, rows, columns) ||
        !job_compile_over(job, &job->epilogue, reduces ? &reduced : rows,
                          reduces ? &kept : columns)) {
        return false;
    }
    size_chunks(job, plan);
    plan_tasks(job, plan);
    job->work += (double)plan->lanes * (double)plan->length * (reduces ? 1 : SHORT_RUN);
    return true;
}
