import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "rankjudge"


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                yield from re.findall(r"^rankjudge\.(\w+)", prefix + alias.name)


def test_a_layer_imports_only_from_those_above_it():
    manual = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    layers = re.findall(r"^\| `(\w+)/` \|", manual, re.MULTILINE)
    assert set(layers) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}

    depth = {layer: number for number, layer in enumerate(layers, 1)}
    entry_points = {PACKAGE / name for name in ("__init__.py", "__main__.py", "records.py")}
    assert set(PACKAGE.glob("*.py")) == entry_points
    upward = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in set(PACKAGE.rglob("*.py")) - entry_points
        for name in imported_packages(path)
        if depth.get(name, 0) > depth.get(path.relative_to(PACKAGE).parts[0], 0)
    ]
    assert not upward
