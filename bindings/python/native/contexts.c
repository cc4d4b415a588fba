// Contexts: Tenon's default ones, and those on a host's WebGPU device or CUDA stream.
#include "native.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

#include "tenon/cuda.h"
#include "tenon/webgpu.h"

bool read_contexts(PyObject *handles, tenon_context **contexts) {
    for (Py_ssize_t index = 0; index < PyTuple_Size(handles); index++) {
        PyObject *handle = PyTuple_GetItem(handles, index);
        if (handle != Py_None && !to_context(handle, &contexts[index])) {
            return false;
        }
    }
    return true;
}

static PyObject *default_context(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *provider = NULL;
    tenon_context_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "sis", &provider, &options.threads, &options.settings)) {
        return NULL;
    }
    tenon_context *context = NULL;
    tenon_status status = TENON_OK;
    WITHOUT_GIL(status = tenon_context_default(provider, &options, &context));
    return handle_new(status, KIND_CONTEXT, context, NULL);
}

static PyObject *context_info(PyObject *Py_UNUSED(module), PyObject *handle) {
    tenon_context *context = NULL;
    if (!to_context(handle, &context)) {
        return NULL;
    }
    tenon_context_info info = {.size = sizeof info};
    tenon_status status = TENON_OK;
    WITHOUT_GIL(status = tenon_context_get_info(context, &info));
    if (status != TENON_OK) {
        return raise_status(status);
    }
    return Py_BuildValue("{sssNsNsKsKsKsKsK}", "provider", info.provider, "device",
                         text_new(info.device), "is_software", PyBool_FromLong(info.is_software),
                         "device_bytes", (unsigned long long)info.device_bytes, "peak_device_bytes",
                         (unsigned long long)info.peak_device_bytes, "uploaded_bytes",
                         (unsigned long long)info.uploaded_bytes, "downloaded_bytes",
                         (unsigned long long)info.downloaded_bytes, "bind_groups_created",
                         (unsigned long long)info.bind_groups_created);
}

#ifdef _WIN32
static void *loaded_library(const char *path) {
    PyObject *text = text_new(path);
    wchar_t *wide = text ? PyUnicode_AsWideCharString(text, NULL) : NULL;
    void *library = wide ? GetModuleHandleW(wide) : NULL;
    PyMem_Free(wide);
    Py_XDECREF(text);
    return library;
}

static tenon_webgpu_function look_up(void *library, const char *name) {
    return (tenon_webgpu_function)GetProcAddress(library, name);
}
#else
static void *loaded_library(const char *path) {
    return dlopen(path, RTLD_NOW | RTLD_NOLOAD);
}

static tenon_webgpu_function look_up(void *library, const char *name) {
    return (tenon_webgpu_function)dlsym(library, name);
}
#endif

static PyObject *import_webgpu(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path = NULL;
    PyObject *owner = NULL;
    tenon_context_options options = {.size = sizeof options};
    tenon_webgpu_device device = {.size = sizeof device, .lookup = look_up};
    if (!PyArg_ParseTuple(arguments, "y(O&O&O&O&)sO", &path, to_pointer, &device.instance,
                          to_pointer, &device.adapter, to_pointer, &device.device, to_pointer,
                          &device.queue, &options.settings, &owner)) {
        return NULL;
    }
    // Never closed: the context may call it until the process ends.
    device.user = loaded_library(path);
    if (!device.user) {
        return PyErr_Format(PyExc_OSError, "wgpu-py has not loaded %s", path);
    }
    tenon_context *context = NULL;
    tenon_status status = TENON_OK;
    WITHOUT_GIL(status = tenon_webgpu_import(&device, &options, &context));
    return handle_new(status, KIND_CONTEXT, context, owner);
}

static PyObject *cuda_stream(PyObject *Py_UNUSED(module), PyObject *handle) {
    tenon_context *context = NULL;
    if (!to_context(handle, &context)) {
        return NULL;
    }
    tenon_cuda_device device = {.size = sizeof device};
    tenon_status status = TENON_OK;
    WITHOUT_GIL(status = tenon_cuda_get_device(context, &device));
    return status == TENON_OK ? PyLong_FromVoidPtr(device.stream) : raise_status(status);
}

static PyObject *cuda_synchronize(PyObject *Py_UNUSED(module), PyObject *handle) {
    tenon_context *context = NULL;
    if (!to_context(handle, &context)) {
        return NULL;
    }
    tenon_status status = TENON_OK;
    WITHOUT_GIL(status = tenon_cuda_synchronize(context));
    return status == TENON_OK ? Py_NewRef(Py_None) : raise_status(status);
}

static PyObject *import_cuda(PyObject *Py_UNUSED(module), PyObject *arguments) {
    tenon_context_options options = {.size = sizeof options};
    tenon_cuda_device device = {.size = sizeof device};
    if (!PyArg_ParseTuple(arguments, "O&s", to_pointer, &device.stream, &options.settings)) {
        return NULL;
    }
    tenon_context *context = NULL;
    tenon_status status = TENON_OK;
    WITHOUT_GIL(status = tenon_cuda_import(&device, &options, &context));
    return handle_new(status, KIND_CONTEXT, context, NULL);
}

PyMethodDef context_functions[] = {
    {"default_context", default_context, METH_VARARGS, NULL},
    {"context_info", context_info, METH_O, NULL},
    {"import_webgpu", import_webgpu, METH_VARARGS, NULL},
    {"import_cuda", import_cuda, METH_VARARGS, NULL},
    {"cuda_stream", cuda_stream, METH_O, NULL},
    {"cuda_synchronize", cuda_synchronize, METH_O, NULL},
    {0},
};
