from __future__ import annotations

import subprocess
from pathlib import Path
from typing import Any

import pytest


class Command:
    """Starts the program, in the test's own folder."""

    def __init__(self, program: Path, kernels: Path) -> None:
        self.program = program
        self.kernels = kernels

    def __call__(self, *words: object, status: int = 0, **options: Any) -> subprocess.CompletedProcess[str]:
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [self.program, *map(str, words)]
        done = subprocess.run(command, encoding="utf-8", errors="replace", timeout=300, check=False, **options)
        assert done.returncode == status, done.stderr
        return done

    def run(self, kernel: str, *words: object, **options: Any) -> subprocess.CompletedProcess[str]:
        return self("run", self.kernels, "--kernel", kernel, "--device", "ref", *words, **options)

    def compile(self, *words: object, **options: Any) -> subprocess.CompletedProcess[str]:
        return self("compile", self.kernels, "--type", "a=f32", *words, **options)

    def check(self, kernel: str, *words: object, **options: Any) -> subprocess.CompletedProcess[str]:
        return self("check", self.kernels, "--kernel", kernel, "--device", "emu", *words, **options)


@pytest.fixture
def polyc(program: Path, kernels: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Command:
    monkeypatch.chdir(tmp_path)
    return Command(program, kernels)
