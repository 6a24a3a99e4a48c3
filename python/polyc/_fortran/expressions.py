"""Fortran's expressions as values."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from . import intrinsics, tree
from .intrinsics import elementwise
from .names import Names, type_of_kind
from .scopes import Declaration, Scope, Value, scalar
from .source import items_of, kind_of, name_of
from .tree import ONE, Expr, FortranError, minus, plus

_COMPARISONS = {".EQ.": "==", ".NE.": "!=", "/=": "!=", ".LT.": "<", ".LE.": "<=", ".GT.": ">", ".GE.": ">="}
_CONNECTIVES = {".AND.": "and", ".OR.": "or", ".EQV.": "==", ".NEQV.": "!="}
_REFERENCES = ("Part_Ref", "Intrinsic_Function_Reference", "Function_Reference", "Structure_Constructor")


def split_arguments(node: Any) -> tuple[list[Any], dict[str, Any]]:
    """Those that are passed by position, and those that are passed by name."""
    named = [item for item in items_of(node) if kind_of(item) in ("Actual_Arg_Spec", "Component_Spec")]
    return items_of(node)[: len(items_of(node)) - len(named)], {
        name_of(item.children[0]): item.children[1] for item in named
    }


class Expressions(Names):
    @abstractmethod
    def inline(self, owner: Scope, node: Any, arguments: Any) -> Value | None:
        """Puts a call of a procedure into the block, and gives a function's result."""

    def value(self, node: Any) -> Value:
        kind, parts = kind_of(node), node.children
        if kind == "Name":
            return self.named(node)
        if kind.endswith("_Literal_Constant"):
            return scalar(self._literal(node))
        if kind == "Parenthesis":
            return elementwise(lambda expr: expr, self.value(parts[1]))
        if kind in _REFERENCES:
            return self._reference(parts[0], parts[1])
        if kind == "Array_Constructor" and all(cell.op == "constant" for cell in self.cells(node)):
            cells = self.cells(node)
            return self.table("list", [tree.convert(cell, cells[0].type) for cell in cells], [len(cells)])
        if kind == "Level_2_Unary_Expr":
            return elementwise(tree.negative if parts[0] == "-" else lambda expr: expr, self.value(parts[1]))
        if kind == "And_Operand":
            return elementwise(functools.partial(tree.logical, "not"), self.value(parts[1]))
        symbol = parts[1].upper() if len(parts) == 3 and isinstance(parts[1], str) else ""
        if symbol in ("+", "-", "*", "/", "**"):
            operation = functools.partial(tree.arithmetic, symbol)
        elif symbol in _CONNECTIVES:
            operation = functools.partial(tree.logical, _CONNECTIVES[symbol])
        elif kind == "Level_4_Expr":
            operation = functools.partial(tree.compare, _COMPARISONS.get(symbol, symbol))
        else:
            raise FortranError(f"a kernel has nothing like '{node}'")
        return elementwise(operation, self.value(parts[0]), self.value(parts[2]))

    def _literal(self, node: Any) -> Expr:
        family = kind_of(node).removeprefix("Signed_").split("_")[0]
        if family == "Complex":
            real, imaginary = map(self.expr, node.children)
            return intrinsics.complex_of(real, imaginary, tree.common_type("c64", real.type, imaginary.type))
        if family not in ("Int", "Real", "Logical"):
            raise FortranError(f"a kernel has nothing like {node}")
        digits, suffix = node.children[0].upper().replace(" ", ""), node.children[1]
        if family == "Logical":
            return tree.constant(digits == ".TRUE.", "bool")
        kind = 8 if "D" in digits else 4
        if suffix is not None:
            named = None if suffix.isdigit() else self.named(suffix).at(())
            kind = int(suffix) if named is None else named.value if named.op == "constant" else 0
        if family == "Int":
            return tree.constant(int(digits), type_of_kind("INTEGER", kind))
        literal = tree.constant(float(digits.replace("D", "E")), type_of_kind("REAL", kind))
        if abs(literal.value) == float("inf"):
            raise FortranError(f"{node} is too large for its kind")
        return literal

    def _reference(self, head: Any, arguments: Any) -> Value:
        name = name_of(head)
        scope: Scope | None = self.scope
        while scope is not None and name not in scope.statement_functions:
            scope = scope.parent
        if scope is not None:
            return self._statement_function(scope, name, items_of(arguments))
        if self.is_array(head):
            return self._section(name, self.named(head), items_of(arguments))
        # A file's external procedure does not hide an intrinsic one.
        found = self.find_procedure(name)
        if found and (found[0].parent is not None or not intrinsics.exists(name)):
            result = self.inline(*found, arguments)
            if result is None:
                raise FortranError(f"'{head}' is a subroutine")
            return result
        if not intrinsics.exists(name):
            raise FortranError(f"'{head}' is not an array, a function of this file, or an intrinsic that polyc has")
        positional, named = split_arguments(arguments)
        return intrinsics.apply(name, [*map(self.value, positional)], {key: self.value(named[key]) for key in named})

    def is_array(self, name: Any) -> bool:
        owner, own_name = self.scope.owner_of(name_of(name)) or (self.scope, "")
        return own_name in owner.declarations and owner.declarations[own_name].dimensions is not None

    def find_procedure(self, name: str) -> tuple[Scope, Any] | None:
        """A declaration of a function's type is not the function."""
        scope: Scope | None = self.scope
        while scope is not None:
            if name in scope.actuals:
                return None
            owner, own_name = scope.imports.get(name, (scope, name))
            if own_name in owner.procedures:
                return owner, owner.procedures[own_name]
            scope = scope.parent
        return None

    def _statement_function(self, scope: Scope, name: str, arguments: list[Any]) -> Value:
        dummies, body = scope.statement_functions[name]
        if len(dummies) != len(arguments):
            raise FortranError(f"'{name}' takes {len(dummies)} arguments, not {len(arguments)}")
        passed = {name_of(dummy): scalar(self.expr(each)) for dummy, each in zip(dummies, arguments)}
        hidden = {key: scope.values[key] for key in passed if key in scope.values}
        scope.values.update(passed)
        with self.inside(scope):
            result = tree.convert(self.expr(body), self.type_of(scope.declarations.get(name) or Declaration(name, 0)))
        for key in passed:
            del scope.values[key]
        scope.values.update(hidden)
        return scalar(result)

    def _section(self, name: str, array: Value, subscripts: list[Any]) -> Value:
        if len(subscripts) != len(array.extents):
            raise FortranError(f"'{name}' takes {len(array.extents)} subscripts, not {len(subscripts)}")
        axes: list[tuple[Expr, Expr | None]] = []  # The first subscript, and the step if it is a range.
        extents = []
        for node, low, extent in zip(subscripts, array.lows, array.extents):
            if kind_of(node) != "Subscript_Triplet":
                axes.append((minus(self.integer(node), low), None))
                continue
            given = [part and self.integer(part) for part in node.children]
            if given[1] is None and extent is None:
                raise FortranError(f"the last extent of '{name}' is not known, so its range needs an end")
            first = self.held(given[0] or low, f"{name}_first")
            last = self.held(given[1] or minus(plus(low, extent or ONE), ONE), f"{name}_last")
            step = self.held(given[2] or ONE, f"{name}_step")
            axes.append((minus(first, low), step))
            extents.append(plus(tree.last_step(first, last, step), ONE))
        if extents:
            axes = [(self.held(first, f"{name}_index"), step) for first, step in axes]

        def at(positions: Sequence[Expr]) -> Expr:
            rest = iter(positions)
            return array.at(
                [plus(first, tree.arithmetic("*", step, next(rest))) if step else first for first, step in axes]
            )

        return replace(array, at=at, extents=tuple(extents), lows=())
