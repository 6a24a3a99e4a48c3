"""Random sums of exponentials below a maximum, for make_online. Powers of two keep each rescaling exact."""

from __future__ import annotations

import itertools

from .description import Assign, Expr, For, Kernel, Range, Variable, apply, cast, cell, literal, named
from .dice import Dice
from .draft import Call, Draft

DEPTH = 64  # A row of a swizzled tile.
# Of a row of the left factor, only so many terms are not zero. That keeps the exponents within those of f16.
LIVE_TERMS = 3


def reduction(kind: str, iname: str, value: Expr) -> Expr:
    return Expr("reduce", (named(iname), value), kind)


class OnlineWriter:
    def __init__(self, dice: Dice) -> None:
        self.dice = dice
        self.kernel = Kernel("online")
        self.lengths = {"i": dice.between(1, 12), "d": DEPTH, "e": dice.one_of([8, 16])}
        self.lengths["j"] = self.lengths["i"] + dice.between(0, 90)
        self.lengths["j"] += -self.lengths["j"] % 8  # The copy engine takes only rows of a multiple of 16 bytes.
        self.extents = {"i": named("n"), "j": named("m"), "d": literal(DEPTH), "e": literal(self.lengths["e"])}
        for iname, extent in self.extents.items():
            self.kernel.ranges[iname] = Range(literal(0), extent)
        for iname, size in [("i", "n"), ("j", "m")]:
            self.kernel.variables[size] = Variable(size, "input", "i32", data={(): self.lengths[iname]}, is_size=True)

    def array(self, name: str, role: str, type_: str, inames: str) -> Variable:
        variable = Variable(name, role, type_, tuple(self.extents[iname] for iname in inames))
        cells = itertools.product(*(range(self.lengths[iname]) for iname in inames))
        variable.data = {where: float(self.dice.between(-1, 1)) for where in cells}
        self.kernel.variables[name] = variable
        return variable

    def write(self) -> Kernel:
        dice, kernel = self.dice, self.kernel
        i, j, k, d, e = map(named, "ijkde")
        left = self.array("a", "input", "f16", "id")
        live = dice.shuffled(list(range(DEPTH)))[:LIVE_TERMS]
        left.data = {where: value if where[1] in live else 0.0 for where, value in left.data.items()}
        for name, inames in [("b", "jd"), ("c", "ej")]:
            self.array(name, "input", "f16", inames)
        for name, inames in [("total", "i"), ("out", "ie")]:
            self.array(name, "output", "f32", inames)
        kernel.variables["peak"] = Variable("peak", "temporary", None)
        if dice.percent(50):
            last = apply("+", i, apply("-", named("m"), named("n")))
            kernel.ranges["j"] = Range(literal(0), apply("+", last, literal(1)))
        kernel.variables["values"] = Variable("values", "temporary", "f32", (named("m"),))
        kernel.ranges["k"] = kernel.ranges["j"]
        product, value = apply("*", cell("a", i, d), cell("b", k, d)), cell("values", j)
        weight = apply("exp2", apply("-", value, named("peak")))
        factors = dice.shuffled([cast("f16", weight), cell("c", e, j)])
        body = [
            For("k", [Assign("multiply", cell("values", k), reduction("sum", "d", product))]),
            Assign("largest", named("peak"), reduction("max", "j", value)),
            Assign("add", cell("total", i), reduction("sum", "j", weight)),
            For("e", [Assign("store", cell("out", i, e), reduction("sum", "j", apply("*", *factors)))]),
        ]
        kernel.body = [For("i", body)]
        return kernel

    def in_threads(self, draft: Draft) -> None:
        draft.call("make_online", "peak", self.dice.one_of([1, 3, 4, 16]))
        draft.call("tag_inames", self.dice.one_of(["i:g.0", "i:g.0, e:l.0", "i:g.0, j_inner:l.0, j_term:l.0, e:ilp"]))

    def on_tensor_cores(self, draft: Draft) -> None:
        dice = self.dice
        in_groups = dice.percent(70)
        draft.call("make_online", "peak", 64 if in_groups else dice.one_of([16, 32]))
        draft.call("distribute", "i", [(None, "g.0"), (4 if in_groups else 1, "l.2"), (2, "ilp"), (8, "l.1")])
        draft.call("distribute", "j_inner, e", [(None, "ilp"), (4, "l.0"), (2, "vec")])
        sweeps = {
            "a": "i_thread, i_step, i_thread_0, d",
            "b": "j_inner_step, j_inner_thread, j_inner_lane, d",
            "c": "j_term, e_step, e_thread, e_lane",
        }
        for name, sweep in sweeps.items():
            draft.call("add_prefetch", name, sweep, temporary_address_space="local")
        draft.call("use_tensor_cores", "d, j_term", instruction="wgmma" if in_groups else "mma.sync")
        by_engine = in_groups or dice.percent(50)
        draft.call("pipeline", "a_fetch", "i_block", dice.between(1, 2), copy_engine=by_engine)
        pipelines = dice.one_of([["b_fetch", "c_fetch"], ["b_fetch", "c_fetch"], ["b_fetch, c_fetch"]])
        for tiles in pipelines:
            draft.call("pipeline", tiles, "j_outer", dice.between(2, 3), copy_engine=by_engine)
        if in_groups and dice.percent(80):
            draft.call("run_ahead", "j_outer", across=len(pipelines) > 1 and dice.percent(80))
        if dice.percent(50):
            draft.call("order_blocks", "i_block", resident=1, paired=dice.percent(60))

    def schedule(self) -> list[Call]:
        draft = Draft(self.dice, self.kernel)
        (self.on_tensor_cores if self.dice.percent(75) else self.in_threads)(draft)
        return draft.calls


def random_online(dice: Dice) -> tuple[Kernel, list[Call]]:
    writer = OnlineWriter(dice)
    return writer.write(), writer.schedule()
