// Convolution and pooling as implicit GEMMs. A task is a box of positions, consecutive in row-major
// order, by a block of output channels. It reads the input in place if it can, else from a patch.
#include "ir/build.h"
#include "providers/cpu/kernels/patch.h"

enum {
    BLOCK_ROWS = 144,
    BLOCK_COLUMNS = 256,
    BLOCK_K = MASKED_K,
    FEWEST_MASKED_CHANNELS = 32,
    SLIDING_ROWS = 512,
    SLIDING_COLUMNS = 128,
    MASKED_COLUMNS = 1024,
    CHANNEL_STEP = 16,
    PATCH_ELEMENTS = 48 * 1024,
    LISTED_TAPS = 1 << 26
};

// The offsets at which a GemmBlock finds its positions and taps.
typedef struct Layout {
    int64_t *rows;
    int64_t *taps;
    int64_t merged; // neighbouring taps that count as one, with that many times the K
} Layout;

typedef struct WindowPlan {
    TapKind kind;
    Patch patch;
    int64_t size; // of an element in its class
    int64_t groups;
    int64_t columns;  // output channels of a group
    int64_t channels; // the input channels that each output channel sums over
    int64_t taps;
    Extent block;
    int64_t k_block; // channels in one block of the sum
    int64_t boxes;
    int64_t across;
    Layout staged;
    Layout in_place; // its rows are NULL if the input must be staged
    bool masks;      // the input is read in place beside the padding too, with a mask
    size_t pixels;   // from here on, scratch
    size_t insides;
    size_t sums;
} WindowPlan;

static bool is_depthwise(int64_t groups, int64_t in_channels, int64_t out_channels) {
    return groups > 1 && groups == in_channels && groups == out_channels;
}

Value pack_conv(const Isa *isa, const Node *node) {
    Value weights = node->inputs[1];
    int64_t groups = node->attributes.window.groups;
    groups = is_depthwise(groups, dim(node->inputs[0], 1), dim(weights, 0)) ? 1 : groups;
    int64_t taps = shape_product(&weights->shape, 2, rank_of(weights));
    Shape shape = SHAPE(groups, dim(weights, 0) / groups, dim(weights, 1), taps);
    return pack_panels(isa, reshape(weights, shape));
}

// ---- Running

typedef struct Box {
    int64_t corner[SWEEPS];
    int64_t group;
    int64_t column; // in the group
    Region region;
    bool is_inside; // it touches no padding
    int64_t offset; // of its first pixel in the input, if so or if padding is masked
} Box;

// Neighbouring tasks share a block of the input or of the weights, whichever is larger.
static Box task_box(const WindowPlan *plan, int64_t index) {
    int64_t blocks = plan->groups * plan->across;
    bool is_tall = plan->boxes * plan->block.rows >= plan->columns * plan->taps;
    int64_t block = is_tall ? index % blocks : index / plan->boxes;
    int64_t rest = is_tall ? index / blocks : index % plan->boxes;
    Box box = {.group = block / plan->across,
               .column = block % plan->across * plan->block.columns,
               .is_inside = true};
    box.region.column = box.group * plan->columns + box.column;
    box.region.extent = (Extent){1, min_i64(plan->block.columns, plan->columns - box.column)};
    int64_t inner_positions = 1;
    for (int at = SWEEPS - 1; at >= 0; at--) {
        const Sweep *sweep = &plan->patch.sweeps[at];
        int64_t count = ceil_div(sweep->positions, sweep->box);
        int64_t corner = box.corner[at] = rest % count * sweep->box;
        int64_t length = min_i64(sweep->box, sweep->positions - corner);
        int64_t last =
            sweep_origin(sweep, corner + length - 1) + (sweep->size - 1) * sweep->dilation;
        box.is_inside = box.is_inside && sweep_origin(sweep, corner) >= 0 && last < sweep->input;
        box.offset +=
            box.is_inside || plan->masks ? sweep_origin(sweep, corner) * sweep->input_stride : 0;
        box.region.row += corner * inner_positions;
        box.region.extent.rows *= length;
        inner_positions *= sweep->positions;
        rest /= count;
    }
    return box;
}

