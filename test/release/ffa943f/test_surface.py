"""What a user of commit ffa943f can rely on. Never edit this file."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import polyc

HERE = Path(__file__).resolve().parent
SCALE = HERE / "tuning-1.knl"
SMALL = "--type T=f16 --param n=100 --param m=1024"
KERNELS = {
    name: file for file in sorted((HERE / "kernels").iterdir()) for name in re.findall(r"^kernel (\w+)", file.read_text(), re.M)
}
PYTHON_NAMES = json.loads((HERE / "python_names.json").read_text())
JSON_KEYS = json.loads((HERE / "json_keys.json").read_text())
needs_toolkit = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no CUDA toolkit")


def output_of(*words, statuses=(0,), **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run(list(map(str, words)), env=environment, capture_output=True, text=True, errors="replace")
    assert done.returncode in statuses, done.stdout + done.stderr
    return done.stdout


def keys_of(value, path=""):
    """Such as `.launches.name`. The members of `knobs` and `sizes` are the kernel's own names."""
    if isinstance(value, list):
        return {path}.union(*(keys_of(item, path) for item in value))
    if isinstance(value, dict) and not path.endswith((".knobs", ".sizes", ".body")):
        return {path}.union(*(keys_of(item, f"{path}.{key}") for key, item in value.items()))
    return {path}


