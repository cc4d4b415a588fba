// What matmul, convolution and attention share: blocks, panels, and the way to the epilogue.
#include <string.h>

#include "ir/build.h"
#include "providers/cpu/job.h"

enum { CACHED_RESULTS = 1 << 20 };
enum { TASKS_PER_THREAD = 8, FETCH_COLUMNS = 4 };

static Grid grid_of(int64_t results, Extent whole, Extent block) {
    block.rows = min_i64(block.rows, whole.rows);
    Grid grid = {whole, block, ceil_div(whole.rows, block.rows),
                 ceil_div(whole.columns, block.columns), 0};
    grid.count = results * grid.down * grid.across;
    return grid;
}

// Estimates how long the slowest thread takes. Fetching a block's operands counts as some more rows
// and columns, and the threads never keep quite in step.
static double grid_cost(const Grid *grid, int64_t threads, int64_t extra_rows) {
    const double lag = 0.3; // of a task
    return ((double)ceil_div(grid->count, threads) + lag) *
           (double)((grid->block.rows + extra_rows) * (grid->block.columns + FETCH_COLUMNS));
}

Grid grid_cut(const Job *job, int64_t results, Extent whole, Cutting cutting) {
    int64_t row_step = cutting.row_step;
    int64_t panel = job->isa->panel_columns;
    int64_t threads = job->work < SHARED_WORK ? 1 : job->threads;
    Extent block = {even_piece(whole.rows, cutting.limit.rows, row_step),
                    even_piece(whole.columns, cutting.limit.columns, panel)};
    Grid best = grid_of(results, whole, block);
    for (Grid grid = best; threads > 1 && grid.count < threads * TASKS_PER_THREAD;) {
        bool can_lower = block.rows > row_step;
        if (block.columns > panel && (2 * block.columns > block.rows || !can_lower)) {
            block.columns = even_piece(whole.columns, block.columns - panel, panel);
        } else if (can_lower) {
            block.rows = even_piece(whole.rows, block.rows - row_step, row_step);
        } else {
            break;
        }
        grid = grid_of(results, whole, block);
        if (grid_cost(&grid, threads, cutting.extra_rows) <
            grid_cost(&best, threads, cutting.extra_rows)) {
            best = grid;
        }
    }
    return best;
}

// Neighbouring tasks share a block of the larger operand.
Region grid_region(const Grid *grid, int64_t index) {
    int64_t result = index / (grid->down * grid->across);
    index %= grid->down * grid->across;
    bool is_tall = grid->whole.rows >= grid->whole.columns;
    int64_t row = (is_tall ? index / grid->across : index % grid->down) * grid->block.rows;
    int64_t column = (is_tall ? index % grid->across : index / grid->down) * grid->block.columns;
    return (Region){result * grid->whole.rows + row,
                    column,
                    {min_i64(grid->block.rows, grid->whole.rows - row),
                     min_i64(grid->block.columns, grid->whole.columns - column)}};
}

int64_t grid_next_column(const Grid *grid, int64_t index) {
    int64_t next = index + 1 < grid->count ? grid_region(grid, index + 1).column : -1;
    return next == grid_region(grid, index).column ? -1 : next;
}

Value pack_panels(const Isa *isa, Value weights) {
    static const int order[] = {0, 1, 4, 3, 2};
    int64_t columns = dim(weights, 1);
    int64_t panels = ceil_div(columns, isa->panel_columns);
    Value padded = pad_axis(weights, 1, 0, panels * isa->panel_columns - columns);
    Value packed = transpose(split_axis(padded, 1, panels, isa->panel_columns), order);
    if (!type_is_native(packed->type)) {
        packed = cast(packed, type_is_float(packed->type) ? TENON_FLOAT32 : TENON_INT32);
    }
    return contiguous(packed);
}

void load_rows(const Isa *isa, Plane out, Elements in, const Nest *rows, int64_t first,
               Extent extent) {
    in.row_stride = nest_stride(rows, 0);
    for (int64_t row = 0, run = 0; row < extent.rows; row += run) {
        Elements part = in;
        run = min_i64(nest_locate(rows, first + row, &part.offset), extent.rows - row);
        void *to = element_at(out.data, row * out.row_stride, class_size(type_class(in.type)));
        plane_load(isa, dense_plane(to, out.row_stride), &part, (Extent){run, extent.columns});
    }
}

void load_panels(const Isa *isa, void *panels, Elements in, Extent extent) {
    int64_t size = class_size(type_class(in.type));
    int64_t width = isa->panel_columns;
    for (int64_t column = 0; column < extent.columns; column += width) {
        void *panel = element_at(panels, column * extent.rows, size);
        Extent part = {extent.rows, min_i64(width, extent.columns - column)};
        if (part.columns < width) {
            memset(panel, 0, (size_t)(extent.rows * width * size));
        }
        plane_load(isa, dense_plane(panel, width), &in, part);
        in.offset += width * in.column_stride;
    }
}

static GemmLoop gemm_loop(const Isa *isa, Class class, TapKind kind) {
    if (class == CLASS_F32) {
        return isa->gemm;
    }
    if (kind == TAPS_DENSE) {
        return isa->dense_gemms[class];
    }
    return class == CLASS_I32 ? isa->sliding_ints : plain_loops(class)->sliding_gemm;
}

void gemm_run(const Job *job, Worker *worker, GemmBlock *gemm, const Region *region, Plane sums,
              bool is_first, bool is_last) {
    gemm->extent = region->extent;
    gemm->panel_columns = job->isa->panel_columns;
    gemm->partial = is_first ? NULL : sums.data;
    gemm->out = sums.data;
    gemm->partial_stride = gemm->out_stride = sums.row_stride;
    bool is_aimed = is_last && fused_attach_chain(&job->epilogue, worker, region, gemm);
    gemm->is_out_cold = is_aimed && job->results > CACHED_RESULTS;
    gemm_loop(job->isa, type_class(job->kernel->accumulator), gemm->kind)(gemm);
    if (is_aimed) {
        fused_activate(&job->epilogue, dense_plane(gemm->out, gemm->out_stride), region->extent);
    } else if (is_last) {
        fused_run(&job->epilogue, worker, region, sums);
    }
}
