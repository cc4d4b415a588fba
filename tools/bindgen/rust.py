"""The C API as raw Rust declarations. Enums are integers, since later versions add values."""

from bindgen.headers import (
    SIZE_FIELD,
    VOID,
    Api,
    Array,
    Function,
    Named,
    Pointer,
    Type,
    Variable,
)
from bindgen.spelling import NOTICE, paragraphs, pascal_case, scalar

SCALARS = {
    "void": "c_void",
    "bool": "bool",
    "char": "c_char",
    "int": "c_int",
    "int32_t": "i32",
    "uint32_t": "u32",
    "size_t": "usize",
    "float": "f32",
    "double": "f64",
    "int64_t": "i64",
    "uint64_t": "u64",
}
KEYWORDS = {"as", "box", "fn", "impl", "in", "loop", "match", "mod", "move", "ref", "type", "use"}
HEAD = [
    [f"//! {NOTICE}"],
    ["#![allow(dead_code, clippy::type_complexity)]"],
    ["use std::ffi::{c_char, c_int, c_void};"],
    [
        "/// The default of a struct that starts with its own size. Its other fields are zero.",
        "macro_rules! sized {",
        "    ($name:ident) => {",
        "        impl Default for $name {",
        "            fn default() -> Self {",
        "                // SAFETY: every field is a number, a flag or a pointer that may be null.",
        "                Self { size: size_of::<Self>(), ..unsafe { std::mem::zeroed() } }",
        "            }",
        "        }",
        "    };",
        "}",
    ],
]


def type_name(type: Type, api: Api) -> str:
    match type:
        case Pointer(target, is_const):
            return f"*{'const' if is_const else 'mut'} {type_name(target, api)}"
        case Array(element, length):
            return f"[{type_name(element, api)}; {length}]"
        case Function():
            return f'Option<unsafe extern "C" fn{signature(type, api)}>'
        case Named(name) if name in api.foreign:
            return "c_void"
        case Named(name) if name in (*api.handles, *api.enums, *api.callbacks, *api.structs):
            return pascal_case(name)
    return scalar(SCALARS, type.name, "rust")


def variable(each: Variable, api: Api) -> str:
    return f"{'r#' if each.name in KEYWORDS else ''}{each.name}: {type_name(each.type, api)}"


def signature(function: Function, api: Api) -> str:
    result = "" if function.result == VOID else f" -> {type_name(function.result, api)}"
    return f"({', '.join(variable(each, api) for each in function.parameters)}){result}"


def constant(name: str, type: str, value: int) -> str:
    return f"pub const {name.removeprefix('TENON_')}: {type} = {value};"


def write_enum(name: str, values: dict[str, int]) -> list[str]:
    name = pascal_case(name)
    constants = (constant(member, name, value) for member, value in values.items())
    return [f"pub type {name} = c_int;", *constants]


def write_struct(name: str, fields: list[Variable], api: Api) -> list[str]:
    name = pascal_case(name)
    body = (f"    pub {variable(field, api)}," for field in fields)
    default = [f"sized!({name});"] if fields[0] == SIZE_FIELD else []
    return ["#[repr(C)]", f"pub struct {name} {{", *body, "}", *default]


def write(api: Api) -> str:
    functions = (
        f"    pub fn {name}{signature(each, api)};" for name, each in api.functions.items()
    )
    return paragraphs(
        [
            *HEAD,
            [constant(name, "usize", value) for name, value in api.numbers.items()],
            *(["#[repr(C)]", f"pub struct {pascal_case(name)}([u8; 0]);"] for name in api.handles),
            *(write_enum(*item) for item in api.enums.items()),
            [
                f"pub type {pascal_case(name)} = {type_name(function, api)};"
                for name, function in api.callbacks.items()
            ],
            *(write_struct(*item, api) for item in api.structs.items()),
            ['unsafe extern "C" {', *functions, "}"],
        ]
    )
