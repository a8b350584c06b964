"""Finding the configuration and the database. Imports little, so that `spinecad jobs` starts quickly."""

import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from storage.database import Database

ENV_PREFIX = "SPINECAD_"
DEFAULT_DATA = Path("spinecad-data")
DATABASE_FILE = "spinecad.sqlite"

_PATH_KEYS = (
    "data",
    "model",
    "tls.certificate",
    "tls.key",
    "tls.ca",
    "web.certificate",
    "web.key",
    "syslog.ca",
)
_NAMED_TABLE_PATH_KEYS = ("ca", "certificate", "key")


class ConfigError(ValueError):
    """The node cannot run as configured. The message names the key."""

    exit_status = 2


class NotNow(ConfigError):
    """The cause may pass by itself, so a service manager should start the node again."""

    exit_status = os.EX_TEMPFAIL


def read_config(file: Path | None) -> dict[str, Any]:
    """The file's values, not yet validated. Relative paths are resolved against the file's folder."""
    if file is None:
        return {}
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{file} cannot be read: {error.strerror}") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ConfigError(f"{file} is not valid TOML in UTF-8: {error}") from error
    paths = [(table, key) for table in _named_tables(values) for key in _NAMED_TABLE_PATH_KEYS]
    for section, _, key in (name.rpartition(".") for name in _PATH_KEYS):
        paths.append((values.get(section, {}) if section else values, key))
    for table, key in paths:
        if isinstance(table, dict) and isinstance(table.get(key), str):
            table[key] = str(file.parent / Path(table[key]).expanduser())
    return values


def _named_tables(values: dict[str, Any], depth: int = 0) -> Iterator[dict[str, Any]]:
    """The tables such as [peers.NAME], and those within them."""
    for table in values.values():
        if isinstance(table, dict):
            yield from [table] if depth else []
            yield from _named_tables(table, depth + 1)


def locate(file: Path | None, data: Path | None) -> tuple[Path, str | None]:
    """The `data` and `database` settings, as `load_settings` would give them."""
    values = read_config(file)
    folder, database = (
        os.environ.get(ENV_PREFIX + key.upper()) or values.get(key) for key in ("data", "database")
    )
    return Path(str(data or folder or DEFAULT_DATA)), database and str(database)


def open_database(data: Path, url: str | None) -> "Database":
    from sqlalchemy.exc import ArgumentError

    from storage.database import Database, DatabaseError, sqlite_url

    try:
        return Database(url or sqlite_url(data / DATABASE_FILE))
    except DatabaseError as error:
        raise ConfigError(f"database: {error}") from error
    except (ArgumentError, ValueError):
        raise ConfigError("database: expected a URL such as postgresql://USER:PASSWORD@HOST/NAME") from None
