// The steps into which the runtime takes If, Loop, Scan and SequenceMap apart, and the values that
// are not tensors.
#ifndef TENON_OPS_TENSOR_CONTROL_H
#define TENON_OPS_TENSOR_CONTROL_H

#include "ops/op.h"

// The variants of lower_control, which marks their rows in the table and is never called.
enum { CONTROL_IF, CONTROL_LOOP, CONTROL_SCAN, CONTROL_MAP };

// The declared type of what a stack gathers.
#define ITEM_ATTRIBUTE "tenon.item"

void lower_branch(Op *op); // jumps unless its input is true
void lower_move(Op *op);   // each input to its output; jumps if the variant is true

// Each gives the limit of the turns, and whether to begin.
void lower_loop_start(Op *op);
void lower_scan_start(Op *op); // the variant says that the loop is over the batch; so for the pick
void lower_map_start(Op *op);

// From the turn and the scanned inputs to the body's inputs.
void lower_scan_pick(Op *op);
void lower_map_pick(Op *op);

void lower_stack(Op *op); // the variant counts the node's gathered outputs

// Whether its inputs may be sequences or absent optionals.
bool operator_takes_any(const Operator *row);

// Whether it wants one more input, a uint32 that is new each time it runs.
bool operator_is_random(const Operator *row);

// An input that must be a sequence, whose items are its node's inputs; or a tensor.
Value sequence_input(Op *op, int index);
Value tensor_input(Op *op, int index);

Value stacked(Value sequence, int axis); // on a new axis; it must have items

#endif
