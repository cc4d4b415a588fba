"""The session options that change a model before it is loaded, or that save it.

Few programs use them, so they need the package `onnx`, which nothing else in a session does.
"""

from pathlib import Path
from typing import Any

from tenon._options import SessionOptions
from tenon.errors import InvalidArgument, InvalidGraph, NoSuchFile, Unavailable, Unsupported

DATA_FOLDER = "session.model_external_initializers_file_folder_path"
SAVED_DATA = "session.optimized_model_external_initializers_file_name"
SAVED_FORMAT = "session.save_model_format"
COMPILED_MODEL = "ep.context_enable"


def import_onnx() -> Any:
    try:
        import onnx
    except ImportError as error:
        raise Unavailable("options that edit or save a model need `pip install onnx`") from error
    return onnx


def read_model(model: Path | bytes) -> bytes:
    if isinstance(model, bytes):
        return model
    try:
        return model.read_bytes()
    except OSError as error:
        raise NoSuchFile(f"cannot read {model}: {error.strerror}") from error


def fix_dimensions(graph: Any, sizes: dict[str, int]) -> None:
    for value in graph.input:
        for dimension in value.type.tensor_type.shape.dim:
            size = sizes.get(dimension.denotation.lower())
            if size is None:
                continue
            if dimension.HasField("dim_value") and dimension.dim_value != size:
                raise InvalidArgument(
                    f'{dimension.denotation} of "{value.name}" is {dimension.dim_value}, not {size}'
                )
            dimension.dim_value = size


def data_folder(model: Path | bytes, options: SessionOptions) -> str:
    """Where the model's external data is; "" for bytes, unless the options say."""
    return str(model.parent) if isinstance(model, Path) else options._entries.get(DATA_FOLDER, "")


def edited_proto(model: Path | bytes, options: SessionOptions) -> Any:
    onnx = import_onnx()
    from google.protobuf.message import DecodeError

    try:
        proto = onnx.load_model_from_string(read_model(model))
    except DecodeError as error:
        raise InvalidGraph(f"the bytes are not an ONNX model: {error}") from error
    fix_dimensions(proto.graph, options._denotations)
    return proto


def edited_model(model: Path | bytes, options: SessionOptions) -> Path | bytes:
    """What the library is to load."""
    return edited_proto(model, options).SerializeToString() if options._denotations else model


def save_whole(model: Path | bytes, options: SessionOptions, path: Path) -> None:
    """Saves the model with all of its weights, wherever they came from."""
    onnx, proto = import_onnx(), edited_proto(model, options)
    for tensor in proto.graph.initializer:
        if new := options._initializers.get(tensor.name):
            tensor.CopyFrom(
                onnx.TensorProto(
                    name=tensor.name, data_type=new.element_type, dims=new.shape, raw_data=new.data
                )
            )
    onnx.load_external_data_for_model(proto, data_folder(model, options))
    if data := options._entries.get(SAVED_DATA):
        (path.parent / data).unlink(missing_ok=True)  # onnx would append to it
    onnx.save(proto, path, "protobuf", save_as_external_data=bool(data), location=data)


def save_if_asked(model: Path | bytes, options: SessionOptions) -> None:
    """Writes or refuses each file that the options promise."""
    if options._entries.get(COMPILED_MODEL) == "1":
        raise Unsupported(f"Tenon cannot write the compiled model that {COMPILED_MODEL} asks for")
    if not options.optimized_model_filepath:
        return
    path = Path(options.optimized_model_filepath)
    if options._entries.get(SAVED_FORMAT, "ORT" if path.suffix == ".ort" else "ONNX") != "ONNX":
        raise Unsupported(f"Tenon cannot write {path} in the ORT format, only in ONNX's")
    if options._files:
        raise Unsupported(f"Tenon cannot write {path} from external data that is in memory")
    contents = read_model(model)
    is_edited = options._initializers or options._denotations or SAVED_DATA in options._entries
    if is_edited or b"location" in contents:  # every tensor with external data has that key
        save_whole(model, options, path)
    else:
        path.write_bytes(contents)
