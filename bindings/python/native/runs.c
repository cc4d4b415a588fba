// Runs: in one call, or started and finished apart, so that another thread can cancel them.
#include "native.h"

// The arguments of `run`, `start` and `prepare`, as the C API takes them.
typedef struct Request {
    tenon_session *session;
    tenon_run_options options;
    PyObject *inputs;
    PyObject *outputs;
    PyObject *places;
    int is_main_thread;
} Request;

// Tuples cannot change, so the names and tensors live on while the GIL is released.
bool read_bindings(PyObject *pairs, tenon_binding *bindings) {
    for (Py_ssize_t index = 0; index < PyTuple_Size(pairs); index++) {
        PyObject *handle = NULL;
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, index), "sO", &bindings[index].name,
                              &handle) ||
            (handle != Py_None && !to_tensor(handle, &bindings[index].tensor))) {
            return false;
        }
    }
    return true;
}

static void request_free(const Request *request) {
    PyMem_Free((void *)request->options.inputs);
    PyMem_Free((void *)request->options.output_contexts);
}

// Free the request even if this fails.
static bool request_read(PyObject *arguments, Request *request) {
    int only_if_prepared = 0;
    if (!PyArg_ParseTuple(arguments, "O&O!O!O!p|p", to_session, &request->session, &PyTuple_Type,
                          &request->inputs, &PyTuple_Type, &request->outputs, &PyTuple_Type,
                          &request->places, &request->is_main_thread, &only_if_prepared)) {
        return false;
    }
    size_t given = (size_t)PyTuple_Size(request->inputs);
    size_t wanted = (size_t)PyTuple_Size(request->outputs);
    size_t placed = (size_t)PyTuple_Size(request->places);
    tenon_binding *bindings = PyMem_Calloc(given + wanted, sizeof *bindings);
    tenon_context **contexts = PyMem_Calloc(wanted + placed, sizeof(tenon_context *));
    request->options =
        (tenon_run_options){.size = sizeof request->options,
                            .inputs = bindings,
                            .input_count = given,
                            .output_count = wanted,
                            .output_contexts = contexts,
                            .only_if_prepared = only_if_prepared,
                            .time_slice_ns = request->is_main_thread ? TIME_SLICE_NS : 0};
    if (!bindings || !contexts) {
        PyErr_NoMemory();
        return false;
    }
    request->options.zips_into_table = placed == 0; // the results become objects, not OrtValues
    request->options.outputs = bindings + given;
    return read_bindings(request->inputs, bindings) &&
           read_bindings(request->outputs, bindings + given) &&
           read_contexts(request->places, contexts);
}

static tenon_status await_results(const Request *request, tenon_run *run, uint64_t start_ns,
                                  tenon_tensor **results) {
    tenon_status status = request->is_main_thread
                              ? await_with_signals(request->session, run, start_ns)
                              : tenon_run_wait(run);
    for (size_t index = 0; status == TENON_OK && index < request->options.output_count; index++) {
        results[index] = tenon_run_output(run, index);
        tenon_tensor_retain(results[index]);
    }
    return status;
}

static tenon_status run_to_end(const Request *request, tenon_tensor **results) {
    tenon_run *run = NULL;
    uint64_t start_ns = now_ns();
    tenon_status status = tenon_run_start(request->session, &request->options, &run);
    if (status == TENON_OK) {
        status = await_results(request, run, start_ns, results);
    }
    tenon_run_release(run);
    return status;
}

// Takes over the tensors. One on a device needs its context's owner, which is among `places`.
static PyObject *result_list(tenon_tensor **results, size_t count, PyObject *places) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t index = 0; index < count; index++) {
        if (!list) {
            WITHOUT_GIL(tenon_tensor_release(results[index]));
            continue;
        }
        PyObject *handle = handle_new(TENON_OK, KIND_TENSOR, results[index], places);
        if (!handle || PyList_SetItem(list, (Py_ssize_t)index, handle) < 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

// Waits for `started`, or if that is NULL for a new run.
static PyObject *complete(PyObject *arguments, tenon_run *started) {
    Request request = {0};
    PyObject *list = NULL;
    if (request_read(arguments, &request) &&
        (started || await_shared_bindings(request.inputs, request.outputs))) {
        size_t count = request.options.output_count;
        tenon_tensor **results = PyMem_Calloc(count, sizeof(tenon_tensor *));
        tenon_status status = TENON_OK;
        if (results) {
            WITHOUT_GIL(status = started ? await_results(&request, started, now_ns(), results)
                                         : run_to_end(&request, results));
            if (status == TENON_OK) {
                list = result_list(results, count, request.places);
            } else if (!PyErr_Occurred()) { // else a signal's handler has raised
                raise_status(status);
            }
        } else {
            PyErr_NoMemory();
        }
        PyMem_Free((void *)results);
    }
    request_free(&request);
    return list;
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return complete(arguments, NULL);
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Request request = {0};
    PyObject *handle = NULL;
    if (request_read(arguments, &request) &&
        await_shared_bindings(request.inputs, request.outputs)) {
        // Other threads do not poll, so they pause once, before any kernel, to hand out the run.
        request.options.time_slice_ns = request.is_main_thread ? TIME_SLICE_NS : 1;
        tenon_run *started = NULL;
        tenon_status status = TENON_OK;
        WITHOUT_GIL(status = tenon_run_start(request.session, &request.options, &started));
        handle = handle_new(status, KIND_RUN, started, arguments);
    }
    request_free(&request);
    return handle;
}

static PyObject *prepare(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Request request = {0};
    PyObject *result = NULL;
    if (request_read(arguments, &request)) {
        tenon_status status = TENON_OK;
        WITHOUT_GIL(status =
                        tenon_session_prepare_run(request.session, &request.options, NULL, NULL));
        result = status == TENON_OK ? Py_NewRef(Py_None) : raise_status(status);
    }
    request_free(&request);
    return result;
}

static PyObject *finish(PyObject *Py_UNUSED(module), PyObject *handle) {
    tenon_run *started = handle_object(handle, KIND_RUN);
    return started ? complete(((Handle *)handle)->owner, started) : NULL;
}

static PyObject *cancel(PyObject *Py_UNUSED(module), PyObject *handle) {
    tenon_run *started = handle_object(handle, KIND_RUN);
    tenon_run_cancel(started);
    return started ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef run_functions[] = {
    {"run", run, METH_VARARGS, NULL},         {"start", start, METH_VARARGS, NULL},
    {"prepare", prepare, METH_VARARGS, NULL}, {"finish", finish, METH_O, NULL},
    {"cancel", cancel, METH_O, NULL},         {0},
};
