"""Calls the library's table of transforms, the one that a .knl schedule calls. Arguments cross as data."""

from __future__ import annotations

import ast
import inspect
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Callable

from . import _native
from ._errors import refusal
from ._function import Function, Kernel
from ._library import Handle, c_text
from ._literals import Literals


def apply_transform(name: str, kernel: object, positional: Iterable[Any], named: Mapping[str, Any]) -> Kernel:
    if not isinstance(kernel, Kernel):
        advice = "; a loaded function has one in `.kernel`" if isinstance(kernel, Function) else ""
        raise refusal(f"the first argument of {name} is a Kernel, not {type(kernel).__name__}{advice}")
    literals = Literals()
    for value in positional:
        literals.add(name, value)
    for keyword, value in named.items():
        literals.add_keyword(name, keyword, value)
    before = kernel._handle
    handle = Handle(_native.transform(before.native, c_text(name), literals.items()), before.recipe)
    return Kernel(handle.warned(_native.warnings(before.native), frames=2), kernel._device)


def _compose(create: Any, kernels: Iterable[Kernel], *rest: Any) -> Kernel:
    parts = list(kernels) if isinstance(kernels, Iterable) else []
    if not parts or not all(isinstance(part, Kernel) for part in parts):
        raise refusal("expected a list of Kernels; a loaded function has one in `.kernel`")
    composed = create(tuple(part._handle.native for part in parts), *rest)
    return Kernel(Handle(composed, tuple(part._handle.recipe for part in parts)), parts[0]._device)


def merge(translation_units: Iterable[Kernel]) -> Kernel:
    """The kernel among these that calls the others, with their instructions in place of the calls."""
    return _compose(_native.merge, translation_units)


def fuse_kernels(
    kernels: Iterable[Kernel],
    suffixes: Sequence[str] | None = None,
    data_flow: Sequence[tuple[str, int, int]] | None = None,
) -> Kernel:
    """Computes what the kernels do one after another, with one loop for the inames of one name.

    `suffixes` end the names of each kernel's temporaries, rules and ids. `data_flow` lists (variable, index of the
    kernel that writes it, index of one that reads it), and is needed only where that goes against the list's order.
    """
    literals = Literals()
    for value in (suffixes, data_flow):
        literals.add("fuse_kernels", value)
    return _compose(_native.fuse_kernels, kernels, literals.items())


def gradient(kernel: Function) -> Kernel:
    """A kernel that reads `y_grad` for each float output `y`, and writes `x_grad` for each float input array `x`.

    It takes the inputs and outputs that it needs under their own names. An array `x` that is updated in place is passed
    as it was before the call, and `x_grad` is read and then overwritten. The result has no schedule.
    """
    if not isinstance(kernel, Function):
        raise refusal(f"gradient takes a Kernel or a loaded function, not {type(kernel).__name__}")
    return kernel._gradient()


_PARAMETER = re.compile(r"(?:unused )?(\w+|\*+)(?:: \w+)?(?: = (\(.*?\)|[^,)]+))?[,)]")


def _signature(declared: str) -> inspect.Signature:
    """For `help`, from a signature as polyc_describe_transforms gives it."""
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter("kernel", inspect.Parameter.POSITIONAL_ONLY)]
    for name, default in _PARAMETER.findall(declared):
        if name == "*":
            kind = inspect.Parameter.KEYWORD_ONLY
        elif name == "**":
            parameters.append(inspect.Parameter("values", inspect.Parameter.VAR_KEYWORD))
        else:
            value = ast.literal_eval(default) if default else inspect.Parameter.empty
            parameters.append(inspect.Parameter(name, kind, default=value))
    return inspect.Signature(parameters)


def _function_for(declaration: dict[str, str]) -> Callable[..., Kernel]:
    name = declaration["signature"].partition("(")[0]

    def transform(kernel: Kernel, /, *positional: Any, **named: Any) -> Kernel:
        return apply_transform(name, kernel, positional, named)

    transform.__name__ = transform.__qualname__ = name
    transform.__module__ = "polyc.transforms"
    transform.__doc__ = f"{declaration['help']}\n\nReturns a new kernel. docs/transforms.md has the details."
    vars(transform)["__signature__"] = _signature(declaration["signature"])
    return transform


def declarations() -> list[dict[str, str]]:
    return list(json.loads(_native.describe_transforms())["transforms"])


def all_transforms() -> dict[str, Callable[..., Kernel]]:
    return {function.__name__: function for function in map(_function_for, declarations())}
