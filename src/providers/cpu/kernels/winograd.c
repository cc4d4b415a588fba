// 3x3 convolution by Winograd's method. A tile of 2x2 or 4x4 results comes from 16 or 36 points,
// for each of which the channels are mixed by a plain GEMM. A task is some tiles, consecutive in
// row-major order, by a block of output channels.
//
// Each result of a 2x2 tile is computed from its own window alone. In a 4x4 tile the other pixels
// only cancel out, which leaves their rounding errors, so those tiles are not the default.
//
// With a dilation, the positions that are that far apart make up a plain image: a phase.
//
// Where the points' weights would take too much memory, each task makes them from the plain ones.
#include <math.h>

#include "ir/build.h"
#include "providers/cpu/kernels/winograd.h"

enum {
    WINDOW = 3,
    TAPS = WINDOW * WINDOW,
    BLOCK_TILES = 54, // which share the fetching of the weights
    FEW_CHANNELS = 64,
    FEW_CHANNELS_TILES = 30, // their weights stay in the cache, and so should the points
    BLOCK_COLUMNS = 256,
    BLOCK_K = 256,
    CACHED_WEIGHTS = 64 * 1024,
    MOST_POINTS = (LARGE_TILE + 2) * (LARGE_TILE + 2),
    FEWEST_TILES = 24,        // with fewer, a GEMM waits for its weights
    FREE_GROWTH = 512 * 1024, // elements
    LATE_TILES = 96,          // in a block that makes its own weights
    LATE_K = 128,
    LATE_WEIGHTS = 4096, // of each point, at a time
    LINES = SWEEPS - 2,
    PIXELS = SWEEPS - 1
};

static int64_t point_count(int64_t side) {
    return (side + 2) * (side + 2);
}

// Along one axis of one phase.
static int64_t tiles_along(int64_t positions, int64_t dilation, int64_t side) {
    return ceil_div(ceil_div(positions, dilation), side);
}

// ---- The choice, and the weights

static bool is_plain_window(const Node *node) {
    const Window *window = &node->attributes.window;
    for (int axis = 0; axis < window->rank; axis++) {
        if (window->size[axis] != WINDOW || window->stride[axis] != 1 ||
            window->dilation[axis] != window->dilation[0]) {
            return false;
        }
    }
    return window->rank == 2 && window->groups == 1 &&
           window->dilation[0] <= min_i64(node->shape.dims[2], node->shape.dims[3]);
}

bool winograd_may_grow(const Node *node, double growth) {
    return growth <= (double)max_i64(node->count + node->inputs[0]->count, FREE_GROWTH);
}

typedef struct Method {
    int side;     // of a tile; 0 for direct sums
    bool is_late; // the tasks make the points' weights
} Method;

static Method choose_method(const Node *node, int largest) {
    static const Method methods[] = {{SMALL_TILE, false}, {LARGE_TILE, false}, {SMALL_TILE, true}};
    const double transform_cost = 6; // in multiply-adds, for each point and channel
    const int64_t late_cost = 4;     // in tiles, for each block
    const double least_gain = 1.25;
    const int64_t *dims = node->shape.dims;
    double reads = (double)dim(node->inputs[0], 1);
    double writes = (double)dims[1];
    int64_t dilation = node->attributes.window.dilation[0];
    // Direct sums skip the taps that a dilation takes out of the image.
    double taps = (WINDOW - 2 * (double)(dilation - 1) / (double)dims[2]) *
                  (WINDOW - 2 * (double)(dilation - 1) / (double)dims[3]);
    double least = (double)node->count * reads * taps / least_gain;
    Method best = {0};
    for (const Method *method = methods; method < methods + COUNT_OF(methods); method++) {
        int64_t tiles = dims[0] * dilation * dilation *
                        tiles_along(dims[2], dilation, method->side) *
                        tiles_along(dims[3], dilation, method->side);
        tiles = method->is_late ? tiles + late_cost * ceil_div(tiles, LATE_TILES)
                                : max_i64(tiles, FEWEST_TILES);
        double points = (double)point_count(method->side);
        double cost = points * (double)tiles * (reads * writes + transform_cost * (reads + writes));
        if (method->side <= largest && cost < least &&
            (method->is_late || winograd_may_grow(node, (points - TAPS) * reads * writes))) {
            least = cost;
            best = *method;
        }
    }
    return best;
}

