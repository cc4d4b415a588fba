// Tensors on a device or over host memory, CUDA pointers, buffers and textures, and sequences of
// them.
#include "native.h"

#include "tenon/cuda.h"
#include "tenon/webgpu.h"

// The array's type is given apart, since the buffer protocol has no name for many of ONNX's.
static PyObject *wrap_array(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *array = NULL;
    int type = 0;
    Shape shape = {0};
    Py_buffer view;
    if (!PyArg_ParseTuple(arguments, "OiO&", &array, &type, to_shape, &shape) ||
        PyObject_GetBuffer(array, &view, PyBUF_SIMPLE) < 0) {
        return NULL;
    }
    tenon_tensor *tensor = NULL;
    tenon_status status = tenon_tensor_wrap(type, shape.sizes, shape.rank, view.buf, &tensor);
    PyBuffer_Release(&view); // NumPy does not move the elements of an array that others hold
    return handle_new(status, KIND_TENSOR, tensor, array);
}

static PyObject *create_on(PyObject *Py_UNUSED(module), PyObject *arguments) {
    tenon_context *context = NULL;
    int type = 0;
    Shape shape = {0};
    if (!PyArg_ParseTuple(arguments, "O&iO&", to_context, &context, &type, to_shape, &shape)) {
        return NULL;
    }
    tenon_tensor *tensor = NULL;
    tenon_status status = TENON_OK;
    WITHOUT_GIL(status = tenon_tensor_create_on(context, type, shape.sizes, shape.rank, &tensor));
    return handle_new(status, KIND_TENSOR, tensor, PyTuple_GetItem(arguments, 0));
}

static PyObject *wrap_pointer(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *place = NULL;
    PyObject *owner = NULL;
    tenon_context *context = NULL;
    void *data = NULL;
    int type = 0;
    Shape shape = {0};
    if (!PyArg_ParseTuple(arguments, "OO&iO&O", &place, to_pointer, &data, &type, to_shape, &shape,
                          &owner) ||
        (place != Py_None && !to_context(place, &context))) {
        return NULL;
    }
    tenon_tensor *tensor = NULL;
    tenon_status status = TENON_OK;
    if (context) {
        WITHOUT_GIL(status =
                        tenon_cuda_wrap(context, data, type, shape.sizes, shape.rank, &tensor));
    } else {
        status = tenon_tensor_wrap(type, shape.sizes, shape.rank, data, &tensor);
    }
    return handle_new(status, KIND_TENSOR, tensor, owner);
}

static PyObject *wrap_buffer(PyObject *Py_UNUSED(module), PyObject *arguments) {
    tenon_context *context = NULL;
    tenon_webgpu_buffer buffer = {.size = sizeof buffer};
    unsigned long long offset = 0;
    int type = 0;
    Shape shape = {0};
    if (!PyArg_ParseTuple(arguments, "O&O&iO&K", to_context, &context, to_pointer, &buffer.buffer,
                          &type, to_shape, &shape, &offset)) {
        return NULL;
    }
    buffer.offset = offset;
    tenon_tensor *tensor = NULL;
    tenon_status status = TENON_OK;
    WITHOUT_GIL(status = tenon_webgpu_wrap_buffer(context, &buffer, type, shape.sizes, shape.rank,
                                                  &tensor));
    return handle_new(status, KIND_TENSOR, tensor, PyTuple_GetItem(arguments, 0));
}

// The last four arguments are the groups of tenon_webgpu_texture's fields, as _native.pyi has them.
static PyObject *wrap_texture(PyObject *Py_UNUSED(module), PyObject *arguments) {
    enum { CHANNELS_LAST, LINEAR, FULL_RANGE, FLIP_X, FLIP_Y, KEEP_ALPHA, FLAG_COUNT };
    enum { FILTER, FIT, MATRIX, SITING, CHOICE_COUNT };
    tenon_context *context = NULL;
    tenon_webgpu_texture view = {.size = sizeof view};
    int type = 0;
    int flags[FLAG_COUNT] = {0};
    int choices[CHOICE_COUNT] = {0};
    Shape shape = {0};
    if (!PyArg_ParseTuple(
            arguments, "O&O&O&iO&z(II(IIII))(pppppp)(iiii)((ffff)(ffff)(ffff))", to_context,
            &context, to_pointer, &view.texture, to_pointer, &view.chroma, &type, to_shape, &shape,
            &view.channels, &view.mip_level, &view.layer, &view.x, &view.y, &view.width,
            &view.height, &flags[CHANNELS_LAST], &flags[LINEAR], &flags[FULL_RANGE], &flags[FLIP_X],
            &flags[FLIP_Y], &flags[KEEP_ALPHA], &choices[FILTER], &choices[FIT], &choices[MATRIX],
            &choices[SITING], &view.mean[0], &view.mean[1], &view.mean[2], &view.mean[3],
            &view.scale[0], &view.scale[1], &view.scale[2], &view.scale[3], &view.fill[0],
            &view.fill[1], &view.fill[2], &view.fill[3])) {
        return NULL;
    }
    view.channels_last = flags[CHANNELS_LAST];
    view.linear = flags[LINEAR];
    view.full_range = flags[FULL_RANGE];
    view.flip_x = flags[FLIP_X];
    view.flip_y = flags[FLIP_Y];
    view.keep_alpha = flags[KEEP_ALPHA];
    view.filter = choices[FILTER];
    view.fit = choices[FIT];
    view.matrix = choices[MATRIX];
    view.siting = choices[SITING];
    tenon_tensor *tensor = NULL;
    tenon_status status = TENON_OK;
    WITHOUT_GIL(
        status = tenon_webgpu_wrap_texture(context, &view, type, shape.sizes, shape.rank, &tensor));
    return handle_new(status, KIND_TENSOR, tensor, PyTuple_GetItem(arguments, 0));
}

