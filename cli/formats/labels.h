/* Label files, and the top classes of an output. */
#ifndef TENON_CLI_LABELS_H
#define TENON_CLI_LABELS_H

#include "text.h"

#include <tenon/tenon.h>

/* One label a line, as UTF-8, without the blank lines at the end. */
bool labels_read(const char *path, Strings *labels);

/* The size of the last axis that is not 1, if the tensor can hold scores; else 0. */
size_t class_count(const tenon_tensor *tensor);

typedef struct Guess {
    size_t index;
    const char *label;
    double probability;
} Guess;

/* For each row of scores, its `width` best classes in order. */
typedef struct Ranking {
    Guess *guesses; /* lasting */
    size_t rows;
    size_t width;
} Ranking;

/* Leaves the ranking empty if the tensor does not have a score for each label. */
bool labels_rank(Strings labels, tenon_tensor *tensor, size_t top, Ranking *ranking);

#endif
