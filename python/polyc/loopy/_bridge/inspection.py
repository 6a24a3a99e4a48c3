"""Reads polyc's description of a kernel back into Loopy's objects."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any

import islpy
import pymbolic.primitives as p

from ..._description import ArgumentInfo
from ..._function import Kernel
from ..data import AddressSpace, ArrayArg, Iname, SubstitutionRule, TemporaryVariable, ValueArg
from ..instruction import Assignment, BarrierInstruction, CallInstruction, InstructionBase, NoOpInstruction
from ..symbolic import Reduction, as_tuple, get_dependencies, parse, rewrite, substitute, variable_of
from ..types import auto
from .inference import Types
from .source import Argument, Source, field_variable, fields_of, written_instructions
from .text import split_outside_brackets

_LONG_NAMES = {"f": "float", "i": "int", "u": "uint", "c": "complex", "bf": "bfloat"}


def description_of(kernel: Kernel) -> dict[str, Any]:
    """Without the conversions that `assignment_to_subst` leaves, which name a temporary that is gone."""
    return dict(json.loads(re.sub(r"\btypeof\(\w+\)", "", kernel._description.text)))


def read_expression(text: str) -> Any:
    """For polyc's text, whose operators go from the left. pymbolic reads a * b // c as a * (b // c)."""

    def regrouped(node: Any) -> Any:
        right = node.children[-1] if isinstance(node, p.Product) else None
        if not isinstance(right, p.QuotientBase):
            return node
        return type(right)(regrouped(p.Product((*node.children[:-1], right.numerator))), right.denominator)

    def unmarked(node: Any) -> Any:
        return node.parameters[0] if isinstance(node, p.Call) and node.function == p.Variable("_") else node

    # A value that took a temporary's place is converted to its type, which Loopy does not show.
    text = re.sub(r"\btypeof\(\w+\)", "", text)
    # Brackets become calls for a while, so that they are seen.
    return rewrite(rewrite(parse(re.sub(r"(?<![\w\]])\(", "_(", text)), regrouped), unmarked)


def numpy_name(name: str) -> str:
    """For one of polyc's names of types, such as "f32"."""
    return re.sub(r"^(bf|[fiuc])(?=\d+$)", lambda letters: _LONG_NAMES[letters[0]], name)


def argument_info(types: Types, kernel: Kernel) -> dict[str, ArgumentInfo]:
    """polyc's, with one entry for all the fields of a record."""
    built = kernel.argument_info
    for argument in types.source.arguments:
        names = [field_variable(argument.name, field) for field in fields_of(types.known.get(argument.name))]
        if parts := [built.pop(name) for name in names if name in built]:
            built[argument.name] = replace(parts[0], type=None, is_written=any(part.is_written for part in parts))
    return built


def arguments_of(types: Types, kernel: Kernel | None) -> list[Argument]:
    """With all that is inferred, and as a call names them."""
    source = types.source
    built = argument_info(types, kernel) if kernel else {}
    found: dict[str, Argument] = {}
    for argument in source.arguments:
        name = source.outer_name(argument.name)
        info = built.get(name)
        changes = {"name": name, "dtype": types.known.get(argument.name)}
        if isinstance(argument, ArrayArg):
            changes |= {"is_input": source.is_input(argument), "is_output": source.is_output(argument)}
            if info and argument.shape is not None:
                changes["shape"] = tuple(map(read_expression, info.shape))
        found[name] = argument.copy(**changes)
    for name, info in built.items():
        if name not in found and name not in source.fixed and not re.fullmatch(r".*_shape_\d+", name):
            found[name] = ValueArg(name, info.type and numpy_name(info.type))
    for step in source.steps:
        if step.transform == "set_argument_order":
            order = list(step.arguments["arg_names"])
            found = {name: found[name] for name in order + list(found) if name in found}
    return list(found.values())


def inames_of(source: Source, kernel: Kernel | None) -> dict[str, Iname]:
    built = kernel.inames if kernel else dict.fromkeys(sorted(source.inames))
    return {
        name: Iname(name, source.iname_tags.get(name, frozenset()).union([tag] if tag else []))
        for name, tag in built.items()
    }


def rules_of(kernel: Kernel) -> dict[str, SubstitutionRule]:
    rules = description_of(kernel)["rules"].items()
    return {name: SubstitutionRule(name, rule["parameters"], read_expression(rule["body"])) for name, rule in rules}


