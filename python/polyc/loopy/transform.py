"""Loopy's transforms. Most are polyc's own, with Loopy's objects as arguments, and are checked as those are."""

from __future__ import annotations

import enum
import fnmatch
import functools
import inspect
import math
import re
from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from typing import Any, Callable

import numpy as np
import pymbolic.primitives as p

from .._calls import all_transforms
from .._errors import refusal
from ._bridge import edits
from ._bridge.lowering import used_variables
from ._bridge.source import Source, Step
from .callables import PreambleInfo, ScalarCallable
from .data import ArrayArg, SubstitutionRule, to_tags
from .instruction import InstructionBase
from .kernel import LoopKernel, TranslationUnit, entry_of
from .match import MatchExpressionBase, parse_match
from .symbolic import as_expression, as_tuple, nodes_of, to_names, variable_of
from .target import Options, option_values
from .types import NumpyType, auto, to_loopy_type

Transform = Callable[..., Any]


def _on(choose: Callable[..., Iterable[str]], transform: Transform) -> Transform:
    """Lets a transform of a kernel take a unit. `choose` gets the same arguments, and names the kernels for it."""

    @functools.wraps(transform)
    def on_either(program: Any, /, *positional: Any, **named: Any) -> Any:
        if not isinstance(program, TranslationUnit):
            return transform(entry_of(program), *positional, **named)
        for name in choose(program, *positional, **named):
            program = program.with_kernel(transform(program[name], *positional, **named))
        return program

    return on_either


def for_each_kernel(transform: Transform) -> Transform:
    """Makes a transform of one kernel apply to each kernel of a unit."""
    return _on(lambda unit, *_, **__: list(unit._sources()), transform)


def _entrypoints(unit: TranslationUnit, *_: Any, **named: Any) -> list[str]:
    """Or the kernels that `within` names."""
    within = named.get("within")
    if isinstance(within, str) and (found := re.fullmatch(r"in_kernel:(\w+)", within)) and found[1] in unit._sources():
        return [found[1]]
    return unit._roots()


def _for_entrypoints(transform: Transform) -> Transform:
    return _on(_entrypoints, transform)


def _plain(value: Any, kernel: LoopKernel) -> Any:
    """One of Loopy's objects as polyc's transforms take it."""
    if isinstance(value, MatchExpressionBase):
        ids = [one.id for one in kernel.instructions if value(kernel, one)]
        return " or ".join(f"id:{id}" for id in ids) or "not id:*"
    if value is auto or isinstance(value, enum.Enum):
        return value.name.lower() if isinstance(value, enum.Enum) else None
    if isinstance(value, Mapping):
        return {_plain(key, kernel): _plain(item, kernel) for key, item in value.items()}
    if isinstance(value, (list, tuple, Set)):
        items = [_plain(item, kernel) for item in value]
        return sorted(items, key=str) if isinstance(value, Set) else items
    if isinstance(value, (NumpyType, SubstitutionRule)):
        return value.dtype.name if isinstance(value, NumpyType) else value.name
    return str(value) if isinstance(value, p.ExpressionNode) or type(value).__module__.startswith("islpy") else value


def _stepped(kernel: LoopKernel, transform: str, arguments: Mapping[str, Any]) -> LoopKernel:
    if arguments.get("within") == f"in_kernel:{kernel.name}":
        arguments = {**arguments, "within": None}
    result = kernel._with(steps=(*kernel._source.steps, Step(transform, _plain(arguments, kernel))))
    if kernel._if_complete() is None:
        return result
    inames = result.to_polyc().inames
    # The user's own tags go on to the loops that are made of a tagged one.
    tagged = kernel._source.iname_tags
    added = [name for name in inames if tagged and name not in kernel.to_polyc().inames]
    inherited = {name: tags for name in added for old, tags in tagged.items() if name.startswith(f"{old}_")}
    return result._with(iname_tags={**tagged, **inherited}) if inherited else result


def _wrapped(name: str, original: Transform) -> Transform:
    signature = inspect.signature(original)

    def transform(kernel: LoopKernel, /, *positional: Any, **named: Any) -> LoopKernel:
        _, *arguments = signature.bind(kernel, *positional, **named).arguments.items()
        return _stepped(kernel, name, dict(arguments))

    functools.update_wrapper(transform, original, assigned=("__name__", "__qualname__", "__doc__"))
    return _for_entrypoints(transform)


