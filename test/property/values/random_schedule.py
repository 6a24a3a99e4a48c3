"""Random schedules. A move adds a call of a transform, and the calls that prepare for it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace

from .description import Expr, If, Kernel, KernelCall, assignments, named, statements
from .dice import Dice
from .draft import Call, Draft, InapplicableError, Loop
from .knl import text_of

Move = Callable[[Draft], None]
MOVES: dict[Move, int] = {}
"""The weight of each move, which is high for those that substitute. A schedule makes its moves in this order."""


def move(weight: int) -> Callable[[Move], Move]:
    def register(function: Move) -> Move:
        MOVES[function] = weight
        return function

    return register


@move(1)
def batch(draft: Draft) -> None:
    arguments = [one for one in draft.kernel.variables.values() if one.role != "temporary"]
    draft.call("to_batched", 2, ", ".join(one.name for one in arguments if one.shape))


@move(0)
def rename_argument(draft: Draft) -> None:
    draft.call("rename_argument", draft.pick(draft.reads())[1].name, "renamed")


@move(1)
def describe_arguments(draft: Draft) -> None:
    variable = draft.kernel.variables[draft.pick(draft.reads())[1].name]
    untyped = {one.name: one.type for one in draft.kernel.having_role("input") if not one.is_typed}
    draft.call(draft.pick(["add_dtypes", "add_and_infer_dtypes"]), {variable.name: variable.type, **untyped})
    draft.call("set_argument_order", variable.name)
    draft.call("set_array_axis_names", variable.name, ["row", "column"][: len(variable.shape)])


@move(14)
def fix_parameters(draft: Draft) -> None:
    scalars = [variable for variable in draft.kernel.having_role("input") if not variable.shape]
    fixed = {name for call in draft.calls if call.transform == "fix_parameters" for name in call.keywords}
    for variable in draft.dice.shuffled([one for one in scalars if one.name not in fixed])[: draft.dice.between(1, 3)]:
        value = variable.data[()]
        # A whole float is also written as an integer, which must not change its type.
        written = int(value) if isinstance(value, float) and value.is_integer() else value
        draft.call("fix_parameters", **{variable.name: draft.pick([written, named(variable.name)])})


@move(2)
def assume(draft: Draft) -> None:
    n = draft.kernel.variables["n"].data[()]
    draft.call("assume", draft.pick([f"n = {n}", f"n <= {n}", f"n mod 2 = {n % 2}", "n >= 1"]))


@move(1)
def inline_callee(draft: Draft) -> None:
    call = draft.pick([root for root in draft.kernel.body if isinstance(root, KernelCall)])
    draft.call("inline_callable_kernel", call.callee.name)


@move(12)
def assignment_to_subst(draft: Draft) -> None:
    nest, variable = draft.pick(draft.temporaries())
    draft.call("assignment_to_subst", variable.name)
    draft.inlined.add(variable.name)
    draft.arrays = [name for name in draft.arrays if name != variable.name]
    draft.rules[f"{variable.name}_subst"] = nest + 1 if variable.shape else nest


@move(5)
def extract_subst(draft: Draft) -> None:
    nest, assign = draft.pick(draft.assignments())
    parts = [node for node in assign.value.nodes() if node.args and node.op not in ("reduce", "rule")]
    part = draft.pick(
        [one for one in parts if all(node.name not in draft.inlined and node.op != "rule" for node in one.nodes())]
    )
    leaves = [node for node in part.nodes() if not node.args]
    hole = draft.pick(leaves)
    if hole.op == "literal":
        template = replace(part, args=tuple(named("hole") if arg == hole else arg for arg in part.args))
    else:
        template = part.substituted({hole.name: named("hole")})
    name = f"extracted{len(draft.rules)}"
    draft.call("extract_subst", name, text_of(template), "" if template == part else "hole")
    draft.rules[name] = nest


@move(2)
def expand_subst(draft: Draft) -> None:
    draft.pick(list(draft.rules))
    draft.call("expand_subst")
    draft.rules.clear()


@move(4)
def partition_instruction(draft: Draft) -> None:
    nest, assign = draft.pick([pair for pair in draft.assignments() if pair[1].value.op != "reduce"])
    iname = draft.pick(
        [node.name for node in assign.target.args if node.op == "name"] or [draft.nest_loops(nest)[0].iname]
    )
    conditions = [[f"{iname} < 2"], [f"{iname} = 0", f"{iname} = n - 1"], [f"{iname} < n - 3"], [f"{iname} % 2 == 0"]]
    draft.call("partition_instruction", assign.id, draft.pick(conditions))


@move(1)
def assume_distinct(draft: Draft) -> None:
    scatters = [pair for pair in draft.assignments() if any(arg.op == "cell" for arg in pair[1].target.args)]
    nest, assign = draft.pick(scatters)
    loop = draft.nest_loops(nest)[0]
    draft.call("assume_distinct", assign.target.name, loop.iname)
    draft.split(loop, 4, "g.0", "l.0")


@move(1)
def add_inames_to_insn(draft: Draft) -> None:
    inner = draft.free_loop(lambda loop: loop.iname[0] == "j")
    variable = draft.pick([one for nest, one in draft.temporaries() if nest == inner.nest])
    draft.call("add_inames_to_insn", inner.iname, f"writes:{variable.name}")


@move(1)
def remove_inames_from_insn(draft: Draft) -> None:
    nest, variable = draft.pick(draft.temporaries())
    values = [assign for _, assign in draft.assignments() if assign.target.name == variable.name]
    used = {node.name for assign in values for node in draft.kernel.nodes([assign])}
    loop = draft.free_loop(lambda loop: loop.nest == nest and loop.iname[0] == "i" and loop.iname not in used)
    draft.call("remove_inames_from_insn", loop.iname, f"writes:{variable.name}")


@move(1)
def remove_predicates_from_insn(draft: Draft) -> None:
    tests = [one for one in statements(draft.kernel.body) if isinstance(one, If) and len(one.body) > 1]

    def can_be_named(test: If) -> bool:
        nodes = [*test.condition.nodes(), assignments(test.body)[0].target]
        is_gone = any(node.op in ("rule", "reduce") or node.name in draft.inlined for node in nodes)
        return not is_gone and any(node.op == "cell" for node in nodes)

    test = draft.pick([one for one in tests if can_be_named(one)])
    draft.call("remove_predicates_from_insn", text_of(test.condition), f"id:{assignments(test.body)[0].id}")


@move(2)
def privatize(draft: Draft) -> None:
    nest, variable = draft.pick([pair for pair in draft.temporaries() if not pair[1].shape])
    iname = draft.nest_loops(nest)[0].iname
    draft.call("privatize_temporaries_with_inames", iname, variable.name)
    if draft.dice.percent(50):
        draft.call("unprivatize_temporaries_with_inames", iname, variable.name)
    else:
        draft.call("duplicate_inames", iname, f"writes:{variable.name}")


@move(1)
def duplicate_inames(draft: Draft) -> None:
    loop = draft.free_loop(lambda loop: not loop.is_reduction)
    draft.call("duplicate_inames", loop.iname, f"iname:{loop.iname}", draft.rename(loop, f"{loop.iname}_copy"))
    draft.call("remove_unused_inames")


@move(3)
def rename_loops(draft: Draft) -> None:
    loop = draft.free_loop()
    others = [one for one in draft.loops if one.nest != loop.nest and one.iname[0] == loop.iname[0] and not one.tag]
    if others:
        draft.call("rename_iname", loop.iname, draft.pick(others).iname, existing_ok=True)
        draft.swap(loop)
        return
    first, second, third = (f"{loop.iname}_{suffix}" for suffix in "abc")
    draft.call("rename_iname", loop.iname, first)
    draft.call("rename_inames", first, second)
    draft.call("rename_inames_in_batch", {draft.rename(loop, third): second})


@move(6)
def remap(draft: Draft) -> None:
    loop = draft.free_loop()
    old, new = loop.iname, draft.rename(loop, f"{loop.iname}_mapped")
    value = draft.pick([f"{old} + 3", f"{old} - 2", f"{old} + n", f"2*{old}", f"n - {old}", f"-{old}"])
    if draft.dice.percent(50):
        draft.call("affine_map_inames", old, new, f"{new} = {value}")
    else:
        draft.call("map_domain", f"{{ [{old}] -> [{new}] : {new} = {value} }}")


@move(6)
def join_inames(draft: Draft) -> None:
    inner = draft.free_loop(lambda loop: loop.length and not loop.is_reduction)
    outer = draft.free_loop(lambda loop: loop.nest == inner.nest and loop != inner and not loop.is_reduction)
    joined = Loop(f"{outer.iname}_joined", inner.nest, None, False)
    draft.call("join_inames", [outer.iname, inner.iname], joined.iname)
    draft.swap(outer, joined)
    draft.swap(inner)


@move(2)
def split_reduction(draft: Draft) -> None:
    loop = draft.free_loop(lambda loop: loop.is_reduction)
    draft.call("make_reduction_inames_unique", loop.iname)
    parts = draft.split(loop, draft.dice.between(2, 4), None, draft.inner_tag(loop))
    draft.call(draft.pick(["split_reduction_inward", "split_reduction_outward"]), draft.pick(parts).iname)


@move(2)
def reduction_arg_to_subst_rule(draft: Draft) -> None:
    loop = draft.free_loop(lambda loop: loop.is_reduction)
    draft.call("reduction_arg_to_subst_rule", loop.iname)
    draft.rules[f"red_{loop.iname}_arg"] = loop.nest


@move(1)
def fuse_reductions(draft: Draft) -> None:
    draft.call("fuse_reductions", draft.free_loop(lambda loop: loop.is_reduction).iname)


@move(1)
def pad_tiles(draft: Draft) -> None:
    sums = [(nest, assign.value) for nest, assign in draft.assignments() if assign.value.op == "reduce"]
    nest, total = draft.pick(sums)
    arrays = list(dict.fromkeys(node.name for node in draft.kernel.expanded(total).nodes() if node.op == "cell"))
    loop = draft.free_loop(lambda loop: loop.nest == nest and not loop.is_reduction)
    reduced = draft.free_loop(lambda loop: loop.nest == nest and loop.is_reduction and loop.length)
    _, inner = draft.split(loop, 4, None, draft.pick(["l.0", None]))
    for array in arrays:
        draft.call("add_prefetch", array, [inner.iname, reduced.iname])
    draft.call("pad_tiles", [f"{array}_fetch" for array in arrays])


@move(1)
def prefetch_to_cache(draft: Draft) -> None:
    nest, read = draft.pick(draft.reads())
    draft.split(draft.free_loop(lambda loop: loop.nest == nest and loop.iname[0] == "i"), 4, "g.0", "l.0")
    draft.call("prefetch_to_cache", read.name, distance=64)


def spread(draft: Draft, loop: Loop, *levels: tuple[str, int | None, str | None]) -> list[str]:
    """Each level has the suffix that `distribute` gives its iname, a length and a tag. Returns the inames."""
    draft.call("distribute", loop.iname, [(length, tag) for _, length, tag in levels])
    parts = [replace(loop, iname=f"{loop.iname}_{suffix}", length=length, tag=tag) for suffix, length, tag in levels]
    draft.swap(loop, *parts)
    return [part.iname for part in parts]


def require_plain_nest(draft: Draft) -> None:
    """Whole warps and whole boxes are lost where other nests, conditions or fixed sizes cut the loops short."""
    is_guarded = any(isinstance(one, If) for one in statements(draft.kernel.body))
    if (
        len(draft.kernel.body) > 1
        or is_guarded
        or any(call.transform in ("fix_parameters", "assume") for call in draft.calls)
    ):
        raise InapplicableError


def rows_and_columns(draft: Draft, cells: list[Expr]) -> tuple[str, Loop, Loop]:
    """An array with two axes, and the loops that go along them."""
    free = {named(loop.iname): loop for loop in draft.loops if not (loop.tag or loop.length or loop.is_reduction)}
    chosen = draft.pick([one for one in cells if len(free.keys() & one.args) == 2])
    return chosen.name, free[chosen.args[0]], free[chosen.args[1]]


@move(1)
def pipeline(draft: Draft) -> None:
    require_plain_nest(draft)
    nest, read = draft.pick(draft.reads())
    loop = draft.free_loop(lambda loop: loop.nest == nest and loop.iname[0] == "i" and named(loop.iname) in read.args)
    short = [one.iname for one in draft.nest_loops(nest) if one.length]
    # The turns are the innermost level, so that even a short loop goes round the ring.
    _, threads, turns = spread(draft, loop, ("block", None, "g.0"), ("thread", 32, "l.0"), ("step", 5, "for"))
    draft.call("add_prefetch", read.name, [threads, *short], fetch_bounding_box=True, temporary_address_space="local")
    draft.call("pipeline", f"{read.name}_fetch", turns, draft.dice.between(2, 4), copy_engine=draft.dice.percent(50))


@move(1)
def swizzle_tiles(draft: Draft) -> None:
    require_plain_nest(draft)
    array, rows, columns = rows_and_columns(draft, [read for _, read in draft.reads()])
    _, down = spread(draft, rows, ("block", None, "g.0"), ("thread", 8, "l.0"))
    _, along = draft.split(columns, 128, None, None)
    draft.call("add_prefetch", array, [down, along.iname], temporary_address_space="local")
    draft.call("swizzle_tiles", f"{array}_fetch")


@move(1)
def store_in_bulk(draft: Draft) -> None:
    require_plain_nest(draft)
    outputs = {one.name for one in draft.kernel.having_role("output")}
    targets = [assign.target for _, assign in draft.assignments() if assign.target.name in outputs]
    array, rows, columns = rows_and_columns(draft, targets)
    spread(draft, rows, ("block", None, "g.0"), ("thread", 8, "l.1"))
    spread(draft, columns, ("block", None, "g.1"), ("step", 4, "ilp"), ("thread", 4, "l.0"), ("lane", 2, "vec"))
    draft.call("store_in_bulk", array)


@move(2)
def cluster_blocks(draft: Draft) -> None:
    loop = draft.free_loop(lambda one: one.is_reduction and not any(other.tag for other in draft.nest_loops(one.nest)))
    spread(draft, loop, ("step", None, "for"), ("block", draft.dice.between(2, 3), "g.0"), ("thread", 2, "l.0"))
    draft.call("cluster_blocks", f"{loop.iname}_block")


@move(2)
def order_blocks(draft: Draft) -> None:
    loop = draft.free_loop(lambda loop: loop.iname[0] == "i")
    blocks, _ = draft.split(loop, 2, "g.0", draft.inner_tag(loop))
    with contextlib.suppress(InapplicableError):
        draft.split(draft.free_loop(lambda one: one.nest == loop.nest and one.iname[0] == "j"), 2, "g.1", None)
    draft.call("order_blocks", blocks.iname, band=draft.dice.between(0, 3), resident=draft.dice.between(0, 2))


@move(14)
def split_iname(draft: Draft) -> None:
    loop = draft.free_loop()
    draft.split(loop, draft.pick([1, 2, 3, 4, 4, 8]), draft.outer_tag(loop), draft.inner_tag(loop))


@move(2)
def chunk_iname(draft: Draft) -> None:
    loop = draft.free_loop(lambda loop: loop.length or not loop.is_reduction)
    count, tag = draft.dice.between(1, 3), draft.outer_tag(loop)
    draft.call("chunk_iname", loop.iname, count, outer_tag=tag)
    outer = replace(loop, iname=f"{loop.iname}_outer", length=count, tag=tag)
    draft.swap(loop, outer, replace(loop, iname=f"{loop.iname}_inner", length=None))


@move(2)
def unroll(draft: Draft) -> None:
    loop, count = draft.free_loop(), draft.dice.between(1, 3)
    draft.call("unroll", loop.iname, count)
    inner = replace(loop, iname=f"{loop.iname}_inner", length=count, tag="unr")
    draft.swap(loop, replace(loop, iname=f"{loop.iname}_outer", length=None), inner)


@move(3)
def distribute(draft: Draft) -> None:
    loop = draft.free_loop()
    threads, lanes = draft.free_axis("l", loop.nest), draft.pick([2, 4])
    spread(draft, loop, ("step", None, "for"), ("thread", 2, threads), ("lane", lanes, "vec"))


@move(6)
def tag_inames(draft: Draft) -> None:
    loop = draft.free_loop(lambda loop: loop.length or not loop.is_reduction)
    tag = (draft.inner_tag(loop) if loop.length else draft.free_axis("g", loop.nest)) or "for"
    draft.call("tag_inames", f"{loop.iname}:{tag}")
    draft.swap(loop, replace(loop, tag=tag))


@move(1)
def untag_inames(draft: Draft) -> None:
    loop = draft.free_loop()
    draft.call("tag_inames", f"{loop.iname}:g.2")
    draft.call("untag_inames", loop.iname)


@move(2)
def prioritize_loops(draft: Draft) -> None:
    loops = [loop.iname for loop in draft.nest_loops(draft.free_loop().nest) if not loop.is_reduction]
    draft.pick(loops[1:])
    draft.call("prioritize_loops", draft.dice.shuffled(loops))


def note_tile(draft: Draft, tile: str, nest: int, sweep: str) -> None:
    around = [loop for loop in draft.nest_loops(nest) if loop.tag is None and loop.iname not in sweep.split(", ")]
    if sweep:
        draft.arrays.append(tile)
    if sweep and around and draft.dice.percent(50):
        draft.call("double_buffer", tile, around[-1].iname)


@move(16)
def precompute(draft: Draft) -> None:
    rule = draft.pick(list(draft.rules))
    nest = draft.rules.pop(rule)
    sweep = draft.sweep(nest)
    draft.call("precompute", rule, sweep, default_tag=draft.pick([None, None, "l.auto", "unr"]))
    note_tile(draft, rule, nest, sweep)


@move(5)
def add_prefetch(draft: Draft) -> None:
    nest, read = draft.pick(draft.reads())
    sweep = draft.sweep(nest)
    draft.call("add_prefetch", read.name, sweep, default_tag=draft.pick([None, "l.auto"]))
    note_tile(draft, f"{read.name}_fetch", nest, sweep)


@move(0)
def double_buffer(draft: Draft) -> None:
    rule = draft.pick(list(draft.rules))
    nest = draft.rules.pop(rule)
    outer, inner = draft.split(draft.free_loop(lambda loop: loop.nest == nest), 2, None, None)
    draft.call("precompute", rule, [loop.iname for loop in draft.nest_loops(nest) if loop.length or loop == inner])
    draft.call("double_buffer", rule, outer.iname)


@move(3)
def buffer_array(draft: Draft) -> None:
    nest, assign = draft.pick([pair for pair in draft.assignments() if pair[1].target.args])
    draft.call("buffer_array", assign.target.name, draft.sweep(nest), default_tag=draft.pick([None, "l.auto"]))


@move(3)
def realize_reduction(draft: Draft) -> None:
    draft.pick([loop for loop in draft.loops if loop.is_reduction])
    draft.call("realize_reduction", automagic_scans_ok=True)


@move(1)
def lay_out(draft: Draft) -> None:
    name = draft.pick([one.name for _, one in draft.temporaries() if one.shape])
    draft.call("tag_array_axes", name, "N0")
    draft.call("split_array_axis", name, 0, draft.dice.between(2, 3), draft.pick(["C", "F"]))
    draft.call("add_padding", name, 0, 24)


@move(1)
def split_array_dim(draft: Draft) -> None:
    name = draft.pick([one.name for _, one in draft.temporaries() if one.shape])
    draft.call("split_array_dim", [(name, 0)], draft.dice.between(2, 3), draft.dice.percent(50))
    draft.call("add_padding_to_avoid_bank_conflicts")


@move(1)
def concatenate_arrays(draft: Draft) -> None:
    arrays = {one.name: one.type for _, one in draft.temporaries() if one.shape}
    type_ = draft.pick(list(arrays.values()))
    draft.call("concatenate_arrays", [name for name in arrays if arrays[name] == type_])


@move(2)
def place_temporary(draft: Draft) -> None:
    name = draft.pick(draft.arrays + [one.name for _, one in draft.temporaries()])
    transform = draft.pick(["set_temporary_address_space", "set_temporary_scope"])
    draft.call(transform, name, draft.pick(["private", "local", "global"]))


@move(1)
def alias_temporaries(draft: Draft) -> None:
    scalars = [(nest, one) for nest, one in draft.temporaries() if not one.shape]
    nest, first = draft.pick(scalars)
    second = draft.pick([one for other, one in scalars if other != nest and one.type == first.type])
    draft.call("alias_temporaries", [first.name, second.name])


@move(2)
def add_barrier(draft: Draft) -> None:
    ids = [f"id:{assign.id}" for _, assign in draft.assignments()]
    before, after = draft.pick(list(zip(ids, ids[1:])))
    draft.call("add_barrier", before, after, synchronization_kind=draft.pick(["global", "local"]))
    draft.call("save_and_reload_temporaries")


@move(0)
def remove_instructions(draft: Draft) -> None:
    ids = [f"id:{assign.id}" for _, assign in draft.assignments()]
    before, after = draft.pick(list(zip(ids, ids[1:])))
    draft.call("add_barrier", before, after, id_based_on="spare", synchronization_kind="local")
    draft.call("remove_instructions", "spare")


@move(1)
def order_instructions(draft: Draft) -> None:
    ids = [f"id:{assign.id}" for _, assign in draft.assignments()]
    before, after = draft.pick(list(zip(ids, ids[1:])))
    draft.call("add_dependency", after, before)
    draft.call("add_nosync", "any", before, after)
    draft.call("tag_instructions", "urgent", draft.any_id())
    draft.call("set_instruction_priority", "tag:urgent", draft.pick([1, -1]))
    draft.call("add_inames_for_unused_hw_axes")


@move(5)
def auto_schedule(draft: Draft) -> None:
    tiles = [call for call in draft.calls if call.transform in ("precompute", "add_prefetch", "buffer_array")]
    if tiles or any(loop.tag for loop in draft.loops):
        raise InapplicableError
    draft.call("auto_schedule")


def random_schedule(dice: Dice, kernel: Kernel, required: Move) -> list[Call]:
    """Raises InapplicableError if the kernel has nothing for the `required` move."""
    draft = Draft(dice, kernel)
    chosen = [required, *(dice.weighted(MOVES) for _ in range(dice.between(2, 5)))]
    for one in sorted(chosen, key=list(MOVES).index):
        with contextlib.suppress(*([] if one is required else [InapplicableError])):
            one(draft)
    return draft.calls