static bool uses_tap(Value weights, int64_t first, int64_t taps) {
    for (int64_t channel = 0; channel < dim(weights, 1); channel++) {
        if (scalar_load(weights->type, weights->data, first + channel * taps).real != 0) {
            return true;
        }
    }
    return false;
}

bool ignores_a_tap(Value weights) {
    int64_t taps = shape_product(&weights->shape, 2, rank_of(weights));
    bool is_stored = weights->primitive == PRIM_CONSTANT && weights->data;
    for (int64_t start = 0; is_stored && start < weights->count; start += dim(weights, 1) * taps) {
        int64_t used = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            used += uses_tap(weights, start + tap, taps);
        }
        if (used != 0 && used != taps) {
            return true;
        }
    }
    return false;
}

Value pack_points(const Isa *isa, const Node *node, Value shares) {
    Value taps = merge_axes(pack_conv(isa, node), 3, 5);
    Value both = concat((Value[]){matmul(shares, taps), taps}, 2, 2);
    return split_axis(both, 3, dim(node->inputs[1], 1), isa->panel_columns);
}

// What a tap adds to a point along one axis. The points are 0, pairs of roots, and infinity.
static double tap_share(int side, int point, int tap) {
    const double near = NEAR_ROOT;
    const double far = FAR_ROOT;
    if (point == side + 1) {
        return tap == WINDOW - 1;
    }
    if (point == 0) {
        return (tap == 0) / (side == SMALL_TILE ? 1 : near * near * far * far);
    }
    double size = side == SMALL_TILE ? 1 : point <= 2 ? near : far;
    double other = point <= 2 ? far : near;
    double root = point % 2 ? size : -size;
    double powers[WINDOW] = {1, root, root * root};
    return powers[tap] / (side == SMALL_TILE ? 2 : 2 * size * size * (size * size - other * other));
}

Value pack_winograd(const Isa *isa, const Node *node, int largest_tile) {
    Value weights = node->inputs[1];
    if (largest_tile == 0 || type_class(node->type) != CLASS_F32 || !node_is_weight(weights) ||
        dim(weights, 1) < CHANNEL_STEP) {
        return NULL;
    }
    if (node->attributes.window.rank == 1) {
        return pack_winograd_1d(isa, node);
    }
    Method method = is_plain_window(node) ? choose_method(node, largest_tile) : (Method){0};
    int side = method.side;
    if (side == 0 || ignores_a_tap(weights)) {
        return NULL;
    }
    if (method.is_late) {
        return pack_conv(isa, node);
    }
    float shares[MOST_POINTS][TAPS];
    int64_t points = point_count(side);
    for (int point = 0; point < points; point++) {
        for (int tap = 0; tap < TAPS; tap++) {
            shares[point][tap] = (float)(tap_share(side, point / (side + 2), tap % WINDOW) *
                                         tap_share(side, point % (side + 2), tap / WINDOW));
        }
    }
    return pack_points(isa, node, literal(node->graph, TENON_FLOAT32, SHAPE(points, TAPS), shares));
}

// ---- Running

typedef struct WinogradPlan {
    int side;
    int64_t stored_points; // whose weights come before the plain ones; 0 if the tasks make them
    Patch patch;
    int64_t dilation;
    Extent tiles; // of one phase of one image
    Grid grid;
    int64_t channels;
    int64_t k_block;
    bool reads_in_place;
    bool fetches_images;
    int64_t *rows;
    int64_t panel_stride;
    int64_t in_stride; // between points
    int64_t sum_stride;
    size_t pixels; // from here on, scratch
    size_t in;
    size_t sums;
    size_t weights;     // of the points, for one panel and some channels
    size_t results;     // of a run, before the epilogue
    size_t direct_sums; // of one line of a run
} WinogradPlan;

// Tiles that lie side by side. The last of a phase may have no results.
typedef struct Run {
    int64_t tiles;
    int64_t corner[SWEEPS];
    Extent extent; // in results
} Run;

