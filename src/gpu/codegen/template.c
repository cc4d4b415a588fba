// Expands the templates that kernels are written in.
#include "gpu/codegen/template.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

// The counter of a loop, inside those of the loops around it.
typedef struct Counter {
    const char *name;
    size_t length;
    int64_t value;
    const struct Counter *outer;
} Counter;

typedef struct Expander {
    Text *text;
    const char *at;
    const Variable *variables;
    int variable_count;
    const Counter *counter;
    const char *fault; // where the first one is
} Expander;

static void note_fault(Expander *expander) {
    expander->fault = expander->fault ? expander->fault : expander->at;
}

static bool accept(Expander *expander, const char *token) {
    const char *start = expander->at + strspn(expander->at, " ");
    size_t length = strlen(token);
    if (strncmp(start, token, length) != 0) {
        return false;
    }
    expander->at = start + length;
    return true;
}

static size_t name_length(const char *name) {
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || name[length] == '_') {
        length++;
    }
    return length;
}

// The variable whose name comes next, or one with a null name.
static Variable look_up(const Expander *expander) {
    size_t length = name_length(expander->at);
    for (const Counter *counter = expander->counter; counter; counter = counter->outer) {
        if (counter->length == length && memcmp(counter->name, expander->at, length) == 0) {
            return (Variable){counter->name, counter->value, NULL};
        }
    }
    for (int index = 0; index < expander->variable_count; index++) {
        const char *name = expander->variables[index].name;
        if (strncmp(name, expander->at, length) == 0 && name[length] == '\0') {
            return expander->variables[index];
        }
    }
    return (Variable){0};
}

// ---- Expressions

// X(NAME, token, precedence, result); a token comes before any that it starts with.
#define OPERATIONS(X)                                                                              \
    X(OR, "||", 1, a || b)                                                                         \
    X(AND, "&&", 2, (a && b))                                                                      \
    X(EQUAL, "==", 3, a == b)                                                                      \
    X(UNEQUAL, "!=", 3, a != b)                                                                    \
    X(AT_MOST, "<=", 4, a <= b)                                                                    \
    X(AT_LEAST, ">=", 4, a >= b)                                                                   \
    X(LESS, "<", 4, a < b)                                                                         \
    X(MORE, ">", 4, a > b)                                                                         \
    X(PLUS, "+", 5, a + b)                                                                         \
    X(MINUS, "-", 5, a - b)                                                                        \
    X(TIMES, "*", 6, (a * b))                                                                      \
    X(OVER, "/", 6, b ? a / b : 0)                                                                 \
    X(REST, "%", 6, b ? a % b : 0)

enum { TIGHTEST = 7 };

static int64_t read_expression(Expander *expander, int least);

static int64_t read_operand(Expander *expander) {
    if (accept(expander, "!")) {
        return !read_expression(expander, TIGHTEST);
    }
    if (accept(expander, "(")) {
        int64_t value = read_expression(expander, 0);
        if (!accept(expander, ")")) {
            note_fault(expander);
        }
        return value;
    }
    expander->at += strspn(expander->at, " ");
    Variable variable = look_up(expander);
    if (isdigit((unsigned char)*expander->at)) {
        variable.value = strtoll(expander->at, NULL, 10);
    } else if (!variable.name) {
        note_fault(expander);
    }
    expander->at += name_length(expander->at);
    return variable.value;
}

// Takes the operations whose precedence is above `least`.
static int64_t read_expression(Expander *expander, int least) {
    int64_t a = read_operand(expander);
    for (;;) {
#define X(NAME, token, precedence, result)                                                         \
    if ((precedence) > least && accept(expander, token)) {                                         \
        int64_t b = read_expression(expander, precedence);                                         \
        a = (result);                                                                              \
        continue;                                                                                  \
    }
        OPERATIONS(X)
#undef X
        return a;
    }
}

// ---- Lines

static void skip_line(Expander *expander) {
    expander->at += strcspn(expander->at, "\n");
    expander->at += *expander->at == '\n';
}

static void expand_line(Expander *expander) {
    for (;;) {
        size_t length = strcspn(expander->at, "$\n");
        bool is_last = expander->at[length] != '$';
        length += expander->at[length] == '\n';
        text_append(expander->text, expander->at, length);
        expander->at += length;
        if (is_last) {
            return;
        }
        bool is_open = accept(expander, "${");
        const char *text = look_up(expander).text;
        int64_t value = read_expression(expander, 0);
        if (!is_open || !accept(expander, "}")) {
            note_fault(expander);
            return;
        }
        if (text) {
            text_append(expander->text, text, strlen(text));
        } else {
            text_print(expander->text, "%" PRId64, value);
        }
    }
}

typedef enum Ending { ENDING_SOURCE, ENDING_END, ENDING_ELSE, ENDING_ELIF } Ending;

static Ending expand_block(Expander *expander, bool is_live);

static void expand_choice(Expander *expander, bool is_live) {
    Ending ending = ENDING_ELIF;
    while (ending == ENDING_ELIF || ending == ENDING_ELSE) {
        bool is_chosen = is_live && (ending == ENDING_ELSE || read_expression(expander, 0));
        is_live = is_live && !is_chosen;
        ending = expand_block(expander, is_chosen);
    }
    if (ending != ENDING_END) {
        note_fault(expander);
    }
}

static void expand_loop(Expander *expander, bool is_live) {
    Counter counter = {expander->at, name_length(expander->at), 0, expander->counter};
    expander->at += counter.length;
    int64_t count = is_live ? read_expression(expander, 0) : 0;
    const char *start = expander->at;
    expander->counter = &counter;
    do {
        expander->at = start;
        if (expand_block(expander, count > 0) != ENDING_END) {
            note_fault(expander);
        }
    } while (++counter.value < count && !expander->fault);
    expander->counter = counter.outer;
}

static Ending expand_lines(Expander *expander, bool is_live) {
    while (*expander->at && !expander->fault) {
        if (accept(expander, "#if ")) {
            expand_choice(expander, is_live);
        } else if (accept(expander, "#for ")) {
            expand_loop(expander, is_live);
        } else if (accept(expander, "#elif ")) {
            return ENDING_ELIF;
        } else if (accept(expander, "#else")) {
            return ENDING_ELSE;
        } else if (accept(expander, "#end")) {
            return ENDING_END;
        } else if (is_live) {
            expand_line(expander);
            continue;
        }
        skip_line(expander);
    }
    return ENDING_SOURCE;
}

// From the line after a directive to the directive that ends its block.
static Ending expand_block(Expander *expander, bool is_live) {
    skip_line(expander);
    return expand_lines(expander, is_live);
}

Status template_expand(Text *text, const char *source, const Variable *variables, int count) {
    Expander expander = {text, source, variables, count, NULL, NULL};
    if (expand_lines(&expander, true) != ENDING_SOURCE) {
        note_fault(&expander);
    }
    if (expander.fault) {
        return fail(TENON_ERROR_UNSUPPORTED, "a kernel's template is faulty at \"%.*s\"",
                    (int)strcspn(expander.fault, "\n"), expander.fault);
    }
    return text->failed ? fail_memory() : TENON_OK;
}