def temporaries_of(types: Types, kernel: Kernel | None) -> dict[str, TemporaryVariable]:
    written = {name: one.copy(dtype=types.known.get(name)) for name, one in types.source.temporaries.items()}
    if kernel is None:
        return written
    found = {} if types.source.steps else dict(written)
    description = description_of(kernel)
    used = set(re.findall(r"\w+", " ".join(entry["text"] for entry in description["instructions"])))
    for entry in description["temporaries"]:
        name = entry["name"]
        if entry["is_accumulator"] or name not in used or (name not in written and not types.source.steps):
            continue
        shape = [None if extent is None else read_expression(extent) for extent in entry["shape"]]
        extents = _written_extents(name, description) if None in shape else tuple(shape)
        space = AddressSpace.__members__.get(entry["address_space"].upper(), auto)
        found[name] = written.get(name, TemporaryVariable(name)).copy(shape=extents, address_space=space)
    return found


def _written_extents(name: str, description: dict[str, Any]) -> Any:
    """The box around the cells that are written, if it is constant."""
    cells = None
    for entry in description["instructions"]:
        target = re.search(rf"(?:^|: ){name}(\[.*?\]) = ", entry["text"])
        if target is None:
            continue
        parameters, inames = re.findall(r"\[.*?\]", entry["domain"])[:2]
        try:
            touched = islpy.Set(entry["domain"]).apply(islpy.Map(f"{parameters} -> {{ {inames} -> {target[1]} }}"))
        except islpy.Error:
            return auto
        touched = touched.project_out(islpy.dim_type.param, 0, touched.dim(islpy.dim_type.param))
        cells = touched if cells is None else cells | touched
    if cells is None or cells.is_empty() or not cells.is_bounded():
        return auto
    axes = range(cells.dim(islpy.dim_type.set))
    return tuple((cells.dim_max_val(axis) - cells.dim_min_val(axis)).to_python() + 1 for axis in axes)


def domains_of(kernel: Kernel) -> list[Any]:
    """One for each set of iterations that an instruction has."""
    return [islpy.Set(text) for text in dict.fromkeys(one.domain for one in kernel.instructions)]


def inferred_instructions(source: Source, kernel: Kernel | None) -> list[InstructionBase]:
    """As they were written, with the inames that they get from the scalars that they read."""
    built = {one.id: one.inames for one in kernel.instructions} if kernel else {}
    return [one.copy(within_inames=built.get(str(one.id), one.within_inames)) for one in written_instructions(source)]


def built_instructions(source: Source, kernel: Kernel) -> list[InstructionBase]:
    """As the transforms left them, with rules expanded. The three steps of a reduction become one expression again."""
    entries = description_of(kernel)["instructions"]
    own_tags = {one.id: one.tags for one in source.instructions}
    outer_inames: dict[str, list[str]] = {}
    reductions: dict[str, Any] = {}
    folded: dict[str, set[str]] = {}
    found: list[InstructionBase] = []
    for entry in entries:
        *guard, text = split_outside_brackets(entry["text"], ": ") if entry["text"][:3] == "if " else [entry["text"]]
        before = set().union(*(folded.get(id, {id}) for id in entry["depends_on"]))
        if step := re.fullmatch(r"(.*?) = (\w+)\.(start|update|finish|scan)\((.*)\)", text):
            folded[entry["id"]] = before
            targets = [variable_of(read_expression(target)) for target in split_outside_brackets(step[1], ", ")]
            if step[3] == "start":
                outer_inames[targets[0]] = entry["inames"]
            elif step[3] == "update":
                values = [read_expression(value) for value in split_outside_brackets(step[4], ", ")[len(targets) :]]
                inames = tuple(name for name in entry["inames"] if name not in outer_inames.get(targets[0], ()))
                value = values[0] if len(values) == 1 else tuple(values)
                reductions |= dict.fromkeys(targets, Reduction(step[2], inames, _unfolded(value, reductions)))
            continue
        options = {
            "depends_on": before,
            "depends_on_is_final": True,
            "within_inames": entry["inames"],
            "within_inames_is_final": True,
            "predicates": [read_expression(condition[3:]) for condition in guard],
            "tags": own_tags.get(entry["id"], frozenset()).union(entry["tags"]),
        }
        found.append(_instruction(entry["id"], text, reductions, options))
    return found


def _unfolded(expr: Any, reductions: dict[str, Any]) -> Any:
    if reductions.keys().isdisjoint(get_dependencies(expr)):
        return expr

    def whole(node: Any) -> Any:
        return node.aggregate if isinstance(node, p.Subscript) and variable_of(node) in reductions else node

    return substitute(rewrite(expr, whole), reductions)


def _instruction(id: str, text: str, reductions: dict[str, Any], options: dict[str, Any]) -> InstructionBase:
    if text == "... nop":
        return NoOpInstruction(id, **options)
    if text.startswith("... "):
        return BarrierInstruction(id, synchronization_kind="global" if text[4] == "g" else "local", **options)
    targets, values = (as_tuple(read_expression(side)) for side in text.split(" = ", 1))
    value = _unfolded(values[0], reductions)
    return (
        Assignment(targets[0], value, id, **options)
        if len(targets) == 1
        else CallInstruction(targets, value, id, **options)
    )
