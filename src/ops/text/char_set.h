// Sets of code points, and those that a regular expression can name.
#ifndef TENON_OPS_TEXT_CHAR_SET_H
#define TENON_OPS_TEXT_CHAR_SET_H

#include "ops/text/strings.h"

typedef struct CharRange {
    uint32_t first;
    uint32_t end;
} CharRange;

typedef LIST(CharRange) CharSet;

Status char_set_add(Arena *arena, CharSet *set, uint32_t first, uint32_t end);

// Sorts and merges the ranges. On request it adds the other cases of each character, and then takes
// the complement.
Status char_set_finish(Arena *arena, CharSet *set, bool ignores_case, bool is_negated);

// A class of ASCII, by its name in POSIX, such as "alpha", or by its letter in Perl, such as "d".
Status char_set_add_ascii(Arena *arena, CharSet *set, Piece name, bool is_perl);

// A general category of Unicode, such as "L" or "Nd", or "Any".
Status char_set_add_category(Arena *arena, CharSet *set, Piece name);

#endif
