"""Loses devices under sessions. It needs the shim as its Vulkan loader, so a process of its own.

Usage: python -m device_loss.stories plugin|native|imported|dawn STORY...
"""

import ctypes
import importlib
import sys
from ctypes import byref
from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import library
from c_api import TENON_ERROR_DEVICE, ContextOptions, WebGpuBuffer, WebGpuDevice
from support import WEBGPU, parse_model

LAYERS = 40  # enough for several submits in one run
X = np.arange(16, dtype=np.float32).reshape(2, 8)
ROTATION = np.roll(np.eye(8, dtype=np.float32), 3, axis=1)
STEPS = "".join(f"v{at + 1} = MatMul(v{at}, w) " for at in range(LAYERS + 1))
MODEL = parse_model(
    f"g (float[2, 8] v0) => (float[2, 8] y) {{ {STEPS} y = Neg(v{LAYERS + 1}) }}", {"w": ROTATION}
)
Y = -X @ np.linalg.matrix_power(ROTATION, LAYERS + 1)
Lookup = dict(WebGpuDevice._fields_)["lookup"]

shim = ctypes.CDLL("libvulkan.so.1")
shim.shim_has_reset.restype = ctypes.c_bool

# ---- Contexts


class Opened(library.Context):
    def __init__(self, function, *arguments):
        handle = library.created(function, *arguments)
        library.Handle.__init__(self, handle, library.api().context_release)


def on_plugin():
    return Opened(library.api().context_default, b"webgpu", None)


def on_native():
    return library.Context(WEBGPU)


def on_imported():
    """Another context stands in for the host."""
    host, handles = on_native(), WebGpuDevice()
    library.check(library.api().webgpu_get_device(host.handle, byref(handles)))
    context = Opened(library.api().webgpu_import, byref(handles), None)
    context.host = host
    return context


def on_dawn(features=(), settings="", stand_ins=None):
    """`stand_ins` maps names of WebGPU's functions to cffi callbacks that take their place."""
    dawn, bindings = map(importlib.import_module, ("wgpudawn", "wgpudawn._lib"))
    ffi, lib = bindings.ffi, bindings.lib
    device = dawn.gpu.request_adapter_sync().request_device_sync(required_features=features)
    instance = importlib.import_module("wgpudawn.backends.dawn._helpers").get_wgpu_instance()
    pointers = (instance, device.adapter._internal, device._internal, device.queue._internal)

    def number(pointer):
        return int(ffi.cast("uintptr_t", pointer))

    def lookup(_, name):
        if name.decode() in (stand_ins or {}):
            return number(stand_ins[name.decode()])
        return number(ffi.addressof(lib, name.decode())) if hasattr(lib, name.decode()) else None

    fields = dict(
        zip(("instance", "adapter", "device", "queue"), map(number, pointers), strict=True)
    )
    handles = WebGpuDevice(**fields, lookup=Lookup(lookup))
    options = ContextOptions(settings=settings.encode())
    context = Opened(library.api().webgpu_import, byref(handles), byref(options))
    context.device, context.number = device, number
    return context


# ---- Steps


def run_to_host(session):
    assert_array_equal(session.run({"v0": X})["y"], Y)


def run_on_device(session):
    """Nothing is read back, so only the wait can tell that the work was not done."""
    return session.run({"v0": X}, keep_on_device=True)["y"]


def assert_is_lost(step, *arguments):
    with pytest.raises(library.Error, match="device was lost") as caught:
        step(*arguments)
    assert caught.value.status == TENON_ERROR_DEVICE


def assert_recovers(session, open_context):
    """A new session works beside the lost one, which keeps failing, and is then released."""
    for step in (run_to_host, run_on_device):
        assert_is_lost(step, session)
    run_to_host(library.Session(MODEL, open_context()))


def whole_use(open_context, sessions):
    sessions.append(library.Session(MODEL, open_context()))
    run_to_host(sessions[0])
    assert_array_equal(run_on_device(sessions[0]), Y)
    run_to_host(sessions[0])


# ---- Stories


def reset_at_each_submit(open_context, query=0):
    for submit in count(1):
        sessions, context = [], open_context()
        shim.shim_reset_at(submit, query)
        try:
            whole_use(lambda context=context: context, sessions)
        except library.Error as error:
            assert error.status == TENON_ERROR_DEVICE and "device was lost" in str(error), error
        if not shim.shim_has_reset():
            break
        if sessions:
            assert_recovers(sessions[0], open_context)
        del sessions, context
    shim.shim_reset_at(0, 0)
    assert submit > 9


def reset_at_each_submits_own_query(open_context):
    """wgpu asks for the GPU's progress at the end of each submit."""
    reset_at_each_submit(open_context, query=1)


def reset_after_each_submit(open_context):
    reset_at_each_submit(open_context, query=2)


def run_until_reset(session):
    """Expects as many submits as the run before made. One that was encoded ahead makes fewer."""
    submits = 0
    while not shim.shim_has_reset():
        before = shim.shim_submit_count()
        shim.shim_reset_at(submits, 2)
        run_to_host(session)
        submits = shim.shim_submit_count() - before


def reset_in_mid_run(open_context):
    """After a run's last submit, while its callbacks are awaited."""
    session = library.Session(MODEL, open_context())
    run_to_host(session)
    assert_is_lost(run_until_reset, session)
    assert_recovers(session, open_context)


def lose_while_idle(open_context, lose):
    for first_step in (run_to_host, run_on_device, None):
        session = library.Session(MODEL, open_context())
        run_to_host(session)
        lose(session.context)
        if first_step:
            assert_is_lost(first_step, session)
            assert_recovers(session, open_context)
        del session


def reset_while_idle(open_context):
    lose_while_idle(open_context, lambda _: shim.shim_reset())


def destroyed_while_idle(open_context):
    lose_while_idle(open_context, lambda context: context.device.destroy())


def unusable_buffers(open_context):
    context = open_context()
    session = library.Session(MODEL, context)

    def run_from(buffer):
        place = WebGpuBuffer(buffer=context.number(buffer._internal))
        shape = library.array_of(ctypes.c_int64, X.shape)
        wrapped = library.created(
            library.api().webgpu_wrap_buffer, context.handle, byref(place), 1, shape, X.ndim
        )
        inputs = {"v0": library.Tensor(wrapped)}
        return lambda: session.run(inputs, keep_on_device=True)

    mapped = context.device.create_buffer(size=X.nbytes, usage="STORAGE", mapped_at_creation=True)
    with pytest.raises(library.Error, match="mapped"):
        run_from(mapped)()
    doomed = context.device.create_buffer_with_data(data=X, usage="STORAGE")
    run = run_from(doomed)
    assert_array_equal(run()["y"], Y)
    doomed.destroy()
    with pytest.raises(library.Error, match="destroyed"):
        run()
    run_to_host(session)


if __name__ == "__main__":
    for story in sys.argv[2:]:
        globals()[story](globals()[f"on_{sys.argv[1]}"])
        print(story, flush=True)
