// Reads a tree ensemble from either of the two forms that ONNX's attributes have for it.
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "ops/idioms.h"
#include "ops/ml/forest.h"

enum { MOST_NODES = 1 << 26, TEST_LEAF = TEST_COUNT };

static double real_at(OnnxTensor list, int64_t index) {
    return scalar_to_double(list.type, scalar_load(list.type, list.data, index));
}

static int32_t length_of(Op *op, OnnxTensor list) {
    if (shape_count(&list.shape) > MOST_NODES) {
        op_unsupported(op, "a tree ensemble may have at most %d nodes or weights", MOST_NODES);
    }
    return op_failed(op) ? 0 : (int32_t)shape_count(&list.shape);
}

// NULL after any error.
static const int64_t *ints_of(Op *op, const char *name, int32_t count) {
    Ints list = attr_ints(op, name);
    return expect_length(op, name, list.count, count) ? list.items : NULL;
}

OnnxTensor attr_floats_or_tensor(Op *op, const char *list, const char *tensor) {
    OnnxTensor floats = attr_elements(op, list);
    OnnxTensor other = attr_elements(op, tensor);
    if (shape_count(&floats.shape) > 0 && shape_count(&other.shape) > 0) {
        op_invalid(op, "it has both %s and %s", list, tensor);
    }
    floats = shape_count(&other.shape) > 0 ? other : floats;
    if (floats.type && !type_is_float(floats.type)) {
        op_invalid(op, "attribute %s must hold floats", list);
    }
    floats.shape = SHAPE(op_failed(op) ? 0 : shape_count(&floats.shape));
    return floats;
}

static OnnxTensor reals_of(Op *op, const char *list, const char *tensor, int32_t count) {
    OnnxTensor reals = attr_floats_or_tensor(op, list, tensor);
    expect_length(op, list, length_of(op, reals), count);
    return reals;
}

// What both forms say of a node in the same way.
typedef struct Common {
    const int64_t *features;
    const int64_t *if_missing; // or NULL
    const int64_t *if_true;
    const int64_t *if_false;
    OnnxTensor thresholds;
} Common;

static Common read_common(Op *op, int32_t count, OnnxTensor thresholds) {
    const char *missing = "nodes_missing_value_tracks_true";
    Common common = {.thresholds = thresholds};
    common.features = ints_of(op, "nodes_featureids", count);
    common.if_missing = attr_ints(op, missing).count > 0 ? ints_of(op, missing, count) : NULL;
    common.if_true = ints_of(op, "nodes_truenodeids", count);
    common.if_false = ints_of(op, "nodes_falsenodeids", count);
    return common;
}

static Question question_at(const Common *common, int32_t node, Test test) {
    return (Question){.test = test,
                      .is_true_if_missing = common->if_missing && common->if_missing[node] != 0,
                      // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no error has come
                      .feature = common->features[node],
                      .threshold = real_at(common->thresholds, node)};
}

// ---- TreeEnsemble, whose links are positions

static int32_t link_to(Op *op, const ForestDraft *draft, int64_t position, bool is_leaf) {
    if (position < 0 || position >= (is_leaf ? draft->leaf_count : draft->question_count)) {
        op_invalid(op, "it links to %s %" PRId64 ", which it does not have",
                   is_leaf ? "leaf" : "node", position);
        return 0;
    }
    return (int32_t)(is_leaf ? -1 - position : position);
}

// The sets follow one another, and a NaN ends each.
static void read_members(Op *op, const ForestDraft *draft) {
    OnnxTensor list = attr_floats_or_tensor(op, "membership_values", "");
    int32_t count = length_of(op, list);
    double *members = new_table(op, count, sizeof *members);
    int32_t next = 0;
    for (int32_t at = 0; at < draft->question_count && !op_failed(op); at++) {
        Question *question = &draft->questions[at];
        if (question->test != TEST_MEMBER) {
            continue;
        }
        if (next >= count) {
            op_invalid(op, "membership_values has no set for node %d", at);
        }
        question->members = members + min_i64(next, count);
        for (; next < count && !isnan(real_at(list, next)); next++) {
            question->members[question->member_count++] = real_at(list, next);
        }
        next++;
    }
}

