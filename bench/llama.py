"""A model of Llama-3-8B's shape with random NF4 weights: bitsandbytes and SDPA against polyc.nn, under CUDA graphs.

    python bench/llama.py [--layers 32] [--context 1024] [--compile]

It needs transformers, bitsandbytes and 20 GB of GPU memory. All contenders run one model, with one static cache.
"""

from __future__ import annotations

import argparse
import functools
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Callable

import bitsandbytes
import torch
import transformers
from transformers.masking_utils import sdpa_mask

import polyc.nn

BATCHES = (1, 16)
PROMPT = 2048
REPLAYS = 9


@dataclass
class Contender:
    case: str
    name: str
    run: Callable[[], object]
    reset: Callable[[], object]
    result: torch.Tensor


def random_layer(like: Any, sample: Any) -> Any:
    """Its codes and double-quantized scales are drawn from those of `sample`, a small quantized matrix."""
    shape, small = like.weight.shape, sample.quant_state

    def drawn(source: torch.Tensor, count: int) -> torch.Tensor:
        return source.flatten()[torch.randint(source.numel(), (count,))]

    make_state = bitsandbytes.functional.QuantState
    blocks = shape.numel() // 64
    nested = make_state(drawn(small.state2.absmax, blocks // 256), None, small.state2.code, 256, None, torch.float32)
    state = make_state(drawn(small.absmax, blocks), shape, small.code, 64, "nf4", torch.bfloat16, small.offset, nested)
    codes = drawn(sample.data.flatten().view(torch.int64), shape.numel() // 16).view(torch.uint8).view(-1, 1)
    layer = bitsandbytes.nn.Linear4bit(shape[1], shape[0], False, torch.bfloat16, quant_type="nf4", device="meta")
    layer.weight = bitsandbytes.nn.Params4bit(codes, quant_state=state, quant_type="nf4", bnb_quantized=True)
    return layer


def random_llama(layers: int) -> Any:
    config = transformers.LlamaConfig(
        vocab_size=128256,
        hidden_size=4096,
        intermediate_size=14336,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=8192,
        rms_norm_eps=1e-5,
        rope_parameters={"rope_type": "default", "rope_theta": 500000.0},
    )
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config).to(torch.bfloat16)
    with torch.device("cuda"):
        sample = bitsandbytes.nn.Params4bit(torch.randn(1024, 1024).bfloat16() * 0.01, quant_type="nf4").cuda()
        for parent in list(model.model.layers.modules()):
            for name, child in parent.named_children():
                if isinstance(child, torch.nn.Linear):
                    setattr(parent, name, random_layer(child, sample))
        for module in model.modules():
            if hasattr(module, "weight") and module.weight.is_meta:
                weight = torch.ones(module.weight.shape, dtype=torch.bfloat16)
                spread = 0.02 if module is model.lm_head else 1
                module.weight = torch.nn.Parameter(weight if weight.dim() == 1 else weight.normal_(0, spread))
        model.model.rotary_emb = type(model.model.rotary_emb)(config)
    return model.eval()


def grouped_sdpa(_module: Any, q: Any, k: Any, v: Any, mask: Any, **_options: Any) -> tuple[Any, None]:
    """Under a mask, transformers copies the cache once for each head of a group. This makes queries of those heads."""
    batch, heads, _, dim = q.shape
    out = torch.nn.functional.scaled_dot_product_attention(q.reshape(batch, k.shape[1], -1, dim), k, v, mask)
    return out.reshape(batch, 1, heads, dim), None


def causal_sdpa(_module: Any, q: Any, k: Any, v: Any, _mask: Any, **_options: Any) -> tuple[Any, None]:
    """While a graph is captured, transformers spells the causal mask out, which rules out SDPA's fastest kernels."""
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    return out.transpose(1, 2), None


def captured(case: str, name: str, step: Callable[[], Any], reset: Callable[[], object], pool: Any) -> Contender:
    reset()
    result = step().float()
    reset()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool):
        replayed = step()
    graph.replay()
    torch.testing.assert_close(replayed.float(), result, atol=0.25, rtol=0)
    return Contender(case, name, graph.replay, reset, result)


def last_result(layers: list[Any], x: Any) -> Any:
    return [layer(x) for layer in layers][-1]


class Race:
    def __init__(self, layers: int, context: int) -> None:
        self.model, self.context = random_llama(layers), context
        self.prompt = torch.randint(self.model.config.vocab_size, (1, PROMPT), device="cuda")
        self.activations = torch.randn(max(BATCHES) * self.model.config.intermediate_size, device="cuda").bfloat16()
        self.caches = {batch: self.filled_cache(batch) for batch in BATCHES}
        self.pool = torch.cuda.graph_pool_handle()
        # Switching moves some weights, and the graphs from before it read them where they were.
        self.first_weights = [parameter.data for parameter in self.model.parameters()]

    def filled_cache(self, batch: int) -> Any:
        cache = transformers.StaticCache(self.model.config, max_cache_len=self.context)
        cache.early_initialization(batch, 8, 128, torch.bfloat16, torch.device("cuda"))
        for layer in cache.layers:
            layer.keys.normal_()
            layer.values.normal_()
        return cache

    def rewind(self, cache: Any) -> None:
        for layer in cache.layers:
            layer.cumulative_length.fill_(self.context - 1)

    def logits(self, tokens: Any, cache: Any = None) -> Any:
        return self.model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1).logits

    def decoding(self, name: str) -> Iterator[Contender]:
        for batch, cache in self.caches.items():
            step = functools.partial(self.logits, self.prompt[0, :batch, None], cache)
            yield captured(f"decode, batch {batch}", name, step, functools.partial(self.rewind, cache), self.pool)

    def prefill(self, name: str) -> Contender:
        return captured(f"prefill of {PROMPT}", name, lambda: self.logits(self.prompt), lambda: None, self.pool)

    def products(self, name: str) -> Iterator[Contender]:
        """One projection of all layers in turn, which together do not fit the L2 cache."""
        for path in ("self_attn.o_proj", "mlp.up_proj", "mlp.down_proj"):
            layers = [layer.get_submodule(path) for layer in self.model.model.layers]
            for batch in BATCHES:
                x = self.activations[: batch * layers[0].in_features].view(batch, -1)
                case = f"{len(layers)} products, {batch} x {layers[0].out_features} x {layers[0].in_features}"
                yield captured(case, name, functools.partial(last_result, layers, x), lambda: None, self.pool)

    def baselines(self, compiles: bool) -> Iterator[Contender]:
        transformers.AttentionInterface.register("grouped", grouped_sdpa)
        transformers.AttentionMaskInterface.register("grouped", sdpa_mask)
        transformers.AttentionInterface.register("causal", causal_sdpa)
        yield from self.decoding("bitsandbytes, SDPA")
        self.model.set_attn_implementation("causal")
        yield self.prefill("bitsandbytes, SDPA")
        self.model.set_attn_implementation("grouped")
        yield from self.decoding("bitsandbytes, grouped SDPA")
        if compiles:
            self.model.forward = torch.compile(self.model.forward, dynamic=False)
            yield from self.decoding("the same, torch.compile")
            del self.model.forward

    def switched(self) -> Iterator[Contender]:
        polyc.nn.switch(self.model)
        yield from self.decoding("polyc")
        yield self.prefill("polyc")


def milliseconds(contender: Contender) -> float:
    times = []
    for _ in range(REPLAYS):
        contender.reset()
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        contender.run()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return float(statistics.median(times[2:]))


def report(contenders: list[Contender]) -> None:
    print(torch.cuda.get_device_name())
    for case in dict.fromkeys(contender.case for contender in contenders):
        own = [contender for contender in contenders if contender.case == case]
        times = [milliseconds(contender) for contender in own]
        print(case)
        for contender, time in zip(own, times):
            error = (contender.result - own[0].result).norm() / own[0].result.norm()
            print(f"    {contender.name:28}{time:8.3f} ms {time / times[-1]:5.2f} x   results differ by {error:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--context", type=int, default=1024, help="the keys that a decoding step reads")
    parser.add_argument("--compile", action="store_true", help="also race torch.compile, which takes minutes")
    options = parser.parse_args()
    with torch.no_grad():
        race = Race(options.layers, options.context)
        before = [*race.baselines(options.compile), *race.products("bitsandbytes")]
        report([*before, *race.switched(), *race.products("polyc")])


if __name__ == "__main__":
    main()
