"""Each schedule in cases/ agrees with `ref` at awkward sizes. A comment in a schedule can ask for more:

# refused: TEXT        it is refused instead, with this in the message
# listing: TEXT        this is in `--emit kernel`
# cuda: TEXT           this is in the CUDA
# not in cuda: TEXT
"""

import re
import subprocess
from pathlib import Path

import pytest

SCHEDULES = [
    pytest.param(path, kernel, name, body, id=f"{path.stem}-{kernel}-{name}")
    for path in sorted(Path(__file__).with_name("cases").glob("*.knl"))
    for name, kernel, body in re.findall(r"^schedule (\w+) for (\w+)$(.*?)^end", path.read_text("utf-8"), re.M | re.S)
]


@pytest.mark.parametrize(("path", "kernel", "name", "body"), SCHEDULES)
def test_schedule(program, path, kernel, name, body):
    def polyc(command, *words, status=0):
        line = [program, command, path, "--kernel", kernel, "--schedule", name, *words]
        done = subprocess.run(line, capture_output=True, encoding="utf-8", timeout=300, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    wishes = dict(re.findall(r"# (refused|listing|cuda|not in cuda): (.*)", body))
    if "refused" in wishes:
        # The echoed source line holds the comment itself.
        messages = re.findall(r"(?:error|note|help): (.*)", polyc("compile", status=1).stderr)
        assert wishes["refused"] in " ".join(messages)
        return
    polyc("check", "--device", "emu")
    if "listing" in wishes:
        assert wishes["listing"] in polyc("compile", "--emit", "kernel").stdout
    if "cuda" in wishes:
        assert wishes["cuda"] in polyc("compile").stdout
    if "not in cuda" in wishes:
        assert wishes["not in cuda"] not in polyc("compile").stdout