static Run run_from(const WinogradPlan *plan, int64_t tile, int64_t most) {
    int64_t line = tile / plan->tiles.columns;
    int64_t column = tile % plan->tiles.columns;
    Run run = {.tiles = min_i64(most, plan->tiles.columns - column)};
    int64_t step = plan->dilation;
    int64_t phase = line / plan->tiles.rows;
    run.corner[0] = phase / (step * step);
    run.corner[LINES] = line % plan->tiles.rows * plan->side * step + phase / step % step;
    run.corner[PIXELS] = column * plan->side * step + phase % step;
    Extent left = {plan->patch.sweeps[LINES].positions - run.corner[LINES],
                   plan->patch.sweeps[PIXELS].positions - run.corner[PIXELS]};
    run.extent.rows = min_i64(plan->side, ceil_div(max_i64(left.rows, 0), step));
    run.extent.columns = min_i64(run.tiles * plan->side, ceil_div(max_i64(left.columns, 0), step));
    return run;
}

// The part of a run's pixels that is not padding. `pixels` is moved on to the first of them.
static Span span_inside(const Sweep *sweep, int64_t position, float **pixels) {
    int64_t first = sweep_origin(sweep, position);
    Span span = steps_inside(sweep, first, sweep->dilation, INT64_MAX);
    *pixels +=
        span.to > span.from ? (first + span.from * sweep->dilation) * sweep->input_stride : 0;
    return span;
}

// Copies the pixels that some lines of a run read, and returns the stride of the copy's lines.
static int64_t stage_pixels(const Job *job, Worker *worker, const int64_t *corner, Extent box,
                            int64_t channel, int64_t channels) {
    const WinogradPlan *plan = job->plan;
    Patch patch = plan->patch; // for one position, whose window covers the box's
    patch.sweeps[LINES].size = box.rows + WINDOW - 1;
    patch.sweeps[PIXELS].size = box.columns + WINDOW - 1;
    sweep_set_box(&patch.sweeps[LINES], 1);
    sweep_set_box(&patch.sweeps[PIXELS], 1);
    patch_stage(job, worker, &patch, corner, channel, channels, scratch_at(worker, plan->pixels));
    return patch.pitch * patch.sweeps[PIXELS].pixels;
}

static void fetch_pixels(const Job *job, Worker *worker, const Run *run, int64_t channel,
                         Transform *transform) {
    const WinogradPlan *plan = job->plan;
    const Sweep *sweeps = plan->patch.sweeps;
    if (plan->reads_in_place) {
        transform->pixels = (float *)input_start(job, worker, 0) +
                            run->corner[0] * sweeps[0].input_stride + channel;
        transform->pixel_stride = sweeps[PIXELS].input_stride * plan->dilation;
        transform->line_stride = sweeps[LINES].input_stride * plan->dilation;
        transform->lines = span_inside(&sweeps[LINES], run->corner[LINES], &transform->pixels);
        transform->columns = span_inside(&sweeps[PIXELS], run->corner[PIXELS], &transform->pixels);
        return;
    }
    Extent box = {plan->side, run->tiles * plan->side};
    transform->pixels = scratch_at(worker, plan->pixels);
    transform->pixel_stride = plan->patch.pitch;
    transform->line_stride =
        stage_pixels(job, worker, run->corner, box, channel, transform->channels);
    transform->lines = transform->columns = (Span){0, INT64_MAX};
}

static void read_tiles(const Job *job, Worker *worker, const Region *region, int64_t channel,
                       int64_t channels) {
    const WinogradPlan *plan = job->plan;
    for (int64_t done = 0; done < region->extent.rows;) {
        Run run = run_from(plan, region->row + done, region->extent.rows - done);
        Transform transform = {.side = plan->side,
                               .extent = run.extent,
                               .channels = channels,
                               .points =
                                   (float *)scratch_at(worker, plan->in) + done * plan->k_block,
                               .tile_stride = plan->k_block,
                               .point_stride = plan->in_stride};
        fetch_pixels(job, worker, &run, channel, &transform);
        job->isa->to_points(&transform);
        done += run.tiles;
    }
}

// Stretches of memory for the GEMMs to prefetch, a piece for each point.
typedef struct Pieces {
    const float *starts[MOST_POINTS];
    int64_t counts[MOST_POINTS];
    int count;
} Pieces;

static void add_lines(Pieces *pieces, const float *start, Extent extent, int64_t stride, int cuts) {
    for (int64_t line = 0; line < extent.rows; line++) {
        for (int cut = 0; cut < cuts && pieces->count < MOST_POINTS; cut++) {
            pieces->starts[pieces->count] = start + line * stride + extent.columns * cut / cuts;
            pieces->counts[pieces->count++] = ceil_div(extent.columns, cuts);
        }
    }
}

