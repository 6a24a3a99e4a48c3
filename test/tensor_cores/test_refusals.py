"""A refusal names its cause, and the call that asked for it."""

import re

import pytest

import polyc

from .schedules import BULK, LOCAL, ROWS, cores, levels, product, ring, text_of, tiles

HALVES = product(a="f16[n, p]", b="f16[m, p]")


def halves(term):
    return product(term, a="f16[n, p]", b="f16[m, p]")


def case(reason, *calls, kernel=HALVES, arch="sm_90"):
    """The last call is the one at fault."""
    return pytest.param(text_of(kernel, *calls), arch, reason, id=reason)


CASES = [
    case('must be "auto", "mma.sync" or "wgmma", not "wmma"', tiles(), cores("wmma")),
    case("there is no iname 'k_inner'", cores()),
    case("'k' has no fixed length", 'use_tensor_cores("k")'),
    case("products of two factors", tiles(), cores(), kernel=halves("a[i, k] + b[j, k]")),
    case("tf32(...)", tiles(), cores(), kernel=product(a="f32[n, p]", b="f32[m, p]")),
    case(
        "both of its factors must have one of the types",
        tiles(),
        cores(),
        kernel=product(a="f16[n, p]", b="bf16[m, p]"),
    ),
    case(
        "no zeros in the factors can make up for that",
        tiles(),
        cores(),
        kernel=HALVES.replace("k < p", "k < p and k <= i + j"),
    ),
    case("a multiple of 16 terms", tiles(terms=24), cores()),
    case("4 threads from 0 along l.0, where the block has 8", tiles().replace('(4, "l.0")', '(8, "l.0")'), cores()),
    case("8 threads from 0 along l.1, where the block has 4", tiles().replace('(8, "l.1")', '(4, "l.1")'), cores()),
    case("two columns", tiles(columns=8).replace('(2, "vec")', '(1, "vec")'), cores()),
    case("two rows", tiles().replace('(2, "ilp")', '(1, "ilp")'), cores()),
    case("does not fit wgmma", tiles(warps=2), cores("wgmma")),
    case("must be a cell of a tile in local memory", levels(), cores("wgmma")),
    case("a multiple of 128 bytes", tiles(terms=32), cores("wgmma")),
    case("sm_80 has no wgmma for f16", tiles(), cores("wgmma"), arch="sm_80"),
    case("sm_120 has no wgmma for f16", tiles(), cores("wgmma"), arch="sm_120"),
    case("sm_70 has no tensor cores for f16", tiles(), cores(), arch="sm_70"),
    case(
        "sm_86 has no tensor cores for f8e4m3", tiles(), cores(), kernel=HALVES.replace("f16", "f8e4m3"), arch="sm_86"
    ),
    case("from 1 to 64 stages, not 0", tiles(), ring(0)),
    case("at least one tile", tiles(), ring(names="")),
    case("'a' is no tile", tiles(), ring(names="a")),
    case("sm_75 has no barriers in memory", tiles(), ring(), arch="sm_75"),
    case("two pipelines cannot share a tile", tiles(), cores(), ring(names="a_fetch"), ring(names="a_fetch")),
    case("within one loop over 'k_inner'", tiles(), 'pipeline("a_fetch", "k_inner", 2)'),
    case("needs whole warps, but a block has 16", tiles(warps=1).replace('(8, "l.1")', '(4, "l.1")'), ring()),
    case("there is no array argument 'd'", tiles(), 'store_in_bulk("d")'),
    case("nothing writes 'a'", tiles(), 'store_in_bulk("a")'),
    case("a warp writes no 32 neighbouring cells", tiles(columns=16), cores(), BULK),
    case("its launch also reads it", tiles(), cores(), BULK, kernel=HALVES + " + c[i, j]"),
    case("a multiple of 8 rows", levels(terms=16), f'add_prefetch("a", "{ROWS}", {LOCAL})', 'swizzle_tiles("a_fetch")'),
    case("a band has from 0 to 65536 blocks, not -1", levels(), 'order_blocks("i_block", band=-1)'),
    case("from 0 to 32 resident blocks, not 33", levels(), 'order_blocks("i_block", resident=33)'),
]


@pytest.mark.parametrize(("text", "arch", "reason"), CASES)
def test_it_names_its_cause_and_line(text, arch, reason):
    with pytest.raises(polyc.RefusedError) as refusal:
        polyc.load_text(text).compile(arch=arch)
    first_line = str(refusal.value).splitlines()[0]
    assert reason in first_line
    assert re.search(rf":{len(text.splitlines()) - 1}:\d+: error: ", first_line)


def test_too_many_stages_are_refused_for_their_shared_memory():
    with pytest.raises(polyc.RefusedError, match="bytes of shared memory"):
        polyc.load_text(text_of(HALVES, tiles(), cores(), ring(9))).compile(arch="sm_86")


@pytest.mark.parametrize("call", [cores(), ring()], ids=lambda call: call.partition("(")[0])
def test_the_cpu_refuses_what_only_gpus_have(call):
    text = text_of(HALVES, tiles(), call)
    with pytest.raises(polyc.RefusedError, match=rf":{len(text.splitlines()) - 1}:\d+: error: .*(cpu|CPU)"):
        polyc.load_text(text).compile("c")
