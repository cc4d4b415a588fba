// Lists of keys in a node's attributes, sorted once at load so that a run can search them.
#ifndef TENON_OPS_ML_KEYS_H
#define TENON_OPS_ML_KEYS_H

#include "ops/op.h"

// A float's key is its bits, with all NaNs as one and both zeros as one. A string's is its number.
typedef struct Keys {
    Type type;     // of the list
    int32_t count; // of different keys
    const int64_t *sorted;
    const int32_t *positions; // of each in the list; then one more, which is the list's length
} Keys;

typedef enum Repeats { FIRST_WINS, LAST_WINS } Repeats;

Keys keys_sort(Op *op, const Load *load, OnnxTensor list, Repeats repeats);

// The position in the list of each element of x, or the list's length if it is not there. It is a
// binary search, so it takes a few steps more for each doubling of the list.
Value keys_search(Op *op, const Keys *keys, Value x);
int32_t keys_find(const Keys *keys, int64_t key); // the same for one key, on the host

// Whichever of the attributes is there and is not empty. It is an error unless just one is.
OnnxTensor attr_one_of(Op *op, const char *const *names);

#endif
