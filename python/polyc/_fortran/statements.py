"""Fortran's statements and procedures as a tree."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Callable

from . import tree
from .expressions import Expressions, split_arguments
from .intrinsics import require_conforming
from .scopes import Scope, Value, located, refuse_statement, scalar
from .source import items_of, kind_of, line_of, name_of, parts_of
from .tree import ONE, ZERO, Assign, Declare, Expr, FortranError, If, Leave, Loop, Procedure, Statement, Variable, plus

_MOST_CALLS = 1000


@dataclass
class _Do:
    """A do loop in any of its spellings."""

    head: Any
    body: list[Any]

    @property
    def label(self) -> int | None:
        return int(str(self.head.children[1])) if kind_of(self.head) == "Label_Do_Stmt" else None


def _flat(nodes: list[Any]) -> Iterator[Any]:
    for node in nodes:
        if kind_of(node).endswith(("Do_Construct", "Do_Block", "Do_Body")):
            yield from _flat(node.children)
        else:
            yield node


def _label_of(node: Any) -> int | None:
    label: int | None = getattr(getattr(node, "item", None), "label", None)
    return label


def _with_nested_loops(nodes: list[Any]) -> list[Any]:
    """fparser does not nest loops that end at one label."""
    outermost: list[Any] = []
    loops: list[_Do] = []
    for node in _flat(nodes):
        is_head = kind_of(node) in ("Label_Do_Stmt", "Nonlabel_Do_Stmt")
        body = loops[-1].body if loops else outermost
        body.append(_Do(node, []) if is_head else node)
        if is_head:
            loops.append(body[-1])
        elif kind_of(node) == "End_Do_Stmt" and loops and loops[-1].label is None:
            loops.pop()
        while loops and loops[-1].label is not None and loops[-1].label == _label_of(node):
            loops.pop()
    if loops:
        raise FortranError("this loop does not end in the block where it starts", line_of(loops[-1].head))
    return outermost


def _without_leaves(block: list[Statement], rest: list[Statement]) -> list[Statement]:
    """The block and then `rest`, with what follows a condition that leaves moved into its other arm."""
    for position, statement in enumerate(block):
        if isinstance(statement, Leave):
            return block[:position]
        leave = next((each for each in tree.walk([statement]) if isinstance(each, Leave)), None)
        if leave is None or not isinstance(statement, If):
            continue
        after = _without_leaves(block[position + 1 :], rest)
        if after and _ways_through([statement]) > 1:
            raise FortranError("a kernel can leave early only from an arm of the outermost condition", leave.line)
        arms = _without_leaves(statement.then, after), _without_leaves(statement.otherwise, after)
        return [*block[:position], If(statement.line, statement.condition, *arms)]
    return block + rest


def _ways_through(block: list[Statement]) -> int:
    """How many copies of what follows `_without_leaves` would make."""
    for position, statement in enumerate(block):
        if isinstance(statement, Leave):
            return 0
        if isinstance(statement, If) and any(isinstance(each, Leave) for each in tree.walk([statement])):
            ways = _ways_through(statement.then) + _ways_through(statement.otherwise)
            return ways * _ways_through(block[position + 1 :])
    return 1


class Translator(Expressions):
    def __init__(self, owner: Scope, node: Any, is_for_loopy: bool) -> None:
        head = node.children[0]
        super().__init__(owner, Procedure(str(head.children[1]), line_of(head)), is_for_loopy)
        self._has_begun = False
        """Whether the procedure at hand has had an executable statement."""
        self._call_count = 0
        self._active = [node]
        self._loops: list[_Do] = []
        with located(self.line):
            self._outermost = scope = self._scope_of(owner, node)
            names = [*self._dummies_of(node), *self._result_of(node)]
            self.procedure.arguments = [Variable(str(name), "", "local", self.line) for name in names]
            self._run(scope, names)

    def _is_outermost(self) -> bool:
        return self.scope is self._outermost

    @staticmethod
    def _dummies_of(node: Any) -> list[Any]:
        dummies = items_of(node.children[0].children[2])
        if any(kind_of(dummy) != "Name" for dummy in dummies):
            raise FortranError("a kernel has no alternate returns")
        if len(set(map(name_of, dummies))) < len(dummies):
            raise FortranError("an argument is listed twice")
        return dummies

    @staticmethod
    def _result_of(node: Any) -> list[Any]:
        _, name, _, suffix = node.children[0].children
        if kind_of(node) != "Function_Subprogram":
            return []
        return [suffix.children[0] if kind_of(suffix) == "Suffix" and suffix.children[0] else name]

    def _scope_of(self, owner: Scope, node: Any) -> Scope:
        scope, head = Scope(node, owner), node.children[0]
        for name in (*self._dummies_of(node), *self._result_of(node)):
            scope.declare(name, line_of(head))
        for prefix in head.children[0].children if head.children[0] else ():
            if kind_of(prefix).endswith("Type_Spec"):
                scope.declare(self._result_of(node)[0], line_of(head)).type = prefix
        return scope

    def _run(self, scope: Scope, interface: list[Any]) -> None:
        """Evaluates the declarations, as at the entry of a procedure, and then translates its statements."""
        body: list[Statement] = []
        loops, self._loops = self._loops, []
        with self.inside(scope, body):
            arrays = [each.name for each in scope.declarations.values() if each.dimensions is not None]
            for name in (*interface, *arrays):
                self.named(name)
            self._has_begun = False
            self._statements(parts_of(scope.node, "Execution_Part"))
        self._loops, self._has_begun = loops, True
        self.block += _without_leaves(body, [])

    def inline(self, owner: Scope, node: Any, arguments: Any) -> Value | None:
        name = node.children[0].children[1]
        if any(node is each for each in self._active):
            raise FortranError(f"'{name}' calls itself, which a kernel cannot")
        self._call_count += 1
        if self._call_count > _MOST_CALLS:
            raise FortranError(f"a kernel takes in the bodies of at most {_MOST_CALLS} calls")
        scope, dummies = self._scope_of(owner, node), self._dummies_of(node)
        positional, named = split_arguments(arguments)
        given = {**dict(zip(map(name_of, dummies), positional)), **named}
        if len(positional) + len(named) != len(dummies) or set(given) != set(map(name_of, dummies)):
            raise FortranError(f"'{name}' takes the arguments ({', '.join(map(str, dummies))})")
        scope.actuals = {dummy: self._actual(dummy, each) for dummy, each in given.items()}
        self._active.append(node)
        self._run(scope, [*dummies, *self._result_of(node)])
        self._active.pop()
        with self.inside(scope):
            results = [self.named(result) for result in self._result_of(node)]
        return replace(results[0], lows=(), why_fixed="it is a function's result") if results else None

    def _actual(self, dummy: str, node: Any) -> Value:
        """A variable is passed by reference, and the subscripts that pick it are evaluated now."""
        value = self.value(node)
        if value.extents:
            is_expression = value.why_fixed == Value.why_fixed
            return self._copy(value, dummy) if is_expression else value
        expr = value.at(())
        if value.why_fixed:
            return scalar(self.held(expr, dummy), value.why_fixed)
        return scalar(tree.read(expr.value, [self.held(index, f"{dummy}_index") for index in expr.args]), "")

    def _block(self, nodes: list[Any]) -> list[Statement]:
        block: list[Statement] = []
        with self.inside(self.scope, block):
            self._statements(nodes)
        return block

    def _statements(self, nodes: list[Any]) -> None:
        for node in _with_nested_loops(nodes):
            self.line = line_of(node.head if isinstance(node, _Do) else node) or self.line
            with located(self.line):
                self._statement(node)

    def _statement(self, node: Any) -> None:
        self._has_begun = self._has_begun or kind_of(node) != "Assignment_Stmt"
        if isinstance(node, _Do):
            return self._do(node)
        kind, parts = kind_of(node), node.children
        if kind == "Assignment_Stmt":
            self._assignment(parts[0], parts[2])
        elif kind == "If_Stmt":
            self._conditions([(self.line, functools.partial(self.expr, parts[0]), [parts[1]])])
        elif kind in ("If_Construct", "Case_Construct"):
            self._construct(parts)
        elif kind == "Call_Stmt":
            found = self.find_procedure(name_of(parts[0]))
            if found is None or kind_of(found[1]) != "Subroutine_Subprogram":
                raise FortranError(f"'{parts[0]}' is not a subroutine of this file")
            self.inline(*found, parts[1])
        elif kind == "Block_Construct":
            with self.inside(Scope(node, self.scope)):
                for name in list(self.scope.declarations):
                    self.named(name)
                self._statements([each for each in parts[1:-1] if kind_of(each) != "Specification_Part"])
        elif kind in ("Return_Stmt", "Cycle_Stmt", "Goto_Stmt", "Exit_Stmt"):
            self._jump(kind, parts[-1])
        elif kind not in ("Continue_Stmt", "End_Do_Stmt", "Format_Stmt"):
            raise refuse_statement(node)

    def _jump(self, kind: str, target: Any) -> None:
        loop = self._loops[-1] if self._loops else None
        if kind == "Return_Stmt" and loop is None:
            is_plain = target is None
        elif kind == "Cycle_Stmt" and loop is not None:
            is_plain = target is None or name_of(target) == name_of(loop.head.item.name)
        elif kind == "Goto_Stmt" and loop is not None:
            last = loop.body[-1]
            is_plain = kind_of(last) in ("Continue_Stmt", "End_Do_Stmt") and _label_of(last) == int(str(target))
        else:
            is_plain = False
        if not is_plain:
            raise FortranError("a kernel cannot jump, but to the end of the innermost loop's body or of the procedure")
        self.block.append(Leave(self.line))

    def _construct(self, parts: list[Any]) -> None:
        arms: list[tuple[int, Callable[[], Expr] | None, list[Any]]] = []
        is_case = kind_of(parts[0]) == "Select_Case_Stmt"
        selector = self.held(self.expr(parts[0].children[0]), "case") if is_case else ZERO
        for node in parts[is_case:-1]:
            kind = kind_of(node)
            if kind in ("If_Then_Stmt", "Else_If_Stmt"):
                arms.append((line_of(node), functools.partial(self.expr, node.children[0]), []))
            elif kind == "Case_Stmt" and node.children[0].children[0] is not None:
                cases = items_of(node.children[0].children[0])
                arms.append((line_of(node), functools.partial(self._matches, selector, cases), []))
            elif kind in ("Case_Stmt", "Else_Stmt"):
                arms.append((line_of(node), None, []))
            else:
                arms[-1][2].append(node)
        self._conditions(sorted(arms, key=lambda arm: arm[1] is None))

    def _matches(self, selector: Expr, cases: list[Any]) -> Expr:
        def test(case: Any) -> Expr:
            if kind_of(case) != "Case_Value_Range":
                return (tree.logical if selector.type == "bool" else tree.compare)("==", selector, self.expr(case))
            ends = [tree.compare(op, selector, self.expr(end)) for op, end in zip((">=", "<="), case.children) if end]
            return functools.reduce(functools.partial(tree.logical, "and"), ends)

        return functools.reduce(functools.partial(tree.logical, "or"), map(test, cases))

    def _conditions(self, arms: list[Any]) -> None:
        """Each arm is a line, what makes its condition if it has one, and its statements."""
        with self.inside(self.scope):
            for line, make_condition, body in arms:
                self.line = line or self.line
                if make_condition is None:
                    return self._statements(body)
                with located(self.line):
                    condition = tree.as_condition(make_condition())
                test = If(self.line, condition, self._block(body), [])
                self.block.append(test)
                self.block = test.otherwise

    def _do(self, loop: _Do) -> None:
        control = loop.head.children[-1]
        if control is None or control.children[0] is not None:
            raise FortranError("a kernel has only loops whose length is known when they start")
        self._loops.append(loop)
        if control.children[1] is not None:
            name, bounds = control.children[1]
            self._counted(name, bounds, lambda: self._statements(loop.body))
        else:
            ranges, mask = control.children[3].children
            self._concurrently(items_of(ranges), mask, loop.body)
        self._loops.pop()

    def _concurrently(self, ranges: list[Any], mask: Any, body: list[Any]) -> None:
        if not ranges:
            return self._conditions([(self.line, mask and functools.partial(self.expr, mask), body)])
        name, *bounds = ranges[-1].children
        self._counted(
            name, [each for each in bounds if each], lambda: self._concurrently(ranges[:-1], mask, body), False
        )

    def _counted(self, name: Any, bounds: list[Any], fill: Callable[[], None], keeps_counter: bool = True) -> None:
        variable, line = self._assignable(name), self.line
        if variable.type not in tree.INTEGERS or variable.extents:
            raise FortranError("the counter of a loop must be an integer")
        first, last, step = [
            self.held(self.integer(bound), f"{name}_{part}") for bound, part in zip(bounds, ("first", "last", "step"))
        ] + [ONE] * (3 - len(bounds))
        counter = Variable(str(name), "i32", "counter", line)
        steps = tree.last_step(first, last, step)
        if step.value == 1 and not self.is_for_loopy:
            loop, value = Loop(line, counter, first, last, []), tree.read(counter)
        else:
            control = ", ".join(str(each).replace(" ", "") for each in bounds)
            comment = f"counts the iterations of 'do {name} = {control}' from 0"
            loop = Loop(line, counter, ZERO, steps, [], comment)
            value = plus(first, tree.arithmetic("*", step, tree.read(counter)))
        # Other names may stand for the same variable, so it is its Value that changes.
        saved = variable.at, variable.why_fixed
        variable.at, variable.why_fixed = lambda _: tree.convert(value, variable.type), "it is the counter of a loop"
        with self.inside(self.scope, loop.body):
            fill()
        variable.at, variable.why_fixed = saved
        loop.body = _without_leaves(loop.body, [])
        self.block.append(loop)
        if keeps_counter:
            count = tree.call("maximum", steps.type, plus(steps, ONE), ZERO)
            after = plus(first, tree.arithmetic("*", step, count))
            self.block.append(Assign(line, variable.at(()), tree.convert(after, variable.type)))

    def _assignable(self, node: Any) -> Value:
        value = self.value(node)
        if value.why_fixed:
            raise FortranError(f"a kernel cannot assign to '{node}': {value.why_fixed}")
        return value

    def _assignment(self, left: Any, right: Any) -> None:
        if kind_of(left) == "Part_Ref" and not self.is_array(left.children[0]):
            dummies = items_of(left.children[1])
            # fparser takes a statement function for the first of the assignments.
            if self._has_begun or any(kind_of(dummy) != "Name" for dummy in dummies):
                raise FortranError(f"'{left.children[0]}' is not an array")
            self.scope.statement_functions[name_of(left.children[0])] = (dummies, right)
            return
        self._has_begun = True
        target, value = self._assignable(left), self.value(right)
        if value.extents and not target.extents:
            raise FortranError(f"'{left}' is a scalar, but is assigned an array")
        if target.extents:
            require_conforming(target, *([value] if value.extents else []))
            value = self._safe_to_store(target, value)
        self._store(target, value)

    def _safe_to_store(self, target: Value, value: Value) -> Value:
        """Fortran evaluates all of an array before it stores any of it."""
        subscripts = [tree.read(Variable("k", "i32", "counter")) for _ in target.extents]
        cell = target.at(subscripts)
        expr = value.at(subscripts if value.extents else ())

        def is_apart(other: Expr) -> bool:
            """By a constant, on an axis along which the assignment does not move."""
            fixed = [pair for pair in zip(cell.args, other.args) if not set(tree.nodes_of(pair[0])) & set(subscripts)]
            return any(list(tree.terms_of(tree.minus(*pair))) == [ONE] for pair in fixed)

        reads = [node for node in tree.nodes_of(expr) if node.op == "read" and node.value is cell.value]
        if all(other == cell or is_apart(other) for other in reads):
            return value
        if not value.extents:
            return scalar(self.held(expr, "value"))
        copy = Variable(f"{cell.value.name}_new", value.type, "local", self.line, cell.value.shape)
        self.block.append(Declare(self.line, copy))
        saved = replace(target, type=value.type, at=lambda positions: tree.read(copy, target.at(positions).args))
        self._store(saved, value)
        return saved

    def _copy(self, value: Value, name: str) -> Value:
        copy = Variable(name, value.type, "local", self.line, value.extents)
        self.block.append(Declare(self.line, copy))
        saved = replace(value, at=lambda subscripts: tree.read(copy, subscripts))
        self._store(saved, value)
        return saved

    def _store(self, target: Value, value: Value) -> None:
        counters = [Variable("ijk"[axis % 3], "i32", "counter", self.line) for axis in range(len(target.extents))]
        subscripts = [tree.read(counter) for counter in counters]
        stored = tree.convert(value.at(subscripts if value.extents else ()), target.type)
        statement: Statement = Assign(self.line, target.at(subscripts), stored)
        for counter, extent in zip(counters, target.extents):
            statement = Loop(self.line, counter, ZERO, tree.minus(extent or ZERO, ONE), [statement])
        self.block.append(statement)


def procedures_of(file: Scope) -> list[tuple[Scope, Any]]:
    """All but those inside others, each with the scope that it is in."""
    found = [(scope, node) for scope in (file, *file.modules.values()) for node in scope.procedures.values()]
    return sorted(found, key=lambda entry: line_of(entry[1]))
