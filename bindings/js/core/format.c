// snprintf, in a fraction of the C library's size. It has the conversions c, s, d, i, u, x, X, p,
// f, e and g, with the flags -, 0 and +, and copies any other as it stands.
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    POINT = 310,                // a double has fewer digits before its point, even rounded up
    DIGIT_COUNT = POINT + 1074, // and no more than 1,074 after it
    MOST_PLACES = 64,           // a real's precision is cut to this
    LONGEST = POINT + MOST_PLACES + 8,
    MANTISSA_BITS = 53,
    MOST_SHIFT = 24
};

typedef struct Output {
    char *buffer;
    size_t size;
    size_t length; // counts what did not fit too
} Output;

typedef struct Conversion {
    bool is_left;
    char padding;
    char sign; // or 0
    int width;
    int precision; // negative if there is none
    size_t bytes;  // of an integer argument
    char letter;
} Conversion;

static void put(Output *output, const char *text, size_t length) {
    if (output->length < output->size) {
        size_t room = output->size - output->length;
        memcpy(output->buffer + output->length, text, length < room ? length : room);
    }
    output->length += length;
}

static void repeat(Output *output, char character, int count) {
    for (; count > 0; count--) {
        put(output, &character, 1);
    }
}

static void put_padded(Output *output, const Conversion *how, const char *text, size_t length) {
    int spare = how->width - (int)length - (how->sign != 0);
    bool has_zeros = how->padding == '0' && !how->is_left;
    repeat(output, ' ', how->is_left || has_zeros ? 0 : spare);
    repeat(output, how->sign, how->sign != 0);
    repeat(output, '0', has_zeros ? spare : 0);
    put(output, text, length);
    repeat(output, ' ', how->is_left ? spare : 0);
}

static void put_integer(Output *output, const Conversion *how, uint64_t value) {
    const char *digits = how->letter == 'X' ? "0123456789ABCDEF" : "0123456789abcdef";
    unsigned base = strchr("xXp", how->letter) ? 16 : 10;
    char text[24];
    size_t start = sizeof text;
    do {
        text[--start] = digits[value % base];
        value /= base;
    } while (value);
    put_padded(output, how, text + start, sizeof text - start);
}

// ---- Reals

// Sets zeroed digits to the exact decimal expansion of a magnitude.
static void expand(double magnitude, uint8_t *digits) {
    int power = 0;
    uint64_t mantissa = (uint64_t)ldexp(frexp(magnitude, &power), MANTISSA_BITS);
    for (int at = POINT - 1; mantissa; at--, mantissa /= 10) {
        digits[at] = mantissa % 10;
    }
    for (power -= MANTISSA_BITS; power > 0; power--) {
        for (int at = POINT - 1, carry = 0; at >= 0; at--, carry /= 10) {
            carry += digits[at] * 2;
            digits[at] = (uint8_t)(carry % 10);
        }
    }
    while (power < 0) {
        int shift = -power < MOST_SHIFT ? -power : MOST_SHIFT;
        for (int at = 0, rest = 0; at < DIGIT_COUNT; at++, rest &= (1 << shift) - 1) {
            rest = rest * 10 + digits[at];
            digits[at] = (uint8_t)(rest >> shift);
        }
        power += shift;
    }
}

// The first digit that is not 0, or else the units.
static int leading(const uint8_t *digits) {
    for (int at = 0; at < DIGIT_COUNT; at++) {
        if (digits[at]) {
            return at;
        }
    }
    return POINT - 1;
}

// To the nearest, and a tie to the even.
static void round_before(uint8_t *digits, int end) {
    bool has_more = false;
    for (int at = end + 1; at < DIGIT_COUNT; at++) {
        has_more |= digits[at] != 0;
    }
    int carry = digits[end] + (has_more || digits[end - 1] % 2) > 5;
    memset(digits + end, 0, (size_t)(DIGIT_COUNT - end));
    for (int at = end - 1; carry; at--, carry /= 10) {
        carry += digits[at];
        digits[at] = (uint8_t)(carry % 10);
    }
}

