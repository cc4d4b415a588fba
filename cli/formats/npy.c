/* Reads and writes .npy: a magic string, a version, a Python dictionary, then the elements. */
#include "npy.h"

#include "failure.h"
#include "shared/utf8.h"
#include "tensors.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";

enum { VERSION_OFFSET = 6, LENGTH_OFFSET = 8, NEWEST_VERSION = 3, DATA_ALIGNMENT = 64 };
enum {
    CODE_POINT_BYTES = 4,
    LAST_CODE_POINT = 0x10FFFF,
    FIRST_SURROGATE = 0xD800,
    LAST_SURROGATE = 0xDFFF
};

static const struct {
    const char *code;
    tenon_type type;
} TYPES[] = {
    {"f2", TENON_FLOAT16}, {"f4", TENON_FLOAT32}, {"f8", TENON_FLOAT64}, {"b1", TENON_BOOL},
    {"i1", TENON_INT8},    {"i2", TENON_INT16},   {"i4", TENON_INT32},   {"i8", TENON_INT64},
    {"u1", TENON_UINT8},   {"u2", TENON_UINT16},  {"u4", TENON_UINT32},  {"u8", TENON_UINT64},
};

typedef struct Header {
    tenon_type type;
    size_t width;    /* of an element, in bytes */
    bool is_unicode; /* strings are padded code points (str), rather than padded bytes */
    bool is_big_endian;
    bool is_fortran;
    size_t rank;
    int64_t shape[TENON_MAX_RANK];
    size_t data_offset;
} Header;

bool npy_matches(Bytes bytes) {
    return bytes_start_with(bytes, MAGIC);
}

/* The dictionary without its spaces, and with only single quotes. */
static const char *compact(const uint8_t *text, size_t length) {
    char *result = allocate_lasting(length + 1, 1);
    char *end = result;
    for (size_t i = 0; i < length; i++) {
        if (!isspace(text[i])) {
            *end++ = (char)(text[i] == '"' ? '\'' : text[i]);
        }
    }
    return result;
}

static const char *text_after(const char *dictionary, const char *key) {
    const char *found = strstr(dictionary, key);
    return found ? found + strlen(key) : NULL;
}

/* Such as "U12" or "S3". */
static bool parse_string_type(const char *code, Header *header) {
    if ((*code != 'U' && *code != 'S') || !isdigit((unsigned char)code[1])) {
        return false;
    }
    char *end = NULL;
    long long length = strtoll(code + 1, &end, 10);
    header->type = TENON_STRING;
    header->is_unicode = *code == 'U';
    header->width = (size_t)length * (header->is_unicode ? CODE_POINT_BYTES : 1);
    return !*end && length > 0 && length <= INT32_MAX;
}

static bool parse_type(const char *text, Header *header) {
    if (*text != '\'') {
        return fail("the array has named fields; save a plain array of numbers");
    }
    const char *description = format("%.*s", (int)strcspn(text + 1, "'"), text + 1);
    const char *code = description + strspn(description, "<>|=");
    header->is_big_endian = *description == '>';
    for (size_t i = 0; i < COUNT_OF(TYPES); i++) {
        if (strcmp(code, TYPES[i].code) == 0) {
            header->type = TYPES[i].type;
            header->width = (size_t)tenon_type_bits(header->type) / 8;
            return true;
        }
    }
    if (*code == 'O') {
        return fail("the array holds Python objects; save strings with array.astype(str)");
    }
    return parse_string_type(code, header) ||
           fail("NumPy's type '%s' is not supported; save floats, integers, bools or strings",
                description);
}

static bool parse_shape(const char *text, Header *header) {
    while (*text != ')') {
        if (!isdigit((unsigned char)*text)) {
            return fail("the shape in the .npy header is damaged");
        }
        if (header->rank == TENON_MAX_RANK) {
            return fail("the array has more than %d dimensions", TENON_MAX_RANK);
        }
        char *end = NULL;
        header->shape[header->rank++] = strtoll(text, &end, 10);
        text = end + strspn(end, "L,"); /* Python 2 wrote 3L */
    }
    return true;
}

