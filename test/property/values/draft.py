"""A schedule in the making. It knows only the description, so a seed means the same to every build."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from .description import Assign, Expr, For, Kernel, KernelCall, Variable, assignments
from .dice import Dice
from .knl import text_of

Item = TypeVar("Item")


class InapplicableError(Exception):
    """The kernel has nothing for this move."""


@dataclass(frozen=True)
class Call:
    transform: str
    args: tuple[Any, ...]
    keywords: dict[str, Any]

    def __str__(self) -> str:
        def shown(value: object) -> str:
            return text_of(value) if isinstance(value, Expr) else repr(value).replace("'", '"')

        keywords = [f"{name}={shown(value)}" for name, value in self.keywords.items()]
        return f"{self.transform}({', '.join([*map(shown, self.args), *keywords])})"


@dataclass(frozen=True)
class Loop:
    """An iname that the calls so far have left."""

    iname: str
    nest: int
    length: int | None  # None if it is no constant.
    is_reduction: bool
    tag: str | None = None


@dataclass
class Draft:
    """The calls so far, with what later moves have to know about the earlier ones."""

    dice: Dice
    kernel: Kernel
    calls: list[Call] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    rules: dict[str, int] = field(default_factory=dict)  # The nest that uses each.
    arrays: list[str] = field(default_factory=list)  # Temporaries with one axis or more.
    inlined: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        for nest, root in enumerate(self.kernel.body):
            if isinstance(root, KernelCall):
                self.loops += [Loop(f"part_{iname}", nest, None, False) for iname in root.callee.ranges]
                continue
            for name in dict.fromkeys(node.name for node in self.kernel.nodes([root])):
                if name in self.kernel.ranges:
                    end = self.kernel.ranges[name].end
                    self.loops.append(Loop(name, nest, int(end.value) if end.op == "literal" else None, name[0] == "k"))
                elif name in self.kernel.rules:
                    self.rules[name] = nest
        self.arrays = [one.name for one in self.kernel.having_role("temporary") if one.shape]

    def call(self, transform: str, /, *args: object, **keywords: object) -> None:
        self.calls.append(Call(transform, args, keywords))

    def pick(self, items: Sequence[Item]) -> Item:
        if not items:
            raise InapplicableError
        return self.dice.one_of(items)

    def free_loop(self, suits: Callable[[Loop], object] = lambda _: True) -> Loop:
        return self.pick([loop for loop in self.loops if loop.tag is None and suits(loop)])

    def nest_loops(self, nest: int) -> list[Loop]:
        return [loop for loop in self.loops if loop.nest == nest]

    def swap(self, old: Loop, *new: Loop) -> None:
        place = self.loops.index(old)
        self.loops[place : place + 1] = new

    def rename(self, loop: Loop, iname: str) -> str:
        self.swap(loop, replace(loop, iname=iname))
        return iname

    def assignments(self) -> list[tuple[int, Assign]]:
        found = [(nest, assign) for nest, root in enumerate(self.kernel.body) for assign in assignments([root])]
        return [(nest, assign) for nest, assign in found if assign.target.name not in self.inlined]

    def any_id(self) -> str:
        return f"id:{self.pick(self.assignments())[1].id}"

    def reads(self) -> list[tuple[int, Expr]]:
        inputs = {variable.name for variable in self.kernel.having_role("input")}
        roots = [(nest, root) for nest, root in enumerate(self.kernel.body) if isinstance(root, For)]
        nodes = [(nest, node) for nest, root in roots for node in self.kernel.nodes([root])]
        return [(nest, node) for nest, node in nodes if node.op == "cell" and node.name in inputs]

    def temporaries(self) -> list[tuple[int, Variable]]:
        """Those that bound no loop."""
        written = [(nest, self.kernel.variables[assign.target.name]) for nest, assign in self.assignments()]
        return [(nest, variable) for nest, variable in written if variable.name.startswith("t")]

    def free_axis(self, kind: str, nest: int) -> str | None:
        taken = {loop.tag for loop in self.nest_loops(nest)}
        return next((tag for axis in range(3) if (tag := f"{kind}.{axis}") not in taken), None)

    def outer_tag(self, loop: Loop) -> str | None:
        return self.free_axis("g", loop.nest) if not loop.is_reduction and self.dice.percent(35) else None

    def inner_tag(self, loop: Loop) -> str | None:
        return self.dice.one_of([self.free_axis("l", loop.nest)] * 2 + ["vec", "vec", "unr", "ilp", None])

    def split(self, loop: Loop, length: int, outer_tag: str | None, inner_tag: str | None) -> tuple[Loop, Loop]:
        outer = replace(loop, iname=f"{loop.iname}_outer", length=None, tag=outer_tag)
        inner = replace(loop, iname=f"{loop.iname}_inner", length=length, tag=inner_tag)
        self.swap(loop, outer, inner)
        slabs = {"slabs": self.dice.one_of([(0, 1), (1, 1)])} if self.dice.percent(20) else {}
        self.call("split_iname", loop.iname, length, outer_tag=outer_tag, inner_tag=inner_tag, **slabs)
        return outer, inner

    def sweep(self, nest: int) -> str:
        short = [loop for loop in self.nest_loops(nest) if loop.length and not str(loop.tag).startswith("g.")]
        return ", ".join(loop.iname for loop in short if self.dice.percent(80))