@pytest.fixture(autouse=True)
def command(program, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, in which k.knl is the kernel `scale`."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(SCALE, "k.knl")
    return lambda line, status=0, **variables: output_of(program, *line.split(), statuses=[status], **variables)


@pytest.fixture
def build(library_flags):
    def build(source, *flags):
        compiler = ["cc", "-std=c11"] if source.endswith(".c") else ["c++", "-std=c++20"]
        output_of(*compiler, HERE / source, *library_flags, *flags, "-o", "program")
        return "./program"

    return build


def test_the_cpp_declarations(build):
    output_of(build("surface.cpp"))


def test_the_c_functions(build):
    assert keys_of(json.loads(output_of(build("surface.c"), SCALE))) >= set(JSON_KEYS["describe"])


def test_the_smallest_host(build):
    assert output_of(build("examples/smallest_host.cpp")) == "2 4 6\n"


def test_the_custom_transform(build):
    assert re.search(r"(?s)is refused.*is legal.*the plain sweep's values", output_of(build("examples/custom_transform.cpp")))


@needs_toolkit
def test_the_stream_pipeline(library_flags):
    flags = [flag.replace("-Wl,-rpath,", "-Xlinker=-rpath=") for flag in library_flags]
    output_of("nvcc", "-std=c++20", HERE / "examples/stream_pipeline.cpp", f'-DKERNELS="{HERE}/kernels"', *flags, "-o", "program")
    if not polyc.has_gpu():
        pytest.skip("it builds, and there is no GPU to run it")
    assert output_of("./program").count("correct") == 2


@needs_toolkit
def test_the_launcher_example(command):
    shutil.copy(KERNELS["causal_softmax"], "softmax.knl")
    command("compile softmax.knl --emit launcher --type T=f32 --variant cols=1024 -o causal_softmax.cu")
    output_of("nvcc", "-std=c++17", "-arch=sm_90", "-I.", HERE / "examples/ahead_of_time.cpp", "causal_softmax.cu", "-o", "program")
    printed = output_of("./program", statuses=(0, 77))
    assert "the kernel assumes rows <= cols" in printed
    if not polyc.has_gpu():
        pytest.skip("it builds and checks its sizes, and there is no GPU to run it")
    assert printed.endswith("1 0 0.5 0.5\n")


def test_the_demo(python_path):
    assert "4 of 4 agree" in output_of(sys.executable, "-B", HERE / "examples/demo.py", PYTHONPATH=python_path)


def test_the_pytorch_example(python_path):
    pytest.importorskip("torch")
    assert output_of(sys.executable, "-B", HERE / "examples/pytorch_attention.py", PYTHONPATH=python_path).count("agree") == 2


@pytest.mark.parametrize("name", PYTHON_NAMES)
def test_a_python_name(name):
    member = reduce(getattr, name.split("."), polyc)
    if not (expected := PYTHON_NAMES[name]):
        return
    signature = inspect.signature(member)
    bound = signature.bind_partial(*expected["positional"]).arguments
    assert all(bound[each] == each for each in expected["positional"] if each in expected["keywords"] and each in bound)
    signature.bind_partial(**dict.fromkeys(expected["keywords"]))
    assert all(signature.parameters[each].default is not signature.empty for each in expected["optional"])


def test_a_python_script():
    kernel = polyc.make_kernel(
        domains=["{ [i] : 0 <= i < n }", "{ [j] : 0 <= j < m }"],
        instructions=["out[i, j] = alpha * a[i, j] {id=w}"],
        kernel_data=[polyc.GlobalArg(name="a", dtype=np.float32, shape=("n", "m")), polyc.ValueArg(name="alpha", dtype="f32"), ...],
        name="scaled", assumptions="n > 0", fixed_parameters={"m": 2}, preambles=[], lang_version=(2018, 2))
    kernel = polyc.split_iname(kernel, split_iname="i", inner_length=4, outer_tag="g.0", inner_tag="l.0")
    assert (kernel.name, kernel.outputs, kernel.inames["i_inner"], kernel.schedules) == ("scaled", ("out",), "l.0", ())
    assert "__global__" in polyc.generate_cuda(kernel) and "scaled" in polyc.generate_c(kernel) and "out" in str(kernel)
    (w,) = kernel.instructions
    assert (w.id, w.depends_on, w.inames[-1]) == ("w", (), "j") and "out" in w.text and "{" in w.domain
    a = kernel.argument_info["a"]
    assert (a.name, a.type, a.shape, a.is_array, a.is_read) == ("a", "f32", ("n", "2"), True, True)
    assert not (a.is_written or a.is_overwritten or a.is_size or a.has_batch_axes)
    assert kernel(a=np.float32([[1, 2]]), alpha=3).tolist() == [[3, 6]]

    scale = polyc.load(path=SCALE, kernel="scale", schedule=None)
    x, y = np.float32([[1, 2]]), np.zeros((1, 2), "f4")
    assert (scale.arguments, scale.schedules, scale.schedule_for(x=x)) == (("x", "y", "n", "m"), ("rows", "serial"), "rows")
    assert scale.on(device="ref")(x=x, y=y) is y and y.tolist() == [[2, 4]]
    assert scale.with_types(T="f16").compile(emit="cubin", parameters={"n": 1}, arch="sm_80").startswith(b"\x7fELF")
    assert json.loads(scale.explain(format="json", types={"T": "f32"}, arguments={"n": 4}, card="t4"))["version"] == 1
    assert isinstance(scale.kernel, polyc.Kernel) and isinstance(kernel, polyc.Function) and polyc.__version__ == polyc.version()
    with pytest.raises(polyc.RefusedError, match="error"):
        polyc.load_text(text="kernel")
    assert all(issubclass(kind, polyc.Error) for kind in (polyc.RefusedError, polyc.UnavailableError, polyc.InternalError))
    assert issubclass(polyc.KernelWarning, UserWarning)


@pytest.mark.parametrize("name", KERNELS)
def test_a_shipped_kernel(name):
    """Both that release's file and today's give that release's results, and its schedules compile."""
    with np.load(HERE / "results.npz") as archive:
        stored = {key.split(".", 1)[1]: archive[key] for key in archive if key.startswith(f"{name}.")}
    scalars = {key: value.item() for key, value in stored.items() if value.ndim == 0}
    old, new = (polyc.load(file, name) for file in (KERNELS[name], polyc.KERNELS / KERNELS[name].name))
    assert (new.arguments, new.outputs) == (old.arguments, old.outputs)
    assert polyc.load(polyc.KERNELS / KERNELS[name].name).name == polyc.load(KERNELS[name]).name
    for function in (old.on("cpu"), new.on("ref")):
        arrays = {key: np.zeros_like(value) if key in old.outputs else value for key, value in stored.items() if value.ndim}
        function(**arrays, **scalars)
        for key in old.outputs:
            np.testing.assert_allclose(arrays[key], stored[key], rtol=1e-4, atol=1e-4)

    types = {key: value.dtype for key, value in stored.items() if value.ndim}
    sizes = {"n": 256, "m": 256, "p": 256, "rows": 256, "cols": 256, "nodes": 20, "count": 4096, "blocksize": 64, "low_first": 0}
    parameters = {key: value for key, value in sizes.items() if key in old.arguments}
    for schedule in old.schedules:
        is_for_cpu = re.search(rf'^schedule {schedule} for {name}\n\s*when device == "cpu"', KERNELS[name].read_text(), re.M)
        assert name in polyc.load(KERNELS[name], name, schedule).compile("c" if is_for_cpu else "cuda", types=types, parameters=parameters)


COMMON = f"--kernel scale --schedule rows --knob threads=64 {SMALL}"
TINY = "--kernel scale --schedule rows --knob threads=64 --type T=f32 --param n=2 --param m=3"


@pytest.mark.parametrize(
    ("line", "printed"),
    [
        ("--version", "polyc "),
        ("--help", "compile"),
        ("run -h", "--in"),
        (f"k.knl {SMALL}", "__global__"),
        (f"compile k.knl {COMMON} --emit cuda -o -", "__global__"),
        (f"compile k.knl {COMMON} --emit ptx --arch sm_80 --output -", ".target sm_80"),
        (f"compile k.knl {COMMON} --emit cubin", "\x7fELF"),
        (f"compile k.knl {SMALL} --emit c --schedule none", "scale"),
        (f"compile k.knl {SMALL} --emit kernel --schedule auto", "scale"),
        (f"schedule k.knl {SMALL} -o -", "schedule proposed for scale"),
        (f"schedule k.knl {COMMON} --output -", "distribute"),
        *((f"run k.knl {TINY} --seed 1 --device {device}", "y : f32[2, 3] = [") for device in ("auto", "cpu", "emu", "ref")),
        (f"check k.knl {TINY} --device emu --seed 1", "scale [rows]: ok"),
        ("check k.knl --schedule serial --param n=2 --param m=3 --device cpu --all-knobs", "1 passed, 0 failed"),
        (f"explain k.knl {COMMON} --html -", "<html"),
        *((f"explain k.knl {COMMON} --card {card}", "scale") for card in ("h200", "h100", "a100", "rtx4090", "t4")),
    ],
)
def test_a_command_line(command, line, printed):
    assert printed in command(line)


def test_a_named_launcher(command):
    command("compile k.knl --type T=f32 --emit launcher --name mine --variant n=4,m=8 -o out.cu")
    assert "mine_launch" in Path("out.h").read_text() and "__global__" in Path("out.cu").read_text()


def test_files_of_arrays(command):
    np.save("x.npy", np.float16([[1]]))
    command("run k.knl --device ref --in x=x.npy --out y=y.safetensors:key")
    command("run k.knl --device ref --in x=y.safetensors:key --bytes x --out x=bytes.npy")
    assert np.load("bytes.npy").tolist() == [[0, 0x40]]


def test_import(command, program):
    if not program.with_name("polyc-import").exists():
        pytest.skip("polyc-import was not built")
    Path("f.c").write_text("void f(int n, float* a) { for (int i = 0; i < n; i++) a[i] = J + K; }\n")
    Path("compile_commands.json").write_text(json.dumps([{"directory": os.getcwd(), "file": "f.c", "command": "cc -DJ=70 -c f.c"}]))
    command("import f.c --function f -p . -o f.knl -- -DK=7")
    assert "[77]" in command("run f.knl --device ref --param n=1")
    assert "kernel f" in command("import f.c --compile-commands compile_commands.json --output - -- -DK=7")
    command("import f.c -p .", 1)


def test_exit_statuses(command):
    command("compile absent.knl", 1)
    command("compile k.knl --schedule absent", 1)
    command("check k.knl --schedule rows --knob threads=2048 --param n=2 --param m=3 --device emu", 1)
    command("compile k.knl --no-such-flag", 2)
    command("check k.knl --device ref", 2)
    command(f"compile k.knl {SMALL} --emit ptx", 3, POLYC_NVRTC="./absent.so", POLYC_CACHE_MB=0)
    for line in ("run --device cuda --seed 1", "bench", "tune"):
        command(f"{line} k.knl {SMALL}", 3, POLYC_LIBCUDA="./absent.so")


def reports(command, mock_driver):
    variables = {"POLYC_LIBCUDA": mock_driver, "POLYC_TUNING": Path("tuning.txt").resolve()}
    shutil.copy(KERNELS["matmul"], "matmul.knl")
    np.save("x.npy", np.zeros((1100, 1024), "f4"))
    yield "bench", command("bench k.knl --kernel scale --schedule rows --knob threads=64 --in x=x.npy --bytes x --seed 1 --json", **variables)
    yield "tune", command("tune k.knl --schedule rows --knob threads=64 --in x=x.npy --bytes x --seed 1 --budget 0 --jobs 1 --json", **variables)
    yield "explain", command("explain matmul.knl --type T=f32 --param n=20 --param m=20 --param p=20 --json")
    yield "explain, with problems", command(f"explain k.knl --schedule serial {SMALL} --json")


def test_the_json_reports(command, mock_driver):
    for name, text in reports(command, mock_driver):
        report = json.loads(text)
        assert report["version"] == 1
        assert keys_of(report) >= set(JSON_KEYS[name]), name


def test_a_tuning_record(command, mock_driver):
    def bench():
        return json.loads(command(f"bench k.knl {SMALL} --json", POLYC_LIBCUDA=mock_driver, POLYC_TUNING=Path("tuning.txt").resolve()))

    untuned = bench()
    Path("tuning.txt").write_text((HERE / "tuning-1.txt").read_text().replace("NVIDIA H200", untuned["gpu"]))
    tuned = bench()
    assert (untuned["tuned"], tuned["tuned"], tuned["schedule"], tuned["knobs"]) == (False, True, "rows", {"threads": "64", "unroll": '"unr"'})
