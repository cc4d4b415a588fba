// The table of operators. It also declares their lowerings.
#ifndef TENON_OPS_TABLE_H
#define TENON_OPS_TABLE_H

#include "ops/host.h"
#include "ops/table_host.h"
#include "ops/table_microsoft.h"
#include "ops/table_ml.h"
#include "ops/table_onnx.h"
#include "ops/table_preview.h"
#include "ops/tensor/control.h"

#define ONNX ""
#define ML "ai.onnx.ml"
#define PREVIEW "ai.onnx.preview"
#define MICROSOFT "com.microsoft"

enum { NEWEST_OPSET = 29, NEWEST_ML_OPSET = 5, NEWEST_OTHER_OPSET = 1 };

// Sorted by domain and then by name, as strcmp orders them: capitals come first.
//
// X(domain, name, lowering without its prefix `lower_`, variant, first opset, signature)
//
// The variant reaches the lowering as Op.variant. Write it as one name or number, since
// tools/operator_docs.py parses these rows.
//
// A node may have only what its signature lists; signature.h gives the notation.
#define OPERATORS(X) ONNX_OPERATORS(X) ML_OPERATORS(X) PREVIEW_OPERATORS(X) MICROSOFT_OPERATORS(X)

#define DECLARE_LOWERING(domain, name, lowering, variant, since, signature)                        \
    void lower_##lowering(Op *op);
OPERATORS(DECLARE_LOWERING)
#undef DECLARE_LOWERING

#define DECLARE_HOST_OPERATOR(domain, name, function, variant, since, signature)                   \
    const void *prepare_##function(Op *op, const Load *load);                                      \
    Status compute_##function(HostOp *op);
HOST_OPERATORS(DECLARE_HOST_OPERATOR)
#undef DECLARE_HOST_OPERATOR

// The lowerings that have a Preparer.
#define PREPARED_LOWERINGS(X)                                                                      \
    X(category_mapper)                                                                             \
    X(label_encoder)                                                                               \
    X(one_hot_encoder)                                                                             \
    X(svm_classifier) X(tree_classifier) X(tree_ensemble) X(tree_regressor) X(zip_map)

#define DECLARE_PREPARER(lowering) const void *prepare_##lowering(Op *op, const Load *load);
PREPARED_LOWERINGS(DECLARE_PREPARER)
#undef DECLARE_PREPARER

#endif
