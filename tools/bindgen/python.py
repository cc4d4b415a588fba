"""The C API for ctypes, through which the tests drive the shared library."""

import re

from bindgen.headers import (
    SIZE_FIELD,
    STRING,
    VOID,
    Api,
    Array,
    Function,
    Named,
    Pointer,
    Type,
    Variable,
)
from bindgen.spelling import NOTICE, listing, paragraphs, pascal_case, scalar

SCALARS = {
    "void": "None",
    "bool": "c_bool",
    "int": "c_int",
    "int32_t": "c_int32",
    "uint32_t": "c_uint32",
    "size_t": "c_size_t",
    "float": "c_float",
    "double": "c_double",
    "int64_t": "c_int64",
    "uint64_t": "c_uint64",
}
SIZED = [
    "class Sized(Structure):",
    '    """A struct that starts with its own size."""',
    "",
    "    def __init__(self, **fields):",
    "        super().__init__(size=sizeof(self), **fields)",
]


def type_name(type: Type, api: Api) -> str:
    match type:
        case Pointer() if type == STRING:
            return "c_char_p"
        case Pointer(target):
            is_untyped = target == VOID or api.is_opaque(target)
            return "c_void_p" if is_untyped else f"POINTER({type_name(target, api)})"
        case Array(element, length):
            return f"{type_name(element, api)} * {length}"
        case Function():
            return f"CFUNCTYPE({', '.join(signature(type, api))})"
        case Named(name) if name in api.enums:
            return "c_int"
        case Named(name) if name in (*api.callbacks, *api.structs):
            return pascal_case(name)
    return scalar(SCALARS, type.name, "python")


def passed_as(type: Type, api: Api) -> str:
    """Addresses go as `c_void_p`, which takes None, a number, bytes, an array or a callback."""
    is_address = not isinstance(type, Named) or type.name in api.callbacks
    return "c_void_p" if is_address and type != STRING else type_name(type, api)


def signature(function: Function, api: Api, is_callback: bool = True) -> list[str]:
    """The result, then the parameters."""
    result = (passed_as if is_callback else type_name)(function.result, api)
    return [result, *(passed_as(each.type, api) for each in function.parameters)]


def write_struct(name: str, fields: list[Variable], api: Api) -> list[str]:
    return [
        f"class {pascal_case(name)}({'Sized' if fields[0] == SIZE_FIELD else 'Structure'}):",
        "    _fields_ = (",
        *(f'        ("{field.name}", {type_name(field.type, api)}),' for field in fields),
        "    )",
    ]


def write_signatures(api: Api) -> list[str]:
    lines = ["# Each function's result, then its parameters.", "SIGNATURES = {"]
    for name, function in api.functions.items():
        lines += listing(f'    "{name}": [', signature(function, api, is_callback=False), "],")
    return [*lines, "}"]


def write(api: Api) -> str:
    groups = (api.numbers, *api.enums.values())
    constants = [[f"{name} = {value}" for name, value in group.items()] for group in groups]
    callbacks = [f"{pascal_case(name)} = {type_name(x, api)}" for name, x in api.callbacks.items()]
    classes = [SIZED, *(write_struct(*item, api) for item in api.structs.items())]
    body = paragraphs([*constants, callbacks]) + "\n\n"
    body += paragraphs([*classes, write_signatures(api)], gap=2)
    used = {"CFUNCTYPE", "POINTER", "Structure", "sizeof", *re.findall(r"\bc_\w+", body)}
    imports = listing("from ctypes import (", sorted(used), ")")
    return paragraphs([[f'"""{NOTICE}"""'], imports]) + "\n" + body
