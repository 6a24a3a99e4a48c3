"""A Llama's MLP in NF4, split over several processes by torch.distributed.

    torchrun --nproc-per-node 2 examples/tensor_parallel.py

Each process takes a GPU, or all take the CPU if there are too few. polyc only runs kernels: the sum over the processes
is PyTorch's. They share polyc's cache on disk, so what one has compiled the others load. It needs bitsandbytes, to
make a checkpoint.
"""

from __future__ import annotations

import os
from typing import Any

import bitsandbytes
import torch
import torch.distributed as distributed

import polyc.nn

WIDTH, HIDDEN, TOKENS = 512, 2048, 4


def random_checkpoint() -> dict[str, Any]:
    """What `safetensors.torch.load_file` gives of a real one."""
    tensors: dict[str, Any] = {}
    for name, shape in (("gate", (WIDTH, HIDDEN)), ("up", (WIDTH, HIDDEN)), ("down", (HIDDEN, WIDTH))):
        layer = bitsandbytes.nn.Linear4bit(*shape, bias=False, quant_type="nf4").to("cpu")
        tensors |= layer.state_dict(prefix=f"{name}_proj.")
    return tensors


def mlp(x: torch.Tensor, gate: Any, up: Any, down: Any) -> torch.Tensor:
    return down(torch.nn.functional.silu(gate(x)) * up(x))


def main() -> None:
    has_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpus else "cpu")
    distributed.init_process_group("nccl" if has_gpus else "gloo", device_id=device if has_gpus else None)
    rank, ranks = distributed.get_rank(), distributed.get_world_size()

    torch.manual_seed(0)
    checkpoint = random_checkpoint()
    x = torch.randn(TOKENS, WIDTH).to(device, torch.bfloat16)
    gate, up, down = (polyc.nn.Linear4bit(checkpoint, f"{name}_proj.") for name in ("gate", "up", "down"))
    # Each process computes a part of the hidden features, and what they add to the result.
    own = [layer.shard(side, rank, ranks).to(device) for layer, side in ((gate, "out"), (up, "out"), (down, "in"))]

    # The first process compiles the kernels, and the others then find them in the cache.
    if rank > 0:
        distributed.barrier()
    y = mlp(x, *own).float()
    if rank == 0:
        distributed.barrier()
    distributed.all_reduce(y)

    if rank == 0:
        whole = mlp(x, gate.to(device), up.to(device), down.to(device)).float()
        error = (y - whole).norm() / whole.norm()
        print(f"{ranks} processes on {device.type} differ from one by {error:.1e} of the result's norm.")
        assert error < 1e-2
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
