// Convolution and pooling whose SIMD lanes are neighbouring positions, for when channels are few.
//
// A task stages what a box of positions reads, with its padding, as a flat array for each channel.
// Along an axis with a stride, each phase of the stride gets an array of its own. So a tap is one
// offset for all positions. The results for the gaps between the box's lines are dropped.
#include "providers/cpu/kernels/patch.h"

enum {
    FEWEST_POSITIONS = 64,
    USUAL_RESULTS = 2048, // of a task, unless its patch would be mostly margin
    PATCH_ELEMENTS = 96 * 1024,
    SIDE_BY_SIDE = 16,    // channels in a task, if they are neighbours in memory
    STORED_COLUMNS = 128, // at once, likewise
    SHORT_LINE = 16,
    LONG_WINDOW = 36 // from so many taps on, it pays to pool axis by axis
};

// An axis of the patch.
typedef struct Flat {
    int64_t period; // taps this far apart share a phase
    int64_t phases;
    int64_t length;
    int64_t pitch;
    int64_t phase_pitch;
} Flat;

typedef struct PlanarPlan {
    Patch patch; // of which only the sweeps and the padding are used
    Flat flats[SWEEPS];
    Class class;
    int64_t size; // of an element in that class
    int64_t groups;
    int64_t inputs; // channels of a group, as is the next
    int64_t outputs;
    bool is_channels_last;
    int64_t task_groups;
    int64_t positions; // in a box
    int64_t boxes;
    int64_t plane;   // elements for one channel and phase
    int64_t results; // of those, up to the box's last position
    int64_t phases;  // of all axes
    int64_t *terms;  // a convolution's offset for each tap and input channel
    int64_t term_count;
    size_t pixels; // from here on, scratch
    size_t sums;
    size_t weights;
} PlanarPlan;

typedef struct PlanarTask {
    const Job *job;
    const PlanarPlan *plan;
    Worker *worker;
    int64_t group;
    int64_t group_count;
    int64_t corner[SWEEPS];
    int64_t lengths[SWEEPS];
    Region region; // its rows are channels
} PlanarTask;

static int64_t phase_elements(const PlanarPlan *plan) {
    return plan->task_groups * plan->inputs * plan->plane;
}

// ---- Staging

// The part of a phase along one axis that lies inside the input.
typedef struct Inside {
    int64_t count;
    int64_t to; // its first offset in the patch
    int64_t from;
    int64_t step; // in the input
} Inside;

static Inside inside_of(const PlanarTask *task, int axis, int64_t phase) {
    const Sweep *sweep = &task->plan->patch.sweeps[axis];
    const Flat *flat = &task->plan->flats[axis];
    int64_t start =
        sweep_origin(sweep, task->corner[axis]) + phase * sweep->dilation % sweep->stride;
    int64_t first = ceil_div(max_i64(-start, 0), sweep->stride);
    int64_t end = min_i64(ceil_div(max_i64(sweep->input - start, 0), sweep->stride), flat->length);
    if (end <= first) {
        return (Inside){0};
    }
    return (Inside){end - first, phase * flat->phase_pitch + first * flat->pitch,
                    (start + first * sweep->stride) * sweep->input_stride,
                    end - first > 1 ? sweep->stride * sweep->input_stride : 0};
}

// Loads the last two axes of all channels, by lines if the channels are neighbours.
static void stage_lines(const PlanarTask *task, Inside lines, Inside line, Elements x, char *out) {
    const PlanarPlan *plan = task->plan;
    Inside channels = {task->group_count * plan->inputs, .step = x.row_stride};
    int64_t pitches[] = {plan->plane, plan->flats[SWEEPS - 2].pitch};
    bool by_lines = lines.count == 1 || (channels.step == 1 && channels.count > WIDEST_SPACING);
    Inside outer = by_lines ? lines : channels;
    Inside inner = by_lines ? channels : lines;
    x.offset += lines.from + line.from;
    x.row_stride = inner.step;
    x.column_stride = line.step;
    for (int64_t at = 0; at < outer.count; at++, x.offset += outer.step) {
        void *to = element_at(out, lines.to + line.to + at * pitches[by_lines], plan->size);
        plane_load(task->job->isa, dense_plane(to, pitches[!by_lines]), &x,
                   (Extent){inner.count, line.count});
    }
}

