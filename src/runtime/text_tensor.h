// A tensor of strings has two forms. A caller's is spelled: it holds the strings. A run's is
// numbered: it holds their numbers in the run's table; see base/string_table.h.
#ifndef TENON_RUNTIME_TEXT_TENSOR_H
#define TENON_RUNTIME_TEXT_TENSOR_H

#include "runtime/tensor.h"

Status text_tensor_new(const Shape *shape, Tensor **tensor); // spelled, with empty strings

// Each gives a value in one form, with a new reference. They take sequences and maps too, and
// values on the host in either form. A value with nothing to change is given as it is.
Status text_tensor_numbered(StringTable *table, Tensor *value, Tensor **numbered);
Status text_tensor_spelled(StringTable *table, Tensor *value, Tensor **spelled);

#endif
