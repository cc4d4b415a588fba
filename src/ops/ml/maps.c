// The operators that turn tensors into maps, and maps into tensors.
#include <stdlib.h>
#include <string.h>

#include "ops/idioms.h"
#include "ops/ml/keys.h"
#include "ops/table.h"

// ---- ZipMap

typedef struct Label {
    const String *string; // or NULL
    int64_t number;
    int32_t column;
} Label;

static int compare_labels(const void *first, const void *second) {
    const Label *a = first;
    const Label *b = second;
    int order = string_compare(a->string, b->string);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

const void *prepare_zip_map(Op *op, const Load *load) {
    OnnxTensor list =
        attr_one_of(op, (const char *[]){"classlabels_int64s", "classlabels_strings", NULL});
    if (list.type != TENON_INT64 && list.type != TENON_STRING) {
        op_invalid(op, "its labels must be int64 or strings");
    }
    Keys different = keys_sort(op, load, list, LAST_WINS);
    Label *labels = new_table(op, different.count, sizeof *labels);
    void *keys = load_allocate(op, load, different.count, sizeof(int64_t));
    int32_t *columns = load_allocate(op, load, different.count, sizeof *columns);
    ZipMap *zip = load_allocate(op, load, 1, sizeof *zip);
    if (!labels || !keys || !columns || !zip) {
        return NULL;
    }
    for (int32_t at = 0; at < different.count; at++) {
        int64_t number = different.sorted[at];
        const String *string =
            list.type == TENON_STRING ? string_table_get(load->strings, (int32_t)number) : NULL;
        labels[at] = (Label){string, number, different.positions[at]};
    }
    qsort(labels, (size_t)different.count, sizeof *labels, compare_labels);
    for (int32_t at = 0; at < different.count; at++) {
        scalar_store(list.type, keys, at, (Scalar){.integer = labels[at].number});
        columns[at] = labels[at].column;
    }
    *zip = (ZipMap){list.type, different.count, keys, columns, list.shape.dims[0]};
    return zip;
}

void lower_zip_map(Op *op) {
    const ZipMap *zip = op->prepared;
    Value x = input(op, 0);
    expect_rank(op, x, "X", 1, 2);
    if (x->type != TENON_FLOAT32 || dim(x, -1) != zip->width) {
        op_invalid(op,
                   "X is %s %s, but must be float32 with a column for each of %" PRId64 " labels",
                   type_name(x->type), shape_text(&x->shape).text, zip->width);
    }
    bool is_in_order = zip->count == zip->width;
    for (int64_t at = 0; at < zip->count && is_in_order; at++) {
        is_in_order = zip->columns[at] == at;
    }
    x = merge_axes(x, 0, rank_of(x) - 1);
    Value columns = lasting_weight(op, TENON_INT32, SHAPE(zip->count), zip->columns);
    output(op, 0, is_in_order ? x : gather(x, 1, columns, false));
}

// ---- DictVectorizer

typedef struct Vocabulary {
    Keys keys;
    int32_t *firsts; // for each word, the first place where it is listed; NULL if none is twice
} Vocabulary;

const void *prepare_dict_vectorizer(Op *op, const Load *load) {
    OnnxTensor words =
        attr_one_of(op, (const char *[]){"string_vocabulary", "int64_vocabulary", NULL});
    int64_t count = words.shape.dims[0];
    Vocabulary *vocabulary = load_allocate(op, load, 1, sizeof *vocabulary);
    if (!vocabulary) {
        return NULL;
    }
    vocabulary->keys = keys_sort(op, load, words, FIRST_WINS);
    if (vocabulary->keys.count < count) {
        vocabulary->firsts = load_allocate(op, load, count, sizeof(int32_t));
    }
    for (int64_t at = 0; vocabulary->firsts && at < count; at++) {
        vocabulary->firsts[at] =
            keys_find(&vocabulary->keys, scalar_load(words.type, words.data, at).integer);
    }
    return vocabulary;
}

// A key that the vocabulary lacks is passed over.
Status compute_dict_vectorizer(HostOp *op) {
    const Vocabulary *vocabulary = op->prepared;
    const Keys *words = &vocabulary->keys;
    const HostTensor *map = &op->inputs[0];
    int32_t width = words->positions[words->count];
    if (!map->keys || map->keys->type != words->type) {
        return fail(TENON_ERROR_MODEL, "X must be a map whose keys are %s", type_name(words->type));
    }
    void *row = NULL;
    TRY(op->output(op, 0, map->type, SHAPE(1, width), &row));
    for (int64_t at = 0; at < map->shape.dims[0]; at++) {
        int32_t column = keys_find(words, scalar_load(words->type, map->keys->data, at).integer);
        if (column < width) {
            scalar_store(map->type, row, column, scalar_load(map->type, map->data, at));
        }
    }
    for (int32_t column = 0; vocabulary->firsts && column < width; column++) {
        scalar_store(map->type, row, column,
                     scalar_load(map->type, row, vocabulary->firsts[column]));
    }
    return TENON_OK;
}
