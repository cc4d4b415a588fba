// The three operators for tree ensembles.
#include "ops/idioms.h"
#include "ops/ml/forest.h"
#include "ops/ml/scores.h"
#include "ops/table.h"

// The numbers are those of TreeEnsemble's attribute.
typedef enum Aggregate { AGGREGATE_MEAN, AGGREGATE_SUM, AGGREGATE_MIN, AGGREGATE_MAX } Aggregate;

typedef struct Ensemble {
    Forest forest;
    Aggregate aggregate;
    OnnxTensor base;     // added to the scores: none, one for all, or one for each
    bool is_binary;      // two classes, and the one target is the second's score
    bool is_probability; // that score, since no weight is negative
} Ensemble;

static const Ensemble *pack(Op *op, const Load *load, ForestDraft draft, Ensemble ensemble) {
    static const Reduction reductions[] = {REDUCE_SUM, REDUCE_SUM, REDUCE_MIN, REDUCE_MAX};
    ensemble.base = attr_floats_or_tensor(op, "base_values", "base_values_as_tensor");
    int64_t count = ensemble.base.shape.dims[0];
    if (count > 1 && count != draft.targets) {
        op_invalid(op, "it has %" PRId64 " base_values, but its trees give %" PRId64 " scores",
                   count, draft.targets);
    }
    draft.reduction = reductions[ensemble.aggregate];
    Ensemble *kept = load_allocate(op, load, 1, sizeof *kept);
    if (kept) {
        *kept = ensemble;
        forest_pack(op, load, &draft, &kept->forest);
    }
    return kept;
}

// An integer that sorts as the float does, with both zeros as one. NaN is left to the caller.
// Integers compare alike on every provider, whereas a GPU may take tiny floats for zero.
static Value key_of(Value x) {
    Type type = x->type == TENON_FLOAT64 ? TENON_INT64 : TENON_INT32;
    Value bits = bitcast(x, type);
    Value lowest = scalar_exact(x->graph, type, type_lowest(type));
    return where(less(bits, scalar_like(bits, 0)), sub(lowest, bits), bits);
}

static Value weight_of(Op *op, Type type, int64_t count, const void *data) {
    return lasting_weight(op, type, SHAPE(count), data);
}

static Value keys_of(Op *op, const Forest *forest, Value x) {
    if (forest->column_count == 0) { // every tree is a leaf
        return key_of(filled(op->graph, x->type, SHAPE(dim(x, 0), 1), 0));
    }
    x = gather(x, 1, weight_of(op, TENON_INT32, forest->column_count, forest->features), false);
    Value keys = key_of(x);
    Type type = keys->type;
    Value missing = where(weight_of(op, TENON_BOOL, forest->column_count, forest->nan_is_low),
                          scalar_exact(op->graph, type, type_lowest(type)),
                          scalar_exact(op->graph, type, type_highest(type)));
    return where(unary(MAP_IS_NAN, x), missing, keys);
}

// The type of the input is not known at load. So the tables get their last form here, as constants
// that the session computes once.
static Value branches_of(Op *op, const Forest *forest, Type real) {
    int64_t count = forest->branch_count;
    Value exact = weight_of(op, TENON_FLOAT64, count, forest->bounds);
    Value rounded = cast(cast(exact, real), TENON_FLOAT64);
    Value is_above = where(weight_of(op, TENON_BOOL, count, forest->is_strict),
                           less_equal(exact, rounded), less(exact, rounded));
    Value bounds = key_of(cast(exact, real));
    bounds = sub(bounds, cast(is_above, bounds->type));
    Value links = lasting_weight(op, TENON_INT32, SHAPE(count, BRANCH_FIELDS - 1), forest->links);
    return concat((Value[]){unsqueeze(bounds, 1), cast(links, bounds->type)}, 2, 1);
}

static Value leaves_of(Op *op, const Forest *forest, Type real, Type integer) {
    Value codes = cast(weight_of(op, TENON_INT32, forest->entry_count, forest->codes), integer);
    Value weights = cast(weight_of(op, TENON_FLOAT64, forest->entry_count, forest->weights), real);
    return concat((Value[]){unsqueeze(codes, 1), unsqueeze(bitcast(weights, integer), 1)}, 2, 1);
}

