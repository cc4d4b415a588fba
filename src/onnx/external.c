// Tensor data that lies in other files. A model may name only files under its own folder.
#include <string.h>

#include "onnx/reader.h"

enum {
    MAX_DECIMAL_DIGITS = 19, // any number of that many fits 64 bits
    RESIDENT_BYTES = 4096,   // what may be a shape or a scalar is read from a source at once
    HEAD_BYTES = 1024        // enough to recognise a file by
};

typedef struct ExternalFile {
    Bytes contents; // with a source, only their start
    uint64_t size;
    bool is_mapped;
    Source source;
} ExternalFile;

static Bytes find_entry(Wire *wire, Bytes tensor, const char *key) {
    Bytes value = {0};
    for (Items entries = wire_items(wire, tensor, TENSOR_EXTERNAL_DATA); wire_next(&entries);) {
        if (bytes_are(wire_bytes(wire, entries.item, ENTRY_KEY), key)) {
            value = wire_bytes(wire, entries.item, ENTRY_VALUE);
        }
    }
    return value;
}

static uint64_t find_number(Reader *reader, Bytes tensor, const char *key, uint64_t fallback) {
    Bytes text = find_entry(&reader->wire, tensor, key);
    uint64_t number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < '0' || text.data[i] > '9' || i == MAX_DECIMAL_DIGITS) {
            invalid(reader, "the %s of its external data, \"%.*s\", is not a number of bytes", key,
                    QUOTED(text));
            return fallback;
        }
        number = number * 10 + (uint64_t)(text.data[i] - '0');
    }
    return text.size > 0 ? number : fallback;
}

// The folder of `path` with its final slash, followed by `name`.
static const char *path_beside(Reader *reader, const char *path, const char *name) {
    size_t folder_length = path_folder_length(path);
    size_t name_size = strlen(name) + 1;
    char *joined = ARENA_NEW(&reader->scratch, char, folder_length + name_size);
    if (!wire_check_memory(&reader->wire, joined != NULL)) {
        return "";
    }
    memcpy(joined, path, folder_length);
    memcpy(joined + folder_length, name, name_size);
    return joined;
}

static bool lies_beside(Reader *reader, const char *resolved, const char *model_path) {
    const char *folder = path_resolve(&reader->scratch, path_beside(reader, model_path, "."));
    if (!folder) {
        return false;
    }
    size_t length = strlen(folder);
    length -= folder[length - 1] == '/'; // a root
    return strncmp(resolved, folder, length) == 0 && resolved[length] == '/';
}

// A path whose folder is the one given.
static const char *path_inside(Reader *reader, const char *folder) {
    return scoped_name(reader, &(Scope){.prefix = *folder ? folder : "."}, bytes_of("model"));
}

// A leading backslash may name another machine, which Windows would contact to resolve the path.
static bool points_outwards(const char *location) {
    for (const char *dots = strstr(location, ".."); dots; dots = strstr(dots + 1, "..")) {
        if ((dots == location || dots[-1] == '/') && (dots[2] == '/' || dots[2] == '\0')) {
            return true;
        }
    }
    return location[0] == '/' || location[0] == '\\';
}

// In a download cache the model and its data are both links into one folder of blobs, so the
// folder of the resolved model counts as the model's own too.
static const char *resolve_location(Reader *reader, const char *location) {
    const OnnxSource *source = reader->source;
    const char *model = source->path ? source->path : path_inside(reader, source->folder);
    if (!points_outwards(location)) {
        const char *target = source->path ? path_resolve(&reader->scratch, model) : NULL;
        const char *path = path_resolve(&reader->scratch, path_beside(reader, model, location));
        if (!path && target) {
            path = path_resolve(&reader->scratch, path_beside(reader, target, location));
        }
        if (!path) {
            wire_fail(&reader->wire, TENON_ERROR_FILE,
                      "its external data \"%s\" was not found (put that file beside the model)",
                      location);
            return NULL;
        }
        if (lies_beside(reader, path, model) || (target && lies_beside(reader, path, target))) {
            return path;
        }
    }
    invalid(reader,
            "its external data \"%s\" lies outside the model's folder (keep it beside the model, "
            "under a relative name)",
            location);
    return NULL;
}

const MappedFile *reader_map_file(Reader *reader, const char *path) {
    Hash key = name_key(SPACE_FILE, 0, bytes_of(path));
    const MappedFile *known = name_find(reader, key);
    if (known || !reader_ok(reader)) {
        return known;
    }
    MappedFile file = {0};
    Snapshot *snapshot = NULL;
    reader->wire.status = snapshot_take(path, reader->source->meanwhile, &snapshot, &file);
    if (!reader_ok(reader)) {
        return NULL;
    }
    OnnxModel *model = reader->model;
    if (!wire_check_memory(&reader->wire, LIST_PUSH(&model->arena, &model->files, snapshot))) {
        snapshot_release(snapshot);
        return NULL;
    }
    return name_put(reader, key, &file, sizeof file);
}

static const char *without_leading_dot(const char *location) {
    return strncmp(location, "./", 2) == 0 ? location + 2 : location;
}

