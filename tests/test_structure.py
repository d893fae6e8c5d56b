"""Imports run one way, and the manual's examples run."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

#: A part may import only from earlier layers. Parts in one layer are independent.
LAYERS = [
    {"jit", "threads", "output", "datasets"},
    {"machine"},
    {"lanes"},
    {"stats"},
    {"data"},
    {"tree"},
    {"segments"},
    {"export", "plot"},
    {"partitioned"},
    {"model"},
    {"chaid", "cart"},
    {"ensemble"},
    {"analysis"},
    {"cli"},
    {"__main__"},
]
LAYER_OF = {part: number for number, layer in enumerate(LAYERS) for part in layer}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for package, part, *_ in (name.split(".") for name in names if "." in name):
            if package == "chaidcart" and part in LAYER_OF:
                yield part


def test_imports_run_one_way():
    upward = set()
    for path in (ROOT / "chaidcart").rglob("*.py"):
        own = path.relative_to(ROOT / "chaidcart").parts[0].removesuffix(".py")
        if own != "__init__":
            others = set(imported_parts(path)) - {own}
            upward |= {(path.name, part) for part in others if LAYER_OF[part] >= LAYER_OF[own]}
    assert upward == set()


def test_kernels_return_to_python_nothing_that_ctrl_c_can_break():
    """numba runs Python to build a named tuple, or arrays in a tuple, and ignores its errors."""
    unsafe = set()
    sources = {path: ast.parse(path.read_text("utf-8")) for path in ROOT.glob("chaidcart/**/*.py")}
    functions = [
        (path, node, {ast.unparse(decorator) for decorator in node.decorator_list})
        for path, source in sources.items()
        for node in ast.walk(source)
        if isinstance(node, ast.FunctionDef)
    ]
    kernels = {"jit", "lean", "brisk", "spliced"}

    def known_as(path, name):
        return (path if name.startswith("_") else None), name

    named_in_python = {
        known_as(path, getattr(node, "id", None) or node.attr)
        for path, function, decorators in functions
        if not decorators & {*kernels, "inline"}
        for node in ast.walk(function)
        if isinstance(node, ast.Name | ast.Attribute)
    }
    for path, function, decorators in functions:
        if decorators & kernels and known_as(path, function.name) in named_in_python:
            plain = r"None|Array|np\.\w+|(tuple\[)?((int|float|bool)(, )?)+\]?"
            if not re.fullmatch(plain, ast.unparse(function.returns)):
                unsafe.add(function.name)
    assert unsafe == set()


def test_heavy_libraries_load_only_when_used():
    code = "import sys, chaidcart as cc; [getattr(cc, n) for n in cc.__all__]; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "numba" in loaded
    assert not {"matplotlib", "statsmodels", "dask", "sqlglot", "jinja2"} & set(loaded)


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: code
    for page in PAGES
    if (code := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for example in EXAMPLES[page]:
        exec(compile(example, page, "exec"), names)
    assert "cc" in names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
