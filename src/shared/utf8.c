// UTF-8, one code point at a time.
#include "shared/utf8.h"

// The smallest code point of each length, and the marker bits of its first byte.
static const uint32_t UTF8_SMALLEST[] = {0, 0, 0x80, 0x800, 0x10000, 0x110000};
static const uint8_t UTF8_MARKER[] = {0, 0x00, 0xC0, 0xE0, 0xF0, 0xF8};
enum { UTF8_LONGEST = 4 };

size_t utf8_decode(const char *text, uint32_t *code_point) {
    const uint8_t *bytes = (const uint8_t *)text;
    *code_point = bytes[0];
    if (bytes[0] < UTF8_MARKER[2]) {
        return bytes[0] < UTF8_SMALLEST[2] ? 1 : 0;
    }
    size_t length = 2;
    while (length < UTF8_LONGEST && bytes[0] >= UTF8_MARKER[length + 1]) {
        length++;
    }
    uint32_t value = bytes[0] - UTF8_MARKER[length];
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0U) != 0x80U) {
            return 0;
        }
        value = value << 6U | (bytes[i] & 0x3FU);
    }
    bool is_surrogate = value >= 0xD800 && value <= 0xDFFF;
    if (is_surrogate || value < UTF8_SMALLEST[length] || value >= UTF8_SMALLEST[length + 1]) {
        return 0;
    }
    *code_point = value;
    return length;
}

size_t utf8_encode(uint32_t code_point, char *text) {
    size_t length = 1;
    while (length < UTF8_LONGEST && code_point >= UTF8_SMALLEST[length + 1]) {
        length++;
    }
    for (size_t i = length - 1; i > 0; i--) {
        text[i] = (char)(0x80U | (code_point & 0x3FU));
        code_point >>= 6U;
    }
    text[0] = (char)(UTF8_MARKER[length] | code_point);
    return length;
}

bool is_control_character(uint32_t code_point) {
    bool is_c0_or_c1 = code_point < 0x20 || (code_point >= 0x7F && code_point < 0xA0);
    bool breaks_or_reorders = (code_point >= 0x2028 && code_point <= 0x202E) ||
                              (code_point >= 0x2066 && code_point <= 0x2069);
    return is_c0_or_c1 || breaks_or_reorders;
}
