// Unicode's cases and general categories, from tables, so that no locale has a say.
#ifndef TENON_OPS_TEXT_UNICODE_H
#define TENON_OPS_TEXT_UNICODE_H

#include <stdbool.h>
#include <stdint.h>

enum { LAST_CODE_POINT = 0x10FFFF };

// The simple mappings, of one character to one. Characters that fold to the same one are equal
// where case does not matter.
typedef enum CaseMap { TO_LOWER, TO_UPPER, TO_FOLDED } CaseMap;

// `count` characters, `step` apart, to each of which a mapping adds `shift`.
typedef struct CaseRun {
    uint32_t first;
    int32_t shift;
    uint8_t count;
    uint8_t step;
} CaseRun;

const CaseRun *case_runs(CaseMap map, int *count);
uint32_t change_case(CaseMap map, uint32_t code);

// A run of characters with one general category. A zeroed one stands before the first.
typedef struct CategoryRun {
    const char *name; // two letters, such as "Lu", without a terminator
    uint32_t first;
    uint32_t end;
    int cursor;
} CategoryRun;

bool next_category_run(CategoryRun *run); // false after the last

#endif
