// The module, its one type, and the conversions of arguments and errors.
#include "native.h"

static PyTypeObject *handle_type;

PyObject *text_new(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

// Takes over `message`, which is NULL if making it raised.
static void raise_message(tenon_status status, PyObject *message) {
    PyObject *errors = message ? PyImport_ImportModule("tenon.errors") : NULL;
    if (errors) {
        Py_XDECREF(PyObject_CallMethod(errors, "_raise_status", "iO", (int)status, message));
    }
    Py_XDECREF(errors);
    Py_XDECREF(message);
}

PyObject *raise_status(tenon_status status) {
    raise_message(status, text_new(tenon_last_error()));
    return NULL;
}

static void release(Kind kind, void *object) {
    if (kind == KIND_CONTEXT) {
        WITHOUT_GIL(tenon_context_release(object));
    } else if (kind == KIND_SESSION) {
        WITHOUT_GIL(tenon_session_release(object));
    } else if (kind == KIND_RUN) {
        WITHOUT_GIL(tenon_run_release(object));
    } else if (tenon_tensor_data(object)) {
        tenon_tensor_release(object);
    } else {
        WITHOUT_GIL(tenon_tensor_release(object));
    }
}

PyObject *handle_new(tenon_status status, Kind kind, void *object, PyObject *owner) {
    if (status != TENON_OK) {
        return raise_status(status);
    }
    Handle *handle = (Handle *)PyType_GenericAlloc(handle_type, 0);
    if (!handle) {
        release(kind, object);
        return NULL;
    }
    handle->kind = kind;
    handle->object = object;
    handle->owner = Py_XNewRef(owner);
    return &handle->base;
}

static void handle_free(PyObject *self) {
    Handle *handle = (Handle *)self;
    PyObject *type = NULL;
    PyObject *value = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback); // the release may run wgpu-py's callbacks
    await_before_release(handle);
    release(handle->kind, handle->object);
    Py_XDECREF(handle->owner);
    PyErr_Restore(type, value, traceback);
    PyObject_Free(self);
    Py_DECREF(handle_type);
}

void *handle_object(PyObject *handle, Kind kind) {
    if (!Py_IS_TYPE(handle, handle_type) || ((Handle *)handle)->kind != kind) {
        PyErr_Format(PyExc_TypeError, "%R is not the right kind of handle", handle);
        return NULL;
    }
    return ((Handle *)handle)->object;
}

static int handle_buffer(PyObject *self, Py_buffer *view, int flags) {
    static char no_elements;
    tenon_tensor *tensor = handle_object(self, KIND_TENSOR);
    size_t bytes = tensor ? tenon_tensor_bytes(tensor) : 0;
    void *data = bytes ? tenon_tensor_data(tensor) : &no_elements;
    if (!tensor || !data) {
        view->obj = NULL;
        PyErr_SetString(PyExc_BufferError, "only a tensor on the host has a buffer");
        return -1;
    }
    return PyBuffer_FillInfo(view, self, data, (Py_ssize_t)bytes, 0, flags);
}

PyObject *sizes_tuple(const int64_t *sizes, size_t count) {
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t axis = 0; tuple && axis < count; axis++) {
        PyObject *size = PyLong_FromLongLong(sizes[axis]);
        if (!size || PyTuple_SetItem(tuple, (Py_ssize_t)axis, size) < 0) {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

int to_context(PyObject *handle, void *context) {
    return (*(tenon_context **)context = handle_object(handle, KIND_CONTEXT)) != NULL;
}

int to_session(PyObject *handle, void *session) {
    return (*(tenon_session **)session = handle_object(handle, KIND_SESSION)) != NULL;
}

int to_tensor(PyObject *handle, void *tensor) {
    return (*(tenon_tensor **)tensor = handle_object(handle, KIND_TENSOR)) != NULL;
}

int to_pointer(PyObject *address, void *pointer) {
    void *value = PyLong_AsVoidPtr(address);
    memcpy(pointer, (const void *)&value, sizeof value);
    return !PyErr_Occurred();
}

int to_shape(PyObject *tuple, void *destination) {
    Shape *shape = destination;
    Py_ssize_t rank = PyTuple_Size(tuple);
    if (rank > TENON_MAX_RANK) {
        raise_message(
            TENON_ERROR_ARGUMENT,
            PyUnicode_FromFormat("a tensor has at most %d axes, not %zd", TENON_MAX_RANK, rank));
        return 0;
    }
    for (Py_ssize_t axis = 0; axis < rank && !PyErr_Occurred(); axis++) {
        shape->sizes[axis] = PyLong_AsLongLong(PyTuple_GetItem(tuple, axis));
    }
    shape->rank = (size_t)rank;
    return !PyErr_Occurred();
}

static PyType_Slot handle_slots[] = {
    {Py_tp_dealloc, (void *)handle_free},
    {Py_bf_getbuffer, (void *)handle_buffer},
    {0, NULL},
};

static PyType_Spec handle_spec = {
    .name = "tenon._native.Handle",
    .basicsize = sizeof(Handle),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = handle_slots,
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tenon._native", .m_size = -1};

PyMODINIT_FUNC PyInit__native(void) {
    log_start();
    handle_type = (PyTypeObject *)PyType_FromSpec(&handle_spec);
    PyObject *module = handle_type ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddType(module, handle_type) < 0 ||
                   PyModule_AddStringConstant(module, "version", tenon_version()) < 0 ||
                   PyModule_AddFunctions(module, context_functions) < 0 ||
                   PyModule_AddFunctions(module, dlpack_functions) < 0 ||
                   PyModule_AddFunctions(module, log_functions) < 0 ||
                   PyModule_AddFunctions(module, object_functions) < 0 ||
                   PyModule_AddFunctions(module, ort_functions) < 0 ||
                   PyModule_AddFunctions(module, run_functions) < 0 ||
                   PyModule_AddFunctions(module, session_functions) < 0 ||
                   PyModule_AddFunctions(module, sharing_functions) < 0 ||
                   PyModule_AddFunctions(module, tensor_functions) < 0)) {
        Py_CLEAR(module);
    }
    return module;
}
