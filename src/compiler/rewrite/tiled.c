// Puts boxes together from a tensor's tiles, and moves them into and out of pages.
#include "compiler/rewrite/boxes.h"

static int64_t tiles_along(const Grid *grid, int axis) {
    return ceil_div(grid->whole.dims[axis], grid->tile.dims[axis]);
}

int64_t grid_count(const Grid *grid) {
    int64_t count = 1;
    for (int axis = 0; axis < grid->whole.rank; axis++) {
        count *= tiles_along(grid, axis);
    }
    return count;
}

Box grid_tile(const Grid *grid, int64_t number) {
    Box box = {.shape = grid->tile};
    for (int axis = grid->whole.rank - 1; axis >= 0; axis--) {
        int64_t start = number % tiles_along(grid, axis) * grid->tile.dims[axis];
        box_set(&box, axis, start, min_i64(start + grid->tile.dims[axis], grid->whole.dims[axis]));
        number /= tiles_along(grid, axis);
    }
    return box;
}

// Where the box leaves the first tile that it touches.
static int64_t first_tile_end(const Grid *grid, const Box *box, int axis) {
    return min_i64(round_up(box->start[axis] + 1, grid->tile.dims[axis]), box_end(box, axis));
}

static void add_part(Values *parts, Value part) {
    if (!LIST_PUSH(&part->graph->arena, parts, part)) {
        graph_fail_memory(part->graph);
    }
}

static Value joined(Graph *graph, const Values *parts, int axis) {
    return graph->status == TENON_OK ? concat(parts->items, parts->count, axis) : &graph->invalid;
}

Value combine_partials(Value a, Value b, Reduction reduction) {
    static const MapFunction functions[] = {[REDUCE_SUM] = MAP_ADD,
                                            [REDUCE_PRODUCT] = MAP_MUL,
                                            [REDUCE_MIN] = MAP_MIN,
                                            [REDUCE_MAX] = MAP_MAX};
    if (a->type == TENON_BOOL) {
        return reduction == REDUCE_MIN || reduction == REDUCE_PRODUCT ? both(a, b) : either(a, b);
    }
    node_base(a)->is_inner = node_base(b)->is_inner =
        type_is_float(a->type) && type_bits(a->type) == 16;
    return binary(functions[reduction], a, b);
}

// Along the axes before `axis`, the box lies in one tile, which `number` counts.
static Value read_from(const Tiled *tensor, Box box, int axis, int64_t number) {
    const Grid *grid = &tensor->grid;
    if (axis == box.shape.rank) {
        Box held = grid_tile(grid, number);
        return box_slice(tensor->tiles[number], &held, &box);
    }
    Values parts = {0};
    Value total = NULL;
    for (int64_t start = box.start[axis], end = box_end(&box, axis); start < end;) {
        box_set(&box, axis, start, end);
        box_set(&box, axis, start, first_tile_end(grid, &box, axis));
        Value part = read_from(tensor, box, axis + 1,
                               number * tiles_along(grid, axis) + start / grid->tile.dims[axis]);
        if (tensor->partial.axes & axis_bit(axis)) {
            total = total ? combine_partials(total, part, tensor->partial.reduction) : part;
        } else {
            add_part(&parts, part);
        }
        start = box_end(&box, axis);
    }
    total = total ? total : joined(tensor->tiles[0]->graph, &parts, axis);
    total->is_inner |= tensor->is_inner;
    return total;
}

Value tiled_read(const Tiled *tensor, const Box *box) {
    return read_from(tensor, *box, 0, 0);
}

// ---- Pages

static int outermost_axis(const Box *box) {
    int axis = 0;
    while (axis < box->shape.rank - 1 && box->shape.dims[axis] == 1) {
        axis++;
    }
    return axis;
}

static bool lies_in_one_page(const Shape *whole, const Box *box, int64_t page) {
    View view = box_view(view_dense(whole), box);
    ViewSpan span = view_span(&view);
    return span.first / page == span.last / page;
}

// Where the box leaves its first page along its outermost axis. That is after one position at the
// least, even if this one lies in two pages.
static int64_t first_page_end(const Shape *whole, const Box *box, int axis, int64_t page) {
    View first = box_view(view_dense(whole), box);
    first.shape.dims[axis] = 1;
    ViewSpan span = view_span(&first);
    int64_t room = max_i64(round_up(span.first + 1, page) - 1 - span.last, 0);
    int64_t stride = shape_product(whole, axis + 1, whole->rank);
    return min_i64(box->start[axis] + 1 + room / stride, box_end(box, axis));
}

static Value read_pages(Value input, Box box, int64_t page) {
    if (lies_in_one_page(&input->shape, &box, page)) {
        return strided(input, box_view(view_dense(&input->shape), &box));
    }
    Values parts = {0};
    int axis = outermost_axis(&box);
    for (int64_t start = box.start[axis], end = box_end(&box, axis); start < end;) {
        box_set(&box, axis, start, end);
        box_set(&box, axis, start, first_page_end(&input->shape, &box, axis, page));
        add_part(&parts, read_pages(input, box, page));
        start = box_end(&box, axis);
    }
    return joined(input->graph, &parts, axis);
}

// It is always a copy, since a kernel that fused several reads might need too many bindings.
Value paged_read(Value input, const Box *box, int64_t page) {
    Value part = read_pages(input, *box, page);
    return part->primitive == PRIM_CONCAT ? part : copy(part);
}

// The box is contiguous in the whole. If it has a few channels that each span several tiles, they
// are taken one by one, which spares putting those tiles together first.
static void add_runs(const Tiled *tensor, Box box, int64_t page, Values *runs) {
    enum { FEW = 4 };
    const Grid *grid = &tensor->grid;
    int axis = outermost_axis(&box);
    bool goes_singly = false;
    for (int inner = axis + 1; inner < box.shape.rank && box.shape.dims[axis] <= FEW; inner++) {
        goes_singly |= tiles_along(grid, inner) > 1;
    }
    int64_t end = box_end(&box, axis);
    if (!goes_singly && first_tile_end(grid, &box, axis) == end &&
        lies_in_one_page(&grid->whole, &box, page)) {
        add_part(runs, reshape(tiled_read(tensor, &box), SHAPE(shape_count(&box.shape))));
        return;
    }
    for (int64_t start = box.start[axis]; start < end; start = box_end(&box, axis)) {
        box_set(&box, axis, start, goes_singly ? start + 1 : end);
        box_set(&box, axis, start,
                min_i64(first_tile_end(grid, &box, axis),
                        first_page_end(&grid->whole, &box, axis, page)));
        add_runs(tensor, box, page, runs);
    }
}

Value tiled_in_pages(const Tiled *tensor, int64_t page) {
    Values runs = {0};
    add_runs(tensor, (Box){.shape = tensor->grid.whole}, page, &runs);
    return reshape(joined(tensor->tiles[0]->graph, &runs, 0), tensor->grid.whole);
}
