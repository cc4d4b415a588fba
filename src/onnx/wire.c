// The protobuf wire format. A field of an unexpected encoding is skipped like an unknown one.
#include "onnx/wire.h"

#include <string.h>

enum {
    VARINT_PAYLOAD_BITS = 7,
    VARINT_CONTINUES = 0x80,
    ENCODING_BITS = 3,
    MAX_REPEATS = 1 << 28 // keeps counts, and sums of a few, inside an int
};

typedef struct Numbers {
    Wire *wire;
    NumberField field;
    Bytes rest;
    Bytes packed;
    uint64_t value;
} Numbers;

void wire_fail(Wire *wire, Status status, const char *format, ...) {
    if (!wire_ok(wire)) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    error_set_list(format, arguments);
    va_end(arguments);
    wire->status = status;
}

bool wire_check_memory(Wire *wire, bool was_allocated) {
    if (!was_allocated && wire_ok(wire)) {
        wire->status = fail_memory();
    }
    return was_allocated;
}

void *wire_allocate(Wire *wire, size_t count, size_t size) {
    if (!wire_ok(wire)) {
        return NULL;
    }
    void *memory = arena_allocate(wire->arena, count, size);
    wire_check_memory(wire, memory != NULL);
    return memory;
}

const char *wire_string(Wire *wire, Bytes text) {
    if (text.size == 0) {
        return "";
    }
    const char *string = arena_string(wire->arena, (const char *)text.data, text.size);
    return wire_check_memory(wire, string != NULL) ? string : "";
}

Bytes bytes_of(const char *text) {
    return (Bytes){(const uint8_t *)text, strlen(text)};
}

bool bytes_are(Bytes bytes, const char *text) {
    return bytes.size == strlen(text) &&
           (bytes.size == 0 || memcmp(bytes.data, text, bytes.size) == 0);
}

static bool damaged(Wire *wire, const char *how) {
    wire_fail(wire, TENON_ERROR_MODEL, "the data is damaged: %s (download or export it again)",
              how);
    return false;
}

static bool take(Wire *wire, Bytes *rest, uint64_t size, Bytes *taken) {
    if (size > rest->size) {
        wire->was_cut_off = true;
        return damaged(wire, "a field is cut short");
    }
    *taken = (Bytes){rest->data, (size_t)size};
    rest->data += size;
    rest->size -= (size_t)size;
    return true;
}

static bool take_varint(Wire *wire, Bytes *rest, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64; shift += VARINT_PAYLOAD_BITS) {
        Bytes byte;
        if (!take(wire, rest, 1, &byte)) {
            return false;
        }
        *value |= (uint64_t)(byte.data[0] & (VARINT_CONTINUES - 1)) << shift;
        if (byte.data[0] < VARINT_CONTINUES) {
            return true;
        }
    }
    return damaged(wire, "a number is too long");
}

static bool take_number(Wire *wire, Bytes *rest, Encoding encoding, uint64_t *value) {
    if (encoding == ENCODING_VARINT) {
        return take_varint(wire, rest, value);
    }
    if (encoding != ENCODING_FIXED32 && encoding != ENCODING_FIXED64) {
        return damaged(wire, "a field has an unknown encoding");
    }
    Bytes bytes;
    size_t size = encoding == ENCODING_FIXED32 ? sizeof(uint32_t) : sizeof(uint64_t);
    if (!take(wire, rest, size, &bytes)) {
        return false;
    }
    *value = 0;
    memcpy(value, bytes.data, size);
    return true;
}

bool wire_take_head(Wire *wire, Bytes *rest, WireField *field) {
    uint64_t tag = 0;
    if (!wire_ok(wire) || rest->size == 0 || !take_varint(wire, rest, &tag)) {
        return false;
    }
    *field = (WireField){.number = tag >> ENCODING_BITS,
                         .encoding = (Encoding)(tag & ((1U << ENCODING_BITS) - 1))};
    if (field->number == 0) {
        return damaged(wire, "a field has no number");
    }
    Encoding encoding = field->encoding == ENCODING_BYTES ? ENCODING_VARINT : field->encoding;
    return take_number(wire, rest, encoding, &field->value);
}

