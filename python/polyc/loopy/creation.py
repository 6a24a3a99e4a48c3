"""Where kernels come from."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import pymbolic.primitives as p

from .._errors import refusal
from ._bridge import edits
from ._bridge.inference import CONSTANTS
from ._bridge.source import Argument, Domain, Part, Source, fresh_name, written_instructions
from ._bridge.text import parse_instructions
from .data import ArrayArg, SubstitutionRule, TemporaryVariable, ValueArg, to_tags
from .instruction import Assignment, InstructionBase
from .kernel import LoopKernel, TranslationUnit, entry_of, members_of
from .match import parse_match
from .symbolic import (
    LinearSubscript,
    Reduction,
    get_dependencies,
    rewrite,
    to_names,
    variable_of,
)
from .target import Options, PyOpenCLTarget, TargetBase, option_values
from .transform import native, register_preamble_generators, register_symbol_manglers, tag_array_axes
from .types import auto


def _with_ids(instructions: Sequence[InstructionBase]) -> list[InstructionBase]:
    taken = {one.id for one in instructions}
    return [one if one.id else one.copy(id=fresh_name(one.placement.id_prefix, taken)) for one in instructions]


def _in_sequence(instructions: Sequence[InstructionBase]) -> list[InstructionBase]:
    earlier = [[], *([one.id] for one in instructions)]
    return [
        one.copy(depends_on=one.depends_on.union(before), depends_on_is_final=True)
        for one, before in zip(instructions, earlier)
    ]


def _with_queries_answered(source: Source) -> Source:
    def answered(one: InstructionBase) -> InstructionBase:
        matches = list(map(parse_match, one.placement.dependency_queries))
        ids = {other.id for match in matches for other in written_instructions(source) if match(source, other)}
        return one.copy(depends_on=one.depends_on | (ids - {one.id})) if matches else one

    return replace(source, instructions=tuple(map(answered, source.instructions)))


def _with_scalar_extremes(source: Source) -> Source:
    """`min(a, b)` is a reduction only if `a` is an iname."""

    def is_scalar(node: Any) -> bool:
        is_extreme = isinstance(node, Reduction) and node.operation in ("min", "max") and len(node.inames) == 1
        return is_extreme and node.inames[0] not in source.inames

    def as_call(node: Any) -> Any:
        return p.Variable(node.operation)(p.Variable(node.inames[0]), node.expr) if is_scalar(node) else node

    return (
        source.with_expressions(lambda expr: rewrite(expr, as_call)) if any(map(is_scalar, source.nodes())) else source
    )


def _with_variables(source: Source, kernel_data: Any, default_order: Any, default_offset: Any) -> Source:
    """Those that are declared come first, and then the rest by name."""
    temporaries = dict(source.temporaries)
    arguments: dict[str, Argument | None] = {}
    for entry in to_names(kernel_data) if isinstance(kernel_data, str) else kernel_data:
        if entry is ... or (isinstance(entry, str) and entry == "..."):
            continue
        if not isinstance(entry, (str, ArrayArg, ValueArg, TemporaryVariable)):
            raise refusal(f"kernel_data takes arguments, temporaries, names and '...', not {entry!r}")
        for name in to_names(getattr(entry, "name", entry)):
            if name in arguments or name in temporaries:
                raise refusal(f"'{name}' is declared twice")
            if isinstance(entry, TemporaryVariable):
                temporaries[name] = entry.copy(name=name)
            else:
                arguments[name] = None if isinstance(entry, str) else entry.copy(name=name)
    for one in source.instructions:
        for name, declared in zip(one.assignee_var_names(), getattr(one, "temp_var_types", ())):
            if declared.has_value and (name in arguments or name in temporaries):
                raise refusal(f"'{name}' is declared twice")
            if declared.has_value:
                temporaries[name] = TemporaryVariable(name, declared.value)

    declared_source = replace(source, arguments=tuple(filter(None, arguments.values())), temporaries=temporaries)
    offsets = [one.offset for one in arguments.values() if isinstance(one, ArrayArg) and one.offset is not auto]
    used = source.read | source.written | declared_source.sizes | get_dependencies(offsets)
    known = {*arguments, *temporaries, *source.inames, *(CONSTANTS.keys() - source.written)}
    cells = (node for node in source.nodes() if isinstance(node, (p.Subscript, LinearSubscript)))
    arrays = source.written.union(map(variable_of, cells))

    def completed(name: str) -> Argument:
        guessed = ArrayArg(name, shape=auto, offset=default_offset or 0) if name in arrays else ValueArg(name)
        argument = arguments.get(name) or guessed
        return argument.copy(order=default_order) if isinstance(argument, ArrayArg) and not argument.order else argument

    return replace(declared_source, arguments=tuple(map(completed, [*arguments, *sorted(used - known)])))


def make_function(
    domains: Any,
    instructions: Any,
    kernel_data: Any = (...,),
    *,
    name: str | None = None,
    temporary_variables: Mapping[str, TemporaryVariable] | None = None,
    substitutions: Mapping[str, SubstitutionRule] | None = None,
    assumptions: Any = "",
    fixed_parameters: Mapping[str, Any] | None = None,
    seq_dependencies: bool = False,
    default_order: Any = "C",
    default_offset: Any = None,
    preambles: Iterable[tuple[str, str]] | None = (),
    preamble_generators: Iterable[Any] = (),
    symbol_manglers: Iterable[Any] = (),
    loop_priority: Iterable[Sequence[str]] | None = None,
    options: Any = "",
    target: TargetBase | None = None,
    tags: Any = None,
    index_dtype: Any = None,
    silenced_warnings: Any = (),
    lang_version: Any = None,
) -> TranslationUnit:
    """A kernel for others to call. The arguments are Loopy's.

    `domains` are isl sets or their texts. `instructions` is a text, or a list of texts, instructions and rules.
    `index_dtype` and `silenced_warnings` have no effect: polyc widens indices as sizes need, and has other warnings.
    """
    if lang_version is not None and tuple(lang_version) != (2018, 2):
        raise refusal(f"polyc has the version (2018, 2) of Loopy's language, not {lang_version}")
    listed, inline_rules = parse_instructions(instructions)
    rules = dict(substitutions or {})
    for rule in inline_rules:
        if rules.setdefault(rule.name, rule) is not rule:
            raise refusal(f"the rule '{rule.name}' is declared twice")
    listed = _with_ids(listed)
    source = Source(
        name or "loopy_kernel",
        domains=tuple(map(Domain.parse, domains if isinstance(domains, (list, tuple)) else [domains])),
        instructions=tuple(_in_sequence(listed) if seq_dependencies else listed),
        temporaries=temporary_variables or {},
        rules=rules,
        preambles=tuple(preambles or ()),
        tags=to_tags(tags),
        options=Options(**option_values(options)),
        target=target or PyOpenCLTarget(),
    )
    source = _with_queries_answered(_with_scalar_extremes(source))
    source = edits.assume(_with_variables(source, kernel_data, default_order, default_offset), assumptions)
    unit: Any = TranslationUnit({source.name: edits.fix_parameters(source, fixed_parameters or {})})
    unit = register_preamble_generators(register_symbol_manglers(unit, symbol_manglers), preamble_generators)
    for inames in sorted(map(tuple, loop_priority or ())):
        if len(inames) > 1:
            unit = native["prioritize_loops"](unit, inames)
    return cast(TranslationUnit, unit)


def make_kernel(*positional: Any, **named: Any) -> TranslationUnit:
    """As `make_function`, for a kernel that is an entrypoint."""
    unit = make_function(*positional, **named)
    return unit.with_entrypoints(unit.default_entrypoint.name)


def make_program(kernel: LoopKernel) -> TranslationUnit:
    return TranslationUnit({**kernel._library, kernel.name: kernel._source}, [kernel.name] if kernel._library else [])


def merge(translation_units: Iterable[TranslationUnit | LoopKernel]) -> TranslationUnit:
    """One unit, whose kernels can call each other. Each call is inlined when its kernel is built."""
    members: dict[str, Any] = {}
    entrypoints: set[str] = set()
    for unit in translation_units:
        entrypoints.update(getattr(unit, "entrypoints", ()))
        for name, member in members_of(unit).items():
            if members.setdefault(name, member) != member:
                raise refusal(f"two different kernels are called '{name}'")
    return TranslationUnit(members, entrypoints)


def _renamed(source: Source, names: Mapping[str, str], ids: Mapping[Any, str]) -> Source:
    """With other names for its temporaries and rules, and other ids."""
    variables = {old: p.Variable(new) for old, new in names.items() if old != new}
    instructions = tuple(
        one.copy(id=ids[one.id], depends_on={ids.get(id, id) for id in resolved.depends_on})
        for one, resolved in zip(source.instructions, written_instructions(source))
    )
    source = edits.substituted(replace(source, instructions=instructions), variables)

    def in_domain(domain: Domain) -> Domain:
        return replace(domain, constraints=re.sub(r"[^\W\d]\w*", lambda m: names.get(m[0], m[0]), domain.constraints))

    return replace(
        source,
        domains=tuple(map(in_domain, source.domains)),
        temporaries={names[name]: one.copy(name=names[name]) for name, one in source.temporaries.items()},
        rules={names[name]: rule.copy(name=names[name]) for name, rule in source.rules.items()},
    )


def _merged_argument(first: Argument, second: Argument) -> Argument:
    if type(first) is not type(second) or (first.dtype and second.dtype and first.dtype != second.dtype):
        raise refusal(f"the kernels disagree on what '{first.name}' is")
    return first.copy(
        **{key: vars(second)[key] for key, value in vars(first).items() if value is None or value is auto}
    )


def fuse_kernels(
    kernels: Iterable[TranslationUnit | LoopKernel],
    suffixes: Sequence[str] | None = None,
    data_flow: Iterable[tuple[str, int, int]] | None = None,
) -> TranslationUnit:
    """Computes what the kernels do one after another, with one loop for the inames of one name."""
    entries = list(map(entry_of, kernels))
    if scheduled := [one.name for one in entries if one._source.steps or one._source.parts]:
        raise refusal(f"'{scheduled[0]}' has been transformed; fuse the kernels first")
    names = {one.name for entry in entries for one in entry._source.arguments}.union(
        *(e._source.inames for e in entries)
    )
    ids: set[str] = set()
    sources = []
    for entry, suffix in zip(entries, suffixes or [""] * len(entries)):
        source = entry._source
        own = {name: fresh_name(name + suffix, names) for name in (*source.temporaries, *source.rules)}
        sources.append(
            _renamed(source, own, {one.id: fresh_name(f"{one.id}{suffix}", ids) for one in source.instructions})
        )
    arguments: dict[str, Argument] = {}
    for argument in (argument for source in sources for argument in source.arguments):
        arguments[argument.name] = _merged_argument(arguments.get(argument.name, argument), argument)
    fused = replace(
        sources[0],
        name="_and_".join(source.name for source in sources),
        arguments=tuple(arguments.values()),
        parts=tuple(
            Part(f"part{n}", frozenset(one.id for one in s.instructions), s.domains) for n, s in enumerate(sources)
        ),
        data_flow=tuple(map(tuple, data_flow or ())),  # type: ignore[arg-type]
        **_joined(sources),
    )
    library = {name: member for entry in entries for name, member in entry._library.items() if name in fused.called}
    return TranslationUnit({**library, fused.name: fused}, [fused.name])


def _joined(sources: Sequence[Source]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for field in ("domains", "assumptions", "instructions", "preambles"):
        fields[field] = tuple(dict.fromkeys(item for source in sources for item in getattr(source, field)))
    for field in ("temporaries", "rules", "fixed", "symbols", "iname_tags"):
        fields[field] = {name: item for source in sources for name, item in getattr(source, field).items()}
    for source in sources:
        if clashes := [name for name in fields["fixed"] if name in source.variables] + [
            name for name, value in source.fixed.items() if value != fields["fixed"][name]
        ]:
            raise refusal(f"the kernels disagree on the value of '{clashes[0]}'; fix it after they are fused")
    return fields


def make_einsum(spec: str, arg_names: Sequence[str], **named: Any) -> TranslationUnit:
    """For a `spec` as in `numpy.einsum`, with its "->". The output is `out`, and the loop `i` is `Ni` long."""
    left, arrow, output = spec.replace(" ", "").partition("->")
    inputs = left.split(",")
    if not arrow or len(inputs) != len(arg_names) or len(set(output)) != len(output):
        raise ValueError(f"'{spec}' needs subscripts for each of {arg_names}, and after '->' different ones")
    inames = sorted(set("".join(inputs) + output))

    def cell(name: str, subscripts: str) -> Any:
        return p.Subscript(p.Variable(name), tuple(map(p.Variable, subscripts)))

    value = p.Product(tuple(map(cell, arg_names, inputs)))
    summed = tuple(iname for iname in inames if iname not in output)
    domain = f"{{ [{', '.join(inames)}] : {' and '.join(f'0 <= {iname} < N{iname}' for iname in inames)} }}"
    named.setdefault("name", f"einsum{len(inames)}to{len(output)}_kernel")
    return make_kernel(domain, [Assignment(cell("out", output), Reduction("sum", summed, value))], **named)


def make_copy_kernel(new_dim_tags: Any, old_dim_tags: Any = None) -> TranslationUnit:
    """Copies `input` to `output`, which has another layout. Axis 0 has the loop `i0` and the length `n0`."""
    new = to_names(new_dim_tags)
    old = to_names(old_dim_tags or ["c"] * len(new))
    axes = range(len(new))
    index = ", ".join(f"i{axis}" for axis in axes)
    bounds = " and ".join(f"0 <= i{axis} < n{axis}" for axis in axes)
    unit = make_kernel(f"{{ [{index}] : {bounds} }}", f"output[{index}] = input[{index}]")
    return tag_array_axes(tag_array_axes(unit, "input", old), "output", new)  # type: ignore[no-any-return]
