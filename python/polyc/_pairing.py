"""How the arguments of a kernel and of its backward kernel belong together."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable

from ._caller import Caller
from ._errors import refusal


class Pairing:
    """The part of `Differentiable` that the modules for PyTorch and JAX use."""

    def __init__(self, forward: Caller, backward: Caller) -> None:
        self.forward: Any = forward
        self.backward: Any = backward
        own, theirs = forward._description.arguments, backward._description.arguments
        gradients = {f"{name}_grad": name for name in forward._arrays if f"{name}_grad" not in own}
        for name, info in theirs.items():
            if name in own and info.is_written:
                raise refusal(f"'{backward.name}' writes '{name}', which belongs to '{forward.name}'")
            if name not in own and name not in gradients and not info.is_size and not info.is_written:
                raise refusal(f"'{backward.name}' takes '{name}', which is no argument of '{forward.name}' or gradient")
        # The arrays that get a gradient, and the outputs that give one.
        self._inputs = tuple(array for name, array in gradients.items() if name in backward.outputs)
        self._seeds = tuple(array for name, array in gradients.items() if name in theirs and own[array].is_written)
        if not self._inputs:
            raise refusal(f"'{backward.name}' writes no gradient; that of an array 'x' is called 'x_grad'")
        self._in_place = tuple(name for name in self._inputs if name in forward.outputs)
        # The backward kernel takes these as they were before the call. Some have no gradient, as a counter has not.
        counters = [name for name in forward._description.updated_in_place if name not in self._seeds]
        self._updated = (*self._in_place, *counters)
        self._optional = tuple(name for name in self._inputs if own[name].is_optional and name not in self._in_place)
        self._needed = tuple(name for name in forward._arrays if name in theirs)
        self._overwritten = tuple(name for name, info in (*own.items(), *theirs.items()) if info.is_overwritten)

    def _saved(self, before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
        """The arrays that the backward kernel takes."""
        values = {**before, **after, **{name: before[name] for name in self._updated if name in before}}
        return {name: values[name] for name in self._needed if name in values}

    def _gets_new_gradient(self, name: str, shape: tuple[int, ...]) -> bool:
        """Of an array that was passed. An optional one with no cells stands for one that is left out."""
        return name in self._inputs and name not in self._in_place and not (name in self._optional and 0 in shape)

    def _run_backward(self, arrays: Mapping[str, Any], scalars: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the gradients, by their arrays' names."""
        taken = {name: value for name, value in scalars.items() if name in self.backward._names}
        results = by_name(self.backward, self.backward(**arrays, **taken))
        return {name: results[name + "_grad"] for name in self._inputs if name + "_grad" in arrays}

    def _passes_through(self, name: str) -> bool:
        """Whether an output may keep some values that were passed in, with no gradient from the backward kernel."""
        return name in self._seeds and name not in self._in_place and name not in self._overwritten

    def _kept_cells(self, name: str, filled_run: Callable[[int], Any]) -> Any:
        """Those of such an output. `filled_run` calls the kernel with a number in all of them."""
        zeros, ones = (by_name(self.forward, filled_run(number))[name] for number in (0, 1))
        return (zeros == 0) & (ones == 1)


def by_name(function: Caller, results: Any) -> dict[str, Any]:
    """What a call has returned."""
    return dict(zip(function._outputs, [results] if len(function._outputs) == 1 else results))
