"""What the specification part of a module or a procedure says of its names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Callable

from .source import items_of, kind_of, line_of, name_of, parts_of
from .tree import Expr, FortranError

PROCEDURES = ("Subroutine_Subprogram", "Function_Subprogram")
_KINDS_OF_MODULES = {
    "iso_fortran_env": {"int8": 1, "int16": 2, "int32": 4, "int64": 8, "real32": 4, "real64": 8, "real128": 16},
    "iso_c_binding": {
        **{"c_int8_t": 1, "c_int16_t": 2, "c_int32_t": 4, "c_int64_t": 8, "c_short": 2, "c_int": 4, "c_long": 8},
        **{"c_long_long": 8, "c_size_t": 8, "c_bool": 1, "c_float": 4, "c_double": 8},
        **{"c_float_complex": 4, "c_double_complex": 8},
    },
}
_WITHOUT_EFFECT = ("Access_Stmt", "Intent_Stmt", "External_Stmt", "Intrinsic_Stmt", "Interface_Block", "Format_Stmt")
_HARMLESS_ATTRIBUTES = ("INTENT", "PUBLIC", "PRIVATE", "PROTECTED", "CONTIGUOUS", "TARGET", "EXTERNAL", "INTRINSIC")


@dataclass
class Value:
    """A scalar, or an array as a function from subscripts that count from 0 to its elements."""

    type: str
    at: Callable[[Sequence[Expr]], Expr]
    extents: tuple[Expr | None, ...] = ()
    lows: tuple[Expr, ...] = ()
    """Only a named array has them."""
    why_fixed: str = "it is not a variable"
    """Empty if it can be assigned."""


def scalar(expr: Expr, why_fixed: str = "it is not a variable") -> Value:
    return Value(expr.type, lambda _: expr, why_fixed=why_fixed)


@dataclass
class Declaration:
    """fparser's nodes for the parts of a name's declaration."""

    name: str
    line: int
    type: Any = None
    bytes: Any = None
    dimensions: Any = None
    values: list[Any] | None = None
    attributes: set[str] = field(default_factory=set)


@contextmanager
def located(line: int) -> Iterator[None]:
    try:
        yield
    except FortranError as refusal:
        refusal.line = refusal.line or line
        raise
    except RecursionError:
        raise FortranError("this nests too deeply", line) from None


def refuse_statement(node: Any) -> FortranError:
    while getattr(node, "content", None):
        node = node.content[0]
    text = str(node).strip()
    return FortranError(f"a kernel has nothing like '{text if len(text) <= 40 else text[:37] + '...'}'", line_of(node))


class Scope:
    """A file, a module, a `block`, or one call of a procedure."""

    def __init__(self, node: Any, parent: Scope | None) -> None:
        self.node, self.parent = node, parent
        self.declarations: dict[str, Declaration] = {}
        self.values: dict[str, Value | None] = {}
        """None while a name's declaration is being evaluated."""
        self.actuals: dict[str, Value] = {}
        self.statement_functions: dict[str, tuple[list[Any], Any]] = {}
        self.kinds: dict[str, int] = {}
        self.imports: dict[str, tuple[Scope, str]] = {}
        self.implicit: dict[str, Any] = dict(parent.implicit) if parent else {}
        """For a letter, the node of its type, or None under `implicit none`."""
        inner = [*node.children, *parts_of(node, "Module_Subprogram_Part", "Internal_Subprogram_Part")]
        self.procedures = {name_of(each.children[0].children[1]): each for each in inner if kind_of(each) in PROCEDURES}
        self.modules: dict[str, Scope] = parent.modules if parent else {}
        for statement in parts_of(node, "Specification_Part"):
            for each in statement.children if kind_of(statement) == "Implicit_Part" else [statement]:
                with located(line_of(each)):
                    self._specify(each)

    @property
    def is_module(self) -> bool:
        return kind_of(self.node) == "Module"

    def declare(self, name: Any, line: int) -> Declaration:
        return self.declarations.setdefault(name_of(name), Declaration(str(name), line))

    def owner_of(self, name: str) -> tuple[Scope, str] | None:
        """The scope that knows a name, and what it is called there."""
        if any(name in table for table in (self.declarations, self.values, self.procedures, self.kinds)):
            return self, name
        return self.imports.get(name) or (self.parent.owner_of(name) if self.parent else None)

    def _specify(self, node: Any) -> None:
        kind, line, parts = kind_of(node), line_of(node), node.children
        if kind == "Type_Declaration_Stmt":
            for entity in items_of(parts[2]):
                self._declare_entity(entity, parts[0], items_of(parts[1]), line)
        elif kind == "Implicit_Stmt" and isinstance(parts[0], str):
            self.implicit = dict.fromkeys("abcdefghijklmnopqrstuvwxyz")
        elif kind == "Implicit_Stmt":
            for rule in items_of(parts[0]):
                for first, last in (letters.children for letters in items_of(rule.children[1])):
                    for code in range(ord(first.lower()), ord((last or first).lower()) + 1):
                        self.implicit[chr(code)] = rule.children[0]
        elif kind == "Dimension_Stmt":
            for name, dimensions in parts[0]:
                self.declare(name, line).dimensions = dimensions
        elif kind == "Parameter_Stmt":
            for name, value in (definition.children for definition in items_of(parts[1])):
                self.declare(name, line).values = [value]
                self.declare(name, line).attributes.add("PARAMETER")
        elif kind == "Data_Stmt":
            for names, values in (group.children for group in parts):
                self._give_data(items_of(names), items_of(values), line)
        elif kind == "Use_Stmt":
            self._use(name_of(parts[2]), "ONLY" in parts[3], items_of(parts[4]))
        elif kind == "Stmt_Function_Stmt":
            self.statement_functions[name_of(parts[0])] = (items_of(parts[1]), parts[2])
        # Whatever else a module says is about its variables, which no kernel can use.
        elif kind == "Include_Stmt" or not (self.is_module or kind in (*_WITHOUT_EFFECT, "Derived_Type_Def")):
            raise refuse_statement(node)

    def _declare_entity(self, entity: Any, type: Any, attributes: list[Any], line: int) -> None:
        name, dimensions, length, initialization = entity.children
        declaration = self.declare(name, line)
        declaration.type, declaration.bytes, declaration.line = type, length, line
        for attribute in attributes:
            if kind_of(attribute) == "Dimension_Attr_Spec":
                declaration.dimensions = attribute.children[1]
            elif not str(attribute).upper().startswith(_HARMLESS_ATTRIBUTES):
                declaration.attributes.add(str(attribute).upper())
        declaration.dimensions = dimensions or declaration.dimensions
        if initialization is not None:
            declaration.values = [initialization.children[1]]

    def _give_data(self, names: list[Any], values: list[Any], line: int) -> None:
        if any(kind_of(name) != "Name" for name in names) or len(names) not in (1, len(values)):
            raise FortranError("a data statement must give whole variables, and each array in a list of its own")
        for position, name in enumerate(names):
            self.declare(name, line).values = values if len(names) == 1 else [values[position]]

    def _use(self, module_name: str, is_only: bool, listed: list[Any]) -> None:
        module = self.modules.get(module_name)
        kinds = _KINDS_OF_MODULES.get(module_name, {}) if module is None else {}
        if module is None and not kinds:
            raise FortranError(f"the module '{module_name}' must come earlier in this file")
        public = module.exports() if module else {}
        names = {} if is_only else {name: name for name in (*public, *kinds)}
        for item in listed:
            local, own = map(name_of, item.children[1:] if kind_of(item) == "Rename" else (item, item))
            names.pop(own, None)
            names[local] = own
        self.kinds.update({local: kinds[own] for local, own in names.items() if own in kinds})
        self.imports.update({local: public[own] for local, own in names.items() if own in public})

    def exports(self) -> dict[str, tuple[Scope, str]]:
        """What a module has, less what is private."""
        names = {**self.imports, **{name: (self, name) for name in (*self.declarations, *self.procedures, *self.kinds)}}
        access = {}
        for node in parts_of(self.node, "Specification_Part"):
            if kind_of(node) == "Access_Stmt":
                for name in items_of(node.children[1]) or [""]:
                    access[name_of(name)] = node.children[0]
            elif kind_of(node) == "Type_Declaration_Stmt":
                for word in set(map(str, items_of(node.children[1]))) & {"PUBLIC", "PRIVATE"}:
                    access.update({name_of(entity.children[0]): word for entity in items_of(node.children[2])})
        return {name: owner for name, owner in names.items() if access.get(name, access.get("")) != "PRIVATE"}


def file_scope(program: Any) -> Scope:
    """Its modules have their scopes too."""
    scope = Scope(program, None)
    for node in program.children:
        if kind_of(node) == "Module":
            scope.modules[name_of(node.children[0].children[1])] = Scope(node, scope)
    return scope
