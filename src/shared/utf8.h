// UTF-8, one code point at a time.
#ifndef TENON_SHARED_UTF8_H
#define TENON_SHARED_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The length of the UTF-8 sequence that starts `text`, or 0 if it is malformed.
size_t utf8_decode(const char *text, uint32_t *code_point);

// Writes up to four bytes, and returns how many.
size_t utf8_encode(uint32_t code_point, char *text);

// Whether a terminal would obey the character rather than show it.
bool is_control_character(uint32_t code_point);

#endif
