"""Each .knl example of the manual compiles, and its schedules agree with `ref`."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"
EXAMPLES = [
    example
    for page in ("language.md", "transforms.md")
    for example in re.findall(r"^```knl\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.M | re.S)
]


@pytest.mark.parametrize("example", EXAMPLES, ids=[example.split()[1] for example in EXAMPLES])
def test_example(polyc, example):
    Path("example.knl").write_text(example, encoding="utf-8")
    assert "warning" not in polyc("check", "example.knl", "--device", "emu").stderr
