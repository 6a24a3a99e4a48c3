"""Makes a failing case smaller, for as long as it fails in the same way."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .case import Case
from .description import Assign, Expr, For, If, Kernel, Statement
from .oracle import Oracle
from .random_kernel import drop_unused
from .scalars import UnspecifiedError
from .trial import Outcome, try_case


def smaller_expressions(expr: Expr) -> Iterator[Expr]:
    if expr.op == "cell":
        return
    if expr.op != "reduce":
        yield from expr.args
    for place, arg in enumerate(expr.args):
        for smaller in smaller_expressions(arg):
            yield replace(expr, args=(*expr.args[:place], smaller, *expr.args[place + 1 :]))


def replacements(statement: Statement) -> Iterator[Sequence[Statement]]:
    yield []
    if isinstance(statement, If):
        yield statement.body
        yield statement.otherwise
        yield from ([replace(statement, condition=smaller)] for smaller in smaller_expressions(statement.condition))
    if isinstance(statement, (For, If)):
        yield from ([replace(statement, body=smaller)] for smaller in smaller_bodies(statement.body))
    if isinstance(statement, Assign):
        yield from ([replace(statement, value=smaller)] for smaller in smaller_expressions(statement.value))


def smaller_bodies(body: Sequence[Statement]) -> Iterator[list[Statement]]:
    for place, statement in enumerate(body):
        for others in replacements(statement):
            if smaller := [*body[:place], *others, *body[place + 1 :]]:
                yield smaller


def smaller_kernels(kernel: Kernel) -> Iterator[Kernel]:
    yield from (replace(kernel, body=body) for body in smaller_bodies(kernel.body))
    for name, rule in kernel.rules.items():
        for body in smaller_expressions(rule.body):
            yield replace(kernel, rules={**kernel.rules, name: replace(rule, body=body)})


def smaller_cases(case: Case) -> Iterator[Case]:
    yield from map(case.without_call, range(len(case.calls)))
    for kernel in smaller_kernels(case.kernel):
        drop_unused(kernel)
        # The oracle raises KeyError where a variable has lost its writer.
        with contextlib.suppress(UnspecifiedError, KeyError):
            smaller = Case(kernel, case.calls, Oracle(kernel).run(kernel.body))
            smaller.reproducer()
            yield smaller


def shrunk(case: Case, outcome: Outcome, devices: Sequence[str]) -> Outcome:
    if outcome.failure == "false refusal":  # A smaller kernel may deserve its refusal.
        return outcome
    for smaller in smaller_cases(case):
        attempt = try_case(outcome.seed, smaller, devices)
        if attempt.failure == outcome.failure:
            return shrunk(smaller, replace(outcome, report=attempt.report), devices)
    return outcome
