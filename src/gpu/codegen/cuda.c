// CUDA C++'s table, the rewriting of portable declarations, and the choice of constants.
#include "gpu/codegen/cuda.h"

#include <string.h>

extern const char buffer_cu[];
extern const char library_cu[];

// ---- From portable code. The macros in library.cu do the rest.

typedef struct Span {
    int length;
    const char *start;
} Span;

// The text at `*at` up to any of `stops`. Moves past it and past the punctuation that follows.
static Span take_until(const char **at, const char *stops) {
    Span span = {(int)strcspn(*at, stops), *at};
    *at += span.length;
    *at += strspn(*at, "(:, ");
    return span;
}

// From `f(a: A, b: B) -> R {` to `INLINE auto f(A a, B b) const -> R {`.
static const char *translate_function(Text *text, const char *at) {
    Span name = take_until(&at, "(");
    text_print(text, "INLINE auto %.*s(", name.length, name.start);
    while (*at && *at != ')') {
        name = take_until(&at, ":");
        Span type = take_until(&at, ",)");
        text_print(text, "%.*s %.*s%s", type.length, type.start, name.length, name.start,
                   *at == ')' ? "" : ", ");
    }
    text_print(text, strncmp(at, ") ->", 4) == 0 ? ") const" : ") const -> void");
    return at + (*at == ')');
}

// Only a function may own shared memory, so `x: T;` becomes one, and x a macro that calls it.
static const char *translate_shared(Text *text, const char *at) {
    Span name = take_until(&at, ":");
    Span type = take_until(&at, ";");
    text_print(text, "#define %.*s shared_%.*s()\n", name.length, name.start, name.length,
               name.start);
    text_print(text, "static INLINE auto &shared_%.*s() { __shared__ %.*s memory; return memory; }",
               name.length, name.start, type.length, type.start);
    return at + (*at == ';');
}

static void translate(Text *text, const char *at) {
    static const char function[] = "fn ";
    static const char shared[] = "var<workgroup> ";
    while (*at) {
        if (strncmp(at, function, strlen(function)) == 0) {
            at = translate_function(text, at + strlen(function));
        } else if (strncmp(at, shared, strlen(shared)) == 0) {
            at = translate_shared(text, at + strlen(shared));
        }
        size_t rest = strcspn(at, "\n");
        rest += at[rest] == '\n';
        text_append(text, at, rest);
        at += rest;
    }
}

// ---- The table. The library's functions are overloaded, so that one prefix serves all classes.

#define CLASS_NAMES(T)                                                                             \
    {"map",                                                                                        \
     T,                                                                                            \
     "vec1<" T ">",                                                                                \
     "vec4<" T ">",                                                                                \
     {T "(0)", T "(1)", "highest<" T ">()", "lowest<" T ">()"}}

const Language cuda_language = {
    .classes = {[CLASS_F32] = CLASS_NAMES("f32"),
                [CLASS_F64] = CLASS_NAMES("f64"),
                [CLASS_I32] = CLASS_NAMES("i32"),
                [CLASS_U32] = CLASS_NAMES("u32"),
                [CLASS_I64] = CLASS_NAMES("i64"),
                [CLASS_U64] = CLASS_NAMES("u64")},
    .narrowest_store = 8,
    .narrowest_vec4 = 8,
    .rounds_to_half = true,
    .adds_floats = true,
    .prelude = library_cu,
    .uniform = "#if IS_CONSTANT\n"
               "    static constexpr u32 ${NAME} = ${VALUE}u;\n"
               "#else\n"
               "    ${TYPE} ${NAME};\n"
               "#end\n",
    .opening = "};\n\n"
               "struct Kernel {\n"
               "void *buffers[${BINDINGS}];\n"
               "Uniforms u;\n\n",
    .constant = "static constexpr u32 ${NAME} = ${VALUE}u;\n",
    .buffer = buffer_cu,
    .closing = "};\n\n"
               "extern \"C\" __global__ void __launch_bounds__(Kernel::THREADS)\n"
               "run(const __grid_constant__ Kernel kernel) {\n"
               "    kernel.run(blockIdx.x, threadIdx.x);\n"
               "}\n",
    .translate = translate};

// ---- Constants

Hash cuda_choose_arguments(const Shader *shader, bool *is_argument) {
    const KernelKey *key = &shader->key;
    for (int word = 0; word < key->word_count; word++) {
        is_argument[word] = shader->kernel->sizes_vary;
    }
    for (int index = 0; index < key->access_count; index++) {
        is_argument[key->accesses[index].offset] = true;
    }
    for (int index = 0; index < key->expression_count; index++) {
        for (int at = 0; at < key->expressions[index].instruction_count; at++) {
            int word = key->expressions[index].instructions[at].error_word;
            if (word != NO_WORD) {
                is_argument[word] = true;
            }
        }
    }
    for (int index = 0; index < key->named_count; index++) {
        is_argument[key->named[index].word] |= key->named[index].is_argument;
    }
    Hash hash = kernel_key_hash(key);
    for (int word = 0; word < key->word_count; word++) {
        hash_word(&hash, is_argument[word] ? UINT64_MAX : shader->words[word]);
    }
    return hash;
}
