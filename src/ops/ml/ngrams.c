// TfIdfVectorizer, which counts the n-grams of a pool in rows of integer tokens.
#include "ops/idioms.h"
#include "ops/table.h"

// [rows, grams]: how often each of `grams` [grams, n] occurs with its tokens `step` apart.
static Value occurrences(Value rows, Value grams, int64_t step) {
    int64_t length = dim(grams, 1);
    View windows = {SHAPE(dim(rows, 0), 1, dim(rows, 1) - ((length - 1) * step), length),
                    {dim(rows, 1), 0, 1, step},
                    0};
    Value is_same = equal(strided(rows, windows), unsqueeze(grams, 1));
    Value is_found = cast(reduce(is_same, axis_bit(3), REDUCE_MIN), TENON_FLOAT32);
    return drop_axes(reduce(is_found, axis_bit(2), REDUCE_SUM), axes_between(2, 4));
}

static Value count_grams(Op *op, Value rows, Value grams) {
    int64_t length = dim(grams, 1);
    int64_t skips = attr_int_in(op, "max_skip_count", -1, 0, INT32_MAX);
    Value counts = filled(op->graph, TENON_FLOAT32, SHAPE(dim(rows, 0), dim(grams, 0)), 0);
    if (length < attr_int_in(op, "min_gram_length", 0, 1, INT32_MAX) ||
        length > attr_int_in(op, "max_gram_length", 0, 1, INT32_MAX)) {
        return counts;
    }
    int64_t widest = length == 1 ? 1 : skips + 1;
    for (int64_t step = 1; step <= widest && (length - 1) * step < dim(rows, 1) && !op_failed(op);
         step++) {
        counts = add(counts, occurrences(rows, grams, step));
    }
    return counts;
}

// The pool lists the 1-grams, then the 2-grams and so on; `ngram_counts` says where each begin.
static Value count_pool(Op *op, Value rows) {
    Ints tokens = attr_ints(op, "pool_int64s");
    Ints starts = attr_ints(op, "ngram_counts");
    Value pool = literal(op->graph, TENON_INT64, SHAPE(tokens.count), tokens.items);
    Value counts = filled(op->graph, TENON_FLOAT32, SHAPE(dim(rows, 0), 0), 0);
    for (int i = 0; i < starts.count && !op_failed(op); i++) {
        int64_t start = checked_size(op, "an n-gram count", starts.items[i], 0);
        int64_t end = i + 1 < starts.count ? starts.items[i + 1] : tokens.count;
        int64_t size = checked_size(op, "an n-gram count", end, start) - start;
        Value grams = reshape(slice(pool, 0, start, size), SHAPE(size / (i + 1), i + 1));
        counts = concat((Value[]){counts, count_grams(op, rows, grams)}, 2, 1);
    }
    return counts;
}

// Adds the count of each n-gram to the column that `ngram_indexes` gives it.
static Value into_columns(Op *op, Value counts) {
    Ints columns = attr_ints(op, "ngram_indexes");
    int64_t width = 0;
    for (int i = 0; i < columns.count; i++) {
        width = max_i64(width, checked_size(op, "an n-gram index", columns.items[i], 0) + 1);
    }
    expect_index_range(op, width);
    Value targets = literal(op->graph, TENON_INT64, SHAPE(columns.count, 1), columns.items);
    Value zeros = filled(op->graph, TENON_FLOAT32, SHAPE(dim(counts, 0), width, 1), 0);
    return squeeze(scatter(zeros, as_index(targets), unsqueeze(counts, 2), REDUCE_SUM), 2);
}

void lower_tf_idf_vectorizer(Op *op) {
    enum { TF, IDF };
    static const char *const modes[] = {"TF", "IDF", "TFIDF", NULL};
    Value x = input(op, 0);
    expect_rank(op, x, "X", 1, 2);
    Value rows = merge_axes(cast(x, TENON_INT64), 0, rank_of(x) - 1);
    Value y = count_pool(op, rows);
    int mode = attr_choice(op, "mode", modes);
    y = mode == IDF ? minimum(y, scalar_like(y, 1)) : y;
    if (mode != TF && has_attr(op, "weights")) {
        y = mul(y, expand(attr_floats(op, "weights"), y->shape));
    }
    y = into_columns(op, y);
    output(op, 0, rank_of(x) == 1 ? flatten(y) : y);
}