// From the first of its results to the last.
static Region run_region(const WinogradPlan *plan, const Run *run, int64_t column,
                         int64_t columns) {
    int64_t width = plan->patch.sweeps[PIXELS].positions;
    int64_t line = run->corner[0] * plan->patch.sweeps[LINES].positions + run->corner[LINES];
    int64_t last = ((run->extent.rows - 1) * width + run->extent.columns - 1) * plan->dilation;
    return (Region){line * width + run->corner[PIXELS], column, {last + 1, columns}};
}

// Weights that every task shares stay in the cache, and the images are what is worth fetching: this
// task's results, and the pixels that only the next one reads.
static void list_pieces(const Job *job, const Worker *worker, const Region *region,
                        Pieces *pieces) {
    const WinogradPlan *plan = job->plan;
    const Sweep *sweeps = plan->patch.sweeps;
    int cuts = (int)point_count(plan->side) / (2 * plan->side);
    Run run = run_from(plan, region->row, region->extent.rows);
    Region results = run_region(plan, &run, 0, region->extent.columns);
    GemmBlock aimed = {0};
    if (fused_attach_chain(&job->epilogue, worker, &results, &aimed)) {
        add_lines(pieces, aimed.out,
                  (Extent){run.extent.rows, run.extent.columns * aimed.out_stride},
                  sweeps[PIXELS].positions * aimed.out_stride, cuts);
    }
    run = run_from(plan, region->row + region->extent.rows, region->extent.rows);
    int64_t line = sweep_origin(&sweeps[LINES], run.corner[LINES]) + WINDOW - 1;
    if (run.corner[0] < sweeps[0].input && line >= 0 && run.corner[PIXELS] < sweeps[PIXELS].input) {
        int64_t offset = run.corner[0] * sweeps[0].input_stride +
                         line * sweeps[LINES].input_stride +
                         run.corner[PIXELS] * sweeps[PIXELS].input_stride;
        Extent extent = {min_i64(plan->side, sweeps[LINES].input - line),
                         run.extent.columns * sweeps[PIXELS].input_stride};
        add_lines(pieces, (float *)input_start(job, worker, 0) + offset, extent,
                  sweeps[LINES].input_stride, cuts);
    }
}

// The weights of the first point, from an output channel and an input channel on.
static const float *weights_at(const Job *job, const Worker *worker, int64_t column,
                               int64_t channel) {
    const WinogradPlan *plan = job->plan;
    int64_t width = job->isa->panel_columns;
    return (float *)input_start(job, worker, 1) + column / width * plan->panel_stride +
           channel * width;
}

// What the GEMMs of all points have in common.
static GemmBlock point_gemm(const Job *job, Extent extent, int64_t channels) {
    static const int64_t one_tap = 0;
    const WinogradPlan *plan = job->plan;
    return (GemmBlock){.extent = {extent.rows, round_up(extent.columns, job->isa->lanes)},
                       .rows = plan->rows,
                       .taps = &one_tap,
                       .tap_count = 1,
                       .k_count = channels,
                       .panel_stride = plan->panel_stride,
                       .partial_stride = plan->grid.block.columns,
                       .out_stride = plan->grid.block.columns};
}

static void mix_points(const Job *job, Worker *worker, const Region *region, int64_t channel,
                       int64_t channels) {
    const WinogradPlan *plan = job->plan;
    int64_t points = point_count(plan->side);
    int64_t width = job->isa->panel_columns;
    const float *weights = weights_at(job, worker, region->column, channel);
    GemmBlock gemm = point_gemm(job, region->extent, channels);
    Pieces pieces = {0};
    if (plan->fetches_images) {
        list_pieces(job, worker, region, &pieces);
    }
    for (int64_t point = 0; point < points; point++) {
        gemm.a = (float *)scratch_at(worker, plan->in) + point * plan->in_stride;
        gemm.b = weights + point * plan->channels * width;
        gemm.next = point + 1 < points ? (float *)gemm.b + plan->channels * width : NULL;
        if (plan->fetches_images) {
            gemm.next = pieces.starts[point];
            gemm.next_count = pieces.counts[point];
        }
        gemm.out = (float *)scratch_at(worker, plan->sums) + point * plan->sum_stride;
        gemm.partial = channel > 0 ? gemm.out : NULL;
        job->isa->gemm(&gemm);
    }
}

