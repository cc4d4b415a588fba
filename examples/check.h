// Ends a program on an error.
#ifndef TENON_EXAMPLES_CHECK_H
#define TENON_EXAMPLES_CHECK_H

#include <stdio.h>
#include <stdlib.h>

#include "tenon/tenon.h"

static inline void require(bool condition, const char *problem) {
    if (!condition) {
        fprintf(stderr, "%s\n", problem);
        exit(EXIT_FAILURE);
    }
}

static inline void check(tenon_status status) {
    require(status == TENON_OK, tenon_last_error());
}

#endif
