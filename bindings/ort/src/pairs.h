// A map from text to text, in the order of insertion. It owns copies of both.
#ifndef TENON_ORT_PAIRS_H
#define TENON_ORT_PAIRS_H

#include "status.h"

// All zeros is an empty map.
struct OrtKeyValuePairs {
    char **keys;
    char **values;
    size_t count;
};

OrtStatus *pairs_set(OrtKeyValuePairs *pairs, const char *key, const char *value);
OrtStatus *pairs_set_all(OrtKeyValuePairs *pairs, const char *const *keys,
                         const char *const *values, size_t count);
OrtStatus *pairs_merge(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *others);
void pairs_clear(OrtKeyValuePairs *pairs);

// Replaces `*text`, which is NULL or from malloc, with a copy of `value`, which may be NULL.
OrtStatus *replace_text(char **text, const char *value);

#endif
