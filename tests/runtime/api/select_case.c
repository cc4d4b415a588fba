/* Lets pytest list the cases of a cmocka program and run each in a process of its own. The linker
 * routes cmocka_run_group_tests here. TENON_TEST_LIST prints the names, and TENON_TEST_CASE picks
 * the one to run. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
int __real__cmocka_run_group_tests(const char *group, const struct CMUnitTest *tests, size_t count,
                                   CMFixtureFunction setup, CMFixtureFunction teardown);

int __wrap__cmocka_run_group_tests(const char *group, const struct CMUnitTest *tests, size_t count,
                                   CMFixtureFunction setup, CMFixtureFunction teardown) {
    const bool listing = getenv("TENON_TEST_LIST") != NULL;
    const char *wanted = getenv("TENON_TEST_CASE");
    if (!listing && wanted == NULL) {
        return __real__cmocka_run_group_tests(group, tests, count, setup, teardown);
    }
    int failures = 0;
    for (size_t i = 0; i < count; i++) {
        if (listing) {
            puts(tests[i].name);
        } else if (strcmp(tests[i].name, wanted) == 0) {
            failures += __real__cmocka_run_group_tests(group, &tests[i], 1, setup, teardown);
        }
    }
    return failures;
}
/* NOLINTEND(bugprone-reserved-identifier) */