static bool parse_header(Bytes bytes, Header *header) {
    int version = bytes.size > VERSION_OFFSET ? bytes.data[VERSION_OFFSET] : 1;
    if (version < 1 || version > NEWEST_VERSION) {
        return fail(".npy version %d is not supported, only 1 to %d", version, NEWEST_VERSION);
    }
    size_t width = version == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    size_t start = LENGTH_OFFSET + width;
    size_t length = bytes_number(bytes, LENGTH_OFFSET, width, false);
    if (start > bytes.size || length > bytes.size - start) {
        return fail("the .npy file is truncated within its header");
    }
    const char *dictionary = compact(bytes.data + start, length);
    const char *type = text_after(dictionary, "'descr':");
    const char *order = text_after(dictionary, "'fortran_order':");
    const char *shape = text_after(dictionary, "'shape':(");
    if (!type || !order || !shape) {
        return fail("the .npy header is damaged: it needs descr, fortran_order and shape");
    }
    header->is_fortran = *order == 'T';
    header->data_offset = start + length;
    return parse_type(type, header) && parse_shape(shape, header);
}

/* In doubles, which cannot overflow and are exact for any size that a file can have. */
static bool check_size(const Header *header, size_t available) {
    double needed = (double)header->width;
    for (size_t axis = 0; axis < header->rank; axis++) {
        needed *= (double)header->shape[axis];
    }
    return needed <= (double)available ||
           fail("the .npy file is truncated: %s %s needs %.0f bytes, but there are %zu",
                tenon_type_name(header->type), shape_text(header->shape, header->rank), needed,
                available);
}

/* Where the element with this row-major index lies in Fortran order. */
static size_t fortran_index(const Header *header, size_t index) {
    size_t result = 0;
    for (size_t axis = header->rank; axis-- > 0;) {
        size_t size = (size_t)header->shape[axis];
        result = result * size + index % size;
        index /= size;
    }
    return result;
}

static void copy_elements(const Header *header, const uint8_t *source, tenon_tensor *tensor) {
    uint8_t *target = tenon_tensor_data(tensor);
    size_t width = header->width;
    size_t count = tenon_tensor_count(tensor);
    for (size_t i = 0; i < count; i++, target += width) {
        const uint8_t *element =
            source + width * (header->is_fortran ? fortran_index(header, i) : i);
        for (size_t k = 0; k < width; k++) {
            target[k] = element[header->is_big_endian ? width - 1 - k : k];
        }
        if (header->type == TENON_BOOL) {
            *target = *target != 0;
        }
    }
}

/* `text` has room for the element's width, which no UTF-8 of it exceeds. */
static bool decode_code_points(const Header *header, Bytes element, char *text, size_t *size) {
    *size = 0;
    for (size_t at = 0; at < header->width; at += CODE_POINT_BYTES) {
        uint32_t code =
            (uint32_t)bytes_number(element, at, CODE_POINT_BYTES, header->is_big_endian);
        if (code > LAST_CODE_POINT || (code >= FIRST_SURROGATE && code <= LAST_SURROGATE)) {
            return fail("a string holds U+%04" PRIX32 ", which is no character", code);
        }
        *size += utf8_encode(code, text + *size);
    }
    return true;
}

static bool copy_strings(const Header *header, Bytes source, tenon_tensor *tensor) {
    size_t count = tenon_tensor_count(tensor);
    char *decoded = allocate(count > 0 ? header->width : 0, 1);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        Bytes element =
            bytes_skip(source, header->width * (header->is_fortran ? fortran_index(header, i) : i));
        const char *text = header->is_unicode ? decoded : (const char *)element.data;
        size_t size = header->width;
        ok = !header->is_unicode || decode_code_points(header, element, decoded, &size);
        while (size > 0 && text[size - 1] == '\0') { /* the padding */
            size--;
        }
        ok = ok && succeeded(tenon_tensor_set_string(tensor, i, text, size));
    }
    free(decoded);
    return ok;
}

bool npy_decode(Bytes bytes, tenon_tensor **tensor) {
    Header header = {0};
    if (!parse_header(bytes, &header) || !check_size(&header, bytes.size - header.data_offset) ||
        !succeeded(tenon_tensor_create(header.type, header.shape, header.rank, tensor))) {
        return false;
    }
    if (header.type != TENON_STRING) {
        copy_elements(&header, bytes.data + header.data_offset, *tensor);
    } else if (!copy_strings(&header, bytes_skip(bytes, header.data_offset), *tensor)) {
        tensor_replace(tensor, NULL);
        return false;
    }
    return true;
}