static const void *read_resident(Reader *reader, const Source *source, size_t bytes) {
    void *data = wire_allocate(&reader->wire, bytes, 1);
    if (data) {
        reader->wire.status = source_read(source, data, bytes);
    }
    return data;
}

static ExternalFile open_given(Reader *reader, const char *location,
                               const tenon_external_data *given) {
    ExternalFile file = {{given->bytes, (size_t)given->size}, .size = given->size};
    if (!given->bytes) {
        file.source = (Source){location, given->read, given->user, 0};
        file.contents.size = given->size < HEAD_BYTES ? (size_t)given->size : HEAD_BYTES;
        file.contents.data = read_resident(reader, &file.source, file.contents.size);
    }
    return file;
}

static ExternalFile open_location(Reader *reader, const char *location) {
    const OnnxSource *source = reader->source;
    for (size_t i = 0; i < source->external_data_count; i++) {
        const tenon_external_data *given = &source->external_data[i];
        if (given->location && (given->bytes || given->read) &&
            strcmp(without_leading_dot(given->location), without_leading_dot(location)) == 0) {
            return open_given(reader, location, given);
        }
    }
    if (!source->path && !source->folder) {
        wire_fail(&reader->wire, TENON_ERROR_FILE,
                  "its data is in the file \"%s\" (pass that as external data, or load the model "
                  "from its path)",
                  location);
        return (ExternalFile){0};
    }
    const char *path = resolve_location(reader, location);
    if (!path) {
        return (ExternalFile){0};
    }
    const MappedFile *file = reader_map_file(reader, path);
    if (!file) {
        error_prefix("its external data \"%s\"", location);
        return (ExternalFile){0};
    }
    reader->mapped_bytes += file->size;
    return (ExternalFile){{file->bytes, file->size}, .size = file->size, .is_mapped = true};
}

static const ExternalFile *find_file(Reader *reader, Bytes location) {
    if (!reader->source) {
        unsupported(reader, "its data is in another file, which only a model's tensors may use");
        return NULL;
    }
    if (location.size == 0 || memchr(location.data, '\0', location.size)) {
        invalid(reader, "its data is external, but it names no file");
        return NULL;
    }
    Hash key = name_key(SPACE_LOCATION, 0, location);
    const ExternalFile *known = name_find(reader, key);
    if (known) {
        return known;
    }
    ExternalFile file = open_location(reader, wire_string(&reader->wire, location));
    return reader_ok(reader) ? name_put(reader, key, &file, sizeof file) : NULL;
}

// Many tensors may name the same bytes, and each gets a copy.
static void count_resident(Reader *reader, size_t bytes) {
    uint64_t allowed = add_saturating((uint64_t)MAX_REREAD_MIB * MIB, reader->mapped_bytes);
    for (size_t i = 0; i < reader->source->external_data_count; i++) {
        allowed = add_saturating(allowed, reader->source->external_data[i].size);
    }
    reader->resident_bytes += bytes;
    if (reader->resident_bytes > allowed) {
        unsupported(reader, "constants repeat more than %d MiB of external data (share them)",
                    MAX_REREAD_MIB);
    }
}

static void take_from_source(Reader *reader, Source source, bool may_defer, OnnxTensor *tensor) {
    size_t bytes = (size_t)raw_size(tensor);
    if (!may_defer || bytes <= RESIDENT_BYTES) {
        count_resident(reader, bytes);
        tensor->data = read_resident(reader, &source, bytes);
        return;
    }
    Source *kept = WIRE_NEW(&reader->wire, Source, 1);
    if (kept) {
        *kept = source;
    }
    tensor->source = kept;
}

void external_data_read(Reader *reader, Bytes message, bool may_defer, OnnxTensor *tensor) {
    uint64_t needed = raw_size(tensor);
    uint64_t offset = find_number(reader, message, "offset", 0);
    uint64_t length = find_number(reader, message, "length", needed);
    if (!size_matches(reader, tensor, length)) {
        return;
    }
    if (needed == 0) {
        tensor->data = wire_allocate(&reader->wire, 0, 1);
        return;
    }
    Bytes location = find_entry(&reader->wire, message, "location");
    const ExternalFile *file = reader_ok(reader) ? find_file(reader, location) : NULL;
    if (!file) {
        return;
    }
    Bytes contents = file->contents;
    if (is_lfs_pointer(contents)) { // which is long enough to pass for a small tensor
        invalid(reader, "its external data \"%.*s\": %s", QUOTED(location),
                recognise_file(contents));
        return;
    }
    if (offset > file->size || length > file->size - offset) {
        const char *cause = recognise_file(contents);
        invalid(reader, "it needs %llu bytes at offset %llu of \"%.*s\", which has only %llu: %s",
                (unsigned long long)length, (unsigned long long)offset, QUOTED(location),
                (unsigned long long)file->size,
                cause ? cause : "the file is truncated (download it again)");
        return;
    }
    if (file->source.read) {
        Source source = file->source;
        source.offset = offset;
        take_from_source(reader, source, may_defer, tensor);
        return;
    }
    if (type_code_bits(tensor->type) != type_bits(tensor->type)) { // it will be unpacked
        count_resident(reader, (size_t)length);
    }
    tensor->data = contents.data + offset;
    tensor->is_mapped = file->is_mapped;
}
