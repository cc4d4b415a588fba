// Weights that a client gives in memory: whole files of external data, and single initializers.
#ifndef TENON_ORT_WEIGHTS_H
#define TENON_ORT_WEIGHTS_H

#include "status.h"

// It owns the names, and a reference to each tensor. All zeros is an empty set.
typedef struct Weights {
    tenon_external_data *files;
    size_t file_count;
    bool owns_bytes; // of the files
    tenon_binding *initializers;
    size_t initializer_count;
} Weights;

// The bytes of the files stay the client's.
OrtStatus *weights_copy(Weights *copy, const Weights *weights);

// Copies the files alone, with their bytes, which the client may free once its session is made.
OrtStatus *weights_keep_files(Weights *copy, const Weights *weights);

void weights_clear(Weights *weights);

#endif
