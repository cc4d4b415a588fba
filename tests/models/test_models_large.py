"""Models over 2 GB, whose weights are external data."""

import numpy as np
import onnx
import pytest

from support import check_case, parse_model, random_floats, write_case

ROWS, WIDTH, CLASSES = 530_000, 1024, 24  # the table alone has more than 2^31 bytes
FAR = 2**32 + 4096  # an offset that no 32 bits hold
ROW_AT_2_GIB = 2**31 // (WIDTH * 4)


def external(name, shape, offset):
    tensor = onnx.TensorProto(name=name, dims=shape, data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    place = {"location": "model.onnx_data", "offset": offset, "length": np.prod(shape) * 4}
    for key, value in place.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


@pytest.fixture(scope="module")
def large_case(tmp_path_factory):
    """A test directory laid out like the hub's cache. Its data is a sparse file."""
    root = tmp_path_factory.mktemp("large")
    model = parse_model(
        f"""g (int64[N] ids) => (float[N, {CLASSES}] y) {{
            rows = Gather(table, ids)
            y = MatMul(rows, weights)
        }}"""
    )
    model.graph.initializer.append(external("table", (ROWS, WIDTH), 0))
    model.graph.initializer.append(external("weights", (WIDTH, CLASSES), FAR))
    ids = np.array([ROWS - 1, 0, ROW_AT_2_GIB, ROW_AT_2_GIB - 1, *range(7, ROWS, 30_011)])
    rows, weights = random_floats(len(ids), WIDTH), random_floats(WIDTH, CLASSES)
    folder = write_case(root / "snapshots" / "main", model, {"ids": ids}, [rows @ weights])
    with (folder / "model.onnx_data").open("wb") as data:
        for offset, values in [*zip(ids * WIDTH * 4, rows, strict=True), (FAR, weights)]:
            data.seek(offset)
            data.write(values.tobytes())
    (root / "blobs").mkdir()
    for name, blob in (("model.onnx", "1f0c"), ("model.onnx_data", "9b7e")):
        (folder / name).rename(root / "blobs" / blob)
        (folder / name).symlink_to(f"../../blobs/{blob}")
    return folder


@pytest.mark.full
def test_weights_past_2_gb_are_read_through_symbolic_links(large_case, provider):
    check_case(large_case, provider, "--max-error", "1e-5")
