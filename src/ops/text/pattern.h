// A regular expression in RE2's syntax, as a tree.
#ifndef TENON_OPS_TEXT_PATTERN_H
#define TENON_OPS_TEXT_PATTERN_H

#include "ops/text/char_set.h"

// What lies on one side of a gap between characters. A gap's context is its two sides.
typedef enum Side { SIDE_EDGE, SIDE_NEWLINE, SIDE_WORD, SIDE_OTHER, SIDES } Side;

enum { CONTEXTS = SIDES * SIDES, UNBOUNDED = -1 };

static inline int context_of(Side before, Side after) {
    return ((int)before * SIDES) + (int)after;
}

static inline bool is_word_character(uint32_t code) {
    return (code | 0x20U) - 'a' <= 'z' - 'a' || code - '0' <= '9' - '0' || code == '_';
}

typedef enum TermKind {
    TERM_CHARACTER, // any one of `set`
    TERM_GAP,       // an assertion such as ^ or \b
    TERM_SEQUENCE,
    TERM_CHOICE,
    TERM_REPEAT // of its one part
} TermKind;

typedef struct Term {
    TermKind kind;
    CharSet set; // of a gap, the contexts in which it holds
    LIST(struct Term) parts;
    int least;
    int most; // or UNBOUNDED
} Term;

// The pattern must end in a terminator. Groups and laziness are dropped, since they decide neither
// whether a whole text matches nor which match is the longest.
Status pattern_parse(Piece pattern, Arena *arena, Term *tree);

#endif
