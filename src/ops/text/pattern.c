// Reads RE2's syntax.
#include "ops/text/pattern.h"

#include <string.h>

#include "ops/text/unicode.h"
#include "shared/utf8.h"

enum {
    LONGEST_PATTERN = 1 << 16,
    MOST_BYTES = 1 << 25, // of the tree
    DEEPEST_NESTING = 100,
    MOST_REPEATS = 1000, // as in RE2, and also of counts within counts
    LONGEST_COUNT = 9    // in digits; RE2 takes a longer one as plain text
};

typedef enum Flag { IGNORES_CASE = 1, MULTILINE = 2, DOT_TAKES_NEWLINE = 4, LAZY = 8 } Flag;

static const char FLAG_LETTERS[] = "imsU";

typedef struct Parser {
    const char *at;
    const char *end;
    Arena *arena;
    unsigned flags;
    int depth;
} Parser;

#define bad_pattern(...) fail(TENON_ERROR_MODEL, __VA_ARGS__)

// Passes over the text if it comes next.
static bool take_text(Parser *parser, const char *text) {
    bool is_next = strncmp(parser->at, text, strlen(text)) == 0;
    parser->at += is_next ? strlen(text) : 0;
    return is_next;
}

static uint32_t take_character(Parser *parser) {
    uint32_t code = 0;
    parser->at += utf8_decode(parser->at, &code);
    return code;
}

// Where the next byte stands in `choices`, or -1.
static int next_among(const Parser *parser, const char *choices) {
    const char *found = *parser->at ? strchr(choices, *parser->at) : NULL;
    return found ? (int)(found - choices) : -1;
}

// Takes all up to the closing text, and that too. False if there is none.
static bool take_until(Parser *parser, const char *closing, Piece *inside) {
    for (const char *at = parser->at; at < parser->end; at++) {
        if (strncmp(at, closing, strlen(closing)) == 0) {
            *inside = (Piece){parser->at, (size_t)(at - parser->at)};
            parser->at = at + strlen(closing);
            return true;
        }
    }
    return false;
}

// Returns how many digits it took. It stops once the value is beyond any code point or count.
static int take_digits(Parser *parser, uint32_t base, int most, uint32_t *value) {
    int count = 0;
    for (*value = 0; count < most; count++, parser->at++) {
        int digit = next_among(parser, "0123456789abcdefABCDEF");
        digit -= digit >= 16 ? 6 : 0;
        if (digit < 0 || (uint32_t)digit >= base) {
            break;
        }
        *value = *value > LAST_CODE_POINT ? *value : (*value * base) + (uint32_t)digit;
    }
    return count;
}

static Status add_part(Parser *parser, Term *whole, Term part) {
    return LIST_PUSH(parser->arena, &whole->parts, part) ? TENON_OK : fail_memory();
}

static Status check_size(const Parser *parser) {
    return parser->arena->total > MOST_BYTES || parser->depth > DEEPEST_NESTING
               ? fail(TENON_ERROR_UNSUPPORTED, "it is too large, or nested too deeply")
               : TENON_OK;
}

// ---- Characters and their classes

static Status read_hex(Parser *parser, uint32_t *code) {
    bool is_valid = take_text(parser, "{") ? take_digits(parser, 16, LONGEST_PATTERN, code) > 0 &&
                                                 take_text(parser, "}")
                                           : take_digits(parser, 16, 2, code) == 2;
    return is_valid && *code <= LAST_CODE_POINT
               ? TENON_OK
               : bad_pattern("\\x needs two hexadecimal digits, or a code point in braces");
}

// One character, which may be escaped.
static Status read_character(Parser *parser, uint32_t *code) {
    bool is_escaped = take_text(parser, "\\");
    if (parser->at == parser->end) {
        return bad_pattern("it ends too early");
    }
    const char *start = parser->at;
    int control = next_among(parser, "aftnrv");
    if (is_escaped && next_among(parser, "01234567") >= 0) {
        return take_digits(parser, 8, 3, code) > 1 || *code == 0
                   ? TENON_OK
                   : bad_pattern("RE2's syntax has no back references such as \\%c", *start);
    }
    if (is_escaped && take_text(parser, "x")) {
        return read_hex(parser, code);
    }
    *code = take_character(parser);
    if (is_escaped && control >= 0) {
        *code = (uint8_t)"\a\f\t\n\r\v"[control];
    } else if (is_escaped && (*code > INT8_MAX || (is_word_character(*code) && *code != '_'))) {
        return bad_pattern("\\%.*s means nothing here", (int)(parser->at - start), start);
    }
    return TENON_OK;
}

