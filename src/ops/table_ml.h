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
    X(ML, LinearClassifier, linear_classifier, 0, 1,                                               \
      "X -> Y Z : classlabels_ints classlabels_strings coefficients intercepts ~multi_class "      \
      "post_transform(NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT)")                                 \
    X(ML, LinearRegressor, linear_regressor, 0, 1,                                                 \
      "X -> Y : coefficients intercepts "                                                          \
      "post_transform(NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT) targets")                         \
    X(ML, Normalizer, normalizer, 0, 1, "X -> Y : norm(MAX|L1|L2)")                                \
    X(ML, OneHotEncoder, one_hot_encoder, 0, 1, "X -> Y : cats_int64s cats_strings zeros")         \
    X(ML, SVMClassifier, svm_classifier, 0, 1,                                                     \
      "X -> Y Z : classlabels_ints classlabels_strings coefficients kernel_params "                \
      "kernel_type(LINEAR|POLY|RBF|SIGMOID) "                                                      \
      "post_transform(NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT) prob_a prob_b rho "               \
      "support_vectors vectors_per_class")                                                         \
    X(ML, SVMRegressor, svm_regressor, 0, 1,                                                       \
      "X -> Y : coefficients kernel_params kernel_type(LINEAR|POLY|RBF|SIGMOID) n_supports "       \
      "one_class post_transform(NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT) rho support_vectors")   \
    X(ML, Scaler, scaler, 0, 1, "X -> Y : offset scale")                                           \
    X(ML, TreeEnsemble, tree_ensemble, 0, 5,                                                       \
      "X -> Y : aggregate_function(0|1|2|3) leaf_targetids leaf_weights membership_values "        \
      "n_targets nodes_falseleafs nodes_falsenodeids nodes_featureids ~nodes_hitrates "            \
      "nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs "                  \
      "nodes_truenodeids post_transform(0|1|2|3|4) tree_roots")                                    \
    X(ML, TreeEnsembleClassifier, tree_classifier, 0, 1,                                           \
      "X -> Y Z : base_values base_values_as_tensor[3:] class_ids class_nodeids class_treeids "    \
      "class_weights class_weights_as_tensor[3:] classlabels_int64s classlabels_strings "          \
      "nodes_falsenodeids nodes_featureids ~nodes_hitrates ~nodes_hitrates_as_tensor[3:] "         \
      "nodes_missing_value_tracks_true "                                                           \
      "nodes_modes(BRANCH_LEQ|BRANCH_LT|BRANCH_GTE|BRANCH_GT|BRANCH_EQ|BRANCH_NEQ|LEAF) "          \
      "nodes_nodeids nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor[3:] "     \
      "post_transform(NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT)")                                 \
    X(ML, TreeEnsembleRegressor, tree_regressor, 0, 1,                                             \
      "X -> Y : aggregate_function(SUM|AVERAGE|MIN|MAX) base_values base_values_as_tensor[3:] "    \
      "n_targets nodes_falsenodeids nodes_featureids ~nodes_hitrates "                             \
      "~nodes_hitrates_as_tensor[3:] nodes_missing_value_tracks_true "                             \
      "nodes_modes(BRANCH_LEQ|BRANCH_LT|BRANCH_GTE|BRANCH_GT|BRANCH_EQ|BRANCH_NEQ|LEAF) "          \
      "nodes_nodeids nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor[3:] "     \
      "post_transform(NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT) target_ids target_nodeids "       \
      "target_treeids target_weights target_weights_as_tensor[3:]")                                \
    X(ML, ZipMap, zip_map, 0, 1, "X -> Z : classlabels_int64s classlabels_strings")

#endif
