// Checks a tree ensemble, and packs it; see forest.h.
#include <math.h>
#include <stdlib.h>

#include "ops/idioms.h"
#include "ops/ml/forest.h"

enum { LINK_FIELDS = BRANCH_FIELDS - 1, MOST_BRANCHES = 1 << 28, MOST_TARGETS = 1 << 24 };

typedef struct Packer {
    Op *op;
    const Load *load;
    const ForestDraft *draft;
    Forest *forest;
    int32_t *first_branches; // by question
    int32_t *first_entries;  // by leaf
    Table columns;           // by feature and way of NaN: its place in the forest's `features`
} Packer;

// Takes away, again and again, the questions that no other leads to. Those of a cycle remain.
static void check_for_cycles(Op *op, const ForestDraft *draft) {
    int32_t *parents = new_table(op, draft->question_count, sizeof *parents);
    int32_t *ready = new_table(op, draft->question_count, sizeof *ready);
    if (!parents || !ready) {
        return;
    }
    for (int32_t at = 0; at < draft->question_count; at++) {
        const int32_t links[] = {draft->questions[at].if_true, draft->questions[at].if_false};
        for (int side = 0; side < 2; side++) {
            if (links[side] >= 0) {
                parents[links[side]]++;
            }
        }
    }
    int32_t count = 0;
    for (int32_t at = 0; at < draft->question_count; at++) {
        if (parents[at] == 0) {
            ready[count++] = at;
        }
    }
    for (int32_t done = 0; done < count; done++) {
        const Question *question = &draft->questions[ready[done]];
        const int32_t links[] = {question->if_true, question->if_false};
        for (int side = 0; side < 2; side++) {
            if (links[side] >= 0 && --parents[links[side]] == 0) {
                ready[count++] = links[side];
            }
        }
    }
    if (count < draft->question_count) {
        op_invalid(op, "the nodes of a tree form a cycle");
    }
}

// ---- Leaves

static bool counts(const ForestDraft *draft, const Vote *vote) {
    return vote->weight != 0 || draft->reduction != REDUCE_SUM;
}

// A leaf with no weights gets one that changes nothing.
static void pack_leaves(Packer *packer) {
    Op *op = packer->op;
    const ForestDraft *draft = packer->draft;
    Forest *forest = packer->forest;
    int32_t *sizes = new_table(op, draft->leaf_count, sizeof *sizes);
    for (int32_t at = 0; at < draft->vote_count && !op_failed(op); at++) {
        const Vote *vote = &draft->votes[at];
        if (vote->target < 0 || vote->target >= draft->targets) {
            op_invalid(
                op, "a leaf has a weight for class or target %" PRId64 ", but there are %" PRId64,
                vote->target, draft->targets);
        }
        sizes[vote->leaf] += counts(draft, vote);
    }
    packer->first_entries = new_table(op, draft->leaf_count, sizeof(int32_t));
    for (int32_t leaf = 0; leaf < draft->leaf_count && !op_failed(op); leaf++) {
        packer->first_entries[leaf] = forest->entry_count;
        forest->entry_count += (int32_t)max_i64(sizes[leaf], 1);
    }
    forest->codes = load_allocate(op, packer->load, forest->entry_count, sizeof(int32_t));
    forest->weights = load_allocate(op, packer->load, forest->entry_count, sizeof(double));
    if (op_failed(op)) {
        return;
    }
    Reduction reduction = draft->reduction;
    for (int32_t leaf = 0; leaf < draft->leaf_count; leaf++) {
        int64_t last = packer->first_entries[leaf] + max_i64(sizes[leaf], 1) - 1;
        forest->codes[last] = 1;
        forest->weights[last] = reduction == REDUCE_SUM   ? 0
                                : reduction == REDUCE_MIN ? INFINITY
                                                          : -INFINITY;
    }
    for (int32_t at = draft->vote_count - 1; at >= 0; at--) {
        const Vote *vote = &draft->votes[at];
        if (counts(draft, vote)) {
            int32_t entry = packer->first_entries[vote->leaf] + --sizes[vote->leaf];
            forest->codes[entry] += 2 * (int32_t)vote->target;
            forest->weights[entry] = vote->weight;
        }
    }
}