static bool take_caret(Piece *name) {
    bool has_caret = name->size > 0 && name->text[0] == '^';
    *name = piece_between(*name, has_caret, name->size);
    return has_caret;
}

// What follows \p or \P.
static Status read_category(Parser *parser, CharSet *set, bool *is_negated) {
    Piece name = {parser->at, 0};
    if (take_text(parser, "{")) {
        TRY(take_until(parser, "}", &name) ? TENON_OK : bad_pattern("\\p{ lacks its }"));
    } else if (parser->at < parser->end) {
        take_character(parser);
        name.size = (size_t)(parser->at - name.text);
    }
    *is_negated ^= take_caret(&name);
    return char_set_add_category(parser->arena, set, name);
}

// Adds a class such as \d, \pL or, within brackets, [:alpha:]. It takes nothing if none comes next.
static Status read_named_class(Parser *parser, bool is_in_brackets, CharSet *set) {
    Parser ahead = *parser;
    CharSet named = {0};
    Piece name;
    int letter = take_text(&ahead, "\\") ? next_among(&ahead, "dDsSwWpP") : -1;
    bool is_negated = letter % 2 == 1;
    if (letter >= 0) {
        ahead.at++;
        name = (Piece){&"dswp"[letter / 2], 1};
        TRY(*name.text == 'p' ? read_category(&ahead, &named, &is_negated)
                              : char_set_add_ascii(parser->arena, &named, name, true));
    } else if (is_in_brackets && ahead.at == parser->at && take_text(&ahead, "[:") &&
               take_until(&ahead, ":]", &name)) {
        is_negated = take_caret(&name);
        TRY(char_set_add_ascii(parser->arena, &named, name, false));
    } else {
        return TENON_OK;
    }
    parser->at = ahead.at;
    TRY(char_set_finish(parser->arena, &named, parser->flags & IGNORES_CASE, is_negated));
    for (int at = 0; at < named.count; at++) {
        TRY(char_set_add(parser->arena, set, named.items[at].first, named.items[at].end));
    }
    return check_size(parser);
}

// Adds a named class or a character, or within brackets also a range.
static Status read_member(Parser *parser, bool is_in_brackets, CharSet *set) {
    const char *start = parser->at;
    TRY(read_named_class(parser, is_in_brackets, set));
    if (parser->at != start) {
        return TENON_OK;
    }
    uint32_t first = 0;
    TRY(read_character(parser, &first));
    uint32_t last = first;
    if (is_in_brackets && parser->at[0] == '-' && parser->at[1] != ']') {
        parser->at++;
        TRY(read_character(parser, &last));
    }
    return first <= last
               ? char_set_add(parser->arena, set, first, last + 1)
               : bad_pattern("the range %.*s runs backwards", (int)(parser->at - start), start);
}

static Status add_characters(Parser *parser, Term *sequence, CharSet set, bool is_negated) {
    TRY(char_set_finish(parser->arena, &set, parser->flags & IGNORES_CASE, is_negated));
    TRY(add_part(parser, sequence, (Term){.kind = TERM_CHARACTER, .set = set}));
    return check_size(parser);
}

static Status read_brackets(Parser *parser, Term *sequence) {
    bool is_negated = take_text(parser, "^");
    CharSet set = {0};
    do {
        TRY(parser->at < parser->end ? read_member(parser, true, &set)
                                     : bad_pattern("a [ lacks its ]"));
    } while (!take_text(parser, "]"));
    return add_characters(parser, sequence, set, is_negated);
}

static Status read_quotation(Parser *parser, Term *sequence) {
    while (parser->at < parser->end && !take_text(parser, "\\E")) {
        CharSet set = {0};
        uint32_t code = take_character(parser);
        TRY(char_set_add(parser->arena, &set, code, code + 1));
        TRY(add_characters(parser, sequence, set, false));
    }
    return TENON_OK;
}

// ---- Assertions

