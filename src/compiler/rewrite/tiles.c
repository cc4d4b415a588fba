// Computes tensors that are larger than one buffer tile by tile, with the same result.
//
// A chain is a node and the oversized nodes that only it needs. Each tile of that last node is
// computed through the whole chain, from boxes that grow by the halos on the way back. So only the
// last node is ever there in full: put together if it is small, and otherwise left in its tiles.
#include "compiler/rewrite/boxes.h"
#include "compiler/rewrite/match.h"
#include "compiler/rewrite/rewrite.h"

enum { MOST_TILES = 4096 };

// A chain is halved if its halos make it more work than this.
#define MOST_OVERHEAD 1.15

// What the pass notes on a node. Node.note would not last, since it evaluates constants meanwhile.
typedef struct Entry {
    Value node;
    struct Entry **inputs;
    int uses;
    bool is_oversized; // or a view of a node that is
    bool ends_chain;
    LIST(struct Entry *) chain; // from itself back
    Tiled tiled;

    bool is_reached; // while a chain is collected: one of its nodes reads this one
    int chain_uses;  // and how many of this one's uses are for that chain alone

    bool is_needed; // for the tile in hand, which needs `box`
    Box box;
    Value part;
} Entry;

typedef struct Tiler {
    Graph *graph;
    Evaluator *evaluator;
    const Limits *limits;
    Entry *entries; // as sorted
    int count;
    Value *inputs; // room for those of any node
    Box *boxes;
} Tiler;

static double stored_bytes(const Node *node, const Shape *shape) {
    return (double)type_bytes(node->is_inner ? TENON_FLOAT32 : node->type, shape_count(shape));
}

static bool is_result(const Node *node) {
    return node->primitive == PRIM_COPY && node->attributes.input > 0;
}

// A view is stored if another view cannot be composed with it.
static bool is_stored_view(const Entry *reader, const Entry *input) {
    return reader->node->primitive == PRIM_VIEW && input->node->primitive == PRIM_VIEW;
}

// Weights are for the pass `split`, and those that are decoded are never stored. A map that fits
// only because its type is narrow, as a comparison's is, counts too, or it would break the chain.
static bool find_oversized(const Tiler *tiler, const Entry *entry, bool reads_oversized) {
    const Node *node = entry->node;
    double limit = (double)tiler->limits->buffer_bytes;
    if (node->is_folded || node->primitive == PRIM_IOTA ||
        (node_is_weight(node) && !is_result(node))) {
        return false;
    }
    if (node->primitive == PRIM_MAP && reads_oversized) {
        return (double)node->count * sizeof(int64_t) > limit;
    }
    if (node->primitive != PRIM_VIEW) {
        return stored_bytes(node, &node->shape) > limit;
    }
    const Entry *input = entry->inputs[0];
    return input->is_oversized ||
           (is_stored_view(entry, input) && stored_bytes(input->node, &input->node->shape) > limit);
}

static bool make_entries(Tiler *tiler, const Values *sorted) {
    int most_inputs = 1;
    tiler->entries = graph_allocate(tiler->graph, sorted->count, sizeof(Entry));
    for (; tiler->count < sorted->count && tiler->entries; tiler->count++) {
        Entry *entry = &tiler->entries[tiler->count];
        Value node = sorted->items[tiler->count];
        int input_count = node->is_folded ? 0 : node->input_count;
        *entry = (Entry){.node = node,
                         .inputs = graph_allocate(tiler->graph, input_count, sizeof(Entry *)),
                         .uses = node->uses};
        if (!entry->inputs) {
            return false;
        }
        node->note = entry;
        bool reads_oversized = false;
        for (int index = 0; index < input_count; index++) {
            entry->inputs[index] = node->inputs[index]->note;
            reads_oversized |= entry->inputs[index]->is_oversized;
        }
        entry->is_oversized = find_oversized(tiler, entry, reads_oversized);
        entry->ends_chain = entry->is_oversized ? is_result(node) : reads_oversized;
        most_inputs = (int)max_i64(most_inputs, input_count);
    }
    tiler->inputs = graph_allocate(tiler->graph, most_inputs, sizeof(Value));
    tiler->boxes = graph_allocate(tiler->graph, most_inputs, sizeof(Box));
    return tiler->graph->status == TENON_OK;
}

