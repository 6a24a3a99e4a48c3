"""`bench` and `tune` on the mock driver. It runs no kernels, and a launch takes 64 us plus one for each thread by which
its block differs from 64."""

from __future__ import annotations

import json
import os
import pty
from pathlib import Path

import numpy as np
import pytest

KERNELS = """
kernel lower
    domain { [i, j] : 0 <= i < n and 0 <= j <= i }
    arg x : f32[n, n]
    arg y : f16[n, n]
    y[i, j] = 2 * x[i, j] + x[i, 0]
end
schedule rows for lower
    tune threads = [256, 64, 2048, 512]
    when threads != 512
    split_iname("j", threads, inner_tag="l.0")
    tag_inames("i:g.0")
end
schedule columns for lower
    split_iname("i", 32, outer_tag="g.0", inner_tag="l.0")
end

kernel gather
    domain { [i] : 0 <= i < n }
    arg table : f32[1000]
    arg at : i32[n]
    out[i] = table[at[i]]
end
"""
# Too large for `ref`, so candidates are compared with each other, and agree that nothing is written.
LARGE = ("--param", "n=1100")


@pytest.fixture(autouse=True)
def records(polyc, build_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("POLYC_LIBCUDA", str(next(build_dir.rglob("libpolyc_mock_libcuda.so"))))
    monkeypatch.setenv("POLYC_TUNING", str(tmp_path / "tuning.txt"))
    Path("k.knl").write_text(KERNELS)
    return tmp_path / "tuning.txt"


def report(polyc, command, *words, **options):
    return json.loads(polyc(command, "k.knl", "--json", *words, **options).stdout)


def test_bench_times_a_call_and_counts_its_work(polyc):
    bench = report(polyc, "bench", "--param", "n=40")
    points = 40 * 41 // 2
    assert (bench["schedule"], bench["knobs"], bench["tuned"]) == ("rows", {"threads": "256"}, False)
    assert bench["microseconds"] == pytest.approx(256, rel=1e-3)
    work, roofline = bench["work"], bench["roofline"]
    assert (work["bytes_read"], work["bytes_written"], work["flops"]) == (4 * points, 2 * points, 2 * points)
    seconds = 4 * points / roofline["copy_bytes_per_second"] + 2 * points / roofline["read_bytes_per_second"]
    assert bench["share_of_roofline"] == pytest.approx(1e6 * seconds / 256, rel=1e-3)
    text = polyc("bench", "k.knl", "--param", "n=40", "--knob", "threads=64").stdout
    assert "lower [rows threads=64] on Mock GPU 0" in text
    assert "3.28 kB read" in text
    assert "64.00 us" in text


def test_offsets_are_never_random(polyc):
    assert "--in at=" in polyc("bench", "k.knl", "--kernel", "gather", "--param", "n=8", status=1).stderr
    np.save("at.npy", np.arange(8, dtype=np.int32))
    arrays = report(polyc, "bench", "--kernel", "gather", "--in", "at=at.npy")["work"]["arrays"]
    assert {"name": "table", "bytes_read": 32, "bytes_written": 0, "exact": False} in arrays


def test_launches_follow_the_winner_within_its_shape_class(polyc, records, monkeypatch):
    tuning = report(polyc, "tune", *LARGE, "--jobs", "2")
    statuses = [(each["knobs"].get("threads"), each["status"]) for each in tuning["candidates"]]
    assert statuses == [("256", "timed"), ("64", "timed"), ("2048", "refused"), (None, "timed")]
    assert (tuning["winner"]["knobs"], tuning["kept_in"]) == ({"threads": "64"}, str(records))
    assert records.read_text().startswith("polyc tuning 1\nMock GPU 0\tlower\t")
    assert report(polyc, "bench", *LARGE)["tuned"]

    def launched(n):
        return polyc("run", "k.knl", "--device", "cuda", "--seed", 1, "--param", f"n={n}").stderr

    monkeypatch.setenv("MOCK_PRINTS_LAUNCHES", "1")
    assert launched(1028) == "launch of 64 threads\n"
    assert launched(512) == "launch of 256 threads\n"
    monkeypatch.setenv("POLYC_TUNING", "off")
    assert launched(1028) == "launch of 256 threads\n"


def test_records_are_followed_however_they_were_saved_or_a_warning_says_why_not(polyc, records):
    polyc("tune", "k.knl", *LARGE)
    text = records.read_text()

    def outcome(saved):
        records.write_bytes(saved)
        done = polyc("bench", "k.knl", *LARGE)
        return "as tuned" in done.stdout, done.stderr

    for saved in (
        text.encode("utf-8-sig"),
        2 * text.encode("utf-8-sig"),
        text.replace("\n", "\r\n").encode(),
        text.replace("\n", "\r").encode(),
        ("\n" + text.replace("\n", " \t\n\n")).encode(),
        text.rstrip().encode(),
    ):
        assert outcome(saved) == (True, "")
    for saved, cause in (
        (text.encode("utf-16"), "UTF-16"),
        (text.encode("utf-16-be"), "UTF-16"),
        (text.replace("\t", "    ").encode(), "line 2 is skipped"),
        (("My records\n" + text).encode(), "starts with 'polyc tuning 1'"),
    ):
        is_tuned, messages = outcome(saved)
        assert (is_tuned, messages.count(f"{records}: warning: "), cause in messages) == (False, 1, True), messages


def test_a_kernel_with_no_schedule_gets_the_fastest_of_the_best_plans(polyc, monkeypatch):
    Path("k.knl").write_text(KERNELS[: KERNELS.index("schedule")])
    tuning = report(polyc, "tune", *LARGE)
    assert [each["knobs"] for each in tuning["candidates"]] == [{"rank": str(rank)} for rank in range(1, 7)]
    assert tuning["winner"]["microseconds"] < tuning["candidates"][0]["microseconds"]
    bench = report(polyc, "bench", *LARGE)
    assert (bench["tuned"], bench["knobs"]) == (True, tuning["winner"]["knobs"])
    assert bench["microseconds"] == pytest.approx(tuning["winner"]["microseconds"], rel=1e-3)


def test_a_wrong_result_is_never_kept(polyc, records):
    done = polyc("tune", "k.knl", "--param", "n=8", status=1)
    assert "WRONG  rows threads=256 (untuned): y[0, 0] is" in done.stdout
    assert "compared with ref's" in done.stdout
    assert not records.exists()


def test_the_budget_ends_the_search_and_a_terminal_shows_progress(polyc):
    screen, terminal = pty.openpty()
    tuning = report(polyc, "tune", *LARGE, "--budget", "0", stderr=terminal)
    os.close(terminal)
    assert b"####] 1 of 4" in os.read(screen, 4096)
    os.close(screen)
    assert [each["status"] for each in tuning["candidates"]] == ["timed"] + 3 * ["not tried"]


def test_what_tune_refuses(polyc, records, monkeypatch):
    assert "no schedule to tune" in polyc("tune", "k.knl", "--schedule", "none", status=1).stderr
    assert "does not list" in polyc("tune", "k.knl", *LARGE, "--knob", "threads=96", status=1).stderr
    for option in ("--budget=nan", "--budget=-1", "--jobs=many"):
        polyc("tune", "k.knl", option, status=2)
    records.write_text("polyc tuning 2\n")
    assert "a newer polyc" in polyc("tune", "k.knl", *LARGE, status=1).stderr
    assert records.read_text() == "polyc tuning 2\n"
    monkeypatch.setenv("POLYC_LIBCUDA", str(records.with_name("absent.so")))
    for command in ("bench", "tune"):
        assert "no GPU" in polyc(command, "k.knl", *LARGE, status=3).stderr


def test_check_can_try_every_knob(polyc):
    words = ("check", "k.knl", "--device", "emu", "--schedule", "rows", "--param", "n=5", "--all-knobs")
    lines = polyc(*words, status=1).stdout.splitlines()
    assert [line.split(": ")[1].split()[0].rstrip(",") for line in lines[:4]] == ["ok", "ok", "REFUSED", "NOT"]
