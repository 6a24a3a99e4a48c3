"""From the tree to the text of a kernel's domains and instructions."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from . import tree
from .simplify import operation_of, parameters_of
from .tree import COMPLEXES, INTEGERS, ONE, Assign, Expr, If, Loop, Procedure, Statement, Variable

_RULES = {
    "int_mod": "int_mod(a, b) := (a % abs(b)) if a >= 0 else -((-a) % abs(b))",
    "int_div": "int_div(a, b) := (a - int_mod(a, b)) // b",
}
# Of .knl and of isl. An argument that is called so gets a number.
_RESERVED = {"and", "or", "not", "exists", "implies", "true", "false", "inf", "nan", "if", "else", *_RULES}
_PRECEDENCE = {
    **{"select": 1, "or": 2, "and": 3, "not": 4, "|": 6, "^": 7, "&": 8, "<<": 9, ">>": 9, "+": 10, "-": 10},
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), 5),
    **{"*": 11, "/": 11, "//": 11, "%": 11, "neg": 12, "**": 13},
}
_TIGHTEST = 14
_Axis = TypeVar("_Axis")


class Line(NamedTuple):
    text: str
    origin: int


class Domain(NamedTuple):
    inames: list[str]
    constraints: list[str]
    origin: int
    comment: str = ""

    def __str__(self) -> str:
        return f"{{ [{', '.join(self.inames)}] : {' and '.join(self.constraints)} }}"


def _shortest_single(number: float) -> str:
    texts = (repr(float(f"{number:.{digits}g}")) for digits in range(1, 10))
    return next((text for text in texts if ctypes.c_float(float(text)).value == number), repr(number))


class Writer:
    """Loopy's parser ranks operators in its own way and types literals by their target, so it gets all spelt out."""

    def __init__(self, procedure: Procedure, is_for_loopy: bool, tags: Mapping[int, Sequence[str]]) -> None:
        """`tags` has those of the instructions of each line."""
        self.domains: list[Domain] = []
        self.lines: list[Line] = []
        self.rules: dict[str, str] = {}
        self.names: dict[Variable, str] = {}
        self.written = tree.written_in(procedure.body)
        self._is_for_loopy = is_for_loopy
        self._tags = tags
        self._parameters = parameters_of(procedure)
        self._depth = 0
        self._line = procedure.line
        for argument in procedure.arguments:
            self.name(argument)
        for statement in tree.walk(procedure.body):
            if isinstance(statement, Loop):
                self.name(statement.counter)
        self._block(procedure.body)

    def name(self, variable: Variable) -> str:
        if variable not in self.names:
            base = variable.name.replace("$", "_")
            taken, name, number = set(self.names.values()), base, 0
            while name in taken or name.lower() in _RESERVED:
                number += 1
                name = f"{base}_{number}"
            self.names[variable] = name
        return self.names[variable]

    def in_memory_order(self, array: Variable, axes: Sequence[_Axis]) -> Sequence[_Axis]:
        """A temporary of .knl lies in row order, so it gets its axes backwards."""
        return axes if self._is_for_loopy or array.role == "argument" else axes[::-1]

    def _add(self, text: str) -> None:
        self.lines.append(Line("    " * self._depth + text, self._line))

    def _inside(self, head: str, block: list[Statement]) -> None:
        self._add(head)
        self._depth += 1
        self._block(block)
        self._depth -= 1

    def _block(self, block: list[Statement]) -> None:
        for statement in block:
            self._line = statement.line
            if isinstance(statement, Assign):
                self._assign(statement.target, statement.value)
            elif isinstance(statement, Loop):
                self._loop(statement)
            elif isinstance(statement, If):
                self._if(statement)

    def _assign(self, target: Expr, value: Expr) -> None:
        tags = self._tags.get(self._line)
        self._add(f"{self.text(target)} = {self.text(value)}" + (f" {{tags={':'.join(tags)}}}" if tags else ""))

    def _hold(self, expr: Expr, name: str) -> Expr:
        held = tree.read(Variable(name, expr.type, "held", self._line))
        self._assign(held, expr)
        return held

    def _if(self, test: If) -> None:
        condition = test.condition if test.then else tree.logical("not", test.condition)
        # In Loopy, each instruction tests its conditions anew.
        if self._is_for_loopy and tree.written_in([test]).intersection(tree.variables_in(condition)):
            condition = self._hold(condition, "condition")
        self._inside(f"if {self.text(condition)}", test.then or test.otherwise)
        if test.then and test.otherwise:
            self._inside("else", test.otherwise)
        self._add("end")

    def _loop(self, loop: Loop) -> None:
        domain = self._domain(loop.counter, loop.first, loop.last, loop.comment)
        # Loopy's transforms expect one domain for a perfect nest.
        while self._is_for_loopy and len(loop.body) == 1 and isinstance(inner := loop.body[0], Loop):
            if not self._is_affine(inner.first) or not self._is_affine(inner.last):
                break
            own = self._domain(inner.counter, inner.first, inner.last)
            self.domains.pop()
            domain.inames.extend(own.inames)
            domain.constraints.extend(own.constraints)
            loop = inner
        self._inside(f"for {', '.join(domain.inames)}", loop.body)
        self._add("end")

    def _is_affine(self, expr: Expr) -> bool:
        operation, args = operation_of(expr), expr.args
        if operation == "read":
            return expr.value in self._parameters or expr.value.role in ("counter", "held")
        if operation in ("*", "//", "%") and not any(arg.op == "constant" for arg in args[operation != "*" :]):
            return False
        if operation in ("//", "%") and args[1].value <= 0:
            return False
        is_known = operation in ("constant", "cast", "neg", "+", "-", "*", "//", "%", "minimum", "maximum")
        return is_known and expr.type in INTEGERS and all(map(self._is_affine, args))

    def _domain(self, counter: Variable, first: Expr, last: Expr, comment: str = "") -> Domain:
        name = self.name(counter)
        if not self._is_affine(first):
            first = self._hold(first, f"{name}_first")
        if not self._is_affine(last):
            last = self._hold(last, f"{name}_last")
        end = (
            f"< {self.in_isl(tree.plus(last, ONE))}"
            if tree.terms_of(last).get(ONE) == -1
            else f"<= {self.in_isl(last)}"
        )
        self.domains.append(Domain([name], [f"{self.in_isl(first)} <= {name} {end}"], self._line, comment))
        return self.domains[-1]

    def in_isl(self, expr: Expr, is_operand: bool = False) -> str:
        operation, args = operation_of(expr), expr.args
        if operation in ("constant", "read"):
            text = str(expr.value) if operation == "constant" else self.name(expr.value)
            return f"({text})" if is_operand and text[0] == "-" else text
        if operation == "cast":
            return self.in_isl(args[0], is_operand)
        if operation in ("minimum", "maximum"):
            return f"{operation[:3]}({self.in_isl(args[0])}, {self.in_isl(args[1])})"
        if operation == "//":
            return f"floor({self.in_isl(args[0], True)} / {args[1].value})"
        if operation == "neg":
            text = f"-{self.in_isl(args[0], True)}"
        else:
            is_sum = operation in ("+", "-", ">=")
            left, right = self.in_isl(args[0], not is_sum), self.in_isl(args[1], not is_sum or args[1].op != "*")
            text = f"{left} {'mod' if operation == '%' else operation} {right}"
        return f"({text})" if is_operand else text

    def literal(self, number: Expr) -> str:
        if number.type in COMPLEXES:
            parts = (tree.constant(part, tree.part_of(number.type)) for part in (number.value.real, number.value.imag))
            return f"complex({', '.join(map(self.literal, parts))})"
        text = repr(number.value)
        if number.type == "f32":
            return f"{_shortest_single(number.value)}f" if text[-1].isdigit() else f"f32({text})"
        if number.type == "f64" and self._is_for_loopy:
            return text.replace("e", "d") if "e" in text else f"{text}d0"
        return text

    def text(self, expr: Expr, least: int = 0, is_index: bool = False) -> str:
        """With brackets unless it binds as tightly as `least`. An index is exact, and needs no integer casts."""
        if expr.op == "cast" and is_index and expr.args[0].type in INTEGERS[: INTEGERS.index(expr.type)]:
            return self.text(expr.args[0], least, True)
        own = _PRECEDENCE.get(expr.op, _TIGHTEST)
        text = self._bare(expr, own, is_index and expr.type in INTEGERS)
        if expr.op == "constant" and text[0] == "-":
            own = _PRECEDENCE["neg"]
        return f"({text})" if own < least or (self._is_for_loopy and least > 0 and own < _TIGHTEST) else text

    def _bare(self, expr: Expr, own: int, is_index: bool) -> str:
        op, args = expr.op, expr.args

        def operand(position: int, least: int = 0) -> str:
            return self.text(args[position], least, is_index and args[position].type in INTEGERS)

        if op == "constant":
            return f"i64({expr.value})" if expr.type == "i64" and not is_index else self.literal(expr)
        if op == "read":
            subscripts = [self.text(each, is_index=True) for each in self.in_memory_order(expr.value, args)]
            return self.name(expr.value) + (f"[{', '.join(subscripts)}]" if args else "")
        if op == "cast":
            # Literals alone would adapt to the narrower type.
            is_literal = args[0].type in ("f64", "c128") and not tree.variables_in(args[0])
            return f"{expr.type}({args[0].type}({operand(0)}))" if is_literal else f"{expr.type}({operand(0)})"
        if op == "call":
            if expr.value in _RULES:
                self.rules.update({name: _RULES[name] for name in ("int_mod", expr.value)})
            return f"{expr.value}({', '.join(map(operand, range(len(args))))})"
        if op == "reduce":
            # One expression can be written in several places, and each needs a loop of its own.
            counter = Variable(args[0].value.name, "i32", "counter", self._line)
            term = tree.rewrite(args[3], lambda node: tree.read(counter) if node == args[0] else node)
            self._domain(counter, args[1], args[2])
            return f"{expr.value}({self.name(counter)}, {self.text(term)})"
        if op == "select":
            return f"{operand(1, 2)} if {operand(0, 2)} else {operand(2, 2)}"
        if op in ("neg", "not"):
            return f"{'-' if op == 'neg' else 'not '}{operand(0, own + 1)}"
        left = operand(0, own + (op == "**" or own == _PRECEDENCE["=="]))
        return f"{left}**{operand(1, own + 1)}" if op == "**" else f"{left} {op} {operand(1, own + 1)}"