typedef enum Assertion { START, END, TEXT_START, TEXT_END, BOUNDARY, NO_BOUNDARY } Assertion;

static const char *const ASSERTIONS[] = {"^", "$", "\\A", "\\z", "\\b", "\\B"};

static bool holds(Assertion assertion, bool is_multiline, Side before, Side after) {
    if (assertion >= BOUNDARY) {
        return ((before == SIDE_WORD) != (after == SIDE_WORD)) == (assertion == BOUNDARY);
    }
    Side side = assertion == START || assertion == TEXT_START ? before : after;
    return side == SIDE_EDGE || (side == SIDE_NEWLINE && is_multiline && assertion <= END);
}

static Status add_assertion(Parser *parser, Term *sequence, Assertion assertion) {
    Term gap = {.kind = TERM_GAP};
    for (uint32_t context = 0; context < CONTEXTS; context++) {
        if (holds(assertion, parser->flags & MULTILINE, context / SIDES, context % SIDES)) {
            TRY(char_set_add(parser->arena, &gap.set, context, context + 1));
        }
    }
    TRY(char_set_finish(parser->arena, &gap.set, false, false));
    return add_part(parser, sequence, gap);
}

// ---- Groups

static Status read_choice(Parser *parser, Term *choice);

// What follows "(?", up to the colon or the parenthesis.
static Status read_flags(Parser *parser) {
    bool clears = false;
    while (next_among(parser, ":)") < 0 || parser->at[-1] == '-') {
        int flag = next_among(parser, FLAG_LETTERS);
        if (flag < 0 && (clears || *parser->at != '-')) {
            return bad_pattern("(? must be followed by flags or a name; RE2's syntax has no "
                               "look-ahead, look-behind or comments");
        }
        unsigned bit = flag < 0 ? 0 : 1U << (unsigned)flag;
        clears |= flag < 0;
        parser->flags = clears ? parser->flags & ~bit : parser->flags | bit;
        parser->at++;
    }
    return TENON_OK;
}

static Status read_group_name(Parser *parser) {
    const char *start = parser->at;
    while ((uint8_t)*parser->at > INT8_MAX || is_word_character((uint8_t)*parser->at)) {
        parser->at++;
    }
    return parser->at > start && take_text(parser, ">")
               ? TENON_OK
               : bad_pattern("a group's name must be a word; RE2's syntax has no look-behind");
}

static Status read_group(Parser *parser, Term *sequence) {
    unsigned outer_flags = parser->flags;
    if (take_text(parser, "?P<") || take_text(parser, "?<")) {
        TRY(read_group_name(parser));
    } else if (take_text(parser, "?")) {
        TRY(read_flags(parser));
        if (*parser->at++ == ')') {
            return TENON_OK; // the flags last until the end of the group around them
        }
    }
    Term group;
    parser->depth++;
    TRY(check_size(parser));
    TRY(read_choice(parser, &group));
    parser->depth--;
    parser->flags = outer_flags;
    return take_text(parser, ")") ? add_part(parser, sequence, group)
                                  : bad_pattern("a ( lacks its )");
}

// Adds its terms, of which \Q and (?i) may have any number or none.
static Status read_atom(Parser *parser, Term *sequence) {
    for (int assertion = 0; assertion < COUNT_OF(ASSERTIONS); assertion++) {
        if (take_text(parser, ASSERTIONS[assertion])) {
            return add_assertion(parser, sequence, (Assertion)assertion);
        }
    }
    if (take_text(parser, "(")) {
        return read_group(parser, sequence);
    }
    if (take_text(parser, "[")) {
        return read_brackets(parser, sequence);
    }
    if (take_text(parser, "\\Q")) {
        return read_quotation(parser, sequence);
    }
    if (take_text(parser, "\\C")) {
        return fail(TENON_ERROR_UNSUPPORTED, "\\C, which matches a single byte, is not supported");
    }
    CharSet set = {0};
    bool is_dot = take_text(parser, ".");
    if (!is_dot) {
        TRY(read_member(parser, false, &set));
    } else if (!(parser->flags & DOT_TAKES_NEWLINE)) {
        TRY(char_set_add(parser->arena, &set, '\n', '\n' + 1));
    }
    return add_characters(parser, sequence, set, is_dot);
}

// ---- Repeats

