"""What names stand for: variables, constants, and the actual arguments of a call."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from . import tree
from .scopes import Declaration, Scope, Value, located, scalar
from .source import items_of, kind_of, name_of
from .tree import (
    ONE,
    ZERO,
    Assign,
    Declare,
    Expr,
    FortranError,
    Procedure,
    RequireEqual,
    Statement,
    Variable,
    minus,
    plus,
)

_TYPES = {
    "INTEGER": {1: "i8", 2: "i16", 4: "i32", 8: "i64"},
    "REAL": {4: "f32", 8: "f64"},
    "COMPLEX": {4: "c64", 8: "c128"},
    "LOGICAL": dict.fromkeys((1, 2, 4, 8), "bool"),
}
_LARGEST_TABLE = 1 << 16


def type_of_kind(family: str, kind: int) -> str:
    if kind not in _TYPES[family]:
        raise FortranError(f"polyc has no type for {family.lower()}(kind={kind})")
    return _TYPES[family][kind]


class Names(ABC):
    """The first part of the translation of one procedure, whose statements go to the end of `block`."""

    def __init__(self, scope: Scope, procedure: Procedure, is_for_loopy: bool) -> None:
        self.scope = scope
        self.procedure = procedure
        self.is_for_loopy = is_for_loopy
        """Then each counter starts at 0, and `implicit none` lets an undeclared name pass."""
        self.block = procedure.body
        self.line = procedure.line

    @abstractmethod
    def value(self, node: Any) -> Value: ...

    def expr(self, node: Any) -> Expr:
        value = self.value(node)
        if value.extents:
            raise FortranError(f"'{node}' is an array, where a scalar is needed")
        return value.at(())

    def integer(self, node: Any) -> Expr:
        expr = self.expr(node)
        if expr.type not in tree.INTEGERS:
            raise FortranError(f"'{node}' must be an integer")
        return expr

    def number(self, node: Any) -> int:
        expr = self.integer(node)
        if expr.op != "constant":
            raise FortranError(f"'{node}' must be a constant")
        return int(expr.value)

    def held(self, expr: Expr, name: str) -> Expr:
        """The value that `expr` has now, whatever is assigned later."""
        if all(variable.role in ("counter", "held") for variable in tree.variables_in(expr)):
            return expr
        variable = tree.read(Variable(name, expr.type, "held", self.line))
        self.block.append(Assign(self.line, variable, expr))
        return variable

    @contextmanager
    def inside(self, scope: Scope, block: list[Statement] | None = None) -> Iterator[None]:
        outside = self.scope, self.block, self.line
        self.scope, self.block = scope, self.block if block is None else block
        try:
            yield
        finally:
            self.scope, self.block, self.line = outside

    def named(self, node: Any) -> Value:
        owner, name = self.scope.owner_of(name_of(node)) or (self.scope, name_of(node))
        if name in owner.kinds:
            return scalar(tree.constant(owner.kinds[name]))
        if name not in owner.values:
            while name not in owner.declarations and kind_of(owner.node) == "Block_Construct" and owner.parent:
                owner = owner.parent
            declaration = owner.declarations.setdefault(name, Declaration(str(node), self.line))
            owner.values[name] = None
            with self.inside(owner), located(declaration.line):
                owner.values[name] = self._evaluate(declaration)
        value = owner.values[name]
        if value is None:
            raise FortranError(f"the declaration of '{node}' depends on itself")
        return value

    def type_of(self, declaration: Declaration) -> str:
        letter = declaration.name[0].lower()
        node = declaration.type or self.scope.implicit.get(letter)
        if node is None:
            if letter in self.scope.implicit and not self.is_for_loopy:
                raise FortranError(f"'{declaration.name}' has no type, and 'implicit none' is in force")
            return "i32" if letter in "ijklmn" else "f32"
        family, selector = node.children
        if family in ("DOUBLE PRECISION", "DOUBLE COMPLEX"):
            return "f64" if family == "DOUBLE PRECISION" else "c128"
        if family not in _TYPES:
            raise FortranError(
                f"'{declaration.name}' is {str(node).lower()}, but a kernel has only numbers and logicals"
            )
        if declaration.bytes is None and selector is None:
            return type_of_kind(family, 4)
        counts_bytes = declaration.bytes is not None or selector.children[0] == "*"
        kind = self.number(declaration.bytes or selector.children[1])
        return type_of_kind(family, kind // 2 if counts_bytes and family == "COMPLEX" else kind)

    def _bounds(self, node: Any) -> list[tuple[Expr, Expr | None]]:
        """The lower bound and the extent of each axis."""
        if kind_of(node) == "Assumed_Size_Spec":
            low = node.children[1]
            return [*self._bounds(node.children[0]), (self.integer(low) if low else ONE, None)]
        axes: list[tuple[Expr, Expr | None]] = []
        for low, high in (axis.children for axis in items_of(node)):
            first = self.integer(low) if low else ONE
            axes.append((first, plus(minus(self.integer(high), first), ONE) if high else None))
        return axes

    def _evaluate(self, declaration: Declaration) -> Value:
        name, type = declaration.name, self.type_of(declaration)
        for attribute in sorted(declaration.attributes - {"PARAMETER", "VALUE"}):
            if attribute != "SAVE" or declaration.values is None:
                raise FortranError(f"'{name}' is {attribute.lower()}, which a kernel cannot model")
        axes = self._bounds(declaration.dimensions)
        extents = tuple(extent for _, extent in axes)
        if declaration.values is not None:
            return replace(self._constant(declaration, type, extents), lows=tuple(low for low, _ in axes))
        if self.scope.is_module:
            raise FortranError(f"'{name}' is a variable of a module; pass it as an argument")
        lows = tuple(self.held(low, f"{name}_low") for low, _ in axes)
        if name.lower() in self.scope.actuals:
            return replace(self._bound(declaration, type, extents), lows=lows)
        variable = Variable(name, type, "local", declaration.line)
        if "VALUE" in declaration.attributes:
            return self._passed_by_value(variable)
        if kind_of(declaration.dimensions) != "Assumed_Size_Spec":
            extents = tuple(each or self._open_extent(variable, axis) for axis, each in enumerate(extents))
        variable.shape = extents
        if axes:
            self.block.append(Declare(declaration.line, variable))
        for position, argument in enumerate(self.procedure.arguments):
            if argument.role == "local" and argument.name.lower() == name.lower() and self._is_outermost():
                variable.name, variable.role = argument.name, "argument"
                self.procedure.arguments[position] = variable
        held = tuple(extent and self.held(extent, f"{name}_extent") for extent in extents)
        return Value(type, lambda subscripts: tree.read(variable, subscripts), held, lows, why_fixed="")

    @abstractmethod
    def _is_outermost(self) -> bool:
        """Whether the scope at hand is that of the procedure which becomes the kernel."""

    def _open_extent(self, array: Variable, axis: int) -> Expr:
        self.procedure.arguments.append(Variable(f"{array.name}_shape_{axis}", "i32", "argument", array.line))
        return tree.read(self.procedure.arguments[-1])

    def _passed_by_value(self, variable: Variable) -> Value:
        argument = next((each for each in self.procedure.arguments if each.name.lower() == variable.name.lower()), None)
        if argument is None:
            raise FortranError(f"'{variable.name}' has the attribute value, but is no argument")
        argument.type, argument.role = variable.type, "argument"
        self.block.append(Assign(variable.line, tree.read(variable), tree.read(argument)))
        return scalar(tree.read(variable), why_fixed="")

    def _constant(self, declaration: Declaration, type: str, extents: Sequence[Expr | None]) -> Value:
        is_parameter = "PARAMETER" in declaration.attributes
        why = "it is a parameter" if is_parameter else "it has an initial value, and so lasts from call to call"
        if self.scope.is_module and not is_parameter:
            raise FortranError(f"'{declaration.name}' is a variable of a module; pass it as an argument")
        cells = [tree.convert(cell, type) for node in declaration.values or () for cell in self.cells(node)]
        if not extents and len(cells) == 1:
            return scalar(cells[0], why)
        lengths = [extent.value if extent and extent.op == "constant" else 0 for extent in extents]
        if len(cells) == 1 and math.prod(lengths) <= _LARGEST_TABLE:
            cells *= math.prod(lengths)
        if len(cells) != math.prod(lengths) or not cells or any(cell.op != "constant" for cell in cells):
            raise FortranError(f"'{declaration.name}' needs a constant shape, and a plain number for each element")
        return replace(self.table(declaration.name, cells, lengths), why_fixed=why)

    def cells(self, node: Any) -> list[Expr]:
        """The elements of an initializer, in column order."""
        if kind_of(node) == "Data_Stmt_Value":
            return [self.expr(node.children[1])] * min(self.number(node.children[0]), _LARGEST_TABLE + 1)
        if kind_of(node) == "Array_Constructor":
            return [cell for item in items_of(node.children[1]) for cell in self.cells(item)]
        is_reshape = kind_of(node) == "Intrinsic_Function_Reference" and name_of(node.children[0]) == "reshape"
        if is_reshape and len(items_of(node.children[1])) == 2:
            return self.cells(items_of(node.children[1])[0])
        return [self.expr(node)]

    def table(self, name: str, cells: list[Expr], lengths: list[int]) -> Value:
        variable = Variable(name, cells[0].type, "table", self.line, (tree.constant(len(cells)),), tuple(cells))

        def at(subscripts: Sequence[Expr]) -> Expr:
            offset = tree.index_sum(*((math.prod(lengths[:axis]), each) for axis, each in enumerate(subscripts)))
            is_known = offset.op == "constant" and 0 <= offset.value < len(cells)
            return cells[offset.value] if is_known else tree.read(variable, [offset])

        return Value(variable.type, at, tuple(map(tree.constant, lengths)))

    def _bound(self, declaration: Declaration, type: str, extents: tuple[Expr | None, ...]) -> Value:
        """A dummy argument of a procedure that is inlined."""
        name, actual = declaration.name, self.scope.actuals[declaration.name.lower()]
        if actual.type != type:
            raise FortranError(f"the argument '{name}' is {type}, but is given {actual.type}", self.line)
        if not extents and not actual.extents:
            if "VALUE" not in declaration.attributes:
                return actual
            copy = tree.read(Variable(name, type, "local", declaration.line))
            self.block.append(Assign(self.line, copy, actual.at(())))
            return scalar(copy, why_fixed="")
        if kind_of(declaration.dimensions) in ("Assumed_Shape_Spec_List", "Deferred_Shape_Spec_List"):
            extents = actual.extents if len(extents) == len(actual.extents) else ()
        held = tuple(extent and self.held(extent, f"{name}_extent") for extent in extents)
        if actual.extents:
            array, start = actual, [ZERO] * len(actual.extents)
        else:
            # The dummy array starts at this element.
            cell = actual.at(())
            if cell.op != "read" or cell.value.role == "table":
                raise FortranError(f"the argument '{name}' is an array, but is given a scalar", self.line)
            array = Value(type, lambda subscripts: tree.read(cell.value, subscripts), cell.value.shape, why_fixed="")
            start = list(cell.args)
        problem = f"the array that '{name}' is given must have its axes, and the same extents in all but the last"
        if not 0 < len(extents) <= len(array.extents):
            raise FortranError(problem, self.line)
        for own, given in zip(held[:-1], array.extents):
            self.block.append(RequireEqual(self.line, own or ZERO, given or ONE, problem))

        def at(subscripts: Sequence[Expr]) -> Expr:
            return array.at([*map(plus, start, subscripts), *start[len(subscripts) :]])

        return Value(type, at, held, why_fixed=array.why_fixed)
