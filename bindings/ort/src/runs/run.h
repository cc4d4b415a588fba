// One inference, for Run, RunAsync and RunWithBinding.
#ifndef TENON_ORT_RUN_H
#define TENON_ORT_RUN_H

#include "values/memory_info.h"

typedef struct Request {
    OrtSession *session;
    const OrtRunOptions *options; // may be NULL
    const char *const *input_names;
    const OrtValue *const *inputs;
    size_t input_count;
    const char *const *output_names;
    OrtValue **outputs; // one that is NULL receives a new value, and the others are written
    size_t output_count;
    const OrtMemoryInfo *places; // for each new output; NULL puts them all on the host
} Request;

OrtStatus *request_check(const Request *request);

// If it fails, it has made no output.
OrtStatus *request_run(const Request *request);

#endif
