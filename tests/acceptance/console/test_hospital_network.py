"""The console as a hospital runs it: on PostgreSQL, behind nginx with HTTPS, with an OpenID provider."""

import os
import ssl
from contextlib import closing

import httpx
import pytest
from playwright.sync_api import expect

from dicom_node.config.openid import OpenIdSettings
from dicom_node.service.check.openid import check_openid
from dicom_node.web.auth.openid import Provider, ProviderError
from storage.records import accounts
from storage.states import Role
from tests.console import PASSWORD, add_user, log_in, page_on, sign_off, zipped
from tests.marked_study import CHEST_MM, MarkedStudy
from tests.peers.certificates import Authority
from tests.peers.glewlwyd import CLIENT_SECRET, Glewlwyd
from tests.peers.network import free_port
from tests.peers.nginx import Nginx
from tests.peers.postgresql import PostgreSQL
from tests.running_console import RunningConsole
from tests.storage.rows import table
from tests.tiny_ct import tiny_series

WORKSTATION = "127.0.0.7"


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls") / "ca").issue("hospital")


@pytest.fixture(scope="module")
def provider(tmp_path_factory, tls):
    with Glewlwyd(tmp_path_factory.mktemp("provider"), tls, f"https://127.0.0.1:{free_port()}") as server:
        yield server


@pytest.fixture(scope="module")
def node(tmp_path_factory, tls, provider):
    folder = tmp_path_factory.mktemp("hospital")
    openid = provider.settings | {"reader_groups": ["radiologists"], "administrator_groups": ["pacs"]}
    with pytest.MonkeyPatch.context() as environment, PostgreSQL(folder / "cluster") as postgresql:
        environment.setenv("FORWARDED_ALLOW_IPS", "127.0.0.1")
        with (
            RunningConsole(folder / "node", database=postgresql.new_database(), openid=openid) as node,
            Nginx(folder / "nginx", httpx.URL(openid["console_url"]).port, node.web_port, tls) as proxy,
        ):
            node.url = proxy.url
            yield node


@pytest.fixture(scope="module")
def administrator(node, tls):
    """A local administrator's script on another address, by way of the proxy."""
    headers = add_user(node.database, "ann", Role.ADMINISTRATOR)
    network = httpx.HTTPTransport(ssl.create_default_context(cafile=tls["ca"]), local_address=WORKSTATION)
    with httpx.Client(
        base_url=node.url, headers=headers, transport=network, timeout=180, trust_env=False
    ) as client:
        yield client


@pytest.fixture
def page(browser, node, provider, administrator):
    with page_on(browser, node, node.url, provider.url) as page:
        yield page


def use_hospital_login(page, node, name=None, path="/account"):
    """With a name, the provider must ask for the password. Without, it must still know the browser."""
    page.goto(path)
    page.get_by_role("link", name="Use the hospital login").click()
    if name:
        page.locator("#username").fill(name)
        page.locator("#password").fill(PASSWORD)
        page.locator("#loginbut").click()
    page.get_by_role("button", name="Continue").click()
    page.wait_for_url(f"{node.url}/**")


def newest_entry(administrator, **search):
    entry = administrator.get("/api/audit", params=search).json()[0]
    return entry["action"], entry["detail"]


def test_a_study_is_uploaded_signed_and_traced_through_the_proxy(node, page, administrator, tmp_path):
    with closing((study := MarkedStudy(tmp_path, node.data, database=node.settings["database"])).database):
        study.add_series(CHEST_MM, ["T9"])
        study.work()
        sign_off(administrator, 1)
        study.build()
    # Streamed, larger than nginx takes by default, and with an address of the sender's choosing.
    body = iter([zipped(tiny_series(tmp_path / "more", 3).files, notes=os.urandom(2**21))])
    upload = administrator.post("/api/uploads", content=body, headers={"X-Forwarded-For": "127.0.0.99"})
    assert upload.json()["taken"] == 3

    log_in(page, "ann")
    assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
    page.goto("/?q=quixote")
    expect(page.locator("#jobs")).to_contain_text("Quixote")
    for path in ("/jobs/1", "/pulls", "/users", "/record"):
        assert page.goto(path).ok, path
    expect(page.locator(".record").first.locator("td.n")).to_have_text(["1", "1", "1", "0.0", "0", "0"])
    page.goto("/audit?patient=quixote")
    for action in ("uploaded", "signed off"):
        expect(page.locator(f"tr:has-text('{action}') td").nth(1)).to_have_text(f"ann {WORKSTATION}")
    page.get_by_role("button", name="Log out").click()
    page.wait_for_url(f"{node.url}/login*")


