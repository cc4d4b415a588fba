// The providers that a client has appended to its options.
#ifndef TENON_ORT_PROVIDERS_H
#define TENON_ORT_PROVIDERS_H

#include "pairs.h"

enum { MOST_PROVIDERS = 3 }; // all but the CPU, which ends every list

typedef struct Provider {
    const char *name; // Tenon's
    char *settings;
    tenon_context *context; // for TensorRT, CUDA's on the client's stream, or else NULL
} Provider;

typedef struct Providers {
    Provider items[MOST_PROVIDERS];
    size_t count;
    int cuda_device;
    bool prefers_gpu; // with no items, asks for the best GPU that there is
} Providers;

// The providers' part of a session's options, which points into it.
typedef struct Placement {
    char names[64];
    tenon_context *contexts[MOST_PROVIDERS];
    tenon_context_options context_options;
} Placement;

// `name` is ONNX Runtime's. It opens the device, so that a missing one is reported here.
OrtStatus *providers_append(Providers *providers, const char *name,
                            const OrtKeyValuePairs *options);
OrtStatus *providers_copy(Providers *copy, const Providers *providers);
void providers_clear(Providers *providers);
void providers_place(const Providers *providers, int threads, Placement *placement,
                     tenon_session_options *options);

// The address in the option user_compute_stream, or NULL.
void *user_stream(const OrtKeyValuePairs *options);

#endif
