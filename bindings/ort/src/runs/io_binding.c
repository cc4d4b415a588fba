// OrtIoBinding: the inputs and outputs of a run, kept from one run to the next.
#include "runs/run.h"
#include "sessions/session.h"
#include "tenon/cuda.h"
#include "values/value.h"

// Parallel arrays, as a request wants them.
typedef struct Bound {
    char **names;
    OrtValue **values;     // an output that is bound to a device has none before its first run
    OrtMemoryInfo *places; // such an output's device; for the others, the name is empty
    size_t count;
} Bound;

struct OrtIoBinding {
    OrtSession *session;
    Bound inputs;
    Bound outputs;
};

static void clear(Bound *bound) {
    for (size_t index = 0; index < bound->count; index++) {
        free(bound->names[index]);
        ort_ReleaseValue(bound->values[index]);
    }
    free((void *)bound->names);
    free((void *)bound->values);
    free(bound->places);
    *bound = (Bound){0};
}

static OrtStatus *add_name(Bound *bound, const char *name) {
    size_t count = bound->count + 1;
    char **names = (char **)realloc((void *)bound->names, count * sizeof *names);
    bound->names = names ? names : bound->names;
    OrtValue **values = (OrtValue **)realloc((void *)bound->values, count * sizeof *values);
    bound->values = values ? values : bound->values;
    OrtMemoryInfo *places = realloc(bound->places, count * sizeof *places);
    bound->places = places ? places : bound->places;
    if (!names || !values || !places || !(names[bound->count] = strdup(name))) {
        return fail_memory();
    }
    values[bound->count++] = NULL;
    return NULL;
}

// To a value, or else to a place.
static OrtStatus *bind(Bound *bound, const char *name, const OrtValue *value,
                       const OrtMemoryInfo *place) {
    OrtValue *shared = NULL;
    if (value) {
        TRY(value_share(value, &shared));
    }
    size_t at = 0;
    while (at < bound->count && strcmp(bound->names[at], name) != 0) {
        at++;
    }
    OrtStatus *status = at == bound->count ? add_name(bound, name) : NULL;
    if (status) {
        ort_ReleaseValue(shared);
        return status;
    }
    ort_ReleaseValue(bound->values[at]);
    bound->values[at] = shared;
    bound->places[at] = place ? *place : (OrtMemoryInfo){0};
    return NULL;
}

OrtStatus *ort_CreateIoBinding(OrtSession *session, OrtIoBinding **out) {
    REQUIRE(session && out);
    if (!(*out = calloc(1, sizeof **out))) {
        return fail_memory();
    }
    (*out)->session = session;
    return NULL;
}

void ort_ClearBoundInputs(OrtIoBinding *binding) {
    if (binding) {
        clear(&binding->inputs);
    }
}

void ort_ClearBoundOutputs(OrtIoBinding *binding) {
    if (binding) {
        clear(&binding->outputs);
    }
}

void ort_ReleaseIoBinding(OrtIoBinding *binding) {
    ort_ClearBoundInputs(binding);
    ort_ClearBoundOutputs(binding);
    free(binding);
}

OrtStatus *ort_BindInput(OrtIoBinding *binding, const char *name, const OrtValue *value) {
    REQUIRE(binding && name && value);
    return bind(&binding->inputs, name, value, NULL);
}

OrtStatus *ort_BindOutput(OrtIoBinding *binding, const char *name, const OrtValue *value) {
    REQUIRE(binding && name && value);
    return bind(&binding->outputs, name, value, NULL);
}

OrtStatus *ort_BindOutputToDevice(OrtIoBinding *binding, const char *name,
                                  const OrtMemoryInfo *place) {
    REQUIRE(binding && name && place);
    return bind(&binding->outputs, name, NULL, place);
}

OrtStatus *ort_RunWithBinding(OrtSession *session, const OrtRunOptions *options,
                              const OrtIoBinding *binding) {
    REQUIRE(session && binding);
    const Bound *inputs = &binding->inputs;
    const Bound *outputs = &binding->outputs;
    // Each run makes new ones, so that their shapes may change and the client's copies stay.
    for (size_t index = 0; index < outputs->count; index++) {
        if (*outputs->places[index].name) {
            ort_ReleaseValue(outputs->values[index]);
            outputs->values[index] = NULL;
        }
    }
    return request_run(&(Request){session, options, (const char *const *)inputs->names,
                                  (const OrtValue *const *)inputs->values, inputs->count,
                                  (const char *const *)outputs->names, outputs->values,
                                  outputs->count, outputs->places});
}

OrtStatus *ort_SynchronizeBoundInputs(OrtIoBinding *binding) {
    REQUIRE(binding);
    tenon_context *cuda = binding->session->contexts[DEVICE_CUDA];
    return cuda ? check(tenon_cuda_synchronize(cuda)) : NULL;
}

// A run returns only once its outputs are written.
OrtStatus *ort_SynchronizeBoundOutputs(OrtIoBinding *binding) {
    REQUIRE(binding);
    return NULL;
}

// The names follow each other with no terminators.
OrtStatus *ort_GetBoundOutputNames(const OrtIoBinding *binding, OrtAllocator *allocator,
                                   char **names, size_t **lengths, size_t *count) {
    REQUIRE(binding && allocator && names && lengths && count);
    const Bound *outputs = &binding->outputs;
    *names = NULL;
    *lengths = NULL;
    *count = 0;
    if (outputs->count == 0) {
        return NULL;
    }
    TRY(ort_AllocatorAlloc(allocator, outputs->count * sizeof **lengths, (void **)lengths));
    size_t total = 0;
    for (size_t index = 0; index < outputs->count; index++) {
        (*lengths)[index] = strlen(outputs->names[index]);
        total += (*lengths)[index];
    }
    if (!(*names = allocator->Alloc(allocator, total + 1))) {
        allocator->Free(allocator, *lengths);
        return fail_memory();
    }
    for (char *end = *names; *count < outputs->count; ++*count) {
        memcpy(end, outputs->names[*count], (*lengths)[*count] + 1);
        end += (*lengths)[*count];
    }
    return NULL;
}

// An output that no run has made yet is an absent optional.
static OrtStatus *share_output(const OrtValue *value, OrtValue **out) {
    if (value) {
        return value_share(value, out);
    }
    tenon_tensor *nothing = NULL;
    TRY(check(tenon_nothing_create(&nothing)));
    return value_adopt(nothing, &host_memory, out);
}

OrtStatus *ort_GetBoundOutputValues(const OrtIoBinding *binding, OrtAllocator *allocator,
                                    OrtValue ***out, size_t *count) {
    REQUIRE(binding && allocator && out && count);
    const Bound *outputs = &binding->outputs;
    OrtValue **values = NULL;
    if (outputs->count > 0) {
        TRY(ort_AllocatorAlloc(allocator, outputs->count * sizeof *values, (void **)&values));
    }
    for (size_t index = 0; index < outputs->count; index++) {
        OrtStatus *status = share_output(outputs->values[index], &values[index]);
        if (status) {
            while (index > 0) {
                ort_ReleaseValue(values[--index]);
            }
            allocator->Free(allocator, (void *)values);
            return status;
        }
    }
    *out = values;
    *count = outputs->count;
    return NULL;
}
