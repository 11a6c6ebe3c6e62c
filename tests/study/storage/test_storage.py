import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import optuna
import pytest

from tune.errors import InputError
from tune.study.storage.database import Storage
from tune.study.storage.read_only import ReadOnlyStorage


@pytest.fixture
def storage(tmp_path):
    with closing(Storage(str(tmp_path / "tune.db"), must_write=True)) as opened:
        opened.create()
        optuna.create_study(storage=opened.backend, study_name="s").set_user_attr("text", "x" * 10_000)
        yield opened


def test_database_file_holds_commits_of_open_writer(storage, tmp_path):
    shutil.copy(storage.file, tmp_path / "copy.db")
    with closing(Storage(str(tmp_path / "copy.db"))) as copy:
        assert copy.read_attributes() == {"s": {"text": "x" * 10_000}}


def test_open_reader_does_not_block_writer(storage):
    with closing(sqlite3.connect(storage.file)) as reader:
        reader.executescript("BEGIN; SELECT * FROM studies;")
        optuna.create_study(storage=storage.backend, study_name="second")
    assert storage.read_attributes().keys() == {"s", "second"}


@pytest.mark.parametrize("storage_class", [Storage, ReadOnlyStorage])
def test_damage_to_any_page_is_reported(storage, storage_class):
    storage.close()
    content = storage.file.read_bytes()
    zeroed = [
        content[:start] + bytes(4096) + content[start + 4096 :] for start in range(0, len(content), 4096)
    ]
    for damaged in (content[:-1000], *zeroed):
        storage.file.write_bytes(damaged)
        with pytest.raises(InputError, match="is damaged"):
            storage_class(str(storage.file))


def test_damage_after_opening_is_reported(storage):
    storage.close()
    content = storage.file.read_bytes()
    storage.file.write_bytes(content[:4096] + bytes(len(content) - 4096))
    with pytest.raises(InputError, match="is damaged"):
        storage.read_attributes()


@pytest.mark.parametrize("has_wal", [False, True])
def test_reading_on_full_disk(storage, tmp_path, has_wal):
    with closing(sqlite3.connect(storage.file, autocommit=True)) as writer:
        writer.execute("UPDATE studies SET study_name = 'in_wal'")
        for suffix in ("", "-wal") if has_wal else ("",):
            shutil.copy(f"{storage.file}{suffix}", tmp_path / f"copy.db{suffix}")
    script = (
        "import sys; from tune.study.storage.database import Storage; "
        "print(*Storage(sys.argv[1]).read_attributes())"
    )
    result = subprocess.run(
        [sys.executable, "-B", "-c", script, tmp_path / "copy.db"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
        capture_output=True,
        text=True,
    )
    assert result.stdout.strip() == ("in_wal" if has_wal else "s"), result.stderr