def test_groups_give_and_take_access_and_a_local_name_is_not_taken_over(node, page, provider, administrator):
    provider.set_user("ann", ["radiologists"], "Ann Other")
    use_hospital_login(page, node, "ann")
    assert page.url == f"{node.url}/account"
    expect(page.locator("main .bar").first).to_have_text("Ann Otherann-2, reader")
    assert page.goto("/users").status == 403
    page.goto("/account")
    page.get_by_label("What it is for").fill("a script")
    page.get_by_role("button", name="Make a token").click()
    token = {"Authorization": f"Bearer {page.wait_for_selector('#token').inner_text()}"}
    csrf = {"X-CSRF-Token": page.locator("meta[name=csrf-token]").get_attribute("content")}
    assert "at most 7 days" in page.request.post("/api/tokens", data={"label": "x"}, headers=csrf).text()

    provider.set_user("ann", ["radiologists", "pacs"], "Ann Other")
    use_hospital_login(page, node, path="/login")
    assert administrator.get("/api/users", headers=token).is_success

    # The ID token then has no groups, so the UserInfo endpoint is asked too.
    provider.set_user("ann", [], "Ann Other")
    use_hospital_login(page, node, path="/login")
    expect(page.get_by_role("alert")).to_contain_text("in no group")
    assert (
        page.request.get("/api/jobs").status,
        administrator.get("/api/jobs", headers=token).status_code,
    ) == (401, 401)
    assert newest_entry(administrator, user="ann-2") == (
        "failed to log in",
        'hospital login of ann: no claim "groups" came, 1 token revoked',
    )
    assert CLIENT_SECRET not in repr(
        [table(node.database, name) for name in ("audit", "users", "credentials")]
    )


def test_after_a_session_has_ended_the_provider_asks_again_and_a_disabled_user_stays_out(
    node, page, provider, administrator
):
    provider.set_user("bob", ["pacs"])
    use_hospital_login(page, node, "bob")
    with node.database.writing() as connection:
        accounts.revoke_all(connection, "bob", "session")
    use_hospital_login(page, node, "bob")
    page.get_by_role("button", name="Log out").click()
    page.wait_for_url("**/login*")
    administrator.patch("/api/users/bob", json={"enabled": False}).raise_for_status()
    with page.expect_request("**/login/openid/callback*") as answer:
        use_hospital_login(page, node, "bob")
    expect(page.get_by_role("alert")).to_contain_text("disabled you here")
    # The provider's answer counts once, and only in the browser that asked.
    assert page.goto(answer.value.url).status == administrator.get(answer.value.url).status_code == 400


def test_a_code_is_worth_nothing_to_another_login(node, provider):
    provider.set_user("eve", ["pacs"])
    client = Provider(node.console.settings.openid)
    own, other = (client.start_login(ask_again=False) for _ in range(2))
    assert client.claims(provider.code("eve", own.url), own.nonce, own.code_verifier)["groups"] == ["pacs"]
    for nonce, code_verifier in ((other.nonce, own.code_verifier), (own.nonce, other.code_verifier)):
        with pytest.raises(ProviderError):
            client.claims(provider.code("eve", own.url), nonce, code_verifier)


def test_check_and_the_login_page_tell_of_a_provider_that_cannot_be_used(node, page, provider, administrator):
    def check(**changed):
        result = check_openid(OpenIdSettings(**node.settings["openid"] | changed))
        return f"{result.grade} {result.detail}"

    assert check().startswith("ok") and f"{node.url}/login/openid/callback" in check()
    assert check(client_secret="wrong") == "FAILED the provider refuses client_id and client_secret"
    assert "FAILED no TLS" in check(ca=None)
    assert "does not match" in check(issuer=provider.settings["issuer"] + "/")
    provider.stop()
    try:
        assert "openid" in next(
            line for line in node.run("check").stdout.splitlines() if "cannot connect" in line
        )
        page.goto("/")
        page.get_by_role("link", name="Use the hospital login").click()
        expect(page.get_by_role("alert")).to_contain_text("cannot be used at present")
        assert "cannot connect" in newest_entry(administrator, refused=True)[1]
        log_in(page, "ann")
    finally:
        provider.start()
