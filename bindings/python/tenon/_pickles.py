"""The format of pickles, which every later version of Tenon must go on opening.

Stored pickles name `restore_session`, `InferenceSession`, `SessionOptions` and its fields' classes
by their modules, so none of these may move. The first release wrote no version: its pickles call
the session's constructor, and hold the options in Python's default state.
"""

from pathlib import Path
from typing import Any

from tenon.errors import Unsupported

VERSION = 1
# The first release ran a model of any later opset as this one, so its pickles go on doing so.
FIRST_RELEASE_OPSET = 26


def check_version(version: int) -> None:
    if version > VERSION:
        raise Unsupported(
            f"the pickle has format version {version}, and this Tenon reads up to {VERSION}: "
            "upgrade tenon-onnx"
        )


def reduce_session(
    session_class: type, model: Path | bytes, options: object, requests: object
) -> tuple[Any, ...]:
    # A path goes as text, since the class Path is in another module from Python 3.13 on.
    source = str(model) if isinstance(model, Path) else model
    return restore_session, (VERSION, session_class, source, options, requests)


def restore_session(version: int, *fields: Any) -> object:
    check_version(version)
    session_class, source, options, requests = fields
    return session_class(source, options, requests)


def options_state(options: object) -> dict[str, Any]:
    state: Any = object.__getstate__(options)
    return {"version": VERSION, "fields": default_state_fields(state)}


def options_fields(state: Any) -> dict[str, Any]:
    """The fields in the state of pickled options. Those that were added since are missing."""
    if isinstance(state, tuple):  # the first release's
        return {**default_state_fields(state), "assumed_opset": FIRST_RELEASE_OPSET}
    check_version(state["version"])
    return dict(state["fields"])


def default_state_fields(state: tuple[Any, ...]) -> dict[str, Any]:
    subclass_attributes, slots = state
    return {**(subclass_attributes or {}), **slots}
