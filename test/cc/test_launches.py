"""What a program that `polyc cc` has built does when it runs. With POLYC_DEVICE=none it runs only its own C."""

import re

import pytest

# For each launch, the bytes that go to the device and those that come back.
LAUNCHED = {
    "plain": [(400, 400)],
    "nothing": [(0, 0)],
    "halves": [(200, 200)],
    "blocks": [(120, 60)],
    "corner": [(0, 80)],
    "indices": [(88, 16), (232, 16)],
    "sparse": [(60, 12)],
    "unwritten": [(48, 16)],
    "scalars": [(53, 57)] * 2,
    "argmax": [(36, 4)],
    "row_pointers": [(80, 32)],
    "members": [(36, 24), (24, 24)],
    "toggle": [(52, 52)],
    "in_place": [(40, 40)],
    "steps": [(400000, 399984)],
}
DECLINED = {
    "overlap": "'y' and 'x' overlap in memory, and the region writes 'y'",
    "no_struct": "layer.* does not hold",
    "counter": "no bounds can be found for a subscript of 'kept'",
    "assumption": "but here n=12",
    "short_array": "the subscripts of 'x' can reach memory that the program does not have",
    "aliased_scalar": "'a' and 'gain' overlap in memory",
    "changed_size": "'a' has other rows or cells than the kernel was made for",
}


def check_launches(run_case, case, device):
    done = run_case(case, device)
    assert done.stdout == run_case(case, "none").stdout
    copies = re.findall(rf"cases\.c:\d+: note: ran on {device}, with (\d+) bytes copied in and (\d+) out", done.stderr)
    assert [(int(to), int(back)) for to, back in copies] == LAUNCHED[case], done.stderr


@pytest.mark.parametrize("case", LAUNCHED)
def test_a_kernel_gives_what_the_c_gives_and_needs_only_its_footprints(run_case, case):
    check_launches(run_case, case, "ref")


@pytest.mark.parametrize(("case", "device"), [("steps", "cpu"), ("indices", "emu")])
def test_generated_code_runs(run_case, case, device):
    check_launches(run_case, case, device)


@pytest.mark.gpu
@pytest.mark.parametrize("case", LAUNCHED)
def test_on_a_gpu(run_case, case):
    if "ran on cpu" in run_case("plain", "auto").stderr:
        pytest.skip("there is no GPU")
    check_launches(run_case, case, "cuda")


@pytest.mark.parametrize("case", DECLINED)
def test_the_c_runs_where_a_check_fails(run_case, case):
    done = run_case(case, "ref")
    assert done.stdout == run_case(case, "none").stdout
    assert re.match(rf"\S*cases\.c:\d+: warning: the original C runs: .*{DECLINED[case]}", done.stderr)


@pytest.mark.parametrize(("level", "lines"), [("", 1), ("all", 2), ("none", 0)])
def test_how_often_the_program_says_so(run_case, level, lines):
    assert len(run_case("overlap", "ref", POLYC_REPORT=level).stderr.splitlines()) == lines


@pytest.mark.parametrize(
    ("device", "reason"), [("cuda", "libcuda"), ("auto", "no GPU, and no C compiler"), ("gpu", "POLYC_DEVICE must be")]
)
def test_the_c_runs_where_no_device_can(run_case, tmp_path, device, reason):
    done = run_case("plain", device, POLYC_LIBCUDA=tmp_path / "libcuda.so", POLYC_CC=tmp_path / "cc")
    assert done.stdout == run_case("plain", "none").stdout
    assert re.search(f"the original C runs: .*{reason}", done.stderr)


@pytest.fixture
def requests(run_case, build_dir):
    """What a case asks of a driver that runs no kernels: `>N` to the GPU, `<N` back, and `!` for a launch."""
    mock = build_dir / "lib" / "libpolyc_mock_libcuda.so"
    if not mock.exists():
        pytest.skip("the tests' driver was not built")

    def record(case):
        done = run_case(case, "auto", POLYC_LIBCUDA=mock, MOCK_PRINTS_COPIES=1, MOCK_PRINTS_LAUNCHES=1)
        if "cannot find NVRTC" in done.stderr:
            pytest.skip("there is no NVRTC")
        assert "ran on cuda" in done.stderr
        signs = {"upload": ">", "download": "<"}
        found = re.findall(r"^(upload|download|launch) of (\d+)", done.stderr, re.M)
        return " ".join(signs[what] + count if what in signs else "!" for what, count in found), done.stdout

    return record


def test_a_gpu_gets_only_the_rows_of_a_block(requests):
    sequence, printed = requests("blocks")
    assert sequence == ">20 " * 6 + "! <20 <20 <20"
    # No kernel has run, so each cell has come back to where it was.
    assert printed.split() == [str(i * 7 % 11 - 3) for i in range(4010)]


def test_cells_between_the_rows_of_an_output_are_left_alone(requests):
    sequence, printed = requests("corner")
    assert sequence == "! <80"
    outside = [i for i in range(32) if i < 8 or not 2 <= i % 8 < 6]
    assert [printed.split()[i] for i in outside] == [str(i * 7 % 11 - 3) for i in outside]


def test_data_stays_on_the_gpu_between_the_launches_of_a_region(requests):
    assert requests("steps")[0] == ">200000 >200000 ! ! ! ! ! ! <199992 <199992"
