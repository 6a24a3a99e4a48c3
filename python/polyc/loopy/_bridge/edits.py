"""Transforms that say more about what a kernel is. They change its Source, so its check sees them from the start."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Callable

import pymbolic.primitives as p

from ..._errors import refusal
from ..data import ValueArg
from ..instruction import BarrierInstruction, InstructionBase
from ..match import parse_match
from ..symbolic import TaggedVariable, rewrite, substitute, with_parts
from .source import Domain, Source, fresh_name, names_in_constraints, written_instructions
from .text import split_outside_brackets


def substituted(source: Source, values: Mapping[str, Any]) -> Source:
    """In instructions, rules and shapes."""

    def in_shape(variable: Any) -> Any:
        if not isinstance(getattr(variable, "shape", None), tuple):
            return variable
        return variable.copy(shape=substitute(variable.shape, values), offset=substitute(variable.offset, values))

    rules = {
        name: rule.copy(
            expression=substitute(rule.expression, {k: v for k, v in values.items() if k not in rule.arguments})
        )
        for name, rule in source.rules.items()
    }
    source = replace(source, rules={}).with_expressions(lambda expr: substitute(expr, values))
    return replace(source, rules=rules).with_variables(in_shape)


def fix_parameters(source: Source, values: Mapping[str, Any]) -> Source:
    for name, value in values.items():
        if not isinstance(source.variables.get(name), ValueArg):
            raise refusal(f"'{name}' is not a scalar argument of '{source.name}'")
        if not isinstance(value, numbers.Integral if name in source.sizes else numbers.Number):
            raise refusal(f"'{name}' cannot be {value!r}")
    if not values:
        return source
    values = {name: int(value) if name in source.sizes else value for name, value in values.items()}
    arguments = tuple(argument for argument in source.arguments if argument.name not in values)
    return substituted(replace(source, arguments=arguments, fixed={**source.fixed, **values}), values)


def assume(source: Source, assumptions: Any) -> Source:
    """One about temporaries is dropped, since no launch could check it."""
    text = " ".join(str(assumptions or "").split())
    text = Domain.parse(text).constraints if "{" in text else text
    is_conjunction = len(split_outside_brackets(text, r"\b(?:or|implies|exists)\b")) == 1
    parts = split_outside_brackets(text, r"\band\b") if is_conjunction else [text]
    kept = [
        part.strip() for part in parts if part.strip() and names_in_constraints(part).isdisjoint(source.temporaries)
    ]
    source = replace(source, assumptions=(*source.assumptions, *kept))
    added = sorted(source.constrained.difference(source.variables, source.fixed))
    return replace(source, arguments=(*source.arguments, *map(ValueArg, added)))


def matching_ids(source: Source, match: Any) -> set[str | None]:
    picks = parse_match(match)
    found = {one.id for one in written_instructions(source) if picks(source, one)}
    if not found:
        raise refusal(f"no instruction matches '{match}'")
    return found


def changed(
    source: Source, ids: Collection[str | None], change: Callable[[InstructionBase], InstructionBase]
) -> Source:
    return replace(source, instructions=tuple(change(one) if one.id in ids else one for one in source.instructions))


def add_dependency(source: Source, insn_match: Any, depends_on: Any) -> Source:
    is_id = isinstance(depends_on, str) and ":" not in depends_on
    before = matching_ids(source, f"id:{depends_on}" if is_id else depends_on)
    ids = matching_ids(source, insn_match)
    return changed(source, ids, lambda one: one.copy(depends_on=one.depends_on | (before - {one.id})))


def add_barrier(
    source: Source,
    insn_before: Any = "",
    insn_after: Any = "",
    id_based_on: str | None = None,
    tags: Any = None,
    synchronization_kind: str = "global",
    mem_kind: str | None = None,
    within_inames: Any = None,
) -> Source:
    if synchronization_kind not in ("global", "local"):
        raise refusal(f"a barrier is 'global' or 'local', not {synchronization_kind!r}")
    before, after = matching_ids(source, insn_before), matching_ids(source, insn_after)
    if within_inames is None:
        neighbours = [one for one in written_instructions(source) if one.id in before | after]
        within_inames = frozenset.intersection(*(one.within_inames for one in neighbours))
    barrier = BarrierInstruction(
        fresh_name(id_based_on or f"{synchronization_kind[0]}_barrier", {one.id for one in source.instructions}),
        synchronization_kind=synchronization_kind,
        depends_on=before,
        within_inames=within_inames,
        within_inames_is_final=True,
        tags=tags,
    )
    source = changed(source, after, lambda one: one.copy(depends_on=one.depends_on | {barrier.id}))
    return replace(source, instructions=(*source.instructions, barrier))


def remove_instructions(source: Source, ids: Collection[str]) -> Source:
    """What waited for them waits for what they waited for."""
    resolved = {one.id: one for one in written_instructions(source)}
    if unknown := sorted(set(ids).difference(resolved)):
        raise refusal(f"no instruction has the id '{unknown[0]}'")

    def kept(before: Collection[str], seen: frozenset[str] = frozenset()) -> set[str]:
        inherited = (kept(resolved[id].depends_on, seen | {id}) for id in before if id in ids and id not in seen)
        return set(before).difference(ids).union(*inherited)

    remaining = (one for one in source.instructions if one.id not in ids)
    return replace(
        source,
        instructions=tuple(one.copy(depends_on=kept(resolved[one.id].depends_on) - {one.id}) for one in remaining),
    )


def rule_for_tag(source: Source, rule: str, tag: str) -> tuple[Source, str]:
    """Gives the uses `rule$tag` a copy of the rule, and says what that is called."""
    name = fresh_name(f"{rule}_{tag}", {*source.variables, *source.inames, *source.rules})

    def is_use(node: Any) -> bool:
        return isinstance(node, TaggedVariable) and node.name == rule and tag in node.tags

    if rule not in source.rules or not any(map(is_use, source.nodes())):
        raise refusal(f"there is no use '{rule}${tag}' of a rule")
    source = source.with_expressions(lambda expr: rewrite(expr, lambda one: p.Variable(name) if is_use(one) else one))
    return replace(source, rules={**source.rules, name: source.rules[rule].copy(name=name)}), name


def expand_rules(source: Source, within: str) -> Source:
    """`within` matches an instruction and then the uses that nest in it, with "..." for any number of those."""
    patterns = [None if part.strip() == "..." else parse_match(part) for part in within.split(">")]
    rules = dict(source.rules)

    def matches(patterns: list[Any], stack: list[InstructionBase]) -> bool:
        if not patterns or not stack:
            return all(pattern is None for pattern in patterns)
        if patterns[0] is None:
            return matches(patterns[1:], stack) or matches(patterns, stack[1:])
        return bool(patterns[0](source, stack[0])) and matches(patterns[1:], stack[1:])

    def expanded(expr: Any, stack: list[InstructionBase], parameters: Collection[str] = ()) -> Any:
        head = expr.function if isinstance(expr, p.Call) else expr
        if not isinstance(head, p.Variable) or head.name not in source.rules or head.name in parameters:
            return with_parts(expr, lambda part: expanded(part, stack, parameters))
        rule, values = source.rules[head.name], expanded(getattr(expr, "parameters", ()), stack, parameters)
        inner = [*stack, InstructionBase(rule.name, tags=getattr(head, "tags", ()))]
        body = expanded(rule.expression, inner, rule.arguments)
        if matches(patterns, inner) and len(values) == len(rule.arguments):
            return substitute(body, dict(zip(rule.arguments, values)))
        if body != rule.expression:
            head = replace(head, name=fresh_name(rule.name, {*source.variables, *source.inames, *rules}))
            rules[head.name] = rule.copy(name=head.name, expression=body)
        return p.Call(head, values) if isinstance(expr, p.Call) else head

    instructions = tuple(
        one.with_transformed_expressions(functools.partial(expanded, stack=[one])) for one in source.instructions
    )
    return replace(source, instructions=instructions, rules=rules)
