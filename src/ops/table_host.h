// The operators that the host runs, in any domain; see host.h. The rows are as table.h describes
// them, but the third field names a pair of functions, prepare_NAME and compute_NAME.
// An operator that also has a lowering comes here only for strings.
#ifndef TENON_OPS_TABLE_HOST_H
#define TENON_OPS_TABLE_HOST_H

#define HOST_OPERATORS(X)                                                                          \
    X(ONNX, Cast, cast_text, 0, 6,                                                                 \
      "input -> output : round_mode[24:](up|down|nearest) saturate[19:] to")                       \
    X(ONNX, CastLike, cast_text, 1, 15,                                                            \
      "input target_type -> output : round_mode[24:](up|down|nearest) saturate[19:]")              \
    X(ONNX, RegexFullMatch, regex_full_match, 0, 20, "X -> Y : pattern")                           \
    X(ONNX, StringConcat, string_concat, 0, 20, "X Y -> Z")                                        \
    X(ONNX, StringNormalizer, string_normalizer, 0, 10,                                            \
      "X -> Y : case_change_action(LOWER|UPPER|NONE) is_case_sensitive locale stopwords")          \
    X(ONNX, StringSplit, string_split, 0, 20, "X -> Y Z : delimiter maxsplit")                     \
    X(ONNX, TfIdfVectorizer, tf_idf_vectorizer, 0, 9,                                              \
      "X -> Y : max_gram_length max_skip_count min_gram_length mode(TF|IDF|TFIDF) "                \
      "ngram_counts ngram_indexes pool_int64s pool_strings weights")                               \
    X(ONNX, Unique, unique_text, 0, 11, "X -> Y indices inverse_indices counts : axis sorted")     \
    X(ML, CastMap, cast_map, 0, 1,                                                                 \
      "X -> Y : cast_to(TO_FLOAT|TO_STRING|TO_INT64) map_form(DENSE|SPARSE) max_map")              \
    X(ML, DictVectorizer, dict_vectorizer, 0, 1, "X -> Y : int64_vocabulary string_vocabulary")    \
    X(MICROSOFT, MurmurHash3, murmur_hash, 0, 1, "X -> Y : positive seed")                         \
    X(MICROSOFT, Tokenizer, tokenizer, 0, 1,                                                       \
      "X -> Y : mark mincharnum pad_value separators tokenexp")

#endif