// Whether it is computed anew for each tile of a later node.
static bool is_chained(const Entry *entry) {
    return entry->is_oversized && !entry->ends_chain && entry->node->primitive != PRIM_INPUT;
}

// ---- Chains

// A node that others read too, or that comes before `first`, ends a chain of its own. Views cost
// nothing, so any chain may have them.
static void collect_chain(Tiler *tiler, Entry *last, const Entry *first) {
    last->chain.count = 0;
    last->is_reached = true;
    for (ptrdiff_t at = last - tiler->entries, earliest = at; at >= earliest; at--) {
        Entry *entry = &tiler->entries[at];
        bool is_own = entry == last || (entry->chain_uses == entry->uses && entry >= first);
        bool was_reached = entry->is_reached;
        entry->is_reached = false;
        entry->chain_uses = 0;
        if (!was_reached) {
            continue;
        }
        if (!is_own && entry->node->primitive != PRIM_VIEW) {
            entry->ends_chain = true;
            continue;
        }
        if (!LIST_PUSH(&tiler->graph->arena, &last->chain, entry)) {
            graph_fail_memory(tiler->graph);
        }
        for (int index = 0; index < entry->node->input_count; index++) {
            Entry *input = entry->inputs[index];
            if (is_chained(input)) {
                input->is_reached = true;
                input->chain_uses += is_own;
                earliest = (ptrdiff_t)min_i64(earliest, input - tiler->entries);
            }
        }
    }
}

// Where the later half of a chain begins: at an anchor if it can, so that none loses its epilogue.
// NULL if the chain has only its last node and views.
static const Entry *later_half(const Entry *last) {
    const Entry *const *chain = (const Entry *const *)last->chain.items;
    int earliest = last->chain.count - 1;
    while (earliest > 0 && chain[earliest]->node->primitive == PRIM_VIEW) {
        earliest--;
    }
    int middle = (earliest - 1) / 2;
    int at = middle;
    while (at < earliest && !node_is_anchor(chain[at]->node)) {
        at++;
    }
    return earliest == 0 ? NULL : chain[at < earliest ? at : middle];
}

// A reduction to a small result goes over the tiles of its input, and combines partial results.
static bool is_partial(const Entry *last) {
    return last->node->primitive == PRIM_REDUCE && !last->is_oversized &&
           last->node->attributes.rows.reduction <= REDUCE_MAX;
}

// ---- One tile

typedef struct Cost {
    double work;    // in elements
    double largest; // bytes of one tensor
} Cost;

static void add_cost(Cost *cost, const Node *node, const Box *box) {
    double bytes = stored_bytes(node, &box->shape);
    cost->work += (double)shape_count(&box->shape);
    cost->largest = bytes > cost->largest ? bytes : cost->largest;
}

static Box needed_by(const Tiler *tiler, const Entry *entry, int input) {
    return is_partial(entry) ? entry->box
                             : box_needed(tiler->evaluator, entry->node, &entry->box, input);
}

static void need_inputs(const Tiler *tiler, const Entry *entry, Cost *cost) {
    for (int index = 0; index < entry->node->input_count; index++) {
        Entry *input = entry->inputs[index];
        bool is_stored =
            is_stored_view(entry, input) || (input->is_oversized && !is_chained(input));
        Box box = input->is_oversized || is_stored ? needed_by(tiler, entry, index) : (Box){0};
        if (shape_count(&box.shape) == 0) {
            continue;
        }
        if (is_stored) {
            add_cost(cost, input->node, &box);
        }
        if (is_chained(input) && input->is_needed) {
            box_include(&input->box, &box);
        } else if (is_chained(input)) {
            input->box = box;
            input->is_needed = true;
        }
    }
}

// Gives each node of the chain the box that a tile of the last one needs.
static Cost trace_tile(const Tiler *tiler, Entry *last, const Box *tile) {
    Cost cost = {0};
    for (int at = 0; at < last->chain.count; at++) {
        last->chain.items[at]->is_needed = at == 0;
    }
    last->box = *tile;
    for (int at = 0; at < last->chain.count; at++) {
        Entry *entry = last->chain.items[at];
        if (entry->is_needed && !is_partial(entry)) {
            box_make_computable(entry->node, &entry->box);
        }
        if (entry->is_needed && !is_partial(entry) && entry->node->primitive != PRIM_VIEW) {
            add_cost(&cost, entry->node, &entry->box);
        }
        if (entry->is_needed) {
            need_inputs(tiler, entry, &cost);
        }
    }
    return cost;
}