// The rows of x are channels.
static void stage_from(const PlanarTask *task, int axis, Elements x, char *out) {
    const PlanarPlan *plan = task->plan;
    for (int64_t phase = 0; phase < plan->flats[axis].phases; phase++) {
        Inside inside = inside_of(task, axis, phase);
        for (int64_t at = 0; axis < SWEEPS - 2 && at < inside.count; at++) {
            Elements part = x;
            part.offset += inside.from + at * inside.step;
            stage_from(task, axis + 1, part,
                       element_at(out, inside.to + at * plan->flats[axis].pitch, plan->size));
        }
        for (int64_t last = 0; axis == SWEEPS - 2 && last < plan->flats[axis + 1].phases; last++) {
            Inside line = inside_of(task, axis + 1, last);
            if (inside.count > 0 && line.count > 0) {
                stage_lines(task, inside, line, x, out);
            }
        }
    }
}

static int64_t overrun(const Job *job) {
    return (int64_t)PLANAR_VECTORS * job->isa->lanes;
}

static void stage(const PlanarTask *task, void *pixels) {
    const PlanarPlan *plan = task->plan;
    const Operand *x = &task->job->kernel->inputs[0];
    int64_t stride = x->view.strides[1];
    plane_move(task->job->isa, plan->size, dense_plane(pixels, 0),
               uniform_plane(&plan->patch.padding),
               (Extent){1, plan->phases * phase_elements(plan) + overrun(task->job)});
    stage_from(task, 0,
               (Elements){x->type, task->worker->buffers[x->buffer],
                          x->view.offset + task->group * plan->inputs * stride, stride, 0},
               pixels);
}

// ---- Pooling, axis by axis

typedef struct Fold {
    const PlanarTask *task;
    void *total;
    int64_t length; // of the total
    void *so_far;   // the total, or an array that stands for it
    bool has_begun;
} Fold;

static void combine(const PlanarTask *task, void *out, void *a, void *b, int64_t length) {
    plane_apply(task->job->isa, reduction_function(task->job->kernel->attributes.window.reduction),
                task->plan->class, dense_plane(out, 0), dense_plane(a, 0), dense_plane(b, 0),
                (Extent){1, length});
}

static void settle(Fold *fold) {
    if (fold->so_far != fold->total) {
        plane_move(fold->task->job->isa, fold->task->plan->size, dense_plane(fold->total, 0),
                   dense_plane(fold->so_far, 0), (Extent){1, fold->length});
        fold->so_far = fold->total;
    }
}

// Folds `taps` arrays into the total, which begin at x and `step` apart. Each round folds pairs of
// them in place, so the work grows as the logarithm of their number.
static void fold_taps(Fold *fold, char *x, int64_t step, int64_t taps) {
    const PlanarTask *task = fold->task;
    int64_t size = task->plan->size;
    for (; taps > 0; taps /= 2, step *= 2) {
        if (taps % 2 && fold->has_begun) {
            combine(task, fold->total, fold->so_far, x, fold->length);
            fold->so_far = fold->total;
        } else if (taps % 2) {
            fold->so_far = x;
            fold->has_begun = true;
        }
        if (taps % 2 && taps > 1) {
            settle(fold);
        }
        if (taps > 1) {
            x += taps % 2 * step * size;
            combine(task, x, x, x + step * size, fold->length + (taps / 2 - 1) * 2 * step);
        }
    }
}

// Returns which of the two buffers has the results.
static int pool_patch(const PlanarTask *task, void *const *buffers) {
    const PlanarPlan *plan = task->plan;
    int64_t length = task->group_count * plan->plane;
    int64_t outer_phases = plan->phases;
    int source = 0;
    for (int axis = SWEEPS - 1; axis >= 0; axis--) {
        const Sweep *sweep = &plan->patch.sweeps[axis];
        const Flat *flat = &plan->flats[axis];
        if (sweep->size == 1) {
            continue;
        }
        length -= (flat->length - sweep->box) * flat->pitch;
        outer_phases /= flat->phases;
        for (int64_t outer = 0; outer < outer_phases; outer++) {
            void *total = element_at(buffers[!source], outer * phase_elements(plan), plan->size);
            Fold fold = {task, total, length, total, false};
            for (int64_t phase = 0; phase < flat->phases; phase++) {
                int64_t first = (outer * flat->phases + phase) * phase_elements(plan) +
                                phase * sweep->dilation / sweep->stride * flat->pitch;
                fold_taps(&fold, element_at(buffers[source], first, plan->size),
                          flat->period * sweep->dilation / sweep->stride * flat->pitch,
                          ceil_div(sweep->size - phase, flat->period));
            }
            settle(&fold);
        }
        source = !source;
    }
    return source;
}

