"""The rules for users, passwords and tokens, for the console and the command line alike."""

import re
import threading
import unicodedata
from dataclasses import replace
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import Connection

from storage.records import accounts, audit
from storage.records.accounts import User
from storage.records.audit import Actor
from storage.records.events import counted
from storage.states import Role

PASSWORD_LENGTHS = range(12, 1025)
LONGEST_NAME = 48
LONGEST_FULL_NAME_BYTES = 63
_DAY_S = 24 * 3600.0

_hasher = PasswordHasher()
# Hashes are computed one at a time: each takes 64 MB and a core, and logins may come in a flood.
_hashing = threading.Lock()


class AccountError(ValueError):
    """A change to a user or token was refused. The message is shown to the user."""


def user_name(typed: str) -> str:
    return typed.strip().lower()


def hash_password(password: str) -> str:
    if len(password) not in PASSWORD_LENGTHS:
        raise AccountError(f"a password has {PASSWORD_LENGTHS[0]} to {PASSWORD_LENGTHS[-1]} characters")
    with _hashing:
        return _hasher.hash(unicodedata.normalize("NFKC", password))


def verify_password(password_hash: str | None, password: str) -> bool:
    """Check a password. It takes as long with no hash, so timing does not reveal which users exist."""
    with _hashing:
        try:
            _hasher.verify(password_hash or _dummy_hash(), unicodedata.normalize("NFKC", password))
        except VerificationError:
            return False
    return bool(password_hash)


@cache
def _dummy_hash() -> str:
    return _hasher.hash("")


def add_user(
    connection: Connection, actor: Actor, name: str, full_name: str, role: Role, password_hash: str
) -> User:
    name = user_name(name)
    if not re.fullmatch(r"[a-z0-9][a-z0-9._@-]*", name) or len(name) > LONGEST_NAME:
        raise AccountError(f"a user name is up to {LONGEST_NAME} letters, digits and . _ @ -, not {name!r}")
    if accounts.find_user(connection, name):
        raise AccountError(f"there is already a user named {name}")
    user = User(name, _full_name(full_name or name), role, enabled=True)
    store_user(connection, actor, user, password_hash)
    return user


def store_user(
    connection: Connection, actor: Actor, user: User, password_hash: str = "", subject: str | None = None
) -> None:
    accounts.add_user(connection, user, password_hash, subject)
    audit.record(connection, actor, "added a user", detail=f'{user.name}, "{user.full_name}", {user.role}')


def change_user(
    connection: Connection,
    actor: Actor,
    name: str,
    *,
    full_name: str | None = None,
    role: Role | None = None,
    enabled: bool | None = None,
    password_hash: str | None = None,
) -> User:
    """Change the fields given. Resetting the password, or disabling, ends the user's sessions and tokens."""
    user = _existing(connection, name)
    if not (full_name or role or password_hash) and enabled is None:
        raise AccountError("nothing to change was given")
    new = replace(
        user,
        full_name=_full_name(full_name) if full_name else user.full_name,
        role=role or user.role,
        enabled=user.enabled if enabled is None else enabled,
    )
    if user.hospital_login and (password_hash or replace(new, enabled=user.enabled) != user):
        raise AccountError(f"the hospital login decides the name, role and password of {user.name}")
    store_changes(connection, actor, user, new, password_hash)
    return new


def store_changes(
    connection: Connection, actor: Actor, old: User, new: User, password_hash: str | None = None
) -> None:
    """Write only what differs, so that another's change to another field stands, and record it."""
    changes: dict[str, object] = {key: value for key, value in vars(new).items() if value != vars(old)[key]}
    said = []
    if "full_name" in changes:
        said.append(f'full name from "{old.full_name}" to "{new.full_name}"')
    if "role" in changes:
        said.append(f"role from {old.role} to {new.role}")
    if "enabled" in changes:
        said.append("enabled" if new.enabled else "disabled")
    if password_hash:
        changes["password_hash"] = password_hash
        said.append("password reset")
    if not changes:
        return
    accounts.change_user(connection, old.name, **changes)
    if password_hash or not new.enabled:
        said += end_access(connection, old.name)
    audit.record(connection, actor, "changed a user", detail=f"{old.name}: {', '.join(said)}")


def end_access(connection: Connection, name: str) -> list[str]:
    """End a user's sessions and tokens. Returns the words for the audit trail, if there were tokens."""
    accounts.revoke_all(connection, name, "session")
    tokens = accounts.revoke_all(connection, name, "token")
    return [f"{counted(tokens, 'token')} revoked"] if tokens else []


def change_own_password(connection: Connection, actor: Actor, password_hash: str) -> None:
    """Unlike a reset, this leaves the user's tokens: the old password was shown."""
    accounts.change_user(connection, actor.name, password_hash=password_hash)
    accounts.revoke_all(connection, actor.name, "session")
    audit.record(connection, actor, "changed a user", detail=f"{actor.name}: own password changed")


def add_token(
    connection: Connection,
    actor: Actor,
    name: str,
    label: str,
    days: int | None,
    *,
    hospital_days: int = 0,
) -> str:
    """`hospital_days` is the longest life of a token of a user of the hospital login."""
    user = _existing(connection, name)
    if not user.enabled:
        raise AccountError(f"{user.name} is disabled")
    # The provider is asked only at a login, so a token must not long outlast a user who has left.
    if user.hospital_login and not (days and days <= hospital_days):
        limit = f"lasts at most {counted(hospital_days, 'day')}" if hospital_days else "cannot be made here"
        raise AccountError(f"a token of a user of the hospital login {limit}: give the script a local user")
    life = f"for {counted(days, 'day')}" if days else "until revoked"
    audit.record(connection, actor, "made a token", detail=f'"{label}" of {user.name}, {life}')
    return accounts.issue(connection, user.name, "token", days and days * _DAY_S, label)


def revoke_token(connection: Connection, actor: Actor, token_id: int, *, of: str | None = None) -> None:
    """Revoke a token. If `of` names a user, the token must belong to that user."""
    token = next((each for each in accounts.tokens(connection, of) if each.id == token_id), None)
    if token is None:
        raise AccountError(f"there is no token {token_id}")
    accounts.revoke_token(connection, token_id)
    audit.record(connection, actor, "revoked a token", detail=f'{token_id}, "{token.label}" of {token.user}')


def _existing(connection: Connection, name: str) -> User:
    if user := accounts.find_user(connection, user_name(name)):
        return user
    raise AccountError(f"there is no user named {name!r}")


def _full_name(typed: str) -> str:
    # It goes into reports as a DICOM person name (PS3.5 6.2).
    name = " ".join(typed.split())
    fits = 1 <= len(name.encode()) <= LONGEST_FULL_NAME_BYTES
    if not fits or not name.isprintable() or re.search(r"[\\=]", name):
        raise AccountError(
            f"a full name is up to {LONGEST_FULL_NAME_BYTES} bytes of text, with no backslash or equals sign"
        )
    return name
