"""Loopy's targets and options. A target only says whether `generate_code_v2` gives C or CUDA."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from .._errors import KernelWarning, refusal
from .data import Record
from .symbolic import to_names


class TargetBase(Record):
    """Arguments that Loopy's targets take, such as a device, say nothing to polyc."""

    language = "cuda"

    def __init__(self, *positional: Any, **named: Any) -> None:
        pass


class CFamilyTarget(TargetBase):
    """Any of the targets below."""


class CudaTarget(CFamilyTarget):
    """Gives CUDA."""


class OpenCLTarget(CFamilyTarget):
    """Gives CUDA too, since polyc writes no OpenCL."""


class PyOpenCLTarget(OpenCLTarget):
    """The default."""


class CTarget(CFamilyTarget):
    """Gives C."""

    language = "c"


class ExecutableCTarget(CTarget):
    """The same, since a kernel of any target can be called."""


CWithGNULibcTarget, ExecutableCWithGNULibcTarget = CTarget, ExecutableCTarget


class Options(Record):
    """`return_dict` and `write_code` work as in Loopy. The others have no effect, and warn if that could be missed."""

    _HINTS = frozenset(
        {"annotate_inames", "allow_terminal_colors", "build_options", "cl_exec_manage_array_events", "no_numpy"}
        | {"write_wrapper", "allow_fp_reordering", "check_dep_resolution", "skip_arg_checks"}
    )
    _MISSING = frozenset(
        {"trace_assignments", "trace_assignment_values", "edit_code", "insert_gbarriers", "disable_global_barriers"}
    )
    _CHECKS = frozenset({"enforce_variable_access_ordered", "enforce_array_accesses_within_bounds"})

    def __init__(self, return_dict: bool = False, write_code: bool = False, **others: Any) -> None:
        self.return_dict = return_dict
        self.write_code = write_code
        for name, value in others.items():
            if name not in self._HINTS | self._MISSING | self._CHECKS:
                raise refusal(f"there is no option '{name}'")
            if (name in self._MISSING and value) or (name in self._CHECKS and value in (False, "no_check")):
                warnings.warn(f"polyc ignores the option {name}={value!r}", KernelWarning, stacklevel=2)


def option_values(options: Any) -> Mapping[str, Any]:
    """For Options, a dictionary, or the names of flags, as in "write_code, return_dict"."""
    if isinstance(options, Options):
        return vars(options)
    return options if isinstance(options, Mapping) else dict.fromkeys(to_names(options or ""), True)
