// Translates a pattern, and each text, so that TRE reads them as RE2 would.
//
// TRE gets only sets of symbols, choices, and the repeats ? * and +. Characters that the pattern
// does not tell apart share a symbol, so \pL costs no more than a letter. TRE's assertions are not
// RE2's, and it follows just one empty path through a choice. So where a pattern has any, the text
// gets symbols for the context of each gap between characters. An assertion takes one of them, and
// a character passes over those that are left.
#include "ops/text/regex.h"

#include <stdlib.h>

#include "ops/text/pattern.h"
#include "ops/text/unicode.h"
#include "shared/utf8.h"

// The symbols lie above the characters of TRE's syntax.
enum {
    GAP_SYMBOLS = 0x100,
    ABSENT_SYMBOL = GAP_SYMBOLS + CONTEXTS,
    FIRST_SYMBOL = ABSENT_SYMBOL + 1
};
enum { ASCII = 0x80 };

// TRE's time and memory in compiling grow with the square of a pattern, so these bound them.
enum { MOST_SETS = 1 << 13, MOST_LINKS = 1 << 16, MOST_ENTRIES = 1 << 19, MOST_GAPS = 32 };

struct Regex {
    const Automaton *automaton;
    int gaps;   // symbols for each gap in a text
    int blocks; // of code points that no set divides
    uint32_t *starts;
    int *classes; // of each block; a class is a symbol, less FIRST_SYMBOL
    int ascii_classes[ASCII];
};

typedef struct Compiler {
    Regex *regex;
    Arena *scratch;
    LIST(const CharSet *) sets;
    int classes;
    LIST(Symbol) pattern;
    int64_t links;   // transitions of the automaton
    int64_t entries; // in TRE's lists of first and last symbols
    bool lacks_memory;
} Compiler;

static Status too_large(void) {
    return fail(TENON_ERROR_UNSUPPORTED, "it is too large");
}

// ---- Classes of characters

static int block_of(const Regex *regex, uint32_t code) {
    int first = 0;
    for (int count = regex->blocks; count > 1; count -= count / 2) {
        first += regex->starts[first + (count / 2)] <= code ? count / 2 : 0;
    }
    return first;
}

// Runs `block` over the blocks that a set holds.
#define FOR_EACH_BLOCK(regex, set)                                                                 \
    for (int range = 0; range < (set)->count; range++)                                             \
        for (int block = block_of(regex, (set)->items[range].first);                               \
             (regex)->starts[block] < (set)->items[range].end; block++)

static Status list_sets(Compiler *compiler, const Term *term) {
    if (term->kind == TERM_CHARACTER &&
        !LIST_PUSH(compiler->scratch, &compiler->sets, &term->set)) {
        return fail_memory();
    }
    for (int at = 0; at < term->parts.count; at++) {
        TRY(list_sets(compiler, &term->parts.items[at]));
    }
    return compiler->sets.count > MOST_SETS ? too_large() : TENON_OK;
}

