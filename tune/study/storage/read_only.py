"""Read-only access to a storage that may not exist yet."""

import optuna
from sqlalchemy import URL, Engine, NullPool, create_engine, inspect

from tune.study.storage import postgres, sqlite
from tune.study.storage.database import Storage, is_study_database, make_foreign_database_error


class ReadOnlyStorage(Storage):
    """Never writes. `Storage` checkpoints a killed writer's write-ahead log (WAL) when it closes."""

    def attach(self) -> bool:
        """Attaches a database that has appeared since the last call. Returns whether there is one."""
        if self.file and not self.file.exists():
            return False
        if self.url and not self._backend:
            self._attach(self.url, create=False)
        return self._backend is not None

    def _attach(self, url: URL, create: bool) -> None:
        """Connects without creating or modifying anything."""
        settings = postgres.get_engine_settings(url) if self._is_postgres else {}
        # Without pooling, an exiting writer closes the last connection and checkpoints its WAL.
        settings["poolclass"] = NullPool
        if file := self.file:
            if not is_study_database(file, query_only=True):
                return
            settings["creator"] = lambda: sqlite.connect(file, query_only=True)
        engine = create_engine(url, **settings)
        tables = set(inspect(engine).get_table_names())
        # Optuna creates `alembic_version` last, and would write it on connecting if it were missing.
        if tables >= {"studies", "alembic_version"}:
            address = url.render_as_string(hide_password=False)
            self._uncached = optuna.storages.RDBStorage(address, settings, skip_table_creation=True)
            self._backend = optuna.storages.get_storage(self._uncached)
            if self.file:
                sqlite.translate_damage_errors(self._uncached.engine, self.file)
            if self._is_postgres:
                self.locks = postgres.ServerLocks(engine)
        elif tables and self.file:
            raise make_foreign_database_error(self)

    @property
    def engine(self) -> Engine:
        """The engine of the attached database."""
        return self._uncached.engine

    def create_trial_cache(self) -> optuna.storages.BaseStorage:
        """Returns a backend with a cache of finished trials that no other backend shares."""
        return optuna.storages.get_storage(self._uncached)
