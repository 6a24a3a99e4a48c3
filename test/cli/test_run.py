"""Where `polyc run` gets its arguments from."""

import numpy as np
import pytest


def test_outputs_start_as_zeros_unless_passed(polyc):
    np.save("a.npy", np.float32([1, 2]))
    assert polyc.run("two_outputs", "--in", "a=a.npy").stdout == "less : f32[2] = [0, 1]\ntotal : f32[2] = [1, 2]\n"
    polyc.run("two_outputs", "--in", "a=a.npy", "--in", "total=a.npy", "--out", "total=a.npy")
    assert np.load("a.npy").tolist() == [2, 4]


def test_a_long_output_is_cut_short(polyc):
    done = polyc.run("fill", "--type", "T=i8", "--param", "n=100", "--param", "value=-3")
    assert done.stdout == "out : i8[100] = [-3, -3, -3, -3, -3, -3, -3, -3, ...]\n"


def test_a_missing_input_is_named(polyc, kernels):
    message = polyc.run("twice", "--param", "n=4", status=1).stderr
    assert message.startswith(f"{kernels}: error: the input 'a' is missing")


def test_a_misspelt_argument_gets_a_suggestion(polyc):
    assert "did you mean 'total'" in polyc.run("two_outputs", "--out", "totla=t.npy", status=1).stderr


def test_the_seed_decides_random_inputs(polyc):
    def run(seed):
        polyc.run("twice", "--param", "n=50", "--seed", seed, "--out", "a=a.npy", "--out", "out=out.npy")
        a = np.load("a.npy")
        assert a.dtype == np.float32
        assert np.array_equal(np.load("out.npy"), 2 * a)
        return a.tolist()

    assert run(1) == run(1) != run(2)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("int64", -(2**63)),
        ("int64", 2**53 + 1),
        ("uint64", 2**64 - 1),
        ("float64", 0.1),
        ("float64", 5e-324),
        ("float32", -np.inf),
        ("float32", np.nan),
        ("bool", True),
    ],
)
def test_parameters_arrive_exactly(polyc, dtype, value):
    polyc.run("fill", "--type", f"T={dtype}", "--param", "n=1", "--param", f"value={value!r}", "--out", "out=out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), np.array([value], dtype), strict=True)


def test_a_scalar_can_come_from_a_file(polyc):
    np.save("value.npy", np.int16(7))
    assert polyc.run("fill", "--type", "T=i16", "--param", "n=1", "--in", "value=value.npy").stdout.endswith("[7]\n")


def test_an_absurd_allocation_is_refused(polyc):
    sizes = ["--param", "l=100000", "--param", "m=100000", "--param", "n=100000"]
    message = polyc.run("copy", "--seed", "0", *sizes, status=1).stderr
    assert "'source'" in message
    assert "memory" in message
