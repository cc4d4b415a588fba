/* Lets pytest list the cases of a cmocka program and run each in a process of its own. A macro of
 * the build routes cmocka_run_group_tests here. TENON_TEST_LIST prints the names, and
 * TENON_TEST_CASE picks the one to run. */
#undef _cmocka_run_group_tests

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

int run_selected_cases(const char *group, const struct CMUnitTest *tests, size_t count,
                       CMFixtureFunction setup, CMFixtureFunction teardown) {
    const bool listing = getenv("TENON_TEST_LIST") != NULL;
    const char *wanted = getenv("TENON_TEST_CASE");
    if (!listing && wanted == NULL) {
        return _cmocka_run_group_tests(group, tests, count, setup, teardown);
    }
    int failures = 0;
    for (size_t i = 0; i < count; i++) {
        if (listing) {
            puts(tests[i].name);
        } else if (strcmp(tests[i].name, wanted) == 0) {
            failures += _cmocka_run_group_tests(group, &tests[i], 1, setup, teardown);
        }
    }
    return failures;
}