// ---- The grid

static Box tile_around(const Grid *grid, const Box *place) {
    Box tile = {.shape = grid->tile};
    for (int axis = 0; axis < tile.shape.rank; axis++) {
        tile.start[axis] =
            min_i64(place->start[axis], grid->whole.dims[axis] - tile.shape.dims[axis]);
    }
    return tile;
}

// Cuts along the axis that shrinks the tile at `place` for the least extra work. Where it is
// nearly a tie, that is the outermost long one, such as an image's rows. False if none is left.
static bool refine(const Tiler *tiler, Entry *last, const Box *place, double excess) {
    enum { SHORT = 8 };
    Grid *grid = &last->tiled.grid;
    Grid best = *grid;
    double best_score = 0;
    int64_t longest = 1;
    for (int axis = 0; axis < grid->whole.rank; axis++) {
        longest = max_i64(longest, grid->whole.dims[axis]);
    }
    for (int axis = 0; axis < grid->whole.rank; axis++) {
        Grid finer = *grid;
        int64_t length = grid->whole.dims[axis];
        int64_t shorter = (int64_t)((double)grid->tile.dims[axis] / (excess < 2 ? excess : 2));
        if (grid->tile.dims[axis] == 1) {
            continue;
        }
        finer.tile.dims[axis] = ceil_div(length, ceil_div(length, max_i64(shorter, 1)));
        Box tile = tile_around(&finer, place);
        Cost cost = trace_tile(tiler, last, &tile);
        double count = (double)shape_count(&tile.shape);
        double score = cost.work / count * cost.largest / count;
        score *= axis > 0 && length * SHORT < longest ? 1.2 : 1;
        if (best_score == 0 || score < 0.95 * best_score) {
            best = finer;
            best_score = score;
        }
    }
    *grid = best;
    return best_score > 0;
}

// Returns how many times its work the chain takes in tiles that fit, or 0 if there are none.
static double choose_grid(const Tiler *tiler, Entry *last) {
    Grid *grid = &last->tiled.grid;
    grid->whole = grid->tile = is_partial(last) ? last->inputs[0]->node->shape : last->node->shape;
    Box whole = grid_tile(grid, 0);
    double least = trace_tile(tiler, last, &whole).work;
    double work = 0;
    for (int64_t at = 0; at < grid_count(grid); at++) {
        Box tile = grid_tile(grid, (at + grid_count(grid) / 2) % grid_count(grid));
        Cost cost = trace_tile(tiler, last, &tile);
        double excess = cost.largest / (double)tiler->limits->buffer_bytes;
        work += cost.work;
        if (excess > 1) {
            if (!refine(tiler, last, &tile, excess) || grid_count(grid) > MOST_TILES) {
                return 0;
            }
            at = -1;
            work = 0;
        }
    }
    return work / least;
}

static bool plan_chain(Tiler *tiler, Entry *last) {
    double overhead = 0;
    for (const Entry *first = tiler->entries; first && tiler->graph->status == TENON_OK;
         first = later_half(last)) {
        collect_chain(tiler, last, first);
        overhead = choose_grid(tiler, last);
        if (overhead > 0 && overhead <= MOST_OVERHEAD) {
            break;
        }
    }
    return overhead > 0 && tiler->graph->status == TENON_OK;
}

// ---- Building

static Value read_box(const Tiler *tiler, const Entry *entry, const Box *box) {
    Box whole = box_whole(entry->node);
    if (shape_count(&box->shape) == 0) {
        return NULL;
    }
    if (!entry->is_oversized) {
        return box_slice(current(entry->node), &whole, box);
    }
    if (entry->node->primitive == PRIM_INPUT) {
        return paged_read(entry->node, box, page_length(tiler->limits, entry->node->type));
    }
    return entry->ends_chain ? tiled_read(&entry->tiled, box)
                             : box_slice(entry->part, &entry->box, box);
}