// Returns how many taps count as one.
static int64_t fetch_input(const Job *job, Worker *worker, const Box *box, int64_t channel,
                           int64_t channels, GemmBlock *gemm) {
    const WindowPlan *plan = job->plan;
    bool is_in_place = (box->is_inside || plan->masks) && plan->in_place.rows;
    if (is_in_place && !box->is_inside) {
        uint64_t *insides = scratch_at(worker, plan->insides);
        patch_list_insides(&plan->patch, box->corner, box->region.extent.rows, insides);
        gemm->insides = insides;
    }
    const Layout *layout = is_in_place ? &plan->in_place : &plan->staged;
    if (is_in_place) {
        Elements x = operand_matrix(worker, &job->kernel->inputs[0], box->offset + channel);
        gemm->a = elements_plane(&x).data;
    } else {
        void *pixels = scratch_at(worker, plan->pixels);
        patch_stage(job, worker, &plan->patch, box->corner, channel, channels, pixels);
        gemm->a = pixels;
    }
    gemm->rows = layout->rows;
    gemm->taps = layout->taps;
    gemm->tap_count = plan->taps / layout->merged;
    return layout->merged;
}

static const void *box_weights(const Job *job, const Worker *worker, const Box *box) {
    const WindowPlan *plan = job->plan;
    int64_t column = box->group * round_up(plan->columns, job->isa->panel_columns) + box->column;
    return job->kernel->primitive == PRIM_CONV
               ? element_at(input_start(job, worker, 1), column * plan->taps * plan->channels,
                            plan->size)
               : NULL;
}

// The weights of the next task, which the same thread is likely to run, unless they are the same.
static const void *next_weights(const Job *job, const Worker *worker, int64_t index,
                                const void *weights) {
    const WindowPlan *plan = job->plan;
    if (plan->kind != TAPS_DENSE || plan->across == 1 || index + 1 == job->task_count) {
        return NULL;
    }
    Box next = task_box(plan, index + 1);
    return box_weights(job, worker, &next) == weights ? NULL : box_weights(job, worker, &next);
}

static void run_window(const Job *job, Worker *worker, int64_t index) {
    const WindowPlan *plan = job->plan;
    Box box = task_box(plan, index);
    int64_t width = job->isa->panel_columns;
    const void *weights = box_weights(job, worker, &box);
    Plane sums = dense_plane(scratch_at(worker, plan->sums), plan->block.columns);
    for (int64_t k = 0; k < plan->channels; k += plan->k_block) {
        int64_t k_count = min_i64(plan->k_block, plan->channels - k);
        bool is_last = k + k_count == plan->channels;
        GemmBlock gemm = {.kind = plan->kind, .panel_stride = plan->taps * plan->channels * width};
        int64_t merged =
            plan->kind == TAPS_DENSE
                ? fetch_input(job, worker, &box, box.group * plan->channels + k, k_count, &gemm)
                : fetch_input(job, worker, &box, box.column, box.region.extent.columns, &gemm);
        gemm.k_count = k_count * merged;
        gemm.tap_stride = plan->channels * width * merged;
        if (weights) {
            gemm.b = element_at(weights, k * width, plan->size);
            gemm.next = is_last ? next_weights(job, worker, index, weights)
                                : element_at(gemm.b, k_count * width, plan->size);
        }
        gemm_run(job, worker, &gemm, &box.region, sums, k == 0, is_last);
    }
}

// ---- Planning

// The offset of each point of a grid, in row-major order.
static int64_t *list_offsets(Arena *arena, const int64_t *counts, const int64_t *steps) {
    int64_t total = 1;
    for (int at = 0; at < SWEEPS; at++) {
        total *= counts[at];
    }
    int64_t *offsets = ARENA_NEW(arena, int64_t, total);
    int64_t done = 1;
    for (int at = SWEEPS - 1; offsets && at >= 0; done *= counts[at--]) {
        for (int64_t i = done; i < done * counts[at]; i++) {
            offsets[i] = offsets[i - done] + steps[at];
        }
    }
    return offsets;
}

