"""Drives the shared library from Python, for tests that keep a session between runs.

A test that uses this needs the mark `library`, since Python cannot load a sanitizer's build.
"""

import ctypes
import functools
from ctypes import byref, c_char_p, c_int64, c_void_p
from types import SimpleNamespace

import numpy as np
import onnx

from c_api import (
    SIGNATURES,
    Binding,
    ContextInfo,
    ContextOptions,
    ExternalData,
    NodeInfo,
    RunOptions,
    SessionOptions,
    SessionStats,
    ValueInfo,
)
from support import BUILD

SEQUENCE, MAP = 1, 3  # of tenon_kind
# tenon_tensor_string with a plain pointer for its result, since a string may hold zeros.
STRING_GETTER = ctypes.CFUNCTYPE(c_void_p, c_void_p, ctypes.c_size_t, c_void_p)


class Error(Exception):
    """A call's failure, with the library's message and its tenon_status."""

    def __init__(self, message, status):
        super().__init__(message)
        self.status = status


class Api:
    """The library's functions, without their prefix.

    Each is looked up at its first use, so that an older build can be driven too.
    """

    def __init__(self):
        self.library = ctypes.CDLL(str(BUILD / "libtenon.so"))

    def __getattr__(self, name):
        function = getattr(self.library, f"tenon_{name}")
        function.restype, *parameters = SIGNATURES[f"tenon_{name}"]
        function.argtypes = parameters
        setattr(self, name, function)
        return function


api = functools.cache(Api)


def check(status):
    if status != 0:
        raise Error(api().last_error().decode(errors="replace"), status)


def created(function, *arguments):
    """The handle that a function leaves in its last parameter."""
    handle = c_void_p()
    check(function(*arguments, byref(handle)))
    return handle.value


def filled(struct, function, *arguments):
    """The fields of the struct that a function fills in through its last parameter."""
    value = struct()
    check(function(*arguments, byref(value)))
    fields = {name: getattr(value, name) for name, _ in struct._fields_}
    return SimpleNamespace(
        **{name: x.decode() if isinstance(x, bytes) else x for name, x in fields.items()}
    )


def array_of(element, items):
    return (element * len(items))(*items)


class Handle:
    """Holds one reference, which it gives up when it is collected."""

    handle = None

    def __init__(self, handle, release):
        self.handle, self.release = handle, release

    def __del__(self):
        if self.handle:
            self.release(self.handle)


class Tensor(Handle):
    """One of Tenon's values, wherever it lies. `np.asarray` reads a tensor, and `value` any."""

    def __init__(self, handle):
        super().__init__(handle, api().tensor_release)
        element_type = api().tensor_type(handle)
        self.dtype = onnx.helper.tensor_dtype_to_np_dtype(element_type) if element_type else None
        self.shape = tuple(api().tensor_shape(handle)[: api().tensor_rank(handle)])
        self.is_on_device = api().tensor_context(handle) is not None

    @classmethod
    def of(cls, value):
        """A tensor as it is, or a copy of an array or a dictionary."""
        if isinstance(value, cls):
            return value
        if isinstance(value, dict):
            keys, values = (cls.of(list(part)) for part in (value, value.values()))
            return cls(created(api().map_create, keys.handle, values.handle))
        array = np.asarray(value, order="C")
        element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        shape = array_of(c_int64, array.shape)
        tensor = cls(created(api().tensor_create, element_type, shape, array.ndim))
        if element_type == onnx.TensorProto.STRING:
            for index, text in enumerate(str.encode(x) for x in array.flat):
                check(api().tensor_set_string(tensor.handle, index, text, len(text)))
        else:
            ctypes.memmove(api().tensor_data(tensor.handle), array.ctypes.data, array.nbytes)
        return tensor

    @classmethod
    def shared(cls, handle):
        api().tensor_retain(handle)
        return cls(handle)

    def string(self, index):
        size = ctypes.c_size_t()
        function = ctypes.cast(api().tensor_string, STRING_GETTER)
        return ctypes.string_at(function(self.handle, index, byref(size)), size.value).decode()

    def __array__(self, dtype=None, copy=None):
        array = np.empty(self.shape, self.dtype)
        if self.dtype == object:
            array.flat = np.array([self.string(index) for index in range(array.size)], object)
        else:
            check(api().tensor_read(self.handle, array.ctypes.data, array.nbytes))
        return array if dtype is None else array.astype(dtype)

    def value(self):
        """An array, a list or a dictionary, as ONNX Runtime's Python package would give."""
        kind = api().tensor_kind(self.handle)
        if kind == SEQUENCE:
            length = api().sequence_length(self.handle)
            items = (api().sequence_item(self.handle, index) for index in range(length))
            return [self.shared(item).value() for item in items]
        if kind == MAP:
            parts = (get(self.handle) for get in (api().map_keys, api().map_values))
            return dict(zip(*(self.shared(part).value().tolist() for part in parts), strict=True))
        return np.asarray(self)


