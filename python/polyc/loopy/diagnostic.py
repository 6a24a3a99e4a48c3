"""What the layer raises, under Loopy's names."""

from .._errors import KernelWarning, RefusedError

LoopyError = VariableAccessNotOrdered = RefusedError
LoopyWarning = KernelWarning


class AutomaticTestFailure(RefusedError):  # noqa: N818
    """`auto_test_vs_ref` found that two kernels disagree."""
