"""All that the layer knows of a kernel: what was written, and the transforms since. polyc's kernel is built from it."""

from __future__ import annotations

import fnmatch
import graphlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Callable, Union

import pymbolic.primitives as p

from ..._errors import refusal
from ..data import ArrayArg, SubstitutionRule, TemporaryVariable, ValueArg
from ..instruction import InstructionBase
from ..symbolic import get_dependencies, is_call, nodes_of, to_names, variable_of
from ..target import Options, PyOpenCLTarget, TargetBase

Argument = Union[ArrayArg, ValueArg]

_ISL_WORDS = frozenset({"and", "or", "not", "implies", "exists", "mod", "min", "max", "floor", "ceil", "true", "false"})


def names_in_constraints(text: str) -> frozenset[str]:
    """The free names in isl's notation."""
    name = r"[^\W\d]\w*"
    bound = [head.partition("=")[0] for head in re.findall(r"\bexists\b\s*\(?([^:]*):", text)]
    return frozenset(re.findall(name, text)).difference(_ISL_WORDS, re.findall(name, " ".join(bound)))


@dataclass(frozen=True)
class Domain:
    inames: tuple[str, ...]
    constraints: str
    """In isl's notation."""

    @staticmethod
    def parse(domain: Any) -> Domain:
        """For an isl set, or its text."""
        found = re.fullmatch(r"(?:[^{}]*->)?\s*\{\s*(?:\[([^\]]*)\])?\s*(?::([^{}]*))?\}\s*", str(domain))
        if found is None:
            raise refusal(f"cannot read the domain '{domain}'; it is one set, as in {{ [i] : 0 <= i < n }}")
        # isl prints an iname that has one value as in [i = 0].
        items = to_names(found[1] or "")
        constraints = [item for item in items if "=" in item] + [" ".join((found[2] or "").split())]
        inames = tuple(item.partition("=")[0].strip() for item in items)
        constraints = [part if len(constraints) == 1 else f"({part})" for part in constraints if part]
        return Domain(inames, " and ".join(constraints))

    @property
    def parameters(self) -> frozenset[str]:
        return names_in_constraints(self.constraints).difference(self.inames)

    def __str__(self) -> str:
        return f"[{', '.join(sorted(self.parameters))}] -> {{ [{', '.join(self.inames)}] : {self.constraints} }}"


@dataclass(frozen=True, eq=False)
class Step:
    """A call of one of polyc's transforms, with its arguments by name."""

    transform: str
    arguments: Mapping[str, Any]
    variants: dict[str, Step] = field(default_factory=dict)
    """The same call for a field of a record, or for a callee's prefix, once that has been needed."""

    def variant(self, key: str, **changes: Any) -> Step:
        """It is the same object each time, so that its result is found in the cache."""
        return self.variants.setdefault(key, Step(self.transform, {**self.arguments, **changes}))


@dataclass(frozen=True)
class Part:
    """One of the kernels that a kernel was fused from."""

    name: str
    ids: frozenset[str | None]
    domains: tuple[Domain, ...]


