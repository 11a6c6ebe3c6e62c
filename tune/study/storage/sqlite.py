"""Connections to an SQLite file, and corruption detection."""

import sqlite3
from contextlib import closing
from pathlib import Path
from sqlite3 import SQLITE_CANTOPEN, SQLITE_CORRUPT, SQLITE_FULL, SQLITE_IOERR, SQLITE_NOTADB, SQLITE_READONLY

from sqlalchemy import Engine, event

from tune.errors import InputError

_BUSY_TIMEOUT_SECONDS = 120
_DAMAGE_CODES = (SQLITE_CORRUPT, SQLITE_NOTADB)
_UNWRITABLE_CODES = (SQLITE_CANTOPEN, SQLITE_READONLY, SQLITE_IOERR, SQLITE_FULL)
_JSON_TABLES = {"study_user_attributes", "trial_user_attributes"}


class DamagedDatabaseError(InputError):
    """The database file is corrupt or truncated."""


def _make_damage_error(file: Path, cause: object) -> DamagedDatabaseError:
    return DamagedDatabaseError(
        f"{file} is damaged, or is not a database of studies: {cause}. "
        "Restore it from a backup, or choose another --storage."
    )


def _get_primary_code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _raise_if_damaged(file: Path, error: BaseException) -> None:
    if _get_primary_code(error) in _DAMAGE_CODES:
        raise _make_damage_error(file, error) from None


def _has_wal_content(file: Path) -> bool:
    try:
        return Path(f"{file}-wal").stat().st_size > 0
    except FileNotFoundError:
        return False


def _open_connection(file: Path, query: str, *pragmas: str) -> sqlite3.Connection:
    uri = f"{file.as_uri()}?{query}"
    connection = sqlite3.connect(uri, timeout=_BUSY_TIMEOUT_SECONDS, uri=True, check_same_thread=False)
    try:
        for pragma in (*pragmas, "schema_version"):  # The first read opens the write-ahead log (WAL).
            connection.execute(f"PRAGMA {pragma}").close()
    except sqlite3.Error as error:
        connection.close()
        _raise_if_damaged(file, error)
        raise
    return connection


def connect(file: Path, must_write: bool = False, query_only: bool = False) -> sqlite3.Connection:
    """Opens `file`. Unless `must_write` is set, a read-only or full disk gives a read-only connection."""
    try:
        if query_only:
            # On closing, `rw` would checkpoint a writer's WAL, and `ro` would leave an empty WAL behind.
            mode = "ro" if Path(f"{file}-wal").exists() else "rw"
            return _open_connection(file, f"mode={mode}", "query_only=ON")
        # Every commit is checkpointed into the file itself. The checkpoint syncs, so the commit need not.
        return _open_connection(file, "mode=rw", "wal_autocheckpoint=1", "synchronous=NORMAL")
    except sqlite3.OperationalError as error:
        if must_write or _get_primary_code(error) not in _UNWRITABLE_CODES:
            raise
    if _has_wal_content(file):  # Exclusive mode keeps the WAL index in memory, and `unix-none` takes no lock.
        return _open_connection(file, "mode=ro&vfs=unix-none", "locking_mode=EXCLUSIVE")
    return _open_connection(file, "immutable=1")


def read_verified_tables(file: Path, must_write: bool = False, query_only: bool = False) -> set[str]:
    """Returns the table names in `file`. Raises `DamagedDatabaseError` if any page is damaged."""
    with closing(connect(file, must_write, query_only)) as connection:
        try:
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            [(result,)] = connection.execute("PRAGMA quick_check(1)")
            if result != "ok":
                raise _make_damage_error(file, result.splitlines()[-1])
            [(page_size,)] = connection.execute("PRAGMA page_size")
            if file.stat().st_size % page_size and not _has_wal_content(file):
                raise _make_damage_error(file, "its last page is truncated")
            for table in tables & _JSON_TABLES:  # SQLite does not check the content of an overflow page.
                query = f"SELECT 1 FROM {table} WHERE instr(CAST(value_json AS BLOB), x'00') LIMIT 1"
                if connection.execute(query).fetchall():
                    raise _make_damage_error(file, f"a record in {table} contains null bytes")
        except sqlite3.DatabaseError as error:
            _raise_if_damaged(file, error)
            raise
    return tables


def translate_damage_errors(engine: Engine, file: Path) -> None:
    """Makes any later query of `engine` that detects corruption raise `DamagedDatabaseError`."""
    event.listen(engine, "handle_error", lambda context: _raise_if_damaged(file, context.original_exception))
