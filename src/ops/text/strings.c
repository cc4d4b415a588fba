// What the operators on strings share.
#include "ops/text/strings.h"

#include "shared/utf8.h"

Piece string_at(const HostOp *op, const HostTensor *tensor, int64_t index) {
    return whole_string(string_table_get(op->strings, ((const int32_t *)tensor->data)[index]));
}

Piece listed_piece(const Load *load, OnnxTensor list, int64_t index) {
    int64_t number = scalar_load(TENON_STRING, list.data, index).integer;
    return whole_string(string_table_get(load->strings, (int32_t)number));
}

OnnxTensor attr_strings(Op *op, const char *name) {
    OnnxTensor list = attr_elements(op, name);
    int64_t count = shape_count(&list.shape);
    if (count > 0 && list.type != TENON_STRING) {
        op_invalid(op, "attribute %s must hold strings", name);
    }
    list.shape = SHAPE(op_failed(op) ? 0 : count);
    return list;
}

Piece attr_piece(Op *op, const Load *load, const char *name) {
    return attr_string(op, name, NULL) && !op_failed(op)
               ? listed_piece(load, attr_elements(op, name), 0)
               : whole_string(NULL);
}

Status expect_tensor(const HostTensor *input, const char *name) {
    return input->type != TENON_UNDEFINED && !input->keys
               ? TENON_OK
               : fail(TENON_ERROR_MODEL, "%s must be a tensor", name);
}

Status expect_strings(const HostTensor *input, const char *name) {
    TRY(expect_tensor(input, name));
    return input->type == TENON_STRING ? TENON_OK
                                       : fail(TENON_ERROR_MODEL, "%s must hold strings, not %s",
                                              name, type_name(input->type));
}

size_t valid_prefix(Piece string) {
    size_t at = 0;
    for (size_t length = 1; at < string.size && length > 0; at += length) {
        uint32_t code = (uint8_t)string.text[at];
        length = code <= INT8_MAX ? 1 : utf8_decode(string.text + at, &code);
    }
    return at;
}

Piece shown_part(Piece string) {
    enum { LONGEST = 64 };
    string.size = valid_prefix(string);
    size_t size = 0;
    for (uint32_t code = 0; size < string.size && size < LONGEST && string.text[size];) {
        size += utf8_decode(string.text + size, &code);
    }
    return piece_between(string, 0, size);
}

Status expect_room(const HostOp *op, uint64_t bytes) {
    return op->strings->limit && add_saturating(op->scratch->total, bytes) > op->strings->limit
               ? fail(TENON_ERROR_MEMORY, "the strings need more than the memory limit (raise it, "
                                          "or give smaller inputs)")
               : TENON_OK;
}

Status utf8_at(const HostOp *op, const HostTensor *tensor, int64_t index, Piece *string) {
    *string = string_at(op, tensor, index);
    size_t valid = valid_prefix(*string);
    return valid == string->size
               ? TENON_OK
               : fail(TENON_ERROR_ARGUMENT, "string %" PRId64 " is not valid UTF-8 at byte %zu",
                      index, valid);
}

Status tokens_begin(Tokens *tokens, HostOp *op) {
    const HostTensor *x = &op->inputs[0];
    TRY(expect_strings(x, "X"));
    if (x->shape.rank >= TENON_MAX_RANK) {
        return fail(TENON_ERROR_UNSUPPORTED, "the output would have more than %d axes",
                    TENON_MAX_RANK);
    }
    *tokens = (Tokens){.op = op, .ends = ARENA_NEW(op->scratch, int, shape_count(&x->shape))};
    return tokens->ends ? TENON_OK : fail_memory();
}

Status tokens_add(Tokens *tokens, Piece token) {
    HostOp *op = tokens->op;
    int32_t number = 0;
    TRY(expect_room(op, 0));
    TRY(string_table_add(op->strings, token.text, token.size, &number));
    return LIST_PUSH(op->scratch, &tokens->numbers, number) ? TENON_OK : fail_memory();
}

int64_t tokens_end_row(Tokens *tokens) {
    int length = tokens->numbers.count - (tokens->rows ? tokens->ends[tokens->rows - 1] : 0);
    tokens->ends[tokens->rows++] = tokens->numbers.count;
    tokens->width = max_i64(tokens->width, length);
    return length;
}

Status tokens_output(const Tokens *tokens, int32_t padding) {
    Shape shape = tokens->op->inputs[0].shape;
    shape.dims[shape.rank++] = tokens->width;
    void *data = NULL;
    TRY(tokens->op->output(tokens->op, 0, TENON_STRING, shape, &data));
    int32_t *y = data;
    int next = 0;
    for (int64_t row = 0; row < tokens->rows; row++) {
        for (int64_t column = 0; column < tokens->width; column++) {
            *y++ = next < tokens->ends[row] ? tokens->numbers.items[next++] : padding;
        }
    }
    return TENON_OK;
}
