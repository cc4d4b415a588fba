// The error word: one number on a GPU, into which a run's kernels raise the code of a fault in the
// data (ir/fault.h). It comes back together with the run's outputs, so it costs no wait of its own.
//
// Layers that share one program have a word each, in one tensor.
//
// A run may be released without ever being polled. So the outputs that it leaves on a device keep
// its error words, with those that its inputs kept, and whatever reads those outputs first reports
// the fault.
#ifndef TENON_RUNTIME_ERROR_WORD_H
#define TENON_RUNTIME_ERROR_WORD_H

#include "compiler/plan.h"
#include "runtime/tensor.h"

typedef struct ErrorWords ErrorWords;
typedef struct NodeLabels NodeLabels;

// A run's error words, by the session's contexts. NULL where no kernel could raise a fault.
struct ErrorWords {
    atomic_int references;
    atomic_bool is_settled; // they have been read, and any fault has been reported
    Tensor *words[MAX_DEVICES];
    size_t bytes; // of each of those
    NodeLabels *labels;
};

// Makes the labels of the session's nodes on first use, which may outlive the session.
Status error_words_create(tenon_session *session, ErrorWords **words);
void error_words_release(ErrorWords *words);
void node_labels_release(NodeLabels *labels);

static inline bool error_words_are_open(const ErrorWords *words) {
    return words && !words->is_settled;
}

// The code of the earliest node, among those in a copy of one context's words and `other`; or 0.
int32_t error_words_first(const ErrorWords *words, const int32_t *copy, int32_t other);

// Settles the words, given the code of their first fault, and fails unless that is 0.
Status error_words_settle(ErrorWords *words, int32_t code);

// The words of the runs behind a tensor that nobody has read yet, oldest first. They are bounded,
// since a state may be fed back for ever and never be read.
enum { MOST_UNREAD = 8 };
struct UnreadErrors {
    atomic_int references;
    int count;
    ErrorWords *items[MOST_UNREAD];
};

void unread_errors_release(UnreadErrors *unread);

// Replaces the words that a tensor waits on. `unread` may be NULL.
void tensor_set_unread_errors(Tensor *tensor, UnreadErrors *unread);

// Reads the tensor's error words, if they are still open. It waits for the device.
Status tensor_check_error_words(const Tensor *tensor);

#endif