native: dict[str, Transform] = {name: _wrapped(name, one) for name, one in all_transforms().items()}
"""Each of polyc's transforms, for the layer's kernels."""


def _edited(kernel: LoopKernel, source: Source) -> LoopKernel:
    return LoopKernel(source, kernel._library)


def _is_open(kernel: LoopKernel) -> bool:
    """Whether an edit of its instructions still says what it computes. Later it is a transform, and is checked."""
    return not kernel._source.parts and (kernel._is_as_written or kernel._if_complete() is None)


def _lacks_order(kernel: LoopKernel) -> bool:
    """Whether it has no meaning yet, which a dependency could then give it. Otherwise that is a transform."""
    return not kernel._source.parts and kernel._if_complete() is None


def _having(names_in: Callable[..., Iterable[str]]) -> Callable[..., list[str]]:
    """Chooses the kernels that have any of the variables that the arguments name."""

    def choose(unit: TranslationUnit, *positional: Any, **named: Any) -> list[str]:
        names = set(names_in(*positional, **named))
        return [name for name, one in unit._sources().items() if not names.isdisjoint(one.variables)] or unit._roots()

    return choose


def _fix_parameters(kernel: LoopKernel, within: Any = None, **values: Any) -> LoopKernel:
    """Makes scalar arguments constants."""
    if within not in (None, f"in_kernel:{kernel.name}"):
        raise refusal("fix_parameters applies to whole kernels, so `within` can only name one")
    written = {name: value for name, value in values.items() if not kernel._source.is_named_by_step(name)}
    kernel = _edited(kernel, edits.fix_parameters(kernel._source, written))
    later = {name: value for name, value in values.items() if name not in written}
    return _stepped(kernel, "fix_parameters", later) if later else kernel


def fix_parameters(program: Any, /, within: Any = None, **values: Any) -> Any:
    """Makes scalar arguments constants, in each kernel that has them."""
    if not isinstance(program, TranslationUnit) or within is not None:
        return _for_entrypoints(_fix_parameters)(program, within=within, **values)
    for name, value in values.items():
        program = _on(_having(lambda **one: one), _fix_parameters)(program, **{name: value})
    return program


@_for_entrypoints
def assume(kernel: LoopKernel, assumptions: Any) -> LoopKernel:
    """Adds constraints on the parameters, as a text or an isl set. Each call checks them."""
    source = edits.assume(kernel._source, assumptions)
    if kernel._source.steps and len(source.arguments) > len(kernel._source.arguments):
        return _stepped(
            kernel, "assume", {"assumptions": " and ".join(source.assumptions[len(kernel._source.assumptions) :])}
        )
    return _edited(kernel, source)


@_for_entrypoints
def add_dtypes(kernel: LoopKernel, dtype_dict: Mapping[str, Any]) -> LoopKernel:
    """Gives types to arguments and temporaries. The rest are always inferred."""
    source = kernel._source
    wanted = {name: to_loopy_type(dtype) for names, dtype in dtype_dict.items() for name in to_names(names)}

    def typed(variable: Any) -> Any:
        dtype = wanted.pop(source.outer_name(variable.name), None)
        if dtype and variable.dtype not in (None, dtype):
            raise refusal(f"'{variable.name}' is {variable.dtype.dtype}, not {dtype.dtype}")
        return variable.copy(dtype=dtype) if dtype else variable

    kernel = _edited(kernel, source.with_variables(typed))
    later = {name: dtype for name, dtype in wanted.items() if name not in source.fixed}
    return _stepped(kernel, "add_dtypes", {"dtype_dict": later}) if later else kernel


add_and_infer_dtypes = add_dtypes


@_for_entrypoints
def add_dependency(kernel: LoopKernel, insn_match: Any, depends_on: Any) -> LoopKernel:
    """Makes the first instructions wait for the second."""
    if _lacks_order(kernel):
        return _edited(kernel, edits.add_dependency(kernel._source, insn_match, depends_on))
    return _stepped(kernel, "add_dependency", {"insn_match": insn_match, "depends_on": depends_on})


