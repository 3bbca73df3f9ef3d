import ast
import shutil

import pytest

from mtl.runtime import code

SEARCH = "mtl.search.stage"


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Changes a copy of mtl, and says whether the search's key changed."""

    def key():
        for cached in (code.shaping, code._module, code._version):
            cached.cache_clear()
        return code.shaping(SEARCH)

    def changed(name, old="", new=""):
        path = tmp_path / "mtl" / name
        source, before = path.read_text(), key()
        assert old in source
        path.write_text(source.replace(old, new, 1))
        return key() != before

    shutil.copytree(code.PACKAGE, tmp_path / "mtl", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(code, "PACKAGE", tmp_path / "mtl")
    yield changed
    monkeypatch.undo()
    key()


def test_a_key_follows_only_code_that_can_shape_the_stage(edit):
    assert not edit("cli/run.py", "Build an index", "Make an index")
    assert not edit("search/stage.py", '"""', '"""Reworded. ')
    assert not edit("search/stage.py", "\nimport ", "\n# a remark\n\nimport ")
    assert not edit("walks/stage.py", "\nimport ", "\nX = 1\nimport ")
    assert edit("search/stage.py", "\nimport ", "\nX = 1\nimport ")
    assert edit("kernels/distance.py", "\nimport ", '\nX = "# no remark"\nimport ')


def test_a_key_follows_the_libraries_that_the_stage_uses(edit, tmp_path, monkeypatch):
    before = code.shaping(SEARCH)
    for name in ("numba", "pillow"):
        (tmp_path / f"{name}-99.dist-info").mkdir()
        (tmp_path / f"{name}-99.dist-info" / "METADATA").write_text(f"Name: {name}\nVersion: 99\n")
    monkeypatch.syspath_prepend(tmp_path)
    edit("errors.py")
    assert code.shaping(SEARCH) == before | {"numba": "99"}


def test_scanning_drops_docstrings_and_no_code():
    def statements(source):
        """Those that hold no other, without docstrings."""
        nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt))
        simple = [node for node in nodes if not hasattr(node, "body")]
        return [ast.unparse(n) for n in simple if not (isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant))]

    for path in code.PACKAGE.rglob("*.py"):
        source = ast.unparse(ast.parse(path.read_text())) + "\n"
        scanned = code.without_prose(source)
        assert all(line in scanned for one in statements(source) for line in one.splitlines()), path
        tree = ast.parse(path.read_text())
        documented = (ast.Module, ast.ClassDef, ast.FunctionDef)
        docs = [ast.get_docstring(node) for node in ast.walk(tree) if isinstance(node, documented)]
        assert not [doc for doc in docs if doc and f'"""{doc[:20]}' in code.without_prose(path.read_text())], path