ForestDraft forest_read(Op *op) {
    OnnxTensor tests = attr_elements(op, "nodes_modes");
    OnnxTensor weights = attr_floats_or_tensor(op, "leaf_weights", "");
    Ints roots = attr_ints(op, "tree_roots");
    int32_t count = length_of(op, tests);
    int32_t leaves = length_of(op, weights);
    Common common = read_common(op, count, reals_of(op, "nodes_splits", "", count));
    const int64_t *true_leaves = ints_of(op, "nodes_trueleafs", count);
    const int64_t *false_leaves = ints_of(op, "nodes_falseleafs", count);
    const int64_t *targets = ints_of(op, "leaf_targetids", leaves);
    ForestDraft draft = {.questions = new_table(op, count, sizeof(Question)),
                         .question_count = count,
                         .leaf_count = leaves,
                         .votes = new_table(op, leaves, sizeof(Vote)),
                         .vote_count = leaves,
                         .roots = new_table(op, roots.count, sizeof(int32_t)),
                         .tree_count = roots.count};
    for (int32_t at = 0; at < count && !op_failed(op); at++) {
        double test = tests.type == TENON_UINT8 ? real_at(tests, at) : TEST_COUNT;
        if (test >= TEST_COUNT) {
            op_invalid(op, "nodes_modes must hold uint8 numbers below %d", TEST_COUNT);
        }
        Question *question = &draft.questions[at];
        *question = question_at(&common, at, (Test)test);
        question->if_true = link_to(op, &draft, common.if_true[at], true_leaves[at] != 0);
        question->if_false = link_to(op, &draft, common.if_false[at], false_leaves[at] != 0);
    }
    for (int32_t at = 0; at < leaves && !op_failed(op); at++) {
        draft.votes[at] = (Vote){at, targets[at], real_at(weights, at)};
    }
    for (int32_t at = 0; at < roots.count && !op_failed(op); at++) {
        draft.roots[at] = link_to(op, &draft, roots.items[at], false);
    }
    read_members(op, &draft);
    return draft;
}

// ---- The older operators, whose nodes have a tree's id and one of their own

typedef struct Named {
    int64_t tree;
    int64_t id;
    int32_t position; // in the attributes
    int32_t link;
} Named;

typedef struct Directory {
    Named *nodes; // sorted by their ids
    int32_t count;
    int32_t latest; // that was found
} Directory;

static int compare_named(const void *first, const void *second) {
    const Named *a = first;
    const Named *b = second;
    return a->tree != b->tree ? (a->tree > b->tree) - (a->tree < b->tree)
                              : (a->id > b->id) - (a->id < b->id);
}

// Ids mostly count up without gaps, so the latest node tells where to look first.
static int32_t find_link(Op *op, Directory *directory, int64_t tree, int64_t id) {
    const Named wanted = {.tree = tree, .id = id};
    uint64_t guess = (uint64_t)directory->latest + (uint64_t)id -
                     (uint64_t)directory->nodes[directory->latest].id;
    const Named *found =
        guess < (uint64_t)directory->count && compare_named(&directory->nodes[guess], &wanted) == 0
            ? &directory->nodes[guess]
            : bsearch(&wanted, directory->nodes, (size_t)directory->count, sizeof wanted,
                      compare_named);
    if (!found) {
        op_invalid(op, "tree %" PRId64 " has no node %" PRId64, tree, id);
        return 0;
    }
    directory->latest = (int32_t)(found - directory->nodes);
    return found->link;
}

// The signature has let no other name through.
static int test_named(const char *name) {
    static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                        "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
    for (int test = 0; test < COUNT_OF(names); test++) {
        if (strcasecmp(name, names[test]) == 0) {
            return test;
        }
    }
    return TEST_LEAF;
}

