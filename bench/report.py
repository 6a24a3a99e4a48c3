"""The results of races as Markdown tables and as a chart."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from racing import Race

CHARTED = ("Causal softmax", "NF4 dequantization")
MARKS = {  # shape, colour
    "polyc": ("o", "#d1361f"),
    "by hand": ("D", "#1f2937"),
    "Triton": ("s", "#2f7fc1"),
    "bitsandbytes": ("^", "#8b5fbf"),
    "torch.compile": ("v", "#2f9e6e"),
    "PyTorch": ("X", "#9ca3af"),
}


def figure(microseconds: float | None) -> str:
    return "" if microseconds is None else f"{microseconds:.{0 if microseconds >= 100 else 1}f}"


def tables(races: list[Race]) -> str:
    """One for each workload."""
    lines = []
    for workload in dict.fromkeys(race.workload for race in races):
        own = [race for race in races if race.workload == workload]
        names = sorted(dict.fromkeys(name for race in own for name in race.times), key=lambda name: name != "polyc")
        rows = [
            [workload, "Floor", *names, "polyc / best peer", "Floor / polyc"],
            ["---"] + ["---:"] * (len(names) + 3),
        ]
        for race in own:
            ours = race.times.get("polyc")
            best = min((time for name, time in race.times.items() if name != "polyc"), default=None)
            ratios = [f"{ours / best:.2f}" if best else "", f"{race.floor / ours:.0%}"] if ours else ["wrong", ""]
            rows.append([race.case, figure(race.floor), *(figure(race.times.get(name)) for name in names), *ratios])
        lines += [f"| {' | '.join(row)} |" for row in rows] + [""]
    return "\n".join(lines)


def draw_chart(races: list[Race], card: str, path: Path) -> None:
    from matplotlib import pyplot  # Only a chart needs it.

    shown = [race for race in races if race.workload in CHARTED]
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "polyc", "font.size": 9})
    chart, axes = pyplot.subplots(figsize=(8, 1.2 + 0.27 * len(shown)), layout="constrained")
    for name, (shape, colour) in MARKS.items():
        rows = [row for row, race in enumerate(shown) if name in race.times]
        shares = [100 * shown[row].floor / shown[row].times[name] for row in rows]
        if rows:
            axes.scatter(shares, rows, 48 if name == "polyc" else 22, colour, shape, label=name, zorder=3)
    axes.set_yticks(range(len(shown)), [f"{race.workload}, {race.case}" for race in shown])
    axes.set(xlim=(0, 102), xlabel=f"Speed, in percent of the memory roofline ({card})")
    axes.invert_yaxis()
    axes.grid(color="#e5e7eb")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    chart.legend(loc="outside upper center", ncols=len(MARKS), frameon=False)
    chart.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