static Value build_tile(const Tiler *tiler, Entry *last, const Box *tile) {
    trace_tile(tiler, last, tile);
    for (int at = last->chain.count - 1; at >= 0 && tiler->graph->status == TENON_OK; at--) {
        Entry *entry = last->chain.items[at];
        const Node *node = entry->node;
        if (!entry->is_needed) {
            continue;
        }
        tiler->graph->origin = node->origin;
        for (int index = 0; index < node->input_count; index++) {
            tiler->boxes[index] = needed_by(tiler, entry, index);
            tiler->inputs[index] = read_box(tiler, entry->inputs[index], &tiler->boxes[index]);
        }
        if (is_partial(entry)) {
            const Rows *rows = &node->attributes.rows;
            return reduce(tiler->inputs[0], rows->axes, rows->reduction);
        }
        entry->part = box_compute(node, &entry->box, tiler->inputs, tiler->boxes);
    }
    return tiler->graph->status == TENON_OK ? box_slice(last->part, &last->box, tile)
                                            : &tiler->graph->invalid;
}

// A concat's parts are all computed just before it, and so would keep their inputs alive till then.
// A copy is computed at once. It has a convolution's channels last, as that writes them.
static Value stored_at_once(const Entry *last, Value tile) {
    bool is_image = false;
    for (int at = 0; at < last->chain.count; at++) {
        const Node *node = last->chain.items[at]->node;
        is_image |= node->primitive == PRIM_CONV && node->shape.rank == rank_of(tile);
    }
    int end = rank_of(tile) - 1;
    Value stored = copy(is_image ? move_axis(tile, 1, end) : tile);
    stored->is_inner = last->node->is_inner;
    return is_image ? move_axis(stored, end, 1) : stored;
}

static void build_chain(const Tiler *tiler, Entry *last) {
    Value node = last->node;
    Tiled *tiled = &last->tiled;
    Grid *grid = &tiled->grid;
    int64_t count = grid_count(grid);
    bool is_joined = count > 1 && !last->is_oversized && !is_result(node) && !is_partial(last);
    tiled->is_inner = node->is_inner;
    tiled->tiles = graph_allocate(tiler->graph, count, sizeof(Value));
    for (int64_t at = 0; at < count && tiler->graph->status == TENON_OK; at++) {
        Box box = grid_tile(grid, at);
        Value tile = build_tile(tiler, last, &box);
        tiled->tiles[at] = is_joined ? stored_at_once(last, tile) : tile;
    }
    tiled->partial = is_partial(last) ? node->attributes.rows : (Rows){0};
    for (int axis = 0; axis < grid->whole.rank; axis++) {
        if (tiled->partial.axes & axis_bit(axis)) {
            grid->whole.dims[axis] = ceil_div(grid->whole.dims[axis], grid->tile.dims[axis]);
            grid->tile.dims[axis] = 1;
        }
    }
    if (tiler->graph->status != TENON_OK || (last->is_oversized && !is_result(node))) {
        return;
    }
    Value whole = last->is_oversized ? tiled_in_pages(tiled, page_length(tiler->limits, node->type))
                                     : tiled_read(tiled, &(Box){.shape = grid->whole});
    replace(node, is_result(node) ? graph_node(tiler->graph, PRIM_COPY, node->type, &node->shape,
                                               &whole, 1, &node->attributes)
                                  : whole);
}

// If some chain has no tiles that fit, the graph stays as it is, and scheduling says what is wrong.
void cut_tiles(const Rewriter *rewriter) {
    Tiler tiler = {rewriter->graph, rewriter->evaluator, rewriter->limits, NULL, 0, NULL, NULL};
    bool is_planned = rewriter->cuts_tiles && make_entries(&tiler, rewriter->sorted);
    for (int at = tiler.count - 1; at >= 0 && is_planned; at--) {
        is_planned = !tiler.entries[at].ends_chain || plan_chain(&tiler, &tiler.entries[at]);
    }
    for (int at = 0; at < tiler.count && is_planned && tiler.graph->status == TENON_OK; at++) {
        if (tiler.entries[at].ends_chain) {
            build_chain(&tiler, &tiler.entries[at]);
        }
    }
}