static bool take_field(Wire *wire, Bytes *rest, WireField *field) {
    return wire_take_head(wire, rest, field) &&
           (field->encoding != ENCODING_BYTES || take(wire, rest, field->value, &field->bytes));
}

Items wire_items(Wire *wire, Bytes message, int field) {
    return (Items){.wire = wire, .rest = message, .field = field};
}

bool wire_next(Items *items) {
    for (WireField field; take_field(items->wire, &items->rest, &field);) {
        if (field.number == (uint64_t)items->field && field.encoding == ENCODING_BYTES) {
            items->item = field.bytes;
            return true;
        }
    }
    return false;
}

int wire_count(Wire *wire, Bytes message, int field) {
    int count = 0;
    for (Items items = wire_items(wire, message, field); wire_next(&items);) {
        if (++count > MAX_REPEATS) {
            wire_fail(wire, TENON_ERROR_UNSUPPORTED, "a list has more than %d items", MAX_REPEATS);
        }
    }
    return count;
}

Bytes wire_bytes(Wire *wire, Bytes message, int field) {
    Bytes last = {0};
    for (Items items = wire_items(wire, message, field); wire_next(&items);) {
        last = items.item;
    }
    return last;
}

static bool next_number(Numbers *numbers) {
    while (numbers->packed.size == 0) {
        WireField field;
        if (!take_field(numbers->wire, &numbers->rest, &field)) {
            return false;
        }
        if (field.number != (uint64_t)numbers->field.field) {
            continue;
        }
        if (field.encoding == numbers->field.encoding) {
            numbers->value = field.value;
            return true;
        }
        numbers->packed = field.bytes;
    }
    return take_number(numbers->wire, &numbers->packed, numbers->field.encoding, &numbers->value);
}

int64_t wire_integer(Wire *wire, Bytes message, int field, int64_t fallback) {
    int64_t last = fallback;
    Numbers numbers = {.wire = wire, .field = {field, ENCODING_VARINT}, .rest = message};
    while (next_number(&numbers)) {
        last = (int64_t)numbers.value;
    }
    return last;
}

size_t wire_count_numbers(Wire *wire, Bytes message, NumberField field) {
    size_t count = 0;
    for (Numbers numbers = {.wire = wire, .field = field, .rest = message};
         next_number(&numbers);) {
        count++;
    }
    return count;
}

void wire_read_numbers(Wire *wire, Bytes message, NumberField field, size_t width, void *numbers) {
    uint8_t *next = numbers;
    for (Numbers source = {.wire = wire, .field = field, .rest = message}; next_number(&source);) {
        memcpy(next, &source.value, width);
        next += width;
    }
}

static void put_varint(Text *text, uint64_t number) {
    do {
        char byte =
            (char)(number % VARINT_CONTINUES + (number >= VARINT_CONTINUES ? VARINT_CONTINUES : 0));
        text_append(text, &byte, 1);
        number >>= VARINT_PAYLOAD_BITS;
    } while (number);
}

static void put_tag(Text *text, int field, Encoding encoding) {
    put_varint(text, (uint64_t)field << ENCODING_BITS | encoding);
}

void wire_put_number(Text *text, int field, int64_t number) {
    put_tag(text, field, ENCODING_VARINT);
    put_varint(text, (uint64_t)number);
}

void wire_put_float(Text *text, int field, float number) {
    put_tag(text, field, ENCODING_FIXED32);
    text_append(text, (const char *)&number, sizeof number);
}

void wire_put_head(Text *text, int field, uint64_t size) {
    put_tag(text, field, ENCODING_BYTES);
    put_varint(text, size);
}

void wire_put_bytes(Text *text, int field, const void *bytes, size_t size) {
    wire_put_head(text, field, size);
    text_append(text, size ? bytes : "", size);
}

void wire_put_string(Text *text, int field, const char *string) {
    wire_put_bytes(text, field, string, strlen(string));
}

void wire_put_message(Text *text, int field, Text message) {
    wire_put_bytes(text, field, message.data, message.length);
    text->failed = text->failed || message.failed;
    text_free(&message);
}
