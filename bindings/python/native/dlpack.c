// Reads and makes the capsules of DLPack.
#include "native.h"

#include "dlpack.h"

static const char UNUSED_CAPSULE[] = "dltensor"; // a consumer that takes it over renames it

typedef struct Export {
    DLManagedTensor managed;
    Shape shape;
    int64_t strides[TENON_MAX_RANK];
} Export;

static bool is_dense(const DLTensor *tensor) {
    bool dense = true;
    uint64_t stride = 1;
    for (int axis = tensor->ndim - 1; tensor->strides && axis >= 0; axis--) {
        dense &= tensor->shape[axis] == 1 || (uint64_t)tensor->strides[axis] == stride;
        stride *= (uint64_t)tensor->shape[axis];
    }
    return dense || stride == 0;
}

// The capsule stays unused, so it frees the tensor when its last reference goes.
static PyObject *read_capsule(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const DLManagedTensor *managed = PyCapsule_GetPointer(capsule, UNUSED_CAPSULE);
    if (!managed) {
        return NULL;
    }
    const DLTensor *tensor = &managed->dl_tensor;
    size_t rank = (size_t)tensor->ndim;
    return Py_BuildValue(
        "K(ii)NN", (unsigned long long)(uintptr_t)tensor->data + tensor->byte_offset,
        tensor->dtype.code, tensor->dtype.lanes == 1 ? tensor->dtype.bits : 0,
        sizes_tuple(tensor->shape, rank),
        is_dense(tensor) ? Py_NewRef(Py_None) : sizes_tuple(tensor->strides, rank));
}

// Any thread may call it, with or without the GIL.
static void delete_export(DLManagedTensor *managed) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF((PyObject *)managed->manager_ctx);
        PyGILState_Release(state);
    }
    free(managed);
}

static void free_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, UNUSED_CAPSULE)) {
        delete_export(PyCapsule_GetPointer(capsule, UNUSED_CAPSULE));
    }
}

static PyObject *make_capsule(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DLTensor tensor = {.dtype.lanes = 1};
    Shape shape = {0};
    PyObject *owner = NULL;
    if (!PyArg_ParseTuple(arguments, "O&(ii)(bb)O&O", to_pointer, &tensor.data,
                          &tensor.device.device_type, &tensor.device.device_id, &tensor.dtype.code,
                          &tensor.dtype.bits, to_shape, &shape, &owner)) {
        return NULL;
    }
    Export *export = malloc(sizeof *export);
    if (!export) {
        return PyErr_NoMemory();
    }
    tensor.ndim = (int32_t)shape.rank;
    tensor.shape = export->shape.sizes;
    tensor.strides = export->strides;
    *export = (Export){.managed = {tensor, Py_NewRef(owner), delete_export}, .shape = shape};
    uint64_t stride = 1;
    for (int axis = tensor.ndim - 1; axis >= 0; axis--) {
        export->strides[axis] = (int64_t)stride;
        stride *= (uint64_t)shape.sizes[axis];
    }
    PyObject *capsule = PyCapsule_New(export, UNUSED_CAPSULE, free_capsule);
    if (!capsule) {
        delete_export(&export->managed);
    }
    return capsule;
}

PyMethodDef dlpack_functions[] = {
    {"read_capsule", read_capsule, METH_O, NULL},
    {"make_capsule", make_capsule, METH_VARARGS, NULL},
    {0},
};
