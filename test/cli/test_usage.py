"""Options, exit statuses and messages."""

import os
import pty
import re
from pathlib import Path

import numpy as np
import pytest

TWICE = "kernel twice\n    domain { [i] : 0 <= i < n }\n    arg a : f32[n]\n    out[i] = 2 * a[i]\nend\n"
BROKEN = TWICE.replace("2 * a", "2 * ? a")


def test_version(polyc):
    assert re.fullmatch(r"polyc \d+\.\d+\.\d+\n", polyc("--version").stdout)


def test_help_lists_what_exists(polyc):
    overview = polyc("--help").stdout
    assert all(word in overview for word in ("compile", "run", "check", "Exit status"))
    assert "--function" in polyc("import", "--help").stdout
    assert "--emit" in polyc("compile", "--help").stdout
    assert "--in" in polyc("run", "--help").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", ".knl"),
        ("compile", "FILE.knl"),
        ("chekc a.knl", "did you mean 'check'"),
        ("a.knl b.knl", "b.knl"),
        ("a.knl --fast", "--fast"),
        ("a.knl --emit sass", "sass"),
        ("a.knl --emit cpp", "cubin, c, launcher or kernel"),
        ("run a.knl --device tpu", "tpu"),
        ("import -- -DN=3", "FILE.c"),
        ("a.knl --type f32", "NAME=TYPE"),
        ("a.knl --param n=ten", "ten"),
        ("a.knl --param n=1 --param n=2", "twice"),
        ("run a.knl --seed -1", "--seed"),
        ("run a.knl --in a=", "NAME=FILE.npy"),
    ],
)
def test_wrong_usage(polyc, line, message):
    done = polyc(*line.split(), status=2)
    assert message in done.stderr
    assert done.stdout == ""


def test_a_file_alone_is_compiled(polyc, kernels):
    cuda = polyc.compile().stdout
    assert "__global__" in cuda
    assert polyc(kernels, "--type", "a=f32").stdout == cuda
    assert polyc("--type", "a=f32", kernels).stdout == cuda


def test_a_missing_file_is_refused(polyc):
    assert "absent.knl" in polyc("absent.knl", status=1).stderr


def test_a_refusal_shows_the_line_and_leaves_no_file(polyc):
    Path("broken.knl").write_text(BROKEN)
    done = polyc("broken.knl", "-o", "out.cu", status=1)
    assert re.match(r"broken\.knl:4:\d+: error: ", done.stderr)
    assert "^" in done.stderr
    assert os.listdir() == ["broken.knl"]


@pytest.mark.parametrize(("no_color", "is_colored"), [("", True), ("1", False)])
def test_colour_on_a_terminal(polyc, no_color, is_colored):
    Path("broken.knl").write_text(BROKEN)
    screen, terminal = pty.openpty()
    polyc("broken.knl", status=1, stderr=terminal, env={**os.environ, "TERM": "xterm", "NO_COLOR": no_color})
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert (b"\x1b[" in shown) == is_colored


def test_a_missing_tool_is_the_environments_fault(polyc):
    done = polyc.compile("--emit", "ptx", status=3, env={**os.environ, "POLYC_NVRTC": "./absent.so"})
    assert "NVRTC" in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        TWICE.replace("\n", "\r\n"),
        "\ufeff" + TWICE,
        TWICE.replace("    ", "\t"),
        "# größer 🙂\n" + TWICE,
        TWICE.rstrip(),
    ],
    ids=["crlf", "bom", "tabs", "non-ascii comment", "no last newline"],
)
def test_ordinary_text_files(polyc, text):
    Path("my kernel.knl").write_bytes(text.encode())
    np.save("a.npy", np.float32([1, 2]))
    assert polyc("run", "my kernel.knl", "--device", "ref", "--in", "a=a.npy").stdout == "out : f32[2] = [2, 4]\n"
