"""The Python package keeps the API that it was released with."""

import ast
import inspect
import pkgutil
import sys

import pytest

from python_package import ENVIRONMENT, load
from released_names import RELEASED, check_released_names
from support import run

pytestmark = pytest.mark.library
PRIVATE_CONSTRUCTORS = {"ModelMetadata", "NodeArg", "OrtValue", "TenonRep"}


def is_public(name):
    return not name.startswith("_") or name.endswith("__")


def source_of(value):
    """Signatures come from the source, since an annotation's repr depends on NumPy's version."""
    return ast.parse(inspect.getsource(value))


def targets(statement):
    if isinstance(statement, ast.AnnAssign):
        return [statement.target]
    return statement.targets if isinstance(statement, ast.Assign) else []


def names_defined_by(statement):
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    return [target.id for target in targets(statement) if isinstance(target, ast.Name)]


def decorators(definition):
    return "".join(f" @{ast.unparse(decorator)}" for decorator in definition.decorator_list)


def signature(function):
    returns = ast.unparse(function.returns)
    return f"({ast.unparse(function.args)}) -> {returns}{decorators(function)}"


def members(definition):
    """Pairs of a name and what follows it in the list."""
    for statement in definition.body:
        for name in names_defined_by(statement):
            if isinstance(statement, ast.FunctionDef):
                yield name, signature(statement)
            else:
                yield name, ast.unparse(statement).removeprefix(name)
        if names_defined_by(statement) == ["__init__"]:
            for target in (target for each in ast.walk(statement) for target in targets(each)):
                if isinstance(target, ast.Attribute):
                    yield target.attr, ": attribute"


def entries(path, value):
    if inspect.isclass(value):
        (definition,) = source_of(value).body
        bases = ", ".join(map(ast.unparse, definition.bases))
        yield f"{path}: class({bases}){decorators(definition)}"
        hidden = {"__slots__", "__repr__"}
        hidden |= {"__init__"} if definition.name in PRIVATE_CONSTRUCTORS else set()
        for name, rest in members(definition):
            if is_public(name) and name not in hidden:
                yield f"{path}.{name}{rest}"
    elif inspect.isfunction(value):
        yield path + signature(source_of(value).body[0])
    elif inspect.ismethod(value):
        yield f"{path} = {value.__self__.__name__}.{value.__name__}"
    else:
        yield f"{path}: {type(value).__name__}"


def public_api():
    package = load("tenon")
    files = [file.name for file in pkgutil.iter_modules(package.__path__)]
    modules = [load(f"tenon.{name}") for name in files if name[0] != "_"]
    for module in (package, *modules):
        names = {name for each in source_of(module).body for name in names_defined_by(each)}
        # What another module imports is not its API, but what the package imports is.
        names |= set(package.__all__ if module is package else ())
        for name in filter(is_public, names - {"__all__"}):
            yield from entries(f"{module.__name__}.{name}", getattr(module, name))


def test_the_public_names_are_the_listed_ones():
    check_released_names("python.txt", set(public_api()))


def test_a_star_import_and_a_type_checker_see_all_of_the_package():
    package = load("tenon")
    assert {name for name in vars(package) if name[0] != "_"} - {"backend"} == {*package.__all__}


@pytest.mark.parametrize("name", ["cpu", "webgpu"])
def test_a_program_for_the_first_release_still_runs(name, tmp_path):
    done = run(sys.executable, RELEASED / "python_program.py", name, cwd=tmp_path, env=ENVIRONMENT)
    assert done.stdout == f"passed on {name}\n"
