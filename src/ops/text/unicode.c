// Looks characters up in Unicode's tables.
#include "ops/text/unicode.h"

#include "base/memory.h"
#include "ops/text/unicode_tables.h"

const CaseRun *case_runs(CaseMap map, int *count) {
    *count = case_starts[map + 1] - case_starts[map];
    return &all_case_runs[case_starts[map]];
}

uint32_t change_case(CaseMap map, uint32_t code) {
    int count = 0;
    const CaseRun *run = case_runs(map, &count);
    while (count > 1 && run[1].first <= code) {
        int half = count / 2;
        run += run[half].first <= code ? half : 0;
        count -= half;
    }
    uint32_t offset = code - run->first;
    bool is_in_run = offset < (uint32_t)run->count * run->step && offset % run->step == 0;
    return is_in_run ? code + (uint32_t)run->shift : code;
}

bool next_category_run(CategoryRun *run) {
    if (run->cursor == COUNT_OF(category_runs)) {
        return false;
    }
    uint32_t entry = category_runs[run->cursor++];
    run->name = category_names[entry % COUNT_OF(category_names)];
    run->first = run->end;
    run->end += entry / COUNT_OF(category_names);
    return true;
}