@dataclass(frozen=True)
class Source:
    name: str
    domains: tuple[Domain, ...] = ()
    assumptions: tuple[str, ...] = ()
    instructions: tuple[InstructionBase, ...] = ()
    arguments: tuple[Argument, ...] = ()
    temporaries: Mapping[str, TemporaryVariable] = field(default_factory=dict)
    rules: Mapping[str, SubstitutionRule] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """Parameters and their values. Only domains and assumptions still name them."""
    symbols: Mapping[str, tuple[Any, str]] = field(default_factory=dict)
    """Names that stand for C: each with its dtype and its text."""
    preambles: tuple[tuple[str, str], ...] = ()
    parts: tuple[Part, ...] = ()
    data_flow: tuple[tuple[str, int, int], ...] = ()
    steps: tuple[Step, ...] = ()
    shows_callees: bool = False
    """Whether its callees' instructions are listed in place of the calls."""
    iname_tags: Mapping[str, frozenset[Any]] = field(default_factory=dict)
    """The user's own objects, which mean nothing to polyc."""
    tags: frozenset[Any] = frozenset()
    options: Options = field(default_factory=Options)
    target: TargetBase = field(default_factory=PyOpenCLTarget)

    @cached_property
    def variables(self) -> dict[str, Any]:
        return {**{argument.name: argument for argument in self.arguments}, **self.temporaries}

    @cached_property
    def inames(self) -> frozenset[str]:
        return frozenset(iname for domain in self.domains for iname in domain.inames)

    @cached_property
    def constrained(self) -> frozenset[str]:
        """The parameters that domains and assumptions name."""
        names = [domain.parameters for domain in self.domains] + list(map(names_in_constraints, self.assumptions))
        return frozenset[str]().union(*names) - self.inames

    @cached_property
    def sizes(self) -> frozenset[str]:
        """The arguments that domains, assumptions and shapes name."""
        shapes = [getattr(variable, "shape", None) for variable in self.variables.values()]
        named = get_dependencies([shape for shape in shapes if isinstance(shape, tuple)])
        return (self.constrained | named).difference(self.temporaries)

    @cached_property
    def rule_reads(self) -> dict[str, frozenset[str]]:
        """The variables and inames that each rule uses, through other rules too."""
        graph = {
            name: {node.name for node in nodes_of(rule.expression) if isinstance(node, p.Variable)}.difference(
                rule.arguments
            ).intersection(self.rules)
            for name, rule in self.rules.items()
        }
        reads: dict[str, frozenset[str]] = {}
        try:
            for name in graphlib.TopologicalSorter(graph).static_order():
                rule = self.rules[name]
                visible = {other: reads[other] for other in graph[name]}
                reads[name] = get_dependencies(rule.expression, visible).difference(rule.arguments)
        except graphlib.CycleError as cycle:
            raise refusal(f"the rule '{cycle.args[1][0]}' uses itself") from None
        return reads

    @cached_property
    def read(self) -> frozenset[str]:
        return frozenset[str]().union(*(one.read_dependency_names(self.rule_reads) for one in self.instructions))

    @cached_property
    def written(self) -> frozenset[str]:
        return frozenset(name for one in self.instructions for name in one.assignee_var_names())

    @cached_property
    def called(self) -> frozenset[str]:
        values = [getattr(one, "expression", None) for one in self.instructions]
        return frozenset(variable_of(value.function) for value in values if value is not None and is_call(value))

    def nodes(self) -> Iterable[Any]:
        """Of all its expressions."""
        own = [(one.evaluated(), getattr(one, "assignees", ())) for one in self.instructions]
        return nodes_of([own, [rule.expression for rule in self.rules.values()]])

    def is_input(self, argument: Argument) -> bool:
        if argument.is_input is not None:
            return argument.is_input
        return argument.name in self.read or argument.name not in self.written

    def is_output(self, argument: Argument) -> bool:
        return argument.name in self.written if argument.is_output is None else argument.is_output

    def is_named_by_step(self, name: str) -> bool:
        return any(name in re.findall(r"\w+", str(list(step.arguments.values()))) for step in self.steps)

    def outer_name(self, name: str) -> str:
        """What a call passes an argument as."""
        for step in self.steps:
            if step.transform == "rename_argument" and step.arguments["old_name"] == name:
                name = step.arguments["new_name"]
        return name

    def with_variables(self, change: Callable[[Any], Any]) -> Source:
        temporaries = {name: change(temporary) for name, temporary in self.temporaries.items()}
        return replace(self, arguments=tuple(map(change, self.arguments)), temporaries=temporaries)

    def with_expressions(self, change: Callable[[Any], Any]) -> Source:
        return replace(
            self,
            instructions=tuple(one.with_transformed_expressions(change) for one in self.instructions),
            rules={name: rule.copy(expression=change(rule.expression)) for name, rule in self.rules.items()},
        )


def fresh_name(name: str, taken: set[Any]) -> str:
    """The first of `name`, `name_0`, `name_1`... that is free. It is then taken."""
    candidate, number = name, 0
    while candidate in taken:
        candidate, number = f"{name}_{number}", number + 1
    taken.add(candidate)
    return candidate


def written_instructions(source: Source) -> list[InstructionBase]:
    """With the inames that they mention, and with the ids that globs and the single-writer rule make them wait for."""
    ids = [str(one.id) for one in source.instructions]
    writers: dict[str, list[str]] = {}
    for one in source.instructions:
        for name in set(one.assignee_var_names()):
            writers.setdefault(name, []).append(str(one.id))
    found = []
    for one in source.instructions:
        reads = one.read_dependency_names(source.rule_reads)
        globs = {pattern for pattern in one.depends_on if not pattern.isidentifier()}
        before = {id for glob in globs for id in fnmatch.filter(ids, glob)} | (one.depends_on - globs)
        if not one.depends_on_is_final:
            before.update(writers[name][0] for name in reads if len(writers.get(name, ())) == 1)
        found.append(one.copy(depends_on=before - {one.id}, within_inames=one.within_inames | (reads & source.inames)))
    return found


def fields_of(dtype: Any) -> tuple[str, ...]:
    """Of a record's NumPy dtype, without the padding of an OpenCL vector. Any other has none."""
    return tuple(name for name in getattr(dtype, "names", None) or () if not re.fullmatch(r"padding\d+", name))


def field_variable(name: str, field: str) -> str:
    """What polyc calls one field of a record."""
    return f"{name}__{field}"