static bool plan_layout(const Job *job, const WindowPlan *plan, Layout *layout, bool is_staged) {
    int64_t boxes[SWEEPS];
    int64_t sizes[SWEEPS];
    int64_t position_steps[SWEEPS];
    int64_t tap_steps[SWEEPS];
    int64_t pitch = plan->patch.pitch;
    for (int at = SWEEPS - 1; at >= 0; at--) {
        const Sweep *sweep = &plan->patch.sweeps[at];
        int64_t unit = is_staged ? pitch : sweep->input_stride;
        bool is_spread = is_staged && sweep->is_spread;
        boxes[at] = sweep->box;
        sizes[at] = sweep->size;
        position_steps[at] = sweep->box == 1 ? 0 : unit * (is_spread ? 1 : sweep->stride);
        tap_steps[at] = sweep->size == 1 ? 0 : unit * (is_spread ? sweep->box : sweep->dilation);
        pitch *= sweep->pixels;
    }
    bool merges = plan->kind == TAPS_DENSE && plan->k_block == plan->channels && !plan->masks &&
                  tap_steps[SWEEPS - 1] == plan->channels;
    layout->merged = merges ? sizes[SWEEPS - 1] : 1;
    sizes[SWEEPS - 1] /= layout->merged;
    layout->rows = list_offsets(job->arena, boxes, position_steps);
    layout->taps = list_offsets(job->arena, sizes, tap_steps);
    return layout->rows && layout->taps;
}

// The box is whole along the inner axes, cut along one, and flat along the rest.
static void shape_box(WindowPlan *plan, int64_t rows) {
    plan->block.rows = 1;
    plan->boxes = 1;
    for (int at = SWEEPS - 1; at >= 0; at--) {
        Sweep *sweep = &plan->patch.sweeps[at];
        sweep_set_box(sweep, even_piece(sweep->positions, rows, 1));
        rows = sweep->box == sweep->positions ? rows / sweep->box : 1;
        plan->block.rows *= sweep->box;
        plan->boxes *= ceil_div(sweep->positions, sweep->box);
    }
}

// How many of its taps a position sums over, on average. With masks, padding is skipped.
static int64_t usual_taps(const WindowPlan *plan) {
    if (!plan->masks) {
        return plan->taps;
    }
    double taps = 1;
    for (int at = 0; at < SWEEPS; at++) {
        const Sweep *sweep = &plan->patch.sweeps[at];
        int64_t inside = 0;
        for (int64_t tap = 0; tap < sweep->size; tap++) {
            Span span = steps_inside(sweep, tap * sweep->dilation - sweep->pad, sweep->stride,
                                     sweep->positions);
            inside += max_i64(span.to - span.from, 0);
        }
        taps *= (double)inside / (double)sweep->positions;
    }
    return max_i64((int64_t)taps, 1);
}

static void plan_blocks(Job *job, WindowPlan *plan) {
    bool is_dense = plan->kind == TAPS_DENSE;
    int64_t results = shape_count(&job->kernel->epilogue.domain);
    Extent whole = {results / (plan->groups * plan->columns), plan->columns};
    // Fetching the weights takes as long as a strip, however few the positions.
    int64_t counted =
        is_dense ? max_i64(results, STRIP_ROWS * plan->groups * plan->columns) : results;
    job->work += (double)counted * (double)plan->taps *
                 (is_dense ? (double)plan->channels * MULTIPLY_WORK : 1);
    Extent limit = {SLIDING_ROWS, SLIDING_COLUMNS};
    if (plan->masks && !is_dense) {
        limit.columns = min_i64(round_up(plan->columns, job->isa->panel_columns), MASKED_COLUMNS);
        limit.rows = min_i64(PATCH_ELEMENTS / limit.columns, SLIDING_ROWS);
    } else if (is_dense) {
        // With a small K each row reads little, so a taller block fits the cache.
        int64_t tall = BLOCK_ROWS * BLOCK_K / max_i64(plan->taps * plan->channels, plan->columns);
        limit = (Extent){min_i64(max_i64(tall, BLOCK_ROWS), SLIDING_ROWS), BLOCK_COLUMNS};
    }
    Extent block =
        grid_cut(job, plan->groups, whole, (Cutting){limit, STRIP_ROWS, FETCHING_ROWS}).block;
    plan->block.columns = block.columns;
    plan->across = ceil_div(plan->columns, block.columns);
    plan->k_block = min_i64(even_piece(plan->channels, BLOCK_K / usual_taps(plan), CHANNEL_STEP),
                            plan->channels);
    plan->patch.pitch =
        is_dense ? plan->k_block : min_i64(block.columns, round_up(plan->columns, job->isa->lanes));
    shape_box(plan, block.rows);
    while (!plan->masks && plan->block.rows > 1 &&
           patch_pixels(&plan->patch) * plan->patch.pitch > PATCH_ELEMENTS) {
        shape_box(plan, plan->block.rows * 2 / 3);
    }
    if (plan->masks) {
        plan->insides = job_reserve(job, plan->block.rows, sizeof(uint64_t));
    } else {
        plan->pixels = job_reserve(job, patch_pixels(&plan->patch) * plan->patch.pitch, plan->size);
    }
    plan->sums = job_reserve(job, plan->block.rows * block.columns, plan->size);
    job->task_count = plan->boxes * plan->groups * plan->across;
}

