// The facts of an element type, for the template of its encoder and decoder.
#include "gpu/codegen/codec.h"

#include <math.h>

Status codec_expand(Text *text, const char *source, Type type, const char *scalar) {
    const TypeInfo *info = type_info(type);
    bool is_narrow_float = info->is_float && info->bits < 32;
    const Variable variables[] = {
        {"TYPE", 0, info->name},
        {"SCALAR", 0, scalar},
        {"BITS", info->bits, NULL},
        {"IS_BOOL", type == TENON_BOOL, NULL},
        {"IS_HALF", type == TENON_FLOAT16, NULL},
        {"IS_FLOAT", info->is_float, NULL},
        {"IS_SIGNED", info->is_signed, NULL},
        {"MANTISSA", info->mantissa_bits, NULL},
        {"BIAS", info->exponent_bias, NULL},
        {"HAS_INFINITY", info->specials == SPECIALS_IEEE, NULL},
        {"HAS_NAN", info->specials != SPECIALS_NONE, NULL},
        {"NAN_IS_SIGN", info->specials == SPECIALS_NAN_SIGN, NULL},
        {"LARGEST", is_narrow_float ? narrow_float_encode(type, info->largest) : 0, NULL},
        {"NAN_CODE", is_narrow_float ? narrow_float_encode(type, NAN) : 0, NULL}};
    return template_expand(text, source, variables, COUNT_OF(variables));
}
