// Prints a shader's form as CUDA C++: its uniforms, accesses and formulas, and then its template.
#include "gpu/codegen/cuda.h"

#include <inttypes.h>

#include "gpu/codegen/codec.h"

extern const char access_cu[];
extern const char codec_cu[];
extern const char library_cu[];

const char *cuda_scalar(Type type) {
    static const char *const names[CLASS_COUNT] = {[CLASS_F32] = "f32", [CLASS_F64] = "f64",
                                                   [CLASS_I32] = "i32", [CLASS_U32] = "u32",
                                                   [CLASS_I64] = "i64", [CLASS_U64] = "u64"};
    return names[type_class(type)];
}

// ---- Uniforms

void cuda_find_arguments(const Shader *shader, bool *is_argument) {
    const Form *form = &shader->form;
    for (int word = 0; word < form->word_count; word++) {
        is_argument[word] = shader->kernel->sizes_vary;
    }
    for (int index = 0; index < form->access_count; index++) {
        is_argument[form->accesses[index].offset] = true;
    }
    for (int index = 0; index < form->formula_count; index++) {
        for (int at = 0; at < form->formulas[index].line_count; at++) {
            int word = form->formulas[index].lines[at].error_word;
            if (word != NO_WORD) {
                is_argument[word] = true;
            }
        }
    }
    for (int index = 0; index < form->named_count; index++) {
        is_argument[form->named[index].word] |= form->named[index].is_real;
    }
}

Hash cuda_hash(const Shader *shader, const bool *is_argument) {
    Hash hash = form_hash(&shader->form);
    for (int word = 0; word < shader->form.word_count; word++) {
        hash_word(&hash, is_argument[word] ? UINT64_MAX : shader->words[word]);
    }
    return hash;
}

static void print_uniforms(const Shader *shader, const bool *is_argument, Text *text) {
    const Form *form = &shader->form;
    const NamedWord *named = form->named;
    text_print(text, "\nstruct Uniforms {\n");
    for (int word = 0; word < form->word_count; word++) {
        text_print(text, is_argument[word] ? "    " : "    static constexpr ");
        if (named < form->named + form->named_count && named->word == word) {
            text_print(text, "%s %s", named->is_real ? "f32" : "u32", named->name);
            named++;
        } else {
            text_print(text, "u32 w%d", word);
        }
        text_print(text, is_argument[word] ? ";\n" : " = %" PRIu32 "u;\n", shader->words[word]);
    }
    text_print(text, "};\n\n");
    for (int index = 0; index < form->variable_count; index++) {
        const Variable *variable = &form->variables[index];
        if (!variable->text) {
            text_print(text, "constexpr u32 %s = %" PRId64 "u;\n", variable->name, variable->value);
        }
    }
}

// ---- Accesses

static Status print_access(const Access *access, Text *text) {
    AccessName name = access_name(access);
    const Variable variables[] = {
        {"NAME", 0, name.text},
        {"TYPE", 0, type_name(access->type)},
        {"SCALAR", 0, cuda_scalar(access_gives(access))},
        {"BINDING", access->binding, NULL},
        {"LANES", access->lanes, NULL},
        {"IS_VECTOR", access->spread == SPREAD_VECTOR && type_bits(access->type) >= 8, NULL},
        {"IS_SAME", access->spread == SPREAD_SAME, NULL},
        {"IS_READ", access->role == ROLE_READ, NULL},
        {"IS_WRITTEN", access->role >= ROLE_WRITE, NULL}};
    text_print(text, "\nINLINE u32 %s_at(u32 x, u32 y, u32 z) const {\n    return ", name.text);
    access_print_address(access, text);
    text_print(text, ";\n}\n");
    return template_expand(text, access_cu, variables, COUNT_OF(variables));
}

// ---- Formulas

static void print_call(const Formula *formula, const Line *line, Text *text) {
    const int *arguments = line->arguments;
    Type from = formula->lines[arguments[0]].type;
    MapFunction function = line->function;
    if (function == MAP_WHERE) {
        text_print(text, "s%d ? s%d : s%d", arguments[0], arguments[1], arguments[2]);
    } else if (function == MAP_BITCAST) {
        text_print(text, "type_%s::decode(type_%s::encode(s%d))", type_name(line->type),
                   type_name(from), arguments[0]);
    } else if (function == MAP_CAST && line->type == TENON_BOOL) {
        text_print(text, "s%d != 0", arguments[0]);
    } else if (function == MAP_CAST) {
        text_print(text, "convert<%s>(s%d)", cuda_scalar(line->type), arguments[0]);
    } else if (function == MAP_NOT && from == TENON_BOOL) {
        text_print(text, "1 - s%d", arguments[0]);
    } else {
        text_print(text, "map_%s(s%d", map_info(function)->name, arguments[0]);
        for (int at = 1; at < map_info(function)->inputs; at++) {
            text_print(text, ", s%d", arguments[at]);
        }
        text_print(text, ")");
    }
}

