"""Attention and its gradients in f64, and the comparison with polyc's."""

from pathlib import Path

import numpy as np

KERNELS = Path(__file__).parents[2] / "kernels"


def inputs(heads, key_heads, queries, keys, dim, batch=1, spread=1.0):
    rng = np.random.default_rng(queries + keys)
    q, k, v = (
        rng.standard_normal((batch, count, length, dim)).astype(np.float16)
        for count, length in ((heads, queries), (key_heads, keys), (key_heads, keys))
    )
    return {"q": q * np.float16(spread), "k": k, "v": v}


def for_each_head(array, q):
    return np.repeat(array.astype(np.float64), q.shape[1] // array.shape[1], axis=1)


def causal(logits, i, j):
    return np.where(j <= i, logits, -np.inf)


def weights_of(q, k, modified=causal):
    """The softmax, and its log-sum-exp. `modified` takes the logits, and the places of their queries and keys."""
    logits = q.astype(np.float64) @ for_each_head(k, q).swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    queries, keys = logits.shape[-2:]
    logits = modified(logits, np.arange(keys - queries, keys)[:, None], np.arange(keys))
    peak = logits.max(-1, keepdims=True)
    total = np.exp(logits - peak).sum(-1, keepdims=True)
    return np.exp(logits - peak) / total, (peak + np.log(total))[..., 0]


def attention(q, k, v, modified=causal):
    return weights_of(q, k, modified)[0] @ for_each_head(v, q)


def gradients(q, k, v, out_grad):
    weights, _ = weights_of(q, k)
    out_grad = out_grad.astype(np.float64)
    pulls = out_grad @ for_each_head(v, q).swapaxes(-1, -2)
    slopes = weights * (pulls - (weights * pulls).sum(-1, keepdims=True)) / np.sqrt(q.shape[-1])

    def by_key_head(array):
        return array.reshape(*k.shape[:2], -1, *k.shape[2:]).sum(2)

    return {
        "q_grad": slopes @ for_each_head(k, q),
        "k_grad": by_key_head(slopes.swapaxes(-1, -2) @ q),
        "v_grad": by_key_head(weights.swapaxes(-1, -2) @ out_grad),
    }


def assert_close(found, wanted):
    """To the rounding of f16."""
    np.testing.assert_allclose(found, wanted, rtol=0, atol=3e-3 * max(1, np.abs(wanted).max()))
