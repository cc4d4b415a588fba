// Regular expressions in RE2's syntax. A search takes time linear in the text.
#ifndef TENON_OPS_TEXT_REGEX_H
#define TENON_OPS_TEXT_REGEX_H

#include "ops/text/automaton.h"
#include "ops/text/strings.h"

typedef struct Regex Regex;

// NULL after an error, whose message names the attribute.
const Regex *regex_prepare(Op *op, const Load *load, const char *attribute, Piece pattern);

// A text made ready for one expression. It keeps its memory from one text to the next.
typedef struct Subject {
    HostOp *op;
    const Regex *regex;
    Piece text;
    int length; // in characters
    Symbol *symbols;
    int *offsets; // of each character in the text, and of the end
    int64_t capacity;
} Subject;

// In characters.
typedef struct Span {
    int start; // negative for no match
    int end;
} Span;

Status subject_set(Subject *subject, const Regex *regex, Piece text); // which is valid UTF-8

// The longest of the leftmost matches that start at `from` or later.
Status subject_search(const Subject *subject, int from, Span *match);

static inline Piece subject_piece(const Subject *subject, Span span) {
    return piece_between(subject->text, (size_t)subject->offsets[span.start],
                         (size_t)subject->offsets[span.end]);
}

#endif
