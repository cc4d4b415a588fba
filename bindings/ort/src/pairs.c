// OrtKeyValuePairs, which also holds configuration entries and providers' options.
#include "pairs.h"

OrtStatus *replace_text(char **text, const char *value) {
    char *copy = value ? strdup(value) : NULL;
    if (value && !copy) {
        return fail_memory();
    }
    free(*text);
    *text = copy;
    return NULL;
}

// The count, if there is no such key.
static size_t find(const OrtKeyValuePairs *pairs, const char *key) {
    size_t at = 0;
    while (at < pairs->count && strcmp(pairs->keys[at], key) != 0) {
        at++;
    }
    return at;
}

static OrtStatus *append_text(char ***texts, size_t count, const char *text) {
    char **longer = (char **)realloc((void *)*texts, (count + 1) * sizeof *longer);
    if (!longer) {
        return fail_memory();
    }
    *texts = longer;
    longer[count] = NULL;
    return replace_text(&longer[count], text);
}

OrtStatus *pairs_set(OrtKeyValuePairs *pairs, const char *key, const char *value) {
    if (!key || !*key || !value) {
        return fail(ORT_INVALID_ARGUMENT, "an entry needs a key and a value");
    }
    size_t at = find(pairs, key);
    if (at < pairs->count) {
        return replace_text(&pairs->values[at], value);
    }
    TRY(append_text(&pairs->keys, at, key));
    OrtStatus *status = append_text(&pairs->values, at, value);
    if (status) {
        free(pairs->keys[at]);
        return status;
    }
    pairs->count++;
    return NULL;
}

OrtStatus *pairs_set_all(OrtKeyValuePairs *pairs, const char *const *keys,
                         const char *const *values, size_t count) {
    if (count && !(keys && values)) {
        return fail(ORT_INVALID_ARGUMENT, "the list of keys or of values is null");
    }
    for (size_t index = 0; index < count; index++) {
        TRY(pairs_set(pairs, keys[index], values[index]));
    }
    return NULL;
}

OrtStatus *pairs_merge(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *others) {
    return pairs_set_all(pairs, (const char *const *)others->keys,
                         (const char *const *)others->values, others->count);
}

void pairs_clear(OrtKeyValuePairs *pairs) {
    for (size_t index = 0; index < pairs->count; index++) {
        free(pairs->keys[index]);
        free(pairs->values[index]);
    }
    free((void *)pairs->keys);
    free((void *)pairs->values);
    *pairs = (OrtKeyValuePairs){0};
}

void ort_CreateKeyValuePairs(OrtKeyValuePairs **out) {
    if (out) {
        *out = calloc(1, sizeof **out);
    }
}

void ort_AddKeyValuePair(OrtKeyValuePairs *pairs, const char *key, const char *value) {
    if (pairs) {
        ort_ReleaseStatus(pairs_set(pairs, key, value));
    }
}

const char *ort_GetKeyValue(const OrtKeyValuePairs *pairs, const char *key) {
    if (!pairs || !key) {
        return NULL;
    }
    size_t at = find(pairs, key);
    return at < pairs->count ? pairs->values[at] : NULL;
}

void ort_GetKeyValuePairs(const OrtKeyValuePairs *pairs, const char *const **keys,
                          const char *const **values, size_t *count) {
    if (pairs && keys && values && count) {
        *keys = (const char *const *)pairs->keys;
        *values = (const char *const *)pairs->values;
        *count = pairs->count;
    }
}

void ort_RemoveKeyValuePair(OrtKeyValuePairs *pairs, const char *key) {
    if (!ort_GetKeyValue(pairs, key)) {
        return;
    }
    size_t at = find(pairs, key);
    free(pairs->keys[at]);
    free(pairs->values[at]);
    for (pairs->count--; at < pairs->count; at++) {
        pairs->keys[at] = pairs->keys[at + 1];
        pairs->values[at] = pairs->values[at + 1];
    }
}

void ort_ReleaseKeyValuePairs(OrtKeyValuePairs *pairs) {
    if (pairs) {
        pairs_clear(pairs);
        free(pairs);
    }
}
