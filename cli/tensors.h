/* Host tensors: lists of them, their elements, and conversion between types. */
#ifndef TENON_CLI_TENSORS_H
#define TENON_CLI_TENSORS_H

#include "text.h"

#include <tenon/tenon.h>

/* Bindings by position, which own their tensors. */
typedef struct Tensors {
    tenon_binding *items;
    size_t count;
} Tensors;

/* `count` empty bindings. */
Tensors tensors_create(size_t count);
void tensors_add(Tensors *tensors, tenon_tensor *tensor);
void tensors_release(Tensors *tensors);

/* Releases what `slot` held, and puts `tensor` there. */
void tensor_replace(tenon_tensor **slot, tenon_tensor *tensor);

/* A zeroed tensor with the shape of `model`. */
bool tensor_create_like(const tenon_tensor *model, tenon_type type, tenon_tensor **tensor);

typedef enum TypeKind { KIND_FLOAT, KIND_SIGNED, KIND_UNSIGNED, KIND_BOOL, KIND_STRING } TypeKind;

TypeKind type_kind(tenon_type type);
bool type_is_16_bit_float(tenon_type type);

/* Whether tensor_store can write it: not strings, 8-bit floats or types narrower than a byte. */
bool type_is_storable(tenon_type type);

/* Rounds to nearest. It returns false, with no message, if the type cannot hold the value. */
bool tensor_store(tenon_tensor *tensor, size_t index, double value);

/* Every element, to be released with free(); NULL on failure. */
double *tensor_doubles(tenon_tensor *tensor);

/* A copy in another storable type of the same kind. It fails on a value that does not fit. */
bool tensor_convert(tenon_tensor *source, tenon_type type, tenon_tensor **converted);

/* Such as "[1,3,224,224]". */
const char *shape_text(const int64_t *shape, size_t rank);
const char *tensor_shape_text(const tenon_tensor *tensor);

/* Such as "float32 [batch,3,?,?]" or "sequence of maps of string to float32". */
const char *value_text(const tenon_value_info *value);

#endif
