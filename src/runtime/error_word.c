// Error words, and the names of the nodes that they can blame.
#include "runtime/error_word.h"

#include <stdio.h>

#include "runtime/session.h"

// Layers that share one program share its error codes too.
#define LATER_LAYER ", or its counterpart in a later layer"

struct NodeLabels {
    atomic_int references;
    Arena arena;
    const char **items; // by origin
    int count;
};

void node_labels_release(NodeLabels *labels) {
    if (labels && --labels->references == 0) {
        arena_free(&labels->arena);
        memory_free(labels);
    }
}

static NodeLabels *make_labels(const Session *session) {
    NodeLabels *labels = memory_zeroed(1, sizeof *labels);
    if (!labels) {
        return NULL;
    }
    labels->references = 1;
    labels->count = session->script.nodes.count;
    labels->items = ARENA_NEW(&labels->arena, const char *, labels->count);
    bool has_memory = labels->items != NULL;
    for (int node = 0; node < labels->count && has_memory; node++) {
        NodeLabel label = script_label(&session->script, node);
        const Repeat *repeat = &session->repeat;
        bool is_in_layer =
            session->takes_turns && node >= repeat->starts[0] && node < repeat->starts[1];
        char text[sizeof label.text + sizeof LATER_LAYER];
        int length =
            snprintf(text, sizeof text, "%s%s", label.text, is_in_layer ? LATER_LAYER : "");
        labels->items[node] = arena_string(&labels->arena, text, (size_t)length);
        has_memory = labels->items[node] != NULL;
    }
    if (!has_memory) {
        node_labels_release(labels);
    }
    return has_memory ? labels : NULL;
}

Status error_words_create(Session *session, ErrorWords **words) {
    mutex_lock(&session->mutex);
    session->labels = session->labels ? session->labels : make_labels(session);
    NodeLabels *labels = session->labels;
    mutex_unlock(&session->mutex);
    *words = labels ? memory_zeroed(1, sizeof **words) : NULL;
    if (!*words) {
        return fail_memory();
    }
    (*words)->references = 1;
    (*words)->labels = labels;
    labels->references++;
    return TENON_OK;
}

void error_words_release(ErrorWords *words) {
    if (!words || --words->references > 0) {
        return;
    }
    for (int index = 0; index < MAX_DEVICES; index++) {
        tenon_tensor_release(words->words[index]);
    }
    node_labels_release(words->labels);
    memory_free(words);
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

void tensor_set_error_words(Tensor *tensor, ErrorWords *words) {
    if (words) {
        words->references++;
    }
    error_words_release(tensor->error_words);
    tensor->error_words = words;
}

Status tensor_check_error_words(const Tensor *tensor) {
    ErrorWords *words = tensor->error_words;
    if (!error_words_are_open(words)) {
        return TENON_OK;
    }
    int32_t largest = 0;
    for (int index = 0; index < MAX_DEVICES; index++) {
        int32_t code = 0;
        TRY(words->words[index] ? tenon_tensor_read(words->words[index], &code, sizeof code)
                                : TENON_OK);
        largest = code > largest ? code : largest;
    }
    return error_words_settle(words, largest);
}