// [rows, targets], in float64 for such an input and else in float32. A target that no leaf has a
// weight for is 0.
static Value scores_of(Op *op) {
    const Ensemble *ensemble = op->prepared;
    const Forest *forest = &ensemble->forest;
    Value x = feature_rows(op);
    if (dim(x, 1) < forest->feature_count) {
        op_invalid(op, "its trees test feature %" PRId64 ", but X has only %" PRId64,
                   forest->feature_count - 1, dim(x, 1));
    }
    Type real = x->type == TENON_FLOAT64 ? TENON_FLOAT64 : TENON_FLOAT32;
    Value keys = keys_of(op, forest, cast(x, real));
    Value roots = cast(weight_of(op, TENON_INT32, forest->tree_count, forest->roots), keys->type);
    Value scores = trees((Value[]){keys, branches_of(op, forest, real), roots,
                                   leaves_of(op, forest, real, keys->type)},
                         forest->targets, forest->reduction);
    if (ensemble->aggregate == AGGREGATE_MEAN) {
        scores = divide(scores, scalar_like(scores, forest->tree_count));
    } else if (ensemble->aggregate != AGGREGATE_SUM) {
        Value is_unset = equal(scores, identity_of(op->graph, real, forest->reduction));
        scores = where(is_unset, scalar_like(scores, 0), scores);
    }
    const OnnxTensor *base = &ensemble->base;
    return base->shape.dims[0] > 0
               ? add(scores, cast(lasting_weight(op, base->type, base->shape, base->data), real))
               : scores;
}

const void *prepare_tree_ensemble(Op *op, const Load *load) {
    ForestDraft draft = forest_read(op);
    draft.targets = attr_int_in(op, "n_targets", 0, 1, INT32_MAX);
    int64_t aggregate = attr_int_in(op, "aggregate_function", AGGREGATE_SUM, 0, AGGREGATE_MAX);
    return pack(op, load, draft, (Ensemble){.aggregate = (Aggregate)aggregate});
}

void lower_tree_ensemble(Op *op) {
    Transform transform = (Transform)attr_int_in(op, "post_transform", 0, 0, TRANSFORM_PROBIT);
    (void)real_input(op, 0);
    output_narrowed(op, transformed(scores_of(op), transform));
}

const void *prepare_tree_regressor(Op *op, const Load *load) {
    static const char *const names[VOTE_LISTS] = {"target_treeids", "target_nodeids", "target_ids",
                                                  "target_weights", "target_weights_as_tensor"};
    static const char *const functions[] = {"SUM", "AVERAGE", "MIN", "MAX", NULL};
    static const Aggregate aggregates[] = {AGGREGATE_SUM, AGGREGATE_MEAN, AGGREGATE_MIN,
                                           AGGREGATE_MAX};
    ForestDraft draft = forest_read_by_ids(op, names);
    draft.targets = attr_int_in(op, "n_targets", 0, 1, INT32_MAX);
    Aggregate aggregate = aggregates[attr_choice(op, "aggregate_function", functions)];
    return pack(op, load, draft, (Ensemble){.aggregate = aggregate});
}

void lower_tree_regressor(Op *op) {
    output(op, 0, cast(transformed(scores_of(op), attr_transform(op)), TENON_FLOAT32));
}

// For two classes, exporters give each leaf one weight, and list it under class 0.
const void *prepare_tree_classifier(Op *op, const Load *load) {
    static const char *const names[VOTE_LISTS] = {"class_treeids", "class_nodeids", "class_ids",
                                                  "class_weights", "class_weights_as_tensor"};
    ForestDraft draft = forest_read_by_ids(op, names);
    int64_t classes = attr_labels(op).shape.dims[0];
    Ensemble ensemble = {
        .aggregate = AGGREGATE_SUM, .is_binary = classes == 2, .is_probability = true};
    for (int32_t at = 0; at < draft.vote_count && !op_failed(op); at++) {
        ensemble.is_binary = ensemble.is_binary && draft.votes[at].target == 0;
        ensemble.is_probability = ensemble.is_probability && draft.votes[at].weight >= 0;
    }
    draft.targets = ensemble.is_binary ? 1 : classes;
    return pack(op, load, draft, ensemble);
}

void lower_tree_classifier(Op *op) {
    const Ensemble *ensemble = op->prepared;
    Value scores = scores_of(op);
    Transform transform = attr_transform(op);
    if (ensemble->is_binary) {
        bool is_probability = ensemble->is_probability && transform == TRANSFORM_NONE;
        output_labels(op, exceeds(scores, is_probability ? 0.5 : 0));
        scores = both_classes(op, scores, is_probability, transform);
    } else {
        output_labels(op, best_class(scores));
        scores = transformed(scores, transform);
    }
    output(op, 1, cast(scores, TENON_FLOAT32));
}
