"""From what the OpenID provider says of someone to a user of the console."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from sqlalchemy import Connection

from dicom_node.config.openid import OpenIdSettings
from dicom_node.web.auth import account_rules
from dicom_node.web.auth.logins import LoginRefused
from dicom_node.web.auth.openid import claim
from storage.database import Database
from storage.records import accounts, audit
from storage.records.accounts import User
from storage.records.audit import Actor
from storage.states import Role

PROVIDER = "hospital login"
"""Who changes these users, in the audit trail. No user's name has a space."""
_LONGEST_STEM = account_rules.LONGEST_NAME - len("-999")


def admit(database: Database, settings: OpenIdSettings, claims: Mapping[str, Any], address: str) -> Actor:
    """Create or update the user, and return who logged in. Raises `LoginRefused`.

    A user is known by the provider's permanent ID and never by name, so nobody takes over another's account.
    """
    subject, provider = f"{settings.issuer} {claims['sub']}", Actor(PROVIDER, address)
    groups = claim(claims, settings.groups_claim)
    name = str(claim(claims, settings.name_claim) or claims["sub"])
    role = _role(settings, groups)
    with database.writing() as connection:
        user = accounts.find_subject(connection, subject)
        if role is None:
            why = "in no group that has a role" if groups else f'no claim "{settings.groups_claim}" came'
            ended = account_rules.end_access(connection, user.name) if user else []
            detail = ", ".join([f"{PROVIDER} of {name[:100]}: {why}", *ended])
            told = "your hospital account is in no group that may use spinecad: ask its administrator"
        elif user and not user.enabled:
            detail, told = f"{PROVIDER}: the user is disabled", "an administrator has disabled you here"
        elif user:
            current = replace(user, full_name=_full_name(claims) or user.name, role=role)
            account_rules.store_changes(connection, provider, user, current)
            return Actor(user.name, address)
        else:
            name = _free_name(connection, name)
            user = User(name, _full_name(claims) or name, role, enabled=True, hospital_login=True)
            account_rules.store_user(connection, provider, user, subject=subject)
            return Actor(name, address)
        audit.record(connection, Actor(user.name if user else "", address), audit.FAILED_LOGIN, detail=detail)
    raise LoginRefused(told, 403)


def _role(settings: OpenIdSettings, groups: object) -> Role | None:
    # Some providers send a lone group as text.
    named = groups if isinstance(groups, list) else [groups]
    if any(each in named for each in settings.administrator_groups):
        return Role.ADMINISTRATOR
    return Role.READER if any(each in named for each in settings.reader_groups) else None


def _free_name(connection: Connection, wanted: str) -> str:
    """The name, in the letters that a user name may have, with a number if it is taken."""
    stem = re.sub(r"[^a-z0-9._@-]+", "-", wanted.lower()).lstrip("._@-")[:_LONGEST_STEM] or "user"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if not accounts.find_user(connection, name))


def _full_name(claims: Mapping[str, Any]) -> str:
    """As a DICOM person name, cut to fit one. Empty if the provider gives none."""
    family, given = claims.get("family_name"), claims.get("given_name")
    name = f"{family}^{given}" if family and given else str(claims.get("name") or "")
    allowed = "".join(each if each.isprintable() and each not in "\\=" else " " for each in name)
    return " ".join(allowed.encode()[: account_rules.LONGEST_FULL_NAME_BYTES].decode(errors="ignore").split())
