// Sorts a domain's axes into the nested loops of rows and of columns.
#include "providers/cpu/interp/expression.h"

enum { LONG_LOOP = 16, SMALL_BLOCK = 64 };

AxisList axis_range(int from, int to) {
    AxisList list = {0};
    for (int axis = from; axis < to; axis++) {
        list.axes[list.count++] = axis;
    }
    return list;
}

AxisList axis_all_but(int rank, int axis) {
    AxisList list = axis_range(0, rank - 1);
    for (int at = axis; at < list.count; at++) {
        list.axes[at]++;
    }
    return list;
}

// The loops that `picked` lists, or a single one of size 1.
static bool nest_from_loops(Nest *nest, Arena *arena, const Loops *loops, const AxisList *picked,
                            int view_count) {
    int count = picked->count > 0 ? picked->count : 1;
    int64_t *sizes = ARENA_NEW(arena, int64_t, count *(view_count + 1));
    if (!sizes) {
        return false;
    }
    *nest = (Nest){count, view_count, sizes, sizes + count};
    sizes[0] = 1;
    for (int at = 0; at < picked->count; at++) {
        sizes[at] = loops->sizes[picked->axes[at]];
        for (int view = 0; view < view_count; view++) {
            nest->strides[at * view_count + view] = loops->strides[view][picked->axes[at]];
        }
    }
    return true;
}

bool nest_init(Nest *nest, Arena *arena, const Shape *domain, const AxisList *axes,
               const View *const *views, int view_count) {
    Loops loops;
    loops_make(&loops, domain, axes->axes, axes->count, views, view_count);
    AxisList all = axis_range(0, loops.count);
    return nest_from_loops(nest, arena, &loops, &all, view_count);
}

int64_t nest_locate(const Nest *nest, int64_t index, int64_t *offsets) {
    int64_t left = nest_run(nest);
    for (int loop = nest->count - 1; index > 0; loop--) {
        int64_t at = index;
        if (index < nest->sizes[loop]) {
            index = 0;
        } else {
            at = index % nest->sizes[loop];
            index /= nest->sizes[loop];
        }
        left -= loop == nest->count - 1 ? at : 0;
        for (int view = 0; view < nest->view_count; view++) {
            offsets[view] += at * nest->strides[loop * nest->view_count + view];
        }
    }
    return left;
}

int64_t nest_total(const Nest *nest) {
    int64_t total = 1;
    for (int loop = 0; loop < nest->count; loop++) {
        total *= nest->sizes[loop];
    }
    return total;
}

static int list_views(const FusedExpression *fused, const View **views) {
    int count = 0;
    for (; count < fused->expression->operand_count; count++) {
        views[count] = &fused->expression->operands[count].view;
    }
    if (fused->output) {
        views[count++] = &fused->output->view;
    }
    return count;
}

bool fused_arrange(FusedExpression *fused, Arena *arena, const AxisList *rows,
                   const AxisList *columns) {
    const View *views[MAX_LOOP_VIEWS];
    int count = list_views(fused, views);
    const Shape *domain = &fused->expression->domain;
    return nest_init(&fused->rows, arena, domain, rows, views, count) &&
           nest_init(&fused->columns, arena, domain, columns, views, count);
}

// The long loop along which a view that jumps from column to column takes its smallest steps.
static int crossing_loop(const Loops *loops, int view_count) {
    int inner = loops->count - 1;
    for (int view = 0; view < view_count; view++) {
        int best = inner;
        for (int loop = 0; loop < inner; loop++) {
            int64_t stride = loops->strides[view][loop];
            if (loops->sizes[loop] >= LONG_LOOP && stride > 0 &&
                stride < loops->strides[view][best]) {
                best = loop;
            }
        }
        if (best != inner) {
            return best;
        }
    }
    return -1;
}

// The loop next to the columns, unless the two together make only a small block.
static int roomy_loop(const Loops *loops) {
    int inner = loops->count - 1;
    int best = inner - 1;
    for (int loop = best - 1; loop >= 0; loop--) {
        if (loops->sizes[best] * loops->sizes[inner] < SMALL_BLOCK &&
            loops->sizes[loop] > loops->sizes[best]) {
            best = loop;
        }
    }
    return best;
}

bool fused_arrange_freely(FusedExpression *fused, Arena *arena, bool *transposes) {
    const View *views[MAX_LOOP_VIEWS];
    int count = list_views(fused, views);
    const Shape *domain = &fused->expression->domain;
    int order[MAX_RANK];
    view_order(&fused->output->view, order);
    Loops loops;
    loops_make(&loops, domain, order, domain->rank, views, count);

    int last_row = crossing_loop(&loops, count);
    *transposes = last_row >= 0;
    last_row = *transposes ? last_row : roomy_loop(&loops);
    AxisList rows = axis_range(0, loops.count - 1);
    for (int at = last_row; at >= 0 && at < rows.count; at++) {
        rows.axes[at] = at + 1 < rows.count ? at + 1 : last_row;
    }
    AxisList columns = axis_range(loops.count - 1, loops.count);
    return nest_from_loops(&fused->rows, arena, &loops, &rows, count) &&
           nest_from_loops(&fused->columns, arena, &loops, &columns, count);
}
