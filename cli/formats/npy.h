/* NumPy's .npy files. */
#ifndef TENON_CLI_NPY_H
#define TENON_CLI_NPY_H

#include "bytes.h"

#include <tenon/tenon.h>

bool npy_matches(Bytes bytes);

/* Versions 1 to 3, in either byte order, in C or Fortran order. */
bool npy_decode(Bytes bytes, tenon_tensor **tensor);

/* `type` if NumPy has it, else a wider one that holds all its values. */
tenon_type npy_nearest_type(tenon_type type);

/* The tensor's type must be one that NumPy has. Strings become str, or bytes if one is no UTF-8. */
Bytes npy_encode(const tenon_tensor *tensor);

#endif
