// Prints a shader's uniforms and accesses, and puts its source together.
#include "gpu/codegen/printer.h"

#include <stdio.h>

extern const char access_wgsl[];

static Status print_uniforms(const Printer *printer, const Shader *shader,
                             const bool *is_argument) {
    const KernelKey *key = printer->key;
    const NamedWord *named = key->named;
    text_print(printer->text, "struct Uniforms {\n");
    for (int word = 0; word < key->word_count; word++) {
        char numbered[16];
        snprintf(numbered, sizeof numbered, "w%d", word);
        bool is_named = named < key->named + key->named_count && named->word == word;
        const Variable variables[] = {{"NAME", 0, is_named ? named->name : numbered},
                                      {"TYPE", 0, is_named && named->is_real ? "f32" : "u32"},
                                      {"IS_CONSTANT", is_argument && !is_argument[word], NULL},
                                      {"VALUE", shader->words[word], NULL}};
        TRY(template_expand(printer->text, printer->language->uniform, variables,
                            COUNT_OF(variables)));
        named += is_named;
    }
    return TENON_OK;
}

static Status print_opening(const Printer *printer) {
    const KernelKey *key = printer->key;
    const Variable facts[] = {{"BINDINGS", key->binding_count, NULL},
                              {"HAS_CHECKS", key->has_checks, NULL}};
    TRY(template_expand(printer->text, printer->language->opening, facts, COUNT_OF(facts)));
    for (int index = 0; index < key->variable_count; index++) {
        const Variable *constant = &key->variables[index];
        const Variable variables[] = {{"NAME", 0, constant->name},
                                      {"VALUE", constant->value, NULL}};
        if (!constant->text) {
            TRY(template_expand(printer->text, printer->language->constant, variables,
                                COUNT_OF(variables)));
        }
    }
    return TENON_OK;
}

static void print_address(const Access *access, const char *name, Text *text) {
    static const char coordinate_names[COORDINATES] = {'x', 'y', 'z'};
    text_print(text, "\nfn %s_at(x: u32, y: u32, z: u32) -> u32 {\n    return u.w%d", name,
               access->offset);
    for (int at = 0; at < access->term_count; at++) {
        const Term *term = &access->terms[at];
        if (!term->moves) {
            continue;
        }
        text_print(text, " + %c", coordinate_names[term->coordinate]);
        for (int inner = 0; inner < at; inner++) {
            if (access->terms[inner].coordinate == term->coordinate) {
                text_print(text, " / u.w%d", access->terms[inner].size);
            }
        }
        if (term->size != NO_WORD) {
            text_print(text, " %% u.w%d", term->size);
        }
        if (term->stride != NO_WORD) {
            text_print(text, " * u.w%d", term->stride);
        }
    }
    if (access->slack_stride != NO_WORD) {
        text_print(text, " - run_slack() * u.w%d", access->slack_stride);
    }
    text_print(text, ";\n}\n");
}

static Status print_access(const Printer *printer, const Access *access) {
    const Language *language = printer->language;
    int bits = type_bits(access->type);
    char name[32];
    snprintf(name, sizeof name, access->number < 0 ? "%s" : "%s_%d", access->name, access->number);
    const Variable variables[] = {
        {"NAME", 0, name},
        {"TYPE", 0, type_name(access->type)},
        {"CODE", 0, language->classes[bits > 32 ? CLASS_U64 : CLASS_U32].scalar},
        {"SCALAR", 0, class_names(language, access->type)->scalar},
        {"VALUE", 0, lanes_type(printer, access_gives(access), access->lanes)},
        {"BITS", bits, NULL},
        {"BINDING", access->binding, NULL},
        {"SHARES_BINDING", access->shares_binding, NULL},
        {"LANES", access->lanes, NULL},
        {"IS_HALF", access->type == TENON_FLOAT16, NULL},
        {"HAS_F16", printer->key->directives != NULL, NULL},
        {"ROUNDS_NATIVELY", printer->key->rounds_natively, NULL},
        {"IS_WIDE", access->spread == SPREAD_WIDE, NULL},
        {"IS_VEC4", access->spread == SPREAD_VEC4 && bits >= language->narrowest_vec4, NULL},
        {"IS_SAME", access->spread == SPREAD_SAME, NULL},
        {"IS_READ", access->role == ROLE_READ, NULL},
        {"IS_WRITTEN", access->role >= ROLE_WRITE, NULL},
        {"IS_MODIFIED", access->role == ROLE_MODIFY, NULL},
        {"IS_UPDATED", access->role == ROLE_UPDATE, NULL}};
    print_address(access, name, printer->text);
    if (access->role != ROLE_ADDRESS) {
        TRY(template_expand(printer->text, language->buffer, variables, COUNT_OF(variables)));
    }
    return access->spread == SPREAD_WIDE
               ? TENON_OK
               : template_expand(printer->text, access_wgsl, variables, COUNT_OF(variables));
}

// Bit i is set if the kernel handles elements of type i.
static uint32_t find_types(const KernelKey *key) {
    uint32_t types = 0;
    for (int index = 0; index < key->access_count; index++) {
        types |= 1U << (unsigned)key->accesses[index].type;
    }
    for (int index = 0; index < key->expression_count; index++) {
        for (int at = 0; at < key->expressions[index].instruction_count; at++) {
            types |= 1U << (unsigned)key->expressions[index].instructions[at].type;
        }
    }
    return types;
}

static Status print_body(const Printer *printer, const Shader *shader, const bool *is_argument) {
    const KernelKey *key = printer->key;
    TRY(print_uniforms(printer, shader, is_argument));
    TRY(print_opening(printer));
    for (int index = 0; index < key->access_count; index++) {
        TRY(print_access(printer, &key->accesses[index]));
    }
    if (key->has_slack) {
        text_print(
            printer->text,
            "\nfn run_slack() -> u32 {\n    return u32(slack_load(slack_at(0, 0, 0)));\n}\n");
    }
    for (int index = 0; index < key->expression_count; index++) {
        print_fused_expression(printer, &key->expressions[index]);
    }
    text_print(printer->text, "\n");
    for (int index = 0; index < COUNT_OF(key->prefaces) && key->prefaces[index]; index++) {
        TRY(template_expand(printer->text, key->prefaces[index], key->variables,
                            key->variable_count));
    }
    TRY(template_expand(printer->text, key->source, key->variables, key->variable_count));
    TRY(print_called_functions(printer->language, find_types(key), printer->text));
    return template_expand(printer->text, printer->language->closing,
                           &(Variable){"HAS_SUBGROUPS", key->directives != NULL, NULL}, 1);
}

Status shader_print(const Language *language, const Shader *shader, const bool *is_argument,
                    Text *text) {
    Text portable = {0};
    Printer printer = {language, &shader->key, language->translate ? &portable : text};
    text_print(text, "%s", shader->key.directives ? shader->key.directives : language->prelude);
    Status status = print_body(&printer, shader, is_argument);
    if (status == TENON_OK && language->translate) {
        language->translate(text, text_string(&portable));
    }
    text_free(&portable);
    return status == TENON_OK && text->failed ? fail_memory() : status;
}
