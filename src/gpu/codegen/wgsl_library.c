// Appends to a shader the library functions that it calls, and no others. In the library a function
// starts with "fn " and ends with "}", each at the start of a line, and calls only those above it.
#include <ctype.h>
#include <string.h>

#include "gpu/codegen/codec.h"
#include "gpu/codegen/wgsl.h"

extern const char codec_wgsl[];
extern const char integer_wgsl[];
extern const char long_wgsl[];
extern const char real_wgsl[];

static Status expand_library(Text *library, uint32_t types) {
    for (int is_signed = 0; is_signed <= 1; is_signed++) {
        const Variable variables[] = {{"IS_SIGNED", is_signed, NULL},
                                      {"S", 0, is_signed ? "i" : "u"}};
        TRY(template_expand(library, integer_wgsl, variables, COUNT_OF(variables)));
        TRY(template_expand(library, long_wgsl, variables, COUNT_OF(variables)));
    }
    TRY(template_expand(library, real_wgsl, NULL, 0));
    for (unsigned type = 0; types >> type; type++) {
        if (types >> type & 1) {
            TRY(codec_expand(library, codec_wgsl, (Type)type, wgsl_scalar((Type)type)));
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

Status wgsl_link(Text *text, uint32_t types) {
    static const char opening[] = "\nfn ";
    static const char closing[] = "\n}\n";
    Text library = {0};
    Status status = expand_library(&library, types);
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
