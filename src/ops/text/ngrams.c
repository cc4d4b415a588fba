// TfIdfVectorizer, which counts the n-grams of a pool in rows of tokens.
//
// The pool is a trie, whose edges lie in one hash table. A string is its number there.
#include "ops/ml/keys.h"
#include "ops/table.h"
#include "ops/text/strings.h"

typedef enum Mode { TF, IDF, TFIDF } Mode;

// A node of the trie, with the edge that leads to it. Its number is its slot plus 2.
typedef struct Gram {
    int64_t token;
    int64_t column; // NO_COLUMN if it only begins longer n-grams
    uint32_t parent;
    float weight;
} Gram;

enum { FREE_SLOT = 0, ROOT = 1, NO_COLUMN = -1 };

typedef struct Pool {
    Type type;
    Mode mode;
    int64_t shortest;
    int64_t longest;
    int64_t widest_step;
    int64_t width; // of the output
    Gram *slots;
    uint64_t mask; // their number, less 1
} Pool;

// The child of a node, or the free slot where it would go.
static Gram *child_of(const Pool *pool, uint32_t parent, int64_t token) {
    Hash hash = {.low = (uint64_t)parent << 32U, .high = parent};
    hash_word(&hash, (uint64_t)token);
    for (uint64_t at = hash.high;; at++) {
        Gram *gram = &pool->slots[at & pool->mask];
        if (gram->parent == FREE_SLOT || (gram->parent == parent && gram->token == token)) {
            return gram;
        }
    }
}

static uint32_t number_of(const Pool *pool, const Gram *gram) {
    return (uint32_t)(gram - pool->slots) + ROOT + 1;
}

static Gram *add_gram(const Pool *pool, OnnxTensor tokens, int64_t start, int64_t length) {
    Gram *gram = NULL;
    for (int64_t at = start; at < start + length; at++) {
        uint32_t parent = gram ? number_of(pool, gram) : ROOT;
        int64_t token = scalar_load(tokens.type, tokens.data, at).integer;
        gram = child_of(pool, parent, token);
        if (gram->parent == FREE_SLOT) {
            *gram = (Gram){token, NO_COLUMN, parent, 1};
        }
    }
    return gram;
}

// The pool lists the 1-grams, then the 2-grams and so on; `ngram_counts` says where each begin.
static void add_grams(Op *op, const Pool *pool, OnnxTensor tokens, Ints columns, Reals weights) {
    Ints starts = attr_ints(op, "ngram_counts");
    int64_t total = tokens.shape.dims[0];
    int index = 0;
    for (int length = 1; length <= starts.count && !op_failed(op); length++) {
        int64_t start = starts.items[length - 1];
        int64_t end = length < starts.count ? starts.items[length] : total;
        if (start < 0 || end < start || end > total || (end - start) % length != 0) {
            op_invalid(op, "ngram_counts does not mark whole %d-grams within the pool", length);
        } else if ((end - start) / length > columns.count - index) {
            op_invalid(op, "the pool has more n-grams than the %d of ngram_indexes", columns.count);
        }
        bool is_counted = length >= pool->shortest && length <= pool->longest;
        for (; start < end && !op_failed(op); start += length, index++) {
            Gram *gram = is_counted ? add_gram(pool, tokens, start, length) : NULL;
            if (gram && gram->column != NO_COLUMN) {
                op_invalid(op, "the pool lists a %d-gram twice", length);
            } else if (gram) {
                gram->column = columns.items[index];
                gram->weight = weights.count && pool->mode != TF ? (float)weights.items[index] : 1;
            }
        }
    }
}

