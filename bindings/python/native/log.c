// Keeps the library's warnings until Python asks. They come with locks held, so no Python code may
// run then.
#include "native.h"

#include <stdatomic.h>

typedef struct Warning {
    struct Warning *older;
    char text[];
} Warning;

static _Atomic(Warning *) newest;

static void keep(void *Py_UNUSED(user), tenon_log_level Py_UNUSED(level), const char *text) {
    size_t size = strlen(text) + 1;
    Warning *warning = malloc(sizeof *warning + size);
    if (warning) {
        memcpy(warning->text, text, size);
        warning->older = newest;
        while (!atomic_compare_exchange_weak(&newest, &warning->older, warning)) {
        }
    }
}

void log_start(void) {
    tenon_set_logger(keep, NULL, TENON_LOG_WARNING);
}

static PyObject *take_warnings(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    PyObject *list = PyList_New(0);
    Warning *warning = atomic_exchange(&newest, NULL);
    while (warning) {
        PyObject *text = list ? text_new(warning->text) : NULL;
        if (!text || PyList_Insert(list, 0, text) < 0) {
            Py_CLEAR(list);
        }
        Py_XDECREF(text);
        Warning *older = warning->older;
        free(warning);
        warning = older;
    }
    return list;
}

PyMethodDef log_functions[] = {
    {"take_warnings", take_warnings, METH_NOARGS, NULL},
    {0},
};