// ---- Convolving

// The weights are packed as for the kernels of window.c.
static void convolve_patch(const PlanarTask *task, const float *pixels, float *sums) {
    const PlanarPlan *plan = task->plan;
    const Isa *isa = task->job->isa;
    int64_t width = isa->panel_columns;
    float *weights = scratch_at(task->worker, plan->weights);
    for (int64_t at = 0; at < task->group_count; at++) {
        int64_t column = (task->group + at) * (plan->inputs * plan->outputs == 1 ? 1 : width);
        float *packed = input_start(task->job, task->worker, 1);
        packed += column / width * width * plan->term_count + column % width;
        plane_move(isa, sizeof *weights, dense_plane(weights, plan->outputs),
                   dense_plane(packed, width), (Extent){plan->term_count, plan->outputs});
        int64_t stride = plan->plane + overrun(task->job);
        isa->convolve_planes(&(PlanarBlock){.extent = {plan->outputs, plan->results},
                                            .x = pixels + at * plan->inputs * plan->plane,
                                            .terms = plan->terms,
                                            .term_count = plan->term_count,
                                            .weights = weights,
                                            .out = sums + at * plan->outputs * stride,
                                            .out_stride = stride});
    }
}

// ---- A task

static PlanarTask start_task(const Job *job, Worker *worker, int64_t index) {
    const PlanarPlan *plan = job->plan;
    int64_t blocks = ceil_div(plan->groups, plan->task_groups);
    PlanarTask task = {job, plan, worker, .group = index % blocks * plan->task_groups};
    task.group_count = min_i64(plan->task_groups, plan->groups - task.group);
    task.region = (Region){task.group * plan->outputs, 0, {task.group_count * plan->outputs, 1}};
    int64_t rest = index / blocks;
    int64_t inner_positions = 1;
    for (int axis = SWEEPS - 1; axis >= 0; axis--) {
        const Sweep *sweep = &plan->patch.sweeps[axis];
        int64_t count = ceil_div(sweep->positions, sweep->box);
        task.corner[axis] = rest % count * sweep->box;
        task.lengths[axis] = min_i64(sweep->box, sweep->positions - task.corner[axis]);
        task.region.column += task.corner[axis] * inner_positions;
        task.region.extent.columns *= task.lengths[axis];
        inner_positions *= sweep->positions;
        rest /= count;
    }
    return task;
}

// Drops the gaps between the lines. Each row of both planes is a channel.
static void close_gaps(const PlanarTask *task, Plane out, Plane in) {
    const PlanarPlan *plan = task->plan;
    Extent lines = {task->lengths[SWEEPS - 2], task->lengths[SWEEPS - 1]};
    for (int64_t row = 0; row < task->region.extent.rows; row++) {
        for (int64_t at = 0; at < task->lengths[0] * task->lengths[1]; at++) {
            int64_t from = at / task->lengths[1] * plan->flats[0].pitch +
                           at % task->lengths[1] * plan->flats[1].pitch;
            void *to = plane_from(out, row, at * lines.rows * lines.columns, plan->size).data;
            plane_move(task->job->isa, plan->size, dense_plane(to, lines.columns),
                       dense_plane(plane_from(in, row, from, plan->size).data,
                                   plan->flats[SWEEPS - 2].pitch),
                       lines);
        }
    }
}

