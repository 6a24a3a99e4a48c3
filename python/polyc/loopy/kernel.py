"""Kernels and translation units. Neither ever changes: each transform returns a new one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import islpy

from .._errors import RefusedError, refusal
from .._function import Kernel
from ._bridge import inspection
from ._bridge.execution import Executor
from ._bridge.inference import Library, Types
from ._bridge.lowering import infer, lower
from ._bridge.source import Argument, Domain, Source
from .data import Iname, SubstitutionRule, TemporaryVariable, to_tags
from .instruction import InstructionBase
from .symbolic import to_names
from .target import Options, TargetBase


class LoopKernel:
    """One kernel, with Loopy's attributes. polyc builds and checks it when it is first needed."""

    def __init__(self, source: Source, library: Library | None = None) -> None:
        self._source = source
        self._library = library or {}
        self._known: dict[str, Any] = {}

    def _once(self, name: str, make: Any) -> Any:
        if name not in self._known:
            self._known[name] = make()
        return self._known[name]

    def _with(self, **changes: Any) -> LoopKernel:
        return LoopKernel(replace(self._source, **changes), self._library)

    @property
    def _types(self) -> Types:
        return self._once("types", lambda: infer(self._source, self._library))  # type: ignore[no-any-return]

    def to_polyc(self) -> Kernel:
        """polyc's own kernel, with the types that are known so far. It has polyc's calling conventions."""
        return self._once("built", lambda: lower(self._types))  # type: ignore[no-any-return]

    def _if_complete(self) -> Kernel | None:
        """None while it is refused. A later call may yet give it a callee, an order or its sizes."""

        def attempt() -> Kernel | None:
            try:
                return self.to_polyc()
            except RefusedError:
                return None

        return self._once("attempt", attempt)  # type: ignore[no-any-return]

    @property
    def _is_as_written(self) -> bool:
        has_duplicates = any(one.placement.duplicates for one in self._source.instructions)
        return not (self._source.steps or self._source.shows_callees or has_duplicates)

    def _built(self) -> Kernel | None:
        return self._if_complete() if self._is_as_written else self.to_polyc()

    @property
    def name(self) -> str:
        return self._source.name

    @property
    def target(self) -> TargetBase:
        return self._source.target

    @property
    def options(self) -> Options:
        return self._source.options

    @property
    def tags(self) -> frozenset[Any]:
        return self._source.tags

    @property
    def preambles(self) -> tuple[tuple[str, str], ...]:
        return self._source.preambles

    @property
    def args(self) -> list[Argument]:
        return inspection.arguments_of(self._types, self._built())

    @property
    def arg_dict(self) -> dict[str, Argument]:
        return {argument.name: argument for argument in self.args}

    @property
    def temporary_variables(self) -> dict[str, TemporaryVariable]:
        return inspection.temporaries_of(self._types, self._built())

    @property
    def substitutions(self) -> dict[str, SubstitutionRule]:
        return dict(self._source.rules) if self._is_as_written else inspection.rules_of(self.to_polyc())

    @property
    def instructions(self) -> list[InstructionBase]:
        read = inspection.inferred_instructions if self._is_as_written else inspection.built_instructions
        return list(self._once("instructions", lambda: read(self._source, self._built())))  # type: ignore[arg-type]

    @property
    def id_to_insn(self) -> dict[str | None, InstructionBase]:
        return {instruction.id: instruction for instruction in self.instructions}

    @property
    def inames(self) -> dict[str, Iname]:
        return inspection.inames_of(self._source, self._built())

    @property
    def domains(self) -> list[Any]:
        """isl sets: as they were given, or after a transform one for each set of iterations."""
        if not self._is_as_written:
            return inspection.domains_of(self.to_polyc())
        return [self._with_fixed_sizes(islpy.Set(str(domain))) for domain in self._source.domains]

    @property
    def assumptions(self) -> Any:
        names = ", ".join(sorted(self._source.constrained))
        constraints = " and ".join(f"({one})" for one in self._source.assumptions)
        return self._with_fixed_sizes(islpy.Set(f"[{names}] -> {{ : {constraints} }}"))

    def _with_fixed_sizes(self, points: Any) -> Any:
        kind = islpy.dim_type.param
        for name, value in self._source.fixed.items():
            if (place := points.find_dim_by_name(kind, name)) >= 0:
                points = points.fix_val(kind, place, value).project_out(kind, place, 1)
        pieces = points.get_basic_sets()
        return pieces[0] if len(pieces) == 1 else points

    def all_inames(self) -> frozenset[str]:
        return frozenset(self.inames)

    def all_params(self) -> frozenset[str]:
        return self._source.constrained.difference(self._source.fixed)

    def all_variable_names(self) -> frozenset[str]:
        return self.all_inames().union(self.arg_dict, self.temporary_variables, self.substitutions)

    def insn_inames(self, instruction: InstructionBase | str) -> frozenset[str]:
        return self.id_to_insn[instruction if isinstance(instruction, str) else instruction.id].within_inames

    def iname_tags(self, iname: str) -> frozenset[Any]:
        return self.inames[iname].tags

    def iname_tags_of_type(self, iname: str, tag_type: Any) -> frozenset[Any]:
        return self.inames[iname].tags_of_type(tag_type)

    def get_var_descriptor(self, name: str) -> Argument | TemporaryVariable:
        return {**self.arg_dict, **self.temporary_variables}[name]

    def get_read_variables(self) -> frozenset[str]:
        reads = (one.read_dependency_names(self._source.rule_reads) for one in self.instructions)
        return frozenset[str]().union(*reads) - self.all_inames()

    def get_written_variables(self) -> frozenset[str]:
        return frozenset(name for one in self.instructions for name in one.assignee_var_names())

    def tags_of_type(self, tag_type: Any) -> frozenset[Any]:
        return frozenset(tag for tag in self.tags if isinstance(tag, tag_type))

    def tagged(self, tags: Any) -> LoopKernel:
        return self._with(tags=self.tags | to_tags(tags))

    def without_tags(self, tags: Any) -> LoopKernel:
        return self._with(tags=self.tags - to_tags(tags))

    @property
    def subkernel(self) -> LoopKernel:
        """Itself. Loopy's table of callables holds each kernel under this attribute."""
        return self

    def copy(self, **changes: Any) -> LoopKernel:
        """With other attributes. What it computes can only change before any transform of its loops or its data."""
        slabs = changes.pop("iname_slab_increments", {})
        if any(any(ends) for ends in slabs.values()):
            raise refusal("slabs are only given to split_iname and chunk_iname")
        edited: dict[str, Any] = {}
        for key, value in changes.items():
            if key in ("name", "options", "target", "tags", "preambles"):
                edited[key] = tuple(value) if key == "preambles" else value
            elif key not in _EDITABLE:
                raise refusal(f"a kernel has no attribute '{key}' that can be replaced")
            elif not self._is_as_written or self._source.parts:
                raise refusal(f"the {key} of a kernel can only be replaced before it is transformed")
            else:
                field, convert = _EDITABLE[key]
                edited[field] = convert(value)
        return self._with(**edited)

    def stringify(self, what: object = None, with_dependencies: bool = True) -> str:
        """polyc's listing, or while the kernel is not complete its text."""
        if built := self._if_complete():
            return str(built)
        return "\n".join(map(str, (f"kernel {self.name}", *self._source.domains, *self._source.instructions)))

    __str__ = stringify

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LoopKernel):
            return NotImplemented
        if self._source == other._source:
            return True
        return bool(self._if_complete() and other._if_complete()) and self._identity() == other._identity()

    def _identity(self) -> Any:
        steps = self._source.steps
        hidden = [(step.transform, step.arguments) for step in steps if step.transform not in _SHOWN_IN_LISTINGS]
        listing = str(self).replace("[]\n", "\n")  # A temporary with no axes is a scalar.
        return (self.options, self.target, self.tags, self.preambles, self.args, self.inames, listing, hidden)

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> Any:
        return LoopKernel, (self._source, self._library)

    def executor(self, context: Any = None, *, device: str | None = None) -> Executor:
        """`device` is "cuda", "cpu", "emu" or "ref". By default the arrays of each call decide."""
        return self._once(f"on {device}", lambda: Executor(self._source, self._library, device))  # type: ignore[no-any-return]

    def __call__(self, queue: Any = None, /, **arguments: Any) -> tuple[Any, Any]:
        return self.executor()(queue, **arguments)


