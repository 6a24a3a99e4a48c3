"""Builds a kernel from parts. They cross to the library as data, so no name is ever read as more than a name."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from . import _native
from ._expression import ExpressionLike, as_expression, as_expressions
from ._function import Kernel
from ._library import Handle, c_text
from ._literals import Literals
from ._values import require_type_name


def _type_name(name: str, dtype: Any) -> str | None:
    return None if dtype is None else require_type_name(name, dtype)


class KernelBuilder:
    """Collects the parts of a kernel, and checks them in `build`. Each means what its line does in a .knl file.

    A `dtype` of None is inferred. The `options` of an instruction are `id`, `depends_on`, `depends_on_is_final`,
    `inames`, `inames_are_final`, `conditions`, `tags` and `is_atomic`. docs/building-kernels.md describes them.
    """

    def __init__(self, name: str | None = None) -> None:
        self._name = name
        self._literals = Literals()

    def _add(self, part: str, /, **arguments: Any) -> None:
        if "conditions" in arguments:
            arguments["conditions"] = as_expressions(arguments["conditions"])
        literals = Literals()
        literals.add_keyword(part, part, arguments)
        self._literals.extend(literals)

    def domain(self, inames: str | Sequence[str], constraints: Iterable[ExpressionLike]) -> None:
        """The loops `inames`, over the points that meet all of the affine `constraints`."""
        self._add("domain", inames=inames, constraints=as_expressions(constraints))

    def assume(self, constraint: ExpressionLike) -> None:
        """An affine constraint on the parameters, which each call checks."""
        self._add("assume", constraint=as_expression(constraint))

    def scalar(self, name: str, dtype: Any = None) -> None:
        """A scalar argument."""
        self._add("scalar", name=name, type=_type_name(name, dtype))

    def array(
        self,
        name: str,
        dtype: Any = None,
        shape: Iterable[ExpressionLike] | None = None,
        *,
        has_batch_axes: bool = False,
        is_strided: bool = False,
        may_alias: str | None = None,
        strides: Iterable[ExpressionLike] = (),
        offset: ExpressionLike | None = None,
    ) -> None:
        """An array argument. A `shape` of None is inferred.

        `strides` and `offset` count cells, and say where it lies in a flat buffer.
        """
        extents = None if shape is None else as_expressions(shape)
        options = {"has_batch_axes": has_batch_axes, "is_strided": is_strided, "may_alias": may_alias}
        window = {"strides": as_expressions(strides), "offset": None if offset is None else as_expression(offset)}
        self._add("array", name=name, type=_type_name(name, dtype), shape=extents, **options, **window)

    def temporary(
        self,
        name: str,
        dtype: Any = None,
        shape: Iterable[ExpressionLike] = (),
        address_space: Literal["private", "local", "global"] | None = None,
        values: Iterable[ExpressionLike] | ExpressionLike | None = None,
    ) -> None:
        """An empty `shape` is inferred. It starts with `values`, in C order, or with one value in all cells."""
        parts = {"shape": as_expressions(shape), "values": None if values is None else as_expressions(values)}
        self._add("temporary", name=name, type=_type_name(name, dtype), address_space=address_space, **parts)

    def table(self, name: str, dtype: Any, shape: Iterable[ExpressionLike], values: Iterable[ExpressionLike]) -> None:
        """A read-only array, with its values in C order."""
        type_name = _type_name(name, dtype)
        self._add("table", name=name, type=type_name, shape=as_expressions(shape), values=as_expressions(values))

    def rule(self, name: str, parameters: str | Sequence[str], body: ExpressionLike) -> None:
        """A substitution rule."""
        self._add("rule", name=name, parameters=parameters, body=as_expression(body))

    def assign(self, target: ExpressionLike, value: ExpressionLike, **options: Any) -> None:
        """`target` is a variable, a cell or a slice, or a tuple of them."""
        self._add("assign", target=as_expression(target), value=as_expression(value), **options)

    def barrier(self, kind: Literal["local", "global"], **options: Any) -> None:
        """A barrier within each block, or the end of a launch."""
        self._add("barrier", kind=kind, **options)

    def nop(self, **options: Any) -> None:
        """An instruction that does nothing, for others to depend on."""
        self._add("nop", **options)

    def seq_dependencies(self) -> None:
        """Each instruction runs after the one that was added before it, whenever this is called."""
        self._add("seq_dependencies")

    def einsum(self, spec: str, arg_names: str | Sequence[str]) -> None:
        """The loops and the instruction of `make_einsum`."""
        self._add("einsum", spec=spec, arg_names=arg_names)

    def copy(self, new_dim_tags: str | Sequence[str], old_dim_tags: str | Sequence[str] | None = None) -> None:
        """The arguments, the loops and the instruction of `make_copy_kernel`."""
        self._add("copy", new_dim_tags=new_dim_tags, old_dim_tags=old_dim_tags)

    def preamble(self, code: str) -> None:
        """CUDA that defines the kernel's `function`s."""
        self._add("preamble", code=code)

    def domains(self, sets: str) -> None:
        """Any number of isl sets, as text."""
        self._add("domains", sets=sets)

    def assumptions(self, constraints: str) -> None:
        """isl constraints on the parameters, as text."""
        self._add("assumptions", constraints=constraints)

    def lines(self, text: str) -> None:
        """Any lines of a .knl kernel."""
        self._add("lines", text=text)

    def build(self) -> Kernel:
        """A kernel with no schedule, of the parts so far."""
        return Kernel(self._handle().warned())

    def _handle(self) -> Handle:
        literals = self._literals.items()
        return Handle(_native.build_kernel(c_text(self._name), literals), (self._name, *literals))
