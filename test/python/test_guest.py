"""polyc in a process that forks, gets Ctrl-C, has small stacks, runs short of things or has another isl."""

import importlib.util
import os
import signal
import subprocess
import sys
import time

import pytest

PRELUDE = '''
import os, signal, sys, threading, time, numpy as np

def kernel(value="2 * a[i]", schedule='tag_inames("i:g.0")', terms="n"):
    import polyc
    return polyc.load_text(f"""
        kernel k
            domain {{ [i, j] : 0 <= i < n and 0 <= j < {terms} }}
            arg a : f32[n]
            out[i] = {value}
        end
        schedule s for k
            {schedule}
        end""")

def slow():
    """Its inner loop touches no memory."""
    return kernel("sum(j, sin(f32(i + j)))", terms="m")

def in_child(work):
    child = os.fork()
    if not child:
        signal.alarm(60)
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

def interrupt_soon():
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()

signal.signal(signal.SIGINT, signal.default_int_handler)
a = np.ones(64, "f4")
'''
DEVICES = ["ref", "emu", "cpu"]


@pytest.fixture
def run(build_dir):
    def output_of(script, **environment):
        environment = {**os.environ, "PYTHONPATH": str(build_dir / "python"), "OMP_NUM_THREADS": "3", **environment}
        command = [sys.executable, "-W", "ignore", "-c", PRELUDE + script]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return output_of


@pytest.fixture
def compiler(tmp_path):
    """Makes one that runs a line of shell before it builds a library."""

    def with_line(line, real):
        path = tmp_path / "compiler"
        path.write_text(f'#!/bin/sh\ncase "$*" in *-shared*) {line};; esac\nexec {real} "$@"\n')
        path.chmod(0o700)
        return {"POLYC_CC" if real == "gcc" else "POLYC_CXX": str(path), "POLYC_CACHE_MB": "0"}

    return with_line


def test_a_child_compiles_what_another_thread_was_compiling(run):
    script = """
def compile_for_ever():
    global shared
    while True:
        shared = kernel()
        for device in ("ref", "emu", "cpu"):
            shared.on(device)(a=a)

def use():
    for device in ("ref", "emu", "cpu"):
        assert shared.on(device)(a=a).sum() == 128
    kernel("a[i] + 1").compile()

shared = kernel()
threading.Thread(target=compile_for_ever, daemon=True).start()
for delay in (0.01, 0.1, 0.3):
    time.sleep(delay)
    in_child(use)
os._exit(0)
"""
    run(script)


@pytest.mark.parametrize("device", DEVICES)
def test_a_child_runs_what_another_thread_is_running(run, device):
    script = f"""
function = slow().on("{device}")
expected = function(a=a, m=2)
threading.Thread(target=lambda: function(a=a, m=2**31 - 1), daemon=True).start()
time.sleep(0.3)
in_child(lambda: np.testing.assert_array_equal(function(a=a, m=2), expected))
os._exit(0)
"""
    run(script, OMP_NUM_THREADS="1")


@pytest.mark.parametrize("before", ["import polyc", ""], ids=["imported before", "imported after"])
def test_a_child_runs_after_another_library_has_used_openmp(run, tmp_path, before):
    (tmp_path / "other.c").write_text("int n; void work(void) {\n#pragma omp parallel\nn = 1; }")
    subprocess.run(["gcc", "-fopenmp", "-shared", "-fPIC", "other.c", "-o", "other.so"], cwd=tmp_path, check=True)
    script = f"""
import ctypes
{before}
ctypes.CDLL({str(tmp_path / "other.so")!r}).work()
in_child(lambda: print(kernel()(a=a).sum(), flush=True))
"""
    assert run(script, POLYC_CC="gcc") == "128.0\n"


@pytest.mark.parametrize("device", DEVICES)
def test_ctrl_c_ends_a_call_and_the_function_goes_on_working(run, device):
    script = f"""
function = slow().on("{device}")
expected = function(a=a, m=2)
for _ in range(2):
    try:
        interrupt_soon()
        function(a=a, m=2**31 - 1)
    except KeyboardInterrupt:
        print(np.array_equal(function(a=a, m=2), expected))
"""
    assert run(script) == "True\nTrue\n"


def test_ctrl_c_ends_the_threads_of_one_block(run):
    script = """
function = kernel("sum(j, sin(a[j] * i))", 'split_iname("i", 1024, inner_tag="l.0")')
function(a=a)
try:
    interrupt_soon()
    function(a=np.ones(10**7, "f4"))
except KeyboardInterrupt:
    print("stopped")
"""
    assert run(script) == "stopped\n"


def test_a_fork_inherits_no_lock_of_pythons(run):
    script = """
def describe_for_ever():
    while True:
        function.on("ref").name

function = kernel(" + ".join(["a[i]"] * 50))
threading.Thread(target=describe_for_ever, daemon=True).start()
for _ in range(5):
    time.sleep(0.02)
    in_child(lambda: kernel().name)
os._exit(0)
"""
    run(script)


def test_python_exits_while_other_threads_call(run):
    script = """
def call_for_ever():
    while True:
        function(a=a[::2].copy())

function = kernel().on("ref")
for _ in range(3):
    threading.Thread(target=call_for_ever, daemon=True).start()
time.sleep(0.2)
print("done")
"""
    assert run(script) == "done\n"


def test_a_handler_that_does_not_raise_lets_the_call_finish(run, compiler):
    script = """
function = kernel()
signal.signal(signal.SIGINT, lambda *_: print("noted"))
print(function(a=a).sum())
"""
    assert run(script, **compiler("kill -INT $PPID; sleep 0.2", "gcc")) == "noted\n128.0\n"


