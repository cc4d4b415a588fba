// Mutates one field somewhere in a protobuf message, and mends the lengths around it. Changes to
// bare bytes would nearly all end in the reader.
#include <string.h>

#include "onnx/schema.h"
#include "onnx/wire.h"
#include "ops/table.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

enum { VARINT_BYTES = 10, GROWTH = 32, LARGEST_FITTED = 4096 };

typedef struct Field {
    size_t start;
    size_t value; // where its number or its length starts
    size_t body;  // where the bytes after a length start
    size_t end;
    uint64_t tag;
} Field;

static uint64_t state;

static size_t below(size_t count) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33U) % count;
}

// Small, or near a power of two, of either sign.
static uint64_t odd_number(void) {
    static const unsigned powers[] = {4, 5, 7, 8, 10, 15, 16, 20, 24, 30, 31, 32, 39, 40, 62, 63};
    uint64_t number =
        below(3) ? below(12) : ((uint64_t)1 << powers[below(COUNT_OF(powers))]) + below(3) - 1;
    return below(5) ? number : 0 - number;
}

static bool read_varint(const uint8_t *data, size_t size, size_t *at, uint64_t *number) {
    *number = 0;
    for (unsigned shift = 0; shift < 64 && *at < size; shift += 7) {
        *number |= (uint64_t)(data[*at] & 0x7FU) << shift;
        if (data[(*at)++] < 0x80) {
            return true;
        }
    }
    return false;
}

static bool read_field(const uint8_t *data, size_t size, size_t at, Field *field) {
    uint64_t number = 0;
    field->start = at;
    if (!read_varint(data, size, &at, &field->tag) || field->tag < 8) {
        return false;
    }
    field->value = at;
    Encoding encoding = (Encoding)(field->tag % 8);
    if (encoding == ENCODING_FIXED32) {
        number = sizeof(float);
    } else if ((encoding != ENCODING_VARINT && encoding != ENCODING_BYTES) ||
               !read_varint(data, size, &at, &number)) {
        return false;
    }
    number = encoding == ENCODING_VARINT ? 0 : number;
    field->body = at;
    field->end = at + (size_t)number;
    return number <= size - at;
}

static bool is_name(const uint8_t *data, size_t size) {
    bool is_one = size > 0;
    for (size_t at = 0; at < size && is_one; at++) {
        is_one = data[at] > ' ' && data[at] <= '~';
    }
    return is_one;
}

// A longer field is the likelier, but a name is not, since most changes to one end in the reader.
// False if the bytes are no message.
static bool pick_field(const uint8_t *data, size_t size, Field *picked) {
    size_t total = 0;
    Field field = {0};
    while (field.end < size) {
        if (!read_field(data, size, field.end, &field)) {
            return false;
        }
        size_t weight = (size_t)min_i64((int64_t)(field.end - field.start), 96) + 4;
        weight = is_name(data + field.body, field.end - field.body) ? 1 : weight;
        total += weight;
        *picked = below(total) < weight ? field : *picked;
    }
    return size > 0;
}

// Each of these works in place, within `room`, and returns the new size.

static size_t splice(uint8_t *data, size_t size, size_t room, Field place, const void *bytes,
                     size_t length) {
    size_t grown = size - (place.end - place.start) + length;
    if (grown > room) {
        return size;
    }
    memmove(data + place.start + length, data + place.end, size - place.end);
    memmove(data + place.start, bytes, length);
    return grown;
}

static size_t put_varint(uint8_t *data, size_t size, size_t room, Field place, uint64_t number) {
    uint8_t bytes[VARINT_BYTES];
    size_t length = 0;
    for (; number >= 0x80; number >>= 7U) {
        bytes[length++] = (uint8_t)(number | 0x80U);
    }
    bytes[length++] = (uint8_t)number;
    return splice(data, size, room, (Field){.start = place.value, .end = place.body}, bytes,
                  length);
}

