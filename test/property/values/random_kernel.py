"""Random kernels with their data. Each is a few loop nests, and each nest is drawn until the oracle can run it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from .description import (
    Assign,
    Expr,
    For,
    If,
    Kernel,
    KernelCall,
    Range,
    Statement,
    Variable,
    apply,
    assignments,
    cast,
    cell,
    literal,
    named,
)
from .dice import Dice
from .oracle import Oracle, Stored
from .random_expressions import Axis, ExpressionWriter, Scope
from .scalars import FLOATS, RANGES, UnspecifiedError

N, M = named("n"), named("m")


def drop_unused(kernel: Kernel) -> None:
    used = {node.name for node in kernel.nodes(kernel.body)}
    kernel.ranges = {iname: range_ for iname, range_ in kernel.ranges.items() if iname in used}
    ends = [end for range_ in kernel.ranges.values() for end in (range_.first, range_.end)]
    used |= {node.name for end in ends for node in end.nodes()}
    used |= {extent.name for name, one in kernel.variables.items() if name in used for extent in one.shape}
    kernel.variables = {name: variable for name, variable in kernel.variables.items() if name in used}
    kernel.rules = {name: rule for name, rule in kernel.rules.items() if name in used}


class KernelWriter(ExpressionWriter):
    """Inames start with `i` in outermost loops, with `j` in inner ones and with `k` in reductions."""

    def __init__(self, dice: Dice, kernel: Kernel, *, types_everything: bool = False) -> None:
        super().__init__(dice, kernel, types_everything=types_everything)
        self.memory: dict[str, Stored] = {}
        self.assignment_count = 0

    def add_size(self, name: str, value: int) -> None:
        type_ = self.dice.weighted({"": 8, "u32": 4, "u64": 2, "i64": 1, "i32": 1, "i8": 1, "u8": 1, "u16": 1})
        size = Variable(name, "input", type_ or "i32", is_typed=bool(type_), data={(): value}, is_size=True)
        self.kernel.variables[name] = size

    def add_loop(self, letter: str, end: Expr, first: Expr | None = None) -> Expr:
        iname = f"{letter}{len(self.kernel.ranges)}"
        self.kernel.ranges[iname] = Range(first or literal(0), end)
        return named(iname)

    def outer_loop(self, size: Expr = N) -> tuple[Expr, Scope]:
        i = self.add_loop("i", size)
        scope = Scope([Axis(i, size)], [i])
        staged = [one for one in self.kernel.having_role("temporary") if one.shape]
        mirrored = apply("-", apply("-", size, literal(1)), i)
        scope.temporaries = [cell(one.name, self.dice.one_of([i, mirrored])) for one in staged]
        return i, scope

    def inner_extent(self) -> Expr:
        return M if self.dice.percent(25) else literal(self.dice.one_of([1, 2, 3, 4, 4]))

    def assign(self, target: Expr, value: Expr) -> Assign:
        self.assignment_count += 1
        return Assign(f"w{self.assignment_count}", target, value)

    def any_value(self, scope: Scope, depth: int = 2) -> Expr:
        return self.value(scope, self.dice.percent(35), depth)

    def value_using(self, scope: Scope, needed: list[Expr]) -> Expr:
        """A value in which each of `needed` plays a part."""
        value = self.any_value(scope, 1 if needed else 2)
        for part in needed:
            if any(node.name == part.name for node in value.nodes()):
                continue
            if self.dice.percent(35):
                value = apply("select", apply(">", part, literal(self.dice.one_of([0, 10]))), value, literal(-1))
            else:
                value = apply(self.dice.one_of(["+", "-", "*"]), value, part)
        return value

    def temporary_type(self) -> str | None:
        if self.dice.percent(65):
            return None
        return "bf16" if self.dice.percent(15) else self.any_type(self.dice.percent(35))

    def scalar_temporaries(self, scope: Scope, chance: int) -> list[Statement]:
        if not self.dice.percent(chance):
            return []
        value = (
            self.index_arithmetic(scope) if self.dice.percent(35) else self.any_value(scope, self.dice.between(0, 1))
        )
        temporary = named(self.add_variable("t", "temporary", self.temporary_type()).name)
        scope.temporaries.append(temporary)
        return [self.assign(temporary, value)]

    def output(self, scope: Scope, *, is_declared: bool = False) -> Expr:
        type_ = self.any_type(self.dice.percent(45)) if is_declared or self.dice.percent(25) else None
        variable = self.add_variable("out", "output", type_, tuple(axis.extent for axis in scope.axes))
        return cell(variable.name, *(axis.index for axis in scope.axes))

    def store(self, scope: Scope) -> Statement:
        is_guarded = self.dice.percent(20)
        target = self.output(scope, is_declared=is_guarded)
        inner = replace(scope, temporaries=list(scope.temporaries))
        before = self.scalar_temporaries(inner, 30) if is_guarded else []
        assign = self.assign(target, self.value_using(inner, inner.temporaries))
        if not is_guarded:
            return assign
        otherwise = [self.assign(target, self.any_value(scope, 1))] if self.dice.percent(40) else []
        return If(self.condition(scope, 1), [*before, assign], otherwise)

    def row(self) -> Statement:
        i, scope = self.outer_loop()
        return For(
            i.name, [*self.scalar_temporaries(scope, 50), *self.scalar_temporaries(scope, 15), self.store(scope)]
        )

    def table(self) -> Statement:
        i, outer = self.outer_loop()
        before = self.scalar_temporaries(outer, 30)
        extent = self.inner_extent()
        j = self.add_loop("j", extent)
        scope = outer.within(Axis(j, extent), j)
        return For(i.name, [*before, For(j.name, [*self.scalar_temporaries(scope, 35), self.store(scope)])])

    def reduced(self, outer: Scope, k: Expr, scope: Scope, needed: list[Expr]) -> Assign:
        op = self.dice.weighted({"sum": 6, "min": 2, "max": 2, "any": 1, "all": 1})
        value = self.value_using(scope, needed)
        if op in ("any", "all"):
            value = apply(">", value, self.element(scope, is_float=False))
        return self.assign(self.output(outer), Expr("reduce", (k, value), op))

    def reduction(self) -> Statement:
        i, outer = self.outer_loop()
        extent = self.inner_extent()
        k = self.add_loop("k", extent)
        scope = outer.within(Axis(k, extent), k)
        needed = [*outer.temporaries, self.element(scope, self.dice.percent(35))]
        return For(i.name, [self.reduced(outer, k, scope, needed)])

    def scan(self) -> Statement:
        i, outer = self.outer_loop()
        k = self.add_loop("k", apply("+", i, literal(1)))
        scope = Scope([Axis(k, N)], [k])
        return For(i.name, [self.reduced(outer, k, scope, [self.element(scope, self.dice.percent(35))])])

    def bounds(self, type_: str) -> tuple[int, int]:
        """A short or an empty range, mostly near an end of the type."""
        lowest, highest = RANGES[type_]
        if self.dice.percent(15):
            return highest, lowest
        start = self.dice.one_of([lowest, highest - 6, highest - 6, 0, min(2**31 - 3, highest - 6)])
        return start + self.dice.between(0, 3), start + self.dice.one_of([1, 3, 5, 6, 6])

    def data_bounded(self) -> Statement:
        i, outer = self.outer_loop()
        type_ = self.dice.weighted({"i32": 4, "i64": 2, "u32": 3, "i8": 1, "u8": 1, "i16": 1, "u16": 1})
        pairs = [self.bounds(type_) for _ in range(self.length(N))]
        loads = []
        for side, prefix in enumerate(["low", "high"]):
            array = self.add_variable("ends", "input", type_, (N,))
            array.data = {(row,): pair[side] for row, pair in enumerate(pairs)}
            loads.append(self.assign(named(self.add_variable(prefix, "temporary", None).name), cell(array.name, i)))
        k = self.add_loop("k", loads[1].target, loads[0].target)
        # The manual does not say from when on an iname is too large for an i32.
        is_i32 = RANGES[type_][1] <= RANGES["i32"][1]
        value = k if is_i32 and self.dice.percent(50) else cast("i64", k)
        scope = outer.within(Axis(apply("%", k, literal(4)), literal(4)), value)
        scope.may_use_rules = is_i32
        needed = [*outer.temporaries, self.dice.one_of([value, self.revealed(value)])]
        return For(i.name, [*loads, self.reduced(outer, k, scope, needed)])

    def histogram(self) -> Statement:
        i, scope = self.outer_loop()
        bins = self.add_variable("out", "output", self.dice.one_of(["u32", "u64"]), (literal(3),))
        target = cell(bins.name, apply("%", self.element(scope, is_float=False), literal(3)))
        value = cast(str(bins.type), self.value_using(scope, scope.temporaries))
        return For(i.name, [replace(self.assign(target, apply("+", target, value)), is_atomic=True)])

    def scatter(self) -> Statement:
        i, scope = self.outer_loop()
        places = self.add_variable("places", "input", self.dice.one_of(["i32", "u8", "u32", "i64"]), (N,))
        places.data = {(row,): place for row, place in enumerate(self.dice.shuffled(range(self.length(N))))}
        target = cell(self.output(scope, is_declared=True).name, cell(places.name, i))
        return For(i.name, [self.assign(target, self.value_using(scope, scope.temporaries))])

    def staging(self) -> Statement:
        i, scope = self.outer_loop()
        value = self.value_using(scope, [self.element(scope, self.dice.percent(35))])
        return For(
            i.name, [self.assign(cell(self.add_variable("t", "temporary", self.temporary_type(), (N,)).name, i), value)]
        )

    def in_place(self) -> Statement:
        """Overwrites an input, after all that reads it."""
        i, scope = self.outer_loop()
        read = {node.name for node in self.kernel.nodes(self.kernel.body)}
        inputs = [one for one in self.kernel.having_role("input") if one.shape == (N,) and one.name in read]
        source = self.dice.one_of(inputs) if inputs else self.add_variable("a", "input", self.any_type(False), (N,))
        target = self.add_variable("out", "output", source.type, (N,))
        target.may_alias, target.data, source.is_typed = source.name, source.data, True
        value = self.value_using(scope, [*scope.temporaries, cell(source.name, i)])
        if any(node.name == source.name and node.args != (i,) for node in self.kernel.expanded(value).nodes()):
            raise UnspecifiedError("a read of a cell that may be overwritten")
        earlier = tuple(assign.id for assign in assignments(self.kernel.body))
        return For(i.name, [replace(self.assign(cell(target.name, i), value), after=earlier)])

    def call(self) -> Statement:
        writer = KernelWriter(self.dice, Kernel(f"part{len(self.kernel.ranges)}"), types_everything=True)
        callee = writer.callee(self.length(N))
        i, _ = self.outer_loop()
        arrays, scalars = {}, {}
        for name, variable in callee.variables.items():
            if variable.role == "input" and variable.shape:
                arrays[name] = self.add_variable("a", "input", variable.type, (N,)).name
            elif variable.role == "input" and name != "size":
                is_float = variable.type in FLOATS
                scalars[name] = self.scalar(is_float) if self.dice.percent(60) else literal(variable.data[()] + 0)
        target = self.add_variable("out", "output", callee.having_role("output")[0].type, (N,))
        return KernelCall(callee, i.name, target.name, arrays, scalars)

    def callee(self, size: int) -> Kernel:
        self.add_size("size", size)
        i, scope = self.outer_loop(named("size"))
        before = self.scalar_temporaries(scope, 30)
        needed = [*scope.temporaries, self.index_arithmetic(scope)][-1:]
        value = self.value_using(scope, needed)
        self.kernel.body = [For(i.name, [*before, self.assign(self.output(scope, is_declared=True), value)])]
        drop_unused(self.kernel)
        return self.kernel

    def add_nest(self, draw: Callable[[], Statement]) -> None:
        kernel = self.kernel
        before = kernel.variables, kernel.ranges, kernel.rules
        while True:
            kernel.variables, kernel.ranges, kernel.rules = dict(before[0]), dict(before[1]), dict(before[2])
            try:
                nest = draw()
                memory = Oracle(kernel, self.memory).run([nest])
            except UnspecifiedError:
                continue
            if all(memory[output.name].type != "bf16" for output in kernel.having_role("output")):
                break
        self.memory = memory
        kernel.body.append(nest)


def random_kernel(dice: Dice) -> Kernel:
    writer = KernelWriter(dice, Kernel("random"))
    writer.add_size("n", dice.one_of([1, 2, 3, 4, 5, 5, 6, 7, 8, 9]))
    writer.add_size("m", dice.between(1, 5))
    nests = {
        writer.row: 6,
        writer.table: 8,
        writer.reduction: 4,
        writer.data_bounded: 3,
        writer.call: 3,
        writer.scan: 1,
        writer.histogram: 1,
        writer.scatter: 1,
    }
    is_in_place = dice.percent(15)
    if dice.percent(75 if is_in_place else 15):
        writer.add_nest(writer.staging)
    for _ in range(0 if is_in_place else dice.one_of([1, 1, 2])):
        writer.add_nest(dice.weighted(nests))
    if is_in_place:
        writer.add_nest(writer.in_place)
    drop_unused(writer.kernel)
    # Python allocates outputs beside an array that is passed.
    passes_array = any(variable.shape for variable in writer.kernel.having_role("input"))
    return writer.kernel if passes_array else random_kernel(dice)
