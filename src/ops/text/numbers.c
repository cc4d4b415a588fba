// Numbers to text and back. The C library does the rounding, but never sees a decimal point on the
// way in, and whatever it writes for one is replaced.
#include "ops/text/numbers.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    KEPT_DIGITS = 800, // a double's rounding depends on at most 768, and on whether more follow
    NUMBER_BYTES = KEPT_DIGITS + 32
};

static const int64_t LARGEST_EXPONENT = (int64_t)1 << 50; // more than a string has digits

static size_t with_decimal_point(char *text) {
    size_t whole = strspn(text, "-+0123456789efina");
    if (text[whole]) {
        const char *fraction = text + whole + strcspn(text + whole, "0123456789");
        memmove(text + whole + 1, fraction, strlen(fraction) + 1);
        text[whole] = '.';
    }
    return strlen(text);
}

Status write_number(StringTable *strings, Type type, Scalar value, Notation notation,
                    int32_t *number) {
    char text[DBL_MAX_10_EXP + 32];
    if (!type_is_float(type)) {
        (void)snprintf(text, sizeof text, type == TENON_UINT64 ? "%" PRIu64 : "%" PRId64,
                       value.integer);
    } else if (notation == EIGHT_DIGITS && !isfinite(value.real)) {
        const char *name = isnan(value.real) ? "NaN" : value.real < 0 ? "-INF" : "INF";
        return string_table_add(strings, name, strlen(name), number);
    } else {
        (void)snprintf(text, sizeof text, notation == EIGHT_DIGITS ? "%.8g" : "%f", value.real);
    }
    return string_table_add(strings, text, with_decimal_point(text), number);
}

static bool is_digit(char character, bool is_hex) {
    return character && strchr(is_hex ? "0123456789abcdefABCDEF" : "0123456789", character);
}

// `word` is in lower case.
static bool starts_with(const char *text, const char *word) {
    while (*word && (*text == *word || (*word >= 'a' && *text == *word - 'a' + 'A'))) {
        text++;
        word++;
    }
    return !*word;
}

static bool starts_mantissa(const char *text, bool is_hex) {
    return is_digit(text[*text == '.'], is_hex);
}

// Passes over a sign, and says whether it was a minus.
static bool read_sign(const char **text) {
    char first = **text;
    *text += first == '-' || first == '+';
    return first == '-';
}

// False if they overflow.
static bool read_digits(const char *text, uint64_t *value) {
    for (*value = 0; is_digit(*text, false); text++) {
        if (__builtin_mul_overflow(*value, 10U, value) ||
            __builtin_add_overflow(*value, (unsigned)(*text - '0'), value)) {
            return false;
        }
    }
    return true;
}

static int64_t read_exponent(const char *text) {
    bool is_negative = read_sign(&text);
    uint64_t size = 0;
    int64_t exponent = read_digits(text, &size) && size < (uint64_t)LARGEST_EXPONENT
                           ? (int64_t)size
                           : LARGEST_EXPONENT;
    return is_negative ? -exponent : exponent;
}

// Spells "12.5e3" as "0125e2" for strtod.
static double read_magnitude(const char *text, bool is_hex) {
    char plain[NUMBER_BYTES] = "0x";
    char *digits = plain + (is_hex ? 2 : 1);
    int count = 0;
    int64_t shift = 0; // in digits
    bool is_fraction = false;
    bool has_more = false;
    for (; is_digit(*text, is_hex) || (*text == '.' && !is_fraction); text++) {
        if (*text == '.') {
            is_fraction = true;
        } else if (count == KEPT_DIGITS) {
            has_more |= *text != '0';
            shift += !is_fraction;
        } else {
            digits[count] = *text;
            count += count > 0 || *text != '0';
            shift -= is_fraction;
        }
    }
    const char *letter = is_hex ? "p" : "e";
    int64_t exponent = starts_with(text, letter) ? read_exponent(text + 1) : 0;
    (void)snprintf(digits + count, sizeof plain - 2 - (size_t)count, "%d%s%" PRId64, has_more,
                   letter, exponent + ((shift - 1) * (is_hex ? 4 : 1)));
    return strtod(plain, NULL);
}

// These two return what is wrong with the text, or NULL.
static const char *read_real(const char *text, bool is_negative, double *value) {
    bool is_hex = starts_with(text, "0x") && starts_mantissa(text + 2, true);
    bool has_digits = starts_mantissa(text, false);
    if (!has_digits && !starts_with(text, "inf") && !starts_with(text, "nan")) {
        return "is not a number";
    }
    *value = has_digits                 ? read_magnitude(text + (is_hex ? 2 : 0), is_hex)
             : starts_with(text, "inf") ? INFINITY
                                        : NAN;
    *value = is_negative ? -*value : *value;
    return has_digits && isinf(*value) ? "is out of range" : NULL;
}

static const char *read_integer(const char *text, bool is_negative, Type type, int64_t *value) {
    uint64_t size = 0;
    if (!is_digit(*text, false)) {
        return "is not an integer";
    }
    bool fits = read_digits(text, &size) &&
                (!type_info(type)->is_signed || size <= (uint64_t)INT64_MAX + is_negative);
    *value = type == TENON_BOOL ? size != 0 : (int64_t)(is_negative ? 0 - size : size);
    return fits ? NULL : "is out of range";
}

Status read_number(Piece text, Type type, Scalar *value) {
    const char *start = text.text + strspn(text.text, " \t\n\v\f\r");
    bool is_negative = read_sign(&start);
    const char *fault = type_is_float(type)
                            ? read_real(start, is_negative, &value->real)
                            : read_integer(start, is_negative, type, &value->integer);
    if (!fault) {
        return TENON_OK;
    }
    Piece shown = shown_part(text);
    return fail(TENON_ERROR_ARGUMENT, "the string \"%.*s%s\" %s, so it cannot become %s",
                (int)shown.size, shown.text, shown.size < text.size ? "..." : "", fault,
                type_name(type));
}
