"""The C API as JavaScript sees it in WebAssembly: numbers, and the layouts of structs on wasm32."""

from typing import NamedTuple

from bindgen.headers import SIZE_FIELD, VOID, Api, Array, Function, Named, Type, Variable
from bindgen.spelling import (
    NOTICE,
    camel_case,
    enum_members,
    listing,
    paragraphs,
    pascal_case,
    scalar,
)

# The names of `Scalar` in struct.ts. Each is aligned to its width.
SCALARS = {
    "bool": "bool",
    "int": "i32",
    "int32_t": "i32",
    "uint32_t": "u32",
    "size_t": "u32",
    "float": "f32",
    "int64_t": "i64",
    "uint64_t": "i64",
}
WIDTHS = {"bool": 1, "i32": 4, "u32": 4, "f32": 4, "i64": 8}


class Layout(NamedTuple):
    offsets: list[int]
    size: int


def scalar_of(type: Type, api: Api) -> str:
    if isinstance(type, Array):
        return scalar_of(type.element, api)
    if isinstance(type, Named) and type.name not in (*api.enums, *api.callbacks):
        return scalar(SCALARS, type.name, "typescript")
    return "u32"


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def layout(fields: list[Variable], api: Api) -> Layout:
    offsets, end, alignment = [], 0, 1
    for field in fields:
        width = WIDTHS[scalar_of(field.type, api)]
        offsets.append(round_up(end, width))
        end = offsets[-1] + width * (field.type.length if isinstance(field.type, Array) else 1)
        alignment = max(alignment, width)
    return Layout(offsets, round_up(end, alignment))


def write_enum(name: str, values: dict[str, int]) -> list[str]:
    name = pascal_case(name)
    return [
        f"export const {name} = {{",
        *(f"  {camel_case(member)}: {value}," for member, value in enum_members(values).items()),
        "} as const;",
        f"export type {name} = (typeof {name})[keyof typeof {name}];",
    ]


def write_struct(name: str, fields: list[Variable], api: Api) -> list[str]:
    offsets, size = layout(fields, api)
    lines = [f"export const {pascal_case(name)} = /* @__PURE__ */ struct({size}, {{"]
    for field, offset in zip(fields, offsets, strict=True):
        key = "structSize" if (field, offset) == (SIZE_FIELD, 0) else camel_case(field.name)
        length = f", {field.type.length}" if isinstance(field.type, Array) else ""
        lines.append(f'  {key}: [{offset}, "{scalar_of(field.type, api)}"{length}],')
    return [*lines, "});"]


def value_type(type: Type) -> str:
    if type == VOID:
        return "void"
    return "bigint" if type in (Named("int64_t"), Named("uint64_t")) else "number"


def write_function(name: str, function: Function) -> list[str]:
    items = (f"{camel_case(each.name)}: {value_type(each.type)}" for each in function.parameters)
    return listing(f"  {name}: (", items, f") => {value_type(function.result)};", step="  ")


def write(api: Api, glue: dict[str, Function]) -> str:
    exports = [
        "/** Those that start with `js_` come from bindings/js/core/. */",
        "export interface Exports {",
        "  memory: WebAssembly.Memory;",
        "  _initialize: () => void;",
        *(line for item in (api.functions | glue).items() for line in write_function(*item)),
        "}",
    ]
    return paragraphs(
        [
            [f"// {NOTICE}", 'import { struct } from "./struct.js";'],
            ["export type Pointer = number;"],
            [
                f"export const {name.removeprefix('TENON_')} = {value};"
                for name, value in api.numbers.items()
            ],
            *(write_enum(*item) for item in api.enums.items()),
            *(write_struct(*item, api) for item in api.structs.items()),
            exports,
        ]
    )
