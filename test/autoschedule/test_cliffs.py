"""A plan that is far slower than its work comes with one warning, which names the cause and the remedy."""

import json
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


def test_ranks_give_other_plans():
    text = "kernel k\ndomain { [i, k] : 0 <= i, k < 4096 }\narg a : f32[4096, 4096]\ny[i] = sum(k, a[i, k])\nend\n"
    kernel = polyc.load_text(text).kernel
    assert len({polyc.generate_cuda(polyc.auto_schedule(kernel, rank=rank)) for rank in (1, 2, 3)}) == 3
    with pytest.raises(polyc.Error, match="no rank 0"):
        polyc.auto_schedule(kernel, rank=0)
