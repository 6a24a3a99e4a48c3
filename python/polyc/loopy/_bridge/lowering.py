"""Builds polyc's kernel for a Source: calls the kernel builder, links the callees, and applies the transforms."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pymbolic.primitives as p

from ..._builder import KernelBuilder
from ..._calls import apply_transform, fuse_kernels, merge
from ..._errors import refusal
from ..._function import Kernel
from ..data import AddressSpace, ArrayArg, TemporaryVariable
from ..instruction import BarrierInstruction, CInstruction, InstructionBase, MultiAssignmentBase
from ..symbolic import get_dependencies, to_names
from ..types import auto
from .inference import INT32, Library, Scope, Types, bind_call
from .printing import Printer, c_type, checked_name, is_slice, number_text
from .source import Source, Step, fresh_name
from .storage import in_plain_variables

_DONE = "done_"
"""The output that a callee gets if it has none."""
_PRINTF = "#if !defined(__cplusplus)\nint printf(const char*, ...);\n#endif"
"""OpenCL and CUDA have it built in."""


@dataclass(frozen=True)
class _Recipe:
    """An unscheduled kernel. Equal recipes are built once."""

    name: str
    calls: tuple[tuple[Any, ...], ...] = ()
    """Of the builder: each is the name of a function, and its arguments."""
    fixed: tuple[tuple[str, Any], ...] = ()
    callees: tuple[_Recipe, ...] = ()
    parts: tuple[_Recipe, ...] = ()
    data_flow: tuple[tuple[str, int, int], ...] = ()


def _build(recipe: _Recipe) -> Kernel:
    if recipe.parts:
        return fuse_kernels(map(caches.built, recipe.parts), data_flow=recipe.data_flow or None)
    builder = KernelBuilder(recipe.name)
    for function, *arguments in recipe.calls:
        getattr(builder, function)(*arguments)
    kernel = builder.build()
    if recipe.callees:
        kernel = merge([kernel, *map(caches.built, recipe.callees)])
    return apply_transform("fix_parameters", kernel, (), dict(recipe.fixed)) if recipe.fixed else kernel


def _apply(kernel: Kernel, step: Step) -> Kernel:
    return apply_transform(step.transform, kernel, (), step.arguments)


class _Caches:
    """Each transform of the layer builds its kernel anew, so all but its last step must come from here."""

    def __init__(self) -> None:
        self.built = functools.lru_cache(maxsize=128)(_build)
        self.applied = functools.lru_cache(maxsize=1024)(_apply)


caches = _Caches()


def lower(types: Types) -> Kernel:
    types = in_plain_variables(types)
    writer = _Writer(types, types.source.name)
    kernel = caches.built(writer.recipe())
    for step in (*writer.inherited_steps, *types.source.steps):
        kernel = caches.applied(kernel, step)
    for step in writer.last_steps:
        # A transform may have removed a temporary.
        if any(f"temp {name} " in str(kernel) for name in step.arguments["names"]):
            kernel = _apply(kernel, step)
    return kernel


def infer(source: Source, library: Library, given: Scope | None = None) -> Types:
    """With `given`, no more types will come."""
    return Types(source, library, given or {}, given is not None)


def _in_callee(step: Step, prefix: str, callee: str) -> Step:
    """The same for a callee's loops, by the names that they have once it is inlined."""
    arguments = dict(step.arguments)
    is_on_loops = step.transform in ("split_iname", "chunk_iname", "tag_inames", "prioritize_loops")
    if not (is_on_loops or step.transform == "alias_temporaries") or arguments.get("within"):
        raise refusal(f"{step.transform} cannot be applied to the callee '{callee}'; apply it to the merged kernel")
    for key in ("split_iname", "outer_iname", "inner_iname"):
        if arguments.get(key):
            arguments[key] = prefix + arguments[key]
    for key in arguments.keys() & {"loop_priority", "names"}:
        arguments[key] = [prefix + name for name in to_names(arguments[key])]
    if "iname_to_tag" in arguments:
        arguments["iname_to_tag"] = {prefix + name: tag for name, tag in arguments["iname_to_tag"].items()}
    return step.variant(prefix, **arguments)


