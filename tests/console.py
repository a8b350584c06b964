"""Using a running node's console: by token, as a script does, and in Chromium."""

import io
import re
import zipfile
from contextlib import contextmanager
from functools import cache

import httpx

from dicom_node.web.auth import account_rules
from storage.records.audit import Actor
from storage.states import Role
from tests.peers.chromium import chromium

PASSWORD = "a long enough password"
TESTER = Actor("tester", "")
_hashed = cache(account_rules.hash_password)


def add_user(database, name, role=Role.READER, full_name="", password_hash=None):
    """Returns the headers with which a script acts as the user."""
    password_hash = password_hash or _hashed(PASSWORD)
    with database.writing() as connection:
        account_rules.add_user(connection, TESTER, name, full_name, role, password_hash)
        return {"Authorization": f"Bearer {account_rules.add_token(connection, TESTER, name, 'test', None)}"}


def client_of(node, headers):
    return httpx.Client(
        base_url=f"http://127.0.0.1:{node.web_port}", headers=headers, timeout=300, trust_env=False
    )


def zipped(files, **others):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packing:
        for file in files:
            packing.write(file, f"DICOM/{file.name}")
        for name, content in others.items():
            packing.writestr(name, content)
    return archive.getvalue()


def protected(archive, members=0):
    """The zip, saying that it needs a password for this many of its members, or for all."""
    for header in (rb"(PK\x01\x02.{4})\x00", rb"(PK\x03\x04.{2})\x00"):
        archive = re.sub(header, b"\\1\x01", archive, count=members, flags=re.DOTALL)
    return archive


def review_by_truth(client, job, scan):
    """Judge a phantom's marks as one who knows its lesions, add those that were missed, and sign off."""
    path, geometry = f"/api/jobs/{job.id}/review", scan.volume.geometry
    review = client.get(path).raise_for_status().json()

    def change(method, suffix, **body):
        answer = client.request(method, path + suffix, json={"version": review["version"], **body})
        assert answer.is_success, answer.text
        return answer.json()

    for mark in review["marks"]:
        if mark["origin"] == "reported":
            review = change("PUT", f"/marks/{mark['number']}", verdict="rejected")
    for lesion in scan.lesions:
        review = change(
            "POST", "/marks", point_lps_mm=lesion.outline.points_lps_mm(geometry).mean(axis=0).tolist()
        )
    return change("POST", "/sign-off")


def sign_off(client, job):
    """Accept every mark, and sign."""
    path = f"/api/jobs/{job}/review"
    review = client.get(path).raise_for_status().json()
    for mark in review["marks"]:
        verdict = {"version": review["version"], "verdict": "accepted"}
        review = client.put(f"{path}/marks/{mark['number']}", json=verdict).raise_for_status().json()
    client.post(f"{path}/sign-off", json={"version": review["version"]}).raise_for_status()


@contextmanager
def page_on(browser, node, *urls):
    """A laptop's window with cookies of its own. A script's error or a blocked load fails the test.

    `urls` are the HTTPS servers that it uses instead of the node's own port, the console's first.
    """
    allowed = urls or (f"http://127.0.0.1:{node.web_port}",)
    with browser.new_context(
        viewport={"width": 1366, "height": 768}, base_url=allowed[0], ignore_https_errors=bool(urls)
    ) as window:
        window.set_default_timeout(180_000)
        page, faults = window.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on(
            "request",
            lambda request: request.url.startswith((*allowed, "data:")) or faults.append(request.url),
        )
        yield page
        assert not faults


@contextmanager
def browser_on(node):
    with chromium() as browser, page_on(browser, node) as page:
        yield page


def log_in(page, name, password=PASSWORD):
    page.goto("/")
    page.get_by_label("User name").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_selector("#jobs")


def await_slices(page):
    page.wait_for_selector("main:not(:has(.view[aria-busy=true]))")


def drop(page, folder):
    """As from a file manager."""
    browser = page.context.new_cdp_session(page)
    dragged = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 600, "y": 400, "data": dragged})
