"""Random imperative kernels that overwrite, branch, reduce, gather and scatter."""

import random

import numpy as np

SMOOTH = ["sin({})", "tanh({})", "atan({})", "exp(sin({}))", "sqrt(1 + ({})**2)", "abs({})", "erf({})", "-({})"]
PAIRS = ["({} + {})", "({} - {})", "({} * {})", "({} / (2 + cos({})))", "({} * 0.5 + {})"]


class Writer:
    """Each array has the length `n`, or the shape `[n, n]`."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.domains = []

    def iname(self, outer):
        name = f"i{len(self.domains)}"
        ranges = ["0 <= {0} < n", "0 <= {0} < n", "1 <= {0} < n", "0 <= {0} < n and {0} mod 2 = 0"]
        ranges += ["0 <= {0} <= {1}", "{1} < {0} < n"] if outer else []
        self.domains.append(f"domain {{ [{name}] : {self.dice.choice(ranges).format(name, *outer[-1:])} }}")
        return name

    def index(self, inames, may_use_data=True):
        if not inames:
            return self.dice.choice(["0", "n - 1"])
        forms = ["{}"] * 6 + ["n - 1 - {}", "{} // 2", "0", "maximum({} - 1, 0)"] + ["ids[{}]"] * may_use_data
        return self.dice.choice(forms).format(self.dice.choice(inames))

    def cell(self, inames, names):
        name = self.dice.choice(names)
        rank = {"s": 0, "w": 2}.get(name, 1)
        indices = [self.index(inames, name != "y" or self.dice.random() < 0.3) for _ in range(rank)]
        return f"{name}[{', '.join(indices)}]" if rank else name

    def condition(self, inames):
        on_data = f"{self.cell(inames, 'xw')} > 0.1"
        return self.dice.choice([on_data, f"{self.dice.choice(inames)} >= 2" if inames else on_data])

    def value(self, inames, depth):
        kind = self.dice.random()
        if depth == 0 or kind < 0.15:
            return self.cell(inames, "xxwwtsuy")
        if kind < 0.35:
            return self.dice.choice(SMOOTH).format(self.value(inames, depth - 1))
        if kind < 0.7:
            return self.dice.choice(PAIRS).format(self.value(inames, depth - 1), self.value(inames, depth - 1))
        if kind < 0.8:
            return f"({self.value(inames, depth - 1)} if {self.condition(inames)} else {self.value(inames, 0)})"
        k = self.iname(inames)
        inner = f"x[{k}] + {self.value([*inames, k], depth - 1)}"
        return self.dice.choice(["sum({}, {})", "sum({}, {})", "product({}, sin({}))", "tanh(max({}, {}))"]).format(
            k, inner
        )

    def block(self, inames):
        lines = []
        for _ in range(self.dice.randint(1, 2)):
            kind = self.dice.random()
            if len(inames) < 2 and kind < (0.4 if inames else 0.9):
                iname = self.iname(inames)
                lines += [f"for {iname}", *self.block([*inames, iname]), "end"]
            elif kind < 0.55:
                arms = [self.assignment(inames), *(["else", self.assignment(inames)] if kind < 0.48 else [])]
                lines += [f"if {self.condition(inames)}", *arms, "end"]
            else:
                lines.append(self.assignment(inames))
        return lines

    def assignment(self, inames):
        target = self.cell(inames, "tsuyy")
        return f"{target} = {self.dice.choice(['', f'{target} + '])}sin({self.value(inames, 2)})"


def random_case(seed):
    """The text of a kernel, and its arguments."""
    writer = Writer(seed)
    first, last = "domain { [first] : 0 <= first < n }", "domain { [last] : 0 <= last < n }"
    body = ["s = x[0]", "t[first] = 2 * x[first]", "y[first] = u[first]", *writer.block([])]
    body += ["z[last] = t[last] * s + u[last]", "u[0] = 2 * u[0]"]
    head = ["assume n > 0", "arg x, u, y, z : f64[n]", "arg w : f64[n, n]", "arg ids : i32[n]", "temp t : f64[n]"]
    lines = ["kernel drawn", first, last, *writer.domains, *head, "temp s : f64", "in_order", *body, "end", "end"]
    data, n = np.random.default_rng(seed), 5
    floats = {"x": data.normal(size=n), "u": data.normal(size=n), "w": data.normal(size=(n, n))}
    return "\n".join(lines), {**floats, "ids": data.integers(0, n, n, dtype=np.int32)}
