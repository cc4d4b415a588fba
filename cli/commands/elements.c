/* Shows strings and a ZipMap's maps, which have no minimum or mean to stand for them. */
#include "elements.h"

#include "failure.h"
#include "terminal.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_SHOWN = 10, LONGEST_SHOWN = 60 };

/* A lasting C string of an element of int64 or strings. A NUL would cut it short, so it becomes
 * U+FFFD, as the bytes that are no UTF-8 do in JSON. */
static const char *element_text(const tenon_tensor *tensor, size_t index) {
    static const char REPLACEMENT[] = "\xEF\xBF\xBD";
    if (tenon_tensor_type(tensor) == TENON_INT64) {
        return format("%" PRId64, ((const int64_t *)tenon_tensor_data(tensor))[index]);
    }
    size_t size = 0;
    const char *source = tenon_tensor_string(tensor, index, &size);
    if (strlen(source) == size) {
        return source;
    }
    char *text = allocate_lasting(size + 1, strlen(REPLACEMENT));
    for (size_t i = 0, end = 0; i < size; i++) {
        size_t length = source[i] ? 1 : strlen(REPLACEMENT);
        memcpy(text + end, source[i] ? source + i : REPLACEMENT, length);
        end += length;
    }
    return text;
}

static const char *short_text(const tenon_tensor *tensor, size_t index) {
    const char *text = element_text(tensor, index);
    if (tenon_tensor_type(tensor) != TENON_STRING) {
        return text;
    }
    size_t length = strlen(text) < LONGEST_SHOWN ? strlen(text) : LONGEST_SHOWN;
    while (length > 0 && ((uint8_t)text[length] & 0xC0U) == 0x80) { /* within a character */
        length--;
    }
    return format("\"%.*s%s\"", (int)length, text, text[length] ? "..." : "");
}

static size_t shown_of(size_t count) {
    return count < MOST_SHOWN ? count : MOST_SHOWN;
}

static const char *with_rest(const char *list, size_t count) {
    return count > MOST_SHOWN ? format("%s and %zu more", list, count - MOST_SHOWN) : list;
}

const char *strings_text(const tenon_tensor *tensor) {
    const char *list = "";
    for (size_t i = 0; i < shown_of(tenon_tensor_count(tensor)); i++) {
        list = join(list, ", ", short_text(tensor, i));
    }
    return with_rest(list, tenon_tensor_count(tensor));
}

void strings_json(const tenon_tensor *tensor) {
    Json *json = stdout_json();
    json_open_array(json, "strings");
    for (size_t i = 0; i < tenon_tensor_count(tensor); i++) {
        json_string(json, NULL, element_text(tensor, i));
    }
    json_close_array(json);
}

static const tenon_tensor *keys_of(const tenon_tensor *table, size_t row) {
    return tenon_map_keys(tenon_sequence_item(table, row));
}

static const float *scores_of(const tenon_tensor *table, size_t row) {
    return tenon_tensor_data(tenon_map_values(tenon_sequence_item(table, row)));
}

bool is_score_table(const tenon_tensor *value) {
    bool is_table = keys_of(value, 0) && tenon_tensor_type(value) == TENON_FLOAT32;
    for (size_t row = 1; is_table && row < tenon_sequence_length(value); row++) {
        is_table = keys_of(value, row) == keys_of(value, 0);
    }
    return is_table;
}

bool score_table_stack(const tenon_tensor *table, tenon_tensor **scores) {
    size_t rows = tenon_sequence_length(table);
    size_t width = tenon_tensor_count(keys_of(table, 0));
    const int64_t shape[] = {(int64_t)rows, (int64_t)width};
    if (!succeeded(tenon_tensor_create(TENON_FLOAT32, shape, COUNT_OF(shape), scores))) {
        return false;
    }
    float *target = tenon_tensor_data(*scores);
    for (size_t row = 0; row < rows && width > 0; row++) {
        memcpy(target + row * width, scores_of(table, row), width * sizeof *target);
    }
    return true;
}

void score_table_print(const char *name, const tenon_tensor *table) {
    const tenon_tensor *keys = keys_of(table, 0);
    size_t rows = tenon_sequence_length(table);
    say("%s: %zu map%s of %s to float32", name, rows, rows == 1 ? "" : "s",
        tenon_type_name(tenon_tensor_type(keys)));
    for (size_t row = 0; row < shown_of(rows); row++) {
        const char *list = "";
        for (size_t i = 0; i < shown_of(tenon_tensor_count(keys)); i++) {
            double score = scores_of(table, row)[i];
            list = join(list, ", ", format("%s: %g", short_text(keys, i), score));
        }
        say("  {%s}", with_rest(list, tenon_tensor_count(keys)));
    }
    if (rows > MOST_SHOWN) {
        say(" %s", with_rest("", rows));
    }
}

void score_table_json(const tenon_tensor *table) {
    Strings keys = {0};
    for (size_t i = 0; i < tenon_tensor_count(keys_of(table, 0)); i++) {
        strings_add(&keys, element_text(keys_of(table, 0), i));
    }
    Json *json = stdout_json();
    json_open_array(json, "maps");
    for (size_t row = 0; row < tenon_sequence_length(table); row++) {
        json_open_object(json, NULL);
        for (size_t i = 0; i < keys.count; i++) {
            json_number(json, keys.items[i], scores_of(table, row)[i]);
        }
        json_close_object(json);
    }
    json_close_array(json);
}
