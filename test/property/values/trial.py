"""Runs a case through polyc's Python package, and compares the outputs with the oracle's."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

import polyc

from .case import Case

ONLY_ON_GPUS = {"use_tensor_cores", "pipeline", "cluster_blocks"}


@dataclass
class Outcome:
    seed: int
    drawn: list[str] = field(default_factory=list)  # The names of transforms.
    accepted: list[str] = field(default_factory=list)  # Those in a schedule that every device which got it accepted.
    refusals: list[str] = field(default_factory=list)
    failure: str = ""  # Its kind.
    report: str = ""


class MismatchError(Exception):
    def __init__(self, kind: str, details: str) -> None:
        super().__init__(details)
        self.kind = kind


def load(case: Case, device: str) -> polyc.Function:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", polyc.KernelWarning)
        return polyc.load_text(case.text(), schedule="chosen" if case.calls else "none").on(device)


def accepted_part(case: Case, device: str, refusals: list[str]) -> tuple[Case, polyc.Function]:
    """Drops the call that a refusal names, or else the last, until the schedule is accepted."""
    while True:
        try:
            function = load(case, device)
            function.schedule_for(**case.arguments())
            return case, function
        except polyc.RefusedError as error:
            # Running out of analysis time is no verdict on kernels this small.
            if not case.calls or "too complex" in str(error):
                raise
            first_line = case.text().count("\n") - len(case.calls)
            place = re.match(r"[^\n]*?:(\d+):\d+: ", str(error))
            index = int(place[1]) - first_line if place else -1
            index = index if 0 <= index < len(case.calls) else len(case.calls) - 1
            refusals.append(f"{case.calls[index].transform}: {str(error).splitlines()[0].split('error: ')[-1]}")
            case = case.without_call(index)


def checked_types(case: Case, function: polyc.Function) -> dict[str, np.dtype[Any]]:
    """Calls the function and checks its outputs, and that it leaves its inputs alone."""
    arguments = case.arguments()
    returned = function(**arguments)
    results: dict[str, NDArray[Any]] = dict(
        zip(function.outputs, returned if isinstance(returned, tuple) else [returned])
    )
    outputs = case.kernel.having_role("output")
    for output in outputs:
        got, (values, types) = results[output.name], case.expected(output)
        if got.dtype not in types:
            raise MismatchError("wrong type", f"{output.name} is {got.dtype}, and should be {values.dtype}")
        if got.tolist() != values.tolist():
            raise MismatchError("wrong value", f"{output.name} is {got.tolist()}")
    written = {case.name_in_call(name) for output in outputs for name in (output.name, output.may_alias)}
    for name, value in case.arguments().items():
        if name not in written and not np.array_equal(value, arguments[name]):
            raise MismatchError("wrong value", f"the input {name} was changed to {arguments[name].tolist()}")
    return {name: result.dtype for name, result in results.items()}


def try_case(seed: int, drawn: Case, devices: Sequence[str]) -> Outcome:
    outcome = Outcome(seed, [call.transform for call in drawn.calls])
    case, device = Case(drawn.kernel, [], drawn.memory), "ref"
    try:
        unscheduled_types = checked_types(case, load(case, device))
        case = drawn
        for device in devices:
            if device == "cpu" and any(call.transform in ONLY_ON_GPUS for call in case.calls):
                continue
            case, function = accepted_part(case, device, outcome.refusals)
            outcome.accepted = [call.transform for call in case.calls]
            if (types := checked_types(case, function)) != unscheduled_types:
                raise MismatchError("wrong type", f"the outputs are {types}, and unscheduled {unscheduled_types}")
    except (MismatchError, polyc.RefusedError, polyc.InternalError) as error:
        other_kind = "false refusal" if isinstance(error, polyc.RefusedError) else "internal error"
        outcome.failure = error.kind if isinstance(error, MismatchError) else other_kind
        outcome.report = f"on {device}: {error}\n{case.reproducer()}"
    return outcome