@_for_entrypoints
def add_barrier(kernel: LoopKernel, *positional: Any, **named: Any) -> Any:
    """Puts a barrier between two sets of instructions. It also orders them, if nothing did so far."""
    if _lacks_order(kernel):
        return _edited(kernel, edits.add_barrier(kernel._source, *positional, **named))
    return native["add_barrier"](kernel, *positional, **named)


@_for_entrypoints
def remove_instructions(kernel: LoopKernel, insn_ids: Any) -> LoopKernel:
    """By ids, or by a match. Once the kernel is transformed, its result may not depend on them."""
    is_match = isinstance(insn_ids, MatchExpressionBase) or (isinstance(insn_ids, str) and ":" in insn_ids)
    ids = [str(one.id) for one in find_instructions(kernel, insn_ids)] if is_match else to_names(insn_ids)
    if _is_open(kernel):
        return _edited(kernel, edits.remove_instructions(kernel._source, ids))
    return _stepped(kernel, "remove_instructions", {"insn_ids": ids})


@_for_entrypoints
def remove_predicates_from_insn(kernel: LoopKernel, predicates: Iterable[Any], insn_match: Any) -> LoopKernel:
    """Once the kernel is transformed, its result may not depend on them."""
    if not _is_open(kernel):
        return _stepped(kernel, "remove_predicates_from_insn", {"predicates": predicates, "insn_match": insn_match})
    dropped = set(map(as_expression, predicates))
    return map_instructions(kernel, insn_match, lambda one: one.copy(predicates=one.predicates - dropped))  # type: ignore[no-any-return]


@_for_entrypoints
def map_instructions(kernel: LoopKernel, insn_match: Any, f: Callable[[InstructionBase], Any]) -> LoopKernel:
    """Replaces instructions by what `f` makes of them, before any transform of the kernel's loops or data."""
    if not _is_open(kernel):
        raise refusal("the instructions of a kernel can only be replaced before it is transformed")
    return _edited(kernel, edits.changed(kernel._source, edits.matching_ids(kernel._source, insn_match), f))


@_for_entrypoints
def tag_instructions(kernel: LoopKernel, new_tag: Any, within: Any = None) -> LoopKernel:
    """`new_tag` is a name, or any object."""
    if isinstance(new_tag, str) and not kernel._is_as_written:
        return _stepped(kernel, "tag_instructions", {"new_tag": new_tag, "within": within})
    ids = {one.id for one in find_instructions(kernel, within)}
    return _edited(kernel, edits.changed(kernel._source, ids, lambda one: one.tagged(new_tag)))


def _tag_pairs(iname_to_tag: Any) -> list[tuple[str, Any]]:
    if isinstance(iname_to_tag, Mapping):
        return list(iname_to_tag.items())
    items = to_names(iname_to_tag) if isinstance(iname_to_tag, str) else iname_to_tag
    pairs: list[Any] = [
        tuple(map(str.strip, item.split(":"))) if isinstance(item, str) else tuple(item) for item in items
    ]
    if any(len(pair) != 2 for pair in pairs):
        raise refusal(f"expected inames with their tags, as in 'i:g.0, j:unr', not {iname_to_tag!r}")
    return pairs


@_for_entrypoints
def tag_inames(
    kernel: LoopKernel, iname_to_tag: Any, force: bool = False, ignore_nonexistent: bool = False
) -> LoopKernel:
    """A tag is one of polyc's, as a string, or any other object, which is only kept."""
    tags, objects = {}, dict(kernel._source.iname_tags)
    for iname, given in _tag_pairs(iname_to_tag):
        for tag in to_tags(given):
            if isinstance(tag, str):
                tags[iname] = tag
            elif iname in kernel.inames:
                objects[iname] = objects.get(iname, frozenset()) | {tag}
            elif not ignore_nonexistent:
                raise refusal(f"there is no iname '{iname}'")
    kernel = kernel._with(iname_tags=objects) if objects else kernel
    arguments = {"iname_to_tag": tags, "force": force, "ignore_nonexistent": ignore_nonexistent}
    return _stepped(kernel, "tag_inames", arguments) if tags else kernel


