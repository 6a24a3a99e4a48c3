"""Random matrix products, with schedules for the tensor cores. Small whole numbers keep their sums exact."""

from __future__ import annotations

import itertools

from .description import Assign, Expr, For, Kernel, Range, Rule, Variable, apply, cast, cell, literal, named
from .dice import Dice
from .draft import Call, Draft

# How many terms fill a row of a swizzled tile.
ROW_LENGTHS = {"f16": 64, "bf16": 64, "i8": 128, "f64": 16}
SIZES = {"i": "n", "j": "m", "k": "p"}


class ProductWriter:
    def __init__(self, dice: Dice) -> None:
        self.dice = dice
        self.type = dice.weighted({"f16": 4, "bf16": 1, "i8": 2, "f64": 1})
        self.in_groups = self.type != "f64" and dice.percent(50)
        self.kernel = Kernel("product")
        self.first_calls: list[tuple[str, ...]] = []
        self.lengths = {"i": self.length(72), "j": self.length(24), "k": self.length(3 * ROW_LENGTHS[self.type])}
        for iname, size in SIZES.items():
            self.kernel.ranges[iname] = Range(literal(0), named(size))
            self.kernel.variables[size] = Variable(size, "input", "i32", data={(): self.lengths[iname]}, is_size=True)

    def length(self, most: int) -> int:
        """The copy engine takes only rows of a multiple of 16 bytes."""
        length = self.dice.between(1, most)
        return length if self.dice.percent(35) else max(length - length % 16, 16)

    def array(self, name: str, role: str, type_: str, inames: str) -> Expr:
        cells = itertools.product(*(range(self.lengths[iname]) for iname in inames))
        number = int if type_[0] == "i" else float
        variable = Variable(name, role, type_, tuple(named(SIZES[iname]) for iname in inames))
        variable.data = {where: number(self.dice.between(-3, 3)) for where in cells}
        self.kernel.variables[name] = variable
        return cell(name, *map(named, inames))

    def factor(self, name: str, iname: str) -> Expr:
        can_transpose = self.type != "i8" or not self.in_groups
        inames = "k" + iname if can_transpose and self.dice.percent(35) else iname + "k"
        if self.type != "bf16" and self.dice.percent(80):
            return self.array(name, "input", self.type, inames)
        value = cast(self.type, apply("+", self.array(name, "input", "i16", inames), literal(1)))
        self.kernel.rules[f"{name}_rule"] = Rule(
            ("row", "column"), value.substituted({inames[0]: named("row"), inames[1]: named("column")})
        )
        return Expr("rule", tuple(map(named, inames)), f"{name}_rule")

    def write(self) -> Kernel:
        type_ = {"i8": "i32", "f64": "f64"}.get(self.type, "f32")
        left, right = self.factor("a", "i"), self.factor("b", "j")
        term = apply("*", left, right)
        if self.type != "f64" and left.op == right.op == "cell" and self.dice.percent(50):
            term = apply("*", cast(type_, left), right)
            if type_ == "f32":
                term = apply("*", self.array("scale", "input", "i8", self.dice.one_of(["i", "j"])), term)
            self.first_calls.append(("expose_products",))
        value = Expr("reduce", (named("k"), term), "sum")
        if self.dice.percent(40):
            tested = self.dice.one_of([apply("-", named("i"), named("j")), self.array("mask", "input", "i8", "ij")])
            value = Expr("select", (apply(">", tested, literal(0)), value, literal(7)))
            self.first_calls.append(("speculate_reductions", "k"))
        if self.dice.percent(30):
            value = apply("+", value, self.array("bias", "input", "i8", "j"))
        self.kernel.body = [For("i", [For("j", [Assign("store", self.array("c", "output", type_, "ij"), value)])])]
        return self.kernel

    def stage(self, draft: Draft, name: str, sweep: str) -> str:
        if f"{name}_rule" in self.kernel.rules:
            draft.call("precompute", f"{name}_rule", sweep, temporary_address_space="local", default_tag="l.auto")
            return f"{name}_rule"
        draft.call("add_prefetch", name, sweep, temporary_address_space="local")
        return f"{name}_fetch"

    def schedule(self) -> list[Call]:
        dice, draft = self.dice, Draft(self.dice, self.kernel)
        for call in self.first_calls:
            draft.call(*call)
        if dice.percent(25):
            draft.call("fix_parameters", **{size: named(size) for size in SIZES.values()})
        warps = dice.one_of([4, 4, 8] if self.in_groups else [1, 2, 3])
        row_steps = 2 if self.in_groups else dice.one_of([2, 4])
        # A transposed factor of wgmma has whole rows of a swizzled tile.
        is_wide = self.in_groups and self.kernel.variables["b"].shape[0].name == "p"
        column_steps = 8 if is_wide else dice.one_of([1, 2, 3, 4, 4])
        draft.call("distribute", "i", [(None, "g.0"), (warps, "l.2"), (row_steps, "ilp"), (8, "l.1")])
        draft.call("distribute", "j", [(None, "g.1"), (column_steps, "ilp"), (4, "l.0"), (2, "vec")])
        quarters = dice.one_of([4, 4, 8] if self.in_groups else [1, 2, 4])
        draft.call("split_iname", "k", ROW_LENGTHS[self.type] * quarters // 4)
        tiles = [
            self.stage(draft, "a", "i_thread, i_step, i_thread_0, k_inner"),
            self.stage(draft, "b", "j_step, j_thread, j_lane, k_inner"),
        ]
        instruction = dice.one_of(["auto", "wgmma"]) if self.in_groups else "mma.sync"
        draft.call("use_tensor_cores", "k_inner", instruction=instruction)
        if dice.percent(75):
            draft.call("pipeline", tiles, "k_outer", dice.between(2, 4), copy_engine=dice.percent(65))
        if column_steps % 4 == 0 and dice.percent(70):
            draft.call("store_in_bulk", "c")
        if dice.percent(50):
            draft.call("order_blocks", "i_block", band=dice.between(0, 3), resident=dice.between(0, 1))
        return draft.calls


def random_product(dice: Dice) -> tuple[Kernel, list[Call]]:
    writer = ProductWriter(dice)
    return writer.write(), writer.schedule()
