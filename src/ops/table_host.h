// The operators that the host runs, in any domain; see host.h. The rows are as table.h describes
// them, but the third field names a pair of functions, prepare_NAME and compute_NAME.
#ifndef TENON_OPS_TABLE_HOST_H
#define TENON_OPS_TABLE_HOST_H

#define HOST_OPERATORS(X)                                                                          \
    X(ML, DictVectorizer, dict_vectorizer, 0, 1, "X -> Y : int64_vocabulary string_vocabulary")

#endif