@_for_entrypoints
def tag_array_axes(kernel: LoopKernel, ary_names: Any, dim_tags: Any) -> LoopKernel:
    """Lays out temporaries, and the outputs that a call makes. An array that is passed may have any strides."""
    names, given = to_names(ary_names), to_names(dim_tags)
    for tag in given:
        if not re.fullmatch(r"(c|f|n\d+|vec|sep|stride:.+)\??", tag.lower()):
            raise refusal(f"there is no tag '{tag}' for an axis")
    variables = {**kernel.arg_dict, **kernel.temporary_variables}
    for name in names:
        if not hasattr(variables.get(name), "shape"):
            raise refusal(f"there is no array '{name}'")
        array = variables[name]
        tags = given
        if isinstance(shape := getattr(array, "shape", None), tuple):
            optional = [place for place, tag in enumerate(given) if tag.endswith("?")][
                : max(len(given) - len(shape), 0)
            ]
            tags = tuple(tag.rstrip("?") for place, tag in enumerate(given) if place not in optional)
            if len(tags) != len(shape):
                raise refusal(f"'{name}' has {len(shape)} axes, but there are {len(tags)} tags")
        if isinstance(array, ArrayArg):
            kernel = _edited(kernel, kernel._source.with_variables(functools.partial(_laid_out, kernel, array, tags)))
        else:
            kernel = _stepped(kernel, "tag_array_axes", {"ary_names": name, "dim_tags": tags})
    return kernel


def _laid_out(kernel: LoopKernel, array: ArrayArg, tags: tuple[str, ...], variable: Any) -> Any:
    if kernel._source.outer_name(variable.name) != array.name:
        return variable
    # `indexof` needs the shape in any layout but polyc's own.
    needs_shape = any(getattr(node, "name", "").startswith("indexof") for node in kernel._source.nodes())
    return variable.copy(dim_tags=tags, shape=array.shape if needs_shape else variable.shape)


tag_data_axes = tag_array_axes


@_for_entrypoints
def set_argument_order(kernel: LoopKernel, arg_names: Any) -> LoopKernel:
    """Orders the arguments, and so the outputs of a call. The rest come last."""
    return _stepped(kernel, "set_argument_order", {"arg_names": to_names(arg_names)})


@_for_entrypoints
def expand_subst(kernel: LoopKernel, within: Any = None) -> LoopKernel:
    """Replaces uses of rules by their bodies. `within` may pick uses by their tags, as in "... > tag:left"."""
    if isinstance(within, str) and "tag:" in within.partition(">")[2] and _is_open(kernel):
        return _edited(kernel, edits.expand_rules(kernel._source, within))
    return _stepped(kernel, "expand_subst", {"within": within})


@_for_entrypoints
def precompute(kernel: LoopKernel, subst_use: Any, *positional: Any, **named: Any) -> Any:
    """Stages the values of a rule. "f$left" stages only its uses with that tag, in a tile called f_left."""
    uses = [_plain(use, kernel) for use in as_tuple(subst_use)]
    for rule, tag in dict.fromkeys(re.findall(r"(?:^|;)\s*(\w+)\$(\w+)", ";".join(uses))):
        source, name = edits.rule_for_tag(kernel._source, rule, tag)
        kernel, uses = _edited(kernel, source), [use.replace(f"{rule}${tag}", name) for use in uses]
    return native["precompute"](kernel, uses if len(uses) > 1 else uses[0], *positional, **named)


@_for_entrypoints
def remove_unused_arguments(kernel: LoopKernel) -> LoopKernel:
    used = used_variables(kernel._source)
    return kernel._with(arguments=tuple(one for one in kernel._source.arguments if one.name in used))


def add_padding_to_avoid_bank_conflicts(program: Any, device: Any = None) -> Any:
    """Pads tiles for the banks of CUDA's shared memory, whatever `device` is."""
    return native["add_padding_to_avoid_bank_conflicts"](program)


@_for_entrypoints
def unprivatize_temporaries_with_inames(kernel: LoopKernel, privatizing_inames: Any, only_var_names: Any = None) -> Any:
    """Drops the axes that these inames subscript. As in Loopy, each must subscript one axis in every access."""
    inames, names = to_names(privatizing_inames), to_names(only_var_names or kernel.temporary_variables.keys())
    first: dict[str, Any] = {}
    for cell in nodes_of([(one.evaluated(), getattr(one, "assignees", ())) for one in kernel.instructions]):
        if isinstance(cell, p.Subscript) and variable_of(cell) in names:
            places = [str(index) if str(index) in inames else None for index in cell.index_tuple]
            if first.setdefault(variable_of(cell), places) != places:
                raise refusal(f"'{cell}' does not have {', '.join(inames)} where the other accesses do")
    return native["unprivatize_temporaries_with_inames"](kernel, privatizing_inames, only_var_names)