static bool take_count(Parser *parser, int *count) {
    bool starts_with_zero = *parser->at == '0';
    uint32_t value = 0;
    int digits = take_digits(parser, 10, LONGEST_COUNT, &value);
    *count = (int)value;
    return digits == 1 || (digits > 1 && !starts_with_zero);
}

// {n}, {n,} or {n,m}.
static bool take_counts(Parser *parser, Term *repeat) {
    if (!take_text(parser, "{") || !take_count(parser, &repeat->least)) {
        return false;
    }
    if (take_text(parser, "}")) {
        repeat->most = repeat->least;
        return true;
    }
    return take_text(parser, ",}") ||
           (take_text(parser, ",") && take_count(parser, &repeat->most) && take_text(parser, "}"));
}

// A brace that begins no counts is plain text.
static bool take_repeat(Parser *parser, Term *repeat) {
    Parser ahead = *parser;
    int sign = next_among(parser, "*+?");
    *repeat = (Term){.kind = TERM_REPEAT, .least = sign == 1, .most = sign == 2 ? 1 : UNBOUNDED};
    if (sign >= 0) {
        ahead.at++;
    } else if (!take_counts(&ahead, repeat)) {
        return false;
    }
    take_text(&ahead, "?");
    parser->at = ahead.at;
    return true;
}

// Makes the last term of the sequence a part of `repeat`. Flags between two repeats let them nest.
static Status add_repeat(Parser *parser, Term *sequence, Term repeat) {
    int count = repeat.most == UNBOUNDED ? repeat.least : repeat.most;
    if (sequence->parts.count == 0) {
        return bad_pattern("there is nothing to repeat");
    }
    if (count < repeat.least) {
        return bad_pattern("the count {%d,%d} runs backwards", repeat.least, repeat.most);
    }
    Term *last = &sequence->parts.items[sequence->parts.count - 1];
    TRY(add_part(parser, &repeat, *last));
    *last = repeat;
    return TENON_OK;
}

static Status read_sequence(Parser *parser, Term *sequence) {
    *sequence = (Term){.kind = TERM_SEQUENCE};
    bool follows_repeat = false;
    while (parser->at < parser->end && next_among(parser, "|)") < 0) {
        Term repeat;
        bool is_repeat = take_repeat(parser, &repeat);
        if (is_repeat && follows_repeat) {
            return bad_pattern("a repeat follows a repeat; RE2's syntax has no possessive ones");
        }
        TRY(is_repeat ? add_repeat(parser, sequence, repeat) : read_atom(parser, sequence));
        follows_repeat = is_repeat;
    }
    return TENON_OK;
}

static Status read_choice(Parser *parser, Term *choice) {
    *choice = (Term){.kind = TERM_CHOICE};
    do {
        Term sequence;
        TRY(read_sequence(parser, &sequence));
        TRY(add_part(parser, choice, sequence));
    } while (take_text(parser, "|"));
    return TENON_OK;
}

// `allowed` is how often the term may still be repeated. A group with a repeat has three levels.
static Status check_tree(const Term *term, int allowed, int depth) {
    int count = term->most == UNBOUNDED ? term->least : term->most;
    if (count > allowed) {
        return bad_pattern("it repeats something more than %d times", MOST_REPEATS);
    }
    if (depth > 3 * (DEEPEST_NESTING + 1)) {
        return fail(TENON_ERROR_UNSUPPORTED, "it is nested too deeply");
    }
    for (int at = 0; at < term->parts.count; at++) {
        TRY(check_tree(&term->parts.items[at], count ? allowed / count : allowed, depth + 1));
    }
    return TENON_OK;
}

Status pattern_parse(Piece pattern, Arena *arena, Term *tree) {
    Parser parser = {pattern.text, pattern.text + pattern.size, arena, 0, 0};
    if (pattern.size > LONGEST_PATTERN) {
        return fail(TENON_ERROR_UNSUPPORTED, "it is longer than %d bytes", LONGEST_PATTERN);
    }
    if (valid_prefix(pattern) < pattern.size) {
        return bad_pattern("it is not valid UTF-8");
    }
    TRY(read_choice(&parser, tree));
    return parser.at < parser.end ? bad_pattern("a ) lacks its (")
                                  : check_tree(tree, MOST_REPEATS, 0);
}
