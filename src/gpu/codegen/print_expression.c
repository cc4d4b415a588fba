// Prints a fused expression as portable functions: NAME_lane computes one lane from loaded
// values, and NAME loads all lanes and calls it for each. A side output has a function like
// NAME_lane of its own, and the compiler merges what they have in common.
#include "gpu/codegen/printer.h"

static const char *scalar_of(const Printer *printer, Type type) {
    return class_names(printer->language, type)->scalar;
}

// The prefix of the library's functions for an instruction's first argument.
static const char *prefix_of(const Printer *printer, const FusedExpression *fused,
                             const Instruction *instruction) {
    Type type = fused->instructions[instruction->arguments[0]].type;
    return class_names(printer->language, type)->prefix;
}

static void print_call(const Printer *printer, const FusedExpression *fused,
                       const Instruction *instruction) {
    static const char *const classes[CLASS_COUNT] = {[CLASS_F32] = "f32", [CLASS_F64] = "f64",
                                                     [CLASS_I32] = "i32", [CLASS_U32] = "u32",
                                                     [CLASS_I64] = "i64", [CLASS_U64] = "u64"};
    Text *text = printer->text;
    const int *arguments = instruction->arguments;
    const char *prefix = prefix_of(printer, fused, instruction);
    Type from = fused->instructions[arguments[0]].type;
    Type to = instruction->type;
    MapFunction function = instruction->function;
    if (function == MAP_WHERE) {
        text_print(text, "select(s%d, s%d, s%d != 0)", arguments[2], arguments[1], arguments[0]);
    } else if (function == MAP_BITCAST) {
        text_print(text, "%s_decode(%s_encode(s%d))", type_name(to), type_name(from), arguments[0]);
    } else if (function == MAP_CAST && to == TENON_BOOL) {
        text_print(text, "%s_to_bool(s%d)", prefix, arguments[0]);
    } else if (function == MAP_CAST && type_class(from) == type_class(to)) {
        text_print(text, "s%d", arguments[0]);
    } else if (function == MAP_CAST) {
        text_print(text, "%s_to_%s(s%d)", prefix, classes[type_class(to)], arguments[0]);
    } else if (function == MAP_NOT && from == TENON_BOOL) {
        text_print(text, "1 - s%d", arguments[0]);
    } else {
        text_print(text, "%s_%s(s%d", prefix, map_info(function)->name, arguments[0]);
        for (int at = 1; at < map_info(function)->inputs; at++) {
            text_print(text, ", s%d", arguments[at]);
        }
        text_print(text, ")");
    }
}

static void print_value(const Printer *printer, const FusedExpression *fused,
                        const Instruction *instruction) {
    Text *text = printer->text;
    const int *arguments = instruction->arguments;
    int word = instruction->word;
    switch (instruction->kind) {
    case STEP_LOAD:
        text_print(text, "a%d", instruction->access);
        break;
    case STEP_IOTA:
        text_print(text, "bitcast<i32>(a%d)", instruction->access);
        break;
    case STEP_IMMEDIATE:
        text_print(text,
                   type_bits(instruction->type) > 32 ? "bitcast<%s>(vec2u(u.w%d, u.w%d))"
                                                     : "bitcast<%s>(u.w%d)",
                   scalar_of(printer, instruction->type), word, word + 1);
        break;
    case STEP_RESULT:
        text_print(text, "result%d", instruction->access);
        break;
    case STEP_OFFSET:
        text_print(text, "%s_position(s%d, u.w%d, %s) * u.w%d",
                   prefix_of(printer, fused, instruction), arguments[0], word,
                   instruction->counts_back ? "true" : "false", word + 1);
        if (arguments[1] != NO_STEP) {
            text_print(text, " + s%d", arguments[1]);
        }
        break;
    case STEP_TAKE:
        text_print(text, "%s_%d_load(a%d + s%d)", fused->name, instruction->access,
                   instruction->access, arguments[0]);
        break;
    case STEP_CHECK:
    case STEP_STORE:
        text_print(text, "s%d", arguments[0]);
        break;
    case STEP_MAP:
        print_call(printer, fused, instruction);
        break;
    }
}

static void print_check(const Printer *printer, const FusedExpression *fused,
                        const Instruction *instruction) {
    Text *text = printer->text;
    if (instruction->kind == STEP_CHECK) {
        text_print(text, "    if (s%d == 0)", instruction->arguments[1]);
    } else {
        text_print(text, "    if (!%s_is_inside(s%d, u.w%d, %s))",
                   prefix_of(printer, fused, instruction), instruction->arguments[0],
                   instruction->word, instruction->counts_back ? "true" : "false");
    }
    text_print(text, " {\n        atomicMax(&error_word, u.w%d);\n    }\n",
               instruction->error_word);
}

