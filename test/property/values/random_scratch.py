"""Random products that accumulate in a scratch row, for privatize_array and make_sum."""

from __future__ import annotations

import itertools

from .description import Assign, For, Kernel, Range, Variable, apply, cell, literal, named
from .dice import Dice
from .draft import Call, Draft


def random_scratch(dice: Dice) -> tuple[Kernel, list[Call]]:
    kernel, size = Kernel("scratch"), dice.between(1, 7)
    i, j, k, n = map(named, "ijkn")
    kernel.variables["n"] = Variable("n", "input", "i32", data={(): size}, is_size=True)
    type_ = dice.one_of(["i32", "i64", "f32", "f64"])
    for name, role, rank in [("a", "input", 2), ("b", "input", 2), ("out", "output", 2), ("row", "output", 1)]:
        cells = itertools.product(range(size), repeat=rank)
        data = {where: dice.between(-3, 3) * (1.0 if type_[0] == "f" else 1) for where in cells}
        kernel.variables[name] = Variable(name, role, type_, (n,) * rank, data=dict(data))
    ends = [n, apply("+", i, literal(1)), apply("-", n, i)]
    kernel.ranges["i"] = Range(literal(0), n)
    kernel.ranges["j"] = kernel.ranges["c"] = Range(literal(0), dice.one_of(ends))
    kernel.ranges["d"] = kernel.ranges["j"]
    kernel.ranges["k"] = Range(literal(0), dice.one_of(ends))
    step = apply(dice.one_of(["+", "-"]), cell("row", j), apply("*", cell("a", i, k), cell("b", k, j)))
    body = [
        For("c", [Assign("clear", cell("row", named("c")), cell("a", named("c"), i))]),
        For("k", [For("j", [Assign("add", cell("row", j), step, after=("clear",))])]),
        For("d", [Assign("store", cell("out", i, named("d")), cell("row", named("d")), after=("add",))]),
    ]
    kernel.body = [For("i", body)]

    draft = Draft(dice, kernel)
    for transform, *arguments in dice.shuffled([("privatize_array", "row", "i"), ("make_sum", "add", "k")]):
        draft.call(transform, *arguments)
    draft.call("tag_inames", "i:g.0")
    draft.call("split_iname", dice.one_of(["j", "k"]), 4, inner_tag="l.0")
    return kernel, draft.calls
