"""What `polyc explain` predicts, against enumerations and against sums worked by hand."""

import json
import os
from collections import Counter
from html.parser import HTMLParser
from itertools import product
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SQUARE = "domain { [i, j] : 0 <= i, j < n }\narg a : f32[n, n]\n"
LINE = "domain { [i] : 0 <= i < n }\n"
BLOCKS = 'split_iname("i", 64, outer_tag="g.0", inner_tag="l.0")\n'
TILES = (
    'split_iname("i", 32, outer_tag="g.0", inner_tag="l.0")\nsplit_iname("j", 32, outer_tag="g.1", inner_tag="l.1")\n'
)
FETCH = 'add_prefetch("a", "i_inner, j_inner", default_tag="l.auto")\n'


def write(body, schedule, name="k.knl"):
    Path(name).write_text(f"kernel k\n{body}\nend\nschedule s for k\n{schedule}\nend\n", encoding="utf-8")
    return name


@pytest.fixture
def explain(polyc):
    def report(body, schedule, *words, **sizes):
        parameters = [word for name, value in sizes.items() for word in ("--param", f"{name}={value}")]
        return json.loads(polyc("explain", write(body, schedule), "--json", *parameters, *words).stdout)

    return report


def access(report, array, kind="load"):
    (found,) = (a for each in report["launches"] for a in each["accesses"] if (a["array"], a["kind"]) == (array, kind))
    return found


def problems(report):
    return {problem["kind"]: problem for problem in report["problems"]}


def nodes(tree):
    for node in tree:
        yield node
        yield from nodes(node["body"])


@pytest.mark.parametrize(("n", "m"), [(0, 3), (1, 1), (7, 5), (13, 20)])
def test_operations_and_footprints_equal_an_enumeration(explain, n, m):
    body = """domain { [i, j] : 0 <= i < n and 0 <= j < m and (i + j) mod 3 = 0 }
        domain { [k] : j <= k <= i }
        arg a : f32[n]
        arg b : f64[m, n]
        for i, j
            <> s = sum(k, a[k] * b[j, i - k])
            out[i, j] = sqrt(s) + 1 if 2 * j < i else s / 3
        end"""
    operations, read_a, read_b, points = Counter(), set(), set(), 0
    for i, j in product(range(n), range(m)):
        if (i + j) % 3 == 0:
            points += 1
            operations.update(["sqrt", "add"] if 2 * j < i else ["div"])
            for k in range(j, i + 1):
                operations.update(["convert", "mul", "add"])
                read_a.add(k)
                read_b.add((j, i - k))
    report = explain(body, 'split_iname("i", 4, outer_tag="g.0", inner_tag="l.0")', n=n, m=m)
    work = report["work"]
    assert {(each["type"], each["kind"]): each["count"] for each in work["operations"]} == {
        ("f64", kind): count for kind, count in operations.items()
    }
    assert (work["bytes_read"], work["bytes_written"]) == (4 * len(read_a) + 8 * len(read_b), 8 * points)
    assert {each["iterations"] for each in report["instructions"]} == {points, operations["mul"]}
    assert sum(each["bytes_read"] for each in report["traffic"]) == 12 * operations["mul"]


