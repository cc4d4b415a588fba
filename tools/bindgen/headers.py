"""Reads the subset of C that the public headers use. Anything else is refused, never skipped."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path


class HeaderError(Exception):
    """A declaration that this tool cannot read, or cannot write in some language."""


@dataclass(frozen=True)
class Named:
    """A built-in type, a typedef or a struct's tag."""

    name: str


@dataclass(frozen=True)
class Pointer:
    target: Type
    is_const: bool  # of the target


@dataclass(frozen=True)
class Array:
    element: Type
    length: int


@dataclass(frozen=True)
class Function:
    """A function's signature. As the type of a field or a parameter, it is a pointer to one."""

    result: Type
    parameters: tuple[Variable, ...]


Type = Named | Pointer | Array | Function


@dataclass(frozen=True)
class Variable:
    name: str
    type: Type


VOID = Named("void")
STRING = Pointer(Named("char"), is_const=True)
SIZE_FIELD = Variable("size", Named("size_t"))  # first in each struct that may grow


@dataclass
class Api:
    """Each part keeps the order of the headers."""

    numbers: dict[str, int] = field(default_factory=dict)
    handles: list[str] = field(default_factory=list)  # Tenon's opaque structs
    foreign: list[str] = field(default_factory=list)  # those of WebGPU and CUDA
    enums: dict[str, dict[str, int]] = field(default_factory=dict)
    callbacks: dict[str, Function] = field(default_factory=dict)
    structs: dict[str, list[Variable]] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)

    def is_opaque(self, type: Type) -> bool:
        return isinstance(type, Named) and type.name in (*self.handles, *self.foreign)


def read_type(text: str) -> Type:
    match = re.fullmatch(r"(const )?(?:struct )?(\w+) ?((?:\* ?(?:const ?)?)*)", text.strip())
    if not match:
        raise HeaderError(f"cannot read the type `{text.strip()}`")
    type: Type = Named(match[2])
    is_const = bool(match[1])
    for qualifier in match[3].split("*")[1:]:
        type, is_const = Pointer(type, is_const), "const" in qualifier
    return type


def read_signature(result: str, parameters: str) -> Function:
    outer_commas = r",(?![^(]*\))"
    items = [] if parameters == "void" else re.split(outer_commas, parameters)
    return Function(read_type(result), tuple(read_variable(item, {}) for item in items))


def read_variable(text: str, numbers: dict[str, int]) -> Variable:
    text = text.strip()
    if match := re.fullmatch(r"([^(]+)\(\*(\w+)\)\((.*)\)", text):
        return Variable(match[2], read_signature(match[1], match[3]))
    if match := re.fullmatch(r"(.+[ *])(\w+)\[(\w+)\]", text):
        length = int(match[3]) if match[3].isdigit() else numbers.get(match[3])
        if length:
            return Variable(match[2], Array(read_type(match[1]), length))
    if match := re.fullmatch(r"(.+[ *])(\w+)", text):
        return Variable(match[2], read_type(match[1]))
    raise HeaderError(f"cannot read `{text}`")


def read_enum(body: str) -> dict[str, int]:
    values = {}
    for item in filter(None, map(str.strip, body.split(","))):
        if not (match := re.fullmatch(r"(\w+) = (\d+)", item)):
            raise HeaderError(f"`{item}` needs an explicit decimal value")
        values[match[1]] = int(match[2])
    return values


def read_declaration(text: str, api: Api) -> None:
    if match := re.fullmatch(r"TENON_API ([^(]+[ *])(\w+)\((.*)\)", text):
        api.functions[match[2]] = read_signature(match[1], match[3])
    elif match := re.fullmatch(r"typedef struct (\w+) \1", text):
        api.handles.append(match[1])
    elif match := re.fullmatch(r"struct (\w+)", text):
        api.foreign.append(match[1])
    elif match := re.fullmatch(r"typedef enum (\w+) \{(.*)\} \1", text):
        api.enums[match[1]] = read_enum(match[2])
    elif match := re.fullmatch(r"typedef struct (\w+) \{(.*); \} \1", text):
        api.structs[match[1]] = [read_variable(item, api.numbers) for item in match[2].split(";")]
    elif match := re.fullmatch(r"typedef ([^(]+)\(\*(\w+)\)\((.*)\)", text):
        api.callbacks[match[2]] = read_signature(match[1], match[3])
    else:
        raise HeaderError(f"cannot read `{text}`")


def without_comments(path: Path) -> str:
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", path.read_text("utf-8"), flags=re.DOTALL)


def read_header(path: Path, api: Api) -> None:
    text = without_comments(path)
    numbers = re.findall(r"^#define (TENON_\w+) (\d+) *$", text, re.MULTILINE)
    api.numbers.update({name: int(value) for name, value in numbers})
    text = re.sub(r"#ifdef __cplusplus.*?#endif|#[^\n]*", "", text, flags=re.DOTALL)
    outer_semicolons = r";(?![^{]*\})"
    for declaration in re.split(outer_semicolons, " ".join(text.split())):
        if declaration.strip():
            read_declaration(declaration.strip(), api)


def read_api(folder: Path) -> Api:
    api = Api()
    # The others include tenon.h, so it comes first.
    for path in sorted(folder.glob("*.h"), key=lambda path: (path.name != "tenon.h", path.name)):
        try:
            read_header(path, api)
        except HeaderError as error:
            raise HeaderError(f"{path.name}: {error}") from None
    return api


def read_exports(folder: Path) -> dict[str, Function]:
    """The functions that the C files in a folder define with TENON_API."""
    api = Api()
    for path in sorted(folder.glob("*.c")):
        for head in re.findall(r"^TENON_API [^{]+", without_comments(path), re.MULTILINE):
            read_declaration(" ".join(head.split()), api)
    return api.functions