// Whether the value must be brought into the range or precision of its narrow type.
static bool needs_wrapping(const Instruction *instruction) {
    StepKind kind = instruction->kind;
    if (type_bits(instruction->type) >= 32 || (kind != STEP_MAP && kind != STEP_RESULT)) {
        return false;
    }
    return !type_is_float(instruction->type) ||
           (kind == STEP_MAP && instruction->function == MAP_CAST);
}

// The loaded values and the anchors' results: as parameters if `lane` is negative, else as that
// lane's arguments.
static void print_operands(const Printer *printer, const FusedExpression *fused, int lane) {
    const char *separator = "";
    for (int at = 0; at < fused->access_count + fused->result_count; at++) {
        const Access *access =
            at < fused->access_count ? &printer->key->accesses[fused->first_access + at] : NULL;
        if (access && access->role == ROLE_WRITE) {
            continue;
        }
        text_print(printer->text, access ? "%sa%d" : "%sresult%d", separator,
                   access ? at : at - fused->access_count);
        if (lane < 0) {
            text_print(printer->text, ": %s",
                       scalar_of(printer, access ? access_gives(access) : fused->result));
        } else if (fused->lanes > 1) {
            text_print(printer->text, "[%d]", lane);
        }
        separator = ", ";
    }
}

// The function for one lane of the instruction number `last`.
static void print_lane(const Printer *printer, const FusedExpression *fused, int last) {
    Text *text = printer->text;
    text_print(text, "\nfn %s_lane%d(", fused->name, last);
    print_operands(printer, fused, -1);
    text_print(text, ") -> %s {\n", scalar_of(printer, fused->instructions[last].type));
    for (int at = 0; at <= last; at++) {
        const Instruction *instruction = &fused->instructions[at];
        // A store wraps too, so an anchor's epilogue leaves its last value to the store.
        bool is_wrapped = needs_wrapping(instruction) && (at < last || !fused->result);
        if (instruction->error_word != NO_WORD) {
            print_check(printer, fused, instruction);
        }
        text_print(text, is_wrapped ? "    let s%d = %s_wrap(" : "    let s%d = ", at,
                   type_name(instruction->type));
        print_value(printer, fused, instruction);
        text_print(text, is_wrapped ? ");\n" : ";\n");
    }
    text_print(text, "    return s%d;\n}\n", last);
}

static void print_lanes(const Printer *printer, const FusedExpression *fused, int last) {
    text_print(printer->text, "%s(",
               lanes_type(printer, fused->instructions[last].type, fused->lanes));
    for (int lane = 0; lane < fused->lanes; lane++) {
        text_print(printer->text, "%s\n        %s_lane%d(", lane ? "," : "", fused->name, last);
        print_operands(printer, fused, lane);
        text_print(printer->text, ")");
    }
    text_print(printer->text, ")");
}

static void print_side_output(const Printer *printer, const FusedExpression *fused, int at) {
    const Instruction *store = &fused->instructions[at];
    text_print(printer->text, "    if (%s) {\n        %s_%d_store(x, y, z, ",
               store->word ? "x + y + z == 0" : "true", fused->name, store->access);
    print_lanes(printer, fused, at);
    text_print(printer->text, ");\n    }\n");
}

void print_fused_expression(const Printer *printer, const FusedExpression *fused) {
    Text *text = printer->text;
    int last = fused->instruction_count - 1;
    for (int at = 0; at <= last; at++) {
        if (at == last || fused->instructions[at].kind == STEP_STORE) {
            print_lane(printer, fused, at);
        }
    }
    text_print(text, "\nfn %s(x: u32, y: u32, z: u32", fused->name);
    for (int at = 0; at < fused->result_count; at++) {
        text_print(text, ", result%d: %s", at, lanes_type(printer, fused->result, fused->lanes));
    }
    text_print(text, ") -> %s {\n",
               lanes_type(printer, fused->instructions[last].type, fused->lanes));
    for (int at = 0; at < fused->access_count; at++) {
        if (printer->key->accesses[fused->first_access + at].role != ROLE_WRITE) {
            text_print(text, "    let a%d = %s_%d(x, y, z);\n", at, fused->name, at);
        }
    }
    for (int at = 0; at <= last; at++) {
        if (fused->instructions[at].kind == STEP_STORE) {
            print_side_output(printer, fused, at);
        }
    }
    text_print(text, "    return ");
    print_lanes(printer, fused, last);
    text_print(text, ";\n}\n");
}
