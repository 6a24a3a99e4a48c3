"""Derived backward passes under `auto`, against PyTorch's, eager and compiled. It needs a GPU.

python bench/gradients.py [NAME...]
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any, Callable

import torch
from racing import KERNELS, compiled, microseconds, rotation
from torch import Tensor

import polyc

ROWS, COLS, EPS = 16384, 4096, 1e-5
Tensors = dict[str, Tensor]

SOFTMAX = """kernel softmax
    domain { [i, j, k] : 0 <= i < rows and 0 <= j, k < cols }
    arg x : bf16[rows, cols]
    arg y : bf16[rows, cols]
    for i
        <> peak = max(k, x[i, k])
        <> total = sum(k, exp(x[i, k] - peak))
        y[i, j] = exp(x[i, j] - peak) / total
    end
end"""
LAYER_NORM = """kernel layer_norm
    domain { [i] : 0 <= i < rows }
    domain { [j, k] : 0 <= j, k < cols }
    arg x : bf16[rows, cols]
    arg weight : bf16[cols]
    arg bias : bf16[cols]
    arg y : bf16[rows, cols]
    arg mean : f32[rows]
    arg rstd : f32[rows]
    <> mu = sum(k, x[i, k]) / cols
    <> scale = rsqrt(sum(k, (x[i, k] - mu)**2) / cols + 1e-5)
    mean[i] = mu
    rstd[i] = scale
    y[i, j] = (x[i, j] - mu) * scale * weight[j] + bias[j]
end"""
CROSS_ENTROPY = """kernel cross_entropy
    domain { [i] : 0 <= i < rows }
    domain { [k] : 0 <= k < vocab }
    arg logits : bf16[rows, vocab]
    arg target : i64[rows]
    arg loss : f32[rows]
    arg lse : f32[rows]
    <> peak = max(k, logits[i, k])
    <> total = peak + log(sum(k, fast_exp(logits[i, k] - peak)))
    lse[i] = total
    loss[i] = total - logits[i, target[i]] if target[i] >= 0 else 0
end"""


@dataclass
class Backward:
    text: str
    given: Tensors
    results: list[str]
    peer: Callable[[Tensors], Any]  # gives the results, in their order


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def softmax() -> Backward:
    def peer(t: Tensors) -> Any:
        return [torch.ops.aten._softmax_backward_data(t["y_grad"], t["y"], -1, t["y"].dtype)]

    return Backward(SOFTMAX, {"y": normal(ROWS, COLS).softmax(-1), "y_grad": normal(ROWS, COLS)}, ["x_grad"], peer)


def rms_norm() -> Backward:
    def peer(t: Tensors) -> Any:
        wanted = [True, True]
        return torch.ops.aten._fused_rms_norm_backward(t["y_grad"], t["x"], [COLS], t["rstd"], t["weight"], wanted)

    x = normal(ROWS, COLS)
    rstd = (x.float().square().mean(-1, keepdim=True) + EPS).rsqrt()
    given = {"x": x, "weight": normal(COLS), "y_grad": normal(ROWS, COLS), "rstd": rstd}
    return Backward((KERNELS / "rms_norm.knl").read_text("utf-8"), given, ["x_grad", "weight_grad"], peer)


def layer_norm() -> Backward:
    def peer(t: Tensors) -> Any:
        statistics = t["mean"][:, None], t["rstd"][:, None]
        return torch.ops.aten.native_layer_norm_backward(
            t["y_grad"], t["x"], [COLS], *statistics, t["weight"], t["bias"], [True] * 3
        )

    given = {"x": normal(ROWS, COLS), "weight": normal(COLS), "bias": normal(COLS), "y_grad": normal(ROWS, COLS)}
    _, mean, rstd = torch.native_layer_norm(given["x"], [COLS], given["weight"], given["bias"], EPS)
    unused = torch.zeros(ROWS, device="cuda")
    given |= {"mean": mean[:, 0], "rstd": rstd[:, 0], "mean_grad": unused, "rstd_grad": unused.clone()}
    return Backward(LAYER_NORM, given, ["x_grad", "weight_grad", "bias_grad"], peer)


def cross_entropy() -> Backward:
    rows, vocab = 2048, 128256

    def peer(t: Tensors) -> Any:
        is_target = torch.arange(vocab, device="cuda") == t["target"][:, None]
        shares = (t["logits"] - t["lse"][:, None]).exp()
        return [((shares - is_target.float()) * t["loss_grad"][:, None]).to(t["logits"].dtype)]

    logits = normal(rows, vocab)
    given = {"logits": logits, "target": torch.randint(vocab, (rows,), device="cuda")}
    given |= {"lse": logits.float().logsumexp(-1), "loss_grad": normal(rows).float()}
    return Backward(CROSS_ENTROPY, given | {"lse_grad": torch.zeros(rows, device="cuda")}, ["logits_grad"], peer)


def measure(name: str, case: Backward) -> None:
    derived = polyc.gradient(polyc.load_text(case.text))
    wanted = case.peer(case.given)
    tensors = case.given | {result: torch.empty_like(want) for result, want in zip(case.results, wanted)}

    def ours(t: Tensors) -> Any:
        derived(**{name: value for name, value in (t | {"eps": EPS}).items() if name in derived.arguments})
        return [t[result] for result in case.results]

    contenders = {"polyc": ours, "eager": case.peer, "torch.compile": compiled(case.peer)}
    for label, contender in contenders.items():
        for got, want in zip(contender(tensors), wanted):
            if not (got.float() - want.float()).norm() <= 1e-2 * want.float().norm():
                raise RuntimeError(f"{label} is wrong on {name}")
    buffers = rotation(*tensors.values())
    for label, contender in contenders.items():
        time = microseconds(lambda *arrays, run=contender: run(dict(zip(tensors, arrays))), buffers)
        print(f"{name:16}{label:16}{time:8.1f} us", flush=True)


if __name__ == "__main__":
    for make in (softmax, rms_norm, layer_norm, cross_entropy):
        if make.__name__ in sys.argv[1:] or not sys.argv[1:]:
            measure(make.__name__, make())
