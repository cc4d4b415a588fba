// Values that Python holds as objects and not as memory: strings and maps.
#include "native.h"

// Bytes are taken as they are, and any other object as `str` spells it.
static bool set_string(tenon_tensor *tensor, size_t index, PyObject *item) {
    PyObject *text = PyBytes_Check(item) ? Py_NewRef(item) : PyObject_Str(item);
    if (!text) {
        return false;
    }
    Py_ssize_t size = PyBytes_Check(text) ? PyBytes_Size(text) : -1;
    const char *bytes = size >= 0 ? PyBytes_AsString(text) : PyUnicode_AsUTF8AndSize(text, &size);
    tenon_status status =
        bytes ? tenon_tensor_set_string(tensor, index, bytes, (size_t)size) : TENON_OK;
    if (status != TENON_OK) {
        raise_status(status);
    }
    Py_DECREF(text);
    return bytes && status == TENON_OK;
}

static PyObject *make_strings(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *items = NULL;
    Shape shape = {0};
    if (!PyArg_ParseTuple(arguments, "O!O&", &PyList_Type, &items, to_shape, &shape)) {
        return NULL;
    }
    tenon_tensor *tensor = NULL;
    tenon_status status = tenon_tensor_create(TENON_STRING, shape.sizes, shape.rank, &tensor);
    PyObject *handle = handle_new(status, KIND_TENSOR, tensor, NULL);
    for (Py_ssize_t index = 0; handle && index < PyList_Size(items); index++) {
        if (!set_string(tensor, (size_t)index, PyList_GetItem(items, index))) {
            Py_CLEAR(handle);
        }
    }
    return handle;
}

static PyObject *make_map(PyObject *Py_UNUSED(module), PyObject *arguments) {
    tenon_tensor *keys = NULL;
    tenon_tensor *values = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_tensor, &keys, to_tensor, &values)) {
        return NULL;
    }
    tenon_tensor *map = NULL;
    tenon_status status = tenon_map_create(keys, values, &map);
    return handle_new(status, KIND_TENSOR, map, arguments);
}

// Maps hold only these types.
static PyObject *element_new(const tenon_tensor *tensor, size_t index) {
    const void *data = tenon_tensor_data(tensor);
    size_t size = 0;
    switch (tenon_tensor_type(tensor)) {
    case TENON_FLOAT32:
        return PyFloat_FromDouble(((const float *)data)[index]);
    case TENON_FLOAT64:
        return PyFloat_FromDouble(((const double *)data)[index]);
    case TENON_INT64:
        return PyLong_FromLongLong(((const int64_t *)data)[index]);
    case TENON_STRING:
        data = tenon_tensor_string(tensor, index, &size);
        return PyUnicode_DecodeUTF8(data, (Py_ssize_t)size, "replace");
    default:
        return PyErr_Format(PyExc_TypeError, "a dict cannot hold a map's %s",
                            tenon_type_name(tenon_tensor_type(tensor)));
    }
}

static PyObject *list_new(const tenon_tensor *tensor) {
    size_t count = tenon_tensor_count(tensor);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t index = 0; list && index < count; index++) {
        PyObject *item = element_new(tensor, index);
        if (!item || PyList_SetItem(list, (Py_ssize_t)index, item) < 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

static PyObject *read_strings(PyObject *Py_UNUSED(module), PyObject *handle) {
    tenon_tensor *tensor = NULL;
    return to_tensor(handle, &tensor) ? list_new(tensor) : NULL;
}

// The dict of one row of `values`. `like` is NULL or a dict with these keys, and copying that is
// faster than growing a new one.
static PyObject *dict_new(PyObject *keys, const tenon_tensor *values, size_t row, PyObject *like) {
    PyObject *dict = like ? PyDict_Copy(like) : PyDict_New();
    size_t count = (size_t)PyList_Size(keys);
    for (size_t index = 0; dict && index < count; index++) {
        PyObject *value = element_new(values, (row * count) + index);
        if (!value || PyDict_SetItem(dict, PyList_GetItem(keys, (Py_ssize_t)index), value) < 0) {
            Py_CLEAR(dict);
        }
        Py_XDECREF(value);
    }
    return dict;
}

static PyObject *dict_list_new(PyObject *keys, const tenon_tensor *table) {
    Py_ssize_t rows = (Py_ssize_t)tenon_tensor_shape(table)[0];
    PyObject *list = PyList_New(rows);
    PyObject *dict = NULL;
    for (Py_ssize_t row = 0; list && row < rows; row++) {
        dict = dict_new(keys, table, (size_t)row, dict);
        if (!dict || PyList_SetItem(list, row, dict) < 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

// A dict, or for ZipMap's table a list of them.
static PyObject *read_map(PyObject *Py_UNUSED(module), PyObject *handle) {
    tenon_tensor *map = NULL;
    PyObject *keys = to_tensor(handle, &map) ? list_new(tenon_map_keys(map)) : NULL;
    if (!keys) {
        return NULL;
    }
    const tenon_tensor *values = tenon_map_values(map);
    PyObject *result = tenon_tensor_rank(values) == 2 ? dict_list_new(keys, values)
                                                      : dict_new(keys, values, 0, NULL);
    Py_DECREF(keys);
    return result;
}

// Of a map, or of a sequence's maps. Else 0.
static PyObject *key_type(PyObject *Py_UNUSED(module), PyObject *handle) {
    tenon_tensor *value = NULL;
    if (!to_tensor(handle, &value)) {
        return NULL;
    }
    const tenon_tensor *first = tenon_sequence_item(value, 0);
    return PyLong_FromLong(tenon_tensor_type(tenon_map_keys(first ? first : value)));
}

PyMethodDef object_functions[] = {
    {"make_strings", make_strings, METH_VARARGS, NULL},
    {"make_map", make_map, METH_VARARGS, NULL},
    {"read_strings", read_strings, METH_O, NULL},
    {"read_map", read_map, METH_O, NULL},
    {"key_type", key_type, METH_O, NULL},
    {0},
};