def find_padding_multiple(program: Any, variable: str, axis: int, align_bytes: int, allowed_waste: float = 0.1) -> int:
    """How many steps along an axis to keep together, so that padding them to `align_bytes` wastes little.

    As in Loopy, the stride counts in cells.
    """
    array = entry_of(program).get_var_descriptor(variable)
    shape = getattr(array, "shape", None)
    order = array.axis_order(len(shape)) if isinstance(shape, tuple) else []  # type: ignore[union-attr]
    inner: list[Any] = [shape[other] for other in order[order.index(axis) + 1 :]] if axis in order else [None]  # type: ignore[index]
    if not all(isinstance(extent, int) and extent > 0 for extent in inner):
        raise refusal(f"the stride of axis {axis} of '{variable}' is not a known constant")
    stride = math.prod(inner)
    return next(n for n in range(1, align_bytes + 1) if -n * stride % align_bytes <= allowed_waste * n * stride)


def find_instructions(program: Any, insn_match: Any) -> list[InstructionBase]:
    picks = parse_match(insn_match)
    kernels = [program[name] for name in program._sources()] if isinstance(program, TranslationUnit) else [program]
    return [one for kernel in kernels for one in kernel.instructions if picks(kernel, one)]


def find_rules_matching(program: Any, pattern: str) -> list[str]:
    return fnmatch.filter(entry_of(program).substitutions, pattern)


def find_one_rule_matching(program: Any, pattern: str) -> str:
    if len(found := find_rules_matching(program, pattern)) != 1:
        raise refusal(f"{len(found)} rules match '{pattern}', and not one")
    return found[0]


@for_each_kernel
def set_options(kernel: LoopKernel, flags: Any = None, **values: Any) -> LoopKernel:
    """See `Options`."""
    return kernel._with(options=Options(**{**vars(kernel.options), **option_values(flags), **values}))


def inline_callable_kernel(unit: TranslationUnit, function_name: str) -> TranslationUnit:
    """polyc inlines each call anyway. After this, the callers' attributes show that."""
    if function_name not in unit._sources():
        raise refusal(f"there is no kernel '{function_name}'")
    for name, source in unit._sources().items():
        if function_name in source.called:
            unit = unit.with_kernel(unit[name]._with(shows_callees=True))
    return unit


def register_callable(
    program: Any, function_identifier: str, callable_: Any, redefining_not_ok: bool = True
) -> TranslationUnit:
    """Lets the kernels call a ScalarCallable, or a kernel, by this name."""
    unit = program if isinstance(program, TranslationUnit) else TranslationUnit({program.name: program._source})
    member = (
        callable_
        if isinstance(callable_, ScalarCallable)
        else replace(entry_of(callable_)._source, name=function_identifier)
    )
    if redefining_not_ok and unit._members.get(function_identifier, member) != member:
        raise refusal(f"'{function_identifier}' is already registered")
    return TranslationUnit({**unit._members, function_identifier: member}, unit.entrypoints)


@for_each_kernel
def register_preamble_generators(kernel: LoopKernel, preamble_generators: Iterable[Any]) -> LoopKernel:
    """Each is called at once, with a PreambleInfo, and yields pairs of a tag and C."""
    added = [pair for generator in preamble_generators for pair in generator(PreambleInfo(kernel))]
    return kernel._with(preambles=(*kernel.preambles, *added))


@for_each_kernel
def register_symbol_manglers(kernel: LoopKernel, manglers: Iterable[Any]) -> LoopKernel:
    """Each is called with the kernel and the name of a scalar, and gives None, or its dtype and its text in C."""
    source = kernel._source
    symbols = dict(source.symbols)
    for mangler in manglers:
        for name in source.read.difference(source.written, source.inames, source.sizes, symbols):
            if found := mangler(kernel, name):
                symbols[name] = (np.dtype(found[0].dtype if isinstance(found[0], NumpyType) else found[0]), found[1])
    return kernel._with(symbols=symbols, arguments=tuple(one for one in source.arguments if one.name not in symbols))