_EDITABLE: dict[str, tuple[str, Any]] = {
    "args": ("arguments", tuple),
    "instructions": ("instructions", tuple),
    "domains": ("domains", lambda domains: tuple(map(Domain.parse, domains))),
    "temporary_variables": ("temporaries", dict),
    "substitutions": ("rules", dict),
}
_SHOWN_IN_LISTINGS = frozenset(
    {"tag_inames", "prioritize_loops", "rename_iname", "rename_inames", "duplicate_inames", "add_dependency"}
    | {"privatize_temporaries_with_inames", "unprivatize_temporaries_with_inames", "remove_instructions"}
)
"""Transforms that leave nothing that the listing hides, so that kernels can be equal though only one had them."""


class TranslationUnit:
    """Kernels and functions that can call each other."""

    def __init__(self, members: Library, entrypoints: Iterable[str] = ()) -> None:
        self._members = dict(members)
        self.entrypoints = frozenset(entrypoints)
        self._kernels: dict[str, LoopKernel] = {}

    @property
    def callables_table(self) -> dict[str, Any]:
        """Each kernel and each registered function, by name."""
        return {name: self[name] if isinstance(one, Source) else one for name, one in self._members.items()}

    def __getitem__(self, name: str) -> LoopKernel:
        if name not in self._kernels:
            source = self._members[name]
            if not isinstance(source, Source):
                raise KeyError(name)
            self._kernels[name] = LoopKernel(source, self._members)
        return self._kernels[name]

    def _sources(self) -> dict[str, Source]:
        return {name: one for name, one in self._members.items() if isinstance(one, Source)}

    def _roots(self) -> list[str]:
        """Its entrypoints, or else the kernels that none of the others calls."""
        sources = self._sources()
        called = {name for source in sources.values() for name in source.called if name != source.name}
        named = [name for name in sources if name in self.entrypoints]
        return named or [name for name in sources if name not in called]

    @property
    def default_entrypoint(self) -> LoopKernel:
        if len(roots := self._roots()) != 1:
            raise refusal(f"name one of the kernels {', '.join(roots or self._sources())} as the entrypoint")
        return self[roots[0]]

    @property
    def target(self) -> TargetBase:
        return next(iter(self._sources().values())).target

    def with_kernel(self, kernel: LoopKernel) -> TranslationUnit:
        """With this kernel added, or in place of the one of its name."""
        return TranslationUnit({**self._members, kernel.name: kernel._source}, self.entrypoints)

    def copy(self, *, target: TargetBase | None = None, entrypoints: Any = None) -> TranslationUnit:
        retargeted = {name: replace(one, target=target) for name, one in self._sources().items() if target}
        unit = TranslationUnit({**self._members, **retargeted}, self.entrypoints)
        return unit if entrypoints is None else unit.with_entrypoints(entrypoints)

    def with_entrypoints(self, entrypoints: Any) -> TranslationUnit:
        if unknown := [name for name in to_names(entrypoints) if name not in self._sources()]:
            raise refusal(f"there is no kernel '{unknown[0]}'")
        return TranslationUnit(self._members, to_names(entrypoints))

    def executor(self, context: Any = None, entrypoint: str | None = None, *, device: str | None = None) -> Executor:
        return (self[entrypoint] if entrypoint else self.default_entrypoint).executor(device=device)

    def __call__(self, queue: Any = None, /, *, entrypoint: str | None = None, **arguments: Any) -> tuple[Any, Any]:
        """Returns an event, and the outputs in the order of the kernel's arguments. `queue` may be None."""
        return self.executor(entrypoint=entrypoint)(queue, **arguments)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TranslationUnit):
            return NotImplemented
        return (self.entrypoints, self.callables_table) == (other.entrypoints, other.callables_table)

    def __hash__(self) -> int:
        return hash(frozenset(self._members))

    def __reduce__(self) -> Any:
        return TranslationUnit, (self._members, self.entrypoints)

    def __str__(self) -> str:
        return "\n".join(str(self[name]) for name in self._sources())


def entry_of(program: LoopKernel | TranslationUnit, entrypoint: str | None = None) -> LoopKernel:
    if isinstance(program, LoopKernel):
        return program
    if not isinstance(program, TranslationUnit):
        raise refusal(f"expected a kernel of polyc.loopy, not {type(program).__name__}")
    return program[entrypoint] if entrypoint else program.default_entrypoint


def members_of(program: LoopKernel | TranslationUnit) -> Mapping[str, Any]:
    return program._members if isinstance(program, TranslationUnit) else {entry_of(program).name: program._source}