def test_ctrl_c_ends_the_compiler_and_the_next_call_builds_again(run, compiler, tmp_path):
    (tmp_path / "tmp").mkdir()
    script = """
function = kernel()
try:
    function(a=a)
except KeyboardInterrupt:
    print(os.listdir(os.environ["TMPDIR"]), function(a=a).sum())
"""
    once = f'mkdir "{tmp_path}/once" && kill -INT $PPID && sleep 1000'
    assert run(script, TMPDIR=str(tmp_path / "tmp"), **compiler(once, "gcc")) == "[] 128.0\n"


def test_ctrl_c_ends_compiling_ahead(run, compiler, tmp_path):
    script = """
function = kernel()
try:
    function.precompile([{"a": a[:n]} for n in range(64)], jobs=1)
except KeyboardInterrupt:
    print(function(a=a).sum())
"""
    once = f'mkdir "{tmp_path}/once" && kill -INT $PPID && sleep 1000'
    assert run(script, **compiler(once, "gcc")) == "128.0\n"


def test_ctrl_c_ends_an_analysis(run):
    script = """
import polyc
lines = "\\n".join(f"out[i + {k}] = out[i + {k + 1}] + 1 {{id=w{k}, dep=*w{k - 1}}}" for k in range(3000))
chain = polyc.make_kernel("{ [i] : 0 <= i < n }", lines.replace("*w-1", "*")).with_types(out="f32")
try:
    interrupt_soon()
    chain.compile()
except KeyboardInterrupt as interruption:
    print(interruption, kernel().on("ref")(a=a).sum())
"""
    assert run(script) == "polyc: interrupted 128.0\n"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_program_with_no_file_left(program, kernels, compiler, tmp_path, ending):
    folder, started = tmp_path / "tmp", tmp_path / "started"
    folder.mkdir()
    environment = {**os.environ, "TMPDIR": str(folder), **compiler(f'touch "{started}"; sleep 1000', "gcc")}
    command = [program, "run", kernels, "--type", "a=f32", "--seed", "1", "--param", "n=3", "--device", "cpu"]
    with subprocess.Popen(
        command, env=environment, preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL)
    ) as process:
        while not started.exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(ending)
        assert process.wait(100) == -ending
    assert not list(folder.iterdir())


def test_a_small_stack_is_enough_for_the_deepest_expression(run):
    script = """
import polyc

def work():
    function = kernel(" + ".join(["a[i]"] * 1100))
    changed = polyc.split_iname(function.kernel, "i", 4)
    assert "a[" in str(changed) and changed.instructions and "a[" in changed.compile() and function.explain()
    print([function.on(device)(a=a[:2])[0].item() for device in ("ref", "emu", "cpu")])
    try:
        kernel(" + ".join(["a[i]"] * 1300))
    except polyc.RefusedError:
        print("refused")
    del function, changed
    print("released")

threading.stack_size(64 << 10)
threading.Thread(target=work).start()
"""
    assert run(script) == "[1100.0, 1100.0, 1100.0]\nrefused\nreleased\n"


@pytest.mark.parametrize(("device", "real"), [("cpu", "gcc"), ("emu", "g++")])
@pytest.mark.parametrize(
    "line", ["kill -9 $$", "exit 137", "echo 'gcc: fatal error: Killed signal terminated program cc1'; exit 1"]
)
def test_a_killed_compiler_is_the_environments_fault(run, compiler, tmp_path, device, real, line):
    script = f"""
import polyc
function = kernel().on("{device}")
try:
    function(a=a)
except polyc.UnavailableError as error:
    print("the compiler" in str(error))
"""
    assert run(script, **compiler(f'mkdir "{tmp_path}/once" && {{ {line}; }}', real)) == "True\n"


@pytest.mark.parametrize("stack", ["8M", "300 m"])
def test_a_kernel_runs_on_the_threads_that_can_start(run, stack):
    script = """
import resource
function = kernel()
function.compile("c")
with open("/proc/self/statm") as sizes:
    room = int(sizes.read().split()[0]) * resource.getpagesize() + (500 << 20)
resource.setrlimit(resource.RLIMIT_AS, (room, room))
print(function(a=a).sum())
"""
    assert (
        run(script, OMP_NUM_THREADS="128", OMP_STACKSIZE=stack, OPENBLAS_NUM_THREADS="1", POLYC_CC="gcc") == "128.0\n"
    )


@pytest.mark.skipif(not importlib.util.find_spec("islpy"), reason="there is no islpy")
@pytest.mark.parametrize("modules", ["polyc, islpy", "islpy, polyc"])
def test_islpy_works_beside_it(run, modules):
    script = f"""
import {modules}
print(islpy.Set("{{ [i] : 0 <= i < 5 }}").count_val(), kernel().on("ref")(a=a).sum())
"""
    assert run(script) == "5 128.0\n"


@pytest.mark.parametrize("binary", ["python/polyc/_native.abi3.so", "lib/libpolyc.so", "bin/polyc"])
def test_no_binary_takes_isl_from_its_host_or_offers_its_own(build_dir, binary):
    def listing(*command):
        return subprocess.run([*command, build_dir / binary], capture_output=True, text=True, check=True).stdout

    assert "libisl" not in listing("readelf", "--dynamic")
    assert binary == "bin/polyc" or " isl_" not in listing("nm", "--dynamic")
