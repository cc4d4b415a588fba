// The operators of ai.onnx.ml that have a lowering; table.h describes the rows.
#ifndef TENON_OPS_TABLE_ML_H
#define TENON_OPS_TABLE_ML_H

#define ML_OPERATORS(X)                                                                            \
    X(ML, ArrayFeatureExtractor, array_feature_extractor, 0, 1, "X Y -> Z")                        \
    X(ML, Binarizer, binarizer, 0, 1, "X -> Y : threshold")                                        \
    X(ML, CategoryMapper, category_mapper, 0, 1,                                                   \
      "X -> Y : cats_int64s cats_strings default_int64 default_string")                            \
    X(ML, FeatureVectorizer, feature_vectorizer, 0, 1, "X... -> Y : inputdimensions")              \
    X(ML, Imputer, imputer, 0, 1,                                                                  \
      "X -> Y : imputed_value_floats imputed_value_int64s replaced_value_float "                   \
      "replaced_value_int64")                                                                      \
    X(ML, LabelEncoder, label_encoder, 0, 1,                                                       \
      "X -> Y : classes_strings[:2] default_float[2:] default_int64 default_string "               \
      "default_tensor[4:] keys_floats[2:] keys_int64s[2:] keys_strings[2:] keys_tensor[4:] "       \
      "values_floats[2:] values_int64s[2:] values_strings[2:] values_tensor[4:]")                  \
    X(ML, Normalizer, normalizer, 0, 1, "X -> Y : norm(MAX|L1|L2)")                                \
    X(ML, OneHotEncoder, one_hot_encoder, 0, 1, "X -> Y : cats_int64s cats_strings zeros")         \
    X(ML, Scaler, scaler, 0, 1, "X -> Y : offset scale")                                           \
    X(ML, ZipMap, zip_map, 0, 1, "X -> Z : classlabels_int64s classlabels_strings")

#endif
