"""The C API for P/Invoke. Handles, `void *` and callbacks are all `IntPtr`."""

import textwrap
from collections.abc import Iterator

from bindgen.headers import STRING, VOID, Api, Array, Function, Named, Pointer, Type, Variable
from bindgen.spelling import (
    LINE_LENGTH,
    NOTICE,
    camel_case,
    enum_members,
    paragraphs,
    pascal_case,
    scalar,
)

SCALARS = {
    "void": "void",
    "bool": "byte",  # .NET would marshal its own bool as four bytes
    "char": "byte",
    "int": "int",
    "int32_t": "int",
    "uint32_t": "uint",
    "size_t": "nint",
    "float": "float",
    "double": "double",
    "int64_t": "long",
    "uint64_t": "ulong",
}
# The package's public enums have ONNX Runtime's names for these numbers.
PUBLIC_ENUMS = {"tenon_status": "ErrorCode", "tenon_type": "TensorElementType"}
INDENT = "    "


def type_name(type: Type, api: Api) -> str:
    match type:
        case Named(name) if name in api.enums or name in api.structs:
            return PUBLIC_ENUMS.get(name, pascal_case(name))
        case Named(name) if name not in api.callbacks:
            return scalar(SCALARS, name, "csharp")
        case Pointer(target) if not (type == STRING or target == VOID or api.is_opaque(target)):
            return f"{type_name(target, api)}*"
    return "IntPtr"


def parameter(variable: Variable, api: Api, is_import: bool) -> str:
    name = camel_case(variable.name)
    match variable.type:
        case type if is_import and type == STRING:
            return f"[MarshalAs(Utf8)] string {name}"
        case Pointer(Pointer() as result, is_const=False) if is_import:
            return f"out {type_name(result, api)} {name}"
        case Pointer(Pointer() as item, is_const=True) if is_import:
            return f"{type_name(item, api)}[] {name}"
    return f"{type_name(variable.type, api)} {name}"


def signature(kind: str, name: str, function: Function, api: Api) -> list[str]:
    head = f"public {kind} {type_name(function.result, api)} {name}("
    items = [parameter(each, api, kind != "delegate") for each in function.parameters]
    width = LINE_LENGTH - len(INDENT)
    if len(line := f"{head}{', '.join(items)});") <= width:
        return [line]
    unbreakable = ", ".join(item.replace(" ", "\N{NO-BREAK SPACE}") for item in items)
    lines = textwrap.wrap(f"{unbreakable});", width - len(INDENT))
    return [head, *(INDENT + line.replace("\N{NO-BREAK SPACE}", " ") for line in lines)]


def callbacks(api: Api) -> Iterator[tuple[str, Function]]:
    """One with no typedef is named after its struct and field, or the function that takes it."""
    yield from api.callbacks.items()
    for name, fields in api.structs.items():
        yield from ((f"{name}_{x.name}", x.type) for x in fields if isinstance(x.type, Function))
    for name, function in api.functions.items():
        yield from ((name, x.type) for x in function.parameters if isinstance(x.type, Function))


def write_delegate(name: str, function: Function, api: Api) -> list[str]:
    declaration = signature("delegate", f"{pascal_case(name)}Callback", function, api)
    return ["[UnmanagedFunctionPointer(CallingConvention.Cdecl)]", *declaration]


def write_enum(name: str, values: dict[str, int]) -> list[str]:
    members = (
        f"{INDENT}{pascal_case(key)} = {value}," for key, value in enum_members(values).items()
    )
    return [f"public enum {pascal_case(name)}", "{", *members, "}"]


def write_field(field: Variable, api: Api) -> str:
    name = pascal_case(field.name)
    if isinstance(field.type, Array):
        return f"public fixed {type_name(field.type.element, api)} {name}[{field.type.length}];"
    return f"public {type_name(field.type, api)} {name};"


def write_struct(name: str, fields: list[Variable], api: Api) -> list[str]:
    head = ["[StructLayout(LayoutKind.Sequential)]", f"public struct {pascal_case(name)}", "{"]
    return [*head, *(INDENT + write_field(field, api) for field in fields), "}"]


def write(api: Api) -> str:
    members = [
        [
            'private const string Library = "libtenon";',
            "private const UnmanagedType Utf8 = UnmanagedType.LPUTF8Str;",
        ],
        [f"public const int {pascal_case(name)} = {value};" for name, value in api.numbers.items()],
        *(write_enum(*item) for item in api.enums.items() if item[0] not in PUBLIC_ENUMS),
        *(write_delegate(*item, api) for item in callbacks(api)),
        *(write_struct(*item, api) for item in api.structs.items()),
        *(
            ["[DllImport(Library)]", *signature("static extern", *item, api)]
            for item in api.functions.items()
        ),
    ]
    head = [
        [f"// {NOTICE}", "using System.Runtime.InteropServices;"],
        ["namespace Tenon.Interop;"],
        ["internal static unsafe partial class Native", "{"],
    ]
    return paragraphs(head) + textwrap.indent(paragraphs(members), INDENT) + "}\n"
