// Finds an operator in the table.
#include "ops/table.h"

#include <stdlib.h>
#include <string.h>

static const Operator operators[] = {
#define X(domain, name, lowering, variant, since, signature)                                       \
    {domain, #name, lower_##lowering, variant, since, signature, NULL, NULL},
    OPERATORS(X)
#undef X
};

static const Operator host_operators[] = {
#define X(domain, name, function, variant, since, signature)                                       \
    {domain, #name, NULL, variant, since, signature, compute_##function, prepare_##function},
    HOST_OPERATORS(X)
#undef X
};

static int compare_operators(const void *left, const void *right) {
    const Operator *a = left;
    const Operator *b = right;
    int by_domain = strcmp(a->domain, b->domain);
    return by_domain != 0 ? by_domain : strcmp(a->name, b->name);
}

static const Operator *find_on_host(const char *domain, const char *name) {
    Operator key = {.domain = domain, .name = name};
    return bsearch(&key, host_operators, COUNT_OF(host_operators), sizeof key, compare_operators);
}

const Operator *operator_find(const char *domain, const char *name) {
    Operator key = {.domain = domain, .name = name};
    const Operator *row =
        bsearch(&key, operators, COUNT_OF(operators), sizeof key, compare_operators);
    return row ? row : find_on_host(domain, name);
}

const Operator *operator_for(const OnnxNode *node, bool reads_strings) {
    bool has_strings = reads_strings || operator_gives_strings(node, 0, false);
    const Operator *row = has_strings ? find_on_host(node->domain, node->op_type) : NULL;
    return row ? row : operator_find(node->domain, node->op_type);
}

Preparer operator_preparer(const Operator *row) {
    static const struct {
        Lowering lower;
        Preparer prepare;
    } pairs[] = {
#define X(lowering) {lower_##lowering, prepare_##lowering},
        PREPARED_LOWERINGS(X)
#undef X
    };
    for (int at = 0; at < COUNT_OF(pairs); at++) {
        if (pairs[at].lower == row->lower) {
            return pairs[at].prepare;
        }
    }
    return row->prepare;
}

static bool is_among(Lowering lowering, const Lowering *list, int count) {
    while (count > 0 && list[count - 1] != lowering) {
        count--;
    }
    return count > 0;
}

bool operator_forwards(const Operator *row) {
    static const Lowering list[] = {lower_identity, lower_optional, lower_optional_get_element,
                                    lower_optional_has_element};
    return is_among(row->lower, list, COUNT_OF(list));
}

bool operator_takes_any(const Operator *row) {
    static const Lowering list[] = {lower_concat_from_sequence, lower_sequence_at,
                                    lower_sequence_erase, lower_sequence_insert,
                                    lower_sequence_length};
    return operator_forwards(row) || is_among(row->lower, list, COUNT_OF(list));
}

bool operator_is_random(const Operator *row) {
    static const Lowering list[] = {lower_bernoulli, lower_multinomial, lower_random_normal,
                                    lower_random_uniform};
    return is_among(row->lower, list, COUNT_OF(list));
}

// Each of these uses no size of an axis as a number, or else takes it from extent_of.
bool lowering_follows_extents(Lowering lowering) {
    static const Lowering list[] = {lower_attention, lower_binary,     lower_binary_swapped,
                                    lower_cast,      lower_cast_like,  lower_clip,
                                    lower_concat,    lower_cumulative, lower_div,
                                    lower_expand,    lower_flatten,    lower_pow,
                                    lower_tile,      lower_gather,     lower_gather_nd,
                                    lower_gemm,      lower_scatter_nd, lower_group_query_attention,
                                    lower_identity,  lower_matmul,     lower_multi_head_attention,
                                    lower_reduce,    lower_relu,       lower_reshape,
                                    lower_shape,     lower_size,       lower_slice,
                                    lower_softmax,   lower_squeeze,    lower_transpose,
                                    lower_trilu,     lower_unary,      lower_unsqueeze,
                                    lower_variadic,  lower_where};
    return is_among(lowering, list, COUNT_OF(list));
}

bool lowering_unmerges(Lowering lowering) {
    return lowering == lower_reshape || lowering == lower_gather;
}

bool lowering_reads_a_count(Lowering lowering) {
    return lowering == lower_non_zero || lowering == lower_compress;
}
