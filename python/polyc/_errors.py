"""What the package raises."""


class Error(Exception):
    """Any failure of polyc. Its text is the diagnostic, as the polyc command prints it."""

    __module__ = "polyc"


class RefusedError(Error):
    """The kernel, its schedule or its arguments are wrong."""

    __module__ = "polyc"


class UnavailableError(Error):
    """Something is missing or failed: the GPU, NVRTC, the host compiler, memory."""

    __module__ = "polyc"


class InternalError(Error):
    """A bug in polyc."""

    __module__ = "polyc"


class KernelWarning(UserWarning):
    """The kernel is legal, but may not mean what its author does."""

    __module__ = "polyc"


def refusal(message: str) -> RefusedError:
    """A refusal of the package's own, worded as the library's are."""
    return RefusedError(f"polyc: error: {message}")
