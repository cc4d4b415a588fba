// Prints a shader's form as WGSL: its uniforms, accesses and formulas, and then its template.
#include "gpu/codegen/wgsl.h"

#include <inttypes.h>
#include <stdio.h>

extern const char access_wgsl[];
extern const char entry_wgsl[];

static const struct {
    const char *prefix;
    const char *scalar;
    const char *quad;
} classes[CLASS_COUNT] = {[CLASS_F32] = {"f32", "f32", "vec4f"},
                          [CLASS_I32] = {"i32", "i32", "vec4i"},
                          [CLASS_U32] = {"u32", "u32", "vec4u"},
                          [CLASS_F64] = {"f64", "vec2u", "array<vec2u, 4>"},
                          [CLASS_I64] = {"i64", "vec2u", "array<vec2u, 4>"},
                          [CLASS_U64] = {"u64", "vec2u", "array<vec2u, 4>"}};

const char *wgsl_class(Type type) {
    return classes[type_class(type)].prefix;
}

const char *wgsl_scalar(Type type) {
    return classes[type_class(type)].scalar;
}

static const char *lanes_type(Type type, int lanes) {
    return lanes == 1 ? wgsl_scalar(type) : classes[type_class(type)].quad;
}

static void print_uniforms(const Form *form, Text *text) {
    text_print(text, "struct Uniforms {\n");
    const NamedWord *named = form->named;
    for (int word = 0; word < form->word_count; word++) {
        if (named < form->named + form->named_count && named->word == word) {
            text_print(text, "    %s: %s,\n", named->name, named->is_real ? "f32" : "u32");
            named++;
        } else {
            text_print(text, "    w%d: u32,\n", word);
        }
    }
    text_print(text, "}\n@group(0) @binding(0) var<uniform> u: Uniforms;\n\n");
    for (int index = 0; index < form->variable_count; index++) {
        const Variable *variable = &form->variables[index];
        if (!variable->text) {
            text_print(text, "const %s = %" PRId64 "u;\n", variable->name, variable->value);
        }
    }
}

// ---- Accesses

static void print_address(const Access *access, const char *name, Text *text) {
    text_print(text, "\nfn %s_at(x: u32, y: u32, z: u32) -> u32 {\n    return ", name);
    access_print_address(access, text);
    text_print(text, ";\n}\n");
}

static Status print_access(const Access *access, Text *text) {
    AccessName name = access_name(access);
    const Variable variables[] = {{"NAME", 0, name.text},
                                  {"TYPE", 0, type_name(access->type)},
                                  {"SCALAR", 0, wgsl_scalar(access->type)},
                                  {"VALUE", 0, lanes_type(access_gives(access), access->lanes)},
                                  {"BITS", type_bits(access->type), NULL},
                                  {"BINDING", access->binding + 1, NULL},
                                  {"LANES", access->lanes, NULL},
                                  {"IS_HALF", access->type == TENON_FLOAT16, NULL},
                                  {"IS_VECTOR", access->spread == SPREAD_VECTOR, NULL},
                                  {"IS_SAME", access->spread == SPREAD_SAME, NULL},
                                  {"HAS_BUFFER", access->role != ROLE_ADDRESS, NULL},
                                  {"IS_READ", access->role == ROLE_READ, NULL},
                                  {"IS_WRITTEN", access->role >= ROLE_WRITE, NULL},
                                  {"IS_UPDATED", access->role == ROLE_UPDATE, NULL}};
    print_address(access, name.text, text);
    return template_expand(text, access_wgsl, variables, COUNT_OF(variables));
}

// ---- Formulas

static void print_call(const Formula *formula, const Line *line, Text *text) {
    const int *arguments = line->arguments;
    Type from = formula->lines[arguments[0]].type;
    MapFunction function = line->function;
    if (function == MAP_WHERE) {
        text_print(text, "select(s%d, s%d, s%d != 0)", arguments[2], arguments[1], arguments[0]);
    } else if (function == MAP_BITCAST) {
        text_print(text, "%s_decode(%s_encode(s%d))", type_name(line->type), type_name(from),
                   arguments[0]);
    } else if (function == MAP_CAST && line->type == TENON_BOOL) {
        text_print(text, "%s_to_bool(s%d)", wgsl_class(from), arguments[0]);
    } else if (function == MAP_CAST && type_class(from) == type_class(line->type)) {
        text_print(text, "s%d", arguments[0]);
    } else if (function == MAP_CAST) {
        text_print(text, "%s_to_%s(s%d)", wgsl_class(from), wgsl_class(line->type), arguments[0]);
    } else if (function == MAP_NOT && from == TENON_BOOL) {
        text_print(text, "1 - s%d", arguments[0]);
    } else {
        text_print(text, "%s_%s(s%d", wgsl_class(from), map_info(function)->name, arguments[0]);
        for (int at = 1; at < map_info(function)->inputs; at++) {
            text_print(text, ", s%d", arguments[at]);
        }
        text_print(text, ")");
    }
}

