// A tree ensemble, checked and packed at load for the primitive that walks it (ir/primitives.h).
//
// ONNX has seven kinds of test, and two ways for a missing value to go. Each test becomes one or
// more branches of a single kind: is the key above a bound? A key is an integer that sorts as the
// feature does. A column of keys holds one feature, with NaN either below or above all numbers.
#ifndef TENON_OPS_ML_FOREST_H
#define TENON_OPS_ML_FOREST_H

#include "ops/op.h"

// The numbers are those of TreeEnsemble's nodes_modes.
typedef enum Test {
    TEST_AT_MOST,
    TEST_BELOW,
    TEST_AT_LEAST,
    TEST_ABOVE,
    TEST_EQUAL,
    TEST_UNEQUAL,
    TEST_MEMBER,
    TEST_COUNT
} Test;

// A link is a question's number, or the complement of a leaf's.
typedef struct Question {
    Test test;
    bool is_true_if_missing;
    int64_t feature;
    double threshold;
    double *members; // of TEST_MEMBER, in any order; none is NaN
    int32_t member_count;
    int32_t if_true;
    int32_t if_false;
} Question;

typedef struct Vote {
    int32_t leaf;
    int64_t target;
    double weight;
} Vote;

// As the node's attributes give it. The links are in range, and nothing else is checked yet.
typedef struct ForestDraft {
    Question *questions;
    int32_t question_count;
    int32_t leaf_count;
    Vote *votes;
    int32_t vote_count;
    int32_t *roots;
    int32_t tree_count;
    int64_t targets;
    Reduction reduction;
} ForestDraft;

typedef struct Forest {
    int64_t targets;
    Reduction reduction;
    int64_t feature_count; // the least that an input needs

    int32_t column_count;
    int32_t *features; // by column
    bool *nan_is_low;

    int32_t branch_count;
    double *bounds;  // by branch
    bool *is_strict; // a key that equals the bound counts as above it
    int32_t *links;  // the fields of a branch after its bound

    int32_t tree_count;
    int32_t *roots;

    int32_t entry_count;
    int32_t *codes; // by entry: its LEAF_TARGET
    double *weights;
} Forest;

// Both read a node's attributes (forest_read.c). The first takes TreeEnsemble's. The second takes
// the older operators', whose leaves' attributes are listed in `names`.
ForestDraft forest_read(Op *op);
enum { VOTE_TREES, VOTE_NODES, VOTE_TARGETS, VOTE_WEIGHTS, VOTE_TENSOR, VOTE_LISTS };
ForestDraft forest_read_by_ids(Op *op, const char *const *names);

// A list of floats, or the tensor that may stand in its place. It is empty if both are absent.
OnnxTensor attr_floats_or_tensor(Op *op, const char *list, const char *tensor);

// Fills a zeroed Forest. The draft's arrays are scratch.
void forest_pack(Op *op, const Load *load, const ForestDraft *draft, Forest *forest);

#endif
