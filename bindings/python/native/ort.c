// ONNX Runtime's names for providers and their options, from the library's table.
#include "native.h"

#include "tenon/ort.h"

static PyObject *ort_provider_name(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_ssize_t index = 0;
    return PyArg_ParseTuple(arguments, "n", &index)
               ? Py_BuildValue("z", tenon_ort_provider_name((size_t)index))
               : NULL;
}

static PyObject *ort_find_provider(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name = NULL;
    return PyArg_ParseTuple(arguments, "s", &name)
               ? Py_BuildValue("z", tenon_ort_find_provider(name))
               : NULL;
}

static PyObject *settings_new(const char *provider, const tenon_ort_option *options, size_t count) {
    size_t length = 0;
    tenon_status status = tenon_ort_settings(provider, options, count, NULL, 0, &length);
    if (status != TENON_OK) {
        return raise_status(status);
    }
    char *text = PyMem_Malloc(length + 1);
    if (!text) {
        return PyErr_NoMemory();
    }
    status = tenon_ort_settings(provider, options, count, text, length + 1, &length);
    PyObject *settings = status == TENON_OK ? text_new(text) : raise_status(status);
    PyMem_Free(text);
    return settings;
}

static PyObject *ort_settings(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *provider = NULL;
    PyObject *pairs = NULL;
    if (!PyArg_ParseTuple(arguments, "sO!", &provider, &PyTuple_Type, &pairs)) {
        return NULL;
    }
    Py_ssize_t count = PyTuple_Size(pairs);
    tenon_ort_option *options = PyMem_Calloc((size_t)count, sizeof *options);
    if (!options) {
        return PyErr_NoMemory();
    }
    bool is_read = true;
    for (Py_ssize_t at = 0; is_read && at < count; at++) {
        is_read = PyArg_ParseTuple(PyTuple_GetItem(pairs, at), "ss", &options[at].key,
                                   &options[at].value);
    }
    PyObject *settings = is_read ? settings_new(provider, options, (size_t)count) : NULL;
    PyMem_Free(options);
    return settings;
}

PyMethodDef ort_functions[] = {
    {"ort_provider_name", ort_provider_name, METH_VARARGS, NULL},
    {"ort_find_provider", ort_find_provider, METH_VARARGS, NULL},
    {"ort_settings", ort_settings, METH_VARARGS, NULL},
    {0},
};
