"""The package as a whole: what it ships, exports, documents and imports at start-up."""

import ast
import dataclasses
import inspect
import pydoc
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import fastmu2v
from fastmu2v.data.options import PrepareOptions
from fastmu2v.extras import import_extra

ROOT = Path(__file__).parents[1]
PUBLIC_METHODS = [
    *(fastmu2v.Dataset.save, fastmu2v.Settings.of),
    *(getattr(fastmu2v.Model, name) for name in ("recommend", "recommend_batches", "score")),
    *(getattr(fastmu2v.Model, name) for name in ("infer", "similar", "with_index", "save")),
    *(getattr(fastmu2v.Tuning, name) for name in ("train", "evaluate", "save", "load")),
]
EXPORTS = [getattr(fastmu2v, name) for name in fastmu2v.__all__]


def test_every_package_is_shipped():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    packages = {
        ".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("fastmu2v/**/*.py")
    }
    assert packages == set(listed) - {"fastmu2v_cli"}


def test_type_checkers_see_the_names_that_the_package_exports():
    declared = [
        f"{node.module}.{alias.name}"
        for node in ast.walk(ast.parse((ROOT / "fastmu2v/__init__.py").read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("fastmu2v.")
        for alias in node.names
    ]
    lazy = [f"fastmu2v.{module}.{name}" for name, module in fastmu2v._EXPORTS.items()]
    assert sorted(declared) == sorted(lazy)


@pytest.mark.parametrize(
    "function",
    [*filter(inspect.isfunction, EXPORTS), *PUBLIC_METHODS],
    ids=lambda f: f.__qualname__,
)
def test_public_function_documents_its_parameters_and_result(function):
    signature, docstring = inspect.signature(function), inspect.getdoc(function)
    arguments = re.split("Returns:|Yields:|Raises:", docstring)[0].partition("Args:")[2]
    for name in signature.parameters.keys() - {"self"}:
        assert re.search(rf"\b{name}[:,]", arguments), name
    if signature.return_annotation is not None:
        assert "Returns:" in docstring or "Yields:" in docstring


@pytest.mark.parametrize(
    ("function", "options"),
    [(fastmu2v.train, fastmu2v.Settings), (fastmu2v.prepare, PrepareOptions)],
)
def test_help_lists_every_option(function, options):
    text = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert [f.name for f in dataclasses.fields(options) if f" {f.name}:" not in text] == []


def test_library_messages_contain_no_literal_flag():
    for path in ROOT.glob("fastmu2v/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                flags = re.findall(r" (--[a-z][\w-]*)", node.value)
                assert set(flags) <= {"--head", "--address"}, (
                    f"{path}:{node.lineno}"
                )  # of `ray start`


def test_cli_help_imports_no_heavy_library():
    code = "from fastmu2v_cli.app import app; app()"
    command = [sys.executable, "-X", "importtime", "-c", code, "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "--ns-exp" in result.stdout and "typer" in imported
    assert not imported & {"numba", "numpy", "pandas", "pyarrow"}


def test_missing_extra_gives_the_install_command():
    assert import_extra("tomllib", "plot") is tomllib
    with pytest.raises(fastmu2v.Mu2vError, match=r'needs no_such_library.*pip install "\.\[plot]"'):
        import_extra("no_such_library", "plot")


@pytest.mark.parametrize(
    ("version", "expected"),
    [((3, 14, 0), "ray, which is not installed"), ((3, 15, 0), "Python 3.15. With Python 3.14")],
)
def test_missing_ray_names_the_python_that_it_needs(monkeypatch, version, expected):
    monkeypatch.setitem(sys.modules, "ray", None)
    with monkeypatch.context() as patch, pytest.raises(fastmu2v.Mu2vError, match=expected):
        patch.setattr(sys, "version_info", version)
        import_extra("ray", "cluster")
