/* Walks a JPEG file's segments: each is 0xFF, a marker, a 16-bit length and a body. */
#include "jpeg.h"

#include "failure.h"

enum { MARKER_BYTES = 2, BODY_OFFSET = 4 };
enum { PREFIX = 0xFF, FIRST_RESTART = 0xD0, START_OF_IMAGE = 0xD8, END_OF_IMAGE = 0xD9 };

bool is_jpeg(Bytes file) {
    return bytes_start_with(file, "\xFF\xD8\xFF");
}

/* Passes over padding, compressed data and the markers that have no body. Empty at the end. */
static Bytes find_segment(Bytes rest) {
    for (; rest.size >= MARKER_BYTES; rest = bytes_skip(rest, 1)) {
        uint8_t marker = rest.data[1];
        bool is_bare = marker >= FIRST_RESTART && marker <= START_OF_IMAGE;
        if (rest.data[0] == PREFIX && marker != 0 && marker != PREFIX && !is_bare) {
            return marker == END_OF_IMAGE ? (Bytes){0} : rest;
        }
    }
    return (Bytes){0};
}

static uint64_t segment_size(Bytes segment) {
    return MARKER_BYTES + bytes_number(segment, MARKER_BYTES, 2, true);
}

static Bytes next_segment(Bytes segment) {
    return find_segment(bytes_skip(segment, segment_size(segment)));
}

Bytes jpeg_exif(Bytes file) {
    enum { NAME_BYTES = 6 };
    for (Bytes segment = find_segment(file); segment.size > 0; segment = next_segment(segment)) {
        Bytes body = bytes_skip(segment, BODY_OFFSET);
        if (bytes_start_with(segment, "\xFF\xE1") && bytes_start_with(body, "Exif")) {
            return bytes_skip(body, NAME_BYTES);
        }
    }
    return (Bytes){0};
}

const char *jpeg_variant(Bytes file) {
    enum { BASELINE = 0xC0, PROGRESSIVE = 0xC2, HUFFMAN_TABLES = 0xC4, LAST_FRAME = 0xCF };
    for (Bytes segment = find_segment(file); segment.size > 0; segment = next_segment(segment)) {
        uint8_t marker = segment.data[1];
        if (marker > PROGRESSIVE && marker <= LAST_FRAME && marker != HUFFMAN_TABLES) {
            return "arithmetic, lossless or hierarchical coding";
        }
        if (marker >= BASELINE && marker <= PROGRESSIVE) {
            return bytes_number(segment, BODY_OFFSET, 1, true) == 12 ? "12 bits a channel" : NULL;
        }
    }
    return NULL;
}

/* Each table is a byte of flags, the number of codes of each length, and a byte for each code. */
static bool check_huffman_tables(Bytes segment) {
    enum { LONGEST_CODE = 16, MAX_CODES = 256 };
    for (size_t table = BODY_OFFSET; table < segment_size(segment);) {
        size_t codes = 0;
        for (size_t length = 1; length <= LONGEST_CODE; length++) {
            codes += bytes_number(segment, table + length, 1, true);
        }
        if (codes > MAX_CODES) {
            return fail("the JPEG file is damaged: a Huffman table has %zu codes", codes);
        }
        table += 1 + LONGEST_CODE + codes;
    }
    return true;
}

bool jpeg_check(Bytes file) {
    for (Bytes segment = find_segment(file); segment.size > 0; segment = next_segment(segment)) {
        if (bytes_start_with(segment, "\xFF\xC4") && !check_huffman_tables(segment)) {
            return false;
        }
    }
    return true;
}
