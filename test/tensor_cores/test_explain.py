"""What `explain` counts for the tensor cores and the copy engine."""

import json

import pytest

import polyc

from .schedules import BULK, KERNELS, RESIDENT, cores, load, product, ring, tiles


def report(*calls, n=128, m=64, p=256):
    return json.loads(
        load(product(), tiles(), *calls).explain("json", types={"T": "f16"}, arguments={"n": n, "m": m, "p": p})
    )


def counts(*calls, **sizes):
    (launch,) = report(*calls, **sizes)["launches"]
    return launch["tensor_core_operations"], launch["copy_engine_bytes"]


OPERATIONS = 2 * 128 * 64 * 256
# Each of four blocks loads 64 rows of a and 32 of b.
LOADED = 4 * (64 + 32) * 256 * 2


@pytest.mark.parametrize("instruction", ["wgmma", "mma.sync"])
def test_each_term_is_two_operations(instruction):
    assert counts(cores(instruction), ring()) == (OPERATIONS, LOADED)


def test_bulk_stores_count_and_the_order_of_blocks_does_not():
    assert counts(cores(), ring(), BULK, RESIDENT) == (OPERATIONS, LOADED + 128 * 64 * 4)


def test_padding_is_work_too():
    assert counts(cores(), ring(copy_engine=False), n=100, m=40, p=200) == (OPERATIONS, 0)


def test_a_plain_schedule_uses_neither():
    assert counts() == (0, 0)


@pytest.mark.parametrize(("card", "rate"), [("h100", 989e12), ("a100", 312e12)])
def test_the_roofline_has_the_rate_of_the_tensor_cores(card, rate):
    sizes = {"n": 4096, "m": 4096, "p": 4096}
    explained = polyc.load(KERNELS / "linear.knl").explain("json", types={"T": "bf16"}, arguments=sizes, card=card)
    roofline = json.loads(explained)["roofline"]
    assert roofline["bound"] == "arithmetic"
    assert roofline["microseconds"] == pytest.approx(2 * 4096**3 / rate * 1e6)
