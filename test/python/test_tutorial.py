"""Follows docs/tutorial.md. A `text` block is what the block before it prints, with `...` for anything."""

import doctest
import os
import re
import subprocess
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "tutorial.md"


def test_the_tutorial(program, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S)
    assert {language for language, _ in blocks} == {"python", "knl", "sh", "text"}
    variables = {}
    for language, code in blocks:
        printed = capfd.readouterr().out
        if language == "python":
            exec(code, variables)
        elif language == "sh":
            subprocess.run(["sh", "-e", "-c", code], check=True, timeout=300)
        elif language == "knl":
            with open("softmax.knl", "a", encoding="utf-8") as file:
                file.write(code)
        else:
            assert doctest.OutputChecker().check_output(code, printed, doctest.ELLIPSIS), printed
