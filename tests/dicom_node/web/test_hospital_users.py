"""What the console makes of a provider's claims. The browser tests get them from a real provider."""

import pytest

from dicom_node.config.loading import load_settings
from dicom_node.config.location import ConfigError
from dicom_node.config.openid import OpenIdSettings
from dicom_node.web.auth.hospital_users import admit
from dicom_node.web.auth.logins import LoginRefused
from storage.records import accounts
from tests.console import PASSWORD

TABLE = {
    "issuer": "https://127.0.0.1:1",
    "client_id": "spinecad",
    "client_secret": "a secret",
    "console_url": "https://127.0.0.1:2",
    "reader_groups": ["radiologists"],
    "administrator_groups": ["pacs"],
}


def come(console, sub="1", table=(), **claims):
    claims = {"sub": sub, "preferred_username": "ann", "groups": ["radiologists"], **claims}
    actor = admit(console.database, OpenIdSettings(**TABLE | dict(table)), claims, "::1")
    with console.database.reading() as connection:
        return accounts.find_user(connection, actor.name)


def test_a_user_is_known_by_subject_and_never_gets_anothers_name(console, administrator):
    assert come(console, "1", preferred_username="Admin1").name == "admin1-2"
    assert come(console, "2", preferred_username="admin1").name == "admin1-3"
    assert come(console, "1", preferred_username="married").name == "admin1-2"
    assert come(console, "1", {"issuer": "https://127.0.0.1:3"}).name == "ann"
    assert administrator.get("/api/users").json()[0] == {
        "name": "admin1",
        "full_name": "admin1",
        "role": "administrator",
        "enabled": True,
        "hospital_login": False,
    }


def test_any_name_is_made_to_fit_a_user_and_a_report(console):
    user = come(console, "1", preferred_username="WARD\\Søren" + "x" * 80, name="A=B\\C\n" + "ø" * 60)
    assert (user.name, user.full_name) == ("ward-s-ren" + "x" * 34, "A B C " + "ø" * 28)
    assert (
        come(console, "2", preferred_username="王", family_name="王", given_name="小东").full_name
        == "王^小东"
    )
    assert come(console, "X3", preferred_username=None).full_name == "x3"


def test_groups_decide_the_role_at_each_login(console):
    assert come(console, groups=["radiologists", "pacs"]).role == "administrator"
    assert come(console, groups="radiologists").role == "reader"
    nested = {"groups_claim": "realm_access.roles"}
    assert come(console, table=nested, realm_access={"roles": ["pacs"]}).role == "administrator"
    for groups in (None, [], "pacs-visitors", {"pacs": False}):
        with pytest.raises(LoginRefused, match="in no group"):
            come(console, groups=groups)


def test_no_password_opens_or_is_given_to_a_hospital_user(console, anonymous, administrator):
    come(console)
    assert anonymous.post("/login", data={"name": "ann", "password": ""}).status_code == 403
    for change in ({"password": PASSWORD}, {"role": "administrator"}, {"full_name": "Other"}):
        assert "hospital login decides" in administrator.patch("/api/users/ann", json=change).text


def test_hospital_users_are_shut_out_when_the_table_is_removed(console, anonymous):
    with console.database.writing() as connection:
        accounts.add_user(connection, accounts.User("ann", "Ann", "reader", enabled=True), subject="1")
        token = accounts.issue(connection, "ann", "token", 60)
    assert anonymous.get("/api/jobs", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    assert anonymous.get("/login/openid").status_code == 404


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"issuer": "http://login.example.org"}, "openid.issuer: needs https"),
        ({"console_url": "https://example.org/spinecad"}, "give no path"),
        ({"reader_groups": [], "administrator_groups": []}, "nobody could log in"),
        ({"client_secret": 31415926}, "openid.client_secret"),
    ],
)
def test_wrong_settings_are_named_and_the_secret_is_not(wrong, said):
    with pytest.raises(ConfigError, match=said) as refusal:
        load_settings(openid=TABLE | wrong)
    assert str((TABLE | wrong)["client_secret"]) not in str(refusal.value)
