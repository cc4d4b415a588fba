"""Writes two tests in C that go through every slot of the real header."""

import re

STATUS = "OrtStatusPtr"
# A valid argument of each type. Any other pointer goes to zeroed memory, and a number is 1.
VALID = {
    "OrtAllocator*": "allocator",
    "OrtCUDAProviderOptionsV2*": "cuda",
    "OrtEnv*": "env",
    "OrtEpDevice**": "(void *)devices",
    "OrtIoBinding*": "binding",
    "OrtMapTypeInfo*": "(void *)type",
    "OrtMemoryInfo*": "host",
    "OrtModelMetadata*": "metadata",
    "OrtOptionalTypeInfo*": "(void *)type",
    "OrtRunOptions*": "run",
    "OrtSequenceTypeInfo*": "(void *)type",
    "OrtSession*": "session",
    "OrtSessionOptions*": "options",
    "OrtTensorRTProviderOptionsV2*": "tensorrt",
    "OrtTensorTypeAndShapeInfo*": "shape",
    "OrtTypeInfo*": "type",
    "OrtValue*": "value",
    "char*": "text",
    "char**": "(void *)texts",
    "int64_t*": "ones",
}
# The calls that may succeed with a null there, and the parameters that are only passed on.
MAY_BE_NULL = re.compile(
    r"CreateEnv\w*\.(?!out$|options$).*|CreateSession\w*\.(options|prepacked_weights_container)"
    r"|\w+\.(run_options|user_data|user_logging_param|stream)|\w+WithValue\.value"
    r"|AllocatorFree\.p|GetSessionConfigEntry\.config_value|ReleaseAvailableProviders\.ptr"
)
SOURCE = """#include "support.h"

TEST(slots_are_filled) {
    %s
}

TEST(nulls_are_refused) {
    static int64_t zeros[64], ones[] = {1};
    char text[] = "x", *texts[] = {text};
    OrtSession *session = load("affine.onnx");
    OrtValue *value = ramp(SHAPE(1));
    OrtIoBinding *binding;
    OrtModelMetadata *metadata;
    OrtRunOptions *run;
    OrtTypeInfo *type;
    OrtTensorTypeAndShapeInfo *shape;
    OrtCUDAProviderOptionsV2 *cuda;
    OrtTensorRTProviderOptionsV2 *tensorrt;
    const OrtEpDevice *const *devices;
    OK(GetEpDevices(env, &devices, &(size_t){0}));
    OK(CreateIoBinding(session, &binding));
    OK(SessionGetModelMetadata(session, &metadata));
    OK(CreateRunOptions(&run));
    OK(GetTypeInfo(value, &type));
    OK(GetTensorTypeAndShape(value, &shape));
    OK(CreateCUDAProviderOptions(&cuda));
    OK(CreateTensorRTProviderOptions(&tensorrt));
    %s
    api->ReleaseTensorRTProviderOptions(tensorrt);
    api->ReleaseCUDAProviderOptions(cuda);
    api->ReleaseTensorTypeAndShapeInfo(shape);
    api->ReleaseTypeInfo(type);
    api->ReleaseRunOptions(run);
    api->ReleaseModelMetadata(metadata);
    api->ReleaseIoBinding(binding);
    api->ReleaseValue(value);
    api->ReleaseSession(session);
}
"""


def parameters_of(slot):
    """Each one's type, without qualifiers or spaces, and its name."""
    text = re.sub(r"\b(const|enum|struct)\b", "", slot.parameters)
    text = re.sub(r"(\w+)\[\]", r"* \1", re.sub(r"\(\*(\w+)\)\([^)]*\)", r"* \1", text))
    matches = (re.fullmatch(r"(.*\W)(\w+)", part.strip()) for part in text.split(","))
    return [(match[1].replace(" ", ""), match[2]) for match in matches if match]


def valid(kind):
    if kind.endswith(("Fn", "Function")):
        return "(void *)zeros"
    return VALID.get(kind, "(void *)zeros") if kind.endswith("*") else "1"


def call_with_zeros(slot):
    return f"{slot.name}({', '.join('0' for _ in parameters_of(slot))})"


def null_calls(slot):
    """Each pointer in turn is null, beside valid arguments."""
    parameters = parameters_of(slot)
    if slot.result != STATUS:
        call = f"api->{call_with_zeros(slot)}"
        yield f"api->ReleaseStatus({call});" if slot.name == "CreateStatus" else f"{call};"
        return
    for kind, name in parameters:
        if kind.endswith("*") and not MAY_BE_NULL.fullmatch(f"{slot.name}.{name}"):
            arguments = ("0" if other == name else valid(its) for its, other in parameters)
            yield f'FAILS(ORT_INVALID_ARGUMENT, "", {slot.name}({", ".join(arguments)}));'


def slot_checks(table, slot, served, ignored):
    slots = "api" if table == "OrtApi" else f"api->Get{table.removeprefix('Ort')}()"
    yield f"CHECK({slots}->{slot.name});"
    if slot.name in served:
        return
    call = f"{slots}->{call_with_zeros(slot)}"
    if slot.result != STATUS:
        yield f"{call};" if slot.result == "void" else f"CHECK(!{call});"
    elif slot.name in ignored:
        yield f'FAILS(ORT_INVALID_ARGUMENT, "{slot.name}", {call_with_zeros(slot)});'
        yield f"OK({call_with_zeros(slot).replace('(0', '((void *)options')});"
    else:
        yield f'expect_status("", 0, "{slot.name}", {call}, ORT_NOT_IMPLEMENTED, "{slot.name}");'


def sweep_source(tables, served, ignored):
    checks = (
        line
        for table, slots in tables.items()
        for slot in slots
        for line in slot_checks(
            table, slot, *((served, ignored) if table == "OrtApi" else ((), ()))
        )
    )
    nulls = (line for slot in tables["OrtApi"] if slot.name in served for line in null_calls(slot))
    return SOURCE % ("\n".join(checks), "\n".join(nulls))