// ---- Branches

static int32_t packed_link(const Packer *packer, int32_t link) {
    return link >= 0 ? packer->first_branches[link] : -1 - packer->first_entries[-1 - link];
}

static int32_t column_of(Packer *packer, int64_t feature, bool nan_is_low) {
    Forest *forest = packer->forest;
    Hash key = {0};
    hash_word(&key, ((uint64_t)feature * 2) + nan_is_low);
    const int32_t *known = table_find(&packer->columns, key);
    if (known) {
        return (int32_t)(known - forest->features);
    }
    int32_t column = forest->column_count++;
    forest->features[column] = (int32_t)feature;
    forest->nan_is_low[column] = nan_is_low;
    forest->feature_count = max_i64(forest->feature_count, feature + 1);
    if (!table_put(&packer->columns, key, &forest->features[column])) {
        graph_fail_memory(packer->op->graph);
    }
    return column;
}

static void set_branch(const Forest *forest, int32_t branch, double bound, bool is_strict,
                       const int32_t *column_and_links) {
    forest->bounds[branch] = bound;
    forest->is_strict[branch] = is_strict;
    for (int field = 0; field < LINK_FIELDS; field++) {
        forest->links[((int64_t)branch * LINK_FIELDS) + field] = column_and_links[field];
    }
}

static int compare_reals(const void *first, const void *second) {
    double a = *(const double *)first;
    double b = *(const double *)second;
    return (a > b) - (a < b);
}

// A test for equality is one for membership in a set of one, and no number equals NaN.
static Question as_membership(const Question *question) {
    Question set = *question;
    bool is_ordered = question->test < TEST_EQUAL && !isnan(question->threshold);
    if (question->test != TEST_MEMBER && !is_ordered) {
        set.test = TEST_MEMBER;
        set.members = (double *)&question->threshold;
        set.member_count = !isnan(question->threshold);
    }
    if (question->test == TEST_UNEQUAL) {
        set.if_true = question->if_false;
        set.if_false = question->if_true;
        set.is_true_if_missing = !question->is_true_if_missing;
    }
    return set;
}

// A set cuts the numbers just below and just above each member, and above them all for NaN.
static int64_t cut_count(const Question *set) {
    return (2 * (int64_t)set->member_count) + (set->is_true_if_missing || set->member_count == 0);
}

// A binary search among the cuts from `first` to before `end`, in branches from `branch` on.
static int32_t add_search(const Packer *packer, const Question *set, int32_t column, int32_t first,
                          int32_t end, int32_t branch) {
    if (first == end) {
        bool is_in = first % 2 == 1 && (first < 2 * set->member_count || set->is_true_if_missing);
        return packed_link(packer, is_in ? set->if_true : set->if_false);
    }
    int32_t cut = first + ((end - first) / 2);
    bool is_of_member = cut < 2 * set->member_count;
    int32_t low = add_search(packer, set, column, first, cut, branch + 1);
    int32_t high = add_search(packer, set, column, cut + 1, end, branch + 1 + cut - first);
    set_branch(packer->forest, branch, is_of_member ? set->members[cut / 2] : INFINITY,
               is_of_member && cut % 2 == 0, (int32_t[]){column, low, high});
    return branch;
}

static void add_set(Packer *packer, Question set, int32_t branch) {
    if (set.member_count > 1) {
        qsort(set.members, (size_t)set.member_count, sizeof(double), compare_reals);
    }
    add_search(packer, &set, column_of(packer, set.feature, false), 0, (int32_t)cut_count(&set),
               branch);
}

