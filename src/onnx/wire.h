// The protobuf wire format. It is read in place, and the first error sticks: after it every message
// looks empty, so a caller checks the status only where it needs a result.
#ifndef TENON_ONNX_WIRE_H
#define TENON_ONNX_WIRE_H

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"

typedef struct Bytes {
    const uint8_t *data; // NULL for a field that is absent
    size_t size;
} Bytes;

enum { QUOTED_LENGTH = 200 }; // of a name in a message

// The two arguments that "%.*s" takes.
#define QUOTED(bytes)                                                                              \
    (int)min_i64((int64_t)(bytes).size, QUOTED_LENGTH),                                            \
        ((bytes).data ? (const char *)(bytes).data : "")

typedef enum Encoding {
    ENCODING_VARINT = 0,
    ENCODING_FIXED64 = 1,
    ENCODING_BYTES = 2,
    ENCODING_FIXED32 = 5
} Encoding;

typedef struct Wire {
    Status status;
    Arena *arena;     // for what is decoded
    bool was_cut_off; // the error is a field that runs past the end of its message
} Wire;

static inline bool wire_ok(const Wire *wire) {
    return wire->status == TENON_OK;
}

void wire_fail(Wire *wire, Status status, const char *format, ...) PRINTF_LIKE(3, 4);
bool wire_check_memory(Wire *wire, bool was_allocated); // returns its argument
void *wire_allocate(Wire *wire, size_t count, size_t size);
const char *wire_string(Wire *wire, Bytes text); // never NULL

#define WIRE_NEW(wire, Type, count) ((Type *)wire_allocate((wire), (size_t)(count), sizeof(Type)))

Bytes bytes_of(const char *text);
bool bytes_are(Bytes bytes, const char *text);

// ---- One field at a time

enum { MAX_FIELD_HEAD = 20 }; // bytes: a tag and a number

typedef struct WireField {
    uint64_t number;
    Encoding encoding;
    uint64_t value; // for ENCODING_BYTES, their length
    Bytes bytes;
} WireField;

// Takes a field's tag and value off `rest`, but not its `bytes`, which need not be in memory.
bool wire_take_head(Wire *wire, Bytes *rest, WireField *field);

// ---- Strings and messages

// The occurrences of a repeated field: for (Items i = wire_items(...); wire_next(&i);) use(i.item);
typedef struct Items {
    Wire *wire;
    Bytes rest;
    int field;
    Bytes item;
} Items;

Items wire_items(Wire *wire, Bytes message, int field);
bool wire_next(Items *items);
int wire_count(Wire *wire, Bytes message, int field);
Bytes wire_bytes(Wire *wire, Bytes message, int field); // the last occurrence

// ---- Numbers, packed or not. A float is given as its bits.

typedef struct NumberField {
    int field;
    Encoding encoding;
} NumberField;

int64_t wire_integer(Wire *wire, Bytes message, int field, int64_t fallback);
size_t wire_count_numbers(Wire *wire, Bytes message, NumberField field);

// Stores the low `width` bytes of each number, in room for as many as were counted.
void wire_read_numbers(Wire *wire, Bytes message, NumberField field, size_t width, void *numbers);

// ---- Writing

void wire_put_number(Text *text, int field, int64_t number);
void wire_put_float(Text *text, int field, float number);
void wire_put_head(Text *text, int field, uint64_t size); // `size` bytes must follow
void wire_put_bytes(Text *text, int field, const void *bytes, size_t size);
void wire_put_string(Text *text, int field, const char *string);
void wire_put_message(Text *text, int field, Text message); // frees the message

#endif