static void print_value(const Formula *formula, const Line *line, Text *text) {
    switch (line->kind) {
    case STEP_LOAD:
        text_print(text, "a%d", line->access);
        break;
    case STEP_IOTA:
        text_print(text, "bitcast<i32>(a%d)", line->access);
        break;
    case STEP_IMMEDIATE:
        if (type_bits(line->type) > 32) {
            text_print(text, "vec2u(u.w%d, u.w%d)", line->word, line->word + 1);
        } else {
            text_print(text, "bitcast<%s>(u.w%d)", wgsl_scalar(line->type), line->word);
        }
        break;
    case STEP_RESULT:
        text_print(text, "result%d", line->access);
        break;
    case STEP_OFFSET:
        text_print(text, "%s_position(s%d, u.w%d, %s) * u.w%d",
                   wgsl_class(formula->lines[line->arguments[0]].type), line->arguments[0],
                   line->word, line->counts_back ? "true" : "false", line->word + 1);
        if (line->arguments[1] != NO_STEP) {
            text_print(text, " + s%d", line->arguments[1]);
        }
        break;
    case STEP_TAKE:
        text_print(text, "%s%d_load(a%d + s%d)", formula->name, line->access, line->access,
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

static void print_check(const Formula *formula, const Line *line, Text *text) {
    if (line->kind == STEP_CHECK) {
        text_print(text, "    if s%d == 0", line->arguments[1]);
    } else {
        text_print(text, "    if !%s_is_inside(s%d, u.w%d, %s)",
                   wgsl_class(formula->lines[line->arguments[0]].type), line->arguments[0],
                   line->word, line->counts_back ? "true" : "false");
    }
    text_print(text, " {\n        atomicMax(&error_word, u.w%d);\n    }\n", line->error_word);
}

// The function of one lane's loaded values.
static void print_lane(const Form *form, const Formula *formula, Text *text) {
    text_print(text, "\nfn %s_lane(", formula->name);
    for (int at = 0; at < formula->access_count; at++) {
        Type type = access_gives(&form->accesses[formula->first_access + at]);
        text_print(text, "a%d: %s, ", at, wgsl_scalar(type));
    }
    for (int at = 0; at < formula_results(formula); at++) {
        text_print(text, "result%d: %s, ", at, wgsl_scalar(formula->result));
    }
    int last = formula->line_count - 1;
    text_print(text, ") -> %s {\n", wgsl_scalar(formula->lines[last].type));
    for (int at = 0; at <= last; at++) {
        const Line *line = &formula->lines[at];
        bool is_wrapped = formula_wraps(formula, at);
        if (line->error_word != NO_WORD) {
            print_check(formula, line, text);
        }
        text_print(text, is_wrapped ? "    let s%d = %s_wrap(" : "    let s%d = ", at,
                   type_name(line->type));
        print_value(formula, line, text);
        text_print(text, is_wrapped ? ");\n" : ";\n");
    }
    text_print(text, "    return s%d;\n}\n", last);
}

static void print_formula(const Form *form, const Formula *formula, Text *text) {
    print_lane(form, formula, text);
    const char *value = lanes_type(formula->lines[formula->line_count - 1].type, formula->lanes);
    text_print(text, "\nfn %s(x: u32, y: u32, z: u32", formula->name);
    for (int at = 0; at < formula_results(formula); at++) {
        text_print(text, ", result%d: %s", at, lanes_type(formula->result, formula->lanes));
    }
    text_print(text, ") -> %s {\n", value);
    for (int at = 0; at < formula->access_count; at++) {
        text_print(text, "    let a%d = %s%d(x, y, z);\n", at, formula->name, at);
    }
    text_print(text, "    return %s(", value);
    for (int lane = 0; lane < formula->lanes; lane++) {
        char index[16] = "";
        if (formula->lanes > 1) {
            snprintf(index, sizeof index, "[%d]", lane);
        }
        text_print(text, "\n        %s_lane(", formula->name);
        for (int at = 0; at < formula->access_count; at++) {
            text_print(text, "a%d%s, ", at, index);
        }
        for (int at = 0; at < formula_results(formula); at++) {
            text_print(text, "result%d%s, ", at, index);
        }
        text_print(text, "),");
    }
    text_print(text, ");\n}\n");
}

Status wgsl_print(const Form *form, Text *text) {
    print_uniforms(form, text);
    if (form->has_checks) {
        text_print(text,
                   "@group(0) @binding(2) var<storage, read_write> error_word: atomic<u32>;\n");
    }
    for (int index = 0; index < form->access_count; index++) {
        TRY(print_access(&form->accesses[index], text));
    }
    for (int index = 0; index < form->formula_count; index++) {
        print_formula(form, &form->formulas[index], text);
    }
    text_print(text, "\n");
    TRY(template_expand(text, form->source, form->variables, form->variable_count));
    TRY(template_expand(text, entry_wgsl, &(Variable){"GRID_WIDTH", GRID_WIDTH, NULL}, 1));
    return wgsl_link(text, form_types(form));
}