static void classify(Job *job, WindowPlan *plan) {
    const Kernel *kernel = job->kernel;
    const Window *window = &kernel->attributes.window;
    int64_t in_channels = kernel->inputs[0].view.shape.dims[1];
    int64_t out_channels = kernel->epilogue.domain.dims[1];
    if (kernel->primitive == PRIM_POOL) {
        plan->kind = window->reduction == REDUCE_MAX ? TAPS_MAX : TAPS_SUM;
    } else if (is_depthwise(window->groups, in_channels, out_channels)) {
        plan->kind = TAPS_DEPTHWISE;
        job->name = "depthwise";
    }
    plan->size = class_size(type_class(kernel->type));
    plan->groups = plan->kind == TAPS_DENSE ? window->groups : 1;
    plan->columns = out_channels / plan->groups;
    plan->channels = plan->kind == TAPS_DENSE ? in_channels / plan->groups : 1;
    plan->taps = 1;
    for (int at = 0; at < window->rank; at++) {
        plan->taps = min_i64(plan->taps * window->size[at], LISTED_TAPS);
    }
}

static bool has_whole_pixels(const Job *job, const WindowPlan *plan) {
    const Operand *x = &job->kernel->inputs[0];
    return type_is_native(x->type) && x->view.strides[1] == 1 &&
           (plan->kind == TAPS_DENSE || plan->columns % job->isa->lanes == 0);
}

// Staging costs as much as a depthwise convolution or a pool itself, and a dense convolution can
// skip the padding. A window that reaches far beyond the input is staged all the same, which keeps
// the offsets small.
static bool can_mask(const Job *job, const WindowPlan *plan) {
    bool is_padded = false;
    for (int at = 0; at < SWEEPS; at++) {
        const Sweep *sweep = &plan->patch.sweeps[at];
        int64_t reach =
            sweep_origin(sweep, sweep->positions - 1) + (sweep->size - 1) * sweep->dilation;
        if (max_i64(reach, -sweep_origin(sweep, 0)) > 2 * sweep->input + MASKED_TAPS ||
            sweep_origin(sweep, 0) > sweep->input) {
            return false;
        }
        is_padded |= sweep->pad > 0 || reach >= sweep->input;
    }
    bool pays = plan->kind != TAPS_DENSE || (is_padded && plan->channels >= FEWEST_MASKED_CHANNELS);
    return pays && job->kernel->type == TENON_FLOAT32 && plan->taps <= MASKED_TAPS &&
           has_whole_pixels(job, plan);
}

static bool can_read_in_place(const Job *job, const WindowPlan *plan) {
    for (int at = 0; at < SWEEPS && !plan->masks; at++) {
        const Sweep *sweep = &plan->patch.sweeps[at];
        if (max_i64((sweep->box - 1) * sweep->stride, (sweep->size - 1) * sweep->dilation) >=
            sweep->input) {
            return false;
        }
    }
    return has_whole_pixels(job, plan);
}

bool plan_window(Job *job) {
    if (planar_suits(job)) {
        return plan_planar(job);
    }
    if (depthwise_suits(job)) {
        return plan_depthwise(job);
    }
    WindowPlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan || !job_compile_image(job)) {
        return false;
    }
    patch_init(&plan->patch, job->kernel);
    classify(job, plan);
    if (plan->taps == LISTED_TAPS) { // too many to list, which counts as a lack of memory
        return false;
    }
    plan->masks = can_mask(job, plan);
    plan_blocks(job, plan);
    job->task = run_window;
    return plan_layout(job, plan, &plan->staged, true) &&
           (!can_read_in_place(job, plan) || plan_layout(job, plan, &plan->in_place, false));
}
