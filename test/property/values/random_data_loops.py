"""Random loops that carry values in arrays, and random rows that data pick. All their numbers are small integers."""

from __future__ import annotations

import itertools

from .description import Assign, Expr, For, If, Kernel, Range, Statement, Variable, apply, cast, cell, literal, named
from .dice import Dice
from .draft import Call, Draft

REACH = 2  # How far from its own cell an iteration of a chain reads.
TABLE_ROWS = 5


def add_array(kernel: Kernel, dice: Dice, name: str, role: str, type_: str, *lengths: int) -> Variable:
    variable = kernel.variables[name] = Variable(name, role, type_, tuple(map(literal, lengths)))
    number = float if type_[0] == "f" else int
    variable.data = {where: number(dice.between(-3, 3)) for where in itertools.product(*map(range, lengths))}
    return variable


def in_order(assigns: list[tuple[Expr, Expr]]) -> list[Statement]:
    return [Assign(f"s{n}", *pair, after=("*" + (f"s{n - 1}" if n else ""),)) for n, pair in enumerate(assigns)]


def random_chains(dice: Dice) -> tuple[Kernel, list[Call]]:
    """`a` only reads what it overwrites later, `b` is a recurrence, and `c` and `d` depend on anything."""
    kernel, length = Kernel("chains"), dice.between(6, 20)
    for name in "abcd":
        add_array(kernel, dice, name, "output", "i32", length)
    add_array(kernel, dice, "ends", "input", "i32", 1).data = {(0,): dice.between(0, length - REACH)}
    kernel.variables.update({name: Variable(name, "temporary", "i32") for name in ("last", "held")})
    has_bound = dice.percent(75)
    kernel.ranges["t"] = Range(literal(0), literal(dice.between(1, 3)))
    kernel.ranges["i"] = Range(literal(REACH), named("last") if has_bound else literal(length - REACH))

    def at(name: str, offset: int) -> Expr:
        return cell(name, apply("+", named("i"), literal(offset)))

    def mixed(*terms: Expr) -> Expr:
        first, second = terms or [at(dice.one_of("abcd"), dice.between(-REACH, REACH)) for _ in range(2)]
        return apply("%", apply("+", apply("*", literal(3), first), second), literal(101))

    assigns = [
        (at("a", 0), mixed(at("a", dice.between(1, REACH)), named("t"))),
        (at("b", 0), mixed(at("b", -1), named("held"))),
        (at("c", dice.between(-1, 1)), mixed(mixed(), named("held"))),
        (at("d", dice.between(-1, 1)), mixed()),
    ]
    first, *body = in_order(
        [(named("last"), cell("ends", literal(0))), (named("held"), mixed()), *dice.shuffled(assigns)]
    )
    kernel.body = [first, For("t", [For("i", body)])]
    draft = Draft(dice, kernel)
    if has_bound:
        draft.call("copy_bounds", "i")
    draft.call("read_from_copy", "a", "i")
    draft.call("fission_loop", "i")
    if dice.percent(50):
        draft.call("read_from_copy", dice.one_of("cd"), dice.one_of(["t", "i", "i_0"]))
    return kernel, draft.calls


def random_rows(dice: Dice, is_buffered: bool = False) -> tuple[Kernel, list[Call]]:
    """A gather and an atomic scatter of the rows that `ids` picks. A negative one is padding."""
    kernel, tokens, pitch = Kernel("rows"), dice.between(1, 9), dice.one_of([16, 18, 19, 24])
    type_ = dice.one_of(["f16", "f32", "i32"])
    t, d = named("t"), named("d")
    kernel.ranges["t"] = Range(literal(0), literal(tokens))
    kernel.ranges["d"] = Range(literal(dice.one_of([0, 0, 1])), literal(pitch - dice.one_of([0, 0, 3])))
    add_array(kernel, dice, "ids", "input", dice.one_of(["i8", "i32", "i64"]), tokens)
    add_array(kernel, dice, "table", "input", type_, TABLE_ROWS * pitch)
    add_array(kernel, dice, "x", "input", type_, tokens, pitch)
    add_array(kernel, dice, "out", "output", type_, tokens, pitch)
    add_array(kernel, dice, "sums", "output", type_, TABLE_ROWS, pitch)
    row = dice.one_of([cell("ids", t), named("row")])
    is_there = apply(">=", row, literal(0))
    in_lane = apply(">", cell("x", t, d), literal(0))
    condition = dice.one_of([is_there, is_there, apply("and", is_there, in_lane), apply("and", in_lane, is_there)])
    gathered = cell("table", apply("+", apply("*", row, literal(pitch)), d))
    total = cell("sums", row, d)
    term = dice.one_of([cell("x", t, d), cast(type_, apply("*", gathered, literal(2)))])
    guarded: list[Statement] = [Assign("add", total, apply(dice.one_of("+-"), total, term), is_atomic=True)]
    body: list[Statement] = [If(condition, guarded)]
    if dice.percent(50):
        guarded.append(Assign("take", cell("out", t, d), apply("+", cell("out", t, d), gathered)))
    else:
        body.append(Assign("take", cell("out", t, d), Expr("select", (condition, gathered, cell("x", t, d)))))
    if row.op == "name":
        kernel.variables["row"] = Variable("row", "temporary", dice.one_of([None, "i8", "i64"]))
        body.insert(0, Assign("pick", row, cell("ids", t)))
    kernel.body = [For("t", [For("d", body)])]
    draft = Draft(dice, kernel)
    draft.call("distribute", "d", [(None, "unr"), (2, "l.0"), (dice.one_of([1, 2, 4, 8]), "vec")])
    draft.call("distribute", "t", [(None, "for"), (2, "g.0"), (2, dice.one_of(["unr", "l.1"]))])
    if is_buffered:
        draft.call("buffer_atomics", "sums", dice.one_of(["t_block", "t_step, t_block"]))
    return kernel, draft.calls


def random_buffered_rows(dice: Dice) -> tuple[Kernel, list[Call]]:
    return random_rows(dice, is_buffered=True)