static PyObject *map_boxes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    tenon_tensor *tensor = NULL;
    Py_buffer boxes;
    Py_ssize_t stride = 0;
    if (!PyArg_ParseTuple(arguments, "O&w*n", to_tensor, &tensor, &boxes, &stride)) {
        return NULL;
    }
    size_t count = stride > 0 ? (size_t)(boxes.len / stride) / sizeof(float) : 0;
    tenon_status status = tenon_webgpu_map_boxes(tensor, boxes.buf, count, (size_t)stride);
    PyBuffer_Release(&boxes);
    return status == TENON_OK ? Py_NewRef(Py_None) : raise_status(status);
}

static PyObject *make_sequence(PyObject *Py_UNUSED(module), PyObject *handles) {
    Py_ssize_t count = PyTuple_Size(handles);
    if (count < 0) {
        return NULL;
    }
    tenon_tensor **items = PyMem_Calloc((size_t)count, sizeof(tenon_tensor *));
    if (!items) {
        return PyErr_NoMemory();
    }
    Py_ssize_t index = 0;
    while (index < count && to_tensor(PyTuple_GetItem(handles, index), &items[index])) {
        index++;
    }
    PyObject *result = NULL;
    if (index == count) {
        tenon_tensor *sequence = NULL;
        tenon_status status = tenon_sequence_create(items, (size_t)count, &sequence);
        result = handle_new(status, KIND_TENSOR, sequence, handles);
    }
    PyMem_Free(items);
    return result;
}

static PyObject *make_nothing(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    tenon_tensor *nothing = NULL;
    tenon_status status = tenon_nothing_create(&nothing);
    return handle_new(status, KIND_TENSOR, nothing, NULL);
}

static PyObject *sequence_item(PyObject *Py_UNUSED(module), PyObject *arguments) {
    tenon_tensor *sequence = NULL;
    Py_ssize_t index = 0;
    if (!PyArg_ParseTuple(arguments, "O&n", to_tensor, &sequence, &index)) {
        return NULL;
    }
    tenon_tensor *item = tenon_sequence_item(sequence, (size_t)index);
    if (!item) {
        return Py_NewRef(Py_None);
    }
    tenon_tensor_retain(item);
    return handle_new(TENON_OK, KIND_TENSOR, item, PyTuple_GetItem(arguments, 0));
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *handle) {
    tenon_tensor *tensor = NULL;
    if (!to_tensor(handle, &tensor)) {
        return NULL;
    }
    return Py_BuildValue("iiNN", (int)tenon_tensor_kind(tensor), (int)tenon_tensor_type(tensor),
                         sizes_tuple(tenon_tensor_shape(tensor), tenon_tensor_rank(tensor)),
                         PyBool_FromLong(!tenon_tensor_context(tensor)));
}

static PyObject *data_pointer(PyObject *Py_UNUSED(module), PyObject *handle) {
    tenon_tensor *tensor = NULL;
    if (!to_tensor(handle, &tensor)) {
        return NULL;
    }
    void *data = tenon_tensor_data(tensor);
    tenon_status status = TENON_OK;
    if (tenon_tensor_context(tensor)) {
        WITHOUT_GIL(status = tenon_cuda_get_pointer(tensor, &data));
    }
    return status == TENON_OK ? PyLong_FromVoidPtr(data) : raise_status(status);
}

static PyObject *copy_to_host(PyObject *Py_UNUSED(module), PyObject *handle) {
    tenon_tensor *tensor = NULL;
    if (!to_tensor(handle, &tensor) || !await_shared_tensor(handle)) {
        return NULL;
    }
    size_t size = tenon_tensor_bytes(tensor);
    PyObject *bytes = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (!bytes || !size) {
        return bytes;
    }
    char *destination = PyByteArray_AsString(bytes);
    tenon_status status = TENON_OK;
    WITHOUT_GIL(status = tenon_tensor_read(tensor, destination, size));
    if (status != TENON_OK) {
        Py_DECREF(bytes);
        return raise_status(status);
    }
    return bytes;
}

static PyObject *copy_from_host(PyObject *Py_UNUSED(module), PyObject *arguments) {
    tenon_tensor *target = NULL;
    tenon_tensor *source = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_tensor, &target, to_tensor, &source) ||
        !await_shared_tensor(PyTuple_GetItem(arguments, 0))) {
        return NULL;
    }
    tenon_status status = TENON_OK;
    WITHOUT_GIL(
        status = tenon_tensor_write(target, tenon_tensor_data(source), tenon_tensor_bytes(source)));
    return status == TENON_OK ? Py_NewRef(Py_None) : raise_status(status);
}

PyMethodDef tensor_functions[] = {
    {"create_on", create_on, METH_VARARGS, NULL},
    {"wrap_array", wrap_array, METH_VARARGS, NULL},
    {"wrap_pointer", wrap_pointer, METH_VARARGS, NULL},
    {"wrap_buffer", wrap_buffer, METH_VARARGS, NULL},
    {"wrap_texture", wrap_texture, METH_VARARGS, NULL},
    {"map_boxes", map_boxes, METH_VARARGS, NULL},
    {"make_sequence", make_sequence, METH_O, NULL},
    {"make_nothing", make_nothing, METH_NOARGS, NULL},
    {"sequence_item", sequence_item, METH_VARARGS, NULL},
    {"describe", describe, METH_O, NULL},
    {"data_pointer", data_pointer, METH_O, NULL},
    {"copy_to_host", copy_to_host, METH_O, NULL},
    {"copy_from_host", copy_from_host, METH_VARARGS, NULL},
    {0},
};
