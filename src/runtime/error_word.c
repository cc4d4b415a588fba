// Error words, and the names of the nodes that they can blame.
#include "runtime/error_word.h"

#include <string.h>

#include "runtime/session.h"

struct NodeLabels {
    atomic_int references;
    Arena arena;
    const char **items; // by node
    int count;
    // Layers that share one program raise the codes of the first. `counterparts` has a row for each
    // layer, with the counterparts of the nodes from `first` on.
    int layer_count;
    int first;
    int width;
    int *counterparts;
};

void node_labels_release(NodeLabels *labels) {
    if (labels && --labels->references == 0) {
        arena_free(&labels->arena);
        memory_free(labels);
    }
}

static bool copy_counterparts(NodeLabels *labels, const Layers *layers) {
    labels->layer_count = layers->count;
    labels->first = layers->starts[0];
    labels->width = layers->starts[1] - layers->starts[0];
    labels->counterparts =
        ARENA_NEW(&labels->arena, int, (size_t)labels->layer_count * labels->width);
    for (int at = 0; labels->counterparts && at < labels->layer_count * labels->width; at++) {
        labels->counterparts[at] =
            layers_node(layers, labels->first + (at % labels->width), at / labels->width);
    }
    return labels->counterparts != NULL;
}

static NodeLabels *make_labels(const Session *session) {
    NodeLabels *labels = memory_zeroed(1, sizeof *labels);
    if (!labels) {
        return NULL;
    }
    labels->references = 1;
    labels->layer_count = 1;
    labels->count = session->model.flat.nodes.count;
    labels->items = ARENA_NEW(&labels->arena, const char *, labels->count);
    bool has_memory = labels->items && (!session->compiler.layers.count ||
                                        copy_counterparts(labels, &session->compiler.layers));
    for (int node = 0; node < labels->count && has_memory; node++) {
        NodeLabel label = flat_graph_label(&session->model.flat, node);
        labels->items[node] = arena_string(&labels->arena, label.text, strlen(label.text));
        has_memory = labels->items[node] != NULL;
    }
    if (!has_memory) {
        node_labels_release(labels);
    }
    return has_memory ? labels : NULL;
}

Status error_words_create(Session *session, ErrorWords **words) {
    mutex_lock(&session->mutex);
    session->executor.labels =
        session->executor.labels ? session->executor.labels : make_labels(session);
    NodeLabels *labels = session->executor.labels;
    mutex_unlock(&session->mutex);
    *words = labels ? memory_zeroed(1, sizeof **words) : NULL;
    if (!*words) {
        return fail_memory();
    }
    (*words)->references = 1;
    (*words)->labels = labels;
    (*words)->bytes = error_word_offset(labels->layer_count - 1) + sizeof(int32_t);
    labels->references++;
    return TENON_OK;
}

void error_words_release(ErrorWords *words) {
    if (!words || --words->references > 0) {
        return;
    }
    for (int index = 0; index < MAX_DEVICES; index++) {
        tensor_release(words->words[index]);
    }
    node_labels_release(words->labels);
    memory_free(words);
}

int32_t error_words_first(const ErrorWords *words, const int32_t *copy, int32_t other) {
    const NodeLabels *labels = words->labels;
    int32_t largest = other;
    for (int layer = 0; layer < labels->layer_count; layer++) {
        int32_t code = copy[error_word_offset(layer) / sizeof *copy];
        int column = code > 0 ? error_code_origin(code) - labels->first : -1;
        if (column >= 0 && column < labels->width) {
            code = error_code(labels->counterparts[(layer * labels->width) + column],
                              error_code_fault(code));
        }
        largest = code > largest ? code : largest;
    }
    return largest;
}

Status error_words_settle(ErrorWords *words, int32_t code) {
    words->is_settled = true;
    if (code <= 0) {
        return TENON_OK;
    }
    Status status = fail_fault(code);
    int origin = error_code_origin(code);
    if (origin >= 0 && origin < words->labels->count) {
        error_prefix("%s", words->labels->items[origin]);
    }
    return status;
}

void unread_errors_release(UnreadErrors *unread) {
    if (unread && --unread->references == 0) {
        for (int at = 0; at < unread->count; at++) {
            error_words_release(unread->items[at]);
        }
        memory_free(unread);
    }
}

void tensor_set_unread_errors(Tensor *tensor, UnreadErrors *unread) {
    if (unread) {
        unread->references++;
    }
    unread_errors_release(tensor->unread_errors);
    tensor->unread_errors = unread;
}

static Status read_if_open(ErrorWords *words) {
    if (!error_words_are_open(words)) {
        return TENON_OK;
    }
    int32_t *copy = memory_zeroed(1, words->bytes);
    Status status = copy ? TENON_OK : fail_memory();
    int32_t code = 0;
    for (int index = 0; index < MAX_DEVICES && status == TENON_OK; index++) {
        if (words->words[index]) {
            status = tensor_download(words->words[index], copy);
            code = error_words_first(words, copy, code);
        }
    }
    memory_free(copy);
    return status == TENON_OK ? error_words_settle(words, code) : status;
}

Status tensor_check_error_words(const Tensor *tensor) {
    const UnreadErrors *unread = tensor->unread_errors;
    for (int at = 0; unread && at < unread->count; at++) {
        TRY(read_if_open(unread->items[at]));
    }
    return TENON_OK;
}
