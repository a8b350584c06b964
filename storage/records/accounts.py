"""Users of the console, with their sessions and tokens. Of each secret only a digest is stored."""

import hashlib
import secrets
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Select, delete, insert, or_, select, update

from storage.clock import NOW
from storage.schema import credentials, users
from storage.states import Role

CredentialKind = Literal["session", "token"]


@dataclass(frozen=True)
class User:
    name: str
    full_name: str
    role: Role
    enabled: bool
    hospital_login: bool = False
    """Whether the OpenID provider vouches for the user, who then has no password here."""


@dataclass(frozen=True)
class Token:
    id: int
    user: str
    label: str
    created_at: float
    expires_at: float | None


_USERS = select(
    *users.c["name", "full_name", "role", "enabled"], users.c.subject.is_not(None).label("hospital_login")
)
_LIVE = or_(credentials.c.expires_at.is_(None), credentials.c.expires_at > NOW)


def _found(connection: Connection, query: Select[Any]) -> list[User]:
    rows = connection.execute(query)
    return [User(row.name, row.full_name, Role(row.role), row.enabled, row.hospital_login) for row in rows]


def all_users(connection: Connection) -> list[User]:
    return _found(connection, _USERS.order_by(users.c.name))


def find_user(connection: Connection, name: str) -> User | None:
    return next(iter(_found(connection, _USERS.where(users.c.name == name))), None)


def find_subject(connection: Connection, subject: str) -> User | None:
    return next(iter(_found(connection, _USERS.where(users.c.subject == subject))), None)


def password_hash(connection: Connection, name: str) -> str | None:
    """The user's password hash, or None if the user does not exist, is disabled or has no password."""
    query = select(users.c.password_hash).where(users.c.name == name, users.c.enabled)
    return connection.scalar(query) or None


def add_user(connection: Connection, user: User, password_hash: str = "", subject: str | None = None) -> None:
    values = {name: getattr(user, name) for name in ("name", "full_name", "role", "enabled")}
    connection.execute(insert(users).values(**values, password_hash=password_hash, subject=subject))


def change_user(connection: Connection, name: str, **values: Any) -> None:
    connection.execute(update(users).where(users.c.name == name).values(values))


def issue(
    connection: Connection, name: str, kind: CredentialKind, lasts_s: float | None, label: str = ""
) -> str:
    """Create a session or token for a user, and return its secret, which cannot be read back later."""
    connection.execute(delete(credentials).where(~_LIVE))
    secret = f"spinecad_{secrets.token_urlsafe(32)}"
    connection.execute(
        insert(credentials).values(
            user_name=name,
            kind=kind,
            digest=_digest(secret),
            label=label,
            created_at=NOW,
            expires_at=None if lasts_s is None else NOW + lasts_s,
        )
    )
    return secret


def user_with(connection: Connection, kind: CredentialKind, secret: str) -> User | None:
    query = _USERS.join(credentials).where(
        credentials.c.digest == _digest(secret), credentials.c.kind == kind, _LIVE, users.c.enabled
    )
    return next(iter(_found(connection, query)), None)


def end_session(connection: Connection, secret: str) -> None:
    connection.execute(delete(credentials).where(credentials.c.digest == _digest(secret)))


def revoke_all(connection: Connection, name: str, kind: CredentialKind) -> int:
    """Returns how many there were that had not expired."""
    return connection.execute(delete(credentials).filter_by(user_name=name, kind=kind).where(_LIVE)).rowcount


def tokens(connection: Connection, name: str | None = None) -> list[Token]:
    """The unexpired tokens of one user, or of all users."""
    query = select(*credentials.c["id", "user_name", "label", "created_at", "expires_at"])
    query = query.where(credentials.c.kind == "token", _LIVE).order_by(credentials.c.id)
    return [Token(*row) for row in connection.execute(query) if name in (None, row.user_name)]


def revoke_token(connection: Connection, token_id: int) -> None:
    this = (credentials.c.id == token_id) & (credentials.c.kind == "token")
    connection.execute(delete(credentials).where(this))


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