const void *prepare_tf_idf_vectorizer(Op *op, const Load *load) {
    OnnxTensor tokens = attr_one_of(op, (const char *[]){"pool_strings", "pool_int64s", NULL});
    Ints columns = attr_ints(op, "ngram_indexes");
    Reals weights = attr_reals(op, "weights");
    Pool made = {.type = tokens.type,
                 .mode =
                     (Mode)attr_choice(op, "mode", (const char *[]){"TF", "IDF", "TFIDF", NULL}),
                 .shortest = attr_int_in(op, "min_gram_length", 0, 1, INT32_MAX),
                 .widest_step = attr_int_in(op, "max_skip_count", -1, 0, INT32_MAX) + 1,
                 .mask = 1};
    made.longest = attr_int_in(op, "max_gram_length", 0, made.shortest, INT32_MAX);
    if ((tokens.type != TENON_STRING && tokens.type != TENON_INT64) ||
        tokens.shape.dims[0] > INT32_MAX / 2) {
        op_invalid(op, "the pool must be a list of strings or of int64");
    } else if (weights.count && weights.count != columns.count) {
        op_invalid(op, "there are %d weights for %d n-grams", weights.count, columns.count);
    }
    for (int at = 0; at < columns.count && !op_failed(op); at++) {
        if (columns.items[at] < 0 || columns.items[at] >= MAX_ELEMENTS) {
            op_invalid(op, "the n-gram index %" PRId64 " is out of range", columns.items[at]);
        } else {
            made.width = max_i64(made.width, columns.items[at] + 1);
        }
    }
    while (made.mask < (uint64_t)tokens.shape.dims[0] * 3 / 2) {
        made.mask = (2 * made.mask) + 1;
    }
    made.slots = load_allocate(op, load, (int64_t)made.mask + 1, sizeof(Gram));
    Pool *pool = load_allocate(op, load, 1, sizeof *pool);
    if (pool) {
        *pool = made;
        add_grams(op, pool, tokens, columns, weights);
    }
    return pool;
}

static int64_t token_at(const HostTensor *x, int64_t at) {
    return x->type == TENON_INT64 ? ((const int64_t *)x->data)[at] : ((const int32_t *)x->data)[at];
}

// Counts the n-gram if the pool has it. False if no longer one begins with it either.
static bool count_gram(const Pool *pool, const Gram *gram, float *row) {
    if (gram->parent != FREE_SLOT && gram->column != NO_COLUMN) {
        row[gram->column] = (pool->mode == IDF ? 0 : row[gram->column]) + gram->weight;
    }
    return gram->parent != FREE_SLOT;
}

// The n-grams that begin at `start`, in a row that stops before `end`.
static void count_from(const Pool *pool, const HostTensor *x, int64_t start, int64_t end,
                       float *row) {
    const Gram *first = child_of(pool, ROOT, token_at(x, start));
    if (!count_gram(pool, first, row) || pool->longest == 1) {
        return;
    }
    for (int64_t step = 1; step <= pool->widest_step && start + step < end; step++) {
        const Gram *gram = first;
        int64_t stop = min_i64(end, start + (pool->longest * step));
        for (int64_t at = start + step; at < stop; at += step) {
            gram = child_of(pool, number_of(pool, gram), token_at(x, at));
            if (!count_gram(pool, gram, row)) {
                break;
            }
        }
    }
}

Status compute_tf_idf_vectorizer(HostOp *op) {
    const Pool *pool = op->prepared;
    const HostTensor *x = &op->inputs[0];
    TRY(expect_tensor(x, "X"));
    if ((x->type == TENON_INT32 ? TENON_INT64 : x->type) != pool->type || x->shape.rank > 2) {
        return fail(TENON_ERROR_MODEL, "X is %s %s, but must hold %s, with at most 2 axes",
                    type_name(x->type), shape_text(&x->shape).text,
                    pool->type == TENON_STRING ? "strings" : "int32 or int64");
    }
    bool has_rows = x->shape.rank == 2;
    int64_t length = shape_product(&x->shape, has_rows, x->shape.rank);
    Shape shape = has_rows ? SHAPE(x->shape.dims[0], pool->width) : SHAPE(pool->width);
    void *y = NULL;
    TRY(op->output(op, 0, TENON_FLOAT32, shape, &y));
    float *row = y;
    for (int64_t first = 0; first < shape_count(&x->shape); first += length, row += pool->width) {
        for (int64_t start = first; start < first + length; start++) {
            count_from(pool, x, start, first + length, row);
        }
    }
    return TENON_OK;
}
