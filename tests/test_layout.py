import ast
import re

import pytest

from tests.support.docs import ROOT

PACKAGE = ROOT / "stream" / "cardwatch"
LAYERS = [
    {"cli", "api", "__init__", "__main__"},
    {"agents", "simulate", "metrics"},
    {"files", "audit"},
    {"engine"},
    {"outliers", "records"},
    {"storage", "errors"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("cardwatch."))


def test_imports_point_one_way():
    edges = {
        (path.relative_to(PACKAGE).parts[0].removesuffix(".py"), imported)
        for path in PACKAGE.rglob("*.py")
        for imported in imports(path)
    }
    # config.py gathers every layer's settings, so it stands beside the layers, and the core does without it.
    layered = {
        (source, target) for source, target in edges if source != target and "config" not in (source, target)
    }
    assert ("engine", "outliers") in layered
    assert [(source, target) for source, target in layered if DEPTH[source] > DEPTH[target]] == []
    assert not {("outliers", "records"), ("records", "outliers")} & layered
    assert not {("engine", "config"), ("outliers", "config"), ("records", "config")} & edges


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
