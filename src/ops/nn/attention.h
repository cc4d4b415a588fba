// Attention over heads, which every attention operator comes down to.
#ifndef TENON_OPS_NN_ATTENTION_H
#define TENON_OPS_NN_ATTENTION_H

#include "ops/op.h"

// q, k and v are [batch, heads, length, size]. Several heads of q may share one of k and v.
// A q that the operator has computed stays float32 beside narrower keys, since it may overflow
// them, unless it has been halved often enough.
typedef struct Heads {
    Value q;
    Value k;
    Value v;
    int halvings; // of q, which the scores make up for
    Value bias;   // NULL, or it broadcasts to [batch, heads, queries, keys]
    Value sinks;  // NULL, or for each head a score that takes its share of the softmax
    // A query sees the keys from the first to the last. Each is int32, broadcasts to
    // [batch, heads, queries, 1], and is NULL if there is no such bound.
    Value first_key;
    Value last_key;
    bool may_hide_all; // a query may see no key at all, and then gives zeros
    Value is_unmasked; // read with may_hide_all: NULL, or false where the bias is minus infinity
    Type softmax_type; // only float64 changes anything
} Heads;

// y is [batch, heads, queries, size], in the keys' type. The stages that lead to it are
// [batch, heads, queries, keys].
typedef struct Attended {
    Value y;
    Value scores;
    Value capped;
    Value logits;
    Value weights;
} Attended;

// Reads the attributes `scale` and `softcap`.
Attended attend(Op *op, const Heads *heads);

int64_t head_count(Op *op, const char *attribute);

// Cuts [batch, length, the three hidden sizes] into the heads of q, k and v.
Heads split_projection(Op *op, Value x, const int64_t *sizes, int64_t query_heads,
                       int64_t key_heads);

Value split_heads(Op *op, Value x, int64_t heads); // of [batch, length, heads * size]
Value join_heads(Value x);
Value after_past(Value past, Value x); // along the length

void add_bias(Heads *heads, Value bias);
void keep_keys(Heads *heads, Value is_kept, double penalty); // adds the penalty to the others

// These int32 values broadcast to [batch, heads, queries, keys].
Value key_numbers(const Heads *heads);
Value query_numbers(const Heads *heads);
Value per_sample(Op *op, const Heads *heads, Value list);

void hide_keys_after(Heads *heads, Value last_key);

// Hides from each query the keys after its own, which follows `past_length` earlier ones.
void hide_later_keys(Op *op, Heads *heads, Affine past_length);

#endif
