// The operators of ai.onnx.preview; table.h describes the rows.
#ifndef TENON_OPS_TABLE_PREVIEW_H
#define TENON_OPS_TABLE_PREVIEW_H

#define PREVIEW_OPERATORS(X)                                                                       \
    X(PREVIEW, FlexAttention, flex_scores, 0, 1,                                                   \
      "Q K V -> Y : prob_mod scale score_mod softmax_precision(1|10|11|16)")

#endif
