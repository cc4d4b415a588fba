// What the parts of the module tenon._native share. tenon/_native.pyi lists its functions.
#ifndef TENON_PYTHON_NATIVE_H
#define TENON_PYTHON_NATIVE_H

#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "tenon/tenon.h"

typedef enum Kind { KIND_CONTEXT, KIND_SESSION, KIND_TENSOR, KIND_RUN } Kind;

// Whether the program's own CUDA kernels can reach a tensor's memory, and whose memory that is.
typedef enum Sharing { SHARING_NONE, SHARING_BORROWED, SHARING_LENT } Sharing;

// One reference to an object of Tenon's. The buffer of a host tensor's handle is its bytes.
typedef struct Handle {
    PyObject base;
    Kind kind;
    void *object;
    PyObject *owner; // what the object borrows from, let go only after it
    Sharing sharing;
} Handle;

typedef struct Shape {
    int64_t sizes[TENON_MAX_RANK];
    size_t rank;
} Shape;

// For any call that may take a context's lock. Its holder may be processing a wgpu-py device's
// events, whose callbacks need the GIL.
#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *thread = PyEval_SaveThread();                                               \
        statement;                                                                                 \
        PyEval_RestoreThread(thread);                                                              \
    } while (0)

// Raises the exception for this thread's latest failure, and returns NULL.
PyObject *raise_status(tenon_status status);

// Takes over the reference to `object`, or raises if the call that made it gave an error.
PyObject *handle_new(tenon_status status, Kind kind, void *object, PyObject *owner);
void *handle_object(PyObject *handle, Kind kind);

// A model may hold any bytes, so those that are not UTF-8 are replaced.
PyObject *text_new(const char *text);
PyObject *sizes_tuple(const int64_t *sizes, size_t count);

// Converters for the format "O&".
int to_context(PyObject *handle, void *context);
int to_session(PyObject *handle, void *session);
int to_tensor(PyObject *handle, void *tensor);
int to_pointer(PyObject *address, void *pointer);
int to_shape(PyObject *tuple, void *shape);

// Fills `contexts` from a tuple of handles, in which None stands for the host.
bool read_contexts(PyObject *handles, tenon_context **contexts);

// Fills `bindings` from a tuple of (name, handle or None).
bool read_bindings(PyObject *pairs, tenon_binding *bindings);

// These wait for the program's kernels that may use a shared tensor, and give false after raising.
bool await_shared_tensor(PyObject *handle);
bool await_shared_bindings(PyObject *inputs, PyObject *outputs); // tuples of (name, handle or None)
void await_before_release(const Handle *handle);                 // never raises

// A run on the CPU pauses this often, so that a signal can end it.
enum { TIME_SLICE_NS = 50000000 };

uint64_t now_ns(void);

// Like tenon_run_wait, and also without the GIL. If a signal's handler raises, the run is cancelled
// and the exception stays set.
tenon_status await_with_signals(const tenon_session *session, tenon_run *run, uint64_t start_ns);

void log_start(void);

extern PyMethodDef context_functions[];
extern PyMethodDef dlpack_functions[];
extern PyMethodDef log_functions[];
extern PyMethodDef object_functions[];
extern PyMethodDef ort_functions[];
extern PyMethodDef run_functions[];
extern PyMethodDef session_functions[];
extern PyMethodDef sharing_functions[];
extern PyMethodDef tensor_functions[];

#endif
