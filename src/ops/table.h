// The table of operators. It also declares their lowerings.
#ifndef TENON_OPS_TABLE_H
#define TENON_OPS_TABLE_H

#include "ops/table_microsoft.h"
#include "ops/table_onnx.h"
#include "ops/tensor/control.h"

#define ONNX ""
#define MICROSOFT "com.microsoft"

enum { NEWEST_OPSET = 29, NEWEST_MICROSOFT_OPSET = 1 };

// Sorted by domain and then by name, as strcmp orders them: capitals come first.
//
// X(domain, name, lowering without its prefix `lower_`, variant, first opset, signature)
//
// The variant reaches the lowering as Op.variant. Write it as one name or number, since
// tools/operator_docs.py parses these rows.
//
// A node may have only what its signature lists; signature.h gives the notation.
#define OPERATORS(X) ONNX_OPERATORS(X) MICROSOFT_OPERATORS(X)

#define DECLARE_LOWERING(domain, name, lowering, variant, since, signature)                        \
    void lower_##lowering(Op *op);
OPERATORS(DECLARE_LOWERING)
#undef DECLARE_LOWERING

#endif
