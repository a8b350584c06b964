"""Checks passwords, with a limit on the rate of wrong ones."""

import threading
import time
from dataclasses import dataclass

from dicom_node.web.auth.access_log import AccessLog
from dicom_node.web.auth.account_rules import user_name, verify_password
from storage.database import Database
from storage.records import accounts, audit
from storage.records.accounts import User
from storage.records.audit import Actor

TRIES_FOR_A_NAME = 5
TRIES_FOR_AN_ADDRESS = 30
WITHIN_S = 300.0


class LoginRefused(Exception):
    def __init__(self, why: str, status: int) -> None:
        super().__init__(why)
        self.status = status


@dataclass(frozen=True)
class _Try:
    at: float
    actor: Actor
    password_hash: str | None
    """What it was compared with. A try stops counting once the password is reset, by whichever process."""


class Logins:
    """Counts tries for each address, so that nobody can lock a colleague out from another machine."""

    def __init__(self, database: Database, access_log: AccessLog) -> None:
        self._database, self._access_log, self._lock = database, access_log, threading.Lock()
        self._tries: list[_Try] = []

    def check(self, typed_name: str, password: str, address: str) -> Actor:
        """Check a password and return who logged in. Raises `LoginRefused`."""
        actor = Actor(user_name(typed_name)[:64], address)
        with self._database.reading() as connection:
            user = accounts.find_user(connection, actor.name)
            password_hash = accounts.password_hash(connection, actor.name)
        # An unknown name is not recorded, as it may be a password typed into the wrong field.
        recorded = actor if user else Actor("", address)
        if not self._count(_Try(time.monotonic(), actor, password_hash)):
            self._access_log.record(recorded, audit.FAILED_LOGIN, detail="locked out by wrong passwords")
            raise LoginRefused(f"too many wrong passwords: try again in {WITHIN_S / 60:.0f} minutes", 429)
        if not verify_password(password_hash, password):
            with self._database.writing() as connection:
                audit.record(connection, recorded, audit.FAILED_LOGIN, detail=_why_refused(user))
            raise LoginRefused("the user name or the password is wrong", 403)
        with self._lock:
            self._tries = [each for each in self._tries if each.actor != actor]
        return actor

    def _count(self, new: _Try) -> bool:
        """Count a try. Returns False, and does not count it, if there have been too many."""

        def still_counts(old: _Try) -> bool:
            was_reset = old.actor.name == new.actor.name and old.password_hash != new.password_hash
            return old.at > new.at - WITHIN_S and not was_reset

        with self._lock:
            self._tries = list(filter(still_counts, self._tries))
            from_there = [each.actor for each in self._tries if each.actor.address == new.actor.address]
            if from_there.count(new.actor) >= TRIES_FOR_A_NAME or len(from_there) >= TRIES_FOR_AN_ADDRESS:
                return False
            self._tries.append(new)
            return True


def _why_refused(user: User | None) -> str:
    """For the audit trail alone: whoever tries is not told which users exist."""
    if user is None:
        return "no such user"
    if user.hospital_login:
        return "this user has only the hospital login"
    return "wrong password" if user.enabled else "the user is disabled"
