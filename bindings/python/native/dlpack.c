// Reads and makes the capsules of DLPack, in the unversioned layout that every library takes.
#include "native.h"

static const char UNUSED_CAPSULE[] = "dltensor"; // a consumer that takes it over renames it

typedef struct Managed {
    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t rank;
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; // in elements; NULL if dense
    uint64_t byte_offset;
    void *manager;
    void (*deleter)(struct Managed *self);
} Managed;

typedef struct Export {
    Managed managed;
    Shape shape;
    int64_t strides[TENON_MAX_RANK];
} Export;

static bool is_dense(const Managed *managed) {
    bool dense = true;
    uint64_t stride = 1;
    for (int axis = managed->rank - 1; managed->strides && axis >= 0; axis--) {
        dense &= managed->shape[axis] == 1 || (uint64_t)managed->strides[axis] == stride;
        stride *= (uint64_t)managed->shape[axis];
    }
    return dense || stride == 0;
}

// The capsule stays unused, so it frees the tensor when its last reference goes.
static PyObject *read_capsule(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const Managed *managed = PyCapsule_GetPointer(capsule, UNUSED_CAPSULE);
    if (!managed) {
        return NULL;
    }
    size_t rank = (size_t)managed->rank;
    return Py_BuildValue(
        "K(ii)NN", (unsigned long long)(uintptr_t)managed->data + managed->byte_offset,
        managed->code, managed->lanes == 1 ? managed->bits : 0, sizes_tuple(managed->shape, rank),
        is_dense(managed) ? Py_NewRef(Py_None) : sizes_tuple(managed->strides, rank));
}

// Any thread may call it, with or without the GIL.
static void delete_export(Managed *managed) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF((PyObject *)managed->manager);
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
    Managed managed = {.lanes = 1, .deleter = delete_export};
    Shape shape = {0};
    PyObject *owner = NULL;
    if (!PyArg_ParseTuple(arguments, "O&(ii)(bb)O&O", to_pointer, &managed.data,
                          &managed.device_type, &managed.device_id, &managed.code, &managed.bits,
                          to_shape, &shape, &owner)) {
        return NULL;
    }
    Export *export = malloc(sizeof *export);
    if (!export) {
        return PyErr_NoMemory();
    }
    managed.rank = (int32_t)shape.rank;
    managed.shape = export->shape.sizes;
    managed.strides = export->strides;
    managed.manager = Py_NewRef(owner);
    *export = (Export){.managed = managed, .shape = shape};
    uint64_t stride = 1;
    for (int axis = managed.rank - 1; axis >= 0; axis--) {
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