// Makes the weights for a piece of a panel at a time, while its GEMMs prefetch the next one's taps.
static void mix_points_late(const Job *job, Worker *worker, const Region *region, int64_t channel,
                            int64_t channels) {
    const WinogradPlan *plan = job->plan;
    int64_t width = job->isa->panel_columns;
    int64_t tap_stride = plan->channels * width;
    int64_t stride = LATE_WEIGHTS + CHANNEL_STEP;
    float *weights = scratch_at(worker, plan->weights);
    for (int64_t column = 0; column < region->extent.columns; column += width) {
        Extent extent = {region->extent.rows, min_i64(width, region->extent.columns - column)};
        for (int64_t k = 0; k < channels; k += LATE_WEIGHTS / width) {
            GemmBlock gemm = point_gemm(job, extent, min_i64(LATE_WEIGHTS / width, channels - k));
            const float *taps = weights_at(job, worker, region->column + column, channel + k);
            const float *next = k + gemm.k_count < channels ? taps + LATE_WEIGHTS : NULL;
            if (!next && column + width < region->extent.columns) {
                next = weights_at(job, worker, region->column + column + width, channel);
            }
            job->isa->taps_to_points(weights, stride, taps, tap_stride, gemm.k_count * width);
            for (int64_t point = 0; point < point_count(SMALL_TILE); point++) {
                gemm.a = (float *)scratch_at(worker, plan->in) + point * plan->in_stride + k;
                gemm.b = weights + point * stride;
                gemm.next = next && point < TAPS ? next + point * tap_stride : NULL;
                gemm.out =
                    (float *)scratch_at(worker, plan->sums) + point * plan->sum_stride + column;
                gemm.partial = channel + k > 0 ? gemm.out : NULL;
                job->isa->gemm(&gemm);
            }
        }
    }
}

// Leaves a run's results in the scratch. False if some are not finite.
static bool keep_results(const Job *job, Worker *worker, Transform *transform) {
    const WinogradPlan *plan = job->plan;
    transform->pixels = scratch_at(worker, plan->results);
    transform->pixel_stride = transform->channels;
    transform->line_pixels = transform->extent.columns;
    transform->finish = (Finish){0};
    return job->isa->to_pixels(transform);
}

// Sums one line of results term by term, into `gemm->out`.
static void sum_directly(const Job *job, Worker *worker, const int64_t *corner, int64_t column,
                         GemmBlock gemm) {
    const WinogradPlan *plan = job->plan;
    int64_t taps[TAPS];
    gemm.taps = taps;
    gemm.tap_count = TAPS;
    gemm.tap_stride = plan->channels * job->isa->panel_columns;
    for (int64_t channel = 0; channel < plan->channels; channel += plan->k_block) {
        gemm.k_count = min_i64(plan->k_block, plan->channels - channel);
        int64_t line_stride =
            stage_pixels(job, worker, corner, (Extent){1, gemm.extent.rows}, channel, gemm.k_count);
        for (int tap = 0; tap < TAPS; tap++) {
            taps[tap] = tap / WINDOW * line_stride + tap % WINDOW * plan->k_block;
        }
        gemm.b = weights_at(job, worker, column, channel) + plan->stored_points * gemm.tap_stride;
        gemm.partial = channel > 0 ? gemm.out : NULL;
        job->isa->gemm(&gemm);
    }
}

void finish_results(const Job *job, Worker *worker, const Region *region, Plane results) {
    GemmBlock aimed = {.extent = region->extent,
                       .b = results.data, // with no taps, it is never read
                       .partial = results.data,
                       .partial_stride = results.row_stride};
    if (!fused_attach_chain(&job->epilogue, worker, region, &aimed)) {
        fused_run(&job->epilogue, worker, region, results);
        return;
    }
    job->isa->gemm(&aimed);
    fused_activate(&job->epilogue, dense_plane(aimed.out, aimed.out_stride), region->extent);
}

void keep_finite(Plane sums, Plane results, Extent extent) {
    for (int64_t row = 0; row < extent.rows; row++) {
        for (int64_t column = 0; column < extent.columns; column++) {
            float result = ((float *)results.data)[row * results.row_stride + column];
            if (isfinite(result)) {
                ((float *)sums.data)[row * sums.row_stride + column] = result;
            }
        }
    }
}

