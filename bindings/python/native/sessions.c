// Sessions: making, describing and profiling them.
#include "native.h"

static bool read_dims(PyObject *pairs, tenon_dim *dims) {
    for (Py_ssize_t index = 0; index < PyTuple_Size(pairs); index++) {
        long long size = 0;
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, index), "sL", &dims[index].name, &size)) {
            return false;
        }
        dims[index].size = size;
    }
    return true;
}

static bool read_files(PyObject *pairs, tenon_external_data *files) {
    for (Py_ssize_t index = 0; index < PyTuple_Size(pairs); index++) {
        PyObject *contents = NULL;
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, index), "sS", &files[index].location,
                              &contents)) {
            return false;
        }
        files[index].bytes = PyBytes_AsString(contents);
        files[index].size = (uint64_t)PyBytes_Size(contents);
    }
    return true;
}

// The tuples among the arguments of `create_session`.
typedef struct Lists {
    PyObject *contexts;
    PyObject *dims;
    PyObject *files;
    PyObject *initializers;
} Lists;

// Free the lists even if this fails.
static bool lists_read(const Lists *lists, tenon_session_options *options) {
    options->context_count = (size_t)PyTuple_Size(lists->contexts);
    options->dim_count = (size_t)PyTuple_Size(lists->dims);
    options->external_data_count = (size_t)PyTuple_Size(lists->files);
    options->initializer_count = (size_t)PyTuple_Size(lists->initializers);
    tenon_context **contexts = PyMem_Calloc(options->context_count, sizeof(tenon_context *));
    tenon_dim *dims = PyMem_Calloc(options->dim_count, sizeof *dims);
    tenon_external_data *files = PyMem_Calloc(options->external_data_count, sizeof *files);
    tenon_binding *initializers = PyMem_Calloc(options->initializer_count, sizeof *initializers);
    options->contexts = contexts;
    options->dims = dims;
    options->external_data = files;
    options->initializers = initializers;
    if (!contexts || !dims || !files || !initializers) {
        PyErr_NoMemory();
        return false;
    }
    return read_contexts(lists->contexts, contexts) && read_dims(lists->dims, dims) &&
           read_files(lists->files, files) && read_bindings(lists->initializers, initializers);
}

static void lists_free(const tenon_session_options *options) {
    PyMem_Free((void *)options->contexts);
    PyMem_Free((void *)options->dims);
    PyMem_Free((void *)options->external_data);
    PyMem_Free((void *)options->initializers);
}

// The session holds its arguments, among which are all the bytes that it reads.
static PyObject *create_session(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *source = NULL;
    Lists lists = {0};
    int is_path = 0;
    int strict = 0;
    unsigned long long memory_limit = 0;
    unsigned long long loop_limit = 0;
    unsigned long long seed = 0;
    const char *precision = NULL;
    tenon_context_options others = {.size = sizeof others};
    tenon_session_options options = {.size = sizeof options, .context_options = &others};
    if (!PyArg_ParseTuple(arguments, "SpysO!sO!O!O!pKKiKs", &source, &is_path, &options.folder,
                          &options.providers, &PyTuple_Type, &lists.contexts, &others.settings,
                          &PyTuple_Type, &lists.dims, &PyTuple_Type, &lists.files, &PyTuple_Type,
                          &lists.initializers, &strict, &memory_limit, &loop_limit,
                          &options.assumed_opset, &seed, &precision)) {
        return NULL;
    }
    options.folder = *options.folder ? options.folder : NULL;
    options.strict = strict;
    options.memory_limit = memory_limit;
    options.loop_limit = loop_limit;
    options.seed = seed;
    // The library refuses any other type.
    options.precision = strcmp(precision, "float16") == 0   ? TENON_FLOAT16
                        : strcmp(precision, "float32") == 0 ? TENON_FLOAT32
                                                            : TENON_BOOL;
    PyObject *result = NULL;
    char *bytes = NULL;
    Py_ssize_t size = 0;
    if (lists_read(&lists, &options) &&
        PyBytes_AsStringAndSize(source, &bytes, is_path ? NULL : &size) == 0) {
        tenon_session *session = NULL;
        tenon_status status = TENON_OK;
        WITHOUT_GIL(status = is_path ? tenon_session_create(bytes, &options, &session)
                                     : tenon_session_create_from_bytes(bytes, (size_t)size,
                                                                       &options, &session));
        result = handle_new(status, KIND_SESSION, session, arguments);
    }
    lists_free(&options);
    return result;
}

static PyObject *dim_name(const char *name) {
    return *name ? text_new(name) : Py_NewRef(Py_None);
}

