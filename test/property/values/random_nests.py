"""Random nests whose outer loop is sequential: eliminations, stencils and sweeps in place, on small integers."""

from __future__ import annotations

from .description import Expr, For, Kernel, Range, apply, cell, literal, named
from .dice import Dice
from .draft import Call, Draft
from .random_data_loops import add_array, in_order


def mixed(own: Expr, first: Expr, second: Expr) -> Expr:
    return apply("%", apply("+", apply("*", literal(3), own), apply("*", first, second)), literal(101))


def random_elimination(dice: Dice) -> tuple[Kernel, list[Call]]:
    kernel, length = Kernel("elimination"), dice.between(3, 11)
    add_array(kernel, dice, "a", "output", "i32", length, length)
    k, i, j = map(named, "kij")
    kernel.ranges["k"] = Range(literal(0), literal(length))
    kernel.ranges["i"] = kernel.ranges["j"] = Range(apply("+", k, literal(1)), literal(length))
    own = cell("a", i, j)
    update = mixed(own, cell("a", i, k), dice.one_of([cell("a", k, j), cell("a", k, k)]))
    kernel.body = [For("k", [For("i", [For("j", in_order([(own, update)]))])])]
    draft = Draft(dice, kernel)
    draft.call("block_recurrence", "k", dice.between(2, 4), threads=32)
    return kernel, draft.calls


def random_sweeps(dice: Dice, is_in_place: bool = True) -> tuple[Kernel, list[Call]]:
    kernel, rows, columns = Kernel("sweeps"), dice.between(3, 12), dice.between(3, 12)
    for name in "ab":
        add_array(kernel, dice, name, "output", "i32", rows, columns)
    kernel.ranges["t"] = Range(literal(0), literal(dice.between(2, 5)))
    for inames, length in [("ip", rows), ("jq", columns)]:
        for iname in inames[: 1 if is_in_place else 2]:
            kernel.ranges[iname] = Range(literal(1), literal(length - 1))

    def step(target: str, source: str, inames: str) -> tuple[Expr, Expr]:
        own = cell(target, *map(named, inames))
        near = [cell(source, *(apply("+", named(one), literal(dice.between(-1, 1))) for one in inames)) for _ in "12"]
        return own, mixed(own, *near)

    first, second = in_order([step("a", "b", "ij"), step("b", "a", "ij" if is_in_place else "pq")])
    if is_in_place:
        kernel.body = [For("t", [For("i", [For("j", [first, second])])])]
    else:
        kernel.body = [For("t", [For("i", [For("j", [first])]), For("p", [For("q", [second])])])]
    draft, steps = Draft(dice, kernel), dice.between(1, 2)
    if is_in_place:
        draft.call("tile_waves", "t", dice.between(3, 6), dice.between(2, 4), steps=steps)
    else:
        draft.call("tile_through_time", "t", steps, 9, rows=dice.between(8, 10), threads=64)
    return kernel, draft.calls


def random_stencil(dice: Dice) -> tuple[Kernel, list[Call]]:
    return random_sweeps(dice, is_in_place=False)
