"""No module of the Python package imports itself by way of others, even inside a function."""

import ast
import graphlib
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[2] / "python" / "polyc"


def imported_by(module: Path) -> set[str]:
    names = set()
    for node in ast.walk(ast.parse(module.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            names |= {node.module} if node.module else {alias.name for alias in node.names}
    return names


def test_the_imports_have_no_circle() -> None:
    graph = {module.stem: imported_by(module) for module in PACKAGE.glob("*.py")}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("_caller") < order.index("_torch") < order.index("_function")


def test_those_of_the_loopy_layer_have_none() -> None:
    modules = (PACKAGE / "loopy").rglob("*.py")
    graph = {module.stem: {name.rpartition(".")[2] for name in imported_by(module)} for module in modules}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("source") < order.index("lowering") < order.index("kernel") < order.index("transform")
