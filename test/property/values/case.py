"""All that a seed stands for: a kernel, its data, a schedule, and what the oracle expects."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .description import Cells, Kernel, Variable
from .dice import Dice
from .draft import Call, InapplicableError
from .knl import kernel_text
from .oracle import Oracle, Stored
from .random_data_loops import random_buffered_rows, random_chains, random_rows
from .random_kernel import random_kernel
from .random_nests import random_elimination, random_stencil, random_sweeps
from .random_online import random_online
from .random_product import random_product
from .random_scan import random_scan
from .random_schedule import MOVES, Move, random_schedule
from .random_scratch import random_scratch
from .scalars import computed_as

KINDS = {"f": "float", "i": "int", "u": "uint"}
# Seeds take turns to require each move, or to be a kernel for the tensor cores, so that a short run makes them all.
WHOLE_CASES = {"product": random_product, "online": random_online, "scratch": random_scratch, "scan": random_scan}
TURNS: list[Move | str] = [*MOVES, "product", "product", "product", "online", "scratch", "scan"]
DATA_LOOPS = {"chains": random_chains, "rows": random_rows, "buffered rows": random_buffered_rows}
WHOLE_CASES.update(DATA_LOOPS)
TURNS += DATA_LOOPS
NESTS = {"elimination": random_elimination, "stencil": random_stencil, "sweeps": random_sweeps}
WHOLE_CASES.update(NESTS)
TURNS += NESTS


def dtype_of(type_: str) -> np.dtype[Any]:
    return np.dtype("bool" if type_ == "bool" else KINDS[type_[0]] + type_[1:])


@dataclass(frozen=True)
class Case:
    kernel: Kernel
    calls: list[Call]
    memory: dict[str, Stored]  # As the oracle leaves it.

    @staticmethod
    def of_seed(seed: int) -> Case:
        dice, required = Dice(f"case {seed}"), TURNS[seed % len(TURNS)]
        if isinstance(required, str):
            kernel, calls = WHOLE_CASES[required](dice)
            return Case(kernel, calls, Oracle(kernel).run(kernel.body))
        while True:
            kernel = random_kernel(dice)
            with contextlib.suppress(InapplicableError):
                calls = random_schedule(dice, kernel, required)
                return Case(kernel, calls, Oracle(kernel).run(kernel.body))

    def without_call(self, index: int) -> Case:
        return replace(self, calls=self.calls[:index] + self.calls[index + 1 :])

    def text(self) -> str:
        calls = "".join(f"    {call}\n" for call in self.calls)
        return kernel_text(self.kernel) + (f"\nschedule chosen for {self.kernel.name}\n{calls}end\n" if calls else "")

    def name_in_call(self, name: str) -> str:
        renamed = (call.args[1] for call in self.calls if call.transform == "rename_argument" and call.args[0] == name)
        return str(next(renamed, name))

    def array(self, variable: Variable, type_: str, cells: Cells) -> NDArray[Any]:
        sizes = [self.memory[extent.name].cells[()] if extent.name else extent.value for extent in variable.shape]
        array = np.zeros([int(size) for size in sizes], dtype_of(type_))
        for where, value in cells.items():
            array[where] = value
        for call in self.calls:
            if call.transform == "to_batched":
                array = np.stack([array] * call.args[0])
        return array

    def arguments(self) -> dict[str, Any]:
        """Fresh arrays each time. An output that may alias an input is that very array."""
        passed: dict[str, Any] = {}
        for name, variable in self.kernel.variables.items():
            if variable.may_alias:
                passed[name] = passed[variable.may_alias]
            elif variable.type and variable.role != "temporary":
                passed[name] = (
                    self.array(variable, variable.type, variable.data) if variable.shape else variable.data[()]
                )
        return {self.name_in_call(name): value for name, value in passed.items()}

    def expected(self, output: Variable) -> tuple[NDArray[Any], set[np.dtype[Any]]]:
        """Its values, and the types that the manual allows it."""
        stored = self.memory[output.name]
        types = {stored.type, computed_as(stored.type)} if stored.may_widen else {stored.type}
        return self.array(output, stored.type, stored.cells), set(map(dtype_of, types))

    def reproducer(self) -> str:
        """The .knl text, with the call and the right results as comments."""

        def shown(value: object) -> str:
            return f'np.array({value.tolist()}, "{value.dtype}")' if isinstance(value, np.ndarray) else repr(value)

        aliases = {
            one.name: self.name_in_call(one.may_alias) for one in self.kernel.variables.values() if one.may_alias
        }
        lines = [f"# {name} = {aliases.get(name) or shown(value)}" for name, value in self.arguments().items()]
        lines += [
            f"# Expected: {one.name} = {shown(self.expected(one)[0])}" for one in self.kernel.having_role("output")
        ]
        return self.text() + "\n".join(lines)