static size_t mutate_bytes(uint8_t *data, size_t size, size_t room, uint64_t tag) {
    static const char *const operators[] = {
#define X(domain, name, ...) #name,
        OPERATORS(X)
#undef X
    };
    uint64_t number = odd_number();
    if (tag / 8 == NODE_OP_TYPE && size > 0 && data[0] >= 'A' && data[0] <= 'Z') {
        const char *name = operators[below(COUNT_OF(operators))];
        return splice(data, size, room, (Field){.end = size}, name, strlen(name));
    }
    if (is_name(data, size) && below(4)) {
        data[size - 1] = (uint8_t)('0' + below(6)); // the seeds number their values
        return below(3) ? size : 0;
    }
    if (size >= sizeof(int32_t) && size % sizeof(int32_t) == 0 && below(4)) {
        size_t width = size % sizeof number == 0 && below(4) ? sizeof number : sizeof(int32_t);
        memcpy(data + below(size / width) * width, &number, width);
        return size;
    }
    return LLVMFuzzerMutate(data, size, (size_t)min_i64((int64_t)room, (int64_t)size + GROWTH));
}

// If it is a TensorProto that ends in its raw data, gives it as much as its shape and type ask for.
static size_t fit_tensor(uint8_t *data, size_t size, size_t room) {
    Wire wire = {0};
    Bytes message = {data, size};
    NumberField dims = {TENSOR_DIMS, ENCODING_VARINT};
    size_t rank = wire_count_numbers(&wire, message, dims);
    int64_t type = wire_integer(&wire, message, TENSOR_DATA_TYPE, 0);
    Field raw = {0};
    for (Field next; raw.end < size && read_field(data, size, raw.end, &next);) {
        raw = next;
    }
    if (raw.tag != TENSOR_RAW_DATA * 8 + ENCODING_BYTES || raw.end != size || rank > MAX_RANK ||
        type <= 0 || type > UINT8_MAX) {
        return size;
    }
    Shape shape = {.rank = (int)rank};
    wire_read_numbers(&wire, message, dims, sizeof(int64_t), shape.dims);
    size_t bytes = shape_is_valid(&shape) ? type_bytes((Type)type, shape_count(&shape)) : SIZE_MAX;
    if (bytes > LARGEST_FITTED || raw.body + bytes + VARINT_BYTES > room) {
        return size;
    }
    for (size_t at = size; at < raw.body + bytes; at++) {
        data[at] = size > raw.body ? data[at - (size - raw.body)] : 0;
    }
    return put_varint(data, raw.body + bytes, room, raw, bytes);
}

static size_t mutate(uint8_t *data, size_t size, size_t room, uint64_t tag);

// What follows the field waits at the end of the room while its body changes.
static size_t mutate_inside(uint8_t *data, size_t size, size_t room, Field field) {
    size_t tail = size - field.end;
    if (room - size <= VARINT_BYTES) {
        return size;
    }
    memmove(data + room - tail, data + field.end, tail);
    size_t inner_room = room - tail - field.body - VARINT_BYTES;
    size_t length = mutate(data + field.body, field.end - field.body, inner_room, field.tag);
    length = below(16) ? fit_tensor(data + field.body, length, inner_room) : length;
    memmove(data + field.body + length, data + room - tail, tail);
    return put_varint(data, field.body + length + tail, room, field, length);
}

static size_t mutate(uint8_t *data, size_t size, size_t room, uint64_t tag) {
    Field field = {0};
    if (!pick_field(data, size, &field) || below(64) == 0) {
        return mutate_bytes(data, size, room, tag);
    }
    Field after = {.start = field.end, .end = field.end};
    switch (below(32)) {
    case 0:
        return splice(data, size, room, field, "", 0);
    case 1:
        return splice(data, size, room, after, data + field.start, field.end - field.start);
    default:
        break;
    }
    if (field.tag % 8 == ENCODING_FIXED32) {
        static const float specials[] = {0, 0.5F, 1e-30F, 1e30F, 1.0F / 0.0F, 0.0F / 0.0F};
        float real = below(2) ? specials[below(COUNT_OF(specials))] : (float)(int64_t)odd_number();
        memcpy(data + field.value, &real, sizeof real);
        return size;
    }
    return field.tag % 8 == ENCODING_VARINT ? put_varint(data, size, room, field, odd_number())
                                            : mutate_inside(data, size, room, field);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    state = seed;
    return mutate(data, size, room, 0);
}
