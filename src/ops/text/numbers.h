// Numbers to text and back, as the C locale has them, whatever the locale of the process is.
#ifndef TENON_OPS_TEXT_NUMBERS_H
#define TENON_OPS_TEXT_NUMBERS_H

#include "ops/text/strings.h"

typedef enum Notation {
    EIGHT_DIGITS, // "%.8g", with NaN and INF
    SIX_DECIMALS  // "%f"
} Notation;

// Adds the text of a number to the table.
Status write_number(StringTable *strings, Type type, Scalar value, Notation notation,
                    int32_t *number);

// Reads as strtod, strtoll or strtoull would for the type: spaces may come first, and anything may
// follow. The text must end in a terminator. A number that 64 bits cannot hold is an error.
Status read_number(Piece text, Type type, Scalar *value);

#endif
