// The operators with regular expressions: RegexFullMatch, and com.microsoft's Tokenizer.
#include "ops/table.h"
#include "ops/text/regex.h"
#include "shared/utf8.h"

// ---- RegexFullMatch

const void *prepare_regex_full_match(Op *op, const Load *load) {
    if (!has_attr(op, "pattern")) {
        op_invalid(op, "attribute pattern is missing");
    }
    return regex_prepare(op, load, "pattern", attr_piece(op, load, "pattern"));
}

Status compute_regex_full_match(HostOp *op) {
    const HostTensor *x = &op->inputs[0];
    Subject subject = {.op = op};
    void *y = NULL;
    TRY(expect_strings(x, "X"));
    TRY(op->output(op, 0, TENON_BOOL, x->shape, &y));
    for (int64_t at = 0; at < shape_count(&x->shape); at++) {
        Piece text;
        Span match;
        TRY(utf8_at(op, x, at, &text));
        TRY(subject_set(&subject, op->prepared, text));
        TRY(subject_search(&subject, 0, &match));
        ((bool *)y)[at] = match.start == 0 && match.end == subject.length;
    }
    return TENON_OK;
}

// ---- Tokenizer

// With neither a token nor separators, each character is a token.
typedef struct Tokenizer {
    const Regex *token;
    const Regex **separators;
    int64_t separator_count;
    int64_t shortest; // in characters
    bool has_marks;
    Piece padding;
} Tokenizer;

typedef LIST(Piece) Pieces;

// The work of one call.
typedef struct Cutter {
    const Tokenizer *tokenizer;
    Subject subject;
    Tokens tokens;
    Pieces parts[2]; // before and after a separator
} Cutter;

static void prepare_patterns(Op *op, const Load *load, Tokenizer *tokenizer) {
    OnnxTensor list = attr_strings(op, "separators");
    int64_t count = list.shape.dims[0];
    Piece token = attr_piece(op, load, "tokenexp");
    if (count == 0 && token.size == 0) {
        op_invalid(op, "it needs separators or tokenexp");
    } else if (count == 0 ? token.size == 1 && token.text[0] == '.'
                          : count == 1 && listed_piece(load, list, 0).size == 0) {
        attr_int_in(op, "mincharnum", 0, 1, 1);
    } else if (count == 0) {
        tokenizer->token = regex_prepare(op, load, "tokenexp", token);
    } else {
        tokenizer->separators = (const Regex **)load_allocate(op, load, count, sizeof(Regex *));
        for (int64_t at = 0; at < count && !op_failed(op); at++) {
            tokenizer->separators[tokenizer->separator_count++] =
                regex_prepare(op, load, "separator", listed_piece(load, list, at));
        }
    }
}

const void *prepare_tokenizer(Op *op, const Load *load) {
    Tokenizer *tokenizer = load_allocate(op, load, 1, sizeof *tokenizer);
    if (tokenizer) {
        *tokenizer = (Tokenizer){.shortest = attr_int_in(op, "mincharnum", 0, 1, INT64_MAX),
                                 .has_marks = attr_int(op, "mark", 0) != 0,
                                 .padding = attr_piece(op, load, "pad_value")};
        prepare_patterns(op, load, tokenizer);
    }
    return tokenizer;
}

static Status cut_characters(Cutter *cutter, Piece text) {
    for (size_t at = 0, size = 0; at < text.size; at += size) {
        uint32_t code = 0;
        size = utf8_decode(text.text + at, &code);
        TRY(tokens_add(&cutter->tokens, (Piece){text.text + at, size}));
    }
    return TENON_OK;
}

static Status cut_matches(Cutter *cutter, Piece text) {
    Subject *subject = &cutter->subject;
    Span match;
    TRY(subject_set(subject, cutter->tokenizer->token, text));
    TRY(subject_search(subject, 0, &match));
    while (match.start >= 0) {
        bool is_token = match.end - match.start >= cutter->tokenizer->shortest;
        TRY(is_token ? tokens_add(&cutter->tokens, subject_piece(subject, match)) : TENON_OK);
        TRY(subject_search(subject, is_token ? match.end : match.start + 1, &match));
    }
    return TENON_OK;
}

// As in ONNX Runtime, a separator that matches no text swallows the next character.
static Status separate(Cutter *cutter, const Regex *separator, Piece text, Pieces *parts) {
    Subject *subject = &cutter->subject;
    TRY(subject_set(subject, separator, text));
    for (int from = 0; from < subject->length;) {
        Span match;
        TRY(subject_search(subject, from, &match));
        Span part = {from, match.start < 0 ? subject->length : match.start};
        TRY(expect_room(subject->op, 0));
        if (part.end - part.start >= cutter->tokenizer->shortest &&
            !LIST_PUSH(subject->op->scratch, parts, subject_piece(subject, part))) {
            return fail_memory();
        }
        from = (int)max_i64(match.end, part.end + 1);
    }
    return TENON_OK;
}

// Each separator cuts the parts that the one before it has left.
static Status cut_at_separators(Cutter *cutter, Piece text) {
    const Piece *parts = &text;
    int count = 1;
    for (int64_t round = 0; round < cutter->tokenizer->separator_count; round++) {
        Pieces *next = &cutter->parts[round % 2];
        next->count = 0;
        for (int at = 0; at < count; at++) {
            TRY(separate(cutter, cutter->tokenizer->separators[round], parts[at], next));
        }
        parts = next->items;
        count = next->count;
    }
    for (int at = 0; at < count; at++) {
        TRY(tokens_add(&cutter->tokens, parts[at]));
    }
    return TENON_OK;
}

static Status cut_row(Cutter *cutter, Piece text) {
    const Tokenizer *tokenizer = cutter->tokenizer;
    TRY(tokenizer->has_marks ? tokens_add(&cutter->tokens, (Piece){"\x02", 1}) : TENON_OK);
    TRY(tokenizer->token        ? cut_matches(cutter, text)
        : tokenizer->separators ? cut_at_separators(cutter, text)
                                : cut_characters(cutter, text));
    TRY(tokenizer->has_marks ? tokens_add(&cutter->tokens, (Piece){"\x03", 1}) : TENON_OK);
    tokens_end_row(&cutter->tokens);
    return TENON_OK;
}

Status compute_tokenizer(HostOp *op) {
    const Tokenizer *tokenizer = op->prepared;
    const HostTensor *x = &op->inputs[0];
    Cutter cutter = {.tokenizer = tokenizer, .subject = {.op = op}};
    if (x->shape.rank != 1 && x->shape.rank != 2) {
        return fail(TENON_ERROR_MODEL, "X is %s, but must have 1 or 2 axes",
                    shape_text(&x->shape).text);
    }
    TRY(tokens_begin(&cutter.tokens, op));
    for (int64_t at = 0; at < shape_count(&x->shape); at++) {
        Piece text;
        TRY(utf8_at(op, x, at, &text));
        TRY(cut_row(&cutter, text));
    }
    if (tokenizer->has_marks && cutter.tokens.width == 2) {
        cutter.tokens.width = 0; // the marks go too if no string has a token
    }
    int32_t padding = 0;
    TRY(string_table_add(op->strings, tokenizer->padding.text, tokenizer->padding.size, &padding));
    return tokens_output(&cutter.tokens, padding);
}
