import pytest


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "space.yaml").write_text("x: {low: 0.0, high: 1.0}")
    return tmp_path
