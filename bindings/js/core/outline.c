// A model's outline is the model without its large weights: each becomes external data that names
// the model's own file. The module's memory never shrinks, so the weights must not pass through it
// all at once.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/source.h"
#include "onnx/schema.h"
#include "onnx/wire.h"

enum {
    LARGE_BYTES = 8192,
    WINDOW_BYTES = 16384, // read at once, since each read of a Blob is slow
    NUMBER_CAPACITY = 21
};

typedef struct Range {
    uint64_t start;
    uint64_t end;
} Range;

// A field of the file: `whole` includes the tag, and `body` is empty for a number.
typedef struct FileField {
    WireField head;
    Range whole;
    Range body;
} FileField;

// A run of the outline's bytes.
typedef struct Piece {
    Range range;
    bool is_new; // it lies in `new_bytes`, not in the file
} Piece;

typedef struct Outliner {
    const tenon_external_data *file;
    Wire wire;
    Range buffered; // the part of the file that `window` holds
    uint8_t window[WINDOW_BYTES];
    Text new_bytes;
    LIST(Piece) pieces;
    uint64_t size; // of all the pieces
} Outliner;

static uint64_t range_size(Range range) {
    return range.end - range.start;
}

// At most `most` bytes from the start of a range.
static Range range_front(Range range, uint64_t most) {
    return (Range){range.start, range_size(range) < most ? range.end : range.start + most};
}

// ---- Reading

static Status read_range(const tenon_external_data *file, Range range, void *destination) {
    Source source = {file->location, file->read, file->user, range.start};
    return source_read(&source, destination, (size_t)range_size(range));
}

// Takes the first field off `rest`, without reading its body.
static bool next_field(Outliner *outliner, Range *rest, FileField *field) {
    Wire *wire = &outliner->wire;
    if (!wire_ok(wire) || range_size(*rest) == 0) {
        return false;
    }
    Range head = range_front(*rest, MAX_FIELD_HEAD);
    if (head.start < outliner->buffered.start || head.end > outliner->buffered.end) {
        outliner->buffered = range_front((Range){head.start, outliner->file->size}, WINDOW_BYTES);
        wire->status = read_range(outliner->file, outliner->buffered, outliner->window);
    }
    Bytes bytes = {outliner->window + (head.start - outliner->buffered.start),
                   (size_t)range_size(head)};
    if (!wire_take_head(wire, &bytes, &field->head)) {
        return false;
    }
    uint64_t start = head.end - bytes.size;
    uint64_t length = field->head.encoding == ENCODING_BYTES ? field->head.value : 0;
    if (length > rest->end - start) {
        wire->status = TENON_ERROR_MODEL;
        return false;
    }
    field->body = (Range){start, start + length};
    field->whole = (Range){rest->start, field->body.end};
    rest->start = field->body.end;
    return true;
}

// Finds a tensor's raw data, if it is large and nothing else in the tensor says where its data is.
static bool find_large_data(Outliner *outliner, Range tensor, FileField *raw) {
    int raw_count = 0;
    for (FileField field; next_field(outliner, &tensor, &field);) {
        WireField head = field.head;
        bool is_default = head.encoding == ENCODING_VARINT && head.value == 0;
        if (head.number == TENSOR_EXTERNAL_DATA ||
            (head.number == TENSOR_DATA_LOCATION && !is_default)) {
            return false;
        }
        if (head.number == TENSOR_RAW_DATA) {
            *raw = field;
            raw_count++;
        }
    }
    return raw_count == 1 && range_size(raw->body) >= LARGE_BYTES;
}

// ---- Writing

static bool add_piece(Outliner *outliner, Piece piece) {
    outliner->size += range_size(piece.range);
    return wire_check_memory(&outliner->wire,
                             LIST_PUSH(outliner->wire.arena, &outliner->pieces, piece));
}

// Neighbouring ranges of the file join into one piece, so that one read copies them.
static void keep(Outliner *outliner, Range range) {
    Piece *pieces = outliner->pieces.items;
    int last = outliner->pieces.count - 1;
    if (last >= 0 && !pieces[last].is_new && pieces[last].range.end == range.start) {
        pieces[last].range.end = range.end;
        outliner->size += range_size(range);
    } else if (range_size(range)) {
        add_piece(outliner, (Piece){.range = range});
    }
}

