// Keeps images channels-last through two patterns that would not let them be.
#include "compiler/rewrite/match.h"
#include "compiler/rewrite/rewrite.h"

enum { FEWEST_CHANNELS = 16, DEEPEST_TAKE = 3 };

// Exporters spell a group norm as an instance norm of [n, groups, the rest], a shape that no
// channels-last image has as a view, nor a band of any image. This gives the norm the image's own
// axes back.
static void split_merged_axes(Value norm) {
    Value merged = operand_of(norm, 0);
    if (rank_of(norm) != 3 || norm->attributes.rows.axes != axis_bit(2) ||
        merged->primitive != PRIM_VIEW || !view_is_dense(&merged->attributes.view)) {
        return;
    }
    Value image = operand_of(merged, 0);
    int64_t groups = dim(norm, 1);
    if (image->count != norm->count || rank_of(image) < 3 || rank_of(image) == MAX_RANK ||
        dim(image, 0) != dim(norm, 0) || dim(image, 1) % groups != 0) {
        return;
    }
    Value x = split_axis(image, 1, groups, dim(image, 1) / groups);
    const Rows *how = &norm->attributes.rows;
    Axes axes = (axis_bit(rank_of(x)) - 1) & ~(axis_bit(0) | axis_bit(1));
    replace(norm, reshape(normalise(x, axes, how->epsilon, how->is_centred), norm->shape));
}

// A sum of samples, as in RoiAlign, reads each pixel with all its channels.
static void reorder_sampled_images(Value node, int depth) {
    for (int at = 0; node->primitive == PRIM_MAP && depth > 0 && at < node->input_count; at++) {
        reorder_sampled_images(operand_of(node, at), depth - 1);
    }
    if (node->primitive != PRIM_TAKE || node->is_constant) {
        return;
    }
    Value image = operand_of(node, 0);
    const int8_t *from = node->attributes.take.from;
    if (rank_of(image) != 3 || from[1] != 1 || from[2] != TAKE_INDEXED || image->is_constant ||
        dim(image, 1) < FEWEST_CHANNELS || node->count < image->count ||
        node_base(image)->primitive == PRIM_COPY) {
        return;
    }
    node->graph->origin = node->origin;
    Value inputs[1 + MAX_RANK] = {move_axis(copy(move_axis(image, 1, 2)), 2, 1)};
    for (int at = 1; at < node->input_count; at++) {
        inputs[at] = operand_of(node, at);
    }
    replace(node, take(inputs[0], node->shape, node->attributes.take, inputs + 1));
}

void keep_channels_last(const Rewriter *rewriter) {
    const Values *sorted = rewriter->sorted;
    bool minds_layouts = rewriter->limits->minds_layouts;
    for (int at = 0; at < sorted->count && (minds_layouts || rewriter->cuts_tiles); at++) {
        Value node = sorted->items[at];
        node->graph->origin = node->origin;
        if (node->is_constant || node->padded) {
            continue;
        }
        if (node->primitive == PRIM_NORMALISE) {
            split_merged_axes(node);
        } else if (minds_layouts && node->primitive == PRIM_REDUCE && !node->inputs[0]->padded) {
            reorder_sampled_images(operand_of(node, 0), DEEPEST_TAKE);
        }
    }
}