class Context(Handle):
    """A context of its own for a `support.Provider`, so that its counters start at zero."""

    def __init__(self, provider, threads=0):
        options = ContextOptions(threads=threads, settings=provider.settings.encode())
        handle = created(api().context_create, provider.name.encode(), byref(options))
        super().__init__(handle, api().context_release)

    def info(self):
        """The fields of tenon_context_info."""
        return filled(ContextInfo, api().context_get_info, self.handle)


class Session(Handle):
    """A model, its bytes or its path, in strict mode on a `support.Provider` or a `Context`.

    With `fallback`, another Context, it is not strict. `files` lists ExternalData, and `fields`
    are further ones of tenon_session_options.
    """

    def __init__(self, model, where, extra_outputs=(), fallback=None, files=(), **fields):
        self.files = files
        self.context = where if isinstance(where, Context) else Context(where)
        contexts = [context.handle for context in (self.context, fallback) if context]
        options = SessionOptions(
            contexts=array_of(c_void_p, contexts),
            context_count=len(contexts),
            strict=fallback is None,
            external_data=array_of(ExternalData, files),
            external_data_count=len(files),
            copy_bytes=True,
            extra_outputs=array_of(c_char_p, [name.encode() for name in extra_outputs]),
            extra_output_count=len(extra_outputs),
            **fields,
        )
        data = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        if isinstance(data, bytes):
            handle = created(api().session_create_from_bytes, data, len(data), byref(options))
        else:
            handle = created(api().session_create, str(model).encode(), byref(options))
        super().__init__(handle, api().session_release)
        self.output_names = [
            filled(ValueInfo, api().session_get_output, handle, index).name
            for index in range(api().session_output_count(handle))
        ]

    def start(self, inputs, **fields):
        """Starts a run, with `fields` of tenon_run_options."""
        tensors = {name.encode(): Tensor.of(value) for name, value in inputs.items()}
        bindings = array_of(Binding, [Binding(name, x.handle) for name, x in tensors.items()])
        options = RunOptions(inputs=bindings, input_count=len(bindings), **fields)
        return Handle(created(api().run_start, self.handle, byref(options)), api().run_release)

    def run(self, inputs, keep_on_device=False):
        """Maps names to arrays or Tensors, and gives the outputs by name.

        They are arrays, or with `keep_on_device`, Tensors.
        """
        outputs = self.finish(self.start(inputs, keep_on_device=keep_on_device))
        return outputs if keep_on_device else {name: x.value() for name, x in outputs.items()}

    def run_placed(self, inputs, contexts, **fields):
        """Gives Tensors by name, each in its Context of `contexts`, or for None on the host."""
        handles = array_of(c_void_p, [context and context.handle for context in contexts])
        return self.finish(self.start(inputs, output_contexts=handles, **fields))

    def finish(self, run):
        check(api().run_wait(run.handle))
        return {
            name: Tensor.shared(api().run_output(run.handle, index))
            for index, name in enumerate(self.output_names)
        }

    def prepare(self, inputs, progress=None):
        tensors = {name.encode(): Tensor.of(value) for name, value in inputs.items()}
        bindings = array_of(Binding, [Binding(name, x.handle) for name, x in tensors.items()])
        check(api().session_prepare(self.handle, bindings, len(bindings), progress, None))

    def stats(self):
        """The fields of tenon_session_stats."""
        return filled(SessionStats, api().session_get_stats, self.handle)

    def nodes(self):
        """The fields of each node's tenon_node_info."""
        count = api().session_node_count(self.handle)
        return [filled(NodeInfo, api().session_get_node, self.handle, at) for at in range(count)]