static void print_value(const Form *form, const Formula *formula, const Line *line, Text *text) {
    switch (line->kind) {
    case STEP_LOAD:
    case STEP_IOTA:
        text_print(text, "a%d[lane]", line->access);
        break;
    case STEP_IMMEDIATE:
        text_print(text, "from_bits<%s>(u.w%d", cuda_scalar(line->type), line->word);
        text_print(text, type_bits(line->type) > 32 ? " | u64(u.w%d) << 32)" : ")", line->word + 1);
        break;
    case STEP_RESULT:
        text_print(text, "result%d[lane]", line->access);
        break;
    case STEP_OFFSET:
        text_print(text, "position_of(s%d, u.w%d, %s) * u.w%d", line->arguments[0], line->word,
                   line->counts_back ? "true" : "false", line->word + 1);
        if (line->arguments[1] != NO_STEP) {
            text_print(text, " + s%d", line->arguments[1]);
        }
        break;
    case STEP_TAKE:
        text_print(text, "load<type_%s>(buffers[%d], a%d[lane] + s%d)", type_name(line->type),
                   form->accesses[formula->first_access + line->access].binding, line->access,
                   line->arguments[0]);
        break;
    case STEP_CHECK:
        text_print(text, "s%d", line->arguments[0]);
        break;
    case STEP_MAP:
        print_call(formula, line, text);
        break;
    }
}

static void print_check(const Line *line, Text *text) {
    int value = line->arguments[0];
    if (line->kind == STEP_CHECK) {
        text_print(text, "        if (!s%d)", line->arguments[1]);
    } else if (line->counts_back) {
        text_print(text, "        if (s%d < -i64(u.w%d) || s%d >= i64(u.w%d))", value, line->word,
                   value, line->word);
    } else {
        text_print(text, "        if (s%d < 0 || s%d >= i64(u.w%d))", value, value, line->word);
    }
    text_print(text, " atomicMax((u32 *)buffers[1], u32(u.w%d));\n", line->error_word);
}

static void print_formula(const Form *form, const Formula *formula, Text *text) {
    int last = formula->line_count - 1;
    const char *scalar = cuda_scalar(formula->lines[last].type);
    text_print(text, "\nINLINE Lanes<%s, %d> %s(u32 x, u32 y, u32 z", scalar, formula->lanes,
               formula->name);
    for (int at = 0; at < formula_results(formula); at++) {
        text_print(text, ", Lanes<%s, %d> result%d", cuda_scalar(formula->result), formula->lanes,
                   at);
    }
    text_print(text, ") const {\n");
    for (int at = 0; at < formula->access_count; at++) {
        text_print(text, "    auto a%d = %s%d(x, y, z);\n", at, formula->name, at);
    }
    text_print(text, "    Lanes<%s, %d> values;\n    EACH(lane, %d) {\n", scalar, formula->lanes,
               formula->lanes);
    for (int at = 0; at <= last; at++) {
        const Line *line = &formula->lines[at];
        if (line->error_word != NO_WORD) {
            print_check(line, text);
        }
        text_print(text,
                   "        %s s%d = ", line->kind == STEP_OFFSET ? "u32" : cuda_scalar(line->type),
                   at);
        text_print(text, formula_wraps(formula, at) ? "wrap<type_%s>(" : "", type_name(line->type));
        print_value(form, formula, line, text);
        text_print(text, formula_wraps(formula, at) ? ");\n" : ";\n");
    }
    text_print(text, "        values[lane] = s%d;\n    }\n    return values;\n}\n", last);
}

// ---- The whole

static Status print_codecs(const Form *form, Text *text) {
    uint32_t types = form_types(form);
    for (unsigned type = 0; types >> type; type++) {
        if (types >> type & 1) {
            TRY(codec_expand(text, codec_cu, (Type)type, cuda_scalar((Type)type)));
        }
    }
    return TENON_OK;
}

Status cuda_print(const Shader *shader, const bool *is_argument, Text *text) {
    const Form *form = &shader->form;
    text_print(text, "%s", library_cu);
    TRY(print_codecs(form, text));
    print_uniforms(shader, is_argument, text);
    text_print(text, "\nstruct Kernel {\nvoid *buffers[%d];\nUniforms u;\n", form->binding_count);
    for (int index = 0; index < form->access_count; index++) {
        TRY(print_access(&form->accesses[index], text));
    }
    for (int index = 0; index < form->formula_count; index++) {
        print_formula(form, &form->formulas[index], text);
    }
    text_print(text, "\n");
    TRY(template_expand(text, form->source, form->variables, form->variable_count));
    text_print(text, "};\n\nextern \"C\" __global__ void __launch_bounds__(THREADS)\n"
                     "run(const __grid_constant__ Kernel kernel) {\n"
                     "    kernel.run(blockIdx.x, threadIdx.x);\n}\n");
    return text->failed ? fail_memory() : TENON_OK;
}
