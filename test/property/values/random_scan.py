"""Random recurrences and reductions over growing ranges, as scans. Their values stay exact in any order."""

from __future__ import annotations

import itertools

from .description import Assign, Expr, For, If, Kernel, Range, Statement, Variable, apply, cell, literal, named
from .dice import Dice
from .draft import Call, Draft

# The operations that one recurrence may mix, by its type.
ARITHMETIC = ("+", "-", "*")
OPERATIONS = {
    "u32": [ARITHMETIC, ("^",), ("&",), ("minimum",)],
    "u64": [ARITHMETIC],
    "i32": [("+", "-"), ("maximum",), ("|",)],
    "f32": [ARITHMETIC, ("+",), ("maximum",)],
}


class ScanWriter:
    def __init__(self, dice: Dice) -> None:
        self.dice = dice
        self.kernel = Kernel("scan")
        self.type = dice.one_of(list(OPERATIONS))
        self.operations = dice.one_of(OPERATIONS[self.type])
        self.rows, self.length = dice.between(1, 3), dice.one_of([1, 2, 7, 65, 131, 300])
        for size, value in [("m", self.rows), ("n", self.length)]:
            self.kernel.variables[size] = Variable(size, "input", "i32", data={(): value}, is_size=True)
        self.kernel.ranges = {
            "r": Range(literal(0), named("m")),
            "i": Range(literal(0), apply("-", named("n"), literal(1))),
        }
        self.is_backward = dice.percent(30)
        self.place = apply("-", apply("-", named("n"), literal(2)), named("i")) if self.is_backward else named("i")
        self.ids: list[str] = []
        self.variable = ""  # The recurrence's, if it is one.

    def array(self, name: str, role: str) -> None:
        variable = Variable(name, role, self.type, (named("m"), named("n")))
        lowest, number = (0 if self.type[0] == "u" else -1), (float if self.type == "f32" else int)
        cells = itertools.product(range(self.rows), range(self.length))
        highest = 1 if self.type == "f32" else 5
        variable.data = {where: number(self.dice.between(lowest, highest)) for where in cells}
        self.kernel.variables[name] = variable

    def assign(self, target: Expr, value: Expr) -> Assign:
        self.ids.append(f"s{len(self.ids)}")
        return Assign(self.ids[-1], target, value, after=tuple(self.ids[:-1]) or ("*",))

    def term(self) -> Expr:
        return cell(self.dice.one_of("ab"), named("r"), self.place)

    def condition(self) -> Expr:
        return apply(">", self.term(), literal(0)) if self.dice.percent(75) else apply(">", named("i"), literal(2))

    def step(self, previous: Expr) -> Expr:
        for _ in range(self.dice.between(1, 3)):
            if self.dice.percent(20):
                previous = apply("select", self.condition(), *self.dice.shuffled([previous, self.term()]))
            else:
                previous = apply(self.dice.one_of(self.operations), *self.dice.shuffled([previous, self.term()]))
        return previous

    def steps(self, target: Expr, previous: Expr) -> list[Statement]:
        form = self.dice.one_of(["one", "one", "two", "through", "if", "else"])
        if form == "two":
            return [self.assign(target, self.step(previous)), self.assign(target, self.step(target))]
        if form == "through":
            self.kernel.variables["t"] = Variable("t", "temporary", self.type)
            return [self.assign(named("t"), self.step(previous)), self.assign(target, self.step(named("t")))]
        first = self.assign(target, self.step(previous))
        otherwise = [self.assign(target, self.step(previous))] if form == "else" else []
        return [first] if form == "one" else [If(self.condition(), [first], otherwise)]

    def in_one_cell(self) -> list[Statement]:
        self.variable = "s"
        self.kernel.variables["s"] = Variable("s", "temporary", self.type)
        state, out = named("s"), cell("out", named("r"), self.place)
        start = self.assign(state, literal(1))
        before = [self.assign(out, state)] if self.dice.percent(40) else []
        body = [*before, *self.steps(state, state)]
        if not before or self.dice.percent(50):
            body.append(self.assign(out, apply("minimum", out, state) if before else state))
        if self.dice.percent(60):
            return [start, For("i", body)]
        self.kernel.variables["last"] = Variable("last", "output", self.type, (named("m"),))
        self.kernel.variables["last"].data = {(row,): 0 for row in range(self.rows)}
        return [start, For("i", body), self.assign(cell("last", named("r")), state)]

    def in_neighbours(self) -> list[Statement]:
        self.variable = "out"
        cells = [cell("out", named("r"), self.place), cell("out", named("r"), apply("+", self.place, literal(1)))]
        target, previous = cells if self.is_backward else cells[::-1]
        body = self.steps(target, previous)
        if self.dice.percent(30):
            self.array("other", "output")
            body.append(self.assign(cell("other", named("r"), self.place), previous))
        return [For("i", body)]

    def as_reduction(self) -> list[Statement]:
        edge = apply("+", named("i"), literal(self.dice.between(0, 1)))
        self.kernel.ranges["j"] = Range(edge, named("n")) if self.is_backward else Range(literal(0), edge)
        kind = "sum" if self.type == "f32" else self.dice.one_of(["sum", "max"])
        value = Expr("reduce", (named("j"), cell("a", named("r"), named("j"))), kind)
        return [For("i", [self.assign(cell("out", named("r"), named("i")), value)])]

    def write(self) -> Kernel:
        self.array("a", "input")
        self.array("b", "input")
        self.array("out", "output")
        body = self.dice.one_of([self.in_one_cell, self.in_one_cell, self.in_neighbours, self.as_reduction])()
        self.kernel.body = [For("r", body)]
        return self.kernel

    def schedule(self) -> list[Call]:
        dice, draft = self.dice, Draft(self.dice, self.kernel)
        levels: list[tuple[int | None, str]] = [(None, dice.one_of(["for", "g.0"]))]
        for chance, lengths, tags in [
            (40, [2, 3], ["l.1"]),
            (30, [2], ["unr"]),
            (80, [1, 4, 5, 32], ["l.0"]),
            (50, [2, 4], ["unr", "vec"]),
        ]:
            if dice.percent(chance):
                levels.append((dice.one_of(lengths), dice.one_of(tags)))
        rows = dice.one_of(["grid", "grid", "threads"])
        if rows == "grid":
            draft.call("tag_inames", "r:g.1")
        else:
            draft.call("split_iname", "r", 2, outer_tag="g.1", inner_tag="l.2")
        draft.call("distribute", "i", levels, slabs=(0, dice.between(0, 1)))
        if self.variable:
            draft.call("make_scan", self.variable, "i")
        else:
            draft.call("realize_reduction", force_scan=True)
        return draft.calls


def random_scan(dice: Dice) -> tuple[Kernel, list[Call]]:
    writer = ScanWriter(dice)
    return writer.write(), writer.schedule()
