"""Rules, kernels and schedules from other files, and the random generator that comes with polyc."""

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polyc

X = np.arange(4.0)
MAIN = """import "parts/library.knl"
kernel main
    domain { [i] : 0 <= i < n }
    arg x : f64[n]
    arg unused_rule : f64
    y[i] = shifted(x[i]) + unused_rule
    z[:] = twice(x)
end
"""
LIBRARY = """import "../rules.knl"
shifted(v) := v + step
unused_rule := 7
kernel twice
    domain { [t] : 0 <= t < count }
    w[t] = 2 * v[t]
end
schedule from_library for main
    split_iname("i", 2)
end
"""


@pytest.fixture
def main(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/library.knl").write_text(LIBRARY, "utf-8")
    (tmp_path / "rules.knl").write_bytes(b"\xef\xbb\xbfstep := 1\r\n")
    (tmp_path / "main.knl").write_text('import "rules.knl"\n' + MAIN, "utf-8")
    return tmp_path / "main.knl"


def test_a_change_in_an_imported_file_reaches_the_cached_code(main):
    assert polyc.load(main).schedules == ("from_library",)
    assert_array_equal(polyc.load(main)(x=X, unused_rule=0.0), [X + 1, 2 * X])
    main.with_name("rules.knl").write_text("step := 5", "utf-8")
    assert_array_equal(polyc.load(main)(x=X, unused_rule=0.0), [X + 5, 2 * X])
    assert_array_equal(polyc.load(main, "twice").on("ref")(v=X), 2 * X)


def test_the_depfile_lists_the_imports(program, main):
    output, depfile = main.with_name("o ut.cu"), main.with_name("out.d")
    subprocess.run([program, "compile", main, "-o", output, "--depfile", depfile], check=True)
    folder = main.parent
    assert depfile.read_text("utf-8") == f"{folder}/o\\ ut.cu: {main} {folder}/rules.knl {folder}/parts/library.knl\n"


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ('import "main.knl"', r"rules.knl:1:8: error: .*main.knl' imports itself"),
        ('import "absent.knl"', "there is no file"),
        ('import "notes.txt"', "only a .knl file"),
        ("import rules", "in quotes"),
        ("step := 1\nshifted := 2", "already a rule 'shifted'"),
        ("step := i\ni := 2", "this hides the rule 'i', which 'step' needs"),
        ("step := 1\nkernel twice\nend", "already a kernel 'twice'"),
        ("step := (", "rules.knl:1"),
    ],
)
def test_refusals(main, rules, message):
    main.with_name("rules.knl").write_text(rules, "utf-8")
    with pytest.raises(polyc.RefusedError, match=message):
        polyc.load(main)


PHILOX = """import "polyc/philox.knl"
kernel answers
    domain { [i] : 0 <= i < n }
    arg v : u32[n, 6]
    w[i, 0], w[i, 1], w[i, 2], w[i, 3] = philox(v[i, 0], v[i, 1], v[i, 2], v[i, 3], v[i, 4], v[i, 5])
end
kernel noise
    domain { [i] : 0 <= i < n }
    for i
        <> a, <> b, <> c, <> d = philox(i, 0, 0, 0, 1234, 0)
        uniform[i] = philox_uniform(a)
        normal[i] = philox_normal(c, d)
    end
end
"""
# The known answers of Random123: a counter and a key, and their words.
QUESTIONS = np.uint32(
    [[0] * 6, [0xFFFFFFFF] * 6, [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0]]
)
ANSWERS = np.uint32(
    [
        [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
        [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ]
)


@pytest.mark.parametrize("device", ["ref", "cpu", "emu"])
def test_philox_gives_the_known_answers(device):
    assert_array_equal(polyc.load_text(PHILOX).on(device)(v=QUESTIONS), ANSWERS)


def test_random_bits_count_in_64_bits():
    bits = polyc.load(polyc.KERNELS / "philox.knl").on("ref")(seed=0, first=2**64 - 1, n=2)
    assert_array_equal(bits[1], ANSWERS[0])
    assert_array_equal(bits[:1], polyc.load_text(PHILOX).on("ref")(v=np.uint32([[2**32 - 1] * 2 + [0] * 4])))


def test_the_distributions_have_their_moments():
    uniform, normal = polyc.load_text(PHILOX, "noise")(n=40000)
    assert 0 <= uniform.min() <= uniform.max() < 1
    np.testing.assert_allclose(
        [uniform.mean(), uniform.var(), normal.mean(), normal.var()], [0.5, 1 / 12, 0, 1], atol=0.02
    )
