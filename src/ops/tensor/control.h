// The steps into which the runtime takes If, Loop, Scan and SequenceMap apart, and the values that
// are not tensors.
#ifndef TENON_OPS_TENSOR_CONTROL_H
#define TENON_OPS_TENSOR_CONTROL_H

#include "ops/op.h"

// The variants of lower_control, which marks their rows in the table and is never called.
enum { CONTROL_IF, CONTROL_LOOP, CONTROL_SCAN, CONTROL_MAP };

// The attribute that holds the declared type of a scan output's items.
#define ITEM_ATTRIBUTE "tenon.item"

void lower_branch(Op *op); // jumps unless its input is true
void lower_move(Op *op);   // each input to its output; jumps if the variant is true

// Each gives the most iterations that the loop may run, and whether it runs at all.
// For the two steps of Scan, a true variant means the loop over the batch that opset 8 has.
void lower_loop_start(Op *op);
void lower_scan_start(Op *op);

// It takes the iteration number and the scanned inputs, and gives the body's inputs.
void lower_scan_pick(Op *op);

// A run gathers a scan output as a sequence. The first member is the first item. Each later one is
// either an item too, or a chunk: a matrix with an item at the start of each row.
void lower_stack(Op *op); // the variant is the index among the node's scan outputs

// Of a chunk's rows, for items of `count` elements: whole words, which any device can copy.
static inline int64_t chunk_row_length(Type type, int64_t count) {
    return round_up(max_i64(count, 1), ceil_div(32, type_bits(type)));
}

enum { LONGEST_SEQUENCE = 1 << 20 };

// Whether the operator's inputs may be sequences or absent optionals.
bool operator_takes_any(const Operator *row);
bool operator_forwards(const Operator *row); // it takes any, and never looks into a sequence

// Whether the operator takes one more input, which the runtime changes for each draw.
bool operator_is_random(const Operator *row);

// An input that must be a sequence, whose items are its node's inputs; or a tensor.
Value sequence_input(Op *op, int index);
Value tensor_input(Op *op, int index);

#endif