// Takes a line of a run through the epilogue. With a dilation, its results are no neighbours.
static void finish_line(const Job *job, Worker *worker, Region region, Plane results) {
    const WinogradPlan *plan = job->plan;
    int64_t count = region.extent.rows;
    region.extent.rows = plan->dilation == 1 ? count : 1;
    for (int64_t at = 0; at < count; at += region.extent.rows, region.row += plan->dilation) {
        finish_results(job, worker, &region, plane_from(results, at, 0, sizeof(float)));
    }
}

// The transforms subtract an infinity from itself, and can overflow where the sum would not. So the
// results that are not finite are replaced by direct sums. The others keep their bits.
static void redo_run(const Job *job, Worker *worker, Run run, int64_t column,
                     Transform *transform) {
    const WinogradPlan *plan = job->plan;
    keep_results(job, worker, transform);
    float *results = transform->pixels;
    float *sums = scratch_at(worker, plan->direct_sums);
    int64_t stride = plan->grid.block.columns;
    run.extent.rows = 1;
    for (int64_t line = 0; line < transform->extent.rows;
         line++, run.corner[LINES] += plan->dilation) {
        Region region = run_region(plan, &run, column, transform->channels);
        region.extent.rows = run.extent.columns;
        GemmBlock gemm = {.extent = region.extent,
                          .a = scratch_at(worker, plan->pixels),
                          .rows = plan->rows,
                          .b = weights_at(job, worker, column, 0),
                          .panel_stride = plan->panel_stride,
                          .partial_stride = stride,
                          .out = sums,
                          .out_stride = stride};
        sum_directly(job, worker, run.corner, column, gemm);
        keep_finite(dense_plane(sums, stride), dense_plane(results, transform->channels),
                    region.extent);
        results += region.extent.rows * transform->channels;
        finish_line(job, worker, region, dense_plane(sums, stride));
    }
}

// False if some results are not finite, and the run has to be written again.
static bool write_run(const Job *job, Worker *worker, const Run *run, int64_t column,
                      Transform *transform) {
    const WinogradPlan *plan = job->plan;
    int64_t width = plan->patch.sweeps[PIXELS].positions;
    Region region = run_region(plan, run, column, transform->channels);
    GemmBlock aimed = {0};
    if (fused_attach_chain(&job->epilogue, worker, &region, &aimed)) {
        transform->pixels = aimed.out;
        transform->pixel_stride = aimed.out_stride * plan->dilation;
        transform->line_pixels = width;
        transform->finish = aimed.finish;
        transform->finish.residual_stride *= plan->dilation;
        bool is_finite = job->isa->to_pixels(transform);
        for (int64_t at = 0; at < run->extent.rows; at++) {
            float *line = transform->pixels + at * width * transform->pixel_stride;
            fused_activate(&job->epilogue, dense_plane(line, transform->pixel_stride),
                           (Extent){run->extent.columns, transform->channels});
        }
        return is_finite;
    }
    if (!keep_results(job, worker, transform)) {
        return false;
    }
    region.extent.rows = run->extent.columns;
    for (int64_t at = 0; at < run->extent.rows; at++, region.row += width * plan->dilation) {
        float *pixels = transform->pixels + at * transform->line_pixels * transform->channels;
        finish_line(job, worker, region, dense_plane(pixels, transform->channels));
    }
    return true;
}

static void write_tiles(const Job *job, Worker *worker, const Region *region) {
    const WinogradPlan *plan = job->plan;
    int64_t stride = plan->grid.block.columns;
    for (int64_t done = 0; done < region->extent.rows;) {
        Run run = run_from(plan, region->row + done, region->extent.rows - done);
        Transform transform = {.side = plan->side,
                               .extent = run.extent,
                               .channels = region->extent.columns,
                               .points = (float *)scratch_at(worker, plan->sums) + done * stride,
                               .tile_stride = stride,
                               .point_stride = plan->sum_stride};
        if (run.extent.rows > 0 && run.extent.columns > 0 &&
            !write_run(job, worker, &run, region->column, &transform)) {
            redo_run(job, worker, run, region->column, &transform);
        }
        done += run.tiles;
    }
}

