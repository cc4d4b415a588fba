/* Judges a tensor against the one that was expected. */
#ifndef TENON_CLI_DIFFERENCE_H
#define TENON_CLI_DIFFERENCE_H

#include "options.h"

typedef struct Difference {
    /* |actual - expected| / |expected| in the L2 norm, or the numerator if all that is expected is
     * zero. It is infinite if the types, the shapes or the non-finite elements disagree. */
    double error;
    const char *mismatch; /* NULL if the tensor passes, else a clause such as "has shape ..." */
} Difference;

bool difference_measure(tenon_tensor *actual, tenon_tensor *expected, const Tolerance *tolerance,
                        Difference *difference);

#endif
