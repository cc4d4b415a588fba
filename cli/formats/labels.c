/* Reads label files as editors save them, and ranks classes. */
#include "labels.h"

#include "failure.h"
#include "shared/utf8.h"
#include "system.h"
#include "tensors.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* How far from 1 the sum of a distribution in 16-bit floats may be. */
static const double SUM_TOLERANCE = 1e-2;

static void decode_utf16(Bytes file, bool is_big_endian, char *text) {
    enum { HIGH = 0xD800, LOW = 0xDC00, PAYLOAD = 0x3FF, PAYLOAD_BITS = 10, FIRST_PAIR = 0x10000 };
    for (size_t i = 2; i + 2 <= file.size; i += 2) {
        uint32_t unit = (uint32_t)bytes_number(file, i, 2, is_big_endian);
        uint32_t next = (uint32_t)bytes_number(file, i + 2, 2, is_big_endian);
        if ((unit & ~PAYLOAD) == HIGH && (next & ~PAYLOAD) == LOW) {
            unit = FIRST_PAIR + ((unit & PAYLOAD) << PAYLOAD_BITS | (next & PAYLOAD));
            i += 2;
        }
        text += utf8_encode(unit, text);
    }
}

/* A byte that is not UTF-8 is taken as Latin-1. */
static void decode_utf8(const char *source, char *text) {
    while (*source) {
        uint32_t code_point = 0;
        size_t length = utf8_decode(source, &code_point);
        text += utf8_encode(length ? code_point : (uint8_t)*source, text);
        source += length ? length : 1;
    }
}

/* NULL if the file is not text. */
static char *decode(Bytes file) {
    static const char UTF8_MARK[] = "\xEF\xBB\xBF";
    char *text = allocate_lasting(file.size + 1, 2);
    bool is_big_endian = bytes_start_with(file, "\xFE\xFF");
    if (is_big_endian || bytes_start_with(file, "\xFF\xFE")) {
        decode_utf16(file, is_big_endian, text);
        return text;
    }
    const char *source = (const char *)file.data;
    decode_utf8(bytes_start_with(file, UTF8_MARK) ? source + strlen(UTF8_MARK) : source, text);
    return strlen(source) == file.size ? text : NULL;
}

static const char *trim(const char *line, size_t length) {
    while (length > 0 && strchr(" \t", line[length - 1])) {
        length--;
    }
    size_t start = length > 0 ? strspn(line, " \t") : 0;
    return format("%.*s", (int)(length - start), line + start);
}

bool labels_read(const char *path, Strings *labels) {
    Bytes file = {0};
    if (!file_read(path, &file)) {
        return false;
    }
    const char *text = decode(file);
    free(file.data);
    if (!text) {
        return fail("%s is not a text file; save it as UTF-8, with one label a line", path);
    }
    while (*text) {
        size_t length = strcspn(text, "\r\n");
        strings_add(labels, trim(text, length));
        text += length;
        size_t returns = strspn(text, "\r"); /* a text-mode write on Windows doubles them */
        text += text[returns] == '\n' ? returns + 1 : returns > 0;
    }
    while (labels->count > 0 && !*labels->items[labels->count - 1]) {
        labels->count--;
    }
    return labels->count > 0 || fail("%s holds no labels", path);
}

size_t class_count(const tenon_tensor *tensor) {
    size_t classes = 1;
    for (size_t axis = tenon_tensor_rank(tensor); axis-- > 0 && classes == 1;) {
        classes = (size_t)tenon_tensor_shape(tensor)[axis];
    }
    TypeKind kind = type_kind(tenon_tensor_type(tensor));
    return kind == KIND_BOOL || kind == KIND_STRING ? 0 : classes;
}

static void make_distribution(double *scores, size_t count) {
    double least = INFINITY;
    double most = -INFINITY;
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        least = fmin(least, scores[i]);
        most = fmax(most, scores[i]);
        sum += scores[i];
    }
    if (least >= 0 && fabs(sum - 1) <= SUM_TOLERANCE) {
        return;
    }
    sum = 0;
    for (size_t i = 0; i < count; i++) {
        scores[i] = scores[i] == most ? 1 : exp(scores[i] - most);
        sum += scores[i];
    }
    for (size_t i = 0; i < count; i++) {
        scores[i] /= sum;
    }
}

static int most_likely_first(const void *left, const void *right) {
    const Guess *first = left;
    const Guess *second = right;
    int order =
        (first->probability < second->probability) - (first->probability > second->probability);
    return order != 0 ? order : (first->index > second->index) - (first->index < second->index);
}

bool labels_rank(Strings labels, tenon_tensor *tensor, size_t top, Ranking *ranking) {
    size_t count = labels.count;
    if (count == 0 || class_count(tensor) != count) {
        return true;
    }
    double *scores = tensor_doubles(tensor);
    if (!scores) {
        return false;
    }
    size_t rows = tenon_tensor_count(tensor) / count;
    size_t width = top < count ? top : count;
    *ranking = (Ranking){allocate_lasting(rows * width, sizeof(Guess)), rows, width};
    Guess *all = allocate(count, sizeof *all);
    for (size_t row = 0; row < rows; row++) {
        make_distribution(scores + row * count, count);
        for (size_t i = 0; i < count; i++) {
            all[i] = (Guess){i, labels.items[i], scores[row * count + i]};
        }
        qsort(all, count, sizeof *all, most_likely_first);
        memcpy(ranking->guesses + row * width, all, width * sizeof *all);
    }
    free(all);
    free(scores);
    return true;
}