class _Writer:
    """Makes the recipe of one kernel."""

    def __init__(self, types: Types, name: str, is_callee: bool = False) -> None:
        self._types, self._source, self._name, self._is_callee = types, types.source, name, is_callee
        self._printer = Printer(types)
        self._calls: list[tuple[Any, ...]] = []
        self._callees: dict[str, _Recipe] = {}
        self._callees_by_prefix = Counter(
            callee.source.name[:4] for one in self._source.instructions if (callee := types.callee_of(one))
        )
        self.inherited_steps: list[Step] = []
        """The callees' transforms."""
        self.last_steps: list[Step] = []

    def recipe(self) -> _Recipe:
        source = self._source
        if not source.parts:
            return self._recipe_of(source)
        parts = []
        for part in source.parts:
            instructions = tuple(one for one in source.instructions if one.id in part.ids)
            parts.append(
                replace(
                    self._recipe_of(replace(source, instructions=instructions, domains=part.domains)), name=part.name
                )
            )
        return _Recipe(self._name, parts=tuple(parts), data_flow=source.data_flow)

    def _recipe_of(self, source: Source) -> _Recipe:
        self._calls, self._callees, self._printer = [], {}, Printer(self._types)
        lines = list(self._lines(source))
        for domain in source.domains:
            if domain.inames or domain.constraints:
                self._calls.append(("domains", f"{{ [{', '.join(domain.inames)}] : {domain.constraints or 'true'} }}"))
        self._calls += [("assumptions", assumption) for assumption in source.assumptions]
        named = source.constrained
        fixed = tuple((name, value) for name, value in source.fixed.items() if name in named)
        # Subscripts are checked before any transform, and need only be in range at these sizes.
        self._calls += [("assumptions", f"{name} = {value}") for name, value in fixed]
        self._declare(source)
        self._calls += [("rule", name, *rule) for name, rule in self._printer.rules.items()]
        if functions := self._printer.functions.values():
            preambles = [_PRINTF, *(code for _, code in sorted(self._printer.preambles.items()))]
            self._calls += [("preamble", f"{code}\n") for code in preambles + [code for _, code in functions]]
            lines = [line for line, _ in functions] + lines
        self._calls.append(("lines", "\n".join(lines)))
        return _Recipe(self._name, tuple(self._calls), fixed, tuple(self._callees.values()))

    def _declare(self, source: Source) -> None:
        used = used_variables(source)
        for argument in source.arguments:
            name, dtype = argument.name, self._type_name(argument.name)
            if name not in used:
                continue
            if isinstance(argument, ArrayArg):
                self._calls.append(("array", name, dtype, self._shape(argument)))
                if isinstance(argument.offset, p.ExpressionNode):
                    self._calls.append(("assume", f"{self._printer.text(argument.offset)} >= 0"))
            elif argument.dtype or (dtype and name not in source.sizes):
                self._calls.append(("scalar", name, dtype))
        storages: dict[str, list[str]] = {}
        for name, temporary in source.temporaries.items():
            if name in used:
                self._declare_temporary(temporary)
                storages.setdefault(temporary.base_storage or "", []).append(name)
        for storage, names in storages.items():
            if storage and len(names) > 1:
                self.last_steps.append(
                    Step("alias_temporaries", {"names": names, "synchronize_for_exclusive_use": False})
                )

    def _type_name(self, name: str) -> str | None:
        dtype = self._types.known.get(name)
        return None if dtype is None else str(dtype.name)

    def _shape(self, array: Any) -> tuple[str, ...] | None:
        return tuple(map(self._printer.text, array.shape)) if isinstance(array.shape, tuple) else None

    def _declare_temporary(self, temporary: TemporaryVariable) -> None:
        declared = (temporary.name, self._type_name(temporary.name), self._shape(temporary) or ())
        has_space = temporary.address_space is not auto and self._source.target.language != "c"
        space = AddressSpace(temporary.address_space).name.lower() if has_space else None
        if temporary.initializer is None:
            self._calls.append(("temporary", *declared, space))
            return
        cells = temporary.initializer.ravel().tolist()
        values = tuple(number_text(cell) if isinstance(cell, complex) else cell for cell in cells)
        if temporary.name in self._source.written:
            self._calls.append(("temporary", *declared, space, values))
        else:
            self._calls.append(("table", *declared, values))

    def _lines(self, source: Source) -> Iterator[str]:
        open_loops: list[tuple[str, int]] = []
        for one, exclusive in zip(source.instructions, _exclusive_arms(source.instructions)):
            loops = [loop for loop in one.placement.loops if loop[0] in one.within_inames]
            while open_loops != loops[: len(open_loops)]:
                open_loops.pop()
                yield "end"
            yield from (f"for {checked_name(iname)}" for iname, _ in loops[len(open_loops) :])
            open_loops = loops
            conditions = one.ordered_predicates()
            yield from (f"if {self._printer.text(condition)}" for condition in conditions)
            yield f"{self._statement(one)} {{{', '.join(self._options(one, exclusive))}}}"
            yield from ["end"] * len(conditions)
        yield from ["end"] * len(open_loops)
        if self._is_callee and not any(argument.name in source.written for argument in source.arguments):
            yield f"{_DONE} = 0 {{id={_DONE}}}"

    def _options(self, one: InstructionBase, exclusive: Iterable[str]) -> Iterator[str]:
        yield f"id={checked_name(one.id)}"
        dependencies = sorted(one.depends_on.union(exclusive))
        for pattern in dependencies:
            checked_name(pattern.replace("*", "_").replace("?", "_"))
        if one.depends_on_is_final:
            yield "dep=*"
        if dependencies:
            yield f"dep=:{':'.join(dependencies)}"
        inames = one.within_inames
        if one.within_inames_is_final:
            used = one.read_dependency_names(self._source.rule_reads) & self._source.inames
            yield f"inames={':'.join(map(checked_name, sorted(inames | used)))}"
        elif inames:
            yield f"inames=+{':'.join(map(checked_name, sorted(inames)))}"
        if tags := sorted(tag for tag in one.tags if isinstance(tag, str)):
            yield f"tags={':'.join(map(checked_name, tags))}"
        if duplicates := one.placement.duplicates:
            yield "dup=" + ":".join(
                "->".join(checked_name(name.strip()) for name in item.split("->")) for item in duplicates
            )
        if getattr(one, "atomicity", ()):
            yield "atomic"

    def _statement(self, one: InstructionBase) -> str:
        if isinstance(one, BarrierInstruction):
            return f"... {'g' if one.synchronization_kind == 'global' else 'l'}barrier"
        if isinstance(one, CInstruction) and one.code.strip():
            return self._c_statement(one)
        if not isinstance(one, MultiAssignmentBase):
            return "... nop"
        if callee := self._types.callee_of(one):
            return self._call(one, callee)
        if any(map(is_slice, one.assignees)):
            raise refusal(f"'{one}' calls no kernel that is known; merge the callee first")
        context = self._types.known.get(one.assignee_var_names()[0]) if one.assignees else None
        targets = ", ".join(map(self._printer.text, one.assignees)) or self._unused_result()
        return f"{targets} = {self._printer.text(one.expression, context)}"

    def _unused_result(self) -> str:
        name = fresh_name("unused", self._printer.names)
        self._calls.append(("temporary", name, "int32"))
        return name

    def _c_statement(self, one: CInstruction) -> str:
        inputs = one.inputs()
        parameters = {name: self._types.of(value, {}) for name, value in inputs.items()}
        arrays = [name for name in (*inputs, *one.assignee_var_names()) if self._is_array(name)]
        if len(one.assignees) > 1 or arrays:
            raise refusal(f"the CInstruction '{one.id}' can only use scalars, and assign to one")
        result = one.assignee_var_names()[0] if one.assignees else fresh_name("result", {*inputs})
        dtype = self._types.known.get(result) if one.assignees else INT32
        # The code may leave its assignee as it was.
        writers = sum(result in other.assignee_var_names() for other in self._source.instructions)
        if one.assignees and (writers > 1 or result not in self._source.temporaries):
            inputs[result], parameters[result] = p.Variable(result), dtype
        start = "" if result in inputs else f"{c_type(dtype)} {result} = 0;\n"
        function = self._printer.c_function(parameters, dtype, f"{start}{{\n{one.code}\n}}\nreturn {result};")
        target = result if one.assignees else self._unused_result()
        return f"{target} = {function}({', '.join(map(self._printer.text, inputs.values()))})"

    def _is_array(self, name: str) -> bool:
        shape = getattr(self._source.variables.get(name), "shape", None)
        return isinstance(shape, tuple) and shape != ()

    def _call(self, call: MultiAssignmentBase, types: Types) -> str:
        callee = types.source
        inputs, outputs = bind_call(call, callee)
        # The names in a callee get the start of its own, so that must be unique if a transform is to find them.
        is_shared = self._callees_by_prefix[callee.name[:4]] > 1 or any(
            name.startswith(f"{callee.name[:4]}_") for name in self._printer.names
        )
        writer = _Writer(in_plain_variables(types), callee.name, is_callee=True)
        recipe = writer.recipe()
        steps = (*writer.inherited_steps, *callee.steps)
        name = callee.name
        if self._callees.get(name, recipe) != recipe or ((steps or writer.last_steps) and is_shared):
            name = f"k{len(self._callees):03}_{name}"
        self._callees[name] = replace(recipe, name=name)
        self.inherited_steps += [_in_callee(step, f"{name[:4]}_", callee.name) for step in steps]
        self.last_steps += [_in_callee(step, f"{name[:4]}_", callee.name) for step in writer.last_steps]

        taken = (callee.read | (used_variables(callee) - callee.written)).intersection(inputs)
        passed = [f"{key}={self._passed(value, types.known.get(key))}" for key, value in inputs.items() if key in taken]
        written = [{**inputs, **outputs}[one.name] for one in callee.arguments if one.name in callee.written]
        targets = [self._passed(cell, None, is_target=True) for cell in written] or [f"[]: {self._unused_result()}"]
        return f"{', '.join(targets)} = {name}({', '.join(passed)})"

    def _passed(self, value: Any, dtype: Any, is_target: bool = False) -> str:
        is_whole = isinstance(value, p.Variable) and self._is_array(value.name)
        if is_whole:
            value = p.Subscript(value, (p.Slice((None,)),) * len(self._source.variables[value.name].shape))
        text = self._printer.text(value, dtype)
        return f"[]: {text}" if is_target and not is_slice(value) else text


def used_variables(source: Source) -> frozenset[str]:
    """Those that polyc's kernel has."""
    used = source.read | source.written | source.constrained
    arrays = [source.variables[name] for name in used if name in source.variables]
    layouts = [getattr(array, part, None) for array in arrays for part in ("shape", "offset")]
    return used | get_dependencies([layout for layout in layouts if layout is not None and layout is not auto])


def _exclusive_arms(instructions: Iterable[InstructionBase]) -> Iterator[list[str]]:
    """For each instruction, the earlier ones in another arm of its `if`s that it has to be ordered with.

    Each instruction gets an `if` of its own, so polyc cannot see that only one of them runs.
    """
    arms: dict[Any, list[InstructionBase]] = {}
    for one in instructions:
        rivals = [
            other
            for condition in one.placement.conditions
            if isinstance(condition, p.LogicalNot)
            for other in arms.get(condition.child, ())
        ]
        writes, reads = set(one.assignee_var_names()), one.read_dependency_names()
        yield [
            str(other.id)
            for other in rivals
            if (writes | reads).intersection(other.assignee_var_names()) or writes & other.read_dependency_names()
        ]
        for condition in one.placement.conditions:
            arms.setdefault(condition, []).append(one)
