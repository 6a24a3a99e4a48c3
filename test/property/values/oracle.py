"""What docs/language.md says that a kernel computes. Nothing here comes from polyc.

An expression is typed once, which gives a function that computes it from the present values of the variables.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from . import arithmetic
from .arithmetic import COMPARISONS, ON_FLOATS, ON_INTEGERS
from .description import Assign, Cells, Expr, For, If, Kernel, KernelCall, Statement, is_constant
from .scalars import FLOATS, Number, UnspecifiedError, common_type, computed_as, convert, fits, nearest, type_of_value

Compute = Callable[[], Number]
LOGIC = ("and", "or", "not")


@dataclass(frozen=True)
class Typed:
    type: str
    compute: Compute
    literals: tuple[Number, ...] = ()  # If it adapts to what it meets, the values that it can have.
    may_widen: bool = False  # The manual leaves open whether it has `type`, or the type that this is computed as.

    def converted(self, type_: str) -> Compute:
        compute = self.compute
        return compute if type_ == self.type else lambda: convert(compute(), type_)


@dataclass(frozen=True)
class Stored:
    type: str
    cells: Cells
    may_widen: bool = False


def typed_literal(value: Number) -> Typed:
    if isinstance(value, int) and not fits(value, "i64"):
        raise UnspecifiedError("arithmetic between literals that leaves 64 bits")
    return Typed(type_of_value(value), lambda: value, (value,))


def meeting_type(first: Typed, second: Typed) -> str:
    if bool(first.literals) == bool(second.literals):
        return common_type(first.type, second.type)
    adapting, other = (first, second) if first.literals else (second, first)
    met = computed_as(other.type)
    if met in FLOATS:
        return met
    if adapting.type in FLOATS:
        return "f64"
    return met if all(fits(value, met) for value in adapting.literals) else common_type(met, "i64")


def between_literals(op: str, operands: Sequence[Typed]) -> Typed:
    if any(len(operand.literals) > 1 for operand in operands) or (op.isalnum() and op != "negative"):
        raise UnspecifiedError("whether a function of literals, or arithmetic on a choice of them, adapts")
    values = [operand.literals[0] for operand in operands]
    result = arithmetic.exactly(op, values)
    if all(isinstance(value, int) for value in values):
        return Typed("f64", lambda: result) if op == "/" else typed_literal(result)
    if any(nearest(value, "f32") != value for value in (*values, result)):
        raise UnspecifiedError("whether literals are rounded before or after their arithmetic")
    return typed_literal(result)


def operation(op: str, operands: Sequence[Typed]) -> Typed:
    if op in ON_INTEGERS and any(operand.type in FLOATS for operand in operands):
        raise UnspecifiedError("an operator of integers on a float")
    if all(operand.literals for operand in operands):
        return between_literals(op, operands)
    type_ = meeting_type(operands[0], operands[-1])
    if op in ON_FLOATS and type_ not in FLOATS:
        type_ = "f64"
    if op in ("<<", ">>") and not operands[0].literals and type_ != computed_as(operands[0].type):
        raise UnspecifiedError("whether a shift's count can widen it")
    on_truths = op in ("&", "|", "^", "~") and all(operand.type == "bool" for operand in operands)
    if on_truths and op == "~":
        raise UnspecifiedError("whether ~ of a bool is its negation")
    computes = [operand.converted(type_) for operand in operands]
    run = arithmetic.on_floats if type_ in FLOATS else arithmetic.on_integers
    result = Typed(type_, lambda: run(op, [compute() for compute in computes], type_))
    return replace(result, type="bool", may_widen=True) if on_truths else result


def comparison(op: str, first: Typed, second: Typed) -> Typed:
    type_ = meeting_type(first, second)
    left, right = (side.converted(type_) if type_ in FLOATS else side.compute for side in (first, second))
    return Typed("bool", lambda: int(COMPARISONS[op](left(), right())))


def choice(condition: Compute, first: Typed, second: Typed) -> Typed:
    type_ = first.type if first.type == second.type else meeting_type(first, second)
    if_true, if_false = first.converted(type_), second.converted(type_)
    literals = first.literals + second.literals if first.literals and second.literals else ()
    return Typed(type_, lambda: if_true() if condition() else if_false(), literals, may_widen=True)


class Oracle:
    def __init__(self, kernel: Kernel, memory: dict[str, Stored] | None = None) -> None:
        """Starts from a copy of `memory`, and for other variables from their data."""
        self.kernel = kernel
        self.memory = {name: Stored("i32", {}) for name in kernel.ranges}
        for name, variable in kernel.variables.items():
            if variable.type:
                self.memory[name] = Stored(variable.type, dict(variable.data))
        self.memory.update({name: replace(kept, cells=dict(kept.cells)) for name, kept in (memory or {}).items()})

    def run(self, body: Sequence[Statement]) -> dict[str, Stored]:
        self.block(body)()
        return self.memory

    def is_index(self, expr: Expr) -> bool:
        """Whether it is made of inames, integer parameters and integer literals alone."""
        if expr.op == "literal":
            return isinstance(expr.value, int)
        if expr.op == "name":
            variable = self.kernel.variables.get(expr.name)
            return variable is None or variable.is_parameter
        return expr.op not in ("cell", "cast", "reduce", *ON_FLOATS) and all(map(self.is_index, expr.args))

    def is_affine(self, expr: Expr) -> bool | None:
        """None where the manual can be read either way."""
        if not self.is_index(expr):
            return False
        if not expr.args or (is_constant(expr) and all(node.op in ("literal", "+", "-", "*") for node in expr.nodes())):
            return True
        parts = [self.is_affine(arg) for arg in expr.args]
        if False in parts or (expr.op == "*" and not any(map(is_constant, expr.args))):
            return False
        if expr.op in ("//", "%"):
            divisor = expr.args[1]
            return parts[0] if divisor.op == "literal" and divisor.value > 0 else None
        holds_truths = any(arg.op in COMPARISONS or arg.op in LOGIC for arg in expr.args)
        is_plain = expr.op in ("+", "-", "*", "negative", *COMPARISONS) and not holds_truths
        return True if is_plain and all(parts) else None

    def exact(self, expr: Expr) -> Compute:
        op = expr.op
        if not expr.args:
            return self.typed(expr).compute
        parts = [self.exact(arg) for arg in expr.args]
        if op in COMPARISONS:
            return lambda: int(COMPARISONS[op](parts[0](), parts[1]()))
        if op == "select":
            return lambda: parts[1]() if parts[0]() else parts[2]()
        if op in LOGIC:
            return self.logic(op, parts)
        return lambda: arithmetic.on_integers(op, [part() for part in parts], "i64")

    @staticmethod
    def logic(op: str, parts: Sequence[Compute]) -> Compute:
        if op == "not":
            return lambda: int(not parts[0]())
        combine = all if op == "and" else any
        return lambda: int(combine(part() for part in parts))

    def condition(self, expr: Expr) -> Compute:
        is_affine = False if expr.op in LOGIC else self.is_affine(expr)
        if is_affine is not None:
            return self.exact(expr) if is_affine else self.typed(expr).compute
        exact, wrapping = self.exact(expr), self.typed(expr).compute

        def either() -> Number:
            if bool(exact()) != bool(wrapping()):
                raise UnspecifiedError("whether this condition is affine")
            return exact()

        return either

    def subscripts(self, expr: Expr) -> Callable[[], tuple[int, ...]]:
        parts = [self.exact(arg) if self.is_index(arg) else self.typed(arg).compute for arg in expr.args]
        return lambda: tuple(int(part()) for part in parts)

    def iterations(self, iname: str, body: Callable[[], object]) -> Callable[[], None]:
        range_, counter = self.kernel.ranges[iname], self.memory[iname].cells
        first, end = self.exact(range_.first), self.exact(range_.end)

        def loop() -> None:
            for counter[()] in range(int(first()), int(end())):
                body()

        return loop

    def reduction(self, expr: Expr) -> Typed:
        value = self.typed(expr.args[1])
        if value.literals:
            raise UnspecifiedError("the type in which literals accumulate")
        type_ = "bool" if expr.name in ("any", "all") else computed_as(value.type)
        values: list[Number] = []
        collect = self.iterations(expr.args[0].name, lambda: values.append(value.compute()))

        def compute() -> Number:
            values.clear()
            collect()
            return arithmetic.reduce(expr.name, values, type_)

        return Typed(type_, compute)

    def read(self, expr: Expr) -> Typed:
        stored = self.memory[expr.name]
        if expr.op == "name":
            return Typed(stored.type, lambda: stored.cells[()], may_widen=True)
        where = self.subscripts(expr)
        return Typed(stored.type, lambda: stored.cells[where()], may_widen=stored.may_widen)

    def conversion(self, expr: Expr) -> Typed:
        value = self.typed(expr.args[0])
        if expr.args[0].op == "*" and expr.name == value.type and value.type in FLOATS:
            return Typed(expr.name, lambda: float(value.compute()))  # No longer a product that may be fused.
        return Typed(expr.name, value.converted(expr.name))

    def typed(self, expr: Expr) -> Typed:
        op, args = expr.op, expr.args
        if op == "literal":
            return typed_literal(expr.value)
        if op in ("name", "cell"):
            return self.read(expr)
        if op == "cast":
            return self.conversion(expr)
        if op == "reduce":
            return self.reduction(expr)
        if op == "select":
            return choice(self.condition(args[0]), self.typed(args[1]), self.typed(args[2]))
        if op in LOGIC:
            return Typed("bool", self.logic(op, [self.condition(arg) for arg in args]))
        if op in COMPARISONS:
            return comparison(op, self.typed(args[0]), self.typed(args[1]))
        if is_constant(expr) and any(node.op == "literal" and node.name for node in expr.nodes()):
            raise UnspecifiedError("arithmetic between a rule's literals and one that is passed to it")
        return operation(op, [self.typed(arg) for arg in args])

    def assignment(self, assign: Assign) -> Callable[[], None]:
        value = self.typed(self.kernel.expanded(assign.value))
        target = self.memory.setdefault(assign.target.name, Stored(value.type, {}, value.may_widen))
        compute, where = value.converted(target.type), self.subscripts(self.kernel.expanded(assign.target))
        return lambda: target.cells.__setitem__(where(), compute())

    def call(self, call: KernelCall) -> None:
        passed = {name: self.memory[array] for name, array in call.arrays.items()}
        for name, value in {**call.scalars, "size": self.kernel.ranges[call.iname].end}.items():
            type_ = call.callee.variables[name].type or "i32"
            passed[name] = Stored(type_, {(): self.typed(self.kernel.expanded(value)).converted(type_)()})
        (result,) = call.callee.having_role("output")
        self.memory[call.target].cells.update(Oracle(call.callee, passed).run(call.callee.body)[result.name].cells)

    def statement(self, statement: Statement) -> Callable[[], None]:
        if isinstance(statement, Assign):
            return self.assignment(statement)
        if isinstance(statement, For):
            return self.iterations(statement.iname, self.block(statement.body))
        if isinstance(statement, If):
            holds = self.condition(self.kernel.expanded(statement.condition))
            body, otherwise = self.block(statement.body), self.block(statement.otherwise)
            return lambda: body() if holds() else otherwise()
        return lambda: self.call(statement)

    def block(self, body: Sequence[Statement]) -> Callable[[], None]:
        steps = [self.statement(statement) for statement in body]

        def run() -> None:
            for step in steps:
                step()

        return run