static int compare_codes(const void *a, const void *b) {
    return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

static Status find_blocks(Compiler *compiler, Arena *lasting) {
    size_t count = 2;
    for (int at = 0; at < compiler->sets.count; at++) {
        count += 2 * (size_t)compiler->sets.items[at]->count;
    }
    uint32_t *bounds = ARENA_NEW(compiler->scratch, uint32_t, count);
    if (!bounds) {
        return fail_memory();
    }
    uint32_t *next = bounds + 1;
    *next++ = LAST_CODE_POINT + 1;
    for (int at = 0; at < compiler->sets.count; at++) {
        const CharSet *set = compiler->sets.items[at];
        for (int range = 0; range < set->count; range++) {
            *next++ = set->items[range].first;
            *next++ = set->items[range].end;
        }
    }
    qsort(bounds, count, sizeof *bounds, compare_codes);
    Regex *regex = compiler->regex;
    for (size_t at = 1; at < count; at++) {
        regex->blocks += bounds[at] != bounds[regex->blocks];
        bounds[regex->blocks] = bounds[at];
    }
    regex->starts = arena_copy(lasting, bounds, ((size_t)regex->blocks + 1) * sizeof *bounds);
    regex->classes = ARENA_NEW(lasting, int, regex->blocks);
    return regex->starts && regex->classes ? TENON_OK : fail_memory();
}

// Each set splits the classes that it holds a part of.
static Status find_classes(Compiler *compiler) {
    Regex *regex = compiler->regex;
    int *numbers = ARENA_NEW(compiler->scratch, int, 2 * regex->blocks);
    if (!numbers) {
        return fail_memory();
    }
    for (int at = 0; at < compiler->sets.count; at++) {
        FOR_EACH_BLOCK(regex, compiler->sets.items[at]) {
            regex->classes[block] += regex->blocks;
        }
        for (int key = 0; key < 2 * regex->blocks; key++) {
            numbers[key] = -1;
        }
        compiler->classes = 0;
        for (int block = 0; block < regex->blocks; block++) {
            int *number = &numbers[regex->classes[block]];
            *number = *number < 0 ? compiler->classes++ : *number;
            regex->classes[block] = *number;
        }
    }
    for (uint32_t code = 0; code < ASCII; code++) {
        regex->ascii_classes[code] = regex->classes[block_of(regex, code)];
    }
    return compiler->classes > UINT16_MAX - FIRST_SYMBOL ? too_large() : TENON_OK;
}

// Turns the code points or the contexts in each set into symbols.
static Status to_symbols(Compiler *compiler, Term *term) {
    const Regex *regex = compiler->regex;
    for (int at = 0; at < term->parts.count; at++) {
        TRY(to_symbols(compiler, &term->parts.items[at]));
    }
    for (int at = 0; term->kind == TERM_GAP && at < term->set.count; at++) {
        term->set.items[at].first += GAP_SYMBOLS;
        term->set.items[at].end += GAP_SYMBOLS;
    }
    if (term->kind != TERM_CHARACTER) {
        return TENON_OK;
    }
    CharSet symbols = {0};
    uint32_t highest = 0; // classes are numbered as they first appear, so a lower one is a repeat
    FOR_EACH_BLOCK(regex, &term->set) {
        uint32_t symbol = FIRST_SYMBOL + (uint32_t)regex->classes[block];
        if (symbols.count > 0 && symbol == highest + 1) {
            symbols.items[symbols.count - 1].end++;
        } else if (symbol > highest) {
            TRY(char_set_add(compiler->scratch, &symbols, symbol, symbol + 1));
        }
        highest = symbol > highest ? symbol : highest;
    }
    term->set = symbols;
    return TENON_OK;
}

// A bound on the assertions that a match needs to pass in one gap: it may leave one round of a
// repeat, go through empty ones as far as it must, and enter another.
static int64_t gaps_needed(const Term *term) {
    int64_t count = term->kind == TERM_GAP;
    for (int at = 0; at < term->parts.count; at++) {
        int64_t inner = gaps_needed(&term->parts.items[at]);
        count = term->kind == TERM_CHOICE ? max_i64(count, inner) : count + inner;
    }
    bool has_rounds = term->kind == TERM_REPEAT && term->most != 1;
    return min_i64(count * (has_rounds ? max_i64(term->least, 2) : 1), MOST_GAPS + 1);
}

// ---- TRE's pattern

// How many ranges of symbols a part can begin and end with, from which its cost follows.
typedef struct Ends {
    int64_t first;
    int64_t last;
    bool may_be_empty;
} Ends;

static bool is_too_large(const Compiler *compiler) {
    return compiler->links > MOST_LINKS || compiler->entries > MOST_ENTRIES;
}

static void put_symbol(Compiler *compiler, uint32_t symbol) {
    compiler->lacks_memory |= !LIST_PUSH(compiler->scratch, &compiler->pattern, (Symbol)symbol);
}

static void put_syntax(Compiler *compiler, const char *text) {
    for (; *text; text++) {
        put_symbol(compiler, (uint8_t)*text);
    }
}

static Ends put_ranges(Compiler *compiler, const CharRange *ranges, int64_t count) {
    static const CharRange nothing = {ABSENT_SYMBOL, ABSENT_SYMBOL + 1};
    if (count == 0) {
        return put_ranges(compiler, &nothing, 1);
    }
    put_syntax(compiler, "[");
    for (int64_t at = 0; at < count; at++) {
        put_symbol(compiler, ranges[at].first);
        put_syntax(compiler, "-");
        put_symbol(compiler, ranges[at].end - 1);
    }
    put_syntax(compiler, "]");
    compiler->entries += count * (count + 3);
    return (Ends){count, count, false};
}

// Closes a group, with the sign of a repeat.
static Ends put_sign(Compiler *compiler, Ends inner, char sign) {
    put_syntax(compiler, (char[]){')', sign, '\0'});
    compiler->links += sign == '?' ? 0 : inner.last * inner.first;
    compiler->entries++;
    inner.may_be_empty |= sign != '+';
    return inner;
}

static Ends joined(Compiler *compiler, Ends a, Ends b, bool is_choice) {
    Ends both = {a.first + (is_choice || a.may_be_empty ? b.first : 0),
                 b.last + (is_choice || b.may_be_empty ? a.last : 0),
                 is_choice ? a.may_be_empty || b.may_be_empty : a.may_be_empty && b.may_be_empty};
    compiler->links += is_choice ? 0 : a.last * b.first;
    compiler->entries += both.first + both.last;
    return both;
}

static Ends put_term(Compiler *compiler, const Term *term);

// A balanced tree, which keeps TRE's stack and lists short. A stride of 0 gives copies of a term.
static Ends put_terms(Compiler *compiler, const Term *terms, ptrdiff_t stride, int count,
                      bool is_choice) {
    if (count == 0 || is_too_large(compiler)) {
        put_syntax(compiler, "(?:");
        return put_sign(compiler, put_ranges(compiler, NULL, 0), '?');
    }
    if (count == 1) {
        return put_term(compiler, terms);
    }
    int half = count / 2;
    put_syntax(compiler, "(?:");
    Ends first = put_terms(compiler, terms, stride, half, is_choice);
    put_syntax(compiler, is_choice ? "|" : "");
    Ends second = put_terms(compiler, terms + (half * stride), stride, count - half, is_choice);
    put_syntax(compiler, ")");
    return joined(compiler, first, second, is_choice);
}

static Ends put_copies(Compiler *compiler, const Term *term, int count, char sign) {
    put_syntax(compiler, "(?:");
    return put_sign(compiler, put_terms(compiler, term, 0, count, false), sign);
}

// x{2,} is xx+, and x{2,9} is xx(x)?(xx)?(xxxx)?.
static Ends put_repeat(Compiler *compiler, const Term *repeat) {
    const Term *part = repeat->parts.items;
    bool is_endless = repeat->most == UNBOUNDED;
    int fixed = repeat->least - (is_endless && repeat->least > 0);
    Ends ends = {0, 0, true};
    if (fixed > 0 || repeat->most == 0) {
        ends = put_terms(compiler, part, 0, fixed, false);
    }
    if (is_endless) {
        return joined(compiler, ends, put_copies(compiler, part, 1, "*+"[repeat->least > 0]),
                      false);
    }
    for (int left = repeat->most - fixed, size = 1; left > 0; left -= size, size *= 2) {
        Ends more = put_copies(compiler, part, (int)min_i64(size, left), '?');
        ends = joined(compiler, ends, more, false);
    }
    return ends;
}

static Ends put_term(Compiler *compiler, const Term *term) {
    static const CharRange any_gap = {GAP_SYMBOLS, GAP_SYMBOLS + CONTEXTS};
    if (term->kind == TERM_SEQUENCE || term->kind == TERM_CHOICE) {
        return put_terms(compiler, term->parts.items, 1, term->parts.count,
                         term->kind == TERM_CHOICE);
    }
    if (term->kind == TERM_REPEAT) {
        put_syntax(compiler, "(?:");
        Ends ends = put_repeat(compiler, term);
        put_syntax(compiler, ")");
        return ends;
    }
    if (term->kind == TERM_GAP || compiler->regex->gaps == 0) {
        return put_ranges(compiler, term->set.items, term->set.count);
    }
    put_syntax(compiler, "(?:(?:");
    Ends gaps = put_sign(compiler, put_ranges(compiler, &any_gap, 1), '*');
    Ends character = put_ranges(compiler, term->set.items, term->set.count);
    put_syntax(compiler, ")");
    return joined(compiler, gaps, character, false);
}

static Status compile(Regex *regex, Piece pattern, Arena *lasting, Arena *scratch) {
    Compiler compiler = {.regex = regex, .scratch = scratch};
    Term tree;
    TRY(pattern_parse(pattern, scratch, &tree));
    regex->gaps = (int)gaps_needed(&tree);
    if (regex->gaps > MOST_GAPS) {
        return fail(TENON_ERROR_UNSUPPORTED, "it has too many assertions such as ^ and \\b");
    }
    TRY(list_sets(&compiler, &tree));
    TRY(find_blocks(&compiler, lasting));
    TRY(find_classes(&compiler));
    TRY(to_symbols(&compiler, &tree));
    compiler.links += put_term(&compiler, &tree).last;
    put_symbol(&compiler, 0);
    TRY(compiler.lacks_memory ? fail_memory() : is_too_large(&compiler) ? too_large() : TENON_OK);
    return automaton_compile(compiler.pattern.items, compiler.pattern.count - 1, lasting, scratch,
                             &regex->automaton);
}

const Regex *regex_prepare(Op *op, const Load *load, const char *attribute, Piece pattern) {
    Regex *regex = load_allocate(op, load, 1, sizeof *regex);
    if (!regex) {
        return NULL;
    }
    Arena scratch = {0};
    op->graph->status = compile(regex, pattern, load->arena, &scratch);
    arena_free(&scratch);
    if (op_failed(op)) {
        Piece shown = shown_part(pattern);
        error_prefix("%s \"%.*s%s\"", attribute, (int)shown.size, shown.text,
                     shown.size < pattern.size ? "..." : "");
    }
    return op_failed(op) ? NULL : regex;
}

// ---- Texts

static Side side_of(uint32_t code) {
    return code == '\n' ? SIDE_NEWLINE : is_word_character(code) ? SIDE_WORD : SIDE_OTHER;
}

static Status make_room(Subject *subject, uint64_t symbols) {
    if (symbols <= (uint64_t)subject->capacity) {
        return TENON_OK;
    }
    if (symbols > INT32_MAX / 2) {
        return fail(TENON_ERROR_UNSUPPORTED, "a string is too long for a regular expression");
    }
    subject->capacity = max_i64((int64_t)symbols, 2 * subject->capacity);
    TRY(expect_room(subject->op, (uint64_t)subject->capacity * (sizeof(Symbol) + sizeof(int))));
    subject->symbols = ARENA_NEW(subject->op->scratch, Symbol, subject->capacity);
    subject->offsets = ARENA_NEW(subject->op->scratch, int, subject->capacity);
    return subject->symbols && subject->offsets ? TENON_OK : fail_memory();
}

static Symbol *put_gap(Symbol *next, int copies, Side before, Side after) {
    for (int copy = 0; copy < copies; copy++) {
        *next++ = (Symbol)(GAP_SYMBOLS + context_of(before, after));
    }
    return next;
}

Status subject_set(Subject *subject, const Regex *regex, Piece text) {
    TRY(make_room(subject, ((uint64_t)text.size + 1) * (uint64_t)(regex->gaps + 1)));
    Symbol *next = subject->symbols;
    Side before = SIDE_EDGE;
    int length = 0;
    for (size_t at = 0; at < text.size; length++) {
        uint32_t code = (uint8_t)text.text[at];
        subject->offsets[length] = (int)at;
        at += code < ASCII ? 1 : utf8_decode(text.text + at, &code);
        if (regex->gaps > 0) {
            next = put_gap(next, regex->gaps, before, side_of(code));
            before = side_of(code);
        }
        *next++ = (Symbol)(FIRST_SYMBOL + (code < ASCII ? regex->ascii_classes[code]
                                                        : regex->classes[block_of(regex, code)]));
    }
    put_gap(next, regex->gaps, before, SIDE_EDGE);
    subject->offsets[length] = (int)text.size;
    subject->regex = regex;
    subject->text = text;
    subject->length = length;
    return TENON_OK;
}

Status subject_search(const Subject *subject, int from, Span *match) {
    int stride = subject->regex->gaps + 1;
    int count = ((subject->length - from + 1) * stride) - 1;
    int start = -1;
    int end = -1;
    if (from <= subject->length) {
        TRY(automaton_search(subject->regex->automaton,
                             subject->symbols + ((ptrdiff_t)from * stride), count, &start, &end));
    }
    *match = start < 0 ? (Span){-1, -1} : (Span){from + (start / stride), from + (end / stride)};
    return TENON_OK;
}
