"""Parses storage URLs, and formats them without credentials."""

import re
from pathlib import Path
from urllib.parse import quote

from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import SQLAlchemyError

from tune.errors import InputError
from tune.spec.option_types import MEMORY_STORAGE
from tune.spec.parsing.references import expand_user_path

POSTGRES = "postgresql"
_REDACTED = "***"
_SHOWN_KEYS = ("host", "port", "user", "dbname", "service", "passfile", "options")
_SHOWN_TLS_KEYS = ("sslmode", "sslrootcert", "sslcert", "sslkey")


def parse_storage_url(location: str) -> URL | None:
    """Returns the URL for the path or URL `location`, or None for an in-memory storage."""
    url = _parse_url(location) if "://" in location else URL.create("sqlite", database=location)
    if url.get_backend_name() != "sqlite":
        return url
    if not url.database or url.database == MEMORY_STORAGE:
        return None
    return url.set(database=str(expand_user_path(url.database).resolve()))


def _parse_url(location: str) -> URL:
    # SQLAlchemy ends a password at its first `@`, and would display the remainder as the host name.
    scheme, _, rest = location.partition("://")
    address, *query = re.split(r"(?=\?\w+=)", rest, maxsplit=1)
    userinfo, separator, server = address.rpartition("@")
    if separator and not scheme.startswith("sqlite"):
        user, _, password = userinfo.partition(":")
        # A redacted URL stays usable: the password then comes from PGPASSWORD or ~/.pgpass.
        secret = "" if password in ("", _REDACTED) else ":" + quote(password, safe="%")
        address = f"{user}{secret}@{server}"
    scheme = POSTGRES if scheme == "postgres" else scheme
    try:
        return make_url(f"{scheme}://{address}{''.join(query).replace('@', '%40')}")
    except SQLAlchemyError, ValueError:
        raise InputError(
            "--storage is not a valid URL, such as postgresql://me@host/tune or sqlite:///tune.db. "
            "Special characters in a password may need percent-encoding."
        ) from None


def get_database_file(url: URL | None) -> Path | None:
    """Returns the file of an SQLite URL, or None for any other storage."""
    return Path(url.database or "") if url and url.get_backend_name() == "sqlite" else None


def redact_url(url: URL | None) -> str:
    """Formats `url` without its password or any query parameter that may be secret."""
    if url is None:
        return MEMORY_STORAGE
    query = {key: value for key, value in url.query.items() if key in (*_SHOWN_KEYS, *_SHOWN_TLS_KEYS)}
    return str(get_database_file(url) or url.set(query=query).render_as_string(hide_password=True))
