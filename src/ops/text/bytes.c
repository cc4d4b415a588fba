// The operators that treat a string as bytes: StringConcat, StringSplit and MurmurHash3.
#include <string.h>

#include "base/text.h"
#include "ops/table.h"
#include "ops/text/strings.h"

// ---- StringConcat

const void *prepare_string_concat(Op *op, const Load *load) {
    (void)op;
    (void)load;
    return NULL;
}

static int64_t size_from_end(const Shape *shape, int back) {
    return back <= shape->rank ? shape->dims[shape->rank - back] : 1;
}

static Status common_shape(const Shape *a, const Shape *b, Shape *both) {
    *both = (Shape){.rank = (int)max_i64(a->rank, b->rank)};
    for (int back = 1; back <= both->rank; back++) {
        int64_t first = size_from_end(a, back);
        int64_t second = size_from_end(b, back);
        if (first != second && first != 1 && second != 1) {
            return fail(TENON_ERROR_MODEL, "the shapes %s and %s cannot be broadcast",
                        shape_text(a).text, shape_text(b).text);
        }
        both->dims[both->rank - back] = first == 1 ? second : first;
    }
    return TENON_OK;
}

// The element of `own` that broadcasting puts at `index` of `whole`.
static int64_t broadcast_index(const Shape *own, const Shape *whole, int64_t index) {
    int64_t result = 0;
    int64_t stride = 1;
    for (int back = 1; back <= own->rank; back++) {
        result += index % size_from_end(own, back) * stride;
        stride *= size_from_end(own, back);
        index /= size_from_end(whole, back);
    }
    return result;
}

Status compute_string_concat(HostOp *op) {
    const HostTensor *inputs = op->inputs;
    Shape shape;
    void *z = NULL;
    TRY(expect_strings(&inputs[0], "X"));
    TRY(expect_strings(&inputs[1], "Y"));
    TRY(common_shape(&inputs[0].shape, &inputs[1].shape, &shape));
    TRY(op->output(op, 0, TENON_STRING, shape, &z));
    Text joined = {0};
    Status status = TENON_OK;
    for (int64_t at = 0; at < shape_count(&shape) && status == TENON_OK; at++) {
        joined.length = 0;
        for (const HostTensor *input = inputs; input < inputs + 2; input++) {
            Piece part = string_at(op, input, broadcast_index(&input->shape, &shape, at));
            text_append(&joined, part.text, part.size);
        }
        status = joined.failed ? fail_memory()
                               : string_table_add(op->strings, text_string(&joined), joined.length,
                                                  (int32_t *)z + at);
    }
    text_free(&joined);
    return status;
}

// ---- StringSplit

typedef struct Splitter {
    Piece delimiter;
    size_t *borders; // for each prefix of the delimiter, the longest shorter one that ends it
    int64_t most;    // splits; negative for any number
} Splitter;

// A step of the search of Knuth, Morris and Pratt: how much of the delimiter ends at this byte.
static size_t matched_after(const Splitter *splitter, size_t matched, char byte) {
    while (matched > 0 && splitter->delimiter.text[matched] != byte) {
        matched = splitter->borders[matched];
    }
    return matched + (splitter->delimiter.text[matched] == byte);
}

const void *prepare_string_split(Op *op, const Load *load) {
    Piece delimiter = attr_piece(op, load, "delimiter");
    size_t *borders = load_allocate(op, load, (int64_t)delimiter.size + 1, sizeof *borders);
    Splitter *splitter = load_allocate(op, load, 1, sizeof *splitter);
    if (!splitter) {
        return NULL;
    }
    *splitter = (Splitter){delimiter, borders, attr_int(op, "maxsplit", -1)};
    for (size_t at = 1; at < delimiter.size; at++) {
        borders[at + 1] = matched_after(splitter, borders[at], delimiter.text[at]);
    }
    return splitter;
}

