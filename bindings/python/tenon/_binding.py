"""I/O binding: inputs and outputs that keep their place from run to run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from tenon import _native
from tenon._arrays import element_of, to_python
from tenon._contexts import Context, find_context, wait_for_cards
from tenon._options import RunOptions
from tenon._values import OrtValue
from tenon.errors import InvalidArgument

if TYPE_CHECKING:
    from tenon._session import Bindings, InferenceSession, Places


class IOBinding:
    """The inputs and outputs of `run_with_iobinding`. It belongs to one thread at a time."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | Context | None] = {}  # a value, or where to make one
        self._made: dict[str, OrtValue] = {}  # by the latest run

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        """Binds an `OrtValue`, or anything else that `run` takes."""
        self._inputs[name] = self._session._inputs.value(name, ortvalue)

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Binds an array. Later changes to a dense one reach the next run."""
        self.bind_ortvalue_input(name, arr_on_cpu)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds memory on `cpu` or `cuda` by its address. The caller keeps it alive."""
        context = find_context(self._session._contexts, device_type, device_id)
        self.bind_ortvalue_input(name, value_at(context, buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        """Has an output written into a value, an array, a DLPack tensor, a buffer or a texture."""
        self._outputs[name] = self._session._outputs.target(name, ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Has an output left in a new value on a device, or else written at an address."""
        self._session._outputs.declaration(name)
        context = find_context(self._session._contexts, device_type, device_id)
        if buffer_ptr is None:
            self._outputs[name] = context
        elif element_type is None or shape is None:
            raise InvalidArgument("an output at an address needs its element_type and shape")
        else:
            self._outputs[name] = value_at(context, buffer_ptr, element_type, shape)

    def get_outputs(self) -> list[OrtValue]:
        """The bound values, or those that the latest run made, in the order of binding."""
        values = []
        for name, target in self._outputs.items():
            value = target if isinstance(target, OrtValue) else self._made.get(name)
            if not value:
                raise InvalidArgument(f'no run has made "{name}" yet')
            values.append(value)
        return values

    def copy_outputs_to_cpu(self) -> list[Any]:
        """Those values in new arrays."""
        return [to_python(value._handle, copy=True) for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._made = {}

    def synchronize_inputs(self) -> None:
        """Waits for all work on a CUDA card. A run does so itself, unless it is on your stream."""
        wait_for_cards(self._session._contexts)

    def synchronize_outputs(self) -> None:
        """The same. A run has waited for its own work by the time that it returns."""
        wait_for_cards(self._session._contexts)

    def _request(self) -> "tuple[Bindings, Bindings, Places]":
        if not self._outputs:
            raise InvalidArgument("no output is bound")
        targets = self._outputs.values()
        inputs = tuple([(name, value._handle) for name, value in self._inputs.items()])
        tensors = [target._handle if isinstance(target, OrtValue) else None for target in targets]
        places = [target.handle if isinstance(target, Context) else None for target in targets]
        return inputs, tuple(zip(self._outputs, tensors, strict=True)), tuple(places)

    def _run(self, options: RunOptions | None) -> None:
        results = self._session._execute(*self._request(), options)
        self._made = {
            name: OrtValue(result, target)
            for (name, target), result in zip(self._outputs.items(), results, strict=True)
            if not isinstance(target, OrtValue)
        }


def value_at(
    context: Context | None, address: int, element_type: DTypeLike | int, shape: Sequence[int]
) -> OrtValue:
    place, number = context.handle if context else None, element_of(element_type).number
    tensor = _native.wrap_pointer(place, address, number, tuple(shape), None)
    return OrtValue._borrowed(tensor, context)
