// The table of the passes, and the loop that runs them.
#include "compiler/rewrite/rewrite.h"

typedef struct Pass {
    const char *name; // of its stage in a dump
    void (*run)(const Rewriter *rewriter);
    bool is_required; // it runs even with TENON_PASSES=0
    bool skips_sort;  // saves time: `sorted` and `uses` stay as the pass before found them
} Pass;

static const Pass passes[] = {
    {.name = "fold"}, // only the constant folding that follows every pass
    {.name = "norms", .run = match_norms},
    {.name = "attention", .run = match_attention, .skips_sort = true},
    {.name = "extents", .run = mask_padding, .is_required = true},
    {.name = "concats", .run = nest_concats},
    {.name = "split", .run = split_weights, .is_required = true},
    {.name = "narrow", .run = narrow_moves},
    {.name = "channels", .run = keep_channels_last},
    {.name = "sink", .run = sink_views},
    {.name = "rows", .run = spell_out_long_rows, .is_required = true},
    {.name = "tiles", .run = cut_tiles, .is_required = true},
    {.name = "tables", .run = tabulate_bytes},
    // Last, since it refers to operands that a later pass might replace.
    {.name = "qdq", .run = match_quantisation, .is_required = true},
};

const char *pass_name(int index) {
    return index < COUNT_OF(passes) ? passes[index].name : NULL;
}

bool node_is_folded(const Node *node, const void *user) {
    (void)user;
    return node->is_folded;
}

static Status sort(const Rewriter *rewriter) {
    return graph_sort(rewriter->graph, rewriter->roots->items, rewriter->roots->count,
                      node_is_folded, NULL, rewriter->sorted);
}

// Puts the replacements into effect and folds constants, if there are more replacements than were
// `seen` last time. Folding spoils the counts of uses, so a second sort follows it.
static Status settle(const Rewriter *rewriter, int *seen) {
    if (*seen == rewriter->graph->replacements) {
        return rewriter->graph->status;
    }
    *seen = rewriter->graph->replacements;
    TRY(sort(rewriter));
    TRY(fold_constants(rewriter->evaluator, rewriter->sorted));
    return sort(rewriter);
}

Status rewrite(const Rewriter *rewriter, const Dump *dump) {
    int seen = -1;
    rewriter->graph->decodes_ahead = rewriter->limits->decodes_ahead;
    if (dump_wants(dump, STAGE_LOWER)) {
        TRY(sort(rewriter));
        TRY(dump_graph(dump, rewriter->sorted, rewriter->roots));
    }
    for (const Pass *pass = passes; pass < passes + COUNT_OF(passes); pass++) {
        TRY(pass->skips_sort ? TENON_OK : settle(rewriter, &seen));
        if (pass->run && (pass->is_required || !rewriter->graph->skips_passes)) {
            pass->run(rewriter);
        }
        if (dump_wants(dump, pass->name)) {
            TRY(settle(rewriter, &seen));
            TRY(dump_graph(dump, rewriter->sorted, rewriter->roots));
        }
    }
    return settle(rewriter, &seen);
}