// A tree's root is the first of its nodes that the attributes list.
static void sort_and_find_roots(Op *op, const Directory *directory, ForestDraft *draft) {
    Named *nodes = directory->nodes;
    bool is_sorted = true;
    for (int32_t at = 1; at < directory->count && is_sorted; at++) {
        is_sorted = compare_named(&nodes[at - 1], &nodes[at]) < 0;
    }
    if (!is_sorted) {
        qsort(nodes, (size_t)directory->count, sizeof *nodes, compare_named);
    }
    for (int32_t at = 0, root = 0; at < directory->count; at++) {
        if (at > 0 && compare_named(&nodes[at - 1], &nodes[at]) == 0) {
            op_invalid(op, "tree %" PRId64 " has node %" PRId64 " twice", nodes[at].tree,
                       nodes[at].id);
        }
        bool is_new_tree = at == 0 || nodes[at].tree != nodes[at - 1].tree;
        root = is_new_tree || nodes[at].position < nodes[root].position ? at : root;
        draft->tree_count += is_new_tree;
        draft->roots[draft->tree_count - 1] = nodes[root].link;
    }
}

// Some exporters give weights to nodes that are no leaves, and no row ends there.
static void read_votes(Op *op, const char *const *names, Directory *directory, ForestDraft *draft) {
    OnnxTensor weights = attr_floats_or_tensor(op, names[VOTE_WEIGHTS], names[VOTE_TENSOR]);
    int32_t count = length_of(op, weights);
    const int64_t *trees = ints_of(op, names[VOTE_TREES], count);
    const int64_t *ids = ints_of(op, names[VOTE_NODES], count);
    const int64_t *targets = ints_of(op, names[VOTE_TARGETS], count);
    draft->votes = new_table(op, count, sizeof(Vote));
    for (int32_t at = 0; at < count && !op_failed(op); at++) {
        int32_t link = find_link(op, directory, trees[at], ids[at]);
        if (link < 0) {
            draft->votes[draft->vote_count++] =
                (Vote){-1 - link, targets[at], real_at(weights, at)};
        }
    }
}

ForestDraft forest_read_by_ids(Op *op, const char *const *names) {
    const OnnxAttribute *tests = onnx_attribute(op->node, "nodes_modes");
    int32_t count = length_of(op, attr_elements(op, "nodes_modes"));
    if (count == 0 || tests->kind != ATTRIBUTE_STRINGS) {
        op_invalid(op, "attribute nodes_modes must list at least one string");
        return (ForestDraft){0};
    }
    Common common =
        read_common(op, count, reals_of(op, "nodes_values", "nodes_values_as_tensor", count));
    const int64_t *trees = ints_of(op, "nodes_treeids", count);
    const int64_t *ids = ints_of(op, "nodes_nodeids", count);
    Directory directory = {new_table(op, count, sizeof(Named)), count, 0};
    ForestDraft draft = {.questions = new_table(op, count, sizeof(Question)),
                         .roots = new_table(op, count, sizeof(int32_t))};
    if (op_failed(op)) {
        return draft;
    }
    for (int32_t at = 0; at < count; at++) {
        int test = test_named(tests->strings[at]);
        int32_t link = test == TEST_LEAF ? -1 - draft.leaf_count++ : draft.question_count++;
        directory.nodes[at] = (Named){trees[at], ids[at], at, link};
        if (link >= 0) {
            draft.questions[link] = question_at(&common, at, (Test)test);
        }
    }
    sort_and_find_roots(op, &directory, &draft);
    for (int32_t at = 0; at < count && !op_failed(op); at++) {
        const Named *node = &directory.nodes[at];
        if (node->link >= 0) {
            Question *question = &draft.questions[node->link];
            question->if_true =
                find_link(op, &directory, node->tree, common.if_true[node->position]);
            question->if_false =
                find_link(op, &directory, node->tree, common.if_false[node->position]);
        }
    }
    read_votes(op, names, &directory, &draft);
    return draft;
}