static void spell_real(Output *text, const Conversion *how, double magnitude) {
    uint8_t digits[DIGIT_COUNT] = {0};
    expand(magnitude, digits);
    int places = how->precision < 0 ? 6 : how->precision;
    places = (places < MOST_PLACES ? places : MOST_PLACES) - (how->letter == 'g' && places > 0);
    round_before(digits, (how->letter == 'f' ? POINT : leading(digits) + 1) + places);
    int first = leading(digits);
    int end = (how->letter == 'f' ? POINT : first + 1) + places;
    int exponent = POINT - 1 - first;
    bool has_exponent =
        how->letter == 'e' || (how->letter == 'g' && (exponent < -4 || exponent > places));
    int point = has_exponent ? first + 1 : POINT;
    while (how->letter == 'g' && end > point && !digits[end - 1]) {
        end--;
    }
    for (int at = first < point ? first : point - 1; at < end; at++) {
        repeat(text, '.', at == point);
        repeat(text, (char)('0' + digits[at]), 1);
    }
    if (has_exponent) {
        put(text, "e", 1);
        Conversion two = {
            .padding = '0', .sign = exponent < 0 ? '-' : '+', .width = 3, .letter = 'd'};
        put_integer(text, &two, (uint64_t)(exponent < 0 ? -exponent : exponent));
    }
}

static void put_real(Output *output, Conversion *how, double value) {
    char buffer[LONGEST];
    Output text = {buffer, sizeof buffer, 0};
    if (isfinite(value)) {
        spell_real(&text, how, fabs(value));
    } else {
        put(&text, isnan(value) ? "nan" : "inf", 3);
        how->padding = ' ';
    }
    how->sign = (char)(signbit(value) ? '-' : how->sign);
    put_padded(output, how, buffer, text.length);
}

// ---- The format

static int read_count(const char **format, va_list *arguments) {
    if (**format == '*') {
        ++*format;
        return va_arg(*arguments, int);
    }
    int count = 0;
    for (; **format >= '0' && **format <= '9'; ++*format) {
        count = count * 10 + (**format - '0');
    }
    return count;
}

// From after the percent sign to the conversion's letter.
static const char *read_conversion(const char *at, va_list *arguments, Conversion *how) {
    *how = (Conversion){.precision = -1, .bytes = sizeof(int)};
    for (; *at == '-' || *at == '0' || *at == '+'; at++) {
        how->is_left |= *at == '-';
        how->padding = (char)(*at == '0' ? '0' : how->padding);
        how->sign = (char)(*at == '+' ? '+' : how->sign);
    }
    how->width = read_count(&at, arguments);
    if (*at == '.') {
        at++;
        how->precision = read_count(&at, arguments);
    }
    for (; *at == 'l' || *at == 'z' || *at == 't'; at++) {
        how->bytes = at[-1] == 'l' ? sizeof(long long) : sizeof(long);
    }
    how->letter = *at;
    return at;
}

static void put_argument(Output *output, Conversion *how, va_list *arguments) {
    bool is_wide = how->bytes > sizeof(int);
    if (how->letter == 's') {
        const char *text = va_arg(*arguments, const char *);
        size_t length = 0;
        while (length < (size_t)how->precision && text[length]) {
            length++;
        }
        put_padded(output, how, text, length);
    } else if (how->letter == 'c') {
        put_padded(output, how, &(char){(char)va_arg(*arguments, int)}, 1);
    } else if (how->letter == 'd' || how->letter == 'i') {
        int64_t value = is_wide ? va_arg(*arguments, int64_t) : va_arg(*arguments, int);
        how->sign = (char)(value < 0 ? '-' : how->sign);
        put_integer(output, how, value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
    } else if (strchr("uxXp", how->letter)) {
        put_integer(output, how,
                    is_wide ? va_arg(*arguments, uint64_t) : va_arg(*arguments, unsigned));
    } else if (strchr("efg", how->letter)) {
        put_real(output, how, va_arg(*arguments, double));
    } else {
        repeat(output, '%', how->letter != '%');
        put(output, &how->letter, 1);
    }
}

int small_vsnprintf(char *buffer, size_t size, const char *format, va_list given) {
    Output output = {buffer, size, 0};
    va_list arguments;
    va_copy(arguments, given);
    for (const char *at = format; *at; at++) {
        if (*at == '%' && at[1]) {
            Conversion how;
            at = read_conversion(at + 1, &arguments, &how);
            put_argument(&output, &how, &arguments);
        } else if (output.length++ < size) {
            buffer[output.length - 1] = *at;
        }
    }
    va_end(arguments);
    if (size) {
        buffer[output.length < size ? output.length : size - 1] = '\0';
    }
    return (int)output.length;
}

int small_snprintf(char *buffer, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = small_vsnprintf(buffer, size, format, arguments);
    va_end(arguments);
    return length;
}
