// An operator's signature lists all that its lowering handles. A node with anything else is refused
// at load, so that nothing is ever ignored. The notation is
//
//   "INPUTS -> OUTPUTS : ATTRIBUTES"
//
// with spaces between the items of each list. An item is a name, and may have these marks:
//
//   name...         any number of inputs or outputs
//   name[11:18]     only from opset 11 and before opset 18; either bound may be left out
//   name(a|b)       an attribute that may have only these strings or integers; in a list of
//                   strings, such as an LSTM's activations, the case does not matter
//   ~name           a hint, which cannot change a result, and which the lowering does not read
//   !name           the operator has it, but Tenon refuses it
#ifndef TENON_OPS_SIGNATURE_H
#define TENON_OPS_SIGNATURE_H

#include "onnx/model.h"

// The caller adds the node's name and type to the message.
Status signature_check(const char *signature, const OnnxModel *model, const OnnxNode *node);

#endif
