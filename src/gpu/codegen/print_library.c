// Appends to a shader the library functions that it calls, and no others. In the library a function
// starts with "fn " and ends with "}", each at the start of a line, and calls only those above it.
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "gpu/codegen/printer.h"

extern const char codec_wgsl[];

static Status print_codec(const Language *language, Type type, Text *library) {
    const TypeInfo *info = type_info(type);
    bool is_narrow_float = info->is_float && info->bits < 32;
    const Variable variables[] = {
        {"TYPE", 0, info->name},
        {"CLASS", 0, class_names(language, type)->prefix},
        {"SCALAR", 0, class_names(language, type)->scalar},
        {"CODE", 0, language->classes[info->bits > 32 ? CLASS_U64 : CLASS_U32].scalar},
        {"ROUNDS_TO_HALF", language->rounds_to_half, NULL},
        {"BITS", type_code_bits(type), NULL},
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
    return template_expand(library, codec_wgsl, variables, COUNT_OF(variables));
}

static Status print_whole_library(const Language *language, uint32_t types, Text *library) {
    if (language->print_library) {
        TRY(language->print_library(library));
    }
    for (unsigned type = 0; types >> type; type++) {
        if (types >> type & 1) {
            TRY(print_codec(language, (Type)type, library));
        }
    }
    return TENON_OK;
}

// `name` ends with its bracket.
static bool calls(const char *text, const char *name, size_t length) {
    for (const char *at = strchr(text, *name); at; at = strchr(at + 1, *name)) {
        if (strncmp(at, name, length) == 0 && !isalnum((unsigned char)at[-1]) && at[-1] != '_') {
            return true;
        }
    }
    return false;
}

Status print_called_functions(const Language *language, uint32_t types, Text *text) {
    static const char opening[] = "\nfn ";
    static const char closing[] = "\n}\n";
    Text library = {0};
    Status status = print_whole_library(language, types, &library);
    for (size_t at = library.length; status == TENON_OK && at-- > 0;) {
        const char *start = library.data + at;
        if (*start == *opening && strncmp(start, opening, strlen(opening)) == 0) {
            const char *name = start + strlen(opening);
            if (calls(text_string(text), name, strcspn(name, "(") + 1)) {
                text_append(text, start,
                            (size_t)(strstr(start, closing) - start) + strlen(closing));
            }
        }
    }
    text_free(&library);
    return status == TENON_OK && text->failed ? fail_memory() : status;
}
