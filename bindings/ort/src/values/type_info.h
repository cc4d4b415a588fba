// The type of a value, or of a model's input or output.
#ifndef TENON_ORT_TYPE_INFO_H
#define TENON_ORT_TYPE_INFO_H

#include "status.h"

OrtStatus *type_info_create(const tenon_value_info *declared, OrtTypeInfo **out);

#endif
