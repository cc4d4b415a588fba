// CUDA memory that the program's own kernels use too. Their streams are unknown, so Tenon waits for
// the whole card before it reads, writes or reuses such memory.
#include "native.h"

#include "tenon/cuda.h"

// `awaited` is the context of the latest wait, so that many tensors on one card cost one wait.
static bool await_value(PyObject *value, tenon_context **awaited) {
    const Handle *handle = (const Handle *)value;
    if (value == Py_None || handle->kind != KIND_TENSOR) {
        return true;
    }
    if (tenon_tensor_kind(handle->object) == TENON_SEQUENCE) {
        // The owner is a tuple: of the items' handles, or for a run's output, of contexts.
        bool is_ready = true;
        for (Py_ssize_t index = 0; is_ready && index < PyTuple_Size(handle->owner); index++) {
            is_ready = await_value(PyTuple_GetItem(handle->owner, index), awaited);
        }
        return is_ready;
    }
    if (handle->sharing == SHARING_NONE || tenon_tensor_context(handle->object) == *awaited) {
        return true;
    }
    *awaited = tenon_tensor_context(handle->object);
    tenon_status status = TENON_OK;
    WITHOUT_GIL(status = tenon_cuda_synchronize(*awaited));
    if (status != TENON_OK) {
        raise_status(status);
    }
    return status == TENON_OK;
}

static bool await_pairs(PyObject *pairs, tenon_context **awaited) {
    bool is_ready = true;
    for (Py_ssize_t index = 0; is_ready && index < PyTuple_Size(pairs); index++) {
        is_ready = await_value(PyTuple_GetItem(PyTuple_GetItem(pairs, index), 1), awaited);
    }
    return is_ready;
}

bool await_shared_tensor(PyObject *handle) {
    tenon_context *awaited = NULL;
    return await_value(handle, &awaited);
}

bool await_shared_bindings(PyObject *inputs, PyObject *outputs) {
    tenon_context *awaited = NULL;
    return await_pairs(inputs, &awaited) && await_pairs(outputs, &awaited);
}

// A consumer lets a tensor go as soon as it has launched its kernels, and a later run then writes
// to the same memory.
void await_before_release(const Handle *handle) {
    if (handle->sharing == SHARING_LENT) {
        WITHOUT_GIL(tenon_cuda_synchronize(tenon_tensor_context(handle->object)));
    }
}

static PyObject *mark_shared(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *value = NULL;
    int is_lent = 0;
    if (!PyArg_ParseTuple(arguments, "Op", &value, &is_lent) ||
        !handle_object(value, KIND_TENSOR)) {
        return NULL;
    }
    Handle *handle = (Handle *)value;
    if (handle->sharing == SHARING_NONE) { // borrowed memory stays so when it is passed on
        handle->sharing = is_lent ? SHARING_LENT : SHARING_BORROWED;
    }
    return Py_NewRef(Py_None);
}

PyMethodDef sharing_functions[] = {
    {"mark_shared", mark_shared, METH_VARARGS, NULL},
    {0},
};