static void run_planar(const Job *job, Worker *worker, int64_t index) {
    const PlanarPlan *plan = job->plan;
    PlanarTask task = start_task(job, worker, index);
    void *buffers[] = {scratch_at(worker, plan->pixels), scratch_at(worker, plan->sums)};
    stage(&task, buffers[0]);
    int source = 1;
    if (plan->terms) {
        convolve_patch(&task, buffers[0], buffers[1]);
    } else {
        source = pool_patch(&task, buffers);
    }
    Plane results = dense_plane(buffers[source], plan->plane + (plan->terms ? overrun(job) : 0));
    Extent whole = task.region.extent;
    if (plan->results > plan->positions) {
        close_gaps(&task, dense_plane(buffers[!source], whole.columns), results);
        results = dense_plane(buffers[!source], whole.columns);
    }
    int64_t step = plan->is_channels_last ? STORED_COLUMNS : whole.columns;
    for (int64_t at = 0; at < whole.columns; at += step) {
        Region part = {task.region.row,
                       task.region.column + at,
                       {whole.rows, min_i64(step, whole.columns - at)}};
        fused_run(&job->epilogue, worker, &part, plane_from(results, 0, at, plan->size));
    }
}

// ---- Planning

static int64_t common_divisor(int64_t a, int64_t b) {
    return b == 0 ? a : common_divisor(b, a % b);
}

// The box is whole along the inner axes, cut along one, and flat along the rest. Returns false if
// its patch is too large.
static bool shape_box(PlanarPlan *plan, int64_t positions) {
    plan->positions = plan->boxes = plan->plane = plan->results = plan->phases = 1;
    for (int axis = SWEEPS - 1; axis >= 0; axis--) {
        Sweep *sweep = &plan->patch.sweeps[axis];
        Flat *flat = &plan->flats[axis];
        sweep->box = even_piece(sweep->positions, positions, 1);
        positions = sweep->box == sweep->positions ? positions / sweep->box : 1;
        flat->period = sweep->stride / common_divisor(sweep->stride, sweep->dilation);
        flat->phases = min_i64(sweep->size, flat->period);
        flat->length = sweep->box + (sweep->size - 1) * sweep->dilation / sweep->stride;
        flat->pitch = plan->plane;
        if ((double)phase_elements(plan) * (double)plan->phases * (double)flat->length *
                (double)flat->phases >
            PATCH_ELEMENTS) {
            return false;
        }
        flat->phase_pitch = plan->phases;
        plan->results += (sweep->box - 1) * flat->pitch;
        plan->positions *= sweep->box;
        plan->boxes *= ceil_div(sweep->positions, sweep->box);
        plan->plane *= flat->length;
        plan->phases *= flat->phases;
    }
    for (int axis = 0; axis < SWEEPS; axis++) {
        plan->flats[axis].phase_pitch *= phase_elements(plan);
    }
    return true;
}

// The box grows until it has the usual number of results, and its margin is small.
static bool choose_box(PlanarPlan *plan) {
    const double margin = 1.3;
    int64_t chosen = 0;
    for (int64_t positions = FEWEST_POSITIONS; shape_box(plan, positions); positions *= 2) {
        chosen = positions;
        bool is_enough = plan->positions * plan->task_groups >= USUAL_RESULTS &&
                         (double)plan->plane <= margin * (double)plan->positions;
        if (plan->boxes == 1 || is_enough) {
            break;
        }
    }
    return chosen > 0 && shape_box(plan, chosen);
}

static bool is_worth_trying(const Job *job, const PlanarPlan *plan) {
    const Kernel *kernel = job->kernel;
    int64_t few = job->isa->lanes / 2;
    int64_t taps = 1;
    for (int axis = 0; axis < SWEEPS; axis++) {
        taps = min_i64(taps * plan->patch.sweeps[axis].size, PATCH_ELEMENTS);
    }
    bool reads_planes = kernel->inputs[0].view.strides[1] != 1;
    if (kernel->primitive == PRIM_POOL) {
        return plan->groups <= few || taps >= LONG_WINDOW ||
               (reads_planes && plan->patch.sweeps[SWEEPS - 1].positions >= SHORT_LINE);
    }
    if (plan->class != CLASS_F32 || type_class(kernel->accumulator) != CLASS_F32) {
        return false;
    }
    if (plan->inputs * plan->outputs == 1) {
        return plan->groups <= few;
    }
    return plan->outputs <= few && (taps > 1 || reads_planes || plan->inputs <= few);
}