@pytest.mark.parametrize(("across", "down"), [(32, 2), (8, 4), (5, 9)])
def test_sectors_and_idle_lanes_equal_an_enumeration(explain, across, down):
    n = 37
    schedule = f"""split_iname("j", {across}, outer_tag="g.0", inner_tag="l.0")
        split_iname("i", {down}, outer_tag="g.1", inner_tag="l.1")"""
    warps = {}
    for i, j in product(range(n), repeat=2):
        warps.setdefault((i // down, j // across, (i % down * across + j % across) // 32), []).append((i, j))
    report = explain(SQUARE + "out[j, i] = a[i, j]", schedule, n=n)
    load, store = access(report, "a"), access(report, "out", "store")
    assert load["requests"] == store["requests"] == len(warps)
    assert load["sectors"] == sum(len({(i * n + j) // 8 for i, j in warp}) for warp in warps.values())
    assert store["sectors"] == sum(len({(j * n + i) // 8 for i, j in warp}) for warp in warps.values())
    assert (store["text"], store["line"], store["uncoalesced"]) == ("out[j, i]", 4, True)
    assert report["launches"][0]["idle_lanes"] == pytest.approx(1 - n * n / (32 * len(warps)))
    assert not report["launches"][0]["sampled"]


def test_a_sample_stands_for_a_large_triangle(explain):
    n = 100_000
    body = """domain { [i, k] : 0 <= k <= i < n }
        arg a : f32[n, n]
        out[i] = sum(k, w[i] * a[i, k] * a[i, k])"""
    report = explain(body, BLOCKS, n=n)
    (launch,) = report["launches"]
    sectors = {each["array"]: each["sectors"] for each in launch["accesses"]}
    assert launch["sampled"]
    # The second a[i, k] is in a register already, and so is w[i] after the first turn.
    assert len(launch["accesses"]) == 3
    assert sectors["a"] == pytest.approx(n * (n + 1) / 2, rel=0.03)
    assert sectors["w"] == pytest.approx(n / 8, rel=0.03)
    assert "for k" in [branch["text"] for branch in launch["branches"]]


@pytest.mark.parametrize(("dtype", "stride", "conflicts"), [("f32", 1, 0), ("f32", 6, 1), ("f16", 2, 0), ("f64", 4, 6)])
def test_bank_conflicts_of_a_stride(explain, dtype, stride, conflicts):
    body = f"""domain {{ [i, j] : 0 <= i < 256 and 0 <= j < 32 }}
        arg a : {dtype}[256]
        temp t : {dtype}[256] local
        t[i] = a[i]
        out[j] = t[{stride} * j]"""
    report = explain(body, 'split_iname("i", 32, inner_tag="l.0")\ntag_inames("j:l.0")')
    assert (access(report, "t")["bank_conflicts"], access(report, "t", "store")["bank_conflicts"]) == (conflicts, 0)


def test_the_transforms_that_it_suggests_mend_a_transpose(explain):
    body, schedule, seen = SQUARE + "out[j, i] = a[i, j]", TILES, []
    for kind in ("uncoalesced", "bank conflicts"):
        problem = problems(explain(body, schedule, n=64))[kind]
        seen.append(problem["transform"])
        schedule += problem["transform"] + "\n"
    assert seen == [FETCH.strip(), 'add_padding("a_fetch", 0, 132)']
    report = explain(body, schedule, n=64)
    assert (report["launches"][0]["sectors"], report["launches"][0]["bank_conflicts"]) == (2 * 64 * 64 // 8, 0)


@pytest.mark.parametrize(("kind", "schedule"), [("uncoalesced", TILES), ("serial", "")])
def test_the_transform_that_it_suggests_mends_a_copy(explain, kind, schedule):
    body = SQUARE + "out[i, j] = a[i, j]"
    transform = problems(explain(body, schedule, n=64))[kind]["transform"]
    assert not problems(explain(body, schedule + transform, n=64)).keys() & {"uncoalesced", "serial"}


def test_what_limits_each_width(explain):
    body = """domain { [i] : 0 <= i < n }
        arg codes : u8[n]
        arg table : f32[256]
        out[i] = whole[i] + shifted[i + 1] + spread[2 * i] + scale[i // 4] + table[codes[i]]"""
    report = explain(body, 'distribute("i", [(None, "g.0"), (32, "l.0"), (4, "vec")])', n=256)
    assert {each["array"]: (each["width"], each["width_limit"]) for each in report["launches"][0]["accesses"]} == {
        "whole": (16, "hardware"),
        "out": (16, "hardware"),
        "shifted": (4, "alignment"),
        "spread": (4, "stride"),
        "scale": (4, "one cell"),
        "codes": (4, "few lanes"),
        "table": (4, "data"),
    }
    assert access(report, "table")["depends_on_data"]
    plain = explain(LINE + "out[i] = a[i]", BLOCKS, n=256)
    assert (access(plain, "a")["width_limit"], list(problems(plain))) == ("no vec loop", ["narrow"])


def test_each_barrier_names_its_conflict(explain):
    body = "domain { [i, k] : 0 <= i, k < n }\nout[i] = sum(k, a[k] * b[k, i]) {id=dot}"
    schedule = BLOCKS + 'split_iname("k", 64)\nadd_prefetch("a", "k_inner", default_tag="l.0")'
    report = explain(body, schedule, n=128)
    assert [node["conflicts"] for node in nodes(report["loops"]) if node["kind"] == "barrier"] == [
        ["a_fetch_rule writes cells of 'a_fetch' that dot_k_update reads in another thread"],
        [
            "dot_k_update reads cells of 'a_fetch' that a_fetch_rule writes in another thread, "
            "in a later turn of k_outer"
        ],
    ]
    assert report["launches"][0]["barriers"] == 2 * 2 * 2
    assert report["instructions"][1]["schedule"] == "{ [k_outer, a_dim_0] -> [0, 1, k_outer, 0] }"


def test_launches_in_a_loop_of_the_host(explain):
    body = """domain { [t, i, j] : 0 <= t < steps and 0 <= i, j < 64 }
        arg a : f32[64]
        arg b : f32[64]
        for t
            b[i] = a[63 - i] {id=there, dep=*}
            ... gbarrier {id=wait, dep=there}
            a[j] = b[63 - j] {id=back, dep=wait}
        end"""
    report = explain(body, BLOCKS + BLOCKS.replace('"i"', '"j"'), steps=1000)
    assert [(each["count"], each["sectors"]) for each in report["launches"]] == [(1000, 16000)] * 2


def test_branches_that_indices_and_data_decide(explain):
    body = LINE + "if i % 4 == 0\nout[i] = 1\nend\nif a[i] > 0\nmore[i] = 2\nend"
    report = explain(body, BLOCKS, n=128)
    by_index, by_data = report["launches"][0]["branches"]
    assert (by_index["runs"], by_index["divergent_runs"], by_index["depends_on_data"]) == (4, 4, False)
    assert by_data["text"].endswith("a[64 * i_outer + i_inner] > 0.0")
    assert (by_data["line"], by_data["depends_on_data"]) == (6, True)
    assert access(report, "more", "store")["depends_on_data"]


@pytest.mark.parametrize(
    ("card", "threads", "cells", "occupancy", "limit"),
    [
        ("h200", 256, 256, 1, "warps"),
        ("h200", 32, 32, 0.5, "blocks"),
        ("h200", 64, 8192, 6 * 2 / 64, "shared memory"),
        ("rtx4090", 1024, 1024, 32 / 48, "warps"),
    ],
)
def test_occupancy(explain, card, threads, cells, occupancy, limit):
    body = f"""domain {{ [i, j] : 0 <= i, j < {threads} }}
        temp t : f32[{cells}] local
        t[{cells // threads} * i] = a[i]
        out[j] = t[{cells // threads} * ({threads - 1} - j)]"""
    (launch,) = explain(body, 'tag_inames("i:l.0, j:l.0")', "--card", card)["launches"]
    assert (launch["occupancy"], launch["occupancy_limit"]) == (pytest.approx(occupancy), limit)


def test_registers_and_spills(explain):
    body = "domain { [i, j, k] : 0 <= i < n and 0 <= j, k < 100 }\nout[j, i] = a[j, i] / sum(k, a[k, i])"
    schedule = """split_iname("i", 1024, outer_tag="g.0", inner_tag="l.0")
        add_prefetch("a", "j, k", temporary_address_space="private", default_tag="unr")
        tag_inames("j:unr, k:unr")"""
    report = explain(body, schedule, n=1024)
    (launch,) = report["launches"]
    if launch["registers"] is None:
        pytest.skip("there is no NVRTC")
    assert launch["registers"] <= 64
    assert launch["stack_bytes"] > 0
    assert "spills" in problems(report)


@pytest.mark.parametrize("name", ["causal_softmax", "csr_matvec", "histogram", "matmul", "nf4_dequant"])
def test_a_shipped_kernel_has_a_page(polyc, name):
    page = Page(polyc("explain", ROOT / "kernels" / f"{name}.knl", "--html", "-").stdout)
    assert {"Iteration domain", "Instruction graph"} <= set(page.attributes["aria-label"])
    assert "global load" in page.text


def test_the_text_says_it_in_words(polyc):
    text = polyc("explain", write(SQUARE + "out[j, i] = a[i, j]", TILES)).stdout
    assert "n=1024 (assumed)" in text
    assert "for i_inner in 0..31  [l.0]" in text
    assert "line 4: a[i, j] is uncoalesced: a warp's load takes 32 sectors where 4 would do" in text


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text, self.open = set(), {}, "", []
        self.feed(html)
        assert not self.open

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag != "meta":
            self.open.append(tag)
        for name, value in attrs:
            self.attributes.setdefault(name, []).append(value)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text_in_the_page(polyc):
    markup = "</pre></span><script>x()</script><img src='x' onerror=\"y()\">&amp;<!--"
    body = f"{SQUARE}# {markup}\n<> script = a[i, # {markup}\n j] if i <j else 0 {{id=title}}\nout[j, i] = script"
    name = write(body, f"{TILES}{FETCH}# {markup}\nassume('n>0 and n<2000')", name="<b>&'.knl")
    polyc("explain", name, "--html", "page.html")
    page = Page(Path("page.html").read_text(encoding="utf-8"))
    assert page.text.count(markup) == 3
    assert not page.tags & {"script", "img", "link", "j"}
    assert not page.attributes.keys() & {"src", "href", "onerror"}


def test_the_page_draws_threads_and_dependences(polyc):
    body = "domain { [i, j] : 0 <= i < 3 and 1 <= j < 5 }\narg a : f32[3, 5]\na[i, j] = a[i, j - 1] + 1"
    page = Page(polyc("explain", write(body, 'tag_inames("i:l.0")'), "--html", "-").stdout)
    styles = Counter(page.attributes["class"])
    assert (styles["thread"], styles["flow"]) == (3 * 4, 3 * 3)
    assert page.text.count("block (0, 0, 0), warp 0, thread 2") == 4


def test_refusals_leave_no_page(polyc):
    name = write(LINE + "arg a : f32[n + 1]\na[i + 1] = a[i]", BLOCKS)
    assert "blocks race" in polyc("explain", name, "--html", "page.html", status=1).stderr
    assert "the cards are: h200" in polyc("explain", name, "--card", "h2000", "--html", "page.html", status=1).stderr
    assert "excludes" in polyc("explain", name, "--json", "--html", "page.html", status=2).stderr
    assert os.listdir() == [name]


def test_it_does_without_nvrtc(polyc):
    environment = {**os.environ, "POLYC_NVRTC": str(Path("missing.so").resolve())}
    text = polyc("explain", write(LINE + "out[i] = a[i]", BLOCKS), env=environment).stdout
    assert "not known without NVRTC" in text
    assert "at most 100%" in text
