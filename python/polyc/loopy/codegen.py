"""Loopy's stages of compilation. polyc does them all at once, so each of these runs the checks that it stands for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ._bridge.lowering import caches, infer, lower
from .kernel import LoopKernel, TranslationUnit, entry_of
from .transform import for_each_kernel


def _entrypoints(program: Any) -> list[LoopKernel]:
    return [program[name] for name in program._roots()] if isinstance(program, TranslationUnit) else [entry_of(program)]


def _code(kernel: LoopKernel) -> str:
    built = lower(infer(kernel._source, kernel._library, {}))
    return built.compile("c" if kernel.target.language == "c" else "cuda")


@dataclass(frozen=True)
class CodeGenerationResult:
    _text: str

    def device_code(self) -> str:
        """CUDA, or for a `CTarget` C."""
        return self._text

    def __str__(self) -> str:
        return self._text


def generate_code_v2(program: Any) -> CodeGenerationResult:
    """The code of each entrypoint. The types of the inputs must be known."""
    return CodeGenerationResult("\n".join(map(_code, _entrypoints(program))))


def generate_code(program: Any) -> tuple[str, None]:
    return generate_code_v2(program).device_code(), None


@for_each_kernel
def infer_unknown_types(kernel: LoopKernel, expect_completion: bool = False) -> LoopKernel:
    """Declares the types that follow from those that are known."""
    if expect_completion:
        _code(kernel)
    is_callee = any(kernel.name in getattr(other, "called", ()) for other in kernel._library.values())
    known = {} if is_callee else {name: kernel._types.known.get(name) for name in kernel._source.written}
    source = kernel._source.with_variables(lambda one: one.copy(dtype=one.dtype or known.get(one.name)))
    return LoopKernel(source, kernel._library)


def preprocess_kernel(program: Any) -> Any:
    """Checks the kernel as it is written, and applies its transforms so far. It stays open to more of them."""
    for kernel in _entrypoints(program):
        kernel.to_polyc()
    return program


preprocess_program = infer_arg_descr = preprocess_kernel


def linearize(program: Any, callables_table: Any = None) -> Any:
    """Orders the instructions and places barriers, and so checks the schedule. polyc keeps the result to itself."""
    generate_code_v2(program)
    return program


get_one_linearized_kernel = get_one_scheduled_kernel = linearize


def allocate_temporaries_for_base_storage(program: Any, *hints: Any, **named_hints: Any) -> Any:
    """Checks that temporaries with one `base_storage` can share it. polyc allocates it when it compiles."""
    return preprocess_kernel(program)


def pack_and_unpack_args_for_call(program: Any, call_name: str, *hints: Any, **named_hints: Any) -> Any:
    """Checks that the calls fit. An inlined callee takes any slice, in any shape, with no copy."""
    entry_of(program, call_name)
    return preprocess_kernel(program)


def clear_in_mem_caches() -> None:
    caches.built.cache_clear()
    caches.applied.cache_clear()


@contextlib.contextmanager
def CacheMode(new_flag: bool) -> Iterator[None]:  # noqa: N802
    """With False, no kernel that was built before the block is reused in it. POLYC_CACHE_MB=0 turns the disk's off."""
    if not new_flag:
        clear_in_mem_caches()
    yield
