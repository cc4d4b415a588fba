// The library TRE, with only its parallel matcher, whose time is linear in the text.
#ifndef TENON_OPS_TEXT_AUTOMATON_H
#define TENON_OPS_TEXT_AUTOMATON_H

#include "base/error.h"
#include "base/memory.h"

typedef wchar_t Symbol;
typedef struct tnfa Automaton;

// The pattern is in POSIX's extended syntax, with only (?:...) for groups, and a terminator follows
// it. The result lies in `lasting`.
Status automaton_compile(const Symbol *pattern, int length, Arena *lasting, Arena *scratch,
                         const Automaton **automaton);

// The longest of the leftmost matches. `start` is negative if there is none.
Status automaton_search(const Automaton *automaton, const Symbol *text, int length, int *start,
                        int *end);

#endif