static const char *type_code(tenon_type type) {
    for (size_t i = 0; i < COUNT_OF(TYPES); i++) {
        if (TYPES[i].type == type) {
            return TYPES[i].code;
        }
    }
    return NULL;
}

tenon_type npy_nearest_type(tenon_type type) {
    static const tenon_type WIDER[] = {[KIND_FLOAT] = TENON_FLOAT32,
                                       [KIND_SIGNED] = TENON_INT8,
                                       [KIND_UNSIGNED] = TENON_UINT8,
                                       [KIND_BOOL] = TENON_BOOL,
                                       [KIND_STRING] = TENON_STRING};
    return type_code(type) ? type : WIDER[type_kind(type)];
}

static Bytes encode_header(const tenon_tensor *tensor, const char *description) {
    const char *shape = "";
    for (size_t axis = 0; axis < tenon_tensor_rank(tensor); axis++) {
        shape = join(shape, " ", format("%" PRId64 ",", tenon_tensor_shape(tensor)[axis]));
    }
    const char *dictionary =
        format("{'descr': '%s', 'fortran_order': False, 'shape': (%s)}", description, shape);
    size_t start = LENGTH_OFFSET + sizeof(uint16_t);
    size_t length = ((start + strlen(dictionary)) / DATA_ALIGNMENT + 1) * DATA_ALIGNMENT - start;
    const uint8_t version_and_length[] = {1, 0, (uint8_t)length, (uint8_t)(length >> 8U)};
    Bytes bytes = {0};
    bytes_append(&bytes, MAGIC, strlen(MAGIC));
    bytes_append(&bytes, version_and_length, sizeof version_and_length);
    bytes_append(&bytes, format("%-*s\n", (int)length - 1, dictionary), length);
    return bytes;
}

/* Counts a string's code points, and stores them unless `codes` is NULL. SIZE_MAX if it is no
 * UTF-8. */
static size_t encode_code_points(const char *text, size_t size, uint8_t *codes) {
    size_t count = 0;
    for (size_t at = 0; at < size; count++) {
        uint32_t code = 0;
        size_t length = utf8_decode(text + at, &code);
        if (length == 0) {
            return SIZE_MAX;
        }
        if (codes) {
            memcpy(codes + count * CODE_POINT_BYTES, &code, CODE_POINT_BYTES);
        }
        at += length;
    }
    return count;
}

static Bytes encode_strings(const tenon_tensor *tensor) {
    size_t count = tenon_tensor_count(tensor);
    size_t most_bytes = 1;
    size_t most_codes = 1;
    for (size_t i = 0, size = 0; i < count; i++) {
        const char *text = tenon_tensor_string(tensor, i, &size);
        size_t codes = encode_code_points(text, size, NULL);
        most_bytes = size > most_bytes ? size : most_bytes;
        most_codes = codes > most_codes ? codes : most_codes;
    }
    bool is_unicode = most_codes != SIZE_MAX;
    size_t width = is_unicode ? most_codes * CODE_POINT_BYTES : most_bytes;
    uint8_t *elements = allocate(count, width);
    for (size_t i = 0, size = 0; i < count; i++) {
        const char *text = tenon_tensor_string(tensor, i, &size);
        if (is_unicode) {
            encode_code_points(text, size, elements + i * width);
        } else {
            memcpy(elements + i * width, text, size);
        }
    }
    Bytes bytes =
        encode_header(tensor, is_unicode ? format("<U%zu", most_codes) : format("|S%zu", width));
    bytes_append(&bytes, elements, count * width);
    free(elements);
    return bytes;
}

Bytes npy_encode(const tenon_tensor *tensor) {
    tenon_type type = tenon_tensor_type(tensor);
    if (type == TENON_STRING) {
        return encode_strings(tensor);
    }
    Bytes bytes = encode_header(
        tensor, format("%c%s", tenon_type_bits(type) == 8 ? '|' : '<', type_code(type)));
    bytes_append(&bytes, tenon_tensor_data(tensor), tenon_tensor_bytes(tensor));
    return bytes;
}
