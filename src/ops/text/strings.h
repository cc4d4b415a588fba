// What the operators on strings share: reading their inputs, and writing rows of tokens.
#ifndef TENON_OPS_TEXT_STRINGS_H
#define TENON_OPS_TEXT_STRINGS_H

#include <inttypes.h>

#include "ops/host.h"

// A part of a string.
typedef struct Piece {
    const char *text;
    size_t size;
} Piece;

static inline Piece whole_string(const String *string) {
    return (Piece){string_text(string), string_size(string)};
}

static inline Piece piece_between(Piece piece, size_t start, size_t end) {
    return (Piece){piece.text + start, end - start};
}

// Each of these is followed by a terminator.
Piece string_at(const HostOp *op, const HostTensor *tensor, int64_t index);
Piece attr_piece(Op *op, const Load *load, const char *name); // empty if absent
Piece listed_piece(const Load *load, OnnxTensor list, int64_t index);

OnnxTensor attr_strings(Op *op, const char *name); // a list, which is empty if absent

// An error unless the input is a tensor, and for the second one of strings.
Status expect_tensor(const HostTensor *input, const char *name);
Status expect_strings(const HostTensor *input, const char *name);

// The offset of the first byte that is not valid UTF-8, or the size.
size_t valid_prefix(Piece string);

// The start of a string, in whole characters, for a message.
Piece shown_part(Piece string);

// An error if the scratch memory, with so many bytes more, is beyond the memory limit.
Status expect_room(const HostOp *op, uint64_t bytes);

// As string_at, but an error unless the string is valid UTF-8.
Status utf8_at(const HostOp *op, const HostTensor *tensor, int64_t index, Piece *string);

// A list of tokens for each element of input 0.
typedef struct Tokens {
    HostOp *op;
    LIST(int32_t) numbers;
    int *ends; // of each row in `numbers`
    int64_t rows;
    int64_t width; // of the longest row
} Tokens;

Status tokens_begin(Tokens *tokens, HostOp *op);
Status tokens_add(Tokens *tokens, Piece token);
int64_t tokens_end_row(Tokens *tokens); // gives the row's length

// Makes output 0, with one more axis than input 0.
Status tokens_output(const Tokens *tokens, int32_t padding);

#endif