static void add_comparison(Packer *packer, const Question *question, int32_t branch) {
    bool true_is_low = question->test == TEST_AT_MOST || question->test == TEST_BELOW;
    int32_t low = packed_link(packer, true_is_low ? question->if_true : question->if_false);
    int32_t high = packed_link(packer, true_is_low ? question->if_false : question->if_true);
    int32_t column =
        column_of(packer, question->feature, question->is_true_if_missing == true_is_low);
    set_branch(packer->forest, branch, question->threshold,
               question->test == TEST_BELOW || question->test == TEST_AT_LEAST,
               (int32_t[]){column, low, high});
}

static void count_branches(Packer *packer) {
    Op *op = packer->op;
    int64_t total = 0;
    packer->first_branches = new_table(op, packer->draft->question_count, sizeof(int32_t));
    for (int32_t at = 0; at < packer->draft->question_count && !op_failed(op); at++) {
        Question question = as_membership(&packer->draft->questions[at]);
        packer->first_branches[at] = (int32_t)total;
        total += question.test == TEST_MEMBER ? cut_count(&question) : 1;
        if (question.feature < 0 || question.feature >= INT32_MAX) {
            op_invalid(op, "a node tests feature %" PRId64, question.feature);
        } else if (total > MOST_BRANCHES) {
            op_unsupported(op, "it needs more than %d branches", MOST_BRANCHES);
        }
    }
    packer->forest->branch_count = (int32_t)max_i64(total, 1); // no tensor may be empty
}

// The columns are gathered in scratch memory with room for the worst case.
static void pack_branches(Packer *packer) {
    Op *op = packer->op;
    const ForestDraft *draft = packer->draft;
    Forest *forest = packer->forest;
    count_branches(packer);
    int64_t count = forest->branch_count;
    forest->bounds = load_allocate(op, packer->load, count, sizeof(double));
    forest->is_strict = load_allocate(op, packer->load, count, sizeof(bool));
    forest->links = load_allocate(op, packer->load, count * LINK_FIELDS, sizeof(int32_t));
    forest->features = new_table(op, draft->question_count, sizeof(int32_t));
    forest->nan_is_low = new_table(op, draft->question_count, sizeof(bool));
    for (int32_t at = 0; at < draft->question_count && !op_failed(op); at++) {
        Question question = as_membership(&draft->questions[at]);
        if (question.test == TEST_MEMBER) {
            add_set(packer, question, packer->first_branches[at]);
        } else {
            add_comparison(packer, &question, packer->first_branches[at]);
        }
    }
    int32_t *features = load_allocate(op, packer->load, forest->column_count, sizeof *features);
    bool *nan_is_low = load_allocate(op, packer->load, forest->column_count, sizeof *nan_is_low);
    for (int32_t at = 0; at < forest->column_count && features && nan_is_low; at++) {
        features[at] = forest->features[at];
        nan_is_low[at] = forest->nan_is_low[at];
    }
    forest->features = features;
    forest->nan_is_low = nan_is_low;
}

void forest_pack(Op *op, const Load *load, const ForestDraft *draft, Forest *forest) {
    if (draft->tree_count == 0) {
        op_invalid(op, "it has no tree");
    } else if (draft->targets > MOST_TARGETS) {
        op_unsupported(op, "it has more than %d classes or targets", MOST_TARGETS);
    }
    *forest = (Forest){
        .targets = draft->targets, .reduction = draft->reduction, .tree_count = draft->tree_count};
    Packer packer = {op, load, draft, forest, NULL, NULL, {0}};
    check_for_cycles(op, draft);
    pack_leaves(&packer);
    pack_branches(&packer);
    table_free(&packer.columns);
    forest->roots = load_allocate(op, load, draft->tree_count, sizeof(int32_t));
    for (int32_t at = 0; at < draft->tree_count && forest->roots; at++) {
        forest->roots[at] = packed_link(&packer, draft->roots[at]);
    }
}
