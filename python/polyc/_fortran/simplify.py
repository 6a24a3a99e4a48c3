"""Leaves as much as possible to index arithmetic, which polyc can reason about, and finds reductions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from . import tree
from .scopes import located
from .tree import INTEGERS, ONE, ZERO, Assign, Declare, Expr, FortranError, If, Loop, Procedure, Statement, Variable

_LARGEST_SUBSTITUTE = 60
_INDEX_OPERATIONS = ("constant", "read", "cast", "neg", "+", "-", "*", "/", "//", "%", "minimum", "maximum", "int_mod")


def operation_of(expr: Expr) -> str:
    return str(expr.value) if expr.op == "call" else expr.op


def parameters_of(procedure: Procedure) -> set[Variable]:
    """The integer arguments that never change."""
    integers = {each for each in procedure.arguments if each.type in INTEGERS and not each.shape}
    return integers - tree.written_in(procedure.body)


class _Substitution:
    """Puts the values of integer scalars where they are used, while those depend only on counters and parameters."""

    def __init__(self, procedure: Procedure) -> None:
        self._parameters = parameters_of(procedure)
        self._ranges: dict[Variable, tuple[Expr, Expr]] = {}
        self._natural: set[Expr] = set()
        """Known not to be negative, as a launch checks."""
        for extent in (each for argument in procedure.arguments for each in argument.shape if each):
            is_quotient = extent.op == "/" and extent.args[1].op == "constant" and extent.args[1].value > 0
            size = extent.args[0] if is_quotient else extent
            if size.op == "read" and size.value in self._parameters and size not in self._natural:
                self._natural.add(size)
                procedure.assumptions += [tree.compare(">=", size, ZERO)] * is_quotient

    def _is_index(self, expr: Expr) -> bool:
        return all(
            node.type in INTEGERS
            and operation_of(node) in _INDEX_OPERATIONS
            and (node.op != "read" or node.value in self._parameters or node.value.role == "counter")
            for node in tree.nodes_of(expr)
        )

    def _is_natural(self, expr: Expr) -> bool:
        terms = tree.terms_of(expr)
        for counter, (first, last) in reversed(self._ranges.items()):
            if factor := terms.pop(tree.read(counter), 0):
                least = (factor, first if factor > 0 else last)
                terms = tree.terms_of(tree.index_sum(least, *((count, term) for term, count in terms.items())))

        def is_natural(term: Expr) -> bool:
            operation = operation_of(term)
            if operation == "maximum":
                return any(map(self._is_natural, term.args))
            if operation in ("*", "//", "%", "minimum"):
                return all(map(self._is_natural, term.args))
            return term == ONE or term in self._natural or operation == "abs"

        return all(count > 0 and is_natural(term) for term, count in terms.items())

    def _divided(self, node: Expr) -> Expr:
        """Fortran rounds toward zero, and .knl rounds down."""
        a, b = node.args
        if self._is_natural(a) and self._is_natural(b):
            return tree.arithmetic("//" if node.op == "/" else "%", a, b)
        if node.op != "/":
            return node
        if not self._is_index(a) or b.op != "constant" or b.value <= 0 or len(list(tree.nodes_of(a))) > 12:
            return tree.call("int_div", node.type, a, b)
        rounded_up = tree.negative(tree.arithmetic("//", tree.index_sum((-1, a)), b))
        return tree.call(
            "maximum", node.type, tree.arithmetic("//", a, b), tree.call("minimum", node.type, rounded_up, ZERO)
        )

    def _expr(self, expr: Expr, known: dict[Variable, Expr]) -> Expr:
        def change(node: Expr) -> Expr:
            args, operation = node.args, operation_of(node)
            if node.op == "read":
                return known.get(node.value) or tree.read(node.value, [tree.index_sum((1, each)) for each in args])
            if node.op == "reduce":
                return replace(node, args=(args[0], *(tree.index_sum((1, each)) for each in args[1:3]), args[3]))
            if node.op == "cast":
                return tree.convert(args[0], node.type)
            if node.type not in INTEGERS:
                return node
            if node.op in ("+", "-", "*", "/", "//", "**") and all(arg.op == "constant" for arg in args):
                return tree.convert(tree.arithmetic(node.op, *args), node.type)
            if operation in ("/", "int_mod"):
                return self._divided(node)
            if operation == "maximum" and args[1].op == "constant" and self._is_natural(tree.minus(*args)):
                return args[0]
            return node

        return tree.rewrite(expr, change)

    def _index(self, expr: Expr, known: dict[Variable, Expr]) -> Expr:
        return tree.index_sum((1, self._expr(expr, known)))

    def run(self, block: list[Statement], known: dict[Variable, Expr]) -> list[Statement]:
        result = []
        for statement in block:
            with located(statement.line):
                if self._statement(statement, known):
                    result.append(statement)
        return result

    def _statement(self, statement: Statement, known: dict[Variable, Expr]) -> bool:
        """Changes it, and says whether it is still needed."""
        if isinstance(statement, Assign):
            variable, value = statement.target.value, self._expr(statement.value, known)
            statement.target = tree.read(variable, [self._index(each, known) for each in statement.target.args])
            statement.value = value
            known.pop(variable, None)
            if not variable.shape and self._is_index(value) and len(list(tree.nodes_of(value))) <= _LARGEST_SUBSTITUTE:
                known[variable] = value
            return True
        if isinstance(statement, Declare):
            array = statement.variable
            array.shape = tuple(extent and self._index(extent, known) for extent in array.shape)
            sizes = tree.variables_in(*filter(None, array.shape))
            if not self._parameters.issuperset(sizes) or (None in array.shape and array.role != "argument"):
                raise FortranError(f"the shape of '{array.name}' must follow from integer arguments that do not change")
            return False
        if isinstance(statement, tree.RequireEqual):
            if self._index(tree.minus(statement.left, statement.right), known) != ZERO:
                raise FortranError(statement.message)
            return False
        if isinstance(statement, If):
            statement.condition = self._expr(statement.condition, known)
            statement.then = self.run(statement.then, dict(known))
            statement.otherwise = self.run(statement.otherwise, dict(known))
        elif isinstance(statement, Loop):
            statement.first, statement.last = self._index(statement.first, known), self._index(statement.last, known)
        for variable in tree.written_in([statement]):
            known.pop(variable, None)
        if isinstance(statement, Loop):
            self._ranges[statement.counter] = statement.first, statement.last
            statement.body = self.run(statement.body, dict(known))
            del self._ranges[statement.counter]
        return True


def _without_unread(block: list[Statement], unread: set[Variable]) -> list[Statement]:
    result: list[Statement] = []
    for statement in block:
        if isinstance(statement, Loop):
            statement.body = _without_unread(statement.body, unread)
        elif isinstance(statement, If):
            statement.then = _without_unread(statement.then, unread)
            statement.otherwise = _without_unread(statement.otherwise, unread)
        if tree.written_in([statement]) - unread:
            result.append(statement)
    return result


def _as_reduction(statement: Statement) -> Statement:
    """A loop of nothing but `s = s + x`, or the like, where x does not read the array that `s` is in."""
    if isinstance(statement, If):
        statement.then, statement.otherwise = (
            [*map(_as_reduction, arm)] for arm in (statement.then, statement.otherwise)
        )
    if not isinstance(statement, Loop):
        return statement
    statement.body = [*map(_as_reduction, statement.body)]
    update = statement.body[0]
    if len(statement.body) > 1 or not isinstance(update, Assign):
        return statement
    target, value = update.target, update.value
    name = {"+": "sum", "-": "sum", "*": "product", "minimum": "min", "maximum": "max"}.get(operation_of(value))
    if name is None or target not in value.args[: 1 if value.op == "-" else 2]:
        return statement
    term = value.args[1 - value.args.index(target)]
    subscripts = tree.variables_in(*target.args)
    if statement.counter in subscripts or target.value in (*subscripts, *tree.variables_in(term)):
        return statement
    whole = Expr("reduce", value.type, (tree.read(statement.counter), statement.first, statement.last, term), name)
    return Assign(update.line, target, replace(value, args=(target, whole)))


def _anchor_scalars(procedure: Procedure) -> None:
    """An instruction outside all loops would join the loop of a scalar that it reads, if that is set nowhere else."""

    def outside_loops(block: list[Statement]) -> Iterator[Statement]:
        for statement in block:
            yield statement
            if isinstance(statement, If):
                yield from outside_loops(statement.then + statement.otherwise)

    statements = list(outside_loops(procedure.body))
    anchored = {each.target.value for each in statements if isinstance(each, Assign)}
    for variable in dict.fromkeys(variable for each in statements for variable in tree.read_by(each)):
        if variable.role == "local" and not variable.shape and variable not in anchored:
            procedure.body.insert(0, Assign(variable.line, tree.read(variable), tree.constant(0, variable.type)))


def _assume_fixed_subscripts(procedure: Procedure) -> None:
    """An argument that picks a row, and is no size, must pick one that exists. `polyc import` asks isl for that."""
    shapes = [extent for argument in procedure.arguments for extent in argument.shape if extent]
    statements = list(tree.walk(procedure.body))
    sizes = [
        *tree.variables_in(*shapes),
        *(v for each in statements if not isinstance(each, Assign) for v in tree.read_by(each)),
    ]
    pickers = {tree.read(each) for each in parameters_of(procedure).difference(sizes)}
    exprs = [expr for each in statements if isinstance(each, Assign) for expr in (each.target, each.value)]
    nodes = [node for expr in exprs for node in tree.nodes_of(expr)]
    pickers -= {part for node in nodes if node.op == "select" for part in tree.nodes_of(node.args[0])}
    for cell in (node for node in nodes if node.op == "read"):
        for index, extent in zip(cell.args, cell.value.shape):
            terms = set(tree.terms_of(index)) - {ONE}
            if (
                extent
                and terms
                and terms <= pickers
                and all(term.op in ("read", "constant") for term in tree.terms_of(extent))
            ):
                ends = tree.compare(">=", index, ZERO), tree.compare(">=", tree.minus(extent, ONE), index)
                procedure.assumptions += [each for each in ends if each not in procedure.assumptions]


def simplify(procedure: Procedure, is_for_loopy: bool) -> None:
    """Loopy's scripts name the loops as they are written, and take a scalar that nothing sets for an argument."""
    written = tree.written_in(procedure.body)
    for statement in tree.walk(procedure.body):
        shapes = filter(None, statement.variable.shape) if isinstance(statement, Declare) else ()
        for variable in (*tree.read_by(statement), *tree.variables_in(*shapes)):
            if variable.role == "local" and variable not in written:
                if not is_for_loopy or variable.shape:
                    raise FortranError(
                        f"'{variable.name}' is read, but is neither an argument nor ever set", statement.line
                    )
                variable.role = "argument"
                procedure.arguments.append(variable)
    procedure.body = _Substitution(procedure).run(procedure.body, {})
    if is_for_loopy:
        _assume_fixed_subscripts(procedure)
    while True:
        read = {variable for statement in tree.walk(procedure.body) for variable in tree.read_by(statement)}
        unread = {each for each in tree.written_in(procedure.body) - read if each.role != "argument"}
        unread = {each for each in unread if each.type in INTEGERS or not is_for_loopy}
        procedure.body = _without_unread(procedure.body, unread)
        if not unread:
            break
    if not is_for_loopy:
        procedure.body = [*map(_as_reduction, procedure.body)]
    _anchor_scalars(procedure)
