"""A plan that is far slower than its work comes with one warning, which names the cause and the remedy."""

import json
import re
import subprocess
import warnings

import pytest

import polyc

SCATTER = """kernel scatter
    domain { [t, d] : 0 <= t < tokens and 0 <= d < 1024 }
    arg key : bf16[tokens, 1024]
    arg slot : i64[tokens]
    arg cache : bf16[slots, 1024]
    cache[slot[t], d] = key[t, d]
end
"""
CHAIN = "kernel chain\ndomain { [i] : 1 <= i < n }\narg y : f32[n]\ny[i] = sin(y[i - 1])\nend\n"
WINDOW = "kernel w\ndomain { [i, k] : 0 <= i < n and i <= k < i + m }\narg x : f32[n + m]\ny[i] = max(k, x[k])\nend\n"


def run(program, tmp_path, text, command, *words):
    (tmp_path / "k.knl").write_text(text)
    line = [program, command, "k.knl", "--schedule=auto", *words]
    return subprocess.run(line, capture_output=True, encoding="utf-8", cwd=tmp_path, timeout=300, check=True)


def test_the_command_line_names_the_promise_even_from_the_cache(program, tmp_path):
    for _ in range(2):
        said = run(program, tmp_path, SCATTER, "compile", "--param=tokens=16384").stderr
        assert said.count("warning") == 1
        assert "k.knl:6:5: warning: most of the GPU is idle, because the loop 't'" in said
        assert 'assume_distinct("cache", "t")' in said


def test_little_work_or_a_promise_gets_no_warning(program, tmp_path):
    assert not run(program, tmp_path, SCATTER, "compile", "--param=tokens=16").stderr
    promise = 'schedule auto for scatter\nassume_distinct("cache", "t")\nauto_schedule()\nend\n'
    assert not run(program, tmp_path, SCATTER + promise, "compile", "--param=tokens=16384").stderr


def test_explain_lists_it_beside_its_estimate(program, tmp_path):
    report = json.loads(run(program, tmp_path, SCATTER, "explain", "--param=tokens=16384", "--json").stdout)
    assert (report["problems"][0]["kind"], report["problems"][0]["line"]) == ("cliff", 6)
    assert report["launches"][0]["estimate_bound"] == "latency"
    assert report["launches"][0]["estimated_microseconds"] > 10 * report["roofline"]["microseconds"]


def test_python_warns_once():
    function = polyc.load_text(CHAIN, schedule="auto")
    with pytest.warns(polyc.KernelWarning, match="reads a value of 'y' that an earlier one writes"):
        function.compile(parameters={"n": 1 << 20})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        function.compile(parameters={"n": 1 << 24})


def test_repeated_work(program, tmp_path):
    said = run(program, tmp_path, WINDOW, "compile", "--param=n=1000000", "--param=m=100000").stderr
    assert "takes the same terms again for each 'i'" in said


def proposal(domains, lines, promise="", **sizes):
    declared = "".join(f"domain {{ {domain} }}\n" for domain in domains)
    text = f"kernel k\n{declared}{lines}\nend\nschedule auto for k\n{promise}\nauto_schedule()\nend\n"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", polyc.KernelWarning)
        return polyc.load_text(text, schedule="auto").compile("schedule", parameters=sizes)


def estimate(text):
    return float(re.search(r"Estimate: (\S+) us", text)[1])


ROWS = "arg starts : i32[n + 1]\narg x : f32[m]\nfor r\n<> lo = starts[r]\n<> hi = starts[r + 1]\n{}\nend"


@pytest.mark.parametrize(
    "terms", ["lo <= j < hi", "lo <= j < hi and 0 <= j < m", "1000r <= j < 1000r + 2000 and j < m"]
)
def test_ranges_that_lie_side_by_side_repeat_no_work(terms):
    lines = ROWS.format("y[r] = sum(j, x[j])")
    text = proposal(["[r] : 0 <= r < n", f"[j] : {terms}"], lines, n=10**6, m=10**9)
    assert 250 < estimate(text) < 5000
    assert "Warning" not in text


def test_rows_from_data_are_told_the_promise_that_frees_them():
    domains = ["[r] : 0 <= r < n", "[i] : lo <= i < hi", "[j] : lo <= j <= i"]
    lines = "arg y : f32[m]\n" + ROWS.format("y[i] = sum(j, x[j])")
    promise = 'assume_distinct("y", "r")'
    assert f"call {promise}" in proposal(domains, lines, n=4096, m=1 << 20)
    assert "Warning" not in proposal(domains, lines, promise, n=4096, m=1 << 20)


@pytest.mark.parametrize(("first", "last"), [("t[i] = 0", "0"), ("", "(t[k] if k < 0 else 0)")])
def test_an_access_that_passes_no_value_ties_no_launches(first, last):
    lines = f"""arg x, y, z : f32[n]
        temp t : f32[n]
        in_order
            {first}
            t[j] = sin(x[j])
            y[l] = t[n - 1 - l]
            z[k] = {last}
        end"""
    assert "Warning" not in proposal([f"[{iname}] : 0 <= {iname} < n" for iname in "ijkl"], lines, n=1 << 24)


def test_ranks_give_other_plans():
    text = "kernel k\ndomain { [i, k] : 0 <= i, k < 4096 }\narg a : f32[4096, 4096]\ny[i] = sum(k, a[i, k])\nend\n"
    kernel = polyc.load_text(text).kernel
    assert len({polyc.generate_cuda(polyc.auto_schedule(kernel, rank=rank)) for rank in (1, 2, 3)}) == 3
    with pytest.raises(polyc.Error, match="no rank 0"):
        polyc.auto_schedule(kernel, rank=0)
