"""Outputs are written whole or not at all, and wherever a shell user would expect."""

import os
import resource
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest

RANDOM_INPUT = ["--param", "n=1000", "--seed", "0"]


@pytest.mark.parametrize(("bad_path", "status"), [("absent/total.npy", 1), (".", 1), ("/dev/full", 3)])
def test_one_failed_output_keeps_the_others_unchanged(polyc, bad_path, status):
    Path("less.npy").write_text("old")
    polyc.run("two_outputs", *RANDOM_INPUT, "--out", "less=less.npy", "--out", f"total={bad_path}", status=status)
    assert os.listdir() == ["less.npy"]
    assert Path("less.npy").read_text() == "old"


def test_two_outputs_cannot_share_a_file(polyc):
    polyc.run("two_outputs", *RANDOM_INPUT, "--out", "less=a.npy", "--out", "total=./a.npy", status=1)
    assert os.listdir() == []


def test_a_write_that_stops_halfway_leaves_nothing(polyc):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    done = polyc.run("twice", *RANDOM_INPUT, "--out", "out=out.npy", status=3, preexec_fn=limit_file_size)
    assert done.stderr.startswith("out.npy: error: cannot write")
    assert os.listdir() == []


def test_an_interruption_leaves_nothing(polyc, kernels):
    os.mkfifo("unread")
    words = ["--kernel", "two_outputs", "--device", "ref", "--out", "less=less.npy", "--out", "total=unread"]
    with subprocess.Popen([polyc.program, "run", kernels, *RANDOM_INPUT, *words]) as process:
        deadline = time.monotonic() + 60
        while len(os.listdir()) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert os.listdir() == ["unread"]


def test_a_closed_pipe_is_not_a_signal(polyc):
    reader, writer = os.pipe()
    os.close(reader)
    done = polyc.compile(status=3, stdout=writer)
    os.close(writer)
    assert "standard output" in done.stderr


def test_a_replaced_file_keeps_its_mode(polyc):
    Path("out.cu").touch(0o640)
    polyc.compile("-o", "out.cu")
    assert "__global__" in Path("out.cu").read_text()
    assert stat.S_IMODE(os.stat("out.cu").st_mode) == 0o640


def test_a_link_is_followed(polyc):
    os.mkdir("folder")
    os.symlink("real.cu", "folder/link.cu")
    polyc.compile("-o", "folder/link.cu")
    assert os.path.islink("folder/link.cu")
    assert "__global__" in Path("folder/real.cu").read_text()


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output_can_be_appended_to(polyc, name):
    Path("log").write_text("before\n")
    with open("log", "a") as log:
        polyc.compile("-o", name, stdout=log)
    assert Path("log").read_text() == "before\n" + polyc.compile().stdout


def test_a_fifo_is_written_in_place(polyc):
    os.mkfifo("fifo")
    with open(os.open("fifo", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        polyc.compile("-o", "fifo")
        assert reader.read() == polyc.compile().stdout
    assert Path("fifo").is_fifo()
