"""Prints a description as .knl text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from .description import Assign, Expr, For, If, Kernel, KernelCall, Statement, Variable, statements

PREFIXES = {"negative": "-", "~": "~", "not": "not "}


def listed(exprs: Iterable[Expr]) -> str:
    return ", ".join(map(text_of, exprs))


def operand(expr: Expr) -> str:
    text = text_of(expr)
    is_loose = expr.op in ("select", "and", "or", *PREFIXES) or not expr.op.isalnum() or text.startswith("-")
    return f"({text})" if is_loose else text


def text_of(expr: Expr) -> str:
    op, args = expr.op, expr.args
    if op == "literal":
        return repr(expr.value)
    if op == "name":
        return expr.name
    if op == "cell":
        return f"{expr.name}[{listed(args)}]"
    if op == "select":
        return f"{operand(args[1])} if {operand(args[0])} else {operand(args[2])}"
    if op in PREFIXES:
        return PREFIXES[op] + operand(args[0])
    if op.isalnum() and op not in ("and", "or"):
        return f"{expr.name or op}({listed(args)})"
    return f" {op} ".join(map(operand, args))


def declaration(variable: Variable) -> Iterator[str]:
    if variable.is_size:
        yield f"assume {variable.name} >= 0"  # This makes it a size even where no loop or shape has it.
    if variable.type is None or not (variable.is_typed or variable.shape):
        return
    keyword = "temp" if variable.role == "temporary" else "arg"
    type_ = variable.type if variable.is_typed else variable.name.upper()
    shape = f"[{listed(variable.shape)}]" if variable.shape else ""
    alias = f" may_alias {variable.may_alias}" if variable.may_alias else ""
    yield f"{keyword} {variable.name} : {type_}{shape}{alias}"


def assignment(kernel: Kernel, assign: Assign) -> str:
    target = kernel.variables[assign.target.name]
    declares = "<> " if target.role == "temporary" and target.type is None else ""
    options = [f"id={assign.id}"]
    if assign.after:
        options.append(f"dep={':'.join(assign.after)}")
    if assign.is_atomic:
        options.append("atomic")
    return f"{declares}{text_of(assign.target)} = {text_of(assign.value)} {{{', '.join(options)}}}"


def kernel_call(call: KernelCall) -> str:
    def whole(array: str) -> str:
        return f"[{call.iname}]: {array}[{call.iname}]"

    arguments = [f"{name}={whole(array)}" for name, array in call.arrays.items()]
    arguments += [f"{name}={text_of(value)}" for name, value in call.scalars.items()]
    return f"{whole(call.target)} = {call.callee.name}({', '.join(arguments)})"


def block(kernel: Kernel, body: Sequence[Statement]) -> Iterator[str]:
    for statement in body:
        if isinstance(statement, Assign):
            lines = [assignment(kernel, statement)]
        elif isinstance(statement, For):
            lines = [f"for {statement.iname}", *block(kernel, statement.body), "end"]
        elif isinstance(statement, If):
            otherwise = ["else", *block(kernel, statement.otherwise)] if statement.otherwise else []
            lines = [f"if {text_of(statement.condition)}", *block(kernel, statement.body), *otherwise, "end"]
        else:
            lines = [kernel_call(statement)]
        yield from (f"    {line}" for line in lines)


def kernel_text(kernel: Kernel) -> str:
    """The kernel, and after it those that it calls."""
    head = [
        f"domain {{ [{iname}] : {text_of(range_.first)} <= {iname} < {text_of(range_.end)} }}"
        for iname, range_ in kernel.ranges.items()
    ]
    head += [line for variable in kernel.variables.values() for line in declaration(variable)]
    head += [f"{name}({', '.join(rule.parameters)}) := {text_of(rule.body)}" for name, rule in kernel.rules.items()]
    lines = [f"kernel {kernel.name}", *(f"    {line}" for line in head), *block(kernel, kernel.body), "end\n"]
    callees = [call.callee for call in statements(kernel.body) if isinstance(call, KernelCall)]
    return "\n".join([*lines, *map(kernel_text, callees)])
