"""Random kernels of the kinds that people write: what auto_schedule proposes for large calls, run against no schedule.

python test/autoschedule/random_nests.py DEVICE FIRST_SEED COUNT
"""

import random
import re
import sys
import warnings

import numpy as np

import polyc

LENGTHS = [3, 7, 16, 33, 64, 100, 128, 768, 1000, 4096, 5001, 50257, 131072]


class Nest:
    """Integers only, so that any order of a reduction gives the same result."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.axes = "abcd"[: self.dice.choice([1, 2, 2, 2, 3, 3, 4])]
        self.type = self.dice.choice(["i16", "i32", "i32", "i64", "u8"])
        self.domains = [f"[{axis}] : 0 <= {axis} < n{axis}" for axis in self.axes]
        self.arrays = {}
        self.lines = []
        self.scalars = []
        reduced = self.some_axes()
        for _ in range(self.dice.choice([0, 1, 1, 2])):
            self.lines.append(f"<> t{len(self.scalars)} = {self.reduction(reduced)}")
            self.scalars.append(f"t{len(self.scalars)}")
        for _ in range(self.dice.choice([1, 1, 2])):
            self.store()

    def cell(self, names, prefix="x", may_vary=True):
        """`names` gives the iname on each axis that it has."""
        axes = list(names)
        form = self.dice.choice(["plain"] * 5 + ["turned", "fewer", "pair", "shifted"] if may_vary else ["plain"])
        if form == "turned":
            self.dice.shuffle(axes)
        if form == "fewer":
            axes = [axis for axis in axes if self.dice.random() < 0.6] or axes[-1:]
        shape, subscripts = [f"n{axis}" for axis in axes], [names[axis] for axis in axes]
        if form == "pair":
            shape[-1], subscripts[-1] = f"2 * {shape[-1]}", f"2 * {subscripts[-1]} + {self.dice.randrange(2)}"
        if form == "shifted":
            shape[-1], subscripts[-1] = f"{shape[-1]} + 2", f"{subscripts[-1]} + {self.dice.randrange(3)}"
        name = f"{prefix}_{''.join(axes)}_{form if form in ('pair', 'shifted') else ''}"
        self.arrays[name] = shape
        return f"{name}[{', '.join(subscripts)}]"

    def value(self, names):
        terms = [self.cell(names) for _ in range(self.dice.choice([1, 2, 3]))]
        terms += [scalar for scalar in self.scalars if self.dice.random() < 0.7]
        return "(" + self.dice.choice([" + ", " ^ ", " - "]).join(terms) + ")"

    def some_axes(self):
        return self.dice.choice([self.axes[-1:]] * 3 + [self.axes[-2:], self.axes[:1]])

    def reduction(self, reduced):
        names = {axis: axis for axis in self.axes}
        inames = []
        for axis in reduced:
            names[axis] = iname = f"k{len(self.domains)}"
            is_running = self.dice.random() < 0.1
            self.domains.append(f"[{iname}] : 0 <= {iname} " + (f"<= {axis}" if is_running else f"< n{axis}"))
            inames.append(iname)
        return f"{self.dice.choice(['sum', 'max'])}(({', '.join(inames)}), {self.value(names)} & 1023)"

    def store(self):
        names, output = {axis: axis for axis in self.axes}, f"y{len(self.lines)}"
        target, value = self.cell(names, output, may_vary=False), self.value(names)
        form = self.dice.choice(["plain", "plain", "pairs", "updated", "inline"])
        if form == "updated":
            value = f"{target} + {value}"
        if form == "inline":
            value = f"{value} + {self.reduction(self.some_axes())}"
        if form == "pairs":
            self.arrays[target[: target.index("[")]][-1] += " * 2"
            last = self.axes[-1]
            condition = self.dice.choice(["1 > 0", f"{last} > 2", f"{self.cell(names)} > 50"])
            self.lines += [f"if {condition}", f"{target[:-2]}2 * {last} + 1] = {self.value(names)}", "end"]
            target = f"{target[:-2]}2 * {last}]"
        self.lines.append(f"{target} = {value}")

    def text(self):
        lines = [f"domain {{ {domain} }}" for domain in self.domains]
        lines += [f"arg {name} : {self.type}[{', '.join(shape)}]" for name, shape in self.arrays.items()]
        return "\n".join(["kernel nest", *lines, *self.lines, "end\n"])

    def sizes(self):
        """Those of a large call, and no larger ones at which the kernel is quick with no schedule."""
        while True:
            large = {f"n{axis}": self.dice.choice(LENGTHS) for axis in self.axes}
            if np.prod(list(large.values()), dtype=float) < 2e8:
                break
        most = {1: [300], 2: [5, 90], 3: [3, 5, 37], 4: [2, 3, 5, 19]}[len(self.axes)]
        return large, {name: min(length, limit) for (name, length), limit in zip(large.items(), most)}


def trouble_with(seed, device):
    """None if it is right. A fallback counts as trouble too."""
    nest = Nest(seed)
    text, (large, small) = nest.text(), nest.sizes()
    ranked = f"schedule ranked for nest\nauto_schedule(rank={nest.dice.choice([1, 1, 2, 3, 5, 8])})\nend"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        proposal = polyc.load_text(text + ranked, schedule="ranked").compile(emit="schedule", parameters=large)
    generator = np.random.default_rng(seed)
    got = {
        name: generator.integers(100, size=[eval(extent, {}, small) for extent in shape]).astype(numpy_type(nest.type))
        for name, shape in nest.arrays.items()
    }
    wanted = {name: array.copy() for name, array in got.items()}
    polyc.load_text(text).on("ref")(**wanted)
    polyc.load_text(text + proposal).on(device)(**got)
    if any(not np.array_equal(got[name], wanted[name]) for name in got):
        return f"WRONG at {small}\n{text}{proposal}"
    return f"fell back at {large}\n{text}{proposal}" if re.search("refused|a bug", proposal) else None


def numpy_type(name):
    return f"{name[0]}{int(name[1:]) // 8}"


if __name__ == "__main__":
    first, count = int(sys.argv[2]), int(sys.argv[3])
    for number in range(first, first + count):
        try:
            trouble = trouble_with(number, sys.argv[1])
        except polyc.Error as error:
            trouble = f"{error}\n{Nest(number).text()}"
        print(f"seed {number}: {trouble or 'right'}", flush=True)
