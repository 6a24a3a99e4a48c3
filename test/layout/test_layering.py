"""Each folder includes only the folders below it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# A folder also sees all that these see.
USES = {
    "include/polyc": [],
    "lib/support": ["include/polyc"],
    "lib/target": ["lib/support"],
    "lib/domain": ["lib/support"],
    "lib/ir": ["lib/domain"],
    "lib/parse": ["lib/ir"],
    "lib/transforms": ["lib/parse", "lib/schedule"],
    "lib/import": ["lib/ir"],
    "lib/schedule": ["lib/ir", "lib/target"],
    "lib/codegen": ["lib/schedule"],
    "lib/interp": ["lib/schedule"],
    "lib/runtime": ["lib/target"],
    "lib/autoschedule": ["lib/transforms", "lib/codegen"],
    "lib/gradient": ["lib/parse"],
    "lib/driver": ["lib/autoschedule", "lib/gradient", "lib/interp", "lib/runtime"],
    "lib/performance": ["lib/driver"],
    "lib/explain": ["lib/performance"],
    "lib/launcher": ["lib/driver"],
    "lib/offload": ["lib/driver"],
    "lib/capi": ["lib/performance"],
    "lib/python": ["lib/support"],
    "tools/polyc": ["lib/performance", "lib/launcher", "lib/import", "lib/offload"],
    "tools/polyc-import": ["lib/import"],
}


def visible_from(folder: str) -> set[str]:
    return {folder}.union(*(visible_from(used) for used in USES[folder]))


def includes(folder: str) -> Iterator[tuple[Path, str]]:
    for source in sorted((ROOT / folder).rglob("*")):
        if source.suffix in {".h", ".cpp", ".inc"}:
            for header in re.findall(r'^\s*#\s*include\s*[<"](.+?)[>"]', source.read_text(encoding="utf-8"), re.M):
                yield source, header


def folder_of(header: str, source: Path) -> str | None:
    """None for a header that is not the project's."""
    for start in (source.parent, ROOT / "lib", ROOT / "include"):
        if (start / header).is_file():
            return "/".join((start / header).resolve().relative_to(ROOT).parts[:2])
    return None


def test_every_folder_has_a_rule() -> None:
    folders = {f"{top}/{path.name}" for top in ("lib", "tools") for path in (ROOT / top).iterdir() if path.is_dir()}
    assert folders <= USES.keys()


@pytest.mark.parametrize("folder", USES)
def test_a_folder_includes_only_what_it_may_see(folder: str) -> None:
    allowed = {None, *visible_from(folder)}
    assert [
        f"{path.name}: {header}" for path, header in includes(folder) if folder_of(header, path) not in allowed
    ] == []


@pytest.mark.parametrize("folder", [folder for folder in USES if folder != "lib/domain"])
def test_isl_stays_in_its_folder(folder: str) -> None:
    assert [f"{path.name}: {header}" for path, header in includes(folder) if header.startswith("isl/")] == []


def test_public_headers_need_only_the_standard_library() -> None:
    headers = {header for _, header in includes("include/polyc")}
    assert "string" in headers
    assert [name for name in headers if not re.fullmatch(r"polyc/\w+\.h|[a-z_]+|std(def|int)\.h", name)] == []


def test_no_folder_is_crowded() -> None:
    folders = [path for top in ("lib", "tools") for path in (ROOT / top).rglob("*") if path.is_dir()]
    sizes = {folder: sum(path.suffix in {".h", ".cpp"} for path in folder.iterdir()) for folder in folders}
    assert {str(folder.relative_to(ROOT)): size for folder, size in sizes.items() if size > 22} == {}


def test_the_parts_of_the_driver_include_only_earlier_parts() -> None:
    driver = ROOT / "lib/driver"
    parts = ["launch", ".", "variants", "tuning", "calls", "devices", "api"]

    def rank(path: Path) -> int:
        return parts.index(str(path.parent.relative_to(driver)))

    own = [(path, header) for path, header in includes("lib/driver") if header.startswith("driver/")]
    assert [f"{path.name}: {header}" for path, header in own if rank(driver.parent / header) > rank(path)] == []
