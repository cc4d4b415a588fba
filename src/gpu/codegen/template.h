// Expands the templates that kernels are written in.
//
//   ${EXPRESSION}                        its value; a lone name may stand for text
//   #if EXPRESSION, #elif, #else, #end   each on a line of its own
//   #for NAME COUNT ... #end             repeats the lines with NAME from 0 to COUNT - 1
//
// Expressions are C's, over integers: names, ( ) ! * / % + - < <= > >= == != && ||.
#ifndef TENON_GPU_CODEGEN_TEMPLATE_H
#define TENON_GPU_CODEGEN_TEMPLATE_H

#include "base/text.h"

typedef struct Variable {
    const char *name;
    int64_t value;
    const char *text; // or NULL
} Variable;

// Appends to `text`. A fault in the template is an error.
Status template_expand(Text *text, const char *source, const Variable *variables, int count);

#endif
