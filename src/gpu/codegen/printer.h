// Prints a shader's source: its uniforms, accesses and fused expressions, and then its template.
// One printer serves every language, and a language is a table.
//
// The printer, access.wgsl, codec.wgsl and the templates in gpu/kernels are portable code: WGSL
// that is also CUDA C++ once cuda.c has rewritten its declarations. Portable code
//   - keeps the head of a `fn`, and a `var<workgroup>`, on one line at the margin;
//   - declares with `let`, `var` and `alias`, and names no type in a `let` or a `var`;
//   - brackets its conditions, suffixes its literals (0u, 0.0f), and indexes lanes with [i];
//   - calls ${CLASS}_FUNCTION (see ir/primitives.h) and the built-ins that cuda/library.cu ends
//   with.
// A kernel's template supplies `fn run(group: u32, thread: u32)`.
#ifndef TENON_GPU_CODEGEN_PRINTER_H
#define TENON_GPU_CODEGEN_PRINTER_H

#include "gpu/codegen/shader.h"

// How a language spells the values of one TypeClass.
typedef struct ClassNames {
    const char *prefix; // of the library's functions: the "f32" of f32_exp
    const char *scalar;
    const char *one_lane;
    const char *vec4;
    const char *identities[REDUCE_MAX + 1]; // by Reduction
} ClassNames;

typedef struct Language {
    ClassNames classes[CLASS_COUNT];
    int narrowest_store; // in bits; a narrower element is written in two atomic steps
    int narrowest_vec4;  // in bits; narrower elements are read one at a time
    bool rounds_to_half; // the library has an exact float_to_half
    bool adds_floats;    // it has add_atomically(word, float)

    const char *prelude; // plain text that starts every source
    // Templates, in the order in which they are printed.
    const char *uniform;  // a member of `struct Uniforms`: NAME, TYPE, IS_CONSTANT, VALUE
    const char *opening;  // ends that struct: BINDINGS, HAS_CHECKS
    const char *constant; // NAME, VALUE
    const char *buffer;   // see access.wgsl
    const char *closing;  // the entry point, which calls `run`: HAS_SUBGROUPS

    // Prints portable functions, of which a source gets only those that it calls. May be NULL.
    Status (*print_library)(Text *library);
    // Appends portable code in the language's own syntax. NULL if that is WGSL's.
    void (*translate)(Text *text, const char *portable);
} Language;

static inline const ClassNames *class_names(const Language *language, Type type) {
    return &language->classes[type_class(type)];
}

// Words for which `is_argument` is false are printed as constants. With NULL, none is.
Status shader_print(const Language *language, const Shader *shader, const bool *is_argument,
                    Text *text);

// Appends what `text` calls of the library and of these types' codecs. Bit i stands for type i.
Status print_called_functions(const Language *language, uint32_t types, Text *text);

// ---- The printer's parts

typedef struct Printer {
    const Language *language;
    const KernelKey *key;
    Text *text;
} Printer;

static inline const char *lanes_type(const Printer *printer, Type type, int lanes) {
    const ClassNames *names = class_names(printer->language, type);
    return lanes == 1 ? names->one_lane : names->vec4;
}

// The type of each lane that NAME(x, y, z) returns.
static inline Type access_gives(const Access *access) {
    return access->role == ROLE_ADDRESS || access->role == ROLE_TABLE ? TENON_UINT32 : access->type;
}

void print_fused_expression(const Printer *printer, const FusedExpression *fused);

#endif