static void run_winograd(const Job *job, Worker *worker, int64_t index) {
    const WinogradPlan *plan = job->plan;
    Region region = grid_region(&plan->grid, index);
    for (int64_t channel = 0; channel < plan->channels; channel += plan->k_block) {
        int64_t channels = min_i64(plan->k_block, plan->channels - channel);
        read_tiles(job, worker, &region, channel, channels);
        (plan->stored_points > 0 ? mix_points : mix_points_late)(job, worker, &region, channel,
                                                                 channels);
    }
    write_tiles(job, worker, &region);
}

// ---- Planning

// Points are padded by a cache line, so that they share no cache sets.
static void plan_blocks(Job *job, WinogradPlan *plan) {
    const int64_t *dims = job->kernel->epilogue.domain.dims;
    int64_t points = point_count(plan->side);
    plan->tiles = (Extent){tiles_along(dims[2], plan->dilation, plan->side),
                           tiles_along(dims[3], plan->dilation, plan->side)};
    Extent whole = {dims[0] * plan->dilation * plan->dilation * plan->tiles.rows *
                        plan->tiles.columns,
                    dims[1]};
    job->work +=
        (double)(points * whole.rows) * (double)(whole.columns * plan->channels) * MULTIPLY_WORK;
    int64_t tiles =
        max_i64(plan->channels, whole.columns) > FEW_CHANNELS ? BLOCK_TILES : FEW_CHANNELS_TILES;
    if (plan->stored_points == 0) {
        tiles = LATE_TILES;
        plan->weights = job_reserve(job, points * (LATE_WEIGHTS + CHANNEL_STEP), sizeof(float));
    }
    plan->grid =
        grid_cut(job, 1, whole, (Cutting){{tiles, BLOCK_COLUMNS}, STRIP_ROWS, 2 * FETCHING_ROWS});
    plan->grid.block.columns =
        min_i64(plan->grid.block.columns, round_up(whole.columns, job->isa->lanes));
    Extent block = plan->grid.block;
    plan->patch.pitch = plan->k_block =
        even_piece(plan->channels, plan->stored_points > 0 ? BLOCK_K : LATE_K, CHANNEL_STEP);
    plan->in_stride = block.rows * plan->k_block + CHANNEL_STEP;
    plan->sum_stride = block.rows * block.columns + CHANNEL_STEP;
    plan->in = job_reserve(job, points * plan->in_stride, sizeof(float));
    plan->sums = job_reserve(job, points * plan->sum_stride, sizeof(float));
    int64_t run_width = plan->side * block.rows;
    plan->pixels =
        job_reserve(job, (plan->side + 2) * (run_width + 2) * plan->k_block, sizeof(float));
    plan->results = job_reserve(job, plan->side * run_width * block.columns, sizeof(float));
    plan->direct_sums = job_reserve(job, run_width * block.columns, sizeof(float));
    plan->panel_stride = (plan->stored_points + TAPS) * plan->channels * job->isa->panel_columns;
    plan->fetches_images = plan->stored_points > 0 && plan->dilation == 1 && plan->reads_in_place &&
                           plan->grid.across == 1 && plan->k_block >= plan->channels &&
                           points * plan->channels * whole.columns <= CACHED_WEIGHTS;
    job->task_count = plan->grid.count;
}

bool plan_winograd(Job *job) {
    if (job->kernel->attributes.window.rank == 1) {
        return plan_winograd_1d(job);
    }
    const Operand *x = &job->kernel->inputs[0];
    WinogradPlan *plan = job_new_plan(job, sizeof *plan);
    if (!plan || !job_compile_image(job)) {
        return false;
    }
    patch_init(&plan->patch, job->kernel);
    plan->stored_points = job->kernel->inputs[1].view.shape.dims[2] - TAPS;
    bool is_small = plan->stored_points < point_count(LARGE_TILE);
    plan->side = is_small ? SMALL_TILE : LARGE_TILE;
    for (int at = 0; at < SWEEPS; at++) {
        sweep_set_box(&plan->patch.sweeps[at], 1);
    }
    plan->dilation = job->kernel->attributes.window.dilation[0];
    plan->channels = x->view.shape.dims[1];
    plan->reads_in_place =
        type_is_native(x->type) && x->view.strides[1] == 1 && plan->channels % job->isa->lanes == 0;
    plan_blocks(job, plan);
    job->name = is_small ? "winograd_2x2" : "winograd_4x4";
    job->task = run_winograd;
    plan->rows = job_list_rows(job, plan->side * plan->grid.block.rows, plan->k_block);
    return plan->rows != NULL;
}
