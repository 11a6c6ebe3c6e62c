"""Cross-host locks: PostgreSQL advisory locks, which are released when their connection closes."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from sqlalchemy import URL, Engine, SingletonThreadPool, create_engine, text
from sqlalchemy.exc import DBAPIError

from tune.study.storage.locks import OwnerLockLost, get_owner_prefix

_WRITE_LOCK_ID = int.from_bytes(b"rl-tune")
# Both ends time out an unresponsive peer after a minute. The OS default is two hours.
_CLIENT_SETTINGS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
_SERVER_SETTINGS = (
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3; "
    "SET tcp_user_timeout = 60000"
)
_LIVE_OWNERS_QUERY = """
    SELECT classid || '-' || objid FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 2 AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


def get_engine_settings(url: URL) -> dict[str, Any]:
    """Locks and writes share one connection, so a process that has lost its locks cannot write."""
    defaults = {key: value for key, value in _CLIENT_SETTINGS.items() if key not in url.query}
    return {"poolclass": SingletonThreadPool, "connect_args": defaults}


@contextmanager
def lock_schema(url: URL, create: bool) -> Iterator[Engine]:
    """Yields an engine, under the write lock if `create`: Optuna does not lock its schema creation."""
    engine = create_engine(url, **get_engine_settings(url))
    try:
        with ServerLocks(engine).acquire_write_lock() if create else nullcontext():
            yield engine
    finally:
        engine.dispose()


def is_disconnection(error: BaseException | None) -> bool:
    """Returns whether the connection was lost. Server errors, such as a full disk, have an SQLSTATE."""
    if not isinstance(error, DBAPIError):
        return False
    return error.connection_invalidated or getattr(error.orig, "sqlstate", "") is None


class ServerLocks:
    """`Locks` implemented with advisory locks."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._owner_id: str | None = None

    def _execute_query(self, statement: str, **values: int) -> Sequence[Any]:
        with self._engine.begin() as connection:
            if not connection.info.get("keepalive_set"):
                connection.exec_driver_sql(_SERVER_SETTINGS)
                connection.info["keepalive_set"] = True
            return connection.scalars(text(statement), values).all()

    @contextmanager
    def acquire_write_lock(self) -> Iterator[None]:
        self._execute_query("SELECT pg_advisory_lock(:key)", key=_WRITE_LOCK_ID)
        try:
            query = f"{_LIVE_OWNERS_QUERY} AND pid = pg_backend_pid()"
            if self._owner_id and self._owner_id not in self._execute_query(query):
                raise OwnerLockLost
            yield
        finally:
            self._execute_query("SELECT pg_advisory_unlock(:key)", key=_WRITE_LOCK_ID)

    @contextmanager
    def acquire_owner_lock(self, study: str) -> Iterator[str]:
        keys = {"study": get_owner_prefix(study), "process": secrets.randbits(31)}
        arguments = "(CAST(:study AS integer), CAST(:process AS integer))"
        self._execute_query(f"SELECT pg_advisory_lock{arguments}", **keys)
        self._owner_id = "{study}-{process}".format(**keys)
        try:
            yield self._owner_id
        finally:
            self._owner_id = None
            with suppress(DBAPIError):  # The lock was released with the connection.
                self._execute_query(f"SELECT pg_advisory_unlock{arguments}", **keys)

    def list_live_owners(self) -> set[str]:
        return set(self._execute_query(_LIVE_OWNERS_QUERY))
