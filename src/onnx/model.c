// A whole model, from a file or from bytes.
#include <string.h>

#include "base/text.h"
#include "onnx/reader.h"

enum {
    FIRST_IR_WITH_OPSETS = 3,
    FIRST_IR_WITH_OVERRIDES = 4, // before it, every initializer had to be an input
    IR_VERSION_TAG = 0x08        // the first byte of a model, as writers put fields in order
};

static bool is_folder(Reader *reader, const char *path) {
    Text inside = {0};
    text_print(&inside, "%s/.", path);
    bool found = path[0] != '\0' && path_resolve(&reader->scratch, text_string(&inside));
    text_free(&inside);
    return found;
}

static Bytes open_source(Reader *reader) {
    const OnnxSource *source = reader->source;
    if (!source->path) {
        return (Bytes){source->bytes, source->size};
    }
    if (is_folder(reader, source->path)) {
        wire_fail(&reader->wire, TENON_ERROR_FILE,
                  "this is a directory, not a model (name the .onnx file inside it)");
        return (Bytes){0};
    }
    const MappedFile *file = reader_map_file(reader, source->path);
    return file ? (Bytes){file->bytes, file->size} : (Bytes){0};
}

// Finding the graph walks all the outermost fields, which is where a wrong or cut file shows.
static Bytes find_graph(Reader *reader, Bytes file) {
    Wire probe = {0};
    Bytes graph = wire_bytes(&probe, file, MODEL_GRAPH);
    bool is_whole = wire_ok(&probe) && graph.data;
    if (is_whole &&
        (wire_count(&probe, file, MODEL_OPSET_IMPORT) > 0 ||
         wire_integer(&probe, file, MODEL_IR_VERSION, INT64_MAX) < FIRST_IR_WITH_OPSETS)) {
        return graph;
    }
    const char *known = recognise_file(file);
    if (known) {
        invalid(reader, "%s", known);
    } else if (!file.data || file.data[0] != IR_VERSION_TAG) {
        invalid(reader, "the file is not an ONNX model (pass a .onnx file)");
    } else if (probe.was_cut_off) {
        invalid(reader, "the file is truncated after %zu bytes (download or export it again)",
                file.size);
    } else {
        invalid(reader,
                "the file has no %s: it is truncated, damaged or not an ONNX model (download or "
                "export it again)",
                is_whole ? "opset" : "readable graph");
    }
    return (Bytes){0};
}

static const char *read_text(Wire *wire, Bytes message, int field) {
    return wire_string(wire, wire_bytes(wire, message, field));
}

static tenon_model_info read_info(Wire *wire, Bytes file, Bytes graph) {
    int count = wire_count(wire, file, MODEL_METADATA);
    const char **keys = WIRE_NEW(wire, const char *, count);
    const char **values = WIRE_NEW(wire, const char *, count);
    tenon_model_info info = {.producer_name = read_text(wire, file, MODEL_PRODUCER_NAME),
                             .producer_version = read_text(wire, file, MODEL_PRODUCER_VERSION),
                             .domain = read_text(wire, file, MODEL_DOMAIN),
                             .version = wire_integer(wire, file, MODEL_VERSION, 0),
                             .description = read_text(wire, file, MODEL_DOC_STRING),
                             .graph_name = read_text(wire, graph, GRAPH_NAME),
                             .graph_description = read_text(wire, graph, GRAPH_DOC_STRING),
                             .keys = keys,
                             .values = values};
    for (Items items = wire_items(wire, file, MODEL_METADATA);
         keys && values && wire_next(&items);) {
        keys[info.key_count] = read_text(wire, items.item, ENTRY_KEY);
        values[info.key_count++] = read_text(wire, items.item, ENTRY_VALUE);
    }
    return info;
}

static void read_model(Reader *reader, Bytes file) {
    Wire *wire = &reader->wire;
    OnnxModel *model = reader->model;
    Bytes graph = find_graph(reader, file);
    if (wire_count(wire, file, MODEL_OPSET_IMPORT) == 0) {
        opset_put(reader, 0, (Bytes){0}, 1);
    }
    opsets_read(reader, 0, file, MODEL_OPSET_IMPORT);
    functions_read(reader, file);
    reader->may_override = wire_integer(wire, file, MODEL_IR_VERSION, 0) >= FIRST_IR_WITH_OVERRIDES;
    graph_read(reader, NULL, graph, &model->graph);
    if (model->graph.output_count == 0) {
        invalid(reader, "the graph has no outputs (export the model again)");
    }
    model->info = read_info(wire, file, graph);
    OnnxValue *values = WIRE_NEW(wire, OnnxValue, reader->values.count);
    if (values) {
        memcpy(values, reader->values.items, (size_t)reader->values.count * sizeof *values);
        model->values = values;
        model->value_count = reader->values.count;
    }
}

Status onnx_model_read(const OnnxSource *source, OnnxModel *model) {
    *model = (OnnxModel){0};
    Reader reader = {.wire = {.arena = &model->arena},
                     .source = source,
                     .model = model,
                     .strings = &model->strings};
    Bytes file = open_source(&reader);
    if (reader_ok(&reader)) {
        read_model(&reader, file);
    }
    table_free(&reader.table);
    arena_free(&reader.scratch);
    if (!reader_ok(&reader)) {
        onnx_model_free(model);
    }
    return reader.wire.status;
}

Status onnx_model_check(const OnnxModel *model) {
    for (int i = 0; i < model->files.count; i++) {
        if (!snapshot_is_intact(model->files.items[i])) {
            return fail(TENON_ERROR_FILE, "a file of the model was overwritten before the session "
                                          "could save a copy of it (load the model again)");
        }
    }
    return TENON_OK;
}

void onnx_model_free(OnnxModel *model) {
    for (int i = 0; i < model->files.count; i++) {
        snapshot_release(model->files.items[i]);
    }
    string_table_free(&model->strings);
    arena_free(&model->arena);
    *model = (OnnxModel){0};
}
