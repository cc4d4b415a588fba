#include "runs/run.h"

#include "runs/run_options.h"
#include "sessions/session.h"
#include "values/value.h"

// The request in Tenon's terms, in one allocation. It holds a reference to each tensor.
typedef struct Bindings {
    tenon_binding *inputs;
    tenon_binding *outputs;
    tenon_context **output_contexts;
} Bindings;

OrtStatus *request_check(const Request *request) {
    bool has_inputs = request->input_count == 0 || (request->input_names && request->inputs);
    if (!request->session || !has_inputs) {
        return fail(ORT_INVALID_ARGUMENT, "a run needs a session, and its inputs with their names");
    }
    if (request->output_count == 0 || !request->output_names || !request->outputs) {
        return fail(ORT_INVALID_ARGUMENT, "a run needs at least one output, with its name");
    }
    return NULL;
}

static OrtStatus *bind_value(const OrtSession *session, const char *name, const OrtValue *value,
                             tenon_binding *binding) {
    if (!name) {
        return fail(ORT_INVALID_ARGUMENT, "the name of an input or an output is null");
    }
    binding->name = name;
    tenon_context *cuda = NULL;
    if (value && value->cuda_pointer) {
        TRY(session_context_for(session, &value->memory, &cuda));
    }
    return value ? value_tensor(value, cuda, &binding->tensor) : NULL;
}

static OrtStatus *bind_all(const Request *request, const Bindings *bindings) {
    const OrtSession *session = request->session;
    for (size_t index = 0; index < request->input_count; index++) {
        const char *name = request->input_names[index];
        TRY(bind_value(session, name, request->inputs[index], &bindings->inputs[index]));
        if (!request->inputs[index]) {
            return fail(ORT_INVALID_ARGUMENT, "the input \"%s\" is null", name);
        }
    }
    for (size_t index = 0; index < request->output_count; index++) {
        // Tenon writes strings only to new tensors, so deliver_strings copies them.
        const OrtValue *given =
            has_strings(request->outputs[index]) ? NULL : request->outputs[index];
        TRY(bind_value(session, request->output_names[index], given, &bindings->outputs[index]));
        if (request->places && !request->outputs[index]) {
            TRY(session_context_for(session, &request->places[index],
                                    &bindings->output_contexts[index]));
        }
    }
    return NULL;
}

// Drops the new values among the first `count` outputs.
static void take_back(const Request *request, const Bindings *bindings, size_t count) {
    for (size_t index = 0; index < count; index++) {
        if (!bindings->outputs[index].tensor) {
            ort_ReleaseValue(request->outputs[index]);
            request->outputs[index] = NULL;
        }
    }
}

// A new output shares its strings with the inputs and the model, but a client may write to them in
// place. So they are copied then too.
static OrtStatus *deliver_strings(const OrtValue *given, tenon_tensor *made,
                                  tenon_binding *binding) {
    if (!has_strings(given)) {
        return tenon_tensor_string(made, 0, NULL) ? copy_strings(made, made) : NULL;
    }
    size_t rank = tenon_tensor_rank(made);
    if (tenon_tensor_kind(made) != TENON_TENSOR || tenon_tensor_type(made) != TENON_STRING ||
        tenon_tensor_rank(given->tensor) != rank ||
        memcmp(tenon_tensor_shape(made), tenon_tensor_shape(given->tensor),
               rank * sizeof(int64_t)) != 0) {
        return fail(ORT_INVALID_ARGUMENT,
                    "the tensor for output \"%s\" has the wrong type or shape", binding->name);
    }
    TRY(value_tensor(given, NULL, &binding->tensor));
    return copy_strings(made, given->tensor);
}

static OrtStatus *deliver(const Request *request, const Bindings *bindings, const tenon_run *run) {
    for (size_t index = 0; index < request->output_count; index++) {
        TRY(deliver_strings(request->outputs[index], tenon_run_output(run, index),
                            &bindings->outputs[index]));
    }
    for (size_t index = 0; index < request->output_count; index++) {
        if (bindings->outputs[index].tensor) {
            continue;
        }
        tenon_tensor *tensor = tenon_run_output(run, index);
        tenon_tensor_retain(tensor);
        bool is_placed = request->places && tenon_tensor_context(tensor);
        OrtStatus *status = value_adopt(tensor, is_placed ? &request->places[index] : &host_memory,
                                        &request->outputs[index]);
        if (status) {
            take_back(request, bindings, index);
            return status;
        }
    }
    return NULL;
}

static OrtStatus *execute(const Request *request, const Bindings *bindings) {
    // With the shortest time slice, the start returns before the CPU's work, which can then be
    // cancelled.
    tenon_run_options options = {.size = sizeof options,
                                 .inputs = bindings->inputs,
                                 .input_count = request->input_count,
                                 .outputs = bindings->outputs,
                                 .output_count = request->output_count,
                                 .output_contexts =
                                     request->places ? bindings->output_contexts : NULL,
                                 .time_slice_ns = request->options ? 1 : 0};
    tenon_run *run = NULL;
    profile_note_start(&request->session->profile);
    TRY(check(tenon_run_start(request->session->session, &options, &run)));
    OrtStatus *status =
        request->options ? run_options_wait(request->options, run) : check(tenon_run_wait(run));
    status = status ? status : deliver(request, bindings, run);
    tenon_run_release(run);
    return status;
}

OrtStatus *request_run(const Request *request) {
    TRY(request_check(request));
    size_t count = request->input_count + request->output_count;
    tenon_binding *items = count >= request->input_count
                               ? calloc(count, sizeof *items + sizeof(tenon_context *))
                               : NULL;
    if (!items) {
        return fail_memory();
    }
    Bindings bindings = {items, items + request->input_count, (tenon_context **)(items + count)};
    Log log = run_options_log(request->options, &request->session->log);
    log_to(&log);
    OrtStatus *status = bind_all(request, &bindings);
    status = status ? status : execute(request, &bindings);
    log_to(NULL);
    for (size_t index = 0; index < count; index++) {
        tenon_tensor_release(items[index].tensor);
    }
    free(items);
    return status;
}

OrtStatus *ort_Run(OrtSession *session, const OrtRunOptions *options,
                   const char *const *input_names, const OrtValue *const *inputs,
                   size_t input_count, const char *const *output_names, size_t output_count,
                   OrtValue **outputs) {
    return request_run(&(Request){session, options, input_names, inputs, input_count, output_names,
                                  outputs, output_count, NULL});
}