static Status split_at_delimiters(const Splitter *splitter, Piece text, Tokens *tokens) {
    size_t start = 0;
    size_t matched = 0;
    int64_t splits = 0;
    for (size_t at = 0; at < text.size && splits != splitter->most; at++) {
        matched = matched_after(splitter, matched, text.text[at]);
        if (matched == splitter->delimiter.size) {
            TRY(tokens_add(tokens, piece_between(text, start, at + 1 - matched)));
            start = at + 1;
            matched = 0;
            splits++;
        }
    }
    return text.size ? tokens_add(tokens, piece_between(text, start, text.size)) : TENON_OK;
}

// As in ONNX Runtime, a tab or a line break does not split.
static Status split_at_spaces(const Splitter *splitter, Piece text, Tokens *tokens) {
    while (text.size > 0 && text.text[text.size - 1] == ' ') {
        text.size--;
    }
    size_t end = 0;
    for (int64_t splits = 0; end < text.size; splits++) {
        size_t start = end + strspn(text.text + end, " ");
        const char *space =
            splits == splitter->most ? NULL : memchr(text.text + start, ' ', text.size - start);
        end = space ? (size_t)(space - text.text) : text.size;
        TRY(tokens_add(tokens, piece_between(text, start, end)));
    }
    return TENON_OK;
}

Status compute_string_split(HostOp *op) {
    const Splitter *splitter = op->prepared;
    const HostTensor *x = &op->inputs[0];
    Tokens tokens;
    void *counts = NULL;
    TRY(tokens_begin(&tokens, op));
    TRY(op->output(op, 1, TENON_INT64, x->shape, &counts));
    for (int64_t at = 0; at < shape_count(&x->shape); at++) {
        TRY((splitter->delimiter.size ? split_at_delimiters
                                      : split_at_spaces)(splitter, string_at(op, x, at), &tokens));
        ((int64_t *)counts)[at] = tokens_end_row(&tokens);
    }
    return tokens_output(&tokens, 0);
}

// ---- MurmurHash3, in its 32-bit form

typedef struct Hasher {
    uint32_t seed;
    Type type; // of the output
} Hasher;

const void *prepare_murmur_hash(Op *op, const Load *load) {
    Hasher *hasher = load_allocate(op, load, 1, sizeof *hasher);
    if (hasher) {
        *hasher = (Hasher){(uint32_t)attr_int(op, "seed", 0),
                           attr_flag(op, "positive", true) ? TENON_UINT32 : TENON_INT32};
    }
    return hasher;
}

static uint32_t rotated(uint32_t word, unsigned bits) {
    return word << bits | word >> (32U - bits);
}

static uint32_t murmur_hash(Piece key, uint32_t hash) {
    for (size_t at = 0; at < key.size; at += sizeof hash) {
        uint32_t word = 0;
        bool is_whole = key.size - at >= sizeof word;
        memcpy(&word, key.text + at, is_whole ? sizeof word : key.size - at);
        hash ^= rotated(word * 0xCC9E2D51U, 15) * 0x1B873593U;
        hash = is_whole ? (rotated(hash, 13) * 5) + 0xE6546B64U : hash;
    }
    hash ^= (uint32_t)key.size;
    hash = (hash ^ hash >> 16U) * 0x85EBCA6BU;
    hash = (hash ^ hash >> 13U) * 0xC2B2AE35U;
    return hash ^ hash >> 16U;
}

Status compute_murmur_hash(HostOp *op) {
    const Hasher *hasher = op->prepared;
    const HostTensor *x = &op->inputs[0];
    void *y = NULL;
    TRY(expect_tensor(x, "X"));
    size_t size = type_bytes(x->type, 1);
    if (size != sizeof(uint32_t) && size != sizeof(uint64_t)) {
        return fail(TENON_ERROR_MODEL, "X must hold strings or numbers of 32 or 64 bits, not %s",
                    type_name(x->type));
    }
    TRY(op->output(op, 0, hasher->type, x->shape, &y));
    for (int64_t at = 0; at < shape_count(&x->shape); at++) {
        Piece key = x->type == TENON_STRING
                        ? string_at(op, x, at)
                        : (Piece){(const char *)x->data + ((size_t)at * size), size};
        ((uint32_t *)y)[at] = murmur_hash(key, hasher->seed);
    }
    return TENON_OK;
}