// Returns false if the kernels of window.c are the better choice.
static bool describe(const Job *job, PlanarPlan *plan) {
    const Kernel *kernel = job->kernel;
    const View *x = &kernel->inputs[0].view;
    patch_init(&plan->patch, kernel);
    plan->class = type_class(kernel->type);
    plan->size = class_size(plan->class);
    plan->groups =
        kernel->primitive == PRIM_POOL ? x->shape.dims[1] : kernel->attributes.window.groups;
    plan->inputs = x->shape.dims[1] / plan->groups;
    plan->outputs = kernel->epilogue.domain.dims[1] / plan->groups;
    plan->is_channels_last =
        kernel->output.view.strides[1] == 1 && plan->groups * plan->outputs > 1;
    int64_t image = shape_product(&kernel->epilogue.domain, 2, x->shape.rank);
    int64_t side_by_side = x->strides[1] == 1 ? ceil_div(SIDE_BY_SIDE, plan->inputs) : 1;
    if (plan->is_channels_last) {
        side_by_side = max_i64(side_by_side, ceil_div(SIDE_BY_SIDE, plan->outputs));
    }
    plan->task_groups = min_i64(side_by_side, plan->groups);
    if (image < FEWEST_POSITIONS || !is_worth_trying(job, plan) || !choose_box(plan)) {
        return false;
    }
    // A pool works on all of its patch.
    return kernel->primitive == PRIM_POOL ? plan->plane <= 4 * plan->positions
                                          : plan->results <= 2 * plan->positions;
}

bool has_few_outputs(const Isa *isa, const Node *conv) {
    int64_t groups = conv->attributes.window.groups;
    return type_class(conv->type) == CLASS_F32 && conv->shape.dims[1] <= groups * isa->lanes / 2 &&
           conv->inputs[0]->shape.dims[1] * conv->shape.dims[1] > groups * groups &&
           shape_product(&conv->shape, 2, conv->shape.rank) >= FEWEST_POSITIONS;
}

bool planar_suits(const Job *job) {
    PlanarPlan plan = {0};
    return describe(job, &plan);
}

// In the order of the packed weights: by tap, and then by input channel.
static bool list_terms(Job *job, PlanarPlan *plan) {
    plan->term_count = plan->inputs;
    for (int axis = 0; axis < SWEEPS; axis++) {
        plan->term_count *= plan->patch.sweeps[axis].size;
    }
    plan->terms = ARENA_NEW(job->arena, int64_t, plan->term_count);
    for (int64_t term = 0; plan->terms && term < plan->term_count; term++) {
        plan->terms[term] = term % plan->inputs * plan->plane;
        int64_t rest = term / plan->inputs;
        for (int axis = SWEEPS - 1; axis >= 0; rest /= plan->patch.sweeps[axis--].size) {
            const Sweep *sweep = &plan->patch.sweeps[axis];
            const Flat *flat = &plan->flats[axis];
            int64_t tap = rest % sweep->size;
            plan->terms[term] += tap % flat->period * flat->phase_pitch +
                                 tap * sweep->dilation / sweep->stride * flat->pitch;
        }
    }
    plan->weights = job_reserve(job, plan->term_count * plan->outputs, plan->size);
    return plan->terms != NULL;
}

bool plan_planar(Job *job) {
    AxisList rows = axis_range(1, 2);
    AxisList columns = axis_all_but(job->kernel->epilogue.domain.rank, 1);
    PlanarPlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan || !describe(job, plan) || !job_compile_over(job, &job->epilogue, &rows, &columns) ||
        (job->kernel->primitive == PRIM_CONV && !list_terms(job, plan))) {
        return false;
    }
    // The two buffers take turns.
    int64_t elements = max_i64(plan->phases * phase_elements(plan) + overrun(job),
                               plan->task_groups * plan->outputs * (plan->plane + overrun(job)));
    plan->pixels = job_reserve(job, elements, plan->size);
    plan->sums = job_reserve(job, elements, plan->size);
    job->name = plan->terms ? "planar_conv" : "planar_pool";
    job->task = run_planar;
    job->task_count = plan->boxes * ceil_div(plan->groups, plan->task_groups);
    job->work += (double)job->task_count * (double)elements +
                 (double)job->results * (double)plan->term_count * MULTIPLY_WORK;
    return true;
}
