// Sets of code points, as lists of ranges.
#include "ops/text/char_set.h"

#include <stdlib.h>
#include <string.h>

#include "ops/text/unicode.h"

Status char_set_add(Arena *arena, CharSet *set, uint32_t first, uint32_t end) {
    return first == end || LIST_PUSH(arena, set, (CharRange){first, end}) ? TENON_OK
                                                                          : fail_memory();
}

static int compare_starts(const void *a, const void *b) {
    return (int)((const CharRange *)a)->first - (int)((const CharRange *)b)->first;
}

static void merge_ranges(CharSet *set) {
    if (set->count == 0) {
        return;
    }
    qsort(set->items, (size_t)set->count, sizeof *set->items, compare_starts);
    CharRange *last = set->items;
    for (const CharRange *next = last + 1; next < set->items + set->count; next++) {
        if (next->first > last->end) {
            *++last = *next;
        } else if (next->end > last->end) {
            last->end = next->end;
        }
    }
    set->count = (int)(last - set->items) + 1;
}

static int compare_with_range(const void *key, const void *item) {
    uint32_t code = *(const uint32_t *)key;
    const CharRange *range = item;
    return (code >= range->end) - (code < range->first);
}

// Adds what its characters fold to, or else what folds to them.
static Status add_foldings(Arena *arena, CharSet *set, bool is_forward) {
    int count = 0;
    const CaseRun *runs = case_runs(TO_FOLDED, &count);
    size_t sorted = (size_t)set->count;
    for (const CaseRun *run = runs; run < runs + count && sorted > 0; run++) {
        for (uint32_t at = 0; at < run->count; at++) {
            uint32_t code = run->first + (at * run->step);
            uint32_t pair[] = {code + (uint32_t)run->shift, code};
            if (bsearch(&pair[is_forward], set->items, sorted, sizeof *set->items,
                        compare_with_range)) {
                TRY(char_set_add(arena, set, pair[!is_forward], pair[!is_forward] + 1));
            }
        }
    }
    merge_ranges(set);
    return TENON_OK;
}

Status char_set_finish(Arena *arena, CharSet *set, bool ignores_case, bool is_negated) {
    merge_ranges(set);
    if (ignores_case) {
        TRY(add_foldings(arena, set, true));
        TRY(add_foldings(arena, set, false));
    }
    if (!is_negated) {
        return TENON_OK;
    }
    CharSet held = *set;
    uint32_t first = 0;
    *set = (CharSet){0};
    for (int at = 0; at < held.count; at++) {
        TRY(char_set_add(arena, set, first, held.items[at].first));
        first = held.items[at].end;
    }
    return char_set_add(arena, set, first, LAST_CODE_POINT + 1);
}

static bool is_named(Piece name, const char *text) {
    return name.size == strlen(text) && memcmp(name.text, text, name.size) == 0;
}

Status char_set_add_ascii(Arena *arena, CharSet *set, Piece name, bool is_perl) {
    // The first and last character of each range. No range ends at 0, so that ends the list.
    static const struct {
        char name[8];
        uint8_t bounds[10];
    } classes[] = {
        {"alnum", "09AZaz"},
        {"alpha", "AZaz"},
        {"ascii", "\0\x7F"},
        {"blank", "\t\t  "},
        {"cntrl", "\0\x1F\x7F\x7F"},
        {"digit", "09"},
        {"graph", "!~"},
        {"lower", "az"},
        {"print", " ~"},
        {"punct", "!/:@[`{~"},
        {"space", "\t\r  "},
        {"upper", "AZ"},
        {"word", "09AZ__az"},
        {"xdigit", "09AFaf"},
        {"d", "09"},
        {"s", "\t\n\f\r  "},
        {"w", "09AZ__az"},
    };
    for (int at = 0; at < COUNT_OF(classes); at++) {
        if (is_named(name, classes[at].name) && is_perl == (name.size == 1)) {
            for (const uint8_t *pair = classes[at].bounds; pair[1]; pair += 2) {
                TRY(char_set_add(arena, set, pair[0], pair[1] + 1U));
            }
            return TENON_OK;
        }
    }
    return fail(TENON_ERROR_MODEL, "there is no class [:%.*s:]", (int)name.size, name.text);
}

// RE2 puts the code points that Unicode has not assigned in no category.
Status char_set_add_category(Arena *arena, CharSet *set, Piece name) {
    if (is_named(name, "Any")) {
        return char_set_add(arena, set, 0, LAST_CODE_POINT + 1);
    }
    int before = set->count;
    for (CategoryRun run = {0}; (name.size == 1 || name.size == 2) && next_category_run(&run);) {
        if (memcmp(run.name, name.text, name.size) == 0 && strcmp(run.name, "Cn") != 0) {
            TRY(char_set_add(arena, set, run.first, run.end));
        }
    }
    return set->count > before ? TENON_OK
                               : fail(TENON_ERROR_UNSUPPORTED,
                                      "\\p{%.*s} is not supported: only general categories such as "
                                      "\\p{Lu} are, and no scripts",
                                      (int)name.size, name.text);
}