static PyObject *declared_shape(const tenon_value_info *info) {
    if (info->rank < 0) {
        return Py_NewRef(Py_None);
    }
    PyObject *shape = PyList_New(info->rank);
    for (int axis = 0; shape && axis < info->rank; axis++) {
        PyObject *size = info->shape[axis] >= 0 ? PyLong_FromLongLong(info->shape[axis])
                                                : dim_name(info->dim_names[axis]);
        if (!size || PyList_SetItem(shape, axis, size) < 0) {
            Py_CLEAR(shape);
        }
    }
    return shape;
}

typedef struct Role {
    size_t (*count)(const tenon_session *session);
    tenon_status (*get)(const tenon_session *session, size_t index, tenon_value_info *info);
} Role;

// In the order of `Role` in _metadata.py.
static const Role ROLES[] = {{tenon_session_input_count, tenon_session_get_input},
                             {tenon_session_output_count, tenon_session_get_output},
                             {tenon_session_overridable_count, tenon_session_get_overridable}};

static PyObject *declaration(PyObject *Py_UNUSED(module), PyObject *arguments) {
    tenon_session *session = NULL;
    unsigned char role = 0;
    Py_ssize_t index = 0;
    if (!PyArg_ParseTuple(arguments, "O&bn", to_session, &session, &role, &index)) {
        return NULL;
    }
    if (role >= sizeof ROLES / sizeof *ROLES || (size_t)index >= ROLES[role].count(session)) {
        return Py_NewRef(Py_None);
    }
    tenon_value_info info = {.size = sizeof info};
    tenon_status status = ROLES[role].get(session, (size_t)index, &info);
    if (status != TENON_OK) {
        return raise_status(status);
    }
    return Py_BuildValue("NiiNNN", text_new(info.name), (int)info.type, (int)info.key_type,
                         declared_shape(&info), PyBool_FromLong(info.is_sequence),
                         PyBool_FromLong(info.is_optional));
}

static PyObject *model_info(PyObject *Py_UNUSED(module), PyObject *handle) {
    tenon_session *session = NULL;
    tenon_model_info info = {.size = sizeof info};
    if (!to_session(handle, &session)) {
        return NULL;
    }
    tenon_status status = tenon_session_get_model(session, &info);
    if (status != TENON_OK) {
        return raise_status(status);
    }
    PyObject *map = PyDict_New();
    for (size_t index = 0; map && index < info.key_count; index++) {
        PyObject *key = text_new(info.keys[index]);
        PyObject *value = key ? text_new(info.values[index]) : NULL;
        if (!value || PyDict_SetItem(map, key, value) < 0) {
            Py_CLEAR(map);
        }
        Py_XDECREF(key);
        Py_XDECREF(value);
    }
    if (!map) {
        return NULL;
    }
    return Py_BuildValue("{sNsNsNsNsNsLsN}", "producer_name", text_new(info.producer_name),
                         "domain", text_new(info.domain), "description", text_new(info.description),
                         "graph_name", text_new(info.graph_name), "graph_description",
                         text_new(info.graph_description), "version", (long long)info.version,
                         "custom_metadata_map", map);
}

// It comes inside a run, with no lock held and without the GIL.
static void report_profile(void *receiver, const tenon_profile *profile) {
    size_t length = tenon_profile_print(profile, TENON_PROFILE_TRACE, NULL, 0);
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *trace = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)length);
    PyObject *result = NULL;
    if (trace) {
        tenon_profile_print(profile, TENON_PROFILE_TRACE, PyBytes_AsString(trace), length + 1);
        result = PyObject_CallFunctionObjArgs(receiver, trace, NULL);
    }
    if (!result) {
        PyErr_WriteUnraisable(receiver);
    }
    Py_XDECREF(result);
    Py_XDECREF(trace);
    PyGILState_Release(state);
}

// A run in flight may yet call a receiver that was replaced, so the session keeps them all.
static PyObject *set_profiler(PyObject *Py_UNUSED(module), PyObject *arguments) {
    tenon_session *session = NULL;
    PyObject *receiver = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O", to_session, &session, &receiver)) {
        return NULL;
    }
    Handle *handle = (Handle *)PyTuple_GetItem(arguments, 0);
    PyObject *owner = Py_BuildValue("OO", handle->owner, receiver);
    if (!owner) {
        return NULL;
    }
    Py_DECREF(handle->owner);
    handle->owner = owner;
    tenon_profiler profiler = receiver == Py_None ? NULL : report_profile;
    tenon_status status = TENON_OK;
    WITHOUT_GIL(status = tenon_session_set_profiler(session, profiler, receiver));
    return status == TENON_OK ? Py_NewRef(Py_None) : raise_status(status);
}

PyMethodDef session_functions[] = {
    {"create_session", create_session, METH_VARARGS, NULL},
    {"declaration", declaration, METH_VARARGS, NULL},
    {"model_info", model_info, METH_O, NULL},
    {"set_profiler", set_profiler, METH_VARARGS, NULL},
    {0},
};
