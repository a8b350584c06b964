"""Settings from the file, the environment and the command line, with errors that name the key."""

import os
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_settings import EnvSettingsSource, SettingsError

from dicom_node.config.location import ENV_PREFIX, ConfigError, read_config
from dicom_node.config.peers import with_destination
from dicom_node.config.settings import Settings

_NAMED_TABLES = ("peers", "hl7", "webhooks")
_SECRET_KEYS = {"database", "s3", "password", "token", "secret", "client_secret", "url"}


def load_settings(file: Path | None = None, *, send_to: Sequence[str] = (), **options: Any) -> Settings:
    """Load the settings. `options` override variables, which override the file. None means not given."""
    try:
        _refuse_mistyped_variables()
        settings = Settings(**_merge(_merge(read_config(file), EnvSettingsSource(Settings)()), options))
        peers = reduce(with_destination, send_to, settings.peers)
        if taken := peers.keys() & {*settings.hl7, *settings.webhooks}:
            raise ConfigError(f"--send-to: {min(taken)!r} is already the name of another destination")
        return settings.model_copy(update={"peers": peers})
    except ValidationError as error:
        problems = "".join(f"\n  {_describe(problem)}" for problem in error.errors())
        # The cause is dropped, as its message would quote passwords.
        raise ConfigError(
            f"the configuration{f' in {file}' if file else ''} is not valid:{problems}"
        ) from None
    except SettingsError as error:
        raise ConfigError(f"a {ENV_PREFIX} variable is not valid: {error}") from None


def _merge(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        if isinstance(value, Mapping):
            # Names from variables arrive in lower case, while a peer's name in the file may have capitals.
            key = next((known for known in merged if known.lower() == key.lower()), key)
            below = merged.get(key, {})
            merged[key] = _merge(below, value) if isinstance(below, Mapping) else below
        elif value is not None:
            merged[key] = value
    return merged


def _refuse_mistyped_variables() -> None:
    known = [*Settings.model_fields, "config"]
    for variable in os.environ:
        key = variable.removeprefix(ENV_PREFIX).lower()
        if variable.startswith(ENV_PREFIX) and key.split("__")[0] not in known:
            names = [path.replace(".", "__") for path in keys(Settings)]
            if close := get_close_matches(key, names, 1, cutoff=0.85):
                raise ConfigError(
                    f"{variable} is not a setting. Did you mean {ENV_PREFIX}{close[0].upper()}?"
                )


def keys(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """The dotted name of every table and setting, with NAME in place of a peer's name."""
    for name, field in section.model_fields.items():
        yield prefix + name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from keys(kind, f"{prefix}{name}{'.NAME' if name in _NAMED_TABLES else ''}.")


def _describe(problem: Mapping[str, Any]) -> str:
    path = [str(part) for part in problem["loc"]]
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        message = f"no such setting{_suggestion(path)}"
    elif problem["type"] == "missing":
        message = "is required"
    elif path and path[0] in _NAMED_TABLES and len(path) <= 2 and problem["type"].endswith("_type"):
        message = (
            f"write each {'peer' if path[0] == 'peers' else 'one'} as a table of its own, [{path[0]}.NAME]"
        )
    elif problem["type"] != "value_error" and not _SECRET_KEYS & set(path):
        message += f", not {problem['input']!r}" if not isinstance(problem["input"], Mapping) else ""
    return f"{'.'.join(path)}: {message}" if path else message


def _suggestion(path: list[str]) -> str:
    *table, typed = path
    if table and table[0] in _NAMED_TABLES:
        table[1] = "NAME"
    everywhere = [key.split(".") for key in keys(Settings)]
    beside = [key[-1] for key in everywhere if key[:-1] == table]
    if close := get_close_matches(typed.lower(), beside, 1, cutoff=0.75):
        return f". Did you mean {close[0]!r}?"
    # In TOML, a key that is typed below a table's header lands in that table.
    for *home, name in everywhere:
        if name == typed:
            return " here. It belongs " + (f"in [{'.'.join(home)}]" if home else "above the first table")
    return f". The settings here are {', '.join(beside)}" if beside else ""