static void put_entry(Text *text, const char *key, const char *value) {
    Text entry = {0};
    wire_put_string(&entry, ENTRY_KEY, key);
    wire_put_string(&entry, ENTRY_VALUE, value);
    wire_put_message(text, TENSOR_EXTERNAL_DATA, entry);
}

static void put_number_entry(Text *text, const char *key, uint64_t number) {
    char digits[NUMBER_CAPACITY];
    snprintf(digits, sizeof digits, "%" PRIu64, number);
    put_entry(text, key, digits);
}

static void outline_tensor(Outliner *outliner, Range tensor) {
    FileField raw = {0};
    if (!find_large_data(outliner, tensor, &raw)) {
        keep(outliner, tensor);
        return;
    }
    keep(outliner, (Range){tensor.start, raw.whole.start});
    keep(outliner, (Range){raw.whole.end, tensor.end});
    Text *text = &outliner->new_bytes;
    size_t start = text->length;
    put_entry(text, "location", outliner->file->location);
    put_number_entry(text, "offset", raw.body.start);
    put_number_entry(text, "length", range_size(raw.body));
    wire_put_number(text, TENSOR_DATA_LOCATION, LOCATION_EXTERNAL); // overrides an earlier default
    add_piece(outliner, (Piece){{start, text->length}, .is_new = true});
}

// `path` has a field number for each level down to the tensors, and then 0.
static void outline_message(Outliner *outliner, Range message, const int *path) {
    if (*path == 0) {
        outline_tensor(outliner, message);
        return;
    }
    for (FileField field; next_field(outliner, &message, &field);) {
        if (field.head.number != (uint64_t)*path || range_size(field.body) < LARGE_BYTES) {
            keep(outliner, field.whole);
            continue;
        }
        // The field's head holds the new length of its body, so it is filled in afterwards.
        int head = outliner->pieces.count;
        uint64_t size_before = outliner->size;
        if (add_piece(outliner, (Piece){.is_new = true})) {
            outline_message(outliner, field.body, path + 1);
            size_t start = outliner->new_bytes.length;
            wire_put_head(&outliner->new_bytes, *path, outliner->size - size_before);
            outliner->pieces.items[head].range = (Range){start, outliner->new_bytes.length};
            outliner->size += outliner->new_bytes.length - start;
        }
    }
}

static Status join_pieces(const Outliner *outliner, tenon_external_data *outline) {
    uint8_t *bytes = outliner->size < INT32_MAX ? memory_allocate((size_t)outliner->size) : NULL;
    if (!bytes) {
        return fail(TENON_ERROR_MEMORY, "WebAssembly's memory has no room for %" PRIu64 " bytes",
                    outliner->size);
    }
    uint8_t *next = bytes;
    for (int index = 0; index < outliner->pieces.count; index++) {
        Piece piece = outliner->pieces.items[index];
        if (piece.is_new) {
            memcpy(next, outliner->new_bytes.data + piece.range.start,
                   (size_t)range_size(piece.range));
        } else if (read_range(outliner->file, piece.range, next) != TENON_OK) {
            memory_free(bytes);
            return TENON_ERROR_FILE;
        }
        next += range_size(piece.range);
    }
    *outline = (tenon_external_data){.bytes = bytes, .size = outliner->size};
    return TENON_OK;
}

// Reads the model through `file->read`. The caller frees `outline->bytes` with js_free.
TENON_API tenon_status js_outline_model(const tenon_external_data *file,
                                        tenon_external_data *outline) {
    static const int PATH_TO_WEIGHTS[] = {MODEL_GRAPH, GRAPH_INITIALIZER, 0};
    Arena arena = {0};
    Outliner outliner = {.file = file, .wire = {.arena = &arena}};
    Range whole = {0, file->size};
    outline_message(&outliner, whole, PATH_TO_WEIGHTS);
    if (outliner.wire.status == TENON_ERROR_MODEL) {
        // A damaged file is left as it is, so that loading it says what is wrong.
        outliner.wire.status = TENON_OK;
        outliner.pieces.count = 0;
        outliner.size = 0;
        keep(&outliner, whole);
    }
    wire_check_memory(&outliner.wire, !outliner.new_bytes.failed);
    Status status =
        wire_ok(&outliner.wire) ? join_pieces(&outliner, outline) : outliner.wire.status;
    text_free(&outliner.new_bytes);
    arena_free(&arena);
    return status;
}
