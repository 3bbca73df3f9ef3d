import pytest

from mtl.config import load
from mtl.inputs import lines
from mtl.inputs.collection import load_collection
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import in_memory
from mtl.storage import exchange


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def collect(folder):
    """Loads the given [input] keys in memory. Paths are relative to the test's folder."""
    with thread_runner() as runner:
        yield lambda **given: load_collection(load({"output": "index", "input": given}), in_memory(runner), runner)


@pytest.fixture
def tiny_pieces(monkeypatch):
    monkeypatch.setattr(exchange, "MAX_PIECE_BYTES", 600)
    monkeypatch.setattr(exchange, "SAMPLES", 4)
    monkeypatch.setattr(lines, "BLOCK_LENGTH", 200)


@pytest.fixture
def write(folder):
    def write_file(name, content):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write_file
