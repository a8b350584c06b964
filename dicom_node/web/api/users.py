"""API routes for users and tokens."""

from typing import Annotated

from fastapi import APIRouter, Body, HTTPException
from pydantic import BaseModel, Field

from dicom_node.web.api.fields import EmptyAsNone
from dicom_node.web.auth import account_rules
from dicom_node.web.caller import Administrator, LoggedIn
from dicom_node.web.console import TheConsole
from storage.records import accounts
from storage.records.accounts import Token, User
from storage.states import Role

router = APIRouter(prefix="/api", tags=["users"])


class NewUser(BaseModel):
    name: str
    full_name: str = Field(default="", description="The name that signed reports give.")
    role: Role = Role.READER
    password: str


class UserChange(BaseModel):
    full_name: str | None = None
    role: Role | None = None
    enabled: bool | None = None
    password: Annotated[str | None, EmptyAsNone] = None


class NewToken(BaseModel):
    label: str = Field(min_length=1, max_length=100)
    days: Annotated[Annotated[int, Field(ge=1, le=3650)] | None, EmptyAsNone] = None


@router.get("/users")
def list_users(_: Administrator, console: TheConsole) -> list[User]:
    with console.database.reading() as connection:
        return accounts.all_users(connection)


@router.post("/users", status_code=201)
def add_user(caller: Administrator, console: TheConsole, new: NewUser) -> User:
    password_hash = account_rules.hash_password(new.password)
    with console.database.writing() as connection:
        return account_rules.add_user(
            connection, caller.actor, new.name, new.full_name, new.role, password_hash
        )


@router.patch("/users/{name}")
def change_user(caller: Administrator, console: TheConsole, name: str, change: UserChange) -> User:
    """Change the fields given. A new password ends the user's sessions and tokens, and lifts a lockout.

    Users are disabled, never deleted, so a name in the audit trail means one person.
    """
    if account_rules.user_name(name) == caller.user.name and (
        change.enabled is False or change.role is Role.READER or change.password
    ):
        raise HTTPException(409, "another administrator must do this; your own password is under Account")
    password_hash = change.password and account_rules.hash_password(change.password)
    with console.database.writing() as connection:
        fields = change.model_dump(exclude={"password"})
        return account_rules.change_user(
            connection, caller.actor, name, **fields, password_hash=password_hash
        )


@router.post("/password", status_code=204)
def change_password(
    caller: LoggedIn, console: TheConsole, old: Annotated[str, Body()], new: Annotated[str, Body()]
) -> None:
    """Change one's own password, which ends all of one's sessions. Tokens stay."""
    console.logins.check(caller.user.name, old, caller.actor.address)
    password_hash = account_rules.hash_password(new)
    with console.database.writing() as connection:
        account_rules.change_own_password(connection, caller.actor, password_hash)


@router.get("/tokens")
def list_tokens(caller: LoggedIn, console: TheConsole) -> list[Token]:
    """List your own tokens, or everyone's if you are an administrator."""
    with console.database.reading() as connection:
        return accounts.tokens(connection, None if caller.is_administrator else caller.user.name)


@router.post("/tokens", status_code=201)
def add_token(caller: LoggedIn, console: TheConsole, new: NewToken) -> dict[str, str]:
    """Make a token, which is shown only once. This needs a login, or a token could prolong its own life."""
    if caller.session is None:
        raise HTTPException(403, "log in to make a token, or use `spinecad tokens add`")
    hospital_days = console.settings.openid.token_days if console.settings.openid else 0
    with console.database.writing() as connection:
        token = account_rules.add_token(
            connection, caller.actor, caller.user.name, new.label, new.days, hospital_days=hospital_days
        )
    return {"token": token}


@router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(caller: LoggedIn, console: TheConsole, token_id: int) -> None:
    with console.database.writing() as connection:
        owner = None if caller.is_administrator else caller.user.name
        account_rules.revoke_token(connection, caller.actor, token_id, of=owner)
