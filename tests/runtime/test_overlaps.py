"""A tensor given for an output may share no memory with the run's others. Inputs may."""

import itertools
from ctypes import c_int64

import numpy as np
import pytest
from onnx import TensorProto

from library import Binding, Error, Session, Tensor, api, array_of, check, created
from support import CPU, parse_model

pytestmark = pytest.mark.library

MODEL = """g (float[4] long, float[1] short) => (float[2] y, float[1] z) {
    y = Gather(long, ends)
    z = Neg(short)
}"""
LENGTHS = {"long": 4, "short": 1, "y": 2, "z": 1}
ROOM = 8


def wrap(array):
    form = (TensorProto.FLOAT, array_of(c_int64, array.shape), array.ndim)
    return Tensor(created(api().tensor_wrap, *form, array.ctypes.data))


def run_into(session, views):
    tensors = {name: wrap(view) for name, view in views.items()}
    outputs = array_of(Binding, [Binding(name.encode(), tensors[name].handle) for name in "yz"])
    inputs = {name: tensors[name] for name in ("long", "short")}
    run = session.start(inputs, outputs=outputs, output_count=2)
    check(api().run_wait(run.handle))


def test_of_all_places_in_one_array_just_those_that_overlap_are_refused():
    session = Session(parse_model(MODEL, {"ends": np.int64([0, 3])}), CPU)
    for starts in itertools.product(*(range(ROOM - length + 1) for length in LENGTHS.values())):
        memory = np.arange(ROOM, dtype=np.float32)
        at = dict(zip(LENGTHS, starts, strict=True))
        views = {name: memory[at[name] :][:length] for name, length in LENGTHS.items()}
        refusals = [
            f'output "{output}" shares memory with {"out" if other in "yz" else "in"}put "{other}"'
            for output, other in itertools.product("yz", views)
            if output != other and np.shares_memory(views[output], views[other])
        ]
        if refusals:
            with pytest.raises(Error, match="|".join(refusals)):
                run_into(session, views)
        else:
            run_into(session, views)
            assert [*views["y"], *views["z"]] == [at["long"], at["long"] + 3, -at["short"]]
