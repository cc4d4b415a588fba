// The activations that other operators end in.
#ifndef TENON_OPS_NN_ACTIVATION_H
#define TENON_OPS_NN_ACTIVATION_H

#include "ops/op.h"

Value swish(Value x, double alpha); // x * sigmoid(alpha * x)

// What the attributes `activation` and `activation_params` name. The result may be widened.
Value fused_activation(Op *op, Value x);

#endif
