/* Reads PNM files. stb_image ignores their maximum value, and swaps the bytes of 16-bit samples. */
#include "pnm.h"

#include "failure.h"

#include <ctype.h>

enum { MAGIC_BYTES = 2, FIRST_BINARY = '4', NO_NUMBER = -1, MOST_DIGITS = 9 };

typedef enum Kind { BITMAP, GREY, COLOUR, KINDS } Kind;

typedef struct Pnm {
    Bytes rest;
    Kind kind;
    bool is_binary;
    int maximum;
} Pnm;

static Bytes skip_spaces_and_comments(Bytes text) {
    for (bool is_comment = false; text.size > 0; text = bytes_skip(text, 1)) {
        uint8_t next = *text.data;
        is_comment = next == '#' || (is_comment && next != '\n' && next != '\r');
        if (!is_comment && !isspace(next)) {
            break;
        }
    }
    return text;
}

static int read_number(Bytes *text, int most_digits) {
    int number = NO_NUMBER;
    *text = skip_spaces_and_comments(*text);
    for (; most_digits > 0 && text->size > 0 && isdigit(*text->data); most_digits--) {
        number = (number == NO_NUMBER ? 0 : 10 * number) + (*text->data - '0');
        *text = bytes_skip(*text, 1);
    }
    return number;
}

bool is_pnm(Bytes file) {
    Bytes rest = bytes_skip(file, MAGIC_BYTES);
    return rest.size > 0 && file.data[0] == 'P' && file.data[1] >= '1' && file.data[1] <= '6' &&
           isspace(*rest.data) && read_number(&rest, 1) != NO_NUMBER;
}

/* A binary bitmap has eight pixels in a byte, and starts each row with a new byte. */
static int read_sample(Pnm *pnm, int column, int width) {
    if (!pnm->is_binary) {
        int sample = read_number(&pnm->rest, pnm->kind == BITMAP ? 1 : MOST_DIGITS);
        /* With no space after it, a number may have lost digits. */
        return pnm->kind == BITMAP || pnm->rest.size > 0 ? sample : NO_NUMBER;
    }
    size_t size = pnm->maximum > UINT8_MAX ? 2 : 1;
    if (pnm->rest.size < size) {
        pnm->rest = (Bytes){0};
        return NO_NUMBER;
    }
    int sample = (int)bytes_number(pnm->rest, 0, size, true);
    if (pnm->kind != BITMAP || column % 8 == 7 || column == width - 1) {
        pnm->rest = bytes_skip(pnm->rest, size);
    }
    return pnm->kind == BITMAP ? sample >> (7 - column % 8) & 1 : sample;
}

static bool fail_at_number(const Pnm *pnm, int number) {
    bool is_cut = number == NO_NUMBER && pnm->rest.size == 0;
    return fail("the PNM file is %s",
                is_cut ? "truncated" : "damaged: a number is missing or out of range");
}

bool pnm_decode(Bytes file, Pixels *pixels) {
    Pnm pnm = {.rest = bytes_skip(file, MAGIC_BYTES),
               .kind = (Kind)((file.data[1] - '1') % KINDS),
               .is_binary = file.data[1] >= FIRST_BINARY};
    int width = read_number(&pnm.rest, MOST_DIGITS);
    int height = read_number(&pnm.rest, MOST_DIGITS);
    pnm.maximum = pnm.kind == BITMAP ? 1 : read_number(&pnm.rest, MOST_DIGITS);
    if (height == NO_NUMBER || pnm.maximum < 1 || pnm.maximum > UINT16_MAX) {
        return fail_at_number(&pnm, NO_NUMBER);
    }
    if (!pixels_check_size(width, height)) {
        return false;
    }
    pnm.rest = bytes_skip(pnm.rest, 1);
    *pixels = pixels_create((Extent){width, height}, pnm.kind == COLOUR ? RGB : 1);
    for (size_t i = 0; i < pixels_count(pixels); i++) {
        int sample = read_sample(&pnm, (int)(i % (size_t)width), width);
        if (sample == NO_NUMBER || sample > pnm.maximum) {
            return fail_at_number(&pnm, sample);
        }
        sample = pnm.kind == BITMAP ? !sample : sample; /* 1 is black */
        pixels->values[i] = (float)(sample * PIXEL_MAX) / (float)pnm.maximum;
    }
    return true;
}
